"""MPC's inputs at many states, found in parallel. Each worker imports this file, so it loads nothing of training."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
import torch
from torch import Tensor

from .. import stopping
from ..mpc import MPC
from ..problem import Problem, Trajectory
from ..progress import progress_bar

# Each task builds its own solver, which costs about as much as twenty solves.
_STATES_PER_TASK = 250


@dataclass(frozen=True)
class Labels:
    """The expert's input u for each (x, xi, k), and a count of the solves that gave none, by IPOPT's status."""

    x: Tensor
    xi: Tensor
    k: Tensor
    u: Tensor
    failures: Counter[str] = field(default_factory=Counter)

    @classmethod
    def along(cls, run: Trajectory) -> "Labels":
        """Each step of each run."""
        k = torch.arange(run.u.shape[1], device=run.u.device).expand(run.u.shape[:2])
        x, xi, k, u = (part.detach().flatten(0, 1) for part in (run.x[:, :-1], run.xi[:, :-1], k, run.u))
        return cls(x, xi, k, u)

    def __len__(self) -> int:
        return len(self.u)

    def __add__(self, other: "Labels") -> "Labels":
        x, xi, k, u = (
            torch.cat([getattr(self, name), getattr(other, name)]) for name in ("x", "xi", "k", "u")
        )
        return Labels(x, xi, k, u, self.failures + other.failures)


@stopping.honoured()
def label(
    problem: Problem,
    x: Any,
    xi: Any = None,
    k: Any = 0,
    *,
    whole_plans: bool = False,
    starts: int = 3,
    workers: int | None = None,
    progress: bool = True,
) -> Labels:
    """Solve MPC's problem from each state, at step k (one for all, or one each). Failed solves give no label.

    With `whole_plans` every step of a plan is a label, since the rest of an optimal plan is optimal. `workers`
    is joblib's `n_jobs`. No solve starts from another's answer, so the labels do not depend on it.
    """
    x, xi = problem.scenarios(x, xi)
    if xi.ndim != 2:
        raise ValueError(f"Expected xi at one step, as (batch, nxi), found {tuple(xi.shape)}.")
    columns = x.numpy(force=True), xi.numpy(force=True), checked_steps(problem, k, len(x))
    tasks = min(len(x), max(joblib.effective_n_jobs(workers), len(x) // _STATES_PER_TASK))
    parts = joblib.Parallel(workers, return_as="generator")(
        joblib.delayed(solve_each)(problem, *chunk, whole_plans, starts)
        for chunk in zip(*(np.array_split(column, tasks) for column in columns), strict=True)
    )
    rows, failures = [], Counter[str]()
    for found, failed in progress_bar(parts, "labelling", total=tasks, show=progress):
        rows += found
        failures += failed
    table = x.new_tensor(np.reshape(rows, (-1, problem.nx + problem.nxi + 1 + problem.nu)))
    x, xi, k, u = (part.contiguous() for part in table.split([problem.nx, problem.nxi, 1, problem.nu], 1))
    return Labels(x, xi, k[:, 0].long(), u, failures)


def checked_steps(problem: Problem, k: Any, count: int) -> np.ndarray:
    steps = k.numpy(force=True) if isinstance(k, Tensor) else np.array(k)
    if steps.shape not in ((), (count,)):
        raise ValueError(f"Expected one step k, or one for each of {count} states, found {steps.shape}.")
    if steps.dtype.kind not in "iu":
        raise TypeError(f"The steps k must be whole numbers, found {steps.dtype}.")
    if steps.min() < 0 or steps.max() >= problem.horizon:
        found = f"{steps.min()} to {steps.max()}"
        raise ValueError(f"The steps k must lie from 0 to {problem.horizon - 1}, found {found}.")
    return np.full(count, steps)


def solve_each(
    problem: Problem, states: Any, parameters: Any, steps: Any, whole_plans: bool, starts: int
) -> tuple[list[np.ndarray], Counter[str]]:
    """One worker's share: a row (x, xi, k, u) for each label, and the count of failures."""
    expert, rows, failures = MPC(problem, starts=starts), [], Counter[str]()
    for x, xi, k in zip(states, parameters, steps, strict=True):
        plan = expert.plan(x, xi, k)
        if not plan.converged:
            failures[plan.status] += 1
            continue
        kept = len(plan.u) if whole_plans else 1
        expected = plan.task.xi[k:]
        for ahead in range(kept):
            rows.append(np.concatenate([plan.x[ahead], expected[ahead], [k + ahead], plan.u[ahead]]))
    return rows, failures
