"""What `evaluate` and `certify` share: runs that may fail one by one, and what counts as a broken constraint."""

import math
from collections.abc import Mapping
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _checks
from .closed_loop import Controller, Law, NoInput, ask, simulate
from .problem import ControlProblem, Scenarios, Trajectory

Tolerance = float | Mapping[str, Any] | None

# A signal is taken to be exact up to this share of how far it has moved, which allows for a solver's accuracy,
_SHARE_OF_MOVEMENT = 1e-6
# and up to so many units in the last place.
_ROUNDINGS = 4
_NUDGES = 8


class Outcome(NamedTuple):
    """The runs; for each, whether it diverged or got no input; and the controller's time for so many actions."""

    run: Trajectory
    diverged: Tensor
    unanswered: Tensor
    seconds: float
    actions: int


def play(problem: ControlProblem, controller: Law, scenarios: Scenarios, steps: int) -> Outcome:
    """As `rollout`, but one run's failure does not end the others. What follows a failure has no meaning."""
    _checks.fits_in_memory("One run", steps * (problem.nx + problem.nu), "Use fewer steps.")
    if isinstance(controller, Controller):
        controller.checked_step(steps - 1)
    x0, seconds, actions = scenarios.x0, 0.0, 0
    diverged, unanswered = (x0.new_zeros(len(x0), dtype=torch.bool) for _ in range(2))
    idle = x0.new_zeros(len(x0), problem.nu).clamp(*problem.bounds())

    def answers(x: Tensor, xi: Tensor, k: int, rows: Tensor) -> Tensor:
        try:
            if len(rows) == len(x):
                return ask(problem, controller, x, xi, k)
            return (
                idle.index_put((rows,), ask(problem, controller, x[rows], xi[rows], k)) if len(rows) else idle
            )
        except NoInput as error:
            if len(rows) == 1 or (error.batch == len(rows) and error.rows):
                unanswered[rows[error.rows] if len(rows) > 1 else rows] = True
                return answers(x, xi, k, rows[~unanswered[rows]])
        # The error does not say which rows failed, so each is asked alone.
        return idle.index_put((rows,), torch.cat([answers(x, xi, k, row)[row] for row in rows[:, None]]))

    def law(x: Tensor, xi: Tensor, k: int) -> Tensor:
        nonlocal seconds, actions
        rows, began = (~unanswered).nonzero()[:, 0], perf_counter()
        u = answers(x, xi, k, rows)
        if x.is_cuda:
            torch.cuda.synchronize()
        seconds, actions = seconds + perf_counter() - began, actions + len(rows)
        return u

    def step(x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        following = problem.step(x, u, xi)
        diverged.logical_or_(~unanswered & ~(following.isfinite().all(1) & u.isfinite().all(1)))
        return following.where(~(diverged | unanswered)[:, None], x0)

    run = simulate(step, law, x0, problem.along(scenarios.xi, steps))
    return Outcome(run, diverged, unanswered & ~diverged, seconds, actions)


def tolerances(problem: ControlProblem, tolerance: Tolerance) -> dict[str, Any]:
    """The tolerance of each constraint that was given one."""
    names = [*(constraint.name for constraint in problem.constraints), "input bounds"]
    given = {} if tolerance is None else tolerance
    given = given if isinstance(given, Mapping) else dict.fromkeys(names, given)
    for name, value in given.items():
        if name not in names:
            raise ValueError(f"tolerance names {name!r}, and the constraints are {names}.")
        if not isinstance(value, Real):
            raise TypeError(
                f"tolerance must be a number, or a dict of one for each constraint; found {value!r}."
            )
        if not 0 <= float(value) < math.inf:
            raise ValueError(f"tolerance must be finite and not negative, found {value!r}.")
    return dict(given)


def broken(problem: ControlProblem, run: Trajectory, allowed: dict[str, Any]) -> dict[str, Tensor]:
    """For each constraint, which runs break it: by more than `allowed` gives it, or else by more than round-off."""
    amounts = problem.violations(run)
    verdicts = {name: ~(amount <= allowed.get(name, 0)).all((1, 2)) for name, amount in amounts.items()}
    doubtful = [name for name in verdicts if name not in allowed and verdicts[name].any()]
    if doubtful:
        rows = torch.stack([verdicts[name] for name in doubtful]).any(0)
        noise = _round_off(problem, Trajectory(*(part[rows] for part in run)))
        for name in doubtful:
            verdicts[name][rows] = ~(amounts[name][rows] <= noise[name]).all((1, 2))
    return verdicts


def _round_off(problem: ControlProblem, run: Trajectory) -> dict[str, Tensor]:
    """How much each violation changes when states and inputs are nudged by their own round-off.

    This is in the constraint's own units, and it is not enlarged by values that the constraint takes elsewhere.
    """
    blurs = []
    for signal in (run.x, run.u):
        moved = (signal - signal[:, :1]).abs().cummax(1).values
        blurs.append(_SHARE_OF_MOVEMENT * moved + _ROUNDINGS * torch.finfo(signal.dtype).eps * signal.abs())
    amounts, signs = problem.violations(run), torch.Generator().manual_seed(0)
    noise = {name: torch.zeros_like(amount) for name, amount in amounts.items()}
    for _ in range(_NUDGES // 2):
        dx, du = (blur * torch.randn(blur.shape[-1], generator=signs).sign().to(blur) for blur in blurs)
        for nudged in (run._replace(x=run.x + dx, u=run.u + du), run._replace(x=run.x - dx, u=run.u - du)):
            for name, amount in problem.violations(nudged).items():
                noise[name] = noise[name].maximum((amount - amounts[name]).abs().nan_to_num(0, 0))
    return noise
