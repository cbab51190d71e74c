"""DPC with its defaults against MPC, on the three plants with hard constraints.

    python benchmarks/constrained.py [--plants obstacle ...] [--seeds 3] [--scenarios 300] [--filtered 1000]

Costs are compared on the scenarios that MPC finds feasible. The model is exact, so MPC's first plan is its
closed loop; its times come from playing 10 scenarios. The obstacle has local optima, so MPC runs there with 9
first guesses too. Violations are counted in 5,000 further scenarios, less those that are infeasible.
"""

import argparse
from time import perf_counter

import numpy as np
import torch

from l2c_course import dpc, evaluate, mpc, systems
from l2c_course.safety import SafetyFilter

TOLERANCE = 1e-3


def planned_costs(problem, scenarios, starts):
    expert = mpc.MPC(problem, starts=starts)
    return np.array([expert.plan(*scenario).cost for scenario in zip(*scenarios, strict=True)])


def feasible_among(problem, expert, policy, scenarios):
    """The policy's report, and which scenarios are feasible. A run that keeps the constraints settles that."""
    report = evaluate(problem, policy, scenarios, tolerance=TOLERANCE)
    feasible = torch.stack(list(report.violations.values())).amax(0) == 0
    if not feasible.all():
        feasible[~feasible] = expert.feasible(*scenarios.select(~feasible))
    return report, feasible


def times(report):
    singly, batched = 1e3 * report.seconds_per_action, 1e3 * report.batched_seconds_per_action
    return f"{singly:.3g} ms an action singly, {batched:.3g} ms in a batch"


def measure(name, options):
    problem = getattr(systems, name)()
    expert, scenarios, many = mpc.MPC(problem), problem.sample(options.scenarios, 1), problem.sample(5000, 2)
    costs = {n: planned_costs(problem, scenarios, n) for n in ((3, 9) if name == "obstacle" else (3,))}
    solved = np.isfinite(costs[3])
    scenarios = scenarios.select(solved)
    print(
        f"{name}: {solved.sum()} of {len(solved)} scenarios feasible, MPC's cost {costs[3][solved].mean():.5g}"
    )
    for seed in range(options.seeds):
        began = perf_counter()
        policy = dpc.train(problem, seed, progress=False)
        seconds, cost = perf_counter() - began, evaluate(problem, policy, scenarios).cost
        report, feasible = feasible_among(problem, expert, policy, many)
        gaps = ", ".join(
            f"{cost / c[solved].mean() - 1:+.2%} on MPC with {n} guesses" for n, c in costs.items()
        )
        share = report.violated[feasible].double().mean()
        print(
            f"  seed {seed}: {gaps}; {share:.2%} of {feasible.sum()} feasible runs violate by over {TOLERANCE:g}; "
            f"{len(policy.history.losses)} updates in {seconds:.0f} s",
            flush=True,
        )
    print(f"  DPC: {times(report)}")
    print(f"  MPC: {times(evaluate(problem, expert, scenarios.select(slice(10))))}")
    chosen, guard = many.select(feasible).select(slice(options.filtered)), SafetyFilter(problem, policy)
    before, after = (evaluate(problem, law, chosen, tolerance=1e-12) for law in (policy, guard))
    print(
        f"  filter, last seed: {before.violated.sum()} of {len(chosen.x0)} runs violate without it, "
        f"{after.violated.sum()} with it; cost {after.cost / before.cost - 1:+.2%}; {times(after)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    plants = ["double_integrator", "obstacle", "pvtol"]
    parser.add_argument("--plants", nargs="+", choices=plants, default=plants)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scenarios", type=int, default=300)
    parser.add_argument("--filtered", type=int, default=1000)
    options = parser.parse_args()
    for name in options.plants:
        measure(name, options)


if __name__ == "__main__":
    main()
