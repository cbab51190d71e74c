import runpy
from functools import partial

import torch
from lesson_files import NOTEBOOKS

RIGHT = runpy.run_path(str(NOTEBOOKS / "solutions" / "02_differentiable_predictive_control.py"))
LOW, HIGH = torch.tensor([0.0, -1]), torch.tensor([0.8, 1])


def loop(policy, dynamics, x0, xis, carry=lambda x: x, step=lambda k: k):
    states = [x0]
    for k in range(xis.shape[1]):
        x, xi = carry(states[-1]), xis[:, step(k)]
        states.append(dynamics(x, policy(x, xi, k), xi))
    return torch.stack(states, 1)


def in_place(policy, dynamics, x0, xis):
    states = x0[:, None].repeat(1, xis.shape[1] + 1, 1)
    for k, xi in enumerate(xis.unbind(1)):
        states[:, k + 1] = dynamics(states[:, k], policy(states[:, k], xi, k), xi)
    return states


def step_with_lengths(x, u, xi, inner, outer):
    slopes = [0]
    for share in (0, 0.5, 0.5, 1):
        slopes.append(RIGHT["ferry_rate"](x + inner * share * slopes[-1], u, xi))
    return x + outer * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4]) / 6


def crossing(policy, x, xi, outside=torch.abs, seen=lambda x: x, last=12):
    total = 0
    for k in range(12):
        u = policy(seen(x), xi, k)
        x = RIGHT["ferry_step"](x, u, xi)
        total = total + u[:, 0] ** 2 + 0.2 * u[:, 1] ** 2 + 5 * (k < last) * (outside(x[:, 0]) - 0.3).relu()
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
        "reversed": lambda inputs, limit: (limit - inputs.diff(dim=1).abs()).relu().sum((1, 2)),
        "distant": lambda inputs, limit: ((inputs.roll(1, 1) - inputs).abs() - limit).relu().sum((1, 2)),
        "joint": lambda inputs, limit: (inputs.diff(dim=1).norm(dim=2) - limit).relu().sum(1),
        "one-sided": lambda inputs, limit: (inputs.diff(dim=1) - limit).relu().sum((1, 2)),
    },
    "02.3": {
        "no start": lambda *arguments: loop(*arguments)[:, 1:],
        "frozen": lambda *arguments: loop(*arguments, step=lambda k: 0),
        "added": lambda policy, dynamics, *rest: loop(policy, lambda x, u, xi: x + dynamics(x, u, xi), *rest),
        "overwritten": in_place,
        "cut": lambda *arguments: loop(*arguments, carry=torch.Tensor.detach),
    },
    "02.9a": {
        "Euler": lambda x, u, xi: x + 0.25 * RIGHT["ferry_rate"](x, u, xi),
        "length": partial(step_with_lengths, inner=1, outer=1),
        "inner": partial(step_with_lengths, inner=1, outer=0.25),
        "outer": partial(step_with_lengths, inner=0.25, outer=1),
        "cut": lambda x, u, xi: x + RIGHT["ferry_step"](x.detach(), u, xi) - x.detach(),
        "no current": lambda x, u, xi: RIGHT["ferry_step"](x, u, 0 * xi),
    },
    "02.9b": {
        "mean": lambda *arguments: RIGHT["ferry_cost"](*arguments).mean(),
        "no channel": partial(crossing, outside=lambda p: 0 * p),
        "one side": partial(crossing, outside=lambda p: p),
        "early": partial(crossing, last=11),
        "cut": partial(crossing, seen=torch.Tensor.detach),
    },
    "02.9c": {
        "unbounded": lambda: Changed(lambda inner, x, xi, k: 1.25 * inner(x, xi, k)),
        "batch": lambda: Changed(lambda inner, x, xi, k: inner(x - x.mean(0), xi, k)),
        "clipped": lambda: Changed(lambda inner, x, xi, k: (3 * inner(x, xi, k) - 1.3).clamp(LOW, HIGH)),
        "no step": lambda: Changed(lambda inner, x, xi, k: inner(x, xi, 0)),
        "no current": lambda: Changed(lambda inner, x, xi, k: inner(x, 0 * xi, k)),
    },
    "02.9d": {"unbounded": lambda: lambda x, xi, k: torch.ones(len(x), 2)},
}
