"""Lesson 10's controllers on heat, Fisher–KPP and Burgers, judged on the solver against each scenario's optimum.

    python benchmarks/pde_control.py [--seeds 2] [--scenarios 500] [--plants heat burgers]

The optimum is the better of two searches: one from zero inputs, and one from the first policy's.
"""

import argparse
import sys
from pathlib import Path
from time import perf_counter

import torch

from l2c_course import dpc, evaluate, rollout, systems

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lesson_files import definitions

lesson = definitions(
    "10",
    "play",
    "best_inputs",
    "record",
    "transitions",
    "Surrogate",
    "learn_surrogate",
    "linear_fit",
    "fitted_lqr",
)
PLANTS = ["heat", "fisher_kpp", "burgers"]


def controllers(name, plant, seed):
    """Each law with the seconds that it took to make, the logs and the surrogate included."""

    def through_surrogate():
        model = lesson.learn_surrogate(
            plant, lesson.record(plant, seed), name == "burgers", seed, progress=False
        )
        return dpc.train(model, seed, progress=False)

    for label, make in {
        "DPC through the solver": lambda: dpc.train(plant, seed, progress=False),
        "DPC through the surrogate": through_surrogate,
        "LQR on a linear fit": lambda: lesson.fitted_lqr(plant, lesson.record(plant, seed)),
    }.items():
        began = perf_counter()
        yield f"{label}, seed {seed}", make(), perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--scenarios", type=int, default=500)
    parser.add_argument("--plants", nargs="+", choices=PLANTS, default=PLANTS)
    options = parser.parse_args()
    for name in options.plants:
        plant = getattr(systems, name)()
        test = plant.sample(options.scenarios, seed=1000)
        laws = [law for seed in range(options.seeds) for law in controllers(name, plant, seed)]
        plans = [
            lesson.best_inputs(plant, *test, start) for start in (None, rollout(plant, laws[0][1], *test).u)
        ]
        costs = torch.stack([plant.cost(lesson.play(plant, plan, *test)) for plan in plans])
        best, began, singles = costs.amin(0).mean().item(), perf_counter(), min(5, options.scenarios)
        for row in range(singles):
            lesson.best_inputs(plant, *test.select([row]))
        planning = (perf_counter() - began) / (singles * plant.horizon)
        print(
            f"{name}: optimum {best:.5f} ({costs[0].mean() / best - 1:+.2%} from zero alone), "
            f"{1e3 * planning:.2f} ms an action"
        )
        for label, law, seconds in laws:
            report = evaluate(plant, law, test)
            print(
                f"  {label:34} {report.cost / best - 1:+7.1%}, made in {seconds:4.1f} s, "
                f"{1e3 * report.seconds_per_action:.3f} ms an action, "
                f"{planning / report.seconds_per_action:.0f}x sooner",
                flush=True,
            )


if __name__ == "__main__":
    main()
