"""Solutions to the exercises of lesson 02. The page beside this file explains them."""

import math

import torch
from torch import nn


def squash(logits, low, high):
    # Clipping would keep the bounds too, but its gradient is zero beyond them.
    return low + (high - low) * torch.sigmoid(logits)


def rate_penalty(inputs, limit):
    jumps = inputs.diff(dim=1).abs()
    return torch.relu(jumps - limit).sum(dim=(1, 2))


def moving_closed_loop(policy, dynamics, x0, xis):
    states = [x0]
    for k in range(xis.shape[1]):
        x, xi = states[-1], xis[:, k]
        states.append(dynamics(x, policy(x, xi, k), xi))
    return torch.stack(states, dim=1)


def ferry_rate(x, u, xi):
    across, heading = x[:, 1], x[:, 2]
    speed, turn = u[:, 0], u[:, 1]
    current = 4 * xi[:, 0] * across * (1 - across)
    east = speed * torch.cos(heading) + current
    north = speed * torch.sin(heading)
    return torch.stack([east, north, turn], dim=1)


def ferry_step(x, u, xi):
    h = 0.25
    start = ferry_rate(x, u, xi)
    middle = ferry_rate(x + h / 2 * start, u, xi)
    middle_again = ferry_rate(x + h / 2 * middle, u, xi)
    end = ferry_rate(x + h * middle_again, u, xi)
    return x + h * (start + 2 * middle + 2 * middle_again + end) / 6


def ferry_cost(policy, x0, xi):
    x, total = x0, 0.0
    for k in range(12):
        u = policy(x, xi, k)
        total = total + u[:, 0] ** 2 + 0.2 * u[:, 1] ** 2
        x = ferry_step(x, u, xi)
        total = total + 5 * torch.relu(x[:, 0].abs() - 0.3)
    return total + 50 * (x[:, 0] ** 2 + (x[:, 1] - 1) ** 2)


class FerryPolicy(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(5, 32), nn.GELU(), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 2)
        )
        # The middle and the half-width of the range of p1, p2, φ, c and k.
        self.centre = torch.tensor([0, 0.5, math.pi / 2, 0, 5.5])
        self.spread = torch.tensor([0.3, 0.5, 0.5, 0.3, 5.5])

    def forward(self, x, xi, k):
        features = torch.cat([x, xi, torch.full_like(xi, k)], dim=1)
        logits = self.network((features - self.centre) / self.spread)
        return squash(logits, torch.tensor([0.0, -1.0]), torch.tensor([0.8, 1.0]))


def ferry_policy():
    return FerryPolicy()


def train_ferry():
    updates = 250
    low = torch.tensor([-0.25, 0, math.pi / 2 - 0.5, -0.3])
    high = torch.tensor([0.25, 0.1, math.pi / 2 + 0.5, 0.3])
    policy = ferry_policy()
    optimiser = torch.optim.Adam(policy.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    for _ in range(updates):
        drawn = low + (high - low) * torch.rand(128, 4)
        loss = ferry_cost(policy, drawn[:, :3], drawn[:, 3:]).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return policy
