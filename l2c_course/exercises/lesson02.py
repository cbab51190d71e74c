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

_OF_GRADIENTS = {
    "cut": "The values are right, but their gradient is not. Remove any .detach() or .item(), and join tensors with torch.stack, not torch.tensor.",
    "overwritten": "The values are right, but backward() fails, since a tensor that it needs was written to. Collect the parts in a list, and join them with torch.stack.",
}


def _require_gradient(found: Tensor, right: Tensor, leaf: Tensor) -> None:
    require(found.requires_grad, "cut")
    try:
        (slope,) = torch.autograd.grad(found.sum(), leaf, materialize_grads=True)
    except RuntimeError as error:
        require("inplace" not in str(error), "overwritten")
        raise
    require(close(slope, torch.autograd.grad(right.sum(), leaf)[0], tolerance=1e-3), "cut")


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
        "reversed": "A run with a large jump gets less penalty than one that stands still. Check the sign of g.",
        "distant": "Two allowed jumps in a row get a penalty. Compare only neighbouring steps: `roll` also compares the last with the first.",
        "joint": "Two inputs that each obey the limit get a penalty when they move together. Do not add them up, or take a norm, before you subtract the limit.",
        "one-sided": "Jumps in one direction go free. The limit is on the absolute value.",
    },
)
def _rate_penalty(answer: Answer) -> None:
    def penalty(moves: np.ndarray, limit: float) -> float:
        """For one run, whose inputs move by these multiples of the limit."""
        inputs = 10 * limit * np.arange(3) + limit * np.vstack([np.zeros(3), moves]).cumsum(0)
        value = answer(torch.tensor(np.stack([inputs, 0 * inputs])).float().requires_grad_(), limit)
        require_shape(value, (2,))
        require(value.requires_grad, "The penalty has no gradient. Stay in torch.")
        return value[0].item()

    for rng, limit in zip(cases(), (0.2, 1.7, 0.05, 3.0), strict=True):
        still, once = np.zeros((5, 3)), np.eye(15).reshape(15, 5, 3)
        at_rest, with_a_leap = penalty(still, limit), penalty(5 * once[7], limit)
        require(at_rest <= 0 or at_rest <= with_a_leap, "reversed")
        require(at_rest >= 0, "inside")
        require(at_rest == 0, "axis")
        there_and_back = 0.9 * (once[3] - once[6])
        require(penalty(there_and_back, limit) == 0, "A run whose jumps stay below the limit gets a penalty.")
        require(penalty(0.9 * (once[3] + once[6]), limit) == 0, "distant")
        require(penalty(0.9 * rng.choice([-1, 1], (5, 3)), limit) == 0, "joint")
        up, down = ([penalty(sign * 1.2 * moves, limit) for moves in once] for sign in (1, -1))
        require(not (min(up) > 0 == max(down) or min(down) > 0 == max(up)), "one-sided")
        step, column = divmod(int(np.argmin(np.minimum(up, down))), 3)
        missed = f"Input {column} jumps by 1.2 times the limit after step {step}, and all else is still. That run gets no penalty."
        require(min(up + down) > 0, missed)
        require(
            up[7] < penalty(2 * once[7], limit) < with_a_leap,
            "The penalty must grow with the size of the jump.",
        )


@exercise(
    "02.3",
    "moving_closed_loop",
    hint="Start from the lesson's `closed_loop`. The number of steps is `xis.shape[1]`, and step k uses `xis[:, k]`.",
    mistakes={
        "no start": "One state is missing. N steps give N + 1 states, and the first is x0.",
        "frozen": "The first parameters are used at every step. Step k needs xis[:, k].",
        "added": "`dynamics` returns the next state, not its change. Do not add x to it.",
        **_OF_GRADIENTS,
    },
    retry=False,  # Converting the arrays would copy them, and hide an overwritten one.
)
def _moving_closed_loop(answer: Answer) -> None:
    for rng in cases():
        x0, xis = torch.tensor(rng.random((3, 2))).float(), torch.tensor(rng.random((3, 6, 1))).float()
        gain = torch.tensor(0.7, requires_grad=True)

        def policy(x: Tensor, xi: Tensor, k: int, gain: Tensor = gain) -> Tensor:
            return gain * (xi - x) + 0.1 * k

        def dynamics(x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
            return x.sin() + 0.5 * u - 0.2 * xi

        xi, frozen = xis[:, [*range(6), 5]], xis[:, [0] * 7]
        right = simulate(dynamics, policy, x0, xi).x
        mistakes = {
            "no start": right[:, 1:],
            "frozen": simulate(dynamics, policy, x0, frozen).x,
            "added": simulate(lambda x, u, xi: x + dynamics(x, u, xi), policy, x0, xi).x,
        }
        states = answer(policy, dynamics, x0, xis)
        expect(states, right, "the array of states", mistakes)
        _require_gradient(states[:, -1], right[:, -1], gain)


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
        "inner": "The final sum has the length 0.25, but the three trial states inside the step do not.",
        "outer": "The trial states inside the step are right, but the final sum must be multiplied by the length too.",
        "cut": _OF_GRADIENTS["cut"],
        "no current": "The ferry moves as if the river stood still. Add the current to the rate of p₁.",
    },
    without=_WITHOUT,
)
def _ferry_step(answer: Answer) -> None:
    for rng in cases():
        x, u = rng.uniform([-1, 0, 0], [1, 1, 3], (5, 3)), rng.uniform([0, -1], [0.8, 1], (5, 2))
        xi = rng.uniform(-0.3, 0.3, (5, 1))
        right, long = _ferry().dynamics(x, u, xi), maths.rk4(_ferry_rate, 1.0)(x, u, xi)
        mistakes = {
            "Euler": x + 0.25 * _ferry_rate(x, u, xi),
            "length": long,
            "inner": x + (long - x) / 4,
            "outer": x + (right - x) * 4,
            "no current": _ferry().dynamics(x, u, 0 * xi),
        }
        joined = torch.tensor(np.hstack([x, u, xi])).float().requires_grad_()
        found = answer(*joined.split([3, 2, 1], dim=1))
        expect(found, right, "the next state", mistakes, tolerance=2e-6)
        _require_gradient(found, _ferry().dynamics(*joined.split([3, 2, 1], dim=1)), joined)


@exercise(
    "02.9b",
    "ferry_cost",
    hint="Add up the cost inside the loop. At each step, charge for the input, take the step, and then charge for the new position. Keep one number for each scenario.",
    mistakes={
        "mean": "This is the mean over the batch. Return one cost for each scenario.",
        "no channel": "The penalty for leaving the channel is missing.",
        "one side": "Only the east side of the channel is penalised. The limit is on the absolute value of p₁.",
        "early": "The channel is charged before each step. The sum runs over the states after the steps, 1 to 12.",
        "cut": _OF_GRADIENTS["cut"],
    },
    without=_WITHOUT,
)
def _ferry_cost(answer: Answer) -> None:
    problem = _ferry()
    steps: list[int] = []
    for rng in cases():
        x0, xi = problem.sample(16, rng)
        gains = torch.tensor(rng.normal(0, 0.5, (4, 2))).float().requires_grad_()

        def policy(x: Tensor, xi: Tensor, k: int, gains: Tensor = gains) -> Tensor:
            steps.append(k)
            return torch.lerp(
                _BOUNDS[0], _BOUNDS[1], torch.sigmoid(torch.cat([x, xi], 1) @ gains + 0.1 * k - 0.5)
            )

        run = simulate(problem.step, policy, x0, problem.along(xi, 12))
        right, east, west = (
            problem.cost(run),
            *(5 * (side * run.x[..., 0] - 0.3).relu().sum(1) for side in (1, -1)),
        )
        steps.clear()
        found = answer(policy, x0, xi)
        require(
            steps == list(range(12)), f"The policy must be called with k = 0 to 11 in turn. It got {steps}."
        )
        expect(
            found,
            right,
            "the costs",
            {
                "mean": right.mean(),
                "no channel": right - east - west,
                "one side": right - west,
                "early": right - 5 * (run.x[:, -1, 0].abs() - 0.3).relu(),
            },
        )
        _require_gradient(found, right, gains)


@exercise(
    "02.9c",
    "ferry_policy",
    hint="There are five features: three states, the current and the step. `torch.full_like(xi, k)` makes a column of the step. Shift and scale each feature to about [−1, 1], and end with your `squash`.",
    mistakes={
        "unbounded": "With large weights, the inputs leave their bounds. The speed must lie in [0, 0.8], and the rate of turn in [−1, 1].",
        "batch": "The inputs for one scenario depend on chance or on the rest of the batch. Leave out dropout and batch norm: the latter would erase k, which is the same in every row.",
        "clipped": "The inputs are clipped, so they pass no gradient once they are at a bound. Squash them, as in exercise 02.1.",
        "no step": "The inputs do not depend on k. The crossing has a deadline, so the policy must know the step.",
        "no current": "The inputs do not depend on the current. The policy must know how far to steer upstream.",
    },
    without=(*_WITHOUT, "l2c_course.policy"),
    retry=False,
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
        require(close(policy(x, xi, 5)[:2], policy(x[:2], xi[:2], 5)), "batch")
        original, found = copy.deepcopy(policy), []
        for size in (*[0.02] * 4, *[3] * 12, *[0.3] * 3):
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
    require(not torch.isin(u[:4], _BOUNDS).any(), "clipped")
    shares = (u - _BOUNDS[0]) / (_BOUNDS[1] - _BOUNDS[0])
    require(
        not close(shares[..., 0], shares[..., 1]),
        "The two inputs always move together. Each needs a logit of its own.",
    )
    sees_step, sees_current, *sees_states = (u[:, 1:] != u[:, :1]).any((0, 2, 3))
    require(sees_step, "no step")
    require(sees_current, "no current")
    require(all(sees_states), "The inputs do not depend on all three states.")
    (slope,) = torch.autograd.grad(policy(x.requires_grad_(), xi, 0).sum(), x, materialize_grads=True)
    require(slope.any(), "No gradient passes from the inputs to the state. Remove any .detach().")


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
    retry=False,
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
