"""Checks for lesson 02, Differentiable predictive control."""

import copy
import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from .. import maths, mpc, training
from ..closed_loop import Controller, simulate
from ..maths import Array
from ..problem import Constraint, Problem, Scenarios, uniform
from .checking import Answer, exercise, on_paper, question, require, require_shape
from .comparing import cases, close, expect


@exercise(
    "02.1",
    "squash",
    hint="`torch.sigmoid(logits)` lies between 0 and 1. Stretch that interval to the right length, then shift it.",
    mistakes={
        "outside": "Some inputs leave the bounds. A sigmoid spans (0, 1) and tanh spans (-1, 1): check your scale and shift.",
        "narrow": "The inputs stay inside the bounds but cannot come near them, so some of the actuator goes unused.",
        "flat": "The gradient is zero for some logits, as it is after clipping. Training could never leave such a place.",
    },
)
def _squash(answer: Answer) -> None:
    low, high = torch.tensor([-2.0, 1.0]), torch.tensor([0.5, 4.0])
    logits = torch.tensor([-1e3, -3, -1, 0.1, 1, 3, 1e3])[:, None].repeat(1, 2).requires_grad_()
    u = answer(logits, low, high)
    require_shape(u, (7, 2))
    require(((u >= low - 1e-5) & (u <= high + 1e-5)).all(), "outside")
    require((u.amax(0) - u.amin(0) > 0.98 * (high - low)).all(), "narrow")
    require(u.requires_grad and (torch.autograd.grad(u.sum(), logits)[0][1:-1] != 0).all(), "flat")
    for rng in cases():
        low, width = torch.tensor(rng.normal(0, 5, 3)).float(), torch.tensor(rng.uniform(0.1, 9, 3)).float()
        logits = torch.tensor(rng.normal(0, 3, (6, 3))).float()
        u = answer(logits, low, low + width)
        require(((u >= low - 1e-5) & (u <= low + width + 1e-5)).all(), "outside")
        expect(answer(logits[:1], low, low + width), u[:1], "the first row, when it is passed on its own,")


@exercise(
    "02.2",
    "rate_penalty",
    hint="`inputs.diff(dim=1)` holds the jumps. Write the constraint as g ≤ 0, and add up relu(g) over each run.",
    mistakes={
        "axis": "Inputs that never change are penalised. Take differences along time, which is axis 1.",
        "inside": "A run that obeys the limit gets a penalty or a reward. Only the excess counts: use relu.",
        "joint": "Two inputs that each obey the limit get a penalty when they move together. Do not add them up, or take a norm, before you subtract the limit.",
        "one-sided": "Jumps in one direction go free. The limit is on the absolute value.",
    },
)
def _rate_penalty(answer: Answer) -> None:
    def penalties(*jumps: float) -> Tensor:
        inputs = torch.rand(len(jumps), 1, 2, generator=torch.Generator().manual_seed(0)).repeat(1, 6, 1)
        inputs[:, :, 0] += 2 + 2 * torch.arange(len(jumps))[:, None]
        inputs[:, 3:, 1] += torch.tensor(jumps)[:, None]
        value = answer(inputs.requires_grad_(), 0.2)
        require_shape(value, (len(jumps),))
        return value

    require((penalties(0, 0, 0) <= 0).all(), "axis")
    require((penalties(0, 0.15, -0.15) == 0).all(), "inside")
    up, down = penalties(0.25, 0.4, 0.8), penalties(-0.25, -0.4, -0.8)
    require((up > 0).any() == (down > 0).any(), "one-sided")
    for values in (up, down):
        require(0 < values[0] < values[1] < values[2], "The penalty must grow with the size of the jump.")
    require(up.requires_grad, "The penalty has no gradient. Stay in torch.")
    for rng in cases():
        limit, moves = rng.uniform(0.1, 2), torch.tensor(rng.choice([-0.9, 0.9], (1, 5, 3))).float()
        require(answer(limit * moves.cumsum(1), limit) == 0, "joint")
        # Row i breaks the limit once, at a step and in an input of its own.
        breaches = (moves * (1 + 0.3 * torch.eye(15).reshape(15, 5, 3)))[3:]
        missed = "A run that breaks the limit at one step, in one input, gets no penalty."
        require((answer(limit * breaches.cumsum(1), limit) > 0).all(), missed)


@exercise(
    "02.3",
    "moving_closed_loop",
    hint="Start from the lesson's `closed_loop`. The number of steps is `xis.shape[1]`, and step k uses `xis[:, k]`.",
    mistakes={
        "no start": "One state is missing. N steps give N + 1 states, and the first is x0.",
        "frozen": "The first parameters are used at every step. Step k needs xis[:, k].",
        "cut": "The states are right, but the gradient does not pass through all steps. Remove any .detach().",
    },
)
def _moving_closed_loop(answer: Answer) -> None:
    generator = torch.Generator().manual_seed(0)
    x0, xis = torch.rand(3, 2, generator=generator), torch.rand(3, 6, 1, generator=generator)
    gain = torch.tensor(0.7, requires_grad=True)

    def policy(x: Tensor, xi: Tensor, k: int) -> Tensor:
        return gain * (xi - x) + 0.1 * k

    def dynamics(x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        return 0.9 * x + 0.5 * u - 0.2 * xi

    states = answer(policy, dynamics, x0, xis)
    require(getattr(states, "shape", None) != (3, 6, 2), "no start")
    require_shape(states, (3, 7, 2))
    require(not torch.allclose(states, simulate(dynamics, policy, x0, xis[:, [0] * 7]).x), "frozen")
    expected = simulate(dynamics, policy, x0, xis[:, [*range(6), 5]]).x
    require(torch.allclose(states, expected, atol=1e-5), "The states differ from those of the closed loop.")
    require(states.requires_grad, "cut")
    found, wanted = (torch.autograd.grad(run[:, -1].sum(), gain)[0] for run in (states, expected))
    require(torch.allclose(found, wanted, atol=1e-4), "cut")


question(
    "02.4",
    hint="In the formula for dJ/dθ, which terms are left if the Jacobians of f count as zero? What does the tanks' cost depend on?",
    right="d",
    a="The plant has no weights, but the gradient must pass through it: its Jacobians carry the effect of an input to the states.",
    b="More updates help against a noisy gradient. Here the part of the gradient that passes through the plant is missing altogether.",
    c="Even the next step's cost depends on the input only through ∂f/∂u. A short-sighted policy results if you keep that Jacobian and drop ∂f/∂x.",
    d="Right. Without the Jacobians every sensitivity S is zero, and the tanks' cost depends on the states alone. With a cost on the inputs, the policy would learn only to make that cost small.",
)
question(
    "02.5",
    hint="Which statements hold for any weights, whether they are trained or not?",
    right="a",
    a="Right. The sigmoid keeps the inputs within their bounds for any weights and any state.",
    b="The levels are only penalised. A batch without violations is evidence that they are rare, and lesson 05 turns such evidence into a bound. It is no proof.",
    c="The proposition assumes that the network can represent the optimal law, and that we have found the global minimum of the expected cost. Training ensures neither.",
    d="The network's quality is uncertain, but the input bounds do not depend on it. They hold by construction.",
)
question(
    "02.6",
    hint="Look again at the figure of the pump's setting against the step, at one fixed state.",
    right="c",
    a="A wider network is still one function of the state and the reference. It cannot give three answers at one state.",
    b="That leads closer to the best stationary policy, which is itself well above the optimum, as the single gain was in the smallest case.",
    c="Right. The optimal law depends on the time that is left. With that feature, the same training comes to about one percent above MPC.",
    d="MPC gives different inputs at the same state, depending on the step. A network that does not see the step would learn their mean.",
)
on_paper(
    "02.7",
    hint="For a given sum of the inputs, the sum of their squares is least when they are all equal. That leaves one unknown.",
)
on_paper(
    "02.8",
    hint="At a state x > 0, the input that helps most is u = −1. For which x does the state grow even then? For the layer, intersect two intervals of inputs, and use exercise 02.1.",
)

_WITHOUT = ("l2c_course.dpc", "l2c_course.closed_loop", "l2c_course.maths")
_BOUNDS = torch.tensor([[0.0, -1.0], [0.8, 1.0]])


def _ferry_rate(x: Array, u: Array, xi: Array) -> Array:
    (_, across, heading), (speed, turn) = maths.split(x), maths.split(u)
    current = 4 * xi[..., 0] * across * (1 - across)
    return maths.stack(speed * maths.cos(heading) + current, speed * maths.sin(heading), turn)


@cache
def _ferry() -> Problem:
    return Problem(
        dynamics=maths.rk4(_ferry_rate, dt=0.25),
        stage_cost=lambda x, u, xi: u[..., 0] ** 2 + 0.2 * u[..., 1] ** 2,
        terminal_cost=lambda x, xi: 50 * (x[..., 0] ** 2 + (x[..., 1] - 1) ** 2),
        constraints=(Constraint("channel", lambda x, xi: maths.stack(x[..., 0], -x[..., 0]) - 0.3, price=5),),
        horizon=12,
        input_bounds=_BOUNDS.T.tolist(),
        distribution=uniform(
            [(-0.25, 0.25), (0, 0.1), (math.pi / 2 - 0.5, math.pi / 2 + 0.5)], [(-0.3, 0.3)]
        ),
    )


@exercise(
    "02.9a",
    "ferry_step",
    hint="Write the three rates as a function of their own. For a step of length h, the four slopes are taken at x, x + h/2 · start, x + h/2 · middle and x + h · middle_again. Their weighted mean is multiplied by h too.",
    mistakes={
        "Euler": "This is one Euler step, which uses only the slope at the start. Use all four slopes.",
        "length": "This is a step of length 1. Each slope must be multiplied by the length 0.25.",
        "no current": "The ferry moves as if the river stood still. Add the current to the rate of p₁.",
    },
    without=_WITHOUT,
)
def _ferry_step(answer: Answer) -> None:
    for rng in cases():
        x, u = rng.uniform([-1, 0, 0], [1, 1, 3], (5, 3)), rng.uniform([0, -1], [0.8, 1], (5, 2))
        xi = rng.uniform(-0.3, 0.3, (5, 1))
        mistakes = {
            "Euler": x + 0.25 * _ferry_rate(x, u, xi),
            "length": maths.rk4(_ferry_rate, 1.0)(x, u, xi),
            "no current": _ferry().dynamics(x, u, 0 * xi),
        }
        found = answer(*(torch.tensor(each).float() for each in (x, u, xi)))
        expect(found, _ferry().dynamics(x, u, xi), "the next state", mistakes, tolerance=2e-6)
    found = answer(torch.ones(5, 3), torch.ones(5, 2, requires_grad=True), torch.ones(5, 1))
    require(
        found.requires_grad,
        "The values are right, but pass no gradient. Use torch's functions, and torch.stack in place of torch.tensor.",
    )


@exercise(
    "02.9b",
    "ferry_cost",
    hint="Add up the cost inside the loop. At each step, charge for the input, take the step, and then charge for the new position. Keep one number for each scenario.",
    mistakes={
        "mean": "This is the mean over the batch. Return one cost for each scenario.",
        "no channel": "The penalty for leaving the channel is missing.",
        "one side": "Only the east side of the channel is penalised. The limit is on the absolute value of p₁.",
        "cut": "The costs are right, but their gradient is not. Remove any .detach() or .item().",
    },
    without=_WITHOUT,
)
def _ferry_cost(answer: Answer) -> None:
    problem = _ferry()
    for rng in cases():
        x0, xi = problem.sample(16, rng)
        gains = torch.tensor(rng.normal(0, 0.5, (4, 2))).float().requires_grad_()

        def policy(x: Tensor, xi: Tensor, k: int, gains: Tensor = gains) -> Tensor:
            return torch.lerp(
                _BOUNDS[0], _BOUNDS[1], torch.sigmoid(torch.cat([x, xi], 1) @ gains + 0.1 * k - 0.5)
            )

        run = simulate(problem.step, policy, x0, problem.along(xi, 12))
        right, east, west = (
            problem.cost(run),
            *(5 * (side * run.x[..., 0] - 0.3).relu().sum(1) for side in (1, -1)),
        )
        found = answer(policy, x0, xi)
        expect(
            found,
            right,
            "the costs",
            {"mean": right.mean(), "no channel": right - east - west, "one side": right - west},
        )
        require(found.requires_grad, "cut")
        found_slope, right_slope = (torch.autograd.grad(each.sum(), gains)[0] for each in (found, right))
        require(close(found_slope, right_slope, tolerance=1e-3), "cut")


@exercise(
    "02.9c",
    "ferry_policy",
    hint="There are five features: three states, the current and the step. `torch.full_like(xi, k)` makes a column of the step. Shift and scale each feature to about [−1, 1], and end with your `squash`.",
    mistakes={
        "unbounded": "With large weights, the inputs leave their bounds. The speed must lie in [0, 0.8], and the rate of turn in [−1, 1].",
        "no step": "The inputs do not depend on k. The crossing has a deadline, so the policy must know the step.",
        "no current": "The inputs do not depend on the current. The policy must know how far to steer upstream.",
    },
    without=(*_WITHOUT, "l2c_course.policy"),
    slow=True,
)
def _ferry_policy(answer: Answer) -> None:
    x, xi = _ferry().sample(64)
    with training.seeded(0), torch.no_grad():
        policy = answer()
        require(isinstance(policy, nn.Module), f"Return an nn.Module, not a {type(policy).__name__}.")
        require(
            list(policy.parameters()),
            "The module has no weights. Make its network an attribute, in __init__.",
        )
        require_shape(policy(x, xi, 0), (64, 2), "the inputs")
        original, found = copy.deepcopy(policy), []
        for size in (0.3, 0.3, 0.3, *[3] * 12):
            policy = copy.deepcopy(original)
            for weight in policy.parameters():
                weight.normal_(0, size)
            changed = [(x + shift, xi, 0) for shift in 0.3 * torch.eye(3)]
            found.append(
                torch.stack([policy(*each) for each in [(x, xi, 0), (x, xi, 11), (x, -xi, 0), *changed]])
            )
    u = torch.stack(found)
    require(((u >= _BOUNDS[0] - 1e-6) & (u <= _BOUNDS[1] + 1e-6)).all(), "unbounded")
    reach = (u.amax((0, 1, 2)) - u.amin((0, 1, 2))) / (_BOUNDS[1] - _BOUNDS[0])
    require((reach > 0.9).all(), "Whatever the weights, a part of the range of the inputs goes unused.")
    sees_step, sees_current, *sees_states = (u[:, 1:] != u[:, :1]).any((0, 2, 3))
    require(sees_step, "no step")
    require(sees_current, "no current")
    require(all(sees_states), "The inputs do not depend on all three states.")


@cache
def _crossings() -> tuple[Scenarios, float]:
    """The check's scenarios, and the mean cost of MPC's plans for them."""
    scenarios, expert = _ferry().sample(60, seed=2), mpc.MPC(_ferry(), starts=1)
    return scenarios, float(np.mean([expert.plan(*each).cost for each in zip(*scenarios, strict=True)]))


@exercise(
    "02.9d",
    "train_ferry",
    hint="Draw each batch as `low + (high - low) * torch.rand(batch, 4)`, and split it into x0 and xi. If the loss jumps about at the end, let the learning rate fall to zero, for example with `torch.optim.lr_scheduler.CosineAnnealingLR`.",
    mistakes={"unbounded": "The policy's inputs leave their bounds."},
    without=(*_WITHOUT, "l2c_course.policy", "l2c_course.mpc"),
    slow=True,
)
def _train_ferry(answer: Answer) -> None:
    with training.seeded(0):
        policy = answer()
    require(callable(policy), f"Return the policy, not a {type(policy).__name__}.")
    require(not isinstance(policy, Controller), "This controller is the package's. Train your own.")
    problem, ((x0, xi), optimum) = _ferry(), _crossings()
    with torch.no_grad():
        run = simulate(problem.step, policy, x0, problem.along(xi, 12))
    require(((run.u >= _BOUNDS[0] - 1e-6) & (run.u <= _BOUNDS[1] + 1e-6)).all(), "unbounded")
    cost = problem.cost(run).mean().item()
    require(
        cost < 1.05 * optimum,
        f"The mean cost is {cost:.3f}, which is {cost / optimum - 1:.1%} above MPC's {optimum:.3f}. "
        "Check that your scenarios cover the whole distribution. Then try scaled features, more updates, or a learning rate that falls.",
    )
