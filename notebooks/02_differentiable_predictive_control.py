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
# [Model predictive control](../book/glossary.md#model-predictive-control) (MPC) solves an optimisation problem every time it acts.
# **Can we do that work once, in advance, for every situation that the plant may meet, and keep only a small network?**
#
# We can, if the model of the plant can be differentiated. The method is called
# [differentiable predictive control](../book/glossary.md#differentiable-predictive-control) (DPC). After this lesson you will be able to
#
# - write the cost of a closed loop as a function of a policy's weights, and derive its gradient;
# - build DPC in plain torch, with inputs that stay within their bounds for any weights;
# - measure a policy against MPC, and tell a poor policy from an impossible task;
# - decide whether a policy must know how much time is left.
#
# You need the optimal control problem and MPC from [lesson 01](01_parametric_optimal_control.ipynb), the chain rule, and some experience of `loss.backward()` in torch.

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
import torch
from torch import nn

import l2c_course
from l2c_course import dpc, mpc, plotting, sketch, systems, threads
from l2c_course.claims import claim
from l2c_course.exercises import check
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## The idea
#
# A [policy](../book/glossary.md#policy) is a function that takes the state of the plant and returns an input. Connect a policy to a model of the plant, and
# the two take turns: the policy chooses an input, the model computes the next state, the policy chooses again. This is the *closed loop*.
# The picture shows it *unrolled*, with one copy of the policy $\pi_\theta$ and one of the model $f$ for each step.

# %% tags=["drawing"]
# Figure: the unrolled closed loop
ax = sketch.canvas(9, 3.1)
total = sketch.box(ax, (4.7, 0.35), "cost $J$ of the run", size=(7.9, 0.42))
weights = sketch.box(
    ax, (4.15, 2.8), r"the same weights $\theta$", COLOURS["DPC"], size=(6.5, 0.42)
)
sketch.label(ax, (0.25, 1.3), "$x_0$")
for k, left in enumerate([0.45, 3.1, 5.75]):
    law = sketch.box(
        ax, (left + 0.85, 2.0), r"$\pi_\theta$", COLOURS["DPC"], (0.6, 0.45)
    )
    model = sketch.box(ax, (left + 1.75, 1.3), "$f$", size=(0.6, 0.45))
    sketch.arrow(ax, (left, 1.3), model.left)
    sketch.arrow(ax, (left + 0.2, 1.3), (left + 0.2, 2.0), law.left)
    sketch.arrow(ax, law.right, (left + 1.75, 2.0), model.top, text=f"$u_{k}$")
    sketch.arrow(ax, (left + 0.85, weights.bottom[1]), law.top, colour=COLOURS["DPC"])
    sketch.arrow(ax, model.right, (left + 2.27, 1.3))
    sketch.label(ax, (left + 2.46, 1.3), f"$x_{k + 1}$")
    sketch.arrow(
        ax, (left + 1.28, 2.0), (left + 1.28, total.top[1]), colour=plotting.GREY
    )
    sketch.arrow(
        ax, (left + 2.46, 1.13), (left + 2.46, total.top[1]), colour=plotting.GREY
    )
back = [total.right, (8.85, 0.35), (8.85, 2.8), weights.right]
sketch.arrow(ax, *back, colour=plotting.PURPLE, dashed=True)
sketch.label(ax, (8.15, 2.55), r"gradient $dJ/d\theta$", plotting.PURPLE)
plt.show()

# %% [markdown]
# Read from left to right, this is a deep network whose layers share their weights $\theta$. Half of each layer is physics, and has nothing to learn.
# Its output is one number, the cost $J$ of the run. If every box is differentiable, the chain rule gives $dJ/d\theta$, and gradient descent improves the policy.
# (Isolated kinks, as in $|z|$, are allowed: a run hardly ever lands exactly on one.) That is the whole method. We first carry it out on paper.
#
# ## The smallest case, by hand
#
# Take one state, one input and two steps. The plant adds the input to the state, and the cost charges for both inputs and for where the state ends:
#
# $$
# x_{k+1} = x_k + u_k, \qquad J = u_0^2 + u_1^2 + x_2^2 .
# $$
#
# Let the policy have a single weight: $u_k = -\theta x_k$. Start at $x_0 = 1$, and follow the picture from left to right:
#
# $$
# u_0 = -\theta, \qquad x_1 = 1 - \theta, \qquad u_1 = -\theta(1 - \theta), \qquad x_2 = (1 - \theta)^2 .
# $$
#
# The inputs and states have disappeared as unknowns, and the cost is a function of the weight alone:
#
# $$
# J(\theta) = \theta^2 + \theta^2 (1 - \theta)^2 + (1 - \theta)^4 .
# $$
#
# The policy $\theta = 0$ does nothing, and costs $J = 1$. There the first two terms have zero slope, and the third has slope $-4$.
# One step of gradient descent with the learning rate $0.1$ therefore leads to $\theta = 0.4$, where
#
# $$
# J(0.4) = 0.16 + 0.0576 + 0.1296 = 0.3472 .
# $$
#
# Nobody told the policy which input is right. The cost judged the outcome, and the model traced the outcome back to the weight.
# Torch does the same if we only write down the simulation:

# %%
theta = torch.tensor(0.0, requires_grad=True)
for update in range(4):
    x, J = 1.0, 0.0
    for _ in range(2):
        u = -theta * x
        J = J + u**2
        x = x + u
    J = J + x**2
    (slope,) = torch.autograd.grad(J, theta)
    print(f"update {update}: θ = {theta:.4f}, J = {J:.4f}, dJ/dθ = {slope:+.4f}")
    theta = theta - 0.1 * slope

# %% tags=["claims"]
# Checks of the text
claim("The descent settles near $J = 0.347$", abs(J.item() - 0.347) < 5e-4)

# %% [markdown]
# The descent settles near $J = 0.347$. How good is that? If we choose $u_0$ and $u_1$ freely, as MPC does, then $J = u_0^2 + u_1^2 + (1 + u_0 + u_1)^2$.
# Both partial derivatives vanish at $u_0 = u_1 = -\tfrac13$, and the optimum is $J = \tfrac13$. Our policy is 4% above it, and more updates will not help.
# The optimal run has $x_1 = \tfrac23$, so its inputs are $u_0 = -\tfrac13 x_0$ and $u_1 = -\tfrac12 x_1$. The factor between state and input is called a *gain*. The optimum uses a *different gain at each step*, which one weight cannot express.
# We will meet this again on a real plant.
#
# ## The general method
#
# ### From one problem to a family
#
# A plant has the state $x_k$, the input $u_k$, and parameters $\xi$ such as a reference to be followed. An initial state with its parameters is a
# [scenario](../book/glossary.md#scenario) $(x_0, \xi)$. Each scenario poses its own optimal control problem over a [horizon](../book/glossary.md#horizon) of $N$ steps,
#
# $$
# J^*(x_0, \xi) = \min_{u_0, \dots, u_{N-1}} \; \sum_{k=0}^{N-1} \ell(x_k, u_k; \xi) + \ell_N(x_N; \xi)
# \quad \text{subject to} \quad x_{k+1} = f(x_k, u_k; \xi),
# $$
#
# where $\ell$ is the cost of a step and $\ell_N$ that of the last state. MPC solves this for the one scenario in front of it. DPC lets a network choose the inputs,
# $u_k = \pi_\theta(x_k, \xi, k)$. Write $J(\theta; x_0, \xi)$ for the cost of the run that results. We choose a probability distribution of scenarios, and minimise the *expected* cost:
#
# $$
# \min_\theta \; \mathbb E_{x_0, \xi} \big[ J(\theta; x_0, \xi) \big] .
# $$
#
# One might fear that a mean trades some scenarios off against others. With a rich enough policy, it does not.
#
# **Proposition.** Suppose that $\mathbb E[J^*]$ is finite, and that some weights $\theta^*$ are optimal in every scenario. Then any $\theta$ that minimises the expected cost is optimal in
# all scenarios, except for a set of probability zero.
#
# *Proof.* No policy can beat the optimum, so the excess $e = J(\theta; x_0, \xi) - J^*(x_0, \xi)$ is never negative. Since $\theta$ does at least as well on average as $\theta^*$,
# $\mathbb E[e] \le 0$. A random variable that is never negative, and whose mean is not positive, is zero with probability one. ∎
#
# Both reservations matter. The policy $u = -\theta x$ above did not meet the assumption. And about scenarios that the distribution never produces, the proposition says nothing.
#
# ### The gradient
#
# A weight changes the cost in two ways. It changes each input directly. It also changes each input *indirectly*, because earlier inputs have moved the state that the policy sees.
# Let $S_k = dx_k/d\theta$ and $U_k = du_k/d\theta$ be the total derivatives, which are called *sensitivities*. Differentiating the policy and the model gives
#
# $$
# U_k = \underbrace{\frac{\partial \pi}{\partial \theta}}_{\text{direct}} + \underbrace{\frac{\partial \pi}{\partial x}\, S_k}_{\text{indirect}},
# \qquad
# S_{k+1} = \frac{\partial f}{\partial x}\, S_k + \frac{\partial f}{\partial u}\, U_k,
# \qquad S_0 = 0,
# $$
#
# with each partial derivative taken at step $k$ of the run. $S_0$ is zero because the initial state does not depend on the weights. Differentiating the cost then gives
#
# $$
# \frac{dJ}{d\theta} = \sum_{k=0}^{N-1} \left( \frac{\partial \ell}{\partial x}\, S_k + \frac{\partial \ell}{\partial u}\, U_k \right) + \frac{\partial \ell_N}{\partial x}\, S_N .
# $$
#
# Try it on the small case at $\theta = 0$. There $x_k = 1$ and $u_k = 0$, so $\partial\pi/\partial\theta = -1$ and $\partial\pi/\partial x = 0$. Hence $U_0 = U_1 = -1$, $S_1 = -1$ and $S_2 = -2$.
# The gradient is $2u_0U_0 + 2u_1U_1 + 2x_2S_2 = -4$, as before.
#
# The formula shows what DPC needs from the plant: the *Jacobians* $\partial f/\partial x$ and $\partial f/\partial u$, that is, the matrices of its partial derivatives.
# Torch evaluates the same sum from the last step backwards, which is far cheaper when there are many weights. [Lesson 03](03_gradients.ipynb) derives that form.
#
# We cannot compute the expectation, so each update draws a fresh *batch* of $B$ scenarios, and descends on their mean cost. This mean is the *loss*:
#
# $$
# \mathcal L(\theta) = \frac1B \sum_{i=1}^B J\big(\theta; x_0^{(i)}, \xi^{(i)}\big),
# \qquad \theta \leftarrow \theta - \eta\, \nabla \mathcal L(\theta),
# $$
#
# with a learning rate $\eta$. This is stochastic gradient descent. It finds a local minimum at best, so we will have to *measure* how good the result is.
#
# ## DPC from scratch
#
# ### The plant: two tanks and one pump

# %% tags=["drawing"]
# Figure: the two tanks
ax = sketch.canvas(6.5, 3.4)
for left, bottom, level, name in [(2.7, 1.6, 0.75, "$h_1$"), (4.2, 0.35, 0.5, "$h_2$")]:
    right, top = left + 1.1, bottom + 1.1
    ax.fill_between(
        [left, right], bottom, bottom + level, color=plotting.SKY, alpha=0.5
    )
    ax.plot([left, left, right, right], [top, bottom, bottom, top], color="black")
    sketch.label(ax, (left + 0.55, bottom + level / 2), f"level {name}")
pump = sketch.box(ax, (0.9, 1.2), "pump $p$")
valve = sketch.box(ax, (0.9, 2.95), "valve $v$")
sketch.arrow(ax, (0.9, 0.35), pump.bottom)
sketch.label(ax, (0.9, 0.2), "reservoir")
sketch.arrow(ax, pump.top, valve.bottom, text="$0.08\\,p$")
sketch.arrow(ax, (1.4, 2.82), (3.25, 2.82), (3.25, 2.45))
sketch.label(ax, (2.05, 2.66), "share $1 - v$")
sketch.arrow(ax, (1.4, 3.08), (5.05, 3.08), (5.05, 1.0), text="share $v$")
sketch.arrow(ax, (3.8, 1.68), (4.45, 1.68), (4.45, 1.0))
sketch.label(ax, (4.3, 1.87), r"$0.04\sqrt{h_1}$")
sketch.arrow(ax, (5.3, 0.43), (6.35, 0.43), text=r"$0.04\sqrt{h_2}$")
plt.show()

# %% [markdown]
# A pump of strength $p$ lifts water to a valve, which sends the share $v$ to the lower tank and the rest to the upper one. The upper tank drains into the lower, and the lower
# drains away. Outflow goes with the square root of the level (Torricelli's law). The state is the pair of levels, $x = (h_1, h_2)$. Each changes by what flows in, minus what flows out:
#
# $$
# \dot h_1 = 0.08\,(1 - v)\,p - 0.04\sqrt{h_1}, \qquad
# \dot h_2 = 0.08\,v\,p + 0.04\sqrt{h_1} - 0.04\sqrt{h_2}.
# $$
#
# The input is $u = (p, v) \in [0, 1]^2$. Both levels should go to a reference $r$ within $N = 30$ steps, so the parameter is $\xi = r$. The initial levels and the reference are drawn uniformly from $[0, 1]$.
# Two things make the task harder than it looks. The inputs multiply each other. And nothing pumps water *out*: a tank that is too full can only be left to drain.
#
# In code, the first axis of every tensor runs over the scenarios of a batch. The square root has an infinite slope at zero, which would make the gradient infinite for an empty tank,
# so we keep its argument above a small number. Above the rim, at level 1, the outflow stops growing.


# %%
def rate(x, u):
    """dx/dt, for levels x (batch, 2) and inputs u (batch, 2)."""
    pump, valve = u[:, 0], u[:, 1]
    outflow = 0.04 * x.clamp(1e-6, 1).sqrt()
    upper = 0.08 * (1 - valve) * pump - outflow[:, 0]
    lower = 0.08 * valve * pump + outflow[:, 0] - outflow[:, 1]
    return torch.stack([upper, lower], dim=1)


# %% [markdown]
# We hold the input constant for one unit of time, and take one step of the classical Runge–Kutta method. It averages four slopes: one at the start of the step, two at its middle and one at its end.
# The result is the map $x_{k+1} = f(x_k, u_k)$. It consists of sums, products and roots, so torch can differentiate it.


# %%
def step(x, u):
    start = rate(x, u)
    middle = rate(x + start / 2, u)
    middle_again = rate(x + middle / 2, u)
    end = rate(x + middle_again, u)
    return x + (start + 2 * middle + 2 * middle_again + end) / 6


# %% [markdown]
# ### A policy that cannot break its bounds
#
# The pump cannot run at 110%. We pass the network's outputs, which are called *logits*, through the sigmoid $\sigma(z) = 1/(1 + e^{-z})$. Its values lie between 0 and 1,
# so the input bounds hold for any weights and any state, trained or not. This is the lesson's one *proved* guarantee.
#
# Our first policy sees the two levels and the reference. Like $u = -\theta x$ above, it ignores the step $k$.


# %%
class PlainPolicy(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(3, 32),
            nn.GELU(),  # a smooth version of max(0, z)
            nn.Linear(32, 32),
            nn.GELU(),
            nn.Linear(32, 2),
        )

    def forward(self, x, xi, k):
        features = torch.cat([x, xi], dim=1)
        logits = self.network(2 * features - 1)  # centred on zero, they train faster
        return torch.sigmoid(logits)


# %% [markdown]
# ### The closed loop
#
# This is the first picture of the lesson, as a loop. It keeps every state, since the cost needs them.


# %%
def closed_loop(policy, x, xi):
    states = [x]
    for k in range(30):
        u = policy(x, xi, k)
        x = step(x, u)
        states.append(x)
    return torch.stack(states, dim=1)  # (batch, time, tank)


# %% [markdown]
# ### The cost, with penalties for the states
#
# The levels should stay between 0 and 1, and should end within 0.01 of the reference. These are constraints on *states*, and a fixed sigmoid cannot keep them, because a state is the outcome of all earlier inputs.
# So we write each constraint as $g \le 0$, and add the [penalty](../book/glossary.md#penalty) $\max(0, g)$ to the cost. Torch calls this function `relu`. It is zero where the constraint holds, and elsewhere
# its gradient points the way back. We take the weights of the three terms from NeuroMANCER's two-tank tutorial:
#
# $$
# J = \underbrace{5\,\overline{(x_k - r)^2}}_{\text{tracking}}
# + \underbrace{10\,\overline{\max(0, -x_k) + \max(0, x_k - 1)}}_{\text{level limits}}
# + \underbrace{10\,\overline{\max(0, |x_N - r| - 0.01)}}_{\text{final band}} .
# $$
#
# A bar is a mean over both tanks, and in the first two terms also over the 31 states of the run.


# %%
def cost(states, xi):
    error = states - xi[:, None]
    tracking = error.square().mean(dim=(1, 2))
    outside = torch.relu(-states) + torch.relu(states - 1)
    limits = outside.mean(dim=(1, 2))
    band = torch.relu(error[:, -1].abs() - 0.01).mean(dim=1)
    return 5 * tracking + 10 * limits + 10 * band  # one cost for each run


# %% [markdown]
# A penalty makes a violation expensive, and does not make it impossible. A constraint that is only charged for is called *soft*, and one that must hold is *hard*.
#
# An output layer *can* keep a hard constraint on the state, if it uses the model. It needs a [control-invariant set](../book/glossary.md#control-invariant-set): a set of allowed states from each of which
# some allowed input leads back into the set. The layer then replaces the network's input by the nearest one whose next state lies in that set. Such sets are hard to compute beyond small linear plants.
# Exercise 02.8 finds one, and [lesson 05](05_constraints_and_guarantees.ipynb) builds a filter on the same idea.
#
# ### Training
#
# Each update has five parts: sample scenarios, simulate the closed loop, score it, differentiate, and step. For the step we use Adam, a form of gradient descent that scales the change of each weight
# by the size of its recent gradients.

# %%
torch.manual_seed(SEED)
plain_policy = PlainPolicy()
optimiser = torch.optim.Adam(plain_policy.parameters(), lr=0.01)
plain_losses = []
for _ in progress_bar(range(160)):
    x0, xi = torch.rand(256, 2), torch.rand(256, 1)  # sample
    states = closed_loop(plain_policy, x0, xi)  # simulate
    loss = cost(states, xi).mean()  # score
    optimiser.zero_grad()
    loss.backward()  # differentiate, back through all 30 steps
    optimiser.step()  # step
    plain_losses.append(loss.item())

print(
    f"loss: {plain_losses[0]:.2f} at first, {np.mean(plain_losses[-20:]):.2f} at last"
)

# %% tags=["claims"]
# Checks of the text
claim(
    "less than a third of its first value",
    np.mean(plain_losses[-20:]) < plain_losses[0] / 3,
)

# %% [markdown]
# The loss has fallen to less than a third of its first value. Notice what the loop did not need.
#
# **It needed no demonstrations.** Its only data are random scenarios, which cost nothing. To imitate MPC, as [lesson 06](06_approximate_mpc.ipynb) does, we would have to solve one optimisation problem for each example.
#
# **It needed no learned [value function](../book/glossary.md#value-function).** To improve $u_k$ we must know how it changes all later costs. *Model-free* reinforcement learning has no model to ask, so it fits a second network to those costs,
# or estimates the slope from random trials. Here the remaining steps of the simulation give the later costs, and the chain rule gives their exact slope.
#
# The price is a differentiable model that can be trusted. The idea is older than its present name. In 1990 Nguyen and Widrow trained a network to reverse a truck, by differentiating through a learned model of it.
# *Model-based* reinforcement learning does the same with uncertain models (PILCO) and noisy plants (stochastic value gradients). DPC takes its cost, its constraints and its parameters from MPC.
#
# ## The same with the package
#
# `systems.two_tank()` holds our plant, cost and distribution as one *problem statement*, which the package's trainer, MPC and evaluator all read. `rollout` is its closed loop.
# Before we rely on it, we compare its loss and its gradient with ours. We leave out nearly empty tanks, for which the package rounds off the square root.

# %%
problem = systems.two_tank()
x0, xi = 0.1 + 0.9 * torch.rand(100, 2), 0.1 + 0.9 * torch.rand(100, 1)
our_loss = cost(closed_loop(plain_policy, x0, xi), xi).mean()
its_loss = problem.cost(l2c_course.rollout(problem, plain_policy, x0, xi)).mean()

first_layer = plain_policy.network[0].weight
(our_gradient,) = torch.autograd.grad(our_loss, first_layer)
(its_gradient,) = torch.autograd.grad(its_loss, first_layer)
difference = (our_gradient - its_gradient).norm() / our_gradient.norm()
print(f"losses: {our_loss:.5f} and {its_loss:.5f}")
print(f"relative difference of the gradients: {difference:.0e}")
assert abs(our_loss - its_loss) < 1e-4 and difference < 1e-3

# %% [markdown]
# `dpc.train` runs the same five parts, and on this plant for the same 160 updates. It differs from our loop in two main ways. Its policy also sees the step $k$, and it takes better steps.
# To separate the two, we train a second policy that does not see $k$. Such a policy is called *stationary*.
#
# <details><summary>Going deeper: all that <code>dpc.train</code> adds to the plain loop</summary>
#
# | trouble | remedy |
# |---|---|
# | The features differ in size, and the small error $x - r$ matters most. | Each feature is scaled by its spread in simulated runs. The error is a further feature, magnified. |
# | The best input depends on the time that is left. | The step $k$ is a feature, and so is $1/(N - k)$, which changes quickly near the end. |
# | A sigmoid that is stuck near 0 or 1 passes almost no gradient. | Large logits get a small penalty. |
# | The loss is far steeper in some directions than in others. | The optimiser is SOAP, which runs Adam in a rotated basis that is estimated from recent gradients. The learning rate rises, and then falls to zero. |
# | In an unstable run $S_k$ grows with every step, and that run's gradient drowns all others. | At each step, each run's gradient is cut to a multiple of what most runs have. A run that has left the usual states passes none. See [lesson 17](17_where_it_breaks.ipynb). |
# | A hard plant needs more updates than an easy one. | If the cost on held-out scenarios still falls, longer rounds follow, each with the features scaled anew to the policy's own runs. |
# | There are several routes to the goal, and descent finds only one. | If a few runs are far more sensitive than the rest, more policies are started, and the best one goes on. |
# | The right weight for a hard constraint is not known. | It rises while too many runs violate, and falls otherwise. See [lesson 05](05_constraints_and_guarantees.ipynb). |
# | A stationary policy will run for longer than the horizon. | Half of its training runs go on from where earlier ones ended. |
#
# The [results page](../book/results.md) shows how these defaults do on 18 other plants.
#
# </details>

# %%
policy = dpc.train(problem, seed=SEED)
stationary = dpc.train(problem, seed=SEED, stationary=True, updates=160)
print(f"training took {policy.history.seconds:.1f} s")
print(f"mean loss of the last 20 updates: {np.mean(policy.history.losses[-20:]):.2f}")

# %% [markdown]
# This loss too ends well above zero. Is that the fault of the policy, or of the task? The loss alone cannot say. We need baselines.
#
# ## Two baselines
#
# **MPC** reads the same statement. At step $k$ it optimises the remaining $N - k$ inputs, and applies the first. Its cost is our best estimate of $J^*$.
#
# **A proportional controller** is what an engineer would try first. The flows into the two tanks that would hold the present levels are
#
# $$
# q_1 = 0.04\sqrt{h_1}, \qquad q_2 = 0.04\sqrt{h_2} - 0.04\sqrt{h_1} .
# $$
#
# Add to each a gain times its error $r - h_i$, and allow no negative flow. Then solve $q_1 = 0.08\,(1 - v)\,p$ and $q_2 = 0.08\,v\,p$ for the inputs: $p = (q_1 + q_2)/0.08$ and $v = q_2/(q_1 + q_2)$.
# A baseline deserves to be tuned, so we choose the best of four gains, on scenarios that are not used for anything else.


# %%
def proportional(gain):
    def law(x, xi, k):
        outflow = 0.04 * x.clamp(0, 1).sqrt()
        holding = torch.stack([outflow[:, 0], outflow[:, 1] - outflow[:, 0]], dim=1)
        flows = (holding + gain * (xi - x)).clamp(min=0)
        total = flows.sum(dim=1)
        pump = (total / 0.08).clamp(max=1)
        valve = flows[:, 1] / (total + 1e-9)
        return torch.stack([pump, valve], dim=1)

    return law


tuning = problem.sample(1000, seed=SEED + 100)
tuning_costs = {}
for gain in [0.03, 0.1, 0.3, 1.0]:
    tuning_costs[gain] = l2c_course.evaluate(problem, proportional(gain), tuning).cost
best_gain = min(tuning_costs, key=tuning_costs.get)
print(f"best gain: {best_gain}")

# %% [markdown]
# Every controller is called as `u = controller(x, xi, k)`, so one function can judge them all. They meet the same 50 scenarios, none of which was used in training. Nearly all the time of this cell goes to MPC.

# %%
expert = mpc.MPC(problem, starts=1)  # one first guess is enough for this plant
controllers = {
    "proportional": proportional(best_gain),
    "plain loop": plain_policy,
    "DPC, stationary": stationary,
    "DPC": policy,
    "MPC": expert,
}
test = problem.sample(50, seed=SEED + 1)
reports = {}
for name, controller in controllers.items():
    reports[name] = l2c_course.evaluate(problem, controller, test)

costs = np.array([report.cost for report in reports.values()])
table = l2c_course.compare(reports)
table["above MPC (%)"] = np.round(100 * (costs / reports["MPC"].cost - 1), 1)
table

# %% tags=["claims"]
# Checks of the text
gaps = table["above MPC (%)"]
claim("about one percent above MPC's", 0 < gaps["DPC"] < 2)
claim("more than a tenth above it", gaps.iloc[:3].min() > 10)
claim(
    "MPC itself violates a constraint in many runs",
    reports["MPC"].violation_share > 0.05,
)

# %% [markdown]
# DPC's cost is about one percent above MPC's. The three controllers that do not see the step $k$ all cost more than a tenth above it, whether they were designed by hand, trained by our loop or trained by the package.
# Compare costs only within the table: its 50 scenarios are a small sample, whose mean differs from the training loss. These figures are *observed*, for one seed. The [results page](../book/results.md) has larger samples.
#
# Now read the times. One action of the policy takes a small fraction of the time of a solve, and most of that is Python's overhead, as the batched column shows. MPC still wins on cost, and it needed no training.
# DPC pays off when actions are many, when they must be quick, or when they must run where no solver does.
#
# The table also shows that MPC itself violates a constraint in many runs. That constraint is the final band, which is often out of reach. With the pump off, $\dot h_1 = -0.04\sqrt{h_1}$, so $\sqrt{h_1}$ falls by 0.02 in each step.
# A full upper tank is then still at $(1 - 30 \cdot 0.02)^2 = 0.16$ when time is up, and no controller can bring it to a lower reference. So the loss cannot go to zero: the levels need time to move, which always costs some tracking, and bands that are out of reach add about as much again.
# To separate the limits of the task from those of the policy, we compare the two controllers scenario by scenario.

# %% tags=["drawing"]
# Figure: each scenario under MPC and under the policies
misses = {name: reports[name].violations["final band"] for name in ("DPC", "MPC")}
fig, (left, right) = plt.subplots(1, 2)
for name, marker in [("DPC, stationary", "x"), ("DPC", "o")]:
    colour = COLOURS["DPC" if name == "DPC" else "DPC variant"]
    style = {"color": colour, "ms": 4, "label": name}
    left.plot(reports["MPC"].costs, reports[name].costs, marker, **style)
right.plot(misses["MPC"], misses["DPC"], "o", color=COLOURS["DPC"], ms=4, label="DPC")
left.set(xlabel="cost under MPC", ylabel="cost under the policy")
right.set(xlabel="miss of the final band, MPC", ylabel="miss of the final band, policy")
for ax in (left, right):
    ax.axline((0, 0), slope=1, color=COLOURS["MPC"], lw=1, label="equal to MPC")
    ax.legend()
plt.show()

# %% tags=["claims"]
# Checks of the text
claim(
    "MPC misses by about as much", (misses["DPC"] - misses["MPC"]).abs().mean() < 0.01
)

# %% [markdown]
# DPC's points lie along the diagonal in both panels: where it misses the band, MPC misses by about as much. The stationary policy's crosses lie above the line in a group of scenarios. Let us look at a scenario in which the reason is easy to see.
#
# ## Why the policy needs the step $k$
#
# The upper tank starts a little below the reference, and the lower tank well above it. All three controllers leave the pump off at first, so the figure shows the second half of the run.

# %%
runs = {}
for name in ["DPC, stationary", "DPC", "MPC"]:
    runs[name] = l2c_course.rollout(problem, controllers[name], [0.35, 0.9], [0.4])
    print(f"{name}: cost {problem.cost(runs[name]).item():.3f}")

# %% tags=["drawing"]
# Figure: the three runs
STYLES = {
    "DPC, stationary": {"color": COLOURS["DPC variant"]},
    "DPC": {"color": COLOURS["DPC"]},
    "MPC": {"color": COLOURS["MPC"], "linestyle": "--"},
}


def draw_runs(runs, first_step=0):
    fig, axes = plt.subplots(1, 3, figsize=(9, 2.8))
    for name, run in runs.items():
        axes[0].plot(run.x[0, :, 0], label=name, **STYLES[name])
        axes[1].plot(run.x[0, :, 1], **STYLES[name])
        axes[2].plot(run.u[0, :, 0], drawstyle="steps-post", **STYLES[name])
    for ax in axes[:2]:
        ax.plot(run.xi[0], ":", color=COLOURS["reference"], label="reference")
    names = ["upper level $h_1$", "lower level $h_2$", "pump $p$"]
    for ax, name in zip(axes, names, strict=True):
        ax.set(xlabel="step $k$", ylabel=name, xlim=(first_step, 30))
    for ax in axes[:2]:
        ax.set_ylim(-0.02, 0.7 if first_step else 1.05)
    fig.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4
    )
    plt.show()


draw_runs(runs, first_step=15)

# %% [markdown]
# MPC does something that looks wrong at first: it lets the upper tank fall *away* from the reference. All water in the upper tank ends up in the lower one, so keeping the upper tank low is the only way to empty the lower tank
# sooner. Then, just before the deadline, it runs the pump hard and refills. DPC has found the same manoeuvre without ever seeing MPC.
#
# The stationary policy refills too early, and its lower tank ends too full. It has the fault of our single weight $\theta$. What is best at step $k$ is the first input of an optimal plan for the $N - k$ steps that remain. (If it were not,
# we could swap in that plan and lower the total cost. This argument is Bellman's *principle of optimality*.) The remaining problem is a different one for each $k$, and so the optimal law depends on $k$.
# We can see this directly, by holding the state fixed and changing only the step.

# %%
pump_settings = {}
for name in runs:
    law = controllers[name]
    pump_settings[name] = [law([0.25, 0.5], [0.4], k)[0] for k in range(30)]

# %% tags=["drawing"]
# Figure: the pump's setting at one state, against the step
fig, ax = plt.subplots()
for name, settings in pump_settings.items():
    ax.plot(settings, label=name, **STYLES[name])
ax.set(xlabel="step $k$", ylabel="pump $p$ at $x = (0.25, 0.5)$, $r = 0.4$")
ax.legend()
plt.show()

# %% tags=["claims"]
# Checks of the text
levels = runs["DPC"].x[0]
ends_well = (levels[-1] - 0.4).abs().max() < 0.04
claim("DPC has found the same manoeuvre", levels[:, 0].min() < 0.25 and ends_well)
claim(
    "its lower tank ends too full",
    runs["DPC, stationary"].x[0, -1, 1] > levels[-1, 1] + 0.01,
)
early, middle, late = (pump_settings["DPC"][k] for k in (0, 22, 29))
claim("One state has three right answers", min(early, late) > middle + 0.4)

# %% [markdown]
# One state has three right answers. Early on, pump: the lower tank will drain in time anyway. Later, wait: it no longer would. At the very end, pump again, since the upper tank can still be brought to the reference.
# A stationary policy must give one answer to all three. That is a limit of what it is told, and neither a larger network nor longer training removes it.
#
# The sliders set the scenario, and start at the one above. Can you find one where the policy and MPC visibly differ? Does the cost differ too? Which references can neither of them reach from two full tanks?


# %% tags=["drawing", "remove-output"]
# Widget: the policy and MPC's plan in any scenario
def explore_scenario(upper=0.35, lower=0.9, reference=0.4):
    learned = l2c_course.rollout(problem, policy, [upper, lower], [reference])
    plan = expert.plan([upper, lower], [reference])
    print(f"cost: DPC {problem.cost(learned).item():.3f}, MPC {plan.cost:.3f}")
    planned = l2c_course.Trajectory(plan.x[None], plan.u[None], learned.xi)
    draw_runs({"DPC": learned, "MPC": planned})


slider = (0.0, 1.0, 0.05)
plotting.explore(explore_scenario, upper=slider, lower=slider, reference=slider)

# %% [markdown]
# ### When there is no deadline
#
# A real plant does not stop at step 30. Without a deadline $k$ has no meaning, and the stationary policy is the right tool. It was trained on runs of 30 steps with a constant reference.
# We run it for 400 steps, and change the reference every 80.

# %%
references = torch.tensor([0.7, 0.45, 0.9, 0.65, 0.4]).repeat_interleave(80)
references = references.reshape(1, 400, 1)  # (batch, time, parameter)
long_run = l2c_course.rollout(problem, stationary, [0.1, 0.1], references, steps=400)

last_errors = long_run.x[0, 80::80] - references[0, 79::80]
print(f"largest error just before a change: {last_errors.abs().max():.3f}")

# %% tags=["drawing"]
# Animation: the levels over 400 steps
fig, (bars, curves) = plt.subplots(1, 2, figsize=(7, 2.8), width_ratios=[1, 2.5])
colours = [COLOURS["DPC variant"], COLOURS["DPC"]]
water = bars.bar(["upper", "lower"], [0, 0], color=colours)
target = bars.axhline(0, ls=":", color=COLOURS["reference"])
bars.set(ylim=(0, 1.15), ylabel="level")
for tank, name in enumerate(["upper tank", "lower tank"]):
    curves.plot(long_run.x[0, :, tank], color=colours[tank], label=name)
curves.plot(references[0], ":", color=COLOURS["reference"], label="reference")
curves.set(xlabel="step $k$", ylim=(0, 1.15))
curves.legend(ncols=3, loc="upper center")
now = curves.axvline(0, ymax=0.85, color=plotting.GREY, lw=1)


def draw_step(k):
    for bar, level in zip(water, long_run.x[0, k].tolist(), strict=True):
        bar.set_height(level)
    target.set_ydata([references[0, k].item()] * 2)
    now.set_xdata([k, k])


plotting.animate(fig, draw_step, range(0, 400, 10))

# %% tags=["claims"]
# Checks of the text
claim("to within one or two hundredths", last_errors.abs().max() < 0.03)

# %% [markdown]
# The policy reaches every reference to within one or two hundredths, far beyond the horizon on which it was trained. It can, because it is a feedback law: to the policy, each change of reference is the start of one more scenario.
# Watch the upper tank dip when the lower one has to come down. That the loop stays stable is *observed*, not proved.
#
# ## Breaking it: a scenario that training never drew
#
# The proposition promised nothing about scenarios of probability zero. Suppose that the plant has always been run at $r = 0.8$, so we train with that reference alone.
# The policy still gets $r$ and the error $x - r$ as features, and looks as if it could track anything. Then one day an operator asks for another level.

# %%
one_reference = l2c_course.uniform(x0=[(0, 1), (0, 1)], xi=[(0.8, 0.8)])
narrow = dpc.train(problem.replace(distribution=one_reference), seed=SEED, updates=80)

wanted = torch.linspace(0.05, 0.95, 19)[:, None]
sweep = problem.scenarios(torch.full((19, 2), 0.2), wanted)
narrow_costs = l2c_course.evaluate(problem, narrow, sweep).costs
wide_costs = l2c_course.evaluate(problem, policy, sweep).costs
optimal_costs = torch.tensor([expert.plan([0.2, 0.2], r).cost for r in wanted])

# %% tags=["drawing"]
# Figure: the cost against the reference
fig, ax = plt.subplots()
ax.axvline(0.8, color="0.85", lw=6, label="the one reference")
ax.plot(
    wanted,
    narrow_costs,
    "o-",
    color=plotting.ORANGE,
    ms=3,
    label="DPC, trained on r = 0.8",
)
ax.plot(wanted, wide_costs, label="DPC, trained on [0, 1]", **STYLES["DPC"])
ax.plot(wanted, optimal_costs, label="MPC", **STYLES["MPC"])
ax.set(xlabel="reference $r$, from $x_0 = (0.2, 0.2)$", ylabel="cost", xlim=(0, 1))
ax.legend()
plt.show()

# %% tags=["claims"]
# Checks of the text
excess = narrow_costs - optimal_costs
claim("about as good as MPC", excess[15] < 0.03)  # row 15 is r = 0.8
claim("Elsewhere it fails even at easy tasks", excess.max() > 0.2)

# %% [markdown]
# At its own reference the narrow policy is about as good as MPC. Elsewhere it fails even at easy tasks, because no gradient ever came from there. This is called [distribution shift](../book/glossary.md#distribution-shift).
# The policy gives no sign of trouble: it returns an input within the bounds, as promptly as ever. MPC has no such weakness, since it solves the problem that it is given.
#
# **The distribution of scenarios is part of the specification.** Make it cover all that the plant may meet, and check at run time that the plant is still inside it.
#
# ## Warm-ups
#
# Replace each `raise NotImplementedError` by your answer, and run the cell. Worked answers are in the folder `solutions`, unless your instructor has left it out.
#
# ### 02.1 Any bounds
#
# Our sigmoid serves only the bounds $[0, 1]$. Map the logits to $[\text{low}, \text{high}]$, for tensors `low` and `high` with one entry for each input.
# Make the map increasing, use the whole range, and keep a gradient for logits as large as $\pm 3$.


# %% tags=["exercise"]
def squash(logits, low, high):
    """Map logits (batch, nu) into the bounds low and high, both (nu,)."""
    raise NotImplementedError


check("02.1", squash)

# %% [markdown]
# ### 02.2 Spare the pump
#
# A pump wears out if its setting jumps. Write a penalty for the constraint $|u_{k+1} - u_k| \le \text{limit}$, which applies to each input on its own and at every step.
# It must be zero for a run that obeys the limit, and grow with the violation. Write it in torch, so that it could be added to the loss.


# %% tags=["exercise"]
def rate_penalty(inputs, limit):
    """One penalty for each run, (batch,), from inputs (batch, time, nu)."""
    raise NotImplementedError


check("02.2", rate_penalty)

# %% [markdown]
# ### 02.3 A reference that moves
#
# Write the closed loop for parameters that change at each step, so that a policy could be *trained* on changing references.
# At step $k$, both `policy(x, xi, k)` and `dynamics(x, u, xi)` get that step's parameters, of shape (batch, nxi).


# %% tags=["exercise"]
def moving_closed_loop(policy, dynamics, x0, xis):
    """The states (batch, N + 1, nx), from x0 (batch, nx) and xis (batch, N, nxi)."""
    raise NotImplementedError


check("02.3", moving_closed_loop)

# %% [markdown]
# ## Concept questions
#
# Put the letter of your choice between the quotes. The check explains it.
#
# ### 02.4 A simulator without derivatives
#
# In our plain loop, `step` is replaced by a simulator that returns the same numbers, but no derivatives. What happens to training?
#
# - (a) Nothing changes, since the plant has no weights to train.
# - (b) It reaches the same policy, but needs more updates.
# - (c) It learns a short-sighted policy, which lowers only the cost of the next step.
# - (d) No gradient reaches the weights at all.

# %% tags=["exercise"]
check("02.4", "")

# %% [markdown]
# ### 02.5 What is guaranteed
#
# After training, no run of the last batch leaves the level limits. What is certain about a new scenario from the same distribution?
#
# - (a) The inputs stay within their bounds.
# - (b) The inputs and the levels stay within their bounds.
# - (c) The run is optimal, by the proposition.
# - (d) Nothing, since a network is only an approximation.

# %% tags=["exercise"]
check("02.5", "")

# %% [markdown]
# ### 02.6 Closing the gap
#
# The stationary policy costs well over a tenth more than MPC on the 30-step task. Which change removes most of that gap?
#
# - (a) Make the network ten times as wide.
# - (b) Train for ten times as many updates, on larger batches.
# - (c) Tell the policy how many steps are left.
# - (d) Fit the same network to MPC's inputs, in place of training it on the cost.

# %% tags=["exercise"]
check("02.6", "")

# %% [markdown]
# ## Pen and paper
#
# ### 02.7 A gain for each step
#
# Extend the smallest case to $N$ steps: $x_{k+1} = x_k + u_k$ and $J = \sum_{k=0}^{N-1} u_k^2 + x_N^2$.
#
# 1. Find the optimal inputs and the optimal cost for a given $x_0$.
# 2. Write the optimal input as a feedback law $u_k = -\theta_k x_k$. Which feature of the step would let a network represent $\theta_k$ most easily?
# 3. Prove that for $N \ge 2$ and $x_0 \ne 0$, no constant gain $\theta$ is optimal.

# %% [markdown]
# ### 02.8 An output layer that keeps a state in bounds
#
# The plant $x_{k+1} = 2x_k + u_k$ is unstable, and its input is bounded by $|u_k| \le 1$. Its state must obey $|x_k| \le 3$ at all times.
#
# 1. Someone proposes to allow any input for which the *next* state obeys the limit. Find a state within the limit at which this rule allows an input, and yet the limit is broken later whatever is done.
# 2. Find the largest $c$ for which $[-c, c]$ is control-invariant.
# 3. Write an output layer $u(x, z)$ that keeps the state in $[-c, c]$ for any logit $z$, provided that it starts there, and prove that it does.

# %% [markdown]
# ## Assignment: a ferry across a river
#
# Build DPC for a plant of another kind. A ferry starts near the south bank of a river of width 1, and must reach a jetty at $(0, 1)$ on the north bank.
# Its state is its position $(p_1, p_2)$ and its heading $\varphi$, measured from the east. Its inputs are its speed through the water $v \in [0, 0.8]$ and its rate of turn $\omega \in [-1, 1]$.
# The river flows eastwards, fastest in the middle, where its speed is the scenario's parameter $c$. (A negative $c$ means that the tide has turned.)
#
# $$
# \dot p_1 = v \cos\varphi + 4c\,p_2 (1 - p_2), \qquad \dot p_2 = v \sin\varphi, \qquad \dot\varphi = \omega .
# $$
#
# A crossing has $N = 12$ steps of length $0.25$. Its cost charges for the inputs, for leaving the dredged channel $|p_1| \le 0.3$, and for missing the jetty:
#
# $$
# J = \sum_{k=0}^{11} \Big( v_k^2 + 0.2\,\omega_k^2 \Big) + 5 \sum_{k=1}^{12} \max\big(0, |p_{1,k}| - 0.3\big) + 50 \Big( p_{1,12}^2 + (p_{2,12} - 1)^2 \Big) .
# $$
#
# The scenarios are uniform, with $p_1 \in [-0.25, 0.25]$, $p_2 \in [0, 0.1]$, $\varphi \in [\pi/2 - 0.5, \pi/2 + 0.5]$ and $c \in [-0.3, 0.3]$.
# Work in torch, without the package. The four stages take about 55 lines together, and each may call the earlier ones.

# %% tags=["drawing"]
# Figure: the river
ax = sketch.canvas(6, 3)
ax.fill_between([0, 6], 0.4, 2.6, color=plotting.SKY, alpha=0.25)
for y in np.linspace(0.15, 0.85, 5):
    height = 0.4 + 2.2 * y
    sketch.arrow(
        ax, (0.3, height), (0.3 + 4.4 * y * (1 - y), height), colour=plotting.BLUE
    )
sketch.label(ax, (1.6, 1.5), "$c$", plotting.BLUE)
ax.vlines([2.84, 4.16], 0.4, 2.6, color=plotting.GREY, ls="--")
sketch.label(ax, (4.25, 1.9), r"channel, $|p_1| \leq 0.3$", ha="left")
sketch.box(ax, (3.5, 2.77), "jetty", size=(0.7, 0.3))
sketch.arrow(ax, (3.3, 0.65), (3.55, 1.35), text="$v$")
ax.plot([3.3, 3.9], [0.65, 0.65], ":", color="black", lw=1)
ax.plot(3.3, 0.65, "o", color=plotting.VERMILION, ms=10)
sketch.label(ax, (3.55, 0.79), r"$\varphi$")
sketch.label(ax, (3.3, 0.22), "ferry at $(p_1, p_2)$")
sketch.label(ax, (5.9, 0.22), "south bank, $p_2 = 0$", ha="right")
sketch.label(ax, (5.9, 2.78), "north bank, $p_2 = 1$", ha="right")
plt.show()

# %% [markdown]
# ### 02.9a The plant
#
# Write one Runge–Kutta step of length $0.25$, with the input held. The lesson's `step` had length 1, so its code does not show where the length enters.


# %% tags=["exercise"]
def ferry_step(x, u, xi):
    """The next state. x is (batch, 3), u = (v, ω) is (batch, 2), xi = c is (batch, 1)."""
    raise NotImplementedError


check("02.9a", ferry_step)

# %% [markdown]
# ### 02.9b The cost of a crossing
#
# Simulate the closed loop under any `policy(x, xi, k)`, and return $J$ for each scenario. Unlike the tanks' cost, this one depends on the inputs too.


# %% tags=["exercise"]
def ferry_cost(policy, x0, xi):
    """The costs (batch,), from x0 (batch, 3) and xi (batch, 1)."""
    raise NotImplementedError


check("02.9b", ferry_cost)

# %% [markdown]
# ### 02.9c The policy
#
# Return a new, untrained `nn.Module` that is called as `policy(x, xi, k)`, where `k` is a Python integer from 0 to 11. It must keep both inputs within their bounds for any weights,
# and it must see all that the optimal input depends on. Shift and scale each feature to about $[-1, 1]$, or the next stage will train slowly. You may write a class of your own in this cell.


# %% tags=["exercise"]
def ferry_policy():
    """A module that maps x (batch, 3), xi (batch, 1) and k to inputs (batch, 2)."""
    raise NotImplementedError


check("02.9c", ferry_policy)

# %% [markdown]
# ### 02.9d Train it
#
# Make a policy, train it on scenarios that you draw yourself, and return it. The check runs it on scenarios of its own, and passes it if its mean cost is within 5% of MPC's.
# About 500 updates are enough, and take some seconds. If you end a little short, print the loss as it goes: is it still falling, or is it jumping about?


# %% tags=["exercise"]
def train_ferry():
    """A trained policy."""
    raise NotImplementedError


check("02.9d", train_ferry)

# %% [markdown]
# ## Summary
#
# - DPC minimises the expected cost of the closed loop over a distribution of scenarios, by differentiating through policy and plant. The model's Jacobians take the place of demonstrations and of a learned value function.
# - A sigmoid keeps the inputs within their bounds (*proved*). A penalty only discourages the states from leaving theirs. To guarantee that, the output layer must use the model and a control-invariant set.
# - After some seconds of training, the policy's cost on the two tanks is about one percent above MPC's (*observed*), and each action is one pass through a small network.
# - With a deadline, the optimal law depends on the step $k$. Without one, use a stationary policy.
# - A cost means little without a baseline. MPC shows which misses could not have been avoided.
# - Outside its training distribution a policy can fail, and it does not say so.
#
# [Lesson 03](03_gradients.ipynb) opens up `loss.backward()`, and finds Pontryagin's costate inside.
#
# ## References
#
# - J. Drgoňa, A. Tuor and D. Vrabie, [Learning constrained parametric differentiable predictive control policies with guarantees](https://arxiv.org/abs/2004.11184), *IEEE Transactions on Systems, Man, and Cybernetics: Systems*, 2024.
#   It states DPC as we have, and adds the statistical guarantee of lesson 05. The link is to the preprint.
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026. The tanks and their cost come from that tutorial's example in [NeuroMANCER](https://github.com/pnnl/neuromancer).
# - D. H. Nguyen and B. Widrow, [Neural networks for self-learning control systems](https://doi.org/10.1109/37.55119), *IEEE Control Systems Magazine*, 1990. One network learns the plant, and a second learns to control the first.
# - M. P. Deisenroth and C. E. Rasmussen, [PILCO: a model-based and data-efficient approach to policy search](http://www.icml-2011.org/papers/323_icmlpaper.pdf), ICML 2011. It differentiates through a learned model together with that model's uncertainty.
# - N. Heess and others, [Learning continuous control policies by stochastic value gradients](https://arxiv.org/abs/1510.09142), NeurIPS 2015. It extends the gradient of this lesson to noisy plants, and combines it with learned value functions.
# - S. Chen and others, "Approximating explicit model predictive control using constrained neural networks", American Control Conference, 2018. Its output layer projects onto the inputs that keep the state in a control-invariant set.
# - N. Vyas and others, [SOAP: improving and stabilizing Shampoo using Adam](https://arxiv.org/abs/2409.11321), 2024. This is the optimiser of `dpc.train`.
