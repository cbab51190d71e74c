"""For the checks: random cases, and comparisons that name a mistake only if the answer shows it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .checking import Wrong, require

_TOLERANCE = 1e-4  # of the largest entry. An answer in single precision meets it.


def cases(count: int = 4) -> Iterator[np.random.Generator]:
    """Generators with fixed seeds, so that an answer always gets the same verdict."""
    return (np.random.default_rng([2027, index]) for index in range(count))


def as_numpy(value: Any) -> np.ndarray:
    return value.numpy(force=True) if hasattr(value, "detach") else np.asarray(value)


def close(found: Any, wanted: Any, tolerance: float = _TOLERANCE) -> bool:
    """Whether the shapes are equal, and each difference is small beside the largest entry of `wanted`."""
    found, wanted = as_numpy(found), as_numpy(wanted)
    if found.shape != wanted.shape:
        return False
    return np.allclose(found, wanted, rtol=0, atol=tolerance * (np.abs(wanted).max(initial=0) or 1))


def expect(
    found: Any,
    right: Any,
    what: str = "the result",
    mistakes: dict[str, Any] | None = None,
    tolerance: float = _TOLERANCE,
) -> None:
    """Require the value `right`. `mistakes` holds the value to which each listed mistake would lead."""
    if close(found, right, tolerance):
        return
    shown = [key for key, value in (mistakes or {}).items() if close(found, value, tolerance)]
    if len(shown) == 1:
        raise Wrong(shown[0])
    found, right = as_numpy(found), as_numpy(right)
    require(found.shape == right.shape, f"Expected {what} to have shape {right.shape}, found {found.shape}.")
    worst = tuple(map(int, np.unravel_index(np.argmax(np.abs(1.0 * found - right)), right.shape)))
    where = f" at index {list(worst)}" if worst else ""
    raise Wrong(f"In a random case, {what} should be {right[worst]:.5g}{where}. Yours is {found[worst]:.5g}.")
