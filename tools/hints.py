"""Each exercise's hint, folded beneath its text. The hints themselves stand beside the checks."""

import re

import nbformat
from nbformat import NotebookNode

from l2c_course.exercises.checking import LABEL, find

from .lessons import tags

_HEADING = re.compile(rf"^#+ ({LABEL}) ", re.MULTILINE)


def label_in(cell: NotebookNode) -> str | None:
    """The exercise with whose text this cell ends."""
    headings = _HEADING.findall(cell.source) if cell.cell_type == "markdown" else []
    return headings[-1][0] if headings else None


def with_hints(cells: list[NotebookNode]) -> list[NotebookNode]:
    result = []
    for cell in cells:
        result.append(cell)
        if label := label_in(cell):
            text = f"<details><summary>Hint</summary>\n\n{find(label).hint}\n\n</details>"
            result.append(nbformat.v4.new_markdown_cell(text, metadata={"tags": ["hint"]}))
    return result


def without_hints(cells: list[NotebookNode]) -> list[NotebookNode]:
    return [cell for cell in cells if "hint" not in tags(cell)]
