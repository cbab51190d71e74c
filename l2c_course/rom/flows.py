"""What x' = Fx + Gu does in time T, with no time stepping: the free state, the Gramian and the adjoint.

Both kinds of flow work in coordinates where the state norm is Euclidean. Each also says how far
round-off may have moved its results, given the relative error `unit` of one matrix operation.
"""

from collections.abc import Callable
from functools import partial
from math import ceil, isqrt, log2
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from scipy.linalg import expm, hilbert, matrix_balance

from ._arguments import EPS, Array

TAYLOR_TERMS = 19  # 1/19! is below round-off.


class Flow(NamedTuple):
    free_state: Array  # e^{FT} x0
    gramian: Array  # Λ = ∫ e^{Fs} G Gᵀ e^{Fᵀs} ds
    readout: Callable[[Array, Array, Array], Array]  # (H, φ, s) -> Hᵀ e^{Fᵀs} φ, a row for each s
    state_error: float
    gramian_error: Array | float  # Its product with φ has the size of the round-off in Λφ.


def decay_integrals(rates: Array, T: float) -> Array:
    """The matrix of ∫₀ᵀ exp((λ_i + λ_j) s) ds for rates λ < 0, with neither overflow nor cancellation."""
    lost = np.expm1(rates * T)
    return (np.outer(lost, 1 + lost) + lost) / np.add.outer(rates, rates)


def modal_readout(rates: Array, H: Array, adjoint: Array, s: Array) -> Array:
    def decay(times: Array) -> Array:
        return np.exp(np.maximum(np.outer(times, rates), -300))  # Subnormal numbers are slow.

    weights, count = adjoint[:, None] * H, len(s)
    if count < 64 or s[0] < s[-1] or np.ptp(s - np.linspace(s[0], s[-1], count)) > 8 * EPS * s[0]:
        return decay(s) @ weights
    # On an even grid, exp(a + b) = exp(a) exp(b) needs two short tables in place of one long one.
    width, step = isqrt(count) + 1, (s[0] - s[-1]) / (count - 1)
    fine, coarse = decay(step * np.arange(width)), decay(s[-1] + step * np.arange(0, count, width))
    return np.stack([((coarse * w) @ fine.T).ravel()[count - 1 :: -1] for w in weights.T], axis=1)


def modal_flow(F: Array, G: Array, initial: Array, T: float, unit: float) -> Flow:
    """The flow of a diagonal F ⪯ 0, given as a vector, in closed form."""
    rates = np.minimum(F, -1e-100 / T)
    gramian = G @ G.T
    gramian *= decay_integrals(rates, T)
    # The eigenvectors are those of a matrix within `shift` of F, and mode j feels that while it lives.
    shift, lifetimes = unit * -rates.min(), np.minimum(T, -1 / rates)
    columns = np.sqrt(np.einsum("ij,ij->j", gramian, gramian))
    state_error = (unit + shift * lifetimes.max()) * norm(initial)
    gramian_error = norm((unit + 2 * shift * lifetimes) * columns)
    free_state = np.exp(rates * T) * initial
    return Flow(free_state, gramian, partial(modal_readout, rates), float(state_error), float(gramian_error))


def short_step(F: Array, T: float) -> tuple[float, int]:
    """A step h = T / 2^k for which hF has norm at most 1, and k."""
    doublings = ceil(log2(max(T * float(norm(F, 1)), T * float(norm(F, np.inf)), 1)))
    if doublings > 50:
        raise ValueError("A is too stiff for double precision: T ‖A‖ exceeds 1e15.")
    return T / 2**doublings, doublings


def taylor_terms(hF: Array, G: Array) -> Array:
    """(hF)^k G / k! for each k, of shape (terms, n, inputs)."""
    terms = [G]
    for k in range(1, TAYLOR_TERMS):
        terms.append(hF @ terms[-1] / k)
    return np.array(terms)


def gramian_by_doubling(F: Array, G: Array, T: float) -> tuple[Array, Array]:
    """e^{FT} and Λ(T) for any square F, from a short step and Λ(2t) = Λ(t) + e^{Ft} Λ(t) e^{Fᵀt}."""
    h, doublings = short_step(F, T)
    terms = taylor_terms(h * F, G)
    gramian = h * np.tensordot(terms, np.tensordot(hilbert(TAYLOR_TERMS), terms, 1), ([0, 2], [0, 2]))
    propagator = expm(h * F)
    for _ in range(doublings):
        gramian = gramian + propagator @ gramian @ propagator.T
        propagator = propagator @ propagator
    return propagator, (gramian + gramian.T) / 2


def doubling_readout(F: Array, scale: Array, T: float, H: Array, adjoint: Array, s: Array) -> Array:
    """Each s is a whole number of short steps, taken binary digit by digit, and a Taylor series."""
    h, doublings = short_step(F, T)
    powers = [expm(h * F)]
    for _ in range(doublings):
        powers.append(powers[-1] @ powers[-1])
    fractions, whole = np.modf(s / h)
    steps, reached, rows = whole.astype(np.int64), np.zeros(1, np.int64), (scale * adjoint)[None]
    for digit in range(doublings, -1, -1):
        wanted = np.unique(steps >> digit)
        rows, odd = rows[np.searchsorted(reached, wanted >> 1)], wanted % 2 == 1
        rows[odd], reached = rows[odd] @ powers[digit], wanted
    series = (rows @ taylor_terms(h * F, H / scale[:, None]))[:, np.searchsorted(reached, steps)]
    return np.polynomial.polynomial.polyval(fractions[:, None], series, tensor=False)


def doubling_flow(F: Array, G: Array, initial: Array, T: float, unit: float) -> Flow:
    """The flow of any F: singular, undamped, unstable or far from normal."""
    # Rescaling the states can shrink F a lot. The added diagonal stops that from going beyond what helps.
    scale = matrix_balance(abs(F) + np.eye(len(F)) / T, permute=False, separate=True)[1][0]
    F = F * scale / scale[:, None]

    def compute(F: Array) -> tuple[Array, Array]:
        with np.errstate(over="ignore", invalid="ignore"):
            propagator, gramian = gramian_by_doubling(F, G / scale[:, None], T)
        if not max(abs(gramian).max(), abs(propagator).max()) < 1e100:
            raise ValueError("A grows too fast for double precision: e^{AT} overflows. Shorten T.")
        return scale * (propagator @ (initial / scale)), np.outer(scale, scale) * gramian

    # No formula for the sensitivity of a non-normal F is both safe and useful. So measure it:
    # compute again from a matrix that is off by far more than round-off.
    noise = np.random.default_rng(0).uniform(-1, 1, F.shape)
    noise = (noise + np.sign(noise)) * (8 * unit / short_step(F, T)[0] / np.sqrt(len(F)))
    (state, gramian), (other_state, other_gramian) = compute(F), compute(F + noise)
    state_error = 4 * norm(other_state - state) + unit * (norm(initial) + norm(state))
    readout = partial(doubling_readout, F, scale, T)
    return Flow(state, gramian, readout, float(state_error), 4 * (other_gramian - gramian))
