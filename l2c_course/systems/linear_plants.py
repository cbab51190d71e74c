"""The three linear plants of Drgoňa, Tuor and Vrabie's paper on DPC, each with hard constraints."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import expm

from .. import maths
from ..maths import Array
from ..problem import Constraint, Problem, uniform
from ._origin import built_in


def _linear(A: np.ndarray, B: np.ndarray) -> Callable[..., Array]:
    both = np.hstack([A, B])
    return lambda x, u, xi: maths.matvec(both, maths.concat(x, u))


def _squares(vector: Array) -> Array:
    return (vector**2).sum(-1)


def _within(name: str, limit: float, **options: Any) -> Constraint:
    return Constraint(name, lambda x, xi: maths.concat(x, -x) - limit, **options)


@built_in
def double_integrator(horizon: int = 15) -> Problem:
    """An unstable plant that must end within 0.1 of the origin. Its input is too weak to save every x0."""
    return Problem(
        dynamics=_linear(np.array([[1.2, 1.0], [0.0, 1.0]]), np.array([[1.0], [0.5]])),
        stage_cost=lambda x, u, xi: _squares(x) + _squares(u),
        terminal_cost=lambda x, xi: _squares(x),
        constraints=(_within("state limits", 10.0), _within("terminal box", 0.1, on="end")),
        horizon=horizon,
        input_bounds=[(-1, 1)],
        distribution=uniform(x0=[(-4, 4), (-2, 2)]),
    )


@built_in
def pvtol(horizon: int = 10) -> Problem:
    """A planar aircraft, linearised at hover. The state is (x, y, θ) and their rates; the step is 0.2."""
    mass, inertia, arm, gravity, drag = 4.0, 0.0475, 0.25, 9.8, 0.05
    A, B = np.eye(6, k=3), np.zeros((6, 2))
    A[3, 2], A[3, 3], A[4, 4] = -gravity, -drag / mass, -drag / mass
    B[3, 0], B[4, 1], B[5, 0] = 1 / mass, 1 / mass, arm / inertia
    held = expm(0.2 * np.block([[A, B], [np.zeros((2, 8))]]))  # the exact step under a held input
    return Problem(
        dynamics=_linear(held[:6, :6], held[:6, 6:]),
        stage_cost=lambda x, u, xi: 3 * _squares(x) + 0.1 * _squares(u),
        terminal_cost=lambda x, xi: 3 * _squares(x),
        constraints=(_within("state limits", 5.0),),
        horizon=horizon,
        input_bounds=[(-5, 5), (-5, 5)],
        distribution=lambda count, rng: (rng.normal(0, 0.25, (count, 6)), None),
    )


@built_in
def obstacle(horizon: int = 20) -> Problem:
    """Reach a goal past an ellipse b (x₁ - c)² + (x₂ - d)² ≥ 0.25². The parameters are (goal, b, c, d)."""
    anywhere = uniform(x0=[(-0.1, 0.1)] * 2, xi=[(0.8, 1.2), (-0.2, 0.2), (1, 3), (0.3, 0.7), (0, 0.4)])

    def intrusion(x: Array, xi: Array) -> Array:
        return 0.25**2 - xi[..., 2] * (x[..., 0] - xi[..., 3]) ** 2 - (x[..., 1] - xi[..., 4]) ** 2

    def goal_outside_obstacle(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        x0, xi = anywhere(count, rng)
        while (inside := intrusion(xi[:, :2], xi) > 0).any():
            x0[inside], xi[inside] = anywhere(inside.sum(), rng)
        return x0, xi

    return Problem(
        dynamics=_linear(np.array([[1.0, 0.1], [0.0, 1.0]]), np.eye(2)),
        stage_cost=lambda x, u, xi: _squares(u),
        terminal_cost=lambda x, xi: 100 * _squares(x - xi[..., :2]),
        constraints=(Constraint("obstacle", intrusion),),
        horizon=horizon,
        input_bounds=[(-1, 1), (-1, 1)],
        distribution=goal_outside_obstacle,
        error=lambda x, xi: x - xi[..., :2],
    )
