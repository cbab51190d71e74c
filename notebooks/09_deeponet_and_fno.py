# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 09 · DeepONet and FNO
#
# So far a state was a handful of numbers. The state of a heated rod or a flowing gas is a *function*. We can
# sample it on a grid and hand the samples to a network, but the grid is our choice and no part of the physics.
# **Can a network learn the map between the functions themselves, and so work on a grid that it has never seen?**
#
# Such a network is called a neural operator. After this lesson you will be able to
#
# - say what an operator is, and measure its error in a way that does not depend on the grid;
# - derive the DeepONet and the Fourier neural operator (FNO), and train both in seconds;
# - explain why an FNO carries over to other grids, and a convolutional network does not;
# - name a task that each architecture provably cannot do, and say when a plain solver is the better tool.
#
# You need Fourier series, the singular value decomposition, and the training loop of lesson 02. There is no
# control in this lesson. Lesson 10 uses an operator as the model of a plant, and lesson 11 as the policy.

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
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.signal import resample
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from torch import nn

from l2c_course import operators, plotting, threads
from l2c_course.exercises import check, hint
from l2c_course.operators import FNO, DeepONet, relative_error
from l2c_course.plotting import COLOURS
from l2c_course.systems.fields import Ring, linear_map

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## Maps between functions
#
# A network maps $\mathbb R^n$ to $\mathbb R^m$. An *operator* $\mathcal G$ maps a function to a function. Our
# operators come from two equations for a field $z(t, y)$ on a ring of length 1:
#
# $$
# \text{heat:} \quad z_t = \nu z_{yy}, \qquad\qquad \text{Burgers:} \quad z_t + z z_y = \nu z_{yy}.
# $$
#
# Subscripts are partial derivatives. Each equation takes an initial field $a$ to the field at a later time, $\mathcal G(a) = z(T, \cdot)$. We set $\nu = 0.01$ and
# $T = 0.5$. Heat only smooths. In Burgers' equation the field also carries itself along at speed $z$, so crests
# catch up with troughs, and a steep front forms: a *shock*, which $\nu$ rounds off.
#
# To learn $\mathcal G$ we need examples. The inputs are Gaussian random fields with mean zero, whose wiggles have
# a typical length of 0.15. The outputs come from the course's solver, which lesson 10 opens up.


# %%
def random_fields(count, seed, size=0.5, length_scale=0.15, points=128):
    fields = Ring(points).random_fields(
        count, np.random.default_rng(seed), length_scale
    )
    return size * torch.tensor(fields, dtype=torch.float32)


def burgers(z, viscosity=0.01, steps=100, time=0.5):
    ring = Ring(z.shape[-1])
    slope = linear_map(ring.slope)
    step = ring.solver(viscosity, time / steps, reaction=lambda z: -slope(z * z / 2))
    for _ in range(steps):
        z = step(z, 0)
    return z


def heat(z):
    return Ring(z.shape[-1]).solver(0.01, 0.5)(z, 0 * z)


# %%
film, ring = [random_fields(1, seed=100, size=0.7)], Ring(128)
for _ in range(20):
    film.append(burgers(film[-1], steps=10, time=0.025))

fig, ax = plt.subplots(figsize=(5.5, 2.8))
ax.plot(ring.y, film[0][0], ":", color=plotting.GREY, label="input $a$")
(wave,) = ax.plot(
    ring.y, film[0][0], color=COLOURS["exact"], label="Burgers' $z(t, y)$"
)
ax.set(xlabel="position $y$", ylabel="field", title=" ")
ax.legend()


def draw_frame(frame):
    wave.set_ydata(film[frame][0])
    ax.set_title(f"t = {0.025 * frame:.3f}")


plotting.animate(fig, draw_frame, range(21))

# %% [markdown]
# The operator jumps from the first frame to the last. We solve on 128 points, and treat the result as a function:
# `on_grid` sums its Fourier series at any other set of evenly spaced points. Training sees 1,000 examples on
# 64 points. Another 200 are held out.
#
# The error of a prediction $\hat z$ is measured in the norm of functions, and relative to the answer's size:
#
# $$
# \frac{\lVert \hat z - z \rVert}{\lVert z \rVert}, \qquad
# \lVert z \rVert^2 = \int_0^1 z(y)^2 \, dy \approx \frac1n \sum_{i=1}^n z(y_i)^2 .
# $$
#
# Unlike a plain sum of squares, this settles to a limit as the grid is refined. Its mean over a batch is also
# the training loss. A network can be no better than its data, so we first check the solver against a finer run.


# %%
def on_grid(z, points):
    return torch.tensor(resample(z.numpy(), 8 * points, axis=-1)[:, ::8])


def examples(solve, inputs, points=64):
    return on_grid(inputs, points), on_grid(solve(inputs), points)


def error(model, inputs, outputs):
    with torch.no_grad():
        return relative_error(model(inputs), outputs).mean().item()


seen, unseen = random_fields(1000, [SEED, 0]), random_fields(200, [SEED, 1])
train, test = examples(burgers, seen), examples(burgers, unseen)
solver_error = error(
    lambda a: burgers(a, steps=400)[:, ::4], on_grid(unseen[:50], 256), test[1][:50]
)
print(f"error of the data: {solver_error:.4%}")
assert solver_error < 2e-4

# %% [markdown]
# ## DeepONet: learn a basis, and the coefficients in it
#
# A classical solver writes its answer as a sum of fixed basis functions, such as sines, with coefficients that depend
# on the input. The DeepONet keeps this form, and learns both factors:
#
# $$
# \mathcal G_\theta(a)(y) = \sum_{j=1}^{p} \underbrace{b_j\big(a(y_1), \dots, a(y_n)\big)}_{\text{branch}}
# \; \underbrace{\tau_j(y)}_{\text{trunk}} .
# $$
#
# The *branch* network reads the input at $n$ fixed sensors. The *trunk* network reads a position, and nothing else. We take $p = 32$ terms.
# Chen and Chen proved that such sums come arbitrarily close to any continuous operator on a compact set of inputs, given
# enough sensors, terms and neurons. The theorem does not say how many.
#
# Two things follow from the form. The output is a true function, which we can ask for at any $y$. And a whole batch
# costs one matrix product, since all examples share the trunk. Our trunk reads $y$ through sines and cosines,
# because a plain network is slow to learn fine detail from a raw coordinate.

# %%
plotting.show_source(DeepONet.basis, DeepONet.forward)

# %% [markdown]
# ## FNO: learn what happens to each wave
#
# For the second design, solve the heat equation by hand. Write $a(y) = \sum_m \hat a_m e^{2\pi i m y}$. Each wave
# decays by itself, so
#
# $$
# \widehat{\mathcal G(a)}_m = R_m \, \hat a_m, \qquad R_m = e^{-\nu (2\pi m)^2 T} .
# $$
#
# Every linear operator that treats all places on the ring alike has this form, for some numbers $R_m$: it is a convolution.
# Had we not known the equation, least squares would find each $R_m$ from the examples.

# %%
heat_train, heat_test = examples(heat, seen), examples(heat, unseen)
a_hat, z_hat = (torch.fft.rfft(part)[:, 1:7] for part in heat_train)
R = (a_hat.conj() * z_hat).sum(0).real / a_hat.abs().square().sum(0)
formula = torch.exp(-0.01 * (2 * torch.pi * torch.arange(1, 7)) ** 2 * 0.5)
assert torch.allclose(R, formula, atol=1e-3)
pd.DataFrame(
    {"fitted": R, "formula": formula}, index=pd.RangeIndex(1, 7, name="wave m")
).T.round(4)

# %% [markdown]
# No grid appears in $R_m$. It says what happens to a wave with $m$ crests, however finely we sample that wave. This is
# the idea of the FNO. To reach nonlinear operators, it *lifts* the input to a field $v(y)$ with several channels, and
# then alternates such convolutions with an activation $\sigma$:
#
# $$
# v \leftarrow \sigma\Big( \underbrace{\mathcal F^{-1}\big[R_m \hat v_m\big]_{m < \text{modes}}}_{\text{global, long waves only}}
# + \underbrace{W v + w_0}_{\text{at each point}} \Big).
# $$
#
# Here $\mathcal F^{-1}$ sums the Fourier series, and each $R_m$ is a complex matrix that mixes the channels. Only the lowest modes get one, so the number of weights does not
# depend on the grid. Short waves are not lost: they pass through $W$, and $\sigma$ makes new ones. A last linear map
# *projects* the channels to the output. A spectral solver for Burgers' equation works in much the same way. It
# differentiates in Fourier space, and multiplies at the points.

# %%
plotting.show_source(operators.SpectralConvolution.forward, FNO.forward)

# %% [markdown]
# ## Training
#
# This is supervised learning: draw a batch, and step down the gradient of its mean relative error. `operators.train` does
# so with the loop and the SOAP optimiser of lesson 02.
#
# A third network joins them. It is an ordinary convolutional network (CNN) with seven layers. Each filter has nine *taps*: it weighs nine neighbouring points. So each output
# sees 57 of the 64 points, so it is not short of information.


# %%
def cnn(width=16):
    def layer(inputs, outputs):
        return nn.Conv1d(inputs, outputs, 9, padding="same", padding_mode="circular")

    middle = [part for _ in range(5) for part in (layer(width, width), nn.GELU())]
    layers = [layer(1, width), nn.GELU(), *middle, layer(width, 1)]
    return nn.Sequential(nn.Unflatten(1, (1, -1)), *layers, nn.Flatten())


RECIPES = {
    "DeepONet": (
        lambda: DeepONet(64, Ring(64).y, period=1.0),
        dict(updates=1200, batch=128),
    ),
    "FNO": (FNO, dict(updates=700, batch=32, learning_rate=0.02)),
    "CNN": (cnn, dict(updates=500, batch=16)),
}


def learn(name, data, build=None, **changes):
    torch.manual_seed(SEED)
    default, settings = RECIPES[name]
    model = (build or default)()
    model.history = operators.train(model, *data, seed=SEED, **settings | changes)
    return model.requires_grad_(False)


# %%
on_heat = {name: learn(name, heat_train, updates=250) for name in RECIPES}
on_burgers = {name: learn(name, train) for name in RECIPES}
STYLE = {"DeepONet": COLOURS["DeepONet"], "FNO": COLOURS["FNO"], "CNN": COLOURS["CNN"]}

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3))
for name, model in on_burgers.items():
    smooth = np.convolve(model.history.losses, np.ones(10) / 10, "valid")
    left.semilogy(
        np.linspace(0, model.history.seconds, len(smooth)),
        smooth,
        color=STYLE[name],
        label=name,
    )
left.set(
    xlabel="seconds of training", ylabel="relative error on the batch", title="Burgers"
)
trunk = on_burgers["DeepONet"].basis(np.linspace(0, 1, 400))
for j, shade in enumerate([plotting.ORANGE, plotting.GREY, plotting.BLACK]):
    right.plot(
        np.linspace(0, 1, 400), trunk[j], color=shade, lw=1, label=rf"$\tau_{j + 1}$"
    )
right.set(
    xlabel="position $y$", ylabel="trunk function", title="three of the DeepONet's 32"
)
left.legend()
right.legend(ncols=3)
plt.show()

# %% [markdown]
# All three learn, and gain much of their accuracy at the end, as the learning rate falls to zero. The trunk's functions look
# like nothing in particular. That is no fault: the branch can undo any invertible mixing of them, so only their *span* matters.
#
# ## Three baselines
#
# Before we admire a network, we try what needs no training loop.
#
# - **Least squares** fits one matrix from the input samples to the output samples.
# - **Kernel regression** predicts a weighted sum of the training outputs, with weights from a Gaussian kernel on the inputs.
#   Its width is chosen by cross-validation on the training set.
# - **A coarse solver** uses the equation, on 32 points and with 25 steps, where the data took 128 and 100.


# %%
def least_squares(inputs, outputs):
    matrix = torch.linalg.pinv(inputs.double(), rtol=1e-5) @ outputs.double()
    return lambda a: a @ matrix.float()


def kernel_regression(inputs, outputs):
    search = GridSearchCV(
        KernelRidge(kernel="rbf", alpha=1e-6), {"gamma": [0.003, 0.01, 0.03, 0.1]}, cv=3
    )
    search.fit(inputs.double().numpy(), outputs.double().numpy())
    return lambda a: torch.tensor(search.predict(a.double().numpy())).float()


for models, data in [(on_heat, heat_train), (on_burgers, train)]:
    models |= {
        "least squares": least_squares(*data),
        "kernel regression": kernel_regression(*data),
    }
on_heat["coarse solver"] = lambda a: on_grid(heat(a[:, ::2]), 64)
on_burgers["coarse solver"] = lambda a: on_grid(burgers(a[:, ::2], steps=25), 64)


# %%
def milliseconds(model, inputs):
    times = []
    for _ in range(3):
        began = perf_counter()
        model(inputs)
        times.append(perf_counter() - began)
    return 1e3 * min(times)


results = pd.DataFrame(
    {
        "heat, error (%)": {
            name: 100 * error(model, *heat_test) for name, model in on_heat.items()
        },
        "Burgers, error (%)": {
            name: 100 * error(model, *test) for name, model in on_burgers.items()
        },
        "Burgers, worst (%)": {
            name: 100 * relative_error(model(test[0]), test[1]).max().item()
            for name, model in on_burgers.items()
        },
        "Burgers, ms for 200": {
            name: milliseconds(model, test[0]) for name, model in on_burgers.items()
        },
    }
)
print(f"the solver that made the data: {milliseconds(burgers, unseen):.0f} ms for 200")
results.round(3)

# %%
heat_errors, burgers_errors = results["heat, error (%)"], results["Burgers, error (%)"]
for errors in (heat_errors, burgers_errors):
    assert errors["FNO"] < 1 and errors["DeepONet"] < 3 and errors["CNN"] < 1.5
assert heat_errors["least squares"] < 0.01 and burgers_errors["least squares"] > 20
assert (
    burgers_errors[["FNO", "CNN"]].max()
    < burgers_errors["DeepONet"]
    < burgers_errors["kernel regression"]
)
assert burgers_errors["coarse solver"] < burgers_errors["FNO"]
assert (results["Burgers, worst (%)"] > 3 * burgers_errors)[["DeepONet", "FNO"]].all()

# %% [markdown]
# On held-out fields the FNO's error is below 1% and the DeepONet's below 3%, for both equations (*observed*). These are means:
# the worst field is over three times as bad, and nothing bounds it. Now read the other rows.
#
# **For heat, a network is the wrong tool.** The operator is linear, and least squares finds it to better than 0.01%. On Burgers'
# equation the same fit is off by over 20%, and both operators also beat kernel regression.
#
# **The FNO beats the DeepONet on Burgers' equation, and so does the CNN.** Both know in advance that shifting the input shifts
# the output. The DeepONet must learn from examples that a shock at $y = 0.2$ behaves like one at $y = 0.7$. In return it
# is by far the cheapest network to run.
#
# **The coarse solver is more accurate than the FNO**, and needs neither data nor training. Compare their times. A speed-up over
# the solver that made the data means little, since that solver is far more accurate than the network. A fair race is at
# *equal error*, and McGreivy and Hakim found that most published races were not. An operator earns its place when the equation
# is unknown, or when even a coarse solve is slow.
#
# ## Other grids
#
# On 64 points the CNN is about as good as the FNO. The difference shows when we give both the same held-out functions on other
# grids, with no new training. The DeepONet's branch is tied to its sensors, so we resample its input to them; its trunk then
# answers on the new grid.


# %%
def predict(name, a):
    if name == "DeepONet":
        return on_burgers[name](on_grid(a, 64), y=Ring(a.shape[-1]).y)
    return on_burgers[name](a)


grids = {
    points: examples(burgers, unseen, points)
    for points in (32, 48, 64, 65, 96, 128, 256)
}
transfer = pd.DataFrame(
    {
        name: {
            n: error(lambda a, name=name: predict(name, a), *grids[n]) for n in grids
        }
        for name in STYLE
    }
)

fig, ax = plt.subplots()
ax.axvline(64, color="0.85", lw=6, label="training grid")
for name, colour in STYLE.items():
    ax.loglog(transfer[name], "o-", color=colour, ms=4, label=name)
ax.set(xlabel="points of the grid", ylabel="relative error")
ax.minorticks_off()
ax.set_xticks([32, 64, 128, 256], labels=["32", "64", "128", "256"])
ax.legend()
plt.show()

growth = transfer / transfer.loc[64]
assert (growth.loc[[65, 128, 256], ["FNO", "DeepONet"]] < [1.05, 2]).all(axis=None)
assert growth.loc[65, "CNN"] > 1.5 and (transfer.loc[[128, 256], "CNN"] > 0.3).all()

# %% [markdown]
# The FNO does not notice the grid: on 65, 128 and 256 points its error is within 5% of that on 64. The DeepONet's stays within
# a factor of two; it rises a little, because its trunk was never trained between the 64 points. The CNN is
# visibly hurt by *one* extra point, and is off by over 30% on the finer grids.
#
# Its weights belong to grid cells, where the FNO's belong to waves. On twice as many points its nine taps span half the distance,
# and in the limit they see a single point. It has learned a fine finite-difference scheme, and we have changed the cell size without
# telling it. (Resampling to 64 points and back would rescue it, as it does the DeepONet's branch. The FNO needs no such help.)
#
# Note also that the curves are *flat*. A solver's error falls as its grid is refined. An operator's does not: it gives the same
# function, with the same error, at more points.
#
# ## Breaking both: inputs that training never drew
#
# The grid may change, but the *kind* of function may not. Here is one input as in training, and one with finer wiggles.


# %%
def draw_prediction(ax, size, length_scale, points, names):
    a, z = examples(
        lambda a: burgers(a, steps=200),
        random_fields(1, 100, size, length_scale),
        points,
    )
    y = Ring(points).y
    ax.plot(y, a[0], ":", color=plotting.GREY, label="input")
    ax.plot(y, z[0], color=COLOURS["exact"], lw=3, label="solver")
    for name in names:
        guess = predict(name, a)
        ax.plot(
            y,
            guess[0],
            color=STYLE[name],
            label=f"{name}, {relative_error(guess, z).item():.1%}",
        )
    ax.set(
        xlabel="position $y$",
        ylabel="field",
        title=f"size {size:g}, length scale {length_scale:g}",
    )
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


fig, axes = plt.subplots(2, figsize=(7, 4.4))
for ax, length_scale in zip(axes, [0.15, 0.05], strict=True):
    draw_prediction(ax, 0.5, length_scale, 128, ["DeepONet", "FNO"])
plt.show()

rough = examples(burgers, random_fields(200, [SEED, 2], length_scale=0.05))
rough_errors = {name: error(on_burgers[name], *rough) for name in ("DeepONet", "FNO")}
print(
    "on 200 rough inputs:",
    ", ".join(f"{name} {value:.0%}" for name, value in rough_errors.items()),
)
assert min(rough_errors.values()) > 0.1

# %% [markdown]
# On the rough inputs both are off by more than 10%. The training inputs held almost nothing beyond their fifth wave, so the data
# never showed what shorter waves do. Neither network gives a warning. This is lesson 02's moral again, and it is sharper here:
# in a space of functions, any training set leaves nearly all directions unexplored.
#
# Try it. How large may the input grow before the operators fail? Does a *smoother* input do harm? Does a finer grid ever repair an error?


# %% tags=["remove-output"]
def explore_input(size=0.5, length_scale=0.15, points=64):
    draw_prediction(plt.subplots()[1], size, length_scale, points, list(STYLE))
    plt.show()


plotting.explore(
    explore_input,
    size=(0.1, 1.6, 0.1),
    length_scale=(0.04, 0.3, 0.01),
    points=(24, 256),
)

# %% [markdown]
# More varied data would cure that failure. The next two lie in the architectures, and no data cures them.
#
# ## Breaking the DeepONet: sharp fronts
#
# Whatever the branch does, the output lies in the span of $p$ trunk functions. Scale each true output to norm 1, and stack
# the $S$ of them as the rows of a matrix with singular values $s_1 \ge s_2 \ge \dots$. The predictions, scaled alike, form a matrix of
# rank at most $p$. By the Eckart–Young theorem, then,
#
# $$
# \text{root mean square of the relative errors} \;\ge\; \Big( \frac1S \sum_{j > p} s_j^2 \Big)^{1/2} .
# $$
#
# This floor is *proved*, for any weights, and we can compute it before training. A sharp front that may stand anywhere is
# the bad case, since a front in one place is a poor help in building one in another. We lower the viscosity to 0.003, and
# train both operators again on a finer grid.


# %%
def floor(outputs):
    """The least root-mean-square relative error of any p basis functions, for p = 0, 1, 2, …"""
    s = torch.linalg.svdvals(outputs.double() / outputs.norm(dim=1, keepdim=True))
    return (s.square().flip(0).cumsum(0).flip(0) / len(outputs)).sqrt()


inputs = random_fields(1300, [SEED, 3], points=256)
sharp = examples(lambda a: burgers(a, viscosity=0.003, steps=250), inputs, points=128)
sharp_train, sharp_test = (
    [part[:1000] for part in sharp],
    [part[1000:] for part in sharp],
)
on_sharp = {
    "DeepONet": learn(
        "DeepONet",
        sharp_train,
        lambda: DeepONet(128, Ring(128).y, period=1.0, waves=32),
    ),
    "FNO": learn("FNO", sharp_train, batch=16),
}
rms = {
    name: relative_error(model(sharp_test[0]), sharp_test[1])
    .square()
    .mean()
    .sqrt()
    .item()
    for name, model in on_sharp.items()
}

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3))
floors = [
    ("heat", heat_test, ":"),
    ("ν = 0.01", test, "--"),
    ("ν = 0.003", sharp_test, "-"),
]
for label, (_, outputs), style in floors:
    left.semilogy(
        floor(outputs)[:60], style, color=COLOURS["exact"], label=f"floor, {label}"
    )
left.plot(
    32, rms["DeepONet"], "o", color=STYLE["DeepONet"], label="DeepONet, ν = 0.003"
)
left.axhline(rms["FNO"], color=STYLE["FNO"], label="FNO, ν = 0.003")
left.set(
    xlabel="trunk functions $p$", ylabel="root-mean-square error", ylim=(1e-4, 1.5)
)
left.legend(loc="upper left", bbox_to_anchor=(1, 1))
row = sharp_test[1].diff().abs().amax(1).argsort()[270]  # steeper than nine in ten
right.plot(
    Ring(128).y, sharp_test[1][row], color=COLOURS["exact"], lw=3, label="solver"
)
for name, model in on_sharp.items():
    right.plot(Ring(128).y, model(sharp_test[0])[row], color=STYLE[name], label=name)
right.set(xlabel="position $y$", ylabel="field, ν = 0.003")
right.legend()
plt.show()

lowest = floor(sharp_test[1])[32].item()
print(f"floor {lowest:.1%}, DeepONet {rms['DeepONet']:.1%}, FNO {rms['FNO']:.1%}")
assert rms["DeepONet"] >= lowest > 0.03 and rms["FNO"] < rms["DeepONet"] / 2

# %% [markdown]
# The floors are on the left. For heat, a few functions hold everything. With the sharp fronts, no DeepONet with 32 terms can get below 3%, and ours ripples
# round the front (right) as a cut-off Fourier series does. The FNO has under half its error, with only 12 modes: its activations act point
# by point, so its outputs are confined to no fixed span. Lesson 13 meets this floor again, as the Kolmogorov width.
#
# ## Breaking the FNO: a place that differs
#
# Every part of our FNO treats all places alike. So if $\mathcal T$ shifts a field by a whole number of cells, then
# $\mathcal G_\theta(\mathcal T a) = \mathcal T\,\mathcal G_\theta(a)$, for any weights (*proved*, layer by layer). That was its advantage, and it
# is a false belief as soon as one place is special. Let heat leak out of the ring near $y = 0.5$:
#
# $$
# z_t = \nu z_{yy} - c(y)\, z, \qquad c(y) = 10\, e^{-(y - 0.5)^2 / 0.02}.
# $$
#
# The remedy is to tell the FNO where it is, by adding $\cos 2\pi y$ and $\sin 2\pi y$ as input channels. We train with and without.


# %%
def leaky_heat(z):
    ring = Ring(z.shape[-1])
    leak = torch.tensor(10 * np.exp(-((ring.y - 0.5) ** 2) / 0.02), dtype=z.dtype)
    step = ring.solver(0.01, 0.01, reaction=lambda z: -leak * z)
    for _ in range(50):
        z = step(z, 0)
    return z


def with_position(a):
    angle = (2 * torch.pi * torch.arange(a.shape[1]) / a.shape[1]).expand_as(a)
    return torch.stack([a, angle.cos(), angle.sin()], dim=-1)


leaky_train, leaky_test = examples(leaky_heat, seen), examples(leaky_heat, unseen)
located = learn(
    "FNO",
    (with_position(leaky_train[0]), leaky_train[1]),
    lambda: FNO(channels=3),
    updates=250,
)
on_leak = {name: learn(name, leaky_train, updates=250) for name in ("DeepONet", "FNO")}
on_leak["FNO with position"] = lambda a: located(with_position(a))

# %%
leak_errors = {name: error(model, *leaky_test) for name, model in on_leak.items()}
fig, ax = plt.subplots()
ax.axvspan(0.4, 0.6, color="0.92", label="leak")
ax.plot(Ring(64).y, leaky_test[1][0], color=COLOURS["exact"], lw=4, label="solver")
for (name, model), style in zip(on_leak.items(), ["-", ":", "--"], strict=True):
    label = f"{name}, mean error {leak_errors[name]:.1%}"
    ax.plot(
        Ring(64).y,
        model(leaky_test[0])[0],
        style,
        color=STYLE[name.split()[0]],
        label=label,
    )
ax.set(xlabel="position $y$", ylabel="field")
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

plain, a = on_leak["FNO"], leaky_test[0]
assert torch.allclose(plain(a.roll(7, 1)), plain(a).roll(7, 1), atol=1e-4)
assert (
    leak_errors["FNO"] > 0.3
    and max(leak_errors["DeepONet"], leak_errors["FNO with position"]) < 0.03
)

# %% [markdown]
# The plain FNO cannot find the leak, and is off by over 30% on a *linear* problem. With the position it is within 3%, and so is the
# DeepONet, which never assumed a symmetry. Walls and actuators are special places too. That, and its low cost, is why
# lesson 10 chooses the DeepONet.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("09.1")` gives a first step, and
# `solutions/09_deeponet_and_fno.py` has worked answers.
#
# ### 09.1 A norm for any grid
#
# Real sensors are seldom evenly spaced. Approximate $\lVert z \rVert = (\int z^2 \, dy)^{1/2}$ from samples at sorted points `y`, which
# include both ends of the interval. A crowd of sensors in one place must not count for more than a few.


# %% tags=["exercise"]
def l2_norm(z, y):
    """The norms (batch,) of fields z (batch, points), sampled at y (points,)."""
    raise NotImplementedError


check("09.1", l2_norm)

# %% [markdown]
# ### 09.2 A Fourier layer by hand
#
# Set $R_m$ yourself, so that the layer *differentiates* a smooth field on the ring. It must work on any number of points, odd or even.


# %% tags=["exercise"]
def differentiate(z):
    """The derivative of fields z (batch, points) on the ring of length 1."""
    raise NotImplementedError


check("09.2", differentiate)

# %% [markdown]
# ### 09.3 Teach the DeepONet a symmetry
#
# A shifted example of Burgers' operator is another example, at no cost. Shift each pair round the ring by its own random number of
# cells. Afterwards, train the DeepONet on 100 examples, and on 50 shifted copies of those. How much of the gap to 1,000 examples
# closes? Why would the same trick ruin the leaky ring?


# %% tags=["exercise"]
def shift_examples(inputs, outputs):
    """New (inputs, outputs), each (count, points), with row i made from row i."""
    raise NotImplementedError


check("09.3", shift_examples)

# %% [markdown]
# ### 09.4 The best trunk
#
# The floor can be reached. Find `rank` functions whose span gives the least mean square *relative* error on the given outputs.
# Afterwards, use them in place of the trunk, and train only a branch. This is called a POD-DeepONet. What do you gain, and what
# happens on another grid?


# %% tags=["exercise"]
def best_trunk(outputs, rank):
    """Basis functions (rank, points) for outputs (count, points)."""
    raise NotImplementedError


check("09.4", best_trunk)

# %%
hint("09.1")

# %% [markdown]
# ## Summary
#
# - An operator maps functions to functions. Its error is measured in a norm of functions, and its weights belong to no grid.
# - A DeepONet learns a basis and the coefficients in it. It is cheap and assumes no symmetry, but cannot beat the singular
#   values of its outputs (*proved*).
# - An FNO learns a matrix for each long wave. It commutes with shifts (*proved*), which saves data, and is wrong wherever a place
#   is special, unless it is given the position.
# - On heat and Burgers, the FNO's error is below 1% and the DeepONet's below 3%. Both keep their error on finer grids, where a CNN
#   fails; and both fail on rougher inputs (all *observed*).
# - Try least squares first, and race a network against a coarse solver of equal error.
#
# The manual's page [Neural operators and actuated fields](../book/neural-operators.md) describes both networks.
# Lesson 10 puts actuators on these fields, and trains a policy through a learned operator.
#
# ## References
#
# - T. Chen and H. Chen, "Universal approximation to nonlinear operators by neural networks with arbitrary activation functions and
#   its application to dynamical systems", *IEEE Transactions on Neural Networks* 6(4), 1995.
# - L. Lu, P. Jin, G. Pang, Z. Zhang and G. E. Karniadakis, "Learning nonlinear operators via DeepONet based on the universal
#   approximation theorem of operators", *Nature Machine Intelligence* 3, 2021.
# - Z. Li, N. Kovachki, K. Azizzadenesheli and others, "Fourier neural operator for parametric partial differential equations", ICLR
#   2021, arXiv:2010.08895. The library [neuraloperator](https://github.com/neuraloperator/neuraloperator) has it in more dimensions.
# - S. Lanthaler, S. Mishra and G. E. Karniadakis, "Error estimates for DeepONets: a deep learning framework in infinite dimensions",
#   *Transactions of Mathematics and Its Applications* 6(1), 2022. It gives the floor for whole distributions of inputs.
# - N. McGreivy and A. Hakim, "Weak baselines and reporting biases lead to overoptimism in machine learning for fluid-related partial
#   differential equations", *Nature Machine Intelligence* 6, 2024.
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026.
