"""NeuroMANCER's loss and gradient against plain torch, for the hand-over and for lesson 04's own model."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from lesson_files import definitions
from neuromancer.problem import Problem
from neuromancer.system import System

import l2c_course
from l2c_course import Constraint, dpc, maths, mpc, systems
from l2c_course.handover import to_neuromancer


def every_kind():
    """Parameters that vary in time, and constraints of each place, sense and price."""
    return l2c_course.Problem(
        dynamics=lambda x, u, xi: x + 0.3 * maths.sin(x[..., :1] + u) + 0.1 * xi,
        stage_cost=lambda x, u, xi: ((x - xi) ** 2 + u**2).sum(-1),
        constraints=(
            Constraint("x", lambda x, xi: x - xi),
            Constraint("loss", lambda x, u, xi: (u * x).sum(-1), on="steps", price=0.7),
            Constraint("end: level", lambda x, xi: x[..., 0] - xi[..., 0], on="end", equality=True),
            Constraint("sum", lambda x, u, xi: u + xi, on="steps", equality=True, price=2.0),
        ),
        horizon=5,
        input_bounds=[(-1, 2), (-1, 1)],
        distribution=lambda count, rng: (rng.normal(size=(count, 2)), rng.normal(size=(count, 5, 1))),
    )


def small_ring():
    return systems.kuramoto_sivashinsky(length=22.0, points=32, agents=8, horizon=6)


def moving_agents():
    return systems.moving_agents("heat", points=16, agents=3, horizon=4)


def assert_same_loss_and_gradient(found, wanted, module):
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    first, second = (
        torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)]) for loss in (found, wanted)
    )
    assert found.item() == pytest.approx(wanted.item(), rel=1e-12)
    assert (first - second).norm() < 1e-10 * second.norm()


@pytest.mark.parametrize(
    "build",
    [
        systems.two_tank,
        systems.double_integrator,
        systems.obstacle,
        systems.pendulum,
        systems.heat,
        every_kind,
        small_ring,
        moving_agents,
    ],
    ids=lambda build: build.__name__,
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_loss_and_gradient_equal_plain_torch(build):
    problem = build().to(torch.float64)
    handed, scenarios = to_neuromancer(problem, price=3.0), problem.sample(7)
    run = l2c_course.rollout(problem, handed.policy.act, *scenarios)
    hard = sum(each.violation(run).sum((1, 2)) for each in problem.constraints if each.price is None)
    found = handed.problem(handed.data(*scenarios))["test_loss"]
    assert_same_loss_and_gradient(found, (problem.cost(run) + 3 * hard).mean(), handed.policy)


def test_lessons_own_model_equals_plain_torch():
    lesson = definitions("04", "plant_node", "features", "tank_nodes", "as_data", "tank_loss", "as_law")
    tanks, system = systems.two_tank().to(torch.float64), System(lesson.tank_nodes(), nsteps=30).double()
    equations = system.nodes[-1].callable.block
    equations.c1.fill_(0.08), equations.c2.fill_(0.04)  # They were rounded to single precision.
    scenarios = tanks.sample(20)
    found = Problem([system], lesson.tank_loss())(lesson.as_data(*scenarios) | {"name": "test"})["test_loss"]
    wanted = tanks.cost(l2c_course.rollout(tanks, lesson.as_law(system), *scenarios)).mean()
    assert_same_loss_and_gradient(found, wanted, system)


def test_trainer_comes_near_mpc():
    problem = systems.two_tank(8)
    handed, scenarios, expert = to_neuromancer(problem), problem.sample(30), mpc.MPC(problem)
    handed.trainer(batch=64, epochs=5).train()
    best = np.mean([expert.plan(*scenario).cost for scenario in zip(*scenarios, strict=True)])
    assert l2c_course.evaluate(problem, handed.policy, scenarios).cost < 1.03 * best


def test_trainer_improves_a_swarm():
    ring = small_ring()
    handed, scenarios = to_neuromancer(ring), ring.sample(8)
    before = l2c_course.evaluate(ring, handed.policy, scenarios).cost
    handed.trainer(batch=2, epochs=2).train()
    assert l2c_course.evaluate(ring, handed.policy, scenarios).cost < 0.99 * before


def test_seed_fixes_the_result_and_leaves_the_global_one_alone():
    def trained(seed):
        handed = to_neuromancer(every_kind(), seed=seed)
        handed.trainer(batch=4, epochs=1).train()
        return handed.policy([0.1, 0.2], [0.3], 1)

    state = torch.get_rng_state()
    assert torch.equal(trained(1), trained(1)) and not torch.equal(trained(1), trained(2))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("cost", [lambda u: np.nan * u, lambda u: np.inf + u, lambda u: (0 * u).sqrt()])
def test_failed_training_raises_and_keeps_finite_weights(cost):
    handed = to_neuromancer(every_kind().replace(stage_cost=lambda x, u, xi: cost(u).sum(-1)))
    with pytest.raises(FloatingPointError, match="update 1: the loss or its gradient is not finite"):
        handed.trainer(batch=4).train()
    assert all(weight.isfinite().all() for weight in handed.policy.parameters())


def test_bad_input_is_named(tanks):
    with pytest.raises(TypeError, match="LinearQuadraticProblem"):
        to_neuromancer(systems.boundary_heat(n=5))
    with pytest.raises(TypeError, match="Linear"):
        to_neuromancer(tanks, torch.nn.Linear(3, 2))
    with pytest.raises(ValueError, match="another problem"):
        to_neuromancer(tanks, dpc.Policy(dataclasses.replace(tanks, horizon=3)))
    with pytest.raises(ValueError, match="price"):
        to_neuromancer(tanks, price=0)
    handed = to_neuromancer(tanks)
    with pytest.raises(ValueError, match="smaller batch"):
        handed.trainer(batch=10**6)
    with pytest.raises(ValueError, match="epochs"):
        handed.trainer(epochs=0)
    with pytest.raises(ValueError, match="xi covers 4 steps"):
        handed.data([0.5, 0.5], torch.zeros(1, 4, 1))


ISOLATED = """
import sys
attempts = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        attempts.append(event)
        raise OSError("no network")
sys.addaudithook(refuse)

import shutil
from l2c_course import handover, systems
assert shutil.which("dot") is None
handover.to_neuromancer(systems.two_tank(3)).trainer(batch=4, epochs=1).train()
import wandb
assert wandb.run is None and not attempts, attempts
"""


def test_runs_without_graphviz_an_account_or_a_network(tmp_path):
    work, home = tmp_path / "work", tmp_path / "home"
    work.mkdir(), home.mkdir()
    env = {key: value for key, value in os.environ.items() if not key.startswith("WANDB")}
    env |= {"PATH": str(home), "HOME": str(home)}
    subprocess.run([sys.executable, "-c", ISOLATED], cwd=work, env=env, check=True)
    assert not list(work.iterdir())
