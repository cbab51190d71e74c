"""The two solvers that users call, and the derivative of their optimum."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import _checks, _scales, stopping
from ..closed_loop import simulate
from ..problem import Problem
from ..threads import one_thread
from . import _box_lqr
from ._box_lqr import Model
from ._newton import conditions, evaluate, expand, first_plan, joined, newton


class Plans(NamedTuple):
    """States (batch, N + 1, nx), inputs (batch, N, nu), and which are optimal. The rest pass no gradient."""

    x: Tensor
    u: Tensor
    converged: Tensor


class Implicit(torch.autograd.Function):
    """Returns the optimum z as it is, and gives it the derivative -K⁻¹ ∂(conditions)."""

    @staticmethod
    def forward(
        ctx: Any, stationarity: Tensor, next_x: Tensor, x0: Tensor, z: Tensor, *fixed: Tensor
    ) -> Tensor:
        ctx.save_for_backward(*fixed)
        return z.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        # K is symmetric, so this is one more LQR problem: the incoming gradient is its linear cost.
        step, slope, side, converged = (part.clone() for part in ctx.saved_tensors)
        step[..., 1:, 0], slope[..., 0] = 0, incoming
        back = _box_lqr.holding(Model(step, slope, torch.zeros_like(step[:1, :, 1:, 0])), side, 0 * side)
        z, costate = (part.where(converged[:, None], 0) for part in (back.z, back.costate))
        return z, costate[1:], costate[0], *[None] * 5


@one_thread()
@stopping.honoured()
def solve(problem: Problem, x0: Any, xi: Any = None, *, guess: Any = None, iterations: int = 100) -> Plans:
    """Locally optimal plans by Newton's method, from the inputs `guess` (batch, N, nu) if they are given.

    Gradients reach x0, xi and any tensor that the problem's functions use. What differs between rows must
    come through xi. Use a float64 problem for accurate gradients, and check `.converged`.
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"Expected a Problem, found {type(problem).__name__}.")
    if problem.constraints:
        names = [constraint.name for constraint in problem.constraints]
        raise ValueError(f"The layer keeps input bounds only. Move {names} into the cost, or use mpc.MPC.")
    x0, xi = problem.scenarios(x0, xi)
    (batch, nx), N, nu = x0.shape, problem.horizon, problem.nu
    _checks.fits_in_memory(
        "The layer", 10 * batch * N * (nx + nu + 1) ** 2, "Use a smaller batch or horizon."
    )
    xi = problem.along(xi, N).transpose(0, 1)
    (low, high), usual = problem.bounds(), x0.new_tensor(np.array(_scales.input_range(problem)))
    width, middle = usual[1] - usual[0], usual.mean(0).expand(batch, nu)
    with torch.no_grad():
        if guess is None:
            start = first_plan(problem, x0, middle, xi, width)
        else:
            guess = problem.tensor("guess", guess, nu)
            if guess.shape != (batch, N, nu):
                raise ValueError(f"Expected guess of shape {(batch, N, nu)}, found {tuple(guess.shape)}.")
            inputs = guess.clamp(low, high)
            start = joined(simulate(problem.step, lambda x, xi, k: inputs[:, k], x0, xi.transpose(0, 1)))
        z, costate, side, converged = newton(problem, start, xi.detach(), width, iterations)
    if torch.is_grad_enabled() and any(part.requires_grad for part in (x0, *evaluate(problem, z, xi))):
        # A plan that diverged would spoil the gradient of shared weights, even when multiplied by zero.
        held = torch.cat([x0.detach(), middle], -1)
        safe, costate = z.where(converged[:, None], held), costate.where(converged[:, None], 0)
        _, stationarity, next_x = conditions(problem, safe, costate, xi)
        model = expand(problem, safe, costate, xi.detach())
        z = Implicit.apply(stationarity, next_x, x0, z, model.step, model.slope, side, converged)
    return Plans(z[..., :nx].transpose(0, 1), z[:-1, :, nx:].transpose(0, 1), converged)


@one_thread()
def solve_linear(F: Tensor, f: Tensor, C: Tensor, c: Tensor, x0: Tensor, input_bounds: Any) -> Plans:
    """As `solve`, for x⁺ = F z + f and the convex cost Σ ½ zᵀ C z + cᵀ z with z = (x, u), in one Newton step.

    F is (batch, N, nx, nx + nu) and f is (batch, N, nx). C and c cover N + 1 states; the last has no input.
    """
    low, high = x0.new_tensor(_checks.box("input_bounds", input_bounds, finite=False)).T
    (batch, nx), N, n = x0.shape, F.shape[1], x0.shape[1] + len(low)
    shapes = (batch, N, nx, n), (batch, N, nx), (batch, N + 1, n, n), (batch, N + 1, n)
    for name, part, shape in zip("FfCc", (F, f, C, c), shapes, strict=True):
        if part.shape != shape:
            raise ValueError(f"Expected {name} of shape {shape}, found {tuple(part.shape)}.")
    F, f, C, c = (part.transpose(0, 1) for part in (F, f, (C + C.mT) / 2, c))
    with torch.no_grad():
        model, free = Model.of(F, f, C, c, x0), x0.new_zeros(N, batch, len(low))
        best, converged = _box_lqr.minimise(model, free + low, free + high, free)
        best.z[:-1, :, nx:].clamp_(low, high)
    z, costate = (part.where(converged[:, None], 0)[..., None] for part in (best.z, best.costate))
    stationarity = (C @ z + pad(F.mT @ costate[1:], (0, 0, 0, 0, 0, 0, 0, 1)))[..., 0] + c
    next_x = (F @ z[:-1])[..., 0] + f
    z = Implicit.apply(stationarity, next_x, x0, best.z, model.step, model.slope, best.side, converged)
    return Plans(z[..., :nx].transpose(0, 1), z[:-1, :, nx:].transpose(0, 1), converged)
