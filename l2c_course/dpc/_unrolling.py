"""The closed loop that DPC differentiates, as it is written or compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..closed_loop import simulate
from ..policy import Policy
from ..problem import Trajectory

Unroller = Callable[[Policy, Tensor, Tensor], tuple[Trajectory, Tensor]]

# A call of compiled code has a fixed price, and compiling takes time in proportion to the steps in one call.
_MOST_STEPS_IN_A_CALL = 6


def unroll(policy: Policy, x0: Tensor, xi: Tensor, steps: Any = None) -> tuple[Trajectory, Tensor]:
    """The run, and the network's outputs along it. `steps` numbers the steps of a run that starts late."""
    logits = []

    def law(x: Tensor, xi: Tensor, k: int) -> Tensor:
        logits.append(policy.network(policy.features(x, xi, k if steps is None else steps[k])))
        return policy.squash(logits[-1])

    return simulate(policy.problem.step, law, x0, xi), torch.stack(logits)


@cache
def _compiled_piece() -> Callable[..., tuple[Trajectory, Tensor]]:
    if " " in torch.__file__:  # torch hands its own folder to the linker without quotes.
        raise RuntimeError("torch cannot compile from a folder with a space in its path. Use compile=False.")
    return torch.compile(unroll, dynamic=False, options={"cpp_wrapper": True})


def unroll_compiled(policy: Policy, x0: Tensor, xi: Tensor) -> tuple[Trajectory, Tensor]:
    """As `unroll`, in pieces of equal length that all run one compiled graph. It needs a C++ compiler."""
    horizon = xi.shape[1] - 1
    length = max(n for n in range(1, _MOST_STEPS_IN_A_CALL + 1) if horizon % n == 0)
    steps = torch.arange(horizon, device=x0.device)[:, None]
    # Every piece must get arguments of one kind, or torch would compile the first one apart.
    states, inputs, logits = [x0[:, None].clone().requires_grad_()], [], []
    for k in range(0, horizon, length):
        x, parameters = states[-1][:, -1].contiguous(), xi[:, k : k + length + 1].contiguous()
        run, outputs = _compiled_piece()(policy, x, parameters, steps[k : k + length])
        states.append(run.x[:, 1:])
        inputs.append(run.u)
        logits.append(outputs)
    return Trajectory(torch.cat(states, 1), torch.cat(inputs, 1), xi), torch.cat(logits)
