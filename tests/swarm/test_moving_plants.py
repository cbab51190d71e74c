"""The plants with moving agents, against closed forms and other solvers."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lesson_files import definitions
from scipy.integrate import solve_ivp
from scipy.spatial.distance import pdist, squareform
from torch.utils._python_dispatch import TorchDispatchMode

from l2c_course import Trajectory, rollout, swarm, systems

each_plant = pytest.mark.parametrize("plant", ["heat", "fisher-kpp", "heat-2d", "density"])
quick = settings(max_examples=12, deadline=None, derandomize=True)


def precise(plant, **changes):
    return systems.moving_agents(plant, **changes).to(torch.float64)


def mesh(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


def footprints(problem, places, positions):
    return np.exp(-((places[:, None] - positions) ** 2).sum(-1) / (2 * problem.footprint**2))


def final_field(problem, z, inputs):
    u = torch.tensor(inputs, dtype=torch.float64).view(1, -1)
    return problem.field(rollout(problem, lambda *now: u, problem.start(z), 0 * z).x[0, -1]).numpy()


def orders(errors):
    return -np.diff(np.log2(errors))


@each_plant
def test_forcing_is_the_sum_of_the_footprints(plant):
    problem, rng = precise(plant, points=17, agents=6), np.random.default_rng(0)
    positions, pushes = rng.random((6, problem.dimension)), rng.normal(size=(6, problem.pushes))
    positions[0], positions[1] = 0, 1
    found = problem.forcing(torch.tensor(positions[None]), torch.tensor(pushes[None]))[0]
    if plant == "density":
        places = mesh(np.arange(1, 17) / 17, problem.grid)
        expected = [
            footprints(problem, places[:, ::s], positions) @ pushes[:, i] for i, s in enumerate([1, -1])
        ]
    else:
        expected = footprints(problem, mesh(*[problem.grid] * problem.dimension), positions) @ pushes
    np.testing.assert_allclose(found.flatten(), np.ravel(expected), atol=1e-5)


@pytest.mark.parametrize("plant", ["heat", "heat-2d"])
def test_a_sine_wave_decays_at_its_exact_rate(plant):
    problem = precise(plant, points=15, horizon=20)
    waves = np.array([1, 3])[: problem.dimension]
    z = np.sin(np.pi * waves * mesh(*[problem.grid] * problem.dimension)).prod(1)
    exact = z * np.exp(-0.2 * np.pi**2 * (waves @ waves) * 0.02)
    np.testing.assert_allclose(final_field(problem, z, np.zeros(problem.nu)), exact, atol=1e-12)


@pytest.mark.parametrize(("speed", "order"), [(0.0, 2), (0.5, 1)])
def test_order_in_time_against_another_solver(speed, order):
    """Fisher–KPP by fine differences and LSODA. A footprint is held over a step, so motion costs one order."""
    y = np.arange(1, 1600) / 1600

    def rate(t, z):
        push = 2 * np.exp(-((y - 0.5 - speed * t) ** 2) / (2 * 0.05**2))
        return 0.005 * 1600**2 * np.diff(z, 2, prepend=0, append=0) + 3 * z * (1 - z) + push

    start = 0.3 * np.sin(np.pi * y)
    exact = solve_ivp(rate, (0, 0.2), start, "LSODA", rtol=1e-8, atol=1e-10, lband=1, uband=1).y[15::16, -1]
    plants = [precise("fisher-kpp", points=99, agents=1, dt=0.2 / n, horizon=n) for n in (4, 8, 16)]
    errors = [np.abs(final_field(each, start[15::16], [2, speed]) - exact).max() for each in plants]
    np.testing.assert_allclose(orders(errors), order, atol=0.15)


def test_density_is_second_order_in_space():
    lesson = definitions("12b", "herd", "error_in_a_sink")
    np.testing.assert_allclose(orders([lesson.error_in_a_sink(n) for n in (24, 48, 96)]), 2, atol=0.15)


def test_density_is_first_order_in_time():
    inputs = np.random.default_rng(0).uniform(-0.5, 0.5, (4, 4))
    plants = [precise("density", agents=4, dt=0.2 / n, horizon=n) for n in (20, 40, 80, 160)]
    fields = [final_field(each, each.blobs([0.45, 0.5], 0.15), inputs) for each in plants]
    np.testing.assert_allclose(orders(np.linalg.norm(np.diff(fields, axis=0), axis=1)), 1, atol=0.15)


def test_a_blob_moves_with_its_mean_flow():
    problem, push = precise("density", points=40, agents=1, dt=1e-4, horizon=1), np.array([2.0, -1.0])
    z, places = problem.blobs([0.45, 0.6], 0.07), mesh(problem.grid, problem.grid)
    velocity = (final_field(problem, z, [*push, 0, 0]) - z) @ places / problem.dt
    np.testing.assert_allclose(velocity, z @ footprints(problem, places, problem.homes) * push, rtol=0.01)


@quick
@given(st.integers(4, 30), st.integers(1, 20), st.floats(0.1, 50), st.integers(0, 1000))
def test_density_keeps_its_mass_and_sign_under_any_input(points, agents, size, seed):
    problem, rng = precise("density", points=points, agents=agents, horizon=15), np.random.default_rng(seed)
    z = rng.random(points**2) * (rng.random(points**2) < 0.5) + np.eye(points**2)[0]
    run = rollout(problem, lambda *now: size * rng.normal(size=(1, problem.nu)), problem.start(z), z)
    np.testing.assert_allclose(problem.field(run.x[0]).sum(1), z.sum(), rtol=1e-13)
    assert problem.field(run.x).min() > -1e-14
    assert problem.positions(run.x).min() >= 0 and problem.positions(run.x).max() <= 1


def test_blobs_have_equal_mass():
    problem = precise("density")
    x, xi = problem.sample(20)
    torch.testing.assert_close(problem.field(x).sum(1), xi.sum(1))


def test_cost_and_constraints_follow_their_formulas():
    problem, rng = precise("heat-2d", points=4, agents=5), np.random.default_rng(1)
    z, p, u = rng.normal(size=(4, 16)), 0.2 * rng.random((4, 5, 2)), rng.normal(size=(3, 5, 3))
    parts = np.c_[z, p.reshape(4, -1)], u.reshape(3, -1), np.ones((4, 16))
    run = Trajectory(*(torch.tensor(part[None]) for part in parts))
    gaps, v = np.array([squareform(pdist(each)) + np.eye(5) for each in p[1:]]), u[..., 1:]
    terms = [
        5 * ((z[1:] - 1) ** 2).mean(),
        0.001 * (u[..., 0] ** 2 + 0.1 * (v**2).sum(-1)).mean(),
        100 * ((0.02 - p[1:]).clip(0) ** 2).mean(),
        20 * ((problem.radius - gaps).clip(0) ** 2).mean(),
        0.1 * (np.diff(v, axis=0) ** 2).sum(-1).mean(),
    ]
    assert min(terms) > 0 and problem.cost(run).item() == pytest.approx(sum(terms), rel=1e-12)
    walls, collisions = (each.violation(run)[0].numpy() for each in problem.constraints)
    np.testing.assert_array_equal(walls > 0, p[1:].reshape(3, -1) < 0.02)
    np.testing.assert_allclose(collisions, (1 - gaps.min(-1) / problem.radius).clip(0))


def test_default_swarms_are_the_published_ones():
    heat, fisher, plate = map(systems.moving_agents, ["heat", "fisher-kpp", "heat-2d"])
    np.testing.assert_allclose(heat.homes[:, 0], np.linspace(0.2, 0.8, 8))
    np.testing.assert_allclose(fisher.homes[:, 0], np.linspace(0.2, 0.8, 20))
    np.testing.assert_allclose(plate.homes, mesh(*[np.linspace(0.26, 0.74, 4)] * 2))
    assert (heat.radius, plate.radius) == pytest.approx((0.05, 0.08))
    assert plate.input_bounds[:3].tolist() == [[-40, 40], [-5, 5], [-5, 5]]


@each_plant
def test_every_swarm_starts_apart(plant):
    for agents in [*range(1, 34), 127, 128]:
        problem = systems.moving_agents(plant, points=4, agents=agents)
        assert problem.nearest(problem.start(np.zeros(problem.nxi))).min() > 1.3 * problem.radius


@each_plant
def test_sensors_read_in_units_of_length(plant):
    for points in (11, 20):
        problem = precise(plant, points=points, agents=4)
        slopes = np.array([1.0, -3.0])[: problem.dimension]
        xi = mesh(*[problem.grid] * problem.dimension) @ slopes
        found = problem.sensors([-0.05, 0.1])(*problem.scenarios(problem.start(3 * xi), xi))[0]
        expected = (problem.homes[:, None] + mesh(*[[-0.05, 0.1]] * problem.dimension)) @ slopes
        np.testing.assert_allclose(found, np.c_[2 * expected, expected], atol=1e-12)


@each_plant
def test_gradients_match_finite_differences(plant):
    problem = precise(plant, points=8, agents=2, horizon=2)
    x, xi = problem.start(np.linspace(0.3, 0.6, problem.nxi)), np.full(problem.nxi, 0.2)
    u = torch.linspace(-0.5, 0.7, problem.nu, dtype=torch.float64)[None].requires_grad_()
    assert torch.autograd.gradcheck(lambda u: problem.cost(rollout(problem, lambda *now: u, x, xi)), u)


@pytest.mark.parametrize(("plant", "points"), [("heat", 1000), ("heat-2d", 48), ("density", 48)])
def test_no_array_grows_with_agents_times_grid(plant, points):
    problem, sizes = systems.moving_agents(plant, points, agents=900), []
    policy, scenario = swarm.Policy(problem, swarm.recipe(problem).new_network()), problem.sample(1)

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and result.shape != (
                points,
                points,
            ):  # The solver's matrices.
                sizes.append(result.numel())
            return result

    with Sizes():
        rollout(problem, policy, *scenario, steps=1)
    assert max(sizes) <= 4 * 32 * 900


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"plant": "wave"}, "plant must be one of"),
        ({"agents": 0}, "agents must be at least 1"),
        ({"agents": 10**9}, "limit is 1,024 agents"),
        ({"plant": "density", "points": 10**6}, "limit is 1,024 points"),
        ({"speed": -1}, "speed must be"),
        ({"effort": float("nan")}, "effort must be"),
        ({"dt": 0}, "dt must be"),
        ({"plant": "density", "points": 96}, "dt must be at most"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        systems.moving_agents(**{"plant": "heat"} | arguments)
