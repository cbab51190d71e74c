"""Moving agents: tracking errors beside the reported ones and the baselines, and transfer to other swarms.

python benchmarks/swarm_moving.py [heat fisher-kpp heat-2d density] [--seeds 1] [--scenarios 400] [--fixed]

An error is the mean of (z - target)² over the domain and the whole run, unless it says "end".
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import torch

from l2c_course import evaluate, rollout, swarm, systems
from l2c_course.problem import random_stream

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lesson_files import definitions

tracking = definitions(
    "12a",
    *("SEED", "REPORTED", "errors", "proportional", "tuned_proportional"),
    *("least_error", "shared_noise", "symmetric_root"),
)
herding = definitions("12b", "proportional", "GAINS_AND_REACHES")
PLANTS, FACTORS, TEST_SEED, FEW = [*tracking.REPORTED, "density"], (0.5, 1, 1.2, 1.5, 2, 4, 8), 100, 24


def baselines(problem):
    laws = {"no control": lambda x, xi, k: x.new_zeros(len(x), problem.nu)}
    if problem.plant == "density":
        trial = problem.sample(12, random_stream(0, "validation"))
        candidates = [herding.proportional(problem, *each) for each in herding.GAINS_AND_REACHES]
        laws["proportional"] = min(candidates, key=lambda law: tracking.errors(problem, law, trial).mean())
    else:
        laws["proportional"] = tracking.tuned_proportional(problem)
    if problem.dimension == 1:
        laws["proportional, spreading"] = tracking.tuned_proportional(problem, spread=True)
    return laws


def print_row(name, problem, law, scenarios, idle_error=None):
    error, report = tracking.errors(problem, law, scenarios), evaluate(problem, law, FEW, TEST_SEED)
    mean, spread = error.mean().item(), error.mean(1).std() / len(error) ** 0.5
    reported = f"{mean / tracking.REPORTED[problem.plant]:.2f}" if problem.plant in tracking.REPORTED else "-"
    print(
        f"{name:34} {mean:.2e} ± {spread:.0e} {error[:, -1].mean():9.1e} {reported:>10}",
        f"{mean / (idle_error or mean):14.3f} {report.cost:7.4f} {report.violation_share:10.0%}",
        flush=True,
    )
    return mean


def print_transfer(policy):
    counts = [round(factor * policy.problem.agents) for factor in FACTORS]
    others = [policy.problem.replace(agents=agents) for agents in counts]
    curves = torch.stack(
        [tracking.errors(each, policy.on(each).act, each.sample(FEW, TEST_SEED)).mean(0) for each in others]
    )
    for name, values in {"error": curves.mean(1), "end": curves[:, -1]}.items():
        ratios = (f"{m}: {ratio:.2f}" for m, ratio in zip(counts, values / values[1], strict=True))
        print(f"  {name:5} / that at {counts[1]} agents:", ", ".join(ratios))
    report = evaluate(others[-1], policy.on(others[-1]), 8, TEST_SEED)
    print(f"  with {counts[-1]} agents, {report.violated.sum()} of 8 runs have a violation")


def print_particulars(policy, scenarios):
    problem = policy.problem
    if problem.plant == "heat":
        print(f"  least error of any controller: {tracking.least_error(problem, scenarios).mean():.2e}")
        for root in (tracking.symmetric_root, np.linalg.cholesky):
            easier = tracking.shared_noise(problem, len(scenarios.x0), TEST_SEED, root)
            print(
                f"  shared noise, {root.__name__}: {tracking.errors(problem, policy.act, easier).mean():.2e}"
            )
    if problem.plant == "density":
        z = problem.field(rollout(problem, policy, *scenarios.select(slice(FEW))).x).double()
        drift = (z.sum(-1) / z[:, :1].sum(-1) - 1).abs().max()
        print(f"  largest relative change of mass {drift:.0e}, lowest density {z.min():.0e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=PLANTS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--scenarios", type=int, default=400)
    parser.add_argument("--fixed", action="store_true", help="also train agents that may not move")
    options = parser.parse_args()
    print(
        "Targets: error / reported ≤ 1; density error / uncontrolled ≤ 0.2; larger swarms ≤ 1.1 of the error."
    )
    print(f"Cost, runs with a violation, and transfer are from {FEW} scenarios.")
    for plant in options.plants:
        problem = systems.moving_agents(plant)
        scenarios, idle_error = problem.sample(options.scenarios, TEST_SEED), None
        print(f"\n{plant:34} {'error':16} {'end':>9} / reported / uncontrolled    cost violations")
        for name, law in baselines(problem).items():
            error = print_row(name, problem, law, scenarios, idle_error)
            idle_error = idle_error or error
        variants = {"learned": {}} | (
            {"learned, effort 1e-4": {"effort": 1e-4}} if plant == "heat-2d" else {}
        )
        for seed in range(options.seeds):
            for name, changes in (
                variants | ({"learned, fixed": {"speed": 0}} if options.fixed else {})
            ).items():
                began = time.process_time()
                policy = swarm.train(problem.replace(**changes), seed, progress=False).on(problem)
                label = f"{name} ({seed}; {time.process_time() - began:.0f} s)"
                print_row(label, problem, policy.act, scenarios, idle_error)
                if name in variants:
                    print_transfer(policy)
                    print_particulars(policy, scenarios)


if __name__ == "__main__":
    main()
