"""The Kuramoto–Sivashinsky equation on a ring, forced by evenly spaced agents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import fft, irfft, rfft

from .. import _checks
from ..problem import Trajectory
from ..swarm_problem import Sensors, SwarmProblem
from ._origin import built_in

COARSEST_CELL = 0.8  # A coarser grid cannot hold the waves that take energy out of the field.
SPIN_UP = 50.0  # The time in which random waves of about the right size settle on the attractor.
MOST = 2**20  # Grid points, and agents.


@dataclass(eq=False)
class KuramotoSivashinsky(SwarmProblem):
    """z_t + z z_y + z_yy + z_yyyy = Σ u_i exp(-(y - p_i)² / 2), with p_i = (i + ½) length / agents."""

    length: float
    points: int
    agents: int
    dt: float
    horizon: int
    family = "Kuramoto–Sivashinsky"

    def __post_init__(self) -> None:
        self.length, self.dt = _checks.positive("length", self.length), _checks.positive("dt", self.dt)
        for name in ("points", "agents", "horizon"):
            setattr(self, name, _checks.whole_number(name, getattr(self, name)))
        if max(self.points, self.agents) > MOST:
            raise ValueError(
                f"The limit is {MOST:,} points and agents, found {self.points:,} and {self.agents:,}."
            )
        if self.points < (least := math.ceil(self.length / COARSEST_CELL)):
            raise ValueError(
                f"A length of {self.length:g} needs at least {least} points, found {self.points}."
            )
        self.nx = self.nxi = self.points
        self.input_bounds = np.broadcast_to([-1.0, 1.0], (self.agents, 2))
        self._prepare()

    def _prepare(self) -> None:
        modes = np.arange(self.points // 2 + 1)
        q = 2 * np.pi * modes / self.length
        growth = q**2 - q**4
        implicit = 1 / (1 - self.dt / 2 * growth)
        footprint = math.sqrt(2 * np.pi) * np.exp(-(q**2) / 2) * self.points / self.length
        factors = [
            implicit * (1 + self.dt / 2 * growth),
            implicit * self.dt * -0.5j * q,
            implicit * self.dt * footprint * np.exp(-0.5j * q * self.share),
        ]
        self._linear, self._advection, self._forcing = torch.as_tensor(
            np.array(factors), dtype=self.dtype.to_complex(), device=self.device
        )
        self._alias = torch.as_tensor(modes % self.agents, device=self.device)

    def to(self, device: Any = None, dtype: torch.dtype | None = None) -> Self:
        moved = super().to(device, dtype)
        moved._prepare()
        return moved

    @property
    def share(self) -> float:
        return self.length / self.agents

    @property
    def grid(self) -> np.ndarray:
        return np.arange(self.points) * self.length / self.points

    @property
    def positions(self) -> np.ndarray:
        return (np.arange(self.agents) + 0.5) * self.share

    def step(self, x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        """Crank–Nicolson on the linear terms and explicit Euler on the rest, wave by wave."""
        z, squared = rfft(torch.stack([x, x * x]))
        pushes = fft(u).index_select(-1, self._alias)  # To m even agents, waves n and n + m look alike.
        return irfft(self._linear * z + self._advection * squared + self._forcing * pushes, self.points)

    def cost(self, run: Trajectory) -> Tensor:
        return 10 * (run.x - run.xi)[:, 1:].square().mean((1, 2)) + 0.001 * run.u.square().mean((1, 2))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """States on the attractor, and the target zero. A seed gives the same fields on every grid."""
        points = next_fast_len(math.ceil(self.length / 0.6), real=True)
        plant = self.replace(points=points, agents=1, dt=0.05)
        waves = math.ceil(self.length / (2 * np.pi))
        amplitudes = rng.normal(0, (2 * waves) ** -0.5, (count, waves + 1, 2)) @ [1, 1j]
        amplitudes[:, 0] = 0
        z = plant.tensor("z", np.fft.irfft(amplitudes, points, norm="forward"), points)
        for _ in range(round(SPIN_UP / plant.dt)):
            z = plant.step(z, z.new_zeros(count, 1), z)
        z = irfft(rfft(z, norm="forward"), self.points, norm="forward")
        return z, torch.zeros_like(z[:1]).expand(count, -1)

    def sensors(self, offsets: Sequence[float]) -> Sensors:
        """Read z - xi off the cubic through the four nearest grid points."""
        cells = (self.positions[:, None] + offsets).ravel() * self.points / self.length
        left, s = np.divmod(cells, 1)
        nodes = np.arange(-1, 3)
        cubic = np.vander(s, 4) @ np.linalg.inv(np.vander(nodes))
        index = torch.as_tensor((left[:, None] + nodes) % self.points, device=self.device).long().flatten()
        weights = self.tensor("the offsets", cubic, 4)[..., None]

        def read(x: Tensor, xi: Tensor) -> Tensor:
            nearest = (x - xi).T.contiguous().index_select(0, index).unflatten(0, (-1, 4))
            return (weights * nearest).sum(1).T.unflatten(1, (self.agents, -1))

        return read

    def context(self, x: Tensor) -> Tensor:
        # All places on a ring are alike, so only the distance to the next agent is worth knowing.
        return x.new_tensor([min(self.share, np.pi) - np.pi / 2])


@built_in
def kuramoto_sivashinsky(
    length: float = 500.0, points: int = 1024, agents: int = 200, dt: float = 0.05, horizon: int = 200
) -> KuramotoSivashinsky:
    """Calm a chaotic field, at a cost of 10 mean z² + 0.001 mean u². Values from the CINOC tutorial."""
    return KuramotoSivashinsky(length, points, agents, dt, horizon)
