"""Galerkin projection of the dynamics: an answer and its bounds at a cost that does not depend on n.

The system is W x' = -K x + Bu, with W the Gram matrix, K = Σ θ_q K_q positive definite, and M = cI.
Nothing is discretised in time: in the modes of the projected K, every signal is a sum of exponentials.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import norm
from scipy.linalg import cho_factor, cho_solve, eigh

from ._answer import Answer, Bounds
from ._arguments import Array, product
from ._statement import Statement
from .flows import decay_integrals, modal_readout

ROUND_OFF = 4e-15  # What cancellation may hide in a sum of squares, relative to the sizes of its terms.


class Optimum(NamedTuple):
    """The solution of a projected problem, in its modes. The inputs are scaled so that R = I."""

    rates: Array
    modes: Array
    G: Array
    initial: Array
    adjoint: Array
    integrals: Array
    cost: float

    def state_series(self, T: float) -> tuple[Array, Array]:
        """a and H, for which the state is a exp(rates t) + H exp(rates (T - t))."""
        H = self.G @ (self.G.T * self.adjoint) / np.add.outer(self.rates, self.rates)
        return self.initial - H @ np.exp(self.rates * T), H

    def answer(self, problem: Statement, source: str, basis: Array, bounds: Any) -> Answer:
        gain = np.dot(self.G, np.transpose(problem.R_inverse_root))
        control = partial(modal_readout, self.rates, -gain, self.adjoint)
        return Answer(source, self.cost, problem.T, basis, self.modes @ self.adjoint, control, bounds)


def optimum(problem: Statement, K: Array, B: Array, initial: Array, target: Array) -> Optimum:
    """Solve the projected problem, whose data are given in an orthonormal basis."""
    rates, modes = eigh(-K, driver="evd", overwrite_a=True, check_finite=False)
    G, initial = modes.T @ product(B, problem.R_inverse_root), initial @ modes
    integrals, gap = decay_integrals(rates, problem.T), np.exp(rates * problem.T) * initial - target @ modes
    matrix = problem.M * (G @ G.T) * integrals + np.eye(len(K))
    adjoint = cho_solve(cho_factor(matrix, check_finite=False), problem.M * gap, check_finite=False)
    return Optimum(rates, modes, G, initial, adjoint, integrals, float(adjoint @ gap) / 2)


class Projection(NamedTuple):
    """All that is left of the large system. The first axis of each array runs over affine terms."""

    K: Array
    B: Array
    initial: Array
    target: Array
    residuals: Array  # For each pair of terms of B and K, inner products of their residuals in K̄⁻¹.
    reference: Array  # The coefficients of K̄ = Σ reference_q K_q.
    input_gains: Array  # For each term of B, its norm from inputs to the dual space of K̄.

    def gain(self, theta_of_B: Array) -> float:
        return float(abs(theta_of_B) @ self.input_gains)

    def solve(self, problem: Statement, thetas: list[Array]) -> tuple[Optimum, Bounds]:
        K, B, initial, target = map(_combine, thetas, self)
        ratios = thetas[0] / self.reference
        coercivity = ratios.min() - 1e-10 * abs(ratios).sum()  # K ⪰ coercivity K̄
        if coercivity <= 0:
            raise ValueError(
                f"The bound needs each coefficient of A to keep its sign and stay clear of zero: found "
                f"{thetas[0]}, after training from {self.reference}. Use problem.solve for this mu."
            )
        best = optimum(problem, K, B, initial, target)
        forward, backward = self._residual_norms(best, np.concatenate([thetas[1], thetas[0]]), problem.T)
        round_off = ROUND_OFF * (100 - problem.T * best.rates.min()) * (norm(initial) + norm(target))
        state_error = forward / np.sqrt(2 * coercivity) + round_off
        input_error = self.gain(thetas[1]) * backward / coercivity
        root = problem.M**0.5
        a, b = float(root * state_error), float(input_error)
        misjudged = norm(best.adjoint) * state_error + a**2 / 2
        return best, Bounds(root * (a + b / 2), b + a / 2, float((a + b) ** 2 / 2 + misjudged))

    def _residual_norms(self, best: Optimum, theta: Array, T: float) -> tuple[Any, Any]:
        """(∫ ‖residual‖² dt)^½ for the state equation and for the adjoint equation, in closed form."""
        rates, adjoint, integrals, m = best.rates, best.adjoint, best.integrals, best.G.shape[1]
        gram = _combine(np.outer(theta, theta).ravel(), self.residuals)  # It acts on (input, state).
        gram[:, m:] = gram[:, m:] @ best.modes
        gram[m:] = best.modes.T @ gram[m:]
        early, H = best.state_series(T)
        late = np.vstack([-best.G.T * adjoint, H])
        final = np.exp(rates * T)
        apart = np.maximum(abs(np.subtract.outer(rates, rates)), 1e-100)
        crossed = np.maximum.outer(final, final) * -np.expm1(-apart * T) / apart  # ∫ exp(λ_i t + λ_j (T - t))
        mixed, plain = gram @ late, gram[m:, m:] * integrals
        forward = early @ plain @ early + 2 * (early @ (mixed[m:] * crossed)).sum()
        forward += np.vdot(late.T @ mixed, integrals)

        diagonals = self.residuals[:: len(theta) + 1].diagonal(axis1=1, axis2=2)
        sizes, durations = abs(theta) @ np.sqrt(abs(diagonals)), np.sqrt(integrals.diagonal())
        sizes[m:] = np.sqrt(sizes[m:] ** 2 @ best.modes**2)
        forward_terms = sizes @ (abs(late) @ durations) + sizes[m:] @ (abs(early) * durations)
        backward_terms = sizes[m:] @ (abs(adjoint) * durations)
        return (
            np.sqrt(abs(forward) + ROUND_OFF * forward_terms**2),
            np.sqrt(abs(adjoint @ plain @ adjoint) + ROUND_OFF * backward_terms**2),
        )


def _combine(theta: Array, terms: Array) -> Array:
    return (theta @ terms.reshape(len(terms), -1)).reshape(terms.shape[1:])


def affine_coefficients(problem: Any, mu: Array) -> list[Array]:
    return [part.theta(mu) for part in (problem.A, problem.B, problem.initial, problem.target)]
