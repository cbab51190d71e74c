# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 01 · Parametric optimal control
#
# A controller is asked the same question again and again: *given where the plant is now, what is the best input?*
# Only the numbers change. **Must we solve an optimisation problem each time, or can we find all the answers at once,
# as one function?**
#
# That function is the subject of this course. Here we meet it on a plant so small that we can compute it exactly and
# look at it. After this lesson you will be able to
#
# - state a control task as a family of optimisation problems, and name its solution operator;
# - derive the linear-quadratic regulator (LQR), and say when it fails;
# - run model predictive control (MPC), and draw its law and the states that it can save;
# - explain what solving online costs, and why a table of all answers is no way out;
# - train a network to solve a small family of problems, and place the course's methods on one map.
#
# You need linear algebra, Lagrange multipliers and some NumPy. You need no control theory. Run the cells in order:
# everything is computed as you go. Lines that start with `assert` check what the text claims, so if you change a
# setting and one fails, you have found the edge of a claim.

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
from collections import namedtuple
from timeit import timeit

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.collections import PolyCollection
from scipy import linalg, optimize, spatial
from torch import nn

import l2c_course
from l2c_course import lqr, maths, mpc, plotting, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## A plant that runs away
#
# Picture a cart on top of a hill. Its *state* $x = (x_1, x_2)$ holds its position and its velocity. At each step $k$ we
# choose a push $u$, the *input*, and the state moves on:
#
# $$
# x_{k+1} = A x_k + B u_k, \qquad
# A = \begin{pmatrix} 1.2 & 1 \\ 0 & 1 \end{pmatrix}, \quad B = \begin{pmatrix} 1 \\ 0.5 \end{pmatrix}.
# $$
#
# The 1.2 plays the hill: left alone, any offset grows by a fifth in each step. With a 1 in its place the plant would sum
# its input twice, which is why it is called a *double integrator*. The system to be controlled is always called the *plant*.
# Mind the subscripts: $x_1$ and $x_2$ are components, while $x_0$, $x_k$ and $x_N$ are whole states at those steps.
#
# We want the cart back on top within $N = 15$ steps, the *horizon*, and we pay $|x_k|^2 + u_k^2$ for each step. There are three
# limits. The motor is weak, $|u| \le 1$. From the first step on, position and velocity must stay within $\pm 10$. And both must end within $\pm 0.1$, the *terminal box*.
#
# In this course a problem is stated once, and each method reads that one statement:

# %%
problem = systems.double_integrator()
plotting.show_source(systems.double_integrator)

# %% [markdown]
# ## One problem for each state
#
# Every task in the course has this form:
#
# $$
# \begin{aligned}
# \min_{u_0, \dots, u_{N-1}} \quad & J = \sum_{k=0}^{N-1} \ell(x_k, u_k; \xi_k) + \ell_N(x_N; \xi_N)
# && \text{stage costs and a terminal cost} \\
# \text{subject to} \quad & x_{k+1} = f(x_k, u_k; \xi_k) && \text{the dynamics} \\
# & g(x_k, u_k; \xi_k) \le 0, \quad h(x_k, u_k; \xi_k) = 0 && \text{the constraints.}
# \end{aligned}
# $$
#
# The *parameter* $\xi$ collects whatever we are told but cannot choose: a target, the wind, the place of an obstacle. Our
# cart has none yet. A pair $(x_0, \xi)$ is a *scenario*, and each scenario poses a different problem. So this is a whole
# family of problems, a *parametric* optimal control problem.
#
# Suppose that we could solve every member. From any state $x$ at any step $k$, solve for the remaining inputs, and keep the first. That
# defines a function, the **solution operator**
#
# $$
# \Pi^* : (x, \xi, k) \mapsto u_k^* .
# $$
#
# Any function from the situation to an input is a *policy*, or *feedback law*, and $\Pi^*$ is the best one. Whoever has it never
# needs to optimise again. We will get hold of it in four ways: as a formula, by a solver, as a table, and by learning.
#
# ## As a formula: the linear-quadratic regulator
#
# Drop the three limits for now. What is left has linear dynamics and the quadratic costs $\ell = x^\top Q x + u^\top R u$ and
# $\ell_N = x^\top Q_N x$; for the cart, $Q = Q_N = I$ and $R = 1$. Let the *value function* $V_k(x)$ be the least cost that remains to be paid from state $x$ at step $k$.
# The tail of a best plan is itself a best plan, or we could swap it for a better one. This is *Bellman's principle*:
#
# $$
# V_k(x) = \min_u \left[ \ell(x, u) + V_{k+1}(Ax + Bu) \right], \qquad V_N = \ell_N .
# $$
#
# It trades one problem in $N$ inputs for $N$ problems in one input, solved backwards. Suppose that $V_{k+1}(x) = x^\top P_{k+1} x$,
# which is true at the end. Then the bracket is a quadratic in $u$, and its gradient vanishes where
# $R u + B^\top P_{k+1} (Ax + Bu) = 0$. So
#
# $$
# u = -K_k x, \qquad K_k = (R + B^\top P_{k+1} B)^{-1} B^\top P_{k+1} A .
# $$
#
# Put this input back into the bracket. The result is again a quadratic in $x$, with the matrix
#
# $$
# P_k = Q + K_k^\top R K_k + (A - B K_k)^\top P_{k+1} (A - B K_k):
# $$
#
# the cost of the state, of the input, and of all that follows. This is the *Riccati recursion*. By induction it *proves* that the solution
# operator is linear: a *gain* $K_k$ for each step.

# %%
plotting.show_source(lqr.riccati)

A, B, Q, R, Q_N = lqr.linearise(problem)  # reads the matrices off the statement
gains, cost_matrices = lqr.riccati(A, B, Q, R, Q_N, horizon=30)

# %% [markdown]
# Far from the deadline, one step more should make no difference, so $P_k$ should settle on a fixed point $P$. SciPy finds that
# point by a quite different method, from an eigenvalue problem, which gives us an independent check.

# %%
P = linalg.solve_discrete_are(A, B, Q, R)
K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
radius = np.abs(np.linalg.eigvals(A - B @ K)).max()
distances = np.linalg.norm(cost_matrices[::-1] - P, axis=(1, 2))

print(f"K = {K[0].round(4)}; the eigenvalues of A - BK have size {radius:.2f} at most")
assert (
    np.allclose(gains[0], K, rtol=0, atol=1e-12)
    and distances[-1] < 1e-12
    and radius < 0.54
)

# %%
fig, (left, right) = plt.subplots(1, 2)
for column, (name, marker) in enumerate([("position", "o"), ("velocity", "s")]):
    left.plot(
        range(1, 11),
        gains[:-11:-1, 0, column],
        marker,
        color=COLOURS["LQR"],
        label=f"gain on {name}",
    )
left.hlines(K[0], 1, 10, color=COLOURS["exact"], ls=":", label="SciPy")
left.set(xlabel="steps left", ylabel="entries of $K_k$", xticks=range(1, 11))
right.semilogy(
    distances[:25], "o", color=COLOURS["LQR"], ms=3, label="Riccati recursion"
)
right.semilogy(
    radius ** (2 * np.arange(25)),
    ":",
    color=COLOURS["exact"],
    label="rate $0.53^2$ a step",
)
right.set(xlabel="steps left", ylabel="distance of $P_k$ from SciPy's $P$")
left.legend()
right.legend()
plt.show()

# %% [markdown]
# Only the last few steps feel the deadline. Before them the best law is the constant $u = -Kx$, under which the state obeys
# $x_{k+1} = (A - BK) x_k$. Feedback has moved the eigenvalues from 1.2 and 1 to a size of 0.53, so the cart comes home. Costs are quadratic in the state,
# so on the right $P_k$ settles at the square of that rate.
# Two numbers hold the answers to infinitely many optimisation problems.
#
# ## Breaking it: a motor with limits
#
# Now bring back $|u| \le 1$. The obvious repair is to clip LQR's input, and `lqr.LQR` does so. `rollout` lets controller and
# plant take turns, which is called the *closed loop*. We try a start near the top, and one far out from which the cart is rolling back fast.

# %%
clipped = lqr.LQR(problem)
near, far = np.array([3.0, -1.0]), np.array([7.5, -4.0])
ends = l2c_course.rollout(problem, clipped, [near, far]).x[:, -1]
print("last states:", ends.double().numpy().round(2).tolist())
assert ends[0].abs().max() < 0.1 and ends[1].abs().max() > 10

# %% [markdown]
# The first cart is home, and the second is lost. To see why, follow the combination $z = x_1 + 5 x_2$, which obeys
#
# $$
# z_{k+1} = 1.2\, z_k + 3.5\, u_k .
# $$
#
# The hill adds $0.2 z$ in each step, and the motor can take away 3.5 at most. Once $|z| > 17.5$, nothing can bring the cart back.
# Our start has $z = -12.5$, so there was still hope. But LQR pushes the cart *faster* towards the top, and counts on braking
# hard later, with a force that the motor does not have. Clipping corrects the present input, but the mistake lies in the plan.
#
# ## By a solver: model predictive control
#
# With limits, $V_k$ is no longer one quadratic, and the recursion no longer closes. So we give up solving for all states, and
# solve for the one that we are in. **MPC** measures the state, optimises all remaining inputs with the limits in view, applies the
# first, and starts again. Each solve evaluates $\Pi^*$ at one point.
#
# `mpc.MPC` hands the statement to IPOPT, a solver for general smooth problems. It is called like any other controller.

# %%
expert = mpc.MPC(problem, starts=1)  # a convex problem needs only one first guess
laws = {"LQR": clipped, "MPC": expert}
runs = {name: l2c_course.rollout(problem, law, far) for name, law in laws.items()}
assert runs["LQR"].x[0, 1] @ torch.tensor([1.0, 5.0]) < -17.5
assert (
    runs["MPC"].x[0, -1].abs().max() < 0.1001
    and runs["MPC"].u[0, 0] > 0 > runs["LQR"].u[0, 0]
)

fig, (left, right) = plt.subplots(1, 2)
for name, label in [("LQR", "clipped LQR"), ("MPC", "MPC")]:
    left.stairs(
        runs[name].u[0, :, 0], baseline=None, color=COLOURS[name], lw=1.5, label=label
    )
    right.plot(
        runs[name].x[0] @ torch.tensor([1.0, 5.0]),
        "o-",
        color=COLOURS[name],
        ms=3,
        label=label,
    )
right.axhspan(-40, -17.5, color="0.9", label="beyond return")
left.set(xlabel="step $k$", ylabel="input $u$")
right.set(xlabel="step $k$", ylabel="$z = x_1 + 5 x_2$", ylim=(-40, 3))
right.legend(loc="lower left", frameon=True)
plt.show()

# %% [markdown]
# The two first inputs have opposite signs. MPC brakes at once. LQR takes the cart over the point of no return with its very first push, and
# then brakes with full force in vain.
#
# We chose that start to make a point. How do they compare on the problem's own scenarios, which lie in $[-4, 4] \times [-2, 2]$?
# We keep those for which a plan exists. `evaluate` is the judge that every controller in the course will face.

# %%
scenarios = problem.sample(40, seed=SEED)
scenarios = scenarios.select(expert.feasible(*scenarios))
reports = {
    name: l2c_course.evaluate(problem, law, scenarios) for name, law in laws.items()
}
assert (
    reports["MPC"].violation_share == 0
    and abs(reports["LQR"].cost / reports["MPC"].cost - 1) < 0.02
)
l2c_course.compare(reports)

# %% [markdown]
# Here clipped LQR costs within 2% of MPC (*observed*), and is far quicker, though it may miss the terminal box. Remember that when a clever method is shown without a
# simple rival. MPC earns its keep near the limits.
#
# ### Why plan again at each step?
#
# In a perfect model the second solve only confirms the rest of the first plan. The world is not the model, though. Let a gust hit
# the cart, which adds $\xi_k = 0.2 \cdot 0.8^k$ to its velocity. This is our first parameter, and it varies in time. To show an
# equality constraint too, we now ask that the last position be exactly zero, in place of the terminal box.


# %%
def gusts(count, rng):
    x0, _ = problem.distribution(count, rng)
    return x0, rng.uniform(-0.2, 0.2, (count, 1, 1)) * 0.8 ** np.arange(16)[:, None]


windy = dataclasses.replace(
    problem,
    dynamics=lambda x, u, xi: problem.dynamics(x, u, xi) + maths.concat(0 * xi, xi),
    distribution=gusts,
    forecast=lambda xi: 0.8 * xi,  # what MPC expects one step later
    constraints=(
        problem.constraints[0],
        l2c_course.Constraint(
            "on top", lambda x, xi: x[..., 0], on="end", equality=True
        ),
    ),
)

# %% [markdown]
# Three controllers meet the same gust. The first replays a plan made for calm air. The second knows nothing of the gust either, but plans
# again at each step, always 15 steps ahead. That is a *receding* horizon, the usual choice for a plant that runs without end. The third is told $\xi$.

# %%
start, gust = [-8.0, 1.5], 0.2 * 0.8 ** np.arange(16).reshape(1, 16, 1)
calm_plan, receding = expert.plan(start), mpc.MPC(problem, receding=True, starts=1)
rivals = {
    "one plan, replayed": lambda x, xi, k: calm_plan.u[k][None],
    "MPC, not told of the gust": lambda x, xi, k: receding(x),
    "MPC, told": mpc.MPC(windy, starts=1),
}
blown = {
    name: l2c_course.rollout(windy, law, start, gust) for name, law in rivals.items()
}
misses = [run.x[0, -1, 0].abs() for run in blown.values()]
for (name, run), miss in zip(blown.items(), misses, strict=True):
    print(f"{name:26} cost {windy.cost(run).item():7.1f}, ends {miss:.4f} from the top")
assert misses[0] > 10 and 1e-3 < misses[1] < 0.5 and misses[2] < 1e-5

# %%
fig, ax = plt.subplots()
for (name, run), colour, style in zip(
    blown.items(), [plotting.GREY] + 2 * [COLOURS["MPC"]], ["-", "-", "-."], strict=True
):
    ax.plot(run.x[0, :, 0], style, color=colour, label=name)
ax.plot(
    calm_plan.x[:, 0], ":", color=COLOURS["reference"], label="the plan for calm air"
)
ax.set(xlabel="step $k$", ylabel="position $x_1$", ylim=(-9, 7))
ax.legend(loc="lower right")
plt.show()

# %% [markdown]
# The replayed plan is ruined, because the plant amplifies each error and nothing corrects it. Planning again turns the same
# optimisation into feedback, and that alone saves the cart. Knowing $\xi$ buys the rest. This is why we want a *policy*, and a
# sequence of inputs will not do.
#
# The animation shows the second controller. Each plan is soon out of date, and only its first step is ever used.

# %%
path = blown["MPC, not told of the gust"].x[0].numpy()
fig, ax = plt.subplots(figsize=(5, 2.8))
(past,) = ax.plot([], [], "o-", color=COLOURS["MPC"], ms=4, label="what happened")
(future,) = ax.plot([], [], ".:", color=COLOURS["reference"], label="the present plan")
ax.set(xlabel="step $k$", ylabel="position $x_1$", xlim=(-0.5, 25), ylim=(-9, 4))
ax.legend(loc="lower right")


def draw_step(k):
    past.set_data(range(k + 1), path[: k + 1, 0])
    future.set_data(range(k, k + 16), receding.plan(path[k]).x[:, 0])


plotting.animate(fig, draw_step, range(11), fps=2)

# %% [markdown]
# ## As a table: explicit MPC
#
# So far we have sampled $\Pi^*$ along a few runs. For a linear plant with linear limits and a quadratic cost, we can have the whole
# of it. We go back to calm air, and to the first step $k = 0$, whose law is also that of the receding horizon.
#
# ### Where is it defined?
#
# The *feasible set* $\mathcal X_n$ holds the states from which $n$ steps can reach the terminal box within all limits. It has a
# recursion of its own. $\mathcal X_0$ is the box, and $x$ is in $\mathcal X_{n+1}$ if some $|u| \le 1$ takes it to an allowed point $y$ of
# $\mathcal X_n$, that is, if $x = A^{-1}(y - Bu)$. These sets are convex polygons, so it is enough to move their corners, with $u = \pm 1$.


# %%
def polygon(rows, inside):
    """The polygon in which rows @ (x, 1) <= 0, given a point inside it."""
    return spatial.ConvexHull(spatial.HalfspaceIntersection(rows, inside).intersections)


def corners(shape):
    return shape.points[shape.vertices]


origin, square = (
    np.zeros(2),
    np.array([[1, 0, -1], [0, 1, -1], [-1, 0, -1], [0, -1, -1]]),
)
feasible = [polygon(square * [1, 1, 0.1], origin)]
for _ in range(problem.horizon):
    y = corners(
        polygon(np.vstack([feasible[-1].equations, square * [1, 1, 10]]), origin)
    )
    feasible.append(
        spatial.ConvexHull(np.vstack([y - B.T, y + B.T]) @ np.linalg.inv(A).T)
    )

# %%
fig, ax = plt.subplots()
for n, shade in [(15, 0.9), (10, 0.78), (5, 0.6), (2, 0.35)]:
    ax.fill(*corners(feasible[n]).T, color=str(shade), label=f"feasible with {n} steps")
for side, label in [(1, "$|z| = 17.5$"), (-1, None)]:
    ax.axline((0, 3.5 * side), slope=-0.2, ls=":", color=COLOURS["exact"], label=label)
ax.set(xlabel="position $x_1$", ylabel="velocity $x_2$", xlim=(-14, 14), ylim=(-6, 6))
fig.legend(loc="outside right center")
plt.show()

rim = corners(feasible[-1])
assert np.abs(rim @ [1, 5]).max() < 17.5
assert (
    expert.feasible(0.999 * rim).all() and not expert.feasible(1.001 * rim[::3]).any()
)

# %% [markdown]
# More time saves more states, but never one beyond $|z| = 17.5$. IPOPT agrees with the geometry: it finds a plan just inside the
# corners, and none just outside. Beyond this set $\Pi^*$ does not exist, and no method, learned or not, can keep the limits.
#
# ### The problem as matrices
#
# Stack the inputs into a vector $U$. The states at steps 1 to $N$ are linear in $U$ and in the first state $x$, since
# $x_k = A^k x + \sum_{j<k} A^{k-1-j} B u_j$. Write this as $X = \Phi x + \Gamma U$, and substitute it into the cost and the limits.
# Half the cost, less a term that $U$ cannot change, gives a *quadratic programme* (QP):
#
# $$
# \min_U \; \tfrac12 U^\top H U + (F x)^\top U \quad \text{subject to} \quad G U \le w + S x .
# $$
#
# The five matrices are fixed. The state enters only through $Fx$ and $Sx$.

# %%
QP = namedtuple("QP", "H F G w S")


def condense(A, B, Q, R, N, u_limit=1.0, x_limit=10.0, end_limit=0.1):
    """The QP for N steps, with the terminal weight Q."""
    (nx, nu), powers = B.shape, [np.linalg.matrix_power(A, k) for k in range(N + 1)]
    Phi = np.vstack(powers[1:])
    Gamma = np.block(
        [[powers[k - j] @ B if j <= k else 0 * B for j in range(N)] for k in range(N)]
    )
    weighted = Gamma.T @ np.kron(np.eye(N), Q)
    H, F = weighted @ Gamma + np.kron(np.eye(N), R), weighted @ Phi
    G, S = np.vstack([np.eye(N * nu), Gamma]), np.vstack([np.zeros((N * nu, nx)), -Phi])
    w = np.repeat([u_limit, x_limit, end_limit], [N * nu, (N - 1) * nx, nx])
    return QP(
        H, F, np.vstack([G, -G]), np.tile(w, 2), np.vstack([S, -S])
    )  # upper limits, then lower


qp = condense(A, B, Q, R, problem.horizon)
print(f"{len(qp.H)} unknowns and {len(qp.G)} inequalities")
assert qp.G.shape == (90, 15) and np.allclose(
    np.linalg.solve(qp.H, qp.F)[0], gains[-15]
)

# %% [markdown]
# The assertion drops the inequalities, solves $HU = -Fx$, and finds Riccati's gain once more.
#
# With them, the optimum has a multiplier $\lambda_i \ge 0$ for each row, and $HU + Fx + G^\top \lambda = 0$. A multiplier can be
# positive only if its inequality holds with equality. Such rows are the *active set*: the limits that the plan leans on.
# The next function finds them with SciPy's non-negative least squares, to which the problem for $\lambda$ can be rearranged. You may take its
# algebra on trust, since we check it against IPOPT.


# %%
def qp_solver(qp):
    """A function from x to the best U and its active set, or to (None, None) if there is no plan."""
    H_inverse, M = (
        np.linalg.inv(qp.H),
        np.linalg.solve(np.linalg.cholesky(qp.H), qp.G.T),
    )
    target = np.append(np.zeros(len(M)), -1)

    def solve(x):
        free = -H_inverse @ (qp.F @ x)  # the optimum without limits
        y, residual = optimize.nnls(
            np.vstack([M, qp.w + qp.S @ x - qp.G @ free]), target
        )
        if residual < 1e-6:
            return None, None
        return free - H_inverse @ (qp.G.T @ y) / residual**2, tuple(np.flatnonzero(y))

    return solve


solve = qp_solver(qp)
assert np.allclose(solve(far)[0], expert.plan(far).u[:, 0], atol=1e-3)

# %% [markdown]
# ### One affine law for each active set
#
# Now the key step. If someone told us the active set $a$, we could treat those rows as equations and forget the others:
#
# $$
# \begin{pmatrix} H & G_a^\top \\ G_a & 0 \end{pmatrix} \begin{pmatrix} U \\ \lambda_a \end{pmatrix}
# = \begin{pmatrix} -F x \\ w_a + S_a x \end{pmatrix}.
# $$
#
# The right-hand side is affine in $x$, and so are $U$ and $\lambda_a$. This answer is optimal as long as the forgotten rows still hold and
# $\lambda_a \ge 0$. Those are linear inequalities in $x$, so they cut out a polygon. There are only finitely many active sets. Hence
# **$\Pi^*$ is piecewise affine**, and it is continuous too (*proved* by Bemporad and others, 2002).


# %%
def piece(qp, active):
    """The law U = law @ (x, 1) of an active set, and the rows of the region in which it is optimal."""
    G_a, limits = qp.G[active], np.column_stack([qp.S, qp.w])
    system = np.block([[qp.H, G_a.T], [G_a, np.zeros((len(active), len(active)))]])
    slopes = np.column_stack([qp.F, np.zeros(len(qp.F))])
    law, multipliers = np.split(
        np.linalg.solve(system, np.vstack([-slopes, limits[active]])), [len(qp.H)]
    )
    return law, np.vstack(
        [np.delete(qp.G @ law - limits, active, axis=0), -multipliers]
    )


# %% [markdown]
# To find all the pieces, start at the origin, step just across each edge of its region, and go on from there.


# %%
def all_pieces(qp):
    """For each active set, the law of the first input and its region."""
    solve, pieces, to_visit = qp_solver(qp), {}, [np.zeros(2)]
    while to_visit:
        x = to_visit.pop()
        _, active = solve(x)
        if active is not None and active not in pieces:
            law, rows = piece(qp, list(active))
            region = polygon(rows, x)
            pieces[active] = law[0], region
            to_visit += list(
                region.points[region.simplices].mean(axis=1)
                + 1e-6 * region.equations[:, :2]
            )
    return pieces


pieces = all_pieces(qp)
affine_laws, regions = zip(*pieces.values(), strict=True)
covered = sum(region.volume for region in regions)
print(
    f"{len(regions)} regions of area {covered:.6f}; the feasible set has {feasible[-1].volume:.6f}"
)
assert 350 < len(regions) < 400 and np.isclose(covered, feasible[-1].volume, rtol=1e-7)

# %% [markdown]
# The areas add up to that of the feasible set, which we computed in another way, so no piece of any size is missing. To act, we now only have to look up
# the region of $x$: the one whose inequalities all hold.

# %%
edges = np.vstack([region.equations for region in regions])
first_edges = np.cumsum([0] + [len(region.equations) for region in regions[:-1]])


def table(x):
    """The first input for the state x, or NaN if there is no plan."""
    point = np.append(x, 1)
    outside = np.maximum.reduceat(edges @ point, first_edges)
    return affine_laws[outside.argmin()] @ point if outside.min() < 1e-9 else np.nan


assert all(abs(table(x) - expert.plan(x).u[0, 0]) < 1e-2 for x in scenarios.x0.numpy())

# %%
positions, velocities = np.linspace(-13, 13, 261), np.linspace(-5.6, 5.6, 169)
inputs = np.array([[table([x1, x2]) for x1 in positions] for x2 in velocities])

fig, (top, bottom) = plt.subplots(
    2, 1, figsize=(7, 5.8), height_ratios=[2, 1], sharex=True
)
image = top.pcolormesh(
    positions, velocities, inputs, cmap="PuOr_r", vmin=-1.5, vmax=1.5
)
top.add_collection(
    PolyCollection(
        [corners(region) for region in regions], fc="none", ec="0.15", lw=0.3
    )
)
top.fill(
    *corners(pieces[()][1]).T,
    fill=False,
    ec=COLOURS["LQR"],
    lw=2,
    label="no limit is active",
)
top.axhline(-4, ls="--", color=COLOURS["exact"], lw=1, label="the slice below")
fig.colorbar(image, ticks=[-1, 0, 1], label="optimal first input").ax.set_ylim(-1, 1)
top.set(ylabel="velocity $x_2$")
top.legend(loc="upper right")
line = np.column_stack([np.linspace(-13, 13, 521), np.full(521, -4.0)])
bottom.plot(
    line[:, 0], np.clip(-line @ K[0], -1, 1), color=COLOURS["LQR"], label="clipped LQR"
)
bottom.plot(
    line[:, 0], [table(x) for x in line], color=COLOURS["MPC"], lw=2, label="MPC"
)
bottom.set(xlabel="position $x_1$", ylabel="input at $x_2 = -4$")
bottom.legend(loc="lower left")
plt.show()
assert np.allclose(pieces[()][0], [*-gains[-15, 0], 0])
assert (
    np.mean([np.allclose(np.abs(law), [0, 0, 1], atol=1e-6) for law in affine_laws])
    > 0.5
)

# %% [markdown]
# **This is the solution operator.** Inside the green outline the plan touches no limit, and MPC *is* LQR. On one side the motor pushes
# with full force, and on the other it pulls. Between them runs a narrow band in which the input changes sign. LQR's band would be straight.
# This one bends, because a fast cart has to start braking early, and the slice shows that the two laws can disagree completely.
#
# Notice also how simple the colours are, and how intricate the regions. In most regions the first input is simply $\pm 1$: they differ only in *later* inputs. The function is
# much simpler than the table that holds it, which is a first reason to hope that a small network could stand in for it.
#
# Move the start around. Where does clipping do as well as MPC? Where does it lose a cart that could be saved? Where is there no plan at all?


# %% tags=["remove-output"]
def explore_start(position=7.5, velocity=-4.0):
    x0 = np.array([position, velocity])
    tried, best = {"LQR": l2c_course.rollout(problem, clipped, x0)}, solve(x0)[0]
    if best is not None:
        tried["MPC"] = l2c_course.rollout(problem, lambda x, xi, k: [[best[k]]], x0)
    _, ax = plt.subplots()
    ax.fill(*rim.T, color="0.9", label="feasible set")
    for (name, run), style in zip(tried.items(), ["s-", "o--"], strict=False):
        ax.plot(
            *run.x[0].T,
            style,
            color=COLOURS[name],
            ms=3,
            label=f"{name}: cost {problem.cost(run).item():.0f}",
        )
    ax.set(
        xlabel="position $x_1$", ylabel="velocity $x_2$", xlim=(-14, 14), ylim=(-6, 6)
    )
    ax.set_title("No inputs keep all the limits" if best is None else "A plan exists")
    ax.legend(loc="upper right")
    plt.show()


plotting.explore(explore_start, position=(-13.0, 13.0, 0.5), velocity=(-5.5, 5.5, 0.25))

# %% [markdown]
# ## What each way costs
#
# Why is a solve slow? With the active set known, it would be one linear system. All the rest is the search for that set. The least squares
# solver adds and drops one row at a time. IPOPT replaces the limits by a barrier, which it lowers over a series of Newton steps. Either way
#
# $$
# \text{time} = \text{number of iterations} \times \text{time for one linear system}.
# $$
#
# A Newton step for a control problem is much like an LQR problem, so it takes about $N (n_x + n_u)^3$ operations for $n_x$ states and $n_u$ inputs.
# The number of iterations depends on the scenario and on the first guess. A good guess is at hand: the last plan, which is called a *warm start*.


# %%
def milliseconds(function, repeats=20):
    return 1e3 * min(timeit(function, number=1) for _ in range(repeats))


plan = expert.plan(far)
x1 = plan.x[1]
cold, warm = expert.plan(x1, k=1), expert.plan(x1, k=1, previous=plan)
ways = {
    f"IPOPT, from scratch ({cold.iterations} iterations)": lambda: expert.plan(x1, k=1),
    f"IPOPT, warm start ({warm.iterations})": lambda: expert.plan(
        x1, k=1, previous=plan
    ),
    "QP solver": lambda: solve(x1),
    "table": lambda: table(x1),
    "formula": lambda: -K @ x1,
}
assert warm.iterations < cold.iterations / 2
pd.DataFrame(
    {"ms per action": {name: round(milliseconds(way), 3) for name, way in ways.items()}}
)

# %% [markdown]
# A solver made for QPs is far quicker than a general one, so for a small linear plant online MPC is cheap, and learning has little to offer.
# The course uses IPOPT because most of its plants are nonlinear. Then each iteration also needs fresh derivatives of the model, and there may be
# local optima. And a control loop must meet its deadline in the *worst* case, not on average. Let us see how both ways grow with the horizon.

# %%
horizons, lengths = [15, 30, 60, 120], [2, 3, 5, 7, 10, 15, 20]
solvers = [mpc.MPC(systems.double_integrator(N), starts=1) for N in horizons]
times = [
    milliseconds(lambda solver=solver: solver.plan(far), repeats=3)
    for solver in solvers
]
counts = np.array(
    [len(all_pieces(condense(A, B, Q, R, N))) for N in lengths], dtype=float
)

fig, (left, right) = plt.subplots(1, 2)
left.plot(horizons, times, "o-", color=COLOURS["MPC"], label="IPOPT, from scratch")
left.set(
    xlabel="horizon $N$",
    ylabel="ms for one solve",
    xlim=(0, None),
    ylim=(0, 1.25 * max(times)),
)
for carts, marker in [(3, "^-"), (2, "s-"), (1, "o-")]:
    right.semilogy(
        lengths,
        counts**carts,
        marker,
        color=str(0.75 - carts / 4),
        label=f"{2 * carts} states",
    )
right.set(
    xlabel="horizon $N$",
    ylabel="regions in the table",
    xticks=[2, 5, 10, 15, 20],
    ylim=(1, 1e12),
)
left.legend(loc="upper left")
right.legend(loc="upper left")
plt.show()
assert len(regions) ** 3 > 4e7

# %% [markdown]
# The solver's time grows about in step with the horizon, and it is paid at every step for as long as the plant runs. The table is paid for once, but it explodes with
# the size of the plant. Put three such carts side by side: each can be in any of its regions, so the counts multiply, and at $N = 15$ six states need over 40
# million regions. Independent carts could of course have a table each. Join them by springs, and that escape is gone. For a nonlinear plant there is, in general,
# no exact table at all.
#
# We would like to pay once, as the table does, for something that stays small. Spreading one computation over many problems in this way
# is called *amortisation*. The price will be exactness.
#
# ## By learning: one step first
#
# Choose a family of functions $\pi_\theta$, such as a neural network with weights $\theta$, and look for the member closest to the job. Start with a horizon
# of one step, and let LQR's $P$ stand for all later costs:
#
# $$
# \min_{|u| \le 1} \; c(u; x) = u^2 + (Ax + Bu)^\top P (Ax + Bu).
# $$
#
# No time is left in this problem. It is a plain *parametric programme*, with the parameter $x$. A parabola on an interval is least at its clipped
# vertex, so we know the solution, $\operatorname{clip}(-Kx)$, and can mark the network's work. But we will not show it that solution. We only ask for a low
# cost on average over random $x$:
#
# $$
# \min_\theta \; \mathbb E_x \left[ c(\pi_\theta(x); x) \right].
# $$
#
# A mean is least when each of its terms is, so the best conceivable function is the solution operator. Torch works out the gradient with respect to
# $\theta$, and the optimiser Adam steps downhill. A last layer of $\tanh$ keeps $|u| \le 1$ whatever the weights.


# %%
def learn(objective, updates=1500):
    torch.manual_seed(SEED)
    network = nn.Sequential(
        nn.Linear(2, 32),
        nn.ReLU(),
        nn.Linear(32, 32),
        nn.ReLU(),
        nn.Linear(32, 1),
        nn.Tanh(),
    )
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    for _ in range(updates):
        x = (2 * torch.rand(256, 2) - 1) * torch.tensor(
            [4.0, 2.0]
        )  # fresh random problems
        loss = objective(network(x), x).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.requires_grad_(False)


# %%
def one_step_cost(u, x):
    after = problem.dynamics(x, u, None)
    return u[:, 0] ** 2 + (after * maths.matvec(P, after)).sum(dim=1)


network = learn(one_step_cost)
states = problem.sample(10_000, seed=SEED).x0
error = (network(states) - maths.matvec(-K, states).clamp(-1, 1)).abs()
print(
    f"error of the input on new states: {error.mean():.4f} on average, {error.max():.3f} at worst"
)
assert error.mean() < 0.02 and error.max() > 3 * error.mean()

# %% [markdown]
# The network has never seen a solved problem, yet its input is off by less than 0.02 on average (*observed*). Its worst error is several times that,
# since training minimised a mean.
#
# ### Breaking it: a solution that jumps
#
# Suppose that the motor cannot idle: it must run at 40% or more, in one direction or the other. The constraint $g = 0.4 - |u| \le 0$ splits the allowed inputs
# in two, so the problem is no longer convex. We charge for a violation, by adding $10 \max(0, g)$ to the cost, and train again.

# %%
no_idling = learn(
    lambda u, x: one_step_cost(u, x) + 10 * torch.relu(0.4 - u[:, 0].abs())
)

cut = torch.linspace(-2.5, 2.5, 1001)[:, None] * torch.tensor([1.0, 0.0])
best = maths.matvec(-K, cut).clamp(-1, 1)
jumping = torch.where(
    best.abs() > 1e-6, best.sign() * best.abs().clamp(min=0.4), torch.nan
)
fig, axes = plt.subplots(1, 2, sharey=True)
for ax, exact, learned in zip(axes, [best, jumping], [network, no_idling], strict=True):
    ax.plot(cut[:, 0], learned(cut), color=COLOURS["DPC"], lw=2, label="network")
    ax.plot(cut[:, 0], exact, "--", color=COLOURS["exact"], lw=1, label="solution")
    ax.set(xlabel="position $x_1$, at rest")
axes[0].set(ylabel="input $u$", title="convex")
axes[1].axhspan(-0.4, 0.4, color="0.9", label="forbidden")
axes[1].set(title="the motor cannot idle")
axes[1].legend(loc="upper right")
plt.show()

# %%
idling = (no_idling(states).abs() < 0.39).float().mean()
worst = optimize.brentq(lambda x1: no_idling(torch.tensor([x1, 0.0])).item(), -2.5, 2.5)
print(
    f"{idling:.1%} of the states get |u| < 0.39; at x = ({worst:.4f}, 0) the input is zero"
)
assert 0 < idling < 0.1 and no_idling(torch.tensor([worst, 0.0])).abs() < 1e-3

# %% [markdown]
# The solution now jumps from $+0.4$ to $-0.4$. The network is continuous, so it cannot get from one side to the other without passing through the
# forbidden band. That is the intermediate value theorem, so it is *proved*: more training can make the bad strip thinner, and can never remove it.
# A solver has no such trouble. Here we could repair the output by rounding it to the nearest allowed input. When the constraint is on a future state, as with passing left or right of
# an obstacle, the repair is harder (lesson 05). **A small average error is no guarantee.**
#
# ## A map of the course
#
# *Learning to control* does the same for a horizon of many steps: it seeks a policy $\pi_\theta \approx \Pi^*$ for a distribution of
# scenarios. It assumes that we know this distribution, and that dynamics, costs and constraints can be differentiated. There are three main ways.
#
# | way | what $\theta$ is | what training minimises | it needs | each action takes | lesson |
# |---|---|---|---|---|---|
# | approximate MPC | a network's weights | distance from MPC's inputs | one solve for each example | a pass through the network | 06 |
# | differentiable MPC | the costs and model inside an MPC | distance from an expert's inputs | demonstrations, and a solver's derivative | a solve | 07 |
# | differentiable predictive control (DPC) | a network's weights | the cost $J$ of the simulated closed loop | only the model | a pass through the network | 02 to 05 |
#
# The first two are *supervised*: someone supplies the right answers. The third is *self-supervised*: the problem marks its own answers, as it just did for our network.
#
# Two neighbouring fields use the same tools, with another part of the problem left to learn.
#
# | field | the learned function | its place here |
# |---|---|---|
# | learning to optimise | parameters $\mapsto$ solution of a programme | the case $N = 1$, as above. No decision changes the next problem |
# | learning to model | $(x_k, u_k) \mapsto x_{k+1}$, from measurements | supplies $f$ when we have no equations, or only slow ones (lessons 08 to 10) |
# | learning to control | $(x_k, \xi, k) \mapsto u_k$ | each output shapes the next input, so errors feed back |
#
# Part II takes these ideas to partial differential equations, where the state is a whole field. Part III returns to linear plants, but large ones, and
# learns solutions that come with a proved bound on their error. Part IV shows where the methods break, and how to bring your own plant.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. The check accepts any right answer, and names common mistakes. `hint("01.1")` gives a
# first step, and `solutions/01_parametric_optimal_control.py` has worked answers.
#
# ### 01.1 The point of no return
#
# A new motor allows $|u| \le \text{limit}$. Forget the other limits and the deadline. From which states can the cart still be brought to the top?


# %% tags=["exercise"]
def can_return(x, limit):
    """True or False, for one state x of shape (2,)."""
    raise NotImplementedError


check("01.1", can_return)

# %% [markdown]
# ### 01.2 The price of a wrong gain
#
# Under any constant gain $K$, good or bad, the cost of $N$ steps from $x$ is $x^\top W x$. Find $W$ for the terminal weight $Q$, with no limits.
# Then try LQR's gain, and one that is 10% larger. How much more does it cost? Why so little?


# %% tags=["exercise"]
def cost_matrix(A, B, Q, R, K, N):
    """The symmetric matrix W, (nx, nx), for the law u = -K x."""
    raise NotImplementedError


check("01.2", cost_matrix)

# %% [markdown]
# ### 01.3 One more limit
#
# The motor cannot change its force by more than `limit` in one step, and its last input was `previous`. Write this as rows $G U \le w$ for $N$
# inputs. Stack them under the lesson's QP, with rows of zeros under $S$. With a limit of 0.5 and a motor at rest, can the start `far` still be saved?


# %% tags=["exercise"]
def slew_rows(N, limit, previous):
    """The matrix G, (rows, N), and the vector w, (rows,)."""
    raise NotImplementedError


check("01.3", slew_rows)

# %% [markdown]
# ### 01.4 Learn a programme with an equality
#
# Two generators must meet a demand $\xi \in [0, 3]$ exactly, $u_1 + u_2 = \xi$, at the least fuel cost $u_1^2 + u_2^4$. Train a network on that cost,
# without solved examples. Its cost must be within 0.01 of the optimum at each demand, and the equality must hold to $10^{-5}$. A penalty will struggle to
# do that. What did $\tanh$ do for the bounds?


# %% tags=["exercise"]
def learn_dispatch():
    """Return a function from demands (batch, 1) to outputs (batch, 2), both tensors."""
    raise NotImplementedError


check("01.4", learn_dispatch)

# %%
hint("01.1")

# %% [markdown]
# ## Summary
#
# - A control task is a family of optimisation problems. Its solution operator $\Pi^*$ maps the state and the parameters to the best input.
# - With linear dynamics, quadratic costs and no limits, $\Pi^*$ is linear, and the Riccati recursion gives it (*proved*).
# - With linear limits, it is piecewise affine on a feasible set (*proved*). Clipped LQR is often nearly as good, and sometimes disastrous (*observed*).
# - MPC evaluates $\Pi^*$ at one point in each step, and pays for a solve each time. An exact table pays once, but explodes with the size of the plant.
# - A network can learn a solution operator from the cost alone. It is right on average, not everywhere, and it cannot jump.
#
# Lesson 02 trains the same kind of network through all $N$ steps of a nonlinear plant.
#
# ## References
#
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026. The problem's form and the three ways follow this talk.
# - J. Drgoňa, A. Tuor and D. Vrabie, "Learning constrained parametric differentiable predictive control policies
#   with guarantees", *IEEE Transactions on Systems, Man, and Cybernetics: Systems*, 2024. The plant comes from this paper.
# - A. Bemporad, M. Morari, V. Dua and E. N. Pistikopoulos, "The explicit linear quadratic regulator for constrained systems",
#   *Automatica* 38, 3–20, 2002.
# - J. B. Rawlings, D. Q. Mayne and M. M. Diehl, *Model Predictive Control: Theory, Computation, and Design*, 2nd edition, Nob Hill, 2017.
# - B. Amos, "Tutorial on amortized optimization", arXiv:2202.00665. A survey of learning to optimise.
