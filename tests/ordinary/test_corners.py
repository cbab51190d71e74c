"""Models with abs, maximum, relu, norms, where and interp, against linear and convex programmes solved apart."""

import math

import numpy as np
import pytest
import torch
from ordinary_problems import STEPS, A, B, Units, cart, responses
from scipy.optimize import linprog, minimize

from l2c_course import Constraint, dpc, evaluate, maths, mpc, uniform

STARTS = np.random.default_rng(0).uniform([-1.5, -0.5], [1.5, 0.5], (5, 2))


def least_fuel(x0, state_weight=0.0, end=None):
    """Σ |u| + state_weight Σ |x|₁ as a linear programme, with |x_N| ≤ end in each component if that is given."""
    free, forced = responses(x0)
    terms = np.vstack([np.eye(STEPS), *(state_weight * forced[:-1])])
    offsets = np.concatenate([np.zeros(STEPS), state_weight * free[:-1].ravel()])
    rows, limits = [np.hstack([sign * terms, -np.eye(len(terms))]) for sign in (1, -1)], [-offsets, offsets]
    for sign in (1, -1) if end is not None else ():
        rows.append(np.hstack([sign * forced[-1], np.zeros((2, len(terms)))]))
        limits.append(end - sign * free[-1])
    costs, bounds = np.repeat([0, 1], [STEPS, len(terms)]), [(-2, 2)] * STEPS + [(None, None)] * len(terms)
    return linprog(costs, np.vstack(rows), np.concatenate(limits), bounds=bounds).fun


ABSOLUTE = {
    "abs": maths.abs,
    "Python's abs": abs,
    "maximum": lambda v: maths.maximum(v, -v),
    "relu": lambda v: maths.relu(v) - maths.minimum(v, 0.0),
    "norm": lambda v: maths.norm(v[..., None]),
    "a root": lambda v: (v**2) ** 0.5,
    "where": lambda v: maths.where(v > 0, v, -v),
    "nested where": lambda v: maths.where(v <= 0, -v, maths.where(v < 90, v, 3 * v - 180)),
    "interp": lambda v: maths.interp(v, [-50, 0, 50], [50, 0, 50]),
}


@pytest.mark.parametrize("size", ABSOLUTE.values(), ids=ABSOLUTE)
def test_costs_with_corners_reach_the_linear_programmes_optimum(size):
    expert = mpc.MPC(cart(-2, 2, stage_cost=lambda x, u, xi: size(u).sum(-1) + 2 * size(x).sum(-1)))
    for x0 in STARTS:
        assert expert.plan(x0).cost == pytest.approx(least_fuel(x0, 2.0), rel=1e-4)


@pytest.mark.parametrize("size", ABSOLUTE.values(), ids=ABSOLUTE)
@pytest.mark.parametrize(
    "units", [Units(), Units(1e-4, 3.0, 1e3, 0.0, 1e5, 0.0, 1e-3)], ids=["plain", "other"]
)
def test_a_narrow_terminal_set_with_corners_is_reached_on_least_fuel(size, units):
    end = Constraint("end", lambda x, xi: size(x) - 0.01, on="end")
    plain = cart(-2, 2, stage_cost=lambda x, u, xi: size(u).sum(-1), constraints=[end])
    problem = units.of(plain)
    report = evaluate(problem, mpc.MPC(problem), (units.x(STARTS[:3]), None))
    assert not report.violated.any()
    assert np.allclose(
        report.costs / units.cost_scale, [least_fuel(x0, end=0.01) for x0 in STARTS[:3]], rtol=1e-3
    )


def test_a_euclidean_norm_that_ends_at_zero():
    """With x⁺ = x + u and the cost |u| + 2 |x|, it is best to jump to the origin at once."""
    problem = cart(
        dynamics=lambda x, u, xi: x + u,
        stage_cost=lambda x, u, xi: maths.norm(u) + 2 * maths.sqrt((x**2).sum(-1)),
        input_bounds=[(-math.inf, math.inf)] * 2,
    )
    expert = mpc.MPC(problem)
    assert np.allclose([expert.plan(x0).cost for x0 in STARTS], 3 * np.linalg.norm(STARTS, axis=1), rtol=1e-4)


VALVES = {
    "relu": lambda u: 0.5 * maths.relu(u - 0.2) + 1.5 * maths.relu(u - 0.6),
    "interp": lambda u: maths.interp(u, [0.2, 0.6, 1], [0, 0.2, 1]),
    "where": lambda u: maths.where(
        (u > 0.2) & ~(u >= 0.6), 0.5 * (u - 0.2), maths.where(u < 0.4, 0, 2 * u - 1)
    ),
}


@pytest.mark.parametrize("flow", VALVES.values(), ids=VALVES)
def test_a_valve_curve_in_the_dynamics(flow):
    """The cost sees only the flow, so the problem is convex in the flow, which can be any number in [0, 1]."""
    problem = cart(
        0,
        1,
        dynamics=lambda x, u, xi: 0.8 * x + 0.4 * flow(u),
        stage_cost=lambda x, u, xi: ((x - xi) ** 2 + 0.05 * flow(u) ** 2).sum(-1),
        distribution=uniform(x0=[(0, 2)], xi=[(0.1, 1.5)]),
    )

    def cost(flows, x, target):
        total = 0
        for each in flows:
            total, x = total + (x - target) ** 2 + 0.05 * each**2, 0.8 * x + 0.4 * each
        return total

    scenarios = problem.sample(20)
    pairs = torch.cat(scenarios, 1).tolist()
    best = [
        minimize(cost, np.zeros(STEPS), tuple(pair), bounds=[(0, 1)] * STEPS, tol=1e-12).fun for pair in pairs
    ]
    assert np.allclose(evaluate(problem, mpc.MPC(problem), scenarios).costs, best, rtol=1e-3)
    assert evaluate(problem, dpc.train(problem, progress=False), scenarios).cost < 1.03 * np.mean(best)


def test_where_and_interp_agree_with_numpy_and_pass_gradients():
    x, knots, values = np.linspace(-2, 3, 23), [-1.0, 0.3, 0.4, 2.0], [1.0, -2.0, 0.0, 0.5]
    leaf = torch.tensor(x, requires_grad=True)
    assert np.allclose(maths.interp(leaf, knots, values).detach(), np.interp(x, knots, values))
    assert np.allclose(maths.where(leaf > 0, leaf**2, 1).detach(), maths.where(x > 0, x**2, 1))
    assert torch.autograd.gradcheck(
        lambda x: maths.interp(x, knots, values) + maths.where(x > 0, x**2, 1), leaf
    )
    for bad in ([0, 0], [1, 0], [0, 1, 2], [0, math.inf]):
        with pytest.raises(ValueError, match="interp needs"):
            maths.interp(leaf, bad, [0, 1])


@pytest.mark.filterwarnings("error")
def test_numpys_matrices_serve_in_every_function():
    weights, plain = np.array([1.0, 2.0]), cart(-1, 1)
    mixed = cart(
        -1,
        1,
        dynamics=lambda x, u, xi: (A @ x[..., None])[..., 0] + B[:, 0] * u,
        stage_cost=lambda x, u, xi: ((x @ np.diag(weights)) * x / weights).sum(-1) + 0.1 * (u**2).sum(-1),
        observe=lambda x, xi: weights * x - weights,
        constraints=[Constraint("far", lambda x, xi: x - 100 * weights, price=1.0)],
    )
    costs = [evaluate(each, dpc.train(each, updates=20, progress=False)).cost for each in (plain, mixed)]
    assert costs[0] == pytest.approx(costs[1], rel=1e-3)
    assert mpc.MPC(mixed).plan(STARTS[0]).cost == pytest.approx(mpc.MPC(plain).plan(STARTS[0]).cost)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dynamics": lambda x, u, xi: np.sin(x) + u}, "dynamics failed"),
        ({"stage_cost": lambda x, u, xi: np.abs(u[..., 0])}, "stage_cost failed"),
        ({"observe": lambda x, xi: np.tanh(x)}, "observe failed"),
        ({"dynamics": lambda x, u, xi: x + u[0]}, "dynamics mixes the scenarios"),
        ({"stage_cost": lambda x, u, xi: (x**2).sum(-1) + (u**2).sum()}, "stage_cost mixes the scenarios"),
    ],
)
def test_what_cannot_work_is_refused_when_it_is_stated(changes, message):
    with pytest.raises(ValueError, match=message):
        cart(**changes)
