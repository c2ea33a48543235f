"""Marking where steps are taken: at each call, at each turn of a loop, and for each item drawn from an iterator.

Our own `torch` functions take none. To a script they are operators, however they are written.
"""

from copy import copy
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import rebuilt
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Role
from ndscript.typesys import types

# Without `guards` after them, the marks do nothing.
STEP = Operator("ndscript::step() -> ()", lambda context: None, needs_context=True)
DRAWN = Operator("ndscript::drawn(t(a!) items) -> t(a!)", lambda items, context: items, needs_context=True)


def is_step(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Evaluate) and getattr(statement.value, "operator", None) is STEP


def is_drawn(node: ir.Expression) -> bool:
    return isinstance(node, ir.OperatorCall) and node.operator is DRAWN


def with_steps(function: ir.Function) -> ir.Function:
    if function.span.source.built_in:
        return function
    result = copy(function)
    result.body = [_step(function), *map(_marked, function.body)]
    return result


def _step(place: ir.Function | ir.Statement) -> ir.Statement:
    return ir.Evaluate(place.span, ir.OperatorCall(types.NONE, place.span, STEP, []))


def _marked(node: Any) -> Any:
    if isinstance(node, ir.Constant | ir.Load):
        return node
    result = rebuilt(node, _marked)
    if isinstance(result, ir.For | ir.While):
        result.body = [_step(result), *result.body]
    elif isinstance(result, ir.FunctionValue) and result.function.nested:
        result.function = with_steps(result.function)
    elif isinstance(result, ir.Spread) or (isinstance(result, ir.Unpack) and result.starred is not None):
        result.value = _drawn(result.value)
    elif isinstance(result, ir.OperatorCall):
        for position in _consumed(result):
            result.arguments[position] = _drawn(result.arguments[position])
    return result


def _consumed(call: ir.OperatorCall) -> tuple[int, ...]:
    """The arguments that an operator goes through."""
    assert isinstance(call.operator, Operator)
    traits, arguments = call.operator.traits, call.arguments
    is_arithmetic = traits.role is Role.REVERSED or (traits.role is Role.SEARCH and arguments[0].type is types.INT)
    return () if is_arithmetic and is_range(arguments[-1]) else traits.consumes


def is_range(node: ir.Expression) -> bool:
    operator = node.operator if isinstance(node, ir.OperatorCall) else None
    return isinstance(operator, Operator) and operator.traits.role is Role.RANGE


def _drawn(items: ir.Expression) -> ir.Expression:
    members = items.type.members if isinstance(items.type, types.UnionType) else [items.type]
    if any(isinstance(member, types.IteratorType) for member in members):
        return ir.OperatorCall(items.type, items.span, DRAWN, [items])
    return items
