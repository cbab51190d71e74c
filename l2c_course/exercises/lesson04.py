"""Checks for lesson 04, DPC in NeuroMANCER."""

from typing import Any

import torch
from torch import Tensor

from ..handover import constraint
from .checking import Answer, exercise, require, require_shape


def _random(*shapes: tuple[int, ...]) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def _value(term: Any, **tensors: Tensor) -> Tensor:
    require(
        hasattr(term, "output_keys"), f"Expected a constraint or an objective, found {type(term).__name__}."
    )
    return term(tensors)[term.output_keys[0]]


def _near(found: Tensor, wanted: Tensor) -> bool:
    return torch.allclose(found, wanted, rtol=1e-4, atol=1e-5)


@exercise(
    "04.1",
    "band",
    hint="A comparison of x with a number is a constraint. You need one for each side.",
    mistakes={
        "chained": "One side of the band is free. low < x < high keeps only one comparison: list two.",
        "inside": "Values inside the band are penalised. Write what should hold, not what should be punished.",
    },
)
def _band(answer: Answer) -> None:
    terms = answer(constraint.variable("x"), -0.5, 2.0)
    require(isinstance(terms, list | tuple) and len(terms), "Return a list of constraints.")

    def total(*levels: float) -> Tensor:
        return torch.stack([_value(term, x=torch.tensor(levels).view(1, -1, 1)) for term in terms]).sum()

    require(total(-0.4, 0.5, 1.9) == 0, "inside")
    require(total(-1.0) > 0 and total(3.0) > 0, "chained")
    require(
        _near(total(-2.5, 0.0, 6.0), torch.tensor(2.0)), "The terms must add up to the mean distance outside."
    )


@exercise(
    "04.2",
    "move_cost",
    hint="Compare u[:, 1:] with u[:, :-1]. Then ask what the library averages over, and how many numbers that is.",
    mistakes={
        "absolute": "The term does not grow with the square of a move. == alone is an absolute value: add ^ 2, and put the weight in front.",
        "mean": "That is the mean over time and inputs. For their sum, multiply by the number of terms.",
    },
)
def _move_cost(answer: Answer) -> None:
    for u in _random((4, 6, 2), (3, 9, 3)):
        term, squares = answer(constraint.variable("u"), 0.3, *u.shape[1:]), u.diff(dim=1).square()
        found = _value(term, u=u)
        require(_near(_value(term, u=2 * u), 4 * found), "absolute")
        require(not _near(found, 0.3 * squares.mean()), "mean")
        require(
            _near(found, 0.3 * squares.sum((1, 2)).mean()), "The value is wrong. N steps make N - 1 moves."
        )


@exercise(
    "04.3",
    "with_integrator",
    hint='Add a third node that reads "z", "r" and "x", and writes "z". A key that is both read and written is a state.',
    mistakes={
        "forgets": "z holds only the latest error. Its node must read z too, and add to it.",
        "sign": "z has the wrong sign. It adds up r - x.",
    },
)
def _with_integrator(answer: Answer) -> None:
    x0, z0, r = _random((3, 1, 2), (3, 1, 2), (3, 5, 2))
    system = answer(lambda x, z: 0.3 * z - 0.2 * x, lambda x, u: 0.9 * x + u, 5)
    run = system({"x": x0, "z": z0, "r": r})
    for key, times in {"x": 6, "z": 6, "u": 5}.items():
        require_shape(run.get(key), (3, times, 2), f'"{key}"')
    x, z, u = run["x"][:, :-1], run["z"][:, :-1], run["u"]
    require(not _near(run["z"][:, 1:], r - x), "forgets")
    require(not _near(run["z"][:, 1:], z + x - r), "sign")
    require(_near(run["z"][:, 1:], z + r - x), "z does not obey z⁺ = z + r - x.")
    require(
        _near(u, 0.3 * z - 0.2 * x) and _near(run["x"][:, 1:], 0.9 * x + u),
        "Policy or plant gets the wrong arguments. They come in the order of the node's input keys.",
    )


@exercise(
    "04.4",
    "with_forecast",
    hint="Use SystemPreview, and name only the policy's node in its map. Its pad_mode can be 'constant'.",
    mistakes={
        "plant sees": "The plant gets the whole window. Name only the policy's node in the preview map.",
        "wraps": "At the end, the policy sees the first disturbances again. That is the default pad_mode.",
        "held": "At the end, the last disturbance is held. Here it should be taken as zero.",
    },
)
def _with_forecast(answer: Answer) -> None:
    x0, d = _random((3, 1, 1), (3, 5, 1))
    windows = []

    def policy(x: Tensor, window: Tensor) -> Tensor:
        require_shape(window, (3, 3), "the window of the present value and 2 more")
        windows.append(window)
        return -0.5 * x - window.mean(1, keepdim=True)

    def plant(x: Tensor, u: Tensor, now: Tensor) -> Tensor:
        require(now.shape == (3, 1), "plant sees")
        return x + u + now

    run = answer(policy, plant, 2, 5)({"x": x0, "d": d})
    require_shape(run["x"], (3, 6, 1), '"x"')
    require(not _near(windows[-1][:, 1:], d[:, :2, 0]), "wraps")
    require(not _near(windows[-1][:, 1:], d[:, -1]), "held")
    wanted = torch.nn.functional.pad(d[..., 0], (0, 2)).unfold(1, 3, 1)
    require(_near(torch.stack(windows, 1), wanted), "The window at step k must be d[k], d[k + 1], and so on.")
    require(_near(run["x"].diff(dim=1), run["u"] + d), "The plant must get the disturbance of its own step.")
