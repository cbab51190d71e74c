"""Run lessons in fresh kernels, and print the time, peak memory and widget response of each.

python benchmarks/lessons.py [02 11 ...] [--seed 1] [--keep FOLDER]
"""

import argparse
import base64
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import jupytext
import nbformat
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lesson_files import LESSONS, number, widget_cell

from tools import lessons


def watch_memory(samples, finished):
    while not finished.wait(0.1):
        with suppress(psutil.Error):
            samples.append(
                sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
            )


def run(lesson, seed):
    """The executed notebook, each code cell's seconds, and the peak memory in GB. Errors do not stop it."""
    text = lesson.read_text(encoding="utf-8").replace("\nSEED = 0\n", f"\nSEED = {seed}\n")
    notebook = jupytext.reads(text, "py:percent")
    notebook.cells.append(nbformat.v4.new_code_cell(widget_cell()))
    samples, finished, marks = [0], threading.Event(), {}
    threading.Thread(target=watch_memory, args=(samples, finished), daemon=True).start()
    lessons.run(
        notebook,
        allow_errors=True,
        on_cell_execute=lambda cell, cell_index: marks.update({cell_index: time.perf_counter()}),
        on_cell_executed=lambda cell_index, **_: marks.update(
            {cell_index: time.perf_counter() - marks[cell_index]}
        ),
    )
    finished.set()
    return notebook, marks, max(samples) / 1e9


def keep(notebook, seconds, folder):
    """Write the figures as PNG files and all other output to one text file."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("cell*.png"):
        old.unlink()
    lines = []
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type != "code":
            continue
        lines.append(f"--- cell {index}, {seconds[index]:.1f} s: {cell.source.splitlines()[0]}")
        for place, output in enumerate(cell.outputs):
            data = output.get("data", {})
            if "image/png" in data:
                (folder / f"cell{index:03}_{place}.png").write_bytes(base64.b64decode(data["image/png"]))
            else:
                lines.append(
                    output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", []))
                )
    (folder / "output.txt").write_text(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines)), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", help="lessons to run; all of them by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="folder for each lesson's figures and output")
    options = parser.parse_args()
    total, failed = 0.0, False
    for lesson in LESSONS:
        if options.numbers and number(lesson) not in options.numbers:
            continue
        notebook, seconds, memory = run(lesson, options.seed)
        if options.keep:
            keep(notebook, seconds, options.keep / number(lesson))
        elapsed = sum(list(seconds.values())[:-1])
        total += elapsed
        widget = re.search(r"widget seconds: (\S+) (\S+)", str(notebook.cells[-1].outputs[-1].get("text")))
        response = f"widget {widget[1]} s (slowest {widget[2]} s)" if widget else "widget failed"
        print(f"{lesson.stem:45} {elapsed:5.0f} s  {memory:.2f} GB  {response}", flush=True)
        for index, cell in enumerate(notebook.cells):
            for output in cell.get("outputs", []):
                if output.output_type == "error":
                    failed = True
                    print(f"  cell {index}: {output.ename}: {output.evalue}")
    print(f"{'total':45} {total:5.0f} s")
    sys.exit(failed)


if __name__ == "__main__":
    main()
