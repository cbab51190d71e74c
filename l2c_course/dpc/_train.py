"""`dpc.train`: its settings, and the checks before and after the work."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from .. import _checks, _scales, stopping, training
from ..policy import Policy
from ..problem import Problem, random_stream
from ..threads import one_thread
from ._trainer import Trainer

_BATCH = 128
# It takes more scenarios to see rare violations. They cost little until a batch holds about so many steps.
_STEPS_IN_A_BATCH = 8000
_WIDEST_NETWORK = 3 * 64


@one_thread()
@stopping.honoured()
def train(
    problem: Problem,
    seed: int = 0,
    *,
    stationary: bool = False,
    network: nn.Module | None = None,
    updates: int | None = None,
    batch: int | None = None,
    learning_rate: float = 0.05,
    optimiser: Callable[..., torch.optim.Optimizer] = training.soap,
    penalty: float = 1.0,
    progress: bool = True,
) -> Policy:
    """Train a policy for `problem`, on fresh scenarios at each update. Its `.history` records the training.

    If its validation runs diverge or break a hard constraint, a warning and `history.trouble` say so.

    Args:
        problem: the statement. Training follows its device and dtype.
        seed: fixes the first weights and the scenarios.
        stationary: hide the step k from the policy, so that it can run without end.
        network: your own module, trained in place; see `Policy`.
        updates: the number of gradient steps. By default there are 160, and then more for as long as they pay.
        batch: scenarios in each update: by default 128, and up to 384 under hard constraints.
        learning_rate: the peak of the schedule.
        optimiser: called as `optimiser(weights, lr=...)`.
        penalty: above 1, the penalty on hard constraints is heavier: it aims at so many times fewer violations.
        progress: show a progress bar.
    """
    updates = None if updates is None else _checks.whole_number("updates", updates)
    with training.seeded(_checks.whole_number("seed", seed, least=0)), _without_onednn():
        checked = Policy(problem, network, stationary)
        batch = _default_batch(problem) if batch is None else _checks.whole_number("batch", batch)
        _check_size(checked, batch)
        _check_gradient_flows(problem)
        trainer = Trainer(
            problem=problem,
            seed=seed,
            network=network,
            stationary=stationary,
            batch=batch,
            learning_rate=_checks.positive("learning_rate", learning_rate),
            optimiser=optimiser,
            strictness=_checks.positive("penalty", penalty),
            progress=progress,
        )
        policy = trainer.train(updates)
    if policy.history.trouble:
        warnings.warn(f"Training did not succeed. {policy.history.trouble}", stacklevel=4)
    return policy.eval()


def _default_batch(problem: Problem) -> int:
    if all(each.price for each in problem.constraints):
        return _BATCH
    return int(np.clip(_STEPS_IN_A_BATCH // problem.horizon, _BATCH, 3 * _BATCH))


@contextmanager
def _without_onednn() -> Iterator[None]:
    """On small batches, that library takes longer to start an activation function than torch takes to compute it."""
    before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = before


def _check_size(policy: Policy, batch: int) -> None:
    problem = policy.problem
    # Autograd keeps some tens of arrays of the state's size for each step, and every hidden layer.
    hidden = sum(len(weight) for weight in policy.parameters() if weight.ndim > 1)
    per_step = 20 * problem.nx + 2 * max(hidden, _WIDEST_NETWORK)
    _checks.fits_in_memory(
        "One update", batch * problem.horizon * per_step, "Use a smaller batch or horizon."
    )


def _check_gradient_flows(problem: Problem) -> None:
    """Dynamics that leave autograd would otherwise train without complaint, to a wrong policy."""
    x, xi = problem.sample(16, random_stream(0, "scaling"))
    u = x.new_tensor(np.mean(_scales.input_range(problem), axis=0)).expand(len(x), -1)
    for name, x_leaf in {"u": False, "x": True}.items():
        arguments = x.clone().requires_grad_(x_leaf), u.clone().requires_grad_(not x_leaf)
        try:
            flows = problem.step(*arguments, problem.along(xi, 1)[:, 0]).requires_grad
        except RuntimeError:
            flows = False
        if not flows:
            raise ValueError(
                f"The dynamics pass no gradient to {name}. Write them with l2c_course.maths or torch: "
                "NumPy, .item() and .detach() cut the gradient."
            )
