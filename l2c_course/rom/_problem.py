"""A parametrised linear-quadratic control problem, with its exact solver."""

from typing import Any

import numpy as np
from numpy.linalg import norm
from numpy.typing import ArrayLike
from scipy.linalg import eigh, inv

from ..threads import one_thread
from ._answer import Answer
from ._arguments import (
    DENSE_LIMIT,
    EPS,
    Affine,
    Array,
    asymmetry,
    checked,
    dense,
    product,
)
from ._sparse import require_diffusion, solve_sparse
from ._statement import Statement, factor
from .equation import Equation, Frame
from .flows import doubling_flow, modal_flow


class LinearQuadraticProblem(Statement):
    """Minimise ½ <M e, e> + ½ ∫₀ᵀ uᵀRu dt, with e = x(T) - target, for mass x' = Ax + Bu, x(0) = initial.

    `A` (n, n), `B` (n, inputs), `initial` and `target` (n,) are arrays, functions of `mu` or `Affine` sums,
    dense or sparse. `M` ⪰ 0, `R` ≻ 0, `mass` and `weight` are matrices, or numbers that multiply the
    identity. The inner product is <x, y> = xᵀ weight y, and M must be self-adjoint in it.
    `bounds` has a pair (lowest, highest) for each parameter. Beyond 2,000 states the problem must be one of
    diffusion: A sparse, symmetric and negative definite, M a number, and weight a multiple of mass.
    """

    def __init__(
        self,
        *,
        A: Any,
        B: Any,
        initial: Any,
        target: Any,
        M: Any,
        R: Any,
        T: float,
        bounds: ArrayLike,
        weight: Any = 1.0,
        mass: Any = 1.0,
    ) -> None:
        super().__init__(
            A=A, B=B, initial=initial, target=target, M=M, R=R, T=T, bounds=bounds, weight=weight, mass=mass
        )
        self.is_large = self.n > DENSE_LIMIT
        if self.is_large:
            require_diffusion(self)
        else:
            self._prepare_dense()

    def _prepare_dense(self) -> None:
        into, out_of, weight_condition = factor("weight", dense(self.weight))
        mass = dense(self.mass)
        rows = np.atleast_2d(mass) / np.maximum(abs(np.atleast_2d(mass)).max(axis=1, keepdims=True), 1e-300)
        mass_condition = np.linalg.cond(rows)
        if not mass_condition < 1e12:
            raise ValueError("mass must be invertible.")
        self._unit = EPS * (6 + self.n**0.5 / 2) * (self.R_condition + weight_condition + mass_condition - 2)
        self._from_force = product(into, 1 / mass if isinstance(mass, float) else inv(mass))
        M = self.M if isinstance(self.M, float) else product(product(into, dense(self.M)), out_of)
        root, root_inverse, self._M_norm, self._M_error = _root(M, self._unit)
        self._frame = Frame(into, out_of, root, root_inverse)
        # The eigenvectors of θ(mu) A₀ are the same for every mu.
        terms = self.A.terms if isinstance(self.A, Affine) else ()
        self._shared_modes = self._modes(self._generator(terms[0])) if len(terms) == 1 else None

    def _generator(self, A: Any) -> Array:
        A = dense(checked("A", A, (self.n, self.n)))
        return product(product(self._from_force, A), self._frame.out_of)

    def _modes(self, F: Array) -> tuple[Array, Frame, Array] | None:
        if asymmetry(F) > self._unit / 2:
            return None
        rates, modes = eigh((F + F.T) / 2, driver="evd", check_finite=False)
        return rates, self._frame.rotated(modes), product(modes.T, self._from_force)

    @one_thread()
    def equation(self, mu: ArrayLike) -> Equation:
        """The optimality condition at `mu`. Building it is the cost that all dense solvers share."""
        if self.is_large:
            raise ValueError(f"This needs dense matrices, whose limit is {DENSE_LIMIT} states, not {self.n}.")
        mu = self.parameter(mu)
        B, initial, target = self.data(mu)
        if (modes := self._shared_modes) and isinstance(self.A, Affine):
            modes = (self.A.theta(mu) * modes[0], *modes[1:])
        else:
            modes = self._modes(self._generator(self.A(mu)))
        if modes and modes[0].max() <= self._unit / 2 * -modes[0].min():
            (F, frame, from_force), flow_of = modes, modal_flow
        else:
            F, frame, from_force = self._generator(self.A(mu)), self._frame, self._from_force
            flow_of = doubling_flow
        G = product(product(from_force, B), self.R_inverse_root)
        flow = flow_of(F, G, product(frame.into, initial), self.T, self._unit)
        swamped = self._M_norm * self._unit * norm(flow.gramian) > 0.5
        if not swamped and self._M_norm * norm(flow.gramian_error) > 0.01:
            swamped = self._M_norm * np.linalg.eigvalsh(flow.gramian)[0] < -0.1
        if swamped:
            raise ValueError(
                f"At mu = {mu}, round-off in MΛ swamps the identity in I + MΛ. "
                "A grows too fast over the time T, or M is too large beside R, for double precision."
            )
        gain, target = product(G, _transpose(self.R_inverse_root)), product(frame.into, target)
        return Equation(frame, flow, target, gain, self.T, self._M_norm, self._M_error, self._unit)

    @one_thread()
    def solve(self, mu: ArrayLike) -> Answer:
        """The optimal control at `mu`, exact in time."""
        if self.is_large:
            return solve_sparse(self, mu)
        return self.equation(mu).solve()

    @one_thread()
    def certify(self, mu: ArrayLike, adjoint: ArrayLike) -> Answer:
        """The control and the bounds for any guess of the adjoint."""
        return self.equation(mu).certify_whole(checked("adjoint", adjoint, (self.n,)))

    def __repr__(self) -> str:
        return f"LinearQuadraticProblem(n={self.n}, inputs={self.inputs}, bounds={self.bounds.tolist()})"


def _transpose(matrix: Any) -> Any:
    return matrix if isinstance(matrix, float) else matrix.T


def _root(M: Any, unit: float) -> tuple[Any, Any, float, float]:
    """C with CCᵀ = M, its pseudo-inverse, ‖M‖, and how far CCᵀ may be from M."""
    if asymmetry(M) > 1e-10:
        raise ValueError("M must be symmetric. With a matrix as weight, it is weight @ M that must be.")
    values, vectors = eigh(np.atleast_2d(M + _transpose(M)) / 2, driver="evd")
    if values[0] < -1e-10 * values[-1]:
        raise ValueError(f"M must be positive semidefinite, but has the eigenvalue {values[0]:.3g}.")
    if isinstance(M, float):
        return M**0.5, M and M**-0.5, M, 0.0
    kept = values > unit * values[-1]
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    is_diagonal = np.count_nonzero(M) == np.count_nonzero(M.diagonal())
    error = (0 if is_diagonal else 2 * unit * values[-1]) + abs(values[~kept]).max(initial=0) + norm(M - M.T)
    return vectors * roots, (vectors / roots).T, float(values[-1]), float(error)
