"""How a user's function is called: on copies, and with NumPy's matrices taken as constants."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from .maths import Array, constant


class _MeetsNumPy(Tensor):
    """A tensor for which `x @ A.T` or `weights * x` keeps its gradient. It is slower than a plain one."""


def _taking_arrays(name: str) -> Callable[[Tensor, Any], Any]:
    def operate(tensor: Tensor, other: Any) -> Any:
        return getattr(Tensor, name)(
            tensor, constant(other, tensor) if isinstance(other, np.ndarray) else other
        )

    return operate


for _name in ("add", "sub", "mul", "truediv", "pow", "matmul"):
    for _side in ("", "r", "i"):
        if hasattr(Tensor, _method := f"__{_side}{_name}__"):
            setattr(_MeetsNumPy, _method, _taking_arrays(_method))
for _method in ("__lt__", "__le__", "__gt__", "__ge__"):
    setattr(_MeetsNumPy, _method, _taking_arrays(_method))

_use_numpy: WeakValueDictionary[int, Any] = WeakValueDictionary()


def call(function: Callable[..., Array], *arguments: Array) -> Array:
    """`function(*arguments)`, sharing no memory with its caller, so that `x -= 2` inside it harms nobody."""
    if not isinstance(arguments[0], Tensor):
        return function(*(argument.copy() for argument in arguments))
    key = getattr(function, "__func__", function)  # A method is a new object at each look-up.
    if torch.compiler.is_dynamo_compiling() or id(key) not in _use_numpy:
        try:
            return _copied(function(*_copies(arguments)), arguments[0])
        except (TypeError, RuntimeError):
            pass  # If NumPy's arrays were not the cause, the second try raises the same error.
    value = function(
        *(each if each is None else each.as_subclass(_MeetsNumPy) for each in _copies(arguments))
    )
    with suppress(TypeError):
        _use_numpy[id(key)] = key
    return _copied(value.as_subclass(Tensor) if isinstance(value, Tensor) else value, arguments[0])


def _copies(arguments: tuple[Any, ...]) -> list[Any]:
    return [each if each is None else each.clone() for each in arguments]


def _copied(value: Any, like: Tensor) -> Any:
    return value.to(like.dtype, copy=True) if isinstance(value, Tensor) else value
