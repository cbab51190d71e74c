import re

import numpy as np
import onnxruntime
import pytest
import torch
from new_plants import jacketed_vessel
from references import linear_quadratic

import l2c_course
from l2c_course import dpc, systems


def exported(policy, folder):
    l2c_course.export(policy, folder / "policy.onnx")
    assert [path.name for path in folder.iterdir()] == ["policy.onnx"]
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    return lambda **inputs: session.run(["u"], inputs)[0]


@pytest.fixture(scope="module", params=[systems.two_tank, jacketed_vessel])
def pair(request, tmp_path_factory):
    policy = dpc.train(request.param(), updates=20, progress=False)
    return policy, exported(policy, tmp_path_factory.mktemp("onnx"))


@pytest.mark.parametrize("count", [1, 200])
def test_export_equals_the_torch_policy(pair, count):
    policy, runtime = pair
    (x, xi), ranges = policy.problem.sample(count), np.ptp(policy.problem.input_bounds, axis=1)
    for k in (0, 11, policy.problem.horizon - 1):
        u = runtime(x=x.numpy(), xi=xi.numpy(), k=np.full(count, k))
        assert (abs(u - policy(x, xi, k).numpy()) / ranges).max() < 1e-5


def test_bounds_hold_far_from_the_training_states(pair):
    policy, runtime = pair
    _, xi = policy.problem.sample(500)
    x = np.float32(np.random.default_rng(0).normal(0, 1e4, (500, 2)))
    u, (low, high) = runtime(x=x, xi=xi.numpy(), k=np.full(500, 3)), np.float32(policy.problem.input_bounds.T)
    assert ((low <= u) & (u <= high)).all()


@pytest.mark.parametrize("k", [-1, 30])
def test_a_step_outside_the_horizon_is_refused(pair, k):
    policy, runtime = pair
    x, xi = policy.problem.sample(1)
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        runtime(x=x.numpy(), xi=xi.numpy(), k=np.array([k]))


def test_a_stationary_float64_policy_without_parameters_takes_only_the_state(tmp_path):
    problem = linear_quadratic().to(torch.float64)
    policy = dpc.train(problem, updates=10, stationary=True, progress=False)
    x, _ = problem.sample(9)
    np.testing.assert_allclose(exported(policy, tmp_path)(x=np.float32(x)), policy(x), atol=1e-5)
    assert policy.low.dtype == torch.float64


def test_no_file_holds_a_path_of_this_computer(tmp_path):
    policy = dpc.Policy(jacketed_vessel())
    l2c_course.export(policy, tmp_path / "policy.onnx")
    l2c_course.save(policy, tmp_path / "policy.npz")
    for path in tmp_path.iterdir():
        assert not re.search(rb"\.py\b|site-packages|new_plants", path.read_bytes())


def test_only_policies_are_exported(tmp_path):
    with pytest.raises(TypeError, match="found Linear"):
        l2c_course.export(torch.nn.Linear(2, 2), tmp_path / "policy.onnx")
