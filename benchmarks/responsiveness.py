"""What a busy computer costs, and how soon each long call answers a stop. Leave OMP_NUM_THREADS unset.

python benchmarks/responsiveness.py
"""

import os
import subprocess
import sys
import time

import numpy as np
import torch

from l2c_course import (
    differentiable_mpc,
    dpc,
    evaluate,
    guarantees,
    imitation,
    mpc,
    operators,
    rom,
    swarm,
    systems,
)

tanks, fields = systems.two_tank(), torch.randn(500, 64)
patch = systems.kuramoto_sivashinsky(length=62.5, points=128, agents=25)
TRAININGS = {
    "dpc.train": lambda: dpc.train(tanks, progress=False),
    "swarm.train": lambda: swarm.train(patch, updates=50, progress=False),
    "operators.train": lambda: operators.train(operators.FNO(), fields, fields, updates=200, progress=False),
}


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def with_threads(work, count):
    os.environ["OMP_NUM_THREADS"] = str(count)
    torch.set_num_threads(count)
    taken = seconds(work)
    del os.environ["OMP_NUM_THREADS"]
    torch.set_num_threads(os.cpu_count())
    return taken


def busy_computer():
    print("time over that on one thread of an idle computer: idle by default, with all cores; busy, the same")
    for name, work in TRAININGS.items():
        work()
        one = with_threads(work, 1)
        times = [seconds(work), with_threads(work, os.cpu_count())]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            times += [seconds(work), with_threads(work, os.cpu_count())]
            other.kill()
        print(f"{name:16}", *(f"{each / one:6.2f}" for each in times))


def delay(work, after):
    """The seconds from a stop to its KeyboardInterrupt. Another process sends it, as Jupyter does."""
    program = (
        f"import os, time; time.sleep({after}); print(time.time(), flush=True); os.kill({os.getpid()}, 2)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as sender:
        try:
            while True:
                work()
        except KeyboardInterrupt:
            return time.time() - float(sender.stdout.read())


def stops():
    policy, expert, many = dpc.Policy(tanks), mpc.MPC(tanks), tanks.sample(5000)
    plate, wave, pendulum = systems.heated_plate(), systems.damped_wave(), systems.pendulum()
    calls = TRAININGS | {
        "MPC, solving": lambda: evaluate(tanks, expert, 100),
        "MPC, building": lambda: mpc.MPC(systems.two_tank(300)),
        "MPC on heat": lambda: evaluate(heat := systems.heat(), mpc.MPC(heat), 5),
        "MPC on Burgers": lambda: evaluate(burgers := systems.burgers(24), mpc.MPC(burgers), 5),
        "label, 2 workers": lambda: imitation.label(tanks, *many, workers=2, progress=False),
        "certify": lambda: guarantees.certify(tanks, policy, 10**6),
        "the MPC layer": lambda: differentiable_mpc.solve(pendulum, *pendulum.sample(2000)),
        "greedy, dense": lambda: rom.greedy(wave, wave.grid(50), 1e-2),
        "greedy, sparse": lambda: rom.greedy(plate, plate.grid(5), 1e-3),
    }
    print("the longest of six delays after a stop, in seconds")
    for name, work in calls.items():
        print(f"{name:16} {max(delay(work, after) for after in np.linspace(0.2, 3, 6)):6.2f}", flush=True)


if __name__ == "__main__":
    busy_computer()
    stops()
