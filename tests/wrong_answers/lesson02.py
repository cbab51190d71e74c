import runpy
from functools import partial

import torch
from lesson_files import NOTEBOOKS

RIGHT = runpy.run_path(str(NOTEBOOKS / "solutions" / "02_differentiable_predictive_control.py"))


def loop(policy, dynamics, x0, xis, carry=lambda x: x, step=lambda k: k):
    states = [x0]
    for k in range(xis.shape[1]):
        x, xi = carry(states[-1]), xis[:, step(k)]
        states.append(dynamics(x, policy(x, xi, k), xi))
    return torch.stack(states, 1)


def step_of_length_one(x, u, xi):
    slopes = [0]
    for share in (0, 0.5, 0.5, 1):
        slopes.append(RIGHT["ferry_rate"](x + share * slopes[-1], u, xi))
    return x + (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4]) / 6


def crossing(policy, x, xi, outside=torch.abs, seen=lambda x: x):
    total = 0
    for k in range(12):
        u = policy(seen(x), xi, k)
        x = RIGHT["ferry_step"](x, u, xi)
        total = total + u[:, 0] ** 2 + 0.2 * u[:, 1] ** 2 + 5 * (outside(x[:, 0]) - 0.3).relu()
    return total + 50 * (x[:, 0] ** 2 + (x[:, 1] - 1) ** 2)


class Changed(torch.nn.Module):
    def __init__(self, law):
        super().__init__()
        self.inner, self.law = RIGHT["ferry_policy"](), law

    def forward(self, x, xi, k):
        return self.law(self.inner, x, xi, k)


WRONG = {
    "02.1": {
        "outside": lambda logits, low, high: low + (high - low) * torch.tanh(logits),
        "narrow": lambda logits, low, high: (low + high) / 2 + (high - low) / 2 * torch.sigmoid(logits),
        "flat": lambda logits, low, high: logits.clamp(low, high),
    },
    "02.2": {
        "axis": lambda inputs, limit: (inputs.diff().abs() - limit).relu().sum((1, 2)),
        "inside": lambda inputs, limit: (inputs.diff(dim=1).abs() - limit).sum((1, 2)),
        "joint": lambda inputs, limit: (inputs.diff(dim=1).norm(dim=2) - limit).relu().sum(1),
        "one-sided": lambda inputs, limit: (inputs.diff(dim=1) - limit).relu().sum((1, 2)),
    },
    "02.3": {
        "no start": lambda *arguments: loop(*arguments)[:, 1:],
        "frozen": lambda *arguments: loop(*arguments, step=lambda k: 0),
        "cut": lambda *arguments: loop(*arguments, carry=torch.Tensor.detach),
    },
    "02.9a": {
        "Euler": lambda x, u, xi: x + 0.25 * RIGHT["ferry_rate"](x, u, xi),
        "length": step_of_length_one,
        "no current": lambda x, u, xi: RIGHT["ferry_step"](x, u, 0 * xi),
    },
    "02.9b": {
        "mean": lambda *arguments: RIGHT["ferry_cost"](*arguments).mean(),
        "no channel": partial(crossing, outside=lambda p: 0 * p),
        "one side": partial(crossing, outside=lambda p: p),
        "cut": partial(crossing, seen=torch.Tensor.detach),
    },
    "02.9c": {
        "unbounded": lambda: Changed(lambda inner, x, xi, k: 1.25 * inner(x, xi, k)),
        "no step": lambda: Changed(lambda inner, x, xi, k: inner(x, xi, 0)),
        "no current": lambda: Changed(lambda inner, x, xi, k: inner(x, 0 * xi, k)),
    },
    "02.9d": {"unbounded": lambda: lambda x, xi, k: torch.ones(len(x), 2)},
}
