"""Rescale a policy's features to the runs that it really makes."""

from typing import Any

import torch

from ..policy import Policy
from ..problem import Trajectory

# The first scales come from runs under random inputs. Good runs may fill a tenth of that range, and a network is
# slow to learn from features that hardly vary.
MOST_ZOOM = 20.0
ROOM = 2.0  # standard deviations in one unit of a feature. A scale that was about right stays as it is.


@torch.no_grad()
def zoom_in(policy: Policy, run: Trajectory) -> None:
    """The first layer makes up for the new scales, so the law stays as it is."""
    count, first_spread = len(policy.centre), Policy(policy.problem).spread
    features = policy.features(run.x.flatten(0, 1), run.xi.flatten(0, 1), 0)[:, :count]
    spread = (ROOM * policy.spread * features.std(0)).clamp(first_spread / MOST_ZOOM, first_spread)
    shift = features.mean(0)
    layer: Any = policy.network.get_submodule("0")
    layer.bias += layer.weight[:, :count] @ shift
    layer.weight[:, :count] *= spread / policy.spread
    policy.centre += shift * policy.spread
    policy.spread.copy_(spread)
