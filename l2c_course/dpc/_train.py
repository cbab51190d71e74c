"""The loss of a closed loop, and the training that minimises it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from .. import _checks, _scales, stopping, training
from ..policy import Policy, mlp
from ..problem import Problem, Scenarios, random_stream
from ..threads import one_thread
from ._penalties import ExactPenalty
from ._penalty_method import fit_in_rounds
from ._unrolling import Unroller, unroll, unroll_compiled

_VALIDATION_SCENARIOS = 1024
# Violations become rare, and it takes more scenarios to see them.
_RARE_EVENTS = 3
# Constraints put kinks and jumps into the optimal law, which a deeper network follows more sharply.
_CONSTRAINED_NETWORK = {"width": 64, "depth": 3}


@one_thread()
@stopping.honoured()
def train(
    problem: Problem,
    seed: int = 0,
    *,
    stationary: bool = False,
    network: nn.Module | None = None,
    updates: int | None = None,
    batch: int = 256,
    learning_rate: float = 0.05,
    optimiser: Callable[..., torch.optim.Optimizer] = training.soap,
    penalty: float = 1.0,
    compile: bool = False,
    progress: bool = True,
) -> Policy:
    """Train a policy for `problem`, on fresh scenarios at each update. Its `.history` records the training.

    Args:
        problem: the statement. Training follows its device and dtype.
        seed: fixes the first weights and the scenarios.
        stationary: hide the step k from the policy, so that it can run without end.
        network: your own module, trained in place; see `Policy`.
        updates: the number of gradient steps: by default 160. Hard constraints add up to 960, in rounds that
            stop once the constraints are kept, or are kept no better than before.
        batch: scenarios in each update; three times as many in those rounds.
        learning_rate: the peak of the schedule.
        optimiser: called as `optimiser(weights, lr=...)`.
        penalty: multiplies the weight of the penalty on hard constraints.
        compile: run the closed loop through `torch.compile`. That takes a C++ compiler and half a minute,
            and pays for some thousands of updates.
        progress: show a progress bar.
    """
    rng = random_stream(seed, "training")
    updates = None if updates is None else _checks.whole_number("updates", updates)
    learning_rate = _checks.positive("learning_rate", learning_rate)
    with training.seeded(seed):
        policy = Policy(problem, network, stationary)
        charge = ExactPenalty(problem, _checks.positive("penalty", penalty))
        if charge.sizes and network is None:
            deeper = mlp(policy.feature_count, problem.nu, **_CONSTRAINED_NETWORK)
            policy.network = deeper.to(problem.device, problem.dtype)
        more = _RARE_EVENTS if charge.sizes else 1
        _check_size(policy, more * _checks.whole_number("batch", batch))
        _check_gradient_flows(problem)
        held_out = problem.sample(more * _VALIDATION_SCENARIOS, random_stream(seed, "validation"))

        def batch_loss() -> Tensor:
            scenarios = problem.sample(more * batch if charge.weight else batch, rng)
            return loss(policy, scenarios, charge, unroll_compiled if compile else unroll)

        score = partial(loss, policy, penalty=charge)
        if charge.sizes:
            with training.keeping(policy, policy.history):
                fit_in_rounds(
                    policy, score, batch_loss, charge, held_out, updates, learning_rate, optimiser, progress
                )
        else:
            training.fit(
                policy,
                batch_loss,
                validate=partial(score, held_out),
                updates=160 if updates is None else updates,
                learning_rate=learning_rate,
                optimiser=optimiser,
                progress=progress,
                history=policy.history,
            )
    return policy.eval()


def loss(
    policy: Policy,
    scenarios: Scenarios,
    penalty: ExactPenalty,
    closed_loop: Unroller = unroll,
) -> Tensor:
    """The mean cost of the closed loop, plus penalties on hard constraints and on saturation."""
    problem = policy.problem
    run, logits = closed_loop(policy, scenarios.x0, problem.along(scenarios.xi, problem.horizon))
    cost = problem.cost(run)
    training.require_finite(run, cost)
    with torch.no_grad():
        size = (cost.mean() - _scales.cost_floor(problem, run)).abs()
    charges = penalty(run, size)
    training.require_finite(run, charges)
    # Far out on the squashing function the gradient vanishes, and a wrong input could never be put right.
    saturation = 1e-3 * policy.saturation(logits).square().mean()
    return cost.mean() + charges.mean() + size * saturation


def _check_size(policy: Policy, batch: int) -> None:
    problem = policy.problem
    # Autograd keeps some tens of arrays of the state's size for each step, and every hidden layer.
    per_step = 20 * problem.nx + 2 * sum(len(weight) for weight in policy.parameters() if weight.ndim > 1)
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
