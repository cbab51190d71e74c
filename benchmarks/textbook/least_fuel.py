"""Plants for which only a terminal set asks for arrival. The cost is the fuel or the effort."""

import numpy as np

from l2c_course import Constraint, Problem, maths, uniform


def lander():
    """Height, speed and mass above the Moon."""

    def rate(x, u, xi):
        _, speed, mass = maths.split(x)
        return maths.stack(speed, u[..., 0] / mass - 1.62, -u[..., 0] / 3000)

    def touchdown(x, xi):
        return maths.stack(x[..., 0] - 2, x[..., 1] - 1, -1 - x[..., 1])

    return Problem(
        dynamics=maths.rk4(rate, dt=1.0),
        stage_cost=lambda x, u, xi: u[..., 0] / 3000,
        constraints=[
            Constraint("ground", lambda x, xi: -x[..., 0]),
            Constraint("touchdown", touchdown, on="end"),
        ],
        horizon=30,
        input_bounds=[(0, 6000)],
        distribution=uniform(x0=[(400, 500), (-15, -5), (900, 1100)]),
    )


def rendezvous():
    """Reach a station in orbit, by the Clohessy–Wiltshire equations, on the least sum of thrusts."""
    orbit, reach = 0.0011, np.array([5, 5, 0.02, 0.02])

    def rate(x, u, xi):
        up, _, rising, gaining = maths.split(x)
        radial = 3 * orbit**2 * up + 2 * orbit * gaining + u[..., 0]
        return maths.stack(rising, gaining, radial, u[..., 1] - 2 * orbit * rising)

    return Problem(
        dynamics=maths.rk4(rate, dt=40.0),
        stage_cost=lambda x, u, xi: 40 * maths.abs(u).sum(-1),
        constraints=[
            Constraint("dock", lambda x, xi: maths.abs(x) - maths.constant(reach, like=x), on="end")
        ],
        horizon=25,
        input_bounds=[(-0.005, 0.005)] * 2,
        distribution=uniform(x0=[(-100, 100), (-500, -200), (-0.1, 0.1), (-0.1, 0.1)]),
    )


def satellite():
    """Turn a satellite with a flexible panel, and leave both at rest, on the least squared torque."""

    def rate(x, u, xi):
        body, panel, body_rate, panel_rate = maths.split(x)
        twist = 0.5 * (panel - body) + 0.01 * (panel_rate - body_rate)
        return maths.stack(body_rate, panel_rate, u[..., 0] + twist, -4 * twist)

    return Problem(
        dynamics=maths.rk4(rate, dt=0.3),
        stage_cost=lambda x, u, xi: u[..., 0] ** 2,
        constraints=[Constraint("at rest", lambda x, xi: maths.concat(x, -x) - 0.03, on="end")],
        horizon=30,
        input_bounds=[(-0.3, 0.3)],
        distribution=uniform(x0=[(0.8, 1.2), (0.8, 1.2), (-0.05, 0.05), (-0.05, 0.05)]),
    )


PLANTS = [lander, rendezvous, satellite]
