"""Newton's method on a batch of plans. A plan z holds (x, u) at each step, as (time, batch, nx + nu)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import _checks
from ..closed_loop import simulate
from ..problem import Problem, Trajectory
from . import _box_lqr
from ._box_lqr import Model

_STEP_LENGTHS = (1.0, 0.5, 0.2, 0.05, 0.01, 0.0)
_SHORT = 40  # steps
_ROUGH = 20  # iterations, for a plan that only serves as a start


def joined(run: Trajectory) -> Tensor:
    return torch.cat([run.x, pad(run.u, (0, 0, 0, 1))], -1).transpose(0, 1)


def _gradient(total: Tensor, z: Tensor, graph: bool = False) -> Tensor:
    if not total.requires_grad:
        return torch.zeros_like(z)
    return torch.autograd.grad(total, z, retain_graph=True, create_graph=graph, materialize_grads=True)[0]


def evaluate(problem: Problem, z: Tensor, xi: Tensor) -> tuple[Tensor, Tensor]:
    """The cost of each row, and f at all steps at once."""
    x, u = z.tensor_split([problem.nx], -1)
    next_x = problem.step(*(part[:-1].flatten(0, 1) for part in (x, u, xi))).reshape(x[1:].shape)
    return problem.cost(Trajectory(*(part.transpose(0, 1) for part in (x, u[:-1], xi)))), next_x


def conditions(problem: Problem, z: Tensor, costate: Tensor, xi: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """z as a leaf, the gradient of cost + Σ costate · f by it, and f."""
    z = z.detach().requires_grad_()
    cost, next_x = evaluate(problem, z, xi)
    return z, _gradient(cost.sum() + (costate[1:] * next_x).sum(), z, graph=True), next_x


@torch.enable_grad()
def expand(problem: Problem, z: Tensor, costate: Tensor, xi: Tensor) -> Model:
    """The problem for a small change of z. Steps and rows are independent, so one pass serves them all."""
    z, slope, next_x = conditions(problem, z, costate, xi)
    F, C = (torch.stack([_gradient(p.sum(), z) for p in whole.unbind(-1)], -2) for whole in (next_x, slope))
    c = slope.detach() - (F.mT @ costate.roll(-1, 0)[..., None])[..., 0]
    return Model.of(F[:-1], torch.zeros_like(next_x), C, c, torch.zeros_like(costate[0]))


def first_plan(problem: Problem, x0: Tensor, u: Tensor, xi: Tensor, width: Tensor) -> Tensor:
    """A start for Newton's method: the run under the input u. On a long horizon, a shorter one's optimum, held.

    A long run under a constant input can swing many times, and Newton's method would mend one swing after another.
    """
    steps = len(xi) - 1
    if steps <= _SHORT:
        return joined(simulate(problem.step, lambda *_: u, x0, xi.transpose(0, 1)))
    early = xi[: steps // 2 + 1]
    z = newton(problem, first_plan(problem, x0, u, early, width), early, width, _ROUGH)[0]
    held = torch.cat([z[:-1], z[-2].expand(len(xi) - len(z) + 1, -1, -1)])
    # A held state is no run of the plant. One iteration simulates the feedback that stays near it.
    return newton(problem, held, xi, width, 1)[0]


def newton(
    problem: Problem, z: Tensor, xi: Tensor, width: Tensor, iterations: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sequential quadratic programming. A row whose model is not convex, or misleads, has its steps damped.

    `width` is that of each input's usual range.
    """
    nx, eps, width = problem.nx, torch.finfo(z.dtype).eps, width.where(width > 0, 1)
    low, high = problem.bounds()
    z, costate, side = z.clone(), torch.zeros_like(z[..., :nx]), torch.zeros_like(z[:-1, :, nx:])
    damping, converged = torch.zeros_like(z[0, :, 0]), torch.zeros_like(z[0, :, 0], dtype=torch.bool)
    for _ in range(_checks.whole_number("iterations", iterations)):
        rows = (~converged & z.isfinite().all(0).all(-1)).nonzero()[:, 0]
        if not len(rows):
            break
        now, damped = z[:, rows], damping[rows]
        model, u = expand(problem, now, costate[:, rows], xi[:, rows]), now[:-1, :, nx:]
        model.slope[..., nx:, 1 + nx :] += (damped[:, None] / width**2).diag_embed()
        at_bound = (u >= high - 10 * eps * width).to(u) - (u <= low + 10 * eps * width).to(u)
        best, settled = _box_lqr.minimise(model, low - u, high - u, at_bound)
        z[:, rows], length, cost = _line_search(problem, now, best, xi[:, rows], low, high)
        small = (best.z[:-1, :, nx:].abs() <= eps**0.5 * width + 10 * eps * u.abs()).all(0).all(-1)
        converged[rows], side[:, rows] = settled & small & (damped == 0), best.side
        trust = (length.maximum(small.to(z)) * settled)[:, None]
        costate[:, rows] = torch.lerp(costate[:, rows], best.costate, trust).where(
            trust > 0, costate[:, rows]
        )
        least = 1e-3 * cost.abs()
        eased = (damped / 5).where((damped > least) & ~small, 0)
        damping[rows] = eased.where(trust[:, 0] >= 0.5, (5 * damped).maximum(least))
    return z, costate, side, converged


def _line_search(
    problem: Problem, z: Tensor, best: _box_lqr.Optimum, xi: Tensor, low: Tensor, high: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Simulate several step lengths at once, under the Riccati feedback. The best path, its length and cost."""
    nx, lengths = problem.nx, z.new_tensor(_STEP_LENGTHS)
    aims = (z[:, None] + lengths[:, None, None] * best.z[:, None].nan_to_num(0, 0, 0)).flatten(1, 2)
    gains = best.gain.nan_to_num(0, 0, 0).repeat(1, len(lengths), 1, 1)
    x_aims, u_aims = aims.tensor_split([nx], -1)

    def law(x: Tensor, xi: Tensor, k: int) -> Tensor:
        return (u_aims[k] - (gains[k] * (x - x_aims[k])[:, None]).sum(-1)).clamp(low, high)

    run = simulate(problem.step, law, x_aims[0], xi.transpose(0, 1).repeat(len(lengths), 1, 1))
    costs = problem.cost(run).nan_to_num(torch.inf).view(len(lengths), -1)
    costs[0] -= 100 * torch.finfo(z.dtype).eps * costs[-1].abs()  # Near the optimum, rounding hides the gain.
    cost, choice = costs.min(0)
    return (
        joined(run)[:, choice * len(cost) + torch.arange(len(cost), device=z.device)],
        lengths[choice],
        cost,
    )
