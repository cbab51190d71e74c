import pytest
import torch
from references import linear_quadratic

from l2c_course import Constraint, compare, evaluate, evaluation, rollout


@pytest.fixture
def drifting():
    return linear_quadratic(
        dynamics=lambda x, u, xi: x + u,
        horizon=2,
        constraints=[Constraint("ceiling", lambda x, xi: x[..., 0] - 1)],
    )


def push(x, xi, k):
    return torch.full((len(x), 1), 0.5)


def test_report_matches_a_calculation_by_hand(drifting):
    report = evaluate(drifting, push, ([[0.0, 0.0], [0.25, 0.0], [-1.0, 0.0], [0.5, 0.0]], None))
    assert report.costs[0] == pytest.approx(0 + 0.25 + 0.5 + 0.25 + 2)
    assert report.violated.tolist() == [False, True, False, True]
    assert (report.violation_share, report.worst_violation) == (0.5, 0.5)
    assert report.seconds_per_action > 0 and report.batched_seconds_per_action > 0
    assert "played through once" in repr(report) and "ceiling: 50.0%" in repr(report)
    assert compare({"push": report}).loc["push", "runs with a violation (%)"] == 50


def test_report_says_when_it_ran_for_a_number_of_steps(drifting):
    assert "7 steps (open-ended running)" in repr(evaluate(drifting, push, 3, steps=7))


def test_inputs_outside_their_bounds_count_as_violations(drifting):
    report = evaluate(drifting, lambda x, xi, k: torch.full((len(x), 1), -6.0), 5)
    assert report.violations["input bounds"].tolist() == [1.0] * 5


def test_result_does_not_depend_on_the_batch_size(drifting, monkeypatch):
    whole = evaluate(drifting, push, 20, seed=4)
    monkeypatch.setattr(evaluation, "_NUMBERS_PER_BATCH", 20)
    parts = evaluate(drifting, push, 20, seed=4)
    assert torch.equal(whole.costs, parts.costs) and torch.equal(whole.violated, parts.violated)


def test_a_faulty_controller_is_named(drifting):
    with pytest.raises(ValueError, match=r"inputs of shape \(3, 1\), found \(3,\)"):
        evaluate(drifting, lambda x, xi, k: x[:, 0], 3)
    with pytest.raises(FloatingPointError, match="step 1 is not finite"):
        rollout(drifting, lambda x, xi, k: torch.nan * x[:, :1], *drifting.sample(3))


def test_swapped_arguments_are_named(drifting):
    with pytest.raises(TypeError, match="must be a control problem"):
        evaluate(lambda x, xi, k: x, drifting)
