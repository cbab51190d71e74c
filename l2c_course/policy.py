"""The neural policy that DPC trains: scaled features in, bounded inputs out."""

import torch
from torch import Tensor, nn

from . import _scales
from .closed_loop import Controller
from .problem import Problem
from .training import History

# Accuracy is decided by errors far smaller than the first one, so the network sees them enlarged.
_ERROR_MAGNIFICATION = 3.0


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
        centre, spread = _scales.centre_and_spread(problem.observe(typical.x, typical.xi))
        if problem.error:
            mean, deviation = _scales.centre_and_spread(problem.error(typical.x, typical.xi))
            centre = torch.cat([centre, 0 * mean])
            spread = torch.cat([spread, torch.hypot(mean, deviation) / _ERROR_MAGNIFICATION])
        # The optimal law changes fastest near the end, which the inverse of the steps left resolves.
        steps_left = torch.arange(problem.horizon, 0, -1)
        clock = torch.stack([1.7 - 3.4 * steps_left / problem.horizon, 3 / steps_left - 0.5], 1)
        low, high = torch.tensor(problem.input_bounds).T.contiguous()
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
        self.to(problem.device, problem.dtype)
        self._check_network(self.features(typical.x[:, 0], typical.xi[:, 0], 0))

    def _check_network(self, features: Tensor) -> None:
        wanted = f"The network must map {self.feature_count} features to {self.problem.nu} outputs"
        try:
            found = tuple(self.network(features).shape)
        except RuntimeError as error:
            raise ValueError(
                f"{wanted}: {error}. torch.nn.LazyLinear finds its input size by itself."
            ) from error
        if found != (len(features), self.problem.nu):
            raise ValueError(f"{wanted}, but gave shape {found} for a batch of {len(features)}.")

    def features(self, x: Tensor, xi: Tensor, k: int | Tensor) -> Tensor:
        seen = self.problem.observe(x, xi)
        if self.problem.error:
            seen = torch.cat([seen, self.problem.error(x, xi)], -1)
        scaled = (seen - self.centre) / self.spread
        return scaled if self.stationary else torch.cat([scaled, self.clock[k].expand(x.shape[0], -1)], -1)

    def squash(self, logits: Tensor) -> Tensor:
        return torch.lerp(self.low, self.high, torch.sigmoid(2 * logits))

    def act(self, x: Tensor, xi: Tensor, k: int) -> Tensor:
        return self.squash(self.network(self.features(x, xi, k)))
