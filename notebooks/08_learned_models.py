# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 08 · Learned models, and adapting online
#
# So far, someone has handed us the plant's equations. A real plant comes with a data sheet that is roughly right, and a file of noisy
# measurements. **Can a policy that was trained on a learned model be trusted on the real plant, and what if that plant then changes?**
#
# After this lesson you will be able to
#
# - fit a grey-box model and a neural ODE to a log, your own included, and train DPC through them;
# - explain why a model that passes validation can still ruin its policy, and repair it;
# - choose between robustness, adaptation and an integrator when a plant drifts;
# - choose among the methods of Part I.
#
# You need DPC and the two tanks from lesson 02. The closing scoreboard also uses lessons 01, 06 and 07.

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
import tempfile
from pathlib import Path
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch import nn

import l2c_course
from l2c_course import (
    differentiable_mpc,
    dpc,
    imitation,
    lqr,
    maths,
    mpc,
    plotting,
    systems,
    threads,
    training,
)
from l2c_course.exercises import check, hint
from l2c_course.logs import read_log
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar
from l2c_course.systems.nonlinear_plants import REACTOR_INPUT, REACTOR_STATE

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## A rig that differs from its data sheet
#
# The two tanks of lesson 02 have the levels $x$, a pump $p$ and a valve $v$. They have three constants $c$: the strength of the pump, and the sizes of the two outlets.
#
# $$
# \dot x_1 = c_1 (1 - v)\,p - c_2\sqrt{x_1}, \qquad \dot x_2 = c_1 v\,p + c_2\sqrt{x_1} - c_3\sqrt{x_2}.
# $$
#
# The data sheet says $c = (0.08, 0.04, 0.04)$. Our *rig* stands in for reality. Its constants are different, and its pump delivers $p\,(0.7 + 0.3p)$
# in place of $p$, which no choice of $c$ can express. Its sensors add noise of size 0.005, and are read every 2 s. No learner will see these equations: we use them only to
# make measurements, and to judge.

# %%
DT, NOISE = 2.0, 0.005
DATA_SHEET, RIG = [0.08, 0.04, 0.04], [0.07, 0.035, 0.05]


def flows(x, u, c, bend=0.0):
    (pump, valve), (strength, upper, lower) = maths.split(u), maths.split(c)
    root1, root2 = maths.split(maths.clipped_sqrt(x, high=2.0, rounding=1e-3))
    inflow = strength * pump * (1 - bend + bend * pump)
    return maths.stack(
        (1 - valve) * inflow - upper * root1,
        valve * inflow + upper * root1 - lower * root2,
    )


def task(rate):
    """Bring both levels to the reference in 15 steps, if the plant is x' = rate(x, u, xi)."""
    return l2c_course.Problem(
        dynamics=maths.rk4(rate, DT),
        stage_cost=lambda x, u, xi: (
            ((x - xi[..., :1]) ** 2).sum(-1) + 1e-3 * (u**2).sum(-1)
        ),
        terminal_cost=lambda x, xi: ((x - xi[..., :1]) ** 2).sum(-1),
        horizon=15,
        input_bounds=[(0, 1), (0, 1)],
        distribution=l2c_course.uniform(x0=[(0.2, 0.8)] * 2, xi=[(0.3, 0.7)]),
        error=lambda x, xi: x - xi[..., :1],
    )


rig = task(lambda x, u, xi: flows(x, u, maths.constant(RIG, like=x), bend=0.3))

# %% [markdown]
# ### The log
#
# We run the rig for 20 minutes. Every six steps, pump and valve jump to new random settings, independently of each other. The
# result goes to a CSV file, and from here on that file is all we know.

# %%
rng = np.random.default_rng(SEED)
folder = tempfile.TemporaryDirectory()


def measured(levels):
    return levels + levels.new_tensor(rng.normal(0, NOISE, levels.shape))


def record(settings, name):
    u = np.repeat(settings, 6, axis=0)
    levels = l2c_course.rollout(
        rig, lambda x, xi, k: u[k, None], [0.3, 0.3], [0.0], steps=len(u)
    ).x[0, :-1]
    table = pd.DataFrame(
        np.hstack([u, measured(levels).numpy()]),
        columns=["pump", "valve", "upper", "lower"],
    )
    table.set_axis(DT * table.index).to_csv(
        Path(folder.name, name), index_label="time", float_format="%.4f"
    )
    return read_log(
        Path(folder.name, name),
        time="time",
        inputs=["pump", "valve"],
        outputs=["upper", "lower"],
    )


log = record(rng.uniform(0, 1, (100, 2)), "rig.csv")
pd.read_csv(Path(folder.name, "rig.csv")).head(3)

# %% [markdown]
# ## Three models
#
# Each model is a rate $\dot x = F_w(x, u)$ with weights $w$. They differ in how much they assume.
#
# - The **grey box** keeps the physics, and learns only $c$. We fit logarithms, which keeps $c$ positive.
# - The **neural ODE** assumes only that the measured outputs are the state. A small network gives their rate. Its inputs and outputs are scaled by
#   the log's own spreads, so it works in any units.
# - The **linear model** is the same without the hidden layer. It is the baseline, and in practice the first thing to try.


# %%
class GreyBox(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_c = nn.Parameter(torch.tensor(DATA_SHEET).log())

    def forward(self, x, u, xi=None):
        return flows(x, u, self.log_c.exp())


class BlackBox(nn.Module):
    def __init__(self, log, hidden, seed=SEED):
        super().__init__()
        seen, ny = torch.tensor(np.hstack([log.y, log.u])).float(), log.y.shape[1]
        self.centre, self.spread = (
            seen.mean(0),
            seen.std(0).where(seen.diff(dim=0).any(0), 1),
        )
        self.speed = seen[:, :ny].diff(dim=0).std(0) / log.dt
        with training.seeded(seed):
            layers = [nn.Linear(seen.shape[1], hidden), nn.Tanh()] if hidden else []
            self.network = nn.Sequential(
                *layers, nn.Linear(hidden or seen.shape[1], ny)
            )

    def forward(self, x, u, xi=None):
        return self.speed * self.network(
            (torch.cat([x, u], -1) - self.centre) / self.spread
        )


# %% [markdown]
# ### Fit what the policy will use
#
# We could regress each measured change on the measurement before it. But in one step a level moves by only a few times the noise, and the same noise sits on
# both sides of that regression, which biases it (exercise 08.3). Besides, DPC will ask the model for *runs*. So we cut the log into overlapping
# windows of $H = 8$ steps, simulate each from its first measurement under the logged inputs, and minimise
#
# $$
# \frac1H \sum_{k=1}^{H} \left\| \hat x_k - y_k \right\|^2, \qquad \hat x_0 = y_0, \quad \hat x_{k+1} = f_w(\hat x_k, u_k),
# $$
#
# where $y_k$ are the measured levels, and $f_w$ is a Runge–Kutta step of $F_w$. This is DPC's loop with the roles exchanged: the inputs are given, and the plant has the weights. The last quarter of the log is
# held out. A random split would not do, since neighbouring windows share most of their samples.


# %%
def windows(log, steps=8):
    """Pairs (u, y) of shape (window, time, column): from the first three quarters, and from the last."""
    cut = 3 * len(log.y) // 4
    if len(log.y) - cut <= steps:
        raise ValueError(
            f"The log has {len(log.y)} samples. Windows of {steps} steps need over {4 * steps}."
        )
    return [
        tuple(
            torch.tensor(values[part]).float().unfold(0, steps + 1, 1).mT
            for values in (log.u, log.y)
        )
        for part in (slice(cut), slice(cut, None))
    ]


def predict(model, dt, u, y):
    step, states = maths.rk4(model, dt), [y[:, 0]]
    for k in range(y.shape[1] - 1):
        states.append(step(states[-1], u[:, k], None))
    return torch.stack(states, 1)


def prediction_error(model, dt, u, y):
    """The root mean square error of each output."""
    return (predict(model, dt, u, y) - y)[:, 1:].square().mean((0, 1)).sqrt()


# %%
def identify(model, dt, u, y):
    spread = y.std((0, 1)).clamp_min(1e-12)

    def loss():
        rows = torch.randint(len(y), (256,))
        return (prediction_error(model, dt, u[rows], y[rows]) / spread).square().mean()

    with training.seeded(SEED):
        training.fit(
            model.requires_grad_(),
            loss,
            updates=150,
            learning_rate=0.05,
            optimiser=training.soap,
        )
    return model.requires_grad_(False)


fitting, held_out = windows(log)
models = {
    "data sheet": GreyBox().requires_grad_(False),
    "linear": identify(BlackBox(log, hidden=0), log.dt, *fitting),
    "grey box": identify(GreyBox(), log.dt, *fitting),
    "neural ODE": identify(BlackBox(log, hidden=32), log.dt, *fitting),
}
errors = {
    name: prediction_error(model, log.dt, *held_out).mean().item()
    for name, model in models.items()
}
fitted = models["grey box"].log_c.exp()
print("fitted c:", fitted.numpy().round(4), " the rig's:", RIG)
assert (
    max(errors["grey box"], errors["neural ODE"])
    < min(errors["linear"], errors["data sheet"]) / 1.5
)

# %%
SHADES = dict(
    zip(
        models,
        [plotting.GREY, plotting.GREEN, COLOURS["DPC variant"], COLOURS["DPC"]],
        strict=True,
    )
)
u_late, y_late = (torch.tensor(values[None, 450:]).float() for values in (log.u, log.y))
fig, axes = plt.subplots(2, 1, figsize=(8, 4), sharex=True)
for name, model in models.items():
    for ax, level in zip(
        axes, predict(model, log.dt, u_late, y_late)[0].T, strict=True
    ):
        ax.plot(log.t[450:], level, color=SHADES[name], label=name)
for ax, level, name in zip(axes, y_late[0].T, log.outputs, strict=True):
    ax.plot(log.t[450:], level, ".", ms=2, color=COLOURS["exact"], label="measured")
    ax.set(ylabel=f"{name} level")
axes[1].set(xlabel="time (s)")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
plt.show()

# %% [markdown]
# This is the held-out quarter, simulated in one piece from its first sample, a far harder test than the windows. Grey box and neural ODE both follow the
# measurements. The data sheet is plainly off, and the linear model strays where the product of pump and valve matters. The fitted constants are near
# the rig's but not equal to them, because they also make up for the bend in the pump's curve. A good fit does not prove that a constant means what its name says.
#
# ## Train on the model, judge on the rig
#
# To DPC, a learned model is one more differentiable function. We freeze its weights and train as before. Each policy then has two costs: the one that its model
# *promises*, and the one that the rig *delivers*. The yardstick is MPC with the rig's true equations, which no learner has. In these runs the controllers
# see the levels without noise, so that any loss is the model's fault.

# %%
test = rig.sample(100, seed=SEED + 1)
oracle = mpc.MPC(rig, starts=1)
best = np.mean([oracle.plan(*scenario).cost for scenario in zip(*test, strict=True)])


def train_through(model):
    imagined = task(model)
    policy = dpc.train(imagined, seed=SEED, updates=80, batch=128)
    promised, delivered = (
        l2c_course.evaluate(plant, policy, test).cost for plant in (imagined, rig)
    )
    return policy, {
        "promised": promised,
        "delivered": delivered,
        "above MPC (%)": 100 * (delivered / best - 1),
    }


verdicts = {
    name: {"model error": errors[name]} | train_through(model)[1]
    for name, model in models.items()
}
excess = {name: verdict["above MPC (%)"] for name, verdict in verdicts.items()}
assert (
    max(excess["grey box"], excess["neural ODE"]) < 3
    and excess["grey box"] < excess["linear"]
)
assert 5 < excess["data sheet"] < 25
print(f"MPC with the true equations: {best:.4f}")
pd.DataFrame(verdicts).T.round(4)

# %% [markdown]
# Through either nonlinear model, DPC comes within 3% of a controller that knows the truth (*observed*). Feedback is forgiving: even the data sheet's
# policy loses less than 25%, since it sees each step's error and corrects it. Where the physics is known, three constants do the work of a network. The network earns its place
# where it is not.
#
# ## Breaking it: a policy that exploits its model
#
# Most logs come from normal operation, not from experiments. Suppose that the operator has a habit, and always opens the valve along with the pump. The log is as
# long as before, and no noisier. We fit four neural ODEs to it, which differ only in their first weights, and train a policy through each.

# %%
pump = rng.uniform(0.3, 0.8, 100)
habit = record(np.stack([pump, pump - 0.2], 1), "habit.csv")
habit_fitting, habit_held_out = windows(habit)
networks = [
    identify(BlackBox(habit, 32, seed=4 * SEED + n), DT, *habit_fitting)
    for n in range(4)
]
policies, outcomes = zip(*map(train_through, networks), strict=True)
habit_table = pd.DataFrame(outcomes).rename_axis("network")
habit_table.insert(
    0,
    "model error",
    [prediction_error(n, DT, *habit_held_out).mean().item() for n in networks],
)
assert (
    habit_table["model error"].max() < 2.5 * NOISE
    and habit_table["above MPC (%)"].max() > 100
)
habit_table.round(4)

# %% [markdown]
# All four pass validation with an error near the noise, and nothing in that column warns us. Yet what a policy delivers now has little to do with what it promised, and the worst
# costs over twice as much as MPC. Let us see what went wrong with that one.

# %%
worst = habit_table["delivered"].idxmax()
naive, naive_policy, naive_verdict = networks[worst], policies[worst], outcomes[worst]


def try_out(policy, runs=30):
    """Measured runs of a policy on the rig, in the form of windows."""
    run = l2c_course.rollout(rig, policy, *rig.sample(runs, rng))
    return tuple(
        values[:, :15].unfold(1, 9, 1).mT.flatten(0, 1)
        for values in (run.u, measured(run.x))
    )


own_runs = try_out(naive_policy)
on_log, on_policy = (
    prediction_error(naive, DT, *data).mean() for data in (habit_held_out, own_runs)
)
print(
    f"model error: {on_log:.4f} on the held-out log, {on_policy:.4f} under its own policy"
)
assert on_policy > 5 * on_log and naive_verdict["delivered"] > naive_verdict["promised"]

# %%
grid = torch.cartesian_prod(*[torch.linspace(0, 1, 41)] * 2)
half_full = torch.full_like(grid, 0.5)
miss = (task(naive).step(half_full, grid, None) - rig.step(half_full, grid, None)).norm(
    dim=1
)
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4))
shading = left.contourf(
    *grid.T.view(2, 41, 41), miss.view(41, 41), cmap="Greys", alpha=0.7
)
fig.colorbar(shading, label="error of one step, tanks half full")
left.plot(*habit.u.T, ".", color=plotting.ORANGE, label="in the log")
left.plot(
    *own_runs[0].flatten(0, 1).T,
    ".",
    ms=3,
    color=COLOURS["DPC"],
    label="chosen by the policy",
)
left.set(xlabel="pump $p$", ylabel="valve $v$")
left.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
plants = {"promised": task(naive), "delivered": rig}
for (name, plant), style in zip(plants.items(), ["--", "-"], strict=True):
    run = l2c_course.rollout(plant, naive_policy, *test)
    right.plot(
        (run.x - run.xi).norm(dim=-1).mean(0), style, color=COLOURS["DPC"], label=name
    )
right.set(xlabel="step $k$", ylabel="mean tracking error", ylim=0)
right.legend()
plt.show()

# %% [markdown]
# In its model the policy closes in on the reference, and on the rig it does far worse (right). The left panel shows why. The log's
# inputs lie on a line, so the data cannot say what the pump does and what the valve does, and off that line the network has made something up.
# The held-out data lie on the same line, and cannot object.
#
# Training is a search for whatever lowers the cost *in the model*, and it cannot tell a real effect from an invented one. It leaves the line at once, and under the policy's inputs the
# model's error is over five times that on the log. **A model must be right where its policy goes, and validation only tests where the log has been.**
#
# There are three ways out. Excite the plant properly, as our first log did. Assume more: the grey box knows what a valve does. Or let the policy show where the
# model is wrong: run it, add those runs to the data, and fit again. That is DAgger (lesson 06) for models, as Ross and Bagnell proposed.

# %%
repairs = {
    "neural ODE": naive_verdict,
    "grey box": train_through(identify(GreyBox(), DT, *habit_fitting))[1],
}
data, model, new_runs = habit_fitting, copy.deepcopy(naive), own_runs
for attempt in (1, 2):
    data = tuple(map(torch.cat, zip(data, new_runs, strict=True)))
    policy, repairs[f"neural ODE, refit {attempt}"] = train_through(
        identify(model, DT, *data)
    )
    new_runs = try_out(policy)
assert (
    repairs["grey box"]["above MPC (%)"] < 3
    and repairs["neural ODE, refit 2"]["above MPC (%)"] < 10
)
pd.DataFrame(repairs).T.round(3)

# %% [markdown]
# On the same poor log the grey box is within 3% of MPC, and two refits bring the neural ODE within 10% (*observed*). But the refits meant running a bad policy on the real plant.
# Where that is unsafe, keep the policy near the data, by charging it for the disagreement of several models (exercise 08.2).
#
# ## The plant drifts
#
# Now the rig ages while it runs. Over 600 steps the pump weakens, the upper outlet clogs, and the lower one wears wide. The reference changes every 60 steps, and the
# controllers get the noisy measurements. We need stationary policies, and train three on the grey box, with $c$ beside the reference $r$ in the scenario, $\xi = (r, c)$.
#
# | policy | trained on | sees |
# |---|---|---|
# | frozen | the fitted $c$ | $x, r$ |
# | robust | a range of $c$ (*domain randomisation*) | $x, r$ |
# | informed | the same range | $x, r, c$ |

# %%
WORN, RANGE = [0.055, 0.018, 0.062], [(0.045, 0.08), (0.012, 0.045), (0.04, 0.07)]
known = task(models["grey box"])


def train_on(ranges, sees_c):
    family = dataclasses.replace(
        known,
        dynamics=maths.rk4(lambda x, u, xi: flows(x, u, xi[..., 1:]), DT),
        distribution=l2c_course.uniform(x0=[(0.2, 0.8)] * 2, xi=[(0.3, 0.7), *ranges]),
        observe=lambda x, xi: maths.concat(x, xi if sees_c else xi[..., :1]),
    )
    return dpc.train(family, seed=SEED, stationary=True, updates=120, batch=128)


frozen = train_on([(c, c) for c in fitted.tolist()], sees_c=False)
robust, informed = train_on(RANGE, sees_c=False), train_on(RANGE, sees_c=True)

# %% [markdown]
# ### Estimating as we go
#
# The informed policy needs $c$, which no sensor gives. But the rate is linear in $c$, so each step yields two equations
# $y_{k+1} - y_k \approx \Phi_k c$, where column $i$ of $\Phi_k$ is the change that $c = e_i$ would cause at the mean of the two measurements. Least squares, with each older step weighted
# down by a *forgetting factor* $\gamma$, needs only two running sums:
#
# $$
# S \leftarrow \gamma S + \Phi_k^\top \Phi_k, \qquad b \leftarrow \gamma b + \Phi_k^\top (y_{k+1} - y_k), \qquad
# \hat c = (S + \delta I)^{-1} (b + \delta\, c_\text{fitted}).
# $$
#
# Its memory is about $1/(1 - \gamma)$ steps. At a steady level the equations repeat, and fix only the *ratios* of the constants, so $S$ fades in one direction. The small $\delta$ keeps the estimate
# from running away there.


# %%
class Estimator:
    def __init__(self, c, forgetting=0.97, delta=0.05):
        self.c = self.prior = np.asarray(c, dtype=float)
        self.S, self.b, self.forgetting, self.delta = (
            np.zeros((3, 3)),
            np.zeros(3),
            forgetting,
            delta,
        )

    def update(self, Phi, change):
        self.S = self.forgetting * self.S + Phi.T @ Phi
        self.b = self.forgetting * self.b + Phi.T @ change
        self.c = np.linalg.solve(
            self.S + self.delta * np.eye(3), self.b + self.delta * self.prior
        )
        return self.c


def equations(y, u, y_next):
    return DT * flows((y + y_next) / 2, u, torch.eye(3)).T.numpy(), (y_next - y).numpy()


# %% [markdown]
# There are two ways to use $\hat c$. We can hand it to the informed policy: all learning was done in advance, and adapting costs a 3 × 3 solve. Or we can **retrain** the frozen policy as it
# runs, with a few DPC updates on the latest model. That needs no range in advance, but puts an optimiser in the loop.
#
# The baseline is a century old. An **integrator** sums the error, and shifts the measurement that the frozen policy sees until the error is gone. It needs no model of the drift.


# %%
def retrained(policy, every=20, updates=4):
    policy = copy.deepcopy(policy)
    optimiser, scenario_rng = (
        torch.optim.Adam(policy.parameters(), lr=0.002),
        np.random.default_rng([SEED, 1]),
    )

    def law(y, xi, k):
        for _ in range(updates if k % every == every - 1 else 0):
            x0, r = known.sample(64, scenario_rng)
            run = l2c_course.rollout(
                policy.problem, policy.act, x0, torch.cat([r, xi[1:].expand(64, -1)], 1)
            )
            optimiser.zero_grad()
            known.cost(run).mean().backward()
            optimiser.step()
        return policy(y, xi)

    return law


def with_integrator(policy, gain=0.1):
    shift = torch.zeros(2)

    def law(y, xi, k):
        shift.add_(
            gain * (y - xi[0]) * ((y - xi[0]).abs() < 0.05)
        )  # A large error would wind it up.
        return policy(y + shift, xi)

    return law


# %%
references = torch.tensor([0.4, 0.6, 0.45, 0.3, 0.5] * 2).repeat_interleave(60)
true_c = torch.tensor(np.linspace(RIG, WORN, 600)).float()
sensor_noise = measured(torch.zeros(601, 2))  # the same for every controller
ageing = maths.rk4(lambda x, u, c: flows(x, u, c, bend=0.3), DT)


def operate(law):
    """The true errors (time, tank), and the equations that each step gave."""
    x, estimator, misses, evidence = torch.full((2,), 0.4), Estimator(fitted), [], []
    for k, r in enumerate(references):
        y = x + sensor_noise[k]
        u = law(y, torch.tensor([r, *estimator.c]).float(), k)
        x = ageing(x, u, true_c[k])
        evidence.append(equations(y, u, x + sensor_noise[k + 1]))
        estimator.update(*evidence[-1])
        misses.append(x - r)
    return torch.stack(misses), evidence


laws = {"frozen": frozen, "robust": robust, "informed": informed}
laws |= {"retrained": retrained(frozen), "frozen + integrator": with_integrator(frozen)}
operations = {name: operate(law) for name, law in progress_bar(laws.items())}

# %%
# The offset is the mean error over the last 30 steps at each reference.
offsets = {
    name: misses.view(10, 60, 2)[:, 30:].mean(1).norm(dim=1)
    for name, (misses, _) in operations.items()
}
fig, ax = plt.subplots()
colours = [
    plotting.GREY,
    plotting.ORANGE,
    COLOURS["DPC"],
    COLOURS["DPC variant"],
    plotting.GREEN,
]
for (name, offset), colour in zip(offsets.items(), colours, strict=True):
    ax.plot(range(60, 601, 60), offset, "o-", ms=3, color=colour, label=name)
ax.set(xlabel="step $k$", ylabel="offset from the reference", ylim=0)
ax.legend()
plt.show()

late = {name: offset[5:].mean().item() for name, offset in offsets.items()}
print(
    "mean offset in the second half:",
    {name: round(value, 4) for name, value in late.items()},
)
assert late["informed"] < late["robust"] < late["frozen"]
assert (
    max(late["informed"], late["retrained"], late["frozen + integrator"])
    < late["frozen"] / 2
)
assert late["frozen + integrator"] < 1.2 * min(late["informed"], late["retrained"])

# %% [markdown]
# The *offset* is the error that remains once the levels have settled. The frozen policy's offset grows with the drift. It stays stable, but it needs an error before it will supply the missing flow. The robust policy aims at the middle of its range, so it
# copes better with the worn rig, but without memory it cannot know which rig it has. Both adaptive policies remove over half of the frozen one's offset.
#
# **So does the integrator, at least as well, in three lines.** For slow drift and a constant reference, use it first. Adaptation is worth its complexity when the drift changes
# what a good *transient* is, or when the estimate is wanted for itself, say to schedule a repair. All of this is *observed*, on one run: nothing here proves that a loop which learns stays stable.
#
# The estimator has its own trade-off. Here it is again, on the data of the informed policy's run.


# %%
def draw_estimates(memory=30):
    estimator = Estimator(fitted, forgetting=1 - 1 / memory)
    estimates = np.array(
        [estimator.update(*step) for step in operations["informed"][1]]
    )
    fig, ax = plt.subplots()
    for i, name in enumerate(
        ["pump $c_1$", "upper outlet $c_2$", "lower outlet $c_3$"]
    ):
        ax.plot(estimates[:, i], color=f"C{i}", lw=1, label=name)
        ax.plot(true_c[:, i], ":", color=f"C{i}", label="the rig's" if i == 2 else None)
    ax.set(xlabel="step $k$", ylabel="estimated constant", ylim=(0, 0.13))
    fig.legend(ncols=4, loc="outside upper center")
    plt.show()


draw_estimates()

# %% [markdown]
# The estimates follow the drift, but all three run too high, and jump *together* when the reference changes. A well-controlled plant tells us little about itself: between
# changes, the inputs move only in answer to noise, which biases the common scale. The ratios set the steady inputs, so the policy hardly minds,
# unless an estimate leaves the range on which it was trained, as it may before the first change.
# Shorten the memory, and noise takes over. Lengthen it, and one set of constants must explain rigs of different ages.

# %% tags=["remove-output"]
plotting.explore(draw_estimates, memory=(2, 400, 2))

# %% [markdown]
# ## Your own log
#
# Nothing in `BlackBox`, `windows` or `identify` knows about tanks. As a stand-in for your file, here is an oven's log as a German spreadsheet would save it: a title, semicolons, decimal commas and dates.

# %%
power, temperature = np.repeat(rng.uniform(0, 2000, 30), 10), [20.0]
for watts in power[:-1]:
    temperature.append(
        temperature[-1] + 0.01 * watts - 4e-4 * (temperature[-1] - 20) ** 2
    )
stamps = pd.date_range("2025-03-14 09:00", periods=300, freq="30s", name="Time")
oven = pd.DataFrame(
    {"Power (W)": power, "Oven (°C)": temperature + rng.normal(0, 0.5, 300)}, stamps
).round(1)
text = "Oven trial\n\n" + oven.to_csv(
    sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S", lineterminator="\n"
)
Path(folder.name, "oven.csv").write_text(text, encoding="utf-8")
print(*text.splitlines()[:5], sep="\n")

# %% [markdown]
# **Put your own path and column names in the first two lines.** The table gives each model's held-out error, in the output's own unit.

# %%
path = Path(folder.name, "oven.csv")
columns = {"time": "Time", "inputs": ["Power (W)"], "outputs": ["Oven (°C)"]}

own = read_log(path, **columns)
own_fitting, own_held_out = windows(own)
own_models = {"no change": lambda x, u, xi: 0 * x}
for name, hidden in {"linear": 0, "neural ODE": 32}.items():
    own_models[name] = identify(BlackBox(own, hidden), own.dt, *own_fitting)
pd.DataFrame(
    {n: prediction_error(m, own.dt, *own_held_out) for n, m in own_models.items()},
    own.outputs,
    dtype=float,
).round(3)

# %% [markdown]
# To control your plant, state a `Problem` as `task` does, with `dynamics=maths.rk4(own_models["neural ODE"], own.dt)`. If neither model is much better than "no change", the outputs
# are probably not the whole state, or the input acts with a delay.
#
# A gap or a stray word in a log would bend the model without a sign, so `read_log` repairs nothing. It stops, and says where to look. The manual's page [Reading a log](../book/logs.md) lists what it accepts.

# %%
for rows in [
    "0,1,20\n1,,21\n2,1,22",
    "0,1,20\n1,1,21\n2,off,22",
    "0,1,20\n1,1,21\n2,1,22\n7,1,23",
]:
    Path(folder.name, "faulty.csv").write_text("t,u,y\n" + rows)
    try:
        read_log(Path(folder.name, "faulty.csv"), time="t", inputs="u", outputs="y")
    except ValueError as error:
        print(error)

# %% [markdown]
# ## Part I on one scoreboard
#
# We close Part I by giving all five of its controllers one problem: the unstable reactor of lesson 06, with known equations, over 20 steps. They meet the same scenarios,
# less those from which MPC finds no way to keep the limits. Each is charged for its *offline* time, including that of any labels it learns from.
#
# The differentiable MPC looks only three steps ahead. It learns a terminal cost that makes up for the rest, from the same labels as the approximate MPC. Its layer keeps the input
# bounds, and does not know the state limits.

# %%
reactor = systems.reactor(horizon=20)


def short_mpc(labels):
    root = nn.Linear(
        2, 2, bias=False, dtype=torch.float64
    )  # The terminal cost is |root (x - x_e)|².
    nn.init.eye_(root.weight)
    short = dataclasses.replace(
        reactor.to(torch.float64),
        horizon=3,
        constraints=(),
        terminal_cost=lambda x, xi: root(reactor.error(x, xi)).square().sum(-1),
    )

    def loss():
        rows = torch.randint(len(labels), (128,))
        plans = differentiable_mpc.solve(short, labels.x[rows], iterations=10)
        return (plans.u[:, 0] - labels.u[rows])[plans.converged].square().mean()

    def law(x, xi, k):
        plans = differentiable_mpc.solve(short, x)
        assert plans.converged.all()
        return plans.u[:, 0]

    with training.seeded(SEED):
        training.fit(root, loss, updates=40, learning_rate=0.3)
    return law


# %%
def timed(build, already=0.0):
    began = perf_counter()
    return build(), already + perf_counter() - began


starts = reactor.sample(100, np.random.default_rng([SEED, 1]))
labels, labelling = timed(
    lambda: imitation.label(reactor, *starts, whole_plans=True, starts=1)
)
entrants = {
    "LQR": timed(lambda: lqr.LQR(reactor, REACTOR_STATE, REACTOR_INPUT)),
    "MPC": timed(lambda: mpc.MPC(reactor, starts=1)),
    "approximate MPC": timed(lambda: imitation.clone(reactor, labels, SEED), labelling),
    "differentiable MPC": timed(lambda: short_mpc(labels), labelling),
    "DPC": timed(lambda: dpc.train(reactor, SEED, updates=200, batch=128)),
}
drawn = reactor.sample(60, seed=SEED + 1)
feasible = drawn.select(entrants["MPC"][0].feasible(*drawn))
reports = {
    name: l2c_course.evaluate(reactor, law, feasible)
    for name, (law, _) in progress_bar(entrants.items())
}

# %% [markdown]
# A method *pays back* once the time that it saves on each action, against MPC, has covered its extra offline time:
#
# $$
# n = \frac{T_\text{offline} - T_\text{offline}^\text{MPC}}{t_\text{action}^\text{MPC} - t_\text{action}}.
# $$


# %%
def pay_back(extra_offline, saved_per_action):
    return (
        max(0.0, np.ceil(extra_offline / saved_per_action))
        if saved_per_action > 0
        else np.inf
    )


board = l2c_course.compare(reports).drop(columns="ms per action, batched")
board.insert(
    1,
    "above MPC (%)",
    [round(100 * (r.cost / reports["MPC"].cost - 1), 2) for r in reports.values()],
)
board["offline (s)"] = [round(seconds, 2) for _, seconds in entrants.values()]
board["pays back after (actions)"] = [
    pay_back(
        seconds - entrants["MPC"][1],
        reports["MPC"].seconds_per_action - reports[name].seconds_per_action,
    )
    for name, (_, seconds) in entrants.items()
]
print(f"{len(feasible.x0)} of {len(drawn.x0)} scenarios are feasible")
board.map("{:g}".format).replace("inf", "never").T

# %%
assert (
    board["above MPC (%)"].drop("LQR").between(-0.1, 5).all()
    and board["above MPC (%)"]["LQR"] < 20
)
assert reports["MPC"].violation_share == 0

# %% [markdown]
# On cost, the three learned controllers all come within 5% of MPC (*observed*), so the choice among them rests on other grounds. **The clipped LQR is within 20%, often much closer,
# with no training at all.** Whether that last gap is worth a network depends on the plant, and only running the baseline tells you.
#
# The times differ far more, and depend on your machine. Both networks act much faster than MPC, and repay their training after the number of actions shown. The differentiable MPC still solves a problem at each step, in Python, and one state at
# a time does not suit it. Its merit is what it can learn, not its speed. Read the violations with care, too: a clean record in 40 runs still allows a true rate of 7%, at 95% confidence (*statistical*; lesson 05).
# This is one seed on one plant. [The scoreboard](../book/scoreboard.md) in the manual has the full table, over three seeds.
#
# ### How to choose
#
# | if | then try | and watch for |
# |---|---|---|
# | the plant stays near one operating point | LQR or PID, always first | saturation and state limits, which it ignores |
# | limits are hard, the task changes, and there is time to solve | MPC | failed solves, local optima |
# | a trusted MPC exists, but is too slow | approximate MPC | compounding error; an expert with two answers |
# | there are demonstrations, but the cost or a constant is unknown | differentiable MPC | the time of each action; zero gradients at bounds |
# | the model is differentiable, actions must be quick, and labels are dear or impossible | DPC | scenarios outside the distribution; limits that are only penalised |
# | there is no model, only a log | identify one first, grey if you can | inputs that the log never tried |
#
# ## Exercises
#
# `hint("08.1")` gives a first step, and `solutions/08_learned_models.py` has worked answers.
#
# ### 08.1 Is this log any good?
#
# We could have seen the operator's habit before fitting anything. Write a score that is near 1 if the inputs vary independently, and near 0 if one of them is a linear function of
# the others. It must not depend on their units or offsets. Try it on `log.u` and `habit.u`. What kind of habit would it miss?


# %% tags=["exercise"]
def excitation(u):
    """A number from 0 to 1, for a NumPy array of inputs (samples, nu), none of them constant."""
    raise NotImplementedError


check("08.1", excitation)

# %% [markdown]
# ### 08.2 Know what you do not know
#
# Networks that start from different weights agree where there are data, and invent different things elsewhere. Measure their disagreement at each $(x, u)$, in a way that DPC can differentiate.
# Then add the measure for our four `networks` to the stage cost. Does the policy keep its promise now? What does it give up?


# %% tags=["exercise"]
def disagreement(models, x, u):
    """One number for each row, (batch,). Each model(x, u) gives rates (batch, nx)."""
    raise NotImplementedError


check("08.2", disagreement)

# %% [markdown]
# ### 08.3 Noise on both sides
#
# A plant $x_{k+1} = a x_k + b u_k$ is measured as $y_k = x_k + e_k$, with white noise $e$ of variance $\sigma^2$. The input is white too. Show that regressing $y_{k+1}$ on $(y_k, u_k)$ gives
# $a \operatorname{var}(x) / (\operatorname{var}(x) + \sigma^2)$, however long the log. Then find $a$ and $b$ without that bias. Where does the same fault hide in our `Estimator`?


# %% tags=["exercise"]
def fit_first_order(u, y):
    """The pair (a, b), from NumPy arrays u and y, both (samples,)."""
    raise NotImplementedError


check("08.3", fit_first_order)

# %%
hint("08.1")

# %% [markdown]
# ## Summary
#
# - Fit a model by the error of its simulated runs, and hold out a stretch of time. DPC then trains through it as through any other.
# - From a well-excited log, grey box and neural ODE both give a policy within 3% of MPC on the true plant (*observed*).
# - A policy exploits its model's errors, and validation on the log does not reveal them. Judge on the plant. Better experiments, more physics, or the policy's own runs repair it.
# - Under drift, training over a range hedges, and estimating online adapts. For an offset, an integrator does as well (*observed*).
# - No method of Part I wins everywhere. Start with the simplest, and let a measured gap justify the next.
#
# Part II takes these ideas to plants whose state is a whole field.
#
# ## References
#
# - L. Ljung, *System Identification: Theory for the User*, 2nd edition, Prentice Hall, 1999.
# - R. T. Q. Chen, Y. Rubanova, J. Bettencourt and D. Duvenaud, "Neural ordinary differential equations", NeurIPS 2018, arXiv:1806.07366.
# - S. Ross and J. A. Bagnell, "Agnostic system identification for model-based reinforcement learning", ICML 2012, arXiv:1203.1007.
# - W. Yu, J. Tan, C. K. Liu and G. Turk, "Preparing for the unknown: learning a universal policy with online system identification",
#   RSS 2017, arXiv:1702.02453. The informed policy follows their design.
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026, which names the three families of methods, and online adaptation as an open challenge.
