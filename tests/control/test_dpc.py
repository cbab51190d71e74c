import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from references import linear_quadratic, riccati, tank_scenarios
from torch import nn

from l2c_course import dpc, evaluate, maths, rollout, systems, uniform


def quick(problem, **options):
    return dpc.train(problem, **{"updates": 3, "batch": 8, "progress": False} | options)


def test_two_tanks_come_within_three_percent_of_the_best_known_cost(tanks, tank_policy):
    scenarios, best = tank_scenarios()
    assert 0.999 < evaluate(tanks, tank_policy, scenarios).cost / best.mean() < 1.03


@pytest.mark.parametrize(("x_unit", "u_unit", "cost_unit"), [(1, 1, 1), (1e-3, 1e4, 1e-9)])
def test_riccati_cost_is_reached_in_any_units(x_unit, u_unit, cost_unit):
    plain = linear_quadratic()
    problem = linear_quadratic(
        dynamics=lambda x, u, xi: x_unit * plain.dynamics(x / x_unit, u / u_unit, xi),
        stage_cost=lambda x, u, xi: cost_unit * plain.stage_cost(x / x_unit, u / u_unit, xi),
        terminal_cost=lambda x, xi: cost_unit * plain.terminal_cost(x / x_unit, xi),
        input_bounds=[(-5 * u_unit, 5 * u_unit)],
        distribution=uniform(x0=[(-x_unit, x_unit)] * 2),
    )
    x0 = problem.sample(200).x0.numpy() / x_unit
    optimal = cost_unit * np.einsum("bi,ij,bj->b", x0, riccati()[1], x0).mean()
    assert evaluate(problem, dpc.train(problem, progress=False), 200).cost / optimal == pytest.approx(
        1, abs=0.005
    )


def test_a_seed_fixes_the_policy_and_leaves_global_state_alone(tanks):
    state = torch.get_rng_state()
    first, again, other = (quick(tanks, seed=seed)([0.2, 0.3], [0.5], 0) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(low=st.floats(-1e3, 1e3, width=32), width=st.floats(0, 1e3), logit=st.floats(-1e4, 1e4))
def test_inputs_stay_in_their_bounds(low, width, logit):
    high = float(np.float32(low + width))
    policy = dpc.Policy(linear_quadratic(input_bounds=[(low, high)], horizon=1))
    assert low <= policy.squash(policy.low.new_tensor([[logit]])).item() <= high


def test_lists_arrays_float64_and_single_states_work(tank_policy):
    expected = tank_policy(torch.tensor([[0.2, 0.3]]), torch.tensor([[0.5]]), 4)
    assert expected.shape == (1, 2) and not expected.requires_grad
    assert torch.equal(tank_policy([0.2, 0.3], 0.5, np.int64(4)), expected[0])
    assert torch.equal(
        tank_policy(np.array([[0.2, 0.3]] * 3), [0.5], 4)[2], tank_policy([[0.2, 0.3]] * 3, [[0.5]] * 3, 4)[2]
    )
    double = tank_policy(torch.tensor([[0.2, 0.3]], dtype=torch.float64), [[0.5]], 4)
    assert double.dtype == torch.float64 and torch.allclose(double.float(), expected)
    assert tank_policy(torch.tensor([0.2, 0.3], requires_grad=True), [0.5], 4).requires_grad


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.2, 0.3], [0.5]), "needs the step k"),
        (([0.2, 0.3], [0.5], 30), "from 0 to 29"),
        (([0.2, 0.3], [0.5], -1), "step k"),
        (([0.2, 0.3], [0.5], 1.5), "whole number"),
        (([0.2, 0.3, 0.4], [0.5], 0), r"shape \(batch, 2\), found \(3,\)"),
        (([0.2, np.nan], [0.5], 0), "NaN"),
        (([0.2, 0.3], None, 0), "xi is missing"),
        (([[0.2, 0.3]] * 3, [[0.5]] * 2, 0), "each of 3 states"),
        (("full", [0.5], 0), "array of numbers"),
    ],
)
def test_a_bad_call_names_its_cause(tank_policy, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tank_policy(*arguments)


def test_only_a_stationary_policy_runs_past_the_horizon(tanks, tank_policy):
    stationary = quick(tanks, stationary=True)
    assert torch.equal(stationary([0.2, 0.3], [0.5]), stationary([0.2, 0.3], [0.5], 99))
    assert rollout(tanks, stationary, [0.2, 0.3], [0.5], steps=50).u.shape == (1, 50, 2)
    with pytest.raises(ValueError, match="stationary=True"):
        evaluate(tanks, tank_policy, 2, steps=50)


def test_own_network_and_precision(tanks):
    network = nn.Sequential(nn.LazyLinear(8), nn.Tanh(), nn.Linear(8, 2))
    policy = quick(tanks.to(torch.float64), network=network, updates=25)
    assert policy.network is network and policy([0.2, 0.3], [0.5], 0).dtype == torch.float64
    assert min(policy.history.validation.values()) < 2
    with pytest.raises(ValueError, match="must map 7 features to 2 outputs"):
        quick(tanks, network=nn.Linear(3, 2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"dynamics": lambda x, u, xi: maths.log(x + 0.5 + 0.01 * u)},
            r"runs diverge\. The dynamics .* at step \d, from x = \[",
        ),
        ({"terminal_cost": lambda x, xi: maths.log(x[..., 0])}, "The cost or a constraint is not finite"),
        (
            {"stage_cost": lambda x, u, xi: maths.sqrt(0 * u[..., 0])},
            "its gradient is not.*Backward.*square root",
        ),
    ],
)
def test_a_non_finite_loss_says_where_it_arose(changes, message):
    with pytest.raises(FloatingPointError, match=message):
        quick(linear_quadratic(**changes))


@pytest.mark.parametrize(
    "dynamics",
    [
        lambda x, u, xi: torch.as_tensor(np.sin(x.numpy())) + u,
        lambda x, u, xi: x + torch.tensor([[value.item()] for value in u]),
        lambda x, u, xi: x.detach() + u,
    ],
)
def test_dynamics_that_cut_the_gradient_are_refused(dynamics):
    with pytest.raises(ValueError, match=r"cuts? the gradient"):
        quick(linear_quadratic(dynamics=dynamics))


def test_a_request_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="limit is 250,000,000"):
        dpc.train(systems.two_tank(), batch=10**6)
