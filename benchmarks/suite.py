"""DPC and MPC, with no setting changed, on the textbook plants.

    python -m benchmarks.suite [--plants NAME ...] [--seeds 0 1 2] [--workers 2] [--change FIRST_CLIP=1e9 ...]

Costs are on the 30 scenarios of textbook/best_known.json, and violations on 5,000 others. MPC runs with seed 0.
For an ablation, --change sets a constant of the trainer, such as FIRST_CLIP=1e9, STARTS=2 or MOST_ZOOM=1.
"""

import argparse
import warnings
from time import perf_counter

import numpy as np
from joblib import Parallel, delayed

from l2c_course import dpc, evaluate, mpc
from l2c_course.dpc import _penalty, _trainer, _unrolling, _zoom

from . import textbook
from .textbook import best_known


def gap(name, controller):
    best = best_known.costs(name)
    costs = evaluate(controller.problem, controller, best_known.scenarios(controller.problem)).costs.numpy()
    feasible = np.isfinite(best)
    return (costs[feasible].mean() - best[feasible].mean()) / abs(best[feasible].mean())


def of_dpc(name, seed, changes):
    for constant, value in (change.split("=") for change in changes):
        (module,) = [each for each in (_penalty, _trainer, _unrolling, _zoom) if hasattr(each, constant)]
        setattr(module, constant, type(getattr(module, constant))(value))
    problem, began = textbook.PLANTS[name](), perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            policy = dpc.train(problem, seed, progress=False)
    except FloatingPointError as error:
        return f"{name:12} seed {seed}: {error}"
    seconds, history = perf_counter() - began, policy.history
    violating = evaluate(problem, policy, 5000, seed=1).violation_share
    return (
        f"{name:12} seed {seed}: {gap(name, policy):+.2%}, {violating:.2%} violate, "
        f"{len(history.losses)} updates in {seconds:.0f} s. {history.trouble}"
    )


def of_mpc(name):
    return f"{name:12} MPC:    {gap(name, mpc.MPC(textbook.PLANTS[name]())):+.3%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--plants", nargs="+", choices=textbook.PLANTS, default=list(textbook.PLANTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--change", nargs="+", default=[])
    options = parser.parse_args()
    jobs = (
        [] if options.change or 0 not in options.seeds else [delayed(of_mpc)(name) for name in options.plants]
    )
    jobs += [delayed(of_dpc)(name, seed, options.change) for seed in options.seeds for name in options.plants]
    for line in Parallel(options.workers, return_as="generator")(jobs):
        print(line, flush=True)


if __name__ == "__main__":
    main()
