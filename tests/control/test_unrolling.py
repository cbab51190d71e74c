import shutil

import pytest
import torch
from references import linear_quadratic

from l2c_course import dpc
from l2c_course.dpc import _unrolling as unrolling


def assert_same_run_and_gradient(horizon):
    problem = linear_quadratic(
        horizon=horizon,
        stage_cost=lambda x, u, xi: ((x - xi) ** 2).sum(-1) + (u**2).sum(-1),
        distribution=lambda count, rng: (
            rng.normal(size=(count, 2)),
            rng.normal(size=(count, horizon + 1, 1)),
        ),
    ).to(torch.float64)
    policy, scenarios, results = dpc.Policy(problem), problem.sample(5), []
    for closed_loop in (unrolling.unroll, unrolling.unroll_compiled):
        run, logits = closed_loop(policy, *scenarios)
        results.append(
            [*run, logits, *torch.autograd.grad(problem.cost(run).sum(), list(policy.parameters()))]
        )
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("horizon", [1, 7, 12])
def test_the_pieces_join_up(horizon, monkeypatch):
    monkeypatch.setattr(unrolling, "_compiled_piece", lambda: unrolling.unroll)
    assert_same_run_and_gradient(horizon)


@pytest.mark.skipif(not shutil.which("g++"), reason="Compiling is opt-in, and needs a C++ compiler.")
@pytest.mark.skipif(" " in torch.__file__, reason="torch cannot compile from a path with a space.")
def test_compiling_changes_no_result():
    assert_same_run_and_gradient(7)
