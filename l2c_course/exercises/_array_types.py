"""Let an answer work in NumPy or in torch, and in either precision, whichever its check is written in."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from types import FunctionType
from typing import Any, Literal

import numpy as np

from .checking import Answer

ArrayType = Literal["numpy", "float32", "float64"]


def candidates() -> list[ArrayType]:
    """Someone who has not imported torch has not answered in it."""
    return ["numpy", "float64", "float32"] if "torch" in sys.modules else []


def adapted(answer: Answer, wanted: ArrayType | None) -> Answer:
    """The answer is given arrays of the `wanted` type, if there is one. Its results get the type of the check's."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        given = _type_of([*arguments, *keywords.values()])
        if given and wanted:
            arguments, keywords = _convert((arguments, keywords), wanted, given)
        with _default_precision(wanted):
            value = answer(*arguments, **keywords)
        return _convert(value, given, wanted) if given else value

    return call


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _type_of(values: Any) -> ArrayType | None:
    """The type of the first array of real numbers."""
    if isinstance(values, tuple | list):
        return next(filter(None, map(_type_of, values)), None)
    if _is_tensor(values) and values.is_floating_point():
        return "float64" if values.element_size() == 8 else "float32"
    return "numpy" if isinstance(values, np.ndarray) and values.dtype.kind == "f" else None


def _convert(value: Any, to: ArrayType, back: ArrayType | None) -> Any:
    """All arrays in `value`. A function is wrapped, so that it still gets arrays of the type `back`."""
    if isinstance(value, dict):
        return {key: _convert(part, to, back) for key, part in value.items()}
    if isinstance(value, tuple | list):
        build = getattr(type(value), "_make", list if isinstance(value, list) else tuple)
        return build(_convert(part, to, back) for part in value)
    if isinstance(value, FunctionType) and back:
        return wraps(value)(adapted(value, back))
    if isinstance(value, np.ndarray | np.number) and value.dtype.kind in "bifc" and to != "numpy":
        value = sys.modules["torch"].as_tensor(np.array(value))
    if not _is_tensor(value):
        return value
    precision = sys.modules["torch"].float32 if to == "float32" else sys.modules["torch"].float64
    if value.is_floating_point() or value.is_complex():
        value = value.to(precision.to_complex() if value.is_complex() else precision)
    return value.numpy(force=True)[()] if to == "numpy" else value


@contextmanager
def _default_precision(wanted: ArrayType | None) -> Iterator[None]:
    """So that `torch.zeros` in an answer matches the arrays that it is given."""
    if wanted != "float64":
        yield
        return
    torch = sys.modules["torch"]
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
