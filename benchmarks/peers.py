"""Two peers on the textbook plants: a plain JAX and Optax loop beside DPC, and do-mpc beside MPC.

    pip install jax optax do-mpc
    python -m benchmarks.peers [jax] [do-mpc]

For JAX, the time runs from the statement to a policy within 1% of the best known cost, compiling included and
testing left out. It gets our features and network, and Adam with clipped gradients. Ours is a whole default training.
For do-mpc, it is the median step of a receding horizon, after the first.
"""

import sys
import warnings
from time import perf_counter
from unittest import mock

import numpy as np

from l2c_course import _symbolic, dpc, maths, mpc

from . import textbook
from .suite import gap
from .textbook import best_known

UNCONSTRAINED = ["levitation", "hot_reactor", "fighter", "quadrotor", "unicycle", "car", "trailer"]
MOST_SECONDS = 20


def in_jax(name):
    """The seconds that it took, and the gap at that time."""
    import jax
    import jax.numpy as jnp
    import optax

    problem = textbook.PLANTS[name]()
    ours, rng, best = dpc.Policy(problem), np.random.default_rng(0), best_known.costs(name).mean()
    centre, spread, clock, low, high = (
        getattr(ours, each).numpy() for each in ("centre", "spread", "clock", "low", "high")
    )
    tests, began = [each.numpy() for each in best_known.scenarios(problem)], perf_counter()

    def cost(layers, x0, xi):
        def step(x, now):
            hidden = jnp.hstack([(jnp.hstack([x, xi]) - centre) / spread, jnp.tile(now, (len(x), 1))])
            for weight, bias in layers[:-1]:
                hidden = jax.nn.gelu(hidden @ weight + bias)
            u = low + (high - low) * jax.nn.sigmoid(0.2 * hidden @ layers[-1][0] + layers[-1][1])
            return problem.dynamics(x, u, xi), problem.stage_cost(x, u, xi)

        last, stages = jax.lax.scan(step, x0, clock)
        return (stages.sum(0) + (problem.terminal_cost(last, xi) if problem.terminal_cost else 0)).mean()

    sizes = [(ours.feature_count, 48), (48, 48), (48, problem.nu)]
    layers = [(jnp.array(rng.uniform(-1, 1, size) / size[0] ** 0.5), jnp.zeros(size[1])) for size in sizes]
    adam = optax.apply_if_finite(optax.chain(optax.clip_by_global_norm(1.0), optax.adam(3e-3)), 10**9)

    @jax.jit
    def update(layers, state, x0, xi):
        change, state = adam.update(jax.grad(cost)(layers, x0, xi), state)
        return optax.apply_updates(layers, change), state

    functions = {each: getattr(jnp, each) for each in ("sin", "cos", "tan", "exp")}
    functions |= {
        "split": lambda x: list(jnp.moveaxis(x, -1, 0)),
        "stack": lambda *parts: jnp.stack(parts, -1),
    }
    state, score, seconds, found = adam.init(layers), jax.jit(cost), 0.0, np.inf
    with mock.patch.multiple(maths, **functions):
        while not found < 0.01 and seconds < MOST_SECONDS:
            for _ in range(25):
                layers, state = update(layers, state, *problem.draw(128, rng))
            jax.block_until_ready(layers)
            seconds += perf_counter() - began
            found, began = float(score(layers, *tests)) / best - 1, perf_counter()
    return seconds, found


def against_jax():
    for name in UNCONSTRAINED:
        began = perf_counter()
        policy = dpc.train(textbook.PLANTS[name](), progress=False)
        seconds, (theirs, found) = perf_counter() - began, in_jax(name)
        print(
            f"{name:12} ours {seconds:.1f} s ({gap(name, policy):+.1%}), JAX {theirs:.1f} s ({found:+.1%})",
            flush=True,
        )


def do_mpc_law(problem, xi):
    import casadi
    import do_mpc

    model = do_mpc.model.Model("discrete")
    x, u = model.set_variable("_x", "x", problem.nx), model.set_variable("_u", "u", problem.nu)

    def symbolic(function, *arguments):
        inputs, outputs = _symbolic.trace(function, [each.shape[0] for each in arguments], 1)
        return casadi.substitute(outputs, inputs, casadi.vertcat(*arguments))

    xi = casadi.SX(casadi.DM(xi))
    model.set_rhs("x", symbolic(problem.dynamics, x, u, xi))
    model.setup()
    x, u, planner = model.x["x"], model.u["u"], do_mpc.controller.MPC(model)
    planner.settings.n_horizon, planner.settings.t_step = problem.horizon, 1
    planner.settings.supress_ipopt_output()
    end = symbolic(problem.terminal_cost, x, xi) if problem.terminal_cost else casadi.SX(0)
    planner.set_objective(mterm=end, lterm=symbolic(problem.stage_cost, x, u, xi))
    planner.set_rterm(u=0)
    planner.bounds["lower", "_u", "u"], planner.bounds["upper", "_u", "u"] = problem.input_bounds.T.copy()
    planner.setup()
    return planner


def median_step(problem, law, x, xi):
    """The median time of a step, and the cost of the run."""
    times, cost = [], 0.0
    for _ in range(problem.horizon):
        began = perf_counter()
        u = np.ravel(law(x))
        times.append(perf_counter() - began)
        cost, x = cost + problem.stage_cost(x, u, xi), problem.dynamics(x, u, xi)
    return np.median(times[1:]), cost


def against_do_mpc():
    for name in UNCONSTRAINED:
        problem = textbook.PLANTS[name]()
        x0, xi = (each[0].double().numpy() for each in problem.sample(1))
        with warnings.catch_warnings(action="ignore"):
            planner, expert = do_mpc_law(problem, xi), mpc.MPC(problem, receding=True)
        planner.x0, planner.u0 = x0, problem.input_bounds.mean(1)
        planner.set_initial_guess()
        theirs = median_step(problem, planner.make_step, x0, xi)
        ours = median_step(problem, lambda x, expert=expert, xi=xi: expert(x, xi), x0, xi)
        print(
            f"{name:12} {theirs[0] / ours[0]:.1f}x do-mpc's speed; costs {ours[1]:.5g} and {theirs[1]:.5g}",
            flush=True,
        )


if __name__ == "__main__":
    for peer in sys.argv[1:] or ["jax", "do-mpc"]:
        {"jax": against_jax, "do-mpc": against_do_mpc}[peer]()
