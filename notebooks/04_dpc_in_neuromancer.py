# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 04 · DPC in NeuroMANCER
#
# We have written DPC by hand, and know what its gradient is. Much published work on DPC uses NeuroMANCER, a library on top of torch from the method's
# authors. **What does the library add, and how do we know that it solves the problem we meant?**
#
# After this lesson you will be able to
#
# - build a closed loop from `Node` and `System`, write its loss with `variable`, and train it with `Trainer`, as the library's own examples do;
# - show that such a model has the same loss and gradient as plain torch;
# - avoid the traps that give a wrong answer and no error message;
# - let a policy see a changing reference in advance;
# - hand any problem of this course to the library in one call.
#
# You need lesson 02. We use NeuroMANCER 1.5.6. Its import takes a few seconds, and nothing here needs an account, a network or Graphviz.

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
importlib.import_module("l2c_course.installing").complete("neuromancer")

# %%
import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from neuromancer.constraint import variable
from neuromancer.dataset import DictDataset
from neuromancer.dynamics import integrators, ode
from neuromancer.loss import PenaltyLoss
from neuromancer.modules import blocks
from neuromancer.problem import Problem
from neuromancer.system import Node, System, SystemPreview
from torch import nn
from torch.utils.data import DataLoader

import l2c_course
from l2c_course import dpc, handover, maths, mpc, plotting, systems, threads, training
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS

plotting.use_style()
threads.use_one()
SEED = 0
torch.manual_seed(SEED)
tanks = systems.two_tank()  # the course's statement, to check against

# %% [markdown]
# ## One idea: tensors with names
#
# In NeuroMANCER, all data travel in a dictionary. Each part reads some keys and writes others, and parts connect wherever their keys match. The five steps of lesson 02 become these objects:
#
# | step | object | what it does |
# |---|---|---|
# | sample | `DictDataset` | holds scenarios as named tensors |
# | simulate | `Node`, `System` | a function with named inputs and outputs; a loop over time that calls nodes in turn |
# | score | `variable`, `PenaltyLoss` | formulas in those names; their weighted sum |
# | | `Problem` | runs the system, and then the loss |
# | differentiate, step | `Trainer` | the training loop, with validation |
#
# ### Nodes
#
# The library ships the two tanks as a differential equation, and `RK4` turns it into one step. Its constants start as *trainable* weights, because the same class serves to
# identify a plant from data. We set them, and freeze them.


# %%
def plant_node():
    equations = ode.TwoTankParam()
    nn.init.constant_(equations.c1, 0.08)  # the pump
    nn.init.constant_(equations.c2, 0.04)  # the drains
    node = Node(integrators.RK4(equations, h=1.0), ["x", "u"], ["x"], name="plant")
    node.freeze()
    return node


plant_node()({"x": torch.tensor([[0.5, 0.5]]), "u": torch.tensor([[1.0, 0.0]])})

# %% [markdown]
# A dictionary goes in and a dictionary comes out, with tensors of shape (batch, component). For your own plant, subclass `ode.ODESystem` and write its `ode_equations(x, u)`, or give `Node` any function.
#
# The policy is an `MLP_bounds`, a multilayer perceptron (a plain network) that ends in lesson 02's sigmoid. Before it we put a node that scales the features and magnifies the error. The reference `"r"` has one
# column for each tank. (Later it will hold future values too, which is what the slices are for.)


# %%
def features(x, r):
    return torch.cat([2 * x - 1, 5 * (x - r[:, :2]), 4 * r[:, ::2] - 2], dim=-1)


def tank_nodes(preview=0):
    network = blocks.MLP_bounds(
        insize=5 + preview, outsize=2, hsizes=[32, 32], nonlin=nn.GELU, min=0.0, max=1.0
    )
    return [
        Node(features, ["x", "r"], ["features"], name="scaling"),
        Node(network, ["features"], ["u"], name="policy"),
        plant_node(),
    ]


system = System(tank_nodes(), nsteps=30, name="closed_loop")

# %% [markdown]
# ### The system
#
# At step $k$, `System` calls its nodes in the order of the list. It hands each the slice `[:, k]` of its inputs, and *appends* each output to the history under its key. The plant writes
# `"x"`, which the first node reads one step later, and that closes the loop. `system.show()` draws this graph, but it needs Graphviz and writes to the working folder, so we draw it ourselves, from the keys.


# %%
def draw_graph(system):
    _, ax = plt.subplots(figsize=(7, 1.4))
    parts = [
        ("dataset", [], system.input_keys),
        *((n.name, n.input_keys, n.output_keys) for n in system.nodes),
    ]
    for i, (name, _, outputs) in enumerate(parts):
        ax.text(
            i,
            0,
            name,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.6", "fc": "0.92"},
        )
        for j, (_, inputs, _) in enumerate(parts):
            if (
                i != j
                and (keys := sorted(set(outputs) & set(inputs)))
                and (i or j == 1)
            ):
                bend = 0 if j == i + 1 else 0.25
                style = {
                    "arrowstyle": "->",
                    "shrinkA": 30,
                    "shrinkB": 30,
                    "connectionstyle": f"arc3,rad={-bend}",
                }
                ax.annotate("", (j, 0), (i, 0), arrowprops=style)
                ax.text(
                    (i + j) / 2,
                    0.08 if j > i else -0.42,
                    ", ".join(keys),
                    ha="center",
                    color=plotting.BLUE,
                )
    ax.set(xlim=(-0.4, len(parts) - 0.6), ylim=(-0.5, 0.25))
    ax.axis("off")
    plt.show()


draw_graph(system)
print(*system.nodes, sep="\n")

# %% [markdown]
# Outside the nodes, every tensor is (batch, time, component). We supply `"x"` for one time only, and the system grows it. The reference is never written, so we must supply it for all times.


# %%
def as_data(x0, reference):
    """Initial levels (batch, 2), and a reference (batch, 1) or (batch, 31), as the system wants them."""
    return {"x": x0[:, None], "r": reference[..., None].expand(-1, 31, 2)}


sample = tanks.sample(64, seed=SEED)
shapes = {key: tuple(value.shape) for key, value in system(as_data(*sample)).items()}
assert shapes["x"] == (64, 31, 2) and shapes["u"] == (64, 30, 2)
shapes

# %% [markdown]
# ### The loss
#
# `variable("x")` stands for whatever the dictionary will hold under that key. Arithmetic and slices make new variables. A *comparison* makes a constraint, which is a penalty:
#
# | you write | the term is the mean of |
# |---|---|
# | `a <= b` | $\max(0, a - b)$ |
# | `a == b` | $\lvert a - b \rvert$ |
# | `(a == b) ^ 2` | $(a - b)^2$; likewise for an inequality |
# | `a.minimize()` | $a$ |
#
# A factor in front is the term's weight. Here is the cost of lesson 02 in this language.


# %%
def tank_loss():
    x, r = variable("x"), variable("r")
    miss = x[:, -1] - r[:, -1]
    terms = {
        "tracking": 5 * ((x == r) ^ 2),
        "not_empty": 10 * (x >= 0),
        "not_full": 10 * (x <= 1),
        "final_band": 10 * (abs(miss) - 0.01 <= 0),
    }
    for name, term in terms.items():
        term.update_name(name)  # the key of its value in the output
    tracking, *constraints = terms.values()
    return PenaltyLoss(objectives=[tracking], constraints=constraints)


problem = Problem([system], tank_loss())
output = problem(as_data(*sample) | {"name": "test"})
{
    key: round(output[f"test_{key}"].item(), 4)
    for key in ("tracking", "not_full", "final_band", "loss")
}

# %% [markdown]
# A `Problem` puts the name of the batch in front of each key, which is how `Trainer` tells `train_loss` from `dev_loss`. Every term can be read on its own, and adding a
# constraint takes one line. That is what the library buys.
#
# ### Is it the problem that we meant?
#
# Never assume so. The course has its own plant, loop and cost, which share no code with the library's. With the same network, both must give the same loss and the same gradient.


# %%
def as_law(system):
    """The policy inside a system, called as the course calls every controller."""
    scaling, policy, _ = system.nodes
    return lambda x, xi, k: policy(
        scaling({"x": x, "r": xi.repeat_interleave(2, dim=-1)})
    )["u"]


def loss_and_gradient(loss, module):
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    return torch.cat(
        [loss[None], *(part.flatten() for part in torch.autograd.grad(loss, weights))]
    ).detach()


theirs = loss_and_gradient(output["test_loss"], system)
ours = loss_and_gradient(
    tanks.cost(l2c_course.rollout(tanks, as_law(system), *sample)).mean(), system
)
print(
    f"loss {theirs[0]:.6f} against {ours[0]:.6f}; largest difference {(theirs - ours).abs().max():.0e}"
)
assert torch.allclose(theirs, ours, atol=1e-4)

# %% [markdown]
# They agree to single precision. The library is a notation for the computation of lesson 03, and nothing more.
#
# ### Training
#
# `Trainer` passes over a fixed set of scenarios, once in each *epoch*, and keeps the weights that did best on a second set. Four of its settings deserve care.
#
# - Pass the optimiser by keyword. The fourth positional argument is the *test data*.
# - By default it judges the weights on the last validation batch alone. `eval_metric="mean_dev_loss"` uses them all.
# - By default it gives up after about five epochs without progress. We set `patience` to the number of epochs.
# - A loss of NaN raises nothing. Our callback, which is code that `Trainer` calls at set points, stops there. It also lets the learning rate rise and fall.
#
# The library's `Trainer` also takes the stop button for the end of training, and returns as if it had finished. `handover.Trainer` is the same class, but it stops.


# %%
def loader(scenarios, name):
    data = DictDataset(scenarios, name=name)
    return DataLoader(
        data, batch_size=200, shuffle=name == "train", collate_fn=data.collate_fn
    )


def train(problem, draw, epochs=12):
    """Train on 2,000 scenarios from draw(count), and return the trainer."""
    trainer = handover.Trainer(
        problem,
        train_data=loader(draw(2000), "train"),
        dev_data=loader(draw(400), "dev"),
        optimizer=torch.optim.AdamW(problem.parameters(), lr=0.02, betas=(0.9, 0.95)),
        callback=handover.ScheduleAndGuard(),
        eval_metric="mean_dev_loss",
        epochs=epochs,
        patience=epochs,
        epoch_verbose=4,
        clip=1.0,
    )
    trainer.train()  # leaves the best weights in the problem
    return trainer


def constant_references(count):
    return as_data(torch.rand(count, 2), torch.rand(count, 1))


trainer = train(problem, constant_references)

# %% [markdown]
# ## Any course problem, in one call
#
# We typed the tanks a second time in order to learn the library. `to_neuromancer` does it for any statement: it makes the two nodes, turns each constraint into a term, and wraps the course's own policy, which also sees the step $k$. What
# comes back are the library's ordinary objects, so you can go on from there with its other tools.

# %%
handed = handover.to_neuromancer(tanks, seed=SEED)
print(
    *handed.system.nodes,
    *(term.name for term in handed.problem.loss.constraints),
    sep="\n",
)
handed.trainer(epoch_verbose=3).train()

loss = handed.problem(handed.data(*sample))["test_loss"]
assert np.isclose(
    loss.item(), l2c_course.evaluate(tanks, handed.policy, sample).cost, rtol=1e-4
)

# %% [markdown]
# How good are the two policies? As in lesson 02, we ask MPC. The model is exact, so its first plan tells us its cost. We add `dpc.train`, which needs no library.


# %%
def optimal_cost(statement, scenarios):
    expert = mpc.MPC(statement, starts=1)
    first = scenarios.xi if scenarios.xi.ndim == 2 else scenarios.xi[:, 0]
    return np.mean(
        [expert.plan(x0, xi).cost for x0, xi in zip(scenarios.x0, first, strict=True)]
    )


test = tanks.sample(120, seed=SEED + 1)
laws = {
    "NeuroMANCER by hand, no clock": as_law(system),
    "to_neuromancer": handed.policy,
    "dpc.train": dpc.train(tanks, seed=SEED),
}
costs = pd.Series(
    {name: l2c_course.evaluate(tanks, law, test).cost for name, law in laws.items()}
)
costs["MPC"] = optimal_cost(tanks, test)
gaps = 100 * (costs / costs["MPC"] - 1)
assert gaps.iloc[0] > 10 and gaps["to_neuromancer"] < 5 and gaps["dpc.train"] < 5
pd.DataFrame({"mean cost": costs.round(3), "above MPC (%)": gaps.round(1)})

# %% [markdown]
# The policy that we built by hand is over 10% above MPC. It has no clock, like the one in the library's tutorial, and lesson 02 showed what that costs. With the step $k$, the same library comes within 5%, as does
# `dpc.train` (*observed*). What a policy sees matters more than which library trains it.
#
# ## Breaking it: the optimiser rebuilds the plant
#
# Leave out one line, `node.freeze()`, and train again.

# %%
careless = System(tank_nodes(), nsteps=30, name="closed_loop")
careless.nodes[-1].unfreeze()
reported = train(
    Problem([careless], tank_loss()), constant_references, epochs=6
).best_devloss.item()

constants = careless.nodes[-1].callable.block
true_cost = l2c_course.evaluate(tanks, as_law(careless), test).cost
print(
    f"pump {constants.c1.item():.2f} (was 0.08), drains {constants.c2.item():.2f} (was 0.04)"
)
print(
    f"reported loss {reported:.3f}; MPC {costs['MPC']:.3f}; on the true plant {true_cost:.3f}"
)
assert reported < 0.7 * costs["MPC"] and true_cost > costs.iloc[0]

# %%
fig, ax = plt.subplots()
x0, level = torch.tensor([[0.9, 0.9]]), torch.tensor([[0.3]])
with torch.no_grad():
    imagined, real = (
        careless(as_data(x0, level))["x"],
        l2c_course.rollout(tanks, as_law(careless), x0, level).x,
    )
ax.plot(imagined[0, :, 1], "--", color=COLOURS["DPC variant"], label="in its own model")
ax.plot(real[0, :, 1], color=COLOURS["DPC variant"], label="on the true plant")
ax.axhline(0.3, ls=":", color=COLOURS["reference"], label="reference")
ax.set(xlabel="step $k$", ylabel="lower level $x_2$", ylim=(0, 1))
ax.legend()
plt.show()

# %% [markdown]
# The reported loss beats MPC by a wide margin, which should alarm us: nothing beats the optimum. Gradient descent found that the easiest way to track is to fit a bigger pump and wider drains, so its model empties faster than the real tanks ever could. On the true
# plant this policy is worse than the honest one. **Judge a policy on a plant that the optimiser could not touch.**
#
# ## More traps
#
# Each of these runs without complaint, and each assertion shows the fault as it is in version 1.5.6.
#
# **A chained comparison loses a bound.** Python reads `0 < x < 1` as `(0 < x) and (x < 1)`, and `and` returns only one of the two. Write two constraints.
#
# **Torch's functions reorder their arguments.** Plain numbers are moved in front of variables, so `torch.pow(x, 2)` is $2^x$. Write `x**2`, or `variable([x], function)`.


# %%
def value(term, **tensors):
    return term(tensors)[term.output_keys[0]].item()


x, three = variable("x"), torch.full((1, 1, 1), 3.0)
assert value(0 < x < 1, x=three) == 0 and value(x < 1, x=three) == 2
assert torch.pow(x, 2)({"x": three}) == 8 and (x**2)({"x": three}) == 9

# %% [markdown]
# **Penalties are means.** The mean runs over batch, time and components. One violation therefore counts for less as the horizon grows, and a weight that was enough for 10 steps may not be for 100.
#
# **`^` binds loosely.** `(x <= 1) ^ 2 * 5` is `(x <= 1) ^ 10`, for which the library uses neither the square nor the weight. Put the weight first.

# %%
spike = torch.cat([three, torch.zeros(1, 99, 1)], dim=1)
assert np.isclose(value(x <= 1, x=spike[:, :10]), 10 * value(x <= 1, x=spike))
assert (
    value((x <= 1) ^ 2 * 5, x=three) == 2 and value(5 * ((x <= 1) ^ 2), x=three) == 20
)

# %% [markdown]
# **The default network is affine.** Its activation has a shape parameter that starts at the identity, and gets no gradient there. Always pass `nonlin`.

# %%
default, (a, b) = (
    blocks.MLP(insize=2, outsize=1, hsizes=[32, 32]),
    5 * torch.randn(2, 100, 2),
)
assert torch.allclose(default((a + b) / 2), (default(a) + default(b)) / 2, atol=1e-4)
default(a).sum().backward()
assert default.nonlin[0].alpha.grad is None

# %% [markdown]
# **`DiffEqIntegrator` passes no gradient to the input**, so a policy cannot learn through it. Use `RK4`, or another of the fixed-step classes.
#
# **The built-in tanks have no usable gradient when empty**, since $\sqrt{x}$ has an infinite slope at zero. Depending on the version of torch, it is not finite, or is zero although the pump would fill them. The course's own plant stops just short of zero for this reason.


# %%
def input_gradient(step, level, pump):
    u = torch.tensor([[pump, 0.5]], requires_grad=True)
    return torch.autograd.grad(
        step(torch.full((1, 2), level), u).sum(), u, allow_unused=True
    )[0]


equations = ode.TwoTankParam()
assert (
    input_gradient(
        integrators.DiffEqIntegrator(equations, h=1.0, method="rk4"), 0.5, 0.5
    )
    is None
)
when_empty = input_gradient(integrators.RK4(equations), 0.0, 0.0)
assert not when_empty.isfinite().all() or not when_empty.any()
assert (
    input_gradient(lambda x, u: tanks.dynamics(x, u, None), 0.0, 0.0).isfinite().all()
)

# %% [markdown]
# Three more are worth knowing before you open the library's examples. `System` copies its whole history at each step, so its time and memory grow with the *square* of a long horizon. The building models in
# `neuromancer.psl` download data. And `psl.signals` ignores NumPy's seed, so draw your own signals if a run must be repeatable.
#
# ## A reference that changes, and a look ahead
#
# Now the reference jumps once, at a random time. Tanks are slow, so a controller that learns of the jump when it happens is already late. Often the schedule is known, as with a production plan or a weather
# forecast. Then the parameter can hold a *preview*, $\xi_k = (r_k, r_{k+1}, \dots, r_{k+10})$.
#
# `SystemPreview` cuts this window from the signal, for the nodes that we name. Near the end, the window runs past the data, and by default it **wraps round**: the policy would see the first reference coming back.


# %%
def last_window(**options):
    copy = Node(lambda r: r, ["r"], ["seen"], name="copy")
    looking = SystemPreview(
        [copy], {"r": ["copy"]}, preview_length={"r": 2}, nsteps=4, **options
    )
    return looking({"r": torch.arange(4.0).reshape(1, 4, 1)})["seen"][0, -1].tolist()


print(
    "the signal 0, 1, 2, 3 ends with the window",
    last_window(),
    "or",
    last_window(pad_mode="replicate"),
)
assert last_window() == [3, 0, 1] and last_window(pad_mode="replicate") == [3, 3, 3]

# %% [markdown]
# We want the last value held, so we ask for `"replicate"`. We train one policy with no preview and one with 10 steps of it, on the tracking term alone. The tanks start near the first reference.


# %%
def jumping(before, after, when):
    return torch.where(torch.arange(31) < when, before, after)


def jumping_references(count):
    before, after = 0.2 + 0.6 * torch.rand(2, count, 1)
    x0 = before + 0.1 * (torch.rand(count, 2) - 0.5)
    return as_data(x0, jumping(before, after, torch.randint(5, 25, (count, 1))))


followers = {}
for preview in (0, 10):
    followers[preview] = SystemPreview(
        tank_nodes(preview),
        {"r": ["scaling"]},
        {"r": preview},
        pad_mode="replicate",
        nsteps=30,
        name="closed_loop",
    )
    tracking = 5 * ((variable("x") == variable("r")) ^ 2)
    train(
        Problem([followers[preview]], PenaltyLoss([tracking], [])), jumping_references
    )

# %% [markdown]
# The baseline is MPC that knows the *whole* schedule, which no policy should beat. In the course's statement, its parameter holds all references to come, and `forecast` shifts them along by a step.


# %%
def whole_schedules(count, rng):
    with training.seeded(int(rng.integers(2**31))):
        data = jumping_references(count)
    return data["x"][:, 0], data["r"][..., 0]


informed = dataclasses.replace(
    tanks,
    stage_cost=lambda x, u, xi: tanks.stage_cost(x, u, xi[..., :1]),
    terminal_cost=lambda x, xi: tanks.terminal_cost(x, xi[..., :1]),
    constraints=(),
    error=None,
    distribution=whole_schedules,
    forecast=lambda xi: maths.concat(xi[..., 1:], xi[..., -1:]),
)
schedules = informed.sample(120, seed=SEED)
data = as_data(*schedules)
with torch.no_grad():
    scores = {
        preview: value(tracking, **follower(data))
        for preview, follower in followers.items()
    }
best = optimal_cost(informed, schedules)
print(
    f"cost with no preview {scores[0]:.4f}, with preview {scores[10]:.4f}; informed MPC {best:.4f}"
)
assert best < scores[10] < 1.2 * best and scores[10] < 0.8 * scores[0]

# %%
planner = mpc.MPC(informed, starts=1)


@torch.no_grad()
def draw_jump(before=0.3, after=0.7, when=15):
    x0, reference = torch.full((1, 2), before), jumping(before, after, when)[None]
    runs = [follower(as_data(x0, reference))["x"][0] for follower in followers.values()]
    runs.append(planner.plan(x0, reference).x)
    styles = [
        ("no preview", "DPC variant", "-"),
        ("preview", "DPC", "-"),
        ("informed MPC", "MPC", "--"),
    ]
    fig, axes = plt.subplots(1, 2, sharey=True)
    for tank, ax in enumerate(axes):
        for run, (label, colour, style) in zip(runs, styles, strict=True):
            ax.plot(run[:, tank], style, color=COLOURS[colour], label=label)
        ax.plot(
            reference[0],
            ":",
            color=COLOURS["reference"],
            drawstyle="steps-post",
            label="reference",
        )
        ax.set(
            xlabel="step $k$",
            ylabel=["upper level $x_1$", "lower level $x_2$"][tank],
            ylim=(0, 1),
        )
    fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    plt.show()


draw_jump()

# %% [markdown]
# With a preview, the policy starts to fill *before* the jump, and spreads the unavoidable error over both sides of it, as MPC does. Nobody told it to: the gradient of the later cost reached the earlier inputs. The
# preview cuts the cost by over a fifth, and comes within 20% of the informed MPC (*observed*).
#
# Try a large jump downwards. The tanks can only drain, so are 10 steps of warning enough? And what does the policy without a preview do *before* the jump, when the first reference is very low or very high? Why is that sensible?

# %% tags=["remove-output"]
plotting.explore(
    draw_jump, before=(0.2, 0.8, 0.05), after=(0.2, 0.8, 0.05), when=(5, 24)
)

# %% [markdown]
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("04.1")` gives a first step, and `solutions/04_dpc_in_neuromancer.py` has worked answers.
#
# ### 04.1 A band
#
# Keep the variable `x` between the numbers `low` and `high`. The terms must add up to the mean distance outside that band.


# %% tags=["exercise"]
def band(x, low, high):
    """A list of NeuroMANCER constraints."""
    raise NotImplementedError


check("04.1", band)

# %% [markdown]
# ### 04.2 A price on moves
#
# Charge `weight` times the *sum*, over time and inputs, of $(u_{k+1} - u_k)^2$, averaged over the batch. The variable `u` is (batch, `steps`, `nu`). Afterwards, add your term to `tank_loss`, and look at the pump.


# %% tags=["exercise"]
def move_cost(u, weight, steps, nu):
    """One NeuroMANCER constraint or objective."""
    raise NotImplementedError


check("04.2", move_cost)

# %% [markdown]
# ### 04.3 A policy with a memory
#
# Integral action removes a steady error. Give the loop a second state `"z"`, with $z_{k+1} = z_k + r_k - x_k$, and let $u_k$ = `policy(x, z)` and $x_{k+1}$ = `plant(x, u)`. The data hold `"x"` and `"z"` for the first time, and `"r"` for all times.


# %% tags=["exercise"]
def with_integrator(policy, plant, nsteps):
    """A System that writes "x", "z" and "u"."""
    raise NotImplementedError


check("04.3", with_integrator)

# %% [markdown]
# ### 04.4 A forecast of the weather
#
# A disturbance `"d"` acts on the plant, as `plant(x, u, d)`. The plant feels only its present value. The policy, `policy(x, window)`, sees that value and the next `ahead` ones. Beyond the end of the data, assume that there is no disturbance.


# %% tags=["exercise"]
def with_forecast(policy, plant, ahead, nsteps):
    """A system that reads "x" and "d", and writes "x" and "u"."""
    raise NotImplementedError


check("04.4", with_forecast)

# %%
hint("04.1")

# %% [markdown]
# ## Summary
#
# - NeuroMANCER passes named tensors between nodes. `System` closes the loop, comparisons of variables make penalties, and `Trainer` minimises their sum.
# - Its loss and gradient are those of plain torch (*observed*, to rounding). Check that whenever you restate a problem.
# - Freeze the plant, pass `nonlin`, write each bound on its own, and remember that penalties are means.
# - A preview is one more parameter. It lets a policy act before a change, and here it cuts the cost by over a fifth (*observed*).
# - `handover.to_neuromancer` turns a course problem into the library's objects.
#
# All our limits on states have been penalties so far. Lesson 05 asks what can be guaranteed.
#
# ## References
#
# - J. Drgoňa, A. Tuor, J. Koch, M. Shapiro, B. Jacob and D. Vrabie, "NeuroMANCER: Neural Modules with Adaptive Nonlinear Constraints and Efficient Regularizations",
#   [github.com/pnnl/neuromancer](https://github.com/pnnl/neuromancer), 2023. Its folder `examples/control` is the place to go next.
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026. The plant and its cost come from that tutorial's example.
