"""The defaults of dpc.train on three new plants, and the exported two-tank policy against a warm MPC solve.

python benchmarks/own_plants.py
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from l2c_course import dpc, evaluate, export, mpc, rollout, systems

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from new_plants import PLANTS


def gaps():
    for plant in PLANTS:
        problem = plant()
        scenarios, expert = problem.sample(100, seed=11), mpc.MPC(problem, starts=1)
        # Without disturbances MPC follows its first plan, so the plan's cost is MPC's.
        optimum = np.mean([expert.plan(*scenario).cost for scenario in zip(*scenarios, strict=True)])
        for seed in range(3):
            policy = dpc.train(problem, seed, progress=False)
            gap = evaluate(problem, policy, scenarios).cost / optimum - 1
            print(
                f"{plant.__name__:16} seed {seed}: {gap:+.2%} against MPC, in {policy.history.seconds:.1f} s"
            )


def exported_action():
    problem = systems.two_tank()
    with TemporaryDirectory() as folder:
        export(dpc.train(problem, progress=False), Path(folder, "tanks.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "tanks.onnx"))
    expert, solves, situations = mpc.MPC(problem), [], []

    def timed(x, xi, k):
        began = perf_counter()
        u = expert(x, xi, k)
        if k:  # The first solve of a run is cold.
            solves.append(perf_counter() - began)
            situations.append({"x": x.numpy(), "xi": xi.numpy(), "k": np.array([k])})
        return u

    for scenario in zip(*problem.sample(30, seed=11), strict=True):
        rollout(problem, timed, *scenario)
    began = perf_counter()
    for inputs in situations * 10:
        session.run(["u"], inputs)
    action, solve = (perf_counter() - began) / (10 * len(situations)), np.mean(solves)
    print(f"ONNX action {1e6 * action:.1f} µs, warm MPC solve {1e3 * solve:.2f} ms: {solve / action:.0f}x")


if __name__ == "__main__":
    gaps()
    exported_action()
