"""The greedy basis and the learned coefficient maps."""

from dataclasses import replace

import numpy as np
import pytest
from rom_reference import random_problem

from l2c_course import rom, systems
from l2c_course.rom import _reduced as reduced
from l2c_course.rom import maps

TOLERANCE = 1.005e-5
METHODS = ["dnn", "vkoga", "gpr"]


@pytest.fixture(scope="module")
def model():
    problem = systems.boundary_heat()
    return rom.greedy(problem, problem.grid(8), TOLERANCE)


def assert_orthonormal(model):
    gram = model.basis.T @ np.dot(model.problem.weight, model.basis)
    assert gram == pytest.approx(np.eye(len(gram)), abs=1e-12)


def test_heat_needs_eight_vectors(model):
    assert model.converged and model.basis.shape == (100, 8) and model.coefficients.shape == (64, 8)
    assert_orthonormal(model)
    assert max(model.solve(mu).error_bound for mu in model.parameters) <= TOLERANCE < model.history[-2]


def test_wave_needs_seventeen_vectors_and_kernel_maps_keep_its_certificate():
    problem = systems.damped_wave()
    tolerance = 1e-2 / problem.weight**0.5
    model = rom.greedy(problem, np.linspace(3, 10, 50), tolerance)
    assert model.basis.shape == (200, 17)
    for method in ("gpr", "vkoga"):
        learned = rom.learn(model, method)
        assert np.median([learned.solve(mu).error_bound for mu in problem.sample(7, seed=4)]) < tolerance


@pytest.mark.parametrize(("method", "limit"), [(None, 1e-7), ("dnn", 1e-6), ("vkoga", 1e-6), ("gpr", 2.2e-7)])
def test_mean_error_in_the_papers_norm(model, method, limit):
    problem, solver = model.problem, rom.learn(model, method) if method else model
    errors = []
    for mu in problem.sample(100, seed=7):
        answer = solver.solve(mu)
        errors.append(problem.norm(answer.adjoint - problem.solve(mu).adjoint))
        assert errors[-1] <= answer.error_bound and answer.source == (method or "G-ROM").upper()
    assert np.mean(errors) * problem.weight**0.5 <= limit


def test_a_tolerance_below_round_off_ends_unconverged(model):
    result = rom.greedy(model.problem, model.problem.grid(5), 1e-30)
    assert not result.converged and result.basis.shape[1] <= 25 and result.history[-1] < 1e-9
    assert_orthonormal(result)
    capped = rom.greedy(model.problem, model.parameters, TOLERANCE, max_size=3)
    assert not capped.converged and capped.basis.shape[1] == 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("weights", ["zero", "singular"])
@pytest.mark.parametrize("distinct", [1, 2])
def test_zero_and_repeated_snapshots(weights, distinct, method):
    problem = random_problem(0, "undamped", weights, geometry=True)
    parameters = np.repeat(problem.sample(distinct), 3, axis=0)
    result = rom.greedy(problem, parameters, 1e-7)
    assert result.converged and result.basis.shape[1] == (0 if weights == "zero" else distinct)
    assert_orthonormal(result)
    learned = rom.learn(result, method)
    for mu in (parameters[0], [1.4, 0.6]):
        answer = learned.solve(mu)
        assert problem.norm(answer.adjoint - problem.solve(mu).adjoint) <= answer.error_bound
    assert learned.solve(parameters[0]).adjoint == pytest.approx(
        problem.solve(parameters[0]).adjoint, abs=1e-4
    )


def test_extend_drops_what_is_not_new_and_keeps_what_barely_is():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 30))
    basis = rom.extend(np.empty((30, 0)), np.column_stack([0 * a, a, a, b, a - b, a + 1e-11 * c]), 0.1)
    assert 0.1 * basis.T @ basis == pytest.approx(np.eye(3), abs=1e-14)


def test_workers_and_memory_do_not_change_the_result(model, monkeypatch):
    monkeypatch.setattr(reduced, "KEPT_BYTES", 1e7)
    other = rom.greedy(model.problem, model.parameters, TOLERANCE, workers=2)
    assert np.array_equal(other.basis, model.basis) and np.array_equal(other.coefficients, model.coefficients)


def test_a_tolerance_brings_in_better_solvers(model):
    learned, outside = rom.learn(model, "gpr"), [2.5, 2.5]
    assert learned.solve(outside).source == "GPR"
    for tolerance, source in ((1.0, "GPR"), (1e-3, "G-ROM"), (1e-9, "exact")):
        answer = learned.solve(outside, tolerance)
        assert answer.source == source and answer.error_bound <= tolerance
    with pytest.warns(RuntimeWarning, match="below round-off"):
        assert learned.solve(outside, 1e-18).source == "exact"


@pytest.mark.parametrize("method", METHODS)
def test_a_map_is_plain_arrays_and_follows_its_seed(model, method):
    settings = {"iterations": 20} if method == "dnn" else {}
    first, second = (rom.learn(model, method, seed=3, **settings) for _ in range(2))
    assert all(type(array) is np.ndarray for array in first.map)
    rebuilt = replace(first, map=type(first.map)(*(np.array(array.tolist()) for array in second.map)))
    assert np.array_equal(rebuilt.predict([1.2, 0.7]), first.predict([1.2, 0.7]))


def test_cross_validation_equals_refitting():
    x = np.random.default_rng(0).uniform(-1, 1, (30, 2))
    y, lengths, total = np.sin(3 * x), np.array([0.3, 0.4]), 0.0
    for group in maps.slices(x):
        rest = np.setdiff1d(np.arange(30), group)
        weights = np.linalg.solve(maps.gaussian_kernel(x[rest], x[rest], lengths), y[rest])
        total += np.sum((maps.gaussian_kernel(x[group], x[rest], lengths) @ weights - y[group]) ** 2)
    assert maps.cross_validate(x, y, lengths, maps.slices(x)) == pytest.approx(total**0.5, rel=1e-6)


def test_vkoga_interpolates_at_few_centres():
    x = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    y = np.column_stack([np.sin(2 * x[:, 0]) * x[:, 1], np.exp(x[:, 1])])
    fitted = maps.fit_vkoga(x, y, maps.choose_lengths(x, y), tolerance=1e-3)
    assert len(fitted.centres) < 60 and abs(fitted(x) - y).max() <= 1e-3
    assert np.array_equal(fitted.centres[0], x[np.argmax(np.linalg.norm(y, axis=1))])


def test_bad_requests_are_named(model):
    problem = model.problem
    for name, call in [
        ("parameters", lambda: rom.greedy(problem, [1.0, 1.0])),
        ("parameters", lambda: rom.greedy(problem, np.empty((0, 2)))),
        ("parameters", lambda: rom.greedy(problem, [[1, np.nan]])),
        ("tolerance", lambda: rom.greedy(problem, [[1, 1]], -1)),
        ("problem", lambda: rom.greedy(model, [[1, 1]])),
        ("max_size", lambda: rom.greedy(problem, [[1, 1]], max_size=0.5)),
        ("points", lambda: problem.grid(0)),
        ("grid would hold", lambda: problem.grid(10**6)),
        ("count", lambda: problem.sample(2.5)),
        ("method", lambda: rom.learn(model, "svm")),
        ("model", lambda: rom.learn(problem)),
        ("tolerance", lambda: rom.learn(model, "vkoga").solve([1, 1], np.nan)),
    ]:
        with pytest.raises((ValueError, TypeError), match=name):
            call()
