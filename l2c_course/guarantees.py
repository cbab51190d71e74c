"""Statistical guarantees: a lower bound on the chance that a frozen controller's run succeeds."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from scipy.special import betaincinv
from scipy.stats import kruskal
from torch import Tensor

from . import _checks, _judging, stopping
from .closed_loop import Law
from .problem import ControlProblem, Problem, Trajectory, random_stream
from .threads import one_thread

_NUMBERS_PER_BATCH = 1_000_000
_TRIAL_BATCH = _TRIAL_BATCHES = 48
_MOST_COMPONENTS = 256
_BY_CHANCE = 1e-10  # A sound distribution is refused about this rarely, for each component.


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
    failed: int = 0  # The runs that diverged, or for which the controller had no input.

    @property
    def bound(self) -> float:
        return clopper_pearson(self.successes, self.runs, self.delta)

    @property
    def hoeffding(self) -> float:
        return hoeffding(self.successes, self.runs, self.delta)

    def __repr__(self) -> str:
        bound, loose = (math.floor(1e4 * value) / 1e4 for value in (self.bound, self.hoeffding))
        lost = f" ({self.failed} diverged, or got no input)" if self.failed else ""
        return (
            f"success: {self.event}\n{self.successes} of {self.runs} fresh runs succeeded{lost}\nwith confidence "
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
    tolerance: _judging.Tolerance = None,
    steps: int | None = None,
) -> Certificate:
    """Bound the chance that, in one and the same run, every constraint holds and `stable(run)` is true.

    `stable` gives a Boolean for each run, such as whether it ends near the goal. A run fails too if it diverges,
    or if the controller has no input for it. `tolerance` is as in `evaluate`.
    `scenarios` is how many to draw, and neither training nor `evaluate` draws these. Fix controller, `scenarios`
    and `seed` beforehand: the best of n certificates is wrong with probability up to n × delta.
    """
    runs = _checks.whole_number("scenarios, which certify draws itself,", scenarios)
    _check_counts(0, runs, delta)
    stopping.warn_if_unfinished(controller)
    allowed = _judging.tolerances(problem, tolerance)
    length = problem.horizon if steps is None else _checks.whole_number("steps", steps)
    if isinstance(problem, Problem):
        _check_independence(problem)
    (rng,) = random_stream(seed, "evaluation").spawn(1)
    successes, failed, size = 0, 0, max(1, _NUMBERS_PER_BATCH // (length * (problem.nx + problem.nu)))
    for start in range(0, runs, size):
        outcome = _judging.play(problem, controller, problem.sample(min(size, runs - start), rng), length)
        lost = outcome.diverged | outcome.unanswered
        holds = ~torch.stack([lost, *_judging.broken(problem, outcome.run, allowed).values()]).any(0)
        if stable:
            verdict = torch.as_tensor(stable(outcome.run), device=holds.device)
            if verdict.dtype != torch.bool or verdict.shape != holds.shape:
                raise ValueError(f"stable must give one Boolean for each run, as ({len(holds)},).")
            holds = holds & verdict
        successes, failed = successes + int(holds.sum()), failed + int(lost.sum())
    event = f"every constraint holds to {tolerance if allowed else 'round-off'} for {length} steps"
    return Certificate(successes, runs, delta, event + (", and the run is stable" if stable else ""), failed)


def _check_independence(problem: Problem) -> None:
    """Both bounds need independent scenarios. Refuse a distribution whose batches show that they are not."""
    rng = random_stream(0, "scaling")
    batches = [problem.sample(_TRIAL_BATCH, rng) for _ in range(_TRIAL_BATCHES)]
    x0, xi = (torch.stack(part).cpu().flatten(2) for part in zip(*batches, strict=True))
    for name, drawn in {"x0": x0, "xi": xi}.items():
        values = drawn[..., :: 1 + drawn.shape[-1] // _MOST_COMPONENTS].numpy()
        varying = values[..., (values != values[:1, :1]).any((0, 1))]
        if not varying.size:
            continue
        # Independent draws differ no more between batches, or between places in a batch, than at random.
        shared = (varying == varying[:, :1]).all((0, 1)).any() or kruskal(*varying).pvalue.min() < _BY_CHANCE
        if shared or kruskal(*varying.swapaxes(0, 1)).pvalue.min() < _BY_CHANCE:
            cause = (
                "the scenarios of one call share a draw"
                if shared
                else "it follows a grid, or a seed of its own"
            )
            raise ValueError(
                f"The distribution does not draw {name} independently: {cause}. A certificate would be false. "
                "Take `count` fresh values of each component from `rng`."
            )
