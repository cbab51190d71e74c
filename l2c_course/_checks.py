"""Checks of arguments, with messages that name the argument and what was found."""

from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # On Binder, far less than the machine has.


def _memory() -> int:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return psutil.virtual_memory().total if limit == "max" else min(int(limit), psutil.virtual_memory().total)


# A request for more numbers than fill half the memory, in float32, is refused before it can exhaust it.
MOST_NUMBERS = _memory() // 8


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, found {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, found {value}.")
    return int(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, found {value!r:.60}.")
    if not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be positive and finite, found {value!r}.")
    return float(value)


def box(name: str, pairs: Any, finite: bool = True) -> NDArray[np.float64]:
    """A list of (low, high) pairs as a read-only array of shape (count, 2)."""
    try:
        bounds = np.array(pairs, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a list of (low, high) pairs of numbers, found {pairs!r}."
        ) from error
    if bounds.size == 0:
        return bounds.reshape(0, 2)
    if bounds.ndim != 2 or bounds.shape[1] != 2:
        raise ValueError(f"{name} needs one (low, high) pair a component, found shape {bounds.shape}.")
    for index, (low, high) in enumerate(bounds):
        if finite and not np.isfinite([low, high]).all():
            raise ValueError(f"{name}[{index}] must be finite, found ({low}, {high}).")
        if not (low < np.inf and high > -np.inf):
            raise ValueError(
                f"{name}[{index}] must hold some number, found ({low}, {high}). For no bound, use math.inf."
            )
        if low > high:
            raise ValueError(f"{name}[{index}] is crossed: low {low} is above high {high}.")
    bounds.flags.writeable = False
    return bounds


def fits_in_memory(what: str, numbers: int, remedy: str) -> None:
    if numbers > MOST_NUMBERS:
        raise ValueError(
            f"{what} would hold {numbers:,} numbers, and the limit is {MOST_NUMBERS:,}, or half the memory. {remedy}"
        )
