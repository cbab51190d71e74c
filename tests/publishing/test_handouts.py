"""Folded solutions, the student archive and slides."""

import re
import subprocess
import sys
import zipfile

import jupytext
import pytest
from lesson_files import LESSONS, number

from l2c_course.exercises import check
from l2c_course.exercises.checking import of_lesson
from tools import archive, site, slides
from tools.lessons import SCRIPTS, code_cells, tags


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_each_folded_solution_defines_all_that_it_uses(lesson):
    page = site.as_page(lesson, jupytext.read(lesson), with_solutions=True)
    folded = [cell.source for cell in page.cells if "dropdown" in cell.source]
    tasks = of_lesson(number(lesson))
    assert len(folded) == len(tasks) == sum("hint" in tags(cell) for cell in page.cells)
    (label, task), namespace = next(iter(tasks.items())), {}
    exec(folded[0].split("```python")[-1].split("```")[0], namespace)
    assert check(label, namespace[task.function])
    without = site.as_page(lesson, jupytext.read(lesson), with_solutions=False)
    assert len(without.cells) == len(page.cells) - len(tasks)
    assert not any("claim(" in cell.source for cell in code_cells(page))


def test_the_student_archive_has_every_lesson_and_no_answer(tmp_path):
    with zipfile.ZipFile(archive.write(tmp_path / "course.zip")) as file:
        file.extractall(tmp_path / "unpacked")
    (folder,) = (tmp_path / "unpacked").iterdir()
    assert re.fullmatch(r"course-\d{6}-\d{4}", folder.name), "A later archive must not unpack over this one."
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    assert not [name for name in names if "solutions" in name or "tests/" in name]
    notebooks = {name for name in names if name.startswith("notebooks/")}
    assert notebooks == {f"notebooks/{script.stem}.ipynb" for script in SCRIPTS}
    assert {"constraints.txt", "l2c_course/__init__.pyi", ".jupyter/labconfig/page_config.json"} <= names
    subprocess.run([sys.executable, "-S", "-c", "import course, tools.environment"], cwd=folder, check=True)


def test_slides_start_anew_at_each_heading():
    lesson = LESSONS[1]
    page = slides.as_slides(jupytext.read(lesson))
    headings = re.findall(r"^# ## ", lesson.read_text(encoding="utf-8"), re.MULTILINE)
    assert len(re.findall(r"<section>\s*<section>", page)) > len(headings)
    assert "REPOSITORY" not in page
