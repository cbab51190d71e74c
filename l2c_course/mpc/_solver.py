"""One local solve of a problem's programme by IPOPT."""

from dataclasses import dataclass, field
from threading import Lock
from typing import Any, NamedTuple

import casadi
import numpy as np
import torch

from .. import stopping
from ..problem import Problem, Trajectory
from ._transcription import Programme, Vector

# CasADi's check of the inputs would print that the last steps have more equalities than inputs.
_QUIET: dict[str, Any] = dict.fromkeys(
    ["print_time", "show_eval_warnings", "calc_lam_p", "inputs_check"], False
)
_COLD: dict[str, Any] = {
    "print_level": 0,
    "sb": "yes",
    "tol": 1e-7,
    "max_iter": 300,
    "honor_original_bounds": "yes",
}
# An interior-point method discards a good guess, unless its barrier starts small and it may stay near the bounds.
_WARM: dict[str, Any] = {"warm_start_init_point": "yes", "mu_init": 1e-8, "max_iter": 50} | {
    f"warm_start_{name}": 1e-9
    for name in ("bound_push", "bound_frac", "slack_bound_push", "slack_bound_frac", "mult_bound_push")
}
# IPOPT would scale the cost down by the price of the gaps, and let a corner's variable fall short of its value.
_LIFTED: dict[str, Any] = {"nlp_scaling_method": "none", "bound_relax_factor": 0}
_DERIVATIVES = {"grad_f": "nlp_grad_f", "jac_g": "nlp_jac_g", "hess_lag": "nlp_hess_l"}
# The price of the gaps at corners rises until they are closed, and each solution is the guess for the next.
_PRICES = 10.0 ** np.arange(-2, 9)
_CLOSED = 1e-6
_ROOM = 0.1  # A corner's variable starts this far above its exact value, clear of its bounds.
GAP_LEFT = "Gap_Left_At_A_Corner"
INFEASIBLE = "Infeasible_Problem_Detected"
_one_solve_at_a_time = Lock()  # IPOPT's linear solver is not safe to share among threads.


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
    warm_start: dict[str, Vector] = field(repr=False)
    task: Task = field(repr=False)
    solver: "Solver" = field(repr=False)
    price: float = field(repr=False)


class Solver:
    def __init__(self, problem: Problem, programme: Programme, options: dict[str, Any]) -> None:
        self.problem, self.programme = problem.to("cpu", torch.float64), programme
        options = _LIFTED | options if programme.is_lifted else options
        self._cold, self._warm = stopping.in_background(lambda: _build(programme.nlp, options))

    def warm(self, start: dict[str, Vector], task: Task, price: float) -> Plan:
        """Go on from a solution of a nearly equal task, with its multipliers."""
        return self._run(self._warm, start, task, price)

    def cold(self, guess: Vector, task: Task) -> Plan:
        """Solve from the states and inputs at the start of `guess`."""
        N, nx, nu = self.programme.shape
        guess = guess[: (N + 1) * nx + N * nu]
        guess = np.pad(guess, (0, len(self.programme.w_low) - len(guess)))
        if not self.programme.is_lifted:
            return self._run(self._cold, {"x0": guess}, task, 0.0)
        guess = self.programme.closed(guess, _parameters(task, 0.0), _ROOM)
        for price in _PRICES:
            plan = self._run(self._cold, {"x0": guess}, task, price)
            if plan.converged or plan.status == INFEASIBLE:
                break
            if plan.status == GAP_LEFT:
                guess = plan.warm_start["x0"]
        return plan

    def run_of(self, plan: Plan) -> Trajectory:
        return _as_run(plan.x, plan.u, plan.task.xi[plan.task.k :])

    @stopping.honoured()
    def _run(self, solver: casadi.Function, start: dict[str, Vector], task: Task, price: float) -> Plan:
        bounds, p = (
            self.programme.bounds(start["x0"], task.x, task.k, task.clearance),
            _parameters(task, price),
        )
        with _one_solve_at_a_time:
            found = solver(p=p, **start, **bounds)
            stats = solver.stats()
        converged, status = stats["success"], stats["return_status"]
        warm_start = {f"{name}0": found[name].full().ravel() for name in ("x", "lam_x", "lam_g")}
        if (
            converged
            and self.programme.is_lifted
            and not self.programme.gap_error(warm_start["x0"], p, bounds) < _CLOSED
        ):
            converged, status = False, GAP_LEFT
        x, u = (part[task.k :] for part in self.programme.unpack(warm_start["x0"]))
        if converged:
            cost = self.problem.cost(_as_run(x, u, task.xi[task.k :])).item()
        else:
            x, u, cost = np.nan * x, np.nan * u, np.nan
        return Plan(x, u, cost, converged, status, stats["iter_count"], warm_start, task, self, price)


def _parameters(task: Task, price: float) -> Vector:
    return np.append(task.xi, [task.cost_weight, price])


def _as_run(*parts: Vector) -> Trajectory:
    return Trajectory(*(torch.from_numpy(part[None]) for part in parts))


def _build(nlp: dict[str, Any], options: dict[str, Any]) -> tuple[casadi.Function, casadi.Function]:
    cold = casadi.nlpsol("cold", "ipopt", nlp, _QUIET | {"ipopt": _COLD | options})
    shared: dict[str, Any] = {
        option: cold.get_function(name) for option, name in _DERIVATIVES.items() if cold.has_function(name)
    }
    shared["ipopt"] = _COLD | _WARM | options
    return cold, casadi.nlpsol("warm", "ipopt", nlp, _QUIET | shared)
