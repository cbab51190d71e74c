# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 06 · Approximate MPC
#
# MPC already knows the right input for every state. It is only slow to say so. **Why not ask it a few hundred times,
# and fit a network to the answers?**
#
# That is approximate MPC, the plainest way of learning to control. The fit is ordinary regression. The
# surprises come when we close the loop. After this lesson you will be able to
#
# - label states with MPC in parallel, and account for the solves that fail;
# - explain why a network with a tiny training error can still lose the plant, and repair it with DAgger;
# - validate a policy against its expert, with a stated confidence;
# - write the MPC law of a linear plant as a ReLU network, exactly;
# - recognise an expert that no network can imitate.
#
# You need MPC and LQR from lesson 01, policies from lesson 02, and the statistical bounds of lesson 05.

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
from functools import reduce
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

import l2c_course
from l2c_course import (
    guarantees,
    imitation,
    lqr,
    mpc,
    plotting,
    systems,
    threads,
    training,
)
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar
from l2c_course.systems.nonlinear_plants import REACTOR_INPUT, REACTOR_STATE

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## The plant: a reactor that can run away
#
# A reactant flows through a stirred tank, and gives off heat as it reacts. The state is its concentration $x_1$ and the
# temperature $x_2$, both without units. The input $u \in [0, 2]$ is the flow of coolant:
#
# $$
# \dot x_1 = \frac{1 - x_1}{20} - q, \qquad
# \dot x_2 = \frac{0.3947 - x_2}{20} + q - 0.117\,u\,(x_2 - 0.3816), \qquad q = 300\,x_1\,e^{-5/x_2}.
# $$
#
# Heat speeds up the reaction $q$, which gives more heat. So the operating point $x_e = (0.263, 0.652)$ is unstable, and
# needs feedback. Both states must stay within 0.2 of it. A step costs $|x - x_e|^2$, plus very little for coolant.
#
# A reactor runs without end, so our *expert* $\pi^\star$ is MPC with a receding horizon of 36 steps (lesson 01's $\Pi^*$ at $k = 0$), and our policies are stationary.

# %%
reactor = systems.reactor()
expert = mpc.MPC(reactor, receding=True, starts=1)
X_E = torch.tensor(REACTOR_STATE)

# %% [markdown]
# ## Label, then fit
#
# Draw states $x^{(i)}$, solve MPC's problem from each, and keep the first input as that state's *label*. Then minimise
#
# $$
# \mathcal L(\theta) = \overline{\big(\pi_\theta(x^{(i)}) - \pi^\star(x^{(i)})\big)^2},
# $$
#
# a mean over the labelled states. This is called *behaviour cloning*. Compare it with DPC: this loss holds no model, no cost and no
# constraint. All that the network learns of them must come through the labels.
#
# The solves are independent, so `imitation.label` shares them among worker processes, through joblib. The labels are the same for any number of workers,
# and on a [Dask cluster](../book/scale.md). Some solves will fail. IPOPT then still
# returns numbers, its last iterate, and they look like any other input. They must never become labels. Here is what each worker does.

# %%
plotting.show_source(imitation.solve_each)

# %%
states = reactor.sample(200, seed=SEED).x0
began = perf_counter()
labels = imitation.label(reactor, states, starts=1, workers=2)
print(
    f"{len(labels)} labels in {perf_counter() - began:.0f} s, starting the workers included"
)
print("failed solves:", dict(labels.failures))
assert (
    len(labels) + labels.failures.total() == 200 and 30 < labels.failures.total() < 90
)

cloned = imitation.clone(reactor, labels, seed=SEED, stationary=True)

# %%
AXES = {"xlabel": "concentration $x_1$", "ylabel": "temperature $x_2$"}
FLOW = {"cmap": "cividis", "vmin": 0, "vmax": 2}


def draw_law(ax, policy, reach):
    """Colour the states within `reach` of the operating point by the policy's input."""
    x1, x2 = (torch.linspace(-reach, reach, 80) + centre for centre in X_E)
    u = policy(torch.cartesian_prod(x1, x2)).view(80, 80).T
    ax.set(**AXES, xlim=(x1[0], x1[-1]), ylim=(x2[0], x2[-1]))
    return ax.imshow(
        u,
        origin="lower",
        extent=(*ax.get_xlim(), *ax.get_ylim()),
        aspect="auto",
        **FLOW,
    )


# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.6), sharex=True, sharey=True)
unlabelled = states[torch.cdist(states.double(), labels.x.double()).amin(1) > 1e-6]
left.scatter(*labels.x.T, c=labels.u[:, 0], s=16, **FLOW, label="labelled")
left.plot(*unlabelled.T, "x", color=COLOURS["MPC"], ms=5, label="no solution")
fig.colorbar(draw_law(right, cloned, 0.2), label="coolant $u$")
right.plot(*X_E, "*", color="white", mec="black", ms=12, label="operating point")
left.set(**AXES, title="what the expert said")
right.set(ylabel="", title="what the network made of it")
fig.legend(loc="outside lower center", ncols=3)
plt.show()
saturated = ((labels.u - 1).abs() > 0.99).double().mean()
print(f"labels at a bound: {saturated:.0%}")
assert saturated > 0.7

# %% [markdown]
# The crosses are no accident of the solver. At the top right, a hot and rich mixture overheats whatever we do. At the bottom,
# the reaction has nearly gone out, and with the coolant off the reactant still piles up past its limit. The network has an opinion
# there all the same, and nothing marks it as unfounded.
#
# Over 70% of the labels say only "all" or "nothing". The law does its delicate work in the thin band between the two, which passes
# through the operating point. Few random states fall in that band, yet every run ends there. It is tempting to skip the random states,
# and learn from the states that the expert really visits. With ten states in place of two there is hardly a choice, since no sample covers such a box.
#
# ## Errors that compound
#
# So let us record one long run of the expert, a warm-up from $(0.2, 0.62)$, and clone all of its 200 steps. We make four clones, which differ only
# in their first weights.

# %%
START, STEPS = torch.tensor([[0.2, 0.62]]), 200
shown = l2c_course.rollout(reactor, expert, START, steps=STEPS)
recording = imitation.Labels.along(shown)
clones = [
    imitation.clone(reactor, recording, 4 * SEED + i, stationary=True, updates=150)
    for i in range(4)
]

fit_error = torch.stack([(clone(recording.x) - recording.u).abs() for clone in clones])
print(
    f"error on the recording: mean {fit_error.mean():.4f}, largest {fit_error.max():.4f}"
)
assert fit_error.mean() < 0.01 and fit_error.max() < 0.1

# %% [markdown]
# The mean error is below 0.5% of the input's range, so all four look fine. Now we hand over the plant, for the *very same* warm-up, and for 20 more
# that start within 0.005 of it. An alarm halts any run that crosses a limit. We follow the clone that strays most.


# %%
def tripped(x):
    return (x - X_E).abs().amax(-1, keepdim=True) > 0.2


guarded = dataclasses.replace(
    reactor, dynamics=lambda x, u, xi: x.where(tripped(x), reactor.step(x, u, xi))
)
nudges = np.random.default_rng(SEED).uniform(-0.005, 0.005, (20, 2))
nearby = torch.cat([START, START + START.new_tensor(nudges)])


def straying(policy):
    return (l2c_course.rollout(guarded, policy, nearby, steps=STEPS).x - shown.x).norm(
        dim=-1
    )


def draw_drift(ax, policy, colour, label):
    """Plot each run's distance from the recording, and return these distances."""
    distances = straying(policy)
    ax.semilogy(distances[1:].T, color=colour, lw=0.6, alpha=0.5)
    ax.semilogy(
        range(1, STEPS + 1), distances[0, 1:], color=colour, lw=2.5, label=label
    )
    ax.set(xlabel="step $k$", ylabel="distance from the recording", ylim=(1e-6, 1))
    return distances


# %%
parrot = max(clones, key=lambda clone: straying(clone)[:, -1].mean())
fig, ax = plt.subplots()
drift = draw_drift(
    ax, parrot, COLOURS["approximate MPC"], "the same start (thin: nearby starts)"
)
ax.legend(loc="lower right")
plt.show()
alarms = int((drift[:, -1] > 0.19).sum())
print(
    f"same start: {drift[0, 1]:.0e} after one step, {drift[0].max():.0e} at most; {alarms} of 21 runs trip"
)
assert drift[0].max() > 3 * drift[0, 1] and drift[:, -1].max() > 2 * drift[:, 0].max()

# %% [markdown]
# Even the run from the same start drifts off the recording. Some nearby runs end much further from it than they began, where the expert would have brought them in.
# Lines that lie flat at the top are runs that the alarm has halted.
# To see why, follow the distance $e_k$ between the policy's state and the
# expert's. With the plant's slopes $A_k = \partial f/\partial x$ and $B_k = \partial f/\partial u$, to first order
#
# $$
# e_{k+1} = \Big(A_k + B_k \frac{\partial \pi_\theta}{\partial x}\Big)\, e_k + B_k\,\epsilon_k,
# $$
#
# where $\epsilon_k$ is the network's error at the expert's state. Training made $\epsilon_k$ small. But whether errors fade or pile up is
# decided by the matrix in front of $e_k$, and that holds the policy's **slope**. A single run is a curve in the plane. It reveals the slope
# along the curve, and says nothing of the slope across it. The expert never strays, so it never shows how to come back.
#
# At the operating point, each step multiplies the worst error by that matrix's spectral radius.


# %%
def growth(policy):
    closed = torch.autograd.functional.jacobian(
        lambda x: reactor.step(x, policy(x), None), X_E
    )
    return torch.linalg.eigvals(closed).abs().max().item()


# Near the operating point no bound is active, and there the expert acts as LQR does.
regulator = lqr.LQR(reactor, REACTOR_STATE, REACTOR_INPUT, stationary=True)
growths = np.array([growth(clone) for clone in clones])
print(
    f"growth of an error in each step: expert {growth(regulator):.2f}, clones {growths.round(2)}"
)
assert growth(regulator) < 0.8 and growths.max() > 1

# %% [markdown]
# The clones have copied the expert's *inputs*. Their *feedback* is an accident of the first weights, and where the factor is above 1, errors grow. Ross, Gordon and Bagnell give the general
# result: a policy that slips with probability $\epsilon$ on the expert's states can lose as much as $N^2 \epsilon$ over $N$ steps, because
# one slip leads to states on which nothing was promised.
#
# ### DAgger: let the learner drive
#
# Their remedy is *dataset aggregation*. Run the **policy**, ask the **expert** what it would have done in the states that came up, add
# these labels to all the earlier ones, and fit again. Once the policy is accurate on its own states, the extra cost grows only like $N \epsilon$,
# provided that the expert can recover from a slip at a bounded cost. The price is an expert that answers questions; a recording cannot.


# %%
def dagger(policy, labels, x0, steps, stride, updates):
    """One round: the new policy, and all labels so far. Of each run, every `stride`-th state is labelled."""
    visited = (
        l2c_course.rollout(guarded, policy, x0, steps=steps)
        .x[:, ::stride]
        .flatten(0, 1)
    )
    labels += imitation.label(
        reactor, visited[~tripped(visited)[:, 0]], starts=1, workers=2
    )
    return imitation.clone(
        reactor, labels, seed=SEED, stationary=True, updates=updates
    ), labels


repaired, corrections = dagger(parrot, recording, START, STEPS, stride=5, updates=150)
print(
    f"{len(corrections) - len(recording)} new labels; growth of an error: {growth(repaired):.2f}"
)

# %%
fig, axes = plt.subplots(1, 3, figsize=(10, 3.3), width_ratios=[1, 1, 1.15])
for ax, law, title in zip(
    axes, [parrot, repaired], ["cloned", "after one round of DAgger"], strict=False
):
    image = draw_law(ax, law, 0.07)
    ax.plot(*recording.x.T, ".", color="white", mec="black", mew=0.4, ms=7)
    ax.set_title(title)
axes[1].plot(
    *corrections.x[STEPS:].T, ".", color=COLOURS["MPC"], ms=4, label="new labels"
)
axes[1].plot([], ".", color="white", mec="black", label="the recording")
fig.colorbar(image, ax=axes[1], label="coolant $u$")
draw_drift(axes[2], parrot, COLOURS["approximate MPC"], "cloned")
healed = draw_drift(axes[2], repaired, plotting.BLACK, "after DAgger")
fig.legend(loc="outside lower center", ncols=4)
plt.show()
assert growth(repaired) < 0.9 and healed[:, -1].max() < 1e-3

# %% [markdown]
# The two laws agree on the white dots, so no test on the recording could tell them apart. They differ *across* the dots: only the repaired
# one turns the coolant up sharply when the tank is too hot. The new labels lie barely off the recording, in the direction in which the clone
# failed, and that is all it took. Every run now ends within 0.001 of the expert's (*observed*).
#
# Kick the reactor yourself. How large a kick does each policy survive, and in which direction? The repaired policy too has seen
# very little of the plane.


# %% tags=["remove-output"]
def kick(after_dagger=False, concentration=0.0, temperature=0.01):
    law = repaired if after_dagger else parrot
    path = l2c_course.rollout(
        guarded, law, X_E + torch.tensor([concentration, temperature]), steps=50
    ).x[0]
    _, axis = plt.subplots(figsize=(5, 3.4))
    draw_law(axis, law, 0.2)
    axis.plot(
        *path.T,
        ".-",
        color=COLOURS["approximate MPC"],
        mec="black",
        mew=0.4,
        label="50 steps",
    )
    axis.plot(*X_E, "*", color="white", mec="black", ms=12, label="operating point")
    axis.set_title(
        "alarm" if tripped(path[-1]) else f"ends {(path[-1] - X_E).norm():.4f} away"
    )
    axis.legend(loc="lower left", frameon=True)
    plt.show()


plotting.explore(
    kick,
    after_dagger=False,
    concentration=(-0.15, 0.15, 0.01),
    temperature=(-0.1, 0.1, 0.01),
)

# %% [markdown]
# ### A policy for the whole operating range
#
# The same remedy serves our first clone, which had few labels in the thin band. We fix the starts that the plant must handle, a box
# inside the feasible states, and run two rounds from there. The baseline is LQR, clipped to the bounds.

# %%
operating = dataclasses.replace(
    reactor, distribution=l2c_course.uniform([(0.07, 0.4), (0.58, 0.74)])
)
policy, aggregate = cloned, labels
for starts in operating.sample(80, seed=SEED + 1).x0.split(40):
    policy, aggregate = dagger(
        policy, aggregate, starts, steps=16, stride=4, updates=400
    )

test = operating.sample(30, seed=SEED + 2)
controllers = {"LQR": regulator, "cloned": cloned, "DAgger": policy, "MPC": expert}
reports = {
    name: l2c_course.evaluate(operating, law, test) for name, law in controllers.items()
}
gaps = {
    name: 100 * (report.cost / reports["MPC"].cost - 1)
    for name, report in reports.items()
}
l2c_course.compare(reports).assign(
    **{"above MPC (%)": np.round(list(gaps.values()), 2)}
)

# %%
print(f"{len(aggregate)} labels in all")
assert abs(gaps["DAgger"]) < 0.5 and reports["DAgger"].violation_share == 0
assert gaps["LQR"] < 10

# %% [markdown]
# With under 600 labels the policy is within 0.5% of MPC's cost (*observed*), for a small fraction of its time per action. But give LQR its due:
# it needs no data, is quicker still, and is within 10%. A law that mostly says "all" or "nothing" is easy to match with a steep gain and a clip.
# Try the simple controller first.
#
# ## Validation, as Hertneck et al. do it
#
# Thirty good runs promise little. Hertneck, Köhler, Trimpe and Allgöwer build a guarantee from two halves.
#
# 1. **A proof about the expert.** They tighten MPC's constraints until it provably keeps the true ones, even if each of its inputs is
#    off by up to $\eta$. Near the operating point, in a *terminal set*, a linear controller takes over.
# 2. **A test of the network.** Call a run of the *policy* a success if it reaches the terminal set, and $|\pi_\theta(x_k) - \pi^\star(x_k)| \le \eta$ at
#    every step before. Such a run is one of those that the proof covers.
#
# With $m$ independent runs, of which the share $\hat p$ succeed, Hoeffding's inequality gives, with confidence $1 - \delta$,
#
# $$
# P(\text{success}) \ge \hat p - \sqrt{\frac{\ln(2/\delta)}{2m}} .
# $$
#
# One *run* is one sample. The steps within a run depend on each other, and counting them would overstate $m$. The policy must be frozen, and the
# starts fresh. We set $\eta = 0.2$, a tenth of the input's range, and take the states within 0.02 of $x_e$ as the terminal set.


# %%
def worst_error(policy, x, longest=60):
    """The largest error on the way to the terminal set. Infinite if the run never arrives, or MPC fails."""
    worst, plan = 0.0, None
    for _ in range(longest):
        if (x - X_E).norm() < 0.02:
            return worst
        plan, u = expert.plan(x, previous=plan), policy(x)
        if not plan.converged:
            break
        worst, x = max(worst, abs(u.item() - plan.u[0, 0])), reactor.step(x, u, None)
    return np.inf


# %%
ETA, RUNS = 0.2, 150
errors = np.array(
    [worst_error(policy, x) for x in progress_bar(operating.sample(RUNS, SEED + 3).x0)]
)
close = guarantees.Certificate(
    int((errors <= ETA).sum()), RUNS, 0.01, f"within {ETA} of MPC until it arrives"
)
assert close.bound > close.hoeffding > 0.65
close

# %%
etas = np.geomspace(1e-3, 2, 200)
counts = (errors <= etas[:, None]).sum(1)
fig, ax = plt.subplots()
ax.semilogx(
    etas, counts / RUNS, color=COLOURS["approximate MPC"], label="share of successes"
)
ax.semilogx(
    etas,
    [guarantees.hoeffding(n, RUNS) for n in counts],
    "k--",
    label="Hoeffding's bound",
)
ax.axvline(ETA, color=plotting.GREY, lw=1, label=r"our $\eta$")
ax.set(xlabel=r"allowed error $\eta$", ylabel="chance of success", ylim=(0, 1.02))
ax.legend()
plt.show()

# %% [markdown]
# The claim is *statistical*, and modest. It is also dear, since every step of every run needs a solve. Hoeffding's margin is 0.13 here, and to shrink it
# to 0.01 would take more than 26,000 runs. The figure shows the other difficulty. A small $\eta$ would make the expert less cautious, but the law is so steep
# that the network cannot meet it.
#
# And we have done only the second half: our MPC has no tightened constraints, so being close to it *proves* nothing about the limits. We can test
# those directly, as in lesson 05. That needs no expert, so 10,000 runs take a moment.

# %%
assert (
    round(np.sqrt(np.log(200) / (2 * RUNS)), 2) == 0.13
    and np.log(200) / (2 * 0.01**2) > 26_000
)
safe = guarantees.certify(
    operating,
    policy,
    10_000,
    SEED,
    steps=60,
    stable=lambda run: (run.x[:, -1] - X_E).norm(dim=-1) < 0.02,
)
assert safe.bound > 0.99
safe

# %% [markdown]
# This bound is above 99%, and covers 60 steps of the model. What Hertneck et al. buy with their harder test is the proof behind it, which
# holds for all time.
#
# ## Can a network represent the law at all?
#
# For a linear plant with a quadratic cost and linear constraints it can, *exactly* (Karg and Lucia). Take the unstable double integrator of lesson 01,
# with five steps and its bound $|u| \le 1$ only. Eliminate the states as we did there, and MPC's problem for the inputs $U$ reads
#
# $$
# \min_{|U_i| \le 1} \; \tfrac12 U^\top H U + U^\top G x .
# $$
#
# ($G$ is the matrix that lesson 01 called $F$.) With bounds alone, that lesson's argument by active sets becomes very short.
# Suppose that we knew which inputs are *held* at $\pm 1$ and which are *free*. The free ones, $F$, make the slope vanish:
#
# $$
# U_F = -H_{FF}^{-1}\,\big(G_F\,x + H_{F,\text{held}}\,U_\text{held}\big).
# $$
#
# That is affine in $x$. The guess is right wherever the free inputs are within their bounds and the slope pushes each held one against its own. Those conditions are
# linear too, so they cut out a polygon. Hence the law is **piecewise affine**, and it is continuous since $H \succ 0$ (Bemporad et al.). We try all $3^5$ guesses on a grid of states.

# %%
short = dataclasses.replace(systems.double_integrator(horizon=5), constraints=()).to(
    torch.float64
)
(H, G), _ = torch.autograd.functional.hessian(
    lambda U, x: short.cost(
        l2c_course.rollout(short, lambda x, xi, k: U[None, k, None], x)
    ).sum(),
    (torch.zeros(5).double(), torch.zeros(2).double()),
)
grid = torch.cartesian_prod(
    torch.linspace(-4, 4, 161), torch.linspace(-2, 2, 81)
).double()


def affine(coefficients, x):
    """Each row (a, b, c) of `coefficients` as the function a x₁ + b x₂ + c."""
    return x @ coefficients[..., :2].T + coefficients[..., 2]


# %%
regions, first_input = (
    0,
    torch.zeros(len(grid), 3).double(),
)  # the affine function of u₀, at each state
for guess in itertools.product([-1.0, 0.0, 1.0], repeat=5):
    side = H.new_tensor(guess)
    free, plan = side == 0, torch.column_stack([0 * G, side])
    plan[free] = -torch.linalg.solve(
        H[free][:, free], torch.column_stack([G, H @ side])[free]
    )
    U = affine(plan, grid)
    right = ((U.abs() <= 1 + 1e-9) & (side * (U @ H + grid @ G.T) <= 1e-9)).all(1)
    first_input[right], regions = plan[0], regions + int(right.any())
pieces, piece_at = first_input.round(decimals=12).unique(dim=0, return_inverse=True)
print(
    f"{regions} regions, in which the first input follows {len(pieces)} different affine functions"
)

# %% [markdown]
# A continuous function made of affine pieces $p_j$ can be written without its regions. At a state $x$, take the pieces that lie on or above the function. Their minimum touches the
# function at $x$ and nowhere rises above it, so the function is the maximum of such minima:
#
# $$
# \pi^\star(x) = \max_i \, \min_{j \in S_i} \, p_j(x), \qquad
# \max(a, b) = a + \operatorname{relu}(b - a), \qquad \min(a, b) = a - \operatorname{relu}(a - b).
# $$
#
# Only affine maps and ReLUs are left. This *is* a network, and we have its weights without training.

# %%
values = affine(pieces, grid)
above = values >= values.gather(1, piece_at[:, None]) - 1e-9
sets = {frozenset(np.flatnonzero(row).tolist()) for row in np.unique(above, axis=0)}
sets = [
    S for S in sets if not any(other < S for other in sets)
]  # A larger set has a lower minimum.
units = sum(map(len, sets)) - 1


def built(x):
    p = affine(pieces, x).unbind(1)
    minima = [
        reduce(lambda a, b: a - torch.relu(a - b), [p[j] for j in S]) for S in sets
    ]
    return reduce(lambda a, b: a + torch.relu(b - a), minima)


# %% [markdown]
# We check it against IPOPT, at fresh states. Beside it we *train* a ReLU network of 64 units on the whole grid.

# %%
with training.seeded(SEED):
    network = nn.Sequential(
        nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1)
    )
    network, law_on_grid = network.double().append(nn.Hardtanh()), built(grid)

    def misfit():
        rows = torch.randint(len(grid), (512,))
        return (network(grid[rows])[:, 0] - law_on_grid[rows]).square().mean()

    training.fit(
        network, misfit, updates=500, learning_rate=0.01, optimiser=training.soap
    )

fresh, solver = (
    short.sample(300, seed=SEED).x0,
    mpc.MPC(short, starts=1, options={"tol": 1e-12}),
)
truth = fresh.new_tensor([solver.plan(x).u[0, 0] for x in fresh])
built_error, trained_error = (
    (u - truth).abs().max() for u in (built(fresh), network(fresh)[:, 0])
)
print(
    f"largest error: built, {units} ReLUs: {built_error:.0e}; trained, 64 ReLUs: {trained_error:.0e}"
)
assert built_error < 1e-5 and trained_error > 100 * built_error and units < 64

# %%
fig, axes = plt.subplots(1, 3, figsize=(10, 2.8), sharey=True)
panels = {
    "one colour for each affine piece": (piece_at, "viridis"),
    "$u_0$ of the built network": (law_on_grid, "cividis"),
    "error of the trained network": (
        (network(grid)[:, 0].detach() - law_on_grid).abs(),
        "Greys",
    ),
}
for ax, (title, (field, colours)) in zip(axes, panels.items(), strict=True):
    image = ax.imshow(
        field.view(161, 81).T,
        origin="lower",
        extent=(-4, 4, -2, 2),
        aspect="auto",
        cmap=colours,
    )
    if field.is_floating_point():
        fig.colorbar(image)
    ax.set(xlabel="position $x_1$", title=title)
axes[0].set(ylabel="velocity $x_2$")
plt.show()

# %% [markdown]
# The built network matches IPOPT to the solver's accuracy, with fewer units than the trained one, whose errors gather at the edges between pieces.
# That exact weights exist is *proved*; that gradient descent finds them is not. And we cannot build them in general, because the guesses number $3^N$ for a single
# input. This is the growth of lesson 01's table, and the reason for approximating at all.
#
# ## Breaking it: an expert with two minds
#
# All of this needed a continuous law. Now the point of lesson 05 must get from $(0, 0)$ to $(1, 0)$, past an obstacle whose centre is at height $d$. If the obstacle is low, the expert passes above it.
# If it is high, the expert passes below. The rest of an optimal plan is optimal, so `whole_plans` gives us 20 labels for each solve.

# %%
family = l2c_course.uniform(
    x0=[(0, 0), (0, 0)], xi=[(1, 1), (0, 0), (2, 2), (0.5, 0.5), (0, 0.4)]
)
course = dataclasses.replace(systems.obstacle(), distribution=family)


def at_heights(count):
    x0, xi = course.sample(count)
    xi[:, 4] = torch.linspace(0, 0.4, count)
    return x0, xi


routes = {
    count: imitation.label(course, *at_heights(count), whole_plans=True, workers=2)
    for count in (12, 60)
}
drivers = {
    count: imitation.clone(course, each, seed=SEED, updates=500)
    for count, each in routes.items()
}
heights = at_heights(2001)[1][:, 4]
drives = {
    count: l2c_course.rollout(course, driver, *at_heights(2001))
    for count, driver in drivers.items()
}

# %% [markdown]
# The expert grazes the obstacle, so any imitation will scrape it. That is a matter of accuracy, and a margin would cure it. We look for
# something worse, by measuring how deep each run goes: 0 at the obstacle's rim, and 1 at its centre.


# %%
def depth(run):
    intrusion = course.constraints[0].violation(run).amax((1, 2))
    return 1 - (1 - intrusion / 0.25**2).clamp(min=0).sqrt()


depths = {count: depth(run) for count, run in drives.items()}
print(
    "deepest:",
    ", ".join(f"{each.max():.2f} with {count} plans" for count, each in depths.items()),
)
assert not routes[60].failures and all(each.max() > 0.6 for each in depths.values())

paths = routes[60].x.view(60, 20, 2)
switches = (paths[:, 10, 1].diff().abs() > 0.25).nonzero()[
    :, 0
]  # The next plan passes on the other side.
both, switch_heights = paths[switches[0] : switches[0] + 2], 0.4 * (switches + 0.5) / 59

# %%
fig, (left, middle, right) = plt.subplots(1, 3, figsize=(10, 3))
worst, angles = depths[60].argmax(), np.linspace(0, 2 * np.pi, 100)
for ax, height in [(left, switch_heights[0].item()), (middle, heights[worst].item())]:
    ax.fill(
        0.5 + 0.25 / 2**0.5 * np.cos(angles),
        height + 0.25 * np.sin(angles),
        color="0.85",
    )
    ax.set(
        xlabel="$x_1$", ylabel="$x_2$", ylim=(-0.35, 0.5), title=f"$d$ = {height:.3f}"
    )
left.plot(
    *both.permute(2, 1, 0), ".--", color=COLOURS["MPC"], label=["MPC's two routes", "_"]
)
left.plot(*both.mean(0).T, "k:", label="their mean")
middle.plot(
    *drives[60].x[worst].T,
    ".-",
    color=COLOURS["approximate MPC"],
    label="the clone's worst run",
)
right.plot(heights, depths[12], color=plotting.GREY, label="12 plans")
right.plot(heights, depths[60], color=COLOURS["approximate MPC"], label="60 plans")
right.vlines(
    switch_heights, 0, 1, color=COLOURS["MPC"], ls="--", lw=1, label="MPC switches"
)
right.set(
    xlabel="height $d$ of the obstacle", ylabel="depth of the collision", ylim=(0, 1.4)
)
for ax in (left, middle, right):
    ax.legend(loc="upper left" if ax is right else "lower left")
plt.show()

# %% [markdown]
# The expert tries both sides and keeps the cheaper, so at some height its law jumps. The left panel shows its plans just before and after.
# Least squares, given both answers for nearly the same question, returns
# their **mean**, and the mean of two safe routes goes through the obstacle. In that range of heights, the clone drives almost through the centre (middle), and the depth has a spike (right).
#
# With five times the data the depth still exceeds 0.6 (*observed*). Nor would DAgger or a larger network remove it. The closed loop of a network is a continuous
# function of $d$. A path that is above the obstacle for one $d$ and below it for another must cross it for some $d$ in between, unless it leaps over in one step. This is the seam that
# lesson 05 found in DPC's policy. A better fit can only narrow the spike, and so hide it from a random test.
#
# The way out is to make the choice *outside* the network: always pass on one side, or keep a policy for each side and choose between them, as in exercise 06.3.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("06.1")` gives a first step, and
# `solutions/06_approximate_mpc.py` has worked answers.
#
# ### 06.1 Clipped LQR is a network
#
# Give the weights of a network with one hidden layer, $u = W_2 \operatorname{relu}(W_1 x + b_1) + b_2$, that equals $-Kx$ clipped to
# $[\text{low}, \text{high}]$ at every state. There is one input. Two hidden units are enough.


# %% tags=["exercise"]
def clipped_weights(K, low, high):
    """W1 (hidden, nx), b1 (hidden,), W2 (1, hidden) and b2 (1,), for a gain K (1, nx) and two numbers."""
    raise NotImplementedError


check("06.1", clipped_weights)

# %% [markdown]
# ### 06.2 Shake the expert
#
# There is another way to see how the expert recovers: disturb it while you record. Run `expert(x)` on the plant `step(x, u)`, and add Gaussian noise of standard deviation `noise` to each input that
# is applied. The plant takes only inputs in $[0, 2]$. Return states and labels for cloning. Afterwards, record the reactor's warm-up in this way. How little noise brings `growth` below 1?


# %% tags=["exercise"]
def shaken_recording(step, expert, x0, steps, noise):
    """States (steps, nx), of which the first is x0 (nx,), and a label for each, (steps, nu)."""
    raise NotImplementedError


check("06.2", shaken_recording)

# %% [markdown]
# ### 06.3 Choose, do not average
#
# You have a list of policies, say one for each side of the obstacle. For each scenario, simulate them all on the model, and choose the cheapest one that breaks no constraint. If all
# of them collide, say so with $-1$, so that MPC can take over. `l2c_course.evaluate(problem, policy, (x0, xi))` reports `.costs` and `.violated` for each run.


# %% tags=["exercise"]
def choose(problem, policies, x0, xi):
    """For each scenario, the index of the policy to use, or -1, as (batch,)."""
    raise NotImplementedError


check("06.3", choose)

# %%
hint("06.1")

# %% [markdown]
# ## Summary
#
# - Approximate MPC is regression on the solver's answers. Failed solves are counted, and never used.
# - A small error on the expert's states does not make a stable loop: that depends on the policy's slope, which a recording may not reveal. DAgger labels the
#   states that the policy itself visits.
# - On the reactor, a few hundred labels bring the policy within 0.5% of MPC's cost (*observed*).
# - Validation counts whole runs of a frozen policy (*statistical*). Closeness to the expert implies safety only if the expert is robust to that error.
# - For a linear plant with a quadratic cost and linear constraints, a ReLU network can equal the MPC law (*proved*).
# - Where the expert's law jumps, a network averages, and the average may be the worst choice of all.
#
# Lesson 07 keeps the solver, and learns what to tell it.
#
# ## References
#
# - M. Hertneck, J. Köhler, S. Trimpe and F. Allgöwer, "Learning an approximate model predictive controller with guarantees", *IEEE Control Systems
#   Letters* 2(3), 2018, arXiv:1806.04167. The reactor and the validation follow this paper.
# - S. Ross, G. Gordon and J. A. Bagnell, "A reduction of imitation learning and structured prediction to no-regret online learning", AISTATS 2011, arXiv:1011.0686.
# - B. Karg and S. Lucia, "Efficient representation and approximation of model predictive control laws via deep learning", *IEEE Transactions on
#   Cybernetics* 50(9), 2020, arXiv:1806.10644.
# - A. Bemporad, M. Morari, V. Dua and E. N. Pistikopoulos, "The explicit linear quadratic regulator for constrained systems", *Automatica* 38(1), 2002.
# - S. Chen and others, "Approximating explicit model predictive control using constrained neural networks", ACC 2018. For linear plants, they keep the
#   constraints by projecting the network's output onto a set of safe inputs.
