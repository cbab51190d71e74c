# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 18 · Your own plant, from equations to deployment
#
# So far the plants came with the course. **What does it take to go from equations on your own desk to a controller
# in a file, with evidence that it works?** This lesson is meant to be copied. It takes two new plants all the way:
#
# | | a nonlinear plant with constraints | a linear system with parameters |
# |---|---|---|
# | state it | `Problem` | `rom.LinearQuadraticProblem` |
# | learn | `dpc.train` | `rom.greedy`, `rom.learn` |
# | compare with | MPC | the exact solver |
# | certify | a statistical bound on the chance of success | a proved bound on each answer's error |
# | deploy | an ONNX file | a saved model that needs no torch |
#
# You need lessons 02 and 05 for the first column, and lesson 15 for the second.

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
importlib.import_module("l2c_course.installing").complete("onnx")

# %%
import dataclasses
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import torch

import l2c_course
from l2c_course import (
    Constraint,
    Problem,
    dpc,
    guarantees,
    maths,
    mpc,
    plotting,
    rom,
    threads,
    uniform,
)
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## 1. State the plant
#
# A drying chamber has a heater of power $q$ and a fan that blows in cold, dry air at the rate $a$. Its
# temperature $\vartheta$ and humidity $w$ (kilograms of water in a kilogram of air) follow from two balances:
#
# $$
# C \dot\vartheta = q - 40\,(\vartheta - 290) - 1000\,a\,(\vartheta - 285) - 2.4 \cdot 10^6\, e, \qquad
# 2\,\dot w = e - a\,(w - 0.0004),
# $$
#
# where $e = 2 \cdot 10^{-5} \exp((\vartheta - 300)/18)$ is the evaporation from the load, and $C = 2 \cdot 10^4$. All is in SI
# units, and the values are made up for this lesson. The two loops fight each other: heating raises the humidity, and the
# fan that lowers it cools the chamber. They also share a supply of 3 kW: $q + 15{,}000\,a \le 3000$.
#
# Temperatures are near 300 and humidities near 0.001. **Do not rescale them.** The package takes its scales from the
# ranges that you state. Your job is only the cost: divide each error by the size of error that you would mind,
# here 5 K and 0.0002. Write with `maths`, and index components on the last axis, as in `x[..., 0]`.


# %%
def rate(x, u, xi, heater_efficiency=1.0):
    (kelvin, humidity), (watts, air) = maths.split(x), maths.split(u)
    evaporation = 2e-5 * maths.exp((kelvin - 300) / 18)
    losses = 40 * (kelvin - 290) + 1000 * air * (kelvin - 285) + 2.4e6 * evaporation
    return maths.stack(
        (heater_efficiency * watts - losses) / 2e4,
        (evaporation - air * (humidity - 4e-4)) / 2,
    )


def miss(x, xi):
    return ((x[..., 0] - xi[..., 0]) / 5) ** 2 + ((x[..., 1] - xi[..., 1]) / 2e-4) ** 2


dryer = Problem(
    dynamics=maths.rk4(rate, dt=20.0),
    stage_cost=lambda x, u, xi: miss(x, xi) + 0.1 * (u[..., 0] / 3000) ** 2,
    terminal_cost=miss,
    constraints=[
        Constraint(
            "supply", lambda x, u, xi: u[..., 0] + 15_000 * u[..., 1] - 3000, on="steps"
        )
    ],
    horizon=20,
    input_bounds=[(0, 3000), (0, 0.08)],  # W, kg/s
    distribution=uniform(
        x0=[(290, 310), (5e-4, 2e-3)], xi=[(298, 306), (9e-4, 1.5e-3)]
    ),
    error=lambda x, xi: x - xi,
)

# %% [markdown]
# `Problem` has already called each function once, and would have named a wrong shape. It cannot know whether the step of 20 s is
# short enough, and a policy will happily exploit the errors of a coarse integrator. So before training, compare one step with
# eight small ones, at the inputs that make the plant fastest.

# %%
x0, xi = dryer.to(torch.float64).sample(200, seed=SEED)
full_power = x0.new_tensor([3000, 0.08]).expand(200, 2)
fine_step = maths.rk4(rate, dt=20.0, substeps=8)(x0, full_power, xi)
step_error = (dryer.dynamics(x0, full_power, xi) - fine_step).abs().amax(
    0
) / torch.tensor([5, 2e-4])
print("error of one step, over the error that we would mind:", step_error.numpy())
assert step_error.max() < 0.03

# %% [markdown]
# ## 2. Train, and compare
#
# We train with the defaults, and set two baselines beside the policy. One is MPC, from the same statement. The other is what
# you could build without this course: invert the two balances so that each error shrinks by a fixed share in each
# step, clip to the bounds, and let the fan go first on the supply. If that is good enough for your plant, stop there.

# %%
policy = dpc.train(dryer, seed=SEED)
print(f"training took {policy.history.seconds:.0f} s")


def inversion(x, xi, k):
    wanted = 0.8 * (xi - x) / 20  # the rates that remove most of each error in one step
    idle = rate(x, torch.zeros_like(x), xi)
    air = (2 * (idle[:, 1] - wanted[:, 1]) / (x[:, 1] - 4e-4)).clamp(0, 0.08)
    watts = 2e4 * (wanted[:, 0] - idle[:, 0]) + 1000 * air * (x[:, 0] - 285)
    return torch.stack(
        [torch.minimum(watts.clamp(min=0), 3000 - 15_000 * air), air], dim=-1
    )


# %%
controllers = {"inversion": inversion, "DPC": policy, "MPC": mpc.MPC(dryer, starts=1)}
ONE_WATT = 1.0  # a violation is measured in its constraint's own units
reports = {
    name: l2c_course.evaluate(dryer, law, 50, SEED, tolerance=ONE_WATT)
    for name, law in controllers.items()
}
assert reports["MPC"].cost < reports["DPC"].cost < 1.03 * reports["MPC"].cost
l2c_course.compare(reports)


# %%
def draw(runs):
    fig, axes = plt.subplots(1, 3, figsize=(9, 2.8))
    for (label, colour, style), run in runs.items():
        minutes = np.arange(run.x.shape[1]) / 3
        axes[0].plot(minutes, run.x[0, :, 0], style, color=colour, label=label)
        axes[1].plot(minutes, 1e3 * run.x[0, :, 1], style, color=colour)
        axes[2].step(
            minutes[:-1],
            run.u[0] @ torch.tensor([1e-3, 15]),
            style,
            color=colour,
            where="post",
        )
    names = ["temperature (K)", "humidity (g/kg)", "heater and fan (kW)"]
    for ax, name, level in zip(
        axes, names, [run.xi[0, 0, 0], 1e3 * run.xi[0, 0, 1], 3], strict=True
    ):
        ax.axhline(
            level, ls=":", color=COLOURS["reference"], label="reference or limit"
        )
        ax.set(xlabel="minutes", ylabel=name)
    fig.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4
    )
    plt.show()


cold_and_damp = [291, 1.9e-3], [305, 1.1e-3]
styles = [
    ("inversion", COLOURS["proportional"], "-"),
    ("DPC", COLOURS["DPC"], "-"),
    ("MPC", COLOURS["MPC"], "--"),
]
draw(
    {
        style: l2c_course.rollout(dryer, controllers[style[0]], *cold_and_damp)
        for style in styles
    }
)

# %% [markdown]
# The policy is within 3% of MPC's cost (*observed*), with no setting chosen for this plant. From a cold, damp start, all three
# run the supply at or just under its limit, and differ only in how they share it. Be honest about the table: the
# inversion is close behind, because this plant has one input for each state. The case for DPC grows with the number of
# states that no input reaches directly.
#
# ## 3. Certify
#
# Decide what success means *before* looking: the supply is never exceeded by more than a watt, and the run ends within
# 1 K and 0.1 g/kg of the reference. Then count successes on fresh scenarios, once. `certify` checks the constraint itself, and takes our
# test of the run's end as `stable`.


# %%
def arrives(run):
    return ((run.x[:, -1] - run.xi[:, -1]).abs() < torch.tensor([1, 1e-4])).all(dim=1)


certificate = guarantees.certify(
    dryer, policy, scenarios=10_000, seed=SEED, stable=arrives, tolerance=ONE_WATT
)
assert certificate.bound > 0.97
certificate

# %% [markdown]
# This is a *statistical* statement, with confidence 99%: at least 97% of scenarios succeed, for this policy, on this model, under this
# distribution. It promises nothing for any one run. If no run may ever exceed the supply, add lesson 05's safety filter.
#
# ## 4. Save and reload
#
# The file holds numbers and settings, and no code, so opening one from a stranger runs nothing. For the same reason it cannot hold
# your equations. You pass the problem back in, and `load` checks that it answers as the original did. The manual's page
# [Saving and exporting](../book/saving.md) has the details.

# %%
workspace = TemporaryDirectory()  # use a folder of your own to keep the files
folder = Path(workspace.name)
l2c_course.save(policy, folder / "dryer.npz")
reloaded = l2c_course.load(folder / "dryer.npz", problem=dryer)
assert torch.equal(reloaded(x0, xi, 3), policy(x0, xi, 3))

try:
    l2c_course.load(
        folder / "dryer.npz",
        problem=dataclasses.replace(dryer, dynamics=maths.rk4(rate, dt=10.0)),
    )
except ValueError as error:
    print("Refused:", str(error).replace(workspace.name, "…"))

# %% [markdown]
# ## 5. Deploy without torch
#
# `export` writes the policy as an ONNX graph, with its scaling and its input bounds inside: it takes kelvin, and returns watts.
# The program below is all that the chamber's computer needs. It reads one measurement from each line, and answers with an input.

# %%
l2c_course.export(policy, folder / "dryer.onnx")
PROGRAM = """
import json, os, sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the runtime reports its use to its maker
import numpy as np, onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
assert "torch" not in sys.modules
for line in sys.stdin:
    x, xi, k = json.loads(line)
    (u,) = session.run(None, {"x": np.float32([x]), "xi": np.float32([xi]), "k": np.int64([k])})
    print(u.tolist(), flush=True)
"""
print(f"the file has {(folder / 'dryer.onnx').stat().st_size / 1000:.0f} kB")

# %% [markdown]
# We start it as a process of its own, and let this notebook play the chamber.

# %%
command = [sys.executable, "-c", PROGRAM, folder / "dryer.onnx"]
with subprocess.Popen(
    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
) as device:

    def deployed(x, xi, k):
        print(
            json.dumps([x[0].tolist(), xi[0].tolist(), k]),
            file=device.stdin,
            flush=True,
        )
        return json.loads(device.stdout.readline())

    remote_run = l2c_course.rollout(dryer, deployed, *cold_and_damp)

local_run = l2c_course.rollout(dryer, policy, *cold_and_damp)
difference = ((remote_run.u - local_run.u).abs() / torch.tensor([3000, 0.08])).max()
print(
    f"largest difference between the two closed loops: {difference:.1e} of an input's range"
)
assert difference < 1e-3

# %% [markdown]
# ## Breaking it: the chamber is not the model
#
# Everything so far, the certificate included, is about the *model*. Let the real heater age, until it delivers 60% of the power that it draws.


# %%
def aged(efficiency):
    return dataclasses.replace(
        dryer, dynamics=maths.rk4(lambda *given: rate(*given, efficiency), dt=20.0)
    )


def explore_heater(efficiency=0.6):
    worn_run = l2c_course.rollout(aged(efficiency), policy, *cold_and_damp)
    draw(
        {
            ("on the model", COLOURS["DPC"], "-"): local_run,
            ("aged heater", COLOURS["DPC variant"], "-"): worn_run,
        }
    )


explore_heater()
void = guarantees.certify(
    aged(0.6), policy, scenarios=2000, seed=SEED, stable=arrives, tolerance=ONE_WATT
)
print(f"with the aged heater, {void.successes} of {void.runs} runs succeed")
assert void.successes / void.runs < 0.9

# %% [markdown]
# Feedback absorbs part of the error, but the chamber ends too cold, and the share of successes falls well below the
# certified one. The certificate was not wrong; its assumption was. The policy has no integrator, and has never seen a
# weak heater. Lesson 08 has the remedies: train over a range of efficiencies, or estimate it as the plant runs. How much ageing
# does this scenario tolerate before it misses by 1 K?

# %% tags=["remove-output"]
plotting.explore(explore_heater, efficiency=(0.3, 1.2, 0.05))

# %% [markdown]
# ## The same for a linear system
#
# Now a plant for Part III. A strip of material moves at the speed $\mu_1$ past three lamps at the places $p_i$, and loses heat at the rate $\mu_2$:
#
# $$
# z_t = 0.02\, z_{yy} - \mu_1 z_y - \mu_2 z + \sum_{i=1}^{3} u_i(t)\, e^{-((y - p_i)/0.08)^2}, \qquad z(t, 0) = z(t, 1) = 0.
# $$
#
# It starts cold, and should have the profile $\sin^2 \pi y$ at time 1. The transport term makes $A$ non-symmetric, which the solver
# accepts as it is. `weight=h` makes `norm` the $L^2$ norm, so that a tolerance means the same on any grid.

# %%
n = 80
h = 1 / (n + 1)
y = h * np.arange(1, n + 1)
second = (np.eye(n, k=1) - 2 * np.eye(n) + np.eye(n, k=-1)) / h**2
first = (np.eye(n, k=1) - np.eye(n, k=-1)) / (2 * h)

strip = rom.LinearQuadraticProblem(
    A=lambda mu: 0.02 * second - mu[0] * first - mu[1] * np.eye(n),
    B=np.exp(-(((y[:, None] - [0.2, 0.45, 0.7]) / 0.08) ** 2)),
    initial=np.zeros(n),
    target=np.sin(np.pi * y) ** 2,
    M=1.0,
    R=0.01,
    T=1.0,
    bounds=[(0.1, 0.5), (0.5, 2.0)],
    weight=h,
)

# %% [markdown]
# Reduce, learn, save and reload. Then test on parameters that training has not seen, some of them *outside* its box, which
# in the first half of this lesson would have voided the certificate.

# %%
reduced = rom.greedy(strip, strip.grid(7), tolerance=1e-5)
assert reduced.converged
l2c_course.save(rom.learn(reduced, "gpr", seed=SEED), folder / "strip.npz")
model = l2c_course.load(folder / "strip.npz", problem=strip)

speeds = np.linspace(0.11, 0.9, 25)
answers = [model.solve([speed, 1.1]) for speed in speeds]
errors = [
    strip.norm(a.adjoint - strip.solve([s, 1.1]).adjoint)
    for a, s in zip(answers, speeds, strict=True)
]
safe = [model.solve([speed, 1.1], tolerance=1e-4) for speed in speeds]
print(
    reduced,
    "\nwith a tolerance, the answers came from:",
    *(answer.source for answer in safe),
)
assert all(
    error <= answer.error_bound for error, answer in zip(errors, answers, strict=True)
)
assert max(answer.error_bound for answer in safe) <= 1e-4 < max(errors)

# %%
fig, ax = plt.subplots()
ax.axvspan(0.1, 0.5, color="0.93", label="training box")
ax.semilogy(
    speeds, errors, "o", color=COLOURS["GPR"], ms=4, label="error of the learned answer"
)
ax.semilogy(
    speeds,
    [answer.error_bound for answer in answers],
    color=COLOURS["GPR"],
    label="its bound",
)
ax.axhline(1e-4, ls=":", color=COLOURS["reference"], label="tolerance")
ax.set(xlabel="speed $\\mu_1$", ylabel="$L^2$ error of the adjoint")
ax.legend(loc="lower right")
plt.show()
workspace.cleanup()

# %% [markdown]
# Outside the box the learned answer's error grows, just as a policy's would. But its bound rises with it: the bound is *proved* for each answer,
# and assumes nothing about where $\mu$ came from. Given a tolerance, the model hands those parameters to a better solver, and says
# which: first the reduced solver (G-ROM) of lesson 15, and then the exact one. There is no ONNX step here, since a reduced model loads and runs on NumPy and SciPy alone. With 80 states it is also
# hardly quicker than the exact solver; lesson 16 shows the sizes at which it pays.
#
# ## Exercises
#
# `hint("18.1")` gives a first step, and `solutions/18_your_own_plant.py` has worked answers.
#
# ### 18.1 One statement for two solvers
#
# Write the rate of a population model with harvesting, $\dot x_1 = x_1 (1 - x_2) - u x_1$ and $\dot x_2 = \tanh(x_1)\, x_2 - \xi x_2$, so that both training and
# MPC can use it.


# %% tags=["exercise"]
def harvest_rate(x, u, xi):
    """The rates (..., 2), for x (..., 2), u (..., 1) and xi (..., 1)."""
    raise NotImplementedError


check("18.1", harvest_rate)

# %% [markdown]
# ### 18.2 How many runs?
#
# A client wants a chance of success of at least `chance`, with confidence $1 - \delta$. If no run fails, what is the least number
# of runs that proves it? Think of how often a policy that is only just too bad would pass your test.


# %% tags=["exercise"]
def runs_needed(chance, delta):
    """The least whole number of runs, all of them successes, that certifies `chance`."""
    raise NotImplementedError


check("18.2", runs_needed)

# %% [markdown]
# ### 18.3 A guard for the chamber's computer
#
# The exported policy answers any measurement, even one from a broken sensor. Wrap it. In each row whose state lies in the box from `low` to `high`,
# use the policy. In all others, use the input `fallback`. Keep to NumPy, and do not show the policy a state outside the box.


# %% tags=["exercise"]
def guarded(policy, x, low, high, fallback):
    """Inputs (batch, nu) for states x (batch, nx). policy(x) takes and returns batches."""
    raise NotImplementedError


check("18.3", guarded)

# %%
hint("18.1")

# %% [markdown]
# ## Projects
#
# Each is a few weeks' work for two people. A report should give the statement, the strongest simple baseline, three seeds, a
# certificate with its assumptions, and one experiment that breaks the result.
#
# | project | the question | builds on |
# |---|---|---|
# | A house with a heat pump | With tomorrow's prices and weather as $\xi$, how much of MPC's saving does a policy keep, and how wrong may the forecast be? | 04, 05 |
# | A gantry crane | Move a load without swing, for a rope of any length. Does the policy need to be told the length? | 02, 08 |
# | Fast charging | Charge a battery model under limits on voltage and temperature. What does a safety filter add to the charging time? | 05, 06 |
# | Your own log | Identify a plant from measured data, and train through the model. How would you notice that the policy exploits its errors? | 08 |
# | A swarm that loses agents | A tenth of the agents fail at random. Does the shared policy degrade gently, and can training help? | 11, 12 |
# | A flexible beam | Build a certified reduced model, with the stiffness as a parameter. How does the basis grow as the damping goes to zero? | 13, 14 |
#
# ## Summary
#
# - State the plant once, in its own units. Choose the cost's scales, the distribution and the time step yourself, and check the step.
# - Compare with MPC, and with the best controller that needs no learning.
# - A policy's certificate is *statistical*, and holds for the model and the distribution. A reduced model's bound is *proved* for each
#   answer, and holds for the model. Neither knows about the real plant.
# - Saved files hold no code. An exported policy needs only an ONNX runtime, and keeps its input bounds.
#
# ## References
#
# - J. Drgoňa, A. Tuor and D. Vrabie, "Learning constrained parametric differentiable predictive control policies
#   with guarantees", *IEEE Transactions on Systems, Man, and Cybernetics: Systems*, 2024.
# - H. Kleikamp, M. Lazar and C. Molinari, "Be greedy and learn: efficient and certified algorithms for parametrized optimal
#   control problems", *ESAIM: M2AN*, 2025.
