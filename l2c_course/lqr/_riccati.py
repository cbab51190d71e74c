"""The Riccati recursion, and the matrices that it takes."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import solve_discrete_are
from torch import Tensor
from torch.autograd.functional import hessian, jacobian

from .. import _checks
from ..problem import Problem

Matrix = NDArray[np.float64]


class LinearQuadratic(NamedTuple):
    A: Matrix
    B: Matrix
    Q: Matrix
    R: Matrix
    Q_N: Matrix


def riccati(A: Matrix, B: Matrix, Q: Matrix, R: Matrix, Q_N: Matrix, horizon: int) -> tuple[Matrix, Matrix]:
    """The gains K_0 … K_{N-1} and the matrices P_0 … P_N of the cost to go, each stacked on the first axis."""
    gains, costs = [], [Q_N]
    for _ in range(_checks.whole_number("horizon", horizon)):
        P = costs[-1]
        K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
        gains.append(K)
        costs.append(Q + K.T @ R @ K + (A - B @ K).T @ P @ (A - B @ K))
    return np.array(gains[::-1]), np.array(costs[::-1])


def infinite_horizon(
    A: Matrix, B: Matrix, Q: Matrix, R: Matrix, S: Matrix | None = None
) -> tuple[Matrix, Matrix]:
    """The gain K and the matrix P on which the recursion settles. `S` adds 2 xᵀSu to the cost."""
    cause = (
        "No stabilising gain exists: u must reach each mode that does not decay, and the cost must see it."
    )
    try:
        P = solve_discrete_are(A, B, Q, R, s=S)
        K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + (0 if S is None else S.T))
    except np.linalg.LinAlgError as error:
        raise ValueError(cause) from error
    # For a pair that cannot be stabilised, SciPy often returns a huge P and raises nothing.
    if not np.isfinite(K).all() or abs(np.linalg.eigvals(A - B @ K)).max() > 1 - 1e-10:
        raise ValueError(cause)
    return K, P


def _point(problem: Problem, x: Any, u: Any, xi: Any) -> list[Tensor]:
    parts = {"x": (x, problem.nx), "u": (u, problem.nu), "xi": (xi, problem.nxi)}
    return [
        problem.tensor(name, np.zeros(n) if at is None else at, n).view(n) for name, (at, n) in parts.items()
    ]


def linearise(problem: Problem, x: Any = None, u: Any = None, xi: Any = None) -> LinearQuadratic:
    """The slopes of the dynamics and half the curvatures of the costs at a point, by default the origin.

    This is the problem's local model if the point is an equilibrium at which the costs are least.
    """
    x, u, xi = _point(problem.to("cpu", torch.float64), x, u, xi)
    A, B = jacobian(lambda x, u: problem.step(x[None], u[None], xi[None])[0], (x, u))
    (Q, mixed), (_, R) = hessian(lambda x, u: problem.stage(x[None], u[None], xi[None])[0] / 2, (x, u))
    Q_N = hessian(lambda x: problem.terminal(x[None], xi[None])[0] / 2, x)
    if not all(matrix.isfinite().all() for matrix in (A, B, Q, R, Q_N)):
        raise ValueError(
            f"The problem has no finite derivatives at x = {x.tolist()}. Give its operating point."
        )
    if mixed.norm() ** 2 > 1e-18 * Q.norm() * R.norm():
        raise ValueError("The stage cost multiplies states by inputs, which xᵀQx + uᵀRu cannot express.")
    return LinearQuadratic(*(matrix.numpy() for matrix in (A, B, Q, R, Q_N)))
