"""The checked data of a parametrised linear-quadratic problem. Every solver reads it, and it knows none."""

from typing import Any, Self

import numpy as np
from numpy.linalg import norm
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, cholesky, inv

from .._checks import box, fits_in_memory, positive, whole_number
from .._frozen import Frozen
from ._arguments import EPS, Array, asymmetry, checked, dense, function_of_mu, product, read_only, square


class Statement(Frozen):
    """`LinearQuadraticProblem` describes the arguments."""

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
        weight: Any,
        mass: Any,
    ) -> None:
        self.T, self.bounds = positive("T", T), box("bounds", bounds)
        if len(self.bounds) == 0:
            raise ValueError("bounds must hold a pair (lowest, highest) for each parameter.")
        self.A, self.B = function_of_mu("A", A), function_of_mu("B", B)
        self.initial, self.target = function_of_mu("initial", initial), function_of_mu("target", target)
        centre = self.bounds.mean(axis=1)
        shape = checked("A", self.A(centre), (None, None)).shape
        if shape[0] != shape[1] or shape[0] == 0:
            raise ValueError(f"A must be square, with at least one state, found shape {shape}.")
        self.n, self.inputs = shape[0], (*checked("B", self.B(centre)).shape[1:], 1)[0]
        if self.inputs == 0:
            raise ValueError("B must have at least one column.")
        self.data(centre)
        self.M, self.R = square("M", M, self.n), read_only(dense(square("R", R, self.inputs)))
        self.weight, self.mass = square("weight", weight, self.n), square("mass", mass, self.n)
        _, self.R_inverse_root, self.R_condition = factor("R", self.R)

    def replace(self, **changes: Any) -> Self:
        """The same problem with some arguments changed, such as `R=1.0`."""
        names = ("A", "B", "initial", "target", "M", "R", "T", "bounds", "weight", "mass")
        return type(self)(**{name: getattr(self, name) for name in names} | changes)

    def parameter(self, mu: ArrayLike) -> Array:
        """`mu` as a checked vector. It may lie outside `bounds`."""
        return checked("mu", np.atleast_1d(mu), (len(self.bounds),))

    def data(self, mu: Array) -> tuple[Array, Array, Array]:
        """B, the initial state and the target at `mu`, checked and dense."""
        B = dense(self.B(mu))
        return (
            checked("B", np.reshape(B, (-1, 1)) if np.ndim(B) == 1 else B, (self.n, self.inputs)),
            checked("initial", dense(self.initial(mu)), (self.n,)),
            checked("target", dense(self.target(mu)), (self.n,)),
        )

    def norm(self, x: ArrayLike) -> float:
        x = checked("x", x, (self.n,))
        return float(np.sqrt(x @ product(self.weight, x)))

    def grid(self, points: int) -> Array:
        """An even grid on the parameter box with `points` along each side, of shape (count, parameters)."""
        count = whole_number("points", points) ** len(self.bounds)
        fits_in_memory("The grid", count * len(self.bounds), "Take fewer points, or use sample.")
        sides = [np.linspace(lowest, highest, points) for lowest, highest in self.bounds]
        return np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, len(sides))

    def sample(self, count: int, seed: int = 0) -> Array:
        """Parameters drawn uniformly from the whole box, of shape (count, parameters)."""
        lowest, highest = self.bounds.T
        fits_in_memory("The sample", whole_number("count", count) * len(lowest), "Take fewer parameters.")
        return np.random.default_rng(seed).uniform(lowest, highest, (count, len(lowest)))


def factor(name: str, matrix: Any) -> tuple[Any, Any, float]:
    """U with UᵀU = matrix, its inverse, and the factor by which working with them magnifies round-off."""
    if isinstance(matrix, float):
        return positive(name, matrix) ** 0.5, matrix**-0.5, 1.0
    try:
        upper = cholesky(matrix)
        condition = float(np.linalg.cond(upper / norm(upper, axis=0))) ** 2
    except LinAlgError:
        condition = np.inf
    if asymmetry(matrix) > 1e-12 or not condition < 1e12:
        raise ValueError(f"{name} must be symmetric and positive definite.")
    return upper, inv(upper), condition * (1 + asymmetry(matrix) / EPS)
