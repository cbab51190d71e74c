"""Training under hard constraints: rounds with a rising penalty, until the constraints are kept."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from .. import training
from ..policy import Policy
from ..problem import Scenarios
from ._penalties import ExactPenalty, Round
from ._unrolling import unroll

# Training stops when at most this share of the validation runs breaks a hard constraint.
_FEW_VIOLATIONS = 0.008

# Without a penalty, runs pass through forbidden regions. A light one then pushes each run out on its nearer
# side, where a heavy one would send all runs the same way round. Small steps keep those choices.
ROUNDS = (
    Round(160, 0.4, 0, 0),
    Round(160, 0.2, 2, 10, seeks_price=True),
    Round(320, 0.06, 10, 20),
    Round(160, 0.03, 30, 30),
    *[Round(160, 0.012, 60, 60, shallow_only=True)] * 2,
)


def rounds(updates: int | None) -> list[Round]:
    """All rounds, or the first four with so many updates in all. A small total goes mostly to the first two."""
    if updates is None:
        return list(ROUNDS)
    early = min(ROUNDS[0].updates, updates // 3)
    last = (updates - 2 * early) // 3
    counts = early, early, updates - 2 * early - last, last
    return [each._replace(updates=count) for each, count in zip(ROUNDS, counts, strict=False) if count]


def fit_in_rounds(
    policy: Policy,
    loss: Callable[[Scenarios], Tensor],
    batch_loss: Callable[[], Tensor],
    charge: ExactPenalty,
    held_out: Scenarios,
    updates: int | None,
    learning_rate: float,
    optimiser: Callable[..., torch.optim.Optimizer],
    progress: bool,
) -> None:
    """Each round goes on under a heavier penalty, and is undone if it does harm."""
    history, xi = policy.history, policy.problem.along(held_out.xi, policy.problem.horizon)

    def round_loss(stage: Round, clock: Iterator[int]) -> Tensor:
        charge.advance(stage, next(clock))
        return batch_loss()

    @torch.no_grad()
    def score(stage: Round) -> Tensor:
        charge.advance(stage, stage.updates)
        return loss(held_out)

    share = depth = math.inf
    for stage in rounds(updates):
        # While a price is being sought, scores cannot be compared.
        validate = None if stage.seeks_price else partial(score, stage)
        to_beat, earlier = validate().item() if validate else math.inf, copy.deepcopy(policy.state_dict())
        began = len(history.losses)
        training.fit(
            policy,
            partial(round_loss, stage, itertools.count()),
            validate=validate,
            updates=stage.updates,
            learning_rate=stage.pace * learning_rate,
            optimiser=_long_memory if stage.last and optimiser is training.soap else optimiser,
            progress=progress,
            history=history,
        )
        scores = [value for update, value in history.validation.items() if update > began]
        with torch.no_grad():
            violation = charge.violation(unroll(policy, held_out.x0, xi)[0])
        new_share, new_depth = (violation > 0).float().mean().item(), violation.mean().item()
        # Violations that a heavier penalty does not move are those that no input could avoid.
        stalled = abs(new_share - share) < 0.0025 and abs(new_depth - depth) < 0.05 * new_depth
        if min(scores, default=-math.inf) < to_beat:
            share, depth = new_share, new_depth
        else:
            policy.load_state_dict(earlier)
        if updates is None and (share <= _FEW_VIOLATIONS or stalled):
            break


def _long_memory(weights: list[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    """The default optimiser, averaging over more updates, since the gradient of a rare violation is noisy."""
    return training.soap(weights, lr, betas=(0.95, 0.99))
