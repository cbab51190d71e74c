# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 17 · Where learning to control breaks
#
# Most of this course rests on one move: simulate, differentiate, step. Autograd always returns the exact derivative
# of the program that we wrote. **When is that derivative of no use, and what can be done then?**
#
# Drgoňa's tutorial ends with four open challenges. One of them, adapting online, was lesson 08. The others are ill-conditioned gradients,
# stiff and hybrid systems, and hyperbolic PDEs. We meet each on the smallest plant that shows it: first the failure, then its cause, a remedy, and what the remedy
# leaves unsolved. After this lesson you will be able to
#
# - predict from a plant's Lyapunov exponent how long a horizon can be differentiated, and train beyond it;
# - choose an integrator for a stiff plant, and test its gradient as well as its states;
# - train a policy for an on/off actuator, and measure it against the true optimum;
# - recognise what a finite wave speed and a shock do to a gradient.
#
# You need DPC from lesson 02 and the costate recursion from lesson 03. The last part is easier after lesson 10.
# Each of the four parts can be read by itself, and keeps the letters of its own field: $\lambda$, $z$ and $h$ change their meaning between parts.

# %% tags=["set-up", "remove-cell"]
# Set-up: this installs the course on Colab, and does nothing where it is installed.
import importlib.util
import subprocess
import sys

REPOSITORY = ""
if not importlib.util.find_spec("l2c_course"):
    if not REPOSITORY:
        raise RuntimeError("Put the course's git URL in REPOSITORY, or use course.py.")
    print("Fetching the course.", flush=True)
    command = [sys.executable, "-m", "pip", "install", "--no-deps"]
    command += [f"git+{REPOSITORY}", "lazy-loader"]
    pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise RuntimeError(pip.stderr)
    importlib.invalidate_caches()
importlib.import_module("l2c_course.installing").complete()

# %%
import dataclasses
import itertools
import math
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.linalg import expm
from torch.nn.functional import grid_sample, pad

import l2c_course
from l2c_course import dpc, maths, mpc, plotting, threads, training
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.policy import mlp
from l2c_course.progress import progress_bar

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# All four parts use one closed loop. It is that of lesson 02 with one addition: the state passes through `carry`
# before each step. A `carry` never changes the state's value, but it may change the gradient that flows back.


# %%
def unroll(step, law, x, steps, carry=lambda x, k: x):
    states = [x]
    for k in range(steps):
        x = carry(x, k)
        x = step(x, law(x, k))
        states.append(x)
    return torch.stack(states, dim=-2)  # (..., time, state)


def random_box(count, low, high, rng):
    return torch.tensor(rng.uniform(low, high, (count, len(low))))


test_rng = np.random.default_rng([SEED, 0])  # Training draws from other streams.

# %% [markdown]
# ## 1. Gradients that explode
#
# A rotor is kicked once in each step, with a strength that depends on its angle $\theta$. Friction halves its
# momentum $p$ between kicks, and we may add a push $|u| \le 3$:
#
# $$
# p_{k+1} = \tfrac12 p_k + 6 \sin\theta_k + u_k, \qquad \theta_{k+1} = \theta_k + p_{k+1}.
# $$
#
# Left alone, it tumbles chaotically. We want it at rest at $\theta = 0$, and charge $1 - \cos\theta + 0.1\,p^2$ for each state that it reaches.


# %%
def rotor(x, u):
    angle, momentum = x.unbind(-1)
    momentum = 0.5 * momentum + 6 * angle.sin() + u
    return torch.stack([angle + momentum, momentum], -1)


def rotor_cost(x):
    return 1 - x[..., 0].cos() + 0.1 * x[..., 1] ** 2


rotor_starts = partial(random_box, low=[-math.pi, -2], high=[math.pi, 2])
rotor_test = rotor_starts(1000, rng=test_rng)

# %% [markdown]
# ### The failure, and its cause
#
# In lesson 03 the costate ran backwards through the closed loop's Jacobians $M_k = \partial x_{k+1} / \partial x_k$. So the cost of
# step $N$ reaches the first input through the product $M_{N-1} \cdots M_1$. Such a product grows like $e^{\lambda N}$, where $\lambda$ is the largest
# *Lyapunov exponent*: the mean rate at which neighbouring runs part. In a stable loop $\lambda < 0$, and distant
# steps fade. In an unstable or chaotic one, they drown all others.
#
# We measure $\lambda$ without autograd, by following a neighbour of each run and pulling it back after each step.


# %%
def lyapunov_exponent(step, x, steps=200, distance=1e-7):
    offset, growths = torch.full_like(x, distance / math.sqrt(x.shape[-1])), []
    for _ in range(steps):
        x, neighbour = step(x, 0), step(x + offset, 0)
        growths.append((neighbour - x).norm(dim=-1, keepdim=True) / distance)
        offset = (neighbour - x) / growths[-1]
    return torch.stack(growths).log().mean().item()


exponent = lyapunov_exponent(rotor, rotor_test)
horizons, sizes = np.arange(4, 41, 4), []
for horizon in horizons:
    first = torch.zeros(len(rotor_test), requires_grad=True, dtype=torch.float64)
    states = unroll(
        rotor, lambda x, k, first=first: first * (k == 0), rotor_test, horizon
    )
    sizes.append(
        torch.autograd.grad(rotor_cost(states[:, 1:]).sum(), first)[0].abs().numpy()
    )

# %%
low, median, high = np.quantile(sizes, [0.05, 0.5, 0.95], axis=1)
fig, ax = plt.subplots()
ax.fill_between(
    horizons,
    low,
    high,
    color=COLOURS["DPC variant"],
    alpha=0.3,
    label="90% of the starts",
)
ax.semilogy(horizons, median, "o", color=COLOURS["DPC"], label="median")
line = median[0] * np.exp(exponent * (horizons - horizons[0]))
ax.semilogy(
    horizons,
    line,
    ":",
    color=COLOURS["reference"],
    label=rf"$e^{{\lambda N}}$, $\lambda$ = {exponent:.2f}",
)
ax.set(xlabel="horizon $N$", ylabel=r"$|\partial J / \partial u_0|$")
ax.legend()
plt.show()
assert (
    abs(np.polyfit(horizons, np.log(median), 1)[0] / exponent - 1) < 0.2
    and median[-1] > 1e15
)

# %% [markdown]
# The gradient grows at the predicted rate, to over $10^{15}$ at 40 steps, though a step costs only a few units. The band
# matters as much as the line: it spans orders of magnitude, so the mean over a batch is in effect the gradient of its one wildest run.
#
# A bounded function with a huge slope must oscillate. We can see this for a law with a single weight,
# $u = \operatorname{clip}(-g \sin\theta - p/2)$, on a fixed batch of 32 starts.


# %%
def draw_landscape(ax, horizon):
    gains = torch.linspace(0, 1.5, 400, dtype=torch.float64)[:, None]

    def law(x, k):
        return (-gains * x[..., 0].sin() - x[..., 1] / 2).clamp(-3, 3)

    states = unroll(rotor, law, rotor_test[:32].expand(400, -1, -1), horizon)
    ax.plot(
        gains, rotor_cost(states[..., 1:, :]).mean((1, 2)), color=COLOURS["DPC"], lw=1
    )
    ax.set(xlabel="gain $g$", ylabel="mean cost of a step", title=f"horizon {horizon}")


fig, axes = plt.subplots(1, 3, figsize=(9, 2.6))
for ax, horizon in zip(axes, [2, 5, 40], strict=True):
    draw_landscape(ax, horizon)
plt.show()

# %% [markdown]
# With two steps, the slope leads downhill. With 40 there is still a trend, but the slope at a point says nothing about it.
# The gradient is not *wrong*: it describes a neighbourhood of width about $e^{-\lambda N}$, and no optimiser takes steps so small.
# Find the horizon at which you would stop trusting it, and compare that with $1/\lambda$.


# %% tags=["remove-output"]
def explore_horizon(horizon=4):
    draw_landscape(plt.subplots()[1], horizon)
    plt.show()


plotting.explore(explore_horizon, horizon=(1, 40))

# %% [markdown]
# ### Remedies
#
# - **Clip the gradient** of the weights to a fixed length. This is the usual first aid.
# - **Clip the costate** of each run at each step, so that no run and no distant step can dominate.
# - **Truncate**: simulate all 40 steps, but cut the gradient after each few. No product is then longer than that window.
#
# The last two are a `carry`.


# %%
def truncated(window):
    return lambda x, k: x.detach() if k % window == 0 else x


def clipped_costate(x, k, limit=2.0):
    if x.requires_grad:
        x.register_hook(
            lambda costate: (
                costate / (costate.norm(dim=-1, keepdim=True) / limit).clamp_min(1)
            )
        )
    return x


def rotor_policy(network):
    def law(x, k):
        angle, momentum = x.unbind(-1)
        return (
            3
            * network(torch.stack([angle.cos(), angle.sin(), momentum / 2], -1))[
                ..., 0
            ].tanh()
        )

    return law


@torch.no_grad()
def rotor_score(law):
    return rotor_cost(unroll(rotor, law, rotor_test, 40)[:, 1:]).mean().item()


# %% [markdown]
# The course's trainer always clips, so we write the loop out. It also takes a rule for the next horizon, which we need shortly.


# %%
def train_rotor(
    carry=lambda x, k: x,
    clip=1.0,
    horizon=40,
    next_horizon=None,
    seed=SEED,
    updates=120,
):
    rng, norms = np.random.default_rng([seed, 1]), []
    with training.seeded(seed):
        network = mlp(3, 1, width=32).double()
    law, optimiser = rotor_policy(network), torch.optim.Adam(network.parameters())
    for update in progress_bar(range(updates)):
        costs = rotor_cost(
            unroll(rotor, law, rotor_starts(128, rng=rng), horizon, carry)[:, 1:]
        )
        optimiser.zero_grad()
        costs.sum().backward()
        norms.append(
            torch.nn.utils.clip_grad_norm_(network.parameters(), clip * costs.numel())
            / costs.numel()
        )
        optimiser.param_groups[0]["lr"] = 0.02 * (1 - update / updates)
        optimiser.step()
        horizon = next_horizon(horizon, norms[-1]) if next_horizon else horizon
    return {
        "cost": rotor_score(law),
        "median gradient": np.median(norms),
        "last horizon": horizon,
    }


# %% [markdown]
# With only two states, we can afford a baseline that needs no gradient at all: dynamic programming on a grid (lesson 01 gave Bellman's
# principle). It tries 41 pushes at each point, and looks 11 steps ahead.


# %%
def dynamic_programming(points=128, sweeps=10):
    pushes, scale = (
        torch.linspace(-3, 3, 41).double(),
        torch.tensor([math.pi, 18]).double(),
    )
    axis, value = (
        torch.linspace(-1, 1, points).double(),
        torch.zeros(1, 1, points, points).double(),
    )

    def cost_to_go(x):
        after = rotor(x[:, None].expand(-1, len(pushes), -1), pushes)
        after[..., 0] = (after[..., 0] + math.pi) % (2 * math.pi) - math.pi
        return (
            rotor_cost(after)
            + grid_sample(value.mT, after[None] / scale, align_corners=True)[0, 0]
        )

    for _ in range(sweeps):
        value = (
            cost_to_go(scale * torch.cartesian_prod(axis, axis)).amin(1).view_as(value)
        )
    return lambda x, k: pushes[cost_to_go(x).argmin(1)]


# %%
rotor_results = {
    "no control": {"cost": rotor_score(lambda x, k: 0)},
    "exact gradient": train_rotor(clip=math.inf),
    "clipped gradient": train_rotor(),
    "clipped costate": train_rotor(clipped_costate),
    "truncated to 2 steps": train_rotor(truncated(2)),
    "truncated to 10 steps": train_rotor(truncated(10)),
    "dynamic programming": {"cost": rotor_score(dynamic_programming())},
}
score = {name: result["cost"] for name, result in rotor_results.items()}
assert (
    min(score["exact gradient"], score["clipped gradient"])
    > 2 * score["truncated to 2 steps"]
)
assert score["truncated to 2 steps"] < min(
    score["no control"] / 5, score["truncated to 10 steps"] / 2
)
assert score["clipped costate"] < score["no control"]
assert score["dynamic programming"] < score["truncated to 2 steps"] / 2
pd.DataFrame(rotor_results).T.iloc[:, :2].map(
    "{:.3g}".format, na_action="ignore"
).fillna("")

# %% [markdown]
# The exact gradient fails, and clipping it does not help: that mends its length, and the trouble is its *direction*. Clipping
# the costate changes the direction, and helps. Truncation helps most. A window of two steps cuts the cost to under a fifth of the uncontrolled one (*observed*).
# A window of ten already spans about ten times $1/\lambda$, and costs over twice as much as a window of two. **A biased gradient with little variance beats an exact one with too much.**
#
# A fourth idea is a **curriculum**: begin with short runs, and lengthen them as the policy improves. Once the loop is stable, $\lambda < 0$ and
# any horizon should be safe. We add a step while the gradient is tame, and take one away when it is not. Short runs are cheap, so we try five seeds.


# %%
def while_tame(horizon, norm):
    return min(horizon + 1, 40) if norm < 1 else max(horizon - 1, 1)


curricula = pd.DataFrame(
    [
        train_rotor(horizon=1, next_horizon=while_tame, seed=5 * SEED + n)
        for n in range(5)
    ]
)
assert curricula["last horizon"].median() < 15
curricula.rename_axis("trial").round(2)

# %% [markdown]
# The horizon stalls far below 40, though the short runs often teach as much as truncation did. The push is too weak to catch the rotor everywhere, so some starts must tumble for a while
# under *any* policy, and one such run in a batch is enough to spoil its gradient. A trial can also fail outright, since short runs never visit the states in
# which a long one may get trapped. Truncation visits them all.
#
# `dpc.train` clips the costate. A fixed limit such as our 2 would depend on the units, so at each step it takes three times the length that four
# fifths of the runs stay below. Once the first rounds have settled the routes, it allows thirty times, since a cut gradient is biased. That leaves an ordinary batch nearly untouched, which truncation would not, and it is what lets the defaults train a
# quadrotor. It starts from the best constant input, and at first cuts the gradient of a run that has strayed far, which is a curriculum that sets its own pace.
# And if a few runs are still far more sensitive than the rest, it takes that
# as a sign of several routes, and tries up to three more starts.
#
# **What remains unsolved.** Truncation is short-sighted: it cannot learn a sacrifice that pays after the window has closed. Dynamic programming
# can, and costs less than half as much here, but its grid grows exponentially with the number of states. A learned value function at the end of
# each window, or a gradient of the *smoothed* landscape (exercise 17.3), each trade one error for another.
#
# ## 2. Stiff plants
#
# A motor turns a fan. Its current $i$ follows the voltage $u$ some 500 times faster than its speed $\omega$ follows the current:
#
# $$
# \varepsilon\, \dot i = u - i - \omega, \qquad \dot\omega = i - \omega|\omega|, \qquad \varepsilon = 0.002.
# $$
#
# A plant with such different time scales is *stiff*. We care about the speed, for which a step of $h = 0.1$ is ample. Write the plant as $\dot x = F(x, u)$, and let $A$ be its linear part.

# %%
EPSILON = 0.002
A = np.array([[-1 / EPSILON, -1 / EPSILON], [1, 0]])


def motor(x, u, xi=None):
    current, speed = maths.split(x)
    return maths.stack(
        (u[..., 0] - current - speed) / EPSILON, current - speed * maths.abs(speed)
    )


# %% [markdown]
# ### The cause, and two remedies
#
# On a mode $\dot x = \lambda x$, a step of any of our integrators multiplies the state by a number $R(h\lambda)$, where the truth is $e^{h\lambda}$.
#
# | step | $x^+$ | $R(z)$ |
# |---|---|---|
# | Runge–Kutta (RK4) | four explicit stages | $1 + z + z^2/2 + z^3/6 + z^4/24$ |
# | implicit Euler | solves $x^+ = x + h F(x^+, u)$ | $1/(1 - z)$ |
# | exponential Euler | $x + \int_0^h e^{As} ds \; F(x, u)$ | $e^z$, for the modes of $A$ |
#
# A polynomial is large far from zero, so an explicit method makes the *fastest-decaying* mode grow. Here $h\lambda \approx -50$.
#
# The implicit step needs Newton's method, but its gradient does not need Newton's iterations. As in lesson 07, differentiate
# the equation that the answer satisfies: $(I - h F_x)\, dx^+ = dx + h F_u\, du$. We get just that by converging without autograd, and then taking one
# more Newton step with it. The exponential step gets its integral from one matrix exponential, computed once.


# %%
def implicit_euler(h):
    def newton(guess, x, u):
        slope = torch.tensor(A) + (guess.abs() * guess.new_tensor([0, -2])).diag_embed()
        return guess - torch.linalg.solve(
            torch.eye(2) - h * slope, guess - x - h * motor(guess, u)
        )

    def step(x, u, xi=None):
        guess = x.detach()
        for _ in range(5):
            guess = newton(guess, x.detach(), u.detach())
        return newton(guess, x, u)

    return step


def exponential_euler(h):
    integral = expm(h * np.block([[A, np.eye(2)], [np.zeros((2, 4))]]))[:2, 2:]
    return lambda x, u, xi=None: x + maths.matvec(integral, motor(x, u))


def runge_kutta(h, substeps):
    return partial(maths.rk4(motor, h, substeps), xi=None)


# %% [markdown]
# ### The failure
#
# We ask each integrator for the cost of missing the speed 0.5 over 20 steps, and for its gradient by the 20 voltages. RK4 with 50 substeps is the
# reference. There are two trials: a varying voltage, and a motor *at rest* with no voltage at all.


# %%
def cost_and_gradient(step, voltages):
    voltages = voltages.clone().requires_grad_()
    states = unroll(
        step, lambda x, k: voltages[k, None], voltages.new_zeros(2), len(voltages)
    )
    cost = (states[1:, 1] - 0.5).square().mean()
    return cost.detach(), torch.autograd.grad(cost, voltages)[0]


integrators = {
    f"RK4 × {substeps}": runge_kutta(0.1, substeps) for substeps in (1, 17, 20)
}
integrators |= {
    "implicit Euler": implicit_euler(0.1),
    "exponential Euler": exponential_euler(0.1),
}
trials = {
    "driven": 0.5 + 0.5 * torch.arange(20).double().sin(),
    "at rest": torch.zeros(20).double(),
}
errors = {name: {} for name in integrators}
for trial, voltages in trials.items():
    truth = cost_and_gradient(runge_kutta(0.1, 50), voltages)
    for name, step in integrators.items():
        for what, found, exact in zip(
            ["cost", "gradient"], cost_and_gradient(step, voltages), truth, strict=True
        ):
            errors[name][trial, what] = ((found - exact).norm() / exact.norm()).item()

# %%
for name in ("RK4 × 1", "RK4 × 17"):
    assert not errors[name]["driven", "cost"] < 1e6
    assert (
        errors[name]["at rest", "cost"] == 0
        and errors[name]["at rest", "gradient"] > 1e20
    )
assert all(
    max(errors[name].values()) < 0.1
    for name in ("RK4 × 20", "implicit Euler", "exponential Euler")
)
pd.DataFrame(errors).T.rename_axis(columns=["relative error", ""]).map("{:.1e}".format)

# %% [markdown]
# Driven, RK4 blows up even with 17 substeps, and is accurate with 20: stability sets the step, and accuracy has no say. That failure is at least loud.
#
# The trial at rest is the warning. Nothing excites the fast mode, so **the simulation is exact while its gradient is wrong by over twenty orders of
# magnitude**. The costate runs backwards through the same factors $R$, and the cost excites *its* fast mode at each step. A simulation that looks right
# proves nothing about its gradient.
#
# The implicit and exponential steps are of first order only, but get cost and gradient within 10%, in one step. The exponential one evaluates $F$
# once, where stable RK4 needs over 70 evaluations. Is that good enough to train through? We judge on the reference, beside MPC.

# %%
fan = l2c_course.Problem(
    dynamics=exponential_euler(0.1),
    stage_cost=lambda x, u, xi: (x[..., 1] - xi[..., 0]) ** 2 + 0.01 * u[..., 0] ** 2,
    horizon=20,
    input_bounds=[(-2, 2)],
    distribution=l2c_course.uniform(x0=[(-1, 1), (-1, 1)], xi=[(-0.8, 0.8)]),
)
try:
    dpc.train(
        dataclasses.replace(fan, dynamics=maths.rk4(motor, 0.1)),
        seed=SEED,
        progress=False,
    )
except FloatingPointError as error:
    print("Through RK4:", error)

true_fan, fan_test = (
    dataclasses.replace(fan, dynamics=maths.rk4(motor, 0.1, 50)),
    fan.sample(16, SEED + 1),
)
fan_laws = {"DPC": dpc.train(fan, seed=SEED, updates=80), "MPC": mpc.MPC(fan, starts=1)}
fan_costs = {
    name: fan.cost(l2c_course.rollout(true_fan, law, *fan_test)).mean()
    for name, law in fan_laws.items()
}
print(
    "Through the exponential step:",
    ", ".join(f"{name} {cost:.4f}" for name, cost in fan_costs.items()),
)
assert fan_costs["DPC"] < 1.03 * fan_costs["MPC"]

# %%
z = np.linspace(-8, 5, 400)
fig, ax = plt.subplots()
ax.semilogy(
    z, 1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24, color=plotting.PURPLE, label="RK4"
)
ax.semilogy(z, 1 / abs(1 - z), color=plotting.ORANGE, label="implicit Euler")
ax.semilogy(
    z, np.exp(z), "--", color=COLOURS["exact"], label="exact, and exponential Euler"
)
ax.axhspan(1e-2, 1, color="0.93", label="the mode decays")
ax.set(xlabel=r"$z = h\lambda$", ylabel="factor $|R(z)|$", ylim=(1e-2, 1e2))
fig.legend(loc="outside upper center", ncols=4)
plt.show()

# %% [markdown]
# The policy is within 3% of MPC (*observed*). The figure sums up the three methods. On the left, RK4 leaves the shaded region at $z = -2.79$.
#
# **What remains unsolved** is on the right. For $z > 2$, implicit Euler *damps a mode that really grows*. A reactor that ignites within one step
# looks calm, to the policy and to its gradient. The exponential step is safe only if the stiffness sits in a linear part that we know, which a neural ODE
# does not offer. An adaptive solver handles both, but each scenario then wants its own steps, and the batch waits for the slowest.
#
# ## 3. An actuator that is on or off
#
# A *hybrid* system mixes continuous states with discrete choices. Our boiler is on or off, $u \in \{0, 1\}$. It heats a radiator, which heats a room. Each of 12 steps costs $10\,(\text{room} - r)^2$, and each switch costs
# 0.1, so the state also remembers the last input. Temperatures are scaled to $[0, 1]$.


# %%
def heating(x, u):
    radiator, room, _ = x.unbind(-1)
    return torch.stack(
        [radiator + 0.6 * (u - radiator), room + 0.35 * (radiator - room), u], -1
    )


def heating_cost(law, x0, r, steps=12):
    states = unroll(heating, lambda x, k: law(x, r, k), x0, steps)
    return (
        10 * (states[..., 1:, 1] - r[..., None]) ** 2 + 0.1 * states[..., 2].diff() ** 2
    ).sum(-1)


def rooms(count, rng):
    radiator, room, last, r = (
        random_box(count, [0, 0, 0, 0.2], [1, 1, 1, 0.8], rng).float().T
    )
    return torch.stack([radiator, room, last.round()], -1), r


# %% [markdown]
# There are only $2^{12} = 4096$ input sequences, so we can try them all. That gives the *proved* optimum of each scenario. The simple baseline is a thermostat with
# hysteresis, a dead band that keeps it from chattering. It also feels the radiator, and so switches off early. We tune its two numbers on scenarios of their own.


# %%
def enumerated_optimum(x0, r, steps=12):
    sequences = torch.tensor(list(itertools.product([0.0, 1.0], repeat=steps)))
    every = x0.expand(len(sequences), -1)
    costs = heating_cost(lambda x, r, k: sequences[:, k], every, r, steps)
    return costs.min(), sequences[costs.argmin()]


def thermostat(anticipation, hysteresis):
    return lambda x, r, k: (
        x[:, 1] - r + anticipation * (x[:, 0] - r) < hysteresis * (x[:, 2] - 0.5)
    ).float()


room_test, tuning = rooms(300, test_rng), rooms(500, np.random.default_rng([SEED, 2]))
optimum, best_sequences = map(
    torch.stack, zip(*map(enumerated_optimum, *room_test), strict=True)
)
settings = itertools.product(np.arange(0, 1.6, 0.1), np.arange(0, 0.5, 0.05))
tuned = min(
    (thermostat(*setting) for setting in settings),
    key=lambda law: heating_cost(law, *tuning).mean(),
)

# %% [markdown]
# ### The failure, and three remedies
#
# The obvious policy rounds a sigmoid, $u = \operatorname{round}(\sigma(s))$, where $s$ is the network's output. Rounding is flat on both sides of its jump, so
# the gradient is exactly zero, and training never starts. Each remedy puts something else in the place of rounding *during training*.
#
# - **Relaxation** lets the boiler run at any power $\sigma(s) \in (0, 1)$. The gradient is exact, for a plant that does not exist.
# - **Straight-through** rounds on the way forward, and pretends on the way back that it did not. The plant is right, and the gradient is not.
# - **Noisy straight-through** first adds logistic noise to $s$, so the boiler is on with probability $\sigma(s)$. The *expected* cost is
#   then smooth in the weights, and both choices get tried.


# %%
def rounded(s):
    return s.sigmoid().round()


def straight_through(s):
    return rounded(s).detach() + (s.sigmoid() - s.sigmoid().detach())


def noisy_straight_through(s):
    return straight_through(s + torch.rand_like(s).logit(eps=1e-6))


def boiler_policy(network, switch):
    def law(x, r, k):
        extra = torch.stack(
            [2 * r - 1, 5 * (x[:, 1] - r), torch.full_like(r, k / 6 - 1)], -1
        )
        return switch(network(torch.cat([2 * x - 1, extra], -1))[:, 0])

    return law


def train_boiler(switch):
    rng = np.random.default_rng([SEED, 3])
    with training.seeded(SEED):
        network = mlp(6, 1, width=32)
        law = boiler_policy(network, switch)
        training.fit(
            network,
            lambda: heating_cost(law, *rooms(256, rng)).mean(),
            updates=200,
            learning_rate=0.02,
        )
    return network.requires_grad_(False)


# %%
untrained = mlp(6, 1)
heating_cost(boiler_policy(untrained, rounded), *room_test).mean().backward()
assert all((weight.grad == 0).all() for weight in untrained.parameters())

switches = {
    "relaxed": torch.sigmoid,
    "straight-through": straight_through,
    "noisy": noisy_straight_through,
}
networks = {name: train_boiler(switch) for name, switch in switches.items()}
relaxed = boiler_policy(networks["relaxed"], torch.sigmoid)
relaxed_plan = unroll(
    heating, lambda x, k: relaxed(x, room_test[1], k), room_test[0], 12
)[:, 1:, 2]
boilers = {
    "relaxed (not on/off)": relaxed,
    "relaxed plan, rounded": lambda x, r, k: relaxed_plan[:, k].round(),
    "relaxed policy, rounded": boiler_policy(networks["relaxed"], rounded),
    "straight-through": boiler_policy(networks["straight-through"], rounded),
    "noisy straight-through": boiler_policy(networks["noisy"], rounded),
    "tuned thermostat": tuned,
    "optimum": lambda x, r, k: best_sequences[:, k],
}
bills = {name: heating_cost(law, *room_test) for name, law in boilers.items()}
gap = {
    name: 100 * (bill.mean() / optimum.mean() - 1).item()
    for name, bill in bills.items()
}
pd.DataFrame(
    {
        "mean cost": {n: bill.mean().item() for n, bill in bills.items()},
        "above optimum (%)": gap,
    }
).round(2)

# %%
assert all(
    (bill >= optimum - 1e-5).all()
    for name, bill in bills.items()
    if "not on/off" not in name
)
assert gap["relaxed (not on/off)"] < -30 and gap["relaxed plan, rounded"] > 100
assert (
    max(
        gap["relaxed policy, rounded"],
        gap["noisy straight-through"],
        gap["tuned thermostat"],
    )
    < 12
)
assert gap["straight-through"] > gap["noisy straight-through"] > 1

row = int(
    bills["relaxed plan, rounded"].argsort()[150]
)  # the median scenario for the rounded plan
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3))
for name, colour, style in [
    ("relaxed (not on/off)", plotting.GREY, "-"),
    ("relaxed plan, rounded", COLOURS["DPC variant"], "-"),
    ("noisy straight-through", COLOURS["DPC"], "-"),
    ("optimum", COLOURS["exact"], "--"),
]:
    run = unroll(
        heating,
        lambda x, k, name=name: boilers[name](x, room_test[1], k),
        room_test[0],
        12,
    )[row]
    left.plot(run[:, 1] - room_test[1][row], style, color=colour, label=name)
    right.stairs(run[1:, 2], baseline=None, ls=style, color=colour, lw=1.5)
left.set(xlabel="step $k$", ylabel="room − reference")
right.set(xlabel="step $k$", ylabel="boiler $u$")
fig.legend(loc="outside upper center", ncols=4)
plt.show()

# %% [markdown]
# The relaxed policy settles at part power, and reports a cost over 30% *below* the optimum: a promise that no boiler can keep. Rounding its plan
# turns a steady part power into "always on" or "always off", and more than doubles the optimal cost. Rounding the same policy *inside the loop* is far better, since
# feedback sees each rounding error and corrects it. It comes within 12% of the optimum, as does noisy straight-through. Plain
# straight-through, the best-known trick, does worse than its noisy form. And the thermostat, with two numbers and no gradient, is within 12% too. All this is *observed*.
#
# **What remains unsolved.** None of them reaches the optimum, and we know by how much only because 12 steps can be enumerated; 48 would take
# $3 \cdot 10^{14}$ runs. Sum-up rounding (exercise 17.2) has a proved error bound, but buys it by switching often. Minimum running times, and switches that the
# *state* triggers, such as impacts, have no general recipe.
#
# ## 4. Hyperbolic PDEs
#
# ### Finite speed
#
# Diffusion carries a trace of each input everywhere at once. In a *hyperbolic* PDE, signals travel at a finite speed. The simplest is transport, $z_t + z_y = 0$. We set the temperature $u$ of the water that enters a pipe at
# $y = 0$, and want the temperature 1 at its outlet. With 20 cells and one cell for each time step, the exact solution is a shift. We take the gradient by
# the inputs of 60 steps, in full and with the truncation that rescued the rotor.


# %%
def pipe_gradient(window, watched=slice(-1, None)):
    u = torch.zeros(60, requires_grad=True)
    z = unroll(
        lambda z, u: torch.cat([u, z[:-1]]),
        lambda z, k: u[k, None],
        torch.zeros(20),
        60,
        truncated(window),
    )
    return torch.autograd.grad((z[1:, watched] - 1).square().mean(), u)[0]


fig, ax = plt.subplots(figsize=(7, 2.8))
ax.plot(pipe_gradient(60), color=COLOURS["exact"], label="outlet, exact")
ax.plot(
    pipe_gradient(15), "o", ms=3, color=COLOURS["DPC"], label="outlet, windows of 15"
)
ax.plot(
    pipe_gradient(15, slice(None)),
    color=COLOURS["DPC variant"],
    label="whole pipe, windows of 15",
)
ax.set(xlabel="step $k$", ylabel=r"$\partial J / \partial u_k$")
fig.legend(loc="outside upper center", ncols=3)
plt.show()
assert (pipe_gradient(60)[:41] < 0).all() and (pipe_gradient(60)[41:] == 0).all()
assert (pipe_gradient(15) == 0).all() and (pipe_gradient(15, slice(None)) < 0).all()

# %% [markdown]
# Water that enters in the last 19 steps never reaches the outlet, so those inputs get no gradient, and a policy with a clock learns nothing for them.
# Worse, **with a window shorter than the transit time the whole gradient is exactly zero**. Chaos asks for short windows, and transport forbids
# them. Make horizon and window longer than the transit, or charge for the error along the whole pipe, which gives each input a signal at once. That is a
# different cost, though, and suits only where we know what the whole field should be.
#
# ### A shock
#
# In Burgers' equation $z_t + (z^2/2)_y = 0$ the field is its own speed. Let fluid at the constant speed $a$ enter a channel $[0, 1]$ at rest. It piles into a
# *shock*, which moves at the mean of the speeds on its two sides, $a/2$. At time 1 the field is $a$ up to $y = a/2$, and zero beyond. The squared
# distance from a target of $3/4$ is then known in closed form:
#
# $$
# J(a) = \int_0^1 \left(z - \tfrac34\right)^2 dy = \frac a2 \left(a - \tfrac34\right)^2 + \left(1 - \frac a2\right) \tfrac9{16},
# \qquad J'(a) = \tfrac32\, a\, (a - 1).
# $$
#
# The best inflow is $a = 1$. Part of $J'$ comes from *moving the jump*, and there $\partial z / \partial a$ is a Dirac delta, which no grid can hold. Our solver is the standard
# upwind one, in which each cell of width $h$ gains what its neighbour loses. It can add a viscosity $\nu z_{yy}$, with $\nu$ = `smoothing` × $h^{2/3}$.


# %%
def burgers(a, cells, smoothing=0.0):
    """The field at time 1, (batch, cells), for inflow speeds a (batch,) up to 1.5."""
    h, z = 1 / cells, a.new_zeros(len(a), cells)
    viscosity = smoothing * h ** (2 / 3)
    steps = math.ceil(1.5 / h + 2 * viscosity / h**2)  # the fewest that are stable
    for _ in range(steps):
        flux = torch.cat([a[:, None], z], 1) ** 2 / 2 - viscosity / h * pad(
            z.diff(), (1, 1)
        )
        z = z - flux.diff() / (steps * h)
    return z


def shock_cost_and_slope(a, cells, smoothing=0.0):
    a = a.clone().requires_grad_()
    cost = (burgers(a, cells, smoothing) - 0.75).square().mean(1)
    return cost.detach(), torch.autograd.grad(cost.sum(), a)[0]


a = torch.linspace(0.92, 1.08, 121)
exact_cost, exact_slope = (
    a / 2 * (a - 0.75) ** 2 + (1 - a / 2) * 9 / 16,
    1.5 * a * (a - 1),
)
grids, solvers = [25, 50, 100, 200], {"sharp": 0.0, "smoothed": 0.1}
found = {
    (name, cells): shock_cost_and_slope(a, cells, solvers[name])
    for name in solvers
    for cells in grids
}
cost_error = {
    name: [(found[name, n][0] - exact_cost).abs().max() for n in grids]
    for name in solvers
}
slope_error = {
    name: [(found[name, n][1] - exact_slope).abs().max() for n in grids]
    for name in solvers
}

# %%
fig, (left, middle, right) = plt.subplots(1, 3, figsize=(10, 3.2))
left.plot(
    [0.4, 0.5, 0.5, 0.6], [1, 1, 0, 0], "--", color=COLOURS["exact"], label="exact"
)
middle.plot(a, exact_slope, "--", color=COLOURS["exact"], zorder=3)
for name, colour in {"sharp": plotting.PURPLE, "smoothed": plotting.ORANGE}.items():
    field = burgers(torch.ones(1), 200, solvers[name])[0]
    left.plot((torch.arange(200) + 0.5) / 200, field, ".-", color=colour, label=name)
    middle.plot(a, found[name, 200][1], color=colour)
    right.loglog(grids, slope_error[name], "o-", color=colour, label=f"slope, {name}")
    right.loglog(grids, cost_error[name], "x:", color=colour, label=f"cost, {name}")
left.set(
    xlabel="position $y$",
    ylabel="$z$ at time 1",
    xlim=(0.44, 0.56),
    title="200 cells, $a = 1$",
)
middle.set(xlabel="inflow $a$", ylabel="slope $J'(a)$", title="200 cells")
right.set(xlabel="cells", ylabel="largest error", ylim=(5e-4, 0.1))
right.set_xticks(grids, grids)
right.set_xticks([], minor=True)
left.legend()
right.legend(loc="lower left")
plt.show()

# %%
minima = {name: int((found[name, 200][1].sign().diff() > 0).sum()) for name in solvers}
print("local minima on 200 cells:", minima)
assert (
    cost_error["sharp"][-1] < cost_error["sharp"][0] / 6
    and min(slope_error["sharp"]) > 0.02
)
assert slope_error["smoothed"][-1] < slope_error["sharp"][-1] / 2
assert cost_error["smoothed"][-1] > 3 * cost_error["sharp"][-1]
assert minima["sharp"] >= 2 and minima["smoothed"] == 1

# %% [markdown]
# The sharp solver is the better *simulator*: its front is crisper (left), and its cost converges at first order. But **the error of its gradient levels off** (right). Each time the shock crosses a cell, the cost
# ripples by an amount proportional to $h$, over a range of $a$ that is also proportional to $h$. The ripples' slope is the ratio of the two, so a finer grid only makes
# more of them (middle). On 200 cells there are several local minima, where the true cost has one.
#
# The remedy is to blur the shock on purpose. Its width is about $\nu \propto h^{2/3}$, which shrinks to zero, yet covers *ever more cells*. The ripples vanish, and the slope converges (*observed* here;
# Giles and Ulbrich prove it for a related scheme and scalar laws). On 200 cells the smoothed solver has over three times the error in the cost, and under half the error in the slope.
#
# **What remains unsolved.** Convergence is slow, and the policy is trained on a more viscous plant than the real one. For systems of conservation laws, and for shocks that meet in
# several dimensions, there is far less theory to say that the limit is right.
#
# ## Exercises
#
# `hint("17.1")` gives a first step, and `solutions/17_where_it_breaks.py` has worked answers.
#
# ### 17.1 How many substeps?
#
# For $\dot x = Ax$ with real, negative eigenvalues, find the fewest equal RK4 substeps that make a step of length $h$ stable. Does your answer for the motor agree with the table?


# %% tags=["exercise"]
def stable_substeps(A, h):
    """A whole number, for the NumPy matrix A."""
    raise NotImplementedError


check("17.1", stable_substeps)

# %% [markdown]
# ### 17.2 Sum-up rounding
#
# Round a relaxed plan so that, at every step, the heat delivered so far differs from the plan's by at most half a step's worth. Then apply it to
# `relaxed_plan`. How much of the rounded plan's excess cost does it remove, with no feedback at all?


# %% tags=["exercise"]
def sum_up_rounding(plan):
    """Zeros and ones (batch, time), from a tensor of powers in [0, 1] of the same shape."""
    raise NotImplementedError


check("17.2", sum_up_rounding)

# %% [markdown]
# ### 17.3 The slope of the trend
#
# The smoothed loss $\mathbb E\, \mathcal L(\theta + \sigma e)$, with $e$ standard normal, has no ripples finer than $\sigma$. Show that its gradient is
# $\mathbb E\,[\mathcal L(\theta + \sigma e)\, e] / \sigma$, and estimate it from values of the loss alone. Your estimate must stay accurate if a large constant is added to the loss.
# Try it on the rotor's gain. What would it cost for a network with a thousand weights?


# %% tags=["exercise"]
def smoothed_gradient(loss, theta, sigma, samples):
    """An estimate (n,) at theta (n,). loss maps a batch of weights (samples, n) to (samples,)."""
    raise NotImplementedError


check("17.3", smoothed_gradient)

# %% [markdown]
# ### 17.4 Flow in both directions
#
# Our flux between two cells is $z_\text{left}^2/2$, which is right only while $z \ge 0$. A controller may well reverse the flow. Write a flux for
# any signs. Shocks must move at the right speed in both directions, and where the fluid parts ($z_\text{left} < 0 < z_\text{right}$), the jump must open into a fan.
# Where does your flux have kinks, and what does autograd return there?


# %% tags=["exercise"]
def burgers_flux(left, right):
    """The flux between cells with the values left and right, which are tensors of one shape within ±1."""
    raise NotImplementedError


check("17.4", burgers_flux)

# %%
hint("17.1")

# %% [markdown]
# ## Summary
#
# | plant | what the gradient does | remedy | its price |
# |---|---|---|---|
# | chaotic or unstable | grows like $e^{\lambda N}$, in a useless direction | truncate, or clip the costate | short sight |
# | stiff | explodes, even where the simulation is exact | an implicit or exponential step | may hide a fast instability |
# | on/off | is zero | relax and round in the loop, or noisy straight-through | a gap to the optimum |
# | transport | is zero within the transit time | a longer window, or a cost along the way | memory, or another objective |
# | shock | ripples on every grid | viscosity that covers ever more cells | a blurred plant |
#
# The zeros and the factors $R$ are *proved*. How well each remedy works is *observed*, on these small plants. Each remedy gives up the exact derivative of the exact
# problem for the useful derivative of a nearby one, so the result must be judged on the real plant, against a baseline.
#
# Before you train on a new plant, plot the loss along one direction, and the size of the gradient against the horizon. Then halve the step or the cell,
# and see whether the *gradient* stays the same. Lesson 18 takes a new plant from its equations to deployment.
#
# ## References
#
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026, whose summary names the challenges.
# - L. Metz, C. D. Freeman, S. S. Schoenholz and T. Kachman, "Gradients are not all you need", arXiv:2111.05803, 2021.
# - M. Hochbruck and A. Ostermann, "Exponential integrators", *Acta Numerica* 19, 209–286, 2010.
# - Y. Bengio, N. Léonard and A. Courville, "Estimating or propagating gradients through stochastic neurons for conditional
#   computation", arXiv:1308.3432, 2013.
# - S. Sager, H. G. Bock and M. Diehl, "The integer approximation error in mixed-integer optimal control", *Mathematical Programming* 133, 1–23.
# - M. Giles and S. Ulbrich, "Convergence of linearized and adjoint approximations for discontinuous solutions of conservation
#   laws", parts 1 and 2, 2010. Part 2 is doi:10.1137/09078078X.
