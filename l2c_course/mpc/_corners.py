"""Corners, such as those of abs, maximum, where and norms, at which Newton's method inside IPOPT never settles.

Each |d| becomes a new variable t with t ≥ d and t ≥ -d, and all is smooth. In a convex problem the cost itself
presses t down on |d|. Elsewhere a price on the gap t² - d² does, which the solver raises until it is closed.
This works on CasADi's graph of a function, so it finds a corner however the user wrote it.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import casadi
import numpy as np
from casadi import SX
from numpy.typing import NDArray

_CONDITIONS = (casadi.OP_LT, casadi.OP_LE)
_BETWEEN_TWO = (casadi.OP_FMAX, casadi.OP_FMIN, *_CONDITIONS)
_CORNERS = (casadi.OP_FABS, casadi.OP_SQRT, *_BETWEEN_TWO)


@dataclass
class Lifting:
    """The new variables, none negative; their exact values; rows that must not be positive; and the sum of the gaps."""

    variables: list[SX] = field(default_factory=list)
    exact: list[SX] = field(default_factory=list)
    rows: list[SX] = field(default_factory=list)
    gap: SX = field(default_factory=lambda: SX(0))

    def variable(self, exact: SX) -> SX:
        self.variables.append(SX.sym("t"))
        self.exact.append(exact)
        return self.variables[-1]

    def size_of(self, d: SX, exact: SX) -> SX:
        t = self.variable(casadi.fabs(exact))
        self.rows += [d - t, -d - t]
        self.gap += t**2 - d**2
        return t

    def root_of(self, a: SX, exact: SX) -> SX:
        t = self.variable(casadi.sqrt(exact))
        self.rows.append(a / t - t)  # This form of a ≤ t² is convex for a sum of squares.
        self.gap += t**2 - a
        return t


class _Switch(NamedTuple):
    """The condition of a `where`, the symbol that stands for it, and the usual distance from it."""

    symbol: SX
    condition: SX
    size: float


def corners_of(inputs: SX, outputs: SX) -> tuple[list[SX], list[SX]]:
    """The graph's operations in order, and those that are corners. Both are empty if there is none."""
    graph = casadi.Function("graph", [inputs], [outputs])
    if not any(graph.instruction_id(index) in _CORNERS for index in range(graph.n_instructions())):
        return [], []
    nodes = [node for node in casadi.vertsplit(graph.instructions_sx()) if node.n_dep()]
    return nodes, [node for node in nodes if _is_corner(node)]


def lifted(inputs: SX, outputs: SX, typical: NDArray[np.float64]) -> tuple[SX, Lifting]:
    """`outputs` without corners. Each new variable is scaled by its size at the `typical` inputs (count, size)."""
    (nodes, corners), lifting = corners_of(inputs, outputs), Lifting()
    if not corners:
        return outputs, lifting
    arguments = casadi.Function(
        "arguments", [inputs], [casadi.vertcat(*(_argument(each.op(), _operands(each)) for each in corners))]
    )
    typical_sizes = np.ma.filled(np.ma.masked_invalid(abs(arguments(typical.T).full())).mean(1), np.inf)
    sizes = {
        node.element_hash(): float(size) or 1.0 for node, size in zip(corners, typical_sizes, strict=True)
    }
    rebuilt: dict[int, SX] = {}
    switches: list[_Switch] = []

    def new(node: SX) -> SX:
        return rebuilt.get(node.element_hash(), node)

    for node in nodes:
        operands, size = [new(each) for each in _operands(node)], sizes.get(node.element_hash(), np.inf)
        if size == np.inf:  # It is smooth, or a clip at infinity.
            result = SX.unary(node.op(), *operands) if len(operands) == 1 else SX.binary(node.op(), *operands)
        elif node.op() in _CONDITIONS:
            result = SX.sym("holds")
            switches.append(_Switch(result, node, size))
        else:
            result = _lift(node, operands, size, lifting)
        rebuilt[node.element_hash()] = result
    outputs = casadi.vertcat(*map(new, casadi.vertsplit(casadi.densify(outputs))))
    return _lift_switches(inputs, outputs, switches, lifting) if switches else outputs, lifting


def _operands(node: SX) -> list[SX]:
    return [node.dep(index) for index in range(node.n_dep())]


def _is_corner(node: SX) -> bool:
    if node.op() in _CONDITIONS:
        return _is_affine(_argument(node.op(), _operands(node)))
    if node.op() != casadi.OP_SQRT:
        return node.op() in _CORNERS
    inner = node.dep(0)
    summands = _operands(inner) if inner.op() == casadi.OP_ADD else []
    is_rounded_off = any(each.is_constant() and float(each) > 0 for each in summands)
    return not (is_rounded_off or _is_affine(inner))  # The root of a tank's level is no norm.


def _is_affine(expression: SX) -> bool:
    return bool(casadi.is_linear(expression, casadi.vertcat(*casadi.symvar(expression))))


def _argument(operation: int, operands: list[SX]) -> SX:
    """The expression that is zero at the corner."""
    return operands[1] - operands[0] if operation in _BETWEEN_TWO else operands[0]


def _lift(corner: SX, operands: list[SX], size: float, lifting: Lifting) -> SX:
    operation = corner.op()
    d, exact = (_argument(operation, each) / size for each in (operands, _operands(corner)))
    if operation == casadi.OP_SQRT:
        return size**0.5 * lifting.root_of(d, exact)
    distance = size * lifting.size_of(d, exact)
    if operation == casadi.OP_FABS:
        return distance
    return (operands[0] + operands[1] + (distance if operation == casadi.OP_FMAX else -distance)) / 2


def _lift_switches(inputs: SX, outputs: SX, switches: list[_Switch], lifting: Lifting) -> SX:
    """Where the slope changes by `bend` at d = 0, the corner is that of bend × |d| / 2, so that term is lifted."""
    symbols = casadi.vertcat(*(each.symbol for each in switches))
    conditions = casadi.vertcat(*(each.condition for each in switches))
    result = casadi.substitute(outputs, symbols, conditions)
    for symbol, condition, size in switches:
        d = _argument(condition.op(), _operands(condition))
        across = casadi.gradient(d, inputs) / casadi.sumsqr(casadi.gradient(d, inputs))
        difference = casadi.substitute(outputs, symbol, SX(1)) - casadi.substitute(outputs, symbol, SX(0))
        bend = casadi.substitute(casadi.jtimes(difference, inputs, across), symbols, conditions)
        bend = casadi.substitute(bend, inputs, inputs - d * across)
        result += bend * (size * lifting.size_of(d / size, d / size) - casadi.fabs(d)) / 2
    return result
