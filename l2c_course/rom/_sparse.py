"""The exact solver for diffusion problems that are too large for dense matrices."""

from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.linalg import norm
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import splu

from ..threads import one_thread
from ._answer import Answer, Bounds
from ._arguments import DENSE_LIMIT, Array, asymmetry, checked, dense, product
from ._bases import new_directions
from ._statement import Statement
from .projection import Optimum, Projection, optimum


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"Beyond the dense limit of {DENSE_LIMIT} states, {what}.")


def factorise(matrix: Any, what: str) -> Any:
    """A sparse factorisation, whose pivots prove that the symmetric matrix is positive definite."""
    try:
        factor = splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:
        factor = None
    require(factor and (factor.perm_r == factor.perm_c).all() and factor.U.diagonal().min() > 0, what)
    return factor


def _matrix(problem: Statement, value: Any) -> Any:
    return value * sparse.eye_array(problem.n, format="csr") if isinstance(value, float) else value


def _scale(problem: Statement) -> float:
    """The factor that turns the mass matrix into the Gram matrix."""
    weight, mass = (_matrix(problem, value).diagonal()[0] for value in (problem.weight, problem.mass))
    return float(weight / (mass or 1.0))


def stiffness(problem: Statement, A: Any) -> Any:
    require(sparse.issparse(A), "A must be sparse")
    A = checked("A", A, (problem.n, problem.n))
    require(asymmetry(A) < 1e-14, "A must be symmetric")
    return -_scale(problem) * A


def require_diffusion(problem: Statement) -> None:
    require(isinstance(problem.M, float) and problem.M >= 0, "M must be cI for a number c ≥ 0")
    weight, mass = _matrix(problem, problem.weight), _matrix(problem, problem.mass)
    require(sparse.issparse(weight) and sparse.issparse(mass), "weight and mass must be sparse")
    difference = abs(weight - _scale(problem) * mass).max() / (abs(weight).max() or 1.0)
    require(max(difference, asymmetry(weight)) < 1e-14, "weight must be symmetric, and a multiple of mass")
    factorise(weight, "weight must be positive definite")
    factorise(stiffness(problem, problem.A(problem.bounds.mean(axis=1))), "A must be negative definite")


def rational_krylov(problem: Statement, mu: Array, accuracy: float) -> tuple[Array, Optimum]:
    """A basis made for `mu` alone and the optimum in it, grown until the adjoint changes by under `accuracy`.

    Solving with K + σW brings out what happens on the time scale 1/σ, and a few shifts σ span them all.
    """
    K, W = stiffness(problem, problem.A(mu)), _matrix(problem, problem.weight)
    B, *states = problem.data(mu)
    fastest = max((K.diagonal() / W.diagonal()).max(), 10 / problem.T)
    how_many = max(3, round(np.log10(fastest * problem.T) / 2))
    shifts = np.geomspace(1 / problem.T, fastest, 2 * how_many + 1)[1::2]
    solvers = [factorise(K + shift * W, "A must be negative definite").solve for shift in shifts]
    data = np.column_stack([_scale(problem) * B, *(W @ state for state in states)])
    room, size = min(200 * data.shape[1], 1500), 0
    basis, K_r = np.empty((problem.n, room), order="F"), np.zeros((room, room))
    data_r, adjoint = np.zeros((room, data.shape[1])), np.zeros(room)
    block = np.column_stack([*states, np.ones(problem.n) if not data.any() else 0 * states[0]])
    for step in count():
        block = new_directions(basis[:, :size], block, W)
        new, size = slice(size, size + block.shape[1]), size + block.shape[1]
        require(size <= room, f"the sparse solver did not converge at mu = {mu}")
        basis[:, new], data_r[new] = block, block.T @ data
        K_r[new, :size] = (K @ block).T @ basis[:, :size]  # eigh reads the lower triangle only.
        if step and step % len(shifts) == 0:
            best = optimum(problem, K_r[:size, :size], data_r[:size, :-2], *data_r[:size, -2:].T)
            require(best.rates.max() < 0, "A must be negative definite")
            previous, adjoint[:size] = adjoint.copy(), best.modes @ best.adjoint
            if step > len(shifts) and norm(adjoint - previous) <= accuracy * norm(adjoint):
                break
        block = solvers[step % len(shifts)](W @ block if step else data)
    return basis[:, :size], best


def solve_sparse(problem: Statement, mu: ArrayLike, accuracy: float = 1e-7) -> Answer:
    mu = problem.parameter(mu)
    basis, best = rational_krylov(problem, mu, accuracy)
    answer = best.answer(problem, "exact", basis, partial(_sparse_bounds, problem, mu, accuracy))
    # The answer keeps its adjoint and lets go of the basis, which is a hundred times larger.
    return replace(answer, basis=1.0, coefficients=basis @ answer.coefficients)


@one_thread()
def _sparse_bounds(problem: Statement, mu: Array, accuracy: float) -> Bounds:
    basis, terms = rational_krylov(problem, mu, accuracy)[0], [[part] for part in problem.data(mu)]
    K = stiffness(problem, problem.A(mu))
    projection = project(
        problem, basis, [[K], *terms], np.ones(1), factorise(K, "A must be negative definite")
    )
    return projection.solve(problem, [np.ones(1)] * 4)[1]


def project(
    problem: Statement, basis: Array, terms: list[list[Any]], reference: Array, factor: Any
) -> Projection:
    """Project the terms of K, B, initial and target. `basis` must contain the last two, and `factor` is K̄'s."""
    weighted, m, size = product(problem.weight, basis), problem.inputs, basis.shape[1]
    inputs = [_scale(problem) * dense(B).reshape(problem.n, m) for B in terms[1]]
    scaled = [product(B, problem.R_inverse_root) for B in inputs]
    # The residual is the part of Bu - Kx that the projection drops.
    forces = np.hstack([*scaled, *(-(K @ basis) for K in terms[0])])
    forces -= weighted @ (basis.T @ forces)
    gram = forces.T @ factor.solve(forces)
    slots = [slice(0, m)] * len(inputs) + [slice(m, m + size)] * len(terms[0])
    edges = np.cumsum([0] + [slot.stop - slot.start for slot in slots])
    residuals = np.zeros((len(slots), len(slots), m + size, m + size))
    for p, q in np.ndindex(len(slots), len(slots)):
        residuals[p, q, slots[p], slots[q]] = gram[edges[p] : edges[p + 1], edges[q] : edges[q + 1]]
    return Projection(
        np.array([basis.T @ (K @ basis) for K in terms[0]]),
        np.array([basis.T @ B for B in inputs]),
        np.array([dense(initial) @ weighted for initial in terms[2]]),
        np.array([dense(target) @ weighted for target in terms[3]]),
        residuals.reshape(-1, m + size, m + size),
        reference,
        np.array([norm(B.T @ factor.solve(B), 2) ** 0.5 for B in scaled]),
    )
