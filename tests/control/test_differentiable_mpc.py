"""The MPC layer against IPOPT, bounded least squares and finite differences."""

import dataclasses
import runpy

import numpy as np
import pytest
import torch
from lesson_files import ROOT

from l2c_course import lqr, maths, mpc, rollout, systems, uniform
from l2c_course.differentiable_mpc import solve, solve_linear
from l2c_course.systems.nonlinear_plants import swing, swing_cost

PENDULUM = systems.pendulum().to(torch.float64)
STARTS = torch.tensor([[0.25, 0.0], [0.5, -0.8], [-1.2, -0.5]], dtype=torch.float64)
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "differentiable_mpc.py"))


@pytest.mark.parametrize("name", ["pendulum", "pvtol", "reactor"])
def test_plans_match_ipopt(name):
    problem = dataclasses.replace(getattr(systems, name)(), constraints=()).to(torch.float64)
    x0 = problem.sample(8, seed=3).x0
    plans = solve(problem, x0)
    expert = mpc.MPC(problem, options={"tol": 1e-12})
    assert plans.converged.all()
    assert np.allclose(plans.u.detach(), [expert.plan(x).u for x in x0], atol=1e-4)


@pytest.mark.parametrize("layer", ["ours_linear", "ours_nonlinear"])
@pytest.mark.parametrize(("seed", "bound"), [(1, 1e4), (2, 1.0), (3, 1.0)])
def test_unstable_linear_plans_match_bounded_least_squares(layer, seed, bound):
    data = BENCHMARK["draw"](seed)[0]
    with torch.no_grad():
        u = BENCHMARK[layer](bound)(*map(torch.tensor, data))
    assert np.allclose(u, BENCHMARK["reference"](*data, bound), atol=1e-5)


def test_pendulum_passes_gradcheck_with_active_bounds():
    guess = solve(PENDULUM, STARTS).u.detach()
    assert ((guess.abs() > 2 - 1e-9).any(1) & (guess[:, :-1].abs() < 1.9).any(1)).all()

    def plan(x0, mass, log_weights):
        # The mass comes through xi, one for each row, and the weights through the cost's closure.
        problem = dataclasses.replace(
            PENDULUM,
            dynamics=lambda x, u, xi: swing(x, u, 10, xi[..., 0], 1),
            stage_cost=lambda x, u, xi: swing_cost(x, u, log_weights.exp()),
            terminal_cost=lambda x, xi: 1e-3 * log_weights[0] * (x**2).sum(-1),
            distribution=uniform([(-1, 1)] * 2, [(1, 1)]),
        )
        plans = solve(problem, x0, mass, guess=guess)
        assert plans.converged.all()
        return plans.x[:, ::10], plans.u[:, ::2]

    leaves = STARTS.clone(), STARTS.new_ones(3, 1), STARTS.new_tensor([1, 1, 0.1, 0.001]).log()
    assert torch.autograd.gradcheck(plan, [leaf.requires_grad_() for leaf in leaves])


def random_linear(batch=2, N=3, nx=2, nu=2):
    rng, n = np.random.default_rng(0), nx + nu
    shapes = (batch, N, nx, n), (batch, N, nx), (batch, N + 1, n, n), (batch, N + 1, n), (batch, nx)
    F, f, root, c, x0 = (torch.tensor(rng.normal(size=shape)) for shape in shapes)
    return F, f, root @ root.mT + torch.eye(n), c, x0


def test_linear_layer_passes_gradcheck_with_active_bounds():
    leaves, bounds = [part.requires_grad_() for part in random_linear(batch=1)], [(-0.5, 0.5), (-0.1, 2)]
    u = solve_linear(*leaves, bounds).u
    assert 0 < np.isclose(u.detach()[..., None], bounds).any(-1).mean() < 1
    assert torch.autograd.gradcheck(lambda *parts: solve_linear(*parts, bounds)[:2], leaves)


def test_an_input_can_be_pinned():
    plans = solve_linear(*random_linear(batch=20, N=10), [(0.3, 0.3), (-0.2, 0.2)])
    assert plans.converged.all() and (plans.u[..., 0] == 0.3).all()


def test_a_cost_that_is_not_convex_is_flagged():
    F, f, C, c, x0 = random_linear()
    C[1] *= -1
    assert solve_linear(F, f, C, c, x0, [(-1, 1)] * 2).converged.tolist() == [True, False]


def test_unfinished_rows_are_flagged_and_pass_no_gradient():
    x0 = torch.cat([0 * STARTS[:1], STARTS[:1]]).requires_grad_()
    plans = solve(PENDULUM, x0, iterations=1)
    plans.u.sum().backward()
    assert plans.converged.tolist() == [True, False]
    assert (x0.grad[0] != 0).all() and (x0.grad[1] == 0).all()


def test_a_row_that_diverges_leaves_the_gradient_of_the_others_alone():
    gain = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    problem = dataclasses.replace(PENDULUM, dynamics=lambda x, u, xi: gain * x**3 + maths.concat(u, u))
    slopes = []
    for x0 in ([[0.5, 0.2]], [[0.5, 0.2], [50.0, 50.0]]):
        plans = solve(problem, x0)
        slopes += torch.autograd.grad(plans.u[0].sum(), gain)
    assert plans.converged.tolist() == [True, False]
    assert slopes[0] != 0 and torch.isclose(*slopes)


def test_single_precision_and_long_horizons():
    single = solve(systems.pendulum(), STARTS)
    assert single.u.dtype == torch.float32 and single.converged.all()
    assert torch.allclose(single.u.double(), solve(PENDULUM, STARTS).u, atol=1e-2)
    long = dataclasses.replace(systems.pvtol(horizon=200), constraints=()).to(torch.float64)
    x0 = 0.2 * long.sample(4).x0  # so small that no bound is met
    plans = solve(long, x0)
    assert plans.converged.all() and torch.allclose(plans.u, rollout(long, lqr.LQR(long), x0).u, atol=1e-8)


def test_a_long_swing_up_converges_and_ends_upright():
    plans = solve(systems.pendulum(horizon=160).to(torch.float64), STARTS)
    assert plans.converged.all()
    assert (plans.x[:, -40:, 0].cos() > 0.999).all()


def test_plans_carry_a_gradient_only_if_something_asks_for_one():
    assert not solve(PENDULUM, STARTS).u.requires_grad
    assert solve(PENDULUM, STARTS.clone().requires_grad_()).u.requires_grad


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve(systems.reactor(), [0.3, 0.6]), "input bounds only.*state limits"),
        (lambda: solve(PENDULUM, STARTS, guess=torch.zeros(3, 5, 1)), "guess of shape"),
        (lambda: solve(PENDULUM, [np.nan, 0]), "NaN"),
        (lambda: solve(PENDULUM, STARTS, iterations=0), "iterations"),
        (lambda: solve(PENDULUM, torch.zeros(10**6, 2)), "limit"),
        (lambda: solve_linear(*random_linear(), [(-1, 1)]), "F of shape"),
        (lambda: solve_linear(*random_linear(), [(1, -1)] * 2), "crossed"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
