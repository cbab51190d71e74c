"""Make each lesson's .ipynb from its .py. One that has been edited since it was made is left alone.

File dates say nothing after a clone, a pull or an upload, so each .ipynb records a fingerprint of the cells that
it was made with. It names no jupytext pair: an editor would take that as leave to overwrite a student's answers.
"""

import argparse
import hashlib
import json
from collections import Counter
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from . import hints, repository
from .lessons import SCRIPTS, number, tags

_FOLDING = {"set-up", "drawing", "claims"}
_FOLDED = {"jupyter": {"source_hidden": True}, "cellView": "form"}  # for JupyterLab, and for Colab


def contents(notebook: NotebookNode) -> list[tuple[str, str, list[str]]]:
    return [(cell.cell_type, cell.source, tags(cell)) for cell in notebook.cells]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def notebook_of(script: Path, url: str) -> NotebookNode:
    """The student's notebook: the script's cells, without outputs, and with links for the repository `url`."""
    notebook, seen = jupytext.read(script), Counter[str]()
    notebook.cells = hints.with_hints(notebook.cells)
    for cell in notebook.cells:
        metadata = {"tags": tags(cell)} if tags(cell) else {}
        cell.metadata = nbformat.from_dict(metadata | (_FOLDED if _FOLDING & set(tags(cell)) else {}))
        if cell.cell_type == "markdown":
            cell.source = repository.online_links(cell.source, url)
        # A cell that has not changed keeps its id, so that git can merge an update with a student's answers.
        seen[cell.source] += 1
        cell.id = _digest([cell.source, seen[cell.source]])[:8]
    kept = {
        "kernelspec": notebook.metadata.kernelspec,
        "l2c_course": {"made_from": _digest(contents(notebook))},
    }
    notebook.metadata = nbformat.from_dict(kept)
    return notebook


def write_script(notebook: NotebookNode, script: Path) -> None:
    filters = {"notebook_metadata_filter": "kernelspec,-all", "cell_metadata_filter": "tags,-all"}
    notebook.cells = hints.without_hints(notebook.cells)
    notebook.metadata = nbformat.from_dict({"kernelspec": notebook.metadata.kernelspec, "jupytext": filters})
    script.write_text(jupytext.writes(notebook, "py:percent"), encoding="utf-8")


def sync(script: Path, keep: str | None = None) -> bool:
    """Whether the pair now agrees. `keep` is the side that wins if the notebook has edits of its own."""
    path, url = script.with_suffix(".ipynb"), repository.url()
    wanted = notebook_of(script, url)
    if path.exists() and keep != "script":
        found = nbformat.read(path, as_version=4)
        made_from = found.metadata.get("l2c_course", {}).get("made_from")
        if keep == "notebook":
            for cell in found.cells:
                cell.source = repository.local_links(cell.source, url)
            write_script(found, script)
            wanted = notebook_of(script, url)
        elif contents(found) != contents(wanted) and _digest(contents(found)) != made_from:
            return False
    nbformat.write(wanted, path)
    return True


def main(arguments: list[str] | None = None) -> None:
    scripts = {number(script): script for script in SCRIPTS}
    parser = argparse.ArgumentParser(prog="python course.py sync", description=__doc__)
    parser.add_argument("lessons", nargs="*", metavar="NN", help="by default, all")
    parser.add_argument("--keep", choices=["script", "notebook"], help="overwrite the other file of the pair")
    options = parser.parse_args(arguments)
    if unknown := set(options.lessons) - set(scripts):
        parser.error(f"There is no lesson {unknown.pop()}.")
    if options.keep and not options.lessons:
        parser.error("--keep overwrites edits, so name the lessons.")
    edited = [name for name in options.lessons or scripts if not sync(scripts[name], options.keep)]
    if edited:
        raise SystemExit(
            f"These notebooks hold edits of their own, and were left alone: {' '.join(edited)}.\n"
            "Add `NN --keep notebook` to carry the edits into the .py, or `NN --keep script` to discard them."
        )


if __name__ == "__main__":
    main()
