"""The network that every agent runs, and the controller that it makes."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from .. import _checks
from ..closed_loop import Controller
from ..swarm_problem import SwarmProblem
from ..training import History


class BranchTrunk(nn.Module):
    """The network that every agent runs: output c is Σ_j branch_j(readings) trunk_jc(context).

    `BranchTrunk(**network.settings)` builds another of the same shape.

    Args:
        offsets: where the sensors sit, from the agent, in units of length. In two dimensions, along each axis.
        readings, context: how many numbers the branch and the trunk take.
        pushes: the scale of each output that acts on the field.
        speeds: the scale of each output that moves the agent.
        tracking: whether the target may be other than zero. If not, the branch has no biases, so that
            an agent that reads zero does exactly nothing.
    """

    def __init__(
        self,
        offsets: Sequence[float],
        readings: int,
        context: int,
        pushes: Sequence[float],
        speeds: Sequence[float] = (),
        tracking: bool = False,
        width: int = 32,
    ) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {
            "offsets": [float(offset) for offset in offsets],
            "readings": readings,
            "context": context,
            "pushes": list(pushes),
            "speeds": list(speeds),
            "tracking": tracking,
            "width": _checks.whole_number("width", width),
        }
        layer = partial(nn.Linear, out_features=width, bias=tracking)
        self.branch = nn.Sequential(layer(readings), nn.SiLU(), layer(width), nn.SiLU())
        outputs = len(pushes) + len(speeds)
        self.trunk = nn.Sequential(nn.Linear(context, 16), nn.Tanh(), nn.Linear(16, outputs * width))

    def forward(self, readings: Tensor, context: Tensor) -> Tensor:
        features = self.branch(readings)
        weights = self.trunk(context).unflatten(-1, (-1, features.shape[-1]))
        return (weights * features.unsqueeze(-2)).sum(-1)


class Policy(Controller, nn.Module):
    """A network at work on one problem. `policy.on(other)` puts the same network to work on another."""

    saved_as = "swarm"
    stationary = True
    longest_step = 0.0  # The longest dt that training saw, where that is known.
    problem: SwarmProblem

    def __init__(self, problem: SwarmProblem, network: BranchTrunk) -> None:
        super().__init__()
        self.problem, self.network, self.history = checked_swarm(problem), network, History()
        settings = network.settings
        self.read = problem.sensors(settings["offsets"])
        # Mean-field scaling: an agent answers for its share of the domain, so a denser swarm pushes no harder.
        scales = [push * problem.share for push in settings["pushes"]] + settings["speeds"]
        self.scales = problem.tensor("the network's outputs", scales, problem.nu // problem.agents)
        self.low, self.high = problem.bounds()
        self.eval()  # Batch norm and dropout would make the network that trains differ from the one that runs.

    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        if not self.network.settings["tracking"] and xi.any():
            raise ValueError("This policy was trained only to reach zero, so the target xi must be zero.")
        demand = self.network(self.read(x, xi), self.problem.context(x))
        return (self.scales * demand).flatten(1).clamp(self.low, self.high)

    def on(self, problem: SwarmProblem) -> "Policy":
        """The controller for another grid, domain length or number of agents. Nothing is trained."""
        if checked_swarm(problem).family != self.problem.family:
            raise ValueError(
                f"This policy is for {self.problem.family}, and the problem is {problem.family}."
            )
        if self.longest_step and getattr(problem, "dt", 0) > self.longest_step:
            raise ValueError(
                f"This policy has practised steps of up to {self.longest_step:g}, and its gain may be too high "
                "for a longer dt. Train with the step that you run."
            )
        moved = Policy(problem, copy.deepcopy(self.network).to(problem.device, problem.dtype))
        moved.history, moved.longest_step = self.history, self.longest_step
        return moved


def checked_swarm(problem: Any) -> SwarmProblem:
    if not isinstance(problem, SwarmProblem):
        found = type(problem).__name__
        raise TypeError(
            f"Expected a plant with agents, such as systems.kuramoto_sivashinsky(), found {found}."
        )
    return problem
