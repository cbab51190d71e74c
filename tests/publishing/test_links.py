import importlib.util
import re
import subprocess
import sys

import jupytext
import pytest
from lesson_files import NOTEBOOKS, ROOT, copy_course

from tools import hints, repository
from tools.lessons import SCRIPTS, code_cells

URL = "https://github.com/example/course.git"


def text_of(path):
    cells = hints.without_hints(jupytext.read(path).cells)
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def links_in(text):
    return re.findall(r"\]\(([^)#\s]+)[^)]*\)", re.sub(r"\$[^$]*\$|`[^`]*`", "", text))


def test_lessons_and_readme_follow_the_setting():
    url, readme = repository.url(), (ROOT / "README.md").read_text(encoding="utf-8")
    assert repository.badges(url) in readme, "Run: python course.py link"
    for script in SCRIPTS:
        first = code_cells(jupytext.read(script))[0]
        assert first.source == code_cells(repository.with_set_up(jupytext.read(script), url))[0].source


def test_each_local_link_has_a_target():
    local = [link for script in SCRIPTS for link in links_in(text_of(script)) if "://" not in link]
    assert len(local) > 10 and all((NOTEBOOKS / link).is_file() for link in local)


def test_one_setting_reaches_badges_set_up_cells_and_links(tmp_path):
    course = copy_course(tmp_path / "my course")
    settings = course / "book" / "_config.yml"
    settings.write_text(settings.read_text().replace(f'url: "{repository.url()}"', f"url: {URL}"))
    subprocess.run([sys.executable, "-m", "tools.links"], cwd=course, check=True)
    readme = (course / "README.md").read_text(encoding="utf-8")
    assert "colab.research.google.com/github/example/course/blob/main/notebooks/00_" in readme
    assert "mybinder.org/v2/gh/example/course/main" in readme
    for path in (course / "notebooks").glob("[0-9][0-9]*"):
        assert f'REPOSITORY = "{URL}"' in code_cells(jupytext.read(path))[0].source
    for script in SCRIPTS:
        lone = text_of(course / "notebooks" / f"{script.stem}.ipynb")
        assert repository.local_links(lone, URL) == text_of(script)
        for link in links_in(lone):
            if "example/course/blob/main/" in link:
                assert (ROOT / link.split("/blob/main/")[1]).is_file()
            else:
                assert "://" in link or f"/blob/main/notebooks/{link})" in lone


def test_set_up_does_nothing_where_the_course_is_installed(monkeypatch, capsys):
    monkeypatch.setattr(subprocess, "Popen", None)
    exec(repository.SET_UP.format(url='""', extras='"neuromancer", "onnx"'), {})
    assert capsys.readouterr().out == ""


def test_set_up_says_what_to_do_without_a_url(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match="git URL"):
        exec(repository.SET_UP.format(url='""', extras=""), {})
