"""Taking views, sizes and arithmetic out of the loops that do not change them.

Only what cannot fail is moved, so a loop that never runs loses nothing, and only what looks at no element, so no write
in the loop matters.
"""

from __future__ import annotations

from collections import Counter
from copy import copy
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, rebuilt, walk
from ndscript.runtime.emit.nodes import Direct
from ndscript.runtime.limits.steps import is_range
from ndscript.runtime.passes.blocks import with_blocks
from ndscript.runtime.passes.effects import is_arithmetic
from ndscript.runtime.passes.facts import known, noted
from ndscript.typesys.types import ANY, FLOAT, INT, TENSOR, TupleType


def _is_number(node: ir.Expression) -> bool:
    return node.type in (INT, FLOAT)


def _always_numbers(function: ir.Function, body: ir.Body) -> set[ir.Variable]:
    """The variables that hold one kind of number wherever they are, and not just where a test has shown it."""
    given = [(parameter.variable, parameter.type) for parameter in function.parameters]
    for node in walk(body):
        is_counting = type(node) is ir.For and is_range(node.source)
        type_ = node.value.type if type(node) is ir.Assign else INT if is_counting else ANY
        if type(node) is ir.Unpack and node.starred is None and isinstance(node.value.type, TupleType):
            given += zip(node.variables, node.value.type.elements)
        else:
            given += [(variable, type_) for variable in bound_by(node)]
    kinds = Counter(variable for variable, _ in set(given))
    return {variable for variable, type_ in given if kinds[variable] == 1 and type_ in (INT, FLOAT)}


def hoisted(function: ir.Function, body: ir.Body, shared: set[ir.Variable]) -> ir.Body:
    assignments = Counter(variable for node in walk(body) for variable in bound_by(node))
    assignments.update([*shared, *(parameter.variable for parameter in function.parameters)])
    numbers = _always_numbers(function, body)

    def is_invariant(node: Node, changing: set[ir.Variable]) -> bool:
        def is_steady(argument: ir.Expression) -> bool:
            if type(argument) is not ir.Load:
                return isinstance(argument, ir.Constant) or is_invariant(argument, changing)
            # Ahead of the test that rules it out, a refined variable may be None.
            is_sure = "refined" not in vars(argument) if argument.type is TENSOR else argument.variable in numbers
            return is_sure and argument.variable not in changing

        if type(node) is ir.OperatorCall:
            return _is_number(node) and is_arithmetic(node) and all(map(is_steady, node.arguments))
        return type(node) is Direct and node.certain and node.invariant and all(map(is_steady, node.arguments))

    def out_of(loop: ir.For | ir.While) -> ir.Body:
        changing = shared.union(*map(bound_by, walk([loop])))
        ahead: ir.Body = []

        def operand(node: Any) -> Any:
            if isinstance(node, ir.Load | ir.Constant | ir.Statement):
                return node
            if isinstance(node, ir.Arm):
                return ir.Arm(operand(node.test), node.body)
            if not is_invariant(node, changing):
                return rebuilt(node, operand)
            if type(node) is Direct and node.ahead:
                node = copy(node)
                node.code = node.ahead
            ahead.append(ir.Assign(node.span, variable := ir.Variable(""), node))
            assignments[variable] = 1
            numbers.update([variable] * _is_number(node))
            return noted(ir.Load(node.type, node.span, variable), known(node))

        kept: ir.Body = []
        for statement in loop.body:
            is_single = type(statement) is ir.Assign and assignments[statement.variable] == 1
            if is_single and type(statement) is ir.Assign and is_invariant(statement.value, changing):
                ahead.append(statement)
                changing.remove(statement.variable)
            else:
                kept.append(rebuilt(statement, operand))
        loop.body = kept
        if isinstance(loop, ir.While):
            loop.test = operand(loop.test)
        return [*ahead, loop]

    def block(statements: ir.Body) -> ir.Body:
        made = (with_blocks(statement, block) for statement in statements)
        return [part for each in made for part in (out_of(each) if isinstance(each, ir.For | ir.While) else [each])]

    return block(body)
