"""Three ways to learn a map from examples. Each returns plain arrays, and predicts from them with NumPy.

Inputs are (count, dimension), scaled to [-1, 1]. Outputs are (count, size), centred and of size about 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from ..threads import one_thread
from ._arguments import Array

NUGGET = 1e-12  # Added to a kernel matrix's diagonal. The data have no noise, so it only guards round-off.


class KernelMap(NamedTuple):
    """x -> Σ_i weights[i] k(x, centres[i])."""

    centres: Array
    lengths: Array
    weights: Array

    def __call__(self, x: Array) -> Array:
        return gaussian_kernel(x, self.centres, self.lengths) @ self.weights


class NetworkMap(NamedTuple):
    """A network with two hidden layers of tanh units."""

    W1: Array
    b1: Array
    W2: Array
    b2: Array
    W3: Array
    b3: Array

    def __call__(self, x: Array) -> Array:
        return np.tanh(np.tanh(x @ self.W1 + self.b1) @ self.W2 + self.b2) @ self.W3 + self.b3


def gaussian_kernel(x: Array, y: Array, lengths: Array) -> Array:
    return np.exp(-0.5 * cdist(x / lengths, y / lengths, "sqeuclidean"))


def slices(x: Array) -> list[np.ndarray]:
    """Groups of examples to leave out together: for each input, ten groups by the rank of its value.

    On a grid these are whole lines. A single point would be too easy to recover from its own line.
    """
    ranks = [np.unique(column, return_inverse=True)[1] % 10 for column in x.T]
    return [np.flatnonzero(rank == group) for rank in ranks if rank.any() for group in range(rank.max() + 1)]


def cross_validate(x: Array, y: Array, lengths: Array, groups: list[np.ndarray]) -> float:
    """The error of the kernel interpolant on each group when fitted to the rest, from one factorisation."""
    identity = np.eye(len(x))
    inverse = cho_solve(cho_factor(gaussian_kernel(x, x, lengths) + NUGGET * identity), identity)
    weights = inverse @ y
    return sum(np.sum(np.linalg.solve(inverse[g][:, g], weights[g]) ** 2) for g in groups) ** 0.5


@one_thread()
def choose_lengths(x: Array, y: Array, seed: int = 0) -> Array:
    """A length scale for each input, by cross-validation on at most 300 of the examples."""
    some = np.random.default_rng(seed).permutation(len(x))[:300]
    groups = slices(x[some])

    def score(logs: Array) -> float:
        return np.log(cross_validate(x[some], y[some], np.exp(logs), groups) + 1e-300)

    start = min(np.outer(np.linspace(-3, 2, 16), np.ones(x.shape[1])), key=score)
    simplex = start + 0.7 * np.eye(len(start) + 1, len(start), k=-1)
    options = {"initial_simplex": simplex, "xatol": 0.1, "fatol": 0.1, "maxfev": 40 * len(start)}
    return np.exp(minimize(score, start, method="Nelder-Mead", bounds=[(-4, 5)], options=options).x)


@one_thread()
def fit_gpr(x: Array, y: Array, lengths: Array) -> KernelMap:
    """The posterior mean of a Gaussian process."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    if len(x) > 3000:
        raise ValueError(f'"gpr" takes at most 3,000 training parameters, found {len(x)}. Use "vkoga".')
    process = GaussianProcessRegressor(kernels.RBF(lengths), alpha=NUGGET, optimizer=None).fit(x, y)
    return KernelMap(x, lengths, process.alpha_.reshape(y.shape))


@one_thread()
def fit_vkoga(
    x: Array, y: Array, lengths: Array, tolerance: float = 1e-6, max_centres: int = 300
) -> KernelMap:
    """The vectorial kernel orthogonal greedy algorithm: add a centre where the fit is worst, and repeat."""
    steps = min(len(x), max_centres)
    newton = np.zeros((len(x), steps))  # Basis function j vanishes at the centres chosen before it.
    residual, power = y.copy(), np.ones(len(x))  # `power` is what each point's bump would still add.
    chosen: list[int] = []
    for j in range(steps):
        misfit = np.where(power > NUGGET, np.linalg.norm(residual, axis=1), 0)
        worst = int(np.argmax(misfit))
        if chosen and misfit[worst] <= tolerance:
            break
        column = gaussian_kernel(x, x[[worst]], lengths)[:, 0] - newton @ newton[worst]
        column[worst] += NUGGET
        newton[:, j] = column / np.sqrt(column[worst])
        residual -= np.outer(newton[:, j], residual[worst] / newton[worst, j])
        power -= newton[:, j] ** 2
        chosen.append(worst)
    factor = newton[chosen, : len(chosen)]  # The Cholesky factor of the centres' kernel matrix.
    return KernelMap(x[chosen], lengths, cho_solve((factor, True), y[chosen]))


def fit_dnn(x: Array, y: Array, seed: int = 0, width: int = 32, iterations: int = 400) -> NetworkMap:
    """A tanh network in double precision. L-BFGS trains the hidden layers, and the last is solved for."""
    import torch

    rng, dimension = np.random.default_rng(seed), x.shape[1]
    shapes = [(dimension, width), (width,), (width, width), (width,)]
    spreads = [0.5 / np.sqrt(dimension), 0.5, 1 / np.sqrt(width), 0.1]
    hidden = [
        torch.tensor(rng.normal(0, s, n), requires_grad=True) for s, n in zip(spreads, shapes, strict=True)
    ]
    inputs, outputs = torch.tensor(x), torch.tensor(y)
    ridge = 1e-10 * len(x)

    def last_layer() -> tuple[torch.Tensor, torch.Tensor]:
        W1, b1, W2, b2 = hidden
        features = torch.tanh(torch.tanh(inputs @ W1 + b1) @ W2 + b2)
        features = torch.nn.functional.pad(features, (0, 1), value=1.0)
        with torch.no_grad():  # At its optimum, the last layer's own change adds nothing to the gradient.
            U, s, Vt = torch.linalg.svd(features, full_matrices=False)
            return features, Vt.T * (s / (s**2 + ridge)) @ (U.T @ outputs)

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        features, last = last_layer()
        value = torch.log((features @ last - outputs).square().sum() + ridge * last.square().sum() + 1e-300)
        value = value + 0.25 * hidden[0].square().sum()  # Gentle slopes keep it smooth between examples.
        value.backward()
        return value

    optimiser = torch.optim.LBFGS(hidden, max_iter=iterations, history_size=20, line_search_fn="strong_wolfe")
    with one_thread():  # Only now is torch loaded, so that its threads can be limited.
        optimiser.step(loss)
    last = last_layer()[1].numpy()
    return NetworkMap._make([*(weights.detach().numpy() for weights in hidden), last[:-1], last[-1]])
