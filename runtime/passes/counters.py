"""Bounds that an int variable keeps throughout a function, so that arithmetic on it needs no test for overflow.

A variable that only moves by small steps is bounded by time: 2**52 steps would take years.
"""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, walk
from ndscript.runtime.emit import integers
from ndscript.runtime.emit.integers import ANY_INT, Bounds
from ndscript.runtime.passes.effects import key_of
from ndscript.typesys.types import INT

_LONGEST_STEP = 2**8
_FARTHEST = 2**52 * _LONGEST_STEP
_ROUNDS = 4  # Each lets bounds pass along one more assignment.


def _is_step(node: Node) -> bool:
    if type(node) is not ir.Assign or type(value := node.value) is not ir.OperatorCall:
        return False
    if key_of(value) not in ("aten::add.int", "aten::sub.int"):
        return False
    start, (low, high) = value.arguments[0], integers.bounds({}, value.arguments[1])
    return type(start) is ir.Load and start.variable is node.variable and max(-low, high) <= _LONGEST_STEP


def _given(known: integers.Known, node: Node) -> Bounds:
    if type(node) is ir.For:
        return integers.counted(known, node.source) or ANY_INT
    return integers.bounds(known, node.value) if type(node) is ir.Assign and node.value.type is INT else ANY_INT


def bounds_in(body: ir.Body, unknown: set[ir.Variable]) -> dict[ir.Variable, Bounds]:
    """`unknown` are assigned elsewhere too."""
    assignments: dict[ir.Variable, list[Node]] = {}
    for node in walk(body):
        for variable in bound_by(node):
            assignments.setdefault(variable, []).append(node)
    known: dict[ir.Variable, Bounds] = {}
    for _ in range(_ROUNDS):
        for variable, nodes in assignments.items():
            starts = [_given(known, node) for node in nodes if not _is_step(node)]
            if starts and variable not in unknown:
                (low, high), reach = integers.either(starts), _FARTHEST * (len(starts) < len(nodes))
                if integers.LOWEST <= low - reach <= high + reach <= integers.HIGHEST:
                    known[variable] = low - reach, high + reach
    return known
