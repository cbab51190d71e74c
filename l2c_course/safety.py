"""A predictive safety filter: an input is applied only if a plan that keeps every hard constraint follows it."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _checks, _scales, maths
from .closed_loop import Controller, Law, ask, simulate
from .maths import Array
from .mpc import MPC, Plan, SolverError
from .problem import Constraint, Problem, Trajectory

# Staying near the proposal outweighs the problem's own cost by this factor. That cost only picks the later inputs.
_LOYALTY = 1e4


class SafetyFilter(Controller):
    """`controller`, changed as little as it takes to keep the hard constraints to the end of the horizon.

    If the first call of a run succeeds, and model and forecast are exact, no hard constraint is broken in that
    run, up to round-off. If no safe plan is found, the call raises `SolverError`.

    Args:
        problem: the model and its constraints.
        controller: any function (x, xi, k) -> u without memory: it is also asked about predicted states.
        margin: how far the solver stays inside each inequality, and how far a plan may miss an equality,
            as a share of the spread of the constraint's values.

    Attributes:
        backup: for each row of the last call, the inputs (batch, steps left, nu) that showed it to be safe.
        solves: how many times the solver has been needed.
    """

    problem: Problem

    def __init__(self, problem: Problem, controller: Law, *, margin: float = 1e-4) -> None:
        if not isinstance(problem, Problem):
            raise TypeError(f"Expected a Problem, found {type(problem).__name__}.")
        if not callable(controller):
            raise TypeError(f"controller must be a function (x, xi, k) -> u, found {controller!r}.")
        typical, margin = _scales.typical_run(problem), _checks.positive("margin", margin)
        sizes = _scales.constraint_sizes(problem, typical, hard_only=True)
        self._margins = {each: margin * size for each, size in sizes.items()}
        if not self._margins:
            raise ValueError(
                "This problem has no hard constraint to enforce: a constraint with a price is soft."
            )
        self.problem, self.controller, self.stationary = problem, controller, False
        self.backup, self.solves = typical.u[:0], 0
        self._bounds = problem.tensor("input_bounds", problem.input_bounds, 2).T
        loyalty = _LOYALTY * _scales.typical_cost(problem, typical)
        self._solver = MPC(_nearest_input_problem(problem, self._margins, loyalty), starts=1)
        self._plans: dict[int, Plan] = {}

    @torch.no_grad()
    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        xis = self.problem.expected(xi, self.problem.horizon - k)
        own = simulate(self.problem.step, lambda x, xi, j: self._propose(x, xi, k + j), x, xis)
        backup = own.u.clone()
        for row in (~self._safe(own)).nonzero()[:, 0].tolist():
            # No plan is taken on trust, not even the solver's: each is simulated from the present state.
            for inputs, round_off in self._other_plans(row, x[row], xi[row], own.u[row, 0], k):
                if self._safe(self._replay(inputs, x[row], xis[row]), round_off):
                    backup[row] = inputs
                    break
            else:
                raise SolverError(
                    f"No safe plan was found for row {row} at step {k}, with x = {x[row].tolist()} and xi = "
                    f"{xi[row].tolist()}. The scenario is infeasible, or the plant has left its model."
                )
        self.backup = backup
        return backup[:, 0].clone()

    def _propose(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        # A prediction that diverges is unsafe, which is no reason for the controller to raise an error.
        u = ask(self.problem, self.controller, x.nan_to_num(0, 0, 0), xi, k)
        return u.nan_to_num().clamp(*self._bounds)

    def _replay(self, inputs: Tensor, x: Tensor, xis: Tensor) -> Trajectory:
        return simulate(self.problem.step, lambda x, xi, j: inputs[None, j], x[None], xis[None])

    def _safe(self, run: Trajectory, round_off: float = 0.0) -> Tensor:
        kept = [
            (each.violation(run) <= (each.equality + round_off) * margin).all((1, 2))
            for each, margin in self._margins.items()
        ]
        return torch.stack(kept).all(0) & run.x.isfinite().all((1, 2))

    def _other_plans(
        self, row: int, x: Tensor, xi: Tensor, proposal: Tensor, k: int
    ) -> Iterator[tuple[Tensor, float]]:
        """Plans to try in turn, each with the share of the margin by which round-off may have spoilt it."""
        # A scenario on the edge of feasibility has no room for the whole margin.
        for share in (1, 0.1, 0.01):
            self.solves += 1
            parameters = torch.cat([xi, proposal, x.new_tensor([1, share])])
            plan = self._solver.plan(x, parameters, k, self._plans.pop(row, None))
            if plan.converged:
                self._plans[row] = plan
                yield x.new_tensor(plan.u).clamp(*self._bounds), 0.0
            if share == 1 and row < len(self.backup) and self.backup.shape[1] == self.problem.horizon - k + 1:
                yield self.backup[row, 1:], 0.1


def _nearest_input_problem(problem: Problem, margins: dict[Constraint, Tensor], loyalty: float) -> Problem:
    """The problem with tightened inequalities, and a pull on the first input towards a proposal.

    Appended to xi are the proposal, a switch for the pull, which the forecast turns off, and a factor on the margins.
    """
    n, widths = problem.nxi, np.diff(problem.input_bounds)[:, 0]
    weights = loyalty / np.where(widths > 0, widths, 1) ** 2

    def unaware(function: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *arguments: function(*arguments[:-1], arguments[-1][..., :n])

    def stage_cost(x: Array, u: Array, xi: Array) -> Array:
        pull = (maths.constant(weights, like=u) * (u - xi[..., n:-2]) ** 2).sum(-1)
        return problem.stage_cost(x, u, xi[..., :n]) + xi[..., -2] * pull

    def tightened(constraint: Constraint) -> Constraint:
        function = unaware(constraint.function)
        if constraint.equality or constraint not in margins:
            return dataclasses.replace(constraint, function=function)

        def with_margin(*arguments: Array) -> Array:
            value, xi = function(*arguments), arguments[-1]
            value = value if value.ndim == xi.ndim else value[..., None]
            return value + xi[..., -1:] * maths.constant(margins[constraint].tolist(), like=xi)

        return dataclasses.replace(constraint, function=with_margin)

    def distribution(count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        x0, xi = problem.sample(count, rng)
        return x0, torch.nn.functional.pad(xi, (0, problem.nu + 2))

    forecast = unaware(problem.forecast or (lambda xi: xi))
    return Problem(
        dynamics=unaware(problem.dynamics),
        stage_cost=stage_cost,
        terminal_cost=problem.terminal_cost and unaware(problem.terminal_cost),
        constraints=tuple(map(tightened, problem.constraints)),
        forecast=lambda xi: maths.concat(forecast(xi), 0 * xi[..., n:-1], xi[..., -1:]),
        distribution=distribution,
        horizon=problem.horizon,
        input_bounds=problem.input_bounds,
        dtype=problem.dtype,
        device=problem.device,
    )
