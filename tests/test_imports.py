import ast
import graphlib
import os
import pickle
import pkgutil
import subprocess
import sys
from importlib.util import resolve_name

from lesson_files import ROOT

import l2c_course

METHODS = (
    "dpc mpc lqr differentiable_mpc imitation handover guarantees diagnosis safety logs operators swarm rom"
)
LAYERS = ["", "systems", METHODS, "saving plotting sketch exercises"]  # The core is all that is not listed.


def run(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_the_package_loads_no_heavy_library():
    run(
        "import sys, l2c_course, l2c_course.systems, l2c_course.exercises\n"
        "assert not {'torch', 'numpy', 'casadi', 'matplotlib', 'pandas'} & set(sys.modules)"
    )


def test_importing_changes_no_global_setting():
    run(
        "import torch, numpy, matplotlib.pyplot as plt\n"
        "def state():\n"
        "    style = {key: plt.rcParams[key] for key in plt.rcParams if key != 'backend'}\n"
        "    seeds = torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist()\n"
        "    return seeds, torch.get_default_dtype(), torch.get_num_threads(), style\n"
        "before = state()\n"
        "from l2c_course import dpc, mpc, plotting, rom, swarm, systems\n"
        "assert state() == before"
    )


def test_each_public_module_is_an_attribute_of_the_package():
    public = {module.name for module in pkgutil.iter_modules(l2c_course.__path__) if module.name[0] != "_"}
    assert public <= set(dir(l2c_course))
    run("import l2c_course; l2c_course.dpc.train, l2c_course.systems.two_tank, l2c_course.rom.greedy")


def test_plant_functions_can_be_pickled():
    for name in l2c_course.systems.__all__:
        build = getattr(l2c_course.systems, name)
        assert pickle.loads(pickle.dumps(build)) is build


def test_a_type_checker_sees_through_the_lazy_names(tmp_path):
    program = "import l2c_course\nl2c_course.dpc.train(l2c_course.systems.two_tank(horizon='long'))"
    (tmp_path / "mine.py").write_text(program)
    command = [sys.executable, "-m", "mypy", tmp_path / "mine.py"]
    found = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    assert 'Argument "horizon" to "two_tank" has incompatible type' in found


def imports():
    """For each module of the package, the modules of the package that it names."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in ROOT.glob("l2c_course/**/*.py")
    }
    graph = {}
    for name, path in files.items():
        graph[name.removesuffix(".__init__")] = found = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                home = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                for alias in node.names:
                    inner = f"{home}.{alias.name}"
                    found.add(inner if inner in files or f"{inner}.__init__" in files else home)
    return graph


def layer(module):
    return next((index for index, names in enumerate(LAYERS) if module.split(".")[1] in names.split()), 0)


def test_imports_form_no_circle_and_go_downward():
    graph = imports()
    graphlib.TopologicalSorter(graph).prepare()
    upward = {(user, used) for user in graph for used in graph[user] if layer(used) > layer(user)}
    # The linear plants return the statement of the reduced models, which carries its exact solver.
    assert {used for _, used in upward} == {"l2c_course.rom"}
    assert {user.split(".")[1] for user, _ in upward} == {"systems"}


def test_training_and_evaluating_take_one_thread_and_give_the_others_back():
    program = (
        "import dataclasses, torch\n"
        "from l2c_course import dpc, evaluate, guarantees, systems\n"
        "torch.set_num_threads(3)\n"
        "tanks, seen = systems.two_tank(3), set()\n"
        "spy = dataclasses.replace(tanks, dynamics=lambda *a: seen.add(torch.get_num_threads()) or tanks.step(*a))\n"
        "seen.clear()\n"
        "policy = dpc.train(spy, updates=2, progress=False)\n"
        "evaluate(spy, policy), guarantees.certify(spy, policy)\n"
        "print(seen, torch.get_num_threads())"
    )
    unset = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    for variables, expected in [(unset, "{1} 3"), (unset | {"OMP_NUM_THREADS": "3"}, "{3} 3")]:
        assert (
            subprocess.check_output([sys.executable, "-c", program], env=variables, text=True).strip()
            == expected
        )
