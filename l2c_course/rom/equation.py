"""The optimality condition at one parameter, with its exact solution, its G-ROM and its certificate.

With M = CCᵀ and φ = Cψ, the equation (I + MΛ)φ = Md becomes (I + CᵀΛC)ψ = Cᵀd. That matrix is symmetric
with eigenvalues of at least 1, so the residual bounds the error for every M ⪰ 0.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import norm
from scipy.linalg import cho_factor, cho_solve, lstsq

from ..threads import one_thread
from ._answer import Answer, Bounds
from ._arguments import Array, product
from .flows import Flow


class Frame(NamedTuple):
    """Coordinates in which the state norm is Euclidean. A number stands for a multiple of the identity."""

    into: Any
    out_of: Any
    root: Any  # C
    root_inverse: Any

    def rotated(self, modes: Array) -> "Frame":
        into, out_of = product(modes.T, self.into), product(self.out_of, modes)
        if isinstance(self.root, float):
            return Frame(into, out_of, self.root, self.root_inverse)
        return Frame(into, out_of, modes.T @ self.root, self.root_inverse @ modes)


@dataclass(frozen=True)
class Equation:
    frame: Frame
    flow: Flow
    target: Array
    gain: Array  # The control is -gainᵀ e^{Fᵀ(T - t)} φ.
    T: float
    M_norm: float
    M_error: float  # How far CCᵀ may be from M.
    unit: float  # The relative round-off of one matrix operation.

    def _weigh(self, states: Array) -> Array:
        root = self.frame.root
        return root * states if isinstance(root, float) else root.T @ states

    def _psi(self, adjoints: Array) -> Array:
        return product(self.frame.root_inverse, product(self.frame.into, adjoints))

    @one_thread()
    def solve(self) -> Answer:
        """The exact answer, by a Cholesky factorisation."""
        matrix = self._weigh(product(self.flow.gramian, self.frame.root))
        matrix.flat[:: len(matrix) + 1] += 1
        factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        psi = cho_solve(factor, self._weigh(self.flow.free_state - self.target), check_finite=False)
        return self._answer(psi, "exact")

    @one_thread()
    def least_squares(self, basis: Array) -> Array:
        """The coefficients α for which `basis @ α` has the smallest residual."""
        if basis.shape[1] == 0:
            return np.zeros(0)
        psi = self._psi(basis)
        images = psi + self._weigh(self.flow.gramian @ product(self.frame.root, psi))
        right = self._weigh(self.flow.free_state - self.target)
        return lstsq(images, right, lapack_driver="gelsy", check_finite=False)[0]

    @one_thread()
    def certify(self, adjoint: Array, source: str) -> Answer:
        """The answer that the part of `adjoint` in the range of M gives."""
        return self._answer(self._psi(adjoint), source)

    @one_thread()
    def certify_whole(self, guess: Array) -> Answer:
        """The answer that `guess` itself gives. Its part outside the range of M is all error, and joins the bounds."""
        inside = self.certify(guess, "guess")
        adjoint = product(self.frame.into, guess)
        outside = adjoint - product(self.frame.root, self._psi(guess))
        steered, moved = self.flow.gramian @ adjoint, self.flow.gramian @ outside
        weighted_miss = self._weigh(self.flow.free_state - steered - self.target)
        cost = float(weighted_miss @ weighted_miss + adjoint @ steered) / 2
        # What that part adds to the control's error, and to the weighted final state, with their round-off.
        blur = float(
            norm(product(self.flow.gramian_error, outside))
            + self.unit * norm(self.flow.gramian) * norm(outside)
        )
        control = float(abs(outside @ moved) + blur * norm(outside)) ** 0.5
        state = float(norm(self._weigh(moved))) + self.M_norm**0.5 * blur
        # The root of twice the excess cost is a seminorm of the adjoint's error, so the triangle inequality holds.
        excess = ((2 * inside.cost_bound) ** 0.5 + (control**2 + state**2) ** 0.5) ** 2 / 2
        excess += self.M_norm**0.5 * blur * float(norm(weighted_miss)) + blur * float(norm(adjoint))
        error = inside.error_bound + float(norm(outside) + self.unit * norm(adjoint))
        bounds = Bounds(error, inside.control_bound + control, excess)
        return Answer(
            "guess", cost, self.T, 1.0, guess, partial(self.flow.readout, -self.gain, adjoint), bounds
        )

    def _answer(self, psi: Array, source: str) -> Answer:
        adjoint = product(self.frame.root, psi)
        steered = self.flow.gramian @ adjoint
        miss = self.flow.free_state - steered - self.target  # x(T) - target, under this adjoint's control
        weighted_miss = self._weigh(miss)
        cost = float(weighted_miss @ weighted_miss + adjoint @ steered) / 2
        round_off = self._round_off(psi, adjoint, miss)
        r = float(norm(psi - weighted_miss)) + round_off
        cost_round_off = round_off * float(norm(weighted_miss) + norm(psi) + round_off)
        cost_round_off += self.M_error * float(miss @ miss)
        bounds = Bounds(adjoint=self.M_norm**0.5 * r, control=r / 2, cost=r**2 / 2 + cost_round_off)
        control = partial(self.flow.readout, -self.gain, adjoint)
        return Answer(source, cost, self.T, 1.0, product(self.frame.out_of, adjoint), control, bounds)

    def _round_off(self, psi: Array, adjoint: Array, miss: Array) -> float:
        """How far the computed residual may be from the true one."""
        if self.M_norm == 0:
            return 0.0
        flow, root_norm, size = self.flow, self.M_norm**0.5, norm(self.flow.gramian)
        in_miss = flow.state_error + norm(product(flow.gramian_error, adjoint))
        in_miss += self.unit * (size * root_norm * norm(psi) + norm(self.target))
        from_M = self.M_error * norm(miss) * (1 / root_norm + 2 * size**0.5)
        return float(root_norm * in_miss + self.unit * norm(psi) + from_M)
