"""An exercise's solution as the site shows it: folded, with its explanation and its code."""

import ast
import re
from pathlib import Path

from l2c_course.exercises.checking import Exercise, Question, find

from .lessons import NOTEBOOKS


def folded(lesson: Path, label: str) -> str:
    task, parts = find(label), [explanations(lesson).get(label, "")]
    if isinstance(task, Exercise):
        parts.append(f"```python\n{code(lesson, task.function)}\n```")
    if isinstance(task, Question):
        parts += [f"**({key})** {why}" for key, why in task.explanations.items()]
    text = "\n\n".join(filter(None, parts))
    return f":::{{admonition}} Solution\n:class: dropdown\n\n{text}\n:::"


def explanations(lesson: Path) -> dict[str, str]:
    """The sections of the lesson's page of solutions, by the label in their heading."""
    page = NOTEBOOKS / "solutions" / f"{lesson.stem}.md"
    pieces = (
        re.split(r"^## (\S+) .*$", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
        if page.exists()
        else []
    )
    return {label: text.strip() for label, text in zip(pieces[1::2], pieces[2::2], strict=True)}


def code(lesson: Path, function: str) -> str:
    """The solution of one exercise, with the imports and helpers of the solution file that it uses."""
    text = (NOTEBOOKS / "solutions" / lesson.name).read_text(encoding="utf-8")
    needed, parts = {function}, []
    for node in reversed(ast.parse(text).body):
        if _defines(node) & needed:
            needed |= {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
            first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", []))])
            gap = "\n" if isinstance(node, ast.FunctionDef | ast.ClassDef) else ""
            parts.append(gap + "\n".join(text.splitlines()[first - 1 : node.end_lineno]))
    return "\n".join(reversed(parts)).strip()


def _defines(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).split(".")[0] for alias in node.names}
    if isinstance(node, ast.Assign):
        return {name.id for name in ast.walk(node.targets[0]) if isinstance(name, ast.Name)}
    return {getattr(node, "name", "")}
