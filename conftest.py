"""Settings for all tests. Under nbval, each lesson ends with a cell that drives its widgets."""

import os
from collections import defaultdict

import nbformat
import pytest
from lesson_files import widget_cell
from nbval.plugin import IPyNbCell

from l2c_course import _plum
from tools.environment import NO_TELEMETRY
from tools.lessons import START

os.environ.update(NO_TELEMETRY)
_plum.mend()  # Some tests import NeuroMANCER before the course.


@pytest.fixture(autouse=True)
def one_gigabyte(monkeypatch: pytest.MonkeyPatch) -> None:
    """The limit on memory follows the machine, and tests of it must not."""
    monkeypatch.setattr("l2c_course._checks.MOST_NUMBERS", 250_000_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    last_cells = {item.parent: item for item in items if isinstance(item, IPyNbCell)}
    for notebook, last in last_cells.items():
        if notebook.path.stem == START.stem:
            continue
        driver = IPyNbCell.from_parent(
            notebook,
            name="Widgets",
            cell_num=last.cell_num + 1,
            cell=nbformat.v4.new_code_cell(widget_cell()),
            options=defaultdict(bool),
        )
        items.insert(items.index(last) + 1, driver)
    # Files of a few long tests go first. At the end they would keep one worker busy, and leave the others idle.
    items.sort(key=lambda item: item.path.name != "test_manual.py" and item.path.parent.name != "browser")
