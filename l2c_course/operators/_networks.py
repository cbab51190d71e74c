"""The two architectures."""

from typing import Any

import torch
from torch import Tensor, nn

from .. import _checks
from ..policy import mlp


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
