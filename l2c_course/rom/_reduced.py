"""The greedy reduced-order model (G-ROM): a basis for the optimal adjoints, and least squares in it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import stopping
from .._checks import positive
from ..threads import one_thread
from ._answer import Answer
from ._arguments import Array, checked
from ._bases import extend, scan, weak_greedy
from ._pod_greedy import reduce_dynamics
from ._problem import LinearQuadraticProblem
from .equation import Equation

KEPT_BYTES = 400e6  # Training equations beyond this much memory are rebuilt at each step.


@dataclass(frozen=True, repr=False, eq=False)
class ReducedModel:
    """A basis (n, size), orthonormal in the problem's inner product, and the record of its greedy run.

    `coefficients` (count, size) are the G-ROM's at the training `parameters` (count, dimension).
    """

    saved_as = "rom"
    problem: LinearQuadraticProblem
    basis: Array
    picks: np.ndarray
    history: Array
    converged: bool
    parameters: Array
    coefficients: Array

    @one_thread()
    def solve(self, mu: ArrayLike) -> Answer:
        """The combination of basis vectors with the smallest residual at `mu`, and its bounds."""
        return best_in_span(self.problem.equation(mu), self.basis)[1]

    def __repr__(self) -> str:
        size, bound = self.basis.shape[1], self.history[-1]
        return f"ReducedModel(size={size}, largest training bound={bound:.2e}, converged={self.converged})"


def best_in_span(equation: Equation, basis: Array) -> tuple[Array, Answer]:
    coefficients = equation.least_squares(basis)
    return coefficients, equation.certify(basis @ coefficients, "G-ROM")


def _assess(problem: LinearQuadraticProblem, basis: Array, item: Equation | Array) -> tuple[Array, float]:
    coefficients, answer = best_in_span(item if isinstance(item, Equation) else problem.equation(item), basis)
    return coefficients, answer.error_bound


def training_set(problem: LinearQuadraticProblem, parameters: ArrayLike) -> Array:
    if not isinstance(problem, LinearQuadraticProblem):
        raise TypeError(f"problem must be a rom.LinearQuadraticProblem, found {type(problem).__name__}.")
    points = checked("parameters", parameters)
    if points.ndim == 1 and len(problem.bounds) == 1:
        points = points[:, None]
    if points.size == 0:
        raise ValueError("parameters is empty.")
    return checked("parameters", points, (None, len(problem.bounds)))


@one_thread()
@stopping.honoured()
def greedy(
    problem: LinearQuadraticProblem,
    parameters: ArrayLike,
    tolerance: float = 1e-5,
    *,
    max_size: int = 200,
    workers: int | None = None,
) -> Any:
    """A `ReducedModel` whose error bound is at most `tolerance` at each row of `parameters`, if `converged`.

    A problem too large for dense matrices has its dynamics reduced too, and gives a `ProjectedModel`.
    `workers` is joblib's `n_jobs`, and does not change the result.
    """
    points, tolerance = training_set(problem, parameters), positive("tolerance", tolerance)
    if problem.is_large:
        return reduce_dynamics(problem, points, tolerance, max_size, workers)
    room = int(KEPT_BYTES / (3 * 8 * problem.n**2))
    kept, rebuilt = scan(problem.equation, points[:room], workers), points[room:]
    coefficients: list[Array] = []

    def estimate(basis: Array) -> Array:
        assess = partial(_assess, problem, basis)
        # A kept equation is assessed in less time than it takes to send it to a worker.
        coefficients[:], bounds = zip(*scan(assess, kept, 1), *scan(assess, rebuilt, workers), strict=True)
        return np.array(bounds)

    def enrich(basis: Array, worst: int) -> Array:
        equation = kept[worst] if worst < room else problem.equation(points[worst])
        return extend(basis, equation.solve().adjoint, problem.weight)

    run = weak_greedy(estimate, enrich, np.empty((problem.n, 0)), tolerance, max_size)
    return ReducedModel(problem, *run, points, np.array(coefficients))
