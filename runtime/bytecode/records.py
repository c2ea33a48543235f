"""Plain tuples in place of named ones that nothing could tell from them.

CPython takes five times as long to make a named tuple, and three times as long to read one. Only the host, a method
and the likes of `str` see the class, so it is left out for each type whose values reach none of them.
"""

from __future__ import annotations

from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.nodes import Function, Operation, Value, walk
from ndscript.typesys.relations import is_subtype
from ndscript.typesys.types import NONE, NamedTupleType, Type

# These hand a value on under its own type, or take it apart.
_CARRIERS = (nodes.Unpack, nodes.TupleItem, nodes.Collection, nodes.Read, nodes.Write, nodes.If, nodes.While, nodes.For)
_JUMPS = (nodes.End, nodes.Break, nodes.Continue)


def _parts_of(type_: Type, found: set[Type]) -> None:
    if type_ not in found:
        found.add(type_)
        for part in type_.elements if isinstance(type_, NamedTupleType) else type_.parts:
            _parts_of(part, found)


def _shown_by(operation: Operation) -> list[Value]:
    """The values that it may look at closely, hand to other code, or have got from there."""
    if type(operation) is nodes.Apply and len(inspected := operation.operator.traits.inspects) < len(
        operation.operands
    ):
        return [operation.operands[place] for place in inspected]
    is_cast = type(operation) is nodes.Cast and not operation.checked
    is_plain = is_cast or (type(operation) is nodes.IsInstance and operation.tested is NONE)
    return [] if is_plain or isinstance(operation, (*_CARRIERS, *_JUMPS)) else [*operation.operands, *operation.results]


def anonymous_records(function: Function) -> set[Type]:
    operations = list(walk(function.body.operations))
    result = {each.result.type for each in operations if type(each) is nodes.Collection}
    records = [type_ for type_ in result if isinstance(type_, NamedTupleType) and not type_.methods]
    if not records or any(type(operation) is nodes.Closure for operation in operations):
        return set()
    shown: set[Type] = set()
    for value in (*function.body.parameters, *(value for operation in operations for value in _shown_by(operation))):
        _parts_of(value.type, shown)
    return {record for record in records if not any(is_subtype(record, type_) for type_ in shown)}
