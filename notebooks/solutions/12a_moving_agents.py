"""Solutions to the exercises of lesson 12a."""

import torch


def plane_forcing(positions, pushes, y, sigma):
    first, second = (-((y - positions.T[..., None]) ** 2) / (2 * sigma**2)).exp()
    return first.T @ (pushes[:, None] * second)


def collision_penalty(positions, radius):
    # pdist holds each pair once, and no agent's distance from itself.
    return (radius - torch.pdist(positions)).relu().square().sum()


def shares(positions):
    # An agent needs only the distance to the neighbour, or the wall, on each side.
    ordered, order = positions.sort()
    borders = torch.cat(
        [torch.zeros(1), (ordered[1:] + ordered[:-1]) / 2, torch.ones(1)]
    )
    return borders.diff()[order.argsort()]


def one_sided_shield(positions, velocities, radius, dt):
    # Each of two neighbours closes at most half of the spare room between them, whatever the other does.
    limits, free = (positions.diff() - radius) / (2 * dt), torch.tensor([torch.inf])
    return velocities.clamp(-torch.cat([free, limits]), torch.cat([limits, free]))
