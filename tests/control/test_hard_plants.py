"""The trainer's parts, each on the kind of plant that needs it. benchmarks/suite.py has the full measurements."""

import numpy as np
import pytest
import torch
from references import linear_quadratic

from benchmarks import textbook
from benchmarks.textbook import best_known
from l2c_course import (
    Constraint,
    Problem,
    _scales,
    diagnose,
    dpc,
    evaluate,
    load,
    maths,
    mpc,
    rollout,
    save,
    systems,
    uniform,
)
from l2c_course._symbolic import quickest_step
from l2c_course.dpc._zoom import zoom_in
from l2c_course.safety import SafetyFilter


def gap(name, controller):
    report = evaluate(controller.problem, controller, best_known.scenarios(controller.problem))
    return report.cost / best_known.costs(name).mean() - 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["quadrotor", "levitation"])
def test_unstable_plants_train_with_the_defaults(name):
    assert -1e-3 < gap(name, dpc.train(textbook.PLANTS[name](), seed=11, progress=False)) < 0.03


def test_a_lander_learns_to_fire():
    policy = dpc.train(textbook.PLANTS["lander"](), seed=11, updates=900, batch=128, progress=False)
    assert abs(gap("lander", policy)) < 0.03 and evaluate(policy.problem, policy).violation_share < 0.05


def test_mpc_finds_a_swing_ups_best_plans():
    """From the bottom, the bang-bang law that pumps energy and then catches is a plan that MPC must beat."""
    problem = textbook.PLANTS["swing_up"]()

    def pump_and_catch(x, xi, k):
        angle, rate = torch.atan2(x[:, :1].sin(), x[:, :1].cos()), x[:, 1:]
        lack = 15 * (1 - angle.cos()) - rate**2 / 2
        return torch.where(angle.abs() < 0.5, -12 * angle - 2.5 * rate, 5 * lack * rate).clamp(-2, 2)

    starts = [[3.0, 0.3], [-2.6, 0.1], [1.2, -0.6], [-0.9, 0.2], [2.1, -0.7]], None
    planned, by_hand = (evaluate(problem, law, starts).costs for law in (mpc.MPC(problem), pump_and_catch))
    assert (planned < by_hand).all()


@pytest.mark.parametrize("make", [systems.two_tank, textbook.PLANTS["quadrotor"], systems.reactor])
def test_casadis_step_has_torchs_values_and_gradients(make):
    problem = make().to(torch.float64)
    typical, results = _scales.typical_run(problem), []
    quick = quickest_step(problem, typical, 32)
    assert quick != problem.step
    for step in (problem.step, quick):
        x, u = (part[:32, 0].clone().requires_grad_() for part in typical[:2])
        following = step(x, u, typical.xi[:32, 0])
        results.append([following, *torch.autograd.grad(following.sin().sum(), [x, u])])
    torch.testing.assert_close(*results)


def test_a_model_that_differs_on_symbols_is_stepped_by_torch():
    def rate(x, u, xi):
        return maths.sin(x) + u * (1.0 if isinstance(x, torch.Tensor) else 2.0)

    problem = linear_quadratic(dynamics=maths.rk4(rate, 0.1))
    assert quickest_step(problem, _scales.typical_run(problem), 32) == problem.step


def test_a_few_diverging_runs_are_reported_and_do_not_end_training():
    problem = linear_quadratic(
        dynamics=lambda x, u, xi: 0.5 * x + u + 0 * maths.log(xi),
        distribution=uniform([(-1, 1)] * 2, [(-0.1, 1)]),
    )
    with pytest.warns(UserWarning, match=r"\d% of the validation runs diverge\. The dynamics gave"):
        policy = dpc.train(problem, updates=30, progress=False)
    assert all(weight.isfinite().all() for weight in policy.parameters())


def reach(distance):
    """Five steps of at most 0.2 cover a distance of 1."""
    return Problem(
        dynamics=lambda x, u, xi: x + u,
        stage_cost=lambda x, u, xi: u[..., 0] ** 2,
        constraints=[Constraint("arrive", lambda x, xi: -x, on="end")],
        horizon=5,
        input_bounds=[(-0.2, 0.2)],
        distribution=uniform([(-distance, 0)]),
    )


def test_an_impossible_task_is_told_from_a_poor_policy(tmp_path):
    with pytest.warns(UserWarning, match=r"did not succeed.*'arrive' in \d\d\.\d%.*diagnose"):
        policy = dpc.train(reach(2.0), updates=400, progress=False)
    found = diagnose(reach(2.0), policy, scenarios=10)
    assert found.failure_share == pytest.approx(0.5, abs=0.1) and found.impossible >= 8
    assert "asks too much" in repr(found)
    idle = diagnose(reach(0.9), lambda x, xi, k: 0 * x, scenarios=10)
    assert idle.avoidable == 10 and "need not" in repr(idle) and "too much" not in repr(idle)
    assert diagnose(reach(0.9), lambda x, xi, k: 0 * x + 0.2, scenarios=10).gap > 1
    with pytest.warns(UserWarning, match="did not succeed"):
        save(policy, tmp_path / "poor.npz")
    with pytest.warns(UserWarning, match="did not succeed"):
        assert load(tmp_path / "poor.npz", problem=reach(2.0)).history.trouble == policy.history.trouble


def test_zooming_in_changes_the_features_and_not_the_law():
    policy = dpc.Policy(textbook.PLANTS["satellite"]().to(torch.float64))
    run = rollout(policy.problem, policy, *policy.problem.sample(200))
    x, xi = run.x.flatten(0, 1), run.xi.flatten(0, 1)
    before, narrow = policy(x, xi, 3), policy.features(x, xi, 3)[:, :2].std(0)
    zoom_in(policy, run)
    torch.testing.assert_close(policy(x, xi, 3), before)
    assert (narrow < 0.25).all()
    assert policy.features(x, xi, 3)[:, :2].std(0).tolist() == pytest.approx([0.5, 0.5])


def test_training_says_when_its_work_ran_out_too_early(monkeypatch):
    for name, value in {"FIRST_ROUND": 5, "FINE_PACE": 1, "WORK": 1}.items():
        monkeypatch.setattr(f"l2c_course.dpc._trainer.{name}", value)
    with pytest.warns(UserWarning, match="still falling after 15 updates"):
        dpc.train(textbook.PLANTS["car"](), learning_rate=0.01, progress=False)


def test_a_stationary_policy_also_trains_where_a_slow_state_drifts_to():
    seen = []

    def cost(x, u, xi):
        seen.append(x[..., 1].max().item())
        return (x[..., 0] - 1) ** 2 + 0.01 * u[..., 0] ** 2

    def dynamics(x, u, xi):
        fast, slow = maths.split(x)
        return maths.stack(0.5 * fast + u[..., 0] - slow**2, slow + 0.01 * (1 - slow))

    problem = linear_quadratic(
        dynamics=dynamics, stage_cost=cost, terminal_cost=None, distribution=uniform([(0, 2), (0, 0.3)])
    )
    policy = dpc.train(problem, stationary=True, progress=False)
    assert np.max(seen) > 0.7
    laws = policy, mpc.MPC(problem, receding=True)
    learned, planned = (evaluate(problem, law, 3, steps=200).cost for law in laws)
    assert learned < 1.2 * planned


def test_the_filter_asks_a_safe_controller_about_each_step_only_twice():
    calls, problem = [], reach(0.5).replace(horizon=60)

    def push(x, xi, k):
        calls.append(k)
        return 0 * x + 0.1

    evaluate(problem, SafetyFilter(problem, push), 1)
    assert len(calls) <= 2 * 2 * problem.horizon  # evaluate plays one scenario a second time, for its timing.


def test_the_filter_asks_a_controller_that_pushes_at_a_limit_only_about_the_next_steps():
    calls = []

    def push(x, xi, k):
        calls.append(k)
        return 0 * x + 0.2

    problem = reach(0.5).replace(horizon=100, constraints=[Constraint("wall", lambda x, xi: x - 1)])
    x = rollout(problem, SafetyFilter(problem, push), [0.0]).x
    assert x[0, -1] > 0.99 and x.max() <= 1
    assert len(calls) < 15 * problem.horizon
