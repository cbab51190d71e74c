"""The equilibrium at which a problem's cost is least, and the problem's local model there.

All is in double precision, and in scaled variables z = (x, u) of size about 1, so that units do not matter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import _scales
from ..problem import Problem

_ITERATIONS = 40
_SETTLED = 1e-7
_LONGEST_STEP = 3.0  # Far from the solution a full Newton step can leave the model's domain.


class Expansion(NamedTuple):
    """A function's value (batch, m), slope (batch, m, n), and the curvature (batch, n, n) of its weighted sum."""

    value: Tensor
    slope: Tensor
    curvature: Tensor


@torch.enable_grad()
def expand(function: Callable[[Tensor], Tensor], z: Tensor, weights: Tensor | float = 1.0) -> Expansion:
    z = z.detach().requires_grad_()

    def slopes(values: Tensor) -> Tensor:
        values = values + 0 * z.square().sum(-1, keepdim=True)  # So that each depends on z, twice over.
        rows = [torch.autograd.grad(each.sum(), z, create_graph=True)[0] for each in values.unbind(-1)]
        return torch.stack(rows, 1)

    value = function(z)
    curvature = slopes(slopes((weights * value).sum(-1, keepdim=True))[:, 0])
    return Expansion(value.detach(), slopes(value).detach(), curvature.detach())


class Scaled:
    """A problem's functions of z, for a batch of parameters xi."""

    def __init__(self, problem: Problem) -> None:
        typical, (low, high) = _scales.typical_run(problem), _scales.input_range(problem)
        x_centre, x_scale = _scales.centre_and_spread(typical.x)
        self.centre = torch.cat([x_centre, torch.tensor((low + high) / 2)])
        self.scale = torch.cat([x_scale, torch.tensor(np.where(high > low, (high - low) / 2, 1))])
        self.cost_scale = _scales.typical_cost(problem, typical) / problem.horizon
        self.typical_x, self.typical_xi = (
            part.cpu().double() for part in (typical.x[:, 0], typical.xi[:, 0])
        )
        self.problem, self.nx = problem.to("cpu", torch.float64), problem.nx

    def unscaled(self, z: Tensor) -> list[Tensor]:
        return list((self.centre + self.scale * z).tensor_split([self.nx], -1))

    def drift(self, z: Tensor, xi: Tensor) -> Tensor:
        x, u = self.unscaled(z)
        return (self.problem.step(x, u, xi) - x) / self.scale[: self.nx]

    def stage(self, z: Tensor, xi: Tensor) -> Tensor:
        x, u = self.unscaled(z[:, None])
        return self.problem.stage(x, u, xi[:, None]) / self.cost_scale

    def terminal(self, z: Tensor, xi: Tensor) -> Tensor:
        return self.problem.terminal(self.unscaled(z)[0], xi)[:, None] / self.cost_scale


def settle(scaled: Scaled, z: Tensor, xi: Tensor, terminal_share: float) -> tuple[Tensor, Tensor]:
    """Newton's method on the KKT conditions of: least cost, subject to no drift. The points, and their costs.

    The cost is infinite where it did not converge.
    """
    n, weights = z.shape[1], z.new_ones(len(z), 1 + scaled.nx)
    weights[:, 1:] = 0  # These become the Lagrange multipliers.

    def cost_and_drift(z: Tensor) -> Tensor:
        cost = scaled.stage(z, xi) + terminal_share * scaled.terminal(z, xi)
        return torch.cat([cost, scaled.drift(z, xi)], 1)

    for _ in range(_ITERATIONS):
        value, slope, curvature = expand(cost_and_drift, z, weights)
        residual = torch.cat([(weights[:, None] @ slope)[:, 0], value[:, 1:]], 1)
        matrix = torch.nn.functional.pad(curvature, (0, scaled.nx, 0, scaled.nx))
        matrix[:, n:, :n], matrix[:, :n, n:] = slope[:, 1:], slope[:, 1:].mT
        finite = residual.isfinite().all(1) & matrix.isfinite().all((1, 2))
        settled = finite & (residual.abs().amax(1) < _SETTLED * weights.abs().amax(1))
        if (settled | ~finite).all():
            break
        # The equilibrium need not be unique, as for a position that costs nothing.
        inverse = torch.linalg.pinv(matrix.nan_to_num(0, 0, 0), hermitian=True)
        step = -(inverse @ residual.nan_to_num(0, 0, 0)[..., None])[..., 0]
        step = (
            step * (_LONGEST_STEP * (1 + z.abs().amax(1)) / step[:, :n].abs().amax(1)).clamp(max=1)[:, None]
        )
        z = z + step[:, :n]
        weights[:, 1:] += step[:, n:]
    return z, value[:, 0].where(settled, torch.inf)
