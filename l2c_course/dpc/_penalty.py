"""Hard constraints in training: each component has a weight, which rises while too many runs break it."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .. import _scales
from ..problem import Constraint, Problem, Trajectory

# Constraints are measured in their own spreads, so none of these numbers has units.
AIM = (
    0.006  # the share of runs that may fail when a round ends. A component that is at work gets at most half.
)
RISE, FALL = 1.03, 0.985  # of a weight, in one update. The policy takes some tens of updates to answer.
# A first weight pulls as hard as the cost, which near its optimum is gently: runs leave an obstacle on the nearer side.
FIRST_PULL = 1.0
KNEE = 0.9  # the share of the runs whose violations pay the full price
# Runs this near to a limit feel it too, so that the gradient does not hang on a few violations. It shrinks in a round.
FIRST_SOFTNESS, LAST_SOFTNESS = 0.01, 0.0005
EQUAL_ENOUGH, EQUALITY_AIM = 0.01, 0.002  # No network meets an equality exactly.
# A weight that is light, as a share of a typical cost, rises faster while nearly all runs, or far too many, ignore it.
_HURRY, _LIGHT, _FAR_TOO_MANY = 1.1, 0.1, 3
_HEAVIEST = 1e3  # typical costs. A weight that has grown to this is asking for the impossible.
LIGHTEST = 1e-3  # of the heaviest weight. One that has long been idle could not rise in time from lower down.
_MEMORY = 5  # updates. One batch is too small to measure a share of the runs.


class Penalty:
    """Σ weight × softplus(g), over the steps and the components of each hard constraint g ≤ 0."""

    def __init__(self, problem: Problem, typical: Trajectory, strictness: float = 1.0) -> None:
        self.sizes = _scales.constraint_sizes(problem, typical, hard_only=True)
        self.weights: dict[Constraint, Tensor] = {}
        self.aim, self.softness = AIM / strictness, FIRST_SOFTNESS
        self._typical_cost = _scales.typical_cost(problem, typical)
        self._shares = {each: torch.zeros_like(size) for each, size in self.sizes.items()}

    def values(self, constraint: Constraint, run: Trajectory, band: float = 0.0) -> Tensor:
        """g as (batch, time, component). For an equality h = 0, it is |h| - band."""
        value = constraint.values(run) / self.sizes[constraint]
        return value.abs() - band if constraint.equality else value

    def __call__(self, run: Trajectory) -> Tensor:
        """The mean over the runs."""
        total = run.x.new_zeros(())
        for constraint, weight in self.weights.items():
            depth = softplus(self.values(constraint, run), 1 / self.softness).sum(1)
            # A few runs fail deeply, between two routes or because nothing could save them. At the full price they
            # would push all runs onto one route, so beyond the depth of most runs the price grows only slowly.
            knee = depth.detach().quantile(KNEE, 0) + self.softness
            total = total + (weight * knee * torch.log1p(depth / knee)).sum()
        return total / len(run.x)

    def start(self, run: Trajectory, cost: Tensor, parameters: list[torch.nn.Parameter]) -> None:
        """Give each constraint a first weight, from how hard it and the cost pull on the network."""

        def pull(value: Tensor) -> float:
            value = value + 0 * run.u.sum()  # So that it depends on the network, whatever it is.
            slopes = torch.autograd.grad(value, parameters, retain_graph=True, materialize_grads=True)
            return float(torch.nn.utils.get_total_norm(slopes))

        of_cost = pull(cost)
        for constraint, size in self.sizes.items():
            of_constraint = pull(softplus(self.values(constraint, run), 1 / self.softness).sum((1, 2)).mean())
            weight = FIRST_PULL * of_cost / of_constraint if of_cost and of_constraint else math.inf
            self.weights[constraint] = torch.full_like(size, min(weight, self._typical_cost))

    @torch.no_grad()
    def adapt(self, run: Trajectory, tolerated: float, slack: float) -> None:
        """`slack` falls from 1 to 0 in a round. The `tolerated` share of violating runs and the softness follow it."""
        self.softness = min(self.softness, LAST_SOFTNESS * (FIRST_SOFTNESS / LAST_SOFTNESS) ** slack)
        if not self.weights:
            return
        weights = torch.cat(list(self.weights.values()))
        lightest = LIGHTEST * weights.max().item()
        at_work = max(2, int((weights > 10 * lightest).sum()))
        for constraint, weight in self.weights.items():
            latest = (self.values(constraint, run, EQUALITY_AIM) > 0).any(1).to(weight).mean(0)
            share = self._shares[constraint].lerp_(latest, 1 / _MEMORY)
            allowed = self.aim / at_work + tolerated * slack**2
            is_ignored = share > min(0.9, _FAR_TOO_MANY * allowed)
            rise = torch.where(is_ignored & (weight < _LIGHT * self._typical_cost), _HURRY, RISE)
            change = torch.where(share > allowed, rise, FALL)
            self.weights[constraint] = (weight * change).clamp(lightest, _HEAVIEST * self._typical_cost)

    def broken(self, run: Trajectory) -> dict[str, Tensor]:
        """For each constraint, the runs that break it."""
        return {
            each.name: (self.values(each, run, EQUAL_ENOUGH) > 0).flatten(1).any(1) for each in self.sizes
        }
