"""Plants with fewer inputs than degrees of freedom, or with too weak a one."""

import numpy as np

from l2c_course import Constraint, Problem, maths, uniform


def quadrotor():
    """Position, roll-pitch-yaw, velocity and body rates, under four thrusts in the shape of a plus."""
    mass, arm, inertia = 0.5, 0.175, (0.0023, 0.0023, 0.004)
    weights = np.repeat([10, 1, 1, 0.05], 3)

    def rate(x, u, xi):
        _, _, _, roll, pitch, yaw, vx, vy, vz, p, q, r = maths.split(x)
        front, left, back, right = maths.split(u)
        (sr, sp, sy), (cr, cp, cy) = ([f(a) for a in (roll, pitch, yaw)] for f in (maths.sin, maths.cos))
        lift, turning = u.sum(-1) / mass, q * sr + r * cr
        angles = p + turning * sp / cp, q * cr - r * sr, turning / cp
        speeds = lift * (cr * sp * cy + sr * sy), lift * (cr * sp * sy - sr * cy), lift * cr * cp - 9.81
        rolling = (arm * (left - right) + (inertia[1] - inertia[2]) * q * r) / inertia[0]
        pitching = (arm * (back - front) + (inertia[2] - inertia[0]) * p * r) / inertia[1]
        yawing = 0.0245 * (front - left + back - right) / inertia[2]
        return maths.stack(vx, vy, vz, *angles, *speeds, rolling, pitching, yawing)

    def stage_cost(x, u, xi):
        return (maths.constant(weights, like=x) * x**2).sum(-1) + 0.5 * ((u - mass * 9.81 / 4) ** 2).sum(-1)

    return Problem(
        dynamics=maths.rk4(rate, dt=0.05),
        stage_cost=stage_cost,
        horizon=40,
        input_bounds=[(0, 3)] * 4,
        distribution=uniform(x0=[(-size, size) for size in np.repeat([1, 0.3, 0.5, 0.5], 3)]),
    )


def swing_up():
    """A pendulum whose motor is too weak to lift it in one swing."""

    def dynamics(x, u, xi):
        angle, rate = maths.split(x)
        rate = rate + 0.05 * (15 * maths.sin(angle) + 3 * u[..., 0])
        return maths.stack(angle + 0.05 * rate, rate)

    def stage_cost(x, u, xi):
        return 5 * (1 - maths.cos(x[..., 0])) + 0.1 * x[..., 1] ** 2 + 0.001 * u[..., 0] ** 2

    return Problem(
        dynamics=dynamics,
        stage_cost=stage_cost,
        observe=lambda x, xi: maths.stack(maths.cos(x[..., 0]), maths.sin(x[..., 0]), x[..., 1]),
        horizon=80,
        input_bounds=[(-2, 2)],
        distribution=uniform(x0=[(-np.pi, np.pi), (-1, 1)]),
    )


def crane():
    """Move a load that hangs from a trolley, and keep its swing small."""

    def rate(x, u, xi):
        _, angle, speed, turning = maths.split(x)
        swing = -(9.81 * maths.sin(angle) + u[..., 0] * maths.cos(angle)) / xi[..., 0]
        return maths.stack(speed, turning, u[..., 0], swing)

    def miss(x, xi):
        return (x[..., 0] + xi[..., 0] * maths.sin(x[..., 1])) ** 2 + 0.1 * (x[..., 2:] ** 2).sum(-1)

    return Problem(
        dynamics=maths.rk4(rate, dt=0.2),
        stage_cost=lambda x, u, xi: miss(x, xi) + 0.1 * u[..., 0] ** 2,
        terminal_cost=lambda x, xi: 10 * miss(x, xi),
        constraints=[Constraint("swing", lambda x, xi: maths.stack(x[..., 1], -x[..., 1]) - 0.15)],
        horizon=35,
        input_bounds=[(-2, 2)],
        distribution=uniform(x0=[(-4, 4), (-0.05, 0.05), (-0.2, 0.2), (-0.05, 0.05)], xi=[(1.5, 3)]),
    )


PLANTS = [quadrotor, swing_up, crane]
