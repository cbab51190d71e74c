"""One training update on the two tanks: ours, NeuroMANCER's, and JAX's if it is installed.

    python benchmarks/update.py [--horizons 30 300]

All get the tutorial's work: 200 scenarios, two hidden layers of 32, and Adam. Compiling is timed apart.
"""

import argparse
import itertools
from importlib.util import find_spec
from time import perf_counter

import numpy as np
import torch
from two_tanks import tutorial_batches, tutorial_problem

from l2c_course import dpc, systems, training
from l2c_course.policy import mlp

BATCH, UPDATES = 200, 25


def first_and_median(stamps):
    seconds = np.diff(stamps)
    return seconds[0], np.median(seconds[1:])


def ours(horizon):
    stamps = []

    def stamped_adam(weights, lr):
        optimiser = training.adam(weights, lr)
        optimiser.register_step_post_hook(lambda *_: stamps.append(perf_counter()))
        stamps.append(perf_counter())
        return optimiser

    settings = dict(updates=2 * UPDATES, batch=BATCH, learning_rate=0.003, optimiser=stamped_adam)
    dpc.train(systems.two_tank(horizon), network=mlp(7, 2, 32), progress=False, **settings)
    return first_and_median(stamps)


def neuromancer(horizon):
    _, problem = tutorial_problem(horizon)
    optimiser = torch.optim.AdamW(problem.parameters(), lr=0.003)
    batch, stamps = next(iter(tutorial_batches("train", BATCH, horizon))), [perf_counter()]
    for _ in range(UPDATES):
        optimiser.zero_grad()
        problem(batch)["train_loss"].backward()
        torch.nn.utils.clip_grad_norm_(problem.parameters(), 100)
        optimiser.step()
        stamps.append(perf_counter())
    return first_and_median(stamps)


def in_jax(horizon):
    import jax
    import jax.numpy as jnp

    def rate(x, u):
        out = 0.04 * jnp.sqrt(jnp.clip(x, 1e-16, 1))
        second = 0.08 * u[:, 0] * u[:, 1]
        return jnp.stack([0.08 * u[:, 0] - second - out[:, 0], second + out[:, 0] - out[:, 1]], -1)

    def loss(layers, x0, r):
        def step(x, _):
            hidden = jnp.concatenate([x, r, r], -1)
            for weight, bias in layers[:-1]:
                hidden = jax.nn.gelu(hidden @ weight + bias, approximate=False)
            u = jax.nn.sigmoid(hidden @ layers[-1][0] + layers[-1][1])
            k1 = rate(x, u)
            k2 = rate(x + k1 / 2, u)
            k3 = rate(x + k2 / 2, u)
            x = x + (k1 + 2 * k2 + 2 * k3 + rate(x + k3, u)) / 6
            return x, x

        last, x = jax.lax.scan(step, x0, length=horizon)
        limits, band = jax.nn.relu(-x) + jax.nn.relu(x - 1), jax.nn.relu(abs(last - r) - 0.01)
        return 5 * ((x - r) ** 2).mean() + 10 * limits.mean() + 10 * band.mean()

    @jax.jit
    def update(layers, mean, square, x0, r):
        gradient = jax.grad(loss)(layers, x0, r)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = jax.tree.map(lambda s, g: 0.95 * s + 0.05 * g**2, square, gradient)
        return (
            jax.tree.map(lambda w, m, s: w - 0.003 * m / (s**0.5 + 1e-8), layers, mean, square),
            mean,
            square,
        )

    rng = np.random.default_rng(0)
    layers = [(jnp.array(rng.normal(0, 0.1, s)), jnp.zeros(s[1])) for s in itertools.pairwise([4, 32, 32, 2])]
    state, stamps = (layers, *[jax.tree.map(jnp.zeros_like, layers)] * 2), [perf_counter()]
    for _ in range(UPDATES):
        state = jax.block_until_ready(update(*state, rng.random((BATCH, 2)), rng.random((BATCH, 1))))
        stamps.append(perf_counter())
    return first_and_median(stamps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizons", type=int, nargs="+", default=[30, 300])
    for horizon in parser.parse_args().horizons:
        rows = {"NeuroMANCER": neuromancer(horizon), "ours": ours(horizon)}
        if find_spec("jax"):
            rows["JAX"] = in_jax(horizon)
        for name, (first, median) in rows.items():
            ratio = rows["NeuroMANCER"][1] / median
            print(
                f"{horizon:4} steps  {name:15} {1e3 * median:6.1f} ms  {ratio:4.1f}x  first update {first:.1f} s"
            )


if __name__ == "__main__":
    main()
