"""Behaviour cloning: a policy fitted to labels."""

import torch
from torch import Tensor, nn

from .. import _checks, training
from ..policy import Policy
from ..problem import Problem
from ..threads import one_thread
from ._labelling import Labels, checked_steps

_BATCH = 512


@one_thread()
def clone(
    problem: Problem,
    labels: Labels,
    seed: int = 0,
    *,
    stationary: bool = False,
    network: nn.Module | None = None,
    updates: int = 400,
    learning_rate: float = 0.02,
    progress: bool = True,
) -> Policy:
    """The policy that fits the labels best in the mean square. The arguments are those of `dpc.train`."""
    if not isinstance(labels, Labels):
        raise TypeError(f"Expected Labels, from label or Labels.along, found {type(labels).__name__}.")
    if not len(labels):
        raise ValueError(f"There are no labels to fit. Failed solves: {dict(labels.failures)}.")
    x = problem.tensor("the labels' states", labels.x, problem.nx)
    xi = problem.tensor("the labels' parameters", labels.xi, problem.nxi)
    u = problem.tensor("the labels' inputs", labels.u, problem.nu)
    k = 0 if stationary else torch.from_numpy(checked_steps(problem, labels.k, len(x))).long()
    with training.seeded(_checks.whole_number("seed", seed, least=0)):
        policy = Policy(problem, network, stationary)
        features = policy.features(x, xi, k)
        width = (policy.high - policy.low).where(policy.high > policy.low, 1)

        def loss() -> Tensor:
            rows = torch.arange(len(u)) if len(u) <= _BATCH else torch.randint(len(u), (_BATCH,))
            return ((policy.squash(policy.network(features[rows])) - u[rows]) / width).square().mean()

        training.fit(
            policy,
            loss,
            updates=updates,
            learning_rate=learning_rate,
            optimiser=training.soap,
            progress=progress,
            history=policy.history,
        )
    return policy.eval()
