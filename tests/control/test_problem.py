import numpy as np
import pytest
import torch
from references import linear_quadratic
from scipy.integrate import solve_ivp

from l2c_course import Constraint, rollout, systems, uniform
from l2c_course.problem import random_stream


def test_tank_step_matches_an_adaptive_solver(tanks):
    def rate(t, x, pump, valve):
        upper, lower = 0.04 * np.sqrt(x)
        return [0.08 * (1 - valve) * pump - upper, 0.08 * valve * pump + upper - lower]

    for x, u in np.random.default_rng(0).uniform(0.2, 0.9, (5, 2, 2)):
        expected = solve_ivp(rate, (0, 1), x, args=tuple(u), rtol=1e-11, atol=1e-13).y[:, -1]
        np.testing.assert_allclose(tanks.step(torch.tensor(x), torch.tensor(u), None), expected, atol=1e-6)


def test_tank_cost_is_the_tutorials(tanks):
    run = rollout(tanks, lambda x, xi, k: torch.full_like(x, 0.8), *tanks.sample(20))
    x, r = run.x.numpy(), run.xi.numpy()
    assert x.max() > 1
    stages = (5 * (x - r) ** 2 + 10 * np.maximum(-x, 0) + 10 * np.maximum(x - 1, 0)).mean((1, 2))
    band = 10 * np.maximum(np.abs(x - r)[:, -1] - 0.01, 0).mean(1)
    np.testing.assert_allclose(tanks.cost(run), stages + band, rtol=1e-5)


def test_evaluation_never_draws_training_scenarios(tanks):
    assert torch.equal(tanks.sample(5, 0).x0, tanks.sample(5, 0).x0)
    assert not torch.isin(tanks.sample(50, 0).x0, tanks.sample(50, random_stream(0, "training")).x0).any()


def test_parameters_may_vary_in_time(tanks):
    seen = []
    references = torch.arange(4.0).reshape(1, 4, 1)
    run = rollout(tanks, lambda x, xi, k: seen.append(xi.item()) or 0 * x, [0.5, 0.5], references, steps=4)
    assert seen == [0, 1, 2, 3] and run.x.shape == (1, 5, 2) and run.xi[0, -1] == 3
    with pytest.raises(ValueError, match="covers 4 steps"):
        rollout(tanks, lambda x, xi, k: 0 * x, [0.5, 0.5], references, steps=6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"input_bounds": [(1, -1)]}, r"input_bounds\[0\] is crossed"),
        ({"input_bounds": [(0, np.nan)]}, "must hold some number"),
        ({"input_bounds": (-1, 1)}, r"one \(low, high\) pair"),
        ({"input_bounds": []}, "at least one input"),
        ({"dynamics": lambda x, u, xi: x[..., :1]}, "dynamics to return shape"),
        ({"dynamics": lambda x, u, xi: np.asarray(x)}, "cuts the gradient"),
        ({"dynamics": lambda x, u, xi: x + u.item()}, r"\.item\(\)"),
        ({"stage_cost": lambda x, u, xi: x**2}, "stage_cost to return shape"),
        ({"stage_cost": lambda x, u, xi: x[:, 0] ** 2}, "stage_cost to return shape"),
        ({"terminal_cost": lambda x, xi: (x**2).sum()}, "terminal_cost to return shape"),
        ({"constraints": [Constraint("g", lambda x, u, xi: x)]}, "constraint 'g' failed"),
        ({"constraints": [Constraint("g", lambda x, xi: x)] * 2}, "its own name"),
        ({"distribution": lambda count, rng: (np.zeros(2), None)}, "must give x0"),
        ({"distribution": lambda count, rng: (np.full((count, 2), np.nan), None)}, "NaN"),
    ],
)
def test_a_bad_statement_names_its_cause(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        linear_quadratic(**changes)


def test_other_bad_arguments_name_their_cause(tanks):
    with pytest.raises(ValueError, match=r"x0\[1\] is crossed"):
        uniform(x0=[(0, 1), (1, 0)])
    with pytest.raises(ValueError, match="price"):
        Constraint("g", print, price=-1)
    with pytest.raises(ValueError, match="limit is 250,000,000"):
        tanks.sample(10**10)
    with pytest.raises(ValueError, match="limit is 250,000,000"):
        rollout(tanks, print, [0.5, 0.5], [0.5], steps=10**10)
    with pytest.raises(AttributeError, match="three_tank"):
        _ = systems.three_tank
