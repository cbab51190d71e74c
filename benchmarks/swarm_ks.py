"""Kuramoto–Sivashinsky: training time beside the published recipe, and losses beside the published weights.

python benchmarks/swarm_ks.py [--seeds 1] [--batch 6] [--fresh 0]

The published recipe is too long and too large to run whole, so its time is extrapolated from a few updates.
"""

import argparse
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import nn

from l2c_course import Trajectory, rollout, swarm, systems
from l2c_course.closed_loop import simulate

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lesson_files import DATA, definitions

lesson = definitions("11", "PUBLISHED", "proportional")
UPDATES, BATCH, JAX_SECONDS_PER_UPDATE = 500, 64, 9.9


class PublishedPolicy(nn.Module):
    """The tutorial's DeepONet: four cells of the field and of its slope, each resized to 20, and position."""

    def __init__(self, problem):
        super().__init__()
        place = torch.tensor(problem.positions / problem.length).float()
        self.cells = ((place * (problem.points - 1)).long()[:, None] + torch.arange(-2, 2)) % problem.points
        self.resize = nn.functional.interpolate(torch.eye(4)[None], 20, mode="linear")[0]
        angles = torch.pi * place[:, None] * torch.tensor([1.0, 2.0, 4.0, 8.0])
        self.waves = torch.cat([angles.sin(), angles.cos()], -1)
        self.branch = nn.ModuleList([nn.Linear(40, 64), nn.Linear(64, 64)])
        self.trunk = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh())
        self.from_branch, self.from_trunk = nn.Linear(64, 32), nn.Linear(32, 32, bias=False)
        self.out = nn.Linear(32, 1)

    def law(self):
        places = self.from_trunk(self.trunk(self.waves))  # Once a run, in the recipe's favour.

        def act(z, xi, k):
            slope = (z.roll(-1, -1) - z.roll(1, -1)) / 2
            hidden = torch.cat([part[:, self.cells] @ self.resize for part in (z, slope)], -1)
            for layer in self.branch:
                hidden = layer(hidden)
                hidden = (hidden / (hidden.norm(dim=-1, keepdim=True) + 1)).tanh()
            return self.out((self.from_branch(hidden) + places).tanh()).tanh()[..., 0]

        return act


def seconds_per_published_update(batch):
    """The quickest of three updates, on the course's own solver."""
    problem = systems.kuramoto_sivashinsky()
    z0, xi = problem.sample(batch)
    policy, seconds = PublishedPolicy(problem), []
    optimiser = torch.optim.Adam(policy.parameters())
    for _ in range(3):
        began = time.perf_counter()
        optimiser.zero_grad()
        problem.cost(simulate(problem.step, policy.law(), z0, problem.along(xi, 200))).mean().backward()
        optimiser.step()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def timed_training(seed):
    """The policy, the seconds from the call to its return, and the process's peak memory in GB."""
    sizes, finished = [psutil.Process().memory_info().rss], threading.Event()

    def watch():
        while not finished.wait(0.2):
            sizes.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    policy = swarm.train(systems.kuramoto_sivashinsky(62.5, 128, 25), seed, progress=False)
    finished.set()
    return policy, time.perf_counter() - began, max(sizes) / 1e9


def print_row(name, controller_for, states):
    cells = []
    for agents, points in [(168, 1024), (200, 1024), (400, 1024), (800, 1024), (200, 2048), (800, 4096)]:
        problem = systems.kuramoto_sivashinsky(points=points, agents=agents)
        z0 = np.fft.irfft(np.fft.rfft(states, norm="forward"), points, norm="forward")
        run = rollout(problem, controller_for(problem), z0, np.zeros(points), steps=400)
        cost = problem.cost(Trajectory(run.x[:, :201], run.u[:, :200], run.xi[:, :201])).mean()
        cells.append(f"{cost:.4f} ({run.x[:, -1].square().mean():.0e})")
    print(f"{name:14}", *(f"{cell:>16}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--batch", type=int, default=6, help="of the timed published updates; 0.1 GB each")
    parser.add_argument("--fresh", type=int, default=0, help="judge on this many new states instead")
    options = parser.parse_args()
    trained = [timed_training(seed) for seed in range(options.seeds)]
    ours, memory = max(seconds for _, seconds, _ in trained), max(size for _, _, size in trained)
    print(f"swarm.train: {ours:.1f} s and {memory:.2f} GB (the worst of {options.seeds} seed(s))")

    # Only the part of an update that grows with the batch is scaled up.
    one, several = seconds_per_published_update(1), seconds_per_published_update(options.batch)
    update = one + (several - one) * (BATCH - 1) / (options.batch - 1)
    print(f"published recipe in torch: {one:.2f} s an update at batch 1, {several:.2f} s at {options.batch}")
    print(f"  extrapolated to {UPDATES} updates of {BATCH}: {UPDATES * update:.0f} s, ", end="")
    print(f"{UPDATES * update / ours:.0f}x ours (target 100x)")
    jax = UPDATES * JAX_SECONDS_PER_UPDATE
    print(f"published recipe in JAX, from another run and extrapolated: {jax:.0f} s, {jax / ours:.0f}x ours")

    print("\nloss (mean z² at t = 20) on L = 500, by agents and grid points")
    columns = ["168", "200", "400", "800", "200 on 2048", "800 on 4096"]
    print(" " * 14, *(f"{column:>16}" for column in columns))
    if options.fresh:
        states = systems.kuramoto_sivashinsky().sample(options.fresh).x0.numpy()
    else:
        states = np.load(DATA / "ks_initial_states.npy")
        print(f"{'published':14}", *(f"{f'{c:.4f} ({z:.0e})':>16}" for c, z, _ in lesson.PUBLISHED.values()))
    print_row("proportional", lesson.proportional, states)
    for seed, (policy, _, _) in enumerate(trained):
        print_row(f"seed {seed}", policy.on, states)


if __name__ == "__main__":
    main()
