"""Install what the course needs into .venv, then run one of its commands.

    python course.py lab            open the lessons in JupyterLab
    python course.py test           run ruff, mypy, the tests and every lesson
    python course.py book           run the lessons, and build the site
    python course.py slides NN      make slides from a lesson
    python course.py mark FOLDER    mark the exercises in handed-in notebooks
    python course.py sync           bring each lesson's .ipynb up to date with its .py
    python course.py link           write the repository's URL into the lessons and the README

Further arguments go to the command; try --help after it.
"""

# This file and tools/platforms.py are all that an unsupported Python gets to read, so they use no new syntax.
from __future__ import annotations

import os
import sys
from pathlib import Path

from tools import platforms

ROOT = Path(__file__).resolve().parent
TOOLS = {"book": "site", "slides": "slides", "mark": "marking", "sync": "pairs", "link": "links"}
FOR_STUDENTS = {"lab", "neuromancer", "onnx", "cluster"}
FOR_AUTHORS = FOR_STUDENTS | {"teaching", "book", "test"}


def lab(root: Path, options: list[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments and the environment variables with which JupyterLab opens on "Start here"."""
    if not any("default_url" in option for option in options):
        options = ["--LabApp.default_url=/lab/tree/notebooks/00_start_here.ipynb", *options]
    settings = filter(None, [str(root / ".jupyter"), os.getenv("JUPYTER_CONFIG_PATH")])
    return ["jupyterlab", *options], {"JUPYTER_CONFIG_PATH": os.pathsep.join(settings)}


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in ["lab", "test", *TOOLS]:
        print(__doc__)
        sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)
    command, options = arguments[0], arguments[1:]
    if command != "lab" and not (ROOT / "tests").is_dir():
        sys.exit(f"This is a student's copy, in which only `lab` works. `{command}` needs the whole course.")
    obstacle = platforms.obstacle()
    if obstacle:
        sys.exit(obstacle)

    from tools.environment import Environment

    environment = Environment(ROOT)
    environment.install(FOR_STUDENTS if command == "lab" else FOR_AUTHORS)
    if command == "lab":
        arguments, variables = lab(ROOT, options)
        environment.run(*arguments, folder=ROOT, **variables)
    elif command == "test":
        environment.run("ruff", "check")
        environment.run("ruff", "format", "--check")
        environment.run("mypy")
        workers = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadscope"]
        workers += ["--no-loadscope-reorder"]
        environment.run(
            "pytest", "--nbval-lax", "--nbval-current-env", *workers, *options, OMP_NUM_THREADS="1"
        )
    else:
        # A tool runs in the user's folder, from which the paths in its arguments start.
        environment.run(f"tools.{TOOLS[command]}", *options, folder=Path.cwd(), PYTHONPATH=str(ROOT))


if __name__ == "__main__":
    main(sys.argv[1:])
