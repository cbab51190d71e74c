"""Vehicles that cannot move sideways."""

from l2c_course import Problem, maths, uniform


def unicycle():
    """Park at the origin from any side, forwards or backwards."""

    def rate(x, u, xi):
        speed, turning = maths.split(u)
        return maths.stack(speed * maths.cos(x[..., 2]), speed * maths.sin(x[..., 2]), turning)

    def miss(x, xi):
        return (x[..., :2] ** 2).sum(-1) + 0.2 * x[..., 2] ** 2

    return Problem(
        dynamics=maths.rk4(rate, dt=0.2),
        stage_cost=lambda x, u, xi: miss(x, xi) + 0.1 * (u**2).sum(-1),
        terminal_cost=lambda x, xi: 20 * miss(x, xi),
        horizon=30,
        input_bounds=[(-1, 1), (-1.5, 1.5)],
        distribution=uniform(x0=[(-2, 2), (-2, 2), (-1.5, 1.5)]),
    )


def car():
    """Drive into a bay and stop, with the acceleration and the steering angle as inputs."""

    def rate(x, u, xi):
        _, _, heading, speed = maths.split(x)
        turning = speed * maths.tan(u[..., 1]) / 2.7
        return maths.stack(speed * maths.cos(heading), speed * maths.sin(heading), turning, u[..., 0])

    return Problem(
        dynamics=maths.rk4(rate, dt=0.25),
        stage_cost=lambda x, u, xi: 0.02 * (x[..., :2] ** 2).sum(-1) + 0.2 * u[..., 0] ** 2 + u[..., 1] ** 2,
        terminal_cost=lambda x, xi: 10 * (x**2).sum(-1) + 90 * x[..., 2] ** 2,
        horizon=32,
        input_bounds=[(-2, 2), (-0.6, 0.6)],
        distribution=uniform(x0=[(-16, -10), (-4, 4), (-0.4, 0.4), (0, 2)]),
    )


def trailer():
    """Reverse a truck and trailer onto a line. Left alone, they fold up."""

    def rate(x, u, xi):
        _, heading, hitch = maths.split(x)
        turning = -maths.sin(hitch) / 5
        folding = -maths.tan(u[..., 0]) / 3 - turning
        return maths.stack(-maths.cos(hitch) * maths.sin(heading), turning, folding)

    def miss(x, xi):
        return 0.1 * x[..., 0] ** 2 + (x[..., 1:] ** 2).sum(-1)

    return Problem(
        dynamics=maths.rk4(rate, dt=0.6),
        stage_cost=lambda x, u, xi: miss(x, xi) + 0.1 * u[..., 0] ** 2,
        terminal_cost=lambda x, xi: 10 * miss(x, xi),
        horizon=50,
        input_bounds=[(-0.6, 0.6)],
        distribution=uniform(x0=[(-4, 4), (-0.5, 0.5), (-0.3, 0.3)]),
    )


PLANTS = [unicycle, car, trailer]
