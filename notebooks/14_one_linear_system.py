# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 14 · Optimal control as one linear system
#
# Lesson 13 could compress and certify any family of linear systems $A(\mu)x = b(\mu)$. An optimal control problem does not look like one: its unknown is a function of time,
# and it is tied to a differential equation. **Can we turn it into a single linear system, and does a small residual of that system then promise a good control?**
# The answer to the first half is yes. The answer to the second is "not always", and we shall repair that.
#
# By the end of this lesson you will be able to
#
# - derive the equation for the final-time adjoint, and compute its Gramian for any matrix $A$;
# - check the result against a direct transcription, which knows nothing of adjoints;
# - prove bounds on the error in the adjoint, in the control and in the cost, for every weight $M \succeq 0$;
# - reduce and learn a family of heat or wave problems, or one of your own.
#
# You need the matrix exponential, the eigenvalues of symmetric matrices, and the weak greedy algorithm of lesson 13.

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
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.linalg import norm
from scipy.integrate import trapezoid
from scipy.interpolate import CubicSpline
from scipy.linalg import expm, solve_continuous_lyapunov

from l2c_course import plotting, rom, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar
from l2c_course.rom.flows import gramian_by_doubling

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## The problem
#
# A linear system $\dot x = Ax + Bu$ starts at $x_0$. At time $T$ it should be near a target, at a modest price in control:
#
# $$J(u) = \tfrac12 \big\langle M (x(T) - x^{\text{target}}),\, x(T) - x^{\text{target}} \big\rangle + \tfrac12 \int_0^T u^\top R\, u \,dt, \qquad M \succeq 0, \quad R \succ 0 .$$
#
# The dynamics, the start and the target may all depend on parameters $\mu$. We use the two examples of Kleikamp, Lazar and Molinari (2025), both on 100 grid points of spacing $h$ in $0 < y < 1$.
#
# | | equation | controls | from $\sin \pi y$ to | $M$ | $T$ | parameters |
# |---|---|---|---|---|---|---|
# | **heat** | $z_t = \mu_1 z_{yy}$ | the temperature of each end | $\mu_2 y$ | $I$ | 0.1 | $[1, 2] \times [0.5, 1.5]$ |
# | **wave** | $z_{tt} + 10 z_t = \mu z_{yy}$ | the height of the right end | $y$, at rest | $10 I$ | 1 | $[3, 10]$ |
#
# Think of a rod and of a string. The wave's state holds heights and velocities, so it has $n = 200$ entries. The inner product $\langle x, x' \rangle = h\, x^\top x'$ imitates an integral over $y$, and in it the adjoint of $B$ is $B^* = h B^\top$.

# %%
plotting.show_source(systems.damped_wave)
heat, wave = systems.boundary_heat(), systems.damped_wave()
cases = {"heat": (heat, np.array([1.5, 0.75])), "wave": (wave, np.array([5.0]))}
h = heat.weight
y = h * np.arange(1, 101)

# %% [markdown]
# ## From a function of time to one vector
#
# **Step 1: remove the differential equation.** By variation of constants the final state is an affine function of the control. So is its miss:
#
# $$x(T) - x^{\text{target}} = d + Su, \qquad d = e^{AT} x_0 - x^{\text{target}}, \qquad Su = \int_0^T e^{A(T - t)} B u(t)\, dt .$$
#
# Here $d$ is the miss without control. Measure controls by their price, $\|u\|_R^2 = \int_0^T u^\top R u\, dt$. Then the cost is a plain quadratic,
# $J = \tfrac12 \langle M(d + Su), d + Su \rangle + \tfrac12 \|u\|_R^2$.
#
# **Step 2: find the adjoint of $S$.** Move the matrices to the other side of the inner product:
#
# $$\langle \varphi, Su \rangle = \int_0^T \big( B^* e^{A^\top (T - t)} \varphi \big)^\top u \, dt, \qquad \text{so} \qquad (S^* \varphi)(t) = R^{-1} B^* e^{A^\top (T - t)} \varphi .$$
#
# The vector $e^{A^\top (T - t)} \varphi$ solves $-\dot p = A^\top p$ backwards from $p(T) = \varphi$. It is the costate of Pontryagin's principle, which lesson 03 met as backpropagation.
#
# **Step 3: set the gradient to zero.** $J$ is strictly convex, so its one minimiser is where $u + S^* M (d + Su) = 0$. Give the weighted miss a name:
#
# $$u = -S^* \varphi, \qquad \varphi = M (d + Su) .$$
#
# The first equation says that the optimal control, out of all functions of time, lies in a family with only $n$ degrees of freedom. Put it into the second:
#
# $$\boxed{(I + M\Lambda)\, \varphi = M d}, \qquad \Lambda = S S^* = \int_0^T e^{As} B R^{-1} B^* e^{A^\top s}\, ds .$$
#
# $\varphi$ is the **final-time adjoint**, and $\Lambda$ the weighted **controllability Gramian**. It is symmetric and positive semidefinite, because $\langle \varphi, \Lambda \varphi \rangle = \|S^*\varphi\|_R^2$ is the squared size of a control.
# The optimal cost comes out as $\tfrac12 \langle \varphi, d \rangle$. Mind the right-hand side when you compare with Lazar's talk, whose slide has $-d$ there, without the $M$.
#
# ## Computing the Gramian
#
# Put $GG^\top = B R^{-1} B^*$. Two textbook recipes turn the integral into linear algebra. Differentiating the integrand gives a *Lyapunov equation*,
# $A\Lambda + \Lambda A^\top = e^{AT} GG^\top e^{A^\top T} - GG^\top$. Or one can read $\Lambda$ off the exponential of a *block matrix*.


# %%
def gramian_by_lyapunov(A, G, T):
    moved = expm(A * T) @ G
    return solve_continuous_lyapunov(A, moved @ moved.T - G @ G.T)


def gramian_by_block(A, G, T):
    n = len(A)
    block = expm(T * np.block([[-A, G @ G.T], [0 * A, A.T]]))
    return block[n:, n:].T @ block[:n, n:]


def scaled_inputs(problem, mu):
    """A matrix G with G Gᵀ = B R⁻¹ B*."""
    return problem.B(mu) @ np.linalg.cholesky(
        problem.weight * np.linalg.inv(np.atleast_2d(problem.R))
    )


# %% [markdown]
# Each has a blind spot. The Lyapunov equation is singular when two eigenvalues of $A$ sum to zero, as for any integrator or undamped oscillator. The block matrix contains $-A$, which runs the heat equation
# backwards. A third recipe has neither fault. Over a very short time the integral is a Taylor series, and splitting $[0, 2t]$ in the middle doubles the time:
#
# $$\Lambda(2t) = \Lambda(t) + e^{At} \Lambda(t)\, e^{A^\top t} .$$
#
# We try all three where the answer is known in closed form: on a cart pushed by a force, and on the heat equation, whose $A$ is symmetric and can be diagonalised.

# %%
plotting.show_source(gramian_by_doubling)

# %%
A, G = heat.A(cases["heat"][1]).toarray(), scaled_inputs(*cases["heat"])
rates, modes = np.linalg.eigh(A)
sums = np.add.outer(rates, rates)
heat_gramian = (
    modes @ (modes.T @ G @ G.T @ modes * np.expm1(sums * heat.T) / sums) @ modes.T
)
known = {
    "cart": (
        np.eye(2, k=1),
        np.array([[0.0], [1.0]]),
        1.0,
        np.array([[1 / 3, 1 / 2], [1 / 2, 1]]),
    ),
    "heat": (A, G, heat.T, heat_gramian),
}

# %%
recipes = {"Lyapunov": gramian_by_lyapunov, "block": gramian_by_block}
recipes["doubling"] = lambda *system: gramian_by_doubling(*system)[1]
errors = pd.DataFrame(index=list(recipes), columns=list(known), dtype=float)
with warnings.catch_warnings(
    action="ignore"
):  # The two failures are what we came to see.
    for name, (*system, truth) in known.items():
        errors[name] = [
            norm(recipe(*system) - truth) / norm(truth) for recipe in recipes.values()
        ]
assert (
    not errors.loc["Lyapunov", "cart"] < 0.1 and not errors.loc["block", "heat"] < 0.1
)
assert all(errors.loc["doubling"] < 1e-10)
errors.map(lambda value: f"{value:.0e}").rename_axis("relative error")

# %% [markdown]
# The Lyapunov equation gets the cart wrong, and the block exponential overflows on the rod. Doubling is right for both. With it, the whole optimal control problem takes three lines.
# `problem.solve` does the same, with the closed form when $A$ is symmetric.


# %%
def solve_directly(problem, mu):
    """The adjoint φ, the Gramian Λ and the free miss d."""
    propagator, gramian = gramian_by_doubling(
        problem.A(mu).toarray(), scaled_inputs(problem, mu), problem.T
    )
    gap, M = (
        propagator @ problem.initial(mu) - problem.target(mu),
        np.dot(problem.M, np.eye(problem.n)),
    )
    return np.linalg.solve(np.eye(problem.n) + M @ gramian, M @ gap), gramian, gap


# %%
exact, gramians, found = {}, {}, {}
for name, (problem, mu) in cases.items():
    adjoint, gramians[name], gap = solve_directly(problem, mu)
    exact[name] = problem.solve(mu)
    assert problem.norm(adjoint - exact[name].adjoint) < 1e-6
    assert np.isclose(h * adjoint @ gap / 2, exact[name].cost, rtol=1e-5)
    first, last = exact[name].control([0, problem.T])[:, -1]
    found[name] = problem.norm(exact[name].adjoint), first, last, exact[name].cost
table = pd.DataFrame(
    found, index=["‖φ‖", "right end at t = 0", "right end at t = T", "cost"]
)
assert np.allclose(
    table["heat"],
    [0.023477262, 0.07307063, 0.76675878, 0.0024194071],
    rtol=1e-6,
    atol=0,
)
assert np.allclose(
    table["wave"], [0.20611121, -0.02288108, 0.17784083, 0.030926814], rtol=1e-6, atol=0
)
table.map(lambda value: f"{value:.8g}")

# %% [markdown]
# These are the course's reference values, for $\mu = (1.5, 0.75)$ and $\mu = 5$. They are exact in time: nothing above took a time step.
#
# ## A second opinion: direct transcription
#
# A derivation can hide a wrong sign or a lost factor of $h$. So we solve the problem again, the way MPC would. Hold the input constant on each of $N$ intervals. One interval then maps $x$ to $Ex + Du$ exactly,
# $S$ becomes a matrix, and $J$ a quadratic function of the $N$ input values. No adjoint appears anywhere.


# %%
def transcribe(problem, mu, steps):
    """The best inputs that are constant on each step, the states that they give, and their cost. M is a number."""
    n, m, dt, weight = (
        problem.n,
        problem.inputs,
        problem.T / steps,
        problem.M * problem.weight,
    )
    one_step = expm(
        dt
        * np.block([[problem.A(mu).toarray(), problem.B(mu)], [np.zeros((m, n + m))]])
    )
    E, D = one_step[:n, :n], one_step[:n, n:]
    effects, free = [D], E @ problem.initial(mu)
    for _ in range(steps - 1):
        effects, free = [E @ effects[0], *effects], E @ free
    S, price = np.hstack(effects), dt * np.kron(np.eye(steps), problem.R)
    u = np.linalg.solve(
        weight * S.T @ S + price, weight * S.T @ (problem.target(mu) - free)
    )
    states = [problem.initial(mu)]
    for held in u.reshape(steps, m):
        states.append(E @ states[-1] + D @ held)
    miss = states[-1] - problem.target(mu)
    return (
        u.reshape(steps, m),
        np.array(states),
        (weight * miss @ miss + u @ price @ u) / 2,
    )


# %%
figure, axes = plt.subplots(1, 3, figsize=(10, 3.2))
counts, excess = 25 * 2 ** np.arange(6), {}
for axis, (name, (problem, mu)), marker in zip(axes, cases.items(), "os", strict=False):
    times, edges = np.linspace(0, problem.T, 2001), np.linspace(0, problem.T, 101)
    axis.plot(
        times,
        exact[name].control(times)[:, -1],
        color=COLOURS["exact"],
        label="from the adjoint",
    )
    held = transcribe(problem, mu, 100)[0][:, -1]
    axis.stairs(
        held,
        edges,
        baseline=None,
        color=COLOURS["MPC"],
        zorder=3,
        label="transcription, $N = 100$",
    )
    axis.set(xlabel="time $t$", ylabel="control at the right end", title=name)
    excess[name] = (
        np.array([transcribe(problem, mu, N)[2] for N in counts]) / exact[name].cost - 1
    )
    axes[2].loglog(counts, excess[name], marker + "-", color=COLOURS["MPC"], label=name)
axes[2].set(xlabel="intervals $N$", ylabel="relative excess cost")
axes[2].set_xticks(counts, counts)
axes[2].xaxis.minorticks_off()
axes[0].legend()
axes[2].legend()
assert all(
    all(curve > 0) and all(np.diff(curve) < 0) and curve[-1] < 1e-3
    for curve in excess.values()
)

# %% [markdown]
# The staircases follow the curves. Their cost is always above the optimum, as it must be, since they choose from fewer controls. It falls as the steps shrink, to within 0.1% at $N = 800$ (observed).
# The string needs many more steps than the rod, because each jump of its input sends a kink down it, and the cost sees that kink's speed. Both controls change fastest just before $T$:
# diffusion and damping erase fine detail, so only late inputs can shape it. The black band at the end of the wave's control is an oscillation too fast to draw, and too fast for the staircase to follow.
#
# Play the animation to see the string being steered. The dashed ramp is the target.

# %%
motion = transcribe(*cases["wave"], 400)[1]
figure, axis = plt.subplots(figsize=(6, 2.8))
axis.plot(y, y, "--", color=plotting.GREY, label="target")
(string,) = axis.plot(y, motion[0, :100], color=COLOURS["exact"], label="string")
axis.set(xlabel="position $y$", ylabel="height $z$", ylim=(-0.2, 1.6), title="t = 0.00")
axis.legend(loc="upper left", ncols=2)


def show_step(k):
    string.set_ydata(motion[k, :100])
    string.axes.set_title(f"t = {k / 400:.2f}")


plotting.animate(figure, show_step, range(0, 401, 20))

# %% [markdown]
# ## A residual that lies
#
# Now we have a linear system, and lesson 13 says that its residual bounds the error with the constant $c = 1 / \|(I + M\Lambda)^{-1}\|$. It is tempting to argue that $c \ge 1$: both $M$ and $\Lambda$ are positive semidefinite,
# so every eigenvalue of $I + M\Lambda$ is at least 1. The residual itself would then be a bound, with no constant to compute. The talk uses it so, and for its example, with $M = I$, that is right.
#
# The statement about eigenvalues is true. But a product of symmetric matrices is not symmetric unless they commute, as they do when $M$ is a multiple of $I$. And a matrix that is not symmetric
# can shorten a vector although all its eigenvalues are large. Suppose that we care most about the middle fifth of the rod. The last right singular vector of $I + M\Lambda$ is the error that hides best.


# %%
def weighted_rod(inside, outside):
    """The heat problem with one weight on the middle fifth, and another on the rest."""
    M = np.diag(np.where(abs(y - 0.5) < 0.1, inside, outside))
    same = {
        name: getattr(heat, name)
        for name in ("A", "B", "initial", "target", "R", "T", "bounds", "weight")
    }
    return rom.LinearQuadraticProblem(M=M, **same)


def best_hidden_error(problem):
    """The error of length 1 that has the shortest plain residual, and that residual's length."""
    _, values, directions = np.linalg.svd(
        np.eye(100) + np.dot(problem.M, gramians["heat"])
    )
    return directions[-1] / np.sqrt(h), values[-1]


# %%
example, middle = cases["heat"][1], weighted_rod(100.0, 1.0)
optimal, gramian, gap = solve_directly(middle, example)
guess = optimal + 0.01 * best_hidden_error(middle)[0]
plain = middle.norm(guess + middle.M @ gramian @ guess - middle.M @ gap)
print(f"true error {middle.norm(guess - optimal):.4f}, plain residual {plain:.4f}")
worst_factor = 1 / best_hidden_error(weighted_rod(100.0, 0.0))[1]
print(
    f"too small by a factor of {0.01 / plain:.1f}; with weight 0 on the rest of the rod, by {worst_factor:.1f}"
)
assert 2.5 < 0.01 / plain < 2.7 and 11 < worst_factor < 12

# %% [markdown]
# The "bound" is 2.6 times *smaller* than the error, and 11.5 times if the rest of the rod does not count at all. A certificate that can fail is worse than none.
#
# ## Three bounds that always hold
#
# The cure is to restore the symmetry. The optimal $\varphi$ is $M$ times something, so we lose nothing by writing $\varphi = M^{1/2} \psi$, and by asking the same of any guess. It is enough to solve
#
# $$(I + H)\, \psi = M^{1/2} d, \qquad H = M^{1/2} \Lambda M^{1/2},$$
#
# since multiplying by $M^{1/2}$ gives back the boxed equation. $H$ *is* symmetric and positive semidefinite. Take a guess $\tilde\psi$, its adjoint $\tilde\varphi = M^{1/2}\tilde\psi$, its control $\tilde u = -S^*\tilde\varphi$,
# and its residual $r = (I + H)\tilde\psi - M^{1/2} d$.
#
# > **Theorem.** For every $A$, $B$, $M \succeq 0$ and $R \succ 0$,
# >
# > $$\|\tilde\varphi - \varphi\| \le \|M\|^{1/2}\, \|r\|, \qquad \|\tilde u - u\|_R \le \tfrac12 \|r\|, \qquad 0 \le J(\tilde u) - J(u) \le \tfrac12 \|r\|^2 .$$
#
# *Proof.* The error $e = \tilde\psi - \psi$ satisfies $(I + H) e = r$. In an orthonormal basis of eigenvectors of $H$, with eigenvalues $\lambda_j \ge 0$, that reads $e_j = r_j / (1 + \lambda_j)$.
#
# 1. **Adjoint.** No $|e_j|$ exceeds $|r_j|$, and $\tilde\varphi - \varphi = M^{1/2} e$.
# 2. **Control.** The error in the control is $v = -S^* M^{1/2} e$. Since $SS^* = \Lambda$, and $4\lambda \le (1 + \lambda)^2$,
#    $$\|v\|_R^2 = \langle e, He \rangle = \sum_j \frac{\lambda_j}{(1 + \lambda_j)^2}\, r_j^2 \le \tfrac14 \|r\|^2 .$$
# 3. **Cost.** A quadratic exceeds its minimum by its second-order term alone, and $M^{1/2} S v = -He$. So
#    $$J(\tilde u) - J(u) = \tfrac12 \|v\|_R^2 + \tfrac12 \|He\|^2 = \tfrac12 \sum_j \frac{\lambda_j}{1 + \lambda_j}\, r_j^2 \le \tfrac12 \|r\|^2 . \qquad \blacksquare$$
#
# Nothing was assumed about stability or controllability, or about where the guess came from. `problem.certify(mu, guess)` computes all three bounds, and every answer of every solver in `rom` carries them.
# Each includes a small allowance for round-off, which is estimated and not proved.
#
# The proof also says when each bound is tight. We test that by spoiling the optimum along each eigenvector of $H$ in turn, and measuring the control's error by quadrature.

# %%
root = np.sqrt(middle.M)
eigenvalues, eigenvectors = np.linalg.eigh(root @ gramian @ root)
optimum, times = middle.solve(example), heat.T * (1 - np.geomspace(1, 1e-8, 1500))
shown, shares = eigenvalues > 1e-5, []
for direction in eigenvectors.T[shown]:
    answer = middle.certify(example, optimum.adjoint + root @ direction)
    v = answer.control(times) - optimum.control(times)
    control_error = np.sqrt(trapezoid((v @ middle.R * v).sum(axis=1), times))
    true = np.array(
        [
            middle.norm(answer.adjoint - optimum.adjoint),
            control_error,
            answer.cost - optimum.cost,
        ]
    )
    shares.append(true / [answer.error_bound, answer.control_bound, answer.cost_bound])
shares = np.array(shares)

# %%
figure, axis = plt.subplots(figsize=(8, 3.3))
lam = np.geomspace(1e-5, 1e3, 200)
theory = {
    "adjoint": 1 / (1 + lam),
    "control": 2 * np.sqrt(lam) / (1 + lam),
    "cost": lam / (1 + lam),
}
for (name, curve), measured, marker in zip(
    theory.items(), shares.T, "os^", strict=True
):
    (line,) = axis.semilogx(lam, curve, linewidth=1)
    axis.plot(eigenvalues[shown], measured, marker, color=line.get_color(), label=name)
axis.set(
    xlabel=r"eigenvalue $\lambda$ of $H$ along which the guess is wrong",
    ylabel="true error / bound",
)
figure.legend(loc="outside right center")
assert shares.max() <= 1.001 and all(shares.max(axis=0)[1:] > 0.95)

# %% [markdown]
# Markers are measurements, and lines come from the proof. Nothing rises above 1. The control's bound is attained at $\lambda = 1$ and the cost's at large $\lambda$, so neither constant can be improved.
# The adjoint's markers stay under their line, because $\|M\|^{1/2}$ allows for an error that sits wholly where the weight is largest. With $M = I$ they would lie on it.
#
# Read the right-hand side of the figure once more. An error along a large $\lambda$ is *small in the adjoint and large in the cost*: the Gramian magnifies it into a large miss. This will matter for the wave.
#
# Now choose the weights yourself. When does the plain residual fall below the error? Try equal weights, and try making both large.


# %% tags=["remove-output"]
def draw(inside=100.0, outside=1.0):
    rod = weighted_rod(inside, outside)
    error, residual = best_hidden_error(rod)
    bound = rod.certify(example, rod.solve(example).adjoint + error).error_bound
    figure, (left, right) = plt.subplots(1, 2, layout="none")
    figure.subplots_adjust(bottom=0.17, wspace=0.35)
    left.axvspan(0.4, 0.6, color=plotting.GREY, alpha=0.2)
    left.plot(y, error * np.sign(error[50]), color=COLOURS["exact"])
    left.set(xlabel="position $y$", ylabel="the error that hides best")
    colours = [plotting.VERMILION, COLOURS["exact"], COLOURS["G-ROM"]]
    bars = right.bar(
        ["plain\nresidual", "true\nerror", "proved\nbound"],
        [residual, 1, bound],
        color=colours,
    )
    right.bar_label(bars, fmt="%.2f")
    right.set(ylabel="length")
    plt.show()


weights = [0.1, 1.0, 10.0, 100.0, 1000.0]
plotting.explore(draw, inside=weights, outside=weights)

# %% [markdown]
# ## Reduce the heat and the wave
#
# With a linear system and a bound, the weak greedy algorithm applies unchanged. The **G-ROM** answers with the combination of basis vectors that has the shortest $r$.
# We take the paper's training sets and tolerances. It measures states by $h\|x\|_2$, which is $\sqrt h$ times our norm, so we convert.

# %%
tolerances = {"heat": 1e-6 / np.sqrt(h), "wave": 1e-2 / np.sqrt(h)}
models = {"heat": rom.greedy(heat, heat.grid(8), tolerances["heat"])}
models["wave"] = rom.greedy(wave, wave.grid(50), tolerances["wave"])
print(*(f"{name}: {model}" for name, model in models.items()), sep="\n")
assert [model.basis.shape[1] for model in models.values()] == [8, 17]

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3))
for (name, model), style in zip(models.items(), ["o-", "s--"], strict=True):
    left.semilogy(
        model.history, style, color=COLOURS["G-ROM"], markersize=4, label=name
    )
    spectrum = cases[name][0].M * np.linalg.svd(gramians[name], compute_uv=False)
    right.semilogy(
        np.arange(1, len(spectrum) + 1),
        spectrum,
        style[1:],
        color=COLOURS["exact"],
        label=name,
    )
    print(
        f"{name}: H has {np.sum(spectrum > 1)} eigenvalues above 1, and the largest is {spectrum[0]:,.0f}"
    )
left.set(
    xlabel="basis vectors $k$",
    ylabel="largest bound in training",
    xticks=range(0, 18, 4),
)
right.set(xlabel="index", ylabel="eigenvalue of $H$", ylim=(1e-8, 1e8))
left.legend()
right.legend()
assert spectrum[0] > 1e7
assert models["heat"].history[8] < 1e-5 * models["heat"].history[0]
assert models["wave"].history[17] > 1e-2 * models["wave"].history[0]

# %% [markdown]
# The heat equation gains five digits from 8 vectors. The wave gains fewer than two from 17, although it has only one parameter (observed). The right panel suggests why. Diffusion erases detail, so the control can reach
# few directions and the Gramian has few eigenvalues that matter. A wave carries detail along, at a speed $\sqrt\mu$ that depends on the parameter. That is the moving front of lesson 13 again, softened by damping.
#
# ## Learn the wave's coefficients
#
# The greedy run leaves the G-ROM's coefficients $\alpha(\mu)$ at all 50 training parameters, so we can fit the map $\mu \mapsto \alpha$ and skip the least squares. `rom.learn` offers a neural network (DNN), a greedy kernel method (VKOGA) and Gaussian process
# regression (GPR). Lesson 15 opens all three up. Here they are three sources of guesses, and with one parameter the baseline to beat is a cubic spline.

# %%
model = models["wave"]
learned = {
    method.upper(): rom.learn(model, method, seed=SEED)
    for method in ("dnn", "vkoga", "gpr")
}
spline = CubicSpline(model.parameters[:, 0], model.coefficients)
predictors = {name: fitted.predict for name, fitted in learned.items()} | {
    "spline": lambda mu: spline(mu[0])
}

rows, times = [], np.linspace(0, wave.T, 1001)
for mu in progress_bar(wave.sample(30, seed=SEED), "test parameters"):
    equation = wave.equation(
        mu
    )  # Its Gramian is the expensive part, so all the methods share it.
    truth = equation.solve()
    best_control = truth.control(times)
    alphas = {"G-ROM": equation.least_squares(model.basis)} | {
        name: f(mu) for name, f in predictors.items()
    }
    for name, alpha in alphas.items():
        ours = equation.certify(model.basis @ alpha, name)
        control_error = np.sqrt(
            wave.R * trapezoid((ours.control(times) - best_control)[:, 0] ** 2, times)
        )
        true = (
            wave.norm(ours.adjoint - truth.adjoint),
            control_error,
            ours.cost - truth.cost,
        )
        rows.append(
            (name, *true, ours.error_bound, ours.control_bound, ours.cost_bound)
        )

# %%
columns = pd.MultiIndex.from_product(
    [["error", "bound"], ["adjoint", "control", "cost"]]
)
results = pd.DataFrame(
    [row[1:] for row in rows], index=[row[0] for row in rows], columns=columns
)
medians = results.groupby(level=0, sort=False).median()
assert (results["error"] <= results["bound"]).all(axis=None)
assert all(medians["error", "adjoint"] < 1e-3) and all(medians["error", "cost"] < 5e-4)
assert all(medians["bound", "adjoint"] > 30 * medians["error", "adjoint"])
assert all(medians["bound", "cost"] < 1.05 * medians["error", "cost"])
assert medians.loc["spline", ("bound", "cost")] < 1.5 * medians["bound", "cost"].min()
medians.map(lambda value: f"{value:.1e}").rename_axis("median of 30")

# %% [markdown]
# All 450 bounds hold (proved). Every method finds the adjoint to better than $10^{-3}$, where its size is about 0.2, and is within $5 \cdot 10^{-4}$ of an optimal cost near 0.03 (medians, observed).
# The spline does as well as any learned map. With one parameter, use it.
#
# Now compare the two halves of the table. The adjoint's bound is more than 30 times too large, while the cost's bound is within 5% of the truth. The figure of the three bounds explains both: the wave's $H$ has eigenvalues in the
# millions, and the residual is made of those directions. So the paper's tolerance of 0.1, which looks loose beside $\|\varphi\| = 0.2$, is not. **Judge an answer by the bound on what you care about.**
#
# ## Break it: take the damping away

# %%
undamped = systems.damped_wave(damping=0.0)
brittle = rom.greedy(undamped, undamped.grid(50), tolerances["wave"])
brittle_gpr = rom.learn(brittle, "gpr", seed=SEED)
print(brittle)
between = (
    np.linspace(3, 10, 50)[[5, 25, 45]] + 3.5 / 49
)  # Halfway between training parameters.
for mu in between:
    truth, answers = undamped.solve(mu), [brittle.solve(mu), brittle_gpr.solve(mu)]
    for answer in answers:
        print(
            f"μ = {mu:.2f}, {answer.source:5}: cost {answer.cost:9.3g}, bound on its excess {answer.cost_bound:9.3g}"
        )
        assert 10 * truth.cost < answer.cost <= truth.cost + answer.cost_bound
    print(f"μ = {mu:.2f}, exact: cost {truth.cost:9.3g}")
assert brittle.converged and brittle.basis.shape[1] == 50

# %% [markdown]
# The greedy run "converges" by taking all 50 snapshots, which is a sign that it has found no structure. Between them the G-ROM's control costs more than ten times the optimum, and the learned one is worse still (observed).
# An undamped wave keeps every detail, and each speed puts the details somewhere else. No small subspace exists, and no way of learning coordinates in one can help.
#
# The bounds report the failure. So if you pass a tolerance, a learned model need never hand you such an answer: it falls back to the G-ROM and then to the exact solver, and says who answered.

# %%
answers = [
    fitted.solve(between[1], tolerance=0.3) for fitted in (learned["GPR"], brittle_gpr)
]
print(f"damped:   {answers[0]}\nundamped: {answers[1]}")
assert [answer.source for answer in answers] == ["GPR", "exact"]

# %% [markdown]
# ## A system of your own
#
# Nothing above was special to PDEs. Here is a pendulum of uncertain length, balanced on a cart whose acceleration we control. The state is the cart's position and speed, and the pendulum's angle and its rate.
# $A$ is singular, unstable and not symmetric. We do not care how fast the cart ends up, so $M$ is singular too.

# %%
pendulum = rom.LinearQuadraticProblem(
    A=lambda mu: [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1], [0, 0, 9.81 / mu[0], 0]],
    B=lambda mu: [0, 1, 0, -1 / mu[0]],
    initial=[0, 0, 0.1, 0],
    target=lambda mu: [mu[1], 0, 0, 0],
    M=np.diag([100, 0, 100, 10]),
    R=0.1,
    T=1.0,
    bounds=[
        (0.8, 1.5),
        (-1, 1),
    ],  # The pendulum's length, and where the cart should end.
)
fitted = rom.learn(
    rom.greedy(pendulum, pendulum.grid(8), tolerance=1e-6), "gpr", seed=SEED
)
for mu in ([1.0, 0.5], [3.0, 0.5]):
    answer = fitted.solve(mu)
    error = pendulum.norm(answer.adjoint - pendulum.solve(mu).adjoint)
    print(f"length {mu[0]}: error {error:.1e} ≤ bound {answer.error_bound:.1e}")
    assert error <= answer.error_bound and (error < 1e-3) == (mu[0] <= 1.5)

# %% [markdown]
# The second pendulum is twice as long as any in training. The prediction is poor there, and the bound holds all the same.
# The manual's page on [reduced models](../book/reduced-models.md) says more about stating a problem.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("14.1")` gives a first step, and
# `solutions/14_one_linear_system.py` has worked answers.
#
# ### 14.1 From the adjoint to the control
#
# Return $u(t) = -(S^*\varphi)(t)$ at one time $t$, for the inner product $h\,x^\top x'$.


# %% tags=["exercise"]
def control_at(t, adjoint, A, B, R, T, h):
    """The input of shape (m,), from φ (n,), A (n, n), B (n, m) and R (m, m)."""
    raise NotImplementedError


check("14.1", control_at)

# %% [markdown]
# ### 14.2 Join two intervals
#
# A plant runs with one pair $(A, B)$ for a while, and then switches to another. Each stage is described by its propagator $E = e^{AT}$ and its Gramian. Return the same pair for the whole run. Doubling is the special case of two equal stages.


# %% tags=["exercise"]
def join(first, second):
    """The pair (E, Λ) of both stages together, from that pair for each. All are (n, n)."""
    raise NotImplementedError


check("14.2", join)

# %% [markdown]
# ### 14.3 The three bounds, without a square root
#
# For a large $M$ we would rather not compute $M^{1/2}$. Suppose that the guess is given as $\tilde\varphi = Mw$, so that $\tilde\psi = M^{1/2} w$. Show that $\|r\|^2 = q^\top M q$ for a vector $q$
# that needs only products with $M$ and $\Lambda$. Return the three bounds of the theorem, for $h = 1$. $M$ may be singular.


# %% tags=["exercise"]
def three_bounds(M, gramian, gap, w):
    """The bounds on (adjoint, control, cost), from M and Λ (n, n), and d and w (n,)."""
    raise NotImplementedError


check("14.3", three_bounds)

# %% [markdown]
# ### 14.4 Fool the plain residual
#
# How bad can it get? Build symmetric positive semidefinite $2 \times 2$ matrices $M$ and $\Lambda$, and an error $e$, for which $\|e\| \ge \text{factor} \cdot \|(I + M\Lambda) e\|$. The check asks for factors up to 100.


# %% tags=["exercise"]
def counterexample(factor):
    """M (2, 2), Λ (2, 2) and e (2,)."""
    raise NotImplementedError


check("14.4", counterexample)

# %%
hint("14.1")

# %% [markdown]
# ## Summary
#
# - The optimal control is $-S^*\varphi$, where the final-time adjoint solves $(I + M\Lambda)\varphi = Md$ (proved). A direct transcription converges to it from above (observed).
# - Doubling computes the Gramian where a Lyapunov equation or a block exponential fails.
# - The plain residual is a bound when $M$ is a multiple of $I$. For other weights it can be far too small.
# - The residual $r$ of the symmetric form bounds the errors in the adjoint, the control and the cost by $\|M\|^{1/2}\|r\|$, $\|r\|/2$ and $\|r\|^2/2$ (proved).
# - The heat family needs 8 vectors, and the damped wave 17 for a much looser tolerance. The undamped wave does not reduce, and the bounds say so (observed).
#
# ## References
#
# - H. Kleikamp, M. Lazar and C. Molinari, *Be greedy and learn: efficient and certified algorithms for parametrized optimal control problems*, ESAIM: M2AN, 2025. The equation for the adjoint, the G-ROM and both examples.
# - M. Lazar, talk of the same title at *The Mathematics of Scientific Machine Learning and Digital Twins*, Erice, 2025.
