"""Solutions to the exercises of lesson 03."""

import torch


def numerical_gradient(function, theta):
    # The formula's error is of order ε², and rounding adds 1e-16 / ε. They balance near 1e-5.
    moves = 1e-5 * torch.eye(len(theta), dtype=theta.dtype)
    return (
        torch.stack([function(theta + move) - function(theta - move) for move in moves])
        / 2e-5
    )


def input_gradients(A, B, l_x, l_u, s_N):
    # With no policy, P is zero, and the answer is q itself.
    s, q = s_N, []
    for k in reversed(range(len(A))):
        q.append(l_u[k] + B[k].T @ s)
        s = l_x[k] + A[k].T @ s
    return torch.stack(q[::-1])


def forward_gradient(steps, s_N):
    # Each step moves a matrix with one column for each weight, where the backward pass moves one vector.
    dx, gradient = None, 0
    for A, B, P, G, l_x, l_u in steps:
        if dx is None:
            dx = G.new_zeros(
                len(A), G.shape[1]
            )  # The first state does not depend on the weights.
        du = P @ dx + G
        gradient = gradient + l_x @ dx + l_u @ du
        dx = A @ dx + B @ du
    return gradient + s_N @ dx


def lean_gradient(step, theta, x0, N, length):
    def advance(x):
        for _ in range(length):
            x = step(theta, x)
        return x

    kept = [x0]
    with torch.no_grad():
        for _ in range(N // length):
            kept.append(advance(kept[-1]))
    # The sensitivity at its last state is all that a segment needs to know of the future.
    s, gradient = 2 * kept.pop(), 0
    for x in reversed(kept):
        x = x.detach().requires_grad_()
        s, part = torch.autograd.grad(advance(x), [x, theta], grad_outputs=s)
        gradient = gradient + part
    return gradient
