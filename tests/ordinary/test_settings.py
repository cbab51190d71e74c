"""Settings and ways of running that once gave a wrong result unless the user knew better."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from l2c_course import dpc, load, mpc, rollout, save, swarm, systems


@pytest.mark.parametrize(
    ("plant", "settings"),
    [
        (systems.burgers, {"viscosity": 0.006}),
        (systems.burgers, {"limit": 20.0}),
        (systems.fisher_kpp, {"diffusivity": 0.0004, "growth": 8.0}),
    ],
)
def test_the_default_mesh_follows_the_physics(plant, settings):
    def cost(problem):
        u = problem.bounds()[1] * torch.tensor([1, -1, 1, -1])[: problem.nu]
        return (
            problem.cost(rollout(problem, lambda x, xi, k: u.expand(len(x), -1), *problem.sample(8)))
            .mean()
            .item()
        )

    chosen = plant(**settings)
    assert cost(chosen) == pytest.approx(cost(plant(**settings, points=2 * chosen.nx, substeps=60)), rel=0.01)


def test_a_swarm_refuses_a_longer_step_than_it_practised(tmp_path):
    ring = systems.kuramoto_sivashinsky(length=25.0, points=64, agents=10)
    save(swarm.train(ring, updates=1, progress=False), tmp_path / "swarm.npz")
    finer = load(tmp_path / "swarm.npz").on(ring.replace(dt=0.01))
    assert finer.on(ring).problem is ring
    with pytest.raises(ValueError, match=r"steps of up to 0\.05"):
        finer.on(ring.replace(dt=0.2))


def test_threads_change_no_result():
    tanks = systems.two_tank()

    def work(seed):
        policy = dpc.train(tanks, seed, updates=5, progress=False)
        expert = mpc.MPC(tanks)
        plans = map(expert.plan, *tanks.sample(4, seed))
        return [policy.history.losses[-1], *(plan.cost for plan in plans)]

    with ThreadPoolExecutor(3) as threads:
        np.testing.assert_allclose(list(threads.map(work, range(3))), list(map(work, range(3))), rtol=1e-6)
