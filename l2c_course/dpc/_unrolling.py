"""The closed loop that DPC differentiates, made safe for unstable plants."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _scales
from .._symbolic import Step, quickest_step
from ..closed_loop import simulate
from ..policy import Policy
from ..problem import Problem, Scenarios, Trajectory

# An unstable run's gradient grows with every step back, and would drown all others. So at each step it is cut.
# Cutting at the median would also silence the runs that press on a constraint, and at 0.95 too much gets through.
MOST_RUNS = 0.8
CLIP = 3.0
_ESCAPED = 1e6  # A state this many spreads from the usual ones has diverged.


class Unrolled(NamedTuple):
    """The runs, the network's outputs along them, and which runs were stopped before they diverged."""

    run: Trajectory
    logits: Tensor
    diverged: Tensor


class Unroller:
    def __init__(self, problem: Problem, typical: Trajectory, batch: int) -> None:
        self._problem, self._step = problem, quickest_step(problem, typical, batch)
        self._centre, self.spread = (part.to(typical.x) for part in _scales.centre_and_spread(typical.x))

    def __call__(self, policy: Policy, scenarios: Scenarios, clip: bool = True) -> Unrolled:
        run, logits = self._unroll(policy, scenarios, self._step, clip)
        diverged = ~self._is_inside(run.x).all(1)[:, 0]
        if diverged.any():  # This is rare, so the guard is not paid for otherwise.
            run, logits = self._unroll(policy, scenarios, self._guarded_step, clip)
        return Unrolled(run, logits, diverged)

    def _unroll(
        self, policy: Policy, scenarios: Scenarios, step: Step, clip: bool
    ) -> tuple[Trajectory, Tensor]:
        logits = []

        def law(x: Tensor, xi: Tensor, k: int) -> Tensor:
            logits.append(policy.network(policy.features(x, xi, k)))
            return policy.squash(logits[-1])

        def plant(x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
            following = step(x, u, xi)
            if clip and following.requires_grad:
                following.register_hook(self.clipped)
            return following

        xi = self._problem.along(scenarios.xi, self._problem.horizon)
        return simulate(plant, law, scenarios.x0, xi), torch.stack(logits)

    def clipped(self, costate: Tensor) -> Tensor:
        """Each run's gradient by its state, cut to a multiple of the length that most runs stay below."""
        lengths = torch.linalg.vector_norm(costate * self.spread, dim=1, keepdim=True)
        limit = CLIP * lengths.kthvalue(math.ceil(MOST_RUNS * len(lengths)), 0).values.item()
        return costate / (lengths / limit).clamp_(min=1) if limit else costate

    def _is_inside(self, x: Tensor) -> Tensor:
        return ((x.detach() - self._centre).abs() < _ESCAPED * self.spread).all(-1, keepdim=True)

    def _guarded_step(self, x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        """A run that would diverge stays where it is, and passes back no gradient from there on."""
        safe = self._is_inside(self._step(x.detach(), u.detach(), xi))
        return self._step(x.where(safe, x.detach()), u.where(safe, u.detach()), xi).where(safe, x.detach())
