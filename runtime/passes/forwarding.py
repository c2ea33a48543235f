"""Putting a value that is used once, in the very next statement, where it is used.

Inlining leaves many such variables. Each costs a store and a load, and keeps a comparison from its jump.
"""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, rebuilt, walk
from ndscript.runtime.emit.nodes import Direct
from ndscript.runtime.passes.blocks import with_blocks
from ndscript.runtime.passes.effects import has_tensors, is_arithmetic

_LARGEST = 60  # Nodes, so that nothing comes to be nested deeply.


def _head(statement: ir.Statement) -> Node | None:
    """What a statement evaluates first, and only once."""
    if type(statement) is ir.If:
        return statement.arms[0].test
    if isinstance(statement, ir.While | ir.Try | ir.With):
        return None
    return statement.source if type(statement) is ir.For else statement


def _comes_first(node: Node, load: ir.Load, shared: set[ir.Variable]) -> bool | None:
    """Whether `load` is reached for certain, and before all that could fail or change. None if that is still open."""
    if type(node) is ir.Load:
        return True if node is load else False if node.variable in shared else None
    is_branching = isinstance(node, ir.Logical | ir.Conditional)
    for part in [*children(node)][: 1 if is_branching else None]:
        if (found := _comes_first(part, load, shared)) is not None:
            return found
    return None if isinstance(node, ir.Constant) or is_arithmetic(node) else False


def _replaced(node: Any, load: ir.Load, value: ir.Expression) -> Any:
    if node is load:
        return value
    if isinstance(node, ir.Load | ir.Constant):
        return node
    return rebuilt(node, lambda part: part if isinstance(part, ir.Statement) else _replaced(part, load, value))


def forwarded(function: ir.Function, body: ir.Body, shared: set[ir.Variable]) -> ir.Body:
    nodes = list(walk(body))
    mentions = Counter(node.variable for node in nodes if type(node) is ir.Load)
    mentions.update(variable for node in nodes for variable in bound_by(node))
    mentions.update([*shared, *(parameter.variable for parameter in function.parameters)])

    def sole_use(earlier: ir.Statement, head: Node) -> ir.Load | None:
        if type(earlier) is not ir.Assign or mentions[earlier.variable] != 2 or has_tensors(earlier.value.type):
            return None
        parts = list(islice(walk([head, earlier.value]), _LARGEST))
        if len(parts) == _LARGEST or any(type(part) in (Direct, ir.FunctionValue) for part in parts):
            return None
        use = next((part for part in parts if type(part) is ir.Load and part.variable is earlier.variable), None)
        return use if use and use.type is earlier.value.type and _comes_first(head, use, shared) else None

    def block(statements: ir.Body) -> ir.Body:
        made: ir.Body = []
        for original in statements:
            statement = with_blocks(original, block)
            while made and (head := _head(statement)) and (load := sole_use(made[-1], head)):
                statement = _replaced(statement, load, made.pop().value)  # type: ignore[attr-defined]
            made.append(statement)
        return made

    return block(body)
