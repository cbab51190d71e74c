"""A solve over the inputs alone, for a plant whose states all act on one another, such as a field.

With the states as variables too, IPOPT's work grows with the cube of their number. A simulation grows with its square.
"""

import numpy as np
import torch
from scipy.optimize import Bounds, minimize
from torch import Tensor

from .. import _scales, stopping
from ..closed_loop import simulate
from ..problem import Problem, Trajectory
from ..threads import one_thread
from ._plans import Plan, Task, Vector

_DENSE = 32  # If a state hangs on more states than this, building IPOPT's programme takes many seconds.
_FLAT = 1e-6  # The slope at an optimum, in typical costs for each half of an input's range.
_SETTINGS = {"maxcor": 40, "maxiter": 1000, "ftol": 0.0, "gtol": _FLAT / 10}


@torch.enable_grad()
def suits(problem: Problem) -> bool:
    if problem.constraints or problem.nx <= _DENSE:
        return False
    x, u, xi = (part[:1, 0].clone() for part in _scales.typical_run(problem))
    following = problem.step(x.requires_grad_(), u, xi)[0, problem.nx // 2]
    return following.requires_grad and int(torch.autograd.grad(following, x)[0].count_nonzero()) > _DENSE


class SingleShooting:
    """L-BFGS-B, with the gradient from autograd. At a corner of the cost, or on an unstable plant, it may fail."""

    def __init__(self, problem: Problem) -> None:
        low, high = _scales.input_range(problem)
        self._problem, self._centre = problem, (low + high) / 2
        self._scale = np.where(high > low, (high - low) / 2, 1)
        self._cost_scale = _scales.typical_cost(problem, _scales.typical_run(problem))

    def go_on(self, previous: Plan, task: Task, shift: bool) -> Plan:
        u = previous.warm_start["u"]
        return self.solve(previous.x, np.vstack([u[1:], u[-1:]]) if shift else u, task)

    @one_thread()
    @torch.enable_grad()
    def solve(self, x: Vector, u: Vector, task: Task) -> Plan:
        """From a guess of the inputs (N, nu). The guess of the states is of no use here."""
        guess = (u[task.k :] - self._centre) / self._scale
        low, high = (
            np.broadcast_to((bound - self._centre) / self._scale, guess.shape).ravel()
            for bound in self._problem.input_bounds.T
        )

        def cost_and_slope(scaled: Vector) -> tuple[float, Vector]:
            stopping.check()
            inputs = torch.tensor(
                self._centre + self._scale * scaled.reshape(guess.shape), requires_grad=True
            )
            cost = self._problem.cost(self._run(inputs, task))[0] / self._cost_scale
            return cost.item(), (self._scale * torch.autograd.grad(cost, inputs)[0].numpy()).ravel()

        found = minimize(
            cost_and_slope,
            guess.ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(low, high),
            options=_SETTINGS,
        )
        slope = found.x - (found.x - found.jac).clip(low, high)
        converged = bool(np.abs(slope).max() <= _FLAT)
        inputs = (self._centre + self._scale * found.x.reshape(guess.shape)).clip(
            *self._problem.input_bounds.T
        )
        with torch.no_grad():
            run = self._run(torch.from_numpy(inputs if converged else np.nan * inputs), task)
            cost = self._problem.cost(run).item()
        status, whole = "Solve_Succeeded" if converged else "Stalled", np.vstack([u[: task.k], inputs])
        return Plan(
            run.x[0].numpy(), run.u[0].numpy(), cost, converged, status, found.nit, task, self, {"u": whole}
        )

    def _run(self, inputs: Tensor, task: Task) -> Trajectory:
        x0, xi = torch.tensor(task.x[None]), torch.tensor(task.xi[None, task.k :])
        return simulate(self._problem.step, lambda x, xi, j: inputs[None, j], x0, xi)
