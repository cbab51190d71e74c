"""Training a swarm's policy by differentiating the closed loop."""

import dataclasses
import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from .. import _checks, stopping
from ..closed_loop import simulate
from ..problem import Scenarios, random_stream
from ..swarm_problem import SwarmProblem
from ..threads import one_thread
from ..training import fit, require_finite, seeded
from ._policy import BranchTrunk, Policy, checked_swarm
from ._recipes import recipe

POOL = 1024  # Training scenarios. They are drawn once, because a chaotic field takes time to prepare.
MARGIN = 0.3  # The penalty starts this far inside a constraint, whose values are of order one.


def loss(policy: Policy, scenarios: Scenarios, constraint_weight: float = 0.0) -> Tensor:
    """The logarithm of the mean cost, and for the target zero a reward for each decade of decay."""
    problem, (x0, xi) = policy.problem, scenarios
    quiet = 0 if policy.network.settings["tracking"] else len(x0) // 4
    x0 = torch.cat([0.03 * x0[:quiet], x0[quiet:]])  # Short runs reach small fields only by starting there.
    run = simulate(problem.step, policy.act, x0, problem.along(xi, problem.horizon))
    costs = problem.cost(run)
    require_finite(run, costs)
    value = costs[quiet:].mean().log()
    for constraint in problem.constraints if constraint_weight else ():  # Only moving agents have any.
        value = value + constraint_weight * (constraint.values(run) + MARGIN).relu().amax(-1).mean()
    if quiet:
        energy_left = run.x[:, -1].square().mean(1) / x0.square().mean(1)
        value = value + 0.02 * (energy_left + 1e-8).log().mean()
    return value


@one_thread()
@stopping.honoured()
def train(
    problem: SwarmProblem,
    seed: int = 0,
    *,
    network: BranchTrunk | None = None,
    practice: Sequence[SwarmProblem] | None = None,
    updates: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    constraint_weight: float | None = None,
    progress: bool = True,
) -> Policy:
    """Train the policy that all agents share, by differentiating the closed loop.

    A `network` is trained in place. The other settings are those of a `Recipe`, and any that are left out
    come from `recipe(problem)`.
    """
    given: dict[str, Any] = dict(
        practice=practice,
        updates=updates,
        batch=batch,
        learning_rate=learning_rate,
        constraint_weight=constraint_weight,
    )
    changes = {name: value for name, value in given.items() if value is not None}
    settings = dataclasses.replace(recipe(checked_swarm(problem)), **changes)
    size, weight = _checks.whole_number("batch", settings.batch), settings.constraint_weight
    if not 0 <= weight < math.inf:
        raise ValueError(f"constraint_weight must be finite and not negative, found {weight!r}.")
    rng = random_stream(seed, "training")
    with seeded(seed):
        network = (network or settings.new_network()).to(problem.device, problem.dtype)
    policies = [Policy(each, network) for each in settings.practice]
    if {(each.problem.family, each.problem.nx) for each in policies} != {(problem.family, problem.nx)}:
        raise ValueError("practice must hold one or more problems with the equation and states of `problem`.")
    agent_steps = max(each.problem.horizon * (each.problem.agents + problem.nx / 50) for each in policies)
    _checks.fits_in_memory(
        "One update",
        int(12 * network.settings["width"] * size * agent_steps),
        "Use a smaller domain or batch.",
    )
    pool, held_out = problem.sample(POOL, rng), problem.sample(16, random_stream(seed, "validation"))
    turns, policy = cycle(policies), Policy(problem, network)
    policy.longest_step = max(getattr(each, "dt", 0.0) for each in settings.practice)
    fit(
        policy,
        lambda: loss(next(turns), pool.select(rng.integers(POOL, size=size)), weight),
        validate=lambda: torch.stack([loss(each, held_out, weight) for each in policies[:2]]).mean(),
        updates=settings.updates,
        learning_rate=settings.learning_rate,
        optimiser=settings.optimiser,
        progress=progress,
        history=policy.history,
    )
    return policy
