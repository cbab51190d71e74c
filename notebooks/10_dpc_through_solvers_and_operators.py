# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 10 · DPC through solvers and learned operators
#
# Differentiable predictive control (DPC) asks one thing of a plant's model: a gradient. For a field, two kinds of model can
# give one. We can write the PDE's solver in torch, or we can learn an operator from recorded runs, a *surrogate*.
# **How good is a policy that has only ever met the surrogate, and when is a surrogate worth having?**
#
# After this lesson you will be able to
#
# - state the control of a PDE as an ordinary control problem, and check the gradient that its solver gives;
# - train a time-integrated DeepONet from logs, freeze it, and train a policy through it;
# - judge both policies on the true plant, beside LQR and the optimum of each scenario;
# - recognise logs from which no good controller can be learned.
#
# You need LQR from lesson 01, DPC from lesson 02, and the DeepONet from lesson 09.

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
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.optimize import Bounds, minimize
from threadpoolctl import threadpool_limits
from torch import nn
from torch.autograd.functional import hessian

import l2c_course
from l2c_course import dpc, lqr, maths, operators, plotting, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.systems.fields import DirichletGrid, Grid, Ring

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## Three fields, a few actuators
#
# We cannot push a field everywhere. A few actuators stand at fixed places $p_i$, and each acts on its neighbourhood:
#
# $$
# z_t = \nu z_{yy} + r(z) + \sum_{i} u_i(t)\, e^{-(y - p_i)^2 / (2 \cdot 0.1^2)}, \qquad 0 < y < 1 .
# $$
#
# | | heat | Fisher–KPP | Burgers |
# |---|---|---|---|
# | the field is | a temperature | a population, which grows and spreads | a velocity, which steepens |
# | $\nu$; $r(z)$ | 0.05; 0 | 0.01; $3z(1 - z)$ for $z > 0$, else 0 | 0.02; $-z z_y$ |
# | ends | held at zero | held at zero | joined in a ring |
# | actuators; bound on each | 4; 5 | 4; 2 | 2; 3 |
# | final time $T$ | 0.5 | 1 | 0.5 |
# | cost $J$ | $\overline{(z(T) - \xi)^2} + 0.01\,\overline{u^2}$ | the same | $\overline{z_y(T)^2} + 0.1\,\overline{u^2}$ |
#
# A bar is a mean: over space for the field, and over time and actuators for the input. The first two tasks are to end near a
# target field $\xi$. The third is to keep a shock from forming. Initial fields and targets are random and independent, and each input
# is held for a tenth of the time. The tasks follow Sarkar, Drgoňa and Goswami; the coefficients are our own.
#
# On a grid of 64 points, a field is a state $x \in \mathbb R^{64}$, and the target is a parameter. So these are problems like the
# two tanks, and the same trainer and evaluator serve them. A policy reads field and target at 16 sensors.

# %%
plants = {
    "heat": systems.heat(),
    "Fisher–KPP": systems.fisher_kpp(),
    "Burgers": systems.burgers(),
}
POSITIONS = {
    "heat": DirichletGrid(64).y,
    "Fisher–KPP": DirichletGrid(64).y,
    "Burgers": Ring(64).y,
}
tests = {name: plant.sample(200, seed=SEED + 1) for name, plant in plants.items()}
fisher = plants["Fisher–KPP"]


def play(problem, inputs, x0, xi):
    """The run under given inputs (batch, time, nu), with no feedback."""
    return l2c_course.rollout(problem, lambda x, xi, k: inputs[:, k], x0, xi)


def uncontrolled(problem):
    return lambda x, xi, k: x.new_zeros(len(x), problem.nu)


# %%
fig, axes = plt.subplots(1, 3, figsize=(9.5, 2.8))
for ax, (name, plant), seed in zip(axes, plants.items(), [101, 101, 100], strict=True):
    run, y = (
        l2c_course.rollout(plant, uncontrolled(plant), *plant.sample(1, seed=seed)),
        POSITIONS[name],
    )
    ax.plot(y, run.x[0, 1:-1].T, color="0.88", lw=1)
    ax.plot(y, run.x[0, 0], "--", color=COLOURS["uncontrolled"], label="start")
    ax.plot(
        y,
        run.x[0, -1],
        color=COLOURS["uncontrolled"],
        lw=2.5,
        label="end, uncontrolled",
    )
    if plant.nxi:
        ax.plot(y, run.xi[0, 0], ":", color=COLOURS["reference"], label="target")
    ax.set(xlabel="position $y$", ylabel="field $z$", title=name)
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
plt.show()

# %% [markdown]
# Left alone, heat fades, the population grows and spreads, and Burgers' wave leans into a front.
#
# ## A solver that autograd can follow
#
# On the grid, $\nu z_{yy}$ becomes a matrix $L$, and the PDE becomes the ODE $\dot x = L x + g(x, u)$, where $g$ collects $r(z)$ and the
# actuators. It is *stiff*: some of its modes are far faster than anything we care about. The wave
# $\sin qy$ decays at the rate $\nu q^2$, which for heat's shortest wave is about 2,000. Euler's method is stable only for steps below
# $2 / 2000$, so it would need 500 of them, all for the sake of a wave that is long dead. Autograd would store every one.
#
# So we solve the stiff part exactly. Over a step of length $h$, variation of constants gives
#
# $$
# x(h) = e^{hL} x(0) + \int_0^h e^{(h - s)L}\, g(s) \, ds .
# $$
#
# First hold $g$ at its initial value, which gives a guess for $x(h)$. Then let $g$ rise in a straight line to its value at that guess. This is
# Cox and Matthews' exponential Runge–Kutta method. $L$ is diagonal in the waves, so $e^{hL}$ and the two integrals, for a constant and for a rising $g$, are computed once, wave by wave.
# A step is then a few matrix products, and needs nothing special to be differentiable.

# %%
assert 1950 < 0.05 * DirichletGrid(64).q[-1] ** 2 < 2050
plotting.show_source(Grid.solver)

# %% [markdown]
# Two checks are due before we trust it. Halving the step should quarter the error. And autograd's slope of the cost, along a random change
# of the inputs, should match a finite difference.

# %%
x0, xi = tests["Burgers"].select(slice(10))
push = torch.tensor(np.random.default_rng(SEED).uniform(-1, 1, (10, 10, 2)))
ends = [
    play(systems.burgers(substeps=n).to(torch.float64), push, x0, xi).x[:, -1]
    for n in (4, 8, 128)
]
coarse, finer = (
    operators.relative_error(end, ends[-1]).mean().item() for end in ends[:2]
)
print(
    f"error with our 4 solver steps for each input: {coarse:.3%}; with 8: {finer:.3%}"
)
assert coarse < 0.002 and 3.5 < coarse / finer < 4.5


# %%
def cost_along(size):
    plant = plants["Burgers"].to(torch.float64)
    return plant.cost(play(plant, size * push, x0, xi)).mean()


size = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
(slope,) = torch.autograd.grad(cost_along(size), size)
difference = (cost_along(1 + 1e-5) - cost_along(1 - 1e-5)) / 2e-5
print(f"autograd {slope:.8f}, finite difference {difference:.8f}")
assert torch.isclose(slope, difference, rtol=1e-6)

# %% [markdown]
# The backward pass through a solver is the *adjoint* method of PDE-constrained optimisation (lesson 03), and we did not have to derive it.
#
# ## The yardstick: optimise each scenario
#
# Four bumps cannot make every shape, so no controller reaches cost zero. To know what is possible, we optimise the inputs of each test
# scenario directly, with that same gradient and the bounded quasi-Newton method L-BFGS-B. The scenarios are independent, so minimising the
# *sum* of their costs solves them all in one batch.
#
# Nothing disturbs these plants, so feedback cannot improve on the best plan, and MPC would only find it again at each step. For heat the problem
# is convex, and the optimum is global. For the other two it is a local one.


# %%
def best_inputs(problem, x0, xi, start=None):
    precise, shape = problem.to(torch.float64), (len(x0), problem.horizon, problem.nu)

    def cost_and_gradient(flat):
        inputs = torch.tensor(flat.reshape(shape), requires_grad=True)
        cost = precise.cost(play(precise, inputs, x0, xi)).sum()
        return cost.item(), torch.autograd.grad(cost, inputs)[0].numpy().ravel()

    guess = np.zeros(shape) if start is None else start.double().numpy()
    bounds, options = Bounds(*problem.input_bounds[0]), {"ftol": 1e-7, "gtol": 1e-7}
    with threadpool_limits(
        1, "blas"
    ):  # SciPy's idle threads would take the cores from torch's
        found = minimize(
            cost_and_gradient, guess.ravel(), jac=True, bounds=bounds, options=options
        )
    if not found.success:
        raise RuntimeError(f"L-BFGS-B did not converge: {found.message}")
    return torch.tensor(found.x.reshape(shape), dtype=torch.float32)


# %%
best_runs = {
    name: play(plant, best_inputs(plant, *tests[name]), *tests[name])
    for name, plant in plants.items()
}
optimum = {name: plant.cost(best_runs[name]) for name, plant in plants.items()}


def ratio(name, law, model=None):
    """The law's mean cost on the plant, or on a model of it, over the plant's optimum."""
    return (
        l2c_course.evaluate(model or plants[name], law, tests[name]).cost
        / optimum[name].mean().item()
    )


# %% [markdown]
# ## DPC through the solver
#
# There is nothing new to write. The policy's gradient passes back through ten inputs and every step of the solver between them.

# %%
through_solver = {name: dpc.train(plant, SEED) for name, plant in plants.items()}
for name, policy in through_solver.items():
    print(
        f"{name}: {ratio(name, policy) - 1:.1%} above the optimum, after {policy.history.seconds:.1f} s"
    )

# %% [markdown]
# ## A surrogate from logs
#
# Now suppose that we have no equation, or a simulator that cannot be differentiated. All we can do is run the plant and record it. We log
# 1,000 runs under random inputs. Each actuator gets an offset of its own, which drives the field far, and a fresh jitter at each step.


# %%
def record(problem, seed, runs=1000, together=False):
    rng, shape = (
        np.random.default_rng([seed, 10]),
        (runs, problem.horizon, 1 if together else problem.nu),
    )
    offset = rng.uniform(0, 0.5, (runs, 1, 1)) * rng.standard_normal(shape)[:, :1]
    inputs = problem.input_bounds[0, 1] * (
        offset + 0.4 * rng.standard_normal(shape)
    ).clip(-1, 1)
    return play(
        problem,
        torch.tensor(inputs).expand(-1, -1, problem.nu),
        *problem.sample(runs, rng),
    )


def transitions(log):
    """Each step of each run as one example: (field, input), and the change of the field."""
    return torch.cat([log.x[:, :-1], log.u], dim=-1).flatten(0, 1), log.x.diff(
        dim=1
    ).flatten(0, 1)


logs = {name: record(plant, SEED) for name, plant in plants.items()}

# %% [markdown]
# Which operator should we learn? Lesson 09 jumped from the start to the end. That will not do here: a feedback policy needs the field at
# every step, and the inputs are not known beforehand. We could learn $z_k \mapsto z_{k+1}$, but that map is nearly the identity. An error
# of 1% in it could be as large as the effect of an actuator.
#
# So we learn what the PDE itself states, the *rate*, and leave the passage of time to a Runge–Kutta step:
#
# $$
# z_t(y) \approx \sum_j b_j(z, u)\, \tau_j(y), \qquad z_{k+1} = \operatorname{RK4}(z_k, u_k).
# $$
#
# This is a *time-integrated* DeepONet. The logs hold no rates, so we train through the Runge–Kutta step, on the relative error of the *change*
# $z_{k+1} - z_k$. The trunk's 24 functions do not depend on $z$ or $u$, so one evaluation of it serves all four stages. Once the
# weights are frozen, one serves for ever.


# %%
class Surrogate(nn.Module):
    def __init__(self, problem, y, period):
        super().__init__()
        self.sizes = [problem.nx, problem.nu]
        self.rate = operators.DeepONet(sum(self.sizes), y, period, rank=24, depth=2)

    def step(self, z, u, basis):
        # The rate is learned, so we are free to choose the unit of time.
        return maths.rk4_step(
            lambda z: self.rate.branch(torch.cat([z, u], dim=-1)) @ basis, z, dt=0.1
        )

    def forward(self, z_and_u):
        z, u = z_and_u.split(self.sizes, dim=-1)
        return self.step(z, u, self.rate.basis()) - z


def learn_surrogate(problem, log, ring, seed, progress=True):
    """The same problem, with a frozen operator in place of its dynamics."""
    torch.manual_seed(seed)
    grid, period = (Ring, 1.0) if ring else (DirichletGrid, 2.0)
    model = Surrogate(problem, grid(problem.nx).y, period)
    operators.train(model, *transitions(log), seed, updates=600, progress=progress)
    basis = model.requires_grad_(False).rate.basis()
    return dataclasses.replace(
        problem, dynamics=lambda z, u, xi: model.step(z, u, basis)
    )


surrogates = {
    name: learn_surrogate(plants[name], logs[name], name == "Burgers", SEED)
    for name in plants
}

# %% [markdown]
# *Frozen* means that the weights get no gradient. The gradient still flows through the network to $z$ and $u$. If the weights were left free while a
# policy trains, the cheapest way to lower the cost would be to change the physics.
#
# The surrogate's simple rival is a linear model, $x_{k+1} = A x_k + B u_k + c$, fitted to the same logs by least squares. We let both predict whole
# runs that neither has seen, each feeding on its own output.


# %%
def linear_fit(log):
    """A, B and c, side by side."""
    inputs, changes = (part.double() for part in transitions(log))
    inputs = torch.cat([inputs, torch.ones(len(inputs), 1)], dim=1)
    return (torch.linalg.pinv(inputs, rtol=1e-5) @ changes).T + torch.eye(
        changes.shape[1], inputs.shape[1]
    )


def linear_model(problem, log):
    fit = linear_fit(log).float()
    return dataclasses.replace(
        problem,
        dynamics=lambda z, u, xi: torch.cat([z, u], -1) @ fit[:, :-1].T + fit[:, -1],
    )


def drift(model, log):
    """The mean relative error after each step."""
    predicted = play(model, log.u, log.x[:, 0], log.xi[:, 0]).x
    return operators.relative_error(predicted, log.x)[:, 1:].mean(0)


# %%
fig, axes = plt.subplots(1, 3, figsize=(9.5, 2.8), sharey=True)
drifts = {}
for ax, (name, plant) in zip(axes, plants.items(), strict=True):
    fresh = record(plant, SEED + 1, runs=200)
    drifts[name] = (
        drift(surrogates[name], fresh),
        drift(linear_model(plant, logs[name]), fresh),
    )
    ax.semilogy(
        range(1, 11),
        drifts[name][0],
        "o-",
        ms=3,
        color=COLOURS["DeepONet"],
        label="DeepONet",
    )
    ax.semilogy(
        range(1, 11),
        drifts[name][1],
        "s-",
        ms=3,
        color=COLOURS["LQR"],
        label="linear fit",
    )
    ax.set(xlabel="step $k$", title=name)
axes[0].set(ylabel="relative error of the field")
axes[0].legend()
plt.show()

print(
    "at the last step:",
    ", ".join(f"{name} {pair[0][-1]:.1%}" for name, pair in drifts.items()),
)
assert (
    all(learned[-1] < 0.04 for learned, _ in drifts.values())
    and drifts["heat"][1][-1] < 1e-3
)
assert all(
    drifts[name][1][-1] > 4 * drifts[name][0][-1] for name in ("Fisher–KPP", "Burgers")
)

# %% [markdown]
# After ten steps the surrogate is within 4% on each plant. For heat, the linear fit is all but exact, and the network is a waste. On the two nonlinear
# plants the fit's error is over four times the network's.
#
# ## DPC through the surrogate, and the verdict
#
# The surrogate is a problem like any other, so the call is the same. These policies never see the solver.

# %%
through_surrogate = {name: dpc.train(model, SEED) for name, model in surrogates.items()}

# %% [markdown]
# The linear fit gets a controller too: LQR, clipped to the bounds. To track a target, stack $s = (x, 1, \xi)$. The last two parts never change, and
# the terminal cost is a quadratic form in $s$. Riccati's recursion then gives the feedback on $x$ and the feedforward from $\xi$ in one gain.


# %%
def fitted_lqr(problem, log):
    n, m, size = problem.nx, problem.nu, problem.nx + 1 + problem.nxi
    fit, A, B = linear_fit(log).numpy(), np.eye(size), np.zeros((size, m))
    A[:n, :n], B[:n], A[:n, n] = fit[:, :n], fit[:, n:-1], fit[:, -1]
    zero = torch.zeros(size, dtype=torch.float64)
    Q_N = hessian(lambda s: problem.terminal_cost(s[:n], s[n + 1 :]) / 2, zero).numpy()
    R = hessian(
        lambda u: problem.stage_cost(zero[:n], u, zero[n + 1 :]) / 2, zero[:m]
    ).numpy()
    gains = torch.tensor(
        lqr.riccati(A, B, 0 * A, R, Q_N, problem.horizon)[0], dtype=torch.float32
    )
    low, high = problem.input_bounds[0]
    return lambda x, xi, k: (
        -torch.cat([x, x.new_ones(len(x), 1), xi], -1) @ gains[k].T
    ).clamp(low, high)


# %% [markdown]
# Every controller is now judged **on the solver**, on the same 200 scenarios. For the optimiser, the time per action is that of planning one
# scenario, shared out over its ten actions. That flatters it, since the first action must wait for the whole plan.

# %%
SOLVER, SURROGATE, BEST = (
    "DPC through the solver",
    "DPC through the surrogate",
    "optimum of each scenario",
)
laws, rows = {}, {}
for name, plant in plants.items():
    laws[name] = {
        "LQR": fitted_lqr(plant, logs[name]),
        SURROGATE: through_surrogate[name],
        SOLVER: through_solver[name],
    }
    for label, law in ({"uncontrolled": uncontrolled(plant)} | laws[name]).items():
        report = l2c_course.evaluate(plant, law, tests[name])
        rows[name, label] = report.cost, 1e3 * report.seconds_per_action
    began = perf_counter()
    for row in range(3):
        best_inputs(plant, *tests[name].select([row]))
    rows[name, BEST] = (
        optimum[name].mean().item(),
        1e3 * (perf_counter() - began) / (3 * plant.horizon),
    )

table = pd.DataFrame(rows, index=["mean cost", "ms per action"]).T
gaps = pd.Series(
    {key: 100 * (cost / rows[key[0], BEST][0] - 1) for key, (cost, _) in rows.items()}
)
table.assign(**{"above the optimum (%)": gaps.round(1)}).round(
    {"mean cost": 4, "ms per action": 2}
)

# %%
assert gaps[:, SOLVER].between(0, 10).all() and gaps[:, SURROGATE].between(0, 15).all()
assert (
    gaps["heat", "LQR"] < 3 and (gaps[:, "LQR"][["Fisher–KPP", "Burgers"]] > 15).all()
)

# %% [markdown]
# Trained through the solver, the policy is within 10% of the optimum on each plant. Trained through the surrogate, it is within 15% (both *observed*;
# the margins allow for other seeds, which can also swap the order of the two).
# The two are the same network, so they take the same time to act, up to the noise of the clock. That is a small fraction of the optimiser's. A surrogate changes how a policy
# is *trained*, and does nothing for its speed afterwards.
#
# On heat, LQR is within 3% of the optimum, and it is the quickest of all: it would be exactly optimal but for the bounds. Use it. On the nonlinear
# plants it is more than 15% above. Here are the final fields, and the inputs of the first actuator, for a fairly hard scenario of each plant.

# %%
LOOKS = {
    "LQR": (COLOURS["LQR"], "-"),
    SURROGATE: (COLOURS["DeepONet"], "-"),
    SOLVER: (COLOURS["DPC"], "--"),
}


def draw_scenario(field_axis, input_axis, name, row):
    plant, y, scenario = plants[name], POSITIONS[name], tests[name].select([row])
    free = l2c_course.rollout(plant, uncontrolled(plant), *scenario)
    field_axis.plot(
        y, free.x[0, -1], color=COLOURS["uncontrolled"], lw=1, label="uncontrolled"
    )
    field_axis.plot(
        y,
        best_runs[name].x[row, -1],
        color=COLOURS["MPC"],
        lw=4,
        alpha=0.5,
        label="optimum",
    )
    input_axis.stairs(
        best_runs[name].u[row, :, 0],
        baseline=None,
        color=COLOURS["MPC"],
        lw=4,
        alpha=0.5,
    )
    for label, (colour, style) in LOOKS.items():
        run = l2c_course.rollout(plant, laws[name][label], *scenario)
        field_axis.plot(y, run.x[0, -1], style, color=colour, label=label)
        input_axis.stairs(run.u[0, :, 0], baseline=None, ls=style, color=colour, lw=1.5)
    if plant.nxi:
        field_axis.plot(
            y, scenario.xi[0], ":", color=COLOURS["reference"], label="target"
        )
    field_axis.set(xlabel="position $y$", ylabel="final field", title=name)
    input_axis.set(xlabel="step $k$", ylabel="input $u_1$", xticks=range(0, 11, 2))


fig, axes = plt.subplots(2, 3, figsize=(9.5, 5))
for column, name in zip(axes.T, plants, strict=True):
    draw_scenario(*column, name, row=int(optimum[name].argsort()[140]))
fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
plt.show()

# %% [markdown]
# For heat and the population, both policies end close to the optimum's field. Where that misses the target, the fault lies with the actuators, which are few and broad.
# On Burgers' equation a policy may end somewhere else, since there can be more than one good way to flatten a front. The next section looks into that.
#
# Browse the other scenarios. When do the heaters do most of their work, and why then? Can you find inputs that differ from the
# optimum's, and still give nearly its final field? Where does LQR go wrong on the population?


# %% tags=["remove-output"]
def explore_scenario(plant="Fisher–KPP", scenario=0):
    _, (left, right) = plt.subplots(1, 2, figsize=(9, 2.8), layout="none")
    plt.subplots_adjust(left=0.08, right=0.74, bottom=0.18, wspace=0.3)
    draw_scenario(left, right, plant, scenario)
    right.legend(
        *left.get_legend_handles_labels(), loc="upper left", bbox_to_anchor=(1, 1)
    )
    plt.show()


plotting.explore(explore_scenario, plant=list(plants), scenario=(0, 199))

# %% [markdown]
# ## Where the policy loses
#
# A mean hides how a gap arises. For Burgers' equation we take the five scenarios in which the policy loses most, and start the
# optimiser again, this time from the policy's own inputs.

# %%
plant, scenarios = plants["Burgers"], tests["Burgers"]
run = l2c_course.rollout(plant, through_solver["Burgers"], *scenarios)
excess, order = (plant.cost(run) - optimum["Burgers"]).sort(descending=True)
worst, hard = order[:5], scenarios.select(order[:5])
polished = plant.cost(play(plant, best_inputs(plant, *hard, start=run.u[worst]), *hard))
share = excess[:20].sum() / excess.sum()
print(f"the worst tenth of the scenarios holds {share:.0%} of the excess cost")
assert share > 0.5
costs = {
    "policy": plant.cost(run)[worst],
    "optimised from the policy": polished,
    "optimised from zero": optimum["Burgers"][worst],
}
pd.DataFrame(costs, index=pd.Index(worst.tolist(), name="scenario")).astype(
    float
).round(2)

# %% [markdown]
# Over half of the excess cost comes from a tenth of the scenarios. Look these up in the widget. Where the last two columns agree, the policy had the right plan and
# was only imprecise. Where they differ, the problem has two local optima, and the policy chose the other. The best input then *jumps* as the initial field
# changes, and a smooth network must blur that jump. It also means that our yardstick may itself miss the global optimum.
#
# ## Why a rough model is enough
#
# The surrogate's predictions are not exact, and yet the policy loses little. There are two reasons. Near a minimum the cost is flat, so
# a small error in the inputs costs only its square. And the policy is a *feedback* law: on the plant it reads the true field at each step, so the
# model's errors do not pile up.
#
# We can take the feedback away. Let the policy run on the surrogate, note its inputs, and replay them blindly on the plant.

# %%
imagined = l2c_course.rollout(
    surrogates["Fisher–KPP"], through_surrogate["Fisher–KPP"], *tests["Fisher–KPP"]
)
replayed = play(fisher, imagined.u, *tests["Fisher–KPP"])
blind_gap = (
    100 * (fisher.cost(replayed).mean() / optimum["Fisher–KPP"].mean() - 1).item()
)
print(
    f"above the optimum: {gaps['Fisher–KPP', SURROGATE]:.1f}% with feedback, {blind_gap:.1f}% without"
)
assert blind_gap > gaps["Fisher–KPP", SURROGATE]

# %% [markdown]
# The animation shows that policy on the true population, beside what the surrogate expected from the same start. The bars are the four inputs.

# %%
actual, y = (
    l2c_course.rollout(fisher, through_surrogate["Fisher–KPP"], *tests["Fisher–KPP"]),
    POSITIONS["Fisher–KPP"],
)
fig, ax = plt.subplots(figsize=(6, 3.2))
bars = ax.bar([0.2, 0.4, 0.6, 0.8], 0, width=0.03, color="0.8", label="inputs / 4")
ax.plot(y, actual.xi[0, 0], ":", color=COLOURS["reference"], label="target")
(true_line,) = ax.plot(y, actual.x[0, 0], color=COLOURS["exact"], lw=2.5, label="plant")
(imagined_line,) = ax.plot(
    y, actual.x[0, 0], color=COLOURS["DeepONet"], label="surrogate"
)
ax.set(xlabel="position $y$", ylabel="population $z$", ylim=(-0.55, 1.35), title=" ")
ax.legend(ncols=4, loc="upper center")


def draw_step(k):
    true_line.set_ydata(actual.x[0, k])
    imagined_line.set_ydata(imagined.x[0, k])
    for bar, u in zip(
        bars, actual.u[0, k].tolist() if k < 10 else [0] * 4, strict=True
    ):
        bar.set_height(u / 4)
    ax.set_title(f"step {k}")


plotting.animate(fig, draw_step, range(11), fps=2)

# %% [markdown]
# ## Breaking it: a good predictor that cannot control
#
# Logs often come from a plant in service, not from an experiment. Suppose that its operator had one knob, which moved all four actuators *together*. We
# record as many runs as before, train the same surrogate, and test it as one should: on held-out runs from the same source.

# %%
one_knob = learn_surrogate(fisher, record(fisher, SEED, together=True), False, SEED)
held_out = drift(one_knob, record(fisher, SEED + 1, runs=200, together=True))[-1]
misled = dpc.train(one_knob, SEED)
believed, true = (
    ratio("Fisher–KPP", misled, model=one_knob),
    ratio("Fisher–KPP", misled),
)
print(f"error on held-out logs: {held_out:.1%}")
print(
    f"cost over the optimum: {believed:.1f} times by the surrogate's account, {true:.1f} times on the plant"
)
assert held_out < 0.04 and true > 5

# %% [markdown]
# The surrogate passes its test as the first one did, and the policy costs over five times the optimum. To see why, ask each model what the first
# actuator does *alone*, in one step. That is a column of the Jacobian $\partial f / \partial u$, through which every policy gradient passes.


# %%
def response(model, u):
    x, xi = tests["Fisher–KPP"]
    u = torch.tensor(u).expand(len(x), -1)
    return (model.step(x, 0.1 * u, xi) - model.step(x, -0.1 * u, xi)).mean(0) / 0.2


models = [
    ("plant", fisher, COLOURS["exact"], "-", 3),
    ("surrogate", surrogates["Fisher–KPP"], COLOURS["DeepONet"], "-", 1.5),
    ("surrogate from one knob", one_knob, COLOURS["DPC variant"], "--", 1.5),
]
ALL, FIRST = [1.0, 1.0, 1.0, 1.0], [1.0, 0.0, 0.0, 0.0]
fig, axes = plt.subplots(1, 2, figsize=(9, 3), sharey=True)
for ax, u, title in zip(
    axes, [ALL, FIRST], ["all actuators together", "the first alone"], strict=True
):
    for label, model, colour, style, width in models:
        ax.plot(y, response(model, u), style, color=colour, lw=width, label=label)
    ax.set(xlabel="position $y$", title=title)
axes[0].set(ylabel="change of the field per unit input")
axes[1].legend()
plt.show()

together, alone = (
    operators.relative_error(response(one_knob, u), response(fisher, u))
    for u in (ALL, FIRST)
)
assert together < 0.1 and alone > 0.5

# %% [markdown]
# The model knows what the four do together, and has no idea which does what. No method could have done better. Swap the wires of two actuators,
# and the logs stay exactly the same, so they cannot tell the plant from the rewired one (*proved*). The policy then uses just the freedom that the
# logs never tried, and follows gradients that are fiction.
#
# **A small prediction error on the logs says little about control.** The inputs must excite every direction that the policy may use, and the policy must be
# judged on the plant.
#
# ## When is a surrogate worth having?
#
# The usual argument is speed. We time one gradient through the population's solver on several grids, and through the surrogate.


# %%
def gradient_milliseconds(model):
    scenarios, times = model.sample(128), []
    inputs = torch.zeros(128, model.horizon, model.nu, requires_grad=True)
    for _ in range(5):
        began = perf_counter()
        model.cost(play(model, inputs, *scenarios)).mean().backward()
        times.append(perf_counter() - began)
    return 1e3 * min(times)


sizes = [12, 32, 64, 128, 256, 512]
solver_times = [
    gradient_milliseconds(systems.fisher_kpp(points=points)) for points in sizes
]
fig, ax = plt.subplots()
ax.loglog(sizes, solver_times, "o-", color=COLOURS["DPC"], label="solver")
ax.axhline(
    gradient_milliseconds(surrogates["Fisher–KPP"]),
    color=COLOURS["DeepONet"],
    label="surrogate, 64 sensors",
)
ax.set(xlabel="points of the solver's grid", ylabel="ms for one gradient")
ax.set_xticks(sizes, labels=map(str, sizes))
ax.tick_params(axis="x", which="minor", bottom=False)
ax.legend()
plt.show()

# %% [markdown]
# On our 64 points the surrogate saves little or nothing, and it had to be trained first. It wins against finer grids, where our dense matrices grow
# slow. But does a *policy* need that grid? Lesson 09 raced the operators against a coarse solver, and we should do so again. Train on just 12 points,
# which are every fifth point of the plant's grid.

# %%
coarse_policy = dpc.train(systems.fisher_kpp(points=12), SEED)
coarse_gap = (
    ratio("Fisher–KPP", lambda z, xi, k: coarse_policy(z[:, 4::5], xi[:, 4::5], k)) - 1
)
print(f"trained on 12 points, judged on 64: {coarse_gap:.1%} above the optimum")
assert coarse_gap < 0.06

# %% [markdown]
# It is within 6% of the optimum, with no logs and no operator. Broad actuators reach only long waves, and a coarse grid gets those right.
#
# | you have | train through |
# |---|---|
# | a linear plant, or logs of one | nothing: use LQR, or MPC if the bounds bind often |
# | the equation, and can write its solver in torch | the solver, on the coarsest grid that still works on the plant |
# | a simulator without gradients, or only measurements | a surrogate, from logs that excite every actuator |
# | a solver that is slow even when coarse, and many policies to train | a surrogate, which is paid for once and serves any cost |
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("10.1")` gives a first step, and
# `solutions/10_dpc_through_solvers_and_operators.py` has worked answers.
#
# ### 10.1 Actuators on a ring
#
# Write the forcing $\sum_i u_i\, e^{-d_i^2 / (2\,\text{width}^2)}$, where $d_i$ is the shortest distance from $y$ to actuator $i$ on a ring of length 1.


# %% tags=["exercise"]
def ring_forcing(u, positions, y, width):
    """The forcing (batch, points), from inputs u (batch, actuators), positions (actuators,) and y (points,)."""
    raise NotImplementedError


check("10.1", ring_forcing)

# %% [markdown]
# ### 10.2 Your own differentiable solver
#
# Advance $z_t = \nu z_{yy}$ by the time `dt`, with $z = 0$ at both ends. The $n$ points are $y_i = i / (n + 1)$. Use finite differences, and any method that is
# stable on every grid, accurate to 2% on smooth fields, and lets the gradient through. If you choose Euler's method, how does the time of a gradient
# grow with $n$?


# %% tags=["exercise"]
def heat_step(z, diffusivity, dt):
    """The fields (batch, points) after the time dt."""
    raise NotImplementedError


check("10.2", heat_step)

# %% [markdown]
# ### 10.3 Would these logs do?
#
# Write a test that would have warned us about the one knob. Take each unit vector $d$ of actuator settings, and the standard deviation of $d^\top u$ over all
# runs and steps. Return the smallest. Afterwards, try it on both kinds of log. Can logs pass it, and still be useless? Think of a plant that was
# recorded under a feedback law $u = -Kx$.


# %% tags=["exercise"]
def least_excitation(inputs):
    """One number, from logged inputs (runs, time, nu)."""
    raise NotImplementedError


check("10.3", least_excitation)

# %% [markdown]
# ### 10.4 The exact optimum for heat
#
# For heat the final field is affine in the 40 inputs, so the best inputs solve a *bounded linear least-squares* problem. Build it, and solve it with
# `scipy.optimize.lsq_linear`. Then compare with `best_inputs`. The cost is in the table at the top, and `problem.input_bounds` has the bounds.


# %% tags=["exercise"]
def exact_inputs(problem, x0, xi):
    """The best inputs (1, horizon, nu) for one scenario of a heat problem, which is in float64."""
    raise NotImplementedError


check("10.4", exact_inputs)

# %%
hint("10.1")

# %% [markdown]
# ## Summary
#
# - On a grid, a PDE is a large, stiff ODE. A solver written in torch gives its adjoint for free, and DPC applies unchanged.
# - A time-integrated operator learns the field's rate from logs, and stands in for the solver once it is frozen.
# - On the true plant, policies trained through the solver are within 10% of the optimum's mean cost, and through the surrogate within
#   15% (*observed*). Only the input bounds are *proved*.
# - For a linear plant, least squares and LQR are as good, and far cheaper.
# - Logs must excite every actuator. A surrogate can predict its logs well and still give wrong gradients.
# - A surrogate is for plants whose equation or gradient you cannot have. For speed alone, try a coarser grid first.
#
# These policies are tied to their actuators: add a fifth, and training starts again. Lesson 11 removes that limit.
#
# ## References
#
# - D. R. Sarkar, J. Drgoňa and S. Goswami, "Learning to control PDEs with differentiable predictive control and time-integrated neural operators",
#   arXiv:2511.08992, 2025.
# - D. Nayak and S. Goswami, "TI-DeepONet: learnable time integration for stable long-term extrapolation", *Computer Methods in Applied Mechanics and
#   Engineering* 456, 2026, arXiv:2505.17341.
# - S. M. Cox and P. C. Matthews, "Exponential time differencing for stiff systems", *Journal of Computational Physics* 176, 2002.
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026.
