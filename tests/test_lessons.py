"""What every lesson's files must satisfy. nbval runs the lessons themselves."""

import ast
import os
import re
import symtable

import jupytext
import nbformat
import pytest
from lesson_files import LESSONS, NOTEBOOKS

from tools import pairs, repository
from tools.lessons import BOOK, SCRIPTS, code_cells, tags

each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)


def test_every_notebook_has_a_script():
    assert sorted(NOTEBOOKS.glob("[0-9][0-9]*.ipynb")) == [path.with_suffix(".ipynb") for path in SCRIPTS]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_pair_has_not_drifted(script):
    notebook = nbformat.read(script.with_suffix(".ipynb"), as_version=4)
    advice = "If these are your answers, all is well. An author runs: python course.py sync"
    assert pairs.contents(notebook) == pairs.contents(pairs.notebook_of(script, repository.url())), advice
    assert "formats" not in notebook.metadata.get("jupytext", {}) | jupytext.read(script).metadata.jupytext


@pytest.mark.skipif("CI" not in os.environ, reason="A reader's own copy may hold outputs.")
@each_lesson
def test_notebook_is_committed_without_outputs(lesson):
    notebook = nbformat.read(lesson.with_suffix(".ipynb"), as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)


@each_lesson
def test_lesson_has_its_parts(lesson):
    text = lesson.read_text(encoding="utf-8")
    for part in (
        "\nSEED = 0\n",
        "\nthreads.use_one()\n",
        "Summary\n",
        "References\n",
        "\nassert ",
        "plotting.explore(",
    ):
        assert part in text
    assert "Exercises\n" in text or "## Warm-ups\n" in text
    assert "tqdm" not in text, "Its bar leaves an error behind in a notebook. Use progress_bar."
    for cell in code_cells(jupytext.read(lesson)):
        if "plotting.explore(" in cell.source:
            assert "remove-output" in cell.metadata.get("tags", []), "A widget is blank on the static site."


@each_lesson
def test_each_claim_quotes_the_text_from_a_folded_cell(lesson):
    notebook = jupytext.read(lesson)
    prose = " ".join(
        word for cell in notebook.cells if cell.cell_type == "markdown" for word in cell.source.split()
    )
    for cell in code_cells(notebook):
        for call in ast.walk(ast.parse(cell.source)):
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "claim":
                assert "claims" in tags(cell) and call.args[0].value in prose
        if {"claims", "drawing"} & set(tags(cell)):
            assert cell.source.startswith("# "), (
                "A folded cell shows its first line, which must say what it is."
            )


@each_lesson
def test_each_link_into_the_glossary_finds_its_entry(lesson):
    entries = re.findall(r"^## (.*)", (BOOK / "glossary.md").read_text(encoding="utf-8"), re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", entry.lower()).replace(" ", "-") for entry in entries}
    assert set(re.findall(r"glossary\.md#([^)]*)", lesson.read_text(encoding="utf-8"))) <= anchors


def globals_read(scope):
    own = {
        symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() and symbol.is_referenced()
    }
    return own.union(*map(globals_read, scope.get_children()))


@each_lesson
def test_later_cells_leave_a_widgets_variables_alone(lesson):
    """A slider moved after Run All must still draw what the text beside it describes."""
    sources = [cell.source for cell in code_cells(jupytext.read(lesson))]
    tables = [symtable.symtable(source, lesson.name, "exec") for source in sources]
    for index, source in enumerate(sources):
        for call in ast.walk(ast.parse(source)):
            if not (isinstance(call, ast.Call) and ast.unparse(call.func) == "plotting.explore"):
                continue
            reads = {
                scope.get_name(): globals_read(scope)
                for t in tables[: index + 1]
                for scope in t.get_children()
            }
            needed, frontier = (
                set(),
                {node.id for node in ast.walk(call.args[0]) if isinstance(node, ast.Name)},
            )
            while frontier:
                needed |= frontier
                frontier = set().union(*(reads.get(name, set()) for name in frontier)) - needed
            rebound = {s.get_name() for t in tables[index + 1 :] for s in t.get_symbols() if s.is_assigned()}
            assert not needed & rebound
