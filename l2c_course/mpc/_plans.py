"""What a solver is asked, and what it answers."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..problem import Trajectory

Vector = NDArray[np.float64]


class Task(NamedTuple):
    """Plan from state x at step k, where xi (N + 1, nxi) covers the whole horizon."""

    x: Vector
    xi: Vector
    k: int
    clearance: float = 0.0  # from the hard inequalities, in their spreads; -inf leaves them out
    cost_weight: float = 1.0


@dataclass(frozen=True)
class Plan:
    """One solve. States, inputs and cost run from its step to the end, and are NaN unless it `converged`."""

    x: Vector
    u: Vector
    cost: float
    converged: bool
    status: str
    iterations: int
    task: Task = field(repr=False)
    # The solver that found the plan, and what it needs to go on from it.
    solver: Any = field(repr=False)
    warm_start: dict[str, Vector] = field(repr=False)
    price: float = field(default=0.0, repr=False)


def as_run(x: Vector, u: Vector, task: Task) -> Trajectory:
    return Trajectory(*(torch.from_numpy(part[None]) for part in (x, u, task.xi[task.k :])))
