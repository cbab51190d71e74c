# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 07 · Differentiable MPC
#
# Lesson 06 replaced the solver by a network, which then had to learn from examples all that the solver knew.
# **Can we keep the solver, and learn only what it lacks: the cost, or the model?**
#
# Like cloning, this is *supervised*: it learns from an expert's demonstrations. But the gradient must now pass through the
# solver, which has to become a *layer*: a function with a derivative. After this lesson you will be able to
#
# - differentiate the solution of a constrained optimal control problem, without differentiating the solver;
# - say what that saves over running autograd through the iterations;
# - recover a cost or a model from a few demonstrations, and say what they cannot reveal;
# - recognise where the derivative is zero, or misleads.
#
# You need MPC and the Riccati recursion from lesson 01, costates from lesson 03, and cloning from lesson 06.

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
import weakref
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.optimize import least_squares

import l2c_course
from l2c_course import (
    differentiable_mpc,
    imitation,
    maths,
    mpc,
    plotting,
    systems,
    threads,
)
from l2c_course.differentiable_mpc import solve
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar
from l2c_course.systems.nonlinear_plants import swing, swing_cost

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## The plant: a pendulum with a weak motor
#
# In this lesson $\theta$ is an angle, not a policy's weights. It is zero when the pendulum stands upright, and a torque $u$ acts at the pivot:
#
# $$
# \ddot\theta = \frac{3g}{2l}\sin\theta + \frac{3}{m l^2}\,u, \qquad |u| \le 2.
# $$
#
# With gravity, mass and length $(g, m, l) = (10, 1, 1)$, the motor cannot hold it beyond 0.41 rad, so the bound will matter. Each of the 20
# steps costs the squared distance of $(\cos\theta, \sin\theta, \dot\theta, u)$ from $(1, 0, 0, 0)$, with weights
# $(1, 1, 0.1, 0.001)$. We want to differentiate by these seven numbers, so we make them the parameters $\xi$ of a
# family of problems. Derivatives are checked in double precision.

# %%
pendulum = systems.pendulum().to(torch.float64)
TRUE = torch.tensor(
    [10, 1, 1, 1, 1, 0.1, 0.001], dtype=torch.float64
)  # g, m, l and the four weights
family = dataclasses.replace(
    pendulum,
    dynamics=lambda x, u, xi: swing(x, u, *maths.split(xi[..., :3])),
    stage_cost=lambda x, u, xi: swing_cost(x, u, xi[..., 3:]),
    distribution=lambda count, rng: (
        pendulum.draw(count, rng)[0],
        TRUE.expand(count, -1),
    ),
)
plotting.show_source(swing, swing_cost)

# %% [markdown]
# `solve` plans for a whole batch at once, in torch. It is Newton's method: expand the problem about the present
# plan, solve the resulting LQR problem with bounds by Riccati sweeps, simulate, and repeat. Before we trust its
# derivative, we compare its answers with IPOPT's.

# %%
starts = pendulum.scenarios([[0.25, 0.0], [0.5, -0.8], [-1.2, -0.5]]).x0
plans = solve(family, starts, TRUE)
ipopt = mpc.MPC(pendulum, options={"tol": 1e-11})
ipopt_plans = [ipopt.plan(start) for start in starts]

fig, (left, right) = plt.subplots(1, 2)
for x, u, other in zip(plans.x, plans.u, ipopt_plans, strict=True):
    for ax, ours, theirs in [(left, x[:, 0], other.x[:, 0]), (right, u, other.u)]:
        lines = ax.plot(ours, color=COLOURS["differentiable MPC"])
        lines += ax.plot(theirs, ".", color=COLOURS["MPC"])
left.set(xlabel="step $k$", ylabel=r"angle $\theta$")
right.set(xlabel="step $k$", ylabel="torque $u$")
left.legend(lines, ["the layer", "IPOPT"])
plt.show()

# %%
gap = np.abs(plans.u.numpy() - [other.u for other in ipopt_plans]).max()
print(f"largest difference between the two solvers' torques: {gap:.0e}")
assert plans.converged.all() and gap < 1e-5

# %% [markdown]
# The torques agree to $10^{-5}$. Two pendulums are caught: their plans start at a bound, and then leave it. The
# third is past saving, and its motor can only brake the fall. (The last torque is always zero, because the last state
# has no cost.)
#
# ## The derivative of an optimum
#
# Write $J(u, \xi)$ for the cost of the 20 inputs $u$, with the states eliminated by simulation. At an optimum
# $u^\star(\xi)$, each input is either *held* at a bound by a slope that pushes against it, or *free*, with
#
# $$
# \nabla_F J\big(u^\star(\xi), \xi\big) = 0,
# $$
#
# where $F$ is the set of free inputs. Change $\xi$ a little. A held input is still pushed against its bound, so it
# does not move. The free ones must move so that the equation stays true. Differentiating it gives
#
# $$
# \nabla^2_{FF} J \; \frac{\partial u_F^\star}{\partial \xi} + \nabla^2_{F\xi} J = 0 .
# $$
#
# This is the implicit function theorem. It *proves* that the derivative exists and solves this linear system,
# on two conditions: $\nabla^2_{FF} J$ is positive definite, and no input rests on its bound with zero slope.
# Nothing in it refers to the way that $u^\star$ was found. With 20 inputs we can form the matrices outright.


# %%
def plan_cost(u, x0, xi):
    return family.cost(
        l2c_course.rollout(family, lambda x, xi, k: u[:, k], x0, xi)
    ).sum()


def sensitivity(u, x0, xi):
    """The derivative of one optimal plan u (1, 20, 1) by xi, as (20, 7)."""
    (by_u, by_xi), _ = torch.autograd.functional.hessian(
        lambda u, xi: plan_cost(u, x0, xi), (u, xi)
    )
    free = u.flatten().abs() < 2 - 1e-9
    derivative = u.new_zeros(20, 7)
    derivative[free] = -torch.linalg.solve(
        by_u.view(20, 20)[free][:, free], by_xi.view(20, 7)[free]
    )
    return derivative


# %% [markdown]
# ### The backward pass is one more LQR problem
#
# That took a backward pass for each input, and a dense solve. Training needs less. For a loss $\mathcal L(u^\star)$
# with gradient $v$ by $u^\star$, it needs only the product of $v$ with that derivative. The Hessian is symmetric, so this is
#
# $$
# \nabla_\xi \mathcal L = \big(\nabla^2_{F\xi} J\big)^{\!\top} d, \qquad \text{where} \quad
# d = \arg\min_{d} \; \tfrac12 d^\top \nabla^2_{FF} J \, d + v_F^\top d .
# $$
#
# Put the states back, and this quadratic problem is an LQR problem along the plan. Its dynamics are the linearised
# ones, its linear cost is $v$, and its held inputs are fixed at zero. Its quadratic cost at step $k$ is the Hessian of
# $\ell + \lambda_{k+1}^\top f$, with the costate $\lambda$. So the whole backward pass is **one Riccati sweep**, in time
# proportional to the horizon (Amos et al.). The term $\lambda^\top \nabla^2 f$ is the curvature of the dynamics. A
# solver can drop it and still reach the optimum, but a derivative without it is wrong (Frey et al.).
#
# `solve` does just this when autograd reaches it. It has kept the linearised dynamics (`step`), the Hessians (`slope`) and the held
# inputs (`side`). The solution $d$ of the LQR problem goes back to autograd as the gradient of the optimality conditions, and autograd
# does the product with $\nabla^2_{F\xi} J$.

# %%
plotting.show_source(differentiable_mpc.Implicit.backward)

# %% [markdown]
# We check it against our dense formula, and against finite differences
# with `gradcheck`, for plans that are held at their bounds for some steps.

# %%
by_hand = sensitivity(plans.u[:1], starts[:1], TRUE)
by_layer = torch.autograd.functional.jacobian(
    lambda xi: solve(family, starts[:1], xi).u.flatten(), TRUE
)
print(
    f"layer against the dense formula: {(by_layer - by_hand).abs().max() / by_hand.abs().max():.0e}"
)
assert torch.allclose(by_layer, by_hand, rtol=1e-6, atol=1e-7)


def torques(x0, log_xi):
    return solve(family, x0, log_xi.exp(), guess=plans.u).u


assert torch.autograd.gradcheck(
    torques, (starts.clone().requires_grad_(), TRUE.log().requires_grad_())
)

# %% [markdown]
# The formula holds only *at* an optimum. If the solver stops short, `converged` says so for that row, and the row
# passes no gradient. Here we allow a single iteration.

# %%
parameters = TRUE.clone().requires_grad_()
hurried = solve(family, starts, parameters, iterations=1)
hurried.u.sum().backward()
print("converged:", hurried.converged.tolist())
assert not hurried.converged.any() and (parameters.grad == 0).all()

# %% [markdown]
# ## Why not let autograd unroll the solver?
#
# Any solver written in torch is differentiable already: autograd records its iterations, and runs them backwards.
# Let us try that on a small one. It takes half a Newton step in the free inputs, and clips. To keep each iteration cheap, it
# uses one fixed Hessian, that of the upright pendulum.

# %%
NO_TORQUE = torch.zeros(1, 20, 1, dtype=torch.float64)
upright = torch.autograd.functional.hessian(
    lambda u: plan_cost(u, [0, 0], TRUE), NO_TORQUE
).view(20, 20)


def unrolled(xi, iterations, guess=NO_TORQUE):
    u = guess.flatten().clone().requires_grad_()
    for _ in range(iterations):
        (slope,) = torch.autograd.grad(
            plan_cost(u.view(1, 20, 1), starts[:1], xi), u, create_graph=True
        )
        free = (u.abs() < 2) | (slope * u > 0)
        step = torch.linalg.solve(upright[free][:, free], slope[free])
        u = u.index_put((free,), u[free] - step / 2).clamp(-2, 2)
    return u


# %% [markdown]
# For each method we take the derivative of the sum of the squared torques. We time the backward pass, and count the
# bytes that autograd still holds for it when the solver returns.


# %%
def measure(solver):
    xi, saved = TRUE.clone().requires_grad_(), []

    def remember(tensor):
        saved.append(weakref.ref(tensor := tensor.detach()))
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(remember, lambda tensor: tensor):
        u = solver(xi).flatten()
    kept, began = (
        sum(each().nbytes for each in saved if each() is not None),
        perf_counter(),
    )
    u.square().sum().backward()
    seconds, best = perf_counter() - began, plans.u[0, :, 0]
    exact = 2 * best @ by_hand
    return {
        "backward (ms)": 1e3 * seconds,
        "kept (kB)": kept / 1e3,
        "error of the plan": (u - best).abs().max().item(),
        "error of the gradient": (
            ((xi.grad - exact) * TRUE).norm() / (exact * TRUE).norm()
        ).item(),
    }


# %%
rows = {f"unrolled, {n}": measure(lambda xi, n=n: unrolled(xi, n)) for n in (4, 16, 64)}
rows["unrolled, 2, from the optimum"] = measure(
    lambda xi: unrolled(xi, 2, guess=plans.u[:1])
)
rows["implicit"] = measure(lambda xi: solve(family, starts[:1], xi).u)
effort = pd.DataFrame(rows).T
effort.map("{:.3g}".format)

# %%
memory, errors, warm = (
    effort["kept (kB)"],
    effort["error of the gradient"],
    effort.iloc[3],
)
assert memory["unrolled, 64"] > 10 * memory["unrolled, 4"] > 10 * memory["implicit"]
assert (
    errors["implicit"] < 1e-6
    and errors["unrolled, 64"] < 1e-3
    and errors["unrolled, 4"] > 0.1
)
assert warm["error of the plan"] < 1e-9 and warm["error of the gradient"] > 0.1

# %% [markdown]
# Unrolling gets there in the end, at a cost in time and memory that is proportional to the iterations. The implicit derivative costs
# one sweep, however long the solve took.
#
# The fourth row is a trap. Started at the optimum, the solver returns a perfect plan, with a gradient that is more than 10% wrong. Autograd
# takes the first guess for a constant, so the *derivative* still has all its converging to do. With implicit differentiation a good guess only saves
# time, and we are about to rely on that.
#
# ## Learning from demonstrations
#
# An expert shows us its plans from 10, 50 or 100 initial states. We know that it is an MPC, but not all of its parameters.
# Following Amos et al., we adjust ours until our plans match, by minimising the *imitation loss*
#
# $$
# \mathcal L(\xi) = \overline{\big(u_k^\star(x_0; \xi) - u_k^{\text{expert}}\big)^2},
# $$
#
# a mean over demonstrations and steps. We judge the result by the same loss on 300 other initial states.

# %%
SIZES = [10, 50, 100]
shown_x0, test_x0 = (
    pendulum.sample(100, seed=SEED).x0,
    pendulum.sample(300, seed=SEED + 1).x0,
)
shown, test = solve(family, shown_x0, TRUE), solve(family, test_x0, TRUE)
assert shown.converged.all() and test.converged.all()


@torch.no_grad()
def test_loss(xi, expert=test):
    return (solve(family, test_x0, xi).u - expert.u).square().mean().item()


# %% [markdown]
# The parameters are positive and differ in size, so we learn their logarithms. Each solve starts from the plans of
# the last update, and so needs only a few iterations. Since every row has its own $\xi$, the learners for all three
# sizes can share one batch.


# %%
def learn(first, unknown, expert, sizes, rate, updates=50):
    """The parameters after each update, (updates, learner, 7). Only those in the slice `unknown` change."""
    rows = torch.cat([torch.arange(size) for size in sizes])
    learner = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    logs, mask = TRUE.new_zeros(len(sizes), 7, requires_grad=True), torch.zeros(7)
    mask[unknown] = 1
    optimiser, guess, path = (
        torch.optim.Adam([logs], betas=(0.6, 0.8)),
        expert.u[rows],
        [],
    )
    for update in progress_bar(range(updates)):
        xi = TRUE.new_tensor(first) * (mask * logs).exp()
        u = solve(family, shown_x0[rows], xi[learner], guess=guess, iterations=6).u
        optimiser.zero_grad()
        (u - expert.u[rows]).square().mean().backward()
        optimiser.param_groups[0]["lr"] = rate * (1 - update / updates)
        optimiser.step()
        guess = u.detach()
        path.append(xi.detach())
    return torch.stack(path)


# %% [markdown]
# First the **cost** is unknown, and we start from equal weights. Then the **dynamics** are, and we start from
# $(g, m, l) = (15, 3, 0.5)$.

# %%
WRONG_COST, WRONG_MODEL = [10, 1, 1, 1, 1, 1, 1], [15, 3, 0.5, 1, 1, 0.1, 0.001]
cost_path = learn(WRONG_COST, slice(3, 7), shown, SIZES, rate=0.4)
model_path = learn(WRONG_MODEL, slice(0, 3), shown, SIZES, rate=0.1)

weights = cost_path[:, -1, 3:] / cost_path[:, -1, 4:5]
g, m, length = model_path[:, -1, :3].T
combinations = torch.stack([g / length, m * length**2], 1)
print("weights, over that of sin θ:", weights[-1].numpy().round(4))
print(
    "g, m, l:",
    model_path[-1, -1, :3].numpy().round(2),
    " g/l, ml²:",
    combinations[-1].numpy().round(3),
)

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2))
left.semilogy(weights[:, [0, 2, 3]], label=[r"$\cos\theta$", r"$\dot\theta$", "$u$"])
right.semilogy(combinations, label=["$g/l$", "$m l^2$"])
for ax, truths in [(left, [1, 0.1, 0.001]), (right, [10, 1])]:
    ax.hlines(truths, 0, 50, color=COLOURS["reference"], ls=":", lw=1, label="true")
    ax.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
left.set(xlabel="update", ylabel=r"weight, over that of $\sin\theta$")
right.set(xlabel="update", ylabel="value")
plt.show()
assert (weights[-1] / TRUE[3:]).log().abs().max() < np.log(2)
assert (combinations[-1] / TRUE[:2] - 1).abs().max() < 0.02 and abs(g[-1] - 10) > 0.5

# %% [markdown]
# The curves follow the learner with 100 demonstrations. The ratios of the weights come out within a factor of two, over three orders of magnitude, and $g/l$ and
# $m l^2$ within 2% (*observed*). But $g$ itself is wrong, and no amount of data would put it right. The plant depends on
# $g$, $m$ and $l$ only through those two combinations, and a cost multiplied by a constant has the same optimum.
# **Demonstrations reveal only what changes the plans.**
#
# ### Two baselines
#
# **Behaviour cloning** fits a network to each step of the demonstrations, as in lesson 06, and knows nothing of pendulums. We
# run it in closed loop, and compare its torques with the expert's. **System identification** ignores the expert's
# intentions. It fits the model to the observed transitions by least squares, and plans with that model and the true cost.
# It fixes $l = 1$, which we now know to cost nothing.


# %%
def cloning_loss(size):
    run = l2c_course.Trajectory(shown.x[:size], shown.u[:size], shown.x[:size, :, :0])
    policy = imitation.clone(
        pendulum, imitation.Labels.along(run), seed=SEED, updates=200
    )
    return (
        (l2c_course.rollout(pendulum, policy, test_x0).u - test.u)
        .square()
        .mean()
        .item()
    )


def identify(expert, size):
    x, u = expert.x[:size].numpy(), expert.u[:size].numpy()
    fit = least_squares(
        lambda p: (swing(x[:, :-1], u, *p, 1.0) - x[:, 1:]).ravel(), [30, 0.75]
    )
    return torch.cat([torch.from_numpy(fit.x), TRUE[2:]])


# %%
losses = {
    "behaviour cloning": [cloning_loss(size) for size in SIZES],
    "layer, cost unknown": [test_loss(xi) for xi in cost_path[-1]],
    "layer, model unknown": [test_loss(xi) for xi in model_path[-1]],
    "system identification": [test_loss(identify(shown, size)) for size in SIZES],
}
losses = pd.DataFrame(losses, index=[f"{size} demonstrations" for size in SIZES])
print(
    f"before learning: wrong cost {test_loss(WRONG_COST):.1f}, wrong model {test_loss(WRONG_MODEL):.1f}"
)
losses.T.map("{:.0e}".format)

# %%
assert (losses["system identification"] < 1e-10).all()
assert (test.x[:, -1, 0].abs() > 1).double().mean() > 0.5  # the share of falls
assert losses.iloc[1, 1:3].max() < losses["behaviour cloning"].iloc[1]
assert losses.iloc[2, 1:3].max() < 0.1 * losses["behaviour cloning"].iloc[2]

# %% [markdown]
# With 50 demonstrations the layer beats cloning, and with 100 by more than ten times (*observed*). It has three or four numbers to
# learn where the network has thousands, and the solver supplies the rest. The column for 10 depends on luck. Most random starts end in
# a fall with the motor at its limit, and we shall see that those teach the layer almost nothing.
#
# But look at the last row. **When the model has the right form and the states are measured exactly, plain system
# identification wins**, to rounding error and in milliseconds. It cannot learn a cost, though. And there is one more case
# in which it loses.
#
# ### When no model in the family is right
#
# Give the real pendulum friction, which our equations lack, and let the expert know of it. Identification now finds the
# frictionless pendulum that best *predicts* the motion. The layer finds the one that best *controls* it.

# %%
rubbing = dataclasses.replace(
    pendulum, dynamics=lambda x, u, xi: swing(x, u - 0.5 * x[..., 1:], 10, 1, 1)
)
shown_rubbing, test_rubbing = solve(rubbing, shown_x0), solve(rubbing, test_x0)

predictive = identify(shown_rubbing, 100)
imitative = learn(
    predictive.tolist(), slice(0, 2), shown_rubbing, [100], rate=0.05, updates=30
)[-1, 0]
mismatch = {
    "identified": test_loss(predictive, test_rubbing),
    "layer": test_loss(imitative, test_rubbing),
}
print(
    "imitation loss:",
    ", ".join(f"{name} {value:.3f}" for name, value in mismatch.items()),
)
assert mismatch["layer"] < 0.6 * mismatch["identified"]

# %% [markdown]
# Starting from the identified model, the layer removes more than 40% of the loss (*observed*). Its parameters
# are no longer estimates of anything physical. They are tuning knobs, set for the task.
#
# ## Breaking it: flat steps and cliffs
#
# The theorem is local. To see the whole function, we plan from initial angles all round the circle, and draw the first torque
# with its derivative by the angle. This problem has several local optima, so we solve from two guesses, and keep the cheaper plan.

# %%
angles = torch.linspace(
    -0.5, 2 * np.pi - 0.5, 200, dtype=torch.float64, requires_grad=True
)
at_rest = torch.stack([angles, 0 * angles], 1)
tries = [
    solve(family, at_rest, TRUE, guess=torch.full((200, 20, 1), push))
    for push in (-2.0, 2.0)
]
costs = [swing_cost(each.x[:, :-1], each.u, TRUE[3:]).sum(1) for each in tries]
first = torch.where(costs[0] < costs[1], tries[0].u[:, 0, 0], tries[1].u[:, 0, 0])
(slopes,) = torch.autograd.grad(first.sum(), angles)
assert all(each.converged.all() for each in tries)
assert (slopes.abs() < 1e-9).double().mean() > 0.9 and first.diff().abs().max() > 3.9

# %%
fig, axes = plt.subplots(1, 2)
for ax, values, name in zip(
    axes, [first, slopes], ["$u_0$", r"$\partial u_0 / \partial \theta_0$"], strict=True
):
    ax.plot(
        angles.detach(),
        values.detach(),
        ".",
        ms=3,
        color=COLOURS["differentiable MPC"],
        label="the layer",
    )
    ax.set(xlabel=r"initial angle $\theta_0$, at rest", ylabel=name)
axes[1].legend(loc="center right", frameon=True)
plt.show()

# %% [markdown]
# Only near the upright position is there a slope. Over more than 90% of the circle the torque is at a bound, and the derivative
# is exactly zero. Between these flat steps are cliffs, where it becomes cheaper to swing the other way, and the plan jumps from one local optimum to
# another. A jump is the largest change in the figure, and the derivative on both sides of it shows nothing.
#
# The flat steps are a trap for learning. Suppose that every demonstration was of a hopeless fall, with the motor at
# its limit throughout.

# %%
falls = pendulum.scenarios([[angle, 0.0] for angle in np.linspace(0.55, 0.7, 10)]).x0
too_heavy = (TRUE * TRUE.new_tensor([1, 1.3, 1, 1, 1, 1, 1])).requires_grad_()
loss = (
    (solve(family, falls, too_heavy).u - solve(family, falls, TRUE).u).square().mean()
)
loss.backward()
elsewhere = test_loss(too_heavy)
print(
    f"loss {loss:.0e}, gradient {too_heavy.grad.norm():.0e}, loss on the test states {elsewhere:.2f}"
)
assert loss < 1e-12 and too_heavy.grad.norm() < 1e-9 and elsewhere > 0.01

# %% [markdown]
# A model with 30% too much mass reproduces these torques perfectly, so training would stop at once, and be wrong
# elsewhere. **Only free inputs carry a gradient.** Demonstrations must include gentle manoeuvres. Failing that, add the
# states to the loss: they depend on the mass even when the torques do not.
#
# How far can the derivative be trusted where there is one? We change the mass, predict the new plan to first order, and compare it with
# a fresh solve.

# %%
grid_angles, grid_masses = np.linspace(0.05, 0.35, 7), np.linspace(0.84, 1.16, 9)
grid = TRUE.new_tensor(
    [[angle, 0, mass] for angle in grid_angles for mass in grid_masses]
)
grid_xi = TRUE.repeat(len(grid), 1)
grid_xi[:, 1] = grid[:, 2]
grid_u = solve(family, grid[:, :2], grid_xi.requires_grad_()).u[..., 0]
by_mass = [
    torch.autograd.grad(u.sum(), grid_xi, retain_graph=True)[0][:, 1] for u in grid_u.T
]
grid_u, by_mass = grid_u.detach().view(7, 9, 20), torch.stack(by_mass, 1).view(7, 9, 20)
assert (
    grid_u[4, 4] + 0.16 * by_mass[4, 4]
).min() < -2.2  # the prediction for angle 0.25 and mass 1.16


# %%
def change_the_mass(angle=0.25, mass=1.16):
    row, column = (
        np.abs(grid_angles - angle).argmin(),
        np.abs(grid_masses - mass).argmin(),
    )
    predicted = grid_u[row, 4] + (mass - 1) * by_mass[row, 4]
    _, axis = plt.subplots()
    axis.plot(grid_u[row, 4], color=plotting.GREY, label="plan for mass 1")
    axis.plot(
        predicted,
        color=COLOURS["differentiable MPC"],
        label="predicted by the derivative",
    )
    axis.plot(grid_u[row, column], "k.", label="solved again")
    axis.set(
        xlabel="step $k$", ylabel="torque $u$", ylim=(-3, 1), xticks=range(0, 21, 5)
    )
    axis.legend(loc="lower right")
    plt.show()


change_the_mass()

# %% [markdown]
# With 16% more mass, another input reaches its bound. The derivative cannot foresee that, and sends it straight through. The plan is only
# *piecewise* smooth in the parameters, with a kink wherever the set of held inputs changes. Try a smaller angle, at which no input is held:
# how large a change of mass does the derivative predict well then?

# %% tags=["remove-output"]
plotting.explore(change_the_mass, angle=(0.05, 0.35, 0.05), mass=(0.84, 1.16, 0.04))

# %% [markdown]
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("07.1")` gives a first step, and
# `solutions/07_differentiable_mpc.py` has worked answers.
#
# ### 07.1 The theorem in one dimension
#
# Some solver has found the minimiser $u^\star$ of a smooth function $J(u, \xi)$ of two numbers. Return $du^\star/d\xi$, by autograd
# and without solving again.


# %% tags=["exercise"]
def optimum_slope(cost, u, xi):
    """The derivative of the minimiser u of cost(u, xi) by xi. All are scalar tensors."""
    raise NotImplementedError


check("07.1", optimum_slope)

# %% [markdown]
# ### 07.2 A backward pass with bounds
#
# `u` minimises $\tfrac12 u^\top H u + q^\top u$ subject to $|u_i| \le 1$, and a loss has the gradient $v$ by $u$. Return the
# gradient of that loss by $q$.


# %% tags=["exercise"]
def bounded_backward(H, u, v):
    """The gradient by q, (n,), from H (n, n), the minimiser u (n,) and the incoming gradient v (n,)."""
    raise NotImplementedError


check("07.2", bounded_backward)

# %% [markdown]
# ### 07.3 Weigh the pendulum from its falls
#
# Escape the trap above. You get demonstrations in which every torque is at its bound, and a `problem` whose only parameter is
# the mass, somewhere between 0.6 and 1.6. Find it to 2%, by descending a loss through `solve(problem, x[:, 0], mass)`.


# %% tags=["exercise"]
def weigh(problem, x, u):
    """The mass, as a number, from demonstrated states x (batch, 21, 2) and torques u (batch, 20, 1)."""
    raise NotImplementedError


check("07.3", weigh)

# %%
hint("07.1")

# %% [markdown]
# ## Summary
#
# - The derivative of an optimal plan follows from its optimality conditions (*proved*, at a strict local optimum with no
#   input balanced on its bound). Held inputs do not move, and the backward pass is one Riccati sweep.
# - Unrolling a solver costs memory and time for each iteration, and needs enough of them even when the first guess is perfect.
# - Through the layer, demonstrations reveal a cost or a model, which then imitates far better than a clone (*observed*), but only
#   up to what changes the plans.
# - If the model has the right form, identify it directly. If it has not, training for the task can do better (*observed*).
# - The derivative is zero at bounds, and blind to jumps between local optima.
# - The learned controller still solves a problem at each step. Differentiable MPC saves data, not time.
#
# The manual's page [Learning from MPC](../book/imitation.md) describes `solve`. Lesson 08 takes up identification in earnest, with noise.
#
# ## References
#
# - B. Amos, I. D. Jimenez Rodriguez, J. Sacks, B. Boots and J. Z. Kolter, "Differentiable MPC for end-to-end planning and
#   control", NeurIPS 2018, arXiv:1810.13400. The pendulum and the design of the learning experiments are theirs.
# - J. Frey and others, "Differentiable nonlinear model predictive control", arXiv:2505.01353, 2025.
