"""Solutions to the exercises of lesson 18."""

import math

import numpy as np

from l2c_course import maths


def harvest_rate(x, u, xi):
    prey, predators = maths.split(x)
    harvest, mortality = u[..., 0], xi[..., 0]
    return maths.stack(
        prey * (1 - predators - harvest), predators * (maths.tanh(prey) - mortality)
    )


def runs_needed(chance, delta):
    # A policy whose true chance is `chance` passes m runs with probability chance**m. Make that at most delta.
    return math.ceil(math.log(delta) / math.log(chance))


def guarded(policy, x, low, high, fallback):
    # Ask what is inside, not what is outside: every comparison with NaN is false.
    inside = np.all((x >= low) & (x <= high), axis=1)
    u = np.tile(np.asarray(fallback, dtype=float), (len(x), 1))
    if inside.any():
        u[inside] = policy(x[inside])
    return u
