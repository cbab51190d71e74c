"""The sparse solver and the projected model, against the dense solver on the same small problems."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rom_reference import graded_quadrature
from scipy import sparse

from l2c_course import load, rom, save, systems
from l2c_course.rom import _problem as problem_module
from l2c_course.rom._arguments import product


def both_ways(build):
    """The same problem for the dense solver, and for the sparse one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(problem_module, "DENSE_LIMIT", 0)
        large = build()
    return build(), large


def assert_bounds_hold(problem, answer, exact):
    times, weights = graded_quadrature(problem.T)
    difference = answer.control(times) - exact.control(times)
    control_error = np.sqrt(weights @ (np.dot(difference, problem.R) * difference).sum(axis=1))
    assert problem.norm(answer.adjoint - exact.adjoint) <= answer.error_bound + exact.error_bound
    assert control_error <= answer.control_bound + exact.control_bound
    assert abs(answer.cost - exact.cost) <= answer.cost_bound + exact.cost_bound


def random_diffusion(seed, n=30):
    """Two materials on a random graph, with a full R, a scaled mass matrix and every part affine."""
    rng = np.random.default_rng(seed)
    factors = [sparse.csr_array(rng.normal(size=(k, n)) * (rng.random((k, n)) < 0.15)) for k in (n, 8, 10)]
    first, second, spread = (factor.T @ factor for factor in factors)
    identity, R = sparse.eye_array(n), rng.normal(size=(2, 2))
    mass, signs = identity + spread / 10, rng.choice([-1, 1], 2)  # A sign may sit in a term or in its θ.
    terms = [-signs[0] * (first + rng.uniform(0.01, 2) * identity), -signs[1] * second]
    return rom.LinearQuadraticProblem(
        A=rom.Affine(terms, lambda mu: signs * mu),
        B=rom.Affine(rng.normal(size=(2, n, 2)), lambda mu: [1, mu[0] - mu[1]]),
        initial=rom.Affine(rng.normal(size=(2, n)), np.sin),
        target=rng.normal(size=n),
        M=10 ** rng.uniform(-2, 2),
        R=R @ R.T + 0.05 * np.eye(2),
        T=10 ** rng.uniform(-2, 0.5),
        bounds=[(0.5, 2), (1, 5)],
        mass=mass,
        weight=rng.uniform(0.1, 5) * mass,
    )


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 10**6), size=st.sampled_from([3, 9, 20, 30]), stretch=st.sampled_from([0.1, 1, 4]))
def test_bounds_hold_for_any_basis_size_inside_and_outside_the_box(seed, size, stretch):
    small, large = both_ways(lambda: random_diffusion(seed))
    mu = stretch * small.sample(1, seed)[0]
    exact, sparse_exact = small.solve(mu), large.solve(mu)
    assert small.norm(sparse_exact.adjoint - exact.adjoint) <= 1e-7 * small.norm(exact.adjoint)
    assert_bounds_hold(small, sparse_exact, exact)
    assert_bounds_hold(small, rom.greedy(large, large.grid(2), 1e-12, max_size=size).solve(mu), exact)


@pytest.mark.parametrize("build", [lambda: systems.heated_plate(20), lambda: systems.boundary_heat(150)])
def test_built_in_systems_are_reduced_to_tolerance(build):
    small, large = both_ways(build)
    model = rom.greedy(large, large.grid(4), 1e-3)
    assert model.converged and model.basis.shape[1] < 80
    assert max(model.solve(mu).error_bound for mu in large.grid(4)) == pytest.approx(model.history[-1])
    assert model.history[-1] <= 1e-3
    gram = model.basis.T @ product(large.weight, model.basis)
    assert gram == pytest.approx(np.eye(len(gram)), abs=1e-12)
    for mu in small.sample(3):
        exact, answer = small.solve(mu), model.solve(mu)
        assert answer.error_bound < 3e-3 and answer.source == "projected"
        assert_bounds_hold(small, answer, exact)
        assert large.solve(mu).adjoint == pytest.approx(exact.adjoint, abs=1e-7)


def test_an_unreachable_tolerance_ends_unconverged():
    large = both_ways(lambda: systems.boundary_heat(40))[1]
    assert not rom.greedy(large, large.grid(2), 1e-20).converged


def test_the_default_tolerance_is_within_reach():
    small, large = both_ways(lambda: systems.heated_plate(20))
    model = rom.greedy(large, large.grid(2))
    assert model.converged
    assert_bounds_hold(small, model.solve([10, 1]), small.solve([10, 1]))


@pytest.mark.parametrize("learned", [False, True])
def test_models_answer_alike_after_saving(learned, tmp_path):
    problem = systems.boundary_heat(20) if learned else systems.heated_plate(50)
    model = rom.greedy(problem, problem.grid(2), 0.05)
    model = rom.learn(model, "vkoga") if learned else model
    save(model, tmp_path / "model.npz")
    before, after = model.solve([2, 1]), load(tmp_path / "model.npz").solve([2, 1])
    assert after.adjoint == pytest.approx(before.adjoint, abs=1e-12)
    assert after.error_bound == pytest.approx(before.error_bound, rel=1e-9)


def test_workers_do_not_change_the_result():
    large = both_ways(lambda: systems.heated_plate(10))[1]
    one, two = (rom.greedy(large, large.grid(3), 1e-2, workers=jobs) for jobs in (1, 2))
    assert np.array_equal(one.basis, two.basis) and np.array_equal(one.history, two.history)


def test_the_plate_converges_at_nearly_second_order(monkeypatch):
    monkeypatch.setattr(problem_module, "DENSE_LIMIT", 0)
    coarse, middle, fine = (systems.heated_plate(cells).solve([2, 5]).cost for cells in (10, 20, 40))
    assert 2.3 < (coarse - middle) / (middle - fine) < 4.5


def test_no_dense_matrix_offline_and_no_long_vector_online():
    tracemalloc.start()
    problem = systems.heated_plate(80)
    model = rom.greedy(problem, problem.grid(2), 0.1)
    offline = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tracemalloc.start()
    answer = model.solve([2, 3])
    assert answer.error_bound < 0.2 and answer.control([0, 0.1]).shape == (2, 2)
    online = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert offline < 8 * problem.n**2 / 4 and online < 8 * 30 * model.basis.shape[1] ** 2
    assert "adjoint" not in vars(answer) and answer.adjoint.shape == (problem.n,)


N = 2001
LAPLACIAN = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(N, N))
LARGE = {"A": LAPLACIAN, "B": np.ones(N), "initial": np.ones(N), "target": np.zeros(N), "M": 1, "R": 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"A": sparse.triu(LAPLACIAN)}, "symmetric"),
        ({"A": LAPLACIAN + sparse.eye_array(N)}, "negative definite"),
        ({"A": 0 * LAPLACIAN}, "negative definite"),
        ({"M": sparse.diags_array(np.arange(1.0 * N))}, "M must"),
        ({"weight": sparse.diags_array(np.arange(1.0, N + 1))}, "multiple of mass"),
        ({"weight": -1}, "weight must be positive"),
        ({"A": lambda mu: mu[0] * LAPLACIAN}, "rom.Affine"),
        ({"A": rom.Affine([2 * LAPLACIAN, -LAPLACIAN], lambda mu: [mu[0], 1])}, "each term"),
        ({"A": rom.Affine([2 * LAPLACIAN, LAPLACIAN], lambda mu: [3, mu[0] - 1.5])}, "coefficient"),
    ],
)
def test_what_the_large_solvers_cannot_certify_is_refused(change, cause):
    with pytest.raises(ValueError, match=f"limit of 2000 states.*{cause}"):
        rom.greedy(rom.LinearQuadraticProblem(**{**LARGE, **change}, T=1, bounds=[(1, 2)]), [1, 2])


def test_degenerate_data_and_parameters():
    zero = {**LARGE, "initial": np.zeros(N), "A": rom.Affine([LAPLACIAN], lambda mu: mu)}
    for B in (np.ones(N), np.zeros(N)):
        problem = rom.LinearQuadraticProblem(**{**zero, "B": B}, T=1, bounds=[(1, 2)])
        model = rom.greedy(problem, [1, 2])
        assert problem.solve(1).cost == model.solve(1).cost == 0 and model.converged
    with pytest.raises(ValueError, match="coefficient of A"):
        model.solve(-1)
    with pytest.raises(TypeError, match="ProjectedModel"):
        rom.learn(model)
