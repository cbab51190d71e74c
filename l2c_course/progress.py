"""A progress bar that leaves nothing behind.

tqdm's own bar for notebooks is a widget, which shows as "model not found" once it has closed.
"""

import io
import sys
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


class _NotebookBar(tqdm):
    """Draws itself as HTML, in one output that it updates and at last empties."""

    def __init__(self, items: Iterable[Any], **options: Any) -> None:
        from IPython.display import display

        self._output = display({"text/plain": ""}, raw=True, display_id=True)
        text = "{desc} {n_fmt} of {total_fmt}, {remaining} left"
        super().__init__(items, file=io.StringIO(), bar_format=text, **options)

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        shown = {"text/plain": ""}
        if msg != "":  # tqdm clears a bar by showing an empty message.
            shown["text/html"] = (
                f'<progress value="{self.n}" max="{self.total}"></progress> {escape(str(self))}'
            )
        self._output.update(shown, raw=True)


def progress_bar(
    items: Iterable[Item], label: str = "", *, total: int | None = None, show: bool = True
) -> Iterator[Item]:
    """`items`, with a bar that shows how many have been taken. Give the `total` if they have no length."""
    if not show:
        yield from items
        return
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    kind = _NotebookBar if hasattr(shell, "kernel") else tqdm
    with kind(items, desc=label, total=total, leave=False) as counted:
        yield from counted
