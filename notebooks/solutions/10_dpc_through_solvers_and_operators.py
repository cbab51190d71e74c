"""Solutions to the exercises of lesson 10."""

import numpy as np
import torch
from scipy.optimize import lsq_linear

import l2c_course


def ring_forcing(u, positions, y, width):
    distances = (y - positions[:, None] + 0.5) % 1 - 0.5
    return u @ torch.exp(-(distances**2) / (2 * width**2))


def heat_step(z, diffusivity, dt):
    # Euler's method would need a number of steps that grows as n², each of which costs n.
    n = z.shape[-1]
    neighbours = torch.diag(z.new_ones(n - 1), 1)
    laplacian = (neighbours + neighbours.T - 2 * torch.eye(n)) * (n + 1) ** 2
    return z @ torch.linalg.matrix_exp(diffusivity * dt * laplacian)


def least_excitation(inputs):
    # Under u = -K x this can be large, yet the logs show only A - B K, and not A and B apart.
    # The stricter test is on what is left of u after a least-squares fit from x.
    u = inputs.flatten(0, 1)
    return torch.linalg.svdvals(u - u.mean(0))[-1] / len(u) ** 0.5


def exact_inputs(problem, x0, xi, effort=0.01):
    count = problem.horizon * problem.nu
    # One run with no input, and one for each input set to 1 at one step.
    trials = torch.cat([torch.zeros(1, count), torch.eye(count)]).view(
        -1, problem.horizon, problem.nu
    )
    ends = l2c_course.rollout(
        problem, lambda x, xi, k: trials[:, k], x0.expand(count + 1, -1), xi
    ).x[:, -1]
    # Both terms of the cost are means. Multiplied by nx, it is |G u - miss|² + weight² |u|².
    G, miss, weight = (
        (ends[1:] - ends[0]).T,
        xi[0] - ends[0],
        (effort * problem.nx / count) ** 0.5,
    )
    matrix, wanted = (
        np.vstack([G, weight * np.eye(count)]),
        np.r_[miss, np.zeros(count)],
    )
    found = lsq_linear(
        matrix, wanted, bounds=tuple(problem.input_bounds[0]), method="bvls"
    )
    return torch.tensor(found.x).view(1, problem.horizon, problem.nu)
