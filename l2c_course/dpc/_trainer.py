"""DPC's training: a first round on the cost alone, and then ever longer rounds for as long as they pay."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor, nn

from .. import _scales, training
from .._symbolic import operations
from ..policy import Policy, mlp
from ..problem import Problem, Trajectory, random_stream
from ._penalty import Penalty
from ._scenarios import Batches
from ._unrolling import Unroller
from ._validation import Standing, Validation
from ._zoom import zoom_in

FIRST_ROUND = 160  # updates, which is all that an easy plant needs
GROWTH = 3  # of a round's length. Each ends with small steps, so a longer one wastes less.
ENOUGH_GAIN = 0.005  # of the cost. A round that gains less is the last.
WORK = 1.7e6  # autograd's operations in all updates: about 80 s. A clock would make the result depend on the machine.
STARTS = 4  # where there are several routes
_MOST_UPDATES = 5000
_STILL_FALLING = 0.1  # If the last round that the work allows gains this much, training is not done.
# Constraints and several routes put kinks and jumps into the best law, which a deeper network follows more sharply.
_DEEP = {"width": 64, "depth": 3}
# Shares of the learning rate. After the first round, smaller steps keep the routes that were found.
# Under constraints a long round takes larger ones, since the policy must follow the weights as they settle.
DEEP_PACE, CONSTRAINED_PACE, FINE_PACE = 0.4, 0.2, 0.1
# The share of runs that may break a constraint as a round begins: at first those that do, then what noise explains.
TOLERATED_LATER = 0.02
_TIGHTENING = 0.8  # the share of a round in which the constraints tighten
_QUICK_TIGHTENING = 0.4  # If no round follows, a light weight needs the rest of this one to rise.
# A run that has tumbled far away says nothing about how to hold it. So a new policy learns only from states
# within a radius, in spreads, which grows through its first round.
FIRST_RADIUS, _LAST_RADIUS = 4.0, 1e3
# A cut gradient is biased. It is cut closely while routes are chosen, and loosely once they are settled.
FIRST_CLIP, LATER_CLIP = 3.0, 30.0
_SATURATION = 1e-3  # of the cost's size


def loss(policy: Policy, run: Trajectory, logits: Tensor, penalty: Penalty) -> Tensor:
    """The mean cost of the closed loop, plus penalties on hard constraints and on saturation."""
    cost = policy.problem.cost(run)
    training.require_finite(run, cost)
    with torch.no_grad():
        size = (cost.mean() - _scales.cost_floor(policy.problem, run)).abs()
    # Far out on the squashing function the gradient vanishes, and a wrong input could never be put right.
    saturation = _SATURATION * size * policy.saturation(logits).square().mean()
    return cost.mean() + penalty(run) + saturation


@dataclass(kw_only=True)
class Trainer:
    """The settings are those of `train`."""

    problem: Problem
    seed: int
    network: nn.Module | None
    stationary: bool
    batch: int
    learning_rate: float
    optimiser: Callable[..., torch.optim.Optimizer]
    strictness: float
    progress: bool

    def __post_init__(self) -> None:
        typical = _scales.typical_run(self.problem)
        self.unroll = Unroller(self.problem, typical, self.batch)
        self.penalty = Penalty(self.problem, typical, self.strictness)
        self.batches = Batches(self.problem, self.batch, random_stream(self.seed, "training"))
        self.validate = Validation(self.problem, typical, self.unroll, self.penalty, self.seed)
        self.history = training.History()

    def train(self, updates: int | None) -> Policy:
        """With a number of `updates`, there are so many in all, and no test for when to stop."""
        is_constrained = bool(self.penalty.sizes)
        first = FIRST_ROUND if updates is None else updates
        if updates and is_constrained:
            first = min(FIRST_ROUND, 1 + updates // 4)
        policy = self.first_round(first, is_constrained, self.stationary)
        with training.keeping(policy, self.history):
            standing, is_falling = self.validate(policy), False
            if standing.diverging > 0.5:
                raise FloatingPointError(f"Training failed: {self.validate.divergence(policy, standing)}")
            if updates is None:
                policy, standing, is_falling = self.go_on(policy, standing)
            elif updates > first:
                standing = self.later_round(policy, updates - first, standing, tightening=_QUICK_TIGHTENING)
        self.history.trouble = self.validate.trouble(policy, standing)
        if is_falling and not self.history.trouble:
            done = len(self.history.losses)
            self.history.trouble = f"The cost was still falling after {done} updates. Try updates={3 * done}."
        return policy

    def go_on(self, policy: Policy, standing: Standing) -> tuple[Policy, Standing, bool]:
        """The best policy that more work finds, its standing, and whether the work ran out too early."""
        late, last = (list(self.history.validation.values())[index] for index in (-4, -1))
        is_settled = standing.is_safe and late - last <= 2 * ENOUGH_GAIN * standing.size
        has_routes = not self.penalty.sizes and self.validate.finds_ridges(policy)
        if has_routes and self.network is None:
            self.validate.watch_rare_events()  # Starts differ mainly in the few runs near a ridge.
            starts = [policy, self.another_start()]
            # If a second policy has no ridge, the first one's was an accident, and not the plant's.
            has_routes = not is_settled or self.validate.finds_ridges(starts[1])
            if has_routes:
                starts += [self.another_start() for _ in range(STARTS - 2)]
            policy = min(starts, key=lambda each: self.validate(each).score(standing.size))
            standing = self.validate(policy)
        if is_settled and not has_routes:
            return policy, standing, False
        run, logits, _ = self.unroll(policy, self.batches.draw())
        # Beyond the usual 128 scenarios, arithmetic adds to the time that each operation takes to start.
        work = operations(loss(policy, run, logits, self.penalty)) * (2 + max(1, self.batch / 128)) / 3
        affordable = min(_MOST_UPDATES, max(int(WORK / work), 3 * FIRST_ROUND))
        if self.penalty.sizes:
            standing = self.later_round(policy, GROWTH * FIRST_ROUND, standing)
        updates, planned, earlier = FIRST_ROUND, FIRST_ROUND, standing
        while (left := affordable - len(self.history.losses)) > 0:
            updates, planned = planned if left >= 2 * planned else left, GROWTH * planned
            earlier, weights = standing, copy.deepcopy(policy.state_dict())
            with training.keeping(policy, self.history):
                standing = self.later_round(policy, updates, earlier)
            if standing.gain_on(earlier) < 0:
                policy.load_state_dict(weights)
                standing = earlier
            # One short round is too little to give up on a constraint.
            if standing.gain_on(earlier) < ENOUGH_GAIN and (standing.is_safe or updates > FIRST_ROUND):
                break
        # The last round was by far the longest, so a further one would gain only a fraction as much.
        fall = (earlier.cost - standing.cost) * FIRST_ROUND / updates
        return policy, standing, left <= 0 and fall > _STILL_FALLING * standing.size

    def first_round(self, updates: int, deep: bool, stationary: bool) -> Policy:
        """A new policy, which starts as the best constant input, trained on the cost alone."""
        policy, pace = Policy(self.problem, self.network, stationary), DEEP_PACE if deep else 1.0
        if self.network is None:
            layers = mlp(policy.feature_count, self.problem.nu, **(_DEEP if deep else {}))
            layers[-1].bias.data = policy.logits_for(_scales.best_constant_input(self.problem))
            policy.network = layers.to(self.problem.device, self.problem.dtype)
        policy.history = self.history
        self.round(
            policy,
            updates,
            pace,
            FIRST_CLIP,
            self.optimiser,
            lambda: self.validate(policy).cost,
            is_first=True,
        )
        return policy

    def another_start(self) -> Policy:
        """Trained without the step k, what one part of a run learns serves all others. That finds better routes."""
        timeless = self.first_round(FIRST_ROUND, deep=True, stationary=True)
        policy = Policy(self.problem, stationary=self.stationary)
        first = timeless.network.get_submodule("0")
        first.weight = nn.Parameter(nn.functional.pad(first.weight.data, (0, policy.clock.shape[1])))  # type: ignore[arg-type]
        first.in_features = policy.feature_count  # type: ignore[assignment]
        policy.network, policy.history = timeless.network, self.history
        return policy

    def later_round(
        self, policy: Policy, updates: int, earlier: Standing, tightening: float = _TIGHTENING
    ) -> Standing:
        if self.network is None:
            with torch.no_grad():
                zoom_in(policy, self.unroll(policy, self.batches.draw()).run)
        pace, clip, tolerated = FINE_PACE, LATER_CLIP, TOLERATED_LATER
        if self.penalty.sizes and updates > FIRST_ROUND:
            pace = CONSTRAINED_PACE
        if self.penalty.sizes and not self.penalty.weights:
            pace, clip, tolerated = CONSTRAINED_PACE, FIRST_CLIP, earlier.failing
            run = self.unroll(policy, self.batches.draw(), clip).run
            trained = [each for each in policy.parameters() if each.requires_grad]
            self.penalty.start(run, self.problem.cost(run).mean(), trained)
        optimiser = _long_memory if self.optimiser is training.soap else self.optimiser
        # Where most runs fail, the cost has no size yet against which to weigh them. The last weights are kept.
        score = (lambda: self.validate(policy).score(earlier.size)) if earlier.failing < 0.5 else None
        self.round(policy, updates, pace, clip, optimiser, score, tolerated, tightening=tightening)
        return self.validate(policy)

    def round(
        self,
        policy: Policy,
        updates: int,
        pace: float,
        clip: float,
        optimiser: Callable[..., torch.optim.Optimizer],
        score: Callable[[], float] | None,
        tolerated: float = 0.0,
        is_first: bool = False,
        tightening: float = _TIGHTENING,
    ) -> None:
        """So many updates, under a learning rate that falls to zero."""
        clock = count()

        def batch_loss() -> Tensor:
            done = next(clock) / updates
            radius = FIRST_RADIUS * (_LAST_RADIUS / FIRST_RADIUS) ** done**3 if is_first else math.inf
            run, logits, _ = self.unroll(policy, self.batches.draw(), clip, radius)
            self.penalty.adapt(run, tolerated, slack=max(0, 1 - done / tightening))
            if self.stationary:
                self.batches.go_on_from(run, policy)
            return loss(policy, run, logits, self.penalty)

        training.fit(
            policy,
            batch_loss,
            validate=score,
            updates=updates,
            learning_rate=pace * self.learning_rate,
            optimiser=optimiser,
            progress=self.progress,
            history=self.history,
        )


def _long_memory(weights: list[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    """The default optimiser, averaging over more updates, since the gradient of a rare event is noisy."""
    return training.soap(weights, lr, betas=(0.95, 0.99), refresh=5)
