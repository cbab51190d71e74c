"""What the arguments of a linear system may be, and the checks that name the one at fault."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .._frozen import Frozen

Array = NDArray[np.floating]
EPS = float(np.finfo(float).eps)
DENSE_LIMIT = 2000  # Beyond this many states, no dense n × n matrix is formed.


def checked(name: str, value: Any, shape: tuple[int | None, ...] | None = None) -> Any:
    """A finite float64 copy of `value`, sparse if it was. A `None` in `shape` stands for any length."""
    try:
        array = sparse.csr_array(value) if sparse.issparse(value) else np.asarray(value)
        array = array.astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an array of real numbers, found {value!r:.60}.") from None
    fits = (
        shape is None
        or shape == array.shape
        or (array.ndim == len(shape) and all(s in (None, t) for s, t in zip(shape, array.shape, strict=True)))
    )
    if not fits:
        raise ValueError(
            f"Expected {name} to have shape {shape}, found {array.shape}.".replace("None", "any")
        )
    if not np.isfinite(array.data if sparse.issparse(array) else array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def read_only(matrix: Any) -> Any:
    """The same array, which now refuses to be changed in place. A number stays as it is."""
    if sparse.issparse(matrix):
        matrix.sum_duplicates()  # SciPy would otherwise sort the entries in place, when it first needs to.
        matrix.data.flags.writeable = False
    elif isinstance(matrix, np.ndarray):
        matrix.flags.writeable = False
    return matrix


def square(name: str, value: Any, size: int) -> Any:
    """A checked matrix, or the number c if `value` is c or c times the identity."""
    if callable(value):
        raise TypeError(f"{name} must be a number or a matrix. It cannot depend on mu.")
    if checked(name, value).ndim == 0:
        return float(checked(name, value))
    matrix = checked(name, value, (size, size))
    diagonal = matrix.diagonal()
    is_multiple = (diagonal == diagonal[0]).all() and (matrix != 0).sum() == np.count_nonzero(diagonal)
    return float(diagonal[0]) if is_multiple else read_only(matrix)


def dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def product(matrix: Any, vectors: Any) -> Any:
    """`matrix @ vectors`, where a number stands for that multiple of the identity."""
    return matrix * vectors if isinstance(matrix, float) or isinstance(vectors, float) else matrix @ vectors


def asymmetry(matrix: Any) -> float:
    """The largest entry of `matrix - matrix.T`, relative to the largest entry of the matrix."""
    return 0.0 if isinstance(matrix, float) else abs(matrix - matrix.T).max() / (abs(matrix).max() or 1.0)


class Affine(Frozen):
    """The function mu -> Σ θ_q(mu) terms[q], where `coefficients(mu)` returns the list of the θ_q.

    Stating this structure lets a solver do its expensive work once, for all parameters.
    """

    def __init__(self, terms: Sequence[Any], coefficients: Callable[[Array], ArrayLike]) -> None:
        if len(terms) == 0 or not callable(coefficients):
            raise TypeError(
                "Affine takes a list of terms, and a function of mu that gives their coefficients."
            )
        shape = checked("terms[0]", terms[0]).shape
        self.terms = tuple(read_only(checked(f"terms[{q}]", term, shape)) for q, term in enumerate(terms))
        self.coefficients = coefficients

    def theta(self, mu: Array) -> Array:
        return checked("coefficients(mu)", np.atleast_1d(self.coefficients(mu)), (len(self.terms),))

    def __call__(self, mu: Array) -> Any:
        first, *others = (theta * term for theta, term in zip(self.theta(mu), self.terms, strict=True))
        return sum(others, first)


def function_of_mu(name: str, value: Any) -> Callable[[Array], Any]:
    """A function as it is, and a constant as one affine term."""
    return value if callable(value) else Affine([checked(name, value)], _one)


def _one(mu: Array) -> float:
    return 1.0
