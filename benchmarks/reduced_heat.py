"""The boundary-controlled heat equation: the paper's table, and speed against both exact solvers.

python benchmarks/reduced_heat.py [--seeds 5] [--n 1000]
"""

import argparse
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from l2c_course import rom, systems

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lesson_files import definitions

PUBLISHED = {"G-ROM": 5.3e-8, "dnn": 5.8e-6, "vkoga": 1.8e-5, "gpr": 2.2e-6}
TOLERANCE = 1.005e-5


def fastest(job, repeat):
    return min(timeit.repeat(job, number=1, repeat=repeat))


def accuracy(model, seeds):
    problem = model.problem
    print(f"Mean adjoint error in the paper's norm, 100 parameters for each of {seeds} seeds")
    print(f"{'':8}{'published':>11}{'best seed':>11}{'worst seed':>12}{'least bound/error':>19}")
    for method, published in PUBLISHED.items():
        means, ratios = [], []
        for seed in range(seeds):
            solver = model if method == "G-ROM" else rom.learn(model, method, seed=seed)
            pairs = [(solver.solve(mu), problem.solve(mu)) for mu in problem.sample(100, seed)]
            errors = np.array([problem.norm(ours.adjoint - exact.adjoint) for ours, exact in pairs])
            means.append(errors.mean() * problem.weight**0.5)
            ratios.append(min([ours.error_bound for ours, _ in pairs] / errors))
        print(f"{method:8}{published:11.1e}{min(means):11.1e}{max(means):12.1e}{min(ratios):19.2f}")


def speed(model):
    problem, times = model.problem, np.linspace(0, model.problem.T, 3001)
    points = problem.sample(3, seed=100)

    def seconds(solver):
        return np.mean([fastest(lambda mu=mu: solver.solve(mu).control(times), 100) for mu in points])

    stepping = np.nan
    if problem.n == 100:
        lesson = definitions("15", "crank_nicolson", "step_through", "solve_by_time_stepping")
        stepping = np.mean([fastest(partial(lesson.solve_by_time_stepping, problem, mu), 1) for mu in points])
        print(f"\nConjugate gradients over Crank–Nicolson runs: {stepping:.2f} s")
    direct = seconds(problem)
    print("Adjoint, certificate and control on 3,001 times")
    print(f"{'':8}{'ms':>8}{'× time stepping':>18}{'× direct':>10}")
    learned = {method: rom.learn(model, method) for method in ("dnn", "vkoga", "gpr")}
    for name, solver in {"exact": problem, "G-ROM": model, **learned}.items():
        taken = direct if solver is problem else seconds(solver)
        print(f"{name:8}{1e3 * taken:8.2f}{stepping / taken:18,.0f}{direct / taken:10.2f}")

    def offline():
        return rom.learn(rom.greedy(systems.boundary_heat(problem.n), model.parameters, TOLERANCE), "gpr")

    taken = fastest(offline, 2)
    print(
        f"Offline phase with GPR, imports aside: {taken:.2f} s, {taken / stepping:.3f} time-stepping solves"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--n", type=int, default=100, help="time stepping is timed for 100 only")
    options = parser.parse_args()
    heat = systems.boundary_heat(options.n)
    reduced = rom.greedy(heat, heat.grid(8), TOLERANCE)
    print(reduced)
    accuracy(reduced, options.seeds)
    speed(reduced)
