"""A course problem as NeuroMANCER's own objects."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from . import _checks, _plum, installing, swarm, training
from .policy import Policy
from .problem import Constraint, ControlProblem, Problem, Scenarios, Trajectory, random_stream
from .swarm_problem import SwarmProblem
from .threads import one_thread

installing.require("neuromancer", "neuromancer")
_plum.mend()
from neuromancer import callbacks, constraint, dataset, loss, system, trainer  # noqa: E402
from neuromancer import problem as graph  # noqa: E402

_BATCHES_PER_EPOCH = 16
_RECIPE: dict[str, Any] = {"updates": 160, "batch": 256, "learning_rate": 0.02, "optimiser": training.soap}


class Trainer(trainer.Trainer):
    """NeuroMANCER's `Trainer`, which takes a stop for the end of training and returns. This one stops."""

    @one_thread()
    def train(self) -> Any:
        acts = [each.policy for each in self.model.modules() if isinstance(each, _Act)]
        model, history = (acts[0], acts[0].history) if acts else (self.model, training.History())
        history.interrupted = False
        with training.keeping(model, history):
            return super().train()


@dataclass(frozen=True)
class Handover:
    """The NeuroMANCER `problem`, its closed loop `system`, and the course's `policy` that runs inside it."""

    problem: graph.Problem
    system: system.System
    policy: Policy | swarm.Policy
    seed: int

    def data(self, x0: Any, xi: Any = None, name: str = "test") -> dict[str, Any]:
        """Scenarios as a batch for `problem` or `system`, with the keys "x", "xi", "k" and "name"."""
        return {**self._tensors(self.policy.problem.scenarios(x0, xi)), "name": name}

    def trainer(self, batch: int | None = None, **settings: Any) -> Trainer:
        """A `Trainer` with its own scenarios and safe settings. Any of its keywords replaces the default."""
        plant = self.policy.problem
        recipe = vars(swarm.recipe(plant)) if isinstance(plant, SwarmProblem) else _RECIPE
        batch = _checks.whole_number("batch", recipe["batch"] if batch is None else batch)
        epochs = settings.get("epochs", max(1, recipe["updates"] // _BATCHES_PER_EPOCH))
        epochs = _checks.whole_number("epochs", epochs)
        # System copies the whole history at each step, and autograd keeps every copy.
        kept = batch * plant.horizon * (plant.horizon // 2 + 20) * (plant.nx + plant.nu)
        _checks.fits_in_memory("One update in NeuroMANCER", kept, "Use a smaller batch or horizon.")
        defaults = {
            "train_data": self._loader("train", "training", batch, _BATCHES_PER_EPOCH),
            "dev_data": self._loader("dev", "validation", batch, 2),
            "optimizer": recipe["optimiser"](list(self.policy.parameters()), lr=recipe["learning_rate"]),
            "callback": ScheduleAndGuard(),
            "epochs": epochs,
            "patience": epochs,
            "eval_metric": "mean_dev_loss",
            "clip": 0.01,  # Nearly every gradient is cut to this length, so a rare huge one does no harm.
            "device": plant.device,
        }
        return Trainer(self.problem, **(defaults | settings))

    def _tensors(self, scenarios: Scenarios) -> dict[str, Tensor]:
        x0, steps = scenarios.x0, self.policy.problem.horizon
        k = torch.arange(steps, device=x0.device).expand(len(x0), -1)
        return {"x": x0[:, None], "xi": self.policy.problem.along(scenarios.xi, steps), "k": k[..., None]}

    def _loader(self, name: str, purpose: str, batch: int, batches: int) -> DataLoader:
        scenarios = self.policy.problem.sample(batch * batches, random_stream(self.seed, purpose))
        data = dataset.DictDataset(self._tensors(scenarios), name=name)
        order = torch.Generator().manual_seed(self.seed)
        return DataLoader(data, batch, shuffle=name == "train", collate_fn=data.collate_fn, generator=order)


class ScheduleAndGuard(callbacks.Callback):
    """Warm the learning rate up and let it fall to zero. Stop if training fails, which `Trainer` would not."""

    def begin_train(self, run: trainer.Trainer) -> None:
        def check_gradient(*_: Any) -> None:
            gradients = [weight.grad for weight in run.model.parameters() if weight.grad is not None]
            self._require_finite(run, nn.utils.get_total_norm(gradients))

        self.updates, total = 0, run.epochs * len(run.train_data)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            run.optimizer, lambda update: training.schedule(update / total)
        )
        # No callback runs between the backward pass and the step, which a NaN would already spoil.
        self.hook = run.optimizer.register_step_pre_hook(check_gradient)

    def end_batch(self, run: trainer.Trainer, output: dict[str, Any]) -> None:
        self._require_finite(run, output[run.train_metric])
        self.updates += 1
        self.schedule.step()

    def end_train(self, run: trainer.Trainer, output: dict[str, Any]) -> None:
        self.hook.remove()

    def _require_finite(self, run: trainer.Trainer, value: Tensor) -> None:
        if not value.isfinite():
            self.hook.remove()
            run.model.load_state_dict(run.best_model)
            raise FloatingPointError(
                f"Training stopped at update {self.updates + 1}: the loss or its gradient is not finite. "
                "A square root at zero, or a closed loop that diverges, is the usual cause. "
                "The best weights so far are kept."
            )


class _Act(nn.Module):
    """A node gets tensors only, so the step k arrives as data."""

    def __init__(self, policy: Policy | swarm.Policy) -> None:
        super().__init__()
        self.policy = policy

    def train(self, mode: bool = True) -> "_Act":
        return super().train(False)  # A policy is trained as it will run; see `Policy`.

    def forward(self, x: Tensor, xi: Tensor, k: Tensor) -> Tensor:
        return self.policy.act(x, xi, int(k[0, 0]))


def to_neuromancer(
    problem: ControlProblem,
    policy: Policy | swarm.Policy | None = None,
    *,
    seed: int = 0,
    price: float = 100.0,
) -> Handover:
    """The closed loop as a `System`, and the cost and constraints as a `PenaltyLoss`, joined in a `Problem`.

    The loss is the mean over scenarios of `problem.cost` + `price` × Σ violation of the hard constraints.

    Args:
        problem: an ODE `Problem`, or a PDE with a swarm.
        policy: one that was made for `problem`. It is trained in place. By default, a new one.
        seed: fixes the new policy's weights and the trainer's scenarios.
        price: what a unit of violation of a hard constraint adds to the cost, as for a soft `Constraint`.
    """
    if not isinstance(problem, Problem | SwarmProblem):
        raise TypeError(f"Expected a Problem or a swarm's PDE, found {type(problem).__name__}.")
    price, seed = _checks.positive("price", price), _checks.whole_number("seed", seed, least=0)
    if policy is None:
        policy = _new_policy(problem, seed)
    if not isinstance(policy, Policy | swarm.Policy):
        raise TypeError(f"Expected a dpc.Policy or a swarm.Policy, found {type(policy).__name__}.")
    if policy.problem is not problem:
        raise ValueError("The policy was made for another problem. Pass policy.problem with it.")

    nodes = [
        system.Node(_Act(policy), ["x", "xi", "k"], ["u"], name="policy"),
        system.Node(problem.step, ["x", "u", "xi"], ["x"], name="plant"),
    ]
    closed_loop = system.System(nodes, nsteps=problem.horizon, name="closed_loop")
    unpriced = copy.copy(problem)
    vars(unpriced)["constraints"] = ()  # The soft ones become terms of their own.
    objective = _of_run(unpriced.cost).minimize(name="cost")
    terms = [_term(problem, each, each.price or price) for each in problem.constraints]
    whole = graph.Problem([closed_loop], loss.PenaltyLoss([objective], terms))
    return Handover(whole, closed_loop, policy, seed)


def _new_policy(problem: Problem | SwarmProblem, seed: int) -> Policy | swarm.Policy:
    with training.seeded(seed):
        if isinstance(problem, Problem):
            return Policy(problem)
        return swarm.Policy(problem, swarm.recipe(problem).new_network().to(problem.device, problem.dtype))


def _of_run(function: Any) -> constraint.Variable:
    parts = [constraint.variable(key) for key in ("x", "u", "xi")]
    return constraint.variable(parts, lambda *tensors: function(Trajectory(*tensors)))


def _term(problem: ControlProblem, statement: Constraint, price: float) -> constraint.Constraint:
    """NeuroMANCER averages a violation over time and components, where the course adds it up."""
    value = _of_run(statement.values)
    zero = constraint.variable([value], torch.zeros_like)
    x0, xi = problem.sample(1, random_stream(0, "scaling"))
    steps = problem.horizon
    probe = Trajectory(
        x0.expand(1, steps + 1, -1), x0.new_zeros(1, steps, problem.nu), problem.along(xi, steps)
    )
    term = price * statement.values(probe).numel() * (value == zero if statement.equality else value <= zero)
    term.update_name(f"{statement.name} penalty")
    return term
