"""LQR as a controller of any problem that is nearly linear-quadratic about its operating point."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..closed_loop import Controller, NoInput
from ..problem import Problem
from ._operating_point import Scaled, expand, settle
from ._riccati import infinite_horizon

_STARTS = 16  # The search for the operating point starts from so many initial states.
_SAME_POINT = 0.05  # A point that the user gives may be off by this share of the states' spread.


class _Law(NamedTuple):
    """u = u_e + offset_k - gain_k (x - x_e) for each xi. Offsets and gains are (batch, step, ...)."""

    x: Tensor
    u: Tensor
    offsets: Tensor
    gains: Tensor


class LQR(Controller):
    """The regulator about the operating point: the equilibrium at which the cost is least, for the present xi.

    It is optimal for linear dynamics and a quadratic cost, with any reference. Its input is clipped to the bounds,
    and it ignores other constraints. A `stationary` one uses the gain of the infinite horizon, and ignores the step k.

    `x` and `u` say where the operating point for the parameters `xi` is. By default it is searched for.

    Attributes:
        x, u, gains: the operating point and the gains (step, nu, nx) for that xi, by default the distribution's mean.
    """

    def __init__(
        self, problem: Problem, x: Any = None, u: Any = None, xi: Any = None, *, stationary: bool = False
    ) -> None:
        if not isinstance(problem, Problem):
            raise TypeError(f"Expected a Problem, found {type(problem).__name__}.")
        self.problem, self.stationary, self._scaled = problem, stationary, Scaled(problem)
        self._terminal_share = 0.0 if stationary else 1 / problem.horizon
        exact, self._bounds = self._scaled.problem, problem.bounds()
        nominal = self._scaled.typical_xi.mean(0) if xi is None else exact.tensor("xi", xi, problem.nxi)
        self._start = self._operating_point(
            x, u, nominal.view(1, -1), named=xi is not None or not problem.nxi
        )
        self._xi = nominal.view(1, -1).to(problem.device, problem.dtype)
        self._law = self._design(self._start, nominal.view(1, -1))
        self.x, self.u, _, self.gains = (part[0] for part in self._law)

    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        if xi.numel() and not torch.equal(xi, self._xi):
            distinct, rows = xi.detach().cpu().double().unique(dim=0, return_inverse=True)
            z, costs = settle(
                self._scaled, self._start.expand(len(distinct), -1), distinct, self._terminal_share
            )
            if failed := costs[rows].isinf().nonzero()[:, 0].tolist():
                raise NoInput(
                    f"LQR finds no operating point for xi = {xi[failed[0]].tolist()}.", failed, len(xi)
                )
            self._law = _Law(*(part[rows] for part in self._design(z, distinct)))
            self._xi = xi.detach().clone()
        law, step = self._law, 0 if self.stationary else k
        feedback = (law.gains[:, step] * (x - law.x)[:, None]).sum(-1)
        return (law.u + law.offsets[:, step] - feedback).clamp(*self._bounds)

    def _operating_point(self, x: Any, u: Any, xi: Tensor, named: bool) -> Tensor:
        scaled, nx = self._scaled, self.problem.nx
        states = scaled.typical_x[:_STARTS] if x is None else scaled.problem.tensor("x", x, nx).view(1, nx)
        inputs = scaled.centre[nx:] if u is None else scaled.problem.tensor("u", u, self.problem.nu)
        starts = (torch.cat([states, inputs.expand(len(states), -1)], 1) - scaled.centre) / scaled.scale
        if x is None:
            starts[0, :nx] = 0
        z, costs = settle(scaled, starts, xi.expand(len(starts), -1), self._terminal_share)
        if costs.isinf().all():
            raise ValueError(
                "LQR needs an equilibrium at which the cost is least, and finds none. The plant may never be at "
                "rest, or the cost may have a corner or no minimum. If there is one, give it: LQR(problem, x, u)."
            )
        best = z[(costs <= costs.min() + 1e-9 * (1 + costs.min().abs())).nonzero()[0]]
        if x is not None and named and ((best - starts)[0, :nx].abs() > _SAME_POINT).any():
            found = [part[0].tolist() for part in scaled.unscaled(best)]
            raise ValueError(
                f"x is no equilibrium at which the cost is least. The nearest is x, u = {found}."
            )
        return best

    def _design(self, z: Tensor, xi: Tensor) -> _Law:
        scaled, nx = self._scaled, self.problem.nx
        F = expand(lambda z: scaled.drift(z, xi), z).slope + torch.eye(nx, z.shape[1])
        _, c, C = expand(lambda z: scaled.stage(z, xi), z)
        _, c_end, C_end = expand(lambda z: scaled.terminal(z, xi), z)
        if self.stationary:
            gains = torch.stack([_stationary_gain(*each, nx) for each in zip(F, C, strict=True)])[:, None]
            offsets = torch.zeros_like(gains[..., 0])
        else:
            offsets, gains = _sweep(F, C, c.mT, C_end[:, :nx, :nx], c_end.mT[:, :nx], self.problem.horizon)
        x_scale, u_scale = scaled.scale.tensor_split([nx])
        law = *scaled.unscaled(z), u_scale * offsets, u_scale[:, None] * gains / x_scale
        return _Law(*(part.to(self.problem.device, self.problem.dtype) for part in law))


def _stationary_gain(F: Tensor, C: Tensor, nx: int) -> Tensor:
    (A, B), (Q, R, mixed) = (F[:, :nx], F[:, nx:]), (C[:nx, :nx], C[nx:, nx:], C[:nx, nx:])
    return torch.tensor(infinite_horizon(*(part.numpy() for part in (A, B, Q, R, mixed)))[0])


def _sweep(F: Tensor, C: Tensor, c: Tensor, P: Tensor, p: Tensor, horizon: int) -> tuple[Tensor, Tensor]:
    """The Riccati recursion for x⁺ = F z and the cost Σ ½ zᵀC z + cᵀz, whose cost to go is ½ xᵀP x + pᵀx."""
    nx, offsets, gains = F.shape[1], [], []
    for _ in range(horizon):
        H, h = C + F.mT @ P @ F, c + F.mT @ p
        if torch.linalg.cholesky_ex(H[:, nx:, nx:]).info.any():
            raise ValueError(
                "LQR needs a cost that curves upward in each input at the operating point, as uᵀRu does."
            )
        K, offset = (torch.linalg.solve(H[:, nx:, nx:], part) for part in (H[:, nx:, :nx], -h[:, nx:]))
        P, p = H[:, :nx, :nx] - H[:, :nx, nx:] @ K, h[:, :nx] + H[:, :nx, nx:] @ offset
        P = (P + P.mT) / 2
        offsets.append(offset[..., 0])
        gains.append(K)
    return torch.stack(offsets[::-1], 1), torch.stack(gains[::-1], 1)
