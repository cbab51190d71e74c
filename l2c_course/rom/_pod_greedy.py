"""Reducing the dynamics of a large problem, by the POD-greedy algorithm."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from .._checks import fits_in_memory, whole_number
from ..threads import one_thread
from ._answer import Answer
from ._arguments import Affine, Array, dense
from ._bases import extend, scan, weak_greedy
from ._sparse import factorise, project, rational_krylov, require, stiffness
from ._statement import Statement
from .projection import Optimum, Projection, affine_coefficients

MODES_PER_STEP = 6


@dataclass(frozen=True, repr=False, eq=False)
class ProjectedModel:
    """A basis (n, size) for states and adjoints, the record of its greedy run, and the projected system."""

    saved_as = "rom"
    problem: Statement
    basis: Array
    picks: np.ndarray
    history: Array
    converged: bool
    projection: Projection

    @one_thread()
    def solve(self, mu: ArrayLike) -> Answer:
        """The projected problem's optimum with its bounds. Only reading its `adjoint` touches n numbers."""
        thetas = affine_coefficients(self.problem, self.problem.parameter(mu))
        best, bounds = self.projection.solve(self.problem, thetas)
        return best.answer(self.problem, "projected", self.basis, bounds)

    def __repr__(self) -> str:
        size, bound = self.basis.shape[1], self.history[-1]
        return f"ProjectedModel(size={size}, largest training bound={bound:.2e}, converged={self.converged})"


def trajectories(problem: Statement, best: Optimum, gain: float) -> Array:
    """The optimal state and adjoint at many times, each column weighted by what it counts for in the bound."""
    T, (early, late) = problem.T, best.state_series(problem.T)
    edges = np.concatenate([[0], np.geomspace(min(-0.1 / float(best.rates.min()), T / 4), T / 2, 40)])
    edges = np.concatenate([edges, T - edges[-2::-1]])  # Both ends of the horizon have fast transients.
    decay = np.exp(np.outer(best.rates, (edges[1:] + edges[:-1]) / 2)) * np.sqrt(np.diff(edges))
    states = early[:, None] * decay + late @ decay[:, ::-1]
    return best.modes @ np.hstack([(2 * problem.M) ** 0.5 * states, gain * best.adjoint[:, None] * decay])


def trajectory_modes(problem: Statement, mu: Array, basis: Array, gain: float, accuracy: float) -> Array:
    """The leading POD modes, in the energy norm, of what `basis` misses of the optimal state and adjoint."""
    space, best = rational_krylov(problem, mu, accuracy)
    snapshots = trajectories(problem, best, gain)
    K = stiffness(problem, problem.A(mu))
    stiff = K @ basis
    missed = space - basis @ np.linalg.solve(basis.T @ stiff, stiff.T @ space)
    energies, mixtures = eigh(snapshots.T @ (missed.T @ (K @ missed)) @ snapshots)
    whole = -best.rates @ ((best.modes.T @ snapshots) ** 2).sum(axis=1)
    leading = mixtures[:, energies > 1e-16 * whole][:, ::-1][:, :MODES_PER_STEP]
    return missed @ (snapshots @ leading)


def by_importance(problem: Statement, projection: Projection, thetas: list[list[Array]], fixed: int) -> Array:
    """A rotation that keeps the first `fixed` basis vectors, and follows them with POD modes of all `thetas`."""
    K = np.tensordot(np.mean([theta[0] for theta in thetas], axis=0), projection.K, 1)
    spread = np.zeros_like(K)
    for theta in thetas:
        forces = K @ trajectories(problem, projection.solve(problem, theta)[0], projection.gain(theta[1]))
        spread += forces @ forces.T
    return extend(np.eye(len(K), fixed), eigh(spread, K)[1][:, ::-1])


def _error_bound(problem: Statement, projection: Projection, thetas: list[Array]) -> float:
    return projection.solve(problem, thetas)[1].adjoint


def reduce_dynamics(
    problem: Statement, parameters: Array, tolerance: float, max_size: int, workers: int | None
) -> ProjectedModel:
    """The POD-greedy algorithm: the weak greedy loop, enriching with modes of the worst trajectories."""
    parts = [problem.A, problem.B, problem.initial, problem.target]
    terms = [list(part.terms) for part in parts if isinstance(part, Affine)]
    require(len(terms) == 4, "a reduced model needs A, B, initial and target as constants or rom.Affine")
    columns = whole_number("max_size", max_size) * len(terms[0])
    fits_in_memory("The residuals of the basis", problem.n * columns, "Lower max_size.")
    terms[0] = [stiffness(problem, A) for A in terms[0]]
    thetas = [affine_coefficients(problem, mu) for mu in parameters]
    of_A = np.array([theta[0] for theta in thetas])
    require((of_A * of_A[0] > 0).all(), "no coefficient of A may vanish or change its sign")
    reference = np.sign(of_A[0]) * abs(of_A).min(axis=0)  # Then K ⪰ K̄ throughout the training set.
    K_bar = sum(theta * K for theta, K in zip(reference, terms[0], strict=True))
    factor = factorise(K_bar, "A must be negative definite")
    for theta, K in zip(reference, terms[0], strict=True):
        factorise(theta * K + 1e-10 * K_bar, "each term θ_q A_q of A must be negative semidefinite")
    projections: list[Projection] = []

    def estimate(basis: Array) -> Array:
        projections[:] = [project(problem, basis, terms, reference, factor)]
        return np.array(scan(partial(_error_bound, problem, projections[0]), thetas, workers))

    def enrich(basis: Array, worst: int) -> Array:
        gain = projections[0].gain(thetas[worst][1])
        for accuracy in (1e-4, 1e-8):  # Rough trajectories are cheaper, and serve until they are used up.
            modes = trajectory_modes(problem, parameters[worst], basis, gain, accuracy)
            if modes.size:
                break
        return extend(basis, modes, problem.weight)

    given = np.column_stack([*map(dense, terms[2] + terms[3])])
    start = extend(np.empty((problem.n, 0)), given if given.any() else np.ones(problem.n), problem.weight)
    run = weak_greedy(estimate, enrich, start, tolerance, max_size)
    model = ProjectedModel(problem, *run, projections[0])
    if not run.converged:
        return model
    # Later picks make parts of earlier ones redundant, and the online cost grows as the cube of the size.
    ordered = run.basis @ by_importance(problem, model.projection, thetas, start.shape[1])

    def suffices(size: int) -> bool:
        nonlocal model
        basis = np.ascontiguousarray(ordered[:, :size])
        if (bound := estimate(basis).max()) <= tolerance:
            model = replace(
                model, basis=basis, history=np.append(run.history, bound), projection=projections[0]
            )
        return bool(bound <= tolerance)

    bisect_left(
        range(max(start.shape[1], 2 * ordered.shape[1] // 3), ordered.shape[1], 2), True, key=suffices
    )
    return model
