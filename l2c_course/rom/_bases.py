"""The weak greedy algorithm, for any family of vectors that has an error estimator."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from .. import stopping
from .._checks import positive, whole_number
from ..threads import one_thread
from ._arguments import EPS, Array, product


class GreedyRun(NamedTuple):
    basis: Array  # (n, size)
    picks: np.ndarray  # The index of the training parameter that each step chose.
    history: Array  # The largest estimate before each step, and after the last.
    converged: bool


def new_directions(basis: Array, vectors: Array, weight: Any = 1.0) -> Array:
    """Orthonormal columns for what `vectors` add to the span of an orthonormal `basis`, in xᵀ weight y."""
    vectors = vectors.reshape(len(basis), -1)
    lengths = np.sqrt(np.einsum("ij,ij->j", vectors, product(weight, vectors)))
    vectors = vectors[:, lengths > 0] / lengths[lengths > 0]
    for shortest in (100 * EPS, 0.5):  # Gram-Schmidt twice. The second pass removes the first's round-off.
        vectors = vectors - basis @ (basis.T @ product(weight, vectors))
        kept = vectors[:, :0]
        for vector in vectors.T:
            vector = vector - kept @ (kept.T @ product(weight, vector))
            length = np.sqrt(abs(vector @ product(weight, vector)))
            if length > shortest:
                kept = np.column_stack([kept, vector / length])
        vectors = kept
    return vectors


def extend(basis: Array, vectors: Array, weight: Any = 1.0) -> Array:
    """`basis` (n, size) with what is new in `vectors`, (n,) or (n, count). It stays orthonormal."""
    return np.hstack([basis, new_directions(basis, vectors, weight)])


@one_thread()
def weak_greedy(
    estimate: Callable[[Array], Array],
    enrich: Callable[[Array, int], Array],
    basis: Array,
    tolerance: float,
    max_size: int = 200,
) -> GreedyRun:
    """Enrich `basis` at the training parameter with the largest estimate, until none exceeds `tolerance`.

    `estimate(basis)` has an entry for each training parameter, and `enrich(basis, index)` returns a larger
    basis. The run ends unconverged at `max_size` vectors, or when the worst parameter adds nothing new.
    """
    tolerance, max_size = positive("tolerance", tolerance), whole_number("max_size", max_size)
    picks, history = [], []
    while True:
        estimates = estimate(basis)
        worst = int(np.argmax(estimates))
        history.append(estimates[worst])
        if history[-1] <= tolerance or basis.shape[1] >= max_size:
            break
        larger = enrich(basis, worst)[:, :max_size]
        if larger.shape == basis.shape:
            break
        basis = larger
        picks.append(worst)
    return GreedyRun(basis, np.array(picks, dtype=int), np.array(history), bool(history[-1] <= tolerance))


@one_thread()
@stopping.honoured()
def _call(function: Callable[[Any], Any], item: Any) -> Any:
    return function(item)


@one_thread()
def scan(function: Callable[[Any], Any], items: Iterable[Any], workers: int | None) -> list[Any]:
    """Map through joblib. Each call runs on one thread, so that it rounds alike for any number of workers."""
    return Parallel(n_jobs=workers)(delayed(_call)(function, item) for item in items)
