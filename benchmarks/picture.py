"""Draw book/picture.png, the picture of the README and the front page, from three runs with the defaults.

python benchmarks/picture.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import torch

from l2c_course import dpc, mpc, plotting, rollout, rom, swarm, systems
from l2c_course.plotting import COLOURS


def tanks(ax):
    problem = systems.two_tank()
    for name, law, style in [("DPC", dpc.train(problem), "-"), ("MPC", mpc.MPC(problem), "--")]:
        levels = rollout(problem, law, [0.35, 0.9], [0.4]).x[0]
        ax.plot(levels, style, color=COLOURS[name], label=[name, "_"])
    ax.axhline(0.4, ls=":", color=COLOURS["reference"], label="reference")
    ax.set(xlabel="step", ylabel="levels of two tanks", title="A policy finds MPC's manoeuvre")
    ax.legend()


def chaos(ax):
    policy = swarm.train(systems.kuramoto_sivashinsky(length=62.5, points=128, agents=25))
    ring = systems.kuramoto_sivashinsky(length=250.0, points=512, agents=100)
    z, xi = ring.sample(1)
    free = rollout(ring, lambda z, xi, k: torch.zeros(1, ring.agents), z, xi, steps=600).x
    held = rollout(ring, policy.on(ring), free[:, -1], xi, steps=200).x
    field, extent = torch.cat([free, held], 1)[0].T, (-30, 10, 0, ring.length)
    image = ax.imshow(field, extent=extent, origin="lower", aspect="auto", cmap="RdBu_r", vmin=-3, vmax=3)
    ax.axvline(0, color=COLOURS["reference"], lw=1)
    ax.figure.colorbar(image, label="field")
    ax.set(xlabel="time since the agents were switched on", ylabel="position", title="A swarm calms chaos")


def bounds(ax):
    problem = systems.boundary_heat()
    model, parameters = rom.greedy(problem, problem.grid(8), tolerance=1e-5), problem.sample(60)
    for name, solver in {"G-ROM": model, "GPR": rom.learn(model, "gpr")}.items():
        answers = [(solver.solve(mu), problem.solve(mu)) for mu in parameters]
        points = [(problem.norm(ours.adjoint - exact.adjoint), ours.error_bound) for ours, exact in answers]
        ax.loglog(*zip(*points, strict=True), ".", color=COLOURS[name], label=name)
    ax.axline((1e-6, 1e-6), (2e-6, 2e-6), color=COLOURS["reference"], lw=1, label="bound = error")
    ax.set(xlabel="true error", ylabel="proved bound", title="Each answer bounds its own error")
    ax.legend(loc="lower right")


if __name__ == "__main__":
    plotting.use_style()
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.2), width_ratios=(1, 1.25, 1))
    for draw, ax in zip((tanks, chaos, bounds), axes, strict=True):
        draw(ax)
    figure.savefig(Path(__file__).resolve().parents[1] / "book" / "picture.png", dpi=130)
