"""The network and the training settings that suit each built-in plant."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any

import numpy as np
import torch

from ..swarm_problem import SwarmProblem
from ..systems.chaotic import KuramotoSivashinsky
from ..systems.moving import Density, MovingAgents
from ..training import adam, soap
from ._policy import BranchTrunk

PRACTICE_SPACINGS = (3.0, 1.25, 2.5, 0.6, 2.8, 1.9, 2.5, 0.3)  # From just below π, where control ends.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train a swarm.

    Attributes:
        network: the arguments of a `BranchTrunk` that suits the plant's scales.
        practice: the problems that the updates take in turn: cheap ones with the states of the real one.
        constraint_weight: weighs the worst breach of each constraint against the logarithm of the cost.
    """

    network: dict[str, Any] | None = None
    practice: Sequence[SwarmProblem]
    updates: int = 200
    batch: int = 8
    learning_rate: float = 0.007
    optimiser: Callable[..., torch.optim.Optimizer] = adam
    constraint_weight: float = 5.0

    def new_network(self) -> BranchTrunk:
        if self.network is None:
            raise ValueError("No network is known to suit this plant. Make one with swarm.BranchTrunk(...).")
        return BranchTrunk(**self.network)


@singledispatch
def recipe(problem: SwarmProblem) -> Recipe:
    """The default settings for `problem`. For a plant of your own, add yours with `@recipe.register`."""
    return Recipe(practice=[problem])


@recipe.register
def _for_chaos(problem: KuramotoSivashinsky) -> Recipe:
    practice = []
    for spacing in PRACTICE_SPACINGS:
        agents = math.ceil(problem.length / spacing)
        duration = 0.5 + problem.length / agents  # A dense swarm is done sooner.
        practice.append(problem.replace(agents=agents, horizon=math.ceil(duration / problem.dt)))
    offsets = np.linspace(-4, 4, 13).tolist()
    return Recipe(network=dict(offsets=offsets, readings=13, context=1, pushes=[6.0]), practice=practice)


@recipe.register
def _for_moving_agents(problem: MovingAgents) -> Recipe:
    dimension = problem.dimension
    offsets = problem.footprint * np.linspace(-2, 2, 9 if dimension == 1 else 5)
    network = dict(
        offsets=offsets.tolist(),
        readings=2 * len(offsets) ** dimension,
        context=2 * dimension,
        pushes=[problem.constants.strength] * problem.pushes,
        speeds=[problem.speed / dimension**2] * dimension,
        tracking=True,
    )
    if isinstance(problem, Density):
        practice = [_in_steps(problem, problem.longest_step(), duration=1.0)]
        return Recipe(
            network=network,
            practice=practice,
            updates=140,
            batch=6,
            learning_rate=0.025,
            optimiser=soap,
            constraint_weight=2.0,
        )
    # The first moments in short steps, and the whole run in long ones.
    practice = [_in_steps(problem, 0.001, duration=0.02), _in_steps(problem, 0.005, duration=math.inf)]
    return Recipe(network=network, practice=practice, updates=120, learning_rate=0.02, optimiser=soap)


def _in_steps(problem: MovingAgents, dt: float, duration: float) -> MovingAgents:
    dt, duration = max(dt, problem.dt), min(duration, problem.dt * problem.horizon)
    return problem.replace(dt=dt, horizon=max(1, round(duration / dt)))
