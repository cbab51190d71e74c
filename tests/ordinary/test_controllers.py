"""Controllers and trainers that must not report success on the wrong task."""

import math
import os

import numpy as np
import onnxruntime
import pytest
import torch
from ordinary_problems import A, B, Units, cart, cart_optimum, limited_cart
from torch import nn
from torch.overrides import TorchFunctionMode

from l2c_course import (
    Constraint,
    dpc,
    evaluate,
    export,
    load,
    lqr,
    maths,
    mpc,
    operators,
    rollout,
    save,
    systems,
    uniform,
)
from l2c_course.safety import SafetyFilter
from l2c_course.systems.fields import Ring
from l2c_course.systems.nonlinear_plants import REACTOR_INPUT, REACTOR_STATE

FREE = {"low": -math.inf, "high": math.inf}
WITH_REFERENCE = uniform(x0=[(-1, 1), (-1, 1)], xi=[(1, 3)])
LINEAR_QUADRATIC = {
    "a set point": dict(stage_cost=lambda x, u, xi: (x[..., 0] - 2) ** 2 + 0.1 * u[..., 0] ** 2),
    "a reference": dict(
        stage_cost=lambda x, u, xi: (x[..., 0] - xi[..., 0]) ** 2 + 0.1 * u[..., 0] ** 2,
        distribution=WITH_REFERENCE,
    ),
    "a load and a mass in xi": dict(
        dynamics=lambda x, u, xi: x @ A.T + (u / xi - 1) @ B.T, distribution=WITH_REFERENCE
    ),
    "a target that is not at rest": dict(
        stage_cost=lambda x, u, xi: ((x - 1) ** 2).sum(-1) + (u + x).sum(-1) ** 2
    ),
    "a terminal target alone": dict(
        stage_cost=lambda x, u, xi: u[..., 0] ** 2,
        terminal_cost=lambda x, xi: 50 * ((x - xi) ** 2).sum(-1),
        distribution=WITH_REFERENCE,
    ),
}


@pytest.mark.parametrize("changes", LINEAR_QUADRATIC.values(), ids=LINEAR_QUADRATIC)
def test_lqr_is_optimal_for_any_linear_quadratic_problem(changes):
    problem = cart(**FREE, **changes)
    scenarios, expert = problem.sample(5), mpc.MPC(problem)
    best = [expert.plan(*each).cost for each in zip(*scenarios, strict=True)]
    assert np.allclose(evaluate(problem, lqr.LQR(problem), scenarios).costs, best, rtol=1e-4)


def test_a_stationary_lqr_follows_a_changing_reference_on_a_nonlinear_plant_without_offset():
    problem = cart(
        **FREE,
        dynamics=maths.rk4(
            lambda x, u, xi: maths.stack(x[..., 1], u[..., 0] - 5 * maths.sin(x[..., 0])), 0.1
        ),
        stage_cost=lambda x, u, xi: (x[..., 0] - xi[..., 0]) ** 2 + 1e-6 * u[..., 0] ** 2,
        distribution=uniform(x0=[(-1, 1), (0, 0)], xi=[(-1, 1)]),
    )
    references = torch.tensor([1.0, -0.5]).repeat_interleave(100).view(1, -1, 1)
    run = rollout(problem, lqr.LQR(problem, stationary=True), [0, 0], references, steps=200)
    assert np.allclose(run.x[0, [100, 200], 0], [1, -0.5], atol=1e-3)


def test_lqr_finds_the_operating_points_of_the_reactor_and_the_pendulum():
    regulator = lqr.LQR(systems.reactor())
    assert np.allclose(regulator.x, REACTOR_STATE) and np.allclose(regulator.u, REACTOR_INPUT, atol=1e-5)
    hanging = systems.pendulum().replace(distribution=uniform(x0=[(0.5, 2 * math.pi - 0.5), (-1, 1)]))
    assert lqr.LQR(hanging).x[0].cos() == pytest.approx(1)


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        (dict(dynamics=lambda x, u, xi: 1.2 * x + u), dict(stationary=True), "No stabilising gain"),
        (dict(dynamics=lambda x, u, xi: maths.stack(x[..., 0] + u[..., 0], x[..., 1] + 1)), {}, "finds none"),
        (dict(stage_cost=lambda x, u, xi: (x**2).sum(-1) - u[..., 0] ** 2), {}, "curves upward"),
        ({}, dict(x=[1.0, 0.0]), "no equilibrium at which the cost is least"),
    ],
)
def test_lqr_refuses_with_the_cause(changes, arguments, message):
    with pytest.raises(ValueError, match=message):
        lqr.LQR(cart(-1, 1, **changes), **arguments)


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(32), nn.Dropout(0.5)], ids=["batch norm", "dropout"])
def test_a_policy_is_trained_as_it_will_run(layer):
    torch.manual_seed(0)
    problem = cart(-1, 1)
    network = nn.Sequential(
        nn.Linear(4, 32), layer, nn.GELU(), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 1)
    )
    scenarios = problem.sample(100)
    report = evaluate(problem, dpc.train(problem, network=network, progress=False), scenarios)
    assert report.cost < 1.02 * np.mean([cart_optimum(x0, -1, 1) for x0 in scenarios.x0])


def test_a_network_that_mixes_the_batch_is_refused():
    network = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8, track_running_stats=False), nn.Linear(8, 1))
    with pytest.raises(ValueError, match="rest of the batch"):
        dpc.Policy(cart(), network)


def test_a_users_optimiser_keeps_its_settings():
    made = []

    def optimiser(weights, lr):
        groups = [{"params": weights[:1], "lr": 0.0}, {"params": weights[1:]}]
        made.append(torch.optim.Adam(groups, lr=lr, betas=(0.5, 0.6)))
        return made[-1]

    dpc.train(limited_cart(), updates=12, optimiser=optimiser, progress=False)
    assert len(made) > 1
    assert all(
        each.param_groups[0]["lr"] == 0 and each.param_groups[1]["betas"] == (0.5, 0.6) for each in made
    )


def heat_examples(count, seed):
    ring = Ring(32)
    a = torch.tensor(ring.random_fields(count, np.random.default_rng(seed), length_scale=0.2)).float()
    return a, ring.solver(diffusivity=0.01, dt=0.5)(a, 0 * a)


MODELS = {
    "FNO": lambda: operators.FNO(modes=6, width=8, depth=1),
    "DeepONet": lambda: operators.DeepONet(32, Ring(32).y, 1.0, depth=1, waves=6),
    "own": lambda: nn.Sequential(nn.Linear(32, 64), nn.Dropout(0.02), nn.GELU(), nn.Linear(64, 32)),
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_an_operator_learns_alike_in_any_units(build):
    (a, z), (new_a, new_z), errors = heat_examples(300, 0), heat_examples(50, 1), []
    for scale_in, origin, scale_out in [(1, 0, 1), (1e-4, 0, 1e-4), (1e5, 0, 1e-3), (5, 300, 1e4)]:
        torch.manual_seed(0)
        model, fresh = build(), build().eval()
        operators.train(model, origin + scale_in * a, scale_out * z, updates=150, batch=32, progress=False)
        fresh.load_state_dict(model.state_dict())
        assert torch.equal(fresh(new_a), model(new_a)), (
            "Dropout must be off, and the weights must hold the units."
        )
        errors.append(
            operators.relative_error(model(origin + scale_in * new_a), scale_out * new_z).mean().item()
        )
        for each in (model, fresh):  # Further training goes on from there.
            more = operators.train(each, origin + scale_in * a, scale_out * z, updates=1, progress=False)
            assert more.losses[0] < 0.15
    assert max(errors) < min(0.06, 1.5 * min(errors))


def test_a_model_that_cannot_absorb_the_units_says_so():
    a, z = heat_examples(20, 0)
    with pytest.raises(ValueError, match="outputs are of size"):
        operators.train(nn.Sequential(nn.Linear(32, 32), nn.Tanh()), a, 1e4 * z, progress=False)


def test_no_problem_can_be_changed_behind_its_solvers_back():
    heat, tanks, ring = (
        systems.boundary_heat(10),
        systems.two_tank(),
        systems.kuramoto_sivashinsky(25.0, 64, 10),
    )
    for thing, name in [
        (heat, "R"),
        (heat.A, "terms"),
        (tanks, "horizon"),
        (ring, "agents"),
        (mpc.MPC(tanks), "problem"),
    ]:
        with pytest.raises(AttributeError, match="Make another"):
            setattr(thing, name, 1)
    for array in (
        heat.R,
        heat.bounds,
        heat.B.terms[0],
        heat.A.terms[0].data,
        tanks.input_bounds,
        ring.input_bounds,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    assert heat.replace(R=2 * heat.R, M=2.0).solve([1.5, 1]).cost == pytest.approx(
        2 * heat.solve([1.5, 1]).cost
    )


@pytest.mark.parametrize("change", [{"equality": True}, {"price": 2.0}, {"on": "end"}])
def test_load_refuses_a_constraint_of_another_kind(tmp_path, change):
    def problem(**kind):
        return cart(constraints=[Constraint("far", lambda x, xi: x - 100, **kind)])

    save(dpc.Policy(problem()), tmp_path / "policy.npz")
    assert load(tmp_path / "policy.npz", problem=problem()).has_open_side
    with pytest.raises(ValueError, match="constraint 'far'"):
        load(tmp_path / "policy.npz", problem=problem(**change))


@pytest.mark.parametrize("name", ["policy.c", "policy.npz", "policy"])
def test_export_refuses_another_suffix(tmp_path, name):
    with pytest.raises(ValueError, match="suffix"):
        export(dpc.Policy(cart()), tmp_path / name)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("origin", [0, 5e6])
def test_export_keeps_open_bounds_and_far_origins(tmp_path, origin):
    problem = (
        Units(x_origin=np.array([origin, 0]))
        .of(cart())
        .replace(error=lambda x, xi: x - np.array([origin, 0]))
    )
    policy, (x, _) = dpc.train(problem, updates=20, progress=False), problem.sample(50)
    export(policy, tmp_path / "policy.ONNX")
    session = onnxruntime.InferenceSession(tmp_path / "policy.ONNX")
    (u,) = session.run(None, {"x": x.numpy(), "k": np.full(50, 3)})
    assert np.allclose(u, policy(x, k=3), atol=1e-4)


class WithoutDoubles(TorchFunctionMode):
    """Stands in for Apple's GPU: a tensor may become double only straight after it has been brought to the CPU."""

    on_cpu = None

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if function is torch.Tensor.cpu:
            self.on_cpu = result
        elif function in (torch.Tensor.double, torch.Tensor.to) and result.dtype == torch.float64:
            assert arguments[0].dtype == torch.float64 or arguments[0] is self.on_cpu
        return result


def test_no_double_is_made_on_the_problems_device():
    problem = limited_cart()
    with WithoutDoubles():
        policy = dpc.train(problem, updates=6, progress=False)
        reports = [
            evaluate(problem, each, 2) for each in (policy, lqr.LQR(problem), SafetyFilter(problem, policy))
        ]
    assert not reports[-1].violated.any()
