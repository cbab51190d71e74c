# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 03 · Gradients: BPTT, adjoints, Pontryagin
#
# In lesson 02 one line did all the work: `loss.backward()`. **What does it compute, what does that cost, and when does it mislead?**
#
# The answer is one short recursion, which three communities know under three names. After this lesson you will be able to
#
# - derive the gradient of a closed loop by hand, and check any gradient in two independent ways;
# - recognise it as backpropagation through time, and as Pontryagin's costate equation;
# - trade time for memory on long horizons;
# - say how many simulations a model's derivatives save, against reinforcement learning's estimate;
# - spot a gradient that explodes, and one that is exact but useless.
#
# You need lessons 01 and 02, and the chain rule for Jacobians. We work in double precision, so that rounding hides no mistakes.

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
import weakref
from collections import namedtuple
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.integrate import solve_bvp
from torch.func import jacrev, vmap
from torch.utils.checkpoint import checkpoint

from l2c_course import lqr, maths, plotting, systems, threads
from l2c_course.exercises import check, hint
from l2c_course.plotting import COLOURS

plotting.use_style()
threads.use_one()
SEED = 0
torch.manual_seed(SEED)
torch.set_default_dtype(torch.float64)

# %% [markdown]
# ## The forward pass
#
# For one scenario, the closed loop and its loss are
#
# $$
# u_k = \pi_\theta(x_k; \xi_k), \qquad x_{k+1} = f(x_k, u_k; \xi_k), \qquad
# \mathcal L = \sum_{k=0}^{N-1} \ell(x_k, u_k; \xi_k) + \ell_N(x_N; \xi_N).
# $$
#
# Penalties on states and inputs are simply part of $\ell$. The gradient for a batch is the mean of such gradients, so one scenario is all we need to understand.

# %%
Loop = namedtuple("Loop", "policy plant stage terminal")


def forward(loop, theta, x0, xis):
    """The loss, the N + 1 states and the N inputs, for parameters xis of N + 1 steps."""
    loss, xs, us = 0, [x0], []
    for xi in xis[:-1]:
        us.append(loop.policy(theta, xs[-1], xi))
        loss = loss + loop.stage(xs[-1], us[-1], xi)
        xs.append(loop.plant(xs[-1], us[-1], xi))
    return loss + loop.terminal(xs[-1], xis[-1]), xs, us


# %% [markdown]
# Our example is a pendulum with the angle $x_1$ from upright and the rate $x_2$, so that $\dot x_1 = x_2$ and $\dot x_2 = \sin x_1 + u$. It should follow a moving
# target angle $\xi_k$. Its speed and its torque carry penalties. The policy is a small untrained network, whose 40 weights we keep in one vector $\theta$.


# %%
def swing(x, u, xi):
    return torch.stack([x[1], torch.sin(x[0]) + u[0]])


def network(theta, x, xi):
    weights, biases, output = theta[:24].view(8, 3), theta[24:32], theta[32:].view(1, 8)
    return output @ torch.tanh(weights @ torch.cat([x, xi]) + biases)


def tracking(x, u, xi):
    penalties = torch.relu(x[1].abs() - 0.5) ** 2 + torch.relu(u[0].abs() - 0.1) ** 2
    return 0.05 * ((x[0] - xi[0]) ** 2 + 0.1 * u[0] ** 2 + penalties)


pendulum = Loop(
    network, maths.rk4(swing, dt=0.05), tracking, lambda x, xi: (x[0] - xi[0]) ** 2
)
theta = (0.3 * torch.randn(40)).requires_grad_()
x0, xis = torch.tensor([0.4, -0.8]), 0.5 * torch.sin(torch.arange(31) / 5)[:, None]

# %% [markdown]
# ## The backward pass
#
# A change of $\theta$ moves every input, each input moves all later states, and each state moves the next input. To keep track, ask one question at each
# step: **if $x_k$ were nudged, and the loop ran on from there, how much would the remaining cost change?** Call that cost $V_k(x_k)$, and its gradient
# the *sensitivity* $s_k = \nabla V_k(x_k)$. The remaining cost obeys Bellman's equation, with our policy in place of the minimum:
#
# $$
# V_k(x) = \ell\big(x, \pi_\theta(x)\big) + V_{k+1}\big(f(x, \pi_\theta(x))\big), \qquad V_N = \ell_N .
# $$
#
# To differentiate it we need four Jacobians, all taken along the run:
#
# $$
# A_k = \frac{\partial f}{\partial x}, \qquad B_k = \frac{\partial f}{\partial u}, \qquad
# P_k = \frac{\partial \pi_\theta}{\partial x}, \qquad G_k = \frac{\partial \pi_\theta}{\partial \theta}.
# $$
#
# (In this lesson $P_k$ is the policy's slope, and no Riccati matrix.) Write $\ell_{x,k}$ and $\ell_{u,k}$ for the gradients of the stage cost. An input costs something
# now, and moves the next state, so its whole effect on the loss is
#
# $$
# q_k = \ell_{u,k} + B_k^\top s_{k+1}.
# $$
#
# A state acts in three ways: through its own cost, through the plant, and through the policy's reaction. The weights act only through the inputs, but through all of them. So, from $s_N = \nabla \ell_N(x_N)$,
#
# $$
# \boxed{\; s_k = \ell_{x,k} + A_k^\top s_{k+1} + P_k^\top q_k, \qquad \nabla_\theta \mathcal L = \sum_{k=0}^{N-1} G_k^\top q_k . \;}
# $$
#
# In the code, torch supplies the Jacobians of *single* steps. Everything that links one step to another is ours.


# %%
@torch.no_grad()
def backward(loop, theta, x0, xis):
    """The gradient for theta, the sensitivities s_0 … s_N, and q_0 … q_{N-1}."""
    _, xs, us = forward(loop, theta, x0, xis)
    x, u, xi = torch.stack(xs[:-1]), torch.stack(us), xis[:-1]
    A, B = vmap(jacrev(loop.plant, argnums=(0, 1)))(x, u, xi)
    l_x, l_u = vmap(jacrev(loop.stage, argnums=(0, 1)))(x, u, xi)
    G, P = vmap(jacrev(loop.policy, argnums=(0, 1)), in_dims=(None, 0, 0))(theta, x, xi)

    s, q, gradient = [jacrev(loop.terminal)(xs[-1], xis[-1])], [], 0
    for k in reversed(range(len(u))):
        q.append(l_u[k] + B[k].T @ s[-1])
        s.append(l_x[k] + A[k].T @ s[-1] + P[k].T @ q[-1])
        gradient = gradient + G[k].T @ q[-1]
    return gradient, torch.stack(s[::-1]), torch.stack(q[::-1])


# %% [markdown]
# ### First check: autograd
#
# We ask autograd for the gradient, and also for the derivative of the loss with respect to each state on the way.


# %%
def relative(found, wanted):
    return ((found - wanted).norm() / wanted.norm()).item()


gradient, s, _ = backward(pendulum, theta, x0, xis)
loss, xs, _ = forward(pendulum, theta, x0.clone().requires_grad_(), xis)
by_autograd, *at_states = torch.autograd.grad(loss, [theta, *xs])

differences = relative(gradient, by_autograd), relative(s, torch.stack(at_states))
print(
    "relative difference: {:.0e} in the gradient, {:.0e} in the sensitivities".format(
        *differences
    )
)
assert max(differences) < 1e-12

# %% [markdown]
# They agree to rounding error, in the result and in every step. Our $s_k$ are the very numbers that autograd passes backwards. It only saves work, by
# computing each product such as $G_k^\top q_k$ without ever forming the matrix.
#
# ### Second check: finite differences
#
# Both answers rest on torch's derivatives. A check that uses none is to move the weights a distance $\varepsilon$ along a direction $d$, and watch the loss.
# The central difference $[\mathcal L(\theta + \varepsilon d) - \mathcal L(\theta - \varepsilon d)] / 2\varepsilon$ should approach $\nabla \mathcal L \cdot d$.


# %%
@torch.no_grad()
def loss_at(weights):
    return forward(pendulum, weights, x0, xis)[0]


d = torch.nn.functional.normalize(torch.randn(40), dim=0)
slope, sizes = gradient @ d, np.logspace(-13, -1, 25)
one_sided = [
    relative((loss_at(theta + e * d) - loss.detach()) / e, slope) for e in sizes
]
central = [
    relative((loss_at(theta + e * d) - loss_at(theta - e * d)) / (2 * e), slope)
    for e in sizes
]
assert min(central) < 1e-8 and min(central[0], central[-1]) > 1000 * min(central)

fig, ax = plt.subplots()
ax.loglog(
    sizes, one_sided, "s-", color=plotting.GREY, ms=3, label="one-sided difference"
)
ax.loglog(sizes, central, "o-", color=plotting.BLACK, ms=3, label="central difference")
ax.set(xlabel=r"distance $\varepsilon$", ylabel="relative error of the slope")
ax.legend()
plt.show()

# %% [markdown]
# On the right the error is that of the formula, and falls as $\varepsilon$ or $\varepsilon^2$. On the left it is rounding, magnified by $1/\varepsilon$. At the bottom
# of the V we get eight digits or more. A wrong gradient would show a flat floor instead, so draw this picture whenever you doubt one.
#
# Finite differences make a good test and a poor method. They need two runs for *each weight*. The backward pass gives all slopes for the price of a few runs, however many weights there are.
#
# ## It is backpropagation through time
#
# A recurrent neural network updates a hidden state, $h_{k+1} = \tanh(W h_k + U \xi_k)$, with the same weights at each step. It is trained by *backpropagation through
# time* (BPTT). But this is a closed loop: the policy is $u = Wh + U\xi$, and the plant is $\tanh(u)$. So our function, unchanged, must reproduce the gradient of torch's own `RNN`.

# %%
rnn = torch.nn.RNN(input_size=1, hidden_size=4, bias=False)
hidden, _ = rnn(xis[:-1])
hidden.square().sum().backward()
weights, bptt = (
    torch.cat([rnn.weight_hh_l0, rnn.weight_ih_l0], dim=1),
    torch.cat([rnn.weight_hh_l0.grad, rnn.weight_ih_l0.grad], dim=1),
)

recurrent = Loop(
    policy=lambda theta, h, xi: theta.view(4, 5) @ torch.cat([h, xi]),
    plant=lambda h, u, xi: torch.tanh(u),
    stage=lambda h, u, xi: h @ h,
    terminal=lambda h, xi: h @ h,
)
difference = relative(
    backward(recurrent, weights.flatten(), torch.zeros(4), xis)[0], bptt.flatten()
)
print(f"relative difference from torch's RNN: {difference:.0e}")
assert difference < 1e-12

# %% [markdown]
# DPC thus inherits the tools of recurrent networks, and also their disease. Collect the terms in $s_{k+1}$:
#
# $$
# s_k = (A_k + B_k P_k)^\top s_{k+1} + \ell_{x,k} + P_k^\top \ell_{u,k}.
# $$
#
# The matrix is the Jacobian of the closed loop. **Sensitivities travel backwards exactly as disturbances travel forwards.** If the loop amplifies errors, the gradient explodes. For a
# constant matrix that happens when its *spectral radius*, the largest size of an eigenvalue, exceeds 1. To
# see it, take the cart of lesson 01, without limits, under a multiple of its LQR gain.

# %%
model = lqr.linearise(systems.double_integrator())
A, B, K_lqr = map(
    torch.tensor, (model.A, model.B, lqr.infinite_horizon(*model[:4])[0][0])
)
cart = Loop(
    policy=lambda K, x, xi: -(K @ x)[None],
    plant=lambda x, u, xi: A @ x + B @ u,
    stage=lambda x, u, xi: x @ x + u @ u,
    terminal=lambda x, xi: x @ x,
)


def draw_sensitivities(multiples, horizon):
    _, ax = plt.subplots()
    for multiple, colour in zip(
        multiples, [COLOURS["LQR"], plotting.SKY, plotting.GREY], strict=False
    ):
        K = multiple * K_lqr
        gradient, s, _ = backward(cart, K, torch.ones(2), torch.zeros(horizon + 1, 0))
        radius = torch.linalg.eigvals(A - B * K).abs().max()
        label = f"{multiple:.2f} × LQR: spectral radius {radius:.2f}, gradient {gradient.norm():.0e}"
        ax.plot(s.norm(dim=1).clamp(min=1e-30).log10(), color=colour, label=label)
    ax.set(
        xlabel="step $k$ (the backward pass runs from right to left)",
        ylabel=r"$\log_{10} |s_k|$",
    )
    ax.legend(loc="lower left")
    plt.show()


# %%
draw_sensitivities([1.0, 0.3, 0.0], horizon=60)

calm, wild = (
    [
        backward(cart, K, torch.ones(2), torch.zeros(N + 1, 0))[0].norm()
        for N in (30, 60)
    ]
    for K in (0.7 * K_lqr, 0 * K_lqr)
)
assert abs(calm[1] / calm[0] - 1) < 1e-3 and wild[1] > 1e4 * wild[0]

# %% [markdown]
# With no feedback, the sensitivity is huge and still grows on its way back. Doubling the horizon from 30 to 60 steps multiplies the gradient by more than 10,000. Under a
# stabilising gain, late steps hardly matter, and a longer horizon changes nothing. Such a *vanishing* gradient is a fault in a network that should remember, but in control it is success. (At LQR's own gain, the gradient for $K$ is zero for another reason: that gain is optimal.)
#
# The dangerous time is thus the start of training on an unstable plant. The remedies are to clip the gradient, to begin with a short horizon, or to begin from a
# policy that already stabilises. Find the two multiples at which the gradient takes off. Why is too much gain as bad as too little?


# %% tags=["remove-output"]
def explore_gain(multiple=1.0, horizon=60):
    draw_sensitivities([multiple], horizon)


plotting.explore(explore_gain, multiple=(0.0, 2.5, 0.05), horizon=(10, 100, 10))

# %% [markdown]
# ## It is Pontryagin's costate
#
# Now let $h$ be the length of a time step, and let it shrink. In continuous time the plant is $\dot x = F(x, u)$ and the cost is $\int_0^T L(x, u)\,dt + \ell_N(x(T))$. Euler's method gives $f = x + hF$ and
# $\ell = hL$, so $A_k = I + h F_x$ and $B_k = h F_u$. With the *Hamiltonian* $H(x, u, \lambda) = L + \lambda^\top F$, the recursion reads
#
# $$
# q_k = h H_u, \qquad \frac{s_k - s_{k+1}}{h} = H_x + P_k^\top H_u, \qquad \text{all at } (x_k, u_k, s_{k+1}).
# $$
#
# This is Euler's method again, run backwards, for $-\dot\lambda = H_x + P^\top H_u$. On an optimal run, with no bound active, no change of input helps, so $H_u = 0$. The policy drops
# out, and we are left with the conditions of *Pontryagin's principle*:
#
# $$
# \dot x = F, \qquad -\dot\lambda = H_x, \qquad H_u = 0, \qquad \lambda(T) = \nabla \ell_N .
# $$
#
# So $s_k$ is a discrete *costate*, or *adjoint state*, $\lambda$. And $\nabla_\theta \mathcal L = h \sum_k G_k^\top H_u$ says what training does: it drives $H_u$ to zero, as far as the policy's weights can.
#
# Let us test this against a solver that knows nothing of our recursion. For the pendulum with $L = |x|^2 + u^2$ and $\ell_N = |x|^2$, the condition $H_u = 0$ gives $u = -\lambda_2 / 2$. The rest is a
# boundary value problem, with $x$ given at the start and $\lambda$ at the end.


# %%
def pontryagin(t, y):
    x1, x2, lambda1, lambda2 = y
    return np.array(
        [
            x2,
            np.sin(x1) - lambda2 / 2,
            -2 * x1 - lambda2 * np.cos(x1),
            -2 * x2 - lambda1,
        ]
    )


def boundaries(first, last):
    return np.concatenate([first[:2] - [1.5, 0.0], last[2:] - 2 * last[:2]])


T = 3.0
optimum = solve_bvp(
    pontryagin,
    boundaries,
    np.linspace(0, T, 50),
    np.zeros((4, 50)),
    tol=1e-8,
    max_nodes=5000,
)
assert optimum.success

# %% [markdown]
# Next we follow that optimum in discrete time. The parameter $\xi_k$ holds the optimal state and input, and the policy adds feedback with *any* gain $\theta$. We try two
# discretisations. One is Euler's. The other takes the input from the middle of each step, and integrates plant and cost by Runge–Kutta (RK4).


# %%
def swing_and_cost(y, u, xi):
    return torch.cat([swing(y, u, xi), (y[:2] @ y[:2] + u @ u)[None]])


def discrete_costate(N, scheme, gain):
    h, times = T / N, np.linspace(0, T, N + 1)
    inputs = -optimum.sol(times + (h / 2 if scheme == "RK4" else 0))[3] / 2
    xis = torch.tensor(np.column_stack([*optimum.sol(times)[:2], inputs]))

    def step(x, u, xi):  # the next state, followed by the cost of the step
        y = torch.cat([x, torch.zeros(1)])
        return (
            maths.rk4(swing_and_cost, h)(y, u, xi)
            if scheme == "RK4"
            else y + h * swing_and_cost(y, u, xi)
        )

    def follow(theta, x, xi):
        return xi[2:] - theta @ (x - xi[:2])

    loop = Loop(
        follow, lambda *z: step(*z)[:2], lambda *z: step(*z)[2], lambda x, xi: x @ x
    )
    return times, backward(loop, torch.tensor(gain), xis[0, :2], xis)[1].numpy()


# %%
counts, errors = np.array([15, 30, 60, 120, 240]), {}
cases = [
    ("Euler", (2.0, 2.0)),
    ("Euler", (5.0, 3.0)),
    ("RK4", (2.0, 2.0)),
    ("RK4", (5.0, 3.0)),
]
for case in cases:
    results = [discrete_costate(N, *case) for N in counts]
    errors[case] = np.array(
        [np.abs(s - optimum.sol(times)[2:].T).max() for times, s in results]
    )
orders = {case: np.log2(error[-2] / error[-1]) for case, error in errors.items()}
assert all(
    abs(order - (2 if scheme == "RK4" else 1)) < 0.1
    for (scheme, _), order in orders.items()
)

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2))
left.plot(
    optimum.x, optimum.y[2:].T, color=COLOURS["exact"], lw=1, label=["Pontryagin", None]
)
for scheme, style, colour in [
    ("Euler", "s", plotting.SKY),
    ("RK4", "o", plotting.BLUE),
]:
    times, s = discrete_costate(15, scheme, (2.0, 2.0))
    left.plot(
        times, s, style, color=colour, ms=3, label=[f"$s_k$, {scheme}, 15 steps", None]
    )
    for gain, line in [((2.0, 2.0), "-"), ((5.0, 3.0), "--")]:
        label = f"{scheme}, gain ({gain[0]:.0f}, {gain[1]:.0f}): order {orders[scheme, gain]:.2f}"
        right.loglog(
            T / counts,
            errors[scheme, gain],
            style + line,
            color=colour,
            ms=3,
            label=label,
        )
left.set(xlabel="time $t$", ylabel=r"costate $\lambda_1$ (upper) and $\lambda_2$")
right.set(
    xlabel="step $h$", ylabel=r"largest $|s_k - \lambda(t_k)|$", ylim=(1e-6, None)
)
right.minorticks_off()
right.set_xticks(T / counts, labels=T / counts)
left.legend()
right.legend(loc="lower right")
plt.show()

# %% [markdown]
# The sensitivities converge to the costate, with either gain, as the theory says. The *observed* order is 1 for Euler, and 2 for RK4. It is not 4, because the input is held over each step.
#
# Mind what converges here. At every $h$, the recursion is the *exact* gradient of the simulation that we ran. One could also solve the continuous adjoint equation with a scheme of
# one's choice, as some neural ODE libraries do. That gives the gradient of a slightly different problem, which need not pass the finite difference test.
#
# ## The price is memory
#
# The backward pass needs the forward pass in reverse order, so autograd keeps the intermediate values of all $N$ steps. For a large plant, memory runs out long before patience does.
#
# *Checkpointing* keeps only the state at the start of each segment of $m$ steps. When the backward pass reaches a segment, it simulates that segment again, uses its values and drops them.
# Memory is then about $N/m$ states plus $m$ full steps, which is least when $m$ is of order $\sqrt N$. The cost is one more forward pass.


# %%
def segment(theta, x, xis):
    loss, xs, _ = forward(pendulum._replace(terminal=lambda x, xi: 0), theta, x, xis)
    return loss, xs[-1]


def checkpointed_loss(theta, x, xis, length):
    loss = 0
    for k in range(0, len(xis) - 1, length):
        # The re-entrant variant saves its values through autograd, where we can count them.
        part, x = checkpoint(
            partial(segment, xis=xis[k : k + length + 1]), theta, x, use_reentrant=True
        )
        loss = loss + part
    return loss + pendulum.terminal(x, xis[-1])


# %% [markdown]
# To measure memory, we have autograd tell us whenever it saves a tensor, and we note when it lets go.


# %%
def gradient_and_memory(loss_of):
    """The gradient of loss_of(theta), and the most kilobytes that autograd held at one time."""
    changes, weights = [], theta.detach().requires_grad_()

    def save(tensor):
        saved = tensor.detach()
        changes.append(saved.nbytes)
        weakref.finalize(saved, changes.append, -saved.nbytes)
        return saved

    with torch.autograd.graph.saved_tensors_hooks(save, lambda saved: saved):
        loss_of(weights).backward()
    return weights.grad, np.cumsum(changes).max() / 1000


# %%
horizons, memory = [16, 64, 256, 1024], []
for N in horizons:
    targets = torch.zeros(N + 1, 1)
    plain, all_kept = gradient_and_memory(
        lambda w, targets=targets: forward(pendulum, w, x0, targets)[0]
    )
    lean, few_kept = gradient_and_memory(
        lambda w, t=targets, N=N: checkpointed_loss(w, x0, t, round(N**0.5))
    )
    memory.append((all_kept, few_kept))
    assert relative(lean, plain) < 1e-9
growth = np.polyfit(np.log(horizons), np.log(memory), 1)[0]
print(f"at {N} steps: {all_kept:.0f} kB against {few_kept:.0f} kB")
assert np.allclose(growth, [1, 0.5], atol=0.05) and all_kept > 10 * few_kept

fig, ax = plt.subplots()
ax.loglog(
    horizons,
    np.array(memory)[:, 0],
    "s-",
    color=plotting.GREY,
    label=f"keep all: slope {growth[0]:.2f}",
)
ax.loglog(
    horizons,
    np.array(memory)[:, 1],
    "o-",
    color=plotting.BLUE,
    label=f"checkpoints: slope {growth[1]:.2f}",
)
ax.set(xlabel="horizon $N$", ylabel="peak of saved tensors (kB)")
ax.legend()
plt.show()

# %% [markdown]
# The gradient is the same, and memory grows as $\sqrt N$ in place of $N$. At 1,024 steps that saves a factor of more than 10. Kilobytes do not matter, but for a field of $10^5$ values and a
# batch of 100, they become gigabytes.
#
# Why not keep nothing, and recover the states by running the plant backwards? Because a loop that forgets errors going forwards amplifies them going backwards. The better the controller, the worse that works.
#
# ## DPC recovers LQR
#
# Does following this gradient lead to the right place? For the cart without limits we know the answer. Take the linear policy $u = -Kx$, start from $K = 0$, and run lesson 02's loop. We
# minimise the logarithm of the mean cost, which has the same minimum, and tames the huge gradients of an unstable start.


# %%
def run_carts(K, x, noise, motor=lambda u: u):
    """States and stage costs of many carts under u = -Kx + noise. K is (2,), or one row for each cart."""
    states, costs = [x], []
    for push in noise:
        u = motor(push - (K * x).sum(dim=-1))
        costs.append(x.square().sum(dim=-1) + u**2)
        x = x @ A.T + u[..., None] * B.T
        states.append(x)
    return torch.stack(states), torch.stack(
        [*costs, x.square().sum(dim=-1)]
    )  # time comes first


K = torch.zeros(2, requires_grad=True)
optimiser, path = torch.optim.Adam([K], lr=0.1, betas=(0.7, 0.9)), [K.tolist()]
schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.975)
for _ in range(150):
    optimiser.zero_grad()
    run_carts(K, torch.randn(16, 2), torch.zeros(20))[1].sum(
        dim=0
    ).mean().log().backward()
    optimiser.step()
    schedule.step()
    path.append(K.tolist())

print(f"learned: {K.detach().numpy().round(5)}; Riccati: {K_lqr.numpy().round(5)}")
assert relative(K, K_lqr) < 1e-4

# %%
grid = torch.meshgrid(
    torch.linspace(-0.2, 1.6, 70), torch.linspace(-0.2, 1.8, 70), indexing="xy"
)
# The mean cost over normal starts is the sum of the costs from the two unit vectors.
unit_starts = torch.eye(2).expand(70, 70, 2, 2)
landscape = run_carts(
    torch.stack(grid, dim=-1)[:, :, None], unit_starts, torch.zeros(20)
)[1].sum(dim=(0, -1))

fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2))
levels = [0.7, 0.75, 0.8, 0.9, 1, 1.5, 2, 4, 6, 8]
contours = left.contour(*grid, landscape.log10(), levels, colors="0.6", linewidths=0.7)
left.clabel(contours, [1, 2, 6], fontsize=7)
left.plot(*np.transpose(path), ".-", color=COLOURS["DPC"], ms=3, label="DPC")
left.plot(*K_lqr, "*", color=COLOURS["LQR"], ms=12, label="LQR")
left.set(
    xlabel="gain on position",
    ylabel="gain on velocity",
    title=r"$\log_{10}$ of the mean cost",
)
left.legend(loc="upper left", frameon=True)
right.semilogy(
    np.linalg.norm(path - K_lqr.numpy(), axis=1), color=COLOURS["DPC"], label="DPC"
)
right.set(xlabel="update", ylabel="distance from LQR's gain")
right.legend()
plt.show()

# %% [markdown]
# Gradient descent finds Riccati's gain to four digits or more (*observed*), with batches of only 16. The sampling noise dies out, because this one gain is best for every start at once. The cost is
# not convex in $K$, but over an infinite horizon it has no false minimum among the stabilising gains (*proved* by Fazel and others, 2018). For networks and nonlinear plants there is no such promise.
#
# ## A white-box value function
#
# In the language of reinforcement learning (RL), $V_k$ is the value function of the policy, and $q_k$ is the slope in $u$ of the *action value* $\ell(x, u) + V_{k+1}(f(x, u))$. Model-free RL must estimate that slope, often
# with a *critic*, a second network that is fitted to the values. We
# get it from the chain rule. What is that worth?
#
# The classic estimate is the *score function*, or REINFORCE. Add noise to the input, $u_k = \pi_\theta(x_k) + \sigma \epsilon_k$ with standard normal $\epsilon_k$, and see whether the later costs rise with it. Integration by parts
# gives $\mathbb E[C'(u)] = \mathbb E[C(u)\,\epsilon] / \sigma$ for a cost $C$. So we may replace $q_k$ by a number that needs no derivative of the plant:
#
# $$
# \nabla_\theta \mathbb E[\mathcal L] = \mathbb E \sum_k G_k^\top \hat q_k, \qquad \hat q_k = (C_k - b_k)\, \frac{\epsilon_k}{\sigma},
# $$
#
# where $C_k$ is the sum of the costs from step $k$ on. The *baseline* $b_k$ may be anything that does not depend on $\epsilon_k$. It leaves the mean alone, and can lower the variance. We compare three estimates:
#
# 1. **REINFORCE**, with the batch's mean of $C_k$ as its baseline.
# 2. REINFORCE with a **perfect critic**: $C_k - b_k$ becomes $\ell_k + V_{k+1}(x_{k+1}) - V_k(x_k)$, with the true $V$. Actor–critic methods must learn $V$, and we give it away.
# 3. **Backpropagation** through the same noisy runs.
#
# For the cart we know the true answer. $V_k(x)$ is $x^\top W_k x$ plus a constant, with $W_k$ from exercise 01.2.


# %%
def exact_value(K, sigma, N):
    """The mean cost from standard normal starts, and the matrices W_0 … W_N."""
    closed, W, from_noise = A - B * K, [torch.eye(2)], 0
    for _ in range(N):
        from_noise = from_noise + sigma**2 * (1 + (B.T @ W[0] @ B).sum())
        W.insert(0, torch.eye(2) + torch.outer(K, K) + closed.T @ W[0] @ closed)
    return W[0].trace() + from_noise, torch.stack(W)


def estimates(K, sigma, runs, N=20, motor=lambda u: u):
    """For each method, one estimate of the gradient from each run, as (runs, 2)."""
    copies, noise = K.repeat(runs, 1).requires_grad_(), torch.randn(N, runs)
    states, costs = run_carts(copies, torch.randn(runs, 2), sigma * noise, motor)
    (backpropagated,) = torch.autograd.grad(costs.sum(), copies)
    states, costs = states.detach(), costs.detach()
    to_go = costs.flip(0).cumsum(dim=0).flip(0)[:-1]
    values = (states @ exact_value(K, sigma, N)[1] * states).sum(dim=-1)
    signals = {
        "REINFORCE": to_go,
        "with a perfect critic": costs[:-1] + values.diff(dim=0),
    }
    scores = -states[:-1] * (noise / sigma)[..., None]  # G_k = -x_k
    found = {
        name: (scores * (c - c.mean(dim=1, keepdim=True))[..., None]).sum(dim=0)
        for name, c in signals.items()
    }
    return found | {"backpropagation": backpropagated}


# %% [markdown]
# All three have the right mean, so what counts is their scatter. The mean of $n$ runs has a squared error of variance$/n$. From this we work out how many runs give the gradient to within 10%, at a gain
# that is half of LQR's.

# %%
halfway, sigmas, needed = 0.5 * K_lqr, [0.01, 0.03, 0.1, 0.3, 1.0], {}
for sigma in sigmas:
    truth = jacrev(lambda K, sigma=sigma: exact_value(K, sigma, 20)[0])(halfway)
    found = estimates(halfway, sigma, runs=20_000)
    needed[sigma] = {
        name: (g.var(dim=0).sum() / (0.1 * truth.norm()) ** 2).item()
        for name, g in found.items()
    }
    for g in (
        found.values()
    ):  # no bias: each mean is within five standard errors of the truth
        assert ((g.mean(dim=0) - truth).abs() < 5 * g.std(dim=0) / len(g) ** 0.5).all()

needed = pd.DataFrame(needed).T.rename_axis("noise σ")
needed.round().astype(int)

# %%
fig, ax = plt.subplots()
for name, colour, style in zip(
    needed, [plotting.PURPLE, plotting.ORANGE, COLOURS["DPC"]], "s^o", strict=True
):
    ax.loglog(needed[name], style + "-", color=colour, label=name)
ax.set(xlabel=r"exploration noise $\sigma$", ylabel="runs for a 10% error")
ax.legend()
plt.show()

ratios = needed.div(needed["backpropagation"], axis=0)
assert ratios["REINFORCE"].min() > 3 and ratios["REINFORCE"][0.01] > 1000
assert ratios["with a perfect critic"].between(1, 3).all()

# %% [markdown]
# With little noise, REINFORCE needs over 1,000 times as many runs as backpropagation (*statistical*, from 20,000 runs). Its signal, the effect of the noise, drowns in the differences between starts, and is then divided by $\sigma$. More noise helps, but
# then we are tuning a policy that shakes the plant, and the factor stays above 3. Backpropagation needs no noise at all: its scatter comes from the random starts.
#
# The perfect critic closes the gap to less than a factor of 3. That is why RL takes such pains to learn a value function, and it is the sense in which DPC's loss is a *white-box* one: the
# simulation is a critic that is always up to date, and that we never had to train.
#
# ## Breaking it: a motor with steps
#
# Let the motor deliver only whole numbers, as a bank of on–off thrusters does. The mean cost is still a smooth function of the gain, since the noise blurs the steps. We compute it by brute force, and draw the slope
# that each method reports.

# %%
starts, pushes, shifts = (
    torch.randn(20_000, 2),
    0.5 * torch.randn(20, 20_000),
    torch.linspace(-0.1, 0.1, 9),
)
with torch.no_grad():
    gains = [halfway + torch.tensor([0, shift]) for shift in shifts]
    means = torch.stack(
        [run_carts(K, starts, pushes, torch.round)[1].sum(dim=0).mean() for K in gains]
    )
stepped = estimates(halfway, 0.5, runs=100_000, motor=torch.round)
slopes = {name: stepped[name][:, 1].mean() for name in ("REINFORCE", "backpropagation")}

fig, ax = plt.subplots()
ax.plot(halfway[1] + shifts, means, "o", color=COLOURS["exact"], label="mean cost")
for (name, slope), colour in zip(
    slopes.items(), [plotting.PURPLE, COLOURS["DPC"]], strict=True
):
    ax.plot(
        halfway[1] + shifts,
        means[4] + slope * shifts,
        color=colour,
        label=f"slope from {name}",
    )
ax.set(xlabel="gain on velocity", ylabel="cost")
ax.legend()
plt.show()

true_slope = (means[5] - means[3]) / (shifts[5] - shifts[3])
assert (
    slopes["backpropagation"] == 0 and relative(slopes["REINFORCE"], true_slope) < 0.25
)

# %% [markdown]
# Backpropagation reports a slope of exactly zero, with no scatter to warn us. For each single run it is right: a tiny change of gain changes no rounded input. But the mean cost changes through the rare runs
# that *jump* to another input, and a derivative cannot see a jump. The mean of the gradients is the gradient of the mean when the cost is continuous with bounded slopes, and jumps break that. Kinks, as in `relu`, do no harm. REINFORCE never differentiates the plant, and gets
# the slope right.
#
# So the model's gradient wins when the loop is continuous and does not amplify errors too much. Lesson 17 returns to switches and to chaos, with remedies.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell. `hint("03.1")` gives a first step, and `solutions/03_gradients.py` has worked answers.
#
# ### 03.1 A gradient checker
#
# Estimate a whole gradient from values of the function alone, to a relative error of $10^{-8}$. The V-shaped figure tells you which formula and which $\varepsilon$ to take. Try it on `loss_at`, and time it against `backward`.


# %% tags=["exercise"]
def numerical_gradient(function, theta):
    """The gradient (n,) of a function from float64 tensors (n,) to a number."""
    raise NotImplementedError


check("03.1", numerical_gradient)

# %% [markdown]
# ### 03.2 The gradient that MPC needs
#
# Take the policy away, so that the inputs are free variables, as in exercise 02.4. Find $\partial \mathcal L / \partial u_k$ for all $k$, in one backward sweep.


# %% tags=["exercise"]
def input_gradients(A, B, l_x, l_u, s_N):
    """The gradients (N, nu), from A (N, nx, nx), B (N, nx, nu), l_x (N, nx), l_u (N, nu) and s_N (nx,)."""
    raise NotImplementedError


check("03.2", input_gradients)

# %% [markdown]
# ### 03.3 The same gradient, forwards
#
# The chain rule also runs the other way. Carry the matrix $\partial x_k / \partial \theta$ along with the state, and add up the gradient as you go. This needs no memory of the past. Why does nobody train a large network that way?


# %% tags=["exercise"]
def forward_gradient(steps, s_N):
    """The gradient for theta. `steps` yields (A, B, P, G, l_x, l_u) for k = 0 … N - 1, once only."""
    raise NotImplementedError


check("03.3", forward_gradient)

# %% [markdown]
# ### 03.4 Checkpointing by hand
#
# The loop is `x = step(theta, x)`, repeated `N` times, and the loss is $|x_N|^2$. Find its gradient without `torch.utils.checkpoint`, and never let autograd record more than `length` steps at a time. What must one segment hand to the segment before it?


# %% tags=["exercise"]
def lean_gradient(step, theta, x0, N, length):
    """The gradient for theta, which requires one. `length` divides N."""
    raise NotImplementedError


check("03.4", lean_gradient)

# %%
hint("03.1")

# %% [markdown]
# ## Summary
#
# - The gradient of a closed loop is one backward sweep for the sensitivities $s_k$ (*proved*, and checked against autograd and finite differences).
# - That sweep is backpropagation through time. Along an optimal run it tends to Pontryagin's costate as the step shrinks, with order 1 for Euler and 2 for RK4 with held inputs (*observed*).
# - Gradients explode where the closed loop is unstable.
# - Checkpointing cuts memory from $N$ to $\sqrt N$, for one more forward pass.
# - On a linear-quadratic problem, DPC finds the LQR gain (*observed*).
# - Derivatives of the model do the job of a perfect critic, and save many runs (*statistical*). They are blind to jumps, which REINFORCE can see.
#
# Lesson 04 builds the same loop from the parts of a library.
#
# ## References
#
# - J. Drgoňa, "Learning to control", part of the SciML tutorial at L4DC 2026. The recursion and its notation follow this talk.
# - P. J. Werbos, "Backpropagation through time: what it does and how to do it", *Proceedings of the IEEE* 78, 1550–1560, 1990.
# - W. W. Hager, "Runge–Kutta methods in optimal control and the transformed adjoint system", *Numerische Mathematik* 87, 247–282, 2000.
# - T. Chen, B. Xu, C. Zhang and C. Guestrin, "Training deep nets with sublinear memory cost", arXiv:1604.06174, 2016.
# - M. Fazel, R. Ge, S. Kakade and M. Mesbahi, "Global convergence of policy gradient methods for the linear quadratic regulator", ICML, 2018.
# - R. J. Williams, "Simple statistical gradient-following algorithms for connectionist reinforcement learning", *Machine Learning* 8, 229–256, 1992.
# - H. J. T. Suh, M. Simchowitz, K. Zhang and R. Tedrake, "Do differentiable simulators give better policy gradients?", ICML, 2022.
