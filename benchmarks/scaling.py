"""How time and memory grow when one size grows tenfold, and how long imports take.

    python benchmarks/scaling.py

Each case runs in a new process. Memory is the rise of its peak over the level before the call.
"""

import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from time import perf_counter

import psutil


def train(horizon=30, batch=256):
    from l2c_course import dpc, systems

    problem = systems.two_tank(horizon)
    return lambda: dpc.train(problem, updates=10, batch=batch, progress=False)


def evaluate(scenarios):
    import l2c_course
    from l2c_course import dpc, systems

    policy = dpc.Policy(systems.two_tank())
    return lambda: l2c_course.evaluate(policy.problem, policy, scenarios)


def plan(horizon):
    from l2c_course import mpc, systems

    return lambda: mpc.MPC(systems.two_tank(horizon), starts=1).plan([0.2, 0.6], [0.5])


def plan_for_a_field(points):
    from l2c_course import mpc, systems

    problem = systems.heat(points=points)
    x0, xi = problem.sample(1)
    return lambda: mpc.MPC(problem, starts=1).plan(x0[0], xi[0])


def filtered(horizon, push):
    """With a `push`, the controller drives at the limit, and the filter must step in again and again."""
    from l2c_course import Constraint, Problem, maths, rollout, safety, uniform

    cart = Problem(
        dynamics=lambda x, u, xi: maths.stack(x[..., 0] + 0.1 * x[..., 1], x[..., 1] + 0.1 * u[..., 0]),
        stage_cost=lambda x, u, xi: u[..., 0] ** 2,
        constraints=[Constraint("wall", lambda x, xi: x[..., 0] - 1)],
        horizon=horizon,
        input_bounds=[(-1, 1)],
        distribution=uniform([(-0.5, 0.5), (-0.2, 0.2)]),
    )
    law = safety.SafetyFilter(cart, lambda x, xi, k: push - x[:, :1] - 2 * x[:, 1:])
    return lambda: rollout(cart, law, [0.9, 0.0])


def layer(horizon):
    from l2c_course import differentiable_mpc, systems

    problem = systems.pendulum(horizon)
    return lambda: differentiable_mpc.solve(problem, *problem.sample(8))


def swarm_run(points=1024, agents=400):
    import torch

    from l2c_course import rollout, swarm, systems

    problem = systems.kuramoto_sivashinsky(length=500.0, points=points, agents=agents)
    policy, z = swarm.Policy(problem, swarm.recipe(problem).new_network()), torch.zeros(8, points)
    return lambda: rollout(problem, policy, z + 0.1, z, steps=100)


CASES = [
    ("dpc.train", train, "horizon", 80),
    ("dpc.train", train, "batch", 1000),
    ("evaluate", evaluate, "scenarios", 30_000),
    ("MPC, built and solved", plan, "horizon", 30),
    ("MPC on heat, the same", plan_for_a_field, "points", 64),
    ("filter, idle", partial(filtered, push=0.0), "horizon", 30),
    ("filter, at work", partial(filtered, push=2.0), "horizon", 30),
    ("the MPC layer", layer, "horizon", 20),
    ("swarm rollout", swarm_run, "agents", 400),
    ("swarm rollout", swarm_run, "points", 1024),
]


def measure(prepare, name, size):
    prepare(**{name: size if name == "points" else 2})()  # Loads all that is loaded on first use.
    work, process, finished = prepare(**{name: size}), psutil.Process(), threading.Event()
    levels = [process.memory_info().rss]

    def watch():
        while not finished.wait(0.005):
            levels.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    began = perf_counter()
    try:
        work()
    finally:
        finished.set()
    return perf_counter() - began, (max(levels) - levels[0]) / 1e6


def main():
    for statement in ("import l2c_course", "from l2c_course import rom", "from l2c_course import dpc"):
        code = f"import time; began = time.perf_counter(); {statement}; print(time.perf_counter() - began)"
        print(f"{statement:30} {float(subprocess.check_output([sys.executable, '-c', code])):.3f} s")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for label, prepare, name, size in CASES:
            small, large = (pool.submit(measure, prepare, name, n).result() for n in (size, 10 * size))
            print(
                f"{label:22} {name} {size} to {10 * size}: {small[0]:.2f} to {large[0]:.2f} s "
                f"({large[0] / small[0]:.1f}x), {small[1]:.0f} to {large[1]:.0f} MB"
            )


if __name__ == "__main__":
    main()
