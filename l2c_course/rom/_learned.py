"""Learn the map from a parameter to the G-ROM's coefficients, and certify what it predicts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import positive
from ..threads import one_thread
from ._answer import Answer
from ._arguments import Array
from ._pod_greedy import ProjectedModel
from ._reduced import ReducedModel, best_in_span
from .maps import KernelMap, NetworkMap, choose_lengths, fit_dnn, fit_gpr, fit_vkoga

FITS: dict[str, Callable[..., KernelMap | NetworkMap]] = {"dnn": fit_dnn, "vkoga": fit_vkoga, "gpr": fit_gpr}
SHORTENINGS = (1, 2, 4, 8, 16)  # What the cross-validated length scales of a kernel may be divided by.
TRIALS = 16  # How many parameters decide between them.


@dataclass(frozen=True, repr=False, eq=False)
class LearnedModel:
    """A reduced model, and a `map` from scaled parameters to scaled coefficients."""

    saved_as = "rom"
    reduced: ReducedModel
    method: str
    map: KernelMap | NetworkMap
    centre: Array
    half_width: Array
    mean: Array
    scale: float

    def predict(self, mu: ArrayLike) -> Array:
        """The coefficients at `mu` in the reduced basis, without a certificate."""
        x = (self.reduced.problem.parameter(mu) - self.centre) / self.half_width
        return self.mean + self.scale * self.map(x[None])[0]

    @one_thread()
    def solve(self, mu: ArrayLike, tolerance: float | None = None) -> Answer:
        """The prediction with its bounds. If it misses `tolerance`, the G-ROM's answer, then the exact one."""
        limit = np.inf if tolerance is None else positive("tolerance", tolerance)
        equation, basis = self.reduced.problem.equation(mu), self.reduced.basis
        answer = equation.certify(basis @ self.predict(mu), self.method.upper())
        if answer.error_bound > limit:
            answer = best_in_span(equation, basis)[1]
        if answer.error_bound > limit:
            answer = equation.solve()
        if answer.error_bound > limit:
            message = f"tolerance is below round-off: the exact answer's bound is {answer.error_bound:.1e}."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return answer

    def __repr__(self) -> str:
        return f"LearnedModel({self.method!r}, {self.reduced})"


@one_thread()
def learn(model: ReducedModel, method: str = "gpr", *, seed: int = 0, **settings: Any) -> LearnedModel:
    """Fit "dnn", "vkoga" or "gpr" to the coefficients that the greedy run left. It needs no further solve."""
    if isinstance(model, ProjectedModel):
        raise TypeError("model is a ProjectedModel, whose cost is already free of n. Call its own solve.")
    if not isinstance(model, ReducedModel):
        raise TypeError(f"model must be rom.greedy's ReducedModel, found {type(model).__name__}.")
    if method not in FITS:
        raise ValueError(f"method must be one of {', '.join(map(repr, FITS))}, found {method!r}.")
    lowest, highest = model.parameters.min(axis=0), model.parameters.max(axis=0)
    centre, half_width = (lowest + highest) / 2, np.where(highest > lowest, (highest - lowest) / 2, 1.0)
    x, mean = (model.parameters - centre) / half_width, model.coefficients.mean(axis=0)
    # One scale for all coefficients: the basis is orthonormal, so their plain distance is the error.
    scale = float(abs(model.coefficients - mean).max(initial=0))
    y, fit = (model.coefficients - mean) / (scale or 1.0), FITS[method]
    if scale == 0:
        fits: list[Any] = [KernelMap(x[:1], np.ones(x.shape[1]), y[:1])]
    elif method == "dnn":
        fits = [fit(x, y, seed, **settings)]
    else:
        lengths = choose_lengths(x, y, seed)
        fits = [fit(x, y, lengths / factor, **settings) for factor in SHORTENINGS]
    # How a product rounds depends on the layout in memory, so use the one that a copy will have.
    fits = [type(fitted)(*map(np.ascontiguousarray, fitted)) for fitted in fits]
    candidates = [LearnedModel(model, method, fitted, centre, half_width, mean, scale) for fitted in fits]
    # A stream of its own, so that these are not the parameters of problem.sample(count, seed).
    trials = np.random.default_rng([seed, 1]).uniform(lowest, highest, (TRIALS, len(lowest)))
    return best_certified(candidates, trials) if len(candidates) > 1 else candidates[0]


def best_certified(candidates: list[LearnedModel], trials: Array) -> LearnedModel:
    """The candidate with the smallest mean error bound at the `trials`, where no solution is needed.

    Cross-validation sees only the size of an error. The bound also sees whether Λ magnifies it.
    """
    model, totals = candidates[0].reduced, np.zeros(len(candidates))
    for mu in trials:
        equation = model.problem.equation(mu)
        totals += [equation.certify(model.basis @ each.predict(mu), "").error_bound for each in candidates]
    return candidates[int(np.argmin(totals))]
