"""Solutions to the exercises of lesson 06."""

import torch

import l2c_course


def clipped_weights(K, low, high):
    # clip(v) = low + relu(v - low) - relu(v - high): one unit starts the ramp, and the other ends it.
    return (
        torch.cat([-K, -K]),
        K.new_tensor([-low, -high]),
        K.new_tensor([[1, -1]]),
        K.new_tensor([low]),
    )


def shaken_recording(step, expert, x0, steps, noise):
    # The plant gets the noisy input, and the network gets the clean one.
    x, states, labels = x0, [], []
    for _ in range(steps):
        u = expert(x)
        states.append(x)
        labels.append(u)
        x = step(x, (u + noise * torch.randn_like(u)).clamp(0, 2))
    return torch.stack(states), torch.stack(labels)


def choose(problem, policies, x0, xi):
    # A minimum over indices can jump, which no network can.
    reports = [l2c_course.evaluate(problem, policy, (x0, xi)) for policy in policies]
    costs = torch.stack(
        [report.costs.masked_fill(report.violated, torch.inf) for report in reports]
    )
    least, index = costs.min(0)
    return index.masked_fill(least.isinf(), -1)
