"""Writing out the rounds of a short loop one after another, so that each knows its own item."""

from __future__ import annotations

from collections.abc import Sequence

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import walk
from ndscript.runtime.limits.steps import is_range
from ndscript.typesys import types

_MOST_ROUNDS, _MOST_NODES = 8, 400
_CALL = 40  # Nodes, for a function that may be inlined.
_UNSUITED = (ir.For, ir.While, ir.Break, ir.Continue, ir.Try, ir.FunctionValue)


def _is_short(loop: ir.For, count: int) -> bool:
    nodes = list(walk(loop.body))
    size = sum(_CALL if isinstance(node, ir.Call | ir.MethodCall) else 1 for node in nodes)
    return count <= _MOST_ROUNDS and count * size <= _MOST_NODES and not any(isinstance(n, _UNSUITED) for n in nodes)


def _rounds(loop: ir.For, items: Sequence[ir.Expression]) -> ir.Body:
    rounds = (part for item in items for part in (ir.Assign(loop.span, loop.variable, item), *loop.body))
    return [*rounds, *loop.otherwise]


def over_display(loop: ir.For) -> ir.Body | None:
    """For `for item in [a, b]`. All the items are worked out first."""
    source = loop.source
    if type(source) is not ir.Collection or type(source.type) not in (types.ListType, types.TupleType):
        return None
    if any(type(item) is ir.Spread for item in source.items) or not _is_short(loop, len(source.items)):
        return None
    held = [ir.Assign(loop.span, ir.Variable(""), item) for item in source.items]
    return [*held, *_rounds(loop, [ir.Load(each.value.type, loop.span, each.variable) for each in held])]


def over_range(loop: ir.For, source: ir.Expression) -> ir.Body | None:
    """`source` is the loop's, with its constants folded."""
    ends = [getattr(end, "value", None) for end in getattr(source, "arguments", ())]
    if not is_range(source) or not all(type(end) is int for end in ends) or not ends[2]:
        return None
    counted = range(*ends)[: _MOST_ROUNDS + 1]  # type: ignore[arg-type]
    return (
        _rounds(loop, [ir.Constant(types.INT, loop.span, n) for n in counted])
        if _is_short(loop, len(counted))
        else None
    )
