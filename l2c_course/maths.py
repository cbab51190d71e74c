"""The functions that a plant is written in, so that one statement serves torch and CasADi.

A problem's functions receive arrays with the components on the last axis: tensors in training, and NumPy
arrays of CasADi symbols when MPC is built. Arithmetic and `@`, also with NumPy's matrices, comparisons,
slices such as `x[..., :2]`, `.sum(-1)` and `.mean(-1)` work on both. For all else, use this module.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch

Array = Any  # a tensor, or a NumPy array of numbers or of CasADi symbols

_is_sharp = ContextVar("is_sharp", default=False)


class Symbols(np.ndarray):
    """An array of CasADi symbols. NumPy would ask each comparison for True or False, which a symbol cannot say."""

    def __lt__(self, other: Any) -> Any:
        return _on_symbols("lt", self, other)

    def __le__(self, other: Any) -> Any:
        return _on_symbols("le", self, other)

    def __gt__(self, other: Any) -> Any:
        return _on_symbols("lt", other, self)

    def __ge__(self, other: Any) -> Any:
        return _on_symbols("le", other, self)

    def __and__(self, other: Any) -> Any:
        return _on_symbols("logic_and", self, other)

    def __or__(self, other: Any) -> Any:
        return _on_symbols("logic_or", self, other)

    def __invert__(self) -> Any:
        return _on_symbols("logic_not", self)

    def __abs__(self) -> Any:
        return _on_symbols("fabs", self)


def _on_symbols(name: str, *arrays: Array) -> Array:
    import casadi

    return _like_symbols(np.frompyfunc(getattr(casadi, name), len(arrays), 1)(*arrays))


def _like_symbols(array: Any) -> Array:
    return array.view(Symbols) if array.dtype == object else array


def _elementwise(in_torch: Callable[..., torch.Tensor], in_casadi: str) -> Callable[..., Array]:
    def apply(*arrays: Array) -> Array:
        for like in arrays:
            if isinstance(like, torch.Tensor):
                return in_torch(*(a if isinstance(a, torch.Tensor) else constant(a, like) for a in arrays))
        if all(np.asarray(a).dtype != object for a in arrays):
            return in_torch(*(torch.tensor(np.asarray(a, dtype=float)) for a in arrays)).numpy()
        return _on_symbols(in_casadi, *arrays)

    return apply


sqrt = _elementwise(torch.sqrt, "sqrt")
exp = _elementwise(torch.exp, "exp")
log = _elementwise(torch.log, "log")
sin = _elementwise(torch.sin, "sin")
cos = _elementwise(torch.cos, "cos")
tan = _elementwise(torch.tan, "tan")
tanh = _elementwise(torch.tanh, "tanh")
atan2 = _elementwise(torch.atan2, "atan2")
abs = _elementwise(torch.abs, "fabs")
maximum = _elementwise(torch.clamp_min, "fmax")
minimum = _elementwise(torch.clamp_max, "fmin")


def relu(x: Array) -> Array:
    return maximum(x, 0.0)


def clip(x: Array, low: Array, high: Array) -> Array:
    if isinstance(x, torch.Tensor) and isinstance(low, int | float) and isinstance(high, int | float):
        return x.clamp(low, high)
    return minimum(maximum(x, low), high)


def where(condition: Array, a: Array, b: Array) -> Array:
    """`a` where the condition holds, and `b` elsewhere. Join conditions such as `x > 0` with `&`, `|` and `~`.

    Both branches are computed everywhere, so keep each finite, as in `sqrt(relu(x) + 1e-9)`. Where `a` and `b`
    differ at the switch, the jump has no gradient: training does not see it, and MPC may fail at it.
    """
    tensors = [each for each in (a, b, condition) if isinstance(each, torch.Tensor)]
    if tensors:
        like = tensors[0] if tensors[0].is_floating_point() else tensors[0].new_zeros((), dtype=torch.float32)
        return torch.where(
            torch.as_tensor(condition, device=like.device), constant(a, like), constant(b, like)
        )
    if any(np.asarray(each).dtype == object for each in (condition, a, b)):
        return _on_symbols("if_else", condition, a, b)
    return np.where(condition, a, b)


def interp(x: Array, knots: Any, values: Any) -> Array:
    """The table of `values` at rising `knots`, joined by straight lines, and constant beyond its ends."""
    points, heights = (np.array(each, dtype=float) for each in (knots, values))
    if points.ndim != 1 or points.shape != heights.shape or len(points) < 2:
        shapes = f"{points.shape} and {heights.shape}"
        raise ValueError(f"interp needs two or more knots and as many values, found shapes {shapes}.")
    if not (np.isfinite([points, heights]).all() and (np.diff(points) > 0).all()):
        raise ValueError("interp needs finite values, and finite knots that rise strictly.")
    slopes = np.diff(heights) / np.diff(points)
    if isinstance(x, torch.Tensor):
        inside = x.clamp(points[0], points[-1])
        piece = (inside[..., None] >= constant(points[1:-1], like=x)).sum(-1)
        start, height, slope = (constant(each, like=x)[piece] for each in (points, heights, slopes))
        return height + slope * (inside - start)
    if np.asarray(x).dtype != object:
        return np.interp(x, points, heights)
    bends = np.diff(slopes, prepend=0, append=0)
    return heights[0] + (bends * relu(x[..., None] - points)).sum(-1)


def norm(x: Array) -> Array:
    """The Euclidean length of each vector. Unlike the root of a sum of squares, it has a gradient at zero."""
    return torch.linalg.vector_norm(x, dim=-1) if isinstance(x, torch.Tensor) else sqrt((x**2).sum(-1))


def clipped_sqrt(x: Array, high: float, rounding: float) -> Array:
    """√x for x clipped to [0, high]: the flow out of a tank or through a valve.

    At zero the slope is infinite. Autograd would return NaN there, so the clip stops just short of it. IPOPT
    would stall, so MPC predicts with both corners rounded off over the width `rounding`.
    """
    if isinstance(x, torch.Tensor) or x.dtype != object or _is_sharp.get():
        return sqrt(clip(x, 1e-16 * high, high))
    capped = (x + high - sqrt((x - high) ** 2 + rounding**2)) / 2
    return capped / (capped**2 + rounding**2) ** 0.25


@contextmanager
def sharp_corners() -> Iterator[None]:
    """Inside the block, `clipped_sqrt` is the same on symbols as on tensors."""
    token = _is_sharp.set(True)
    try:
        yield
    finally:
        _is_sharp.reset(token)


def constant(values: Any, like: Array) -> Array:
    """A vector or matrix of numbers, in a form that can be combined with `like`."""
    if isinstance(like, torch.Tensor):
        if isinstance(values, np.ndarray) and not values.flags.writeable:
            values = values.copy()  # torch cannot share read-only memory.
        return torch.as_tensor(values, dtype=like.dtype, device=like.device)
    return np.asarray(values, dtype=float)


def matvec(matrix: Any, x: Array) -> Array:
    """The product of a constant matrix with each vector in `x`."""
    return x @ constant(matrix, like=x).T


def split(x: Array) -> Sequence[Array]:
    """The components of `x`, as in `angle, rate = split(x)`."""
    return x.unbind(-1) if isinstance(x, torch.Tensor) else list(np.moveaxis(x, -1, 0))


def stack(*components: Array) -> Array:
    """The inverse of `split`."""
    if isinstance(components[0], torch.Tensor):
        return torch.stack(components, -1)
    return _like_symbols(np.stack(components, -1))


def concat(*vectors: Array) -> Array:
    """Vectors joined end to end."""
    if isinstance(vectors[0], torch.Tensor):
        return torch.cat(vectors, -1)
    return _like_symbols(np.concatenate(vectors, -1))


def _advance(x: Array, step: float, rate: Array) -> Array:
    # x + step * rate as one torch operation: on small plants, training time goes with their number.
    return x.add(rate, alpha=step) if isinstance(x, torch.Tensor) else x + step * rate


def rk4_step(rate: Callable[[Array], Array], x: Array, dt: float) -> Array:
    """One classical Runge–Kutta step of x' = rate(x)."""
    k1 = rate(x)
    k2 = rate(_advance(x, dt / 2, k1))
    k3 = rate(_advance(x, dt / 2, k2))
    k4 = rate(_advance(x, dt, k3))
    return _advance(x, dt / 6, _advance(k1 + k4, 2, k2 + k3))


def rk4(rate: Callable[..., Array], dt: float, substeps: int = 1) -> Callable[..., Array]:
    """The dynamics f(x, u, xi) of x' = rate(x, u, xi), with the input held over a step of length `dt`."""

    def dynamics(x: Array, u: Array, xi: Array) -> Array:
        for _ in range(substeps):
            x = rk4_step(lambda state: rate(state, u, xi), x, dt / substeps)
        return x

    return dynamics
