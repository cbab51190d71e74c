"""One statement with an inequality, an equality and parameters that vary in time, for the evaluator, MPC and DPC."""

import dataclasses

import numpy as np
import pytest
import torch
from references import linear_quadratic
from scipy.optimize import minimize

from l2c_course import Constraint, Problem, dpc, evaluate, mpc, rollout, systems

STEPS, DECAY = 4, 0.7


def fading(count, rng):
    return rng.uniform(-0.3, 0.3, (count, 1)), rng.uniform(0.8, 1.2, (count, 1, 1)) * DECAY ** np.arange(5)[
        :, None
    ]


@pytest.fixture(scope="module")
def chase():
    """Get near 1, under a ceiling that falls, with a limit on each step, and end at zero."""
    return Problem(
        dynamics=lambda x, u, xi: x + u,
        stage_cost=lambda x, u, xi: ((x - 1) ** 2 + 0.1 * u**2).sum(-1),
        constraints=[
            Constraint("ceiling", lambda x, xi: x - xi),
            Constraint("push", lambda x, u, xi: u - 0.6, on="steps"),
            Constraint("home", lambda x, xi: x, on="end", equality=True),
        ],
        horizon=STEPS,
        input_bounds=[(-1, 1)],
        distribution=fading,
        forecast=lambda xi: DECAY * xi,
    )


def optimum(x0, ceiling):
    def states(u):
        return x0 + np.cumsum([0, *u])

    constraints = [
        {"type": "ineq", "fun": lambda u: (ceiling - states(u))[1:]},
        {"type": "eq", "fun": lambda u: states(u)[-1]},
    ]
    return minimize(
        lambda u: ((states(u)[:-1] - 1) ** 2 + 0.1 * u**2).sum(),
        np.zeros(STEPS),
        bounds=[(-1, 0.6)] * STEPS,
        constraints=constraints,
        tol=1e-12,
    ).fun


def optimal_costs(scenarios):
    x0, xi = (part.double().numpy()[..., 0] for part in scenarios)
    return np.array([optimum(*scenario) for scenario in zip(x0, xi, strict=True)])


def test_the_report_measures_each_kind_at_its_own_step(chase):
    ceiling = np.array([9, 0.1, 9, 1.0, 9]).reshape(1, 5, 1)
    report = evaluate(
        chase, lambda x, xi, k: torch.tensor([[[0.7], [0.7], [0.5], [-1.0]][k]]), ([-1.0], ceiling)
    )
    worst = {name: amount.item() for name, amount in report.violations.items()}
    assert worst == pytest.approx({"ceiling": 0, "push": 0.1, "home": 0.1, "input bounds": 0}, abs=1e-6)
    ceiling[0, 3] = 0.5
    run = rollout(chase, lambda x, xi, k: torch.full((1, 1), 0.25), [0.0], ceiling)
    np.testing.assert_allclose(chase.constraints[0].violation(run).ravel(), [0.15, 0, 0.25, 0], atol=1e-6)


def test_mpc_agrees_with_another_solver(chase):
    report = evaluate(chase, mpc.MPC(chase), 10)
    np.testing.assert_allclose(report.costs, optimal_costs(chase.sample(10)), rtol=1e-4)
    assert report.worst_violation < 1e-5


def test_dpc_comes_close_and_keeps_the_constraints(chase):
    policy = dpc.train(chase, updates=600, batch=64, progress=False)
    report = evaluate(chase, policy, 100)
    assert len(policy.history.losses) == 600
    assert report.cost / optimal_costs(chase.sample(100)).mean() == pytest.approx(1, abs=0.05)
    worst = torch.stack(list(report.violations.values())).amax(0)
    assert worst.quantile(0.95) < 5e-3


def test_a_constraint_is_heeded_when_ignoring_it_costs_nothing(chase):
    problem = dataclasses.replace(
        chase, stage_cost=lambda x, u, xi: 1e6 * (u**2).sum(-1), constraints=chase.constraints[2:]
    )
    report = evaluate(problem, dpc.train(problem, updates=600, batch=64, progress=False), 200)
    least_energy = 1e6 * (problem.sample(200).x0 ** 2).mean().item() / STEPS
    assert report.cost / least_energy == pytest.approx(1, abs=0.1) and report.violations["home"].mean() < 3e-3


def test_training_stops_when_the_constraints_are_kept_or_cannot_be():
    assert len(dpc.train(systems.pvtol(3), batch=32, progress=False).history.losses) == 160
    # The input does not reach the first component in one step, so a part of the runs must fail.
    hopeless = linear_quadratic(horizon=1, constraints=[Constraint("limit", lambda x, xi: x[..., 0] - 0.5)])
    with pytest.warns(UserWarning, match="break a hard constraint"):
        assert len(dpc.train(hopeless, batch=16, progress=False).history.losses) < 2500


@pytest.mark.parametrize("updates", [1, 2, 7])
def test_any_number_of_updates_is_obeyed(chase, updates):
    assert len(dpc.train(chase, updates=updates, batch=8, progress=False).history.losses) == updates


@pytest.mark.parametrize("options", [{"penalty": 0}, {"updates": 0}, {"learning_rate": -1}])
def test_bad_settings_are_named(chase, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        dpc.train(chase, **options)
