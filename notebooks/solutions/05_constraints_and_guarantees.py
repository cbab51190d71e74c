"""Solutions to the exercises of lesson 05."""

import math

import numpy as np
from scipy.optimize import minimize

from l2c_course.guarantees import clopper_pearson


def runs_needed(level, delta):
    # With no failure the bound is delta ** (1 / m). For 0.999 and 0.01 that takes 4,603 runs, where
    # Hoeffding takes ln(2 / delta) / (2 * 0.001²), or 2.6 million.
    return math.ceil(math.log(delta) / math.log(level))


def bound_for_best(stable, safe, delta):
    # If each of n bounds is wrong with probability delta / n, all hold together with probability 1 - delta,
    # and then so does whichever we pick. This needs no independence between the policies.
    policies, runs = stable.shape
    return clopper_pearson(
        int((stable & safe).sum(axis=1).max()), runs, delta / policies
    )


def multiplier_method(target, G, b, rho=10.0):
    # An exact penalty gives the same u once its weight reaches the largest multiplier.
    def force(u, multipliers):
        return np.maximum(0, multipliers + rho * (G @ u - b))

    def value_and_gradient(u, multipliers):
        push = force(u, multipliers)
        return (u - target) @ (u - target) / 2 + push @ push / (
            2 * rho
        ), u - target + G.T @ push

    u, multipliers = target, np.zeros(len(b))
    for _ in range(20):
        u = minimize(value_and_gradient, u, args=(multipliers,), jac=True, tol=1e-9).x
        multipliers = force(u, multipliers)
    return u, multipliers


def robust_filter(x, proposal, a, b, wind):
    # The worst disturbance points along a, and adds wind * |a| to aᵀx. What is left is a projection on a half-space.
    # One step is enough because from every safe state some input is safe. An aircraft has momentum and bounded
    # thrust, so it can be on the safe side and already unable to stop.
    excess = ((x + proposal) @ a + wind * a.norm() - b).relu()
    return proposal - excess[:, None] * a / (a @ a)
