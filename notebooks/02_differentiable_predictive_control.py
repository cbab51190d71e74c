# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 02 · Differentiable predictive control
#
# Model predictive control (MPC) solves an optimisation problem every time it acts. **Can we do that work once,
# in advance, for every situation the plant may meet, and keep only a small network?**
#
# We can, if the model of the plant can be differentiated. The method is differentiable predictive control
# (DPC). After this lesson you will be able to
#
# - write a closed loop as one differentiable function of a policy's weights, and train it in a dozen lines;
# - keep inputs inside their bounds by construction, and states inside theirs by penalties;
# - measure a policy against MPC on the same problem, and tell a bad policy from an impossible task;
# - decide whether your policy needs a clock.
#
# You need the optimal control problem and MPC from lesson 01, and you should have seen `loss.backward()` in torch.

# %% tags=["set-up", "remove-cell"]
# On Colab, or for a lone notebook, this installs the course. Where it is installed, this does nothing.
import importlib.util
import subprocess
import sys

REPOSITORY = ""
if not importlib.util.find_spec("l2c_course"):
    if not REPOSITORY:
        raise RuntimeError("Put the course's git URL in REPOSITORY, or run `python course.py lab` in a copy.")
    print("Fetching the course.", flush=True)
    command = [sys.executable, "-m", "pip", "install", "--no-deps", f"git+{REPOSITORY}", "lazy-loader"]
    pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise RuntimeError(pip.stderr)
    importlib.invalidate_caches()
importlib.import_module("l2c_course.installing").complete()

# %%
import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

import l2c_course
from l2c_course import dpc, mpc, plotting, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## The plant: two tanks, one pump
#
# A pump of strength $p$ lifts water to a valve, which sends the share $v$ to the lower tank and the rest to the
# upper one. The upper tank drains into the lower, and the lower drains away. Outflow goes with the square root of
# the level (Torricelli's law), so the levels $x = (x_1, x_2)$ obey
#
# $$
# \dot x_1 = 0.08\,(1 - v)\,p - 0.04\sqrt{x_1}, \qquad
# \dot x_2 = 0.08\,v\,p + 0.04\sqrt{x_1} - 0.04\sqrt{x_2}.
# $$
#
# The input is $u = (p, v) \in [0, 1]^2$. Two things make this harder than it looks. The inputs multiply each
# other, and nothing can pump water *out*: a tank that is too full can only be left to drain.
#
# One Runge–Kutta step of length 1 turns the equations into a map $x_{k+1} = f(x_k, u_k)$. Here is the code that
# the course runs. It uses the functions of `l2c_course.maths`, which work on torch's tensors and on the symbols
# of the MPC solver alike, so the plant is typed only once.

# %%
problem = systems.two_tank()
plotting.show_source(problem.dynamics)

# %% [markdown]
# ## A family of problems
#
# Both levels should go to a reference $r$ within $N = 30$ steps. The reference is this problem's *parameter*,
# written $\xi$ in general. An initial state and a parameter together make a *scenario* $(x_0, \xi)$, and each
# scenario poses its own optimal control problem:
#
# $$
# \min_{u_0, \dots, u_{N-1}} J = \sum_{k=0}^{N-1} \ell(x_k, u_k; \xi) + \ell_N(x_N; \xi)
# \quad \text{subject to} \quad x_{k+1} = f(x_k, u_k; \xi), \quad g(x_k, u_k; \xi) \le 0.
# $$
#
# MPC solves this for the one scenario in front of it. DPC looks for a *policy* $u_k = \pi_\theta(x_k, \xi, k)$,
# a network with weights $\theta$, that does well on average over all of them:
#
# $$
# \min_\theta \; \mathbb E_{x_0, \xi} \left[ J \right]
# \quad \text{subject to} \quad u_k = \pi_\theta(x_k, \xi, k), \quad x_{k+1} = f(x_k, u_k; \xi).
# $$
#
# Nothing is lost by averaging. If some policy is optimal in every scenario, it also has the lowest mean; and a
# policy that reaches this lowest mean must be optimal in almost every scenario *that the distribution produces*.
# We will come back to those last words. Here levels and reference are drawn uniformly from $[0, 1]$.
#
# We now build the method from three parts, in plain torch: a policy, a closed loop and a loss.
#
# ### A policy that cannot break its bounds
#
# The pump cannot run at 110%. We pass the network's output through a sigmoid, whose values lie in $(0, 1)$. The
# input bounds then hold for any weights and any state, trained or not. This is the lesson's one *proved*
# guarantee. Our first policy sees the levels and the reference, and ignores the step $k$.

# %%
torch.manual_seed(SEED)
network = nn.Sequential(nn.Linear(3, 32), nn.GELU(), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 2))


def plain_policy(x, xi, k):
    features = 2 * torch.cat([x, xi], dim=-1) - 1  # from [0, 1] to [-1, 1]
    return torch.sigmoid(network(features))


# %% [markdown]
# ### The closed loop is a deep network
#
# Policy and plant take turns:
#
# $$
# x_0 \xrightarrow{\;\pi_\theta\;} u_0 \xrightarrow{\;f\;} x_1 \xrightarrow{\;\pi_\theta\;} u_1
# \xrightarrow{\;f\;} \cdots \xrightarrow{\;f\;} x_N .
# $$
#
# This is a recurrent network of 30 layers that share their weights, in which half of each layer is physics and
# has nothing to learn. Every operation is differentiable almost everywhere, so autograd can follow a change in
# $\theta$ through all of it. The first axis of each tensor runs over scenarios, so one loop simulates a whole batch.


# %%
def closed_loop(policy, x, xi):
    states = [x]
    for k in range(problem.horizon):
        u = policy(x, xi, k)
        x = problem.dynamics(x, u, xi)
        states.append(x)
    return torch.stack(states, dim=1)  # (batch, time, tank)


# %% [markdown]
# ### State constraints become penalties
#
# No output layer can keep a *state* in bounds, since the state is the outcome of all earlier inputs. So we charge
# for a violation of $g \le 0$ with the penalty $\max(0, g)$, which torch calls `relu`. It is zero where the constraint holds,
# and elsewhere its gradient points the way back. The cost of NeuroMANCER's two-tank tutorial, which we adopt, is
#
# $$
# J = \underbrace{5\,\overline{(x_k - r)^2}}_{\text{tracking}}
# + \underbrace{10\,\overline{\max(0, -x_k) + \max(0, x_k - 1)}}_{\text{level limits}}
# + \underbrace{10\,\overline{\max(0, |x_N - r| - 0.01)}}_{\text{final band}},
# $$
#
# where a bar is a mean over both tanks, and in the first two terms over time too. A penalty makes a violation
# expensive; it does not make it impossible. Lesson 05 is about that difference, and about the common variant $\max(0, g)^2$.


# %%
def cost(states, xi):
    error = states - xi[:, None]
    tracking = 5 * error.square().mean(dim=(1, 2))
    limits = 10 * (torch.relu(-states) + torch.relu(states - 1)).mean(dim=(1, 2))
    band = 10 * torch.relu(error[:, -1].abs() - 0.01).mean(dim=1)
    return tracking + limits + band


# %% [markdown]
# The package holds the same problem as one *statement*, which its trainer, its MPC and its evaluator all read.
# A `Constraint` with a `price` is such a penalty, and is called *soft*. One without a price, like the cart's limits in lesson 01, is *hard*.
# We check that the statement and our own code agree.

# %%
plotting.show_source(systems.two_tank)

x0, xi = problem.sample(100, seed=SEED)
ours = cost(closed_loop(plain_policy, x0, xi), xi)
assert torch.allclose(ours, problem.cost(l2c_course.rollout(problem, plain_policy, x0, xi)), atol=1e-4)

# %% [markdown]
# ## The algorithm
#
# What remains is stochastic gradient descent on the loss $\mathcal L(\theta)$, the mean of $J$ over a batch. This is Algorithm 5
# of Drgoňa's tutorial: **sample** scenarios, **simulate** the closed loop, **score** it, **differentiate**, **step**.

# %%
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
plain_losses = []
for _ in progress_bar(range(160)):
    x0, xi = torch.rand(256, 2), torch.rand(256, 1)  # sample
    states = closed_loop(plain_policy, x0, xi)  # simulate
    loss = cost(states, xi).mean()  # score
    optimiser.zero_grad()
    loss.backward()  # differentiate, back through all 30 steps
    optimiser.step()  # step
    plain_losses.append(loss.item())

print(f"loss: {plain_losses[0]:.2f} at first, {np.mean(plain_losses[-20:]):.2f} at the end")
assert np.mean(plain_losses[-20:]) < plain_losses[0] / 3

# %% [markdown]
# That is all of DPC. It is worth noticing what the loop did *not* need.
#
# **No demonstrations.** The only data are random scenarios, which cost nothing. (They are also called *collocation points*: places where
# we test the policy, with no answer attached.) Nobody told the network what a
# good input is: the cost judges the *outcome*, and the model traces the blame back to each input. To imitate MPC
# (lesson 06), we would need one optimisation for each training example.
#
# **No value function.** To improve $u_k$ we must know how it changes all later costs. Reinforcement learning has
# no model to ask, so it fits a second network to those costs, or estimates the slope from random trials. Here the
# remaining steps of the simulation *are* the cost to go of the present policy, and the chain rule gives its exact
# slope. Lesson 03 writes that recursion out.
#
# The price of both is a differentiable model that can be trusted (lesson 08).
#
# ## From a working loop to a good policy
#
# `dpc.train` runs the same five steps, for the same 160 updates, with remedies for five common troubles. It goes on only if the cost is still falling.
#
# | trouble | remedy |
# |---|---|
# | features differ in size, and the small error $x - r$ matters most | scale each by the problem's own range; add the error, magnified |
# | the best input depends on the time that is left | add the step $k$ |
# | a sigmoid that is stuck at 0 or 1 passes no gradient | a small penalty on large arguments |
# | the loss is far steeper in some directions than in others | SOAP, which is Adam in a rotated basis; a learning rate that rises, then falls to zero |
# | a rare scenario gives a huge gradient (here, a nearly empty tank) | at each step, cut each run's gradient to three times what most runs have; lesson 17 shows why |
#
# Its loss, below, has three terms. `cost` is our $J$, with the soft constraints in it. `penalty` serves hard constraints, so it is zero for the tanks;
# lesson 05 explains it, and the extra rounds of training that come with it. `saturation` is the third remedy, where `logits` are the network's outputs
# before they are squashed into the bounds. It is scaled by `size`, the batch's mean cost, so that the units of the cost do not matter.

# %%
plotting.show_source(dpc.loss)

# %% [markdown]
# We train twice. The second policy is *stationary*: it gets every remedy but the step $k$. Such a policy may run without end, so half of its training
# runs go on from where earlier ones ended. Those begin near their reference, which makes its curve below look lower than it deserves.

# %%
policy = dpc.train(problem, seed=SEED)
stationary = dpc.train(problem, seed=SEED, stationary=True)
print(f"training took {policy.history.seconds:.1f} s and {stationary.history.seconds:.1f} s")

# %%
fig, ax = plt.subplots()
for label, losses, colour in [
    ("plain loop", plain_losses, plotting.GREY),
    ("dpc.train, stationary", stationary.history.losses, COLOURS["DPC variant"]),
    ("dpc.train", policy.history.losses, COLOURS["DPC"]),
]:
    ax.plot(
        np.arange(10, len(losses) + 1),
        np.convolve(losses, np.ones(10) / 10, "valid"),
        color=colour,
        label=label,
    )
ax.set(xlabel="update", ylabel="loss (mean of 10 updates)", ylim=(0, 2.5))
ax.legend()
plt.show()

# %% [markdown]
# Each batch is fresh, so the curves stay noisy, and there is no training set to overfit. All three level off
# well above zero. Is that the fault of the policies, or of the task? A loss curve cannot say. We need a baseline.
#
# ## Two baselines
#
# **MPC** reads the same statement. At step $k$ it optimises the remaining $N - k$ inputs with the solver IPOPT,
# starting from its last plan, and applies the first. IPOPT needs smooth functions, and $\max(0, g)$ has a kink just
# where the optimum likes to sit. So `MPC` replaces each penalty by a *slack variable* $s$ with $s \ge g$ and
# $s \ge 0$. Minimising pushes $s$ down to $\max(0, g)$: the optimum is the same, and the kink is gone. If a solve fails,
# `MPC` raises an error and returns no input.
#
# **A proportional controller** is what an engineer would try first. Work out the flow that holds each tank at
# rest, add a gain times its error, and convert the two flows into pump and valve settings. We choose the gain on
# scenarios of its own.


# %%
def proportional(gain):
    def law(x, xi, k):
        outflow = 0.04 * x.clamp(0, 1).sqrt()
        holding = torch.stack([outflow[:, 0], outflow[:, 1] - outflow[:, 0]], dim=-1)
        flows = (holding + gain * (xi - x)).clamp(min=0)
        total = flows.sum(dim=-1)
        return torch.stack([(total / 0.08).clamp(max=1), flows[:, 1] / (total + 1e-9)], dim=-1)

    return law


tuning = problem.sample(1000, seed=SEED + 100)
gain = min([0.03, 0.1, 0.3, 1.0], key=lambda g: l2c_course.evaluate(problem, proportional(g), tuning).cost)
print(f"best gain: {gain}")

# %% [markdown]
# Every controller is called as `u = controller(x, xi, k)`, so one function can judge them all. They meet the same
# 50 scenarios, none of which was used in training. Nearly all the time of this cell goes to MPC.

# %%
expert = mpc.MPC(problem, starts=1)  # one first guess is enough for this plant
controllers = {
    "proportional": proportional(gain),
    "plain loop": plain_policy,
    "DPC, stationary": stationary,
    "DPC": policy,
    "MPC": expert,
}
test = problem.sample(50, seed=SEED + 1)
reports = {name: l2c_course.evaluate(problem, law, test) for name, law in controllers.items()}
gaps = {name: 100 * (report.cost / reports["MPC"].cost - 1) for name, report in reports.items()}
l2c_course.compare(reports).assign(**{"above MPC (%)": np.round(list(gaps.values()), 1)})

# %%
assert -0.5 < gaps["DPC"] < 3
assert reports["MPC"].violation_share > 0.05

# Without MPC, a far larger sample is cheap.
quick = {name: law for name, law in controllers.items() if name != "MPC"}
means = {name: l2c_course.evaluate(problem, law, 5000, seed=SEED + 2).cost for name, law in quick.items()}
print("mean cost on 5,000 scenarios:", {name: round(mean, 3) for name, mean in means.items()})
assert 1.1 * means["DPC"] < means["DPC, stationary"] < min(means["proportional"], means["plain loop"])

# %% [markdown]
# DPC comes within 3% of MPC's cost. The three controllers without a *clock*, that is, without the step $k$, all cost over 10% more than DPC on the large sample, and the
# stationary policy is the best of them. These figures are *observed*, for one seed. The
# [results page](../book/results.md) has larger samples.
#
# Now read the times. One action of the policy takes a small fraction of a solve, and most of that is Python's overhead, as
# the batched column shows. MPC still wins on cost, and it needed no training. Training is amortised when actions are
# many. DPC also pays off when they must be quick, or must run where no solver does.
#
# The table also shows that *MPC itself* has violations in many runs. The full report says where:

# %%
reports["MPC"]

# %% [markdown]
# The final band is often out of reach. With the pump off, $\sqrt{x_1}$ falls by 0.02 in each step, so a full upper
# tank is still at $(1 - 30 \cdot 0.02)^2 = 0.16$ when time is up, and the lower one is fuller yet. That is
# why the loss cannot go to zero. Plotting the two controllers' misses against each other separates the task's
# limits from the policy's.

# %%
misses = {name: reports[name].violations["final band"] for name in ("DPC", "MPC")}
fig, (left, right) = plt.subplots(1, 2)
for name, marker in [("DPC, stationary", "x"), ("DPC", "o")]:
    colour = COLOURS["DPC" if name == "DPC" else "DPC variant"]
    left.plot(reports["MPC"].costs, reports[name].costs, marker, color=colour, ms=4, label=name)
right.plot(misses["MPC"], misses["DPC"], "o", color=COLOURS["DPC"], ms=4, label="DPC")
left.set(xlabel="cost under MPC", ylabel="cost under the policy")
right.set(xlabel="miss of the final band, MPC", ylabel="miss of the final band, policy")
for ax in (left, right):
    ax.axline((0, 0), slope=1, color=COLOURS["MPC"], lw=1, label="equal to MPC")
    ax.legend()
plt.show()
assert (misses["DPC"] - misses["MPC"]).abs().mean() < 0.01

# %% [markdown]
# DPC's points lie along the diagonal in both panels: where it misses the band, MPC misses by about as much.
# The stationary policy's crosses lie above the line in a group of scenarios. Let us look at one like them.
#
# ## What the step $k$ buys
#
# The upper tank starts a little below the reference, and the lower tank well above it.


# %%
def draw_runs(runs):
    fig, axes = plt.subplots(1, 3, figsize=(9, 2.8))
    for (label, colour, style), run in runs.items():
        axes[0].plot(run.x[0, :, 0], style, color=colour, label=label)
        axes[1].plot(run.x[0, :, 1], style, color=colour)
        axes[2].plot(run.u[0, :, 0], style, color=colour, drawstyle="steps-post")
    for ax in axes[:2]:
        ax.plot(run.xi[0], ":", color=COLOURS["reference"], label="reference")
    for ax, name in zip(axes, ["upper level $x_1$", "lower level $x_2$", "pump $p$"], strict=True):
        ax.set(xlabel="step $k$", ylabel=name, ylim=(-0.05, 1.05))
    fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    plt.show()


DPC, MPC = ("DPC", COLOURS["DPC"], "-"), ("MPC", COLOURS["MPC"], "--")
STATIONARY = ("DPC, stationary", COLOURS["DPC variant"], "-")

# %%
laws = {STATIONARY: stationary, DPC: policy, MPC: expert}
runs = {style: l2c_course.rollout(problem, law, [0.35, 0.9], [0.4]) for style, law in laws.items()}
draw_runs(runs)
assert runs[DPC].x[0, :, 0].min() < 0.25 and (runs[DPC].x[0, -1] - 0.4).abs().max() < 0.04
assert problem.cost(runs[STATIONARY]) > 1.2 * problem.cost(runs[DPC])

# %% [markdown]
# MPC does something that looks wrong at first: it lets the upper tank fall *away* from the reference. All water
# in the upper tank ends up in the lower one, so starving the upper tank is the only way to empty the lower tank
# sooner. Then, just before the deadline, it runs the pump hard and refills. DPC has found the same manoeuvre
# without ever seeing MPC.
#
# The manoeuvre needs a clock. The stationary policy refills too early, and its lower tank ends too full. This is
# Bellman's principle: over a finite horizon the cost to go depends on the time left, and so does the optimal
# law. We can see it directly, by holding the state fixed and changing only $k$.

# %%
steps = range(problem.horizon)
fig, ax = plt.subplots()
for (label, colour, style), law in laws.items():
    ax.plot(steps, [law([0.25, 0.5], [0.4], k)[0] for k in steps], style, color=colour, label=label)
ax.set(xlabel="step $k$", ylabel="pump $p$ at $x = (0.25, 0.5)$, $r = 0.4$")
ax.legend()
plt.show()
early, middle, late = (policy([0.25, 0.5], [0.4], k)[0] for k in (0, 22, 29))
assert min(early, late) > middle + 0.4

# %% [markdown]
# One state has three right answers. Early on, pump: the lower tank will drain in time anyway. Later, wait: it no
# longer would. At the very end, pump again, since the upper tank can still be saved. A stationary policy must give one
# answer to all three. That is a limit of its inputs, and neither a larger network nor longer training removes it.
#
# Try other scenarios. Can you find one where the policy and MPC visibly differ? Does the cost differ too? And which
# references can neither of them reach from two full tanks?


# %% tags=["remove-output"]
def explore_scenario(upper=0.35, lower=0.9, reference=0.4):
    learned = l2c_course.rollout(problem, policy, [upper, lower], [reference])
    plan = expert.plan([upper, lower], [reference])
    print(f"cost: DPC {problem.cost(learned).item():.3f}, MPC's plan {plan.cost:.3f}")
    draw_runs({DPC: learned, MPC: l2c_course.Trajectory(plan.x[None], plan.u[None], learned.xi)})


plotting.explore(explore_scenario, upper=(0.0, 1.0, 0.05), lower=(0.0, 1.0, 0.05), reference=(0.0, 1.0, 0.05))

# %% [markdown]
# ## Running without end
#
# A real plant does not stop at step 30. There is no deadline then, and no meaning to $k$, so this is the job of
# the stationary policy. (`policy` refuses a step outside its horizon.) It was trained on 30 steps with a constant
# reference. We run it for 400, and change the reference every 80. Its fair rival is MPC with a *receding*
# horizon, which always plans 30 steps ahead. Neither is told of a change before it happens.

# %%
references = torch.tensor([0.7, 0.45, 0.9, 0.65, 0.4]).repeat_interleave(80).reshape(1, 400, 1)
RECEDING = ("MPC, receding", COLOURS["MPC"], "--")
long_runs = {
    style: l2c_course.rollout(problem, law, [0.1, 0.1], references, steps=400)
    for style, law in {STATIONARY: stationary, RECEDING: mpc.MPC(problem, receding=True, starts=1)}.items()
}
draw_runs(long_runs)

offsets = {
    style[0]: (run.x[0, 80::80] - references[0, 79::80]).abs().max() for style, run in long_runs.items()
}
print("largest error just before a change:", ", ".join(f"{name} {e:.4f}" for name, e in offsets.items()))
assert max(offsets.values()) < 0.04

# %% [markdown]
# The policy comes within 0.04 of every reference, far beyond the horizon on which it was trained. It can, because it is a
# feedback law: to the policy, each change of reference is the start of one more scenario. Both controllers fill quickly
# and drain slowly, as the plant dictates. Neither sums up its past errors, as *integral action* would (exercise 04.3), so a small error may remain. That the loop stays stable
# is *observed*, not proved.
#
# The animation shows the same run. Watch the upper tank dip when the lower one has to come down.

# %%
run = long_runs[STATIONARY]
fig, ax = plt.subplots(figsize=(4, 3))
water = ax.bar(["upper tank", "lower tank"], [0, 0], color=COLOURS["DPC variant"], label="level")
target = ax.axhline(0, ls=":", color=COLOURS["reference"], label="reference")
ax.set(ylim=(0, 1.2), ylabel="level", title=" ")
ax.legend(ncols=2, loc="upper center")


def draw_step(k):
    for bar, level in zip(water, run.x[0, k].tolist(), strict=True):
        bar.set_height(level)
    target.set_ydata([run.xi[0, k].item()] * 2)
    ax.set_title(f"step {k}: pump {run.u[0, k, 0]:.2f}, valve {run.u[0, k, 1]:.2f}")


plotting.animate(fig, draw_step, range(0, 400, 8))

# %% [markdown]
# ## Breaking it: a scenario that training never drew
#
# A policy is optimal at best where the distribution puts its weight. Suppose that the plant has always
# been run at $r = 0.8$, so we train with that reference alone. The policy still gets $r$ and the error $x - r$ as inputs, and
# looks as if it could track anything. Then one day an operator asks for another level.

# %%
one_reference = l2c_course.uniform(x0=[(0, 1), (0, 1)], xi=[(0.8, 0.8)])
narrow = dpc.train(dataclasses.replace(problem, distribution=one_reference), seed=SEED, updates=80)

wanted = torch.linspace(0.05, 0.95, 19)[:, None]
sweep = problem.scenarios(torch.full((19, 2), 0.2), wanted)
narrow_costs, wide_costs = (l2c_course.evaluate(problem, law, sweep).costs for law in (narrow, policy))
optimal_costs = torch.tensor([expert.plan(*scenario).cost for scenario in zip(*sweep, strict=True)])

# %%
fig, ax = plt.subplots()
ax.axvline(0.8, color="0.85", lw=6, label="the one reference")
ax.plot(wanted, narrow_costs, "o-", color=COLOURS["DPC variant"], ms=3, label="DPC, trained on r = 0.8")
ax.plot(wanted, wide_costs, color=COLOURS["DPC"], label="DPC, trained on [0, 1]")
ax.plot(wanted, optimal_costs, "--", color=COLOURS["MPC"], label="MPC")
ax.set(xlabel="reference $r$, from $x_0 = (0.2, 0.2)$", ylabel="cost", xlim=(0, 1))
ax.legend()
plt.show()

excess = narrow_costs - optimal_costs
assert excess[15] < 0.03 and excess.max() > 0.2  # row 15 is r = 0.8

# %% [markdown]
# At its own reference the narrow policy is about as good as MPC. Elsewhere it fails even at easy tasks, because no gradient
# ever came from there: what the network does is an accident of extrapolation. Worse, it gives no sign of trouble. It
# returns an input within the bounds, as promptly as ever. MPC has no such edge, since it solves the problem that
# it is given. **The scenario distribution is part of the specification.** Make it cover all that the plant may meet, and check
# at run time that the plant is still inside it.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("02.1")` gives a first step, and
# `solutions/02_differentiable_predictive_control.py` has worked answers.
#
# ### 02.1 Any bounds
#
# Our sigmoid serves only the bounds $[0, 1]$. Map the network's outputs to $[\text{low}, \text{high}]$, for tensors `low` and `high`
# with one entry for each input. Use the whole range, and keep a gradient for outputs as large as $\pm 3$.


# %% tags=["exercise"]
def squash(logits, low, high):
    """Map logits (batch, nu) into the bounds low and high, both (nu,)."""
    raise NotImplementedError


check("02.1", squash)

# %% [markdown]
# ### 02.2 Spare the pump
#
# A pump wears out if its setting jumps. Write a penalty for the constraint $|u_{k+1} - u_k| \le \text{limit}$ on each input. It
# must be zero for a run that obeys the limit, and grow with the violation. Afterwards, make `closed_loop` return its inputs too,
# and add your penalty to the plain loop. What becomes of the cost?


# %% tags=["exercise"]
def rate_penalty(inputs, limit):
    """One penalty for each run, (batch,), from inputs (batch, time, nu)."""
    raise NotImplementedError


check("02.2", rate_penalty)

# %% [markdown]
# ### 02.3 A reference that moves
#
# Write the closed loop for parameters that change at each step, so that a policy could be *trained* on changing
# references. At step $k$, both `policy(x, xi, k)` and `dynamics(x, u, xi)` get that step's parameters.


# %% tags=["exercise"]
def moving_closed_loop(policy, dynamics, x0, xis):
    """The states (batch, N + 1, nx), from x0 (batch, nx) and parameters xis (batch, N, nxi)."""
    raise NotImplementedError


check("02.3", moving_closed_loop)

# %% [markdown]
# ### 02.4 DPC without the network
#
# Take the policy away, and make the inputs of *one* scenario the weights. The five steps of the algorithm then
# solve MPC's problem by gradient descent, which is called single shooting. Get within 10% of IPOPT's cost.
# `problem.cost(l2c_course.rollout(problem, law, x0, xi))` is differentiable for any function `law(x, xi, k)`.
#
# Time your answer. It takes about as long as training a policy for *all* scenarios did. Why?


# %% tags=["exercise"]
def shoot(problem, x0, xi):
    """The best inputs (1, horizon, nu) for the scenario x0 (1, nx), xi (1, nxi). The bounds are [0, 1]."""
    raise NotImplementedError


check("02.4", shoot)

# %%
hint("02.1")

# %% [markdown]
# ## Summary
#
# - DPC minimises the mean closed-loop cost over a distribution of scenarios, by differentiating through policy and
#   plant. The model takes the place of both demonstrations and a value function.
# - Input bounds hold by construction (*proved*). State constraints are only penalised.
# - After seconds of training, the policy is within 3% of MPC's cost on the two tanks (*observed*), and each action
#   is one pass through a small network.
# - With a deadline, the optimal law depends on the step $k$. Without one, use a stationary policy.
# - A cost means little without a baseline: MPC shows which misses could not have been avoided.
# - Outside its training distribution a policy fails, and does not say so.
#
# Lesson 03 opens up `loss.backward()`, and finds Pontryagin's costate inside.
#
# ## References
#
# - J. Drgoňa, A. Tuor and D. Vrabie, "Learning constrained parametric differentiable predictive control policies
#   with guarantees", *IEEE Transactions on Systems, Man, and Cybernetics: Systems*, 2024.
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026. The plant and its cost come from that
#   tutorial's example in [NeuroMANCER](https://github.com/pnnl/neuromancer).
# - N. Vyas and others, "SOAP: improving and stabilizing Shampoo using Adam", arXiv:2409.11321, 2024.
