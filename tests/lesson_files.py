"""Where the lessons are, for the tests and the benchmarks."""

import ast
import shutil
import sys
from pathlib import Path
from types import ModuleType

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # Benchmarks run as scripts.
from tools.lessons import LESSONS, NOTEBOOKS, ROOT, number

__all__ = ["DATA", "LESSONS", "NOTEBOOKS", "ROOT", "copy_course", "definitions", "number", "widget_cell"]
DATA = ROOT / "tests" / "data"


def copy_course(folder):
    """The course's files, without all that was installed, built or cached."""
    return shutil.copytree(
        ROOT, folder, ignore=shutil.ignore_patterns(".[!j]*", "_build", "build", "__pycache__")
    )


def widget_cell():
    """The source of the cell that drives a lesson's widgets once the lesson has run."""
    return (ROOT / "tests" / "drive_widgets.py").read_text(encoding="utf-8")


def definitions(lesson_number, *names):
    """The lesson's imports and the named top-level functions, classes and constants, without running it."""
    (lesson,) = [path for path in LESSONS if number(path) == lesson_number]

    def wanted(node):
        if isinstance(node, ast.Assign):
            return ast.unparse(node.targets[0]) in names
        return isinstance(node, ast.Import | ast.ImportFrom) or getattr(node, "name", None) in names

    body = [node for node in ast.parse(lesson.read_text(encoding="utf-8")).body if wanted(node)]
    module = ModuleType(lesson.stem)
    exec(compile(ast.Module(body, []), lesson, "exec"), vars(module))
    return module
