"""The controller: first guesses, warm starts, and what a failed solve means."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _checks, _judging, _scales, stopping
from ..closed_loop import Controller, NoInput
from ..problem import ControlProblem, Problem
from . import _single_shooting
from ._guesses import Guesses
from ._plans import Plan, Task, Vector, as_run
from ._single_shooting import SingleShooting
from ._solver import INFEASIBLE, Solver
from ._transcription import Programme

# Lifting adds variables for each corner. With more than this in a step, as in a PDE, it is tried only second.
_FEW_CORNERS = 32
# IPOPT may cross an inequality by 1e-8 of its spread, and by its tolerance. That can be all of a small obstacle.
_CLEARANCE = 2e-7
_SAME_COST = 1e-5  # Plans whose costs differ by less than this share of a typical cost are one optimum.
_MOST_OPTIMA = 3  # Beyond so many different optima, the number of guesses grows no further.


class SolverError(NoInput):
    """IPOPT found no solution, so there is no input to apply."""


class MPC(Controller):
    """At each call, optimise the inputs up to the end of the horizon, and return the first.

    Args:
        problem: the statement that DPC trains on.
        receding: look the whole horizon ahead at every call, and ignore k, for open-ended running.
        starts: how many guesses a solve from scratch tries. IPOPT finds local optima; the best one is kept.
            If they end in two optima, it tries four times as many, and if in more, nine times.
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
        typical = _scales.typical_run(problem)
        self._exact, self._options = problem.to("cpu", torch.float64), options or {}
        self._ipopt: dict[bool, Solver] = {}
        is_dense = not options and _single_shooting.suits(problem)
        self._shooting = SingleShooting(self._exact) if is_dense else None
        next(self._solvers())  # What cannot be solved is refused now.
        self._spread = _scales.centre_and_spread(typical.x)[1].numpy()
        self._hard = [each.name for each in problem.constraints if each.price is None]
        self._guesses = Guesses(self._exact)
        self._same_cost = _SAME_COST * _scales.typical_cost(problem, typical)
        self._last_plans: list[Plan] = []

    @stopping.honoured()
    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        earlier = self._last_plans if len(self._last_plans) == len(x) else [None] * len(x)
        tasks = self._tasks(x, xi, k)
        plans = [self._plan(task, previous) for task, previous in zip(tasks, earlier, strict=True)]
        self._last_plans = [plan for plan in plans if plan.converged]
        if failed := [row for row, plan in enumerate(plans) if not plan.converged]:
            row = failed[0]
            raise SolverError(
                f"MPC failed for row {row} at step {k}, with x = {tasks[row].x} and xi = {tasks[row].xi[k]}: "
                f"{self.cause(plans[row])} MPC.plan and MPC.feasible flag such scenarios without raising.",
                failed,
                len(x),
            )
        return x.new_tensor(np.array([plan.u[0] for plan in plans]))

    def plan(self, x: Any, xi: Any = None, k: int = 0, previous: Plan | None = None) -> Plan:
        """Solve for one state, warm-started from the `previous` step's plan if given. Check `.converged`."""
        states, parameters = self._exact.scenarios(x, xi)
        if len(states) != 1 or parameters.ndim != 2:
            raise ValueError("plan takes one state, and xi at one step.")
        return self._plan(self._tasks(states, parameters, self.checked_step(k))[0], previous)

    @stopping.honoured()
    def feasible(self, x0: Any, xi: Any = None) -> Tensor:
        """For each scenario, whether some inputs keep every hard constraint. An xi that varies is known in advance.

        False means that IPOPT ended at a least violation above zero from every guess, which is a proof if the
        problem is convex. If it fails in any other way, nothing is known, and this raises `SolverError`.
        """
        problem = self._exact
        x0, xi = problem.scenarios(x0, xi)
        paths = problem.expected(xi, problem.horizon) if xi.ndim == 2 else problem.along(xi, problem.horizon)
        verdicts = torch.ones(len(x0), dtype=torch.bool)
        for row in range(len(x0)) if self._hard else ():
            plan = self._from_scratch(
                Task(_numbers(x0[row]), _numbers(paths[row]), 0, cost_weight=0.0), starts=1
            )
            if not plan.converged and plan.status != INFEASIBLE:
                raise SolverError(f"It is not known whether row {row} is feasible: {self.cause(plan)}")
            verdicts[row] = plan.converged
        return verdicts

    def cause(self, plan: Plan) -> str:
        """Why a plan has not converged, in words."""
        if plan.status == INFEASIBLE and self._hard:
            return f"no inputs were found that keep the hard constraints ({plan.status})."
        return f"the solver failed ({plan.status}), which says nothing about whether a solution exists."

    def _tasks(self, x: Tensor, xi: Tensor, k: int) -> list[Task]:
        xi = xi.detach().cpu().double()
        expected = self._exact.expected(xi, self.problem.horizon - k)
        paths = _numbers(torch.cat([xi[:, None].expand(-1, k, -1), expected], 1))
        return [Task(state, path, k) for state, path in zip(_numbers(x), paths, strict=True)]

    @cached_property
    def _programme(self) -> Programme:
        try:
            return Programme(self.problem)
        except (TypeError, AttributeError, RuntimeError) as error:
            raise TypeError(
                f"MPC cannot follow this problem's functions ({error}). They must be written with "
                "l2c_course.maths: a torch-only model can be trained on, but not handed to CasADi."
            ) from error

    def _solvers(self) -> Iterator[Solver | SingleShooting]:
        """In the order in which they are tried. Each is built when it is first needed."""
        if self._shooting:
            yield self._shooting
        corners = self._programme.corners
        for lift in [corners <= _FEW_CORNERS, corners > _FEW_CORNERS] if corners else [False]:
            if lift not in self._ipopt:
                programme = Programme(self.problem, lift=True) if lift else self._programme
                self._ipopt[lift] = Solver(self._exact, programme, self._options)
            yield self._ipopt[lift]

    def _plan(self, task: Task, previous: Plan | None) -> Plan:
        if previous and (plan := self._from_previous(previous, task)) and plan.converged:
            return plan
        plan = self._from_scratch(task, self.starts)
        if plan.converged and self.starts > 1 and self._hard:
            plan = _or_other_side(plan)
        if plan.converged and self._crosses(plan):
            clear = self._from_scratch(task._replace(clearance=_CLEARANCE), self.starts)
            plan = clear if clear.converged else plan
        return plan

    def _from_scratch(self, task: Task, starts: int) -> Plan:
        """The best plan from so many guesses. If they end in different optima, or none converges, it tries more."""
        plans: list[Plan] = []
        for solver in self._solvers():
            for tried, guess in enumerate(self._guesses(task, starts * _MOST_OPTIMA**2), 1):
                plans.append(solver.solve(*guess, task))
                costs = sorted(plan.cost for plan in plans if plan.converged)
                optima = 1 + (np.diff(costs) > self._same_cost).sum()
                if costs and tried >= starts * optima**2:
                    break
                if tried >= starts + 2 and not costs:
                    break
            if found := [plan for plan in plans if plan.converged]:
                return min(found, key=lambda plan: plan.cost)
        return next((plan for plan in plans if plan.status == INFEASIBLE), plans[0])

    def _crosses(self, plan: Plan) -> bool:
        walls = [each.name for each in self.problem.constraints if not (each.price or each.equality)]
        broken = _judging.broken(self._exact, as_run(plan.x, plan.u, plan.task), {}) if walls else {}
        return any(broken[name].item() for name in walls)

    def _from_previous(self, previous: Plan, task: Task) -> Plan | None:
        """Go on from a plan that led to about here. A start from any other could end in a poor local optimum."""
        earlier = previous.task
        if earlier.k == task.k and np.array_equal(earlier.x, task.x) and np.array_equal(earlier.xi, task.xi):
            return previous.solver.go_on(previous, task, shift=False)
        in_turn = self.stationary or earlier.k == task.k - 1
        if in_turn and np.all(np.abs(task.x - previous.x[1]) < 0.25 * self._spread):
            return previous.solver.go_on(previous, task, shift=self.stationary)
        return None


def _or_other_side(plan: Plan) -> Plan:
    """A plan that a constraint has pushed aside may be cheaper on that constraint's other side.

    Its mirror image in the plan that ignores the hard inequalities is a guess that passes there.
    """
    solver, found = plan.solver, plan.warm_start["x0"]
    if not (np.abs(plan.warm_start["lam_g0"][solver.programme.is_wall]) > 1e-6).any():
        return plan
    free = solver.cold(found, plan.task._replace(clearance=-np.inf)).warm_start["x0"]
    other = solver.cold(2 * free - found, plan.task)
    return other if other.converged and other.cost < plan.cost else plan


def _numbers(tensor: Tensor) -> Vector:
    return tensor.detach().cpu().double().numpy()
