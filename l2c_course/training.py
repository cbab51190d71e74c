"""The training loop that every learned method in the course shares."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import RLock
from time import perf_counter

import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

from . import _checks, stopping
from .problem import Trajectory
from .progress import progress_bar
from .threads import one_thread

_one_seed_at_a_time = RLock()  # torch's random state belongs to the whole process.


@dataclass
class History:
    """The loss of each update, the validation score after some of them, and the time that all took."""

    losses: list[float] = field(default_factory=list)
    validation: dict[int, float] = field(default_factory=dict)
    seconds: float = 0.0
    interrupted: bool = False
    trouble: str = ""  # Why training did not succeed, if it did not.


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave its global random state as it was."""
    with _one_seed_at_a_time, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def schedule(done: float) -> float:
    """The share of the peak learning rate: a short warm-up, then a straight descent to zero."""
    return min(0.1 + 9 * done, (1 - done) / 0.9)


def soap(
    weights: list[nn.Parameter], lr: float, betas: tuple[float, float] = (0.8, 0.9), refresh: int = 2
) -> torch.optim.Optimizer:
    """Adam in the eigenbasis of each layer's gradients (Vyas et al., 2024).

    For small networks its extra work is nothing beside a rollout, and it needs far fewer updates.
    The basis is renewed after each `refresh` updates.
    """
    return SOAP(
        weights, lr=lr, betas=betas, weight_decay=0, precondition_frequency=refresh, precondition_1d=True
    )


def adam(weights: list[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(weights, lr=lr, betas=(0.9, 0.95), fused=True)


@contextmanager
def keeping(model: nn.Module, history: History) -> Iterator[None]:
    """If the block is stopped, mark the model as unfinished, and keep it for `stopping.unfinished`."""
    try:
        with stopping.honoured():
            yield
    except KeyboardInterrupt as stop:
        if not history.interrupted:
            history.interrupted = True
            stopping.keep(model.eval())
            stop.add_note(
                "Training was stopped. "
                "l2c_course.stopping.unfinished() returns the model, with its best weights so far."
            )
        raise


@one_thread()
def fit(
    model: nn.Module,
    loss: Callable[[], Tensor],
    *,
    updates: int,
    learning_rate: float,
    validate: Callable[[], Tensor | float] | None = None,
    optimiser: Callable[..., torch.optim.Optimizer] = adam,
    progress: bool = True,
    history: History | None = None,
) -> History:
    """Minimise `loss()`, which draws a fresh batch at each call, over the weights of `model`.

    The model ends with the weights that `validate()` scored lowest, also when training is stopped, and in
    evaluation mode. `optimiser(weights, lr=...)` is `adam`, `soap` or any torch optimiser.
    A given `history` is continued.
    """
    updates = _checks.whole_number("updates", updates)
    learning_rate = _checks.positive("learning_rate", learning_rate)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    stepper = optimiser(weights, lr=learning_rate)
    peaks = [group["lr"] for group in stepper.param_groups]  # An optimiser may set rates of its own.
    history, began = history or History(), perf_counter()
    best_score, best_weights, typical_norm = math.inf, None, 0.0
    try:
        with keeping(model, history):
            for update in progress_bar(range(updates), "training", show=progress):
                stopping.check()
                model.zero_grad()
                value = loss()
                norm = _differentiate(value, weights, loss)
                typical_norm = _rescale_gradients(weights, norm, typical_norm or norm)
                for group, peak in zip(stepper.param_groups, peaks, strict=True):
                    group["lr"] = peak * schedule(update / updates)
                stepper.step()
                history.losses.append(value.item())
                if validate and (updates - 1 - update) % math.ceil(updates / 10) == 0:
                    with torch.no_grad(), _as_it_will_run(model):
                        score = history.validation[len(history.losses)] = float(validate())
                    if score < best_score:
                        best_score, best_weights = score, copy.deepcopy(model.state_dict())
    except FloatingPointError as error:
        raise FloatingPointError(f"Training stopped at update {len(history.losses) + 1}. {error}") from None
    finally:
        if best_weights is not None:
            model.load_state_dict(best_weights)
        model.eval().zero_grad()
        history.seconds += perf_counter() - began
    return history


@contextmanager
def _as_it_will_run(model: nn.Module) -> Iterator[None]:
    """Switch off dropout and the batch statistics of batch norm inside the block."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    yield
    for module, mode in modes:
        module.training = mode


def _differentiate(value: Tensor, weights: list[nn.Parameter], loss: Callable[[], Tensor]) -> float:
    """Fill in the gradients of `value`, and return their norm."""
    if not value.isfinite():
        raise FloatingPointError(f"The loss is {value.item()}.")
    value.backward()
    norm = float(nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None]))
    if not math.isfinite(norm):
        raise FloatingPointError(f"The loss is finite, but its gradient is not. {_locate_nan(loss)}")
    return norm


def _rescale_gradients(weights: list[nn.Parameter], norm: float, typical_norm: float) -> float:
    """Measure the gradient against recent ones, and clip it at twice their size. Returns the new typical norm.

    Training is then the same in any units of the loss, and a rare huge gradient does no harm.
    """
    if norm == 0:
        return typical_norm
    for weight in weights:
        if weight.grad is not None:
            weight.grad /= max(typical_norm, norm / 2)
    return typical_norm * min(max(norm / typical_norm, 0.01), 2) ** 0.1


def _locate_nan(loss: Callable[[], Tensor]) -> str:
    """Ask autograd which operation's derivative fails."""
    advice = "A square root, norm or logarithm at zero is the usual cause."
    with warnings.catch_warnings(action="ignore"), torch.autograd.detect_anomaly():
        try:
            loss().backward()
        except RuntimeError as error:
            return f"{error} {advice}"
    return f"{advice} Through an unstable closed loop, a gradient can also overflow."


def require_finite(run: Trajectory, cost: Tensor) -> None:
    """If a run's cost is not finite, raise an error that says where in the closed loop that began."""
    if cost.isfinite().all():
        return
    row = int((~cost.isfinite()).nonzero()[0])
    x, u = run.x[row].detach(), run.u[row].detach()

    def show(values: Tensor) -> str:
        return (
            "["
            + ", ".join(f"{value:.4g}" for value in values[:6].tolist())
            + (", …]" if len(values) > 6 else "]")
        )

    for k in range(len(u)):
        if not u[k].isfinite().all():
            raise FloatingPointError(f"The policy gave a non-finite input at step {k}, for x = {show(x[k])}.")
        if not x[k + 1].isfinite().all():
            where = f"at step {k}, from x = {show(x[k])} and u = {show(u[k])}"
            raise FloatingPointError(f"The dynamics gave a non-finite state {where}.")
    size = f"the largest state is {x.abs().max():.3g}"
    raise FloatingPointError(
        f"The cost or a constraint is not finite, though states and inputs are ({size})."
    )
