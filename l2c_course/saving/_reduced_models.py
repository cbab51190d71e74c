"""What a saved reduced model holds, and how its problem is recognised."""

import dataclasses
from typing import Any

import numpy as np

from ..rom import LearnedModel, LinearQuadraticProblem, ProjectedModel, ReducedModel
from ..rom._arguments import dense, product
from ..rom.maps import KernelMap, NetworkMap
from ..rom.projection import Projection, affine_coefficients
from ._archive import Arrays

# The only classes that a file can name. Their fields are part of the file format.
_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (ReducedModel, LearnedModel, ProjectedModel, KernelMap, NetworkMap, Projection)
}


def pack(model: Any) -> tuple[LinearQuadraticProblem, dict[str, Any], Arrays]:
    arrays: Arrays = {}

    def encode(value: Any, key: str) -> dict[str, Any]:
        if isinstance(value, LinearQuadraticProblem):
            return {"problem": True}
        if isinstance(value, np.ndarray):
            arrays[key] = value
            return {"array": key}
        if type(value).__name__ not in _RECORDS:
            return {"value": value}
        names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
        fields = {name: encode(getattr(value, name), f"{key}/{name}") for name in names}
        return {"record": type(value).__name__, "fields": fields}

    return (
        (model.reduced if isinstance(model, LearnedModel) else model).problem,
        encode(model, "model"),
        arrays,
    )


def unpack(problem: LinearQuadraticProblem, settings: dict[str, Any], arrays: Arrays, network: Any) -> Any:
    if network is not None:
        raise ValueError("This file holds a reduced model, which takes no network.")

    def decode(node: dict[str, Any]) -> Any:
        if "record" in node:
            return _RECORDS[node["record"]](**{name: decode(part) for name, part in node["fields"].items()})
        return problem if "problem" in node else arrays[node["array"]] if "array" in node else node["value"]

    return decode(settings)


def as_saved(problem: LinearQuadraticProblem, settings: dict[str, Any]) -> LinearQuadraticProblem:
    return problem


def probe(problem: Any, arrays: Arrays) -> dict[str, Any]:
    """The problem's data at three parameters, with each matrix applied to one fixed vector."""
    if not isinstance(problem, LinearQuadraticProblem):
        raise TypeError(
            f"A reduced model needs a rom.LinearQuadraticProblem, found {type(problem).__name__}."
        )
    vector, (lowest, highest) = np.cos(np.arange(problem.n) ** 2.0), problem.bounds.T
    points = lowest + (highest - lowest) * np.sin(np.arange(1, 3 * len(lowest) + 1)).reshape(3, -1) ** 2
    B, initial, target = (np.concatenate(parts) for parts in zip(*map(problem.data, points), strict=True))
    answers = {"size": problem.n, "bounds": problem.bounds, "T": problem.T, "R": dense(problem.R)}
    answers |= {name: product(getattr(problem, name), vector) for name in ("M", "weight", "mass")}
    answers |= {"A": np.concatenate([problem.A(mu) @ vector for mu in points])}
    answers |= {"B": B, "initial": initial, "target": target}
    if problem.is_large:  # A projected model's bounds rest on the same split into affine terms.
        answers["affine terms"] = np.concatenate(
            [theta for mu in points for theta in affine_coefficients(problem, mu)]
        )
    return answers
