"""A stop ends each long call, at whatever moment it comes. benchmarks/responsiveness.py times how soon."""

import signal
import threading
from contextlib import contextmanager
from itertools import count

import pytest
import torch
from references import linear_quadratic

from l2c_course import (
    dpc,
    evaluate,
    export,
    guarantees,
    handover,
    imitation,
    load,
    mpc,
    plotting,
    save,
    stopping,
    swarm,
    systems,
    training,
)


@pytest.fixture(autouse=True)
def heed_stops():
    """A shell starts a background job with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@contextmanager
def stopped_after(seconds):
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()


def stopping_optimiser(at_step):
    steps = count(1)

    def make(weights, lr):
        stepper = training.adam(weights, lr)
        stepper.register_step_pre_hook(
            lambda *_: (next(steps) == at_step and signal.raise_signal(signal.SIGINT)) or None
        )
        return stepper

    return make


@pytest.mark.parametrize("problem", [linear_quadratic, systems.double_integrator])
def test_stopped_training_raises_and_keeps_its_best_policy(problem, tmp_path):
    with pytest.raises(KeyboardInterrupt) as caught:
        dpc.train(problem(), updates=60, optimiser=stopping_optimiser(at_step=16), progress=False)
    assert "stopping.unfinished()" in caught.value.__notes__[0]
    policy = stopping.unfinished()
    assert policy.history.interrupted and len(policy.history.losses) == 15
    for use in (
        lambda: evaluate(policy.problem, policy, 5),
        lambda: guarantees.certify(policy.problem, policy, 5),
        lambda: export(policy, tmp_path / "policy.onnx"),
        lambda: save(policy, tmp_path / "policy.npz"),
        lambda: load(tmp_path / "policy.npz", problem=policy.problem),
    ):
        with pytest.warns(UserWarning, match="unfinished"):
            use()


def test_the_weights_that_are_kept_are_the_best_validated():
    model, seen = torch.nn.Linear(1, 1), []

    def validate():
        seen.append(model.bias.clone())
        return torch.tensor(abs(len(seen) - 2))

    with pytest.raises(KeyboardInterrupt):
        settings = dict(
            updates=10, learning_rate=0.1, optimiser=stopping_optimiser(at_step=6), progress=False
        )
        training.fit(model, model.bias.sum, validate=validate, **settings)
    assert stopping.unfinished() is model and len(seen) == 5 and torch.equal(model.bias, seen[1])


def test_a_stop_inside_ipopt_is_not_swallowed():
    problem = systems.obstacle()
    expert, (x0, xi) = mpc.MPC(problem), problem.sample(500)
    for delay in range(10):
        with stopped_after(0.05 + 0.007 * delay):
            expert.feasible(x0, xi)
    assert expert.plan(x0[0], xi[0]).converged
    with stopped_after(0.5):
        imitation.label(problem, x0, xi, progress=False)


def test_neuromancers_trainer_stops():
    handed = handover.to_neuromancer(linear_quadratic())
    stepper = stopping_optimiser(at_step=20)(list(handed.policy.parameters()), 0.01)
    with pytest.raises(KeyboardInterrupt):
        handed.trainer(optimizer=stepper).train()
    assert stopping.unfinished() is handed.policy and handed.policy.history.interrupted


def test_a_swarms_training_stops():
    with stopped_after(3):
        swarm.train(systems.moving_agents("heat"), updates=2000, progress=False)
    assert isinstance(stopping.unfinished(), swarm.Policy)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_stop_that_falls_into_a_finaliser_ends_the_run_at_the_next_step():
    class Swallows:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    steps = []

    def controller(x, xi, k):
        steps.append(k)
        Swallows()
        return x[:, :1]

    with pytest.raises(KeyboardInterrupt):
        evaluate(linear_quadratic(), controller, 2)
    assert steps == [0]


def test_a_stop_that_a_library_swallows_is_raised_again(monkeypatch):
    def swallow(*arguments):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            return

    monkeypatch.setattr(plotting, "display", swallow)
    with pytest.raises(KeyboardInterrupt):
        plotting.explore(lambda a: None, a=(0, 1))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
