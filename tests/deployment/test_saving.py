import dataclasses
import os
import pickle
import subprocess
import sys

import pytest
import torch
from references import linear_quadratic
from torch import nn

from l2c_course import dpc, evaluate, export, load, mpc, rom, save, systems
from l2c_course.saving import _archive as archive


@pytest.fixture(scope="module")
def policy():
    return dpc.train(systems.two_tank(horizon=12), updates=10, progress=False)


@pytest.fixture
def path(policy, tmp_path):
    save(policy, tmp_path / "my policy.npz")
    return tmp_path / "my policy.npz"


def in_new_process(code, path):
    program = f"import sys, l2c_course\nmodel = l2c_course.load(sys.argv[1])\n{code}"
    return subprocess.check_output([sys.executable, "-c", program, path], text=True).strip()


def test_a_policy_gives_identical_results_in_a_new_process(policy, path):
    printed = in_new_process("print(l2c_course.evaluate(model.problem, model, 20).costs.tolist())", path)
    assert printed == str(evaluate(policy.problem, policy, 20).costs.tolist())
    assert load(path).history == policy.history


def test_a_reduced_model_gives_identical_results_in_a_new_process_without_torch(tmp_path):
    problem = systems.boundary_heat(n=20)
    model = rom.learn(rom.greedy(problem, problem.grid(4), tolerance=1e-4), "gpr")
    save(model, tmp_path / "heat")
    code = "a = model.solve([1.3, 0.8])\nprint([*a.adjoint.tolist(), a.error_bound])\nassert 'torch' not in sys.modules"
    answer = model.solve([1.3, 0.8])
    assert in_new_process(code, tmp_path / "heat") == str([*answer.adjoint.tolist(), answer.error_bound])


def test_own_problem_and_network_are_asked_for_and_checked(tmp_path):
    def network(activation=nn.Tanh, width=5):
        return nn.Sequential(nn.Linear(4, width), activation(), nn.Linear(width, 1))

    problem, path = linear_quadratic(), tmp_path / "own.npz"
    policy = dpc.train(problem, network=network(), updates=5, progress=False)
    save(policy, path)
    reloaded = load(path, problem=linear_quadratic(), network=network())
    assert torch.equal(reloaded([0.3, 0.1], k=2), policy([0.3, 0.1], k=2))
    for given, message in [
        ({}, "problem="),
        ({"problem": problem}, "network="),
        ({"problem": problem, "network": network(width=6)}, "not the network"),
        ({"problem": problem, "network": network(nn.ReLU)}, "acts differently"),
        ({"problem": linear_quadratic(horizon=9)}, "horizon"),
        ({"problem": linear_quadratic(input_bounds=[(-4, 5)])}, "input_bounds"),
        ({"problem": linear_quadratic(dynamics=lambda x, u, xi: x + u)}, "dynamics"),
        ({"problem": linear_quadratic(terminal_cost=None)}, "cost"),
        ({"problem": systems.two_tank()}, "sizes"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(path, **given)


def test_an_altered_built_in_problem_counts_as_ones_own(tmp_path):
    for problem in (
        systems.two_tank().replace(horizon=5),
        dataclasses.replace(systems.two_tank(), horizon=5),
    ):
        save(dpc.Policy(problem), tmp_path / "altered.npz")
        with pytest.raises(ValueError, match="problem of your own"):
            load(tmp_path / "altered.npz")


def test_cut_damaged_and_foreign_files_are_named(path):
    whole = path.read_bytes()
    flipped = bytes(byte ^ 0xFF for byte in whole[5000:5200])
    damaged = [b"", whole[:100], whole[:-10], whole[:5000] + flipped + whole[5200:], pickle.dumps({"a": 1})]
    torch.save({"weight": torch.ones(3)}, path)
    for contents in [*damaged, path.read_bytes()]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="cut short, damaged, or was not written"):
            load(path)


def test_a_newer_format_asks_for_an_update(policy, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        save(policy, path)
    with pytest.raises(ValueError, match="Update it"):
        load(path)


def test_a_failed_write_leaves_the_older_file(policy, path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        save(policy, path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_other_things_are_not_saved(policy, tmp_path):
    for thing in (policy.problem, policy.network, mpc.MPC(linear_quadratic()), systems.boundary_heat(n=5)):
        with pytest.raises(TypeError, match="Only policies and reduced models"):
            save(thing, tmp_path / "thing")
    with pytest.raises(FileNotFoundError, match="folder"):
        save(policy, tmp_path / "missing" / "policy.npz")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes.")
@pytest.mark.parametrize("write", [save, export])
def test_an_older_file_keeps_its_permissions(policy, tmp_path, write):
    path, link = tmp_path / "private.onnx", tmp_path / "link.onnx"
    link.symlink_to(path)
    for mode in (0o600, 0o664):
        path.write_text("older")
        path.chmod(mode)
        write(policy, link)
        assert path.stat().st_mode & 0o777 == mode and path.stat().st_size > 1000 and link.is_symlink()
    path.write_text("older")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write(policy, path)
    assert path.read_text() == "older" and len(list(tmp_path.iterdir())) == 2


def test_a_new_file_gets_the_usual_permissions_and_a_folder_is_not_replaced(policy, path):
    usual = path.with_name("usual")
    usual.touch()
    assert path.stat().st_mode == usual.stat().st_mode
    with pytest.raises(FileExistsError, match="folder"):
        save(policy, path.parent)


def test_a_subclass_from_any_module_is_saved(policy, tmp_path):
    class Mine(dpc.Policy):
        pass

    save(Mine(policy.problem), tmp_path / "mine.npz")
    assert isinstance(load(tmp_path / "mine.npz"), dpc.Policy)
