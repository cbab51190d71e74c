"""Solutions to the exercises of lesson 16."""

import numpy as np
from scipy.special import exprel


def break_even(offline, online, exact, rejected):
    saving = (
        1 - rejected
    ) * exact - online  # A rejected request has paid for its reduced answer too.
    return int(np.ceil(offline / saving)) if saving > 0 else np.inf


def galerkin(W, K, B, initial, V):
    mass = V.T @ (W @ V)
    return tuple(
        np.linalg.solve(mass, V.T @ right) for right in (-(K @ V), B, W @ initial)
    )


def first_certified(solvers, mu, tolerance):
    for solve in solvers:
        answer = solve(mu)
        if answer.error_bound <= tolerance:  # False for NaN, as it should be.
            return answer
    raise ValueError(f"No solver meets the tolerance {tolerance}.")


def residual_integral(table, amplitudes, rates, T):
    # exprel(z) is (exp(z) - 1) / z, without the cancellation near z = 0.
    return (
        amplitudes @ (table * T * exprel(np.add.outer(rates, rates) * T)) @ amplitudes
    )
