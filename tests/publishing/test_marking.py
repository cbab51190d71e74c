import csv

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tools import marking, rerun

RIGHT = (
    "import math\ndef runs_needed(chance, delta):\n    return math.ceil(math.log(delta) / math.log(chance))"
)
WRONG = "def guarded(policy, x, low, high, fallback):\n    return policy(x)"
BLANK = "def harvest_rate(x, u, xi):\n    raise NotImplementedError"
QUICK_EXERCISE = 'checking.exercise("99.1", "f", "", {})(lambda answer: None)\ncheck("99.1", print)'


def hand_in(path, *code):
    path.parent.mkdir(exist_ok=True)
    cells = [new_markdown_cell("# 18 · Your own plant"), *map(new_code_cell, code)]
    nbformat.write(new_notebook(cells=cells), path)


def test_each_notebook_gets_its_row_whatever_the_others_do(tmp_path):
    hand_in(tmp_path / "=1+1.ipynb", "1 / 0", BLANK, RIGHT, WRONG, "input()")
    hand_in(tmp_path / "dies.ipynb", RIGHT, "import os; os._exit(1)")
    (tmp_path / "report.pdf").write_bytes(b"%PDF")
    hand_in(
        tmp_path / "group é" / "a, b.ipynb",
        RIGHT.replace("runs_needed", "mine"),
        'from l2c_course.exercises import check; check("18.2", mine)',
    )
    hand_in(tmp_path / ".ipynb_checkpoints" / "old.ipynb", RIGHT)
    (tmp_path / "cut.ipynb").write_text('{"cells": [')
    nbformat.write(new_notebook(), tmp_path / "empty.ipynb")
    marking.main([str(tmp_path)])
    with open(tmp_path / "marks.csv", encoding="utf-8-sig", newline="") as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    assert list(rows) == [
        "./=1+1.ipynb",
        "cut.ipynb",
        "dies.ipynb",
        "empty.ipynb",
        "group é/a, b.ipynb",
        "report.pdf",
    ]
    mixed = rows["./=1+1.ipynb"]
    assert list(mixed.values())[1:6] == ["lesson 18", "1", "3", "ex. 18.3", "ex. 18.1"]
    assert "Code cell 1: ZeroDivisionError" in mixed["note"]
    assert rows["dies.ipynb"]["passed"] == "1" and "died" in rows["dies.ipynb"]["note"]
    assert rows["group é/a, b.ipynb"]["passed"] == "1"
    assert all(
        rows[name]["note"].startswith("Not marked") for name in ("cut.ipynb", "empty.ipynb", "report.pdf")
    )


def marked(tmp_path, *code, seconds=120):
    hand_in(tmp_path / "a.ipynb", "from l2c_course.exercises import check", *code)
    return marking.mark(tmp_path / "a.ipynb", seconds)


CHECK = 'check("18.2", runs_needed)'
WITH_HELPER = RIGHT.replace("math.ceil", "up") + "\nup = math.ceil"


@pytest.mark.parametrize(
    "cells",
    [
        [RIGHT, CHECK, '# check("18.2", print)', "text = 'check(\"18.2\", print)'"],
        [WITH_HELPER, CHECK, "up = math.floor"],
        [RIGHT, CHECK, 'check("18.2", lambda chance, delta: 1)'],
        [RIGHT, 'number = "18.2"\ncheck(number, answer=lambda *a: runs_needed(*a))', "del runs_needed"],
        ["import os; os._exit(1)", RIGHT, CHECK],
    ],
    ids=["a comment", "a rebound helper", "a later experiment", "any form of call", "a crash before"],
)
def test_a_check_that_the_student_saw_pass_counts(tmp_path, cells):
    assert marked(tmp_path, *cells)["passed"] == 1


def test_a_check_that_the_student_saw_fail_does_not_count_and_says_why(tmp_path):
    row = marked(tmp_path, WITH_HELPER, "up = math.floor", CHECK, "up = math.ceil")
    assert row["failed"] == "ex. 18.2" and "at the end passes" in row["note"]


def test_an_endless_loop_costs_no_other_answer(tmp_path):
    cells = ["from l2c_course.exercises import check, checking", "while True: pass", QUICK_EXERCISE]
    record = rerun.rerun(cells, {}, tmp_path, seconds=4)
    assert record.seen == [("99.1", "passed")] and record.notes == ["Code cell 2: time ran out."]


def test_a_script_is_marked_with_the_modules_beside_it(tmp_path):
    (tmp_path / "mine.py").write_text(RIGHT)
    script = f"from l2c_course.exercises import check\nfrom mine import runs_needed\n\n1 / 0\n\n{CHECK}\n"
    (tmp_path / "ANSWERS.PY").write_text(script, encoding="utf-8-sig")
    assert marking.mark(tmp_path / "ANSWERS.PY", 120)["passed"] == 1


def test_earlier_marks_are_never_overwritten(tmp_path, capsys):
    hand_in(tmp_path / "a.ipynb", RIGHT)
    (tmp_path / "marks.csv").write_text("with the instructor's comments")
    for folder, message in [(tmp_path, "exists already"), (tmp_path / "typo", "no file")]:
        with pytest.raises(SystemExit):
            marking.main([str(folder)])
        assert message in capsys.readouterr().err
    assert (tmp_path / "marks.csv").read_text() == "with the instructor's comments"
