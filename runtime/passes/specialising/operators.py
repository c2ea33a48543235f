"""The rule for operators: a result's value where that is cheap to work out, or else its dtype and shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndscript.runtime.core.values import CPU
from ndscript.runtime.dispatch.traits import Kind, Role
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.builder import UnsuitableError
from ndscript.runtime.mir.facts import (
    LITERALS,
    NOTHING,
    SHAPELY,
    Contents,
    Held,
    Keyed,
    Lent,
    Listed,
    Stream,
    as_tensor,
    contents_of,
    each_of,
    has_tensors,
)
from ndscript.runtime.mir.nodes import Apply, Constant, Value
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.specialising.data import parts_of
from ndscript.runtime.passes.specialising.walker import Walker, rule
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES, DtypeError
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import ANY_SHAPE, ANY_TENSOR, Fact, Items, Maybe, Run, TensorFact, run_in
from ndscript.typesys.symbolic import UNKNOWN

_SCALARS = (types.INT, types.FLOAT, types.BOOL, types.NUMBER)
_TUPLES = (types.TupleType, types.NamedTupleType)


@rule(Apply)
def _apply(walker: Walker, call: Apply) -> Sequence[Value]:
    operator = call.operator
    results = _by_role(walker, call) if operator.traits.role else None
    if results is None and operator.implemented and not effects.runs_code(call):
        if any(has_tensors(value.type) for value in (call.result, *call.operands)):
            is_primitive = operator.inline is not None and operator.traits.kind is not Kind.QUERY
            results = None if is_primitive else _of_tensors(walker, call)
        elif operator.traits.kind is Kind.SCALAR and type(value := _computed(walker, call)) in LITERALS:
            results = walker.known(call, value)
    results = walker.emit(call) if results is None else results
    if walker.out and walker.out[-1] is call:
        _note_writes(walker, call)
    return results


def _note_writes(walker: Walker, call: Apply) -> None:
    changes, role = effects.own_changes(call), call.operator.traits.role
    target = call.operands[0].fact if call.operands else UNKNOWN
    if not (role in (Role.STORE, Role.POP, Role.REORDER) and type(target) is Listed and changes == {target.type}):
        walker.invalidate(changes | {target.type} if changes and isinstance(target, Listed | Lent) else changes)
        return
    walker.changes.append({target})
    for site in target.sites:
        walker.heap.store(target.type, site, Contents(None, call.operands[-1].fact if role is Role.STORE else NOTHING))


def _new_list(walker: Walker, type_: types.Type, contents: Contents) -> Fact:
    walker.heap.store(type_, site := walker.frame.site, contents)
    return Listed(type_, frozenset([site]))


def _by_role(walker: Walker, call: Apply) -> Sequence[Value] | None:
    heap, type_, facts = walker.heap, call.result.type, [operand.fact for operand in call.operands]
    match role := call.operator.traits.role:
        case Role.RANGE:
            return walker.emit(call, Stream(role, ()))
        case Role.ENUMERATE | Role.ZIP:
            sources = call.operands[:1] if role is Role.ENUMERATE else parts_of(walker, call.operands[0])
            if sources is not None and not any(map(effects.may_resume, sources)):
                return walker.emit(call, Stream(role, tuple(source.fact for source in sources)))
        case Role.IS | Role.IS_NOT if facts[1] is None and facts[0] is not UNKNOWN and type(facts[0]) is not Maybe:
            return walker.known(call, (facts[0] is None) is (role is Role.IS))
        case Role.IS | Role.IS_NOT:
            return walker.emit(call)
        case Role.CONSTANT:
            answer = call.operator.call(*facts)
            return [Constant(type_, answer if type(answer) in LITERALS else UNKNOWN, answer)]
        case Role.ENTRY if type(facts[0]) is Keyed and type(facts[1]) is str and walker.assumptions:
            walker.assumptions.keys.add(facts[1])
            entry = heap.still_true(dict(facts[0].entries).get(facts[1]))
            return walker.emit(
                call, entry if type(entry) in SHAPELY and not heap.has_changed(facts[0].type) else UNKNOWN
            )
        case Role.ROWS if (tensor := as_tensor(facts[0])).rank:
            return walker.emit(
                call, _new_list(walker, type_, Contents(None, TensorFact(tensor.dtype, tensor.shape[1:])))
            )
        case Role.COPY if isinstance(type_, types.ListType):
            lists = (operand.fact for operand in call.operands if isinstance(operand.type, types.ListType))
            each = each_of(tuple(heap.contents(fact).each for fact in lists))
            return walker.emit(call, _new_list(walker, type_, Contents(None, each)))
        case Role.LENGTH:
            items = heap.contents(facts[0]).items
            return walker.known(call, UNKNOWN if items is None else len(items))
        case Role.ITEM | Role.POP:
            items, each = heap.contents(facts[0])
            if each is NOTHING:  # The list is empty, at least in the first round of a loop.
                return walker.fail(call)
            if role is Role.ITEM and items and type(facts[1]) is int and -len(items) <= facts[1] < len(items):
                return walker.known(call, items[facts[1]])
            return walker.emit(call, each if type(each) in SHAPELY else UNKNOWN)
    return None


def _whole_value(walker: Walker, fact: Fact) -> Any:
    """A value that is known whole, lists included, or else `UNKNOWN`."""
    if type(fact) not in (Listed, Lent, Items):
        return fact if type(fact) in LITERALS else UNKNOWN
    items = walker.heap.contents(fact).items
    if items is None or not all(type(item) in LITERALS for item in items):
        return UNKNOWN
    return items if type(fact) is Items else list(items)


def _computed(walker: Walker, call: Apply) -> Any:
    values = [_whole_value(walker, operand.fact) for operand in call.operands]
    if call.result.type not in _SCALARS or any(value is UNKNOWN for value in values):
        return UNKNOWN
    try:
        return call.operator.call(*values)
    except Exception:  # The run will raise it, if it gets there.
        return UNKNOWN


def _for_shapes(walker: Walker, fact: Fact) -> Fact:
    """The same fact, in the terms of the shape rules."""
    kind = type(fact)
    if kind in (Listed, Lent, Items):
        items, each = walker.heap.contents(fact)
        if items is not None:
            return Items(tuple(_for_shapes(walker, item) for item in items))
        each = _for_shapes(walker, each)
        return Items((Run("", each),)) if type(each) is TensorFact else UNKNOWN
    if kind is Held:
        return UNKNOWN if as_tensor(fact) is ANY_TENSOR else as_tensor(fact)
    return fact if kind in (*LITERALS, TensorFact) else UNKNOWN


def _from_shapes(walker: Walker, fact: Fact, type_: types.Type) -> Fact:
    if type(fact) is TensorFact and type_ is types.TENSOR:
        sizes = tuple(size if type(size) is int else UNKNOWN for size in fact.shape)
        return TensorFact(fact.dtype if fact.dtype in CODES else None, ANY_SHAPE if fact.rank is None else sizes)
    if type(fact) is Items and isinstance(type_, types.ListType):
        items = (item.each if type(item) is Run else item for item in fact.items)
        contents = contents_of(tuple(_from_shapes(walker, item, type_.element) for item in items))
        return _new_list(walker, type_, contents if run_in(fact.items) is None else Contents(None, contents.each))
    if type(fact) is Items and isinstance(type_, _TUPLES):
        return Items(tuple(_from_shapes(walker, *pair) for pair in zip(fact.items, type_.elements)))
    return fact if type(fact) in (int, bool) and type_ in (types.INT, types.BOOL) else UNKNOWN


def _of_tensors(walker: Walker, call: Apply) -> Sequence[Value]:
    operator, operands, type_ = call.operator, call.operands, call.result.type
    if operator.traits.gives_sealed:  # That must go the general way wherever it goes.
        if operator.home.startswith("quantized."):  # It does, as long as nothing is known of it.
            return walker.emit(call)
        raise UnsuitableError(f"it calls `{operator.name.partition('::')[2]}`")
    facts = [_for_shapes(walker, operand.fact) for operand in operands]
    if operator.traits.is_identity:
        given = [
            CPU if type(value) is Constant and value.value is CPU else fact for value, fact in zip(operands, facts)
        ]
        if operator.traits.is_identity({part.name: fact for part, fact in zip(operator.schema.parameters, given)}):
            return operands[:1]
    try:
        fact = _from_shapes(walker, operator.predict(facts, [operand.type for operand in operands]), type_)
    except (ShapeError, DtypeError):
        return walker.emit(call)
    if operator.traits.quantised and as_tensor(fact if type(fact) is TensorFact else operands[0].fact).dtype is None:
        fact = UNKNOWN  # It may be quantised.
    if type(fact) in LITERALS:
        is_answered = operator.traits.kind is Kind.QUERY and as_tensor(operands[0].fact).rank is not None
        return walker.known(call, fact if is_answered else UNKNOWN)
    if type_ is types.TENSOR or isinstance(type_, _TUPLES):
        _share_lists(walker, call)
    return walker.emit(call, fact)


def _share_lists(walker: Walker, call: nodes.Apply) -> None:
    """A list of known numbers that a kernel only reads need not be made at every call."""
    for place, (parameter, operand) in enumerate(zip(call.operator.schema.parameters, call.operands)):
        if isinstance(operand.type, types.ListType) and not parameter.alias:
            if (value := _whole_value(walker, operand.fact)) is not UNKNOWN and value is not None:
                call.operands[place] = Constant(operand.type, Items(tuple(value)), list(value))
