"""The closed loop that DPC differentiates, made safe for unstable plants."""

import math
from functools import partial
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
# If most runs are unstable, this limit keeps the numbers finite. It is in typical costs for each spread.
_STEEPEST = 1e3
_ESCAPED = 1e6  # A state this many spreads from the usual ones has diverged.


class Unrolled(NamedTuple):
    """The runs, the network's outputs along them, and which runs were stopped before they diverged."""

    run: Trajectory
    logits: Tensor
    diverged: Tensor


class Unroller:
    def __init__(self, problem: Problem, typical: Trajectory, batch: int) -> None:
        self._problem, self._step = problem, quickest_step(problem, typical, batch)
        self._steepest = _STEEPEST * _scales.typical_cost(problem, typical)
        self._centre, self.spread = (part.to(typical.x) for part in _scales.centre_and_spread(typical.x))

    def __call__(
        self, policy: Policy, scenarios: Scenarios, clip: float | None = None, radius: float = math.inf
    ) -> Unrolled:
        """With `clip`, each run's gradient is cut at each step to that multiple of what most runs have.

        The rest of a run that has once been `radius` spreads from the usual states then passes back none.
        """
        run, logits, states = self._unroll(policy, scenarios, self._step)
        diverged = ~self._is_inside(run.x).all(1)[:, 0]
        if diverged.any():  # This is rare, so the guard is not paid for otherwise.
            run, logits, states = self._unroll(policy, scenarios, self._guarded_step)
        if clip and run.x.requires_grad:
            is_near = self._is_inside(run.x[:, 1:], radius).cumprod(1)
            for state, near, all_near in zip(states, is_near.unbind(1), is_near.all(0).tolist(), strict=True):
                if not all_near[0]:
                    state.register_hook(near.mul)
                state.register_hook(partial(self._clipped, clip))
        return Unrolled(run, logits, diverged)

    def _unroll(
        self, policy: Policy, scenarios: Scenarios, step: Step
    ) -> tuple[Trajectory, Tensor, list[Tensor]]:
        logits, states = [], []

        def law(x: Tensor, xi: Tensor, k: int) -> Tensor:
            logits.append(policy.network(policy.features(x, xi, k)))
            return policy.squash(logits[-1])

        def plant(x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
            states.append(step(x, u, xi))
            return states[-1]

        xi = self._problem.along(scenarios.xi, self._problem.horizon)
        return simulate(plant, law, scenarios.x0, xi), torch.stack(logits), states

    def _clipped(self, clip: float, costate: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(costate * self.spread, dim=1, keepdim=True)
        usual = lengths.kthvalue(math.ceil(MOST_RUNS * len(lengths)), 0).values.item()
        limit = min(clip * usual, self._steepest)
        return costate / (lengths / limit).clamp_(min=1) if limit else costate

    def _is_inside(self, x: Tensor, radius: float = _ESCAPED) -> Tensor:
        return ((x.detach() - self._centre).abs() < radius * self.spread).all(-1, keepdim=True)

    def _guarded_step(self, x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        """A run that would diverge stays where it is, and passes back no gradient from there on."""
        safe = self._is_inside(self._step(x.detach(), u.detach(), xi))
        return self._step(x.where(safe, x.detach()), u.where(safe, u.detach()), xi).where(safe, x.detach())
