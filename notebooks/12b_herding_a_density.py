# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 12b · Herding a density
#
# The agents of lesson 12a could add to a field and take from it. Many things cannot be controlled like that. A
# slick of oil, a cloud of particles or a flock can only be *moved*. **Can a swarm that only stirs carry a blob to
# a target, and hold it there against diffusion?**
#
# After this lesson you will be able to
#
# - say how steering a density differs from forcing a field;
# - write a differentiable solver that conserves mass exactly, and never makes it negative;
# - train the swarm policy on it, and check that it has not learned the solver's errors;
# - recognise the targets that the swarm cannot hold, and say why.
#
# You need lesson 12a, and the divergence theorem.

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
# ## Control through the flow
#
# A density $z \ge 0$ on the unit square is carried by a flow $w$, and diffuses. The agents make the flow. Each push
# $u_i$ is now a vector, like the jet of a fan:
#
# $$
# z_t + \nabla \cdot (z w - D \nabla z) = 0, \qquad w(y) = \sum_{i=1}^m u_i\, e^{-|y - p_i|^2 / 2\sigma^2}, \qquad \dot p_i = v_i .
# $$
#
# The **flux** $z w - D \nabla z$ does not cross the walls. CINOC has a task of this kind; the numbers are our own.
#
# | | |
# |---|---|
# | diffusivity and footprint | $D = 0.01$, $\sigma = 0.15$ |
# | agents | 4 × 4, with homes on $[0.2, 0.8]^2$ |
# | limits, along each axis | $\lvert u_i \rvert \le 6/m$ and $\lvert v_i \rvert \le 1$ |
# | start and target $\xi$ | Gaussian blobs of equal mass, with centres in $[0.25, 0.75]^2$ and widths from 0.09 to 0.12 |
# | run and cost | 200 steps of 0.01; the cost of lesson 12a, with collision radius 0.08 |
#
# Three things are new.
#
# 1. **Mass is conserved.** Integrate the equation over the square: the divergence leaves only the flux through
#    the walls, which is zero. A target of another mass is out of reach for every controller.
# 2. **The plant is bilinear.** The input multiplies the state, so pushing where there is no mass does nothing.
#    The agents that sit on the target see the largest shortfall, and can do least about it.
# 3. **Holding takes a steady squeeze.** The flux vanishes at $z = \xi$ if $w = D \nabla \log \xi$. For a blob of
#    width $s$ and centre $c$, that is the inward flow $w = -D (y - c)/s^2$.

# %%
herd = systems.moving_agents("density")
tests = herd.sample(32, seed=SEED)
shown = tests.select(
    [int((herd.field(tests.x0) - tests.xi).abs().sum(1).argmax())]
)  # The blobs furthest apart.


def idle(x, xi, k):
    return torch.zeros(len(x), herd.nu)


def show_density(ax, z, target, title):
    """The density in shades of orange, and dashed contours of the target."""
    z, target = z.view(24, 24).T, target.view(24, 24).T
    ax.contour(
        herd.grid,
        herd.grid,
        target,
        [0.15, 0.5],
        colors=plotting.BLACK,
        linestyles="--",
        linewidths=0.8,
    )
    ax.set(xlabel="$y_1$", title=title)
    return ax.imshow(
        z, extent=(0, 1, 0, 1), origin="lower", cmap="Oranges", vmin=0, vmax=1.2
    )


# %%
free = herd.field(rollout(herd, idle, *shown).x[0])
figure, axes = plt.subplots(1, 3, figsize=(8.5, 2.9), sharey=True)
for ax, k in zip(axes, (0, 50, 200), strict=True):
    image = show_density(ax, free[k], shown.xi, f"no control, $t$ = {k * herd.dt:g}")
axes[0].set_ylabel("$y_2$")
figure.colorbar(image, label="density $z$ (target dashed)")
plt.show()

# %% [markdown]
# Left alone, the blob melts where it stands.
#
# ## A solver that cannot lose mass
#
# If the solver could destroy mass, training would find out how, because that is an easy way to remove an error.
# So we build conservation in, by **finite volumes**. Cut the square into cells, and treat one axis after the other. With
# $F_{j+1/2}$ for the amount that crosses from cell $j$ to cell $j + 1$ in one step,
#
# $$
# z_j^+ = z_j - (F_{j+1/2} - F_{j-1/2}), \qquad F = 0 \text{ at the walls.}
# $$
#
# Summed over $j$, the $F$ cancel in pairs, *whatever they are*. Accuracy is a separate matter, and decides the choice
# of $F$. With cells of size $h$, the Courant number $C = w\, \Delta t / h$ says how many cells the flow crosses in a
# step, and $\beta = D\, \Delta t / h^2$ does the same for diffusion. We take the Lax–Wendroff flux,
#
# $$
# F_{j+1/2} = C\, \frac{z_j + z_{j+1}}{2} - \Bigl(\beta + \frac{C^2}{2}\Bigr) (z_{j+1} - z_j) .
# $$
#
# The simpler *upwind* flux has $|C|/2$ in place of $C^2/2$. That adds a false diffusivity of up to $|w| h / 2$: at speed 1
# on our 24 cells, twice the true one. Lax–Wendroff does not smear like that, but can undershoot zero. So we also cap
# each $F$ at what its cell holds. Since the cap changes only the $F$, mass is still conserved.

# %%
plotting.show_source(herd.transport)

# %% [markdown]
# We test it against an exact solution. In the flow $w = -a (y - c)$, a Gaussian stays Gaussian. Its centre approaches
# $c$ like $e^{-at}$, and its variance approaches $D/a$ like $e^{-2at}$. The method is of second order in space and
# first order in time, so halving $h$ and quartering $\Delta t$ should quarter the error.


# %%
def error_in_a_sink(points, a=1.0, time=0.25):
    steps = points**2 // 36
    plant = herd.replace(points=points, dt=time / steps).to(torch.float64)
    flow = (
        (-a * (torch.arange(1.0, points).double() / points - 0.5))
        .view(1, 1, -1, 1)
        .expand(1, 2, -1, points)
    )
    start, z = np.array([-0.1, 0.05]), torch.tensor(plant.blobs([[0.4, 0.55]], [0.08]))
    for _ in range(steps):
        z = plant.transport(z, flow)
    variance = 0.01 / a + (0.08**2 - 0.01 / a) * np.exp(-2 * a * time)
    exact = plant.blobs(0.5 + start * np.exp(-a * time), np.sqrt(variance))
    return np.linalg.norm(z[0].numpy() - exact) / np.linalg.norm(exact)


coarse, fine = error_in_a_sink(24), error_in_a_sink(48)
print(
    f"relative error {coarse:.2%} on 24 cells, {fine:.2%} on 48: order {np.log2(coarse / fine):.2f}"
)
assert 1.8 < np.log2(coarse / fine) < 2.2

# %% [markdown]
# Conservation and positivity should survive any abuse. Here every input jumps between its limits at random.

# %%
dice, limits = (
    torch.Generator().manual_seed(SEED),
    torch.tensor(herd.input_bounds[:, 1]).float(),
)
stirred = rollout(
    herd,
    lambda x, xi, k: limits * torch.randn(len(x), herd.nu, generator=dice).sign(),
    *tests,
)
mass = herd.field(stirred.x).double().mean(-1)
drift, lowest = (mass / mass[:, :1] - 1).abs().max(), herd.field(stirred.x).min()
print(f"largest relative change of mass {drift:.0e}, lowest density {lowest:.0e}")
assert drift < 1e-5 and lowest > -1e-7

# %% [markdown]
# Both hold to round-off, in single precision.
#
# ## The baseline: blow from surplus to shortfall
#
# Write $e = z - \xi$. Integrating by parts, the flow changes the squared error at the rate
#
# $$
# \frac{\mathrm d}{\mathrm d t}\, \frac12 \int e^2 = \int z\, w \cdot \nabla e + \text{terms without } w .
# $$
#
# Since $z \ge 0$, any flow down the slope of $e$ helps. So proportional control here means $u_i = -g\, \nabla e(p_i)$. The
# slope at one point says nothing about a target that is a few widths away. We therefore let each agent fit it to the
# same 5 × 5 sensors that the network will get, weighting near ones more. As before, the gain is tuned on other
# scenarios, and so is the reach of the weights.


# %%
def proportional(problem, gain, reach):
    offsets = torch.tensor(swarm.recipe(problem).network["offsets"])
    pattern, read = (
        torch.cartesian_prod(offsets, offsets),
        problem.sensors(offsets.tolist()),
    )
    slope = pattern * (-pattern.square().sum(1, keepdim=True) / (2 * reach**2)).exp()

    def law(x, xi, k):
        push = (-gain * read(x, xi)[..., :25] @ slope).clamp(
            -problem.push_limit, problem.push_limit
        )
        return torch.cat([push, 0 * push], -1).flatten(1)

    return law


trial = herd.sample(12, random_stream(SEED, "validation"))
GAINS_AND_REACHES = [
    (gain, reach) for gain in (0.7, 2, 6, 18) for reach in (0.15, 0.3, 0.6)
]
best = min(
    GAINS_AND_REACHES,
    key=lambda each: herd.error(
        rollout(herd, proportional(herd, *each), *trial)
    ).mean(),
)
print("gain and reach:", best)

# %% [markdown]
# ## Train
#
# The policy is that of lesson 12a, with four outputs: a push and a velocity, each with two components. It practises
# on the first half of the run, in steps twice as long. Again we train a second swarm that may not move.

# %%
moving = swarm.train(herd, seed=SEED)
fixed = swarm.train(herd.replace(speed=0), seed=SEED).on(herd)

# %%
controllers = {
    "no control": idle,
    "proportional, fixed": proportional(herd, *best),
    "learned, fixed": fixed,
    "learned, moving": moving,
}
curves, rows = {}, {}
for name, law in controllers.items():
    run = rollout(herd, law, *tests)
    curves[name] = herd.error(run).mean(0)
    rows[name] = {
        "tracking error / uncontrolled": curves[name].mean()
        / curves["no control"].mean(),
        "the same, at the end": curves[name][-1] / curves["no control"][-1],
        "change of mass": (herd.field(run.x[:, -1]).sum(1) / tests.xi.sum(1) - 1)
        .abs()
        .max(),
        "runs with a violation": sum(
            each.violation(run).sum((1, 2)) for each in herd.constraints
        )
        .sign()
        .mean(),
    }
table = pd.DataFrame(rows).T.astype(float)
table.map("{:.2g}".format)

# %%
figure, ax = plt.subplots(figsize=(6.5, 3))
for (name, curve), method in zip(
    curves.items(), ["uncontrolled", "proportional", "DPC", "DPC"], strict=True
):
    ax.semilogy(
        herd.dt * np.arange(1, 201),
        curve,
        ":" if "fixed" in name else "-",
        color=COLOURS[method],
        label=name,
    )
ax.set(xlabel="time", ylabel="mean squared error")
figure.legend(loc="outside right upper")
plt.show()

share = table["tracking error / uncontrolled"]
assert (
    share["learned, moving"] < 0.1
    and table.loc["learned, moving", "the same, at the end"] < 0.05
)
assert share["learned, moving"] < 0.75 * share["proportional, fixed"] < 0.75 * 0.25
assert 0.6 < share["learned, moving"] / share["learned, fixed"] < 1.05
assert (
    table["change of mass"].max() < 1e-5 and table["runs with a violation"].max() < 0.2
)

# %% [markdown]
# On this sample the swarm leaves less than a tenth of the uncontrolled error, and less than a twentieth at the end.
# Proportional control also does the job, but here the network has a clear lead. One reason is the steady
# squeeze: a law that pushes only when $e \ne 0$ can never rest on the target. Wheels add less than learning does, since
# the fixed fans already cover the places where blobs lie. The moving swarm is quicker to deliver the blob, but need
# not hold it better. A learned curve may also creep up late in the run: training stopped at $t = 1$, and nearly all
# of its cost came from the carrying.
#
# The animation shows the test with the furthest target. Arrows are pushes. Watch the swarm change from carrying,
# with arrows side by side, to holding, with arrows that point inwards.

# %%
film = rollout(herd, moving, *shown)
places, pushes = herd.positions(film.x[0]), herd.split(film.u[0])[0]
figure, ax = plt.subplots(figsize=(4.6, 3.7))
picture = show_density(ax, herd.field(film.x[0, 0]), shown.xi, "$t$ = 0.00")
dots = ax.scatter(*places[0].T, s=14, color=COLOURS["DPC"])
arrows = ax.quiver(*places[0].T, *pushes[0].T, color=COLOURS["DPC"], scale=4)
ax.set_ylabel("$y_2$")
figure.colorbar(picture, label="density $z$ (target dashed)")


def draw_frame(k):
    picture.set_data(herd.field(film.x[0, k]).view(24, 24).T)
    dots.set_offsets(places[k])
    arrows.set_offsets(places[k])
    arrows.set_UVC(*pushes[k].T)
    ax.set_title(f"$t$ = {k * herd.dt:.2f}")


plotting.animate(
    figure, draw_frame, [*range(0, 60, 4), 60, 70, 80, 100, 130, 160, 199], fps=5
)

# %% [markdown]
# ## Other swarms, and a better solver
#
# Pushes are scaled by $1/m$, so the flow is a midpoint rule, as the forcing was in lesson 12a. This time the limit on a
# push shrinks with $1/m$ too. A larger swarm is no stronger, and the error should simply level off.
#
# There is a second worry. A blob is only a few cells wide, and training took long steps. A policy can learn to
# exploit the errors of its solver, and then fail on the real thing. The test is to refine the grid and the step.

# %%
variants = {
    f"{agents} agents": herd.replace(agents=agents)
    for agents in (16, 8, 19, 32, 64, 128)
}
variants["16 agents, 48² cells, half the step"] = herd.replace(
    points=48, dt=0.005, horizon=400
)
transfer = pd.Series(dtype=float, name="tracking error / that of the plant trained on")
for name, problem in progress_bar(variants.items(), "variants"):
    transfer[name] = (
        problem.error(rollout(problem, moving.on(problem), *problem.sample(8, SEED)))
        .mean()
        .item()
    )
transfer /= transfer.iloc[0]
assert transfer.iloc[2:].max() < 1.1 and transfer["8 agents"] < 2
transfer.round(2).to_frame()

# %% [markdown]
# With up to eight times the agents, or on the finer grid, the error rises by less than 10%, if at all. Eight agents
# stand more than two $\sigma$ apart along a row, and their flow has gaps.
#
# ## Where it breaks
#
# We now ask for things that training never did: a target in a corner, a narrow one, and two at once.


# %%
def attempt(distance, width, split=False):
    """Start and target lie on the diagonal. If `split`, the target is two blobs, and the start is between them."""
    ends = 0.5 + np.outer([-1, 1], [1, 1]) * distance / np.sqrt(8)
    start, target = herd.blobs(ends, [0.1, width])
    if split:
        start, target = (
            herd.blobs([0.5, 0.5], 0.1),
            herd.blobs(ends, [width, width]).mean(0),
        )
    with torch.no_grad():
        return rollout(herd, moving.act, herd.start(start), target)


def show_attempt(ax, run, name):
    left = (herd.error(run)[0, -1] / run.xi.square().mean()).item()
    show_density(
        ax, herd.field(run.x[0, -1]), run.xi[0, 0], f"{name}: error {left:.1%}"
    )
    ax.plot(*herd.positions(run.x[0, -1]).T, ".", color=COLOURS["DPC"])
    return left


# %%
cases = {
    "usual": (0.3, 0.1),
    "corner": (1.15, 0.1),
    "narrow": (0.3, 0.04),
    "split": (0.55, 0.1, True),
}
figure, axes = plt.subplots(1, 4, figsize=(10, 3.1), sharey=True)
missed = {
    name: show_attempt(ax, attempt(*cases[name]), name)
    for ax, name in zip(axes, cases, strict=True)
}
axes[0].set_ylabel("$y_2$")
figure.suptitle(
    r"The density at $t = 2$, and its squared error as a share of $\overline{\xi^2}$",
    size="medium",
)
plt.show()
assert (
    missed["usual"] < 0.04
    and min(missed["corner"], missed["narrow"], missed["split"]) > 2 * missed["usual"]
)

# %% [markdown]
# All three end worse than a usual target, each for its own reason.
#
# - **Corner.** Holding a blob takes an inward flow on *every* side of it. The agents are dots in the figure, and none
#   has gone round behind this target, because no training target called for that. The swarm can only blow from one
#   side, and so presses the blob against the walls.
# - **Narrow.** The squeeze $D/s^2$ is six times the usual, and must come from footprints that are four times as wide as
#   the blob. The policy has never needed so much. (The grid barely resolves this target, either.)
# - **Split.** The policy has seen only single blobs, so it is a surprise that this works at all. It does because each
#   agent is local, and sees about one blob. But none knows how much mass has gone to the other side, and the error is
#   several times the usual.
#
# None of this shows in the test error, which speaks only of targets like those in training. Find out how far, and
# how narrow, a target may be.


# %% tags=["remove-output"]
def draw_attempt(distance=0.3, width=0.1, split=False):
    figure, ax = plt.subplots(figsize=(3.8, 3.6), layout="none")
    figure.subplots_adjust(left=0.17, bottom=0.14)
    show_attempt(ax, attempt(distance, width, split), "at $t = 2$")
    ax.set_ylabel("$y_2$")
    plt.show()


plotting.explore(
    draw_attempt, distance=(0.0, 1.2, 0.1), width=(0.04, 0.2, 0.02), split=False
)

# %% [markdown]
# ## Exercises
#
# All three are on the interval $[0, 1]$, cut into $n$ equal cells. Replace each `raise NotImplementedError` with your
# answer, and run the cell. Solutions are in `solutions/12b_herding_a_density.py`.

# %%
hint("12b.1")

# %% [markdown]
# ### 12b.1 The flow that holds a target
#
# Given a positive target in the cells, return the flow at the $n - 1$ inner faces under which it is a steady state, to
# second order in $h$. How does the largest speed grow as a Gaussian target narrows?


# %% tags=["exercise"]
def holding_flow(target, diffusivity):
    """target is a tensor (n,). Return a tensor (n - 1,)."""
    raise NotImplementedError


check("12b.1", holding_flow)

# %% [markdown]
# ### 12b.2 An upwind step
#
# Write one finite-volume step of $z_t + (z w)_y = 0$, in which each face carries the density of the cell that the flow
# comes *from*. The walls are closed. Afterwards, carry a blob across the interval, and compare the growth of its
# variance with the false diffusivity $|w| h (1 - |C|)/2$.


# %% tags=["exercise"]
def upwind_step(z, flow, dt):
    """z is a tensor (n,), and flow is (n - 1,), at the inner faces. Return the next z."""
    raise NotImplementedError


check("12b.2", upwind_step)

# %% [markdown]
# ### 12b.3 A cost that feels distance
#
# Once two blobs do not overlap, their squared difference is the same at any distance, and so gives training no
# direction. The *earth mover's distance* between two densities is the least mean distance over which mass must be carried to turn
# one into the other. On a line, work out how much mass has to cross each face. Return that distance, per unit of mass,
# so that gradients reach `z`. How could you use it on the square?


# %% tags=["exercise"]
def earth_movers(z, target):
    """Both are tensors (n,), not negative and of equal mass. Return a tensor that holds one number."""
    raise NotImplementedError


check("12b.3", earth_movers)

# %% [markdown]
# ## Summary
#
# - A density is steered through its flow. The plant is bilinear, and its mass is beyond control.
# - *Proved:* a finite-volume step conserves mass for any flux, and the cap keeps the density from going negative.
#   Build such laws into the solver, or training will exploit their absence.
# - *Observed:* the swarm leaves less than a tenth of the uncontrolled error, and clearly beats proportional control.
#   The result holds within 10% with up to eight times the agents, and on a finer grid.
# - *Observed:* a policy trained on central blobs of one size does worse in corners and on other shapes.
#
# ## References
#
# - P. Zanotta, D. Roy Sarkar, H. Zheng, S. Goswami and J. Drgoňa, *CINOC: Cardinality-Invariant Neural Operator
#   Policies for Scalable PDE Control*, ICML 2026, [arXiv:2605.25867](https://arxiv.org/abs/2605.25867). Density
#   transport by a swarm.
# - R. J. LeVeque, *Finite Volume Methods for Hyperbolic Problems*, Cambridge University Press, 2002. Fluxes, limiters
#   and splitting by axis.
