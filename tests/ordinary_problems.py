"""Small problems as a new user states them, and the same problems in other units."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from l2c_course import Constraint, Problem, maths, uniform

A, B = np.array([[1.0, 0.2], [0.0, 1.0]]), np.array([[0.02], [0.2]])
START, STEPS = np.array([1.0, 0.5]), 15


def cart(low=-1.0, high=math.inf, **changes):
    statement = dict(
        dynamics=lambda x, u, xi: x @ A.T + u @ B.T,
        stage_cost=lambda x, u, xi: (x**2).sum(-1) + 0.1 * (u**2).sum(-1),
        horizon=STEPS,
        input_bounds=[(low, high)],
        distribution=uniform(x0=[(-1.5, 1.5), (-1, 1)]),
    )
    return Problem(**statement | changes)


def responses(x0, steps=STEPS):
    """free and forced, for which the cart's states 0 … steps are free + forced @ inputs."""
    free, forced = [np.asarray(x0, float)], [np.zeros((2, steps))]
    for k in range(steps):
        free.append(A @ free[-1])
        forced.append(A @ forced[-1] + B * (np.arange(steps) == k))
    return np.array(free), np.array(forced)


def cart_optimum(x0, low=-1.0, high=math.inf):
    """The least cost, by bounded least squares."""
    free, forced = responses(x0)
    matrix = np.vstack([*forced[:-1], 0.1**0.5 * np.eye(STEPS)])
    right = np.concatenate([-free[:-1].ravel(), np.zeros(STEPS)])
    return 2 * lsq_linear(matrix, right, (low, high), method="bvls").cost


class Units(NamedTuple):
    """new = origin + scale × old, for the states, the inputs, each cost and each constraint."""

    x_scale: np.ndarray | float = 1.0
    x_origin: np.ndarray | float = 0.0
    u_scale: np.ndarray | float = 1.0
    u_origin: np.ndarray | float = 0.0
    cost_scale: float = 1.0
    cost_origin: float = 0.0
    constraint_scale: float = 1.0

    @classmethod
    def random(cls, problem, seed):
        """Scales from 1e-6 to 1e6, and origins up to a million of the old units away."""
        rng = np.random.default_rng(seed)

        def scale_and_origin(*shape):
            scale = 10 ** rng.uniform(-6, 6, shape or None)
            return scale, scale * rng.choice([-1, 1], shape or None) * 10 ** rng.uniform(0, 6, shape or None)

        x, u, cost = scale_and_origin(problem.nx), scale_and_origin(problem.nu), scale_and_origin()
        return cls(*x, *u, *cost, 10 ** rng.uniform(-6, 6))

    def x(self, old):
        return maths.constant(self.x_origin, old) + maths.constant(self.x_scale, old) * old

    def u(self, old):
        return maths.constant(self.u_origin, old) + maths.constant(self.u_scale, old) * old

    def old_x(self, new):
        return (new - maths.constant(self.x_origin, new)) / maths.constant(self.x_scale, new)

    def old_u(self, new):
        return (new - maths.constant(self.u_origin, new)) / maths.constant(self.u_scale, new)

    def old_cost(self, new, steps):
        return (new - steps * self.cost_origin) / self.cost_scale

    def of(self, problem):
        def converted(function, scale, origin=0.0):
            def in_new_units(x, *rest):
                inputs = [self.old_u(u) for u in rest[:-1]]
                return origin + scale * function(self.old_x(x), *inputs, rest[-1])

            return function and in_new_units

        def constraint(old):
            price = old.price and old.price * self.cost_scale / self.constraint_scale
            return dataclasses.replace(
                old, function=converted(old.function, self.constraint_scale), price=price
            )

        def distribution(count, rng):
            x0, xi = problem.distribution(count, rng)
            return self.x(x0), xi

        return Problem(
            dynamics=lambda x, u, xi: self.x(problem.dynamics(self.old_x(x), self.old_u(u), xi)),
            stage_cost=converted(problem.stage_cost, self.cost_scale, self.cost_origin),
            terminal_cost=converted(problem.terminal_cost, self.cost_scale),
            constraints=[constraint(each) for each in problem.constraints],
            horizon=problem.horizon,
            input_bounds=self.u(problem.input_bounds.T).T,
            distribution=distribution,
        )


def limited_cart(limit=0.6, **changes):
    speed = Constraint("speed", lambda x, xi: maths.concat(x[..., 1:], -x[..., 1:]) - limit)
    return cart(constraints=[speed], distribution=uniform(x0=[(-1.5, 1.5), (-0.5, 0.5)]), **changes)
