"""The neural policy that DPC trains: scaled features in, bounded inputs out."""

from typing import Any

import torch
from torch import Tensor, nn

from . import _scales, maths
from ._calling import call
from .closed_loop import Controller
from .problem import Problem
from .training import History

# Accuracy is decided by errors far smaller than the first one, so the network sees them enlarged.
_ERROR_MAGNIFICATION = 3.0
_FLAT = 2.0  # Beyond this logit the sigmoid is within 2% of its end.


def mlp(inputs: int, outputs: int, width: int = 48, depth: int = 2) -> nn.Sequential:
    """A network with `depth` hidden layers, whose outputs start near zero."""
    hidden = [
        layer for size in [inputs] + [width] * (depth - 1) for layer in (nn.Linear(size, width), nn.GELU())
    ]
    last = nn.Linear(width, outputs)
    nn.init.uniform_(last.weight, -0.1 / width**0.5, 0.1 / width**0.5)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*hidden, last)


class Policy(Controller, nn.Module):
    """u = squash(network(features(x, xi, k))), inside the input bounds whatever the weights.

    Args:
        problem: gives the bounds, and the ranges from which the features are scaled.
        network: any module from (batch, `feature_count`) to (batch, nu). By default, `mlp`.
        stationary: leave the step k out of the features.
    """

    saved_as = "policy"
    problem: Problem
    centre: Tensor
    spread: Tensor
    clock: Tensor
    low: Tensor
    high: Tensor
    bounds: Tensor
    ramps: Tensor
    flat_ends: Tensor

    def __init__(self, problem: Problem, network: nn.Module | None = None, stationary: bool = False) -> None:
        nn.Module.__init__(self)
        if not isinstance(problem, Problem):
            raise TypeError(
                f"Expected a Problem, found {type(problem).__name__}. For a swarm, use swarm.train."
            )
        if not isinstance(network, nn.Module | None):
            raise TypeError(f"network must be a torch.nn.Module, found {type(network).__name__}.")
        self.problem, self.stationary, self.history = problem, stationary, History()
        typical = _scales.typical_run(problem)
        x, xi = typical.x.flatten(0, 1), typical.xi.flatten(0, 1)
        centre, spread = _scales.centre_and_spread(call(problem.observe, x, xi))
        if problem.error:
            mean, deviation = _scales.centre_and_spread(call(problem.error, x, xi))
            centre = torch.cat([centre, 0 * mean])
            spread = torch.cat([spread, torch.hypot(mean, deviation) / _ERROR_MAGNIFICATION])
        # The optimal law changes fastest near the end, which the inverse of the steps left resolves.
        steps_left = torch.arange(problem.horizon, 0, -1)
        clock = torch.stack([1.7 - 3.4 * steps_left / problem.horizon, 3 / steps_left - 0.5], 1)
        low, high = map(torch.tensor, _scales.input_range(problem))
        fixed = {
            "centre": centre,
            "spread": spread,
            "clock": clock[:, : 0 if stationary else 2],
            "low": low,
            "high": high,
        }
        for name, values in fixed.items():
            self.register_buffer(name, values.clone())
        self.feature_count = len(centre) + self.clock.shape[1]
        self.network = mlp(self.feature_count, problem.nu) if network is None else network
        self.register_buffer("bounds", torch.tensor(problem.input_bounds.T), persistent=False)
        # Batch norm and dropout would make the network that trains differ from the one that runs.
        self.to(problem.device, problem.dtype).eval()
        self._find_open_sides()
        self.register_load_state_dict_post_hook(Policy._find_open_sides)
        self._check_network(self.features(typical.x[:, 0], typical.xi[:, 0], 0))

    def _find_open_sides(self, *_: object) -> None:
        """`low` and `high` are the range in which the inputs are of use. A bound may lie far beyond it."""
        half = (self.high - self.low) / 2
        room = torch.stack([self.bounds[0] - self.low, self.bounds[1] - self.high]) / half.where(half > 0, 1)
        sides = room.new_tensor([[-1], [1]])
        self.has_open_side = bool(room.any())
        self.register_buffer("ramps", sides * torch.where(room == 0, torch.inf, 1), persistent=False)
        self.register_buffer("flat_ends", _FLAT * sides + room, persistent=False)

    def _check_network(self, features: Tensor) -> None:
        wanted = f"The network must map {self.feature_count} features to {self.problem.nu} outputs"
        try:
            logits = self.network(features)
        except RuntimeError as error:
            raise ValueError(
                f"{wanted}: {error}. torch.nn.LazyLinear finds its input size by itself."
            ) from error
        if logits.shape != (len(features), self.problem.nu):
            raise ValueError(
                f"{wanted}, but gave shape {tuple(logits.shape)} for a batch of {len(features)}."
            )
        others_moved = self.network(torch.cat([features[:1], features[1:] + 1]))
        if not torch.allclose(others_moved[0], logits[0], rtol=1e-4, atol=1e-6, equal_nan=True):
            raise ValueError(
                "The network's answer for one state depends on the rest of the batch, or on chance. "
                "Batch norm needs track_running_stats=True."
            )

    def features(self, x: Tensor, xi: Tensor, k: int | Tensor) -> Tensor:
        observe = self.problem.observe
        seen = observe(x, xi) if observe is maths.concat else call(observe, x, xi)
        if self.problem.error:
            seen = torch.cat([seen, call(self.problem.error, x, xi)], -1)
        scaled = (seen - self.centre) / self.spread
        return scaled if self.stationary else torch.cat([scaled, self.clock[k].expand(x.shape[0], -1)], -1)

    def squash(self, logits: Tensor) -> Tensor:
        """A sigmoid from `low` to `high`. Towards a bound that lies beyond them, a straight ramp is added."""
        u = torch.lerp(self.low, self.high, torch.sigmoid(2 * logits))
        if not self.has_open_side:
            return u
        beyond = logits - logits.clamp(self.ramps[0], self.ramps[1])
        return u.addcmul(beyond, self.high - self.low, value=0.5).clamp(self.bounds[0], self.bounds[1])

    def logits_for(self, u: Any) -> Tensor:
        """The logits that give about these inputs, kept off the flat ends of `squash`."""
        share = (self.low.new_tensor(u) - self.low) / (self.high - self.low)
        return torch.logit(share.nan_to_num(0.5), eps=0.1) / 2

    def saturation(self, logits: Tensor) -> Tensor:
        """How far each logit lies out on a flat end of `squash`, where the gradient vanishes."""
        return (logits - logits.clamp(self.flat_ends[0], self.flat_ends[1])).abs()

    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        return self.squash(self.network(self.features(x, xi, k)))
