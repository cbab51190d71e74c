"""Ways in which a certificate, a report or the safety filter could say more than is true."""

import math

import numpy as np
import pytest
import torch
from ordinary_problems import cart, limited_cart
from scipy.linalg import expm

from l2c_course import Constraint, Problem, compare, dpc, evaluate, maths, mpc, rollout, rom, systems, uniform
from l2c_course.guarantees import certify
from l2c_course.safety import SafetyFilter


def integrator(**changes):
    statement = dict(
        dynamics=lambda x, u, xi: x + u,
        stage_cost=lambda x, u, xi: (u**2).sum(-1),
        constraints=[Constraint("limit", lambda x, xi: x - 1)],
        horizon=5,
        input_bounds=[(-1, 1)],
        distribution=uniform(x0=[(1.5, 2)]),
    )
    return Problem(**statement | changes)


def idle(x, xi, k):
    return 0 * x[:, :1]


def test_each_constraint_takes_its_own_tolerance():
    problem = integrator(
        constraints=[Constraint("a", lambda x, xi: x - 1), Constraint("b", lambda x, xi: 1e3 * x)]
    )
    assert evaluate(problem, idle, 9, tolerance={"a": 1.0}).broken["a"].sum() == 0
    assert certify(problem, idle, 9, tolerance={"a": 1.0}).successes == 0
    assert certify(problem, idle, 9, tolerance={"a": 1.0, "b": 2e3}).successes == 9
    for tolerance, message in [({"c": 1}, "names 'c'"), (-1, "not negative"), ([1, 2], "a dict")]:
        with pytest.raises((ValueError, TypeError), match=message):
            certify(problem, idle, 9, tolerance=tolerance)


@pytest.mark.parametrize(
    ("xi", "message"),
    [
        (lambda count, rng: rng.uniform(size=1), "must draw xi for each"),
        (lambda count, rng: rng.uniform(size=(1, 1)), "must draw xi for each"),
        (lambda count, rng: np.full((count, 1), rng.uniform()), "share a draw"),
        (lambda count, rng: rng.normal(size=(count, 1)) + 0.5 * rng.normal(), "share a draw"),
        (lambda count, rng: np.linspace(0, 1, count)[:, None], "a grid"),
        (lambda count, rng: np.random.default_rng(0).normal(size=(count, 1)), "seed of its own"),
    ],
)
def test_scenarios_that_are_not_independent_get_no_certificate(xi, message):
    with pytest.raises(ValueError, match=message):
        certify(
            integrator(distribution=lambda count, rng: (rng.uniform(size=(count, 1)), xi(count, rng))),
            idle,
            9,
        )


def test_constant_and_rare_parameters_are_independent():
    def distribution(count, rng):
        return np.zeros((count, 1)), np.column_stack([np.ones(count), rng.uniform(size=count) < 0.002])

    assert certify(integrator(distribution=distribution), idle, 9).successes == 9


def shifting(result):
    """A function that first takes 2 off each of its arguments, in place."""

    def function(*arguments):
        value = result(*arguments)
        for argument in arguments:
            argument -= 2
        return value

    return function


def test_no_function_can_change_the_run():
    plain = integrator(distribution=uniform(x0=[(1.5, 2)], xi=[(0, 1)]))
    careless = plain.replace(
        dynamics=shifting(plain.dynamics),
        stage_cost=shifting(lambda x, u, xi: (u * 1).sum(-1)),
        constraints=[Constraint("limit", shifting(lambda x, xi: x - 1))],
        forecast=shifting(lambda xi: xi + 0),
        observe=shifting(lambda x, xi: x + 0),
    )
    x0, xi = plain.sample(4)
    run = rollout(careless, shifting(idle), x0, xi)
    assert (
        torch.equal(x0, plain.sample(4).x0) and (run.x == x0[:, None]).all() and (run.xi == xi[:, None]).all()
    )
    assert evaluate(careless, shifting(idle), 9).violation_share == 1
    assert certify(careless, shifting(idle), 9).successes == 0
    assert mpc.MPC(careless).plan([1.5], [0.5]).x[-1, 0] == pytest.approx(-3.5, abs=1e-5)
    assert math.isfinite(dpc.train(careless, updates=3, progress=False).history.losses[-1])


def test_a_controller_may_reuse_its_buffer():
    buffer = torch.zeros(1, 1)
    run = rollout(integrator(), lambda x, xi, k: buffer.fill_(k / 8), [0.0])
    assert run.u.flatten().tolist() == [0, 0.125, 0.25, 0.375, 0.5]


def closing_wall(times, **changes):
    def distribution(count, rng):
        wall = rng.uniform(2, 3, (count, 1, 1)) - 0.3 * np.arange(times)[:, None]
        return np.zeros((count, 1)), wall

    return integrator(
        constraints=[Constraint("wall", lambda x, xi: x - xi)], distribution=distribution, **changes
    )


def forward(x, xi, k):
    return torch.ones_like(x)


def test_the_filter_refuses_an_xi_that_it_cannot_foresee():
    problem = closing_wall(6)
    with pytest.raises(ValueError, match="does not follow the problem's forecast"):
        SafetyFilter(problem, forward)
    still = problem.replace(distribution=uniform(x0=[(0, 0)], xi=[(2, 3)]))
    with pytest.raises(ValueError, match="does not follow the problem's forecast"):
        rollout(problem, SafetyFilter(still, forward), *problem.sample(3))
    assert evaluate(problem, SafetyFilter(problem, forward, exact_forecast=False), 3).violated.all()


def test_the_filter_accepts_a_reference_that_moves_only_the_cost():
    problem = closing_wall(6).replace(constraints=[Constraint("limit", lambda x, xi: x - 1)])
    assert not evaluate(problem, SafetyFilter(problem, forward), 3).violated.any()


@pytest.mark.parametrize("times", [5, 6, 9])
def test_an_exact_forecast_keeps_the_filter_safe_however_long_xi_is(times):
    for change in (-0.3, 0.3):
        problem = closing_wall(times, forecast=lambda xi, change=change: xi + change)
        x0, xi = problem.sample(10)
        xi = xi[:, :1] - 1 + change * torch.arange(times)[:, None]
        problem = problem.replace(distribution=uniform(x0=[(0, 0)], xi=[(1, 2)]))
        assert not evaluate(problem, SafetyFilter(problem, forward), (x0, xi)).violated.any()


def test_feasible_reads_the_whole_of_xi():
    walls = np.array([[3, 3, 3, 3, 3, -6], [-9, 0, 0, 0, 0, -4]])[..., None]
    assert mpc.MPC(closing_wall(6)).feasible(np.zeros((2, 1)), walls).tolist() == [False, True]


def row_by_row(controller):
    return lambda x, xi, k: torch.cat([controller(x[[row]], xi[[row]], k) for row in range(len(x))])


@pytest.mark.parametrize(
    "build",
    [mpc.MPC, lambda problem: SafetyFilter(problem, idle), lambda problem: row_by_row(mpc.MPC(problem))],
)
def test_an_infeasible_scenario_is_a_failed_run(build):
    problem = integrator(distribution=uniform(x0=[(0, 2.5)]))
    x0, _ = scenarios = problem.sample(20)
    report = evaluate(problem, build(problem), scenarios)
    assert torch.equal(report.failed, x0[:, 0] > 2) and torch.equal(report.violated, report.failed)
    assert report.cost == pytest.approx((x0[x0 <= 2] - 1).relu().square().mean().item(), rel=2e-3)
    assert f"no input in {report.failed.sum()} runs" in repr(report)
    assert compare({"it": report})["failed runs (%)"].item() == 100 * report.failure_share > 0
    certificate = certify(problem, build(problem), 20)
    assert 0 < certificate.failed == 20 - certificate.successes < 20


def test_a_run_that_diverges_fails_and_makes_the_mean_cost_infinite():
    report = evaluate(integrator(), lambda x, xi, k: (x - 1.75).sqrt(), 20)
    assert 0 < report.failure_share < 1 and report.cost == math.inf and "diverged" in repr(report)


def test_a_solvers_failure_is_not_called_infeasibility():
    problem = limited_cart()
    hurried = mpc.MPC(problem, options={"max_iter": 1})
    with pytest.raises(mpc.SolverError, match="not known whether"):
        hurried.feasible([1.0, 0.5])
    with pytest.raises(mpc.SolverError, match="says nothing about whether"):
        hurried([1.0, 0.5], k=0)
    assert mpc.MPC(cart(), options={"max_iter": 1}).feasible([1.0, 0.5]).all()


def test_mpc_that_rides_a_position_limit_neither_fails_nor_violates():
    problem = cart(
        -3,
        3,
        stage_cost=lambda x, u, xi: (x[..., 0] - 2) ** 2 + 0.01 * u[..., 0] ** 2,
        constraints=[Constraint("wall", lambda x, xi: x[..., 0] - 1.3)],
        distribution=uniform(x0=[(0, 1), (-0.5, 0.5)]),
        terminal_cost=lambda x, xi: maths.norm(x[..., 1:]) ** 2,
    )
    assert not evaluate(problem, mpc.MPC(problem), 20).violated.any()
    assert not evaluate(systems.obstacle(), mpc.MPC(systems.obstacle()), 10).violated.any()


@pytest.mark.parametrize("seed", range(8))
def test_the_bounds_of_a_guess_cover_that_guess_when_m_is_singular(seed):
    rng = np.random.default_rng(seed)
    A, B, C = rng.normal(size=(4, 4)) - np.eye(4), rng.normal(size=(4, 1)), rng.normal(size=(2, 4))
    x0, target = rng.normal(size=(2, 4))
    problem = rom.LinearQuadraticProblem(
        A=A, B=B, initial=x0, target=target, M=C.T @ C, R=1.0, T=1.0, bounds=[(0, 1)]
    )
    exact = problem.solve(0.5)
    guess = exact.adjoint + np.linalg.svd(C)[2][-1] + (seed % 2) * rng.normal(size=4)
    answer = problem.certify(0.5, guess)
    assert (
        np.array_equal(answer.adjoint, guess)
        and 0.1 < np.linalg.norm(guess - exact.adjoint) <= answer.error_bound
    )
    nodes, weights = np.polynomial.legendre.leggauss(40)
    times, weights = (nodes + 1) / 2, weights / 2
    flows = np.array([(expm(A * (1 - t)) @ B)[:, 0] for t in times])
    u = -flows @ guess
    miss = C @ (expm(A) @ x0 + (weights * u) @ flows - target)
    assert np.allclose(answer.control(times)[:, 0], u)
    assert answer.cost == pytest.approx((miss @ miss + weights @ u**2) / 2)
    assert (weights @ (u - exact.control(times)[:, 0]) ** 2) ** 0.5 <= answer.control_bound
    assert answer.cost - exact.cost <= answer.cost_bound
