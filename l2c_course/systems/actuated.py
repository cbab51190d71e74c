"""Fields on the unit interval or ring, forced by a few fixed actuators with Gaussian footprints."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _checks, maths
from ..maths import Array
from ..problem import Problem
from ._origin import built_in
from .fields import DirichletGrid, Grid, Ring, linear_map

SENSORS = 16  # A policy reads a field at this many places, whatever the grid.
# With these, the cost of a run under the strongest inputs is within a few percent of that on a finer mesh.
_POINTS_IN_A_FRONT = 3.6
_POINTS_IN_A_SHOCK = 1.28
_REACTION_IN_A_SUBSTEP = 0.15
_CELLS_IN_A_SUBSTEP = 0.8


def _evenly_inside(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _check_positive(**settings: float) -> None:
    for name, value in settings.items():
        _checks.positive(name, value)


def _at_least(least: int, needed: float) -> int:
    return max(least, math.ceil(round(needed, 6)))


def _actuated(
    grid: Grid,
    step: Callable[[Array, Array], Array],
    substeps: int,
    distances: np.ndarray,
    width: float,
    limit: float,
    **statement: Any,
) -> Problem:
    """Inputs within ± limit, held for `substeps` steps. `distances` to the actuators is (points, actuators)."""
    footprints = np.exp(-((distances / _checks.positive("width", width)) ** 2) / 2)
    sensors = np.column_stack([np.interp(_evenly_inside(SENSORS), grid.y, z) for z in np.eye(grid.points)])

    def dynamics(z: Array, u: Array, xi: Array) -> Array:
        forcing = maths.matvec(footprints, u)
        for _ in range(substeps):
            z = step(z, forcing)
        return z

    def observe(z: Array, xi: Array) -> Array:
        return maths.concat(*(maths.matvec(sensors, field) for field in (z, xi) if field.shape[-1]))

    bounds = [(-_checks.positive("limit", limit), limit)] * footprints.shape[1]
    return Problem(dynamics=dynamics, observe=observe, input_bounds=bounds, **statement)


def _tracking(grid: Grid, draw: Callable[..., Array], actuators: int, effort: float, horizon: int) -> dict:
    """End near the target field xi: the cost is mean (z - xi)² at the end + effort × mean u²."""
    positions = np.arange(1, _checks.whole_number("actuators", actuators) + 1) / (actuators + 1)
    price = _checks.positive("effort", effort) / _checks.whole_number("horizon", horizon)
    return dict(
        distances=grid.y[:, None] - positions,
        horizon=horizon,
        stage_cost=lambda z, u, xi: price * (u**2).mean(-1),
        terminal_cost=lambda z, xi: ((z - xi) ** 2).mean(-1),
        distribution=lambda count, rng: (draw(count, rng, 0.2), draw(count, rng, 0.4)),
    )


@built_in
def heat(
    points: int = 64,
    actuators: int = 4,
    diffusivity: float = 0.05,
    width: float = 0.1,
    limit: float = 5.0,
    effort: float = 0.01,
    dt: float = 0.05,
    horizon: int = 10,
) -> Problem:
    """z_t = diffusivity z_yy + forcing, with z = 0 at both ends. Steer a random field to a random target."""
    grid = DirichletGrid(points)
    task = _tracking(grid, grid.random_fields, actuators, effort, horizon)
    return _actuated(grid, grid.solver(diffusivity, dt), 1, width=width, limit=limit, **task)


@built_in
def fisher_kpp(
    points: int | None = None,
    actuators: int = 4,
    diffusivity: float = 0.01,
    growth: float = 3.0,
    width: float = 0.1,
    limit: float = 2.0,
    effort: float = 0.01,
    dt: float = 0.1,
    horizon: int = 10,
    substeps: int | None = None,
) -> Problem:
    """z_t = diffusivity z_yy + growth z (1 - z) + forcing, with z = 0 at both ends. Steer a hump to another.

    Nothing grows where the forcing has taken z below zero: the logistic law would blow up there.
    By default `points` and `substeps` are as many as the other settings need.
    """
    _check_positive(diffusivity=diffusivity, growth=growth, limit=limit, dt=dt)
    front = math.sqrt(diffusivity / growth)
    rate = max(growth, math.sqrt(growth * limit))  # Forcing lifts z to where the reaction is quicker.
    grid = DirichletGrid(_at_least(64, _POINTS_IN_A_FRONT / front) if points is None else points)
    substeps = _at_least(1, rate * dt / _REACTION_IN_A_SUBSTEP) if substeps is None else substeps
    substep = dt / _checks.whole_number("substeps", substeps)
    step = grid.solver(diffusivity, substep, lambda z: growth * maths.relu(z) * (1 - z))
    task = _tracking(grid, grid.random_humps, actuators, effort, horizon)
    return _actuated(grid, step, substeps, width=width, limit=limit, **task)


@built_in
def burgers(
    points: int | None = None,
    actuators: int = 2,
    viscosity: float = 0.02,
    width: float = 0.1,
    limit: float = 3.0,
    effort: float = 0.1,
    dt: float = 0.05,
    horizon: int = 10,
    substeps: int | None = None,
) -> Problem:
    """z_t + z z_y = viscosity z_yy + forcing on a ring. Keep a random wave from steepening into a shock.

    The cost is mean z_y² at the end + effort × mean u².
    By default `points` and `substeps` are as many as the other settings need.
    """
    _check_positive(viscosity=viscosity, limit=limit, dt=dt)
    speed = max(1.0, math.sqrt(limit / 3))  # A shock grows until it consumes what the forcing supplies.
    ring = Ring(2 * _at_least(32, _POINTS_IN_A_SHOCK * speed / viscosity / 2) if points is None else points)
    if substeps is None:
        substeps = _at_least(1, speed * dt * max(64, ring.points) / _CELLS_IN_A_SUBSTEP)
    substep = dt / _checks.whole_number("substeps", substeps)
    price = _checks.positive("effort", effort) / _checks.whole_number("horizon", horizon)
    positions = _evenly_inside(_checks.whole_number("actuators", actuators))
    slope = linear_map(ring.slope)
    return _actuated(
        ring,
        ring.solver(viscosity, substep, lambda z: slope(z * z / -2)),
        substeps,
        distances=(ring.y[:, None] - positions + 0.5) % 1 - 0.5,
        width=width,
        limit=limit,
        horizon=horizon,
        stage_cost=lambda z, u, xi: price * (u**2).mean(-1),
        terminal_cost=lambda z, xi: (slope(z) ** 2).mean(-1),
        distribution=lambda count, rng: (0.5 * ring.random_fields(count, rng, 0.2), None),
    )
