"""Typical sizes of a problem's states, costs and constraints, which free the methods from its units."""

import numpy as np
import torch
from torch import Tensor

from . import _checks
from ._input_range import REACHES, best_constant_input, cost_floor, input_range, share_input_range
from .closed_loop import simulate
from .problem import Constraint, Problem, Trajectory, random_stream

__all__ = [
    "best_constant_input",
    "centre_and_spread",
    "constraint_sizes",
    "cost_floor",
    "input_range",
    "share_input_range",
    "typical_cost",
    "typical_run",
]

_SCENARIOS = 512


@torch.no_grad()
def typical_run(problem: Problem) -> Trajectory:
    """Runs under random inputs, cut off where they become costlier than any start.

    A good controller stays in that region, so these have about the sizes of well-controlled runs, also for a
    plant that is unstable or always starts at rest. After the cut, a run holds its initial state.
    """
    numbers = 4 * _SCENARIOS * problem.horizon * (problem.nx + problem.nu + problem.nxi)
    _checks.fits_in_memory("Finding the problem's scales", numbers, "Use a shorter horizon.")
    rng = random_stream(0, "scaling")
    x0, xi = problem.sample(_SCENARIOS, rng)
    low, high = input_range(problem)
    u = x0.new_tensor(rng.uniform(low, high, (_SCENARIOS, problem.nu)))
    run = simulate(problem.step, lambda x, xi, k: u, x0, problem.along(xi, problem.horizon))
    held = x0[:, None].expand_as(run.x)

    def level(x: Tensor) -> Tensor:
        stage = problem.stage(x, u[:, None].expand(-1, x.shape[1], -1), run.xi)
        return stage + problem.terminal(x.flatten(0, 1), run.xi.flatten(0, 1)).view_as(stage)

    inside = level(run.x) <= level(held).max()
    inside[:, :2] = True
    kept = (inside & run.x.isfinite().all(-1)).cumprod(1).bool()
    return Trajectory(torch.where(kept[..., None], run.x, held), run.u, run.xi)


def centre_and_spread(values: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation of each component. A constant component gets its own size, or 1."""
    values = values.flatten(0, -2).cpu().double()  # Apple's GPUs have no double precision.
    values = values.where(values.isfinite(), torch.nan)
    centre = values.nanmean(0).nan_to_num(0)
    spread = (values - centre).square().nanmean(0).sqrt()
    size = torch.where(centre == 0, 1.0, centre.abs())
    return centre, torch.where(spread > 1e-13 * centre.abs(), spread, size)


def constraint_sizes(problem: Problem, run: Trajectory, hard_only: bool = False) -> dict[Constraint, Tensor]:
    """The spread of each component of each constraint's values."""
    chosen = [each for each in problem.constraints if not (hard_only and each.price)]
    return {each: centre_and_spread(each.values(run))[1].to(run.x) for each in chosen}


def typical_cost(problem: Problem, run: Trajectory) -> float:
    """The size of a run's cost, above the cost's own zero."""
    # A range that no bound cuts short leaves room for the hardest pushes, which are not typical.
    is_open = (np.transpose(input_range(problem)) != problem.input_bounds).any(1)
    rest, share = (
        run.u.new_tensor(each) for each in (best_constant_input(problem), np.where(is_open, 1 / REACHES, 1))
    )
    run = run._replace(u=rest + share * (run.u - rest))
    size = (problem.cost(run) - cost_floor(problem, run)).nanmedian().item()
    return size if 0 < size < torch.inf else 1.0
