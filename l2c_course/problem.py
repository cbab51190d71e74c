"""The one statement of a control problem that training, MPC and the evaluator all take."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from . import _checks, maths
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
        if self.on not in ("states", "steps", "end"):
            raise ValueError(f'on must be "states", "steps" or "end", found {self.on!r}.')
        if self.price is not None:
            _checks.positive("price", self.price)

    def values(self, run: Trajectory) -> Array:
        """The function along each run, as (batch, time, component)."""
        if self.on == "steps":
            value = self.function(run.x[:, :-1], run.u, run.xi[:, :-1])
        else:
            first = 1 if self.on == "states" else -1
            value = self.function(run.x[:, first:], run.xi[:, first:])
        return value[..., None] if value.ndim == 2 else value

    def violation(self, run: Trajectory) -> Tensor:
        value = self.values(run)
        return value.abs() if self.equality else value.relu()


class ControlProblem(ABC):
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

    def violations(self, run: Trajectory) -> dict[str, Tensor]:
        """By how much each constraint, and the input bounds, are broken: as (batch, time, component)."""
        low, high = self.tensor("input_bounds", self.input_bounds, 2).T
        amounts = {constraint.name: constraint.violation(run) for constraint in self.constraints}
        return amounts | {"input bounds": torch.maximum(low - run.u, run.u - high).relu()}

    @one_thread()
    def sample(self, count: int, seed: int | np.random.Generator = 0) -> Scenarios:
        """Random scenarios. A seed gives those that `evaluate` uses with it, and that training never sees."""
        count = _checks.whole_number("the number of scenarios", count)
        _checks.fits_in_memory("The scenarios", count * (self.nx + self.nxi), "Ask for fewer.")
        rng = seed if isinstance(seed, np.random.Generator) else random_stream(seed, "evaluation")
        return self.scenarios(*self.draw(count, rng))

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
        moved.device, moved.dtype = torch.device(device or self.device), dtype or self.dtype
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
        input_bounds: a finite (low, high) for each input.
        distribution: `distribution(count, rng)` returns random (x0, xi); see `uniform`.
        constraints: hard and soft constraints.
        forecast: the xi that MPC expects one step after the given one. By default xi stays as it is.
        observe: what a policy sees of (x, xi), such as the cosine and sine of an angle. By default, all.
        error: the tracking error of (x, xi), if there is one. A policy sees it magnified.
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
        self.input_bounds = _checks.box("input_bounds", self.input_bounds)
        if not self.nu:
            raise ValueError("input_bounds is empty: a plant needs at least one input.")
        self.constraints = tuple(self.constraints)
        names = [constraint.name for constraint in self.constraints]
        if len(set(names)) < len(names):
            raise ValueError(f"Each constraint needs its own name, found {names}.")
        x0, xi = self.distribution(_PROBE, random_stream(0, "scaling"))
        if np.ndim(x0) != 2 or len(x0) != _PROBE:
            raise ValueError(
                f"distribution({_PROBE}, rng) must give x0 as ({_PROBE}, nx), found {np.shape(x0)}."
            )
        self.nx, self.nxi = np.shape(x0)[1], 0 if xi is None else np.shape(xi)[-1]
        self._check_functions(*self.scenarios(x0, xi))

    def _check_functions(self, x: Tensor, xi: Tensor) -> None:
        """Call each function once, so that a slip is named now and not deep inside training."""
        xi = xi if xi.ndim == 2 else xi[:, 0]
        u = self.tensor("input_bounds", self.input_bounds.mean(1), self.nu).expand(_PROBE, -1)
        _check_shape("dynamics", self.dynamics, (x, u, xi), (_PROBE, self.nx))
        if self.forecast:
            _check_shape("forecast", self.forecast, (xi,), (_PROBE, self.nxi))
        for name, function in {"observe": self.observe, "error": self.error}.items():
            if function:
                _check_shape(name, function, (x, xi), (_PROBE, None))
        # Costs and constraints see whole runs at once.
        x, u, xi = (part[:, None].expand(-1, 3, -1) for part in (x, u, xi))
        _check_shape("stage_cost", self.stage_cost, (x, u, xi), (_PROBE, 3))
        if self.terminal_cost:
            _check_shape("terminal_cost", self.terminal_cost, (x[:, 0], xi[:, 0]), (_PROBE,))
        for constraint in self.constraints:
            run, times = Trajectory(x, u[:, 1:], xi), 1 if constraint.on == "end" else 2
            _check_shape(f"constraint {constraint.name!r}", constraint.values, (run,), (_PROBE, times, None))

    def step(self, x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        return self.dynamics(x, u, xi)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        return self.distribution(count, rng)

    def expected(self, xi: Tensor, steps: int) -> Tensor:
        """The present xi (batch, nxi) and its forecast for so many steps, as (batch, steps + 1, nxi)."""
        if not self.forecast:
            return xi[:, None].expand(-1, steps + 1, -1)
        path = [xi]
        for _ in range(steps):
            path.append(self.forecast(path[-1]))
        return torch.stack(path, 1)

    def cost(self, run: Trajectory) -> Tensor:
        total = self.stage_cost(run.x[:, :-1], run.u, run.xi[:, :-1]).sum(1)
        if self.terminal_cost:
            total = total + self.terminal_cost(run.x[:, -1], run.xi[:, -1])
        for constraint in self.constraints:
            if constraint.price:
                total = total + constraint.price * constraint.violation(run).sum((1, 2))
        return total


# A batch size that is unlikely to equal nx or nu, and so to hide a mix-up of axes.
_PROBE = 17


def _check_shape(name: str, function: Callable[..., Any], arguments: tuple, shape: tuple) -> None:
    try:
        with torch.no_grad():
            value = function(*arguments)
    except (TypeError, ValueError, RuntimeError, IndexError, AttributeError) as error:
        advice = (
            "It must take batches of tensors, components last; use l2c_course.maths, not NumPy or .item()."
        )
        raise ValueError(f"{name} failed on a trial batch: {error}. {advice}") from error
    if not isinstance(value, Tensor):
        found = type(value).__name__
        raise TypeError(f"{name} returned {found}, which cuts the gradient. Write it with l2c_course.maths.")
    if value.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, value.shape, strict=True)):
        expected = str(shape).replace("None", "any")
        raise ValueError(
            f"Expected {name} to return shape {expected} on a trial batch, found {tuple(value.shape)}."
        )


def uniform(x0: Sequence[tuple[float, float]], xi: Sequence[tuple[float, float]] = ()) -> Sampler:
    """The distribution that draws each component of x0 and xi uniformly from its (low, high)."""
    states, parameters = _checks.box("x0", x0), _checks.box("xi", xi)

    def distribution(count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        low, high = np.concatenate([states, parameters]).T
        both = rng.uniform(low, high, (count, len(low)))
        return both[:, : len(states)], both[:, len(states) :]

    return distribution
