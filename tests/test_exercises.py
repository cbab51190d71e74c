"""For each exercise: the solution passes, the stub is not attempted, and each mistake gets its own hint."""

import ast
import re
import runpy
from functools import cache

import jupytext
import pytest
from lesson_files import LESSONS, NOTEBOOKS, ROOT, number

from l2c_course.exercises import check, hint
from l2c_course.exercises.checking import Exercise, OnPaper, Question, find, of_lesson
from tools import hints, solutions


def checked_in(lesson):
    return re.findall(
        r'^check\("([\w.]+)", (\w+|"")\)', lesson.read_text(encoding="utf-8"), flags=re.MULTILINE
    )


each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
each_exercise = pytest.mark.parametrize(
    ("lesson", "label"),
    [
        pytest.param(lesson, label, id=label)
        for lesson in LESSONS
        for label, argument in checked_in(lesson)
        if argument.isidentifier()
    ],
)
names_in = cache(lambda path: runpy.run_path(str(path)))


@each_lesson
def test_lesson_states_and_checks_each_of_its_exercises(lesson):
    tasks = of_lesson(number(lesson))
    texts = {hints.label_in(cell): cell.source for cell in jupytext.read(lesson).cells}
    assert list(filter(None, texts)) == list(tasks) and len(tasks) >= 3
    assert checked_in(lesson) == [
        (label, task.function if isinstance(task, Exercise) else '""')
        for label, task in tasks.items()
        if not isinstance(task, OnPaper)
    ]
    for label, task in tasks.items():
        if isinstance(task, OnPaper):
            assert solutions.explanations(lesson)[label]
        if isinstance(task, Question):
            assert re.findall(r"^- \((\w)\) ", texts[label], re.MULTILINE) == list(task.explanations)
            assert [key for key in task.explanations if check(label, key)] == [task.right]
            assert check(label, "").status == "not attempted"


@each_exercise
def test_solution_passes(lesson, label):
    result = check(label, names_in(NOTEBOOKS / "solutions" / lesson.name)[find(label).function])
    assert result.status == "passed", result


@each_exercise
def test_stub_is_not_attempted(lesson, label):
    name = find(label).function
    tree = ast.parse(lesson.read_text(encoding="utf-8"))
    (stub,) = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name]
    namespace = {}
    exec(ast.unparse(stub), namespace)
    assert "not attempted" in repr(check(label, namespace[name]))


@each_exercise
def test_each_listed_mistake_fails_with_its_own_hint(lesson, label):
    mistakes = find(label).mistakes
    wrong = names_in(ROOT / "tests" / "wrong_answers" / f"lesson{number(lesson)}.py")["WRONG"][label]
    assert mistakes and wrong.keys() == mistakes.keys()
    assert len(set(mistakes.values())) == len(mistakes)
    for key, answer in wrong.items():
        result = check(label, answer)
        assert (result.status, result.message) == ("failed", mistakes[key])


def test_an_error_in_an_answer_is_reported_as_text():
    def broken(*arguments):
        raise KeyError("<b>bold</b>")

    result = check("02.1", broken)
    assert not result and "KeyError" in result.message
    assert "<b>" not in result._repr_html_()


def test_other_slips_are_named(capsys):
    assert check("02.1", lambda *arguments: None).status == "not attempted"
    assert "function itself" in check("02.1", 3.0).message
    for label in ("99.1", "02.99", 2.1):
        with pytest.raises(ValueError, match="no exercise"):
            check(label, print)
    hint("02.1")
    assert capsys.readouterr().out.strip() == find("02.1").hint
