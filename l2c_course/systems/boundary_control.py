"""Heat and waves on the unit interval, controlled at the ends (Kleikamp, Lazar and Molinari, 2025)."""

import numpy as np
from scipy import sparse

from .._checks import whole_number
from ..rom import Affine, LinearQuadraticProblem
from ._origin import built_in


def _interval(n: int) -> tuple[np.ndarray, float, sparse.sparray, np.ndarray]:
    """The interior points, their spacing, the second difference, and what the two end values add to it."""
    if whole_number("n", n, least=2) > 10**6:
        raise ValueError(f"n must be at most a million, found {n}.")
    h = 1 / (n + 1)
    laplacian = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(n, n)) / h**2
    ends = np.zeros((n, 2))
    ends[0, 0] = ends[-1, 1] = 1 / h**2
    return h * np.arange(1, n + 1), h, laplacian, ends


@built_in
def boundary_heat(n: int = 100) -> LinearQuadraticProblem:
    """z_t = μ1 z_yy on `n` interior points. The two end temperatures steer sin πy towards μ2 y."""
    y, h, laplacian, ends = _interval(n)
    return LinearQuadraticProblem(
        A=Affine([laplacian], lambda mu: [mu[0]]),
        B=Affine([ends], lambda mu: [mu[0]]),
        initial=np.sin(np.pi * y),
        target=Affine([y], lambda mu: [mu[1]]),
        M=1.0,
        R=np.diag([0.125, 0.25]),
        T=0.1,
        bounds=[(1, 2), (0.5, 1.5)],
        weight=h,
    )


@built_in
def damped_wave(n: int = 100, damping: float = 10.0) -> LinearQuadraticProblem:
    """z_tt + damping z_t = μ z_yy, with state (z, z_t). The right end steers sin πy towards y, at rest."""
    y, h, laplacian, ends = _interval(n)
    motion = sparse.kron([[0, 1], [0, -damping]], sparse.eye_array(n))
    tension = sparse.kron([[0, 0], [1, 0]], laplacian)
    return LinearQuadraticProblem(
        A=Affine([motion, tension], lambda mu: [1, mu[0]]),
        B=Affine([np.concatenate([0 * y, ends[:, 1]])[:, None]], lambda mu: [mu[0]]),
        initial=np.concatenate([np.sin(np.pi * y), 0 * y]),
        target=np.concatenate([y, 0 * y]),
        M=10.0,
        R=0.1,
        T=1.0,
        bounds=[(3, 10)],
        weight=h,
    )
