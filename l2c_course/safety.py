"""A predictive safety filter: an input is applied only if a plan that keeps every hard constraint follows it."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _checks, _judging, _scales, maths
from ._calling import call
from .closed_loop import Controller, Law, NoInput, ask, simulate
from .maths import Array
from .mpc import MPC, Plan, SolverError
from .problem import Constraint, Problem, Scenarios, Trajectory

# Staying near the proposal outweighs the problem's own cost by this factor. That cost only picks the later inputs.
_LOYALTY = 1e4
_GLANCE = 10  # steps. Once the filter has had to step in, a violation usually shows so soon.
_FORECAST_ROUND_OFF = 1e-5  # A forecast in single precision drifts by less than this share over a run.


class SafetyFilter(Controller):
    """`controller`, changed as little as it takes to keep the hard constraints to the end of the horizon.

    If the first call of a run succeeds, and the model is exact, no hard constraint is broken in that run, up to
    round-off. If no safe plan is found, the call raises `SolverError`. An xi that moves the plant or a hard
    constraint must follow the problem's `forecast`: one that does not is refused.

    Args:
        problem: the model and its constraints.
        controller: any function (x, xi, k) -> u without memory: it is also asked about predicted states.
        margin: how far the solver stays inside each inequality, as a share of the spread of the constraint's values.
        exact_forecast: False accepts an xi that leaves its forecast. Nothing is guaranteed then.

    Attributes:
        backup: for each row of the last call, the inputs (batch, steps left, nu) that showed it to be safe.
        solves: how many times the solver has been needed.
    """

    problem: Problem

    def __init__(
        self, problem: Problem, controller: Law, *, margin: float = 1e-4, exact_forecast: bool = True
    ) -> None:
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
        self._bounds = problem.bounds()
        loyalty = _LOYALTY * _scales.typical_cost(problem, typical)
        self._solver = MPC(_nearest_input_problem(problem, self._margins, loyalty), starts=1)
        self._plans: dict[int, Plan] = {}
        self._exact_forecast, self._awaited = exact_forecast, Scenarios(typical.x[:0, 0], typical.xi[:0, 0])
        if problem.sample(1).xi.ndim == 3:
            expected = problem.expected(typical.xi[:, 0], problem.horizon)
            self._check_forecast(typical.x[:, :-1], typical.u, typical.xi[:, 1:], expected[:, 1:])

    @torch.no_grad()
    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        if self._follows_on(len(x), k) and (same_run := torch.isclose(x, self._awaited.x0).all(1)).any():
            parts = x, self.backup[:, 1], xi, self._awaited.xi
            self._check_forecast(*(part[same_run, None] for part in parts))
        xis = self.problem.expected(xi, self.problem.horizon - k)
        try:
            backup = self.backup[:, 1:] if self._goes_as_planned(x, xi, k) else self._safe_plans(x, xis, k)
        except NoInput as error:
            kept = [row for row in range(len(x)) if row not in error.rows]
            if self._follows_on(len(x), k) and error.batch == len(x):
                self.backup, self._awaited = self.backup[kept], self._awaited.select(kept)
            self._plans = {new: self._plans[row] for new, row in enumerate(kept) if row in self._plans}
            raise
        self.backup, self._awaited = backup, Scenarios(self.problem.step(x, backup[:, 0], xi), xis[:, 1])
        return backup[:, 0].clone()

    def _follows_on(self, batch: int, k: int) -> bool:
        return self.backup.shape[:2] == (batch, self.problem.horizon - k + 1)

    def _goes_as_planned(self, x: Tensor, xi: Tensor, k: int) -> bool:
        """Whether state, xi and proposal are just those of the last plan, whose rest is then known to be safe."""
        is_awaited = self._follows_on(len(x), k) and all(map(torch.equal, (x, xi), self._awaited))
        return is_awaited and torch.equal(self._propose(x, xi, k), self.backup[:, 1])

    def _check_forecast(self, x: Tensor, u: Tensor, xi: Tensor, expected: Tensor) -> None:
        """Refuse an xi (batch, time, nxi) that differs from the expected one in a way that bears on safety."""
        blur = _FORECAST_ROUND_OFF * torch.maximum(xi.abs(), expected.abs()).amax((0, 1))
        if not self._exact_forecast or ((xi - expected).abs() <= blur).all():
            return
        effects = []
        for parameters in (expected, xi.where((xi - expected).abs() > blur, expected)):
            effects.append([self.problem.step(*(part.flatten(0, 1) for part in (x, u, parameters)))])
            for each in self._margins:
                effects[-1].append(call(each.function, *([x, u] if each.on == "steps" else [x]), parameters))
        if not all(
            torch.allclose(a, b, rtol=0, atol=0, equal_nan=True) for a, b in zip(*effects, strict=True)
        ):
            raise ValueError(
                "xi does not follow the problem's forecast (by default, that it stays as it is), and it moves the "
                "plant or a hard constraint. The filter cannot keep such a run safe. Give the problem a `forecast` "
                "that xi follows, or pass exact_forecast=False to filter with no guarantee."
            )

    def _own_plans(self, x: Tensor, xis: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The controller's inputs to the end of the horizon, and the rows in which they are safe."""

        def run(xis: Tensor) -> Trajectory:
            return simulate(self.problem.step, lambda x, xi, j: self._propose(x, xi, k + j), x, xis)

        steps = self.problem.horizon - k
        if self._plans and steps > 2 * _GLANCE:
            start = run(xis[:, : _GLANCE + 1])
            broken = _judging.broken(self.problem, start, {})
            on_the_way = [broken[each.name] for each in self._margins if each.on != "end"]
            if on_the_way and (is_lost := torch.stack(on_the_way).any(0)).all():
                return torch.nn.functional.pad(start.u, (0, 0, 0, steps - _GLANCE)), ~is_lost
        own = run(xis)
        return own.u, self._safe(own)

    def _safe_plans(self, x: Tensor, xis: Tensor, k: int) -> Tensor:
        """The controller's own inputs where they are safe, and others elsewhere."""
        (plans, is_safe), failures = self._own_plans(x, xis, k), {}
        for row in (~is_safe).nonzero()[:, 0].tolist():
            state, xi = x[row], xis[row, 0]
            # No plan is taken on trust, not even the solver's: each is simulated from the present state.
            for inputs in self._other_plans(row, len(x), state, xi, plans[row, 0], k):
                if self._safe(self._replay(inputs, state, xis[row]), reaches_equalities=True):
                    plans[row] = inputs
                    break
            else:
                failures[row] = f"x = {state.tolist()} and xi = {xi.tolist()}: {self._cause}"
        if failures:
            row, reason = next(iter(failures.items()))
            message = f"No safe plan was found for row {row} at step {k}, with {reason}"
            raise SolverError(message, list(failures), len(plans))
        return plans

    def _propose(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        # A prediction that diverges is unsafe, which is no reason for the controller to raise an error.
        u = ask(self.problem, self.controller, x.nan_to_num(0, 0, 0), xi, k)
        return u.nan_to_num().clamp(*self._bounds)

    def _replay(self, inputs: Tensor, x: Tensor, xis: Tensor) -> Trajectory:
        return simulate(self.problem.step, lambda x, xi, j: inputs[None, j], x[None], xis[None])

    def _safe(self, run: Trajectory, reaches_equalities: bool = False) -> Tensor:
        """A solver's plan may miss an equality by the margin, since the later calls correct its round-off."""
        loose = {
            each.name: margin
            for each, margin in self._margins.items()
            if each.equality and reaches_equalities
        }
        broken = _judging.broken(self.problem, run, loose)
        return ~torch.stack([broken[each.name] for each in self._margins]).any(0) & run.x.isfinite().all(
            (1, 2)
        )

    def _other_plans(
        self, row: int, batch: int, x: Tensor, xi: Tensor, proposal: Tensor, k: int
    ) -> Iterator[Tensor]:
        # A scenario on the edge of feasibility has no room for the whole margin.
        for share in (1, 0.1, 0.01, 0):
            self.solves += 1
            parameters = torch.cat([xi, proposal, x.new_tensor([1, share])])
            plan = self._solver.plan(x, parameters, k, self._plans.pop(row, None))
            self._cause = self._solver.cause(plan)
            if plan.converged:
                self._plans[row], self._cause = (
                    plan,
                    "the solver's plan breaks a constraint when it is simulated.",
                )
                yield x.new_tensor(plan.u).clamp(*self._bounds)
            if share == 1 and self._follows_on(batch, k):
                yield self.backup[row, 1:]


def _nearest_input_problem(problem: Problem, margins: dict[Constraint, Tensor], loyalty: float) -> Problem:
    """The problem with tightened inequalities, and a pull on the first input towards a proposal.

    Appended to xi are the proposal, a switch for the pull, which the forecast turns off, and a factor on the margins.
    """
    n, widths = problem.nxi, np.diff(_scales.input_range(problem), axis=0)[0]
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
    nearest = Problem(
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
    _scales.share_input_range(problem, nearest)
    return nearest
