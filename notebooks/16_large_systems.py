# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 16 · Large systems and adaptive hierarchies
#
# Lesson 15 ended with an awkward table: at $n = 100$, a good exact solver was as quick as the certified reduced model. The prediction was cheap, but its certificate still worked with
# all $n$ states. **Can an answer *and* its proof cost the same at any $n$, and does that beat a really good sparse solver?** And if we cannot afford an offline phase, or do not know
# which parameters will come, can the models build themselves while they answer?
#
# By the end of this lesson you will be able to
#
# - reduce the dynamics of a finite element model with 10,000 states, by Galerkin projection;
# - prove a bound on the resulting control, and say exactly what it covers and what it leaves out;
# - count how many requests it takes to repay the offline phase;
# - run a hierarchy of a learned, a reduced and an exact model that keeps a tolerance from its first request.
#
# You need lessons 13 and 14. The last part uses Gaussian process regression from lesson 15, as a black box.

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
import time
import timeit

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.integrate import trapezoid
from scipy.sparse.linalg import splu

from l2c_course import plotting, rom, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar
from l2c_course.rom import maps, projection
from l2c_course.systems.plate import INCLUSIONS

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## A plate with two inclusions
#
# A square plate at temperature 1 should be at 2 by the time $T = 0.5$. We control the heat fluxes $u_1$ and $u_2$ through its left and right edges, while the top and bottom edges leak heat.
# Two rectangles are made of other materials, with conductivities $\mu_1, \mu_2 \in [1, 10]$. Linear finite elements, assembled by scikit-fem, give
#
# $$W \dot x = -K(\mu)\, x + Bu, \qquad K(\mu) = K_0 + \mu_1 K_1 + \mu_2 K_2 .$$
#
# The *mass matrix* $W$ is also the matrix of the inner product, since $\|x\|^2 = x^\top W x$ is the integral of the squared temperature. The *stiffness matrix* $K$ is symmetric and positive definite. The sum for $K(\mu)$ is *affine*, as in lesson 13.
# The cost is that of lesson 14, with $M = I$ and $R = 0.1 I$.

# %%
plotting.show_source(systems.heated_plate)
plate = systems.heated_plate(cells=100)
W, T, example = plate.weight, plate.T, np.array([8.0, 2.0])
print(
    f"n = {plate.n:,}. W has {W.nnz:,} entries; a dense Gramian would take {8e-6 * plate.n**2:,.0f} MB."
)

# %% [markdown]
# ## First, a solver worth beating
#
# The Gramian is out of reach, and nothing in this lesson forms a dense $n \times n$ matrix. The usual remedy is conjugate gradients, with a simulation backwards and one forwards for each product $\Lambda\varphi$:
#
# $$-W\dot p = -Kp, \quad p(T) = \varphi, \qquad u = -R^{-1} B^\top p, \qquad W\dot x = -Kx + Bu .$$
#
# It would be easy to beat, and that would prove little. `plate.solve` does much better. Solving with $K + \sigma W$ brings out what the plate does on the time scale $1/\sigma$. So it factorises that matrix for three shifts $\sigma$, and applies the
# inverses again and again to $B$, the start and the target. This *rational Krylov* space serves one $\mu$ only. The problem is solved in it, and it grows until $\varphi$ has settled to seven digits.
#
# To check the result we do run the two simulations, by implicit Euler steps. At the optimum, the miss that comes out must equal the $\varphi$ that went in.


# %%
def simulate(problem, mu, adjoint, steps):
    """The states that the control of a final adjoint gives, of shape (steps + 1, n)."""
    W, B, dt = problem.mass, problem.B(mu), problem.T / steps
    step = splu((W - dt * problem.A(mu)).tocsc(), "MMD_AT_PLUS_A").solve
    costate, inputs, states = adjoint, [], [problem.initial(mu)]
    for _ in range(steps):
        costate = step(W @ costate)
        inputs.append(-B.T @ costate / problem.R)
    for u in reversed(inputs):
        states.append(step(W @ states[-1] + dt * B @ u))
    return np.array(states)


def timed(job, *arguments):
    began = time.perf_counter()
    return job(*arguments), time.perf_counter() - began


# %%
exact, seconds = timed(plate.solve, example)
print(
    f"plate.solve: ‖φ‖ = {plate.norm(exact.adjoint):.6f} and cost {exact.cost:.6f}, in {seconds:.2f} s"
)
mismatches = []
for steps in (100, 400):
    states, seconds = timed(simulate, plate, example, exact.adjoint, steps)
    mismatches.append(plate.norm(states[-1] - plate.target(example) - exact.adjoint))
    print(
        f"one pair of simulations with {steps} steps: mismatch {mismatches[-1]:.1e}, in {seconds:.2f} s"
    )
assert mismatches[1] < 0.01 and 3 < mismatches[0] / mismatches[1] < 5

# %% [markdown]
# Four times the steps give about a quarter of the mismatch, so what remains is the Euler method's own error. Compare the times, too. The whole exact solve costs about as much as *one* coarse pair of simulations.


# %%
def show_plate(axis, x, **style):
    """Draw nodal values, which run through y2 first, and outline the inclusions."""
    side = round(len(x) ** 0.5)
    for (left, right), (bottom, top) in INCLUSIONS:
        axis.plot(
            [left, right, right, left, left],
            [bottom, bottom, top, top, bottom],
            color="black",
            linewidth=1,
        )
    axis.set(xlabel="$y_1$", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return axis.imshow(
        x.reshape(side, side).T, origin="lower", extent=(0, 1, 0, 1), **style
    )


times = T * (
    1 - np.linspace(1, 0, 400) ** 3
)  # Crowded near T, where the control changes fastest.
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3))
left.plot(times, exact.control(times), label=["left edge, $u_1$", "right edge, $u_2$"])
now = left.axvline(T, color=plotting.GREY, linewidth=1)
left.set(xlabel="time $t$", ylabel="optimal heat flux")
left.legend()
image = show_plate(right, states[-1], cmap="magma", vmin=0.9, vmax=2.1)
right.set(ylabel="$y_2$", title="μ = (8, 2)")
figure.colorbar(image, label="temperature")
plt.show()

# %% [markdown]
# The heating grows with time, since early heat leaks away, and eases off at the end so that the edges do not overshoot. At the final time the left inclusion, which conducts well, has nearly one temperature throughout. Play the animation to watch it carry heat inwards.


# %%
def show_step(k):
    image.set_data(states[k].reshape(101, 101).T)
    now.set_xdata([T * k / 400] * 2)


plotting.animate(figure, show_step, range(0, 401, 25))

# %% [markdown]
# ## Reduce the dynamics
#
# The G-ROM reduced only $\varphi$, and left the simulations at full size. Kleikamp and Renelt (2024) reduce those too. We follow their idea, with a single basis $V$ for state and costate, orthonormal in $W$. It contains the start and the target.
# Write $x \approx V\hat x$, and ask that the equation hold when tested with $V$. This is **Galerkin projection**:
#
# $$\dot{\hat x} = -\hat K(\mu)\, \hat x + \hat B u, \qquad \hat K(\mu) = V^\top K_0 V + \mu_1 V^\top K_1 V + \mu_2 V^\top K_2 V, \qquad \hat B = V^\top B .$$
#
# The three small matrices are computed offline. What is left is a problem like lesson 14's, with $k < 100$ states and a symmetric matrix. Online we diagonalise $\hat K$, write down its Gramian in closed form, and solve. There are no time steps.

# %%
plotting.show_source(projection.optimum)

# %% [markdown]
# ## A bound that never touches $n$
#
# Lesson 14's residual needs the true Gramian, so we need another certificate. To shorten the formulas, rescale the inputs so that $R = I$. Put the reduced state and costate into the *full* equations. They leave residuals
#
# $$\rho_x(t) = Bu - KV\hat x - WV\dot{\hat x}, \qquad \rho_p(t) = WV\dot{\hat p} - KV\hat p .$$
#
# **Step 1: from residuals to the errors of a simulation.** Drive the full plate with the reduced control. Its distance $e$ from the reduced state obeys $W\dot e = -Ke + \rho_x$, and starts at zero. Multiply by $e^\top$, and write $\|e\|_K^2 = e^\top K e$:
#
# $$\tfrac12 \tfrac{d}{dt} \|e\|^2 + \|e\|_K^2 = e^\top \rho_x \le \|e\|_K\, \|\rho_x\|_{K^{-1}} \le \|e\|_K^2 + \tfrac14 \|\rho_x\|_{K^{-1}}^2 .$$
#
# Cancel $\|e\|_K^2$ and integrate: the final state is wrong by at most the number $a$ below. For the costate's error, integrate the first inequality backwards and drop the first term: then $\int \|e_p\|_K^2\, dt \le \int \|\rho_p\|_{K^{-1}}^2\, dt$. So the control that we read off the reduced costate differs from the full costate's by some $\delta(t)$ of norm at most $b$, where
#
# $$a^2 = \tfrac12 \int_0^T \|\rho_x\|_{K^{-1}}^2\, dt, \qquad b^2 = \|B^\top K^{-1} B\| \int_0^T \|\rho_p\|_{K^{-1}}^2\, dt .$$
#
# **Step 2: from there to the optimum.** In the notation of lesson 14, the reduced answer satisfies the *true* optimality conditions up to those two defects: $\tilde u = -S^*\tilde\varphi + \delta$ and $\tilde\varphi = d + S\tilde u - e(T)$. Subtract the exact conditions:
#
# $$(I + SS^*)(\tilde\varphi - \varphi) = S\delta - e(T), \qquad (I + S^*S)(\tilde u - u) = \delta + S^* e(T) .$$
#
# If $s$ is a singular value of $S$, then $1/(1 + s^2) \le 1$ and $s/(1 + s^2) \le 1/2$. That proves the first two of the following, and the third comes as in lesson 14:
#
# $$\|\tilde\varphi - \varphi\| \le a + \tfrac12 b, \qquad \|\tilde u - u\|_R \le b + \tfrac12 a, \qquad J(\tilde u) - J(u) \le \tfrac12 (a + b)^2 .$$
#
# The cost that the reduced model *reports* is that of the reduced plate, so `cost_bound` adds $\|\tilde\varphi\|\, a + a^2/2$ to cover it as well.
#
# **Step 3: make it cheap.** Three things still look expensive, and none is.
#
# - $K(\mu)^{-1}$ changes with $\mu$. But each $K_q \succeq 0$, so $K(\mu) \succeq c\, \bar K$ with $\bar K = K(1, 1)$ and $c = \min(1, \mu_1, \mu_2)$. We use $\bar K^{-1}/c$, and factorise once.
# - The residuals have length $n$. But they are combinations of fixed vectors, the columns of $B$, $K_q V$ and $WV$. We tabulate the inner products of those vectors offline.
# - The integrals run over time. But in the eigenvectors of $\hat K$ every signal is a sum of exponentials, so they have closed forms. No quadrature error can spoil the bound.
#
# > **What is certified.** The distance from the optimum of *this finite element system, in continuous time*. The mesh's own error is not included, and we measure it below. Round-off is covered by an allowance, which is estimated and not proved.
#
# ## Find the basis
#
# With a bound in hand, lesson 13's weak greedy loop applies once more. Only the enrichment changes. The basis must now hold whole trajectories, so at the worst parameter we solve exactly, subtract what the basis
# already captures of the state and the costate, and add the six leading POD modes of the rest. This is called **POD-greedy**. At the end, one more POD over all the training trajectories
# drops the directions that the tolerance can spare. `rom.greedy` switches to this method by itself beyond 2,000 states (see [reduced models](../book/reduced-models.md) in the manual).
#
# We want a relative error of $10^{-3}$. The adjoint's norm is above 0.3 throughout the box, so we set the tolerance a little under $3 \cdot 10^{-4}$.

# %%
TOLERANCE = 2.8e-4
model, offline = timed(rom.greedy, plate, plate.grid(7), TOLERANCE)
print(f"{model}, from {len(model.picks)} sparse solves in {offline:.1f} s")

answers = [model.solve(mu) for mu in plate.sample(200, seed=SEED)]
# The true adjoint is at least as long as the reduced one, less the bound.
relative = max(
    each.error_bound / (plate.norm(each.adjoint) - each.error_bound) for each in answers
)
print(f"the largest certified relative error at 200 new parameters: {relative:.1e}")
assert model.converged and relative < 1e-3 and 70 < model.basis.shape[1] < 100

# %%
figure, axes = plt.subplots(1, 4, figsize=(10, 2.8), width_ratios=[1.3, 1, 1, 1])
axes[0].semilogy(
    model.history, "o-", color=COLOURS["G-ROM"], markersize=3, label="largest bound"
)
axes[0].axhline(TOLERANCE, color=plotting.GREY, linestyle=":", label="tolerance")
axes[0].set(
    xlabel="greedy steps",
    ylabel="error in the adjoint",
    xticks=range(0, len(model.history), 5),
)
axes[0].legend()
for axis, j in zip(axes[1:], [3, 20, 60], strict=True):
    vector = model.basis[:, j - 1]
    show_plate(axis, vector / abs(vector).max(), cmap="RdBu_r", vmin=-1, vmax=1)
    axis.set(title=f"basis vector {j}", ylabel="$y_2$")
plt.show()

# %% [markdown]
# The bound falls steadily, by more than three digits, and the last point shows what dropping the spare directions gives back. Early basis vectors are broad. Later ones hold fine detail: thin layers along the edges, which form just after the flux is switched on, and kinks where the materials meet.
#
# ## How sharp is the bound?
#
# We compare with exact solves at eight more parameters. The control's error is measured by quadrature.

# %%
true, bounds = [], []
for mu in progress_bar(plate.sample(8, seed=SEED + 1), "exact solves"):
    ours, truth = model.solve(mu), plate.solve(mu)
    squared = plate.R * ((ours.control(times) - truth.control(times)) ** 2).sum(axis=1)
    control_error = np.sqrt(trapezoid(squared, times))
    true.append(
        [
            plate.norm(ours.adjoint - truth.adjoint),
            control_error,
            abs(ours.cost - truth.cost),
        ]
    )
    bounds.append([ours.error_bound, ours.control_bound, ours.cost_bound])
ratios = np.divide(bounds, true)
table = {
    "median error": np.median(true, axis=0),
    "median bound": np.median(bounds, axis=0),
}
table |= {"least ratio": ratios.min(axis=0), "median ratio": np.median(ratios, axis=0)}
assert (
    ratios.min() >= 1
    and 20 < table["median ratio"][0] < 200
    and all(table["median ratio"][1:] > 1000)
)
pd.DataFrame(table, index=["adjoint", "control", "reported cost"]).map(
    lambda value: f"{value:.2g}"
)

# %% [markdown]
# Every bound holds (proved), and none is tight. The adjoint's is 20 to 200 times the error (observed), where lesson 15's G-ROM was within a factor of 3. Step 1 is to blame: it charges for every residual in full, although the residuals are
# made of fine detail that diffusion soon erases. The other two bounds are more than a thousand times too large. The basis holds both the state and the costate, so the errors in the control and the cost
# are *products* of two small errors, and our proof does not use that. The price of a loose bound is a larger basis than the accuracy needs.
#
# ## Does it pay?
#
# We repeat the offline phase on two coarser meshes. Each timed job is a complete answer, with its control at 100 times. The reduced one includes its bounds, and the exact one is spared them. The reduced answer's $\varphi$ stays as $k$ coefficients: to expand it to $n$ values is one more product, done only if you ask.

# %%
models, offline_seconds = {100: model}, {100: offline}
for cells in (50, 70):
    coarse = systems.heated_plate(cells)
    models[cells], offline_seconds[cells] = timed(
        rom.greedy, coarse, coarse.grid(7), TOLERANCE
    )


def fastest(solver, repeat):
    return min(
        timeit.repeat(
            lambda: solver.solve(example).control(times[::4]), number=1, repeat=repeat
        )
    )


rows = [
    (
        each.problem.n,
        each.basis.shape[1],
        offline_seconds[cells],
        fastest(each.problem, 2),
        fastest(each, 100),
    )
    for cells, each in sorted(models.items())
]
speed = pd.DataFrame(
    rows, columns=["n", "k", "offline, s", "exact, s", "online, s"]
).set_index("n")
speed["speed-up"] = speed["exact, s"] / speed["online, s"]
speed["break-even"] = np.ceil(
    speed["offline, s"] / (speed["exact, s"] - speed["online, s"])
)
assert speed["k"].max() < 1.4 * speed["k"].min()
speed.map(lambda value: f"{value:.3g}")

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3))
largest = speed.iloc[-1]
requests = np.arange(3 * largest["break-even"])
for name, colour, column, start in [
    ("exact", COLOURS["exact"], "exact, s", 0),
    ("reduced", COLOURS["G-ROM"], "online, s", largest["offline, s"]),
]:
    left.loglog(speed.index, speed[column], "o-", color=colour, label=name)
    right.plot(requests, start + requests * largest[column], color=colour, label=name)
left.set(xlabel="states $n$", ylabel="seconds for one answer")
left.set_xticks(speed.index, speed.index)
left.xaxis.minorticks_off()
right.set(
    xlabel="requests",
    ylabel="seconds in all",
    title=f"n = {plate.n:,}, offline phase included",
)
right.legend()
plt.show()

# %% [markdown]
# The exact solver's time grows with $n$. The online time depends on $k$ alone, and $k$ creeps up only because a finer mesh has thinner layers to resolve. So the speed-up grows with the mesh:
# `benchmarks/reduced_large.py` carries the table on to larger ones. On the right, the lines cross at the **break-even** count. For fewer requests than that, do not build a reduced model.
#
# Before polishing further, ask what the mesh itself costs. Every node of the coarsest mesh is also a node of the finest, so we can compare the two exact adjoints there.

# %%
coarse = models[50].problem
on_coarse_nodes = exact.adjoint.reshape(101, 101)[::2, ::2].ravel()
mesh_change = coarse.norm(coarse.solve(example).adjoint - on_coarse_nodes)
bound = models[50].solve(example).error_bound
print(
    f"halving the mesh width moves φ by {mesh_change:.1e}; the coarse model's bound is {bound:.1e}"
)
assert 0.3 < mesh_change / bound < 10

# %% [markdown]
# The two are of the same order (observed), and the bound knows nothing of the first. A tighter tolerance would certify digits of the finite element model that are not digits of the plate.
#
# ## Break it: an insulator
#
# Training saw only inclusions that conduct *better* than the plate. Now let the left one conduct worse.

# %%
conductivities = np.geomspace(0.01, 100, 9)
pairs = [
    (model.solve([c, 2.0]), plate.solve([c, 2.0])) for c in progress_bar(conductivities)
]
errors = np.array([plate.norm(ours.adjoint - truth.adjoint) for ours, truth in pairs])
limits = np.array([ours.error_bound for ours, _ in pairs])

figure, axis = plt.subplots()
axis.loglog(conductivities, errors, "o-", color=COLOURS["G-ROM"], label="true error")
axis.loglog(
    conductivities,
    limits,
    "o:",
    color=COLOURS["G-ROM"],
    fillstyle="none",
    label="bound",
)
axis.axvspan(1, 10, color=plotting.GREY, alpha=0.15, label="training range")
axis.set(xlabel=r"conductivity $\mu_1$, at $\mu_2 = 2$", ylabel="error in the adjoint")
axis.legend()
assert (
    all(errors <= limits)
    and errors[0] > 10 * TOLERANCE
    and errors[-1] < TOLERANCE < limits[-1]
)
assert limits[0] > plate.norm(pairs[0][1].adjoint)

# %% [markdown]
# To the right the model stays accurate, although its bound can no longer prove the tolerance: a conductivity of 100 flattens the temperature in the inclusion, much as 10 did. To the left it fails. Heat creeps into an insulator in a thin layer, and no basis vector has that shape.
# The bound holds throughout, but it is hit twice, by a large residual and by the constant $c = \mu_1$. At 0.01 it exceeds $\|\varphi\|$ itself, so it no longer tells us anything except not to trust the answer.
#
# Each move of these sliders solves the problem with 10,201 states, and certifies it. Make an inclusion insulate, until the bound exceeds 0.1. Does anything in the picture warn you, or only the title?


# %% tags=["remove-output"]
def draw(log10_mu1=0.9, log10_mu2=0.3):
    mu = 10.0 ** np.array([log10_mu1, log10_mu2])
    answer = model.solve(mu)
    figure, axis = plt.subplots(figsize=(5.5, 4), layout="none")
    picture = show_plate(
        axis, plate.target(mu) + answer.adjoint, cmap="magma", vmin=0.9, vmax=2.1
    )
    axis.set(
        ylabel="$y_2$",
        title=f"μ = ({mu[0]:.3g}, {mu[1]:.3g}), error ≤ {answer.error_bound:.1e}",
    )
    figure.colorbar(picture, label="final temperature")
    plt.show()


plotting.explore(draw, log10_mu1=(-2.0, 2.0, 0.1), log10_mu2=(-2.0, 2.0, 0.1))

# %% [markdown]
# ## No offline phase: an adaptive hierarchy
#
# That failure came from guessing in advance which parameters would be asked for. A certificate lets us stop guessing (Haasdonk et al. 2023; Kleikamp 2024). Start with *nothing*, and for each request:
#
# 1. Ask the learned model. If its bound meets the tolerance, answer.
# 2. Otherwise ask the G-ROM. If its bound meets the tolerance, answer, and keep the parameter as a training example.
# 3. Otherwise solve exactly, and add the solution to the basis.
#
# Each model teaches the one above it, exactly where that one has just failed. Correctness never depends on how well the learning goes: only the speed does.


# %%
class Hierarchy:
    def __init__(self, problem, tolerance):
        self.problem, self.tolerance = problem, tolerance
        self.basis, self.examples, self.fitted_on = np.empty((problem.n, 0)), [], 0
        self.guess = lambda mu: np.zeros(problem.n)

    def solve(self, mu):
        equation = self.problem.equation(mu)
        answer = equation.certify(self.guess(mu), "GPR")
        if answer.error_bound <= self.tolerance:
            return answer
        answer = equation.certify(
            self.basis @ equation.least_squares(self.basis), "G-ROM"
        )
        if answer.error_bound > self.tolerance:
            answer = equation.solve()
            self.basis = rom.extend(self.basis, answer.adjoint, self.problem.weight)
        self.examples.append((mu, equation))
        if (
            len(self.examples) >= 1.1 * self.fitted_on + 4
        ):  # Fitting is slow, so wait for enough news.
            self.refit()
        return answer

    def refit(self):
        basis, x = self.basis, np.array([mu for mu, _ in self.examples])
        # The basis may have grown, so every example gets its coefficients afresh.
        y = np.array([equation.least_squares(basis) for _, equation in self.examples])
        fitted = maps.fit_gpr(x, y, maps.choose_lengths(x, y))
        self.guess, self.fitted_on = lambda mu: basis @ fitted(mu[None])[0], len(x)


# %% [markdown]
# We go back to the rod of lesson 14, with Kleikamp's sizes: $n = 200$, a tolerance of $10^{-4}$ and 10,000 requests. We add one surprise. Halfway through, the conductivity moves from $[1, 2]$ to $[0.25, 1]$, and nobody tells the hierarchy.
# As an audit, every request is also solved exactly.


# %%
def serve(hierarchy, stream):
    """For each request: who answered, the bound, the true error, and the seconds of both solvers."""
    problem, rows = hierarchy.problem, []
    for mu in progress_bar(stream, "requests"):
        (ours, seconds), (truth, exact_seconds) = (
            timed(hierarchy.solve, mu),
            timed(problem.solve, mu),
        )
        error = problem.norm(ours.adjoint - truth.adjoint)
        rows.append((ours.source, ours.error_bound, error, seconds, exact_seconds))
    columns = ["source", "bound", "error", "seconds", "exact seconds"]
    return pd.DataFrame(rows, columns=columns, index=range(1, len(rows) + 1))


rod, rng = systems.boundary_heat(n=200), np.random.default_rng(SEED)
stream = np.vstack(
    [
        rng.uniform([1, 0.5], [2, 1.5], (5000, 2)),
        rng.uniform([0.25, 0.5], [1, 1.5], (5000, 2)),
    ]
)
log = serve(Hierarchy(rod, tolerance=1e-4), stream)

# %%
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True)
for axis, start, title in zip(
    axes, (0, 5000), ("from the start", "after the change"), strict=True
):
    part = log.iloc[start : start + 5000]
    for source, size in (("GPR", 2), ("G-ROM", 5), ("exact", 7)):
        bound = part.bound[part.source == source].clip(lower=1e-7)
        axis.loglog(
            bound.index - start,
            bound,
            "o",
            color=COLOURS[source],
            markersize=size,
            label=source,
        )
    axis.axhline(1e-4, color=plotting.GREY, linestyle=":", label="tolerance")
    axis.set(xlabel=f"requests {title}")
axes[0].set_ylabel("error bound (drawn at 1e-7 if smaller)")
figure.legend(*axis.get_legend_handles_labels(), loc="outside right center")
plt.show()

counts = log.source.value_counts()
print(*(f"{source}: {count:,}" for source, count in counts.items()), sep=", ")
print(f"largest bound {log.bound.max():.2e}, largest true error {log.error.max():.2e}")
print(
    f"hierarchy, learning included: {log.seconds.sum():.1f} s; exact: {log['exact seconds'].sum():.1f} s"
)
assert all(log.bound <= 1e-4) and all(log.error <= log.bound)
assert counts["exact"] < 20 and counts["GPR"] > 9800
assert log.source[1] == "exact" and "exact" in set(log.source.loc[5001:5100])

# %% [markdown]
# Read each panel from left to right, on its logarithmic axis. The exact solver answers the first few requests, the G-ROM the next few dozen, and then the learned model takes over, with a little help now and then. After the change the same thing
# happens again, unprompted. Of 10,000 requests fewer than 20 needed an exact solve, and the learned model answered more than 98% (observed). No answer missed the tolerance (proved, and audited).
#
# The printed times repeat the verdict of lesson 15. For this small rod the hierarchy gains little or nothing on our direct solver, because each certificate still builds the Gramian. What it saves is *exact solves*, so it pays where they are dear:
# when they take many simulations, as in Kleikamp's paper, or when the cheaper levels are free of $n$, as for the plate.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("16.1")` gives a first step, and
# `solutions/16_large_systems.py` has worked answers.
#
# ### 16.1 Break even
#
# A share `rejected` of the reduced answers miss the tolerance, and those requests are then solved exactly as well. Return the least number of requests for which the offline phase has been repaid on average, or `np.inf` if it never is.


# %% tags=["exercise"]
def break_even(offline, online, exact, rejected):
    """A whole number of requests. The first three arguments are times."""
    raise NotImplementedError


check("16.1", break_even)

# %% [markdown]
# ### 16.2 Project a system
#
# The basis $V$ is *not* orthonormal. Project $W\dot x = -Kx + Bu$ by Galerkin's rule, and write the result as $\dot{\hat x} = F\hat x + Gu$. For $\hat x_0$, make $V\hat x_0$ the closest point to $x_0$ in the norm of $W$.


# %% tags=["exercise"]
def galerkin(W, K, B, initial, V):
    """F (k, k), G (k, m) and the reduced start (k,). W and K are sparse, and V is (n, k)."""
    raise NotImplementedError


check("16.2", galerkin)

# %% [markdown]
# ### 16.3 Keep a tolerance
#
# `solvers` is a list of functions of `mu`, cheapest first. Each returns an answer with an `error_bound`. Return the first answer that is certified to meet the tolerance, and call no solver that you do not need.
# A learned model that has gone wrong may report a bound of NaN. If no solver is good enough, raise a `ValueError`.


# %% tags=["exercise"]
def first_certified(solvers, mu, tolerance):
    """One solver's answer."""
    raise NotImplementedError


check("16.3", first_certified)

# %% [markdown]
# ### 16.4 The residual's integral, in closed form
#
# A residual is $\rho(t) = \sum_j \beta_j e^{\lambda_j t}\, r_j$, with fixed vectors $r_j$ and rates $\lambda_j \le 0$. The table $\Gamma_{ij} = r_i^\top K^{-1} r_j$ was made offline. Return $\int_0^T \|\rho\|_{K^{-1}}^2\, dt$ exactly.
# The rates range from $-10^6$ to 0, and may be 0 or very close to it.


# %% tags=["exercise"]
def residual_integral(table, amplitudes, rates, T):
    """A number, from Γ (k, k), β (k,) and λ (k,)."""
    raise NotImplementedError


check("16.4", residual_integral)

# %%
hint("16.1")

# %% [markdown]
# ## Summary
#
# - To make a certified answer independent of $n$, reduce the dynamics as well as the adjoint. Affine terms move all work of size $n$ offline.
# - An energy estimate turns the residuals of the state and the costate into bounds on the adjoint, the control and the cost (proved, for symmetric diffusion). They refer to the finite element system in continuous time.
# - Fewer than 100 basis vectors certify the plate to $10^{-3}$. The adjoint's bound is 20 to 200 times the true error, and of the order of the mesh's own error (observed).
# - The speed-up over a good sparse solver grows with $n$, and the offline phase is repaid only after the break-even count.
# - An adaptive hierarchy needs no offline phase and no training set. The certificate keeps every answer within the tolerance, and decides who learns what.
#
# ## References
#
# - H. Kleikamp and L. Renelt, *Two-stage model reduction approaches for the efficient and certified solution of parametrized optimal control problems*, arXiv:2408.15900, 2024. Reduction of the dynamics as well as the adjoint, with their residuals in the bound, for a 2-D heat problem with inclusions.
# - H. Kleikamp, *Application of an adaptive model hierarchy to parametrized optimal control problems*, arXiv:2402.10708, 2024.
# - B. Haasdonk, H. Kleikamp, M. Ohlberger, F. Schindler and T. Wenzel, *A new certified hierarchical and adaptive RB-ML-ROM surrogate model for parametrized PDEs*, SIAM J. Sci. Comput. 45(3), A1039–A1065, 2023.
# - M. A. Grepl and A. T. Patera, *A posteriori error bounds for reduced-basis approximations of parametrized parabolic partial differential equations*, ESAIM: M2AN 39(1), 157–181, 2005.
# - T. Gustafsson and G. D. McBain, *scikit-fem: A Python package for finite element assembly*, Journal of Open Source Software 5(52), 2369, 2020.
