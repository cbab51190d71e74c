# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 12a · Agents that move
#
# In lesson 11 the agents were bolted down, and one line of proportional control nearly matched the network. Now
# they have wheels. Each must decide how hard to push and where to go, from what it senses nearby, without a
# word to the others. **What is moving worth, and why should a policy for 20 agents still work for 160?**
#
# After this lesson you will be able to
#
# - train one policy for pushes and velocities, in one and two dimensions, with walls and collisions;
# - separate what learning buys from what movement buys;
# - explain mean-field scaling as a quadrature rule, and measure its order;
# - bound the error of *every* controller, and so tell whether two benchmarks can be compared;
# - wrap a policy in a shield under which agents provably never collide.
#
# You need lesson 11. Lesson 12b uses the same swarm to herd a density.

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
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from l2c_course import plotting, rollout, swarm, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.problem import random_stream
from l2c_course.progress import progress_bar

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## A population, and agents on wheels
#
# The Fisher–KPP equation describes a population $z$ that spreads slowly and grows towards its capacity, 1. On the
# unit interval, with $z = 0$ at both walls and $m$ agents that add or remove individuals,
#
# $$
# z_t = 0.005\, z_{yy} + 3 z (1 - z) + \sum_{i=1}^m u_i\, G(y - p_i), \qquad \dot p_i = v_i, \qquad
# G(y) = e^{-y^2 / 2\sigma^2} .
# $$
#
# The footprint $G$ has the width $\sigma = 0.05$ (no relation to lesson 11's growth rate), the limits are $|u_i| \le 40$ and $|v_i| \le 2$, and $z$ is kept in $[0, 1]$. The
# task is to bring $z$ to a random target $\xi$ and hold it there, for 300 steps of $0.001$. Twenty agents start
# evenly spaced on $[0.2, 0.8]$. We call an agent's starting place its **home**.
#
# The state $x$ is the field followed by the positions, and each agent has two inputs. To the training loop this
# is a plant like any other.

# %%
fisher = systems.moving_agents("fisher-kpp")
tests = fisher.sample(48, seed=SEED)
shown = tests.select(
    [int(tests.xi[:, :10].mean(1).argmax())]
)  # The target that lies most to the left.

figure, ax = plt.subplots(figsize=(8, 2.8))
ax.plot(
    fisher.grid,
    fisher.field(shown.x0)[0],
    color=COLOURS["uncontrolled"],
    label="initial field",
)
ax.plot(
    fisher.grid, shown.xi[0], "--", color=COLOURS["reference"], label=r"target $\xi$"
)
ax.plot(fisher.homes, np.zeros(20), "^", color=COLOURS["DPC"], label="agents")
footprint = np.exp(-((fisher.grid - 0.2) ** 2) / (2 * fisher.footprint**2))
ax.fill_between(
    fisher.grid,
    footprint,
    color=COLOURS["DPC"],
    alpha=0.2,
    label="footprint of agent 1",
)
ax.set(xlabel="position $y$", ylabel="population $z$")
figure.legend(loc="outside right upper")
plt.show()

# %% [markdown]
# Part of this target lies outside the footprint of the first agent, and diffusion carries the population only
# about $\sqrt{2 \cdot 0.005 \cdot 0.3} \approx 0.05$ in the whole run. Someone will have to go there.
#
# ### The solver
#
# In a basis of sine waves, diffusion is solved exactly. The reaction gets a second-order correction, and positions
# take an Euler step. Gradients reach the velocities because the footprint is a smooth function of $p_i$: to first
# order, a move $\delta p$ adds the forcing $-u_i\, G'(y - p_i)\, \delta p$. So an agent that does not push learns nothing
# about where to be.

# %%
plotting.show_source(fisher.step, fisher.advance)

# %% [markdown]
# Evaluating each footprint at each grid point would cost agents × points, and the FFT of lesson 11 needs even
# spacing. But a Gaussian is the convolution of two narrower ones, and a sum over nodes $c_n$ that are $0.6\sigma$ apart
# gives that integral to five digits:
#
# $$
# G(y - p) \approx 0.6 \sqrt{2/\pi}\, \sum_n e^{-(y - c_n)^2/\sigma^2}\, e^{-(c_n - p)^2/\sigma^2} .
# $$
#
# `forcing` sends the pushes to some forty nodes, and from there to the grid. We test it against the plain sum, and
# the gradient of the final field with respect to the velocities against finite differences.

# %%
precise = fisher.replace(agents=4, horizon=10).to(torch.float64)
pushes, places = (
    torch.tensor([3.0, 1.0, 2.0, 4.0]).double(),
    torch.tensor([0.0, 0.31, 0.33, 0.9]).double(),
)
plain = (
    pushes
    @ (
        -((torch.tensor(fisher.grid) - places[:, None]) ** 2)
        / (2 * fisher.footprint**2)
    ).exp()
)
assert torch.allclose(
    precise.forcing(places[None, :, None], pushes[None, :, None])[0], plain, atol=1e-4
)


def final_field(velocities):
    inputs = torch.stack([pushes, velocities], 1).view(1, -1)
    run = rollout(
        precise, lambda x, xi, k: inputs, precise.start(np.full(100, 0.5)), shown.xi
    )
    return precise.field(run.x[0, -1])[::10]


assert torch.autograd.gradcheck(
    final_field, torch.ones(4, dtype=torch.float64, requires_grad=True)
)

# %% [markdown]
# ### The cost
#
# We take the task, and its cost, from CINOC. With means over time, and over the domain, the agents or their pairs,
#
# $$
# J = \underbrace{5\, \overline{(z - \xi)^2}}_{\text{tracking}}
#   + \underbrace{0.001\, \overline{u^2 + 0.1 |v|^2}}_{\text{effort}}
#   + \underbrace{100\, \overline{(0.02 - d_i)_+^2}}_{\text{walls}}
#   + \underbrace{c\, \overline{(r - |p_i - p_j|)_+^2}}_{\text{collisions}}
#   + \underbrace{0.1\, \overline{|v_{k+1} - v_k|^2}}_{\text{smoothness}} .
# $$
#
# Here $d_i$ is the distance to a wall, $a_+ = \max(a, 0)$, and $c$ is 1 on the interval and 20 on the square. We
# make the collision radius $r$ about half the spacing of the homes. A fixed radius would put a dense swarm in
# collision before it moved. **Tracking error** will mean $\overline{(z - \xi)^2}$, over the whole run.

# %%
plotting.show_source(fisher.cost)

# %% [markdown]
# ## Baselines: push back, and spread out
#
# Proportional control pushes against the error where the agent stands. Beating it with agents that move would
# prove little, so we also give it wheels: each agent drives to a post, and the posts cover the interval evenly.
# The gain is chosen by cost, on scenarios that are not the test's.


# %%
def proportional(problem, gain, spread=False):
    read = problem.sensors(offsets=[0.0])
    posts = (torch.arange(problem.agents)[:, None] + 0.5) / problem.agents

    def law(x, xi, k):
        push = (-gain * read(x, xi)[..., :1]).clamp(
            -problem.push_limit, problem.push_limit
        )
        velocity = (20 * spread * (posts - problem.positions(x))).clamp(
            -problem.speed, problem.speed
        )
        return torch.cat([push, velocity], -1).flatten(1)

    return law


def tuned_proportional(problem, spread=False):
    trial = problem.sample(16, random_stream(SEED, "validation"))
    laws = [proportional(problem, gain, spread) for gain in (20, 40, 80, 160)]
    return min(laws, key=lambda law: problem.cost(rollout(problem, law, *trial)).mean())


# %% [markdown]
# ## One policy for pushes and velocities
#
# The network is the branch and trunk of lesson 11, with one output for each input of an agent:
#
# $$
# \begin{pmatrix} m\, u_i \\ v_i \end{pmatrix} = \sum_{l=1}^{32} b_l(\text{readings of agent } i)\;
# \tau_l(p_i,\ p_i - \text{home}_i), \qquad \text{each clipped to its limit.}
# $$
#
# - The branch reads the error $z - \xi$ **and the target** $\xi$, at nine places within $\pm 2\sigma$. Holding a
#   target takes a steady push, and from the error alone an agent could only supply it by staying wrong.
# - The trunk sees the position, since walls make places differ, and the way travelled from home. No agent senses
#   another. They keep apart by each learning not to stray much further than its neighbours would.
# - Pushes are divided by $m$, which is lesson 11's mean-field scaling. Velocities are not. We return to this below.
#
# Limits on pushes and speeds hold by clipping. Walls and collisions can only be discouraged, and $J$ hardly does
# that: two agents on one spot cost about $10^{-6}$. So training adds a steeper penalty on the worst offender of each
# step. Updates alternate between the first 20 steps, where most of the error arises, and the whole run in 60
# long steps.
#
# We train twice. With `speed=0` the same network and recipe show what learning achieves without wheels.

# %%
moving = swarm.train(fisher, seed=SEED)
fixed = swarm.train(fisher.replace(speed=0), seed=SEED).on(fisher)
print(
    f"{sum(w.numel() for w in moving.parameters()):,} weights, trained in {moving.history.seconds:.0f} s"
)


# %%
def summary(problem, run):
    error = problem.error(run)
    row = {
        "cost": problem.cost(run).mean(),
        "tracking error": error.mean(),
        "at the end": error[:, -1].mean(),
    }
    for each in problem.constraints:
        row[f"runs that break '{each.name}'"] = (
            (each.violation(run).amax((1, 2)) > 0).float().mean()
        )
    return {name: float(f"{value:.3g}") for name, value in row.items()}


controllers = {
    "no control": proportional(fisher, 0),
    "proportional, fixed": tuned_proportional(fisher),
    "learned, fixed": fixed,
    "proportional, spreading": tuned_proportional(fisher, spread=True),
    "learned, moving": moving,
}
runs = {name: rollout(fisher, law, *tests) for name, law in controllers.items()}
table = pd.DataFrame({name: summary(fisher, run) for name, run in runs.items()}).T
table

# %%
figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), width_ratios=(1, 1, 1.2))
t = fisher.dt * np.arange(301)
for ax, name in zip(axes, ["learned, fixed", "learned, moving"], strict=False):
    x = rollout(fisher, controllers[name], *shown).x[0]
    miss = (fisher.field(x) - shown.xi).T
    image = ax.imshow(
        miss,
        extent=(0, 0.3, 0, 1),
        origin="lower",
        aspect="auto",
        cmap="RdBu_r",
        clim=(-0.3, 0.3),
    )
    ax.plot(t, fisher.positions(x)[..., 0], color=plotting.BLACK, linewidth=0.6)
    ax.set(xlabel="time", ylabel="position", title=name)
figure.colorbar(image, ax=axes[1], label=r"error $z - \xi$")
for name, run in runs.items():
    colour = COLOURS[
        {"no": "uncontrolled", "pr": "proportional", "le": "DPC"}[name[:2]]
    ]
    axes[2].semilogy(
        t[1:],
        fisher.error(run).mean(0),
        ":" if "fixed" in name else "-",
        color=colour,
        label=name,
    )
axes[2].set(xlabel="time", ylabel="mean squared error")
figure.legend(loc="outside upper center", ncols=5)
plt.show()

# %%
cost, end = table["cost"], table["at the end"]
assert (
    table.loc["learned, moving", "tracking error"]
    < table.loc["no control", "tracking error"] / 20
)
assert (
    end["learned, moving"] < min(end["learned, fixed"], end["proportional, fixed"]) / 10
)
assert cost["learned, moving"] < 0.9 * cost["learned, fixed"]
assert cost["learned, moving"] / cost["proportional, spreading"] < 1.25
assert cost["learned, moving"] > 0.85 * cost["proportional, spreading"]
assert table.loc["learned, moving"].iloc[-2:].max() < 0.2

# %% [markdown]
# Black lines are the agents. When they are fixed, the error near the wall lingers, and learning cannot remove
# it. When they may move, they fan out, and the final error falls more than tenfold. Nobody told them to: it is
# what the gradient found.
#
# But look at the solid green line. Once *we* have thought of spreading out, proportional control costs about as much
# as the network. The gain belongs to the wheels. The network's merit is that it found the use
# for them.
#
# ## Two dimensions
#
# Next is a hot plate, $z_t = 0.2\, \Delta z + \sum_i u_i\, G(y - p_i)$ on the unit square, with 4 × 4 agents and
# $\sigma = 0.15$. Each agent now has 5 × 5 sensors and two velocities. Nothing else changes.
#
# The weight 0.001 on effort is a choice, and it decides how hard a policy tries. We train with it, and again
# with a tenth of it. Proportional control makes the same trade through its gain.

# %%
plate = systems.moving_agents("heat-2d")
thrifty = swarm.train(plate, seed=SEED)
eager = swarm.train(plate.replace(effort=1e-4), seed=SEED)

# %%
plate_tests, gains = plate.sample(24, seed=SEED), (20, 35, 60, 120, 300)
laws = {gain: proportional(plate, gain) for gain in gains} | {
    "thrifty": thrifty,
    "eager": eager,
}
rows = {}
for name, law in progress_bar(laws.items(), "controllers"):
    run = rollout(plate, law, *plate_tests)
    rows[name] = summary(plate, run) | {
        "effort": plate.split(run.u)[0].square().mean().item()
    }
trade = pd.DataFrame(rows).T

figure, ax = plt.subplots(figsize=(6.5, 3.2))
points = trade[["effort", "tracking error"]]
ax.plot(
    *points.iloc[:-2].values.T,
    "x-",
    color=COLOURS["proportional"],
    label="proportional, gains 20 to 300",
)
ax.plot(
    *points.loc["thrifty"],
    "o",
    color=COLOURS["DPC"],
    label="learned, weight 0.001 (thrifty)",
)
ax.plot(
    *points.loc["eager"],
    "s",
    color=COLOURS["DPC variant"],
    label="learned, weight 0.0001 (eager)",
)
ax.set(xlabel="effort, mean of $u^2$", ylabel="tracking error", ylim=(0, None))
ax.legend()
plt.show()
advantage = 1 - trade.loc["thrifty", "cost"] / trade["cost"].iloc[:-2].min()
print(f"the thrifty policy costs {advantage:.1%} less than the best gain")
assert (
    -0.02 < advantage < 0.12
    and trade.loc["eager", "tracking error"] < trade.loc["thrifty", "tracking error"]
)

# %% [markdown]
# The learned policies lie close to the curve of proportional control, and in cost the gain is a few per cent.
# This plant is linear, its footprints are wide, and heat spreads quickly, so there is little to be clever about.
#
# In the animation, an agent's colour is its push: red heats and blue cools. The first frames are one step apart,
# and the last are fifty. The bulk of the error goes before anyone has moved far.

# %%
film = rollout(
    plate, eager, *plate_tests.select([int(plate_tests.xi.square().mean(1).argmax())])
)
fields, size = plate.field(film.x[0]).view(-1, 32, 32), film.xi.abs().max().item()
look = {
    "extent": (0, 1, 0, 1),
    "origin": "lower",
    "cmap": "RdBu_r",
    "clim": (-size, size),
}
figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.1), sharey=True)
picture = left.imshow(fields[0].T, **look)
figure.colorbar(
    right.imshow(film.xi[0, 0].view(32, 32).T, **look), label="temperature $z$"
)
dots = left.scatter(
    *plate.homes.T, c=np.zeros(16), cmap="RdBu_r", vmin=-20, vmax=20, edgecolors="black"
)
left.set(xlabel="$y_1$", ylabel="$y_2$", title="field and agents")
right.set(xlabel="$y_1$", title="target")


def draw_frame(k):
    picture.set_data(fields[k].T)
    dots.set(
        offsets=plate.positions(film.x[0, k]), array=plate.split(film.u[0, k])[0][:, 0]
    )
    left.set_title(f"field and agents, step {k}")


plotting.animate(
    figure,
    draw_frame,
    [0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 75, 100, 150, 200, 250, 299],
    fps=4,
)

# %% [markdown]
# ## Beside the reported figures
#
# CINOC's predecessor, Multi-Agent-DPC, reports tracking errors for these two plants, and for a rod: the heat equation
# on the interval, with 8 agents. We train on that too, and judge all three on 300 new scenarios.

# %%
REPORTED = {"fisher-kpp": 8.3e-3, "heat-2d": 9.0e-3, "heat": 6.4e-3}


@torch.no_grad()
def errors(problem, law, scenarios):
    """The error of each run at each step. A few runs at a time save memory."""
    parts = zip(scenarios.x0.split(50), scenarios.xi.split(50), strict=True)
    return torch.cat([problem.error(rollout(problem, law, *part)) for part in parts])


# %%
rod = systems.moving_agents("heat")
policies = {"fisher-kpp": moving, "heat-2d": eager, "heat": swarm.train(rod, seed=SEED)}
rows = {}
for name, policy in progress_bar(
    [*policies.items(), ("heat-2d, thrifty", thrifty)], "plants"
):
    error = errors(
        policy.problem, policy.act, policy.problem.sample(300, seed=SEED + 1)
    )
    rows[name] = (
        REPORTED[policy.problem.plant],
        error.mean(),
        error.mean(1).std() / 300**0.5,
        error[:, -1].mean(),
    )
ours = pd.DataFrame(
    rows, index=["reported", "ours", "standard error", "ours, at the end"]
).T.astype(float)
ratio = ours["ours"] / ours["reported"]
assert ratio["fisher-kpp"] < 0.6 and ratio["heat-2d"] < 1 and ratio["heat"] > 2
assert 0.7 < ratio["heat-2d, thrifty"] < 1.3
assert (ours["ours, at the end"] < ours["reported"] / 10).all()
ours.map("{:.1e}".format)

# %% [markdown]
# We are below the reported error on Fisher–KPP, and on the plate with the eager policy. The thrifty one is
# close to it. (Their grid counts the walls, where the error is zero. That would take 12% off our figures for the
# plate.) By the end of a run, all are below a tenth of it. But over the whole run we are far above it on the rod.
# Is the policy poor, or the comparison?
#
# ### A bound for every controller
#
# Expand the field in sine waves. The amplitude $a_n$ of wave $n$ obeys $\dot a_n = -\lambda_n a_n + f_n$, with
# $\lambda_n = 0.2\, \pi^2 n^2$. If $\hat G_n(p)$ is that wave's part of a footprint at $p$, then wherever the agents are,
# $|f_n| \le F_n = 40\, m \max_p |\hat G_n(p)|$. So by time $t$ they can have shifted $a_n$ by at most
# $F_n (1 - e^{-\lambda_n t}) / \lambda_n$, and
#
# $$
# |a_n(t) - \hat\xi_n| \ \ge\ \Bigl( |e^{-\lambda_n t} a_n(0) - \hat\xi_n| - F_n \frac{1 - e^{-\lambda_n t}}{\lambda_n} \Bigr)_+ .
# $$
#
# The squares add up to a **proved** lower bound on the error. It grants the agents infinite speed, and lets them
# serve every wave at once.


# %%
def least_error(problem, scenarios):
    """For each scenario of the rod, a tracking error that no controller can go below."""
    y, n = problem.grid, np.arange(1, problem.points + 1)
    waves, rates = (
        np.sqrt(2 / (len(y) + 1)) * np.sin(np.pi * np.outer(y, n)),
        0.2 * (np.pi * n) ** 2,
    )
    footprints = np.exp(
        -((np.linspace(0, 1, 2001)[:, None] - y) ** 2) / (2 * problem.footprint**2)
    )
    # The slack of 0.01 covers the places between those tried: no footprint changes by so much there.
    most = (
        problem.push_limit * problem.agents * (np.abs(footprints @ waves).max(0) + 0.01)
    )
    start, target, total = (
        problem.field(scenarios.x0).numpy() @ waves,
        scenarios.xi.numpy() @ waves,
        0,
    )
    for k in range(1, problem.horizon + 1):
        decay = np.exp(-rates * k * problem.dt)
        total += (
            np.maximum(np.abs(decay * start - target) - most * (1 - decay) / rates, 0)
            ** 2
        ).mean(1)
    return total / problem.horizon


floor = least_error(rod, rod.sample(300, seed=SEED + 1))
print(
    f"no controller can have a tracking error below {floor.mean():.1e} on these scenarios"
)
assert REPORTED["heat"] < floor.mean() < ours.loc["heat", "ours"]

# %% [markdown]
# On our scenarios, nothing can reach the reported figure. So the data must differ, and they do. We draw the initial
# field and the target independently. The published 1-D experiments draw both from the *same* random numbers, so
# the field starts out resembling its target. How closely depends on which square root of the covariance turns
# noise into fields. Let us try two, with the policy unchanged.


# %%
def shared_noise(problem, count, seed, root):
    """Scenarios whose initial field and target come from the same normal numbers."""
    y = np.r_[0, problem.grid, 1]
    noise, pair = random_stream(seed, "evaluation").standard_normal((count, len(y))), []
    for scale in (0.2, 0.4):
        field = (
            noise
            @ root(
                np.exp(-((y[:, None] - y) ** 2) / (2 * scale**2))
                + 1e-9 * np.eye(len(y))
            ).T
        )
        pair.append((field - field[:, [0, -1]] @ [1 - y, y])[:, 1:-1])
    return problem.scenarios(problem.start(pair[0]), pair[1])


def symmetric_root(covariance):
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values) @ vectors.T


easier = {}
for name, root in {"symmetric": symmetric_root, "Cholesky": np.linalg.cholesky}.items():
    easier[name] = errors(
        rod, policies["heat"].act, shared_noise(rod, 150, SEED, root)
    ).mean()
    print(f"shared noise, {name} root: tracking error {easier[name]:.1e}")
assert easier["symmetric"] < REPORTED["heat"] < easier["Cholesky"]

# %% [markdown]
# The same weights now land on either side of the reported figure. A tracking error says as much about the
# scenarios as about the controller, so read all three comparisons as a guide only. Baselines that run on your own
# scenarios are worth more.
#
# ## Why the number of agents does not matter
#
# Call the network's first output $U$, so that $u_i = U_i / m$. Every agent runs the same network, so in a given field,
# all that sets one agent apart is its home $\eta$. Write $p(\eta)$ for where the agent from $\eta$ now is. The forcing is
#
# $$
# \frac1m \sum_{i=1}^m U\bigl(z, p(\eta_i), \eta_i\bigr)\, G\bigl(y - p(\eta_i)\bigr)
# \quad\longrightarrow\quad
# \frac{1}{|H|} \int_H U\bigl(z, p(\eta), \eta\bigr)\, G\bigl(y - p(\eta)\bigr)\, \mathrm d \eta .
# $$
#
# The homes are the middles of $m$ equal cells of a region $H$. So **the swarm is the midpoint rule** for an integral
# in which $m$ does not appear. That integral is the *mean-field limit*: a continuum of agents, which flows with
# the velocity $v$. Velocities are not summed, and so need no scaling.
#
# This makes three predictions.
#
# 1. Adding agents refines the quadrature, and changes little once they are closer than a footprint. The exception is
#    the clip, $|U| \le 40\, m$: a small swarm runs into it, and a large one does not.
# 2. The midpoint rule is of second order. On the interval, the field should approach its limit like $m^{-2}$, and so
#    should the gradient that training follows. (CINOC proves that the gradients converge.)
# 3. Without the factor $1/m$, the feedback gain grows in proportion to $m$. Sooner or later each step overshoots.


# %%
def deploy(policy, agents, scaled=True, **settings):
    """The policy at work in another swarm. If not `scaled`, each agent pushes as hard as in training."""
    controller = policy.on(policy.problem.replace(agents=agents, **settings))
    if not scaled:
        controller.scales = policy.scales
    return controller


def mean_errors(controller, count):
    return errors(
        controller.problem, controller.act, controller.problem.sample(count, SEED)
    ).mean(0)


factors, columns = (
    pd.Index([0.5, 1, 1.25, 2, 4, 8], name="agents / agents in training"),
    {},
)
for name, policy in progress_bar(policies.items(), "plants"):
    curves = [
        mean_errors(deploy(policy, round(factor * policy.problem.agents)), 8)
        for factor in factors
    ]
    columns["tracking error", name] = [
        float(curve.mean() / curves[1].mean()) for curve in curves
    ]
    columns["at the end", name] = [float(curve[-1] / curves[1][-1]) for curve in curves]
transfer = pd.DataFrame(columns, index=factors)[["tracking error", "at the end"]]
assert (transfer.loc[1:, "tracking error"] < 1.1).all(axis=None)
assert (transfer.loc[1:, "at the end"] < 2).all(axis=None) and transfer.loc[
    0.5, "tracking error"
].max() < 3
transfer.round(2)

# %% [markdown]
# Each figure is relative to the training count, and the first prediction holds. With more agents the tracking error
# never rises by as much as 10%, and mostly falls, because the clip binds less. The tiny error that is left at the end
# can rise by more, though it does not double: the steady pushes were tuned to one quadrature rule. Half the swarm has half
# the strength and wider gaps, and pays for both.
#
# For the other two predictions we take the rod, and let 512 agents stand in for the limit.


# %%
def field_and_gradient(policy, agents):
    problem = policy.problem.replace(agents=agents, horizon=50).to(torch.float64)
    controller = policy.on(problem)
    run = rollout(problem, controller.act, *problem.sample(2, SEED))
    gradient = torch.autograd.grad(
        problem.error(run).mean(), list(controller.parameters())
    )
    return {
        "field": problem.field(run.x).detach(),
        "gradient": torch.cat([g.flatten() for g in gradient]),
    }


sizes, on_rod = [8, 16, 32, 64, 128, 256, 512], policies["heat"]
*finite, limit = (field_and_gradient(on_rod, agents) for agents in sizes)
gaps = {
    name: [
        float((each[name] - limit[name]).norm() / limit[name].norm()) for each in finite
    ]
    for name in limit
}
sweep = {
    scaled: [
        mean_errors(deploy(on_rod, agents, scaled, horizon=100), 4).mean()
        for agents in sizes
    ]
    for scaled in (True, False)
}

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2))
left.loglog(sizes[:-1], gaps["field"], "o-", color=COLOURS["DPC"], label="field")
left.loglog(
    sizes[:-1],
    gaps["gradient"],
    "s--",
    color=COLOURS["DPC"],
    label="gradient of the error",
)
left.loglog(
    [32, 256],
    gaps["field"][4] / 4 * np.array([16, 1 / 4]),
    ":",
    color=plotting.BLACK,
    label="$m^{-2}$",
)
right.loglog(
    sizes, sweep[True], "o-", color=COLOURS["DPC"], label="pushes scaled by $1/m$"
)
right.loglog(
    sizes, sweep[False], "s--", color=COLOURS["DPC variant"], label="not scaled"
)
for ax, label in [
    (left, "relative distance from the limit"),
    (right, "tracking error, 100 steps"),
]:
    ax.set(
        xlabel="agents (8 in training)", ylabel=label, xticks=sizes, xticklabels=sizes
    )
    ax.xaxis.minorticks_off()
    ax.legend()
plt.show()
assert (
    1.7 < np.log2(gaps["field"][4] / gaps["field"][5]) < 2.9
    and gaps["gradient"][4] < 0.01
)
assert max(sweep[True]) < 1.1 * sweep[True][0] and sweep[False][2] < sweep[True][2]
assert sweep[False][-1] > 10 * sweep[True][-1]

# %% [markdown]
# Once the clip has let go, the field converges at second order, and the gradient follows it, if less evenly.
# The unscaled swarm is treacherous. At first it tracks *better*, since it spends more effort, and feedback hides the excess: when
# others have removed the error, an agent sees none and eases off. Then the gain passes what a step of $0.001$ can
# bear, and the error leaps. The published heat policy, which has no such scaling, shows a leap too: trained
# with 30 agents, it ends with 9.6 times the error when there are 200.
#
# The same feedback covers for agents that fail. Below, find the size at which the unscaled swarm starts to
# chatter. Then switch agents off, and see how many the others can make up for.


# %% tags=["remove-output"]
def draw_rod(agents=8, scaled=True, failed_percent=0):
    controller = deploy(on_rod, agents, scaled, horizon=100)
    problem, working = controller.problem, torch.ones(agents, 2)
    working[
        np.random.default_rng(SEED).permutation(agents)[
            : agents * failed_percent // 100
        ]
    ] = 0
    with torch.no_grad():
        run = rollout(
            problem,
            lambda *now: controller.act(*now) * working.flatten(),
            *problem.sample(1, SEED),
        )
    figure, ax = plt.subplots(figsize=(7, 2.8), layout="none")
    figure.subplots_adjust(bottom=0.2)
    ax.plot(rod.grid, run.xi[0, 0], "--", color=COLOURS["reference"], label="target")
    ax.plot(
        rod.grid,
        problem.field(run.x[0, -2:]).T,
        color=COLOURS["DPC"],
        label=["steps 99 and 100", None],
    )
    alive = problem.positions(run.x[0, -1])[working[:, 0] > 0]
    ax.plot(alive, 0 * alive, "|", color=plotting.ORANGE, label="working agents")
    ax.set(
        xlabel="position $y$",
        ylabel="$z$",
        title=f"final error {problem.error(run)[0, -1]:.1e}",
    )
    ax.legend()
    plt.show()


plotting.explore(
    draw_rod,
    agents=[2, 4, 8, 16, 32, 64, 128, 192, 256, 384],
    scaled=True,
    failed_percent=(0, 90, 10),
)

# %% [markdown]
# ## Where it breaks: a penalty is not a promise
#
# The Fisher–KPP swarm keeps its distances in nearly every test run. But no agent senses another. They keep apart
# like dancers who have rehearsed, which works while everyone follows the steps. (A larger swarm has not rehearsed,
# and often has near misses inside the radius.) Let the wheels of the fifth agent jam.
#
# We also try a cure. Suppose each agent has a range finder, which gives the distance $n_i$ to its nearest
# neighbour. A **shield** shortens the step that the policy asks for, so that
#
# $$
# |v_i|\, \Delta t \le \min\bigl( \tfrac12 (n_i - r),\ d_i - 0.02 \bigr) .
# $$
#
# Two agents at a distance $s \ge r$ both have $n \le s$. Each moves by at most $(s - r)/2$, so by the triangle inequality
# they are still $r$ apart after the step. The walls are simpler still. By induction, a swarm that starts safe **stays
# safe for ever, under any policy**. The code adds 1% to both distances, for round-off.


# %%
def shielded(problem, law):
    def safe(x, xi, k):
        push, velocity = problem.split(law(x, xi, k))
        to_wall = 0.5 - (problem.positions(x) - 0.5).abs().amax(-1)
        room = torch.minimum(
            (problem.nearest(x) - 1.01 * problem.radius) / 2, to_wall - 1.01 * 0.02
        ).relu()
        brake = (room / (problem.dt * velocity.norm(dim=-1) + 1e-12)).clamp(max=1)
        return torch.cat([push, brake[..., None] * velocity], -1).flatten(1)

    return safe


# %%
def jammed(x, xi, k):
    inputs = moving(x, xi, k).view(len(x), 20, 2)
    inputs[:, 4, 1] = 0
    return inputs.flatten(1)


figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True)
rows = {}
for ax, name, law in zip(
    axes,
    ["jammed", "jammed, shielded"],
    [jammed, shielded(fisher, jammed)],
    strict=True,
):
    run = rollout(fisher, law, *tests)
    rows[name], paths = summary(fisher, run), fisher.positions(run.x[0])[..., 0]
    ax.plot(t, paths, color=COLOURS["DPC"], linewidth=0.8)
    ax.plot(
        t, paths[:, 4], color=plotting.ORANGE, linewidth=2, label="the jammed agent"
    )
    ax.set(xlabel="time", ylabel="position", title=name, ylim=(0, 0.6))
axes[0].legend(loc="lower left")
plt.show()
accident = pd.DataFrame(rows).T
assert accident.iloc[0, -1] > 0.8 and accident.iloc[1, -2:].max() == 0
assert (
    accident.loc["jammed, shielded", "tracking error"]
    < 1.3 * table.loc["learned, moving", "tracking error"]
)
accident

# %% [markdown]
# Unshielded, the agents behind drive straight through the jammed one, in nearly every run. With the shield they queue,
# there is no violation, and the tracking error rises only a little. The error at the end suffers more, since
# the queue leaves a gap in the swarm. The shield's weakness is caution: an agent that has used up its room stands still, even if it wants to move *away*. Lesson 05
# treats constraints and guarantees in general.
#
# ## Exercises
#
# Replace each `raise NotImplementedError` with your answer, and run the cell. If you are stuck, `hint` gives a
# first step. Solutions are in `solutions/12a_moving_agents.py`.

# %%
hint("12a.1")

# %% [markdown]
# ### 12a.1 Footprints in the plane
#
# A Gaussian in the plane is the product of one along each axis. Use that to add up the forcing
# $\sum_i u_i\, e^{-|y - p_i|^2 / 2\sigma^2}$ with one matrix product, and no array of size agents × $n$ × $n$.


# %% tags=["exercise"]
def plane_forcing(positions, pushes, y, sigma):
    """positions is (agents, 2), pushes (agents,), y (n,). Return (n, n), whose [a, b] is at (y[a], y[b])."""
    raise NotImplementedError


check("12a.1", plane_forcing)

# %% [markdown]
# ### 12a.2 A collision penalty that can be trained on
#
# Return the sum of $(r - |p_i - p_j|)_+^2$ over all pairs $i < j$. Its gradient must be finite, and must drive close
# agents apart.


# %% tags=["exercise"]
def collision_penalty(positions, radius):
    """positions is a tensor (agents, 2). Return a tensor that holds one number."""
    raise NotImplementedError


check("12a.2", collision_penalty)

# %% [markdown]
# ### 12a.3 A quadrature rule for an uneven swarm
#
# The weight $1/m$ suits even homes. If agents are dropped at random, a crowd pushes too hard and a lone agent too
# softly. Give each agent the length of the part of $[0, 1]$ that is nearer to it than to any other. What would an
# agent have to sense, to work out its own weight?


# %% tags=["exercise"]
def shares(positions):
    """positions is a tensor (agents,), in any order. Return each agent's weight, in the same order."""
    raise NotImplementedError


check("12a.3", shares)

# %% [markdown]
# ### 12a.4 A shield that lets go
#
# On the interval, only the neighbour *ahead* matters. Write a shield that clips each velocity so that an agent
# uses at most half of the spare room to that neighbour, where spare room is distance minus $r$. Leave out the walls.
# Why is it still safe? Afterwards, try it on the jammed swarm.


# %% tags=["exercise"]
def one_sided_shield(positions, velocities, radius, dt):
    """Both are tensors (agents,), and the positions increase, at least `radius` apart. Return safe velocities."""
    raise NotImplementedError


check("12a.4", one_sided_shield)

# %% [markdown]
# ## Summary
#
# - Positions are more states and velocities more inputs. A smooth footprint lets the gradient say where to go.
# - *Observed:* moving pays when the target is out of the agents' reach. Proportional control that spreads out, or
#   that acts on a plate where heat spreads by itself, comes close to the learned policy.
# - With pushes scaled by $1/m$, a swarm is a quadrature rule for a continuum of agents. *Observed:* the rule is of
#   second order, and up to eight times the training count the tracking error rises by less than 10%, if at all.
# - *Statistical:* the error is below the reported one on Fisher–KPP, and on the plate if effort is cheap. *Proved:* on
#   our scenarios for the rod, no controller can reach the reported one.
# - A penalty holds only in situations that training has seen. *Proved:* the shield keeps agents apart under any policy.
#
# ## References
#
# - P. Zanotta, D. Roy Sarkar, H. Zheng, S. Goswami and J. Drgoňa, *CINOC: Cardinality-Invariant Neural Operator
#   Policies for Scalable PDE Control*, ICML 2026, [arXiv:2605.25867](https://arxiv.org/abs/2605.25867). The tasks,
#   the sweep over swarm sizes, and the theorem on gradients.
# - P. Zanotta, D. Roy and H. Zheng, *Multi-Agent Differentiable Predictive Control for Zero-Shot PDE Scalability*,
#   [code](https://github.com/SOLARIS-JHU/Multi-Agent-DPC), 2025. The reported tracking errors.
# - M. Bongini, M. Fornasier, F. Rossi and F. Solombrino, *Mean-Field Pontryagin Maximum Principle*, Journal of
#   Optimization Theory and Applications, 2017, [doi:10.1007/s10957-017-1149-5](https://doi.org/10.1007/s10957-017-1149-5).
#   Optimal control in the limit of many agents.
