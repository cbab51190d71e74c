"""The controller: first guesses, warm starts, and what a failed solve means."""

from dataclasses import dataclass, field
from typing import Any

import casadi
import numpy as np
import torch
from torch import Tensor

from .. import _checks, stopping
from ..closed_loop import Controller
from ..problem import ControlProblem, Problem, Trajectory
from ._transcription import Programme, Vector

# CasADi's check of the inputs would print that the last steps have more equalities than inputs.
_QUIET = dict.fromkeys(["print_time", "show_eval_warnings", "calc_lam_p", "inputs_check"], False)
_COLD = {"print_level": 0, "sb": "yes", "tol": 1e-7, "max_iter": 300, "honor_original_bounds": "yes"}
# An interior-point method discards a good guess, unless its barrier starts small and it may stay near the bounds.
_WARM = {"warm_start_init_point": "yes", "mu_init": 1e-8, "max_iter": 50} | {
    f"warm_start_{name}": 1e-9
    for name in ("bound_push", "bound_frac", "slack_bound_push", "slack_bound_frac", "mult_bound_push")
}


class SolverError(RuntimeError):
    """IPOPT found no solution, so there is no input to apply."""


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


class MPC(Controller):
    """At each call, optimise the inputs up to the end of the horizon, and return the first.

    Args:
        problem: the statement that DPC trains on.
        receding: look the whole horizon ahead at every call, and ignore k, for open-ended running.
        starts: how many guesses a solve from scratch tries. IPOPT finds local optima; the best one is kept.
            With more than one, it also tries the other side of the constraints that this plan touches.
        options: IPOPT options that replace the defaults.
    """

    problem: Problem

    @stopping.honoured()
    def __init__(
        self,
        problem: ControlProblem,
        *,
        receding: bool = False,
        starts: int = 3,
        options: dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(problem, Problem):
            raise TypeError(
                f"MPC needs a Problem written with l2c_course.maths; {type(problem).__name__} is not one."
            )
        self.problem, self.stationary, self.starts = problem, receding, _checks.whole_number("starts", starts)
        try:
            self._programme = Programme(problem)
        except (TypeError, AttributeError, RuntimeError) as error:
            raise TypeError(
                f"MPC cannot follow this problem's functions ({error}). They must be written with "
                "l2c_course.maths: a torch-only model can be trained on, but not handed to CasADi."
            ) from error
        settings: list[Any] = [_QUIET | {"ipopt": base | (options or {})} for base in (_COLD, _COLD | _WARM)]
        self._cold, self._warm = (casadi.nlpsol("mpc", "ipopt", self._programme.nlp, s) for s in settings)
        self._last_plans: list[Plan] = []

    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        follows_on = len(self._last_plans) == len(x)
        plans = []
        for row, (state, parameters) in enumerate(zip(_numbers(x), _numbers(xi), strict=True)):
            plan = self._plan(state, parameters, k, self._last_plans[row] if follows_on else None)
            if not plan.converged:
                raise SolverError(
                    f"MPC failed for row {row} at step {k}, with x = {state} and xi = {parameters}. IPOPT reports "
                    f"{plan.status}. MPC.plan and MPC.feasible flag such scenarios without raising."
                )
            plans.append(plan)
        self._last_plans = plans
        return torch.as_tensor(np.array([plan.u[0] for plan in plans])).to(x)

    def plan(self, x: Any, xi: Any = None, k: int = 0, previous: Plan | None = None) -> Plan:
        """Solve for one state, warm-started from the `previous` step's plan if given. Check `.converged`."""
        states, parameters = self.problem.to(torch.float64).scenarios(x, xi)
        if len(states) != 1 or parameters.ndim != 2:
            raise ValueError("plan takes one state, and xi at one step.")
        return self._plan(_numbers(states)[0], _numbers(parameters)[0], self.checked_step(k), previous)

    @stopping.honoured()
    def feasible(self, x0: Any, xi: Any = None) -> Tensor:
        """For each scenario, whether IPOPT finds inputs that keep every hard constraint."""
        x0, xi = self.problem.scenarios(x0, xi)
        xi = xi if xi.ndim == 2 else xi[:, 0]
        return torch.tensor([self.plan(*scenario).converged for scenario in zip(x0, xi, strict=True)])

    def _plan(self, x: Vector, xi: Vector, k: int, previous: Plan | None) -> Plan:
        expected = self.problem.expected(torch.from_numpy(xi)[None], self.problem.horizon - k)[0].numpy()
        path = np.concatenate([np.tile(xi, (k, 1)), expected])
        if previous and self._continues(previous, x, k):
            plan = self._solve(self._warm, self._shifted(previous.warm_start), x, path, k)
            if plan.converged:
                return plan
        plans: list[Plan] = []
        for attempt in range(self.starts + 2):
            if attempt < self.starts or not any(plan.converged for plan in plans):
                plans.append(self._solve(self._cold, {"x0": self._guess(attempt, x)}, x, path, k))
        best = min((plan for plan in plans if plan.converged), key=lambda plan: plan.cost, default=plans[0])
        return self._or_other_side(best, x, path, k) if best.converged and self.starts > 1 else best

    def _or_other_side(self, plan: Plan, x: Vector, path: Vector, k: int) -> Plan:
        """A plan that a constraint has pushed aside may be cheaper on that constraint's other side.

        Its mirror image in the plan that ignores the hard inequalities is a guess that passes there.
        """
        if not (np.abs(plan.warm_start["lam_g0"][self._programme.is_wall]) > 1e-6).any():
            return plan
        found = plan.warm_start["x0"]
        free = self._solve(self._cold, {"x0": found}, x, path, k, walls=False).warm_start["x0"]
        other = self._solve(self._cold, {"x0": 2 * free - found}, x, path, k)
        return other if other.converged and other.cost < plan.cost else plan

    def _continues(self, previous: Plan, x: Vector, k: int) -> bool:
        """Whether a plan led to about here. Starting from any other could end in a poor local optimum."""
        in_turn = self.stationary or len(previous.u) == self.problem.horizon - k + 1
        return in_turn and bool(np.all(np.abs(x - previous.x[1]) < 0.25 * self._programme.x_scale))

    def _shifted(self, start: dict[str, Vector]) -> dict[str, Vector]:
        if not self.stationary:
            return start
        variables, rows = self._programme.w_successor, self._programme.g_successor
        return {name: values[rows if name == "lam_g0" else variables] for name, values in start.items()}

    def _guess(self, attempt: int, x: Vector) -> Vector:
        """First the state held under mid-range inputs. Then detours from it, in opposite pairs."""
        N, nx, nu = self._programme.shape
        rng = np.random.default_rng((attempt + 1) // 2)
        size = (-1) ** attempt * min(attempt, 1)
        detour = size * np.sin(np.linspace(0, np.pi, N + 1))[:, None] * rng.uniform(-1, 1, nx)
        u = self._programme.u_centre + size * self._programme.u_scale * rng.uniform(-1, 1, nu)
        return self._programme.pack(x + self._programme.x_scale * detour, np.tile(u, (N, 1)))

    @stopping.honoured()
    def _solve(
        self,
        solver: casadi.Function,
        start: dict[str, Vector],
        x: Vector,
        xi: Vector,
        k: int,
        walls: bool = True,
    ) -> Plan:
        found = solver(p=xi.ravel(), **start, **self._programme.bounds(start["x0"], x, k, walls))
        stats = solver.stats()
        warm_start = {f"{name}0": found[name].full().ravel() for name in ("x", "lam_x", "lam_g")}
        states, inputs = self._programme.unpack(
            warm_start["x0"] if stats["success"] else np.nan * warm_start["x0"]
        )
        run = Trajectory(*(torch.from_numpy(part[None, k:]) for part in (states, inputs, xi)))
        return Plan(
            states[k:],
            inputs[k:],
            self.problem.cost(run).item(),
            stats["success"],
            stats["return_status"],
            stats["iter_count"],
            warm_start,
        )


def _numbers(tensor: Tensor) -> Vector:
    return tensor.detach().cpu().double().numpy()
