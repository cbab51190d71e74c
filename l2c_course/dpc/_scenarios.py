"""The scenarios of each update."""

import numpy as np
import torch

from ..policy import Policy
from ..problem import Problem, Scenarios, Trajectory

_GOES_ON = 0.9  # the chance that a continued run is continued again, so that it lasts about ten horizons
_FAR = 10.0  # A run whose features have drifted this many spreads is given up.


class Batches:
    """Fresh scenarios. For a policy that runs without end, half of them go on from where earlier runs ended.

    Otherwise a slow state, such as the temperature of a wall, would drift to where the policy has never been.
    """

    def __init__(self, problem: Problem, size: int, rng: np.random.Generator) -> None:
        self._problem, self._size, self._rng = problem, size, rng
        self._is_a_journey = any(each.on == "end" and not each.price for each in problem.constraints)
        self._latest: Scenarios
        self._goes_on: torch.Tensor | None = None

    def draw(self) -> Scenarios:
        fresh = self._problem.sample(self._size, self._rng)
        if self._goes_on is not None:
            x0 = torch.where(self._goes_on[:, None], self._latest.x0, fresh.x0)
            xi = torch.where(self._goes_on.view(-1, *[1] * (fresh.xi.ndim - 1)), self._latest.xi, fresh.xi)
            fresh = Scenarios(x0, xi)
        self._latest = fresh
        return fresh

    @torch.no_grad()
    def go_on_from(self, run: Trajectory, policy: Policy) -> None:
        if self._is_a_journey:
            return
        x, xi = run.x[:, -1].detach(), self._latest.xi
        self._latest = Scenarios(x, xi if xi.ndim == 2 else xi.roll(-self._problem.horizon, 1))
        chosen = (self._rng.random(self._size) < _GOES_ON) & (np.arange(self._size) % 2 == 1)
        is_near = (policy.features(x, run.xi[:, -1], 0).abs() < _FAR).all(1)
        self._goes_on = torch.tensor(chosen, device=x.device) & is_near
