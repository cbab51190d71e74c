"""Two water tanks in series, filled by one pump through a valve that divides its flow."""

import numpy as np

from .. import _checks, maths
from ..maths import Array
from ..problem import Constraint, Problem, uniform
from ._origin import built_in

# Row i holds what the outflow of tank i adds to each level.
DRAINS = np.array([[-0.04, 0.04], [0.0, -0.04]])


def dynamics(x: Array, u: Array, xi: Array) -> Array:
    """One Runge–Kutta step of length 1, with pump and valve held."""
    pump, valve = maths.split(u)
    to_second = valve * pump
    inflow = 0.08 * maths.stack(pump - to_second, to_second)
    drains = maths.constant(DRAINS, like=x)

    def rate(levels: Array) -> Array:
        return inflow + maths.clipped_sqrt(levels, high=1.0, rounding=1e-3) @ drains

    return maths.rk4_step(rate, x, dt=1.0)


@built_in
def two_tank(horizon: int = 30) -> Problem:
    """Bring both levels to the reference xi, and end within 0.01 of it. Values from NeuroMANCER's tutorial."""
    terms = 2 * (_checks.whole_number("horizon", horizon) + 1)  # The cost is a mean over tanks and states.

    def tracking(x: Array, xi: Array) -> Array:
        return 5 * ((x - xi) ** 2).sum(-1) / terms

    return Problem(
        dynamics=dynamics,
        stage_cost=lambda x, u, xi: tracking(x, xi),
        terminal_cost=tracking,
        constraints=(
            Constraint("level limits", lambda x, xi: maths.concat(-x, x - 1), price=10 / terms),
            Constraint(
                "final band", lambda x, xi: maths.concat(x - xi, xi - x) - 0.01, on="end", price=10 / 2
            ),
        ),
        horizon=horizon,
        input_bounds=[(0, 1), (0, 1)],
        distribution=uniform(x0=[(0, 1), (0, 1)], xi=[(0, 1)]),
        error=lambda x, xi: x - xi,
    )
