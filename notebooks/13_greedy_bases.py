# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 13 · Greedy bases and Kolmogorov widths
#
# Parts I and II met each new scenario with a network. Part III starts from an older idea: the solutions of a
# parametrised problem often resemble one another so much that a few of them, added up with the right weights, give all the others.
# **How few will do, and how can we find them without first solving every problem in the family?**
#
# By the end of this lesson you will be able to
#
# - say what the best possible subspace achieves, and bracket that figure numerically;
# - build a basis by proper orthogonal decomposition (POD), by the strong greedy algorithm and by the weak one;
# - turn a residual into an upper and a lower bound on an error, at a cost that does not depend on the size of the system;
# - recognise the families for which no small subspace exists.
#
# You need orthogonal projection, least squares and the singular value decomposition. No earlier lesson is needed.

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
import itertools
import timeit

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from numpy.linalg import norm
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.linalg import spsolve
from skfem import Basis, ElementTriP1, MeshTri
from skfem.models.poisson import laplace, unit_load

from l2c_course import plotting, rom, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS
from l2c_course.progress import progress_bar

plotting.use_style()
threads.use_one()
SEED = 0

# %% [markdown]
# ## A family of linear systems
#
# Everything here is about one equation with a parameter $\mu$ (Lazar's talk, which Part III follows, calls it $\nu$):
#
# $$A(\mu)\, x = b(\mu), \qquad x \in \mathbb R^n .$$
#
# Its solutions make up the **solution manifold** $\mathcal M = \{x(\mu)\}$, a curved surface with at most as many dimensions as $\mu$ has entries.
# We want a *flat* subspace of dimension $k \ll n$ that passes within $\varepsilon$ of all of it. The work then splits in two.
# **Offline**, once, we find a basis $V$, and may take our time. **Online**, for each new $\mu$, we find only the $k$ coefficients in $x(\mu) \approx V\alpha$.
#
# The standard example is the *thermal block*: a square made of four materials, heated evenly inside and held at zero on its edge.
# Its steady temperature solves $-\nabla \cdot (\mu_q \nabla z) = 1$, where the conductivity in quarter $q$ is $\mu_q \in [0.1, 1]$. Finite elements turn that into
# $\sum_q \mu_q K_q\, z = f$, with one sparse matrix $K_q$ for each quarter.


# %%
def thermal_block(cells):
    """The mesh, its inner nodes, the stiffness matrix of each quarter, and the load."""
    mesh = MeshTri.init_tensor(*[np.linspace(0, 1, cells + 1)] * 2)
    elements, inner = Basis(mesh, ElementTriP1()), mesh.interior_nodes()
    quarter = [1, 2] @ (mesh.p[:, mesh.t].mean(axis=1) > 0.5)
    parts = [
        laplace.assemble(
            Basis(mesh, ElementTriP1(), elements=np.flatnonzero(quarter == q))
        )
        for q in range(4)
    ]
    return (
        mesh,
        inner,
        [part[inner][:, inner] for part in parts],
        unit_load.assemble(elements)[inner],
    )


mesh, inner, stiffness, load = thermal_block(32)
n = len(inner)

# %% [markdown]
# The natural size of a temperature field is $(\int |\nabla z|^2)^{1/2} = (z^\top K z)^{1/2}$, with $K = \sum_q K_q$. To keep every formula in this lesson Euclidean,
# we factor $K = LL^\top$ and take $x = L^\top z$ as the unknown. Then $\|x\|$ is that size, and the system is
#
# $$A(\mu) = \sum_q \mu_q A_q, \qquad A_q = L^{-1} K_q L^{-\top}, \qquad b = L^{-1} f .$$
#
# The $A_q$ are dense, which is harmless at $n = 961$. Lesson 16 does without this convenience.

# %%
L = cholesky(sum(stiffness).toarray(), lower=True)
L_inverse = solve_triangular(L, np.eye(n), lower=True)
terms, b = [L_inverse @ (K @ L_inverse.T) for K in stiffness], L_inverse @ load


def solve(mu):
    """The exact solution, by a sparse factorisation. We count these as the expensive step."""
    return L.T @ spsolve(
        sum(weight * K for weight, K in zip(mu, stiffness, strict=True)), load
    )


def show_field(axis, x, title, **style):
    z = np.zeros(mesh.nvertices)
    z[inner] = L_inverse.T @ x
    axis.set(
        title=title,
        aspect="equal",
        xlabel="$y_1$",
        xticks=[0, 0.5, 1],
        yticks=[0, 0.5, 1],
    )
    return axis.tripcolor(*mesh.p, mesh.t.T, z, shading="gouraud", **style)


# %%
figure, axes = plt.subplots(1, 4, figsize=(9, 2.5), sharey=True)
examples = [(0.3, 0.3, 0.3, 0.3), (0.1, 1, 1, 1), (0.1, 1, 1, 0.1), (0.1, 0.2, 0.5, 1)]
for axis, mu in zip(axes, examples, strict=True):
    image = show_field(axis, solve(mu), f"μ = {mu}", cmap="cividis", vmin=0, vmax=0.3)
axes[0].set_ylabel("$y_2$")
figure.colorbar(image, label="temperature $z$")
plt.show()

# %% [markdown]
# Heat collects in the quarters that conduct badly. The four fields are not multiples of one another, but they are made of the same few bumps.
#
# ## The best that any subspace can do
#
# A subspace is only as good as its worst case, so we judge it by the largest distance from it to a point of $\mathcal M$. The best value over all subspaces of dimension $k$ is the **Kolmogorov width**
#
# $$d_k(\mathcal M) = \inf_{\dim V = k}\; \sup_{x \in \mathcal M}\; \operatorname{dist}(x, V), \qquad \operatorname{dist}(x, V) = \|x - VV^\top x\| \text{ for orthonormal } V .$$
#
# It belongs to the family, and no algorithm can beat it. Nobody can compute it either, since the infimum runs over all subspaces. But we can trap it from both sides.
#
# First replace $\mathcal M$ by a finite **training set**: the 16 corners of the parameter box, and random points up to 500 in all. To study the algorithms, we solve at every one. These solutions are called *snapshots*.
# Another 200 are kept aside as a test.

# %%
rng = np.random.default_rng(SEED)
corners = np.array(list(itertools.product([0.1, 1.0], repeat=4)))
training = np.vstack([corners, 10 ** rng.uniform(-1, 0, (484, 4))])
test = 10 ** rng.uniform(-1, 0, (200, 4))
snapshots = np.column_stack([solve(mu) for mu in progress_bar(training, "snapshots")])
test_snapshots = np.column_stack([solve(mu) for mu in test])


def distances(basis, points):
    """The distance of each column of `points` from the span of an orthonormal basis."""
    return norm(points - basis @ (basis.T @ points), axis=0)


def worst_distances(basis, points):
    """The largest distance from the span of the first k basis vectors, for k = 0, 1, ..."""
    return np.array(
        [distances(basis[:, :k], points).max() for k in range(basis.shape[1] + 1)]
    )


# %% [markdown]
# Any subspace that we try gives an upper bound on the width of the snapshots. For a lower bound, swap the worst case for the root mean square, because *that* problem has a known answer.
# If the matrix of the $N$ snapshots has singular values $s_1 \ge s_2 \ge \dots$, then its first $k$ left singular vectors minimise the sum of the squared distances, and the minimum is $\sum_{j > k} s_j^2$.
# Those vectors are the **POD basis**. A maximum is never below a root mean square, and a larger set is never narrower, which proves
#
# $$d_k(\mathcal M) \;\ge\; d_k(\text{snapshots}) \;\ge\; \Big( \frac1N \sum_{j > k} s_j^2 \Big)^{1/2} .$$


# %%
def pod(points, size):
    """The first `size` POD vectors, and the lower bounds on the widths d_0, ..., d_size."""
    vectors, values, _ = np.linalg.svd(points, full_matrices=False)
    tails = np.cumsum(values[::-1] ** 2)[::-1]
    return vectors[:, :size], np.sqrt(tails[: size + 1] / points.shape[1])


SIZE = 18
pod_basis, width_floor = pod(snapshots, SIZE)

figure, axes = plt.subplots(1, 4, figsize=(9, 2.9), sharey=True)
for axis, j in zip(axes, [1, 2, 5, 12], strict=True):
    show_field(
        axis, pod_basis[:, j - 1], f"POD vector {j}", cmap="RdBu_r", norm=CenteredNorm()
    )
axes[0].set_ylabel("$y_2$")
plt.show()

# %% [markdown]
# Red and blue are opposite signs. The first vector is a typical solution, and the next ones move heat between the quarters. Later ones shrink towards the borders and the point where all four materials meet, which is where the solutions differ in detail.
#
# ## The strong greedy algorithm
#
# POD serves the average snapshot. To serve the worst one, attack it directly. Begin with the longest snapshot, and then keep adding the one that is furthest from the span so far:
#
# $$x_{k+1} = \operatorname*{arg\,max}_{x \text{ in the training set}} \operatorname{dist}(x, V_k), \qquad \sigma_k = \max_x\, \operatorname{dist}(x, V_k) .$$
#
# Stop when $\sigma_k \le \varepsilon$. The loop needs only two things from us: a score for each training parameter, and a way to enlarge the basis at the one with the worst score.
# `rom.extend` does the enlarging, by Gram–Schmidt. The loop below builds every greedy basis in this course; the rest of `rom` is in the manual, under [reduced models](../book/reduced-models.md).

# %%
plotting.show_source(rom.weak_greedy)


# %%
def strong_greedy(points, size):
    """The greedy run whose score is the true distance."""
    return rom.weak_greedy(
        estimate=lambda basis: distances(basis, points),
        enrich=lambda basis, worst: rom.extend(basis, points[:, worst]),
        basis=np.empty((len(points), 0)),
        tolerance=1e-14,
        max_size=size,
    )


strong = strong_greedy(snapshots, SIZE)
print("the first picks:", *training[strong.picks[:5]].round(2), sep="\n")

# %% [markdown]
# It goes for the extremes first. A choice that never looks ahead might be expected to lose badly to the best subspace, yet its *rate* is the same. For the class of algorithms that we meet next,
# with a constant $\gamma \in (0, 1]$ that is 1 here, it is proved (Binev et al. 2011; the constants are from DeVore, Petrova and Wojtaszczyk 2013) that
#
# $$d_k \le C_0\, k^{-a} \text{ for all } k \quad\Longrightarrow\quad \sigma_k \le 2^{5a + 1} \gamma^{-2}\, C_0\, k^{-a} \text{ for all } k .$$
#
# If the widths fall like $e^{-c k^a}$, then so does $\sigma_k$, with a smaller $c$. The theorem compares whole sequences. It does not say that $\sigma_k$ is near $d_k$ at any one $k$.
#
# There is a catch. To find the furthest snapshot we solved all 500 problems, which is the work that we hoped to avoid. POD has the same flaw.
#
# ## Measure an error without the solution
#
# For any guess $\tilde x$ the residual is computable, and $A\tilde x - b = A(\tilde x - x)$. A matrix stretches a vector by at least its smallest singular value $c = 1/\|A^{-1}\|$, and at most its largest, $C = \|A\|$. So
#
# $$c(\mu)\, \|\tilde x - x\| \;\le\; \|A(\mu)\tilde x - b(\mu)\| \;\le\; C(\mu)\, \|\tilde x - x\| .$$
#
# Nothing here needs $\mathbb R^n$: the same holds for any bounded operator between Banach spaces that has a bounded inverse.
# The left half makes $\Delta = \|\text{residual}\| / c$ an upper bound on the error: a **certificate**. The right half says that it overestimates by at most $C/c$, the condition number.
# For the thermal block both constants come free. Each $A_q$ is positive semidefinite and they sum to $I$, so $c = \min_q \mu_q$ and $C = \max_q \mu_q$ will do.
#
# As the guess, take the combination of basis vectors with the smallest residual. This is the **greedy reduced-order model**, or G-ROM:
#
# $$\alpha(\mu) = \operatorname*{arg\,min}_\alpha \big\| A(\mu) V \alpha - b \big\| .$$
#
# As written, that needs $k$ products with $A(\mu)$ for each $\mu$. The *affine* form $A = \sum_q \mu_q A_q$ lets us do them in advance. Every possible residual is a combination of the
# $4k + 1$ columns of $[\,b,\ A_1 V, \dots, A_4 V\,] = QR$. The orthonormal $Q$ changes no length, so we may throw it away and keep the small $R$.


# %%
def compress(terms, b, basis):
    """Short stand-ins for b and for each A_q V, whose combinations have the same lengths."""
    R = np.linalg.qr(np.column_stack([b, *(A @ basis for A in terms)]), mode="r")
    return R[:, 0], np.stack(np.split(R[:, 1:], len(terms), axis=1))


def reduced_solve(compressed, parameters):
    """The coefficients (count, k) and the residual norms (count,). Nothing here has length n."""
    short_b, short_terms = compressed
    images = np.tensordot(parameters, short_terms, 1)
    Q, R = np.linalg.qr(images)
    alpha = np.linalg.solve(R, (short_b @ Q)[..., None])
    return alpha[..., 0], norm((images @ alpha)[..., 0] - short_b, axis=1)


# %%
figure, axis = plt.subplots(figsize=(7, 3.4))
condition = test.max(axis=1) / test.min(axis=1)
for k, marker in ((4, "o"), (16, "+")):
    alpha, residuals = reduced_solve(compress(terms, b, strong.basis[:, :k]), test)
    effectivity = (
        residuals
        / test.min(axis=1)
        / norm(strong.basis[:, :k] @ alpha.T - test_snapshots, axis=0)
    )
    axis.plot(
        condition,
        effectivity,
        marker,
        color=COLOURS["G-ROM"],
        alpha=0.5,
        label=f"$k = {k}$",
    )
    assert all(effectivity >= 1) and all(effectivity <= condition)
axis.fill_between(
    [1, 10],
    1,
    [1, 10],
    color=plotting.GREY,
    alpha=0.2,
    label="what the two constants allow",
)
axis.set(xlabel="condition number $C/c$", ylabel=r"bound $\Delta$ / true error")
axis.legend(loc="upper left")
plt.show()

# %% [markdown]
# Each point is a test parameter. The ratio of bound to error is called the *effectivity*. It must lie in the grey wedge (proved), whether the basis is poor or good.
#
# ## The weak greedy algorithm
#
# Now score the training parameters by $\Delta$ in place of the distance, and solve exactly only at the winner. The winner need not be the furthest snapshot, but it cannot be much nearer. The G-ROM's residual is at most that of the
# closest point in $V$, so
#
# $$\operatorname{dist}(x, V) \;\le\; \Delta \;\le\; \frac{C}{c} \operatorname{dist}(x, V).$$
#
# Apply the right half to the pick, and the left half to the truly furthest snapshot, whose $\Delta$ is no larger. Then
#
# $$\operatorname{dist}(x_{\text{picked}}, V_k) \;\ge\; \gamma\, \sigma_k, \qquad \gamma = \min_\mu c/C .$$
#
# A pick with that property is called **weak greedy**, and this is the $\gamma$ of the theorem. Here $\gamma = 0.1$.
#
# The loop must end. Once a solution is in the basis its residual is zero, so each pick adds a new direction, and there are only $n$ of those. The theorem is what lets us hope for $k \ll n$.


# %%
def certified_basis(parameters, tolerance, size=200):
    """The weak greedy run for the thermal block. It never sees the snapshots."""

    def estimate(basis):
        return reduced_solve(compress(terms, b, basis), parameters)[1] / parameters.min(
            axis=1
        )

    def enrich(basis, worst):
        return rom.extend(basis, solve(parameters[worst]))

    return rom.weak_greedy(estimate, enrich, np.empty((n, 0)), tolerance, size)


weak = certified_basis(training, tolerance=1e-14, size=SIZE)
picked = [
    distances(weak.basis[:, :k], snapshots[:, [pick]])[0]
    for k, pick in enumerate(weak.picks)
]
shares = picked / worst_distances(weak.basis, snapshots)[:-1]
print(
    f"each pick was at least {shares.min():.2f} as far as the furthest; the theory promises 0.1"
)
assert shares.min() >= 0.1

# %% [markdown]
# ## Four bases against the width
#
# An honest comparison includes the laziest method: take snapshots at random parameters. Like the weak greedy algorithm, it costs one solve for each vector.

# %%
random_basis = rom.extend(np.empty((n, 0)), snapshots[:, len(corners) :][:, :SIZE])
bases = {
    "POD": pod_basis,
    "strong greedy": strong.basis,
    "weak greedy": weak.basis,
    "random": random_basis,
}
colours = COLOURS | {"weak greedy": COLOURS["G-ROM"], "random": plotting.GREY}
worst = {name: worst_distances(basis, snapshots) for name, basis in bases.items()}
width_ceiling = np.min(list(worst.values()), axis=0)

figure, axis = plt.subplots(figsize=(7.5, 4))
axis.fill_between(
    range(SIZE + 1),
    width_floor,
    width_ceiling,
    color="0.85",
    label="the width lies in here",
)
for name, curve in worst.items():
    axis.semilogy(curve, ".-", color=colours[name], label=name)
axis.semilogy(
    weak.history, ":", color=colours["weak greedy"], label="weak greedy's own bound"
)
axis.set(
    xlabel="basis vectors $k$",
    ylabel="largest distance, training set",
    xticks=range(0, SIZE + 1, 2),
)
axis.legend(loc="lower left")
plt.show()

# %%
table = pd.DataFrame(
    {"exact solves": [len(training), len(training), SIZE, SIZE]}, index=list(bases)
)
table["worst in training"] = [curve[-1] for curve in worst.values()]
table["worst in test"] = [
    distances(basis, test_snapshots).max() for basis in bases.values()
]
assert all(all(curve >= width_floor) for curve in worst.values())
assert all(
    weak.history + 1e-12 >= worst["weak greedy"]
)  # At k = 0 they are equal, up to round-off.
assert all(table["worst in training"].iloc[:3] < 2e-5) and worst["random"][-1] < 1e-3
assert all(worst["weak greedy"] < 5 * worst["strong greedy"])
table.map(lambda value: f"{value:.3g}")

# %% [markdown]
# The axis is logarithmic, and the width falls down it in steps, at least exponentially. POD and both greedy bases follow it step for step, and gain five digits from 18 vectors (observed).
# The weak greedy basis stays within a factor of 5 of the strong one, from 18 solves in place of 500. It is also the only one that knows how good it is without further solves: that is the dotted line.
#
# Random snapshots lag by a few vectors, which on the steep steps is a large factor in the error, but they get there too. On a family this narrow, almost any snapshots will do, and most of the credit belongs to the width. What chance cannot give you is a guarantee, or a rule for when to stop.
#
# Here is the finished product, for a tolerance of $10^{-5}$. The greedy run vouches only for its training set, so we also try it with too few training parameters.

# %%
rows = {}
for label, parameters in {
    "500 training points": training,
    "12 random points": training[-12:],
}.items():
    run = certified_basis(parameters, tolerance=1e-5)
    compressed = compress(terms, b, run.basis)
    alpha, residuals = reduced_solve(compressed, test)
    errors, bounds = (
        norm(run.basis @ alpha.T - test_snapshots, axis=0),
        residuals / test.min(axis=1),
    )
    rows[label] = run.basis.shape[1], run.history[-1], bounds.max(), errors.max()
    assert run.converged and all(errors <= bounds)
table = pd.DataFrame(
    rows, index=["vectors", "bound in training", "bound in test", "error in test"]
).T
assert table["error in test"].iloc[0] < 3e-5 and table["error in test"].iloc[1] > 1e-4
table.map(lambda value: f"{value:.2g}")

# %% [markdown]
# Both runs report success. With 12 points the basis has merely memorised them, and at new parameters it misses the tolerance more than tenfold (observed). The online certificate is not fooled,
# because it holds at *any* parameter. So evaluate it for every answer. It costs next to nothing:

# %%
compressed = compress(terms, b, weak.basis)
exact_seconds = min(timeit.repeat(lambda: solve(test[0]), number=1, repeat=10))
reduced_seconds = min(
    timeit.repeat(lambda: reduced_solve(compressed, test[:1]), number=1, repeat=50)
)
print(
    f"exact: {1e3 * exact_seconds:.2f} ms; reduced, with its certificate: {1e3 * reduced_seconds:.2f} ms"
)

# %% [markdown]
# ## Break it: transport
#
# A river flows along $0 \le y \le 1$, and a pipe at $y = \mu$ leaks dye into it. The steady concentration solves $z_y = \delta(y - \mu)$: it is 0 upstream of the pipe and 1 downstream.
# With upwind differences this is again $Ax = b(\mu)$. It has a single parameter where the block had four, so it looks the easier of the two. With cells of size $h$ we take $x = \sqrt h\, z$, so that $\|x\|$ is the $L^2$ norm.

# %%
cells = 256
y = (np.arange(cells) + 0.5) / cells
upwind, leaks = np.eye(cells) - np.eye(cells, k=-1), np.eye(cells) / np.sqrt(cells)
steps = np.linalg.solve(upwind, leaks)  # Column j is the solution for a pipe in cell j.

step_basis, step_floor = pod(steps, 64)
step_greedy = strong_greedy(steps, 64)
print("the first picks put the pipe at", (step_greedy.picks[:8] / cells).round(3))

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.5))
front, sizes = np.sqrt(cells) * steps[:, 105], np.arange(1, 65)
left.plot(y, front, color=COLOURS["exact"], label="solution")
for name, basis in {"POD": step_basis, "strong greedy": step_greedy.basis}.items():
    left.plot(
        y,
        basis[:, :16] @ (front @ basis[:, :16]),
        color=COLOURS[name],
        label=f"{name}, $k = 16$",
    )
    right.loglog(
        sizes, worst_distances(basis, steps)[1:], color=COLOURS[name], label=name
    )
right.loglog(
    sizes,
    step_floor[1:],
    "--",
    color=COLOURS["exact"],
    label="lower bound on the width",
)
right.loglog(
    sizes,
    0.25 / np.sqrt(sizes),
    ":",
    color=COLOURS["exact"],
    label=r"$1 / (4\sqrt{k})$",
)
left.set(xlabel="position $y$", ylabel="concentration $z$")
right.set(xlabel="basis vectors $k$", ylabel="largest distance")
left.legend(loc="lower right")
right.legend()
assert all(step_floor[1:] >= 0.25 / np.sqrt(sizes)) and step_floor[64] > 0.03
assert all(step_greedy.history[1:] < 2.5 * step_floor[1:])

# %% [markdown]
# Note the axes on the right: both are logarithmic now. The greedy algorithm bisects the river, and stays within a factor of 2.5 of the lower bound. It is doing nearly as well as can be done, and that is very badly. With 64 vectors
# every subspace still misses some solution by more than 0.03, where the longest has length 1.
#
# The reason fits in four lines (after Ohlberger and Rave, 2016). Put $2k + 1$ pipes at equal spacing. The differences of neighbouring solutions are $2k$ pulses that do not overlap, so they are orthogonal, each of squared length $1/(2k)$.
# A subspace of dimension $k$ can hold at most half of their total squared length, so it misses some pulse by at least $1/(2\sqrt k)$. That pulse is the difference of two solutions, and one of the two must be missed by half as much:
#
# $$d_k \;\ge\; \frac{1}{4\sqrt k} \qquad \text{(proved, for the river before it is discretised).}$$
#
# One more digit costs a hundred times as many vectors. What decides is not the number of parameters, but whether the solution depends *smoothly* on them.
#
# The weak greedy algorithm has a second problem here. Its promise weakens with $\gamma = c/C$, and the upwind matrix is ill-conditioned.

# %%
singular_values = np.linalg.svd(upwind, compute_uv=False)
residuals = distances(np.linalg.qr(upwind @ step_greedy.basis)[0], leaks)
unpicked = np.delete(residuals, step_greedy.picks) / norm(leaks[:, 0])
print(f"γ = {singular_values[-1] / singular_values[0]:.4f}")
print(
    f"relative residuals of the other solutions, with 64 vectors: {unpicked.min():.6f} to {unpicked.max():.6f}"
)
assert np.allclose(unpicked, 1)

# %% [markdown]
# The residual is still a valid bound, and it is useless: every solution outside the basis has the same score as with no basis at all, whether it lies next to a picked one or far away.
# A residual guides well only in norms that make the system well-conditioned. That is what the factor $L$ did for the thermal block.
#
# Diffusion rescues the river, by blurring the front over a thickness $w$. Move the sliders. How many vectors make the two curves on the left agree, and what happens to that number when you halve $w$?


# %% tags=["remove-output"]
def draw(thickness=0.02, vectors=8):
    fronts = (1 + np.tanh(np.subtract.outer(y, y[::2]) / thickness)) / 2
    basis, floor = pod(fronts / np.sqrt(len(y)), 60)
    figure, (left, right) = plt.subplots(1, 2, layout="none")
    figure.subplots_adjust(bottom=0.17, wspace=0.35)
    kept = basis[:, :vectors]
    left.plot(y, fronts[:, 52], color=COLOURS["exact"], label="solution")
    left.plot(y, kept @ (fronts[:, 52] @ kept), color=COLOURS["POD"], label="POD")
    left.set(xlabel="position $y$", ylabel="concentration $z$", ylim=(-0.2, 1.2))
    left.legend(loc="lower right")
    right.plot(np.log10(floor), "o-", color=COLOURS["exact"], markevery=[vectors])
    right.set(
        xlabel="basis vectors $k$",
        ylabel="log10 of the width's lower bound",
        ylim=(-10, 0),
    )
    plt.show()


plotting.explore(
    draw, thickness=[0.0025, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16], vectors=(1, 60)
)

# %% [markdown]
# ## The same loop, for optimal control
#
# Lesson 14 shows that the optimal control of a linear system with a quadratic cost is fixed by one vector $\varphi$, and that this vector solves a linear system. For a rod whose end temperatures
# we control, with two parameters, it is
#
# $$\big(I + \Lambda(\mu)\big)\, \varphi = d(\mu), \qquad \Lambda \text{ symmetric and positive semidefinite.}$$
#
# That is our $A(\mu) x = b(\mu)$, with $c = 1$ and $C = \|I + \Lambda\|$. So we hand the same loop another pair of functions. The rod has an inner product of its own, which `rom.extend` takes as `weight`.

# %%
rod = systems.boundary_heat()
equations = [rod.equation(mu) for mu in rod.grid(8)]


def estimate(basis):
    return np.array(
        [
            each.certify(basis @ each.least_squares(basis), "").error_bound
            for each in equations
        ]
    )


def enrich(basis, worst):
    return rom.extend(basis, equations[worst].solve().adjoint, weight=rod.weight)


control = rom.weak_greedy(estimate, enrich, np.empty((rod.n, 0)), tolerance=1e-5)
print("largest bound after each step:", *(f"{bound:.0e}" for bound in control.history))
assert control.converged and control.basis.shape[1] == 8
assert np.array_equal(control.picks, rom.greedy(rod, rod.grid(8), tolerance=1e-5).picks)

# %% [markdown]
# Eight vectors serve all 64 training problems, and `rom.greedy` is just this cell. One thing is lost: $\Lambda(\mu)$ contains a matrix exponential, so it is not affine in $\mu$, and `compress` does not apply.
# The products $\Lambda(\mu) V$ are back in the online phase. Lesson 15 avoids them by learning $\alpha(\mu)$, and lesson 16 by reducing the dynamics.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("13.1")` gives a first step, and
# `solutions/13_greedy_bases.py` has worked answers. All norms are Euclidean.
#
# ### 13.1 Trap an error
#
# For an invertible $A$, which need not be symmetric, return the lower and the upper bound on $\|\tilde x - x\|$ that the residual and the best two constants give.


# %% tags=["exercise"]
def error_interval(A, b, guess):
    """The pair (lower, upper), from A (n, n), b (n,) and a guess (n,)."""
    raise NotImplementedError


check("13.1", error_interval)

# %% [markdown]
# ### 13.2 One greedy step
#
# Return the index of the snapshot that the strong greedy algorithm picks next. The columns of `chosen` are raw snapshots: nobody has made them orthonormal.


# %% tags=["exercise"]
def next_pick(snapshots, chosen):
    """An index into the columns of `snapshots` (n, count), given the earlier picks `chosen` (n, k)."""
    raise NotImplementedError


check("13.2", next_pick)

# %% [markdown]
# ### 13.3 Prove that it cannot be done
#
# A colleague wants every snapshot within `tolerance` of a subspace. Return the smallest dimension $k$ that the lesson's lower bound on the width does not rule out. It may be 0.


# %% tags=["exercise"]
def fewest_vectors(snapshots, tolerance):
    """A whole number, from snapshots of shape (n, count)."""
    raise NotImplementedError


check("13.3", fewest_vectors)

# %% [markdown]
# ### 13.4 Beat the width
#
# The width limits *linear* methods only. Each column of `snapshots` is one and the same pulse on a ring, with a single highest point, moved by whole cells and multiplied by a number that may be negative.
# Rotate each column so that the result has rank one. How many numbers then describe a solution, and why does that not contradict the theorem?


# %% tags=["exercise"]
def align(snapshots):
    """An array of the same shape (n, count), in which each column is a circular shift of the one given."""
    raise NotImplementedError


check("13.4", align)

# %%
hint("13.1")

# %% [markdown]
# ## Summary
#
# - The Kolmogorov width is the worst-case error of the best subspace. The singular values of the snapshots bound it from below, and any basis from above (proved).
# - POD is best on average and the strong greedy algorithm chases the worst case. Both need every snapshot.
# - A residual bounds the error from both sides, with the constants $c$ and $C$. Steered by it, the weak greedy algorithm needs one solve for each vector, and keeps the rate of the widths (proved).
# - With affine terms, the reduced solution and its certificate cost the same at any $n$.
# - A greedy run vouches only for its training set. The online certificate holds everywhere.
# - The thermal block gains five digits from 18 vectors (observed). For a moving front no subspace beats $1/(4\sqrt k)$ (proved).
#
# ## References
#
# - M. Lazar, *Be greedy and learn: efficient and certified algorithms for parametrized optimal control problems*, talk at *The Mathematics of Scientific Machine Learning and Digital Twins*, Erice, 2025.
# - P. Binev, A. Cohen, W. Dahmen, R. DeVore, G. Petrova and P. Wojtaszczyk, *Convergence rates for greedy algorithms in reduced basis methods*, SIAM J. Math. Anal. 43(3), 1457–1472, 2011.
# - R. DeVore, G. Petrova and P. Wojtaszczyk, *Greedy algorithms for reduced bases in Banach spaces*, Constr. Approx. 37(3), 455–466, 2013. arXiv:1204.2290.
# - A. Cohen and R. DeVore, *Approximation of high-dimensional parametric PDEs*, Acta Numerica 24, 1–159, 2015.
# - M. Ohlberger and S. Rave, *Reduced basis methods: success, limitations and future challenges*, Proceedings of ALGORITMY, 1–12, 2016. arXiv:1511.02021.
# - J. S. Hesthaven, G. Rozza and B. Stamm, *Certified Reduced Basis Methods for Parametrized Partial Differential Equations*, Springer, 2016.
