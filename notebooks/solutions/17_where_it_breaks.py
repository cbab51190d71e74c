"""Solutions to the exercises of lesson 17."""

import math

import numpy as np
import torch


def stable_substeps(A, h):
    # RK4's factor R(z) returns to 1 at z = -2.7853. The motor needs 18 substeps.
    return math.ceil(h * np.abs(np.linalg.eigvals(A)).max() / 2.7853)


def sum_up_rounding(plan):
    # Round the running total, and deliver its increments. No power exceeds 1, so neither does an increment.
    delivered = (plan.cumsum(1) + 0.5).floor()
    return delivered.diff(dim=1, prepend=torch.zeros_like(plan[:, :1]))


def smoothed_gradient(loss, theta, sigma, samples):
    # Integrating by parts moves the derivative from the loss to the Gaussian density, whose slope is -e times
    # itself. Opposite pairs cancel any constant. The variance grows with the number of weights, and so must
    # the number of samples: that is the price of ignoring the model's derivatives.
    e = torch.randn(samples, len(theta), dtype=theta.dtype)
    return (
        (loss(theta + sigma * e) - loss(theta - sigma * e)) @ e / (2 * sigma * samples)
    )


def burgers_flux(left, right):
    # Godunov's flux. Its kink is at a standing shock, left = -right > 0, where autograd averages both sides.
    # The sum of the two terms is Engquist and Osher's flux, which has no kink.
    return torch.maximum(left.clamp(min=0) ** 2, right.clamp(max=0) ** 2) / 2
