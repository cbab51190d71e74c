"""The bounds' coverage, exactly and by simulation, and certificates on a plant whose chance of success is known."""

import numpy as np
import pytest
import torch
from scipy import stats

from l2c_course import Constraint, Problem, uniform
from l2c_course.guarantees import certify, clopper_pearson, hoeffding


def standing_still(**changes):
    """x stays where it is drawn, in [0, 1], so x ≤ 0.9 holds with probability 0.9."""
    statement = {
        "dynamics": lambda x, u, xi: x + u,
        "stage_cost": lambda x, u, xi: x.sum(-1),
        "horizon": 2,
        "input_bounds": [(-1, 1)],
        "distribution": uniform([(0, 1)]),
        "constraints": [Constraint("ceiling", lambda x, xi: x - 0.9)],
    }
    return Problem(**statement | changes)


def idle(x, xi, k):
    return torch.zeros(len(x), 1)


@pytest.mark.parametrize("bound", [hoeffding, clopper_pearson])
@pytest.mark.parametrize(("runs", "delta"), [(1, 0.3), (20, 0.1), (300, 0.01)])
def test_a_bound_is_wrong_with_probability_at_most_delta(bound, runs, delta):
    counts = np.arange(runs + 1)
    bounds = np.array([bound(count, runs, delta) for count in counts])
    # The chance of error is largest just below each value that the bound can take.
    chances = (bounds - 1e-9).clip(0)[:, None]
    assert (stats.binom.pmf(counts, runs, chances) * (bounds > chances)).sum(1).max() <= delta


def test_bounds_match_their_references():
    assert hoeffding(9900, 10_000, 0.01) == pytest.approx(0.99 - 0.016276, abs=1e-6)
    assert clopper_pearson(300, 300, 0.05) == pytest.approx(0.05 ** (1 / 300))
    for successes in range(51):
        exact = stats.binomtest(successes, 50, alternative="greater").proportion_ci(0.99).low
        assert hoeffding(successes, 50) <= clopper_pearson(successes, 50) == pytest.approx(exact, abs=1e-9)


def test_coverage_of_certificates_by_simulation():
    problem = standing_still()
    wrong = [certify(problem, idle, 100, seed, delta=0.2).bound > 0.9 for seed in range(400)]
    assert 0.05 < np.mean(wrong) <= 0.2


def test_the_event_is_joint():
    certificate = certify(standing_still(), idle, stable=lambda run: run.x[:, -1, 0] > 0.1)
    assert 0.78 < certificate.bound < 0.8  # Each half holds with probability 0.9.
    assert "stable" in repr(certificate)


def test_scenarios_are_fresh_and_all_are_run():
    problem, seen = standing_still(), []

    def spy(x, xi, k):
        seen.append(x)
        return idle(x, xi, k)

    assert certify(problem, spy, 300_001).runs == sum(map(len, seen)) / 2
    assert not torch.allclose(seen[0][:100], problem.sample(100, seed=0).x0)


def test_divergence_and_broken_input_bounds_are_failures():
    assert certify(standing_still(constraints=()), lambda x, xi, k: x - 3, 50).successes == 0
    exploding = standing_still(constraints=(), dynamics=lambda x, u, xi: x * 1e30 + u)
    assert certify(exploding, idle, 50, steps=4).bound == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenarios": 0}, "scenarios"),
        ({"delta": 1.0}, "delta"),
        ({"stable": lambda run: run.x[:, -1, 0]}, "Boolean"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        certify(standing_still(), idle, **arguments)
