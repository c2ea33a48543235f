"""Plain tuples in place of named ones that nothing could tell from them.

CPython takes five times as long to make a named tuple, and three times as long to read one. Only the host, a method
and the likes of `str` see the class, so it is left out for each type whose values reach none of them.
"""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, children, walk
from ndscript.runtime.passes.effects import passes_items_on
from ndscript.typesys.relations import is_subtype
from ndscript.typesys.types import NONE, DictType, NamedTupleType, TupleType, Type

# These hand a value on under its own type, or take it apart.
_CARRIERS = (ir.Assign, ir.Unpack, ir.For, ir.Evaluate, ir.TupleItem, ir.Load, ir.Spread, ir.Conditional, ir.Collection)


def _parts_of(type_: Type, found: set[Type]) -> None:
    if type_ not in found:
        found.add(type_)
        for part in type_.elements if isinstance(type_, NamedTupleType) else type_.parts:
            _parts_of(part, found)


def _shown_by(node: Node) -> list[Node]:
    """The values that `node` may look at closely, hand to other code, or have got from there."""
    if type(node) is ir.OperatorCall and passes_items_on(node):
        return [node.arguments[1]] if isinstance(node.arguments[0].type, DictType) and node.arguments[1:] else []
    is_plain = (isinstance(node, ir.Cast) and not node.checked) or (type(node) is ir.IsInstance and node.tested is NONE)
    return [] if is_plain or isinstance(node, _CARRIERS) else [node, *children(node)]


def unname(function: ir.Function, body: ir.Body) -> None:
    """Changes the nodes of `body`, which must be the optimiser's own."""
    nodes = list(walk(body))
    made = [node for node in nodes if type(node) is ir.Collection and isinstance(node.type, NamedTupleType)]
    if not made or any(type(node) is ir.FunctionValue for node in nodes):
        return
    shown: set[Type] = set()
    for value in (*function.parameters, *(value for node in nodes for value in _shown_by(node))):
        _parts_of(getattr(value, "type", NONE), shown)
    for record in {node.type for node in made}:
        if isinstance(record, NamedTupleType) and not record.methods:
            if not any(is_subtype(record, type_) for type_ in shown):
                for node in made:
                    node.type = TupleType(record.elements) if node.type is record else node.type
