"""Trial calls of a problem's functions, so that a slip is named when it is stated and not deep inside training."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ._calling import call

# A batch size that is unlikely to equal nx or nu, and so to hide a mix-up of axes.
BATCH = 17
# Single precision keeps seven digits. Values this many spreads from zero have under five left for their differences.
FAR_FROM_ZERO = 300


def trial_inputs(bounds: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    """A batch of inputs inside the bounds. They are of modest size, since a bound may be huge or infinite."""
    nearest = np.clip(0, *bounds.T)
    reach = np.maximum(1, abs(nearest))
    low, high = np.clip([nearest - reach, nearest + reach], *bounds.T)
    return low + (high - low) * rng.uniform(0.25, 0.75, (BATCH, len(bounds)))


def check_function(
    name: str, function: Callable[..., Any], arguments: list[Tensor], *shapes: tuple
) -> Tensor:
    """Its value, which must be differentiable and have one of the shapes. `None` stands for any length."""
    value = _value(name, function, [argument.detach().requires_grad_() for argument in arguments])
    if not isinstance(value, Tensor):
        found = type(value).__name__
        raise TypeError(f"{name} returned {found}, which cuts the gradient. Write it with l2c_course.maths.")
    if not any(_fits(value.shape, shape) for shape in shapes):
        expected = str(shapes[0]).replace("None", "any")
        raise ValueError(
            f"Expected {name} to return shape {expected} on a trial batch, found {tuple(value.shape)}."
        )
    # One entry of the batch is kept, and all others are exchanged for another.
    place = (1,) * (arguments[0].ndim - 1)
    changed = [argument[(-1,) * len(place)].expand_as(argument).clone() for argument in arguments]
    for new, argument in zip(changed, arguments, strict=True):
        new[place] = argument[place]
    again = _value(name, function, changed)
    if not torch.allclose(again[place], value[place], rtol=1e-4, atol=0, equal_nan=True):
        raise ValueError(
            f"{name} mixes the scenarios or the steps of a batch. Index the components as x[..., 0], and sum "
            "them with .sum(-1)."
        )
    return value.detach()


def _fits(found: torch.Size, shape: tuple) -> bool:
    return len(found) == len(shape) and all(n in (None, m) for n, m in zip(shape, found, strict=True))


def _value(name: str, function: Callable[..., Any], arguments: list[Tensor]) -> Any:
    try:
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            return call(function, *arguments)
    except (TypeError, ValueError, RuntimeError, IndexError, AttributeError) as error:
        raise ValueError(
            f"{name} failed on a trial batch: {str(error).rstrip('.')}. It must take batches of tensors, "
            "components last. Use l2c_course.maths: each of NumPy's functions, and .item(), cuts the gradient."
        ) from error


def far_from_zero(values: Any) -> bool:
    """Whether some component of (count, component) varies by too little, for its size, for single precision."""
    values = np.asarray(values, dtype=float)
    values = values[:, np.isfinite(values).all(0)]
    size, spread = abs(values.mean(0)), (values - values[:1]).std(0)
    return bool(((spread > 0) & (size > FAR_FROM_ZERO * spread)).any())
