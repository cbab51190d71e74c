"""A problem's functions as CasADi graphs: for MPC, and for a quicker step in training."""

from collections.abc import Callable
from typing import Any

import casadi
import numpy as np
import torch
from casadi import SX
from numpy.typing import NDArray
from torch import Tensor

from . import maths
from ._calling import call
from .problem import Problem, Trajectory

Step = Callable[[Tensor, Tensor, Tensor], Tensor]

_MOST_STATES = 40  # Larger plants are matrix products, at which torch is quicker.
# One of torch's operations, with its gradient, takes as long as this many of CasADi's, which are on single numbers.
_SCALAR_OPERATIONS = 1500
_OWN_PRICE = 8  # Calling CasADi takes as long as this many of torch's operations.


def trace(function: Callable[..., Any], sizes: list[int], batch_axes: int) -> tuple[SX, SX]:
    """All arguments, as one vector of symbols, and the function's value on them."""
    symbols = [SX.sym("argument", size) for size in sizes]
    arrays = [np.empty((1,) * batch_axes + (size,), object).view(maths.Symbols) for size in sizes]
    for array, each in zip(arrays, symbols, strict=True):
        for index, element in enumerate(each.elements()):
            array[..., index].fill(element)
    return casadi.vertcat(*symbols), casadi.vertcat(SX(0, 1), *np.ravel(call(function, *arrays)))


class _EachRow:
    """A CasADi function of one vector, applied to each row of an array."""

    def __init__(self, inputs: SX, outputs: SX) -> None:
        self.function = casadi.Function("row", [inputs], [casadi.densify(outputs)], {"cse": True})
        self._width, self._buffers = outputs.numel(), dict[int, Any]()

    def __call__(self, rows: NDArray[np.float64]) -> Tensor:
        if len(rows) not in self._buffers:
            self._buffers[len(rows)] = self.function.map(len(rows)).buffer()
        (buffer, run), result = self._buffers[len(rows)], np.empty((len(rows), self._width))
        rows = np.ascontiguousarray(rows)
        buffer.set_arg(0, rows.data)
        buffer.set_res(0, result.data)
        run()
        return torch.from_numpy(result)


class _OneOperation(torch.autograd.Function):
    """The whole step as one operation for autograd."""

    @staticmethod
    def forward(context: Any, x: Tensor, u: Tensor, xi: Tensor, value: _EachRow, slope: _EachRow) -> Tensor:
        context.rows = np.concatenate([x.numpy(), u.numpy(), xi.numpy()], 1, dtype=float)
        context.slope, context.sizes = slope, [x.shape[1], u.shape[1]]
        return value(context.rows).to(x.dtype)

    @staticmethod
    def backward(context: Any, adjoint: Tensor) -> Any:
        slopes = context.slope(np.concatenate([context.rows, adjoint.numpy()], 1)).to(adjoint.dtype)
        slopes.nan_to_num_(0, 0, 0)  # At zero, CasADi gives a norm no slope, where torch gives it zero.
        return *slopes.split_with_sizes(context.sizes, 1), None, None, None


def quickest_step(problem: Problem, typical: Trajectory, batch: int) -> Step:
    """`problem.step`, or the same by CasADi where that is quicker. Only x and u get a gradient then.

    On a small plant torch's time goes into starting its many tiny operations, and not into their arithmetic.
    """
    if problem.device.type != "cpu" or problem.nx > _MOST_STATES:
        return problem.step
    try:
        with maths.sharp_corners():
            inputs, outputs = trace(problem.dynamics, [problem.nx, problem.nu, problem.nxi], 1)
        adjoint = SX.sym("adjoint", problem.nx)
        slopes = casadi.jtimes(outputs, inputs, adjoint, True)[: problem.nx + problem.nu]
        value, slope = _EachRow(inputs, outputs), _EachRow(casadi.vertcat(inputs, adjoint), slopes)
    except Exception:  # The model is written in torch, and may answer symbols with any error.
        return problem.step

    def step(x: Tensor, u: Tensor, xi: Tensor) -> Tensor:
        return _OneOperation.apply(x, u, xi, value, slope)

    x, u, xi = (part[:, 0].clone().requires_grad_() for part in typical)
    with torch.enable_grad():
        stated, traced = problem.step(x, u, xi), step(x, u, xi)
    is_quicker = batch * value.function.n_instructions() < _SCALAR_OPERATIONS * (
        operations(stated) - _OWN_PRICE
    )
    is_same = torch.allclose(stated, traced, rtol=1e-4, atol=1e-5 * x.abs().max().item())
    return step if is_quicker and is_same else problem.step


def operations(result: Tensor) -> int:
    """How many operations autograd has recorded for a result: a measure of work that is the same on every machine."""
    seen, waiting = set(), [result.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return len(seen)
