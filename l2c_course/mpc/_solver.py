"""One local solve of a problem's programme by IPOPT."""

from threading import Lock
from typing import Any

import casadi
import numpy as np

from .. import stopping
from ..problem import Problem
from ._plans import Plan, Task, Vector, as_run
from ._transcription import Programme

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


class Solver:
    def __init__(self, problem: Problem, programme: Programme, options: dict[str, Any]) -> None:
        self.problem, self.programme = problem, programme
        options = _LIFTED | options if programme.is_lifted else options
        self._cold, self._warm = stopping.in_background(lambda: _build(programme.nlp, options))

    def go_on(self, previous: Plan, task: Task, shift: bool) -> Plan:
        """Solve from the plan for a nearly equal task, with its multipliers. `shift` moves it one step on."""
        start, variables, rows = previous.warm_start, self.programme.w_successor, self.programme.g_successor
        if shift:
            start = {name: values[rows if name == "lam_g0" else variables] for name, values in start.items()}
        return self._run(self._warm, start, task._replace(clearance=previous.task.clearance), previous.price)

    def solve(self, x: Vector, u: Vector, task: Task) -> Plan:
        """From a guess of the states (N + 1, nx) and the inputs (N, nu)."""
        return self.cold(self.programme.pack(x, u), task)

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
            cost = self.problem.cost(as_run(x, u, task)).item()
        else:
            x, u, cost = np.nan * x, np.nan * u, np.nan
        return Plan(x, u, cost, converged, status, stats["iter_count"], task, self, warm_start, price)


def _parameters(task: Task, price: float) -> Vector:
    return np.append(task.xi, [task.cost_weight, price])


def _build(nlp: dict[str, Any], options: dict[str, Any]) -> tuple[casadi.Function, casadi.Function]:
    cold = casadi.nlpsol("cold", "ipopt", nlp, _QUIET | {"ipopt": _COLD | options})
    shared: dict[str, Any] = {
        option: cold.get_function(name) for option, name in _DERIVATIVES.items() if cold.has_function(name)
    }
    shared["ipopt"] = _COLD | _WARM | options
    return cold, casadi.nlpsol("warm", "ipopt", nlp, _QUIET | shared)
