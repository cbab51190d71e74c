"""The one statement of a control problem that training, MPC and the evaluator all take."""

import copy
import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from . import _checks, _trials, maths
from ._calling import call
from ._frozen import Frozen
from .maths import Array
from .threads import one_thread

Sampler = Callable[[int, np.random.Generator], tuple[Any, Any]]

# Each purpose has its own random stream, so that no choice of seeds evaluates on training scenarios.
STREAMS = {"evaluation": 0, "training": 1, "validation": 2, "scaling": 3}


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([_checks.whole_number("seed", seed, least=0), STREAMS[purpose]])


class Scenarios(NamedTuple):
    """Initial states (batch, nx), and parameters: (batch, nxi), or (batch, time, nxi) if they vary."""

    x0: Tensor
    xi: Tensor

    def select(self, rows: Any) -> "Scenarios":
        return Scenarios(self.x0[rows], self.xi[rows])


class Trajectory(NamedTuple):
    """Runs of N steps: states (batch, N + 1, nx), inputs (batch, N, nu), parameters (batch, N + 1, nxi)."""

    x: Tensor
    u: Tensor
    xi: Tensor


@dataclass(frozen=True)
class Constraint:
    """`function(...) <= 0` in each component, or `== 0` if `equality`.

    `on` says where it applies: to the "states" 1 … N or to the "end" state N, as `function(x, xi)`, or to
    the "steps" 0 … N - 1, as `function(x, u, xi)`.

    With a `price` the constraint is soft: price × violation is part of the cost. Without one it is hard:
    MPC enforces it, and training penalises it.
    """

    name: str
    function: Callable[..., Array]
    _: KW_ONLY
    on: Literal["states", "steps", "end"] = "states"
    equality: bool = False
    price: float | None = None

    def __post_init__(self) -> None:
        if self.name == "input bounds":
            raise ValueError('The name "input bounds" is taken by the problem\'s own bounds. Choose another.')
        if self.on not in ("states", "steps", "end"):
            raise ValueError(f'on must be "states", "steps" or "end", found {self.on!r}.')
        if self.price is not None:
            _checks.positive("price", self.price)

    def values(self, run: Trajectory) -> Array:
        """The function along each run, as (batch, time, component)."""
        if self.on == "steps":
            value = call(self.function, run.x[:, :-1], run.u, run.xi[:, :-1])
        else:
            first = 1 if self.on == "states" else -1
            value = call(self.function, run.x[:, first:], run.xi[:, first:])
        return value[..., None] if value.ndim == 2 else value

    def violation(self, run: Trajectory) -> Tensor:
        value = self.values(run)
        return value.abs() if self.equality else value.relu()


class ControlProblem(Frozen):
    """What the closed loop, the training loop and the evaluator need of an ODE or a PDE."""

    horizon: int
    nx: int
    nxi: int
    input_bounds: np.ndarray
    constraints: tuple[Constraint, ...] = ()
    dtype: torch.dtype = torch.float32
    device: torch.device = torch.device("cpu")

    @property
    def nu(self) -> int:
        return len(self.input_bounds)

    @abstractmethod
    def step(self, x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        """The next state."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """Random initial states and parameters, as arrays."""

    @abstractmethod
    def cost(self, run: Trajectory) -> Tensor:
        """The cost of each run, as (batch,)."""

    def bounds(self) -> tuple[Tensor, Tensor]:
        """The lowest and the highest value of each input, in the problem's dtype and on its device."""
        low, high = torch.tensor(self.input_bounds.T).to(self.device, self.dtype).contiguous()
        return low, high

    def along(self, xi: Tensor, steps: int) -> Tensor:
        """A scenario's parameters at each of the states 0 … steps. If only the last is missing, it is forecast."""
        if xi.ndim == 2:
            return xi[:, None].expand(-1, steps + 1, -1)
        if xi.shape[1] < steps:
            raise ValueError(f"xi covers {xi.shape[1]} steps, and the run has {steps}.")
        if xi.shape[1] == steps:
            return torch.cat([xi[:, :-1], self.expected(xi[:, -1], 1)], 1)
        return xi[:, : steps + 1]

    def expected(self, xi: Tensor, steps: int) -> Tensor:
        """The present xi (batch, nxi) and its forecast for so many steps, as (batch, steps + 1, nxi)."""
        return xi[:, None].expand(-1, steps + 1, -1)

    def violations(self, run: Trajectory) -> dict[str, Tensor]:
        """By how much each constraint, and the input bounds, are broken: as (batch, time, component)."""
        low, high = self.bounds()
        amounts = {constraint.name: constraint.violation(run) for constraint in self.constraints}
        return amounts | {"input bounds": torch.maximum(low - run.u, run.u - high).relu()}

    @one_thread()
    def sample(self, count: int, seed: int | np.random.Generator = 0) -> Scenarios:
        """Random scenarios. A seed gives those that `evaluate` uses with it, and that training never sees."""
        count = _checks.whole_number("the number of scenarios", count)
        _checks.fits_in_memory("The scenarios", count * (self.nx + self.nxi), "Ask for fewer.")
        rng = seed if isinstance(seed, np.random.Generator) else random_stream(seed, "evaluation")
        x0, xi = self.draw(count, rng)
        _check_count(count, x0, xi)
        return self.scenarios(x0, xi)

    def scenarios(self, x0: Any, xi: Any = None) -> Scenarios:
        """Your own scenarios, checked and converted. One `xi` may serve every initial state."""
        x0 = torch.atleast_2d(self.tensor("the state", x0, self.nx))
        if x0.ndim != 2 or not len(x0):
            raise ValueError(f"Expected states of shape (batch, {self.nx}), found {tuple(x0.shape)}.")
        if xi is None and self.nxi:
            raise ValueError(f"xi is missing: this problem has {self.nxi} parameter(s).")
        xi = torch.atleast_2d(self.tensor("xi", [] if xi is None else xi, self.nxi))
        if xi.ndim > 3 or len(xi) not in (1, len(x0)):
            raise ValueError(f"Expected xi for each of {len(x0)} states, found shape {tuple(xi.shape)}.")
        return Scenarios(x0, xi.expand(len(x0), *xi.shape[1:]))

    def tensor(self, name: str, values: Any, width: int) -> Tensor:
        """`values` in the problem's dtype and on its device, finite and with `width` components."""
        try:
            numbers = values if isinstance(values, Tensor) else np.array(values, dtype=float)
        except (TypeError, ValueError) as error:
            raise TypeError(f"Expected an array of numbers for {name}: {error}") from error
        tensor = torch.atleast_1d(torch.as_tensor(numbers, dtype=self.dtype, device=self.device))
        if tensor.shape[-1] != width:
            raise ValueError(f"Expected {name} of shape (batch, {width}), found {tuple(tensor.shape)}.")
        if not tensor.isfinite().all():
            raise ValueError(f"Found NaN or infinity in {name}.")
        return tensor

    def to(self, device: Any = None, dtype: torch.dtype | None = None) -> Self:
        """The same problem on another device, or in another precision. Training follows it."""
        if isinstance(device, torch.dtype):
            device, dtype = None, device
        moved = copy.copy(self)
        vars(moved).update(device=torch.device(device or self.device), dtype=dtype or self.dtype)
        return moved


@dataclass(kw_only=True, eq=False)
class Problem(ControlProblem):
    """Minimise Σ stage_cost(x, u, xi) + terminal_cost(x_N, xi) subject to x⁺ = dynamics(x, u, xi).

    The functions take arrays with the components on the last axis, and are written with `l2c_course.maths`.

    Args:
        dynamics: the next state. `maths.rk4` makes this function from a differential equation.
        stage_cost: one number for each of the steps 0 … N - 1.
        terminal_cost: one number for the last state.
        horizon: the number of steps N.
        input_bounds: a (low, high) for each input. For no bound, use `math.inf`.
        distribution: `distribution(count, rng)` draws so many independent (x0, xi) from `rng`; see `uniform`.
        constraints: hard and soft constraints.
        forecast: the xi that MPC expects one step after the given one. By default xi stays as it is.
        observe: what a policy sees of (x, xi), such as the cosine and sine of an angle. By default, all.
        error: the tracking error of (x, xi), if there is one. A policy sees it magnified.
        dtype: single precision by default. A problem whose values lie far from zero takes double by itself.
    """

    dynamics: Callable[[Array, Array, Array], Array]
    stage_cost: Callable[[Array, Array, Array], Array]
    terminal_cost: Callable[[Array, Array], Array] | None = None
    horizon: int
    input_bounds: Any
    distribution: Sampler
    constraints: tuple[Constraint, ...] = ()
    forecast: Callable[[Array], Array] | None = None
    observe: Callable[[Array, Array], Array] = maths.concat
    error: Callable[[Array, Array], Array] | None = None
    dtype: torch.dtype = torch.float32
    device: torch.device = ControlProblem.device

    def __post_init__(self) -> None:
        self.horizon = _checks.whole_number("horizon", self.horizon)
        self.input_bounds = _checks.box("input_bounds", self.input_bounds, finite=False)
        if not self.nu:
            raise ValueError("input_bounds is empty: a plant needs at least one input.")
        self.constraints = tuple(self.constraints)
        names = [constraint.name for constraint in self.constraints]
        if len(set(names)) < len(names):
            raise ValueError(f"Each constraint needs its own name, found {names}.")
        rng = random_stream(0, "scaling")
        x0, xi = self.distribution(_trials.BATCH, rng)
        _check_count(_trials.BATCH, x0, xi)
        self.nx, self.nxi = np.shape(x0)[1], 0 if xi is None else np.shape(xi)[-1]
        u = _trials.trial_inputs(self.input_bounds, rng)
        if self.dtype == torch.float32 and self.device.type != "mps" and self._needs_double(x0, xi, u):
            self.dtype = torch.float64
        self._check_functions(*self.scenarios(x0, xi), self.tensor("u", u, self.nu))

    def _check_functions(self, x: Tensor, xi: Tensor, u: Tensor) -> None:
        check, batch, xi = _trials.check_function, _trials.BATCH, xi if xi.ndim == 2 else xi[:, 0]
        check("dynamics", self.dynamics, [x, u, xi], (batch, self.nx))
        if self.forecast:
            check("forecast", self.forecast, [xi], (batch, self.nxi))
        for name, function in {"observe": self.observe, "error": self.error}.items():
            if function:
                check(name, function, [x, xi], (batch, None))
        if self.terminal_cost:
            check("terminal_cost", self.terminal_cost, [x, xi], (batch,))
        # Stage costs and constraints see whole runs at once.
        x, u, xi = (torch.stack([part.roll(shift, 0) for shift in range(3)], 1) for part in (x, u, xi))
        check("stage_cost", self.stage_cost, [x, u, xi], (batch, 3))
        for each in self.constraints:
            arguments = [x, u, xi] if each.on == "steps" else [x, xi]
            check(f"constraint {each.name!r}", each.function, arguments, (batch, 3, None), (batch, 3))

    @torch.no_grad()
    def _needs_double(self, x0: Any, xi: Any, u: np.ndarray) -> bool:
        """Whether states, inputs or costs lie too far from zero for single precision, and the functions take double."""
        exact = self.to(dtype=torch.float64)
        x, xi = exact.scenarios(x0, xi)
        xi, inputs = xi if xi.ndim == 2 else xi[:, 0], exact.tensor("u", u, self.nu)
        try:
            exact._check_functions(x, xi, inputs)
        except (TypeError, ValueError):
            return False
        states = [x]
        for _ in range(3):  # A state that always starts at one value shows its spread only once it moves.
            states.append(exact.step(states[-1], inputs, xi).nan_to_num(0, 0, 0))
        stage = exact.stage(x[:, None], inputs[:, None], xi[:, None])
        signals = [x, torch.cat(states), xi, stage, exact.terminal(x, xi)[:, None]]
        return any(map(_trials.far_from_zero, [self.input_bounds.T, *(each.cpu() for each in signals)]))

    def replace(self, **changes: Any) -> Self:
        """The same problem with some fields changed, such as `horizon=50`."""
        return dataclasses.replace(self, **changes)

    def step(self, x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        return call(self.dynamics, x, u, xi)

    def stage(self, x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        return call(self.stage_cost, x, u, xi)

    def terminal(self, x: Tensor, xi: Tensor) -> Tensor:
        return call(self.terminal_cost, x, xi) if self.terminal_cost else 0 * x[..., 0]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        x0, xi = self.distribution(count, rng)
        return x0.clone() if isinstance(x0, Tensor) else x0, xi.clone() if isinstance(xi, Tensor) else xi

    def expected(self, xi: Tensor, steps: int) -> Tensor:
        if not self.forecast:
            return super().expected(xi, steps)
        path = [xi]
        for _ in range(steps):
            path.append(call(self.forecast, path[-1]))
        return torch.stack(path, 1)

    def cost(self, run: Trajectory) -> Tensor:
        total = self.stage(run.x[:, :-1], run.u, run.xi[:, :-1]).sum(1)
        if self.terminal_cost:
            total = total + self.terminal(run.x[:, -1], run.xi[:, -1])
        for constraint in self.constraints:
            if constraint.price:
                total = total + constraint.price * constraint.violation(run).sum((1, 2))
        return total


def _check_count(count: int, x0: Any, xi: Any) -> None:
    if np.ndim(x0) != 2 or len(x0) != count:
        raise ValueError(
            f"distribution({count}, rng) must give x0 as ({count}, nx), found {tuple(np.shape(x0))}."
        )
    if xi is not None and np.shape(xi)[-1:] != (0,) and (np.ndim(xi) not in (2, 3) or len(xi) != count):
        raise ValueError(
            f"distribution({count}, rng) must draw xi for each scenario, as ({count}, nxi) or ({count}, time, nxi), "
            f"found {tuple(np.shape(xi))}. For one that never changes, use np.tile(xi, (count, 1))."
        )


def uniform(x0: Sequence[tuple[float, float]], xi: Sequence[tuple[float, float]] = ()) -> Sampler:
    """The distribution that draws each component of x0 and xi uniformly from its (low, high)."""
    states, parameters = _checks.box("x0", x0), _checks.box("xi", xi)

    def distribution(count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        low, high = np.concatenate([states, parameters]).T
        both = rng.uniform(low, high, (count, len(low)))
        return both[:, : len(states)], both[:, len(states) :]

    return distribution
