"""A student's first minutes, in JupyterLab in a real browser, started as `python course.py lab` starts it."""

import json
import os
import re
import subprocess
import sys
import time
from types import SimpleNamespace

import nbformat
import pytest
from lesson_files import LESSONS, NOTEBOOKS, copy_course
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

import course
from tools import pairs
from tools.lessons import tags

PATIENCE = 120_000  # ms
NOTEBOOK = "jupyterapp.shell.currentWidget"
ANSWER = "return 'my answer'"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    root = copy_course(home / "my course")
    private = {f"JUPYTER{name}_DIR": str(home / name) for name in ("_RUNTIME", "_CONFIG", "LAB_WORKSPACES")}
    options = ["--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", "--port=0"]
    arguments, variables = course.lab(root, options)
    with subprocess.Popen(
        [sys.executable, "-m", *arguments], cwd=root, env=os.environ | private | variables
    ) as server:
        try:
            while not (found := list((home / "_RUNTIME").glob("jpserver-*.html"))):
                assert server.poll() is None
                time.sleep(0.2)
            about = json.loads(next(found[0].parent.glob("jpserver-*.json")).read_text())
            assert about["token"]
            yield SimpleNamespace(notebooks=root / "notebooks", **about)
        finally:
            server.terminate()


@pytest.fixture
def open_in_lab(browser, lab):
    page, elsewhere = browser.new_page(viewport={"width": 1400, "height": 1000}), []
    page.set_default_timeout(PATIENCE)
    page.on(
        "request", lambda request: request.url.startswith((lab.url, "data:")) or elsewhere.append(request.url)
    )

    def go(name=None):
        page.goto(f"{lab.url}{f'lab/tree/notebooks/{name}?reset&' if name else '?'}token={lab.token}")
        page.wait_for_function(
            f"window.{NOTEBOOK.replace('.', '?.')}?.sessionContext?.session?.kernel?.status == 'idle'"
        )
        expect(page.locator(".jp-Dialog")).to_have_count(0)
        return page

    yield go
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    page.close()
    assert not elsewhere


def command(page, name):
    page.evaluate(f"void jupyterapp.commands.execute('{name}')")


def go_to(page, index):
    page.evaluate(
        f"{NOTEBOOK}.content.activeCellIndex = {index}; {NOTEBOOK}.content.scrollToItem({index}, 'top')"
    )
    return page.locator(".jp-NotebookPanel:visible .jp-Cell.jp-mod-active")


def test_a_student_arrives_at_start_here_beside_one_row_for_each_lesson(open_in_lab):
    page = open_in_lab()
    assert page.evaluate(f"{NOTEBOOK}.context.path") == "notebooks/00_start_here.ipynb"
    rows = page.locator(".jp-DirListing-itemText")
    expect(rows.filter(has_text="02_")).to_have_text([f"{LESSONS[1].stem}.ipynb"])
    page.get_by_role("link", name="01 · Parametric optimal control").click()
    page.wait_for_function(f"{NOTEBOOK}.context.path == 'notebooks/{LESSONS[0].stem}.ipynb'")


def test_a_link_to_the_manual_opens_its_page(open_in_lab):
    page = open_in_lab(f"{LESSONS[1].stem}.ipynb")
    cells = pairs.notebook_of(LESSONS[1], "").cells
    cell = go_to(page, max(index for index, cell in enumerate(cells) if "../book/results.md" in cell.source))
    cell.get_by_role("link", name="results page").click()
    expect(page.locator(".jp-MarkdownViewer h1")).to_contain_text("Measured results")
    expect(page.locator(".jp-Dialog")).to_have_count(0)


def test_drawing_code_and_hints_are_folded(open_in_lab):
    page, cells = open_in_lab(f"{LESSONS[1].stem}.ipynb"), pairs.notebook_of(LESSONS[1], "").cells
    drawing = go_to(page, next(index for index, cell in enumerate(cells) if "drawing" in tags(cell)))
    expect(drawing.locator(".jp-InputPlaceholder")).to_contain_text("Figure: ")
    hint = go_to(page, next(index for index, cell in enumerate(cells) if "hint" in tags(cell)))
    expect(hint.locator("details p")).to_be_hidden()
    hint.locator("summary").click()
    expect(hint.locator("details p")).to_be_visible()


@pytest.mark.parametrize(("lesson", "age"), [(LESSONS[2], -3600), (LESSONS[3], 3600)], ids=["newer", "older"])
def test_answers_from_another_editor_are_shown_and_survive_saving(open_in_lab, lab, lesson, age):
    path, script = lab.notebooks / f"{lesson.stem}.ipynb", lab.notebooks / lesson.name
    notebook = nbformat.reads(path.read_text("utf-8").replace("raise NotImplementedError", ANSWER), 4)
    notebook.metadata.jupytext = {"formats": "ipynb,py:percent"}  # as in a notebook of version 0.1
    nbformat.write(notebook, path)
    os.utime(path, (script.stat().st_mtime - age,) * 2)
    page = open_in_lab(path.name)
    assert ANSWER in page.evaluate(f"{NOTEBOOK}.model.toString()")
    page.evaluate(f"{NOTEBOOK}.context.save()")
    assert ANSWER in path.read_text("utf-8") and script.read_bytes() == lesson.read_bytes()


@pytest.mark.parametrize(
    "work",
    ["policy = dpc.train(tanks, updates=10**6)", "imitation.label(tanks, *tanks.sample(10**5))"],
    ids=["training", "IPOPT"],
)
def test_the_stop_button_ends_run_all_and_no_bar_is_left(open_in_lab, lab, work):
    imports = "from l2c_course import dpc, imitation, systems\ntanks = systems.two_tank()"
    cells = [imports, "dpc.train(tanks, updates=3);", work, "print('carried' + ' on')"]
    name, kernel = f"{len(work)}.ipynb", {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(new_notebook(cells=[*map(new_code_cell, cells)], metadata=kernel), lab.notebooks / name)
    page = open_in_lab(name)
    command(page, "notebook:run-all-cells")
    outputs = page.locator(".jp-NotebookPanel:visible .jp-Cell-outputArea")
    expect(outputs.nth(2).locator("progress")).to_be_visible(timeout=PATIENCE)
    page.wait_for_timeout(1000)
    page.locator(".jp-NotebookPanel:visible [data-command='notebook:interrupt-kernel']").click()
    expect(outputs.nth(2)).to_contain_text("KeyboardInterrupt", timeout=PATIENCE)
    page.wait_for_function(f"{NOTEBOOK}.sessionContext.session.kernel.status == 'idle'")
    saved = page.evaluate(f"{NOTEBOOK}.model.toString()")
    assert "carried on" not in saved and "widget-view" not in saved and "<progress" not in saved


def test_run_a_lesson_move_a_slider_and_pass_an_exercise(open_in_lab):
    page, cells = open_in_lab(f"{LESSONS[0].stem}.ipynb"), pairs.notebook_of(LESSONS[0], "").cells
    assert page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    assert 'class=\\"fa ' not in page.evaluate(f"{NOTEBOOK}.model.toString()"), (
        "The player has no font of icons."
    )

    def first(tag):
        return next(index for index, cell in enumerate(cells) if tag in tags(cell))

    widget = go_to(page, first("remove-output"))
    figure = widget.locator(".widget-output img").first
    before = figure.get_attribute("src")
    widget.locator(".noUi-handle").first.press("ArrowLeft")
    expect(figure).not_to_have_attribute("src", before, timeout=PATIENCE)

    exercise, stub = go_to(page, first("exercise")), cells[first("exercise")].source
    expect(exercise.locator(".jp-OutputArea")).to_contain_text("not attempted")
    solutions = (NOTEBOOKS / "solutions" / LESSONS[0].name).read_text(encoding="utf-8")
    answer = solutions + re.search(r"^check\(.*", stub, re.MULTILINE)[0]
    page.evaluate(f"text => {NOTEBOOK}.content.activeCell.model.sharedModel.setSource(text)", answer)
    command(page, "notebook:run-cell")
    expect(exercise.locator(".jp-OutputArea")).to_contain_text("passed", timeout=PATIENCE)
