"""Agents that move about the unit interval or square while they heat a field, or herd a density."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from .. import _checks, maths
from ..problem import Constraint, Trajectory
from ..swarm_problem import Sensors, SwarmProblem
from ._origin import built_in
from .fields import MOST_POINTS, DirichletGrid

MOST_AGENTS = 1024  # The collision penalty looks at every pair.
CLEARANCE = 0.02  # Agents should keep this far from the walls.


@dataclass(frozen=True, kw_only=True)
class Plant:
    """The constants of one equation, and the settings with which `moving_agents` builds it."""

    dimension: int
    diffusivity: float
    footprint: float  # σ
    strength: float  # The sum of the bounds on the pushes, in the default swarm.
    region: float  # Agents start in the middles of equal cells that tile a central region of this side.
    radius: float  # The collision radius, as a share of the spacing at the start.
    collision_weight: float
    points: int
    agents: int
    speed: float
    dt: float = 0.001
    horizon: int = 300


PLANTS = {
    "heat": Plant(
        dimension=1,
        diffusivity=0.2,
        footprint=0.1,
        strength=8 * 40,
        region=0.6 * 8 / 7,
        radius=7 / 12,
        collision_weight=1,
        points=100,
        agents=8,
        speed=2.0,
    ),
    "fisher-kpp": Plant(
        dimension=1,
        diffusivity=0.005,
        footprint=0.05,
        strength=20 * 40,
        region=0.6 * 20 / 19,
        radius=0.5,
        collision_weight=1,
        points=100,
        agents=20,
        speed=2.0,
    ),
    "heat-2d": Plant(
        dimension=2,
        diffusivity=0.2,
        footprint=0.15,
        strength=16 * 40,
        region=0.64,
        radius=0.5,
        collision_weight=20,
        points=32,
        agents=16,
        speed=5.0,
    ),
    "density": Plant(
        dimension=2,
        diffusivity=0.01,
        footprint=0.15,
        strength=6,
        region=0.8,
        radius=0.4,
        collision_weight=20,
        points=24,
        agents=16,
        speed=1.0,
        dt=0.01,
        horizon=200,
    ),
}


@dataclass(eq=False)
class MovingAgents(SwarmProblem):
    """z_t = diffusivity Δz + reaction(z) + Σ u_i exp(-|y - p_i|² / (2σ²)), z = 0 on the walls, and p_i' = v_i.

    The state is the flat field followed by the positions. Each agent's inputs are u_i followed by v_i.
    """

    plant: str
    points: int
    agents: int
    speed: float
    dt: float
    horizon: int
    effort: float
    pushes = 1  # The components of one agent's push.

    def __post_init__(self) -> None:
        if type(self) is not _kind(self.plant):
            raise ValueError(f"Make {self.plant!r} with systems.moving_agents: it is another kind of plant.")
        for name, least, most in [("points", 4, MOST_POINTS), ("agents", 1, MOST_AGENTS)]:
            setattr(self, name, _checks.whole_number(name, getattr(self, name), least))
            if getattr(self, name) > most:
                raise ValueError(f"The limit is {most:,} {name}, found {getattr(self, name):,}.")
        self.dt, self.horizon = _checks.positive("dt", self.dt), _checks.whole_number("horizon", self.horizon)
        for name in ("speed", "effort"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and not negative, found {getattr(self, name)!r}.")
        self.constants = plant = PLANTS[self.plant]
        self.dimension, self.footprint = plant.dimension, plant.footprint
        self.nxi = self.points**self.dimension
        self.nx = self.nxi + self.agents * self.dimension
        self.homes = 0.5 + plant.region * (_spread(self.agents, self.dimension) - 0.5)
        self.radius = plant.radius * plant.region * self.share ** (1 / self.dimension)
        limits = [self.push_limit] * self.pushes + [self.speed] * self.dimension
        self.input_bounds = _checks.box("the limits", np.outer(limits * self.agents, [-1.0, 1.0]))
        self.constraints = (
            Constraint("walls", lambda x, xi: 1 - self._to_walls(x) / CLEARANCE),
            Constraint("collisions", lambda x, xi: 1 - self.nearest(x) / self.radius),
        )
        self._nodes = np.arange(-2.5 * self.footprint, 1 + 3 * self.footprint, 0.6 * self.footprint)
        self._discretise()

    def _discretise(self) -> None:
        self._grid = DirichletGrid(self.points, self.dimension)
        reaction = (lambda z: 3 * z * (1 - z)) if self.plant == "fisher-kpp" else None
        self.grid = self._grid.y
        self._diffuse = self._grid.solver(self.constants.diffusivity, self.dt, reaction)
        self._to_grid = self._from_nodes(self.grid)

    @property
    def family(self) -> str:
        return self.plant

    @property
    def share(self) -> float:
        return 1 / self.agents

    @property
    def push_limit(self) -> float:
        return self.constants.strength / self.constants.agents

    def field(self, x: Tensor) -> Tensor:
        return x[..., : self.nxi]

    def positions(self, x: Tensor) -> Tensor:
        return x[..., self.nxi :].unflatten(-1, (self.agents, self.dimension))

    def split(self, u: Tensor) -> Sequence[Tensor]:
        """The pushes and the velocities, each as (..., agents, component)."""
        return u.unflatten(-1, (self.agents, -1)).split([self.pushes, self.dimension], -1)

    # A Gaussian is the convolution of two narrower ones, and a sum over a few fixed nodes gives that integral
    # to five digits. So the pushes go from agents to nodes to grid, and no array is of size agents × grid.

    def _to_nodes(self, positions: Tensor, pushes: Tensor) -> Tensor:
        """(batch, component, nodes), or (batch, component, nodes, nodes) in two dimensions."""
        distances = (positions[..., None] - maths.constant(self._nodes, like=positions)) / self.footprint
        first, *second = (-(distances * distances).clamp(max=30)).exp().unbind(2)
        if not second:
            return pushes.mT @ first
        rows = (pushes[..., None] * first[:, :, None]).flatten(2).mT
        return (rows @ second[0]).unflatten(1, (self.pushes, -1))

    def _from_nodes(self, y: np.ndarray) -> np.ndarray:
        distances = (y[:, None] - self._nodes) / self.footprint
        return 0.6 * math.sqrt(2 / np.pi) * np.exp(-np.minimum(distances**2, 30))

    def forcing(self, positions: Tensor, pushes: Tensor) -> Tensor:
        """Σ u_i exp(-|y - p_i|² / (2σ²)) on the grid, as (batch, points ** dimension)."""
        return self._grid.along_each_axis(self._to_grid, self._to_nodes(positions, pushes).flatten(1))

    def step(self, x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        (pushes, velocities), positions = self.split(u), self.positions(x)
        z = self.advance(self.field(x), positions, pushes)
        positions = positions.add(velocities, alpha=self.dt).clamp(0, 1)  # The walls stop an agent.
        return torch.cat([z, positions.flatten(1)], 1)

    def advance(self, z: Tensor, positions: Tensor, pushes: Tensor) -> Tensor:
        z = self._diffuse(z, self.forcing(positions, pushes))
        return z.clamp(0, 1) if self.plant == "fisher-kpp" else z

    def error(self, run: Trajectory) -> Tensor:
        """The mean of (z - xi)² over the domain after each step, as (batch, steps)."""
        return (self.field(run.x) - run.xi)[:, 1:].square().mean(-1)

    def _to_walls(self, x: Tensor) -> Tensor:
        return 0.5 - (self.positions(x).flatten(-2) - 0.5).abs()

    def _over_pairs(self, x: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        """`reduce` of each agent's gaps to the others, as (..., agents). It takes a few states at a time."""
        if x.requires_grad:
            numbers = 4 * x[..., 0].numel() * self.agents**2
            _checks.fits_in_memory("The pairs' gradient", numbers, "Train fewer agents, and use policy.on.")
        itself = 2 * torch.eye(self.agents, dtype=x.dtype, device=x.device)
        batches = (
            self.positions(x).reshape(-1, self.agents, self.dimension).split(1 + 2**18 // self.agents**2)
        )
        gaps = (torch.cdist(p, p, compute_mode="donot_use_mm_for_euclid_dist") + itself for p in batches)
        return torch.cat([reduce(each) for each in gaps]).reshape(*x.shape[:-1], self.agents)

    def nearest(self, x: Tensor) -> Tensor:
        """The distance from each agent to its nearest neighbour, as (..., agents)."""
        return self._over_pairs(x, lambda gaps: gaps.min(-1).values)

    def cost(self, run: Trajectory) -> Tensor:
        (u, v), x = self.split(run.u), run.x[:, 1:]
        effort = u.square().sum(-1) + 0.1 * v.square().sum(-1)
        outside = (CLEARANCE - self._to_walls(x)).relu().square().mean((1, 2))
        crowding = self._over_pairs(x, lambda gaps: (self.radius - gaps).relu().square().mean(-1))
        jerks = v.diff(dim=1).square().sum(-1).mean(-1).sum(1) / max(1, v.shape[1] - 1)
        each_agent = self.effort * effort + self.constants.collision_weight * crowding
        return 5 * self.error(run).mean(1) + each_agent.mean((1, 2)) + 100 * outside + 0.1 * jerks

    def fields(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Initial fields and targets, independent of each other."""
        draw = self._grid.random_humps if self.plant == "fisher-kpp" else self._grid.random_fields
        return [draw(count, rng, scale) for scale in (0.2 if self.dimension == 1 else 0.25, 0.4)]

    def start(self, z: Any) -> Tensor:
        """The states with these flat fields, and every agent at its home."""
        z = self.tensor("the field", z, self.nxi)
        return torch.cat([z, maths.constant(self.homes.ravel(), like=z).expand(*z.shape[:-1], -1)], -1)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Tensor, np.ndarray]:
        z, target = self.fields(count, rng)
        return self.start(z), target

    def sensors(self, offsets: Sequence[float]) -> Sensors:
        """Read z - xi and then xi, by linear interpolation. Beyond the walls they read zero."""
        pattern = self.tensor("offsets", list(product(offsets, repeat=self.dimension)), self.dimension) - 0.5
        shape, span = (-1, 2, self.points ** (self.dimension - 1), self.points), self.grid[-1] - self.grid[0]

        def read(x: Tensor, xi: Tensor) -> Tensor:
            places = (self.positions(x)[:, :, None] + pattern) * (2 / span)
            # grid_sample wants two coordinates, the last axis first.
            places = places.flip(-1) if self.dimension == 2 else pad(places, (0, 1))
            fields = torch.stack([self.field(x) - xi, xi], 1).view(shape)
            return grid_sample(fields, places, align_corners=True).transpose(1, 2).flatten(2)

        return read

    def context(self, x: Tensor) -> Tensor:
        """Where the agent is, and how far from where it started. Knowing that, neighbours can keep apart."""
        positions = self.positions(x)
        return 4 * torch.cat([positions - 0.5, positions - maths.constant(self.homes, like=x)], -1)


class Density(MovingAgents):
    """z_t + ∇·(z w) = diffusivity Δz, with no flux through the walls, and w = Σ u_i exp(-|y - p_i|² / (2σ²))."""

    pushes = 2

    def _discretise(self) -> None:
        if self.dt > (longest := self.longest_step()):
            raise ValueError(f"On {self.points} points dt must be at most {longest:.3g}, found {self.dt:g}.")
        self.grid = (np.arange(self.points) + 0.5) / self.points
        self._to_grid = self._from_nodes(self.grid)
        self._to_faces = self._from_nodes(np.arange(1, self.points) / self.points)

    def longest_step(self) -> float:
        """The largest dt at which neither the flow nor the diffusion empties a cell."""
        return min(0.5 / self.points, 0.25 / (self.constants.diffusivity * self.points**2))

    @property
    def push_limit(self) -> float:
        """A larger swarm is made of weaker agents, so that one time step suits every swarm."""
        return self.constants.strength * self.share

    def forcing(self, positions: Tensor, pushes: Tensor) -> Tensor:
        """The flow across the inner faces, as (batch, axis, points - 1 along that axis, points)."""
        first, second = self._to_nodes(positions, pushes).unbind(1)
        to_faces, to_grid = (maths.constant(each, like=pushes) for each in (self._to_faces, self._to_grid))
        return to_faces @ (torch.stack([first, second.mT], 1) @ to_grid.T)

    def advance(self, z: Tensor, positions: Tensor, pushes: Tensor) -> Tensor:
        return self.transport(z, self.forcing(positions, pushes))

    def transport(self, z: Tensor, flow: Tensor) -> Tensor:
        """One step of finite volumes, one axis after the other. What leaves a cell enters its neighbour."""
        z, mixing = z.unflatten(1, (self.points, -1)), self.constants.diffusivity * self.dt * self.points**2
        for courant in (flow * (self.dt * self.points)).unbind(1):
            left, right = z[:, :-1], z[:, 1:]
            flux = courant * (left + right) / 2 - (mixing + courant * courant / 2) * (right - left)
            flux = pad(flux, (0, 0, 0, 1)).minimum(z)  # No cell gives more than it has: to its right,
            flux = pad(flux[:, :-1].maximum((flux.relu() - z)[:, 1:]), (0, 0, 1, 1))  # and then to its left.
            z = (z - flux.diff(dim=1)).mT
        return z.flatten(1)

    def blobs(self, centres: Any, widths: Any) -> np.ndarray:
        """Flat Gaussian blobs, each with the mass of one that has width 0.1 and height 1."""
        distances = (self.grid - np.asarray(centres)[..., None]) / np.asarray(widths)[..., None, None]
        rows, columns = np.moveaxis(np.exp(-(distances**2) / 2), -2, 0)
        blobs = (rows[..., None] * columns[..., None, :]).reshape(*rows.shape[:-1], -1)
        return 2 * np.pi * 0.1**2 * blobs / blobs.mean(-1, keepdims=True)

    def fields(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        return list(self.blobs(rng.uniform(0.25, 0.75, (2, count, 2)), rng.uniform(0.09, 0.12, (2, count))))


def _spread(agents: int, dimension: int) -> np.ndarray:
    """The middles of `agents` cells of equal size that tile the unit interval or square, row by row."""
    rows = np.array_split(np.arange(agents), agents if dimension == 1 else round(agents**0.5))
    middles = [((row.mean() + 0.5) / agents, (j + 0.5) / len(row)) for row in rows for j in range(len(row))]
    return np.array(middles)[:, :dimension]


def _kind(plant: str) -> type[MovingAgents]:
    if plant not in PLANTS:
        raise ValueError(f"plant must be one of {', '.join(map(repr, PLANTS))}, found {plant!r}.")
    return Density if plant == "density" else MovingAgents


@built_in
def moving_agents(
    plant: str,
    points: int | None = None,
    agents: int | None = None,
    speed: float | None = None,
    dt: float | None = None,
    horizon: int | None = None,
    effort: float = 0.001,
) -> MovingAgents:
    """Track a target on "heat", "fisher-kpp", "heat-2d" (values from CINOC) or "density".

    `points` is along each axis, and `speed=0` fixes the agents. `effort` weighs the inputs in the cost.
    Settings that are left out suit the plant.
    """
    kind, given = _kind(plant), dict(points=points, agents=agents, speed=speed, dt=dt, horizon=horizon)
    settings: dict[str, Any] = {
        name: getattr(PLANTS[plant], name) if value is None else value for name, value in given.items()
    }
    return kind(plant, effort=effort, **settings)
