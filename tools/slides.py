"""Run a lesson, and turn it into reveal.js slides in book/_build/slides."""

import argparse

from nbconvert import SlidesExporter
from nbformat import NotebookNode

from .lessons import BUILD, LESSONS, executed, number, tags


def as_slides(notebook: NotebookNode) -> str:
    """A slide for each heading, and below it one for each further cell. A figure takes the place of its code."""
    notebook.cells = [
        cell for cell in notebook.cells if not {"remove-cell", "remove-output", "claims"} & set(tags(cell))
    ]
    for cell in notebook.cells:
        heading = cell.cell_type == "markdown" and any(
            line.startswith("#") for line in cell.source.splitlines()
        )
        cell.metadata.slideshow = {"slide_type": "slide" if heading else "subslide"}
        if any("image/png" in output.get("data", ()) for output in cell.get("outputs", ())):
            cell.metadata.transient = {"remove_source": True}
    exporter = SlidesExporter(
        reveal_width="1400",
        reveal_height="850",
        reveal_scroll=True,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
    )
    return exporter.from_notebook_node(notebook)[0]


def main() -> None:
    lessons = {number(lesson): lesson for lesson in LESSONS}
    parser = argparse.ArgumentParser(prog="python course.py slides", description=__doc__)
    parser.add_argument("lesson", choices=lessons)
    parser.add_argument(
        "--reuse", action="store_true", help="keep the last run's outputs if the code is unchanged"
    )
    options = parser.parse_args()
    lesson = lessons[options.lesson]
    path = BUILD / "slides" / f"{lesson.stem}.html"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(as_slides(executed(lesson, options.reuse)), encoding="utf-8")
    print(f"The slides: {path.as_uri()}")


if __name__ == "__main__":
    main()
