"""One judge for every controller: cost, violations and time per action."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from . import _checks, _judging, stopping
from .closed_loop import Law
from .problem import ControlProblem
from .threads import one_thread

# Scenarios run in batches of about this many numbers, so that memory does not grow with their count.
_NUMBERS_PER_BATCH = 10_000_000
_SINGLE_RUNS = 3


@dataclass(frozen=True, repr=False)
class Report:
    """How a controller did.

    Attributes:
        costs: the cost of each run: infinite if it diverged, and NaN if the controller had no input for it.
        violations: for each constraint and for the input bounds, the largest violation in each run. NaN if it failed.
        broken: for each of them, the runs in which that violation counts.
        failed: the runs that diverged, or for which the controller had no input.
        tolerance: as given to `evaluate`.
        seconds_per_action: mean time of a call for one state, as in a control loop.
        batched_seconds_per_action: time of a call for a whole batch, over the size of the batch.
        steps: the length of each run.
        whole_horizon: whether the runs played the horizon through once, or were given a number of steps.
    """

    costs: Tensor
    violations: dict[str, Tensor]
    broken: dict[str, Tensor]
    failed: Tensor
    tolerance: _judging.Tolerance
    seconds_per_action: float
    batched_seconds_per_action: float
    steps: int
    whole_horizon: bool

    @property
    def cost(self) -> float:
        """The mean, over the runs for which the controller had inputs."""
        return self.costs.double().nanmean().item()

    @property
    def violated(self) -> Tensor:
        """For each run, whether it failed or broke a constraint, soft or hard."""
        return torch.stack([self.failed, *self.broken.values()]).any(0)

    @property
    def violation_share(self) -> float:
        return _share(self.violated)

    @property
    def failure_share(self) -> float:
        return _share(self.failed)

    @property
    def worst_violation(self) -> float:
        """The largest in any run that did not fail."""
        return max(map(self._worst, self.violations))

    def _worst(self, name: str) -> float:
        return math.nan if self.failed.all() else self.violations[name][~self.failed].max().item()

    def __repr__(self) -> str:
        length = "the horizon played through once" if self.whole_horizon else "open-ended running"
        lines = [f"{len(self.costs)} runs of {self.steps} steps ({length})", f"mean cost: {self.cost:.5g}"]
        if diverged := int((self.failed & self.costs.isinf()).sum()):
            lines.append(f"FAILED: {diverged} runs diverged")
        if unanswered := int(self.failed.sum()) - diverged:
            lines.append(
                f"FAILED: the controller had no input in {unanswered} runs, which the mean cost leaves out"
            )
        lines.append(f"runs that fail or break a constraint: {self.violation_share:.1%}")
        for name, runs in self.broken.items():
            lines.append(f"  {name}: {_share(runs):.1%} of runs, worst violation {self._worst(name):.3g}")
        lines.append(
            f"time per action: {1e3 * self.seconds_per_action:.3g} ms singly, "
            f"{1e3 * self.batched_seconds_per_action:.3g} ms in a batch"
        )
        return "\n".join(lines)


def _share(runs: Tensor) -> float:
    return runs.double().mean().item()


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
    tolerance: _judging.Tolerance = None,
) -> Report:
    """Run a controller, or any function (x, xi, k) -> u, on `problem`.

    `scenarios` is a number of random ones, which `seed` fixes, or a pair (x0, xi). The horizon is played
    through once, unless a number of `steps` is given. Any violation beyond round-off counts, unless a `tolerance`
    is given: one number, or a dict with one for each constraint that it names, in that constraint's units.
    """
    if not isinstance(problem, ControlProblem):
        raise TypeError(f"The first argument must be a control problem, found {type(problem).__name__}.")
    stopping.warn_if_unfinished(controller)
    allowed = _judging.tolerances(problem, tolerance)
    chosen = (
        problem.scenarios(*scenarios)
        if isinstance(scenarios, tuple | list)
        else problem.sample(scenarios, seed)
    )
    length = problem.horizon if steps is None else _checks.whole_number("steps", steps)
    count, size = len(chosen.x0), max(1, _NUMBERS_PER_BATCH // (length * (problem.nx + problem.nu)))
    costs, violations, broken, failures, seconds, actions = [], [], [], [], 0.0, 0
    for start in range(0, count, size):
        outcome = _judging.play(problem, controller, chosen.select(slice(start, start + size)), length)
        run, failed = outcome.run, outcome.diverged | outcome.unanswered
        cost = problem.cost(run)
        undefined = cost.isnan() & ~failed
        failed = failed | undefined
        costs.append(cost.masked_fill(failed, math.inf).masked_fill(outcome.unanswered, math.nan))
        amounts = problem.violations(run).items()
        violations.append({name: each.amax((1, 2)).masked_fill(failed, math.nan) for name, each in amounts})
        broken.append({name: runs & ~failed for name, runs in _judging.broken(problem, run, allowed).items()})
        failures.append(failed)
        seconds, actions = seconds + outcome.seconds, actions + outcome.actions
    failed = torch.cat(failures).cpu()
    timed = failed.int().argsort(stable=True)[:_SINGLE_RUNS].tolist()  # Runs that did not fail come first.
    singles = [
        _judging.play(problem, controller, chosen.select([row]), min(length, problem.horizon))
        for row in timed
    ]
    return Report(
        costs=torch.cat(costs).cpu(),
        violations=_joined(violations),
        broken=_joined(broken),
        failed=failed,
        tolerance=tolerance,
        seconds_per_action=sum(each.seconds for each in singles) / sum(each.actions for each in singles),
        batched_seconds_per_action=seconds / actions,
        steps=length,
        whole_horizon=steps is None,
    )


def _joined(parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.cat([part[name] for part in parts]).cpu() for name in parts[0]}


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
    if any(report.failed.any() for report in reports.values()):
        for name, report in reports.items():
            rows[name]["failed runs (%)"] = 100 * report.failure_share
    return pd.DataFrame.from_dict(rows, orient="index").map(lambda value: float(f"{value:.4g}"))
