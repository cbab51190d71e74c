"""A problem statement as a nonlinear programme, by running its own functions on CasADi's symbols."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np
from casadi import SX
from numpy.typing import NDArray

from .. import _checks, _scales
from .._symbolic import trace
from ..problem import Problem, Trajectory
from ._corners import Lifting, corners_of, lifted
from ._plans import Vector

_TYPICAL_POINTS = 256


@dataclass
class _Block:
    """Variables or rows, as (component, time), with each component's bounds and the step that decides each time."""

    entries: SX
    low: Vector | float
    high: Vector | float
    steps: NDArray[np.int_]


class _Tracer:
    """Runs each of a problem's functions once on symbols, and then applies the result at many steps."""

    def __init__(self, typical: Trajectory, lift: bool) -> None:
        parts = {"x": typical.x[:, :-1], "u": typical.u, "xi": typical.xi[:, :-1]}
        self._typical = {name: part.flatten(0, 1).cpu().double().numpy() for name, part in parts.items()}
        self._lift, self._steps, self.corners = lift, np.arange(typical.u.shape[1]), 0
        # What lifting the corners adds to the programme.
        self.variables: list[_Block] = []
        self.rows: list[_Block] = []
        self.exact: list[SX] = []
        self.gap = SX(0)

    def __call__(self, function: Callable[..., Any], batch_axes: int, **arguments: SX) -> SX:
        """`function` of each column of the arguments, as (component, time)."""
        inputs, outputs = trace(function, [each.shape[0] for each in arguments.values()], batch_axes)
        given, lifting = casadi.vertcat(*arguments.values()), Lifting()
        if self._lift:
            typical = np.hstack([self._typical[name] for name in arguments])
            outputs, lifting = lifted(
                inputs, outputs, np.random.default_rng(0).choice(typical, _TYPICAL_POINTS)
            )
        else:
            self.corners += len(corners_of(inputs, outputs)[1])
        new = SX.sym("t", len(lifting.variables), given.shape[1])
        results = [
            casadi.densify(outputs),
            *(casadi.vertcat(SX(0, 1), *each) for each in (lifting.rows, lifting.exact)),
        ]
        step = casadi.Function("step", [casadi.vertcat(inputs, *lifting.variables)], [*results, lifting.gap])
        each_step = [step(column) for column in casadi.horzsplit(casadi.vertcat(given, new))]
        values, rows, exact, gaps = (casadi.horzcat(*part) for part in zip(*each_step, strict=True))
        if lifting.variables:
            when = self._steps[-given.shape[1] :]
            self.variables.append(_Block(new, 0, np.inf, when))
            self.rows.append(_Block(rows, -np.inf, 0, when))
            self.exact.append(casadi.vec(exact))
            self.gap += casadi.sum2(gaps)
        return values


def _flatten(blocks: list[_Block]) -> tuple[SX, Vector, Vector, NDArray[np.int_], NDArray[np.int_]]:
    """Entries, lower and upper bounds, deciding steps, and the place of each entry's successor in time."""
    low, high, steps, successors, first = [], [], [], [], 0
    for block in blocks:
        places = first + np.arange(block.entries.numel()).reshape(block.entries.shape[::-1])
        low.append(np.broadcast_to(block.low, places.shape).ravel())
        high.append(np.broadcast_to(block.high, places.shape).ravel())
        steps.append(np.repeat(block.steps, places.shape[1]))
        successors.append(np.vstack([places[1:], places[-1:]]).ravel())
        first += places.size
    entries = casadi.vertcat(*(casadi.vec(block.entries) for block in blocks))
    return entries, np.hstack(low), np.hstack(high), np.hstack(steps), np.hstack(successors)


def _each_step(values: Vector, like: SX) -> casadi.DM:
    return casadi.repmat(casadi.DM(values), 1, like.shape[1])


class Programme:
    """Multiple shooting over the whole horizon, in variables scaled to about 1.

    The variables are states, inputs, and a slack s ≥ max(0, g) for each soft constraint, which turns the kink
    of its penalty into smooth inequalities. One programme serves every step k: the variables of earlier
    steps are fixed, and their rows are switched off. Its parameters are xi at each step, a weight on
    the cost, and the price of the gaps that `lift` leaves at corners.
    """

    def __init__(self, problem: Problem, lift: bool = False) -> None:
        N, nx, nu = self.shape = problem.horizon, problem.nx, problem.nu
        # CasADi's graph and its derivatives take tens of kilobytes for each variable.
        _checks.fits_in_memory(
            "MPC's programme", 10_000 * N * (nx + nu), "Use a shorter horizon or fewer states."
        )
        typical, (low, high) = _scales.typical_run(problem), _scales.input_range(problem)
        self.x_centre, self.x_scale = (part.numpy() for part in _scales.centre_and_spread(typical.x))
        self.u_centre, self.u_scale = (low + high) / 2, np.where(high > low, (high - low) / 2, 1)
        self.input_bounds, sizes = problem.input_bounds.T, _scales.constraint_sizes(problem, typical)

        states, inputs, xi = SX.sym("x", nx, N + 1), SX.sym("u", nu, N), SX.sym("xi", problem.nxi, N + 1)
        x = _each_step(self.x_centre, states) + _each_step(self.x_scale, states) * states
        u = _each_step(self.u_centre, inputs) + _each_step(self.u_scale, inputs) * inputs
        where = {
            "steps": dict(x=x[:, :-1], u=u, xi=xi[:, :-1]),
            "states": dict(x=x[:, 1:], xi=xi[:, 1:]),
            "end": dict(x=x[:, -1], xi=xi[:, -1]),
        }
        traced, steps = _Tracer(typical, lift), np.arange(N)
        gaps = traced(problem.dynamics, 1, **where["steps"]) - x[:, 1:]
        lowest, highest = (self.input_bounds - self.u_centre) / self.u_scale
        variables = [
            _Block(states, -np.inf, np.inf, np.arange(-1, N)),
            _Block(inputs, lowest, highest, steps),
        ]
        rows = [_Block(gaps / _each_step(self.x_scale, gaps), 0, 0, steps)]
        walls: list[_Block] = []
        cost = casadi.sum2(traced(problem.stage_cost, 2, **where["steps"]))
        if problem.terminal_cost:
            cost += traced(problem.terminal_cost, 1, **where["end"])
        for constraint in problem.constraints:
            # A component whose limit is infinite is no constraint, and IPOPT would refuse its value.
            limited = ~constraint.values(typical).isneginf().all((0, 1)).cpu().numpy()
            if not limited.any():
                continue
            size = sizes[constraint].cpu().double().numpy()[limited]
            value = traced(constraint.function, 2, **where[constraint.on])[
                np.flatnonzero(limited).tolist(), :
            ]
            value, when = value / _each_step(size, value), steps[-value.shape[1] :]
            if constraint.price is None:
                least, group = (0.0, rows) if constraint.equality else (-np.inf, walls)
                group.append(_Block(value, least, 0, when))
                continue
            slack = SX.sym("s", *value.shape)
            variables.append(_Block(slack, 0, np.inf, when))
            for sign in (1, -1) if constraint.equality else (1,):
                rows.append(_Block(sign * value - slack, -np.inf, 0, when))
            cost += constraint.price * casadi.dot(_each_step(size, slack), slack)

        w, self.w_low, self.w_high, self.w_step, self.w_successor = _flatten(variables + traced.variables)
        g, self.g_low, self.g_high, self.g_step, self.g_successor = _flatten(rows + walls + traced.rows)
        ends = np.cumsum([sum(block.entries.numel() for block in part) for part in (rows, walls)])
        places, weight, price = np.arange(len(self.g_low)), SX.sym("weight"), SX.sym("price")
        self.is_wall, self.corners = (ends[0] <= places) & (places < ends[1]), traced.corners
        self.cost_scale = _scales.typical_cost(problem, typical)
        cost = cost * (weight / self.cost_scale)
        parameters = casadi.vertcat(casadi.vec(xi), weight, price)
        self.nlp = {"x": w, "p": parameters, "f": cost + price * traced.gap / N, "g": g}
        self.is_lifted = bool(traced.exact)
        if self.is_lifted:
            self._exact = casadi.Function("exact", [w, parameters], [casadi.vertcat(*traced.exact)])
            self._stated = casadi.Function("stated", [w, parameters], [cost, g[: int(ends[1])]])

    def closed(self, w: Vector, p: Vector, room: float = 0.0) -> Vector:
        """`w` with each corner's variable at its exact value, plus some room."""
        exact = self._exact(w, p).full().ravel() + room
        return np.concatenate([w[: -len(exact)], exact])

    def gap_error(self, w: Vector, p: Vector, bounds: dict[str, Vector]) -> float:
        """By how much the cost would rise, or a row be broken, if the gaps at the corners were closed."""
        closed = np.where(bounds["lbx"] < bounds["ubx"], self.closed(w, p), w)
        (cost, _), (true_cost, g) = (
            [part.full().ravel() for part in self._stated(each, p)] for each in (w, closed)
        )
        return float(
            np.max([*(true_cost - cost), *(g - bounds["ubg"][: len(g)]), *(bounds["lbg"][: len(g)] - g)])
        )

    def pack(self, x: Vector, u: Vector) -> Vector:
        """The variables for states (N + 1, nx) and inputs (N, nu), which come first in every programme."""
        scaled = (x - self.x_centre) / self.x_scale, (u - self.u_centre) / self.u_scale
        return np.concatenate([part.ravel() for part in scaled])

    def unpack(self, w: Vector) -> tuple[Vector, Vector]:
        N, nx, nu = self.shape
        states, inputs, _ = np.split(w, np.cumsum([(N + 1) * nx, N * nu]))
        u = self.u_centre + self.u_scale * inputs.reshape(N, nu)
        return self.x_centre + self.x_scale * states.reshape(-1, nx), u.clip(*self.input_bounds)

    def bounds(self, guess: Vector, x: Vector, k: int, clearance: float) -> dict[str, Vector]:
        """The solver's bounds for a plan from state x at step k, which keeps `clearance` from the hard inequalities."""
        fixed = guess.copy()
        fixed[: (k + 1) * len(x)] = np.tile((x - self.x_centre) / self.x_scale, k + 1)
        free, live = self.w_step >= k, self.g_step >= k
        return {
            "lbx": np.where(free, self.w_low, fixed),
            "ubx": np.where(free, self.w_high, fixed),
            "lbg": np.where(live, self.g_low, -np.inf),
            "ubg": np.where(live, self.g_high - np.where(self.is_wall, clearance, 0), np.inf),
        }
