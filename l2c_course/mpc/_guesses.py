"""First guesses for IPOPT. It finds the optimum nearest to its guess, so the guess decides the route."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from .. import _scales
from .._symbolic import quickest_step
from ..closed_loop import simulate
from ..problem import Problem, Trajectory
from ._plans import Task, Vector

_CANDIDATES = 64
_ROUNDS = 10  # With four, a pendulum's swing-up took twice as many guesses.
_LONGEST_HOLD = 0.25  # as a share of the horizon


class Guesses:
    """States (N + 1, nx) and inputs (N, nu) for a task: first a state that stays put, and then simulated runs."""

    def __init__(self, problem: Problem) -> None:
        typical = _scales.typical_run(problem)
        self._problem, self._step = problem, quickest_step(problem, typical, _CANDIDATES)
        self._sizes = _scales.constraint_sizes(problem, typical, hard_only=True)
        self._cost_scale = _scales.typical_cost(problem, typical)
        self._low, self._high = _scales.input_range(problem)
        self._rest = _scales.best_constant_input(problem)

    def __call__(self, task: Task, count: int) -> Iterator[tuple[Vector, Vector]]:
        N, k, rng = self._problem.horizon, task.k, np.random.default_rng(0)
        yield np.tile(task.x, (N + 1, 1)), np.tile((self._low + self._high) / 2, (N, 1))
        for attempt in range(count - 1):
            x, u = self._search(task, rng, _ROUNDS if attempt else 1)
            yield np.pad(x, [(k, 0), (0, 0)], "edge"), np.pad(u, [(k, 0), (0, 0)], "edge")

    @torch.no_grad()
    def _search(self, task: Task, rng: np.random.Generator, rounds: int) -> tuple[Vector, Vector]:
        """In each round, keep the best run so far up to a random step, and try other inputs from there on."""
        x0, xi = (torch.tensor(part).expand(_CANDIDATES, *part.shape) for part in (task.x, task.xi[task.k :]))
        steps = np.arange(self._problem.horizon - task.k)
        best = np.tile(self._rest, (len(steps), 1))
        for done in range(rounds):
            kept = rng.integers(done * len(steps) // rounds + 1, size=(_CANDIDATES, 1))
            kept[0] = len(steps)
            u = np.where((steps < kept)[..., None], best, self._random_inputs(steps, rng))
            runs = self._runs(x0, torch.from_numpy(u), xi)
            row = int(self._scores(runs).argmin())
            best = u[row]
        return runs.x[row].numpy(), best

    def _runs(self, x0: torch.Tensor, u: torch.Tensor, xi: torch.Tensor) -> Trajectory:
        runs = simulate(self._step, lambda x, xi, j: u[:, j], x0, xi)
        return runs._replace(x=runs.x.where(runs.x.isfinite(), x0[:, None]))

    def _random_inputs(self, steps: np.ndarray, rng: np.random.Generator) -> Vector:
        """Each candidate holds its values for a time of its own, and has a strength of its own."""
        holds = rng.integers(1, math.ceil(_LONGEST_HOLD * len(steps)) + 1, (_CANDIDATES, 1))
        strengths = rng.uniform(0, 2, (_CANDIDATES, 1, 1)) ** 2 * (self._high - self._low) / 2
        values = self._rest + strengths * rng.uniform(-1, 1, (_CANDIDATES, len(steps), len(self._rest)))
        return np.take_along_axis(values.clip(self._low, self._high), (steps // holds)[..., None], 1)

    def _scores(self, runs: Trajectory) -> torch.Tensor:
        score = self._problem.cost(runs) / self._cost_scale
        for constraint, size in self._sizes.items():
            score = score + (constraint.violation(runs) / size).mean(1).sum(-1)
        return score.nan_to_num(math.inf)
