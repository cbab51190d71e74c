"""Try each way of installing the course, in temporary folders. Each takes minutes, so CI runs none.

    python tests/installs/check.py script|wheel|git|notebook|conda|binder|lowest [--python PYTHON]

They install the last commit. Set PIP_EXTRA_INDEX_URL as in book/install.md to get torch without CUDA.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import jupytext
import nbformat
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from lesson_files import LESSONS, NOTEBOOKS, ROOT, number

from tools import repository
from tools.environment import requirements

TORCH = re.search(r"^torch==\S+", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[0]
AS_ON_COLAB = ["ipywidgets==7.7.1", "numpy==2.1.3", "pandas==2.2.3", "protobuf==5.29.6"]
USE_IT = """
import sys, l2c_course
from l2c_course import dpc, mpc, rom, systems
assert "site-packages" in l2c_course.__file__
tanks, heat = systems.two_tank(), systems.boundary_heat()
costs = [l2c_course.evaluate(tanks, law, 10).cost for law in (dpc.train(tanks, progress=False), mpc.MPC(tanks))]
assert costs[0] < 1.05 * costs[1]
answer = rom.learn(rom.greedy(heat, heat.grid(8), tolerance=1e-5), "gpr").solve([1.5, 0.75])
assert heat.norm(answer.adjoint - heat.solve([1.5, 0.75]).adjoint) <= answer.error_bound < 1e-3
print(sys.version.split()[0], "DPC and MPC:", costs, "bound:", answer.error_bound)
"""


def run(*command, **options):
    subprocess.run([str(part) for part in command], check=True, **options)


def clone():
    run("git", "clone", "--quiet", ROOT, "my course")
    return Path("my course").resolve()


def environment(python, *packages):
    """A new environment's folder of programs."""
    run(python, "-m", "venv", "environment")
    programs = Path("environment", "Scripts" if os.name == "nt" else "bin").resolve()
    if packages:
        run(programs / "python", "-m", "pip", "install", "--quiet", *packages)
    return programs


def execute(python, *notebooks):
    for notebook in notebooks:
        run(*python, "-m", "jupyter", "execute", notebook)
        print("ran", notebook.name)


def lessons(course, *numbers):
    return [course / "notebooks" / f"{path.stem}.ipynb" for path in LESSONS if number(path) in numbers]


def script(python):
    """course.py in a folder with spaces, after an install that was killed halfway."""
    course = clone()
    first = psutil.Popen([python, "course.py", "lab"], cwd=course, stdout=subprocess.DEVNULL)
    while not list(course.glob(".venv/**/site-packages/numpy")):
        assert first.poll() is None
        time.sleep(1)
    for process in [*first.children(recursive=True), first]:
        process.kill()
    run(python, "course.py", "lab", "--version", cwd=course)
    began = time.perf_counter()
    run(python, "course.py", "lab", "--version", cwd=course)
    print(f"the second start took {time.perf_counter() - began:.1f} s")
    run(python, "course.py", "test", "tests/test_imports.py", cwd=course)


def wheel(python):
    run(python, "-m", "pip", "wheel", "--quiet", "--no-deps", clone())
    run(environment(python, TORCH, *Path().glob("*.whl")) / "python", "-c", USE_IT)


def git(python):
    run(environment(python, TORCH, f"git+{ROOT.as_uri()}") / "python", "-c", USE_IT)


def notebook(python):
    """Lone lessons, with their exercises answered, beside the libraries that Colab has."""
    program = environment(python, TORCH, *AS_ON_COLAB, "nbclient") / "python"

    def installed():
        return set(subprocess.check_output([program, "-m", "pip", "freeze"], text=True).splitlines())

    before = installed()
    for lesson in (LESSONS[1], LESSONS[3], LESSONS[-1]):
        lone, text = repository.with_set_up(jupytext.read(lesson), ROOT.as_uri()), lesson.read_text("utf-8")
        answers = (NOTEBOOKS / "solutions" / lesson.name).read_text(encoding="utf-8")
        checks = "".join(f"assert {call}\n" for call in re.findall(r"^check\(.*\w\)", text, re.MULTILINE))
        lone.cells.append(nbformat.v4.new_code_cell(answers + checks))
        nbformat.write(lone, "lone.ipynb")
        execute([program], Path("lone.ipynb"))
    assert before < installed()


def lowest(python):
    """The package's tests and lessons, on the oldest version of each library that pyproject.toml allows."""
    course, program = clone(), environment(python) / "python"
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", program]
    whole, bare = requirements(course, {"neuromancer", "onnx", "cluster", "teaching", "lab"})
    run(*install, "--only-binary", ":all:", "--resolution", "lowest-direct", *whole)
    run(*install, "--no-deps", *bare, course)
    run(*install, "hypothesis", "mypy", "nbval", "playwright", "psutil", "pytest-xdist")
    options = ["--nbval-lax", "--nbval-current-env", "--numprocesses", "auto", "--dist", "loadscope"]
    options += ["--no-loadscope-reorder", "--durations", "40"]
    run(program, "-m", "pytest", "-q", *options, "--ignore", "tests/browser/test_site.py", cwd=course)


def conda(python):
    course, prefix = clone(), ["--prefix", Path("conda").resolve()]
    run("micromamba", "create", "--yes", "--quiet", *prefix, "--file", "environment.yml", cwd=course)
    execute(["micromamba", "run", *prefix, "python"], *lessons(course, "04", "11", "15", "18"))


def binder(python):
    """postBuild in a plain environment. Building the image itself needs Docker."""
    course, programs = clone(), environment(python)
    run(
        shutil.which("bash"),
        "binder/postBuild",
        cwd=course,
        env=os.environ | {"PATH": f"{programs}:{os.defpath}"},
    )
    run(programs / "python", "-c", "import torch; assert torch.version.cuda is None")
    execute([programs / "python"], *lessons(course, "01"))


if __name__ == "__main__":
    ways = {way.__name__: way for way in (script, wheel, git, notebook, conda, binder, lowest)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("way", choices=ways)
    parser.add_argument(
        "--python", default=sys.executable, type=lambda name: os.path.abspath(shutil.which(name))
    )
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        ways[options.way](options.python)
        os.chdir(ROOT)
    print(f"{options.way}: passed")
