"""How training is told about hard constraints."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import _scales
from ..problem import Problem, Trajectory

# Violations are measured against the spread of their constraint's values, so these have no units.
_MARGIN = 7e-4  # keeps the small errors of a network on the safe side
_SHALLOW = 0.02


class Round(NamedTuple):
    """One stage of the penalty method. The weight rises from `first` to `last`; `pace` scales the learning rate."""

    updates: int
    pace: float
    first: float
    last: float
    seeks_price: bool = False
    shallow_only: bool = False  # whether the deepest failures are given up, for a quieter gradient


class ExactPenalty:
    """weight × cost × Σ max(0, g + margin), with |h| for an equality, discounted for the very worst runs.

    The penalty is relative to the cost, so `weight` has no units. A cost below `floor` counts as `floor`.
    """

    def __init__(self, problem: Problem, strength: float = 1.0) -> None:
        typical = _scales.typical_run(problem)
        self.sizes = _scales.constraint_sizes(problem, typical, hard_only=True)
        self.strength, self.weight, self.floor = strength, 0.0, 0.0
        self._typical_cost = _scales.typical_cost(problem, typical)
        self._first_median: float | None = None
        self._latest, self._shallow_only = (0.0, 0.0), False

    def violation(self, run: Trajectory, margin: float = 0.0) -> Tensor:
        """The sum of each run's violations, as (batch,)."""
        total = torch.zeros_like(run.x[:, 0, 0])
        for constraint, size in self.sizes.items():
            value = constraint.values(run) / size
            total = total + (value.abs() if constraint.equality else (value + margin).relu()).sum((1, 2))
        return total

    def __call__(self, run: Trajectory, cost: Tensor) -> Tensor:
        """The penalty of each run, as (batch,), where `cost` is the size of a run's cost."""
        violation = self.violation(run, _MARGIN)
        if not self.weight:
            return 0 * violation
        median, high = violation.detach().nanquantile(violation.new_tensor([0.5, 0.9])).tolist()
        self._latest = median, cost.item()
        # A few runs fail deeply, between two routes or because nothing could save them. At the full price
        # their gradients would drown all others, so past the knee the slope falls to a tenth.
        knee = max(_SHALLOW, high)
        if self._shallow_only:
            violation = torch.where(violation < 1.5 * knee, violation, violation.detach())
        discounted = 0.1 * violation + 0.9 * knee * torch.log1p(violation / knee)
        return self.weight * cost.clamp(min=self.floor) * discounted

    def advance(self, stage: Round, update: int) -> None:
        """Set the weight for an update of a round."""
        done, self._shallow_only = update / stage.updates, stage.shallow_only
        if stage.first:
            self.weight = self.strength * stage.first * (stage.last / stage.first) ** min(1, done / 0.8)
        if stage.seeks_price:
            self._adjust_floor(done, stage.updates)

    def _adjust_floor(self, done: float, updates: int) -> None:
        """Raise the price until the median run's violation has halved.

        A price relative to the cost is nothing when breaking the constraint is nearly free, as it is when
        the cost is the energy used and only a constraint asks for arrival.
        """
        median, cost = self._latest
        self._first_median = self._first_median or median
        if done > 0.15 and median > max(_SHALLOW, self._first_median / 2):
            raised = max(self.floor, cost, 1e-4 * self._typical_cost) * 1e4 ** (2 / updates)
            self.floor = min(raised, 0.1 * self._typical_cost)
