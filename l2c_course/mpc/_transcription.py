"""A problem statement as a nonlinear programme, by running its own functions on CasADi's symbols."""

from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np
from numpy.typing import NDArray

from .. import _checks, _scales
from ..problem import Problem, Trajectory

Vector = NDArray[np.float64]


def _symbols(name: str, *shape: int) -> NDArray[np.object_]:
    array = np.empty(int(np.prod(shape)), dtype=object)
    for index, symbol in enumerate(casadi.SX.sym(name, array.size).elements()):
        array[index] = symbol
    return array.reshape(shape)


def _column(*arrays: Any) -> casadi.SX:
    return casadi.vertcat(casadi.SX(0, 1), *(entry for array in arrays for entry in np.ravel(array)))


@dataclass
class _Block:
    """Variables or rows, as (time, component), with their bounds and the step that decides each time."""

    entries: NDArray[np.object_]
    low: float
    high: float
    steps: NDArray[np.int_]


def _flatten(blocks: list[_Block]) -> tuple[casadi.SX, Vector, Vector, NDArray[np.int_], NDArray[np.int_]]:
    """Entries, lower and upper bounds, deciding steps, and the place of each entry's successor in time."""
    sizes = [block.entries.size for block in blocks]
    steps, successors = [], []
    for block, first in zip(blocks, np.cumsum([0, *sizes[:-1]]), strict=True):
        places = first + np.arange(block.entries.size).reshape(block.entries.shape)
        successors.append(np.vstack([places[1:], places[-1:]]).ravel())
        steps.append(np.repeat(block.steps, places.shape[1]))
    low, high = np.repeat([(block.low, block.high) for block in blocks], sizes, axis=0).T.astype(float)
    entries = _column(*(block.entries for block in blocks))
    return entries, low, high, np.concatenate(steps), np.concatenate(successors)


class Programme:
    """Multiple shooting over the whole horizon, in variables scaled to about 1.

    The variables are states, inputs, and a slack s ≥ max(0, g) for each soft constraint, which turns the kink
    of its penalty into smooth inequalities. One programme serves every step k: the variables of earlier
    steps are fixed, and their rows are switched off.
    """

    def __init__(self, problem: Problem) -> None:
        N, nx, nu = problem.horizon, problem.nx, problem.nu
        # CasADi's graph and its derivatives take tens of kilobytes for each variable.
        _checks.fits_in_memory(
            "MPC's programme", 10_000 * N * (nx + nu), "Use a shorter horizon or fewer states."
        )
        typical = _scales.typical_run(problem)
        self.x_centre, self.x_scale = (part.cpu().numpy() for part in _scales.centre_and_spread(typical.x))
        self.u_centre, self.u_scale = problem.input_bounds.mean(1), np.diff(problem.input_bounds)[:, 0] / 2
        self.shape = N, nx, nu

        states, inputs, xi = (
            _symbols("x", N + 1, nx),
            _symbols("u", N, nu),
            _symbols("xi", 1, N + 1, problem.nxi),
        )
        x, u = self.x_centre + self.x_scale * states[None], self.u_centre + self.u_scale * inputs[None]
        steps = np.arange(N)
        gaps = (problem.dynamics(x[0, :-1], u[0], xi[0, :-1]) - x[0, 1:]) / self.x_scale
        variables = [_Block(states, -np.inf, np.inf, np.arange(-1, N)), _Block(inputs, -1, 1, steps)]
        rows = [_Block(gaps, 0, 0, steps)]
        sizes = _scales.constraint_sizes(problem, typical)
        walls: list[_Block] = []
        costs = [problem.stage_cost(x[:, :-1], u, xi[:, :-1])]
        if problem.terminal_cost:
            costs.append(problem.terminal_cost(x[:, -1], xi[:, -1]))
        for constraint in problem.constraints:
            size = sizes[constraint].double().cpu().numpy()
            value = constraint.values(Trajectory(x, u, xi))[0] / size  # type: ignore[arg-type]
            when = steps[-len(value) :]
            if constraint.price is None:
                low, group = (0.0, rows) if constraint.equality else (-np.inf, walls)
                group.append(_Block(value, low, 0, when))
                continue
            slack = _symbols("s", *value.shape)
            variables.append(_Block(slack, 0, np.inf, when))
            rows += [
                _Block(sign * value - slack, -np.inf, 0, when) for sign in (1, -1)[: 1 + constraint.equality]
            ]
            costs.append(constraint.price * size * slack)

        w, self.w_low, self.w_high, self.w_step, self.w_successor = _flatten(variables)
        g, self.g_low, self.g_high, self.g_step, self.g_successor = _flatten(rows + walls)
        self.is_wall = np.arange(len(self.g_low)) >= sum(block.entries.size for block in rows)
        objective = casadi.sum1(_column(*costs)) / _scales.typical_cost(problem, typical)
        self.nlp = {"x": w, "p": _column(xi), "f": objective, "g": g}

    def pack(self, x: Vector, u: Vector) -> Vector:
        """The variables for states (N + 1, nx) and inputs (N, nu), with zero slacks."""
        scaled = (
            (x - self.x_centre) / self.x_scale,
            (u - self.u_centre) / np.where(self.u_scale > 0, self.u_scale, 1),
        )
        w = np.concatenate([part.ravel() for part in scaled])
        return np.pad(w, (0, len(self.w_low) - len(w)))

    def unpack(self, w: Vector) -> tuple[Vector, Vector]:
        N, nx, nu = self.shape
        states, inputs, _ = np.split(w, np.cumsum([(N + 1) * nx, N * nu]))
        return self.x_centre + self.x_scale * states.reshape(
            -1, nx
        ), self.u_centre + self.u_scale * inputs.reshape(N, nu)

    def bounds(self, guess: Vector, x: Vector, k: int, walls: bool = True) -> dict[str, Vector]:
        """The solver's bounds for a plan from state x at step k. `walls` are the hard inequalities."""
        fixed = guess.copy()
        fixed[: (k + 1) * len(x)] = np.tile((x - self.x_centre) / self.x_scale, k + 1)
        free, live = self.w_step >= k, (self.g_step >= k) & (walls | ~self.is_wall)
        return {
            "lbx": np.where(free, self.w_low, fixed),
            "ubx": np.where(free, self.w_high, fixed),
            "lbg": np.where(live, self.g_low, -np.inf),
            "ubg": np.where(live, self.g_high, np.inf),
        }
