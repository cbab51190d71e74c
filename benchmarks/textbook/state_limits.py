"""Plants whose best runs ride along a limit on a state."""

from l2c_course import Constraint, Problem, maths, uniform


def van_der_pol():
    """Bring the oscillator to rest, with a floor under its speed."""

    def rate(x, u, xi):
        speed, position = maths.split(x)
        return maths.stack((1 - position**2) * speed - position + u[..., 0], speed)

    return Problem(
        dynamics=maths.rk4(rate, dt=0.2),
        stage_cost=lambda x, u, xi: (x**2).sum(-1) + u[..., 0] ** 2,
        constraints=[Constraint("floor", lambda x, xi: -0.25 - x[..., 0])],
        horizon=40,
        input_bounds=[(-1, 1.5)],
        distribution=uniform(x0=[(-0.2, 0.4), (0.5, 1.3)]),
    )


def servo():
    """Turn a DC motor by up to 30 radians, within limits on its speed and its current."""

    def rate(x, u, xi):
        _, speed, current = maths.split(x)
        return maths.stack(speed, 50 * current - 0.5 * speed, (u[..., 0] - 2 * current - 0.1 * speed) / 0.04)

    return Problem(
        dynamics=maths.rk4(rate, dt=0.025),
        stage_cost=lambda x, u, xi: (x[..., 0] - xi[..., 0]) ** 2 + 0.01 * u[..., 0] ** 2,
        constraints=[
            Constraint("speed", lambda x, xi: x[..., 1] ** 2 - 40**2),
            Constraint("current", lambda x, xi: maths.stack(x[..., 2], -x[..., 2]) - 4),
        ],
        horizon=45,
        input_bounds=[(-24, 24)],
        distribution=uniform(x0=[(-5, 5), (-10, 10), (-1, 1)], xi=[(-25, 25)]),
    )


def cruise():
    """Drive as near to a wished speed as a safe gap to a slower car allows. The third state is the engine's lag."""

    def rate(x, u, xi):
        _, speed, push = maths.split(x)
        return maths.stack(xi[..., 0] - speed, push - 4e-4 * speed**2, (u[..., 0] - push) / 0.5)

    return Problem(
        dynamics=maths.rk4(rate, dt=0.4),
        stage_cost=lambda x, u, xi: 0.1 * (x[..., 1] - 30) ** 2 + u[..., 0] ** 2,
        constraints=[
            Constraint("gap", lambda x, xi: 5 + 1.2 * x[..., 1] - x[..., 0]),
            Constraint("speed limit", lambda x, xi: x[..., 1] - 27),
        ],
        horizon=40,
        input_bounds=[(-4, 2)],
        distribution=uniform(x0=[(50, 90), (18, 26), (-0.3, 0.3)], xi=[(20, 26)]),
    )


PLANTS = [van_der_pol, servo, cruise]
