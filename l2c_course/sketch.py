"""Schematics for the lessons: boxes, arrows and labels, on a white ground that suits both themes."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch

from .plotting import BLACK, GREY

Point = tuple[float, float]


class Box(NamedTuple):
    """The middle of each side, at which arrows start and end."""

    left: Point
    right: Point
    top: Point
    bottom: Point


def canvas(width: float, height: float) -> Axes:
    """Bare axes whose coordinates are inches from the lower left corner."""
    figure = plt.figure(figsize=(width, height), facecolor="white", layout="none")
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    ax.set_axis_off()
    return ax


def label(ax: Axes, at: Point, text: str, colour: str = BLACK, **style: Any) -> None:
    """Text that is centred on a point, unless `ha` or `va` says otherwise."""
    defaults: dict[str, Any] = {"ha": "center", "va": "center", "size": 11}
    ax.text(*at, text, color=colour, **defaults | style)


def box(ax: Axes, at: Point, text: str, colour: str = GREY, size: Point = (1.0, 0.5)) -> Box:
    """A labelled box that is centred on a point."""
    (x, y), (width, height) = at, size
    left, bottom = x - width / 2, y - height / 2
    style: dict[str, Any] = {"edgecolor": colour, "facecolor": to_rgba(colour, 0.15), "linewidth": 1.5}
    ax.add_patch(
        FancyBboxPatch((left, bottom), width, height, boxstyle="round,pad=0,rounding_size=0.06", **style)
    )
    label(ax, at, text)
    return Box((left, y), (left + width, y), (x, bottom + height), (x, bottom))


def arrow(ax: Axes, *points: Point, text: str = "", colour: str = BLACK, dashed: bool = False) -> None:
    """An arrow through the points. The text stands above the middle of its longest part, or to the right of it."""
    style: dict[str, Any] = {"color": colour, "linewidth": 1.2, "linestyle": "--" if dashed else "-"}
    ax.plot(*zip(*points[:-1], strict=True), **style)
    head = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, "mutation_scale": 12}
    ax.annotate("", points[-1], points[-2], arrowprops=head | style)
    (x0, y0), (x1, y1) = max(pairwise(points), key=lambda part: math.dist(*part))
    if abs(x1 - x0) >= abs(y1 - y0):
        label(ax, ((x0 + x1) / 2, (y0 + y1) / 2 + 0.05), text, colour, va="bottom")
    else:
        label(ax, ((x0 + x1) / 2 + 0.07, (y0 + y1) / 2), text, colour, ha="left")
