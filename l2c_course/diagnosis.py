"""Is a policy poor, or is its task impossible? MPC on the same scenarios tells the two apart."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from . import stopping
from .closed_loop import Law
from .evaluation import evaluate
from .mpc import MPC, SolverError
from .problem import Problem

_NEAR = 0.03  # of MPC's cost
_MORE_SCENARIOS = 50  # So many times as many are searched for failures, which may be rare.


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """A policy beside MPC.

    Attributes:
        costs, best_costs: of the policy and of MPC, on a few scenarios. NaN where either fails.
        failure_share: of a larger sample, the runs that diverge or break a hard constraint.
        impossible, avoidable, unknown: of a few of those, how many MPC finds infeasible, solves, or cannot judge.
    """

    costs: NDArray[np.float64]
    best_costs: NDArray[np.float64]
    failure_share: float
    impossible: int
    avoidable: int
    unknown: int

    @property
    def gap(self) -> float:
        """By what share the policy's cost is above MPC's, where both succeed."""
        both = np.isfinite(self.costs + self.best_costs)
        best = self.best_costs[both].sum()
        return float((self.costs[both].sum() - best) / abs(best)) if best else np.nan

    def __repr__(self) -> str:
        lines = [f"runs that diverge or break a hard constraint: {self.failure_share:.1%}"]
        if tried := self.impossible + self.avoidable + self.unknown:
            lines.append(
                f"  of {tried} such scenarios, MPC solves {self.avoidable}, finds {self.impossible} infeasible, "
                f"and cannot judge {self.unknown}"
            )
            if self.failure_share * self.impossible / tried > 0.01:
                lines.append(
                    "The task asks too much: narrow the distribution, or loosen a bound or a constraint."
                )
            if self.failure_share * self.avoidable / tried > 0.01:
                lines.append(
                    "The policy fails where it need not: try more updates, penalty=3, or a SafetyFilter."
                )
        if np.isfinite(self.gap):
            lines.append(f"cost, where both succeed: {self.gap:+.1%} against MPC")
        if self.gap > _NEAR:
            lines.append(
                "The policy could be cheaper: try more updates or another seed, and state the `error`."
            )
        return "\n".join(lines)


@stopping.honoured()
def diagnose(problem: Problem, policy: Law, scenarios: int = 20, seed: int = 0) -> Diagnosis:
    """Compare a controller with MPC on so many scenarios, and on as many in which it fails.

    On a problem that is not convex, MPC may miss a plan that exists.
    """
    expert, few = MPC(problem), problem.sample(scenarios, seed)
    many = problem.sample(_MORE_SCENARIOS * scenarios, seed + 1)
    hard = [each.name for each in problem.constraints if not each.price]

    def outcomes(law: Law, chosen: tuple[torch.Tensor, torch.Tensor]) -> NDArray[np.float64]:
        report = evaluate(problem, law, chosen)
        failing = torch.stack([report.failed, *(report.broken[name] for name in hard)]).any(0)
        return report.costs.double().masked_fill(failing, np.nan).numpy()

    def can_succeed(scenario: tuple[torch.Tensor, torch.Tensor]) -> bool | None:
        if np.isfinite(outcomes(expert, scenario)[0]):
            return True
        try:
            return None if expert.feasible(*scenario).item() else False
        except SolverError:
            return None

    failures = np.flatnonzero(np.isnan(outcomes(policy, many)))
    verdicts = [can_succeed(many.select([row])) for row in failures[:scenarios].tolist()]
    counts = map(verdicts.count, (False, True, None))
    return Diagnosis(outcomes(policy, few), outcomes(expert, few), len(failures) / len(many.x0), *counts)
