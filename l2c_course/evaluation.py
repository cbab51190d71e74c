"""One judge for every controller: cost, violations and time per action."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from . import _checks, stopping
from .closed_loop import Law, rollout
from .problem import ControlProblem, Scenarios, Trajectory
from .threads import one_thread

# Scenarios run in batches of about this many numbers, so that memory does not grow with their count.
_NUMBERS_PER_BATCH = 10_000_000
_SINGLE_RUNS = 3


@dataclass(frozen=True, repr=False)
class Report:
    """How a controller did.

    Attributes:
        costs: the cost of each run.
        violations: for each constraint and for the input bounds, the largest violation in each run.
        tolerance: a run counts as violating if some violation is above this.
        seconds_per_action: mean time of a call for one state, as in a control loop.
        batched_seconds_per_action: time of a call for a whole batch, over the size of the batch.
        steps: the length of each run.
        whole_horizon: whether the runs played the horizon through once, or were given a number of steps.
    """

    costs: Tensor
    violations: dict[str, Tensor]
    tolerance: float
    seconds_per_action: float
    batched_seconds_per_action: float
    steps: int
    whole_horizon: bool

    @property
    def cost(self) -> float:
        return self.costs.double().mean().item()

    @property
    def violated(self) -> Tensor:
        """For each run, whether it broke a constraint, soft or hard."""
        return ~(torch.stack(list(self.violations.values())) <= self.tolerance).all(0)

    @property
    def violation_share(self) -> float:
        return self.violated.double().mean().item()

    @property
    def worst_violation(self) -> float:
        return torch.stack(list(self.violations.values())).max().item()

    def __repr__(self) -> str:
        length = "the horizon played through once" if self.whole_horizon else "open-ended running"
        lines = [
            f"{len(self.costs)} runs of {self.steps} steps ({length})",
            f"mean cost: {self.cost:.5g}",
            f"runs with a violation above {self.tolerance:g}: {self.violation_share:.1%}",
            f"worst violation: {self.worst_violation:.3g}",
            *(
                f"  {name}: {(~(worst <= self.tolerance)).double().mean():.1%} of runs, worst {worst.max():.3g}"
                for name, worst in self.violations.items()
            ),
            f"time per action: {1e3 * self.seconds_per_action:.3g} ms singly, "
            f"{1e3 * self.batched_seconds_per_action:.3g} ms in a batch",
        ]
        return "\n".join(lines)


@one_thread()
@torch.no_grad()
@stopping.honoured()
def evaluate(
    problem: ControlProblem,
    controller: Law,
    scenarios: int | tuple[Any, Any] = 1000,
    seed: int = 0,
    *,
    steps: int | None = None,
    tolerance: float = 1e-5,
) -> Report:
    """Run a controller, or any function (x, xi, k) -> u, on `problem`.

    `scenarios` is a number of random ones, which `seed` fixes, or a pair (x0, xi). The horizon is played
    through once, unless a number of `steps` is given.
    """
    if not isinstance(problem, ControlProblem):
        raise TypeError(f"The first argument must be a control problem, found {type(problem).__name__}.")
    stopping.warn_if_unfinished(controller)
    tolerance = _checks.positive("tolerance", tolerance)
    chosen = (
        problem.scenarios(*scenarios)
        if isinstance(scenarios, tuple | list)
        else problem.sample(scenarios, seed)
    )
    length = problem.horizon if steps is None else _checks.whole_number("steps", steps)
    count, size = len(chosen.x0), max(1, _NUMBERS_PER_BATCH // (length * (problem.nx + problem.nu)))
    costs, violations, batched_seconds = [], [], 0.0
    for start in range(0, count, size):
        run, seconds = _timed_run(problem, controller, chosen.select(slice(start, start + size)), length)
        costs.append(problem.cost(run))
        violations.append({name: amount.amax((1, 2)) for name, amount in problem.violations(run).items()})
        batched_seconds += seconds
    singles = [chosen.select([row]) for row in range(min(count, _SINGLE_RUNS))]
    single_length = min(length, problem.horizon)
    single_seconds = sum(_timed_run(problem, controller, one, single_length)[1] for one in singles)
    return Report(
        costs=torch.cat(costs).cpu(),
        violations={name: torch.cat([part[name] for part in violations]).cpu() for name in violations[0]},
        tolerance=tolerance,
        seconds_per_action=single_seconds / (len(singles) * single_length),
        batched_seconds_per_action=batched_seconds / (count * length),
        steps=length,
        whole_horizon=steps is None,
    )


def _timed_run(
    problem: ControlProblem, controller: Law, scenarios: Scenarios, steps: int
) -> tuple[Trajectory, float]:
    """The runs, and the seconds spent inside the controller."""
    seconds = 0.0

    def timed(x: Tensor, xi: Tensor, k: int) -> Tensor:
        nonlocal seconds
        began = perf_counter()
        u = controller(x, xi, k)
        if x.is_cuda:
            torch.cuda.synchronize()
        seconds += perf_counter() - began
        return u

    return rollout(problem, timed, *scenarios, steps=steps), seconds


def compare(reports: dict[str, Report]) -> pd.DataFrame:
    """A table with one row for each named report."""
    rows = {
        name: {
            "mean cost": report.cost,
            "runs with a violation (%)": 100 * report.violation_share,
            "worst violation": report.worst_violation,
            "ms per action": 1e3 * report.seconds_per_action,
            "ms per action, batched": 1e3 * report.batched_seconds_per_action,
        }
        for name, report in reports.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").map(lambda value: float(f"{value:.4g}"))
