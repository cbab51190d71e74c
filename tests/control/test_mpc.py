import dataclasses

import numpy as np
import pytest
import torch
from references import linear_quadratic, riccati, tank_scenarios
from scipy.optimize import linprog

from l2c_course import Constraint, Problem, dpc, evaluate, maths, mpc, rollout, systems, uniform


def integrator(**changes):
    statement = dict(
        dynamics=lambda x, u, xi: x + u,
        stage_cost=lambda x, u, xi: (u**2).sum(-1),
        horizon=4,
        input_bounds=[(-1, 1)],
        distribution=uniform(x0=[(-1, 1)]),
    )
    return Problem(**statement | changes)


def test_matches_the_riccati_law_at_every_step():
    gains, P = riccati()
    expert, x = mpc.MPC(linear_quadratic()), np.array([0.7, -0.4])
    for k, gain in enumerate(gains):
        np.testing.assert_allclose(expert(x, None, k), -gain @ x, atol=1e-5)
    assert expert.plan(x).cost == pytest.approx(x @ P @ x, rel=1e-7)


def test_receding_horizon_applies_the_first_gain_for_ever():
    problem = linear_quadratic()
    run = rollout(problem, mpc.MPC(problem, receding=True), [0.7, -0.4], steps=20)
    np.testing.assert_allclose(run.u[0], -run.x[0, :-1].numpy() @ riccati()[0][0].T, atol=1e-5)


def test_two_tanks_come_within_one_percent_of_the_best_known_cost(tanks):
    (x0, xi), best = tank_scenarios()
    report = evaluate(tanks, mpc.MPC(tanks), (x0[:25], xi[:25]))
    assert report.cost / best[:25].mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("scenario", [(0, 0, 0), (0, 1, 0.2), (1, 1, 1), (0.06, 0.67, 0.19)])
def test_empty_and_full_tanks_are_solved(tanks, scenario):
    expert = mpc.MPC(tanks)
    played = tanks.cost(rollout(tanks, expert, scenario[:2], scenario[2:])).item()
    assert played == pytest.approx(expert.plan(scenario[:2], scenario[2:]).cost, abs=0.02)


def test_kinked_penalties_match_a_linear_programme():
    problem = integrator(
        stage_cost=lambda x, u, xi: 0 * u[..., 0],
        constraints=[
            Constraint("fuel", lambda x, u, xi: u, on="steps", equality=True, price=1.5),
            Constraint("ceiling", lambda x, xi: x - 0.2, price=1.0),
        ],
    )
    # The variables are u⁺, u⁻ and the excess over the ceiling.
    sums = np.tril(np.ones((4, 4)))
    rows = np.hstack([sums, -sums, -np.eye(4)])
    expected = linprog([1.5] * 8 + [1] * 4, rows, [0.2 - 2.7] * 4, bounds=[(0, 1)] * 8 + [(0, None)] * 4)
    assert mpc.MPC(problem).plan([2.7]).cost == pytest.approx(expected.fun, abs=1e-5)


def test_hard_equality_gives_the_least_energy_transfer():
    problem = integrator(constraints=[Constraint("arrive", lambda x, xi: x - 1, on="end", equality=True)])
    np.testing.assert_allclose(rollout(problem, mpc.MPC(problem), [-1.0]).u.ravel(), 0.5, atol=1e-6)


def test_forecast_lets_the_plan_see_a_moving_reference():
    problem = integrator(
        stage_cost=lambda x, u, xi: ((x + u - xi) ** 2).sum(-1),
        distribution=uniform(x0=[(-1, 1)], xi=[(-1, 1)]),
        forecast=lambda xi: 0.5 * xi,
    )
    np.testing.assert_allclose(
        mpc.MPC(problem).plan([0.0], [0.8], k=1).x.ravel(), [0, 0.8, 0.4, 0.2], atol=1e-5
    )


def test_a_warm_start_needs_far_fewer_iterations(tanks):
    expert = mpc.MPC(tanks)
    first = expert.plan([0.5, 0.2], [0.6])
    cold, warm = (expert.plan(first.x[1], [0.6], 1, previous) for previous in (None, first))
    assert warm.cost == pytest.approx(cold.cost, abs=1e-5) and warm.iterations < cold.iterations / 3


def test_a_failed_solve_is_never_silent():
    problem = integrator(constraints=[Constraint("arrive", lambda x, xi: x, on="end", equality=True)])
    expert = mpc.MPC(problem)
    with pytest.raises(mpc.SolverError, match=r"row 1 at step 0.*Infeasible"):
        expert([[1.0], [9.0]], None, 0)
    plan = expert.plan([9.0])
    assert not plan.converged and np.isnan(plan.u).all() and np.isnan(plan.cost)
    assert expert.feasible([[3.9], [4.1]]).tolist() == [True, False]


def test_calls_follow_the_shared_convention(tanks):
    expert = mpc.MPC(tanks)
    for dtype in (torch.float32, torch.float64):
        u = expert(torch.tensor([[0.2, 0.3], [0.9, 0.1]], dtype=dtype), torch.tensor([[0.5], [0.4]]), 25)
        assert u.shape == (2, 2) and u.dtype == dtype and ((u >= 0) & (u <= 1)).all()
    for k in (None, 30):
        with pytest.raises(ValueError, match="receding=True"):
            expert([0.2, 0.3], [0.5], k)


def test_a_torch_only_model_is_refused():
    with pytest.raises(TypeError, match="torch-only"):
        mpc.MPC(integrator(dynamics=lambda x, u, xi: torch.tanh(x) + u))
    assert mpc.MPC(integrator(dynamics=lambda x, u, xi: maths.tanh(x) + u)).plan([0.5]).converged


def test_the_cheaper_side_of_an_obstacle_is_found():
    """With the drift term removed, an obstacle and its mirror image cost the same."""
    problem = dataclasses.replace(systems.obstacle(), dynamics=lambda x, u, xi: x + u)
    expert = mpc.MPC(problem)
    for height in (0.02, 0.05, 0.1):
        under, over = (expert.plan([0, 0], [1, 0, 2, 0.5, side * height]) for side in (1, -1))
        assert under.x[10, 1] < 0 < over.x[10, 1] and under.cost == pytest.approx(over.cost, rel=1e-3)


@pytest.mark.parametrize("method", [mpc.MPC, dpc.train])
def test_an_endless_horizon_is_refused_before_any_work(method):
    with pytest.raises(ValueError, match=r"limit is .* shorter horizon"):
        method(systems.two_tank(10**7))


def field(points, **changes):
    """A linear plant in which every state acts on all others."""
    rng = np.random.default_rng(0)
    A, B = np.linalg.qr(rng.normal(size=(points, points)))[0] * 0.9, rng.normal(size=(points, 2))
    statement = dict(
        dynamics=lambda x, u, xi: maths.matvec(A, x) + maths.matvec(B, u),
        stage_cost=lambda x, u, xi: (x**2).sum(-1) + (u**2).sum(-1),
        terminal_cost=lambda x, xi: (x**2).sum(-1),
        input_bounds=[(-0.05, 0.1), (-np.inf, np.inf)],
        distribution=uniform(x0=[(-1, 1)] * points),
    )
    return integrator(**statement | changes)


@pytest.mark.parametrize("receding", [False, True])
def test_a_dense_plant_is_solved_over_its_inputs_to_ipopts_optimum(receding):
    problem = field(34).to(torch.float64)
    ours, ipopt = (
        mpc.MPC(problem, receding=receding),
        mpc.MPC(problem, receding=receding, options={"tol": 1e-9}),
    )
    x0 = problem.sample(2).x0
    assert torch.allclose(rollout(problem, ours, x0).u, rollout(problem, ipopt, x0).u, atol=1e-4)
    assert not ours._ipopt


def test_ipopt_takes_over_at_a_corner_of_a_dense_plants_cost():
    problem = field(34, stage_cost=lambda x, u, xi: (x**2).sum(-1) + 20 * maths.abs(u).sum(-1))
    x0 = problem.sample(1).x0[0]
    reference = mpc.MPC(problem, options={"tol": 1e-9}).plan(x0)
    assert mpc.MPC(problem).plan(x0).cost == pytest.approx(reference.cost, rel=1e-6)
