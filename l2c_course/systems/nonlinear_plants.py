"""The stirred-tank reactor of Hertneck et al., and the pendulum of Amos et al."""

import math

from .. import _checks, maths
from ..maths import Array
from ..problem import Constraint, Problem, uniform
from ._origin import built_in

# The reactor's unstable equilibrium: the temperature is chosen, and concentration and coolant flow follow.
_TEMPERATURE = 0.6519
_CONCENTRATION = 1 / (1 + 20 * 300 * math.exp(-5 / _TEMPERATURE))
REACTOR_STATE = (_CONCENTRATION, _TEMPERATURE)
REACTOR_INPUT = ((1 - _CONCENTRATION + 0.3947 - _TEMPERATURE) / 20 / (0.117 * (_TEMPERATURE - 0.3816)),)


def reactor_rate(x: Array, u: Array, xi: Array) -> Array:
    concentration, temperature = maths.split(x)
    reaction = 300 * concentration * maths.exp(-5 / temperature)
    cooling = 0.117 * u[..., 0] * (temperature - 0.3816)
    return maths.stack((1 - concentration) / 20 - reaction, (0.3947 - temperature) / 20 + reaction - cooling)


@built_in
def reactor(horizon: int = 36) -> Problem:
    """Hold an exothermic reaction at its unstable equilibrium. From some x0, no cooling keeps the limits."""

    def error(x: Array, xi: Array) -> Array:
        return x - maths.constant(REACTOR_STATE, like=x)

    def distance(x: Array, xi: Array) -> Array:
        return (error(x, xi) ** 2).sum(-1)

    return Problem(
        dynamics=maths.rk4(reactor_rate, dt=0.5),
        stage_cost=lambda x, u, xi: distance(x, xi) + 1e-4 * (u[..., 0] - REACTOR_INPUT[0]) ** 2,
        terminal_cost=distance,
        constraints=(
            Constraint("state limits", lambda x, xi: maths.concat(error(x, xi), -error(x, xi)) - 0.2),
        ),
        horizon=horizon,
        input_bounds=[(0, 2)],
        distribution=uniform(x0=[(centre - 0.2, centre + 0.2) for centre in REACTOR_STATE]),
        error=error,
    )


def swing(x: Array, u: Array, gravity: Array, mass: Array, length: Array) -> Array:
    """One semi-implicit Euler step of length 0.05. The angle is zero when the pendulum is upright."""
    angle, rate = maths.split(x)
    rate = rate + 0.05 * 1.5 * gravity / length * maths.sin(angle) + 0.05 * 3 / (mass * length**2) * u[..., 0]
    return maths.stack(angle + 0.05 * rate, rate)


def swing_cost(x: Array, u: Array, weights: Array) -> Array:
    """The weighted squared distance of (cos θ, sin θ, θ', u) from (1, 0, 0, 0)."""
    angle, rate = maths.split(x)
    return (weights * maths.stack(maths.cos(angle) - 1, maths.sin(angle), rate, u[..., 0]) ** 2).sum(-1)


@built_in
def pendulum(horizon: int = 20, gravity: float = 10.0, mass: float = 1.0, length: float = 1.0) -> Problem:
    """Keep a pendulum upright with a torque too weak to hold it beyond 0.41 rad. The state is (θ, θ')."""
    constants = {"gravity": gravity, "mass": mass, "length": length}
    constants = {name: _checks.positive(name, value) for name, value in constants.items()}
    return Problem(
        dynamics=lambda x, u, xi: swing(x, u, **constants),
        stage_cost=lambda x, u, xi: swing_cost(x, u, maths.constant([1, 1, 0.1, 0.001], like=x)),
        horizon=horizon,
        input_bounds=[(-2, 2)],
        distribution=uniform(x0=[(-math.pi / 2, math.pi / 2), (-1, 1)]),
        observe=lambda x, xi: maths.concat(maths.cos(x[..., :1]), maths.sin(x[..., :1]), x[..., 1:]),
    )
