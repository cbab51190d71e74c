"""Learning a map between functions of one variable from examples: the DeepONet, the FNO and their training."""

from collections.abc import Callable
from typing import Any

import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

from . import _checks, training
from .policy import mlp
from .threads import one_thread

__all__ = ["FNO", "DeepONet", "SpectralConvolution", "relative_error", "train"]


def relative_error(predicted: Tensor, exact: Tensor) -> Tensor:
    """‖predicted - exact‖ / ‖exact‖ for each field. On an even grid the weights of the L² norm cancel."""
    if predicted.shape != exact.shape:
        shapes = f"{tuple(exact.shape)}, found {tuple(predicted.shape)}"
        raise ValueError(f"Expected predictions of shape {shapes}.")
    return (predicted - exact).norm(dim=-1) / exact.norm(dim=-1)


def _check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        _checks.whole_number(name, size)


class DeepONet(nn.Module):
    """G(a)(y) = Σ branch_j(a) trunk_j(y), with `rank` terms.

    The branch reads `sensors` numbers. The trunk reads y through `waves` sines and cosines of the given
    `period`, which must be longer than the domain unless that is a ring. `y` is where to answer by default.
    """

    y: Tensor
    q: Tensor

    def __init__(
        self,
        sensors: int,
        y: Any,
        period: float,
        rank: int = 32,
        width: int = 64,
        depth: int = 4,
        waves: int = 16,
    ) -> None:
        super().__init__()
        _check_sizes(sensors=sensors, rank=rank, width=width, depth=depth, waves=waves)
        _checks.fits_in_memory("The weights", width * (sensors + depth * width + rank + waves), "Use fewer.")
        self.register_buffer("y", torch.as_tensor(y, dtype=torch.get_default_dtype()).clone())
        self.register_buffer(
            "q", 2 * torch.pi * torch.arange(1, waves + 1) / _checks.positive("period", period)
        )
        self.branch = mlp(sensors, rank, width, depth)
        self.trunk = nn.Sequential(nn.Linear(2 * waves, width), nn.GELU(), nn.Linear(width, rank))

    def basis(self, y: Any = None) -> Tensor:
        """The trunk's functions at the points y, as (rank, points)."""
        angles = torch.outer(self.y if y is None else torch.as_tensor(y).to(self.y), self.q)
        return self.trunk(torch.cat([angles.cos(), angles.sin()], -1)).T

    def forward(self, a: Tensor, y: Any = None) -> Tensor:
        if a.shape[-1] != (sensors := self.branch[0].in_features):
            raise ValueError(f"The branch reads {sensors} sensors, found {a.shape[-1]}. Interpolate to them.")
        return self.branch(a) @ self.basis(y)


class SpectralConvolution(nn.Module):
    """Multiply each low Fourier mode of v (batch, points, width) by a matrix of its own, and drop the rest."""

    used: Tensor

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        # Real and imaginary parts side by side: SOAP takes no complex weights.
        self.weight = nn.Parameter(torch.randn(modes, width, 2 * width) / (4 * width))
        self.register_buffer("used", torch.ones(modes, 1, 1, 2))
        self.used[0, ..., 1] = 0  # The mean of a real field is real, and a GPU's inverse FFT relies on it.

    def forward(self, v: Tensor) -> Tensor:
        points = v.shape[1]
        resolved = (points + 1) // 2  # A coarse grid holds fewer modes than there are matrices.
        matrices = torch.view_as_complex(self.weight.unflatten(-1, (-1, 2)) * self.used)[:resolved]
        low = torch.fft.rfft(v, dim=1)[:, : len(matrices)]
        return torch.fft.irfft(torch.einsum("bmi,mio->bmo", low, matrices), points, dim=1)


class FNO(nn.Module):
    """The Fourier neural operator on a ring: lift, then v ← GELU(K v + W v + b) in each layer, then project.

    It maps (batch, points), or (batch, points, channels), to (batch, points), on any even spacing of points.
    """

    def __init__(self, modes: int = 12, width: int = 16, depth: int = 3, channels: int = 1) -> None:
        super().__init__()
        _check_sizes(modes=modes, width=width, depth=depth, channels=channels)
        _checks.fits_in_memory("The weights", 2 * depth * modes * width**2, "Use fewer.")
        self.lift, self.project = nn.Linear(channels, width), nn.Linear(width, 1)
        self.spectral = nn.ModuleList(SpectralConvolution(width, modes) for _ in range(depth))
        self.local = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))

    def forward(self, a: Tensor) -> Tensor:
        fields, channels = a[..., None] if a.ndim == 2 else a, self.lift.in_features
        if fields.shape[2:] != (channels,):
            raise ValueError(f"Expected (batch, points) with {channels} channel(s), found {tuple(a.shape)}.")
        v = self.lift(fields)
        for spectral, local in zip(self.spectral, self.local, strict=True):
            v = nn.functional.gelu(spectral(v) + local(v))
        return self.project(v)[..., 0]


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

    The model moves to the device and dtype of the examples.
    """
    _check_examples(inputs, outputs)
    inputs, outputs, batch = inputs.detach(), outputs.detach(), _checks.whole_number("batch", batch)
    _checks.fits_in_memory("One update", 100 * batch * outputs.shape[1], "Use a smaller batch.")
    model.to(inputs.device, inputs.dtype)

    def loss() -> Tensor:
        rows = torch.randint(len(inputs), (batch,))
        return relative_error(model(inputs[rows]), outputs[rows]).mean()

    with training.seeded(seed):
        return training.fit(
            model, loss, updates=updates, learning_rate=learning_rate, optimiser=optimiser, progress=progress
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
