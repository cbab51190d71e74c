"""An independent solver for small linear-quadratic problems, in 80-digit arithmetic, and problems to try."""

import mpmath
import numpy as np
from scipy import sparse
from scipy.linalg import expm

from l2c_course import rom
from l2c_course.rom._arguments import dense

DYNAMICS = ["diffusion", "singular", "undamped", "unstable", "symmetric unstable", "non-normal", "zero"]
WEIGHTS = ["identity", "full", "singular", "graded", "zero"]


def positive_definite(rng, size):
    factor = rng.normal(size=(size, size))
    return factor @ factor.T / size + 0.2 * np.eye(size)


def random_problem(seed, dynamics, weights, n=4, dimension=2, geometry=False, is_sparse=False):
    """`geometry` adds a mass matrix and a Gram matrix."""
    rng = np.random.default_rng(seed)
    rotation, noise = np.linalg.qr(rng.normal(size=(n, n)))[0], rng.normal(size=(n, n))
    A = {
        "diffusion": -rotation * np.geomspace(0.1, 60, n) @ rotation.T,
        "singular": np.eye(n, k=1),
        "undamped": 8 * (noise - noise.T),
        "unstable": noise / np.sqrt(n) + 1.5 * np.eye(n),
        "symmetric unstable": rotation * np.linspace(-3, 3, n) @ rotation.T,
        "non-normal": rotation @ (9 * np.eye(n, k=1) - 2 * np.eye(n)) @ rotation.T,
        "zero": np.zeros((n, n)),
    }[dynamics]
    spectrum = {
        "identity": np.full(n, 3.0),
        "full": rng.uniform(0.1, 30, n),
        "singular": 50.0 * (np.arange(n) % 2 == 0),
        "graded": np.geomspace(1e-13, 100, n),
        "zero": np.zeros(n),
    }[weights]
    axes = np.eye(n) if weights == "identity" else np.linalg.qr(rng.normal(size=(n, n)))[0]
    M, weight, mass = axes * spectrum @ axes.T, rng.uniform(0.01, 3), 1.0
    if geometry:
        weight, mass = positive_definite(rng, n), positive_definite(rng, n)
        M, A = np.linalg.solve(weight, M), mass @ A
    inputs, form = rng.integers(1, 3), sparse.csr_array if is_sparse else np.asarray
    B, initial, targets = rng.normal(size=(n, inputs)), rng.normal(size=n), rng.normal(size=(n, dimension))
    return rom.LinearQuadraticProblem(
        A=rom.Affine([form(A)], lambda mu: [mu[0]]) if seed % 2 else lambda mu: form(mu[0] * A),
        B=lambda mu: form(B * mu[-1]),
        initial=initial,
        target=lambda mu: targets @ np.sin(mu),
        M=form(M),
        R=positive_definite(rng, inputs),
        T=rng.uniform(0.2, 1),
        bounds=[(0.5, 1.5)] * dimension,
        weight=weight,
        mass=mass,
    )


class Reference:
    """Pontryagin's two-point boundary value problem, solved through one exponential of its Hamiltonian."""

    def __init__(self, problem, mu):
        def matrix(value, size=problem.n):
            return (
                mpmath.eye(size) * value if isinstance(value, float) else mpmath.matrix(dense(value).tolist())
            )

        mu, n = problem.parameter(mu), problem.n
        with mpmath.workdps(80):
            B, initial, target = map(matrix, problem.data(mu))
            W, M, R = matrix(problem.weight), matrix(problem.M), matrix(problem.R, problem.inputs)
            F, G = matrix(problem.mass) ** -1 * matrix(problem.A(mu)), matrix(problem.mass) ** -1 * B
            hamiltonian = mpmath.zeros(2 * n)
            hamiltonian[:n, :n], hamiltonian[:n, n:], hamiltonian[n:, n:] = F, -G * R**-1 * G.T, -F.T
            back = mpmath.expm(-hamiltonian * problem.T)
            # (x(0), p(0)) = back (x(T), p(T)), with x(T) = target + miss and p(T) = W M miss.
            miss = mpmath.lu_solve(back[:n, :n] + back[:n, n:] * W * M, initial - back[:n, :n] * target)
            costate = W * M * miss
            start = back[n:, :n] * (target + miss) + back[n:, n:] * costate
            self.cost = float((start.T * initial - costate.T * target)[0] / 2)
            self.adjoint = np.array((M * miss).tolist(), dtype=float)[:, 0]
            self._F, self._gain, self._costate, self.R = (
                np.array(value.tolist(), dtype=float) for value in (F, R**-1 * G.T, costate, R)
            )
        self.times, self.weights = graded_quadrature(problem.T)
        self.inputs = self.control(self.times, problem.T)

    def control(self, times, T):
        return -(self._gain @ expm(self._F.T * (T - times[:, None, None])) @ self._costate)[..., 0]

    def control_error(self, answer):
        difference = answer.control(self.times) - self.inputs
        return np.sqrt(np.einsum("t,ti,ij,tj->", self.weights, difference, self.R, difference))


def graded_quadrature(T):
    """Times and weights for ∫₀ᵀ, crowded towards T, where a control changes fastest."""
    nodes, weights = np.polynomial.legendre.leggauss(10)
    edges = T * np.concatenate([np.linspace(0, 0.9, 10), 1 - np.geomspace(0.03, 1e-7, 12), [1]])
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
