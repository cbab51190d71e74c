"""The safety filter, against filters that are known in closed form."""

import dataclasses

import numpy as np
import pytest
import torch

from l2c_course import Constraint, Problem, evaluate, lqr, maths, mpc, rollout, systems, uniform
from l2c_course.safety import SafetyFilter


def cart(**changes):
    """Position and speed, with |acceleration| ≤ 1 and a wall at 10."""
    statement = dict(
        dynamics=lambda x, u, xi: maths.stack(x[..., 0] + x[..., 1], x[..., 1] + u[..., 0]),
        stage_cost=lambda x, u, xi: (u**2).sum(-1),
        constraints=[Constraint("wall", lambda x, xi: x[..., 0] - 10)],
        horizon=8,
        input_bounds=[(-1, 1)],
        distribution=uniform(x0=[(0, 3), (-1, 2)]),
    )
    return Problem(**statement | changes)


def constant(value):
    return lambda x, xi, k: torch.full((len(x), 1), value)


def test_a_safe_controller_is_left_alone_and_needs_no_solver():
    guard = SafetyFilter(cart(), constant(-0.5))
    assert (rollout(cart(), guard, *cart().sample(20)).u == -0.5).all() and guard.solves == 0


def test_the_input_is_the_nearest_from_which_the_cart_can_stop():
    # From 3.5 at speed 2, full braking after an input u ends at 5.5 + (2 + u) + (1 + u) + u.
    guard = SafetyFilter(cart(), constant(1.0))
    u = guard([[3.5, 2.0], [0.0, 0.0]], None, 0)
    np.testing.assert_allclose(u.ravel(), [0.5, 1], atol=2e-3)
    assert guard.backup.shape == (2, 8, 1)


@pytest.mark.parametrize("proposal", [1.0, 50.0, np.nan])
def test_no_proposal_breaks_a_constraint(proposal):
    assert evaluate(cart(), SafetyFilter(cart(), constant(proposal)), 4).worst_violation == 0


def test_the_last_plan_serves_when_the_solver_stops_working(monkeypatch):
    problem = cart()
    guard = SafetyFilter(problem, constant(1.0))
    working = guard._solver.plan
    monkeypatch.setattr(
        guard._solver, "plan", lambda x, xi, k, last: dataclasses.replace(working(x, xi, k), converged=k == 0)
    )
    assert rollout(problem, guard, [3.5, 2.0]).x[0, :, 0].max() <= 10


def test_an_equality_and_a_wall_that_moves():
    problem = cart(
        constraints=[
            Constraint("wall", lambda x, xi: x[..., :1] - xi),
            Constraint("stop", lambda x, xi: x[..., 1], on="end", equality=True),
        ],
        distribution=uniform(x0=[(0, 3), (-1, 1)], xi=[(9, 11)]),
        forecast=lambda xi: xi - 0.5,
    )
    wall = 10 - 0.5 * torch.arange(9.0)
    x = rollout(problem, SafetyFilter(problem, constant(1.0)), [0, 0], wall[None, :, None]).x[0]
    assert -0.01 < (x[:, 0] - wall).max() <= 0 and x[-1, 1].abs() < 1e-4


def test_a_scenario_on_the_edge_of_feasibility_is_kept_safe():
    # By linear programming, no inputs end nearer to the origin than 0.09993, and the box is 0.1.
    problem = systems.double_integrator()
    run = rollout(problem, SafetyFilter(problem, lqr.LQR(problem)), [3.439841032, 1.758383393])
    assert run.x[0, -1].abs().max() < 0.1 + 1e-5


def test_an_infeasible_scenario_is_an_error():
    with pytest.raises(mpc.SolverError, match="No safe plan was found for row 1 at step 0"):
        SafetyFilter(cart(), constant(0.0))([[0, 0], [8, 4]], None, 0)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="no hard constraint"):
        SafetyFilter(systems.two_tank(), constant(0.0))
    with pytest.raises(TypeError, match="must be a function"):
        SafetyFilter(cart(), None)
    with pytest.raises(ValueError, match="margin"):
        SafetyFilter(cart(), constant(0.0), margin=-1)
    with pytest.raises(ValueError, match=r"inputs of shape \(1, 1\)"):
        SafetyFilter(cart(), lambda x, xi, k: x)([0, 0], None, 0)
