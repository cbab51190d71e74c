"""Controllers, and the closed loop that joins one to a plant."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _checks, stopping
from .problem import ControlProblem, Trajectory
from .threads import one_thread

Law = Callable[[Tensor, Tensor, int], Tensor]


class NoInput(RuntimeError):
    """A controller has no input for some `rows` of its `batch`. `evaluate` and `certify` count those runs as failed.

    They then ask again for the other rows alone, so a controller with memory drops the failed rows before it raises.
    """

    def __init__(self, message: str, rows: Sequence[int] = (), batch: int = 0) -> None:
        super().__init__(message)
        self.rows, self.batch = list(rows), batch


class Controller(ABC):
    """A control law behind the call that all controllers share: `u = controller(x, xi, k)`.

    Subclasses write `act`, which gets checked, batched tensors. A `stationary` one ignores the step k.
    """

    problem: ControlProblem
    stationary: bool

    @abstractmethod
    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        """The inputs (batch, nu) for states (batch, nx) and parameters (batch, nxi) at step k."""

    def __call__(self, x: Any, xi: Any = None, k: int | None = None) -> Tensor:
        """As `act`, for tensors, arrays or lists, and for a single state too.

        The result carries a gradient only if `x` or `xi` does, so it can go straight to NumPy or a plot.
        """
        states, parameters = self.problem.scenarios(x, xi)
        if parameters.ndim != 2:
            raise ValueError(f"Expected xi at one step, as (batch, nxi), found {tuple(parameters.shape)}.")
        with torch.set_grad_enabled(
            torch.is_grad_enabled() and (states.requires_grad or parameters.requires_grad)
        ):
            u = self.act(states, parameters, self.checked_step(k))
        if isinstance(x, Tensor) and x.is_floating_point():
            u = u.to(x)
        return u[0] if np.ndim(x) <= 1 else u

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("problem", "stationary") and name in vars(self):
            raise AttributeError(
                f"A controller is built for its {name!r}, which cannot change. Make another."
            )
        super().__setattr__(name, value)

    def checked_step(self, k: Any) -> int:
        if self.stationary:
            return 0
        if isinstance(k, Tensor) and k.ndim == 0:
            k = k.item()
        if k is None or not 0 <= _checks.whole_number("the step k", k, least=0) < self.problem.horizon:
            raise ValueError(
                f"This controller needs the step k, from 0 to {self.problem.horizon - 1}, found {k}. To run "
                "without end, use dpc.train(..., stationary=True) or MPC(..., receding=True)."
            )
        return int(k)


def simulate(step: Callable[..., Tensor], law: Law, x: Tensor, xi: Tensor) -> Trajectory:
    """The closed loop from states x, with parameters xi (batch, steps + 1, nxi). Gradients flow through it."""
    states, inputs = [x], []
    for k, xi_k in enumerate(xi.unbind(1)[:-1]):
        stopping.check()
        u = law(x, xi_k, k)
        x = step(x, u, xi_k)
        states.append(x)
        inputs.append(u)
    return Trajectory(torch.stack(states, 1), torch.stack(inputs, 1), xi)


def ask(problem: ControlProblem, controller: Law, x: Tensor, xi: Tensor, k: int) -> Tensor:
    """The answer of any function (x, xi, k) -> u, as a tensor of the right shape. No memory is shared with it."""
    u = torch.as_tensor(controller(x.clone(), xi.clone(), k), dtype=x.dtype, device=x.device).clone()
    if u.shape != (len(x), problem.nu):
        raise ValueError(f"Expected inputs of shape {(len(x), problem.nu)}, found {tuple(u.shape)}.")
    return u


@one_thread()
@stopping.honoured()
def rollout(
    problem: ControlProblem, controller: Law, x0: Any, xi: Any = None, steps: int | None = None
) -> Trajectory:
    """Run a controller, or any function (x, xi, k) -> u, through the horizon or for a number of steps.

    `xi` is (batch, nxi), or (batch, time, nxi) if it varies. The run of a `Controller` carries no gradient
    to its weights; for that, pass `controller.act`.
    """
    x0, xi = problem.scenarios(x0, xi)
    steps = problem.horizon if steps is None else _checks.whole_number("steps", steps)
    _checks.fits_in_memory(
        "The run", len(x0) * steps * (problem.nx + problem.nu), "Use fewer scenarios or steps."
    )
    if isinstance(controller, Controller):
        controller.checked_step(steps - 1)

    def law(x: Tensor, xi: Tensor, k: int) -> Tensor:
        if not x.isfinite().all():
            raise FloatingPointError(f"The closed loop diverged: the state at step {k} is not finite.")
        return ask(problem, controller, x, xi, k)

    return simulate(problem.step, law, x0, problem.along(xi, steps))
