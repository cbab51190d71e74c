"""Save policies and reduced models as numbers and settings, never as code; and export policies."""

import json
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .. import installing, stopping, systems
from . import _archive
from ._archive import Arrays, FilePath

__all__ = ["export", "load", "save"]

# A model that can be saved names its family in the attribute `saved_as`, and so does its file. Each family's
# module has pack, unpack and probe. It is imported when needed: reduced models need no torch.
_FAMILIES = {"policy": "_policies", "swarm": "_policies", "rom": "_reduced_models"}
_SINCE_VERSION_2 = ("problem/forecast", "problem/kind of")


def _family(name: str) -> ModuleType:
    return import_module(f".{_FAMILIES[name]}", __name__)


def save(model: Any, path: FilePath) -> None:
    """Write a policy or a reduced model to `path`. An older file there is replaced only by a complete one."""
    name = getattr(type(model), "saved_as", "")
    if name not in _FAMILIES:
        raise TypeError(f"Only policies and reduced models can be saved, found {type(model).__name__}.")
    stopping.warn_if_unfinished(model)
    stopping.warn_if_unfit(model)
    problem, settings, arrays = _family(name).pack(model)
    arrays |= _probe(name, problem, arrays)
    origin = getattr(problem, "origin", None)
    _archive.write(path, {"family": name, "problem": origin, "settings": settings}, arrays)


def load(path: FilePath, *, problem: Any = None, network: Any = None) -> Any:
    """Read what `save` wrote.

    Built-in problems and networks are rebuilt by name. Pass your own as `problem` or `network`: each is
    checked against how the original answered some stored inputs. The weights go into a copy of `network`.
    """
    header, arrays = _archive.read(path)
    if problem is None and header["problem"] is None:
        raise ValueError(f"{path} was made for a problem of your own. Pass it in: load(path, problem=...).")
    family = _family(header["family"])
    if problem is None:
        problem = family.as_saved(_build(header["problem"]), header["settings"])
    found = _probe(header["family"], problem, arrays)
    if header["version"] == 1:  # It recorded neither the forecast nor the kind of each constraint.
        found = {key: value for key, value in found.items() if not key.startswith(_SINCE_VERSION_2)}
    if differing := _difference(found, arrays):
        raise ValueError(f"This is not the problem that {path} was made for: it differs in {differing}.")
    model = family.unpack(problem, header["settings"], arrays, network)
    stopping.warn_if_unfinished(model)
    stopping.warn_if_unfit(model)
    return model


def export(policy: Any, path: FilePath) -> None:
    """Write a DPC policy as one ONNX file, with its scaling and its input bounds. It needs the extra "onnx".

    The inputs are "x" (batch, nx) and "xi" (batch, nxi) in float32, and the step "k" (batch,) in int64. There is
    no "xi" if the problem has no parameters, and no "k" if the policy is stationary. The output is "u".
    For a problem whose values lie too far from zero for float32, "x", "xi" and "u" are in float64.
    """
    if Path(path).suffix.lower() != ".onnx":
        raise ValueError(
            f"The suffix decides the format, and only .onnx can be written. Found {str(path)!r}."
        )
    installing.require("onnx", "onnx", "onnxscript")
    from ._onnx import write

    stopping.warn_if_unfinished(policy)
    stopping.warn_if_unfit(policy)
    write(policy, path)


def _build(origin: Any) -> Any:
    name, arguments = json.loads(_archive.to_json(origin))
    return getattr(systems, name)(**arguments)


def _probe(family: str, problem: Any, arrays: Arrays) -> Arrays:
    return {
        f"problem/{name}": np.asarray(value) for name, value in _family(family).probe(problem, arrays).items()
    }


def _difference(found: Arrays, saved: Arrays) -> str | None:
    """The first aspect in which a problem's answers are not the saved ones."""
    for key in [*found, *(key for key in saved if key.startswith("problem/"))]:
        if key not in found or key not in saved or not _archive.agree(found[key], saved[key]):
            return key.removeprefix("problem/")
    return None
