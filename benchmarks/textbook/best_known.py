"""Best known costs: IPOPT from many first guesses, on fixed scenarios. Each plan is simulated again.

    python -m benchmarks.textbook.best_known [PLANT ...]

rewrites those plants' entries in best_known.json, which takes some minutes. An infeasible scenario has null.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch

from l2c_course import mpc, rollout

from . import PLANTS

FILE = Path(__file__).with_suffix(".json")
SCENARIOS, SEED, STARTS = 30, 7, 8


def scenarios(problem):
    return problem.sample(SCENARIOS, SEED)


def costs(name):
    return np.array(json.loads(FILE.read_text())[name], dtype=float)


def best_cost(problem, expert, x0, xi):
    plan = expert.plan(x0, xi)
    if not plan.converged:
        return None
    # An unstable plant would magnify round-off, so each step is checked from the plan's own state.
    x, u = torch.tensor(plan.x), torch.tensor(plan.u)
    following = rollout(problem.to(torch.float64), lambda *_: u, x[:-1], xi, steps=1).x[:, 1]
    assert torch.allclose(following, x[1:], atol=1e-5 * x.abs().max().item())
    return plan.cost


if __name__ == "__main__":
    for name in sys.argv[1:] or PLANTS:
        problem = PLANTS[name]()
        expert = mpc.MPC(problem, starts=STARTS)
        found = [best_cost(problem, expert, *each) for each in zip(*scenarios(problem), strict=True)]
        known = json.loads(FILE.read_text()) if FILE.exists() else {}
        rows = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in (known | {name: found}).items()]
        FILE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
        print(
            f"{name}: {np.nanmean(np.array(found, dtype=float)):.5g}, {found.count(None)} infeasible",
            flush=True,
        )
