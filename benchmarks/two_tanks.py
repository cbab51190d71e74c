"""DPC and MPC on the two tanks, beside the recipe of NeuroMANCER's tutorial, in one run.

    python benchmarks/two_tanks.py [--seeds 5] [--epochs 200]

With fewer than 200 epochs the tutorial's time is extrapolated, and its published cost stands in.
"""

import argparse
import contextlib
import io
import sys
from pathlib import Path
from time import perf_counter

import torch

from l2c_course import _plum, dpc, evaluate, mpc, systems

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from references import tank_scenarios

_plum.mend()
PUBLISHED_COST, PUBLISHED_EPOCHS = 0.6729, 193


def tutorial_problem(horizon=30):
    """The tutorial's policy, plant and loss, from NeuroMANCER's own parts."""
    import neuromancer as nm
    from neuromancer.dynamics import integrators, ode

    plant = ode.TwoTankParam()
    plant.c1, plant.c2 = (torch.nn.Parameter(torch.tensor(c), requires_grad=False) for c in (0.08, 0.04))
    network = nm.modules.blocks.MLP_bounds(4, 2, hsizes=[32, 32], nonlin=torch.nn.GELU, min=0.0, max=1.0)
    nodes = [
        nm.system.Node(network, ["x", "r"], ["u"]),
        nm.system.Node(integrators.RK4(plant, h=torch.tensor(1.0)), ["x", "u"], ["x"]),
    ]
    x, r = nm.constraint.variable("x"), nm.constraint.variable("r")
    limits = [x > 0, x < 1, x[:, [-1], :] > r - 0.01, x[:, [-1], :] < r + 0.01]
    loss = nm.loss.PenaltyLoss([5.0 * ((x == r) ^ 2)], [10.0 * limit for limit in limits])
    return network, nm.problem.Problem([nm.system.System(nodes, nsteps=horizon)], loss)


def tutorial_batches(name, count=2000, horizon=30):
    from neuromancer.dataset import DictDataset

    data = DictDataset(
        {"x": torch.rand(count, 1, 2), "r": torch.rand(count, 1, 1).repeat(1, horizon + 1, 2)}, name
    )
    return torch.utils.data.DataLoader(data, batch_size=200, collate_fn=data.collate_fn)


def run_tutorial(epochs):
    """The trained law, the seconds that training took, and the epochs that it ran."""
    from neuromancer.trainer import Trainer

    torch.manual_seed(0)
    network, problem = tutorial_problem()
    optimiser = torch.optim.AdamW(problem.parameters(), lr=0.003)
    batches = tutorial_batches("train"), tutorial_batches("dev")
    trainer = Trainer(problem, *batches, optimizer=optimiser, epochs=epochs, warmup=50)
    began = perf_counter()
    with contextlib.redirect_stdout(io.StringIO()) as log:
        problem.load_state_dict(trainer.train())
    return (
        lambda x, xi, k: network(x, xi.expand(-1, 2)),
        perf_counter() - began,
        log.getvalue().count("epoch:"),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    problem, (scenarios, best) = systems.two_tank(), tank_scenarios()

    def timed(label, seed, **settings):
        began = perf_counter()
        policy = dpc.train(problem, seed, progress=False, **settings)
        return label, perf_counter() - began, evaluate(problem, policy, scenarios)

    # Ours go first, so that seed 0 pays for all that torch loads on first use.
    rows = [timed(f"defaults, seed {seed}", seed) for seed in range(options.seeds)]
    rows.append(timed("stationary, seed 0", 0, stationary=True))
    rows += [timed(f"stationary, 50 updates, seed {s}", s, stationary=True, updates=50) for s in range(3)]
    rows.append(timed("400 updates, seed 0", 0, updates=400))

    law, tutorial_seconds, epochs = run_tutorial(options.epochs)
    cost, note = evaluate(problem, law, scenarios).cost, f"{epochs} epochs"
    if options.epochs < 200:
        tutorial_seconds *= PUBLISHED_EPOCHS / epochs
        cost, note = PUBLISHED_COST, f"extrapolated from {epochs} epochs; published cost"
    print(f"best known cost {best.mean():.4f}, on {len(best)} scenarios; {torch.get_num_threads()} threads")
    print(f"tutorial: cost {cost:.4f} ({cost / best.mean() - 1:+.1%}) in {tutorial_seconds:.0f} s ({note})")
    for label, seconds, report in rows:
        gap, ratio = report.cost / best.mean() - 1, tutorial_seconds / seconds
        print(f"{label:32} cost {report.cost:.4f} ({gap:+.2%}) in {seconds:4.1f} s, {ratio:.1f}x sooner")
    expert, learned = evaluate(problem, mpc.MPC(problem), scenarios), rows[0][2]
    print(f"MPC: cost {expert.cost:.4f} ({expert.cost / best.mean() - 1:+.2%})")
    for name, report in {"MPC": expert, "DPC": learned}.items():
        singly, batched = 1e3 * report.seconds_per_action, 1e3 * report.batched_seconds_per_action
        print(f"{name}: {singly:.3g} ms an action singly, {batched:.3g} ms in a batch")


if __name__ == "__main__":
    main()
