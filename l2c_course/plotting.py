"""What makes the lessons look alike: colours, figures, widgets, animations and source listings."""

import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ipywidgets
import matplotlib.pyplot as plt
from cycler import cycler
from IPython.display import HTML, Markdown, display
from matplotlib.animation import HTMLWriter
from matplotlib.figure import Figure
from matplotlib_inline.config import InlineBackend

from . import stopping

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, GREY, BLACK = "#E69F00", "#56B4E9", "#8C8C8C", "#000000"

# A method keeps its colour across the course. Methods that share one never meet in a figure.
COLOURS = {
    "DPC": BLUE,
    "DPC variant": SKY,
    "MPC": VERMILION,
    "LQR": GREEN,
    "proportional": GREEN,
    "approximate MPC": ORANGE,
    "differentiable MPC": PURPLE,
    "safety filter": ORANGE,
    "FNO": PURPLE,
    "DeepONet": ORANGE,
    "CNN": GREEN,
    "G-ROM": BLUE,
    "POD": SKY,
    "strong greedy": VERMILION,
    "DNN": ORANGE,
    "VKOGA": GREEN,
    "GPR": PURPLE,
    "exact": BLACK,
    "reference": BLACK,
    "uncontrolled": GREY,
    "published": GREY,
}

_ICONS = {
    "minus": "−",
    "plus": "+",
    "fast-backward": "|◂◂",
    "step-backward": "|◂",
    "play fa-flip-horizontal": "◂",
    "pause": "‖",
    "play": "▸",
    "step-forward": "▸|",
    "fast-forward": "▸▸|",
}


def use_style() -> None:
    """Set Matplotlib's defaults to the course's, for the rest of the notebook."""
    # The layout already fits each figure. Cropping would draw it a second time, and slow every widget.
    InlineBackend.instance().set_trait("print_figure_kwargs", {"bbox_inches": None})
    plt.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=[BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, GREY]),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": "medium",
            "figure.constrained_layout.use": True,
            "figure.figsize": (7.0, 3.2),
            "legend.fontsize": "small",
            "legend.frameon": False,
        }
    )


def show_source(*objects: Any) -> None:
    """Display the code that the package runs, so that a lesson cannot drift from it."""
    for item in objects:
        source = inspect.cleandoc("\n" + inspect.getsource(item))
        display(Markdown(f"```python\n{source}\n```"))


@stopping.honoured()
def explore(draw: Callable[..., None], **controls: Any) -> None:
    """Display `draw` under sliders or menus, one for each keyword, given as for `ipywidgets.interact`."""
    panel = ipywidgets.interactive(draw, **controls)
    for control in panel.children[:-1]:
        control.style.description_width = "initial"
        if control.has_trait("continuous_update"):
            control.continuous_update = False  # Dragging would queue more redraws than can be served.
    display(panel)


def animate(figure: Figure, update: Callable[[int], Any], frames: Iterable[int], fps: int = 10) -> HTML:
    """A player for the frames that `update(frame)` draws. It needs no video encoder and no kernel."""
    figure.draw_without_rendering()
    # With no layout engine each frame is drawn once, and the axes do not jitter.
    with plt.rc_context({"figure.constrained_layout.use": False}), TemporaryDirectory() as folder:
        figure.set_layout_engine(None)
        writer, page = (
            HTMLWriter(fps=fps, embed_frames=True, default_mode="once"),
            Path(folder, "player.html"),
        )
        with writer.saving(figure, page, dpi=80):
            for frame in frames:
                update(frame)
                writer.grab_frame()
        plt.close(figure)
        return HTML(_with_plain_icons(page.read_text(encoding="utf-8")))


def _with_plain_icons(player: str) -> str:
    """Matplotlib's player would fetch a font of icons from the network each time that it is shown."""
    for name, sign in _ICONS.items():
        player = re.sub(rf'<i class="fa fa-{name}">\s*</i>', sign, player)
    return re.sub(r"<link[^>]*font-awesome[^>]*>", "", player)
