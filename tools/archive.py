"""The course as students get it: all that `python course.py lab` needs, and no solutions."""

from datetime import datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import nbformat

from . import pairs
from .lessons import ROOT, SCRIPTS

# The tests are left out too: their wrong answers are one slip away from right ones.
_CONTENTS = [
    *("README.md", "CHANGELOG.md", "pyproject.toml", "constraints.txt", "environment.yml"),
    *(".python-version", "course.py", "tools/__init__.py", "tools/environment.py", "tools/platforms.py"),
    *(".jupyter/jupyter_server_config.py", ".jupyter/labconfig/*.json"),
    *("l2c_course/**/*.py", "l2c_course/**/*.pyi", "l2c_course/py.typed", "book/*.md", "book/*.png"),
]


def write(path: Path) -> Path:
    # A later archive unpacks into a folder of its own, and not over the notebooks that hold a student's answers.
    folder = f"{path.stem}-{datetime.now():%y%m%d-%H%M}"
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for file in sorted(file for pattern in _CONTENTS for file in ROOT.glob(pattern)):
            archive.write(file, Path(folder, file.relative_to(ROOT)))
        for script in SCRIPTS:  # Made anew, since the instructor's own .ipynb may hold answers.
            notebook = nbformat.writes(pairs.notebook_of(script, url=""))
            archive.writestr(f"{folder}/notebooks/{script.stem}.ipynb", notebook)
    return path
