"""Run the exercise checks on a folder of handed-in notebooks, and write a CSV of marks.

This runs the students' code with your rights. Use an account or a machine on which that can do no harm.
"""

import argparse
import csv
import re
from collections import Counter
from pathlib import Path

import jupytext
from nbformat import NotebookNode

from l2c_course.exercises.checking import LABEL, LESSON, Exercise, OnPaper, Question, find, of_lesson

from .lessons import code_cells
from .rerun import Record, rerun

_TITLE = re.compile(rf"^[# ]*# ({LESSON}) · ", re.MULTILINE)
_CHECKED = re.compile(rf"""^[^#\n]*\bcheck\(\s*(?:number\s*=\s*)?["']{LABEL}["']""", re.MULTILINE)
_FORMATS = {".ipynb": "ipynb", ".py": "py"}
_NOT_HANDED_IN = {".ipynb_checkpoints", "__MACOSX", "__pycache__", ".git", ".venv", ".DS_Store", "Thumbs.db"}
_MOST_BYTES = 100_000_000
_MOST_NOTES = 8
_KINDS = ("warm-ups", "questions", "stages")
COLUMNS = ["file", "lesson", "passed", "out of", "failed", "not attempted", "not run", "note", *_KINDS]


def read(path: Path) -> NotebookNode:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError("it is neither an .ipynb nor a .py file")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"larger than the limit of {_MOST_BYTES // 10**6} MB")
    return jupytext.reads(path.read_text(encoding="utf-8-sig"), _FORMATS[path.suffix.lower()])


def lesson_of(notebook: NotebookNode) -> str:
    """The lesson that the title names or, without one, the lesson that is checked most often."""
    titles = _TITLE.findall("\n".join(cell.source for cell in notebook.cells))
    checked = Counter(_CHECKED.findall("\n".join(cell.source for cell in code_cells(notebook))))
    if not titles and not checked:
        raise ValueError("it has neither a lesson's title nor a call of check")
    return titles[0] if titles and (titles[0] in checked or not checked) else checked.most_common(1)[0][0]


def judge(label: str, record: Record, shown_as_passed: bool) -> tuple[str, str]:
    """An exercise's status, and a note if there is more to it than the last check says."""
    seen = [status for checked, status in record.seen if checked == label]
    if "passed" in seen:
        return "passed", "" if seen[-1] == "passed" else f"{label} passed once, and a later check did not."
    if record.at_end.get(label) == "passed":
        if "failed" in seen and not shown_as_passed:
            return "failed", f"{label} failed its check, though the function that stands at the end passes."
        return "passed", f"{label} passed when checked at the end of the notebook."
    status = "failed" if "failed" in seen else record.at_end.get(label, seen[-1] if seen else "not run")
    return status, f"{label} is saved as passed, but does not pass now." if shown_as_passed else ""


def kind_of(label: str) -> str:
    if isinstance(find(label), Question):
        return "questions"
    return "stages" if label[-1].isalpha() else "warm-ups"


def mark(path: Path, seconds: float) -> dict[str, str | int]:
    try:
        notebook = read(path)
        lesson = lesson_of(notebook)
        find(f"{lesson}.1")
        tasks = {label: task for label, task in of_lesson(lesson).items() if not isinstance(task, OnPaper)}
        labels = list(tasks)
        functions = {
            label: task.function if isinstance(task, Exercise) else None for label, task in tasks.items()
        }
        record = rerun([cell.source for cell in code_cells(notebook)], functions, path.parent, seconds)
    except Exception as error:  # A handed-in file can be broken in any way, and must not stop the rest.
        return {"note": f"Not marked: {str(error).strip()[:200] or type(error).__name__}"}
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    verdicts = {label: judge(label, record, f"Exercise {label}: passed" in outputs) for label in labels}
    notes = [note for _, note in verdicts.values() if note]
    if others := sorted({label for label, status in record.seen if status == "passed"} - set(labels)):
        notes.append(f"Also passed, from other lessons: {', '.join(others)}.")
    # "lesson 02" and "ex. 02.1" are words, which no spreadsheet takes for a number or a date.
    row: dict[str, str | int] = {"lesson": f"lesson {lesson}", "out of": len(labels)}
    for status in ("failed", "not attempted", "not run"):
        row[status] = ", ".join(f"ex. {label}" for label in labels if verdicts[label][0] == status)
    row["passed"] = sum(status == "passed" for status, _ in verdicts.values())
    for kind in _KINDS:
        passes = [verdicts[label][0] == "passed" for label in labels if kind_of(label) == kind]
        row[kind] = f"{sum(passes)} of {len(passes)}"
    row["note"] = " ".join(notes + record.notes[:_MOST_NOTES])
    return row


def as_text(name: str) -> str:
    """The name as a relative path. After "./", no spreadsheet reads a formula into it."""
    return name if name[0].isalnum() else f"./{name}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python course.py mark", description=__doc__)
    parser.add_argument("folder", type=Path, help="each file in it gets a row, subfolders included")
    parser.add_argument("--output", type=Path, help="by default marks.csv in the folder; never overwritten")
    parser.add_argument(
        "--seconds", type=float, default=300, help="after this, a notebook's slow cells are cut short"
    )
    options = parser.parse_args(arguments)
    names = sorted(
        path.relative_to(options.folder) for path in options.folder.rglob("*") if not path.is_dir()
    )
    names = [name for name in names if not _NOT_HANDED_IN & set(name.parts)]
    output = options.output or options.folder / "marks.csv"
    if not options.seconds > 0:
        parser.error("--seconds must be positive.")
    if not names:
        parser.error(f"There is no file in {options.folder}.")
    if output.exists() or not output.parent.is_dir():
        parser.error(f"{output} exists already, or its folder does not. Name a new file with --output.")
    # Excel needs the byte-order mark to read accented names. Quotes keep a name in one cell, whatever the separator.
    with output.open("x", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.DictWriter(file, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
        table.writeheader()
        for place, name in enumerate(names, 1):
            print(f"Marking {place} of {len(names)}", flush=True)
            table.writerow({"file": as_text(name.as_posix())} | mark(options.folder / name, options.seconds))
            file.flush()
    print(f"The marks: {output}")


if __name__ == "__main__":
    main()
