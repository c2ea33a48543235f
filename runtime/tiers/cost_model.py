"""What can be told of a function's running time without running it."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import bound_by, children, walk
from ndscript.typesys.types import TENSOR

_NODE_SECONDS, _TENSOR_SECONDS = 8e-9, 200e-9  # No more than optimised bytecode takes.
_DEEPEST, _MOST_NODES = 16, 300
_ARITHMETIC = {"aten::add": operator.add, "aten::sub": operator.sub, "aten::mul": operator.mul}
Known = dict[ir.Variable, Any]


def repeats(function: ir.Function) -> bool:
    """Whether it may reach a loop, or call itself."""
    seen, waiting = {function}, [function]
    while waiting:
        caller = waiting.pop()
        for node in walk(caller.body):
            if isinstance(node, ir.For | ir.While | ir.MethodCall):
                return True
            if isinstance(node, ir.Call) and node.function in (caller, function):
                return True
            if isinstance(node, ir.Call) and node.function not in seen:
                seen.add(node.function)
                waiting.append(node.function)
    return False


def forecast(function: ir.Function, arguments: Sequence[Any]) -> float:
    """The seconds that a call is certain to spend in loops whose lengths follow from its arguments."""
    known = dict(zip([taken.variable for taken in function.parameters], arguments))
    return _seconds(function.body, known, 0, iter(range(_MOST_NODES)))


def _value(node: ir.Expression, known: Known, depth: int = 0) -> Any:
    if isinstance(node, ir.Constant | ir.Load):
        return node.value if isinstance(node, ir.Constant) else known.get(node.variable)
    if not isinstance(node, ir.OperatorCall) or depth > _DEEPEST:
        return None
    name, given = node.operator.schema.name, [_value(inner, known, depth + 1) for inner in node.arguments]
    if all(type(number) is int and abs(number) < 2**40 for number in given):
        if name == "ndscript::range":
            return range(*given) if given[2] else None
        return _ARITHMETIC[name](*given) if name in _ARITHMETIC else None
    if name == "aten::size" and type(given[0]) is np.ndarray and given[1:] in ([axis] for axis in range(given[0].ndim)):
        return given[0].shape[given[1]]
    return len(given[0]) if name == "aten::len" and isinstance(given[0], list | str) else None


def _seconds(nodes: Sequence[Any], known: Known, depth: int, budget: Iterator[int]) -> float:
    total = 0.0
    for node, _ in zip(nodes if depth < _DEEPEST else (), budget):
        total += _TENSOR_SECONDS if isinstance(node, ir.OperatorCall) and node.type is TENSOR else _NODE_SECONDS
        if isinstance(node, ir.For | ir.While | ir.If | ir.Try | ir.With):
            inside = list(walk([node]))
            source = _value(node.source, known) if isinstance(node, ir.For) else None
            for variable in (variable for inner in inside for variable in bound_by(inner)):
                known.pop(variable, None)
            if any(isinstance(inner, ir.Return | ir.Break | ir.Continue) for inner in inside):
                break
            if isinstance(node, ir.For) and isinstance(source, range | list | str):
                total += len(source) * _seconds(node.body, known, depth + 1, budget)
        elif isinstance(node, ir.Call) and not node.function.span.source.built_in:
            given = zip(node.function.parameters, node.arguments)
            total += _seconds(
                node.function.body, {taken.variable: _value(a, known) for taken, a in given}, depth + 4, budget
            )
        elif not isinstance(node, ir.Conditional | ir.Logical):
            total += _seconds(list(children(node)), known, depth + 1, budget)
            value = _value(node.value, known) if isinstance(node, ir.Assign) else None
            known.update(dict.fromkeys(bound_by(node), value))
    return total
