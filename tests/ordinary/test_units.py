"""Units and origins change no plan, verdict or certificate, and a bound that is not active changes nothing."""

import math

import numpy as np
import pytest
import torch
from ordinary_problems import START, STEPS, A, B, Units, cart, cart_optimum, limited_cart

from l2c_course import (
    Constraint,
    differentiable_mpc,
    dpc,
    evaluate,
    guarantees,
    imitation,
    lqr,
    mpc,
    rollout,
    uniform,
)
from l2c_course.safety import SafetyFilter

each_seed = pytest.mark.parametrize("seed", range(6))
WIDE = [10.0, 100.0, 1e4, 1e6, 1e12, math.inf]


@pytest.mark.parametrize("high", WIDE)
def test_solvers_reach_the_optimum_whatever_the_idle_bound(high):
    problem, best = cart(high=high), cart_optimum(START)
    assert best == pytest.approx(12.5067, abs=1e-4)
    assert mpc.MPC(problem).plan(START).cost == pytest.approx(best, rel=1e-6)
    for each in (problem, problem.to(torch.float64)):
        plans = differentiable_mpc.solve(each, START)
        assert plans.converged.all()
        assert each.cost(rollout(each, lambda x, xi, k, u=plans.u: u[:, k], START)).item() == pytest.approx(
            best, 1e-5
        )


@pytest.mark.parametrize("high", WIDE)
def test_the_linear_layer_takes_wide_bounds_where_many_inputs_are_held(high):
    x0 = torch.tensor(np.random.default_rng(0).uniform(0, 3, (32, 2)))
    F = torch.tensor(np.hstack([A, B])).expand(32, STEPS, -1, -1)
    C = torch.tensor([2.0, 2.0, 0.2]).double().diag().repeat(32, STEPS + 1, 1, 1)
    C[:, -1] = 0
    plans = differentiable_mpc.solve_linear(F, 0 * F[..., 0], C, 0 * C[..., 0], x0, [(-1, high)])
    costs = plans.x[:, :-1].square().sum((1, 2)) + 0.1 * plans.u.square().sum((1, 2))
    assert plans.converged.all() and np.allclose(costs, [cart_optimum(x) for x in x0], rtol=1e-7)


@pytest.mark.parametrize(
    "bounds", [(-1, 10), (-1, 30), (-1, 100), (-1, 1e6), (-30, 30), (-math.inf, math.inf)]
)
def test_dpc_reaches_the_optimum_whatever_the_idle_bound(bounds):
    problem = cart(*bounds)
    scenarios = problem.sample(100)
    report = evaluate(problem, dpc.train(problem, progress=False), scenarios)
    assert report.cost < 1.01 * np.mean([cart_optimum(x0, *bounds) for x0 in scenarios.x0])
    assert not report.violated.any()


def test_far_bounds_give_the_very_same_policy_and_hold_for_any_state():
    policies = [dpc.train(cart(high=high), updates=10, progress=False) for high in (1e4, 1e9, math.inf)]
    assert policies[0].history.losses == policies[1].history.losses == policies[2].history.losses
    u = policies[0](1e9 * torch.randn(200, 2), k=0)
    assert u.min() == -1 and u.max() == 1e4


def test_a_clone_learns_inputs_without_bounds():
    problem = cart(-math.inf, math.inf)
    regulator = lqr.LQR(problem)
    labels = imitation.Labels.along(rollout(problem, regulator, *problem.sample(200, seed=1)))
    clone = imitation.clone(problem, labels, progress=False)
    assert evaluate(problem, clone).cost < 1.01 * evaluate(problem, regulator).cost


@each_seed
@pytest.mark.parametrize("bounds", [(-1, 1), (-1, math.inf), (-math.inf, math.inf)])
def test_mpc_plans_alike_in_any_units(seed, bounds):
    problem = limited_cart(low=bounds[0], high=bounds[1])
    units = Units.random(problem, seed)
    x0 = np.array([1.5, 0.5])
    plan, other = mpc.MPC(problem).plan(x0), mpc.MPC(units.of(problem)).plan(units.x(x0))
    assert plan.x[:, 1].min() == pytest.approx(-0.6, abs=1e-5), "The limit must be active."
    assert np.allclose(units.old_u(other.u), plan.u, atol=2e-3)
    assert units.old_cost(other.cost, STEPS) == pytest.approx(plan.cost, rel=1e-5)


@pytest.mark.parametrize("limit", [1e3, 1e9, math.inf])
def test_a_far_state_limit_changes_no_plan(limit):
    problem = limited_cart(limit)
    assert mpc.MPC(problem).plan(START).cost == pytest.approx(cart_optimum(START), rel=1e-6)
    assert dpc.train(problem, updates=9, progress=False).history.losses[-1] < math.inf


@each_seed
def test_verdicts_and_certificates_are_alike_in_any_units(seed):
    problem = limited_cart()
    units = Units.random(problem, seed)
    other = units.of(problem)

    def law(x, xi, k):
        return (-0.7 * x[:, :1] - x[:, 1:]).clamp(min=-1)

    def other_law(x, xi, k):
        return units.u(law(units.old_x(x), xi, k))

    report = evaluate(problem, law, 300)
    assert 0.05 < report.violation_share < 0.95
    assert torch.equal(evaluate(other, other_law, 300).violated, report.violated)
    assert (
        guarantees.certify(other, other_law, 500).successes == guarantees.certify(problem, law, 500).successes
    )
    starts = np.array([[0, 0.7], [0, 0.9]])
    assert mpc.MPC(other).feasible(units.x(starts)).tolist() == [True, False]
    for guarded in (mpc.MPC(other), SafetyFilter(other, other_law)):
        assert not evaluate(other, guarded, 6).violated.any()


@each_seed
def test_lqr_acts_alike_in_any_units(seed):
    problem = cart(-math.inf, math.inf)
    units = Units.random(problem, seed)
    other = units.of(problem)
    cost = other.cost(rollout(other, lqr.LQR(other), units.x(START))).item()
    assert units.old_cost(cost, STEPS) == pytest.approx(cart_optimum(START, -math.inf), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("plant", [cart, limited_cart])
def test_dpc_does_as_well_in_any_units(seed, plant):
    problem = plant()
    units = Units.random(problem, seed)
    other, (x0, _) = units.of(problem), problem.sample(40)
    policy = dpc.train(other, updates=500 if other.constraints else None, batch=128, progress=False)
    report = evaluate(other, policy, (units.x(x0.double()), None))
    expert = mpc.MPC(problem)
    assert units.old_cost(report.cost, STEPS) < 1.02 * np.mean([expert.plan(x).cost for x in x0])
    assert report.violation_share <= 0.05


@pytest.mark.parametrize("x0", [[(-1.5, 1.5), (-1, 1)], [(1, 1), (0, 0)]], ids=["random", "fixed"])
def test_positions_far_from_their_origin_take_double_precision(x0):
    near = cart(-1, 1, distribution=uniform(x0=x0))
    assert near.dtype == torch.float32 and Units(x_origin=np.array([5e6, 0])).of(near).dtype == torch.float64


@pytest.mark.parametrize("reach", [1.0, 100.0])
@pytest.mark.parametrize("metre", [1e-3, 1.0, 1e3])
def test_a_small_obstacle_is_seen_in_any_units(metre, reach):
    """Every run passes through the origin at step 2, from up to `reach` metres away."""
    problem = cart(
        -math.inf,
        dynamics=lambda x, u, xi: x + u,
        stage_cost=lambda x, u, xi: ((x / metre) ** 2).sum(-1),
        constraints=[Constraint("obstacle", lambda x, xi: (3e-3 * metre) ** 2 - x**2)],
        distribution=uniform(x0=[(0.1 * metre, reach * metre)]),
        horizon=4,
    )
    assert guarantees.certify(problem, lambda x, xi, k: -x / 2 if k == 0 else -x, 200).bound == 0
    assert guarantees.certify(problem, lambda x, xi, k: 4e-3 * metre - x, 200).successes == 200
    assert abs(mpc.MPC(problem).plan([reach * metre]).x).min() > 2.9e-3 * metre
