"""Run the lessons, and build the site from them in book/_build/html. A warning is an error."""

import argparse
import base64
import hashlib
import io
import shutil
import subprocess
import tarfile
from pathlib import Path
from urllib.request import urlopen

import jupytext
import nbformat
import yaml
from nbformat import NotebookNode

from l2c_course.exercises.checking import OnPaper, find

from . import archive, hints, pairs, repository, solutions
from .lessons import BOOK, BUILD, LESSONS, executed, tags

SOURCE = BUILD / "source"
# The site carries its own MathJax, so that formulas show without a network.
MATHJAX = "https://registry.npmjs.org/mathjax/-/mathjax-3.2.2.tgz"
MATHJAX_SHA512 = "Bt+SSVU8eBG27zChVewOicYs7Xsdt40qm4+UpHyX7k0/O9NliPc+x77k1/FEsPsjKPZGJvtRZM1vO+geW0OhGw=="


def mathjax() -> Path:
    """The folder with MathJax's one-file build, which is downloaded once."""
    script = BUILD / "mathjax" / "tex-svg-full.js"
    if not script.exists():
        with urlopen(MATHJAX, timeout=60) as response:
            package = response.read()
        if hashlib.sha512(package).digest() != base64.b64decode(MATHJAX_SHA512):
            raise SystemExit(f"{MATHJAX} does not have the expected checksum.")
        with tarfile.open(fileobj=io.BytesIO(package)) as files:
            member = files.extractfile(f"package/es5/{script.name}")
            assert member
            script.parent.mkdir(parents=True, exist_ok=True)
            script.write_bytes(member.read())
    return script.parent


def as_page(lesson: Path, notebook: NotebookNode, with_solutions: bool) -> NotebookNode:
    """The lesson as a reader without a kernel needs it."""
    cells, label = [], None
    for cell in hints.with_hints(notebook.cells):
        if "claims" in tags(cell):
            continue
        cells.append(cell)
        label = hints.label_in(cell) or label
        if cell.cell_type == "markdown":
            cell.source = cell.source.replace("](../book/", "](../")
        if "drawing" in tags(cell):
            cell.metadata.tags = [*tags(cell), "hide-input"]
        if "plotting.explore(" in cell.source and cell.cell_type == "code":
            cells.append(nbformat.v4.new_markdown_cell("*In a running notebook, sliders appear here.*"))
        if "exercise" in tags(cell):
            cell.outputs = []
        ends_exercise = "hint" if label and isinstance(find(label), OnPaper) else "exercise"
        if label and ends_exercise in tags(cell) and with_solutions:
            cells.append(nbformat.v4.new_markdown_cell(solutions.folded(lesson, label)))
    notebook.cells = cells
    notebook.metadata.pop("jupytext", None)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    return notebook


def stage(notebooks: dict[Path, NotebookNode], with_solutions: bool) -> None:
    """Lay out pages and lessons in one folder, in which the lessons have the paths that launch buttons need."""
    url, configuration = repository.url(), repository.configuration()
    shutil.copytree(BOOK, SOURCE, ignore=shutil.ignore_patterns("_build", ".*"))
    for page in SOURCE.glob("*.md"):
        text = page.read_text(encoding="utf-8").replace("](../notebooks/", "](notebooks/")
        page.write_text(repository.with_badges(text, url), encoding="utf-8")
    (SOURCE / "notebooks").mkdir()
    for lesson, notebook in notebooks.items():
        page_path = SOURCE / "notebooks" / f"{lesson.stem}.ipynb"
        nbformat.write(as_page(lesson, repository.with_set_up(notebook, url), with_solutions), page_path)
    name = repository.github_name(url)
    configuration["repository"]["url"] = f"https://github.com/{name}" if name else ""
    configuration["html"]["use_repository_button"] = bool(name)
    if not name:
        del configuration["launch_buttons"]
    configuration["sphinx"]["config"]["html_extra_path"] = [str(mathjax())]
    (SOURCE / "_config.yml").write_text(yaml.safe_dump(configuration), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python course.py book", description=__doc__)
    parser.add_argument(
        "--no-solutions", action="store_true", help="leave out the solutions, and make the student archive"
    )
    running = parser.add_mutually_exclusive_group()
    running.add_argument("--reuse", action="store_true", help="run only the lessons whose code cells changed")
    running.add_argument("--no-execute", action="store_true", help="run no lesson, and show no outputs")
    options = parser.parse_args()
    repository.url(), mathjax()  # Either can fail, and should before the lessons have run.
    notebooks = {
        lesson: jupytext.read(lesson) if options.no_execute else executed(lesson, options.reuse)
        for lesson in LESSONS
    }
    # Nothing of an earlier build may stay: it could hold solutions.
    for folder in (SOURCE, BUILD / "html", BUILD / ".doctrees", BUILD / "jupyter_execute"):
        if folder.exists():
            shutil.rmtree(folder)
    stage(notebooks, with_solutions=not options.no_solutions)
    strict = ["--warningiserror", "--keep-going", "--quiet"]
    if subprocess.run(["jupyter-book", "build", str(SOURCE), "--path-output", str(BOOK), *strict]).returncode:
        raise SystemExit("The site has warnings or errors; they are listed above.")
    for (
        lesson
    ) in LESSONS:  # What the download button offers is the student's notebook, not the page's source.
        download = BUILD / "html" / "_sources" / "notebooks" / f"{lesson.stem}.ipynb"
        nbformat.write(pairs.notebook_of(lesson, repository.url()), download)
    print(f"The site: {(BUILD / 'html' / 'index.html').as_uri()}")
    if options.no_solutions:
        print(f"The student archive: {archive.write(BUILD / 'learning-to-control.zip')}")


if __name__ == "__main__":
    main()
