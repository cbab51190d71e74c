"""Lesson 09's FNO beside the `neuraloperator` library's: the time to the same error on Burgers' equation.

    python -m pip install --no-deps --target PEERS neuraloperator==2.0.0 tensorly tensorly-torch opt_einsum \\
        zencfg configmypy ruamel.yaml h5py
    python benchmarks/operators.py --peers PEERS [--device cuda] [--seed 0] [--updates 800]

Without the library, only the course's FNO runs. Each of the library's networks gets the best of three learning
rates, and only that run is timed. Ours gets the fewest updates that match it. Both choices are made on
validation fields, and the printed errors are on other fields.
"""

import argparse
import functools
import sys
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter, process_time

import torch
from torch import nn

from l2c_course import operators, training

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lesson_files import definitions

lesson = definitions("09", "random_fields", "burgers", "on_grid", "examples", "error", "cnn", "RECIPES")
RECIPE = lesson.RECIPES["FNO"][1]
# The library counts positive and negative frequencies, so its 22 modes are our 12.
PEERS = {
    "defaults, width 32": dict(hidden_channels=32),
    "our size": dict(hidden_channels=16, n_layers=3, positional_embedding=None),
    "our size, no channel MLP": dict(
        hidden_channels=16, n_layers=3, positional_embedding=None, use_channel_mlp=False
    ),
}
LADDER = [round(100 * 1.2**rung) for rung in range(18)]


def train_ours(data, seed, updates, optimiser=operators.soap):
    torch.manual_seed(seed)
    model = operators.FNO()
    operators.train(model, *data, seed, **RECIPE | dict(updates=updates), optimiser=optimiser, progress=False)
    return model


def train_peer(data, seed, updates, learning_rate, settings):
    """The library's network, loss and optimiser under a cosine schedule, in a bare loop."""
    from neuralop import FNO, LpLoss
    from neuralop.training import AdamW

    torch.manual_seed(seed)
    inputs, outputs = (part[:, None] for part in data)
    model = FNO((22,), in_channels=1, out_channels=1, **settings).to(inputs.device)
    optimiser, loss = AdamW(model.parameters(), lr=learning_rate, weight_decay=1e-4), LpLoss(d=1, p=2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    for _ in range(updates):
        rows = torch.randint(len(inputs), (RECIPE["batch"],))
        optimiser.zero_grad()
        loss(model(inputs[rows]), outputs[rows]).backward()
        optimiser.step()
        schedule.step()
    return nn.Sequential(nn.Unflatten(1, (1, -1)), model, nn.Flatten())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", help="the folder that holds neuraloperator")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--updates", type=int, default=800, help="for the library's networks")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a busy machine")
    options = parser.parse_args()
    seed, clock = options.seed, process_time if options.cpu_time else perf_counter

    def examples(count, stream, points=64):
        pair = lesson.examples(lesson.burgers, lesson.random_fields(count, [seed, stream]), points)
        return [part.to(options.device) for part in pair]

    train, validation, test = examples(1000, 0), examples(200, 8), examples(500, 9)

    def measured(method, *settings):
        """The validation error, the test error, the seconds of training, and the network."""
        began = clock()
        model = method(train, seed, *settings)
        if options.device.type == "cuda":
            torch.cuda.synchronize()
        seconds = clock() - began
        return lesson.error(model, *validation), lesson.error(model, *test), seconds, model

    ours = functools.cache(functools.partial(measured, train_ours))
    ours(20)  # The first run pays for all that torch loads.
    _, error, seconds, model = ours(RECIPE["updates"])
    device = next(model.parameters()).device
    print(f"the lesson's FNO on {device}, {torch.get_num_threads()} threads: {error:.3%} in {seconds:.1f} s")
    for points in (65, 128, 256):
        print(
            f"  on {points} points: {lesson.error(model, *examples(500, 9, points)) / error:.3f} times that error"
        )
    _, error, seconds, _ = ours(RECIPE["updates"], training.adam)
    print(f"  with Adam in place of SOAP: {error:.3%} in {seconds:.1f} s")

    sys.path += [options.peers] if options.peers else []
    if not find_spec("neuralop"):
        print("neuraloperator was not found, so there is no comparison. See --help.")
        return
    for name, settings in PEERS.items():
        measured(train_peer, 3, 0.01, settings)
        runs = {rate: measured(train_peer, options.updates, rate, settings) for rate in (0.005, 0.01, 0.02)}
        rate = min(runs, key=lambda rate: runs[rate][0])
        goal, error, seconds, _ = runs[rate]
        print(f"neuraloperator, {name}, learning rate {rate}: {error:.3%} in {seconds:.1f} s")
        updates = next((count for count in LADDER if ours(count)[0] <= goal), None)
        if updates is None:
            print(f"  ours does not match it in {LADDER[-1]} updates")
            continue
        _, error, own, _ = ours(updates)
        print(
            f"  ours, {updates} updates: {error:.3%} in {own:.1f} s, which is {own / seconds:.2f} of the time"
        )


if __name__ == "__main__":
    main()
