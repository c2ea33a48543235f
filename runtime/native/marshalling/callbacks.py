"""Operators that have no machine code are called in Python, provided that they have no effect to undo.

The call goes through a little function of bytecode, so that it has the same limits as any other.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.frontend.source import Span
from ndscript.runtime.dispatch.declaration import BUILT_IN, Operator
from ndscript.runtime.dispatch.traits import Aliasing
from ndscript.runtime.native import kinds
from ndscript.runtime.native.items import (
    Group,
    Item,
    Maybe,
    Reference,
    Tensor,
    either,
    kind_of,
    own,
    settled,
)
from ndscript.runtime.native.kinds import ELEMENTS, ITEM, NUMBERS, AlwaysGivesUp, Kind, Unsupported
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import INT, Value, load, store
from ndscript.runtime.native.machine.control import loop, require, when
from ndscript.runtime.native.marshalling.copying import given, taken
from ndscript.runtime.native.rules import Call
from ndscript.typesys import types
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import CONSTANTS, Fact, Items, Run, TensorFact
from ndscript.typesys.symbolic import UNKNOWN

if TYPE_CHECKING:
    from ndscript.runtime.native.translator import Translator

_TYPES = {machine: type_ for type_, machine in NUMBERS.items()}


def _fact(item: Item) -> Fact:
    match item:
        case Value():
            return UNKNOWN if item.known is None else item.known
        case Tensor():
            return TensorFact(item.dtype, (UNKNOWN,) * len(item.sizes))
        case Group():
            return Items(tuple(map(_fact, item.items)))
        case Reference() if isinstance(inner := item.store.contents.parts.get(ITEM), kinds.Array):
            return Items((Run("", TensorFact(inner.dtype, (UNKNOWN,) * inner.rank)),))
    return item if type(item) in CONSTANTS else UNKNOWN


def _array_kind(fact: Fact) -> Kind | None:
    if isinstance(fact, TensorFact) and fact.dtype in ELEMENTS and fact.rank is not None:
        return kinds.Array(fact.dtype, fact.rank)
    return None


def _result_kind(call: Call, fact: Fact, type_: types.Type) -> Kind | None:
    knowledge = call.translator.knowledge
    if type_ is types.TENSOR:
        return _array_kind(fact)
    if (declared := knowledge.declared(type_)) or not isinstance(fact, Items) or not fact.items:
        return declared
    facts = [item.each if isinstance(item, Run) else item for item in fact.items]
    if isinstance(type_, types.TupleType | types.NamedTupleType):
        items = [kind for pair in zip(facts, type_.elements) if (kind := _result_kind(call, *pair))]
        return kinds.Grouped(tuple(items), knowledge.tuple_type(type_)) if len(items) == len(type_.elements) else None
    found = set(map(_array_kind, facts))
    if not isinstance(type_, types.ListType) or len(found) != 1 or (only := found.pop()) is None:
        return None
    knowledge.admit(result := knowledge.store(type_, call.translator.site(call.node)), ITEM, only)
    return result


def _holds_containers(kind: Kind) -> bool:
    inner = [part for store in kinds.stores_in(kind) for part in store.contents.parts.values()]
    return any(found.type is not types.STR for part in inner for found in kinds.stores_in(part))


def can_be_called_back(operator: Operator) -> bool:
    traits = operator.traits
    is_built_in = operator in BUILT_IN.get(operator.name, ())  # A library's kernel may do anything.
    is_pure = not (traits.has_effects or traits.writes) and bool(operator.schema.returns)
    return is_built_in and is_pure and not traits.sees_layout


def call_operator(call: Call, kind: Kind | None = None, is_safe: bool = False) -> Item:
    """`is_safe` says that this call has no effect that cannot be undone, though the operator may have."""
    operator = call.operator
    arguments = list(map(settled, call.arguments))
    if not (is_safe or can_be_called_back(operator)):
        raise Unsupported(f"it calls `{call.name}`")
    found = list(map(kind_of, arguments))
    if any(map(_holds_containers, found)) and call.result not in (types.TENSOR, types.STR):
        raise Unsupported(f"it calls `{call.name}` on nested containers")
    kind = kind or (_array_kind(call.node.result.fact) if call.result is types.TENSOR else None)
    if kind is None:
        given_types = [_TYPES[item.type] if isinstance(item, Value) else t for item, t in zip(arguments, call.types)]
        try:
            kind = _result_kind(call, operator.predict(list(map(_fact, arguments)), given_types), call.result)
        except ShapeError:
            raise AlwaysGivesUp from None
    if kind is None:
        raise Unsupported(f"the rank, dtype or type that `{call.name}` gives is not known")
    if any(store.type is not types.STR and store.type in call.types for store in kinds.stores_in(kind)):
        raise Unsupported(f"it calls `{call.name}`, which may give the very list that it is given")
    is_new = operator.traits.aliasing is Aliasing.NONE

    def body(loads: list[ir.Expression]) -> ir.Expression:
        return ir.OperatorCall(call.result, call.node.span, operator, loads)

    key = id(call.node), operator
    result = call_back(call.translator, key, call.node.span, body, arguments, call.types, kind, is_new)
    return _in_sure_layout(result) if operator.traits.gives_rows else result


def _in_sure_layout(result: Item) -> Item:
    for tensor in _tensors_in([result]):
        store(load(INT, tensor.owner, blocks.FLAGS) & ~blocks.UNSURE, tensor.owner, blocks.FLAGS)
    return result


def call_back(
    translator: Translator,
    key: Hashable,
    span: Span,
    body: Callable[[list[ir.Expression]], ir.Expression],
    arguments: list[Item],
    declared: list[types.Type],
    kind: Kind,
    is_new: bool,
) -> Item:
    linker, callbacks = translator.linker, translator.knowledge.callbacks
    if key not in callbacks:
        parameters = [ir.Parameter(ir.Variable(""), type_, span) for type_ in declared]
        value = body([ir.Load(parameter.type, span, parameter.variable) for parameter in parameters])
        callbacks[key] = linker.compiled(
            ir.Function("callback", span, parameters, value.type, [ir.Return(span, value)])
        )
    for tensor in () if is_new else _tensors_in(arguments):
        require(~blocks.has_flag(tensor.owner, blocks.UNSURE))
    python.spend(200)
    python.hold_gil()
    boxed = [given(linker.classes, argument, for_now=True) for argument in arguments]
    python.forgive(result := python.called(python.known(callbacks[key]), boxed))
    with python.pinned():
        output = own(taken(linker.classes, result, kind, is_new=True))
    python.decref(result)
    python.watch_clock()
    if not is_new:
        _distrust(output)
    for tensor in _tensors_in([output]):
        for source in _tensors_in(arguments):
            inherited = blocks.UNSURE if is_new else blocks.FROZEN
            blocks.add_flag(tensor.owner, load(INT, source.owner, blocks.FLAGS) & inherited)
    return output


def _tensors_in(items: list[Item]) -> list[Tensor]:
    nested = [found for item in items if isinstance(item, Group) for found in _tensors_in(item.items)]
    return [item for item in items if isinstance(item, Tensor)] + nested


def _distrust(item: Any) -> None:
    """What may be a view of the host's tensors is saved before it is written to."""
    if isinstance(item, Tensor):
        blocks.add_flag(item.owner, blocks.BORROWED)
    elif isinstance(item, Maybe):
        with when(item.present):
            _distrust(item.value)
    elif isinstance(item, Group):
        for inner in item.items:
            _distrust(inner)
    elif isinstance(item, Reference) and kinds.holds_tensors(item.store.type):
        with loop(item.length) as index:
            _distrust(item.item(index))


def natively_if(call: Call, test: Value, native: Callable[[], Item]) -> Item:
    """Chooses between machine code and numpy as the code runs. Both must give a result of one kind and layout."""
    return either(test, native, lambda kind: _in_sure_layout(call_operator(call, kind)))
