# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 11 · One policy, any number of agents
#
# A chaotic field lives on a long ring, and hundreds of small actuators sit along it. A network with one input
# for each grid point and one output for each actuator would be slow to train, and useless as soon as one
# actuator was added. **Can we train on 25 agents and a short ring, and then run 800 agents on a ring eight
# times as long, with the same weights?**
#
# After this lesson you will be able to
#
# - write a spectral PDE solver that gradients flow through;
# - build a policy that is tied to no grid, domain length or number of agents;
# - say how much it gains over proportional control, which is less than you may expect;
# - find, with pencil and paper, a number of agents at which every controller must fail.
#
# You need Fourier series, and differentiable predictive control (DPC) from lesson 02. Lesson 09 introduces
# branch and trunk networks, but all that we use of them is explained here.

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

from l2c_course import Trajectory, plotting, rollout, swarm, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## A field that will not settle
#
# The Kuramoto–Sivashinsky equation models wrinkled flame fronts and falling films of liquid. On a ring of
# length $L$, with $m$ agents, it reads
#
# $$
# z_t + z z_y + z_{yy} + z_{yyyy} = \sum_{i=0}^{m-1} u_i(t)\, e^{-(y - p_i)^2/2}, \qquad |u_i| \le 1 .
# $$
#
# Agent $i$ stands at $p_i = (i + \tfrac12) h$, where $h = L/m$ is the **spacing**, and pushes on the field
# through a Gaussian footprint. The goal is the flat state $z = 0$.
#
# That state is unstable. Put a small wave $z = a(t)\, e^{\mathrm i q y}$ into the equation, and drop the
# forcing and the quadratic term. What remains is
#
# $$
# \dot a = \sigma(q)\, a, \qquad \sigma(q) = q^2 - q^4 .
# $$
#
# Long waves, with $0 < |q| < 1$, grow. The term $z z_y$ steepens them into short waves, which decay. Let us watch
# this on a short ring, which we call the *patch*.

# %%
patch = systems.kuramoto_sivashinsky(length=62.5, points=128, agents=25)
start = patch.sample(
    1, seed=SEED
)  # A state from the chaotic attractor, and the target zero.


def idle(problem):
    return lambda z, xi, k: torch.zeros(len(z), problem.agents)


def show_field(ax, problem, z, title):
    """One run, with time across and position up."""
    extent = (0, (len(z) - 1) * problem.dt, 0, problem.length)
    ax.set(xlabel="time", ylabel="position", title=title)
    return ax.imshow(
        z.T,
        extent=extent,
        origin="lower",
        aspect="auto",
        cmap="RdBu_r",
        vmin=-3,
        vmax=3,
    )


# %%
free = rollout(patch, idle(patch), *start, steps=3000).x[0]
q = np.linspace(0, 1.3, 200)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), width_ratios=(1, 2))
left.plot(q, q**2 - q**4, color=plotting.BLACK)
left.fill_between(
    q, q**2 - q**4, where=q < 1, color=plotting.ORANGE, label="waves that grow"
)
left.set(xlabel="wavenumber $q$", ylabel=r"growth rate $\sigma(q)$")
left.legend(loc="lower left")
figure.colorbar(show_field(right, patch, free, "no control"), label="field $z$")
plt.show()
assert 1 < free.square().mean() < 2.5

# %% [markdown]
# The field forms cells about as long as the fastest-growing wave, $2\pi\sqrt2 \approx 9$. They wander, merge and
# split for ever, and the **energy**, the mean of $z^2$ over the ring, stays of order one.
#
# Notice that a cell deals only with its neighbours. A longer ring holds more cells, but they are the same kind
# of cells. The whole lesson rests on this: what is learned on the patch should hold anywhere.
#
# ## A solver that gradients flow through
#
# DPC differentiates through the plant, so we write the solver in torch. In a Fourier series, $\partial_y$ is
# multiplication by $\mathrm i q$. With $z z_y = \tfrac12 (z^2)_y$, and $F$ for the forcing, each coefficient obeys
#
# $$
# \dot{\hat z} = \sigma \hat z - \tfrac{\mathrm i q}{2}\, \widehat{z^2} + \hat F .
# $$
#
# The shortest wave on our grid has $\sigma \approx -1700$, so explicit Euler would need steps of about $0.001$.
# We treat the linear term by the trapezoidal rule (Crank–Nicolson), which is stable at any step, and
# only the rest explicitly. That allows $\Delta t = 0.05$:
#
# $$
# \hat z^+ = \frac{(1 + \tfrac{\Delta t}{2}\sigma)\, \hat z
#   + \Delta t\, \bigl(-\tfrac{\mathrm i q}{2}\, \widehat{z^2} + \hat F\bigr)}{1 - \tfrac{\Delta t}{2}\sigma} .
# $$
#
# Adding up $m$ footprints at every grid point would cost agents × points. Even spacing offers a short cut.
# Shifting a footprint only turns the phase of its transform, so for the wave $q = 2\pi n/L$,
#
# $$
# \hat F_n = \frac{\sqrt{2\pi}}{L}\, e^{-q^2/2}\, e^{-\mathrm i q h/2} \sum_{i=0}^{m-1} u_i\, e^{-2\pi \mathrm i\, n i/m} .
# $$
#
# The sum is entry $n \bmod m$ of the discrete Fourier transform of $u$. All else is a constant for each wave,
# and a step takes three lines.

# %%
plotting.show_source(patch.step)

# %% [markdown]
# Never train through a solver that you have not tested. The explicit part makes this one first order: halving
# the step should halve the error. And the gradient that autograd finds should agree with finite differences.

# %%
precise = patch.to(torch.float64)
pushes = torch.linspace(-1, 1, patch.agents, dtype=torch.float64)[None]


def final_field(u, dt=0.05):
    return rollout(
        precise.replace(dt=dt), lambda z, xi, k: u, *start, steps=round(1 / dt)
    ).x[0, -1]


fields = [final_field(pushes, dt) for dt in (0.05, 0.025, 0.0125)]
order = torch.log2((fields[0] - fields[1]).norm() / (fields[1] - fields[2]).norm())
print(f"observed order in time: {order:.2f}")
assert 0.85 < order < 1.15
assert torch.autograd.gradcheck(
    lambda u: final_field(u).square().mean(), pushes.requires_grad_()
)

# %% [markdown]
# ## The baseline: push against what you feel
#
# The task comes from the tutorial of CINOC (Zanotta et al., 2026), whose *cardinality-invariant* policies are
# the published work that we compare with. It is to calm a ring of length 500 in $N = 200$ steps, at the cost
#
# $$
# J = 10\ \operatorname{mean} z^2 + 0.001\ \operatorname{mean} u^2 ,
# $$
#
# with means over time, and over the ring or the agents. Before any learning, try the simplest law there is. Each
# agent measures the field where it stands, and pushes back: $u_i = \operatorname{clip}(-g\, z(p_i))$.
#
# How large should the gain $g$ be? Take a small, nearly flat field. Each footprint has area $\sqrt{2\pi}$, and
# there is one in each length $h$, so the agents together apply a forcing of about $-g \sqrt{2\pi}\, z / h$. One step
# multiplies the field by
#
# $$
# 1 - \frac{g \sqrt{2\pi}\, \Delta t}{h} .
# $$
#
# A fixed gain therefore acts more strongly as the swarm gets denser. For $g = 6$, the factor passes $-1$ at
# $h = 0.38$, or about 1,330 agents: each step then overshoots by more than it corrects. The cure is to make
# the gain proportional to $h$, so that each agent answers for its own share of the ring. This is **mean-field
# scaling**. The choice $g = h / (\sqrt{2\pi}\, \Delta t)$ makes the factor zero. We keep both laws as baselines.


# %%
def proportional(problem, gain=6.0):
    read = problem.sensors(offsets=[0.0])
    return lambda z, xi, k: (-gain * read(z, xi)[..., 0]).clamp(-1, 1)


def scaled_proportional(problem):
    return proportional(
        problem, gain=problem.share / (np.sqrt(2 * np.pi) * problem.dt)
    )  # share is h


# %% [markdown]
# ## A policy that is an operator
#
# We want a map from the function $z$ to a push at *any* position $p$: an operator. An agent is then just a place
# where that operator is evaluated, and more agents are more evaluations. All of them run
#
# $$
# u_i = \operatorname{clip}\Bigl( h \sum_{l=1}^{32} b_l\bigl(z(p_i + s_1), \dots, z(p_i + s_{13})\bigr)\; \tau_l(h) \Bigr) .
# $$
#
# This is a DeepONet. The **branch** network $b$ turns sensor readings into features, and the **trunk** network
# $\tau$ says how to weigh them. Four choices make it transfer.
#
# | choice | what it buys |
# |---|---|
# | An agent reads only its surroundings, and does not know its position | any length of ring |
# | The 13 offsets $s_j$ span $\pm 4$ **units of length**, and readings are interpolated | any grid |
# | All agents share the weights, the trunk sees $h$, and the output is scaled by $h$ | any number of agents |
# | The branch has no biases, so $b(0) = 0$ | $z = 0$ is an exact equilibrium |
#
# The second choice is easy to get wrong. Sensors that are counted in grid cells close up when the grid is
# refined, and the network then sees a different field. The fourth decides how calm the field gets: with a bias,
# agents keep pushing a little at $z = 0$, and the energy stops falling.

# %%
plotting.show_source(swarm.BranchTrunk.forward, swarm.Policy.act)

# %% [markdown]
# Here `read` interpolates the field at the sensors, `context` is the spacing, and `scales` holds the factor $h$.
# The manual's page on [swarms](../book/swarms.md) lists the options.
#
# ## Train on the patch
#
# Training is DPC as in lesson 02: simulate the closed loop, and descend the gradient of its cost. Three things
# are particular to this plant.
#
# 1. **Spacings take turns**, from 3 down to 0.3, so that the trunk learns what each calls for. Their costs differ
#    tenfold and more. The gradient of $\log J$ is a *relative* change, so the logarithm gives each an equal say.
# 2. **Runs are short**, at most 70 steps. Most of the cost is paid by then, and a chaotic plant has no time to
#    blow up the gradient.
# 3. **Decay is rewarded.** To $J$, energies of $10^{-4}$ and $10^{-12}$ are all the same. A small multiple of the
#    logarithm of the final energy tells them apart, and a quarter of the runs start near zero.

# %%
plotting.show_source(swarm.loss)

# %%
policy = swarm.train(patch, seed=SEED)
weights = sum(weight.numel() for weight in policy.parameters())
print(
    f"{weights:,} weights, {len(policy.history.losses)} updates, {policy.history.seconds:.0f} s"
)

# %% [markdown]
# For comparison, the published recipe trains on the whole ring, with 500 updates on batches of 64. That takes
# about 80 minutes on one processor core, so its tutorial loads stored weights. We owe the difference to locality.
#
# What did the agents learn? Near $z = 0$ the policy is linear, and its derivative with respect to each sensor
# shows what that sensor counts for.

# %%
offsets = policy.network.settings["offsets"]
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3))
rounds = np.reshape(
    policy.history.losses, (-1, len(swarm.recipe(patch).practice))
).mean(1)
left.plot(
    len(swarm.recipe(patch).practice) * np.arange(1, len(rounds) + 1),
    rounds,
    color=COLOURS["DPC"],
)
left.set(xlabel="update", ylabel="loss, mean of one turn of spacings")
for agents, style in [(21, "o-"), (25, "s--"), (100, "^:")]:
    controller = policy.on(patch.replace(agents=agents))
    nothing, context = (
        torch.zeros(len(offsets), requires_grad=True),
        controller.problem.context(start.x0),
    )
    (slopes,) = torch.autograd.grad(
        controller.scales * controller.network(nothing, context), nothing
    )
    right.plot(
        offsets, slopes, style, color=COLOURS["DPC"], label=f"$h$ = {62.5 / agents:.1f}"
    )
    assert slopes.sum() < 0 and slopes[5:8].sum() < 0
right.set(
    xlabel="sensor offset $s_j$",
    ylabel=r"$\partial u / \partial z(p + s_j)$ at $z = 0$",
)
right.legend()
plt.show()

# %% [markdown]
# The loss falls quickly, and the later gains are hidden in the noise of small batches. The learned law is negative
# feedback on the field around the agent, and it is gentler in a dense swarm. Proportional control would be a
# single spike at $s = 0$. Read nothing into the zigzags: in a smooth field, neighbouring sensors are nearly
# interchangeable.
#
# ## Eight times the ring, without retraining
#
# `policy.on(problem)` places the sensors on another grid and sets $h$. It changes no weight. We draw new
# states on $L = 500$, and run to $t = 20$. The cost covers the first half, as the task says.

# %%
ring = systems.kuramoto_sivashinsky(length=500.0, points=1024, agents=200)
controllers = {
    "learned": policy.on,
    "proportional": proportional,
    "scaled proportional": scaled_proportional,
}
styles = {
    "learned": {"color": COLOURS["DPC"], "marker": "o", "markersize": 9},
    "proportional": {
        "color": COLOURS["proportional"],
        "linestyle": "--",
        "marker": "x",
    },
    "scaled proportional": {
        "color": COLOURS["proportional"],
        "linestyle": ":",
        "marker": ".",
    },
}


def judge(problem, controller, scenarios):
    """The mean cost of the first 200 steps, and the mean energy at each step up to t = 20."""
    run = rollout(problem, controller, *scenarios, steps=400)
    cost = problem.cost(Trajectory(run.x[:, :201], run.u[:, :200], run.xi[:, :201]))
    return cost.mean().item(), run.x.double().square().mean((0, 2)).numpy()


# %%
tests, counts = ring.sample(6, seed=SEED), [168, 200, 400, 800, 1600]
costs, energies = pd.DataFrame(index=list(controllers), columns=counts, dtype=float), {}
for agents in progress_bar(counts, "swarms"):
    problem = ring.replace(agents=agents)
    for name, controller_for in controllers.items():
        costs.loc[name, agents], energies[name, agents] = judge(
            problem, controller_for(problem), tests
        )
costs.rename_axis(columns="cost, by number of agents").round(4)

# %% [markdown]
# To place the published weights in this picture, we quote results that were measured with them on 16 other initial
# states. Costs vary with the sample, so we divide each by that of proportional control on the same states.

# %%
# agents: the published weights' cost, their energy at t = 20, and the cost of proportional control beside them
PUBLISHED = {
    168: (1.9440, 3e-4, 1.9536),
    200: (1.3463, 1e-5, 1.3441),
    400: (0.6136, 2e-3, 0.5996),
    800: (0.3673, 9e-3, 0.2823),
}
published = pd.Series(
    {agents: cost / baseline for agents, (cost, _, baseline) in PUBLISHED.items()}
)
relative = costs / costs.loc["proportional"]

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4))
for name, style in styles.items():
    left.plot(relative.loc[name, published.index], label=name, **style)
    right.semilogy(counts, [energies[name, agents][-1] for agents in counts], **style)
left.plot(published, "s-", color=COLOURS["published"], label="published weights")
right.plot(
    published.index,
    [row[1] for row in PUBLISHED.values()],
    "s-",
    color=COLOURS["published"],
)
left.set(xscale="log", xlabel="agents", ylabel="cost / cost of proportional control")
right.set(xscale="log", xlabel="agents", ylabel="energy at $t = 20$")
for ax, ticks in [(left, counts[:-1]), (right, counts[1:])]:
    ax.set_xticks(ticks, ticks)
    ax.minorticks_off()
left.legend()
plt.show()

# %%
gain = 1 - costs.loc["learned"] / costs.drop("learned").min()
print(
    "gain over the better proportional law:",
    ", ".join(f"{g:.1%} at {m}" for m, g in gain.items()),
)
assert (relative.loc["learned", published.index] < published).all()
assert (
    0.02 < gain[168] < 0.1
    and 0 < gain[200] < 0.03
    and gain[[400, 800]].abs().max() < 0.03
)
assert all(energies["learned", agents][-1] < 1e-10 for agents in counts[1:])
assert (
    energies["proportional", 1600][-1] > 1e-3
    and energies["scaled proportional", 1600][-1] < 1e-10
)

# %% [markdown]
# Here is what we observe on this sample. In the right panel, the green lines mostly hide under the blue one.
#
# - **The transfer works.** The policy costs less than the published weights at all four counts. From 200 agents
#   up, it takes the energy below $10^{-10}$, while the published weights leave $10^{-5}$ or more. (Energies near
#   $10^{-31}$ are round-off.)
# - **Proportional control comes very close.** From 200 to 800 agents, one line of code is within 3% of the
#   network, and calms the field just as well. Most of the cost is paid in the first moments, when the agents
#   push as hard as they can, and there is little to decide.
# - **Learning pays where agents are scarce**, and then by a few per cent. At 168 agents, it helps to see what
#   goes on between oneself and one's neighbours.
# - **The scaling matters more than the network.** At 1,600 agents the fixed gain fails, as we predicted. Both
#   laws that scale with $h$ are unharmed.
#
# If this plant were your job, you should use scaled proportional control. The learned policy earns its keep when
# no good law is at hand. Lessons 12a and 12b try it on agents that must also decide where to go.
#
# The animation shows 200 agents at work, on a fifth of the ring. The pushes sit at their limits until the
# large cells are gone. What remains is a ripple that passes through zero at each agent. Remember that ripple.

# %%
run = rollout(ring, policy.on(ring), *tests.select([0]), steps=100)
figure, ax = plt.subplots(figsize=(8, 2.8))
(line,) = ax.plot(ring.grid, run.x[0, 0], color=plotting.BLACK, label="field $z$")
(dots,) = ax.plot(
    ring.positions, run.u[0, 0], "o", color=COLOURS["DPC"], label="pushes $u_i$"
)
ax.set(
    xlim=(0, 100),
    ylim=(-3.2, 3.2),
    xlabel="position $y$",
    ylabel="$z$ and $u$",
    title="$t$ = 0.0",
)
figure.legend(loc="outside right upper")


def draw_frame(k):
    line.set_ydata(run.x[0, k])
    dots.set_ydata(run.u[0, k])
    ax.set_title(f"$t$ = {k * ring.dt:.1f}")


plotting.animate(figure, draw_frame, range(0, 100, 4), fps=6)

# %% [markdown]
# ### Other grids
#
# A seed gives the same initial fields on every grid, so we can change the grid alone. If the policy is really an
# operator on functions, the cost should barely move, wherever the agents fall between the grid points.

# %%
grids = {}
for points in (777, 1024, 4096):
    problem = ring.replace(points=points)
    cost, energy = judge(problem, policy.on(problem), problem.sample(2, seed=SEED))
    grids[points] = cost
    print(f"{points:5} points: cost {cost:.4f}, energy at t = 20 {energy[-1]:.0e}")
    assert energy[-1] < 1e-10
assert max(grids.values()) / min(grids.values()) < 1.002

# %% [markdown]
# The cost agrees to 0.2%. The finest grid ends with more energy, and the solver is to blame. For very short waves
# the Crank–Nicolson factor is close to $-1$, so the round-off of the first steps lingers in them.
#
# ## Where it breaks: too few agents
#
# With 168 agents, every controller was left with an energy near $10^{-4}$. Was the training at fault? Look at the
# ripple of the animation, $w(y) = \cos(\pi y / h)$. It fits on the ring when $m$ is even, and it is zero at every agent. About each
# agent it is odd, while the footprint is even, so
#
# $$
# \int w(y)\, e^{-(y - p_i)^2/2}\, \mathrm d y = 0 \quad \text{for every } i .
# $$
#
# Multiply the linearised equation by $w$ and integrate over the ring. The forcing drops out, and the ripple's
# amplitude obeys
#
# $$
# \dot a = \sigma(\pi/h)\, a, \qquad \text{whatever the agents do.}
# $$
#
# The ripple is an **uncontrollable mode**. That proves two things about the linearised plant, for every
# controller, with any sensors and any amount of training.
#
# 1. The ripple's energy cannot fall faster than $e^{2\sigma(\pi/h) t}$.
# 2. If $h \ge \pi$, then $\sigma(\pi/h) \ge 0$ and the ripple does not decay at all. An even number $m \le L/\pi$
#    of agents cannot stabilise the flat state. On our ring, $L/\pi = 159.2$.
#
# For $h > \pi$ the instability carries over to the full equation under any smooth feedback, because the closed
# loop keeps an eigenvalue with a positive real part. Let us test both statements.

# %%
for agents in (140, 158):
    problem = ring.replace(agents=agents)
    _, energies["learned", agents] = judge(problem, policy.on(problem), tests)

figure, ax = plt.subplots(figsize=(7, 3.6))
t = ring.dt * np.arange(401)
for agents, colour in [
    (140, plotting.PURPLE),
    (158, plotting.ORANGE),
    (168, plotting.SKY),
    (200, plotting.BLUE),
]:
    energy, q = energies["learned", agents], np.pi * agents / ring.length
    ax.semilogy(
        t,
        energy,
        color=colour,
        label=f"{agents} agents, $h$ = {ring.length / agents:.2f}",
    )
    if q > 1:
        limit = energy[200] * np.exp(2 * (q**2 - q**4) * (t[200:] - 10))
        ax.semilogy(
            t[200:],
            limit,
            ":",
            color=plotting.BLACK,
            label="the ripple's rate" if agents == 200 else None,
        )
        assert 0.1 < energy[-1] / limit[-1] < 3
    else:
        assert energy[-1] > 1e-3
ax.set(xlabel="time $t$", ylabel="energy under the learned policy")
ax.legend()
plt.show()

# %% [markdown]
# With 168 and 200 agents, the energy ends up falling at about the ripple's own rate. The policy has removed what
# can be removed, and the rest is waiting. With 158 agents or fewer, the field does not become flat. No larger
# network would help: the remedy is more agents, or uneven spacing, so that no wave has a node at all of them.
#
# With an odd $m$ the ripple does not fit on the ring, and the proof does not apply. Does that rescue a local
# policy? Try it on the patch, where $L/\pi = 19.9$. Then find the number of agents at which the fixed gain starts
# to overshoot; our estimate says 167.


# %% tags=["remove-output"]
def draw_swarm(agents, law):
    problem = patch.replace(agents=agents)
    z = rollout(problem, controllers[law](problem), *start, steps=120).x[0]
    figure, ax = plt.subplots(figsize=(7, 2.6), layout="none")
    figure.subplots_adjust(bottom=0.2)
    title = f"z from -3 (blue) to 3 (red); spacing {problem.share:.2f}; final energy {z[-1].square().mean():.0e}"
    show_field(ax, problem, z, title)
    plt.show()


plotting.explore(
    draw_swarm,
    agents=[10, 14, 17, 18, 19, 20, 21, 22, 25, 50, 160, 175, 250],
    law=list(controllers),
)

# %% [markdown]
# ## Exercises
#
# Replace each `raise NotImplementedError` with your answer, and run the cell. If you are stuck, `hint` gives a
# first step. Solutions are in `solutions/11_one_policy_any_number_of_agents.py`.

# %%
hint("11.1")

# %% [markdown]
# ### 11.1 Size a swarm
#
# You want the ripple's *energy* to fall at least as fast as $e^{-rt}$, for a given
# rate $r > 0$. Return the smallest even number of agents that allows this on a ring of a given length.


# %% tags=["exercise"]
def fewest_agents(length, rate):
    """The smallest even m for which the energy of cos(π m y / length) decays at `rate` or faster."""
    raise NotImplementedError


check("11.1", fewest_agents)

# %% [markdown]
# ### 11.2 Sensors in physical units
#
# A field is stored at the points $y_j = jL/n$, for $j = 0, \dots, n-1$. Read it
# at any places, also below $0$ and beyond $L$. Linear interpolation is enough. Gradients must reach the field.


# %% tags=["exercise"]
def read_field(z, length, places):
    """The fields z, (batch, n), at `places`, a tensor (count,). Return (batch, count)."""
    raise NotImplementedError


check("11.2", read_field)

# %% [markdown]
# ### 11.3 Use the symmetry
#
# If $z(t, y)$ solves the equation with forcing $F(t, y)$, then $-z(t, -y)$ solves it with
# $-F(t, -y)$. Our network was never told. Given any `law` from fields to pushes, return one that respects the
# symmetry, and that equals `law` if that does already. Afterwards, see with `judge` whether it lowers the cost.


# %% tags=["exercise"]
def symmetrised(law):
    """`law` maps z, (batch, points), to u, (batch, agents). Return a function of the same kind."""
    raise NotImplementedError


check("11.3", symmetrised)

# %% [markdown]
# ### 11.4 Is the flat state stable?
#
# A few runs that decay prove nothing about the next one. Linearise one step of
# the closed loop at $z = 0$, and return the growth rate, per unit of time, of the amplitude of its least stable
# mode. If that is negative, all small enough fields decay. Then try `policy.on(problem)` on the patch with 18, 22
# and 25 agents, and compare with $\sigma(\pi/h)$.


# %% tags=["exercise"]
def growth_rate(problem, controller):
    """Use problem.step(z, u, xi), controller(z, xi, 0), problem.points and problem.dt. Return a number."""
    raise NotImplementedError


check("11.4", growth_rate)

# %% [markdown]
# ## Summary
#
# - A spectral solver is a few FFTs, and autograd differentiates it like any other layer.
# - Local sensors in physical units, shared weights and mean-field scaling free a policy from the grid, the
#   domain and the number of agents. So it can be trained where training is cheap.
# - *Observed:* trained on the patch, the policy beats the published weights on the whole ring, and takes the
#   energy below $10^{-10}$ with 200 to 1,600 agents. Proportional control is within 3% of it from 200 to 800.
# - *Proved:* with an even number $m \le L/\pi$ of evenly spaced agents, the linearised plant has a mode that neither
#   decays nor can be controlled. Check what the actuators can reach before you blame the training.
#
# ## References
#
# - P. Zanotta, D. Roy Sarkar, H. Zheng, S. Goswami and J. Drgoňa, *CINOC: Cardinality-Invariant Neural Operator
#   Policies for Scalable PDE Control*, ICML 2026, [arXiv:2605.25867](https://arxiv.org/abs/2605.25867);
#   [code and tutorials](https://github.com/SOLARIS-JHU/CINOC). The task and the
#   published weights.
# - J. Drgoňa, *Learning to Control*, SciML tutorial at L4DC 2026.
# - L. Lu, P. Jin, G. Pang, Z. Zhang and G. E. Karniadakis, *Learning nonlinear operators via DeepONet based on the
#   universal approximation theorem of operators*, Nature Machine Intelligence 3, 218–229, 2021.
# - S. N. Gomes, D. T. Papageorgiou and G. A. Pavliotis, *Stabilising nontrivial solutions of the generalised
#   Kuramoto–Sivashinsky equation using feedback and optimal control*,
#   [arXiv:1505.06086](https://arxiv.org/abs/1505.06086). How the number of actuators relates to the unstable modes.
