"""The shared policy for moving agents, the claims of lesson 12a, and saving any swarm."""

import numpy as np
import pytest
import torch
from lesson_files import definitions

import l2c_course
from l2c_course import evaluate, rollout, swarm, systems

lesson = definitions("12a", "REPORTED", "errors", "least_error", "proportional", "shielded")
FISHER = systems.moving_agents("fisher-kpp")


@pytest.fixture(scope="module")
def policy():
    return swarm.train(FISHER, seed=3, progress=False)


def error(problem, law):
    return lesson.errors(problem, law, problem.sample(8, seed=5)).mean()


def test_tracks_below_the_reported_error_within_its_limits(policy):
    assert lesson.errors(FISHER, policy.act, FISHER.sample(50)).mean() < 0.6 * lesson.REPORTED["fisher-kpp"]
    report = evaluate(FISHER, policy, 16)
    assert report.violations["input bounds"].max() == 0 and report.violation_share < 0.2


def test_serves_larger_swarms_and_other_grids(policy):
    others = [FISHER.replace(**change) for change in ({"agents": 23}, {"agents": 160}, {"points": 171})]
    assert max(error(each, policy.on(each).act) for each in others) < 1.1 * error(FISHER, policy.act)


def test_the_others_cover_for_failed_agents(policy):
    working = torch.ones(20, 2)
    working[1::3] = 0
    assert error(FISHER, lambda *now: policy.act(*now) * working.flatten()) < 2 * error(FISHER, policy.act)


def test_an_agent_acts_on_its_surroundings_alone(policy):
    x, xi = FISHER.sample(1)
    changed = x.clone()
    changed[:, 50:100] += 0.01  # The field beyond y = 0.5,
    changed[:, 101:] += 0.01  # and the places of all other agents.
    assert torch.equal(policy(x, xi)[:, :2], policy(changed, xi)[:, :2])
    assert not torch.equal(policy(x, xi), policy(changed, xi))


@pytest.mark.parametrize("plant", ["heat", "heat-2d"])
@pytest.mark.parametrize("direction", [-1, 1])
def test_shield_holds_when_agents_rush_together_or_at_the_walls(plant, direction):
    problem = systems.moving_agents(plant, points=6, agents=11, dt=0.02, horizon=40)

    def rush(x, xi, k):
        velocity = problem.speed * direction * (problem.positions(x) - 0.4).sign()
        return torch.nn.functional.pad(velocity, (1, 0)).flatten(1)

    assert evaluate(problem, rush, 1).violation_share == 1
    assert evaluate(problem, lesson.shielded(problem, rush), 1).worst_violation == 0


def test_least_error_is_below_what_optimised_inputs_reach():
    problem = systems.moving_agents("heat", horizon=8)
    scenarios, u = problem.sample(12), torch.zeros(8, 12, problem.nu, requires_grad=True)
    limits, optimiser = torch.tensor(problem.input_bounds[:, 1]).float(), torch.optim.Adam([u], lr=0.5)
    for _ in range(25):
        optimiser.zero_grad()
        reached = problem.error(rollout(problem, lambda x, xi, k: limits * u[k].tanh(), *scenarios)).mean(1)
        reached.sum().backward()
        optimiser.step()
    floor = lesson.least_error(problem, scenarios)
    assert (floor <= reached.detach().numpy()).all() and floor.sum() > 0.3 * reached.sum()


@pytest.mark.parametrize(
    ("problem", "changes"),
    [
        (systems.kuramoto_sivashinsky(12.0, 16, 5), {"agents": np.int64(7), "length": 11}),
        (systems.moving_agents("heat"), {"agents": 3, "speed": 0}),
        (systems.moving_agents("fisher-kpp", agents=5), {"points": 31}),
        (systems.moving_agents("heat-2d", 8), {"effort": 1e-4}),
        (systems.moving_agents("density"), {"points": 10, "agents": 5}),
    ],
    ids=lambda value: getattr(value, "family", ""),
)
def test_a_transferred_policy_is_saved_and_loaded_by_name(problem, changes, tmp_path):
    other = problem.replace(horizon=9).replace(**changes)
    saved = swarm.Policy(problem, swarm.recipe(problem).new_network()).on(other)
    l2c_course.save(saved, tmp_path / "swarm.pt")
    loaded, scenarios = l2c_course.load(tmp_path / "swarm.pt"), other.sample(2)
    assert repr(loaded.problem) == repr(other) and problem.origin != other.origin
    assert torch.equal(loaded(*scenarios), saved(*scenarios))


def test_misuse_is_named(policy):
    with pytest.raises(ValueError, match="is for fisher-kpp"):
        policy.on(systems.moving_agents("heat"))
    with pytest.raises(ValueError, match="another kind"):
        FISHER.replace(plant="density")
    with pytest.raises(ValueError, match="constraint_weight must be"):
        swarm.train(FISHER, constraint_weight=-1)
    with pytest.raises(ValueError, match="fewer agents"):
        swarm.train(FISHER.replace(agents=1000), progress=False)
