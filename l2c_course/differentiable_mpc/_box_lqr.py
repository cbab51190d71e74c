"""Batches of linear-quadratic problems with bounded inputs, in time that is linear in the horizon.

Tensors here hold the time first, then the batch. With z = (x, u), an affine map a + A z is the matrix [a, A].
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

_ROOM = 1000  # Bounds are not expected to move an input by more times its own variation than this.


class Model(NamedTuple):
    """(1, x⁺) = step (1, z) for N steps; the cost's gradient is slope (1, z) at N + 1 states; and x0."""

    step: Tensor
    slope: Tensor
    x0: Tensor

    @classmethod
    def of(cls, F: Tensor, f: Tensor, C: Tensor, c: Tensor, x0: Tensor) -> "Model":
        """For x⁺ = F z + f and the cost Σ ½ zᵀ C z + cᵀ z, in which the last state has no input."""
        step = pad(F, (1, 0, 1, 0))
        step[..., 0, 0], step[..., 1:, 0] = 1, f
        return cls(step, torch.cat([c[..., None], C], -1), x0[None])


class Optimum(NamedTuple):
    """`side` is -1 or 1 for an input held at its lower or upper bound. Near the path, u moves by -gain Δx."""

    z: Tensor
    costate: Tensor
    gain: Tensor
    input_slope: Tensor
    curvature: Tensor
    convex: Tensor
    side: Tensor


def take(parts: Any, rows: Tensor) -> Any:
    return type(parts)(*(part[:, rows] for part in parts))


def riccati(model: Model, weight: Tensor, pull: Tensor) -> Optimum:
    """Minimise the cost plus Σ ½ weight u² - pull u, without bounds, by one sweep back and one forward."""
    nx = model.x0.shape[-1]
    extra = torch.cat([pad(-pull[..., None], (0, nx)), weight.diag_embed()], -1)
    value = model.slope[-1, :, :nx, : 1 + nx]  # the gradient of the cost to go
    shrink = 1 / (1 + weight[..., None])  # Elimination would spread a huge weight to other rows.
    stages = model.step, model.step[..., 1:, 1:].mT, model.slope[:-1], shrink * extra, shrink
    slopes, laws = [], []
    for step, transposed, slope, added, scale in reversed(list(zip(*stages, strict=True))):
        slopes.append(torch.baddbmm(slope, transposed, value.bmm(step)))
        of_x, of_u = slopes[-1].tensor_split([nx], 1)
        known, pivot = added.addcmul(scale, of_u).tensor_split([1 + nx], 2)
        laws.append(known / pivot if pivot.shape[1] == 1 else torch.linalg.solve_ex(pivot, known)[0])
        direct, through_u = of_x.tensor_split([1 + nx], 2)
        value = torch.baddbmm(direct, through_u, laws[-1], alpha=-1)
    Q, law = torch.stack(slopes[::-1]), torch.stack(laws[::-1])
    states = [pad(model.x0[0], (1, 0), value=1)[..., None]]
    for closed in model.step[..., : 1 + nx] - model.step[..., 1 + nx :] @ law:
        states.append(closed.bmm(states[-1]))
    x = torch.stack(states)
    z = torch.cat([x, pad(-law @ x[:-1], (0, 0, 0, 0, 0, 0, 0, 1))], 2)
    gradient = torch.cat([Q @ z[:-1], model.slope[-1:] @ z[-1:]])[..., 0]
    hessian = Q[..., nx:, 1 + nx :]
    convex = (torch.linalg.cholesky_ex(hessian + extra[..., 1 + nx :]).info == 0).all(0, keepdim=True)
    curvature, free = hessian.diagonal(0, -2, -1), torch.zeros_like(pull)
    return Optimum(
        z[..., 1:, 0], gradient[..., :nx], law[..., 1:], gradient[:-1, :, nx:], curvature, convex, free
    )


def _swamping(like: Tensor) -> float:
    return torch.finfo(like.dtype).max ** 0.6


def holding(model: Model, side: Tensor, values: Tensor) -> Optimum:
    """The optimum when the inputs that `side` marks are held at `values`, by a weight that swamps all else."""
    weight = side.abs() * _swamping(side)
    return riccati(model, weight, weight * values.where(side != 0, 0))._replace(side=side)


def minimise(model: Model, low: Tensor, high: Tensor, side: Tensor) -> tuple[Optimum, Tensor]:
    """The optimum within bounds (N, batch, nu), from a guess of `side`; and for each row, whether it is one."""
    best, settled = _exchange(model, low, high, side)
    hard = ~settled & best.convex[0]
    if hard.any():
        problem = take(model, hard), low[:, hard], high[:, hard]
        better, settled[hard] = _exchange(*problem, _interior_point(*_near_box(*problem)))
        for part, new in zip(best, better, strict=True):
            part[:, hard] = new
    return best, settled


def _exchange(model: Model, low: Tensor, high: Tensor, side: Tensor) -> tuple[Optimum, Tensor]:
    """Hold the inputs that cross a bound, and free those that pull away from one. Quick, but it can cycle."""
    nx, eps = model.x0.shape[-1], torch.finfo(low.dtype).eps
    side = side.where(low < high, 1)
    for _ in range(4):
        best = holding(model, side, torch.where(side > 0, high, low))
        u = best.z[:-1, :, nx:]
        rounding = eps**0.75 * u.abs().amax((0, 2), keepdim=True)
        crossed = (u > high + rounding).to(u) - (u < low - rounding).to(u)
        pulls_away = (side * best.input_slope > rounding * best.curvature.abs()) & (low < high)
        side = torch.where(side == 0, crossed, side * ~pulls_away)
        settled = (side == best.side).all(0).all(-1)
        if (settled | ~best.convex[0]).all():
            break
    return best, settled & best.convex[0] & best.z.isfinite().all(0).all(-1)


def _near_box(model: Model, low: Tensor, high: Tensor) -> tuple[Model, Tensor, Tensor]:
    """The interior-point method starts in the middle of its box, so far and infinite bounds are brought nearer."""
    free = holding(model, torch.zeros_like(low), low).z[:-1, :, model.x0.shape[-1] :]
    inside = free.clamp(low, high)
    excess = (free - inside).abs().amax(0, keepdim=True)
    room = _ROOM * (excess + inside.amax(0, keepdim=True) - inside.amin(0, keepdim=True))
    room = room.where(room > 0, room.amax(-1, keepdim=True))
    return model, low.maximum(inside - room), high.minimum(inside + room)


def _interior_point(model: Model, low: Tensor, high: Tensor) -> Tensor:
    """Which bounds are active, by a primal-dual interior-point method: slower than `_exchange`, but sure."""
    nx, u, sign = model.x0.shape[-1], (low + high) / 2, low.new_tensor([-1, 1]).view(2, 1, 1, 1)
    pinned = (low == high).all(1, keepdim=True)  # Such an input has no interior, so it is simply held.
    gap = ((high - low) / 2).masked_fill(pinned, 1).expand(2, -1, -1, -1)
    force = holding(model, torch.ones_like(u), u).input_slope.abs().mean((0, 2), keepdim=True).expand_as(gap)
    side, rows, length = torch.zeros_like(u), torch.arange(u.shape[1], device=u.device), u.new_tensor(0.5)
    for _ in range(60):
        barrier = (1 - length).square().clamp(0.02, 0.5) * (gap * force).mean((0, 1, 3), keepdim=True)
        weight = (force / gap).sum(0).masked_fill(pinned, _swamping(u))
        newton = riccati(model, weight, weight * u - (sign * barrier / gap).sum(0))
        du = newton.z[:-1, :, nx:] - u
        dgap, dforce = -sign * du, (barrier + force * sign * du) / gap - force
        length = 0.99 / torch.maximum(-dgap / gap, -dforce / force).amax((0, 1, 3), keepdim=True).clamp(
            min=0.99
        )
        u, gap, force = u + length[0] * du, gap + length * dgap, force + length * dforce
        # A bound is active if its barrier is far stiffer than the cost, and idle if it is far softer.
        stiffness = force / gap / newton.curvature.abs()
        side[:, rows] = (sign * force / gap).sum(0).sign() * (stiffness > 1).any(0)
        unsure = ((stiffness.log10().abs() < 2) & ~pinned).any((0, 1, 3)) & newton.convex[0]
        if not unsure.any():
            break
        if not unsure.all():
            model, rows, u = take(model, unsure), rows[unsure], u[:, unsure]
            gap, force, length = gap[:, :, unsure], force[:, :, unsure], length[:, :, unsure]
    return side
