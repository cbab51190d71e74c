"""What every solver returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..threads import one_thread
from ._arguments import Array, checked, product


class Bounds(NamedTuple):
    adjoint: float
    control: float
    cost: float


@dataclass(frozen=True, repr=False, eq=False)
class Answer:
    """An optimal control, or an approximation to one, with its certificate. `source` names the solver."""

    source: str
    cost: float
    T: float
    basis: Array | float
    coefficients: Array
    control_before_end: Callable[[Array], Array]
    certificate: Bounds | Callable[[], Bounds]  # The sparse exact solver works its own out on request.

    @cached_property
    def adjoint(self) -> Array:
        """The adjoint state at the final time, of shape (n,). A large one is formed on first use."""
        return product(self.basis, self.coefficients)

    @one_thread()
    def control(self, times: ArrayLike) -> Array:
        """The inputs at `times` in [0, T]: of shape (times, inputs), or (inputs,) for a single time."""
        remaining = self.T - checked("times", times)
        if (abs(remaining - self.T / 2) > self.T * (0.5 + 1e-9)).any():
            raise ValueError(f"times must lie between 0 and T = {self.T}.")
        inputs = self.control_before_end(np.clip(remaining, 0, self.T).ravel())
        return inputs.reshape(*remaining.shape, inputs.shape[1])

    @cached_property
    def _bounds(self) -> Bounds:
        return self.certificate() if callable(self.certificate) else self.certificate

    @property
    def error_bound(self) -> float:
        """At least the distance of `adjoint` from the optimal one, in `problem.norm`."""
        return self._bounds.adjoint

    @property
    def control_bound(self) -> float:
        """At least (∫ eᵀRe dt)^½, where e is the difference of `control` from the optimal one."""
        return self._bounds.control

    @property
    def cost_bound(self) -> float:
        """At least the distance from the optimal cost, both of `cost` and of what `control` really costs."""
        return self._bounds.cost

    def __repr__(self) -> str:
        return f"Answer(source={self.source!r}, cost={self.cost:.8g}, error_bound={self.error_bound:.2e})"
