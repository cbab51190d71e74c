"""Statistical guarantees: a lower bound on the chance that a frozen controller's run succeeds."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from scipy.special import betaincinv
from torch import Tensor

from . import _checks, stopping
from .closed_loop import Law, ask, parameters_along, simulate
from .problem import ControlProblem, Trajectory, random_stream
from .threads import one_thread

_NUMBERS_PER_BATCH = 1_000_000


def _check_counts(successes: int, runs: int, delta: float) -> None:
    if _checks.whole_number("successes", successes, least=0) > _checks.whole_number("runs", runs):
        raise ValueError(f"Found {successes} successes in only {runs} runs.")
    if not 0 < delta < 1:
        raise ValueError(f"delta, the chance that the bound is wrong, must lie in (0, 1), found {delta!r}.")


def hoeffding(successes: int, runs: int, delta: float = 0.01) -> float:
    """A lower bound on the chance of success that is wrong with probability at most delta."""
    _check_counts(successes, runs, delta)
    return max(0.0, successes / runs - math.sqrt(math.log(2 / delta) / (2 * runs)))


def clopper_pearson(successes: int, runs: int, delta: float = 0.01) -> float:
    """The chance of success at which so many successes, or more, have probability delta."""
    _check_counts(successes, runs, delta)
    return float(betaincinv(successes, runs - successes + 1, delta)) if successes else 0.0


@dataclass(frozen=True, repr=False)
class Certificate:
    """With confidence 1 - delta, a run from the same distribution succeeds with probability at least `bound`."""

    successes: int
    runs: int
    delta: float
    event: str

    @property
    def bound(self) -> float:
        return clopper_pearson(self.successes, self.runs, self.delta)

    @property
    def hoeffding(self) -> float:
        return hoeffding(self.successes, self.runs, self.delta)

    def __repr__(self) -> str:
        bound, loose = (math.floor(1e4 * value) / 1e4 for value in (self.bound, self.hoeffding))
        return (
            f"success: {self.event}\n{self.successes} of {self.runs} fresh runs succeeded\nwith confidence "
            f"1 - {self.delta:g}, P(success) ≥ {bound:.4f} (Clopper–Pearson; Hoeffding gives {loose:.4f})"
        )


@one_thread()
@torch.no_grad()
@stopping.honoured()
def certify(
    problem: ControlProblem,
    controller: Law,
    scenarios: int = 10_000,
    seed: int = 0,
    *,
    stable: Callable[[Trajectory], Tensor] | None = None,
    delta: float = 0.01,
    tolerance: float = 1e-5,
    steps: int | None = None,
) -> Certificate:
    """Bound the chance that, in one and the same run, every constraint holds and `stable(run)` is true.

    `stable` gives a Boolean for each run, such as whether it ends near the goal. A run that diverges fails.
    `scenarios` is how many to draw, and neither training nor `evaluate` draws these. Fix controller, `scenarios`
    and `seed` beforehand: the best of n certificates is wrong with probability up to n × delta.
    """
    runs = _checks.whole_number("scenarios, which certify draws itself,", scenarios)
    _check_counts(0, runs, delta)
    stopping.warn_if_unfinished(controller)
    tolerance = _checks.positive("tolerance", tolerance)
    length = problem.horizon if steps is None else _checks.whole_number("steps", steps)
    _checks.fits_in_memory("One run", length * (problem.nx + problem.nu), "Use fewer steps.")
    (rng,) = random_stream(seed, "evaluation").spawn(1)
    successes, size = 0, max(1, _NUMBERS_PER_BATCH // (length * (problem.nx + problem.nu)))

    def law(x: Tensor, xi: Tensor, k: int) -> Tensor:
        # Controllers refuse a state that is not finite, and such a run has failed already.
        return ask(problem, controller, x.nan_to_num(0, 0, 0), xi, k)

    for start in range(0, runs, size):
        x0, xi = problem.sample(min(size, runs - start), rng)
        run = simulate(problem.step, law, x0, parameters_along(xi, length))
        amounts = problem.violations(run).values()
        holds = [run.x.isfinite().all((1, 2)), *((amount <= tolerance).all((1, 2)) for amount in amounts)]
        if stable:
            holds.append(torch.as_tensor(stable(run), device=x0.device))
            if holds[-1].dtype != torch.bool or holds[-1].shape != (len(x0),):
                raise ValueError(f"stable must give one Boolean for each run, as ({len(x0)},).")
        successes += int(torch.stack(holds).all(0).sum())
    event = f"every constraint holds to {tolerance:g} for {length} steps"
    return Certificate(successes, runs, delta, event + (", and the run is stable" if stable else ""))
