"""Fitting an operator to examples."""

from collections.abc import Callable

import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

from .. import _checks, training
from ..threads import one_thread
from ._units import standardised


def relative_error(predicted: Tensor, exact: Tensor) -> Tensor:
    """‖predicted - exact‖ / ‖exact‖ for each field. On an even grid the weights of the L² norm cancel."""
    if predicted.shape != exact.shape:
        shapes = f"{tuple(exact.shape)}, found {tuple(predicted.shape)}"
        raise ValueError(f"Expected predictions of shape {shapes}.")
    return (predicted - exact).norm(dim=-1) / exact.norm(dim=-1)


def soap(weights: list[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    """`training.soap` with its bases refreshed less often, since no rollout hides their cost here."""
    return SOAP(weights, lr=lr, betas=(0.9, 0.95), weight_decay=0, precondition_frequency=10)


@one_thread()
def train(
    model: nn.Module,
    inputs: Tensor,
    outputs: Tensor,
    seed: int = 0,
    *,
    updates: int = 1000,
    batch: int = 128,
    learning_rate: float = 0.01,
    optimiser: Callable[..., torch.optim.Optimizer] = soap,
    progress: bool = True,
) -> training.History:
    """Minimise the mean relative error of `model(inputs)`, in place. The seed fixes the batches.

    The model moves to the device and dtype of the examples, which may be in any units. It ends in evaluation mode.
    """
    _check_examples(inputs, outputs)
    inputs, outputs, batch = inputs.detach(), outputs.detach(), _checks.whole_number("batch", batch)
    _checks.fits_in_memory("One update", 100 * batch * outputs.shape[1], "Use a smaller batch.")
    model.to(inputs.device, inputs.dtype)

    with training.seeded(seed), standardised(model, inputs, outputs) as (into, out_of):
        standard = into.standard(inputs)

        def loss() -> Tensor:
            rows = torch.randint(len(inputs), (batch,))
            predicted = out_of.centre + out_of.scale * model(standard[rows])
            return relative_error(predicted, outputs[rows]).mean()

        return training.fit(
            model.train(),
            loss,
            updates=updates,
            learning_rate=learning_rate,
            optimiser=optimiser,
            progress=progress,
        )


def _check_examples(inputs: Tensor, outputs: Tensor) -> None:
    if not all(isinstance(part, Tensor) and part.is_floating_point() for part in (inputs, outputs)):
        raise TypeError("The examples must be floating-point tensors. Convert them with torch.as_tensor.")
    if inputs.device != outputs.device:
        raise ValueError(f"The inputs are on {inputs.device}, and the outputs on {outputs.device}.")
    if inputs.ndim < 2 or outputs.ndim != 2 or not 0 < len(inputs) == len(outputs):
        shapes = f"{tuple(inputs.shape)} and {tuple(outputs.shape)}"
        raise ValueError(f"Expected inputs (count, ...) and outputs (count, points), found {shapes}.")
    if not (inputs.isfinite().all() and outputs.isfinite().all()):
        raise ValueError("Found NaN or infinity in the examples.")
    if not outputs.norm(dim=-1).all():
        raise ValueError("An output is zero everywhere, so its relative error is undefined. Leave it out.")
