"""The methods of Part I on the same plants, as the Markdown table of book/scoreboard.md.

python benchmarks/scoreboard.py [--seeds 3] [--scenarios 100] [--plants two-tanks pendulum reactor]

Every method meets the same test scenarios. A seed changes a learned method's data and first weights.
"""

import argparse
import dataclasses
import statistics
import sys
from pathlib import Path
from time import perf_counter

import torch

from l2c_course import dpc, evaluate, imitation, lqr, mpc, rollout, systems, training, uniform
from l2c_course._scales import share_input_range
from l2c_course.differentiable_mpc import solve
from l2c_course.problem import random_stream
from l2c_course.systems.nonlinear_plants import REACTOR_INPUT, REACTOR_STATE

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lesson_files import definitions

COLUMNS = "method", "cost", "above MPC", "violating runs", "worst violation", "ms per action", "batched"
COLUMNS += "offline s", "pays back after"


def tuned_proportional(problem):
    law = definitions("02", "proportional").proportional
    tuning = problem.sample(1000, random_stream(0, "validation"))
    return min(map(law, [0.03, 0.1, 0.3, 1.0]), key=lambda each: evaluate(problem, each, tuning).cost)


def plants():
    """Each problem, with the name and the maker of its simple controller."""
    # Lesson 06's operating range. From the corners of the whole box, no controller keeps the limits.
    reactor = dataclasses.replace(systems.reactor(), distribution=uniform([(0.07, 0.4), (0.58, 0.74)]))
    return {
        "two-tanks": (systems.two_tank(), "proportional", tuned_proportional),
        "pendulum": (systems.pendulum(), "LQR", lqr.LQR),
        "reactor": (reactor, "LQR", lambda problem: lqr.LQR(problem, REACTOR_STATE, REACTOR_INPUT)),
    }


def approximate_mpc(problem, seed):
    """Clone 150 whole plans. Then one round of DAgger, with whole plans from 150 of the clone's own states."""
    rng, settings = random_stream(seed, "training"), {"whole_plans": True, "starts": 1, "progress": False}
    labels = imitation.label(problem, *problem.sample(150, rng), **settings)
    first = imitation.clone(problem, labels, seed, progress=False)
    run, rows, k = (
        rollout(problem, first, *problem.sample(150, rng)),
        range(150),
        rng.integers(problem.horizon, size=150),
    )
    labels += imitation.label(problem, run.x[rows, k], run.xi[rows, k], k, **settings)
    return imitation.clone(problem, labels, seed, updates=1000, progress=False)


class Replanning:
    """The layer as a controller. It plans to the end of the horizon, starting from its last plans."""

    def __init__(self, problem):
        self.problem, self.last, self.converged = problem, None, []

    def __call__(self, x, xi, k):
        rest = self.problem.replace(horizon=self.problem.horizon - k)
        share_input_range(self.problem, rest)
        plans = solve(rest, x, xi, guess=self.last[:, 1:] if k else None)
        self.last = plans.u
        self.converged += plans.converged.tolist()
        return plans.u[:, 0]


def differentiable_mpc(problem, seed):
    """Learn a weighted sum of squares, in place of the cost and the state constraints, from 20 of MPC's plans."""
    exact = problem.to(torch.float64)
    shown = imitation.label(
        exact, *exact.sample(20, random_stream(seed, "training")), whole_plans=True, starts=1, progress=False
    )
    x, xi, u = (part.unflatten(0, (-1, problem.horizon)) for part in (shown.x, shown.xi, shown.u))
    error = problem.error or (lambda x, xi: problem.observe(x, xi) - problem.observe(0 * x, xi))
    sizes = error(shown.x, shown.xi).square().mean(0)
    low, high = torch.tensor(problem.input_bounds).T
    firsts = {"stage": 0 * sizes, "terminal": 0 * sizes, "input": 0 * low - 3, "rest": 0 * low}
    learned = torch.nn.ParameterDict(firsts)

    def distance(x, xi, name):
        return (learned[name].exp() / sizes * error(x, xi).square()).sum(-1)

    def stage_cost(x, u, xi):
        effort = ((2 * u - low - high) / (high - low) - learned["rest"] / 4).square()
        return distance(x, xi, "stage") + (learned["input"].exp() * effort).sum(-1)

    model = dataclasses.replace(
        exact, stage_cost=stage_cost, terminal_cost=lambda x, xi: distance(x, xi, "terminal"), constraints=()
    )
    guess = u

    def loss():
        nonlocal guess
        plans = solve(model, x[:, 0], xi[:, 0], guess=guess, iterations=10)
        guess = plans.u.detach()
        misses = (plans.x[:, :-1] - x) / shown.x.std(0), (plans.u - u) / (high - low)
        return sum(miss.square().mean() for miss in misses)

    training.fit(learned, loss, updates=30, learning_rate=0.4, progress=False)
    return Replanning(model)


LEARNED = {
    "approximate MPC": approximate_mpc,
    "differentiable MPC": differentiable_mpc,
    "DPC": lambda problem, seed: dpc.train(problem, seed, progress=False),
}


def payback(offline_seconds, seconds_per_action, expert_seconds_per_action):
    """The number of actions after which the time that was saved equals the time that was spent offline."""
    saved = expert_seconds_per_action - seconds_per_action
    return f"{float(f'{offline_seconds / saved:.2g}'):,.0f}" if saved > 0 else "never"


def row(name, reports, expert, offline_seconds=None):
    """Means over the seeds, the range of the gap to MPC, and the worst violation of any seed."""

    def mean(attribute):
        return statistics.mean(getattr(report, attribute) for report in reports)

    gaps = [100 * (report.cost / expert.cost - 1) for report in reports]
    spread = f" ({min(gaps):.2f} to {max(gaps):.2f})" if len(gaps) > 1 else ""
    singly = mean("seconds_per_action")
    cells = [name, f"{mean('cost'):.4g}", f"{statistics.mean(gaps):.2f}%{spread}"]
    cells += [f"{mean('violation_share'):.0%}", f"{max(report.worst_violation for report in reports):.2g}"]
    cells += [f"{float(f'{1e3 * each:.2g}'):g}" for each in (singly, mean("batched_seconds_per_action"))]
    if offline_seconds is None:
        return [*cells, "", ""]
    return [*cells, f"{offline_seconds:.1f}", payback(offline_seconds, singly, expert.seconds_per_action)]


def show(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scenarios", type=int, default=100)
    parser.add_argument("--plants", nargs="+", choices=list(plants()), default=list(plants()))
    options, converged = parser.parse_args(), []
    if min(options.seeds, options.scenarios) < 1:
        parser.error("--seeds and --scenarios must be at least 1")
    dpc.train(systems.pendulum(), updates=2, progress=False)  # No method should pay for torch's first use.
    show(["plant", *COLUMNS])
    show(["---"] * 2 + ["--:"] * (len(COLUMNS) - 1))
    for plant in options.plants:
        problem, simple_name, simple = plants()[plant]
        test = problem.sample(options.scenarios, seed=0)
        expert = evaluate(problem, mpc.MPC(problem), test)
        show([f"**{plant.replace('-', ' ')}**", *row("MPC", [expert], expert)])
        show(["", *row(simple_name, [evaluate(problem, simple(problem), test)], expert)])
        for name, learn in LEARNED.items():
            reports, seconds = [], []
            for seed in range(options.seeds):
                began = perf_counter()
                controller = learn(problem, seed)
                seconds.append(perf_counter() - began)
                reports.append(evaluate(problem, controller, test))
                converged += controller.converged if isinstance(controller, Replanning) else []
            show(["", *row(name, reports, expert, statistics.mean(seconds))])
    print(
        f"\nScenarios: {options.scenarios}. Seeds: {options.seeds}. Threads: {torch.get_num_threads()}. "
        f"Solves of the layer in these runs: {len(converged):,}, of which {converged.count(False):,} did not converge."
    )


if __name__ == "__main__":
    main()
