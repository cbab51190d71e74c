"""The same trainings on the CPU and on a GPU: their time, and how good the result is.

python benchmarks/devices.py
"""

import sys
from time import perf_counter

import torch

from l2c_course import dpc, evaluate, operators, swarm, systems, training


def tanks(device, **settings):
    problem = systems.two_tank().to(device)
    policy = dpc.train(problem, progress=False, **settings)
    return lambda: f"cost {evaluate(problem, policy).cost:.4f}"


def chaos(device, **settings):
    problem = systems.kuramoto_sivashinsky(length=62.5, points=128, agents=25).to(device)
    policy = swarm.train(problem, progress=False, **settings)
    return lambda: f"cost {evaluate(problem, policy, 32).cost:.4f}"


def fno(device, points=64, **settings):
    """Learn the map from a random field to the same field, squared and then diffused."""

    def diffused(fields):
        decay = torch.exp(-0.05 * torch.arange(points // 2 + 1) ** 2)
        return torch.fft.irfft(decay * torch.fft.rfft(fields), points)

    with training.seeded(0):
        model, a = operators.FNO(), diffused(torch.randn(1200, points)) * (points / 6) ** 0.5
    a, answers = a.to(device), diffused(a**2).to(device)
    operators.train(model, a[:1000], answers[:1000], progress=False, **settings)
    return lambda: f"error {operators.relative_error(model(a[1000:]), answers[1000:]).mean():.2%}"


CASES = [
    (tanks, {}),
    (tanks, {"batch": 4096}),
    (chaos, {}),
    (chaos, {"batch": 128}),
    (fno, {}),
    (fno, {"points": 2048}),
]

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for train, settings in CASES:
        for device in ("cuda", "cpu"):
            train(device, **settings | {"updates": 2})  # Loads all that is loaded on first use.
            began = perf_counter()
            quality = train(device, **settings)
            print(
                f"{train.__name__:6} {settings!s:18} {device:5} {perf_counter() - began:6.1f} s  {quality()}"
            )
