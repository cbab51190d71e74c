"""The heated plate: a certified answer at 1e-3 relative error against the sparse exact solver.

python benchmarks/reduced_large.py [--cells 50 100 200] [--samples 3]
"""

import argparse
import timeit

import numpy as np
import pandas as pd

from l2c_course import rom, systems
from l2c_course.rom._sparse import solve_sparse

TOLERANCE = 2.8e-4  # The adjoint's norm is above 0.3 throughout the box.
LEGEND = """A timed job is one answer with its control at 100 times. Only the reduced one includes its bounds.
rel. bound: the largest certified relative error at 300 new parameters. bound/error and times: medians.
x stopped: the speed-up over the sparse solver stopped at its first check, with no guarantee of accuracy."""


def fastest(job, repeat):
    return min(timeit.repeat(job, number=1, repeat=repeat, timer=timeit.default_timer))


def compare(model, mu):
    problem, times = model.problem, np.linspace(0, model.problem.T, 100)
    answer, truth = model.solve(mu), problem.solve(mu)
    return (
        answer.error_bound / problem.norm(answer.adjoint - truth.adjoint),
        fastest(lambda: problem.solve(mu).control(times), 2),
        fastest(lambda: solve_sparse(problem, mu, accuracy=1e-2).control(times), 1),
        fastest(lambda: model.solve(mu).control(times), 50),
    )


def measure(cells, samples):
    problem = systems.heated_plate(cells)
    began = timeit.default_timer()
    model = rom.greedy(problem, problem.grid(7), TOLERANCE)
    offline = timeit.default_timer() - began
    answers = map(model.solve, problem.sample(300, seed=1))
    relative = max(a.error_bound / (problem.norm(a.adjoint) - a.error_bound) for a in answers)
    rows = [compare(model, mu) for mu in problem.sample(samples, seed=2)]
    sharpness, exact, stopped, online = np.median(rows, axis=0)
    return {
        "n": f"{problem.n:,}",
        "size": model.basis.shape[1],
        "rel. bound": f"{relative:.1e}",
        "bound/error": round(sharpness),
        "offline s": round(offline, 1),
        "exact ms": round(1e3 * exact),
        "online ms": round(1e3 * online, 2),
        "speed-up": round(exact / online),
        "x stopped": round(stopped / online),
        "break-even": int(np.ceil(offline / (exact - online))),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[50, 100, 200], help="50 to 500, in tens")
    parser.add_argument("--samples", type=int, default=3, help="parameters at which both solvers are timed")
    options = parser.parse_args()
    print(LEGEND, flush=True)
    print(pd.DataFrame([measure(cells, options.samples) for cells in options.cells]).to_string(index=False))
