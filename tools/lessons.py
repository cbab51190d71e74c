"""The lessons as notebooks: where they are, and how they are run for publishing."""

from pathlib import Path
from time import perf_counter
from typing import Any

import jupytext
import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = ROOT / "notebooks"
SCRIPTS = sorted(NOTEBOOKS.glob("[0-9][0-9]*.py"))
START = NOTEBOOKS / "00_start_here.py"
LESSONS = [script for script in SCRIPTS if script != START]
BOOK = ROOT / "book"
BUILD = BOOK / "_build"


def number(lesson: Path) -> str:
    return lesson.stem.split("_")[0]


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def run(notebook: NotebookNode, **options: Any) -> None:
    """Run a lesson in a fresh kernel, and fill in its outputs. The options are nbclient's."""
    client = NotebookClient(notebook, timeout=900, resources={"metadata": {"path": NOTEBOOKS}}, **options)
    # nbclient would play the browser's part for each widget. That exchange is unreliable, and nothing here needs it.
    client.comm_open_handlers["jupyter.widget"] = lambda message: None
    client.execute()


def executed(lesson: Path, reuse: bool = False) -> NotebookNode:
    """The lesson with its outputs. With `reuse`, those of the last run serve if its code cells were the same."""
    notebook, last_run = jupytext.read(lesson), BUILD / "executed" / f"{lesson.stem}.ipynb"
    cells = code_cells(notebook)
    if reuse and last_run.exists():
        earlier = code_cells(nbformat.read(last_run, as_version=4))
        if [cell.source for cell in earlier] == [cell.source for cell in cells]:
            for cell, old in zip(cells, earlier, strict=True):
                cell.outputs, cell.execution_count = old.outputs, old.execution_count
            return notebook
    print(f"{lesson.stem:50}", end="", flush=True)
    began = perf_counter()
    run(notebook)
    print(f"{perf_counter() - began:4.0f} s", flush=True)
    notebook.metadata.pop("widgets", None)  # Sliders and progress bars need a kernel.
    for cell in cells:
        cell.outputs = [
            out for out in cell.outputs if not any("widget" in kind for kind in out.get("data", ()))
        ]
    last_run.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, last_run)
    return notebook
