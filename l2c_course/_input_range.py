"""The range in which each input is of any use. A bound may be infinite, or far beyond what good control needs.

It is found by simulation, in two steps. The best constant input gives the middle. The reach is the size of a short
pulse that moves the run by as much as the run varies anyway. The range ends at the bounds, or some reaches away.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .closed_loop import simulate
from .problem import Problem, Scenarios, Trajectory, random_stream

Vector = NDArray[np.float64]

_SCENARIOS = 8
_MOST_STEPS = 64  # A longer run shows nothing more about the size of an input.
_MOST_PASSES = 20  # Each pass at least halves the distance to the best constant input.
_LADDER = 2.0 ** np.arange(-36, 41)  # From 1e-11 to 1e12, so that no choice of units is missed.
REACHES = 8  # Good control also pushes and brakes hard, which takes several times the reach.
_NEAR_BOUND = 12  # reaches. A bound that lies just beyond the range makes a better end for it.


class _Outcome(NamedTuple):
    """States, costs and hard constraints' violations, as (candidate, scenario, ...); and the first one's floor."""

    x: Tensor
    cost: Tensor
    violations: list[Tensor]
    floor: float


class _Found(NamedTuple):
    rest: Vector
    low: Vector
    high: Vector


@torch.no_grad()
def _search(problem: Problem) -> _Found:
    if "_inputs" not in vars(problem):
        rest, reach = _rest_and_reach(problem, problem.sample(_SCENARIOS, random_stream(0, "scaling")))
        ends, bounds = np.array([rest - REACHES * reach, rest + REACHES * reach]), problem.input_bounds.T
        low, high = np.where(abs(bounds - rest) <= _NEAR_BOUND * reach, bounds, ends)
        size = np.maximum(1, abs(rest))  # for an input that has no bound, and does nothing
        low, high = np.where(low > -np.inf, low, rest - size), np.where(high < np.inf, high, rest + size)
        vars(problem)["_inputs"] = _Found(rest, low, high)
    return vars(problem)["_inputs"]


def input_range(problem: Problem) -> tuple[Vector, Vector]:
    """A finite (low, high) for each input: its own bounds, except where they are far too wide."""
    return _search(problem)[1:]


def best_constant_input(problem: Problem) -> Vector:
    return _search(problem).rest


def share_input_range(problem: Problem, variant: Problem) -> None:
    """Spare the search for a variant with the same plant."""
    vars(variant)["_inputs"] = _search(problem)


def cost_floor(problem: Problem, run: Trajectory) -> Tensor:
    """What a run would cost if each step were as cheap as the cheapest one seen: the cost's own zero."""
    floor = run.u.shape[1] * problem.stage(run.x[:, :-1], run.u, run.xi[:, :-1]).nan_to_num(math.inf).min()
    if problem.terminal_cost:
        floor = floor + problem.terminal(run.x[:, -1], run.xi[:, -1]).nan_to_num(math.inf).min()
    return floor


def _try(problem: Problem, scenarios: Scenarios, first: Vector, then: Vector) -> _Outcome:
    """Run each scenario under each row of `first` for a short pulse, and under `then` afterwards."""
    steps, count = min(problem.horizon, _MOST_STEPS), len(first)
    x0, xi = scenarios.x0.repeat(count, 1), problem.along(scenarios.xi, steps).repeat(count, 1, 1)
    pulse, hold = (
        x0.new_tensor(np.broadcast_to(u, first.shape)).repeat_interleave(_SCENARIOS, 0) for u in (first, then)
    )

    def step(x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        # A user's function need not cope with NaN, so a run that has diverged is not passed to it.
        finite = x.isfinite().all(-1, keepdim=True)
        return problem.step(x.where(finite, x0), u, xi).where(finite, math.nan)

    run = simulate(step, lambda x, xi, k: pulse if k * k < steps else hold, x0, xi)
    finite = run.x.isfinite().all(-1, keepdim=True)
    tamed = run._replace(x=run.x.where(finite, x0[:, None]))
    cost = problem.cost(tamed).where(finite.all(1)[:, 0], math.nan)
    violations = [each.violation(tamed) for each in problem.constraints if not each.price]
    x, cost, *violations = (
        part.cpu().double().unflatten(0, (count, -1)) for part in (run.x, cost, *violations)
    )
    return _Outcome(
        x, cost, violations, cost_floor(problem, Trajectory(*(p[:_SCENARIOS] for p in tamed))).item()
    )


def _best(problem: Problem, scenarios: Scenarios, inputs: Vector) -> Vector:
    """The row that, held constant, diverges least; then breaks the constraints least; then costs least."""
    outcome = _try(problem, scenarios, inputs, inputs)
    diverged = (~outcome.x.isfinite().all(-1)).sum((1, 2)) + (~outcome.cost.isfinite()).sum(1)
    breach = torch.zeros(len(inputs))
    for violation in outcome.violations:  # A sum of logarithms ranks alike in any units.
        breach = breach + (violation.mean((1, 2)) + 1e-300).log().sum(-1)
    return inputs[np.lexsort([outcome.cost.nanmean(1), breach, diverged])[0]]


def _ladder(problem: Problem, rest: Vector, index: int) -> Vector:
    """`rest`, and then `rest` with one input moved by each rung up and down, as far as its bounds allow."""
    values = np.clip(rest[index] + np.concatenate([[0], _LADDER, -_LADDER]), *problem.input_bounds[index])
    rounded = torch.tensor(values).to(problem.dtype).numpy()
    values = values[np.sort(np.unique(rounded, return_index=True)[1])]
    rows = np.tile(rest, (len(values), 1))
    rows[:, index] = values
    return rows


def _rest_and_reach(problem: Problem, scenarios: Scenarios) -> tuple[Vector, Vector]:
    """Search along all inputs, along each, and along the sum of these moves, until all are small beside the reach."""
    rest, inputs = np.clip(0.0, *problem.input_bounds.T), range(problem.nu)
    widths = np.diff(problem.input_bounds)[:, 0]
    together = np.concatenate([[0], _LADDER, -_LADDER])[:, None] * np.where(np.isfinite(widths), widths, 1)
    for _ in range(_MOST_PASSES):
        if problem.nu > 1:  # A quadrotor tumbles under any one thrust, and hovers under all four.
            rest = _best(problem, scenarios, np.clip(rest + together, *problem.input_bounds.T))
        move = sum(_best(problem, scenarios, _ladder(problem, rest, index)) - rest for index in inputs)
        if problem.nu > 1:  # Inputs that do the same job would overshoot together.
            move = _best(problem, scenarios, rest + 0.5 ** np.arange(8)[:, None] * move) - rest
        rest = np.clip(rest + move, *problem.input_bounds.T)
        reach = np.array([_reach(problem, scenarios, rest, index) for index in inputs])
        if (abs(move) <= reach / REACHES).all():
            break
    return rest, reach


def _reach(problem: Problem, scenarios: Scenarios, rest: Vector, index: int) -> float:
    """The least pulse that moves the states, the cost and each broken constraint by their own size."""
    rows = _ladder(problem, rest, index)
    x, cost, violations, floor = _try(problem, scenarios, rows, rest)
    spread = (x[0] - x[0].nanmean((0, 1))).square().nanmean((0, 1)).sqrt()
    changes = [
        # An unstable plant magnifies any pulse in the end, so its first step is judged too.
        _relative((x - x[0])[:, :, 1].abs().nanmean(1), x[0, :, :2].std((0, 1))),
        _relative((x - x[0]).abs().nanmean((1, 2)), spread),
        _relative((cost - cost[0]).abs().nanmean(1, keepdim=True), (cost[0] - floor).nanmean()[None]),
        *(_relative((each - each[0]).abs().mean((1, 2)), each[0].mean((0, 1))) for each in violations),
    ]
    pulses = abs(rows[:, index] - rest[index])
    needed = [pulses[enough].min() for change in changes if (enough := change.numpy() >= 1).any()]
    return max(needed, default=math.inf)


def _relative(change: Tensor, size: Tensor) -> Tensor:
    """For each candidate, the largest change of a component over its size. One without a size does not count."""
    return torch.where(size > 0, change / size, 0).nan_to_num(0).amax(-1)
