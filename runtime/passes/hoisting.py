"""Taking views and sizes out of the loops that do not change them.

Only what cannot fail is moved, so a loop that never runs loses nothing, and only what looks at no element, so no write
in the loop matters.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import bound_by, rebuilt, walk
from ndscript.runtime.emit.nodes import Direct
from ndscript.runtime.passes.blocks import with_blocks
from ndscript.runtime.passes.facts import known, noted


def _is_invariant(node: ir.Expression, changing: set[ir.Variable]) -> bool:
    def is_steady(argument: ir.Expression) -> bool:
        if type(argument) is ir.Load:  # Ahead of the test that rules it out, a refined variable may be None.
            return argument.variable not in changing and "refined" not in vars(argument)
        return isinstance(argument, ir.Constant)

    return type(node) is Direct and node.certain and node.invariant and all(map(is_steady, node.arguments))


def hoisted(function: ir.Function, body: ir.Body, shared: set[ir.Variable]) -> ir.Body:
    assignments = Counter(variable for node in walk(body) for variable in bound_by(node))
    assignments.update([*shared, *(parameter.variable for parameter in function.parameters)])

    def out_of(loop: ir.For | ir.While) -> ir.Body:
        changing = shared.union(*map(bound_by, walk([loop])))
        ahead: ir.Body = []

        def operand(node: Any) -> Any:
            if not _is_invariant(node, changing):
                return node
            ahead.append(ir.Assign(node.span, variable := ir.Variable(""), node))
            assignments[variable] = 1
            return noted(ir.Load(node.type, node.span, variable), known(node))

        kept: ir.Body = []
        for statement in loop.body:
            if type(statement) is not ir.Assign or type(statement.value) is not Direct:
                kept.append(statement)
            elif assignments[statement.variable] == 1 and _is_invariant(statement.value, changing):
                ahead.append(statement)
                changing.remove(statement.variable)
            else:
                kept.append(ir.Assign(statement.span, statement.variable, rebuilt(statement.value, operand)))
        loop.body = kept
        return [*ahead, loop]

    def block(statements: ir.Body) -> ir.Body:
        made = (with_blocks(statement, block) for statement in statements)
        return [part for each in made for part in (out_of(each) if isinstance(each, ir.For | ir.While) else [each])]

    return block(body)
