"""The rules for objects, tuples, lists, variables, subscripts and tests of a type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.facts import (
    LITERALS,
    NOTHING,
    SHAPELY,
    Contents,
    Held,
    Listed,
    Made,
    as_tensor,
    contents_of,
    general,
)
from ndscript.runtime.mir.nodes import Constant, Value
from ndscript.runtime.passes.specialising.heap import ANY_CONTENTS
from ndscript.runtime.passes.specialising.walker import Walker, narrowed, rule
from ndscript.typesys import types
from ndscript.typesys.relations import is_subtype
from ndscript.typesys.shapes import subscripts
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable
from ndscript.typesys.shapes.facts import ANY_SHAPE, Items, Maybe, TensorFact, run_in
from ndscript.typesys.symbolic import UNKNOWN

_EXACT = (types.TENSOR, types.INT, types.FLOAT, types.BOOL, types.STR, types.NONE)
_TUPLES = (types.TupleType, types.NamedTupleType)

rule(nodes.ValueCall, nodes.Closure, nodes.Dictionary, nodes.SetSubscript)(Walker.emit)
rule(nodes.Yield, nodes.Raise, nodes.Unreachable)(Walker.emit)


@rule(nodes.Read)
def _read(walker: Walker, read: nodes.Read) -> Sequence[Value]:
    read.variable = walker.frame.variable(read.variable)
    fact = walker.heap.places.get((read.variable, 0), UNKNOWN)
    return walker.emit(read, narrowed(general(fact), read.result.type) if type(fact) not in LITERALS else UNKNOWN)


@rule(nodes.Write)
def _write(walker: Walker, write: nodes.Write) -> Sequence[Value]:
    write.variable = walker.frame.variable(write.variable)
    walker.heap.places[write.variable, 0] = write.operands[0].fact
    return walker.emit(write)


def _is_instance(walker: Walker, value: Value, tested: types.Type) -> bool | None:
    fact = value.fact
    if type(fact) in LITERALS or type(fact) is Held:
        return walker.callees.classes.tester(tested)(fact.value if type(fact) is Held else fact)
    own = types.TENSOR if type(fact) is TensorFact else value.type
    if own in _EXACT and tested in _EXACT:
        return tested is own
    if fact is UNKNOWN or fact is NOTHING or type(fact) is Maybe:
        return None
    return False if tested is types.NONE else None


@rule(nodes.IsInstance)
def _instance_test(walker: Walker, test: nodes.IsInstance) -> Sequence[Value]:
    answer = _is_instance(walker, test.operands[0], test.tested)
    return walker.known(test, UNKNOWN if answer is None else answer)


@rule(nodes.Cast)
def _cast(walker: Walker, cast: nodes.Cast) -> Sequence[Value]:
    (value,), wanted = cast.operands, cast.result.type
    if cast.checked and _is_instance(walker, value, wanted) is not True:
        return walker.emit(cast, value.fact.value if type(value.fact) is Maybe else UNKNOWN)
    while type(earlier := walker.definitions.get(value)) is nodes.Cast and value.type is not wanted:
        if earlier.checked or not is_subtype(earlier.operands[0].type, wanted):
            break
        value = earlier.operands[0]
    is_wider = isinstance(wanted, types.UnionType | types.AnyType) and is_subtype(value.type, wanted)
    if value.type is wanted or (is_wider and value.type is not types.NEVER):
        return [value]
    if type(value) is Constant and value.fact is not None and value.fact is not NOTHING:
        return [Constant(wanted, value.fact, value.value)]
    cast.operands, cast.checked = [value], False
    is_impossible = type(value.fact) is TensorFact and not is_subtype(types.TENSOR, wanted)  # It is never reached.
    return walker.emit(cast, UNKNOWN if is_impossible else narrowed(value.fact, wanted))


@rule(nodes.New)
def _new(walker: Walker, new: nodes.New) -> Sequence[Value]:
    type_, site = new.result.type, walker.frame.site
    for base in type_.lineage if isinstance(type_, types.ClassType) else ():
        for name in base.attributes:
            walker.heap.store(name, site, Contents(None, NOTHING))
    return walker.emit(new, Made(type_, frozenset([site])))


@rule(nodes.GetAttribute)
def _get_attribute(walker: Walker, read: nodes.GetAttribute) -> Sequence[Value]:
    owner, heap = read.operands[0].fact, walker.heap
    if type(owner) is Made:  # It is read all the same, since it may not have been assigned.
        fact = heap.attribute(owner, read.name)
        return walker.emit(read, fact if type(fact) in SHAPELY else UNKNOWN)
    if type(owner) is not Held:
        return walker.emit(read)
    if (place := (read.name, id(owner.value))) in heap.places:
        return walker.known(read, heap.still_true(heap.places[place]))
    lineage = owner.type.lineage if isinstance(owner.type, types.ClassType) else []
    declared = next((base.attributes[read.name] for base in lineage if read.name in base.attributes), None)
    if walker.assumptions is None or declared is None or heap.has_changed(read.name):
        return walker.emit(read)
    return walker.known(read, heap.still_true(walker.assumptions.attribute(owner.value, read.name, declared)))


@rule(nodes.SetAttribute)
def _set_attribute(walker: Walker, write: nodes.SetAttribute) -> Sequence[Value]:
    stored, owner = (operand.fact for operand in write.operands)
    if type(owner) is not Made and type(stored) is Listed:  # The host can reach it now.
        for site in stored.sites:
            walker.heap.store(stored.type, site, ANY_CONTENTS)
    if type(owner) is Held:
        walker.heap.places[write.name, id(owner.value)] = stored
    elif type(owner) is Made:
        for site in owner.sites:
            walker.heap.store(write.name, site, Contents(None, general(stored)))
    else:
        walker.invalidate({write.name})
    return walker.emit(write)


@rule(nodes.Collection)
def _collection(walker: Walker, display: nodes.Collection) -> Sequence[Value]:
    type_, facts = display.result.type, tuple(operand.fact for operand in display.operands)
    if isinstance(type_, types.ListType):
        walker.heap.store(type_, site := walker.frame.site, ANY_CONTENTS if display.spread else contents_of(facts))
        return walker.emit(display, Listed(type_, frozenset([site])))
    return walker.emit(display, UNKNOWN if display.spread or isinstance(type_, types.SetType) else Items(facts))


def parts_of(walker: Walker, value: Value) -> list[Value] | None:
    """The items of a tuple that was put together in this function."""
    result = walker.definitions.get(value)
    while type(result) is nodes.Cast:
        result = walker.definitions.get(result.operands[0])
    is_tuple = type(result) is nodes.Collection and isinstance(result.result.type, _TUPLES) and not result.spread
    return result.operands if result and is_tuple else None


@rule(nodes.TupleItem)
def _tuple_item(walker: Walker, read: nodes.TupleItem) -> Sequence[Value]:
    fact = read.operands[0].fact
    if type(fact) is not Items or not -len(fact.items) <= read.index < len(fact.items):
        return walker.emit(read)
    if parts := parts_of(walker, read.operands[0]):
        return _cast(walker, nodes.Cast(read.span, [parts[read.index]], read.results))
    return walker.known(read, fact.items[read.index])


@rule(nodes.Unpack)
def _unpack(walker: Walker, unpack: nodes.Unpack) -> Sequence[Value]:
    (value,), count = unpack.operands, len(unpack.results)
    items, each = walker.heap.contents(value.fact)
    if unpack.starred is not None or items is None or len(items) != count:
        return walker.emit(unpack, *[each if unpack.starred is None and type(each) in SHAPELY else UNKNOWN] * count)
    return parts_of(walker, value) or list(map(walker.settled, walker.emit(unpack, *items)))


@rule(nodes.Subscript)
def _subscript(walker: Walker, read: nodes.Subscript) -> Sequence[Value]:
    def size(value: Value) -> Any:
        if value.type not in (types.INT, types.NONE):
            raise Unknowable
        return value.fact if value.type is types.INT else None

    def part(index: Value | slice) -> Any:
        if isinstance(index, slice):
            return slice(size(index.start), size(index.stop), size(index.step))
        if type(index) is Constant and index.value is ...:
            return ...
        is_index = index.type is types.TENSOR and as_tensor(index.fact).dtype in ("int64", "bool")
        return as_tensor(index.fact) if is_index else size(index)

    whole = as_tensor(read.operands[0].fact)
    try:
        shape = subscripts.subscripted(whole.shape, list(map(part, nodes.indices_of(read))))
    except (ShapeError, Unknowable):
        shape = ANY_SHAPE
    sizes = tuple(size if type(size) is int else UNKNOWN for size in shape)
    return walker.emit(read, TensorFact(whole.dtype, sizes if run_in(shape) is None else ANY_SHAPE))
