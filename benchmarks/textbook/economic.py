"""Plants whose cost is money, and has no minimum at a set point."""

import numpy as np

from l2c_course import Constraint, Problem, maths, uniform


def battery():
    """Buy energy when it is cheap and sell it when it is dear, for two days. The second state is the hour."""

    def dynamics(x, u, xi):
        return maths.stack(x[..., 0] + 0.1 * u[..., 0] - 0.005 * u[..., 0] ** 2, x[..., 1] + 1)

    return Problem(
        dynamics=dynamics,
        stage_cost=lambda x, u, xi: (
            (1 + xi[..., 0] * maths.sin(np.pi * x[..., 1] / 12 + xi[..., 1])) * u[..., 0]
        ),
        constraints=[
            Constraint("charge", lambda x, xi: maths.stack(0.1 - x[..., 0], x[..., 0] - 0.9)),
            Constraint("reserve", lambda x, xi: 0.5 - x[..., 0], on="end"),
        ],
        horizon=48,
        input_bounds=[(-2, 2)],
        distribution=uniform(x0=[(0.4, 0.6), (0, 0)], xi=[(0.3, 0.7), (0, 1.5)]),
    )


def building():
    """Heat a room with a heavy wall for a day, at a tariff that varies. The third state is the hour."""

    def dynamics(x, u, xi):
        air, wall, hour = maths.split(x)
        outside = xi[..., 0] - 4 * maths.cos(np.pi * (hour - 3) / 12)
        warming = 0.5 * u[..., 0] + 0.3 * (wall - air) + 0.05 * (outside - air)
        return maths.stack(air + warming, wall + 0.04 * (air - wall) + 0.005 * (outside - wall), hour + 1)

    def bill(x, u, xi):
        return (0.3 - xi[..., 1] * maths.cos(np.pi * (x[..., 2] - 4) / 12)) * u[..., 0]

    return Problem(
        dynamics=dynamics,
        stage_cost=bill,
        constraints=[Constraint("comfort", lambda x, xi: maths.stack(20 - x[..., 0], x[..., 0] - 24))],
        horizon=24,
        input_bounds=[(0, 8)],
        distribution=uniform(x0=[(20, 23), (17, 21), (0, 0)], xi=[(-3, 10), (0.05, 0.2)]),
    )


def fishery():
    """Harvest a logistic stock at a profit, and leave enough of it."""

    def rate(x, u, xi):
        return xi[..., :1] * x * (1 - x / 1000) - u * x

    return Problem(
        dynamics=maths.rk4(rate, dt=0.5),
        stage_cost=lambda x, u, xi: u[..., 0] * (xi[..., 1] + 40 * u[..., 0] - x[..., 0]),
        constraints=[Constraint("stock", lambda x, xi: 600 - x, on="end")],
        horizon=40,
        input_bounds=[(0, 0.8)],
        distribution=uniform(x0=[(200, 1000)], xi=[(0.3, 0.7), (50, 200)]),
    )


PLANTS = [battery, building, fishery]
