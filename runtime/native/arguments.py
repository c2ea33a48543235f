"""Arguments of operators that are rewritten before they are translated, into forms that have machine code."""

from __future__ import annotations

from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import rebuilt
from ndscript.runtime.dispatch.table import Table
from ndscript.typesys import types

# These draw every item before they do anything that could be seen.
_DRAINING = ("ndscript::sum", "ndscript::min", "ndscript::max", "ndscript::sorted", "aten::list", "aten::join")


def simplified(argument: ir.Expression, call: ir.OperatorCall) -> ir.Expression:
    match argument:
        # A list that is an operator's default has the place of the call. Unlike the script's own, nothing changes it.
        case ir.Constant(value=list() as items) if argument.span == call.span and {*map(type, items)} == {int}:
            numbers: list[ir.Expression] = [ir.Constant(types.INT, call.span, item) for item in items]
            return ir.Collection(types.ListType(types.INT), call.span, numbers)
        case ir.ValueCall(callee=ir.FunctionValue(function=function)) if function.generator:
            others = (other for other in call.arguments if other is not argument)
            if call.operator.schema.name in _DRAINING and all(
                isinstance(other, ir.Constant | ir.Load) for other in others
            ):
                return _comprehension(argument, function)
    return argument


def _comprehension(generator: ir.ValueCall, function: ir.Function) -> ir.Expression:
    span, type_, (append,) = generator.span, types.ListType(generator.type.parts[0]), Table().overloads("aten::append")
    items = ir.Load(type_, span, ir.Variable(""))

    def appending(node: Any) -> Any:
        if isinstance(node, ir.Yield):
            return ir.Evaluate(node.span, ir.OperatorCall(type_, node.span, append, [items, node.value]))
        return rebuilt(node, appending)

    start = [ir.Assign(span, taken.variable, given) for taken, given in zip(function.parameters, generator.arguments)]
    empty = ir.Assign(span, items.variable, ir.Collection(type_, span, []))
    return ir.Block(type_, span, [*start, empty, *map(appending, function.body)], items)
