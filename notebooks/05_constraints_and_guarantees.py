# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 05 · Constraints and guarantees
#
# MPC keeps a constraint because its solver will not return a plan that breaks it. A trained policy has only been
# *fined* for breaking it, and only in the scenarios that training drew. **What can we promise about the next run?**
#
# There are three answers, of rising strength and price. After this lesson you will be able to
#
# - make violations *rare*: choose between a quadratic penalty, an exact one and an augmented Lagrangian;
# - say *how* rare: turn a count of successful runs into a bound that holds with a stated confidence;
# - make them *impossible* for a known model, with a predictive safety filter;
# - name the assumption behind each promise, and watch the promise fail without it.
#
# You need lesson 02, Lagrange multipliers, and the binomial distribution.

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
import copy
import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.patches import Ellipse
from scipy import stats

import l2c_course
from l2c_course import (
    Constraint,
    dpc,
    guarantees,
    maths,
    mpc,
    plotting,
    systems,
    threads,
    training,
)
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.policy import mlp
from l2c_course.progress import progress_bar
from l2c_course.safety import SafetyFilter

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## Three ways to charge for a violation
#
# Take the smallest problem that has a constraint: minimise $J(u) = \tfrac12 (u - 1)^2$ subject to $g(u) = u \le 0$. The
# answer is $u = 0$. There the cost still pulls to the right, with slope $J'(0) = -1$, and the constraint pushes back with an equal
# force: the multiplier $\lambda^* = 1$. A penalty has to supply that force. Write $g_+ = \max(0, g)$, and let $\rho$ be a weight.
#
# **The quadratic penalty** $\tfrac\rho2 g_+^2$ is a spring. Its force $\rho g_+$ is zero on the boundary, so it must be
# stretched before it pushes at all. The minimum lies at $u = 1/(1 + \rho)$: on the wrong side for *every* weight.
#
# **The exact penalty** $\rho\, g_+$ has a kink, which can supply any force from 0 to $\rho$ without moving. The minimum
# is $u = \max(0, 1 - \rho)$, so the constraint holds exactly once $\rho \ge \lambda^*$.
#
# **The augmented Lagrangian** preloads the spring with an estimate $\lambda$ of the force:
#
# $$
# \frac{1}{2\rho} \left( (\lambda + \rho g)_+^2 - \lambda^2 \right), \qquad \text{and after each minimisation} \qquad
# \lambda \leftarrow (\lambda + \rho g)_+ .
# $$
#
# The update sets the preload to the force that the spring has just exerted. Here each round divides the violation by
# $1 + \rho$, with no kink and no large weight.
#
# An **equality** $h = 0$ must be defended from both sides. The three forms become $\tfrac\rho2 h^2$, $\rho\,|h|$, and the
# same preloaded spring without the $(\cdot)_+$. We check the three claims by brute force.

# %%
u = np.linspace(-0.6, 1.2, 18_001)
bare = (u - 1) ** 2 / 2
rho, preloads = 2.0, [0.0]
for _ in range(4):
    force = np.maximum(0, preloads[-1] + rho * u)
    preloads.append(force[np.argmin(bare + force**2 / (2 * rho))])

curves = {
    "quadratic": bare + rho / 2 * np.maximum(0, u) ** 2,
    "exact": bare + rho * np.maximum(0, u),
    "augmented Lagrangian": bare + (force**2 - preloads[-2] ** 2) / (2 * rho),
}
assert np.allclose(
    [u[curve.argmin()] for curve in curves.values()], [1 / 3, 0, 1 / 3**4], atol=1e-3
)
print("estimates of the multiplier:", np.round(preloads, 3))

# %%
PENALTY_COLOURS = dict(
    zip(curves, [plotting.ORANGE, plotting.GREEN, plotting.PURPLE], strict=True)
)
fig, ax = plt.subplots()
ax.axvspan(0, 1.2, color="0.93", label="forbidden")
ax.plot(u, bare, ":", color=plotting.GREY, label="cost alone")
for name, curve in curves.items():
    ax.plot(u, curve, color=PENALTY_COLOURS[name], label=name)
    ax.plot(u[curve.argmin()], curve.min(), "o", color=PENALTY_COLOURS[name])
ax.set(
    xlabel="$u$", ylabel=r"cost + penalty, $\rho = 2$", xlim=(-0.6, 1.2), ylim=(0, 1.3)
)
fig.legend(loc="outside right center")
plt.show()

# %% [markdown]
# The dots are the minima. All three use the same weight, and only the quadratic penalty settles deep in the forbidden region.
# That much is *proved*, for a variable that is minimised exactly. A policy is neither free to choose each input nor
# trained to the end. Does the ranking survive?
#
# ## The same contest for a policy
#
# The plant is a planar aircraft that takes off and lands vertically (PVTOL), linearised at hover. Its state is
# its horizontal position, its height $y$, its roll angle and their three rates, and it has 10 steps of 0.2 s to return to rest. As published, its
# only constraints are limits of $\pm 5$, which a sensible policy never comes near. `dpc.train` notices that, and stops after its first 160 updates.

# %%
hover = systems.pvtol()
free = dpc.train(hover, seed=SEED)
assert (
    len(free.history.losses) == 160
    and l2c_course.evaluate(hover, free).violation_share == 0
)

# %% [markdown]
# So we add two constraints that bite. The roll rate must stay within 2 rad/s, an inequality at every step. And the
# aircraft must end at the height $y_N = 0$ exactly, an equality. With no `price`, a `Constraint` is *hard*: MPC enforces it.

# %%
roll = Constraint("roll rate", lambda x, xi: maths.stack(x[..., 5], -x[..., 5]) - 2)
touchdown = Constraint("touchdown", lambda x, xi: x[..., 1], on="end", equality=True)
landing = dataclasses.replace(hover, constraints=(roll, touchdown))

flights = landing.sample(200, seed=SEED + 1)
pilot = mpc.MPC(landing, starts=1)  # the problem is convex, so this is the optimum
optimum = np.mean([pilot.plan(x0).cost for x0 in flights.x0])
l2c_course.evaluate(landing, free, flights, tolerance=1e-3)

# %% [markdown]
# The policy that has not heard of them breaks both. Here are the three penalties, for whole runs. Each scenario presses on each
# constraint, at each step, with a force of its own, so the augmented Lagrangian needs one multiplier for each. It can
# remember them only if it meets the same scenarios again. For a fair contest, all three train on one fixed set.


# %%
def quadratic(rho):
    return lambda run: (
        rho / 2 * sum(c.violation(run).square().sum((1, 2)) for c in (roll, touchdown))
    )


def exact(rho, constraints=(roll, touchdown)):
    return lambda run: rho * sum(c.violation(run).sum((1, 2)) for c in constraints)


class AugmentedLagrangian:
    def __init__(self, rho):
        self.rho, self.preloads, self.calls = rho, [0.0, 0.0], 0

    def __call__(self, run):
        g, h = roll.values(run), touchdown.values(run)
        forces = [
            (self.preloads[0] + self.rho * g).relu(),
            self.preloads[1] + self.rho * h,
        ]
        self.calls += 1
        if (
            self.calls % 10 == 0
        ):  # ten updates of the weights stand in for a minimisation
            self.preloads = [force.detach() for force in forces]
        return sum(force.square().sum((1, 2)) for force in forces) / (
            2 * self.rho
        )  # λ² has no gradient


# %%
def train_with(penalty, problem, start, updates=160):
    policy, examples = copy.deepcopy(start), problem.sample(512, seed=SEED + 100)

    def loss():
        run = l2c_course.rollout(problem, policy.act, *examples)
        return (problem.cost(run) + penalty(run)).mean()

    training.fit(
        policy,
        loss,
        updates=updates,
        learning_rate=0.015,
        optimiser=training.soap,
        progress=False,
    )
    return policy


def outcome(policy):
    """On new scenarios: the cost above MPC's in %, and the mean over runs of each constraint's worst violation."""
    report = l2c_course.evaluate(landing, policy, flights)
    return 100 * (report.cost / optimum - 1), *(
        report.violations[c.name].mean() for c in (roll, touchdown)
    )


# %%
entries = {
    "quadratic": (quadratic, [1, 10, 100, 1000]),
    "exact": (exact, [1, 10, 100, 1000]),
    "augmented Lagrangian": (AugmentedLagrangian, [10, 100]),
}
results = {
    name: np.array([outcome(train_with(make(rho), landing, free)) for rho in weights])
    for name, (make, weights) in progress_bar(entries.items())
}
for name, rows in results.items():
    for rho, (gap, rolled, missed) in zip(entries[name][1], rows, strict=True):
        print(
            f"{name:21} ρ = {rho:<5} cost {gap:+6.2f}%   roll rate {rolled:.5f}   touchdown {missed:.5f}"
        )

# %%
fig, axes = plt.subplots(1, 2, figsize=(8, 3.4), sharey=True)
for column, ax in enumerate(axes, start=1):
    ax.axhline(0, ls="--", lw=1, color=COLOURS["MPC"], label="MPC")
    for (name, rows), offset in zip(
        results.items(), [(7, -2), (-26, -3), (-4, 7)], strict=True
    ):
        colour = PENALTY_COLOURS[name]
        ax.plot(rows[:, column], rows[:, 0], "o-", color=colour, label=name)
        for rho, row in zip(entries[name][1], rows, strict=True):
            ax.annotate(
                rho,
                (row[column], row[0]),
                offset,
                textcoords="offset points",
                size=8,
                color=colour,
            )
    ax.margins(0.15, 0.1)
axes[0].set(
    xscale="log",
    xlabel="mean excess of the roll rate (rad/s)",
    ylabel="cost above MPC (%)",
)
axes[1].set(xscale="log", xlabel="mean miss at touchdown (m)")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
plt.show()

# %%
springs, kinks, preloaded = results.values()
assert springs[0, 0] < 0 and kinks[0, 0] < 0
assert (np.diff(springs[:3, 1:], axis=0) < 0).all()
assert (kinks[2, 1:] < springs[2, 1:] / [1, 10]).all() and (
    preloaded[0, 1:] < springs[1, 1:] / 2
).all()
assert max(abs(springs[3, 0]), abs(kinks[2, 0]), abs(preloaded[:, 0]).min()) < 5
assert kinks[3, 0] > kinks[2, 0] and all(
    (rows[:, 2] > 1e-5).all() for rows in results.values()
)

# %% [markdown]
# Each point is one training, labelled with its weight, and MPC is at zero violation, infinitely far to the left. All of this is *observed*.
#
# - Light penalties cost *less* than MPC. That is no victory: they solve an easier problem. Never read a cost without its violation.
# - The theory holds up. At $\rho = 100$ the kink beats the spring on both constraints, on the equality more than tenfold. At $\rho = 10$ the preload leaves less than half the spring's violation.
#   Given a weight that suits it, though, each method comes within 5% of MPC's cost with a small violation.
#   The augmented Lagrangian is the least steady, since ten updates are a poor stand-in for a minimisation.
# - More weight is not free. Far above the multipliers, the penalty's gradient drowns that of the cost, and the same number of
#   updates ends in a costlier policy.
# - Nobody reaches zero. A network makes small errors, and the optimum sits *on* the boundary, so some errors fall on the wrong side.
#
# For an inequality, the last point has a cure: train on $g + \text{margin} \le 0$, so that small errors stay on the safe side. An equality has no
# safe side. State the tolerance that you can live with, or build the equality into the policy, as lesson 02 did with the input bounds.
#
# ### What `dpc.train` does
#
# The contest leaves two questions open: which weight, and which margin? Both depend on the plant and on its units, so `dpc.train` finds them by feedback.
# It divides each component of each constraint by its spread, and charges
#
# $$
# \rho\, \varepsilon \log\left(1 + e^{g/\varepsilon}\right), \qquad \text{whose force is} \qquad \frac{\rho}{1 + e^{-g/\varepsilon}} .
# $$
#
# This *softplus* is the exact penalty with its kink rounded over a width $\varepsilon$. It needs no multipliers, so it works on fresh scenarios. Set its
# force equal to $\lambda^*$, and you find that a run settles at $g = -\varepsilon \log(\rho/\lambda^* - 1)$. So a weight above $2\lambda^*$ *is* a margin, and one
# that grows only with the logarithm of the weight. Runs that are near the limit feel it too, so the gradient does not hang on the few that violate.
# The deepest tenth of a batch's violations get a discount: their charge grows only with the logarithm of their depth.
#
# The weight follows one rule. **After each update, raise $\rho$ by 3% if too many runs violate, and otherwise lower it by 1.5%.** It therefore
# hovers about the lightest weight that works, whatever $\lambda^*$ is. (A weight so light that far too many runs ignore it rises faster.)
# "Too many" falls during a round, to 0.3% or less, and $\varepsilon$ shrinks with it. No weight falls below a thousandth of the heaviest, so that each can rise in time.
#
# Training comes in rounds. The first ignores the constraints. The second starts from a light weight. Further ones take smaller steps,
# and grow longer, until one gains less than 0.5%. If over 1% of the validation runs still violate then, `dpc.train` warns you, and `l2c_course.diagnose` tells
# you whether the policy or the task is at fault. The next plant shows why the first round has no penalty.
#
# ## An obstacle, and a choice of routes
#
# A point must reach a goal in 20 steps, with little effort, and stay outside an ellipse:
#
# $$
# x_{k+1} = \begin{pmatrix} 1 & 0.1 \\ 0 & 1 \end{pmatrix} x_k + u_k, \qquad
# J = \sum_k |u_k|^2 + 100\,|x_N - \text{goal}|^2, \qquad
# g = 0.25^2 - b\,(x_1 - c)^2 - (x_2 - d)^2 \le 0 .
# $$
#
# The parameters $\xi = (\text{goal}, b, c, d)$ differ from run to run, so one policy must cope with every shape and place of the obstacle. The free
# space is not convex. A run may pass above or below, and a gradient can improve a route but cannot see the other one.
#
# We train twice. The first policy has a heavy exact penalty from its first update. The second has the rounds of `dpc.train`:
# no penalty at all, then a light one that rises. This is the lesson's longest cell.
#
# IPOPT too only improves the route that it starts on. So `MPC` tries three first guesses, then the mirror image of its best plan on the obstacle's
# other side, and keeps the cheapest. That is a search, and no proof of the optimum.

# %%
problem = systems.obstacle()
with training.seeded(SEED):
    start = dpc.Policy(
        problem, mlp(11, 2, width=64, depth=3)
    )  # the network that dpc.train will take
blunt = train_with(exact(3.0, problem.constraints), problem, start, updates=300)
policy = dpc.train(problem, seed=SEED)
print(
    f"dpc.train took {len(policy.history.losses)} updates and {policy.history.seconds:.0f} s"
)

# %%
expert = mpc.MPC(
    problem
)  # the best of several first guesses, since it too finds only local optima
controllers = {"heavy from the start": blunt, "DPC": policy, "MPC": expert}
reports = {
    name: l2c_course.evaluate(problem, law, 60, seed=SEED + 1, tolerance=1e-3)
    for name, law in controllers.items()
}
gaps = {
    name: 100 * (report.cost / reports["MPC"].cost - 1)
    for name, report in reports.items()
}
assert gaps["DPC"] < 9 and gaps["heavy from the start"] > 12
l2c_course.compare(reports).assign(
    **{"above MPC (%)": np.round(list(gaps.values()), 1)}
)

# %% [markdown]
# The rounds come within 9% of MPC, and the blunt policy is over 12% above it (*observed*; the [results page](../book/results.md) has larger samples).
# The blunt one had fewer updates and scenarios, but it also has a fault of another kind. To see it, we slide the obstacle from $d = 0$ up to $d = 0.4$, and draw every run relative to its own obstacle's height.


# %%
def at_heights(heights):
    return problem.scenarios(
        [[0, 0]] * len(heights), [[1, 0, 2, 0.5, d] for d in heights]
    )


def draw_obstacle(ax, b, c, d):
    ax.add_patch(Ellipse((c, d), 0.5 / b**0.5, 0.5, color="0.85", label="obstacle"))
    ax.set(xlabel="$x_1$", ylabel="$x_2$", aspect="equal")


def passes_above(x, xi):
    nearest = (x[..., 0] - xi[:, 3:4]).abs().argmin(1)
    return x[range(len(x)), nearest, 1] > xi[:, 4]


# %%
family = at_heights(np.linspace(0, 0.4, 8))
paths = {
    name: l2c_course.rollout(problem, law, *family).x
    for name, law in controllers.items()
}
fig, axes = plt.subplots(1, 3, figsize=(9, 2.9), sharey=True)
for ax, (name, x), colour in zip(
    axes, paths.items(), ["DPC variant", "DPC", "MPC"], strict=True
):
    draw_obstacle(ax, 2, 0.5, 0)
    ax.plot(
        x[..., 0].T,
        x[..., 1].T - family.xi[:, 4],
        ".-",
        color=COLOURS[colour],
        lw=0.8,
        ms=3,
    )
    ax.set(title=name, ylabel="$x_2 - d$")
axes[0].legend(loc="upper left")
plt.show()
routes = {name: len(passes_above(x, family.xi).unique()) for name, x in paths.items()}
assert routes == {"heavy from the start": 1, "DPC": 2, "MPC": 2}

# %% [markdown]
# MPC goes over a low obstacle and under a high one. The blunt policy takes one side always. Its first clumsy runs happened to pass on
# that side, and to change sides a run would have to cross the obstacle, where the penalty is highest. Without a penalty, the runs first find the cheapest
# path straight through. A light penalty then nudges each one out on its nearer side.
#
# But two routes have a price. The policy is continuous, and so is the plant. As $d$ slides, the run deforms continuously from
# one that passes above to one that passes below, so **for some $d$ in between, its path must cross the obstacle**. That is *proved*, by the intermediate value theorem. Training can
# make this seam thin, but cannot close it. At the full price, the runs on the seam would push it aside until all runs took one route; that is why
# `dpc.train` discounts deep violations. Bisection finds the seam.

# %%
low, high = 0.0, 0.4
for _ in range(20):
    middle = at_heights([(low + high) / 2])
    above = passes_above(
        l2c_course.rollout(problem, policy, *middle).x, middle.xi
    ).item()
    low, high = ((low + high) / 2, high) if above else (low, (low + high) / 2)

heights = low + np.linspace(-0.005, 0.005, 4001)
intrusions = l2c_course.evaluate(problem, policy, at_heights(heights)).violations[
    "obstacle"
]
fig, ax = plt.subplots(figsize=(7, 2.4))
ax.plot(heights, intrusions, color=COLOURS["DPC"], label="DPC")
ax.axhline(0.25**2, ls=":", color=plotting.GREY, label="through the centre")
ax.set(xlabel="height $d$ of the obstacle", ylabel="worst violation")
ax.legend(loc="center right")
plt.show()
assert intrusions.max() > 0.01

# %% [markdown]
# In a sliver of scenarios the policy drives well into the obstacle, and a test on 60 runs can easily miss it. (The constraint
# applies at the sampling instants only. A run that hops over the obstacle between two of them counts as safe; if that matters, enlarge the obstacle by half a step.)
# Elsewhere, small errors of the network make a few runs graze the boundary. So failures exist. How likely is one?
#
# ## A statistical guarantee
#
# Freeze the policy, and define *success* before looking. Ours is that a run keeps all constraints **and** is stable, which
# over a finite horizon we take to mean that it ends within 0.05 of the goal. Draw $m$ fresh, independent scenarios. Each run is
# then a toss of a coin whose unknown chance of success is $p$, whatever goes on inside network and plant. Suppose that $s$ runs succeed.
#
# **Hoeffding's inequality** says that a mean of $m$ independent numbers in $[0, 1]$ is further than $\varepsilon$ from its
# expectation with probability at most $2 e^{-2 m \varepsilon^2}$. Set that to $\delta$ and solve for $\varepsilon$. With confidence $1 - \delta$,
#
# $$
# p \ge \frac sm - \sqrt{\frac{\ln(2/\delta)}{2m}} .
# $$
#
# This is the guarantee of Hertneck et al. and of Drgoňa et al. It holds for any distribution on $[0, 1]$, and so it must allow for the noisiest, a fair coin. A coin that nearly always
# succeeds is far quieter, and we know that $s$ is binomial. **Clopper and Pearson** use that: rule out each $p$ for which $s$ or more successes would have probability below $\delta$. The bound is the $\underline p$ with
#
# $$
# \sum_{j=s}^{m} \binom mj \underline p^{\,j} (1 - \underline p)^{m-j} = \delta ,
# $$
#
# which is a quantile of a beta distribution. With no failure it reads $\underline p^{\,m} = \delta$, so $1 - \underline p \approx \ln(1/\delta)/m$. The gap closes like $1/m$, and Hoeffding's like $1/\sqrt m$.

# %%
plotting.show_source(guarantees.hoeffding, guarantees.clopper_pearson)


def arrives(run):
    return (run.x[:, -1] - run.xi[:, -1, :2]).norm(dim=-1) < 0.05


certificate = guarantees.certify(
    problem, policy, scenarios=10_000, seed=SEED, stable=arrives, delta=0.01
)
assert certificate.bound > max(0.97, certificate.hoeffding + 0.01)
certificate

# %% [markdown]
# The same runs certify over a percentage point more by Clopper–Pearson. Read the statement with care. It is *statistical*, and it has two probabilities in it. The
# bound is about the next run. The confidence is about our 10,000 runs, which may have been lucky: at most one certificate in a hundred is wrong.
#
# The word **and** matters too. It is tempting to score stability and constraints apart and average the two scores, but an average
# does not bound the chance that both hold. Take a controller that heads straight for the goal, and ignores the obstacle.


# %%
def straight(x, xi, k):
    drift = torch.stack([0.1 * x[:, 1], 0 * x[:, 1]], dim=-1)
    return ((xi[:, :2] - x) / (problem.horizon - k) - drift).clamp(-1, 1)


runs = l2c_course.rollout(problem, straight, *problem.sample(2000, seed=SEED))
stable, safe = (
    arrives(runs).numpy(),
    (problem.constraints[0].violation(runs) == 0).all((1, 2)).numpy(),
)
average, joint = (stable.mean() + safe.mean()) / 2, (stable & safe).mean()
print(
    f"stable {stable.mean():.0%}, safe {safe.mean():.0%}, their average {average:.0%}, both at once {joint:.0%}"
)
assert average > joint + 0.25

# %% [markdown]
# ### Does the guarantee keep its word?
#
# A bound can itself be tested, if we know the truth. So we toss a coin with $p = 0.99$, about as good as our policy, and issue 20,000 certificates for each $m$, at $\delta = 0.05$. At most 5% of them
# may claim more than 0.99. We include the rule that most people would reach for, the observed share less 1.645 standard errors.


# %%
def normal(successes, runs, delta):
    share = successes / runs
    return share - stats.norm.ppf(1 - delta) * np.sqrt(share * (1 - share) / runs)


rules = {
    "normal approximation": normal,
    "Clopper–Pearson": guarantees.clopper_pearson,
    "Hoeffding": guarantees.hoeffding,
}
sizes, rng = np.geomspace(30, 30_000, 25).astype(int), np.random.default_rng(SEED)
claims = {name: [] for name in rules}
for m in sizes:
    counts, index = np.unique(rng.binomial(m, 0.99, 20_000), return_inverse=True)
    for name, rule in rules.items():
        claims[name].append(np.array([rule(s, m, 0.05) for s in counts])[index])
wrong = {name: (np.array(bounds) > 0.99).mean(1) for name, bounds in claims.items()}
assert wrong["Hoeffding"].max() == 0 and 0.03 < wrong["Clopper–Pearson"].max() < 0.056
assert wrong["normal approximation"].max() > 0.5

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2))
for name, colour in zip(
    rules, [plotting.GREY, plotting.GREEN, plotting.PURPLE], strict=True
):
    left.semilogx(sizes, 100 * wrong[name], ".-", color=colour, label=name)
    right.loglog(sizes, 1 - np.mean(claims[name], axis=1), ".-", color=colour)
left.axhline(
    5, ls=":", color=COLOURS["reference"], label="promise (left), truth (right)"
)
right.axhline(0.01, ls=":", color=COLOURS["reference"])
left.set(xlabel="runs $m$", ylabel="wrong certificates (%)")
right.set(xlabel="runs $m$", ylabel="mean bound on failure")
fig.legend(loc="outside upper center", ncols=4)
plt.show()

# %% [markdown]
# On the left, Clopper–Pearson comes up to its allowance of 5% and stays within it, up to the noise of this simulation. Hoeffding is never wrong here, and the right panel shows
# what that caution costs: many times as many runs for the same claim. The normal approximation looks sharpest, and is no
# guarantee. When it sees no failure it claims $p = 1$, so on small samples it is wrong more often than not.
#
# Three habits void a certificate: counting scenarios that were used for training or tuning, sampling until the bound looks good, and certifying
# several policies and reporting the best. `certify` draws from a random stream of its own. The other two are up to you.
#
# ## A safety filter
#
# One failure in a hundred runs, or in a thousand, may be too many. A **predictive safety filter** (Wabersich and Zeilinger) stands between policy and plant. It lets an input through only if
# it knows a *backup plan*: inputs for all the remaining steps that keep every constraint. Otherwise it applies the nearest input that has one:
#
# $$
# \min_{u_k, \dots, u_{N-1}} |u_k - \pi_\theta(x_k, \xi, k)|^2 \quad \text{subject to the dynamics and all hard constraints.}
# $$
#
# Solving that at every step would cost as much as MPC. But a good policy is nearly always its own backup. So `SafetyFilter` tries three plans in turn, and simulates each before it trusts it:
#
# 1. the policy's own closed loop, to the end of the horizon (while a run goes just as that plan said, it is not simulated again);
# 2. the solver's answer to the problem above;
# 3. the rest of the plan from the step before.
#
# **Claim.** If model and forecast are exact, and a plan is found at step 0, then no constraint is broken up to step $N$. *Proof.* Suppose that there is a safe plan at step $k$. We apply its first input, and the plant goes where the plan
# said, which is safe. The rest of that plan is a safe plan at step $k + 1$, so choice 3 cannot fail. ∎
#
# The proof asks nothing of the policy, and after step 0 nothing of the solver.

# %%
plotting.show_source(SafetyFilter.act)

# %% [markdown]
# Here is the policy on its seam, and the controller that ignores the obstacle, each with and without the filter.


# %%
def draw_filtered(ax, guard, scenario):
    draw_obstacle(ax, *scenario.xi[0, 2:].tolist())
    alone, filtered = (
        l2c_course.rollout(problem, law, *scenario).x[0]
        for law in (guard.controller, guard)
    )
    ax.plot(*alone.T, "o-", color=COLOURS["DPC"], lw=2.5, ms=5, label="unfiltered")
    ax.plot(
        *filtered.T, ".-", color=COLOURS["safety filter"], lw=1, ms=5, label="filtered"
    )
    ax.plot(*scenario.xi[0, :2], "*", color=COLOURS["reference"], label="goal")
    ax.set(xlim=(-0.1, 1.15), ylim=(-0.45, 0.8))


guarded, guarded_straight = (
    SafetyFilter(problem, policy),
    SafetyFilter(problem, straight),
)
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4))
draw_filtered(left, guarded, at_heights([heights[intrusions.argmax()]]))
draw_filtered(right, guarded_straight, at_heights([0.1]))
left.set_title("DPC, on its seam")
right.set_title("straight for the goal")
fig.legend(*left.get_legend_handles_labels(), loc="outside right center")
plt.show()

# %% [markdown]
# The filter does nothing until the last moment, and then steers the run round the boundary: the dots stay outside, though a line between two may cut a corner. It makes any controller safe, and does not try to make it good. Now 1,000 scenarios. All
# are feasible, since one step can take the point clear of any of these obstacles.

# %%
plain, shielded = (
    l2c_course.evaluate(problem, law, 1000, seed=SEED + 2) for law in (policy, guarded)
)
changed = (shielded.costs != plain.costs).float().mean()
print(
    f"the filter changed {changed:.1%} of the runs, and the mean cost by {shielded.cost / plain.cost - 1:+.2%}"
)
assert (
    shielded.worst_violation < 1e-6
    and changed < 0.04
    and shielded.cost < 1.03 * plain.cost
)
l2c_course.compare({"DPC": plain, "DPC, filtered": shielded})

# %%
careless = l2c_course.evaluate(
    problem, guarded_straight, problem.sample(60, seed=SEED + 1).select(slice(15))
)
ratio = careless.cost / reports["MPC"].costs[:15].mean()
print(
    f"straight, filtered: worst violation {careless.worst_violation:g}, at {ratio:.2f} times MPC's cost"
)
print(f"MPC takes {1e3 * reports['MPC'].seconds_per_action:.2g} ms for an action")
assert careless.worst_violation < 1e-6 and ratio > 1.15

# %% [markdown]
# No run violates, and the mean cost moves by under 3%, because the filter changes under 4% of the runs (*observed*). The real price is time. Each action now needs a simulation of the
# remaining horizon. In a batch that is cheap. For a single plant it uses up much of the policy's lead over MPC, and on a bad day the filter needs a solver, and the time for it, after all. If that fits your hardware and
# your sampling time, consider plain MPC. Nor does the filter replace training: around the careless controller it is safe, and over 15% costlier than MPC.
#
# Move the obstacle. Training drew $b$ from $[1, 3]$, $c$ from $[0.3, 0.7]$ and $d$ from $[0, 0.4]$. How far outside can you go before the two runs part?


# %% tags=["remove-output"]
def explore_obstacle(b=2.0, c=0.5, d=0.1):
    _, ax = plt.subplots(figsize=(6, 3.4))
    draw_filtered(ax, guarded, problem.scenarios([0, 0], [1, 0, b, c, d]))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()


plotting.explore(
    explore_obstacle, b=(0.4, 3.0, 0.1), c=(0.2, 0.8, 0.05), d=(-0.2, 0.5, 0.01)
)

# %% [markdown]
# ## Breaking it: the world is not the test bench
#
# The certificate is about one distribution of scenarios. If the real one makes no set of scenarios more than $C$ times as likely as ours did, the chance of failure grows at most $C$-fold, since the
# failures are one such set. That is *proved*, and it is sharp: an operator who happens to favour the seam gets failures without ever leaving the training range. For scenarios that
# our distribution never draws, $C$ is infinite and nothing is left. We make the obstacles wider than any in training, and count again.


# %%
def widened(factor):
    def distribution(count, rng):
        x0, xi = problem.draw(4 * count, rng)
        xi[:, 2] /= factor**2
        reachable = (
            problem.constraints[0].function(xi[:, :2], xi) < 0
        )  # the goal is still outside
        return x0[reachable][:count], xi[reachable][:count]

    return dataclasses.replace(problem, distribution=distribution)


factors = [1, 1.1, 1.25, 1.5, 1.75, 2]
shares = [
    guarantees.certify(widened(f), policy, 2000, SEED + 1, stable=arrives).successes
    / 2000
    for f in factors
]
rescued = l2c_course.evaluate(widened(2), guarded, 20, seed=SEED)
assert shares[0] > certificate.bound - 0.01 and shares[-1] < certificate.bound - 0.05
assert rescued.worst_violation < 1e-6

# %%
fig, ax = plt.subplots(figsize=(7, 2.8))
ax.plot(factors, shares, "o-", color=COLOURS["DPC"], label="share of 2,000 runs")
ax.axhline(
    certificate.bound,
    ls=":",
    color=COLOURS["reference"],
    label="certified, for the factor 1",
)
ax.set(xlabel="factor on the obstacle's width", ylabel="success")
ax.legend()
plt.show()
print(
    f"with the filter, at twice the width: worst violation {rescued.worst_violation:g} in 20 runs"
)

# %% [markdown]
# The share of successes falls through the certified bound, and nothing in the policy's output says so. The certificate is not wrong: it answered another question. The filter
# still keeps the constraint, because its proof never mentioned a distribution.
#
# Its proof did mention the *model*. Let a wind that neither policy nor filter knows push the point up by 0.01 in each step.

# %%
windy = dataclasses.replace(
    problem,
    dynamics=lambda x, u, xi: (
        problem.dynamics(x, u, xi) + maths.constant([0, 0.01], like=x)
    ),
)
blown = l2c_course.evaluate(windy, guarded, 30, seed=SEED, tolerance=1e-3)
print(
    f"filtered, in the wind: {blown.violation_share:.0%} of runs violate, the worst by {blown.worst_violation:.4f}"
)
assert blown.violation_share > 0.05

# %% [markdown]
# A filter that permits runs to touch the boundary has nothing to spare. The remedy is to tighten the constraint by as much as the disturbance can move it, which is exercise 05.4. The
# two promises fail in different ways:
#
# | | promises | needs | survives |
# |---|---|---|---|
# | certificate | failures are rare | the right distribution, and runs of the real plant or a faithful model | any policy; noise, if the test runs have it too |
# | safety filter | no failure within the horizon | the right model, a feasible start, and computing time | any policy; any distribution |
#
# Neither says anything about step $N + 1$. To run without end, a backup plan must finish in a set where the plant can stay safe for ever.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("05.1")` gives a first step, and
# `solutions/05_constraints_and_guarantees.py` has worked answers.
#
# ### 05.1 Plan the test
#
# You want to certify $p \ge$ `level` with confidence $1 - \delta$, and you expect no failure. What is the smallest number of runs with which
# Clopper–Pearson can do it? For 0.999 and $\delta = 0.01$, compare with what Hoeffding would need.


# %% tags=["exercise"]
def runs_needed(level, delta):
    """The smallest whole number of runs that, if all succeed, certifies `level`."""
    raise NotImplementedError


check("05.1", runs_needed)

# %% [markdown]
# ### 05.2 The best of several
#
# You trained several policies, and ran each on the same fresh scenarios. You will deploy the one with the most successes, where a success is a run that is both stable and safe.
# Give a Clopper–Pearson bound for it that is wrong with probability at most $\delta$, although you chose after looking.


# %% tags=["exercise"]
def bound_for_best(stable, safe, delta):
    """A lower bound on the winner's chance of success, from Boolean NumPy arrays (policies, runs)."""
    raise NotImplementedError


check("05.2", bound_for_best)

# %% [markdown]
# ### 05.3 The method of multipliers
#
# Minimise $\tfrac12 |u - \text{target}|^2$ subject to $G u \le b$ by the augmented Lagrangian, with a fixed weight of about 10. Return the solution and
# the multipliers, both good to $10^{-3}$. Use any inner minimiser, such as `scipy.optimize.minimize`. What is the smallest weight for which an exact penalty would give the same answer?


# %% tags=["exercise"]
def multiplier_method(target, G, b):
    """The pair (u, multipliers), from NumPy arrays target (n,), G (rows, n) and b (rows,)."""
    raise NotImplementedError


check("05.3", multiplier_method)

# %% [markdown]
# ### 05.4 A filter that survives the wind
#
# The plant is $x^+ = x + u + w$, with unbounded inputs and an unknown disturbance of length $|w| \le$ `wind`. It must stay on the safe side of a wall, $a^\top x \le b$. Return the input
# nearest to the proposal for which the next state is safe *whatever* $w$ does. No solver is needed. Why is one step of foresight enough here, and not for the aircraft?


# %% tags=["exercise"]
def robust_filter(x, proposal, a, b, wind):
    """Safe inputs (batch, n), from tensors x and proposal (batch, n) and a (n,), and numbers b and wind."""
    raise NotImplementedError


check("05.4", robust_filter)

# %%
hint("05.1")

# %% [markdown]
# ## Summary
#
# - A penalty must supply the force of the constraint's multiplier. A quadratic one does so only by being violated; an exact one, or an augmented
#   Lagrangian, can do so on the boundary (*proved*). A trained policy still leaves small violations, and too heavy a weight spoils its cost (*observed*).
# - Raising the weight from zero lets a policy learn more than one route. A continuous policy with two routes crosses the obstacle somewhere between them (*proved*).
# - Counting fresh runs bounds the chance that stability and all constraints hold together (*statistical*). Clopper–Pearson needs far fewer runs than Hoeffding.
# - A predictive safety filter keeps the constraints for any policy, if the model is exact and a first plan is found (*proved*). It costs a simulation for each action, and at times a solve.
# - A shift of the distribution voids the certificate, and an error in the model voids the filter.
#
# Lesson 06 learns from MPC's answers, and puts the same kind of certificate on the result.
#
# ## References
#
# - J. Drgoňa, A. Tuor and D. Vrabie, "Learning constrained parametric differentiable predictive control policies
#   with guarantees", *IEEE Transactions on Systems, Man, and Cybernetics: Systems*, 2024. Both plants come from this paper. The landing constraints and the obstacle's cost are the course's own.
# - M. Hertneck and others, "Learning an approximate model predictive controller with guarantees", *IEEE Control Systems Letters*, 2018.
# - W. Hoeffding, "Probability inequalities for sums of bounded random variables", *Journal of the American Statistical Association* 58, 1963.
# - C. J. Clopper and E. S. Pearson, "The use of confidence or fiducial limits illustrated in the case of the binomial", *Biometrika* 26, 1934.
# - K. P. Wabersich and M. N. Zeilinger, "A predictive safety filter for learning-based control of constrained nonlinear dynamical systems", *Automatica* 129, 2021. arXiv:1812.05506.
# - J. Nocedal and S. J. Wright, *Numerical Optimization*, Springer, 2006, chapter 17, on penalty and augmented Lagrangian methods.
