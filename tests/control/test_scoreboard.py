"""The scoreboard's arithmetic, and its use of the layer as a controller."""

import runpy

import torch
from lesson_files import ROOT

from l2c_course import evaluate, mpc, systems

SCOREBOARD = runpy.run_path(str(ROOT / "benchmarks" / "scoreboard.py"))


def test_learning_pays_back_only_if_each_action_is_quicker():
    assert SCOREBOARD["payback"](6.0, 0.001, 0.004) == "2,000"
    assert SCOREBOARD["payback"](6.0, 0.004, 0.004) == "never"


def test_the_layer_controls_as_mpc_does_with_the_true_cost_and_nearly_so_with_a_learned_one():
    problem = systems.pendulum(horizon=8).to(torch.float64)
    gentle = 0.2 * problem.sample(6).x0, None
    expert = evaluate(problem, mpc.MPC(problem), gentle)
    true, learned = SCOREBOARD["Replanning"](problem), SCOREBOARD["differentiable_mpc"](problem, seed=0)
    for controller, tolerance in [(true, 1e-5), (learned, 0.1)]:
        assert torch.allclose(evaluate(problem, controller, gentle).costs, expert.costs, rtol=tolerance)
        assert all(controller.converged)
