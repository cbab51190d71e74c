# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 15 · Be greedy and learn
#
# A learned controller answers fast, and Parts I and II could vouch for its quality only statistically: most runs
# go well. **Can a learned model also tell us, for the very answer that it has just given, how wrong that
# answer is at worst?** For linear systems with quadratic costs it can, and the statement is a theorem.
#
# This lesson follows Kleikamp, Lazar and Molinari (2025). By its end you will be able to
#
# - compress the optimal controls of a whole family of problems into a few vectors, with a greedy algorithm;
# - learn the coordinates in those vectors with a neural network, a greedy kernel method or a Gaussian process;
# - attach a proved error bound to each prediction, and use it to decide when to call a better solver;
# - judge a reported speed-up, by asking what it was measured against.
#
# You need least squares and the matrix exponential. Lesson 13 introduces greedy bases and lesson 14 derives
# the equation that we start from. What we use of each is restated here.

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
import timeit

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.polynomial.chebyshev import chebvander2d
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import LinearOperator, cg

from l2c_course import plotting, rom, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.rom import maps
from l2c_course.rom.equation import Equation

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## A family of control problems
#
# A rod has temperature $z(t, y)$ for $0 \le y \le 1$. We choose the temperatures $u_1(t)$ and $u_2(t)$ of its two ends:
#
# $$z_t = \mu_1 z_{yy}, \qquad z(t, 0) = u_1(t), \quad z(t, 1) = u_2(t), \qquad z(0, y) = \sin \pi y .$$
#
# At $T = 0.1$ the profile should be close to the ramp $\mu_2 y$. The conductivity $\mu_1 \in [1, 2]$ and the
# slope $\mu_2 \in [0.5, 1.5]$ change from one request to the next. Finite differences on $n = 100$ points with
# spacing $h$ turn the PDE into $\dot x = A x + B u$, and the cost is
#
# $$J(u) = \tfrac12 \big\langle M (x(T) - x^{\text{target}}),\, x(T) - x^{\text{target}} \big\rangle + \tfrac12 \int_0^T u^\top R\, u \,dt .$$
#
# The inner product $\langle x, x' \rangle = h\, x^\top x'$ imitates the integral over the rod, so norms do not
# depend on the grid. Here $M = I$. The statement below is all that any solver in this lesson is told.

# %%
plotting.show_source(systems.boundary_heat)
problem = systems.boundary_heat(n=100)
h, T = problem.weight, problem.T
y = h * np.arange(1, problem.n + 1)
times = np.linspace(0, T, 3001)

# %% [markdown]
# ## One vector holds the whole control
#
# The unknown is a function of time, but Pontryagin's principle reduces it to a single vector: the adjoint
# state at the final time, $\varphi = M(x(T) - x^{\text{target}})$. Run it backwards to get the control,
#
# $$u(t) = -R^{-1} B^* e^{A^\top (T - t)} \varphi, \qquad B^* = h B^\top .$$
#
# Run that control forwards, and it moves the final state by $-\Lambda \varphi$, where
# $\Lambda = \int_0^T e^{As} B R^{-1} B^* e^{A^\top s}\, ds$ is the Gramian. The two agree when
#
# $$(I + M\Lambda)\, \varphi = M d, \qquad d = e^{AT} x_0 - x^{\text{target}} .$$
#
# Both $\Lambda$ and $d$ depend on $\mu$. The paper never forms $\Lambda$. It solves the equation by conjugate
# gradients, and pays for each product $\Lambda\varphi$ with one simulation backwards and one forwards, of 3,000
# Crank–Nicolson steps each. We shall need that method as a yardstick, so here it is.


# %%
def crank_nicolson(A, start, forcing, dt):
    """The states of x' = Ax + forcing, at the times at which the forcing is given."""
    identity = np.eye(len(A))
    implicit, explicit = lu_factor(identity - dt / 2 * A), identity + dt / 2 * A
    states = [start]
    for push in dt / 2 * (forcing[1:] + forcing[:-1]):
        states.append(
            lu_solve(implicit, explicit @ states[-1] + push, check_finite=False)
        )
    return np.array(states)


def step_through(problem, mu, adjoint, start, steps=3000):
    """The control that a final adjoint gives, and the states that it drives from `start`."""
    A, B, dt = problem.A(mu).toarray(), problem.B(mu), problem.T / steps
    backwards = crank_nicolson(A.T, adjoint, np.zeros((steps + 1, problem.n)), dt)
    control = -problem.weight * backwards[::-1] @ B @ np.linalg.inv(problem.R)
    return control, crank_nicolson(A, start, control @ B.T, dt)


# %%
def solve_by_time_stepping(problem, mu):
    """The adjoint and the control for M = I, and how many pairs of simulations they took."""
    zero, runs = np.zeros(problem.n), []

    def simulate(adjoint, start):
        runs.append(1)
        return step_through(problem, mu, adjoint, start)

    gap = simulate(zero, problem.initial(mu))[1][-1] - problem.target(mu)
    matrix = LinearOperator(
        (problem.n,) * 2, lambda p: p - simulate(p, zero)[1][-1], dtype=float
    )
    adjoint, failed = cg(matrix, gap, rtol=0, atol=1e-12)
    assert not failed
    return adjoint, simulate(adjoint, zero)[0], len(runs)


# %% [markdown]
# There is a second way. $A$ is symmetric, so in its eigenvectors the integral for $\Lambda$ has a closed
# form, and one Cholesky factorisation finishes the job with no time steps at all. That is `problem.solve`.
# The two methods share no code, so their agreement is a real check of both.

# %%
example = np.array([1.5, 0.75])
exact = problem.solve(example)
began = timeit.default_timer()
stepped_adjoint, stepped_control, simulations = solve_by_time_stepping(problem, example)
stepping_seconds = timeit.default_timer() - began

difference = problem.norm(stepped_adjoint - exact.adjoint)
print(
    f"‖φ‖ = {problem.norm(exact.adjoint):.9f}, and the optimal cost is {exact.cost:.10f}"
)
print(
    f"time stepping: {simulations} pairs of runs in {stepping_seconds:.1f} s, off by {difference:.0e}"
)
assert difference < 1e-5

# %%
states = step_through(problem, example, exact.adjoint, problem.initial(example))[1]
figure, (left, right) = plt.subplots(1, 2)
left.plot(times, exact.control(times), label=["left end, $u_1$", "right end, $u_2$"])
now = left.axvline(T, color=plotting.GREY, linewidth=1)
left.set(xlabel="time $t$", ylabel="optimal control")
left.legend()
right.plot(y, states[0], ":", color=COLOURS["uncontrolled"], label="start")
right.plot(y, problem.target(example), "--", color=plotting.GREY, label="target")
(profile,) = right.plot(y, states[-1], color=COLOURS["exact"], label="controlled rod")
right.set(xlabel="position $y$", ylabel="temperature $z$", ylim=(-0.05, 1.3))
right.legend(loc="upper center", ncols=3, columnspacing=0.8, handlelength=1.4)
plt.show()


# %% [markdown]
# The right end warms up late, because heat put in early would have spread out again by the final time. The rod ends near the
# ramp but not on it: what is left over is $\varphi$, the miss that is not worth the price of more control.
# Play the animation to watch the bump decay while the ramp grows in from the right.


# %%
def show_step(k):
    profile.set_ydata(states[k])
    now.set_xdata([times[k]] * 2)


plotting.animate(figure, show_step, range(0, 3001, 150))

# %% [markdown]
# ## The family is nearly flat
#
# As $\mu$ moves over its box, $\varphi(\mu)$ sweeps out a two-dimensional surface in $\mathbb R^{100}$. If that
# surface lies close to a small subspace, a few vectors can stand in for all of it. For this one picture we
# allow ourselves to solve at all 64 points of an $8 \times 8$ training grid, and look.

# %%
training = problem.grid(8)
snapshots = np.array([problem.solve(mu).adjoint for mu in training])
singular_values = np.linalg.svd(np.sqrt(h) * snapshots, compute_uv=False)

figure, (left, right) = plt.subplots(1, 2)
left.plot(y, snapshots.T, color=COLOURS["exact"], alpha=0.25, linewidth=0.8)
left.set(xlabel="position $y$", ylabel=r"$\varphi(\mu)$", title="64 optimal adjoints")
right.semilogy(np.arange(1, 16), singular_values[:15], "o", color=COLOURS["POD"])
right.set(xlabel="index", ylabel="singular value", title="how many directions they use")
assert singular_values[9] < 1e-6 * singular_values[0]

# %% [markdown]
# The curves differ a good deal, yet the tenth singular value is below a millionth of the first (observed). So a small
# subspace exists. The task is to find it *without* solving everywhere first, and that needs a way to measure an error
# without knowing the solution.
#
# ## A certificate for any guess
#
# Take any guess $\tilde\varphi$, from whatever source, and put it into the equation. For $M = I$ the residual is
#
# $$r = (I + \Lambda)\tilde\varphi - d = (I + \Lambda)(\tilde\varphi - \varphi).$$
#
# The Gramian is symmetric and positive semidefinite, so $I + \Lambda$ shortens no vector, and stretches none by more than its norm. This proves the
# **a posteriori bound**
#
# $$\|\tilde\varphi - \varphi\| \;\le\; \|r\| \;\le\; \|I + \Lambda\|\, \|\tilde\varphi - \varphi\| .$$
#
# The left half makes $\|r\|$ a certificate, and the right half limits how pessimistic it can be. It costs one product with $\Lambda$.
#
# For another weight $M \succeq 0$, the matrix $I + M\Lambda$ is not symmetric and can shorten vectors, so its
# residual is *no* bound. The cure is to write $\varphi = M^{1/2}\psi$, which restores the symmetry:
#
# $$(I + M^{1/2} \Lambda M^{1/2})\,\psi = M^{1/2} d, \qquad \|\tilde\varphi - \varphi\| \le \|M\|^{1/2}\, \|r\|,$$
#
# with $r$ now the residual of this equation. Lesson 14 proves it, along with bounds on the control and the cost.
# Every answer in this lesson carries that form as `error_bound`, plus a small allowance for round-off.
# To try it, we spoil the exact adjoint by a known amount.

# %%
rng = np.random.default_rng(SEED)
for name, shape in {
    "smooth": np.sin(5 * np.pi * y),
    "random": rng.normal(size=problem.n),
}.items():
    guess = exact.adjoint + 1e-4 * shape / problem.norm(shape)
    bound = problem.certify(example, guess).error_bound
    print(f"a {name} error of size 1.0e-04 gets the bound {bound:.1e}")
    assert bound >= 1e-4

# %% [markdown]
# Both bounds are safe, and both are loose, because these errors happen to point where $\Lambda$ is large. We shall see that a good solver's errors do not.
#
# ## Be greedy
#
# Suppose that we have an orthonormal basis $V$ of $k$ vectors. The **greedy reduced-order model**, or G-ROM,
# answers with the combination $V\alpha$ that has the best certificate:
#
# $$\alpha(\mu) = \operatorname*{arg\,min}_{\alpha \in \mathbb R^k} \big\| (I + \Lambda_\mu) V \alpha - d_\mu \big\| .$$
#
# That is least squares with $k$ unknowns. To build $V$, start from nothing and repeat: find the training
# parameter with the *worst* certificate, solve exactly there and only there, and add the solution to the basis.
# The algorithm is called *weak* greedy because it ranks parameters by a bound and not by their true error.

# %%
plotting.show_source(Equation.least_squares, rom.weak_greedy)

# %% [markdown]
# The paper measures states by $h\|x\|_2$, which is $\sqrt h$ times our norm. Its tolerance of $10^{-6}$ is
# therefore $\varepsilon = 1.005 \cdot 10^{-5}$ here.

# %%
tolerance = 1e-6 / np.sqrt(h)
model = rom.greedy(problem, training, tolerance)
size = model.basis.shape[1]
print(model)
assert model.converged and size == 8

# What the algorithm never sees: the largest true error, for each size that the basis went through.
equations, true_history = [problem.equation(mu) for mu in training], []
for k in range(size + 1):
    V = model.basis[:, :k]
    answers = np.array([V @ equation.least_squares(V) for equation in equations])
    true_history.append(max(map(problem.norm, answers - snapshots)))
assert all(true_history <= model.history)

# %%
figure, (left, right) = plt.subplots(1, 2)
left.semilogy(model.history, "o-", color=COLOURS["G-ROM"], label="largest bound")
left.semilogy(
    true_history,
    "s--",
    color=COLOURS["exact"],
    markersize=4,
    label="largest true error",
)
left.axhline(
    tolerance, color=plotting.GREY, linestyle=":", label=r"tolerance $\varepsilon$"
)
left.set(xlabel="basis vectors $k$", ylabel="error on the training grid")
left.legend()
right.plot(*training.T, ".", color=plotting.GREY)
right.plot(*training[model.picks].T, "o", color=COLOURS["G-ROM"], markersize=13)
for order, point in enumerate(training[model.picks], start=1):
    right.text(*point, order, color="white", ha="center", va="center")
right.set(
    xlabel=r"conductivity $\mu_1$", ylabel=r"slope $\mu_2$", title="order of the picks"
)
right.margins(0.08)
assert np.isin(training[model.picks, 1], problem.bounds[1]).all()

# %% [markdown]
# Eight exact solves, out of 64 candidates, reach the tolerance, as in the paper. On the left the bound stays above the true
# error, as it must, and follows it down. On the right every pick has the lowest or the highest slope. That is no
# accident: $\varphi$ is an affine function of $\mu_2$, so the residual of the best fit is convex in $\mu_2$ and peaks at an end.
#
# ## And learn
#
# The G-ROM still needs $k$ products with $\Lambda_\mu$ for each new $\mu$, only to find $k$ numbers. But the last sweep of
# the greedy loop has already computed those numbers at all 64 training parameters. That is a labelled data set
# for the map $\mu \mapsto \alpha(\mu)$, and it came free.

# %%
figure, axes = plt.subplots(1, 4, figsize=(9, 2.4), sharey=True)
for axis, i in zip(axes, [0, 2, 4, 7], strict=True):
    filled = axis.tricontourf(
        *training.T, model.coefficients[:, i], levels=10, cmap="cividis"
    )
    axis.set(xlabel=r"$\mu_1$", title=rf"$\alpha_{i + 1}$")
    figure.colorbar(filled, format="%.0e", ticks=plt.MaxNLocator(3))
axes[0].set_ylabel(r"$\mu_2$")
plt.show()
# %% [markdown]
# The coefficients are smooth, and the colour bars show that the later ones are tiny. Because $V$ is orthonormal, an error in
# $\alpha$ is an error of the same length in $V\alpha$, so plain least squares on $\alpha$ is the right loss. We try the paper's three models.
#
# **A deep neural network (DNN).** Two hidden layers of 32 tanh units. We want five digits from 64 exact examples,
# which is far from the usual setting of deep learning. So we use double precision and a quasi-Newton method on the whole data set,
# and solve for the last layer, which is linear, at every step. A penalty on the first layer's weights keeps the fit smooth.
#
# **Gaussian process regression (GPR).** Put a bump $\kappa(\mu, \mu^{(j)}) = \exp(-\tfrac12 \sum_i (\mu_i - \mu^{(j)}_i)^2 / \ell_i^2)$ on each
# training point $\mu^{(j)}$, and choose weights so that the sum passes through the data:
#
# $$\hat\alpha(\mu) = \sum_j w_j\, \kappa(\mu, \mu^{(j)}), \qquad (K + \delta I)\, w = \alpha, \quad K_{ij} = \kappa(\mu^{(i)}, \mu^{(j)}).$$
#
# This is the mean of a Gaussian process given the data. The data have no noise, so the nugget $\delta = 10^{-12}$ is there only to tame round-off.
# Before it fits, `rom.learn` maps the parameter box to $[-1, 1]^2$, and subtracts the mean of the coefficients.
#
# **The vectorial kernel orthogonal greedy algorithm (VKOGA).** The same sum, over fewer centres. It is greedy once more: add
# a centre where the fit is worst, and repeat. Each new bump is first made to vanish at the earlier centres, so that earlier work is never undone.

# %%
plotting.show_source(maps.fit_vkoga)

# %%
learned = {}
for method in ("dnn", "vkoga", "gpr"):
    learned[method.upper()] = rom.learn(model, method, seed=SEED)
for accuracy in (1e-2, 1e-4, 1e-6):
    centres = rom.learn(model, "vkoga", tolerance=accuracy).map.centres
    print(
        f"to fit the data to {accuracy:.0e} of their size, VKOGA takes {len(centres)} of the 64 points"
    )

# %% [markdown]
# At its default, the last of these, VKOGA keeps nearly every point, so expect it to behave like GPR. Its economy shows when data are plentiful.
#
# Both kernel methods stand or fall with the length scales $\ell_i$. We choose them by cross-validation on the training
# data, and there is a trap. On a grid, a single left-out point can be recovered from the other points of its own grid line, even by a model
# that knows nothing of what happens *between* the lines. So `rom.learn` leaves out whole lines.
# The next figure varies $\ell_1$ and compares both kinds of validation with the error at the cell centres, which neither has seen.

# %%
gpr, length_1 = learned["GPR"], np.geomspace(0.1, 10, 25)
between = training[(training < problem.bounds[:, 1]).all(axis=1)] + 0.5 / 7
wanted = (
    np.array([problem.equation(mu).least_squares(model.basis) for mu in between])
    - gpr.mean
)
x, x_between = (
    (training - gpr.centre) / gpr.half_width,
    (between - gpr.centre) / gpr.half_width,
)
labels, curves = model.coefficients - gpr.mean, []
for lengths in np.column_stack([length_1, np.full(25, 10.0)]):
    weights = np.linalg.solve(
        maps.gaussian_kernel(x, x, lengths) + maps.NUGGET * np.eye(64), labels
    )
    error = (
        np.linalg.norm(maps.gaussian_kernel(x_between, x, lengths) @ weights - wanted)
        / 7
    )
    points = maps.cross_validate(x, labels, lengths, list(np.arange(64)[:, None])) / 8
    curves.append(
        [
            error,
            points,
            maps.cross_validate(x, labels, lengths, maps.slices(x)) / np.sqrt(128),
        ]
    )
curves = np.array(curves)

# %%
figure, axis = plt.subplots()
axis.loglog(
    length_1,
    curves[:, 0],
    color=COLOURS["exact"],
    label="error between the grid points",
)
axis.loglog(
    length_1, curves[:, 1], ":", color=COLOURS["GPR"], label="leaving out single points"
)
axis.loglog(
    length_1, curves[:, 2], "--", color=COLOURS["GPR"], label="leaving out whole lines"
)
axis.set(
    xlabel=r"length scale $\ell_1$, in half-widths of the box",
    ylabel="root mean square error",
)
axis.legend()
error_by_points, error_by_lines = curves[curves[:, 1:].argmin(axis=0), 0]
print(
    f"error at the length chosen by points: {error_by_points:.1e}, by lines: {error_by_lines:.1e}"
)
assert error_by_points > 10 * error_by_lines

# %% [markdown]
# Leaving out points praises the short length scales, where the true error is at its worst. Leaving out lines is pessimistic, but has its
# minimum in the right place, and its choice is more than ten times better (observed). As a last step, `rom.learn` tries shorter lengths too, and keeps
# whichever gets the best certificates at 16 parameters of its own. That matters for the wave equation of lesson 14.
#
# ## How accurate are they?
#
# We draw 100 new parameters from the whole box. Beside the three models goes the simplest thing that could work for a smooth map of two variables:
# a polynomial, of degree 7 in $\mu_1$ and 1 in $\mu_2$, fitted by least squares. The certificate does not care where a guess comes from, so it is certified too.

# %%
polynomial = np.linalg.lstsq(chebvander2d(*x.T, [7, 1]), model.coefficients)[0]


def solve_by_polynomial(mu):
    coefficients = (
        chebvander2d(*((mu - gpr.centre) / gpr.half_width), [7, 1])[0] @ polynomial
    )
    return problem.certify(mu, model.basis @ coefficients)


solvers = {"G-ROM": model.solve} | {
    name: fitted.solve for name, fitted in learned.items()
}
solvers["polynomial"] = solve_by_polynomial

# %%
test, rows = problem.sample(100, seed=SEED), []
for mu in test:
    truth = problem.solve(mu)
    for name, solve in solvers.items():
        answer = solve(mu)
        error = problem.norm(answer.adjoint - truth.adjoint)
        # The paper's measure for controls: the time step times the Euclidean norm of all samples.
        control_error = times[1] * np.linalg.norm(
            answer.control(times) - truth.control(times)
        )
        rows.append((name, error, answer.error_bound, control_error))
results = pd.DataFrame(rows, columns=["method", "error", "bound", "control error"])
means = results.groupby("method", sort=False).mean()

# %%
table = pd.DataFrame(index=means.index)
table["adjoint error"] = np.sqrt(h) * means["error"]  # In the paper's norm.
table["published"] = [5.3e-8, 5.8e-6, 1.8e-5, 2.2e-6, np.nan]
table["control error"] = means["control error"]
table["published "] = [5.4e-9, 2.0e-6, 6.9e-6, 7.6e-7, np.nan]
assert all(table["adjoint error"] <= [1e-7, 1e-6, 1e-6, 2.2e-7, 1e-7])
assert all(table["adjoint error"][1:4] < table["published"][1:4] / 10)
table.map(lambda value: "" if np.isnan(value) else f"{value:.1e}")

# %% [markdown]
# These are means, in the paper's norms (observed). The G-ROM matches the published figure in size; the paper's test parameters
# lie near the diagonal of the box, so the samples differ. All three learned maps are more than ten times as accurate as
# published, and close to the G-ROM that taught them. The models are of the same kinds. What differs is the care taken to fit noise-free data to many digits.
#
# The polynomial does as well as any of them, with 16 terms. With two parameters and a smooth map, nothing more is needed. Kernels and networks earn their
# place when there are more parameters, or when the data do not lie on a grid.
#
# ## Two bounds
#
# Before any request arrives, we can already say something. At a *training* parameter the G-ROM's error is at most $\varepsilon$, since that is when the
# greedy loop stopped. The triangle inequality and the orthonormality of $V$ then prove the **a priori bound**
#
# $$\|V\hat\alpha(\mu) - \varphi(\mu)\| \;\le\; \underbrace{\varepsilon}_{\text{the basis}} + \underbrace{|\hat\alpha(\mu) - \alpha(\mu)|}_{\text{the learning}} .$$
#
# The paper states it with $C_\Lambda \varepsilon$, where $C_\Lambda = \sup_\mu \|I + M\Lambda_\mu\| \ge 1$, so ours implies it. It tells us how to split the
# effort: learning $\alpha$ to much better than $\varepsilon$ is wasted. It says nothing about a new parameter. For that we have the a posteriori bound.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.6))
for name, fitted in learned.items():
    predicted = np.array([fitted.predict(mu) for mu in training])
    errors = np.array([problem.norm(e) for e in predicted @ model.basis.T - snapshots])
    a_priori = tolerance + np.linalg.norm(predicted - model.coefficients, axis=1)
    left.loglog(errors, a_priori, ".", color=COLOURS[name])
    assert all(errors <= a_priori)
for name in ["G-ROM", *learned]:
    right.loglog(
        "error",
        "bound",
        ".",
        data=results[results.method == name],
        color=COLOURS[name],
        label=name,
    )
for axis, title in (
    (left, "a priori, 64 training parameters"),
    (right, "a posteriori, 100 new parameters"),
):
    axis.axline(
        (1e-6, 1e-6),
        (1e-5, 1e-5),
        color=COLOURS["reference"],
        linewidth=1,
        label="bound = error",
    )
    axis.set(xlabel="true error", ylabel="bound", title=title, ylim=(1e-8, 3e-4))
right.legend(loc="lower right")
plt.show()
# %%
effectivity = (results.bound / results.error).groupby(results.method, sort=False)
assert effectivity.min().min() >= 1
assert effectivity.median()["G-ROM"] < 3 and effectivity.median().max() < 30
effectivity.agg(["min", "median", "max"]).round(1).rename_axis("bound / error")

# %% [markdown]
# No point lies below the diagonal, and none can (proved). The a priori bound is nearly a constant, $\varepsilon$. The a posteriori bound follows each
# answer: for the G-ROM it is typically within a factor of 3 of the truth, and for the learned maps within 30 (observed).
# The G-ROM minimises the residual, so its error avoids the directions that $\Lambda$ stretches. A learned map knows nothing of $\Lambda$.
#
# Nothing above needed $M = I$. Suppose that only the middle fifth of the rod matters, so that $M$ is singular. The same three calls work, and the bound holds.

# %%
middle = rom.LinearQuadraticProblem(
    A=problem.A,
    B=problem.B,
    initial=problem.initial,
    target=problem.target,
    M=np.diag(100.0 * (abs(y - 0.5) < 0.1)),
    R=problem.R,
    T=T,
    bounds=problem.bounds,
    weight=h,
)
middle_gpr = rom.learn(rom.greedy(middle, training, tolerance), "gpr")
pairs = [(middle_gpr.solve(mu), middle.solve(mu)) for mu in test]
ratios = [
    ours.error_bound / middle.norm(ours.adjoint - truth.adjoint)
    for ours, truth in pairs
]
print(f"bound / error lies between {min(ratios):.1f} and {max(ratios):.0f}")
assert min(ratios) >= 1

# %% [markdown]
# ## How fast, and against what?
#
# The paper reports 6.28 s for an exact solve, 2.65 s for the G-ROM and 0.16 s for each learned model: speed-ups of 2.4 and about 40.
# We time the complete job, which is the adjoint, its certificate and the control at 3,001 times. One row
# keeps the paper's simulations and swaps in only the learned guess, so that we can see what learning alone buys.


# %%
def certify_by_time_stepping(mu):
    guess = model.basis @ gpr.predict(mu)
    control, path = step_through(problem, mu, guess, problem.initial(mu))
    return control, problem.norm(guess - (path[-1] - problem.target(mu)))


def fastest(job, repeat):
    return min(timeit.repeat(job, number=1, repeat=repeat))


seconds = {"exact, by time stepping": stepping_seconds}
seconds["GPR, certified by time stepping"] = fastest(
    lambda: certify_by_time_stepping(example), 3
)
for name, solve in {"exact, direct": problem.solve, **solvers}.items():
    seconds[name] = fastest(lambda solve=solve: solve(example).control(times), 100)
seconds["GPR coefficients alone, no certificate"] = fastest(
    lambda: gpr.predict(example), 100
)

# %%
offline = fastest(lambda: rom.learn(rom.greedy(problem, training, tolerance), "gpr"), 2)
print(f"the whole offline phase, greedy and GPR: {offline:.2f} s")
speed = pd.DataFrame({"milliseconds": 1e3 * pd.Series(seconds)})
speed["× time stepping"] = stepping_seconds / pd.Series(seconds)
speed["× direct"] = seconds["exact, direct"] / pd.Series(seconds)
speed.map(lambda value: f"{value:,.0f}" if value > 20 else f"{value:.2g}")

# %% [markdown]
# The last two columns are speed-ups. Read the table twice. Against time stepping, the learned guess replaces all the conjugate gradient iterations by the one pair of runs that the certificate needs. That
# is the paper's gain, and it is real whenever simulation is the only access to $\Lambda$.
#
# Then read the last column. The much larger gain in the rows below comes from dropping the time steps, and the exact solver enjoys it too.
# **At $n = 100$ a good exact solver is about as quick as a certified reduced one.** The prediction itself is nearly free, but its certificate and its control still
# work with all $n$ states. For this rod, call `problem.solve`. Lesson 16 reduces the dynamics as well, and there reduction beats a good solver.
#
# ## Break it: leave the box
#
# A fitted map knows only the region where it had data. We now ask for conductivities from 0.3 to 5, although training covered 1 to 2.

# %%
conductivities, sweep = np.geomspace(0.3, 5, 60), {}
truths = [problem.solve([c, 1.0]).adjoint for c in conductivities]
figure, axis = plt.subplots(figsize=(7, 3.6))
for name in ("G-ROM", "DNN", "GPR"):
    answers = [solvers[name]([c, 1.0]) for c in conductivities]
    errors = np.array(
        [problem.norm(a.adjoint - t) for a, t in zip(answers, truths, strict=True)]
    )
    sweep[name] = errors, np.array([a.error_bound for a in answers])
    axis.loglog(conductivities, errors, color=COLOURS[name], label=f"{name}, error")
    axis.loglog(
        conductivities, sweep[name][1], ":", color=COLOURS[name], label=f"{name}, bound"
    )
axis.axvspan(1, 2, color=plotting.GREY, alpha=0.15, label="training range")
axis.set(xlabel=r"conductivity $\mu_1$, at slope 1", ylabel="error in the adjoint")
axis.set_xticks([0.3, 0.5, 1, 2, 3, 5], ["0.3", "0.5", "1", "2", "3", "5"], minor=False)
axis.minorticks_off()
figure.legend(loc="outside right center")
assert all(all(errors <= bounds) for errors, bounds in sweep.values())
assert all(sweep[name][0][0] > 1000 * tolerance for name in ("DNN", "GPR"))
assert all(sweep[name][0][0] > 3 * sweep["G-ROM"][0][0] for name in ("DNN", "GPR"))

# %% [markdown]
# Outside the grey band the learned maps fail: at $\mu_1 = 0.3$ they miss the tolerance by more than a thousand times (observed). The G-ROM
# degrades more slowly, because it still consults the equation and only its basis is out of date. Yet each dotted line stays above its solid one.
# **The model is wrong, and it says so.**
#
# That turns a failure into a cost. Give `solve` a tolerance, and it keeps the prediction only if the bound meets it. Otherwise it tries the G-ROM, and then solves exactly.

# %%
answers = [
    gpr.solve([conductivity, 1.0], tolerance=1e-3) for conductivity in (1.5, 2.7, 0.3)
]
print(*answers, sep="\n")
assert [answer.source for answer in answers] == ["GPR", "G-ROM", "exact"]
assert all(answer.error_bound <= 1e-3 for answer in answers)


# %% [markdown]
# Explore it yourself. Move $\mu_1$ out of $[1, 2]$ until the dashed control leaves the optimal one, and watch the bound in the title. Does it warn you
# before your eye does? Then move only $\mu_2$ out of $[0.5, 1.5]$: the G-ROM stays accurate, and you know why from the picture of the picks.


# %% tags=["remove-output"]
def draw(method="GPR", conductivity=3.0, slope=1.0):
    ours, optimal = (
        solvers[method](np.array([conductivity, slope])),
        problem.solve([conductivity, slope]),
    )
    miss, instants = (
        problem.norm(ours.adjoint - optimal.adjoint),
        np.linspace(0, problem.T, 300),
    )
    figure, axis = plt.subplots(layout="none")
    figure.subplots_adjust(bottom=0.17)
    axis.plot(
        instants,
        optimal.control(instants),
        color=COLOURS["exact"],
        label=["optimal", "_"],
    )
    axis.plot(
        instants,
        ours.control(instants),
        "--",
        color=COLOURS[method],
        label=[method, "_"],
    )
    axis.set(
        xlabel="time $t$",
        ylabel="both controls",
        title=f"error {miss:.1e} ≤ bound {ours.error_bound:.1e}",
    )
    axis.legend(loc="upper left")
    plt.show()


plotting.explore(
    draw,
    method=["G-ROM", *learned],
    conductivity=(0.3, 5.0, 0.1),
    slope=(-1.0, 3.0, 0.1),
)

# %% [markdown]
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("15.1")` gives a first step, and
# `solutions/15_be_greedy_and_learn.py` has worked answers. All four take $M = I$.
#
# ### 15.1 A certificate from a simulation
#
# You have run the control of a guess $\tilde\varphi$ on the plant, and it ended in
# `final_state`, which is $e^{AT}x_0 - \Lambda\tilde\varphi$. Return the a posteriori bound $\|r\|$, in the norm $\|x\|^2 = h\,x^\top x$. You do not need $\Lambda$.


# %% tags=["exercise"]
def certificate(guess, final_state, target, h):
    """The bound on the error of `guess`. The first three arguments have shape (n,)."""
    raise NotImplementedError


check("15.1", certificate)

# %% [markdown]
# ### 15.2 The G-ROM
#
# Return the coefficients $\alpha$ whose combination of the basis has the best certificate. The basis need not be orthonormal.


# %% tags=["exercise"]
def reduced_coefficients(gramian, gap, basis):
    """α of shape (k,), from Λ (n, n), d (n,) and V (n, k)."""
    raise NotImplementedError


check("15.2", reduced_coefficients)

# %% [markdown]
# ### 15.3 Kernel interpolation
#
# Predict the coefficients at `new` parameters with the Gaussian kernel of the lesson, for one length scale $\ell$ and a nugget of $10^{-12}$.
# Use the formula as it stands: do not rescale the parameters, or subtract a mean.


# %% tags=["exercise"]
def kernel_predict(parameters, coefficients, new, length):
    """Shapes: parameters (count, 2), coefficients (count, k), new (queries, 2), result (queries, k)."""
    raise NotImplementedError


check("15.3", kernel_predict)

# %% [markdown]
# ### 15.4 Improve a guess for one more product
#
# The certificate has computed $r = (I + \Lambda)\tilde\varphi - d$, and only its length was used. Among the
# guesses $\tilde\varphi - s\,r$ with $s$ a number, return the one with the best certificate. You may call `apply_gramian` twice in all,
# since each call stands for a pair of simulations. Why can the new bound never be worse than the old one?


# %% tags=["exercise"]
def improve(apply_gramian, gap, guess):
    """A better guess of shape (n,). `apply_gramian(v)` returns Λv, and `gap` is d."""
    raise NotImplementedError


check("15.4", improve)

# %%
hint("15.1")

# %% [markdown]
# ## Summary
#
# - The optimal control of a linear-quadratic problem is fixed by one vector, which solves $(I + M\Lambda)\varphi = Md$.
# - The residual of the symmetric form of that equation bounds the error of *any* guess, for any $M \succeq 0$ and any parameter (proved).
# - The same residual steers the weak greedy algorithm. Eight vectors serve the whole heat family, and their coefficients are free training data (observed).
# - A network, a greedy kernel method and a Gaussian process all learn those coefficients to nearly the G-ROM's accuracy. So does a polynomial (observed).
# - Learned maps fail outside their data. The certificate does not, so a tolerance can be kept by falling back to a better solver.
# - Learning saves most of the simulations of an iterative solver. It does not beat a direct solver at $n = 100$, because the certificate still works with every state.
#
# ## References
#
# - H. Kleikamp, M. Lazar and C. Molinari, *Be greedy and learn: efficient and certified algorithms for parametrized optimal control problems*, ESAIM: M2AN, 2025. The method, the problem and the published figures.
# - M. Lazar, talk of the same title at *The Mathematics of Scientific Machine Learning and Digital Twins*, Erice, 2025.
# - D. Wirtz and B. Haasdonk, *A vectorial kernel orthogonal greedy algorithm*, Proceedings of DWCAA12, volume 6, 83–100, 2013.
# - G. Santin and B. Haasdonk, *Kernel methods for surrogate modeling*, arXiv:1907.10556.
# - C. E. Rasmussen and C. K. I. Williams, *Gaussian Processes for Machine Learning*, 2006.
