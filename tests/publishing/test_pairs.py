"""An author's .py reaches its .ipynb, and nothing overwrites an .ipynb that holds answers."""

import asyncio
import os
import shutil
import subprocess

import jupytext
import nbformat
import pytest
from lesson_files import LESSONS, NOTEBOOKS

from tools import pairs, repository

ANSWER = "return low + (high - low) * logits.sigmoid()"


@pytest.fixture
def script(tmp_path):
    copy = shutil.copy(LESSONS[1], tmp_path / LESSONS[1].name)
    assert pairs.sync(copy)
    return copy


def answer(script, **metadata):
    path = script.with_suffix(".ipynb")
    notebook = nbformat.read(path, 4)
    stub = next(cell for cell in notebook.cells if "exercise" in cell.metadata.get("tags", []))
    stub.source = stub.source.replace("raise NotImplementedError", ANSWER)
    notebook.metadata.update(metadata)
    nbformat.write(notebook, path)
    return path


def revise(script):
    script.write_text(script.read_text("utf-8").replace("two tanks and one pump", "two vats"), "utf-8")


def test_an_edit_of_the_script_reaches_the_notebook_whatever_the_dates(script):
    revise(script)
    os.utime(script, (0, 0))
    assert pairs.sync(script) and "two vats" in script.with_suffix(".ipynb").read_text("utf-8")


def test_answers_stay_until_one_side_is_named(script):
    path = answer(script)
    before = path.read_bytes()
    revise(script)
    assert not pairs.sync(script) and path.read_bytes() == before
    assert pairs.sync(script, keep="notebook") and ANSWER in script.read_text("utf-8")
    assert pairs.contents(nbformat.read(path, 4)) == pairs.contents(
        pairs.notebook_of(script, repository.url())
    )


def test_git_merges_an_update_with_answers(script):
    def git(*arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run(["git", *who, *arguments], cwd=script.parent, check=True)

    git("init", "--initial-branch=mine")
    git("add", ".")
    git("commit", "-m", "the course")
    git("switch", "-c", "update")
    revise(script)
    pairs.sync(script)
    git("commit", "-am", "an update")
    git("switch", "mine")
    path = answer(script)
    git("pull", "--autostash", ".", "update")
    merged = str(nbformat.read(path, 4))
    assert ANSWER in merged and "two vats" in merged


@pytest.mark.parametrize("age", [-3600, 3600])
def test_a_server_with_jupytext_shows_the_answers_of_a_notebook_that_names_a_pair(script, age):
    shutil.copy(NOTEBOOKS / "jupytext.toml", script.parent)
    path = answer(script, jupytext={"formats": "ipynb,py:percent"})
    os.utime(path, (script.stat().st_mtime - age,) * 2)
    server = jupytext.AsyncTextFileContentsManager(root_dir=str(script.parent))
    assert ANSWER in str(asyncio.run(server.get(path.name))["content"])
