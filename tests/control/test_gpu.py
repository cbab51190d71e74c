"""On a GPU, each method gives what it gives on the CPU."""

import pytest
import torch

import l2c_course
from l2c_course import differentiable_mpc, dpc, evaluate, guarantees, imitation, lqr, mpc, safety, systems

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="No GPU.")


@pytest.mark.parametrize("stationary", [False, True])
def test_training_and_saving(stationary, tmp_path):
    problem = systems.two_tank(10)
    here, there = (
        dpc.train(each, stationary=stationary, progress=False) for each in (problem, problem.to("cuda"))
    )
    cost = evaluate(there.problem, there).cost
    assert cost == pytest.approx(evaluate(problem, here).cost, rel=0.01)
    l2c_course.save(there, tmp_path / "policy.npz")
    assert evaluate(problem, l2c_course.load(tmp_path / "policy.npz")).cost == pytest.approx(cost, rel=1e-4)


def test_constrained_training_its_filter_and_its_certificate():
    problem = systems.obstacle().to("cuda")
    policy = dpc.train(problem, progress=False)
    assert guarantees.certify(problem, policy, 5000).bound > 0.98
    assert evaluate(problem, safety.SafetyFilter(problem, policy), 500).violation_share == 0
    assert "MPC" in str(l2c_course.diagnose(problem, policy, 3))


@pytest.mark.parametrize("method", [mpc.MPC, lqr.LQR])
def test_baselines(method):
    problem = systems.pvtol()
    here, there = (evaluate(each, method(each), 3).cost for each in (problem, problem.to("cuda")))
    assert there == pytest.approx(here, rel=1e-4)


def test_cloning():
    problem = systems.pvtol()
    costs = []
    for each in (problem, problem.to("cuda")):
        labels = imitation.label(each, *each.sample(100))
        costs.append(evaluate(each, imitation.clone(each, labels, progress=False)).cost)
    assert costs[1] == pytest.approx(costs[0], rel=0.1)


def test_the_gradient_of_differentiable_mpc():
    slopes = []
    for device in ("cpu", "cuda"):
        problem = systems.pendulum().to(device, torch.float64)
        x0, xi = problem.sample(4)
        plans = differentiable_mpc.solve(problem, x0.requires_grad_(), xi)
        slopes.append(torch.autograd.grad(plans.x.square().sum(), x0)[0].cpu())
    torch.testing.assert_close(*slopes, rtol=1e-5, atol=1e-6)
