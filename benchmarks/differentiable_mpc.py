"""Forward plus backward pass on 128 bounded LQR problems, beside mpc.pytorch and cvxpylayers.

python benchmarks/differentiable_mpc.py [--mpc-python PATH] [--seed 0] [--repeats 3]

The peers are no part of the course. mpc.pytorch forces NumPy 1, so it needs an environment of its own:

    pip install cvxpylayers
    python -m venv mpc-peer && mpc-peer/bin/pip install torch mpc     # --mpc-python mpc-peer/bin/python

As in Frey et al., one random plant with 8 states and 4 inputs meets 128 initial states, over 20 steps. The
gradient is by A, B, b and x0. Accuracy is judged against SciPy's bounded least squares, and finite differences.
"""

import argparse
import contextlib
import importlib.util
import io
import pickle
import subprocess
import sys
import time
from functools import partial

import numpy as np
import torch

BATCH, N, NX, NU = 128, 20, 8, 4
INPUT_TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-3


def draw(seed):
    """The data (A, B, b, x0), a direction in which to check their gradient, and the loss's weights on u."""
    rng = np.random.default_rng(seed)
    shapes = (NX, NX), (NX, NU), (NX,), (BATCH, NX)
    data, direction = ([rng.normal(size=shape) for shape in shapes] for _ in range(2))
    data[0] = np.eye(NX) + 0.2 * data[0]
    return data, direction, rng.normal(size=(BATCH, N, NU))


def reference(A, B, b, x0, bound):
    from scipy.optimize import lsq_linear

    forced, free, rows, offsets = np.zeros((NX, N * NU)), x0, [np.eye(N * NU)], [np.zeros((BATCH, N * NU))]
    for k in range(N):
        forced, free = A @ forced, free @ A.T + b
        forced[:, k * NU : (k + 1) * NU] = B
        rows.append(forced)
        offsets.append(free)
    Q, R = np.linalg.qr(np.vstack(rows))
    solved = [
        lsq_linear(R, -y, (-bound, bound), "bvls", 1e-15, max_iter=999).x for y in np.hstack(offsets) @ Q
    ]
    return np.reshape(solved, (BATCH, N, NU))


def ours_linear(bound):
    from l2c_course.differentiable_mpc import solve_linear

    C = torch.eye(NX + NU, dtype=torch.float64).expand(BATCH, N + 1, -1, -1)

    def layer(A, B, b, x0):
        F, f = torch.cat([A, B], 1).expand(BATCH, N, -1, -1), b.expand(BATCH, N, -1)
        return solve_linear(F, f, C, torch.zeros_like(C[..., 0]), x0, [(-bound, bound)] * NU).u

    return layer


def ours_nonlinear(bound):
    """The general layer, which is not told that the problem is linear, and finds its matrices by autograd."""
    from l2c_course import Problem, differentiable_mpc, uniform

    def layer(A, B, b, x0):
        problem = Problem(
            dynamics=lambda x, u, xi: x @ A.T + u @ B.T + b,
            stage_cost=lambda x, u, xi: (x * x).sum(-1) + (u * u).sum(-1),
            terminal_cost=lambda x, xi: (x * x).sum(-1),
            horizon=N,
            input_bounds=[(-bound, bound)] * NU,
            distribution=uniform([(-1, 1)] * NX),
            dtype=torch.float64,
        )
        return differentiable_mpc.solve(problem, x0).u

    return layer


def cvxpylayers(bound, method):
    import cvxpy as cp
    from cvxpylayers.torch import CvxpyLayer

    A, B, b, x0 = parameters = [cp.Parameter(shape) for shape in [(NX, NX), (NX, NU), NX, NX]]
    x, u = cp.Variable((N + 1, NX)), cp.Variable((N, NU))
    steps = [x[k + 1] == A @ x[k] + B @ u[k] + b for k in range(N)]
    cost = cp.Minimize(cp.sum_squares(x) + cp.sum_squares(u))
    layer = CvxpyLayer(cp.Problem(cost, [x[0] == x0, u <= bound, u >= -bound, *steps]), parameters, [u])
    return lambda *data: layer(*data, solver_args={"solver": method})[0]


def mpc_pytorch(bound):
    from mpc import mpc

    solver = mpc.MPC(
        NX, NU, N + 1, -bound, bound, lqr_iter=20, eps=1e-6, verbose=-1, n_batch=BATCH, exit_unconverged=False
    )
    C = torch.eye(NX + NU, dtype=torch.float64).repeat(N + 1, BATCH, 1, 1)

    def layer(A, B, b, x0):
        dynamics = mpc.LinDx(torch.cat([A, B], 1).repeat(N, BATCH, 1, 1), b.repeat(N, BATCH, 1))
        return solver(x0, mpc.QuadCost(C, torch.zeros_like(C[..., 0])), dynamics)[1][:N].transpose(0, 1)

    return layer


def measure(build, seed, bound, repeats):
    """The least time of a pass, the inputs, and the loss's slope in the checked direction. Set-up is free."""
    data, direction, weights = draw(seed)
    layer, seconds = build(bound), []
    while len(seconds) <= repeats and sum(seconds) < 4:
        leaves = [torch.tensor(part, requires_grad=True) for part in data]
        began = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            u = layer(*leaves)
            (u * torch.tensor(weights)).sum().backward()
        seconds.append(time.perf_counter() - began)
    slope = sum(float((leaf.grad.numpy() * way).sum()) for leaf, way in zip(leaves, direction, strict=True))
    return min(seconds), u.tolist(), slope


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mpc-python", help="the Python of an environment that holds mpc.pytorch")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--as-peer", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        pickle.dump(measure(mpc_pytorch, options.seed, options.as_peer, options.repeats), sys.stdout.buffer)
        return
    data, direction, weights = draw(options.seed)
    layers = {"solve_linear": ours_linear, "solve": ours_nonlinear}
    if importlib.util.find_spec("cvxpylayers"):
        layers |= {f"cvxpylayers {method}": partial(cvxpylayers, method=method) for method in ("auto", "ipm")}
    for bound in (1e4, 1.0):
        results = {
            name: measure(build, options.seed, bound, options.repeats) for name, build in layers.items()
        }
        if options.mpc_python:
            flags = f"--as-peer={bound}", f"--seed={options.seed}", f"--repeats={options.repeats}"
            answer = subprocess.check_output([options.mpc_python, "-W", "ignore", __file__, *flags])
            results["mpc.pytorch"] = pickle.loads(answer)
        below, exact, above = (
            reference(*(part + h * way for part, way in zip(data, direction, strict=True)), bound)
            for h in (-1e-7, 0, 1e-7)
        )
        exact_slope = ((above - below) * weights).sum() / 2e-7
        print(f"\n|u| <= {bound:g}: {np.mean(np.abs(exact) > 0.999999 * bound):.0%} of inputs are at a bound")
        print(f"{'':17}{'ms':>8}{'/ solve_linear':>16}{'/ solve':>9}{'error in u':>12}{'in gradient':>13}")
        for name, (seconds, u, slope) in results.items():
            errors = np.abs(u - exact).max(), abs(slope / exact_slope - 1)
            verdict = "" if errors[0] < INPUT_TOLERANCE and errors[1] < GRADIENT_TOLERANCE else "  inaccurate"
            ratios = f"{seconds / results['solve_linear'][0]:16.1f}{seconds / results['solve'][0]:9.1f}"
            print(f"{name:17}{1e3 * seconds:8.0f}{ratios}{errors[0]:12.1e}{errors[1]:13.1e}{verdict}")
    for missing in {"cvxpylayers ipm", "mpc.pytorch"} - results.keys():
        print(f"{missing} was left out: see --help.")


if __name__ == "__main__":
    main()
