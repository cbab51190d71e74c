"""How a policy does on scenarios that it is not trained on, and what to say when it does badly."""

import math
from typing import NamedTuple

import torch

from .. import _scales, training
from ..closed_loop import simulate
from ..policy import Policy
from ..problem import Problem, Scenarios, Trajectory, random_stream
from ._penalty import Penalty
from ._unrolling import MOST_RUNS, Unroller

_SCENARIOS, _SCENARIOS_FOR_RIDGES, _SCENARIOS_FOR_RARE_EVENTS = 256, 1024, 2048
_FEW_FAILURES = 0.007  # In a sample of that size, this leaves room for chance below 1%.
_TOO_MANY_FAILURES = 0.01
_PRICE_OF_FAILURE = 50  # Each further percent of failing runs counts as so many percent of the cost.
_RUNS_AWAY = 100  # typical costs. Even the hardest pushes throughout a run stay below this.
# With one route, nearly all runs were under 6 times as sensitive as most. In a swing-up it was 11 to 42 times.
# The very last runs say little: a start at the foot of a square root is thousands of times as sensitive.
_RIDGE, _NEARLY_ALL_RUNS = 8, 0.995


class Standing(NamedTuple):
    """The mean cost, what a change of it is measured against, and the shares of runs that go wrong."""

    cost: float
    size: float
    failing: float
    diverging: float
    broken: dict[str, float]

    @property
    def is_safe(self) -> bool:
        return self.failing <= _FEW_FAILURES

    def score(self, size: float) -> float:
        return self.cost + _PRICE_OF_FAILURE * size * max(0, self.failing - _FEW_FAILURES)

    def gain_on(self, earlier: "Standing") -> float:
        size = max(self.size, earlier.size) or 1.0
        return (earlier.score(size) - self.score(size)) / size


class Validation:
    def __init__(
        self, problem: Problem, typical: Trajectory, unroll: Unroller, penalty: Penalty, seed: int
    ) -> None:
        self._problem, self._unroll, self._penalty = problem, unroll, penalty
        self._floor, self._typical_cost = (
            _scales.cost_floor(problem, typical).item(),
            _scales.typical_cost(problem, typical),
        )
        self._all = problem.sample(_SCENARIOS_FOR_RARE_EVENTS, random_stream(seed, "validation"))
        self._scenarios = self._all if penalty.sizes else self._all.select(slice(_SCENARIOS))

    def watch_rare_events(self) -> None:
        self._scenarios = self._all

    @torch.no_grad()
    def __call__(self, policy: Policy) -> Standing:
        run, _, diverged = self._unroll(policy, self._scenarios)
        cost, broken = self._problem.cost(run).cpu().double(), self._penalty.broken(run)
        failing = torch.stack([diverged, *broken.values()]).any(0)
        # A cost has no natural zero. Its height above the cheapest steps gives it a size, and so does its spread.
        height = (cost.mean() - _scales.cost_floor(self._problem, run)).item()
        size = min(abs(height), 3 * cost.std().item() or math.inf)
        shares = {name: runs.float().mean().item() for name, runs in broken.items()}
        return Standing(
            cost.mean().item(), size, failing.float().mean().item(), diverged.float().mean().item(), shares
        )

    def finds_ridges(self, policy: Policy) -> bool:
        """Whether a few runs are far more sensitive than the rest, as they are on a ridge between two routes."""
        parts = [slice(first, first + _SCENARIOS) for first in range(0, _SCENARIOS_FOR_RIDGES, _SCENARIOS)]
        lengths = torch.cat([self._sensitivities(policy, self._all.select(part)) for part in parts])
        few, most = (
            lengths.quantile(share, interpolation="lower") for share in (_NEARLY_ALL_RUNS, MOST_RUNS)
        )
        return bool(few > _RIDGE * most)

    def _sensitivities(self, policy: Policy, scenarios: Scenarios) -> torch.Tensor:
        """How strongly each run's cost depends on its initial state."""
        x0 = scenarios.x0.clone().requires_grad_()
        run = self._unroll(policy, Scenarios(x0, scenarios.xi)).run
        (slopes,) = torch.autograd.grad(self._problem.cost(run).sum(), x0)
        return (slopes * self._unroll.spread).norm(dim=1).nan_to_num(math.inf)

    @torch.no_grad()
    def divergence(self, policy: Policy, standing: Standing) -> str:
        problem, (x0, xi) = self._problem, self._scenarios
        run, where = simulate(problem.step, policy.act, x0, problem.along(xi, problem.horizon)), ""
        try:
            training.require_finite(run, run.x.sum((1, 2)))
        except FloatingPointError as error:
            where = f" {error}"
        return (
            f"{standing.diverging:.1%} of the validation runs diverge.{where} "
            "Check that the step suits the integrator, and that the inputs can hold the plant from these starts."
        )

    def trouble(self, policy: Policy, standing: Standing) -> str:
        """Why the policy is not fit for use, or nothing."""
        if standing.diverging:
            return self.divergence(policy, standing)
        if (ratio := (standing.cost - self._floor) / self._typical_cost) > _RUNS_AWAY:
            return (
                f"The runs cost {ratio:.3g} times as much as if the plant stayed where it starts, so it is not held. "
                "Try another seed, or a lower learning_rate. l2c_course.diagnose(problem, policy) compares with MPC."
            )
        if standing.failing <= _TOO_MANY_FAILURES:
            return ""
        each = ", ".join(f"{name!r} in {share:.1%}" for name, share in standing.broken.items() if share)
        return (
            f"{standing.failing:.1%} of the validation runs break a hard constraint ({each}). "
            "l2c_course.diagnose(problem, policy) tells an impossible task from a poor policy."
        )
