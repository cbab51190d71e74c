"""Unstable and fast plants."""

import numpy as np

from l2c_course import Problem, maths, uniform


def levitation():
    """A steel ball under a magnet whose coil has a lag. An error doubles every 15 ms."""

    def rate(x, u, xi):
        gap, speed, current = maths.split(x)
        pull = 2.2e-3 * current**2 / (gap + 0.005) ** 2
        return maths.stack(speed, 9.81 - pull, (u[..., 0] - 10 * current) / 0.1)

    def stage_cost(x, u, xi):
        return (1e3 * (x[..., 0] - xi[..., 0])) ** 2 + (10 * x[..., 1]) ** 2 + 0.01 * (u[..., 0] - 10) ** 2

    return Problem(
        dynamics=maths.rk4(rate, dt=0.005),
        stage_cost=stage_cost,
        horizon=50,
        input_bounds=[(0, 24)],
        distribution=uniform(x0=[(0.008, 0.012), (-0.02, 0.02), (0.9, 1.1)], xi=[(0.009, 0.011)]),
    )


def hot_reactor():
    """An exothermic stirred tank, held at its unstable steady state by the coolant's temperature."""

    def rate(x, u, xi):
        concentration, kelvin = maths.split(x)
        reaction = maths.exp(25 - 8750 / kelvin) * concentration
        heating = 350 - kelvin + 209.2 * reaction + 2.092 * (u[..., 0] - kelvin)
        return maths.stack(1 - concentration - reaction, heating)

    def stage_cost(x, u, xi):
        return 100 * (x[..., 0] - 0.5) ** 2 + 0.1 * (x[..., 1] - 350) ** 2 + 0.002 * (u[..., 0] - 300) ** 2

    return Problem(
        dynamics=maths.rk4(rate, dt=0.05),
        stage_cost=stage_cost,
        horizon=40,
        input_bounds=[(270, 330)],
        distribution=uniform(x0=[(0.35, 0.65), (340, 355)]),
    )


def fighter():
    """The pitch of an unstable aircraft (speed, attack, pitch rate, pitch), with an elevator and a flaperon."""
    A = np.array([[-0.015, -60.6, 0, -32.2], [0, -1.34, 0.99, 0], [0, 43.3, -0.87, 0], [0, 0, 1, 0]])
    B = np.array([[-2.5, -13.1], [-0.17, -0.25], [-17.3, -1.58], [0, 0]])

    def stage_cost(x, u, xi):
        return 100 * (x[..., 1] ** 2 + (x[..., 3] - xi[..., 0]) ** 2) + (u**2).sum(-1)

    return Problem(
        dynamics=maths.rk4(lambda x, u, xi: maths.matvec(A, x) + maths.matvec(B, u), dt=0.05),
        stage_cost=stage_cost,
        horizon=40,
        input_bounds=[(-0.44, 0.44)] * 2,
        distribution=uniform(x0=[(-5, 5), (-0.06, 0.06), (-0.2, 0.2), (-0.1, 0.1)], xi=[(-0.15, 0.15)]),
    )


PLANTS = [levitation, hot_reactor, fighter]
