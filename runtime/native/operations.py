"""Translating the operations that have no blocks."""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.dispatch.declaration import BUILT_IN
from ndscript.runtime.mir import nodes
from ndscript.runtime.native.frames import Frame
from ndscript.runtime.native.items import (
    Deferred,
    Group,
    Item,
    Maybe,
    Reference,
    Tensor,
    assembled,
    converted,
    flattened,
    kind_of,
    own,
    release,
    retain,
    settled,
    unwrapped,
)
from ndscript.runtime.native.kinds import NUMBERS, AlwaysGivesUp, Unsupported
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import STATE, Value, increase, lifted
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.native.marshalling.callbacks import call_operator
from ndscript.runtime.native.rules import RULES, Call, Declined
from ndscript.runtime.native.rules import rule as operator_rule
from ndscript.runtime.native.tensors import indexing, writing
from ndscript.runtime.native.translator import OPERATIONS, Translator
from ndscript.runtime.native.values import dicts, lists, objects
from ndscript.typesys import types


def _is_instance_of(item: Item, tested: types.Type) -> Value:
    if isinstance(item, Maybe):
        present = item.present & _is_instance_of(item.value, tested)
        return present | (~item.present & _is_instance_of(None, tested))
    return lifted(any(_fits(item, member) for member in types.members_of(tested)))


def _fits(item: Item, tested: types.Type) -> bool:
    if item is None or tested is types.NONE or tested is types.ANY:
        return tested is types.ANY or (item is None and tested is types.NONE)
    if isinstance(item, Value):
        return tested is types.NUMBER or NUMBERS.get(tested) == item.type
    if isinstance(item, Tensor | Deferred) or tested is types.TENSOR or tested in NUMBERS:
        return isinstance(item, Tensor | Deferred) and tested is types.TENSOR
    own_type = item.store.type if isinstance(item, Reference) else item.type if isinstance(item, Group) else None
    if tested is (types.STR if isinstance(item, str) else own_type):
        return True
    if isinstance(own_type, types.ClassType) and isinstance(tested, types.ClassType):
        return tested in own_type.lineage
    raise Unsupported(f"it tests for `{types.describe(tested)}`")


def applied(call: Call) -> Item:
    for parameter, item in zip(call.operator.schema.parameters, call.arguments):
        if parameter.type is types.TENSOR and isinstance(item, Reference | str):
            raise Unsupported("one variable holds tensors and other things in turn")
    is_overridden = call.operator.name.startswith("aten::") and call.operator not in BUILT_IN.get(
        call.operator.name, ()
    )
    for applies, function in () if is_overridden else RULES.get(call.operator.name, {}).values():
        try:
            if applies(call) and not any(taken.is_output for taken in call.operator.schema.parameters):
                return function(call, *call.arguments)
        except Declined:
            continue
    if (functional := writing.functional_form(call)) is not None:
        return writing.store_result(functional.arguments[0], applied(functional))
    call.translator.knowledge.called_back.add(call.name)
    return writing.in_python(call) if writing.writes_its_first(call.operator) else call_operator(call)


@rule(OPERATIONS, nodes.Apply)
def _apply(translator: Translator, node: nodes.Apply, *given: Item) -> Item:
    declared = [operand.type for operand in node.operands]
    return applied(Call(translator, node.operator, list(given), declared, node.result.type, node))


@operator_rule("ndscript::step")
def _step(call: Call) -> None:
    increase(STATE, python.STEPS, -1)


@rule(OPERATIONS, nodes.Cast)
def _checked_cast(translator: Translator, node: nodes.Cast, item: Item) -> Item:
    require(_is_instance_of(item, node.result.type))
    return item


@rule(OPERATIONS, nodes.IsInstance)
def _is_instance(translator: Translator, node: nodes.IsInstance, item: Item) -> Item:
    if node.exactly:
        return lifted((item.store.type if isinstance(item, Reference) else node.operands[0].type) is node.tested)
    return _is_instance_of(item, node.tested)


@rule(OPERATIONS, nodes.Call)
def _call(translator: Translator, node: nodes.Call, *given: Item) -> Item:
    return translator.call(node, node.version or translator.version_of(node.callee), given)


@rule(OPERATIONS, nodes.MethodCall)
def _method_call(translator: Translator, node: nodes.MethodCall, *given: Item) -> Item:
    return translator.call_method(node, node.name, list(given), node.operands[0].type)


@rule(OPERATIONS, nodes.Closure)
def _closure(translator: Translator, node: nodes.Closure) -> Item:
    return objects.Closure(node.function, translator.frame.path if node.function.captures else ())


@rule(OPERATIONS, nodes.ValueCall)
def _value_call(translator: Translator, node: nodes.ValueCall, callee: Item, *given: Item) -> Item:
    # What a closure captures lives only as long as the call that made it.
    if not isinstance(callee, objects.Closure) or translator.path[: len(callee.home)] != callee.home:
        raise Unsupported("it calls a function that is known only as the code runs")
    if not callee.function.generator:
        return translator.call(node, translator.version_of(callee.function), given)
    if not translator.frame.analysis.is_drained(node.result):
        raise Unsupported("it uses a generator")
    store = translator.knowledge.store(types.ListType(node.result.type.parts[0]), translator.site(node))
    translator.call(node, translator.version_of(callee.function), given, yielded := own(lists.blank(store)))
    return yielded


@rule(OPERATIONS, nodes.Yield)
def _yield(translator: Translator, node: nodes.Yield, item: Item) -> None:
    assert translator.frame.yielded is not None
    lists.append(translator.knowledge, translator.frame.yielded, item)


def _owner_of(translator: Translator, variable: ir.Variable) -> Frame:
    """The innermost frame that has not merely captured it."""
    for frame in reversed(translator.frames):
        if variable in frame.analysis.own_variables:
            return frame
    raise Unsupported("a recursive function uses a variable of the one around it")


@rule(OPERATIONS, nodes.Read)
def _read(translator: Translator, node: nodes.Read) -> Item:
    owner = _owner_of(translator, node.variable)
    if (kind := translator.knowledge.variables.get((owner.path, node.variable))) is None:
        raise AlwaysGivesUp
    return assembled(kind, (cell.get() for cell in owner.slot(node.variable, kind)))


@rule(OPERATIONS, nodes.Write)
def _write(translator: Translator, node: nodes.Write, item: Item) -> None:
    knowledge, owner, item = translator.knowledge, _owner_of(translator, node.variable), settled(item)
    known = knowledge.variables.get(key := (owner.path, node.variable))
    if (kind := knowledge.join(known or kind_of(item), kind_of(item))) is None:
        raise Unsupported(f"the type, rank or dtype of `{node.variable.name}` depends on the path")
    if kind != known:
        knowledge.variables[key] = kind
        knowledge.lessons += 1
    cells, item = owner.slot(node.variable, kind), retain(converted(item, kind))
    release(assembled(kind, (cell.get() for cell in cells)))
    for cell, part in zip(cells, flattened(item)):
        cell.set(part)


@rule(OPERATIONS, nodes.New)
def _new(translator: Translator, node: nodes.New, *given: Item) -> Item:
    if issubclass(translator.linker.classes.of(node.result.type), BaseException):
        raise Unsupported("it keeps an exception")
    return own(objects.blank(translator.knowledge.store(node.result.type)))


@rule(OPERATIONS, nodes.GetAttribute)
def _get_attribute(translator: Translator, node: nodes.GetAttribute, owner: Item) -> Item:
    return objects.get_attribute(translator, unwrapped(owner), node.name)


@rule(OPERATIONS, nodes.SetAttribute)
def _set_attribute(translator: Translator, node: nodes.SetAttribute, value: Item, owner: Item) -> None:
    objects.set_attribute(translator, unwrapped(owner), node.name, settled(value))


@rule(OPERATIONS, nodes.TupleItem)
def _tuple_item(translator: Translator, node: nodes.TupleItem, owner: Item) -> Item:
    if not isinstance(owner := unwrapped(owner), Group):
        raise Unsupported("a list is used as a tuple")
    if not -len(owner.items) <= node.index < len(owner.items):
        raise AlwaysGivesUp
    return owner.items[node.index]


@rule(OPERATIONS, nodes.Unpack)
def _unpack(translator: Translator, node: nodes.Unpack, whole: Item) -> list[Item]:
    whole, count = unwrapped(whole), len(node.results)
    if node.starred is not None:
        raise Unsupported("it unpacks with `*`")
    if isinstance(whole, Reference) and isinstance(whole.store.type, types.ListType):
        require(whole.length.equals(count))
        return [whole.item(index) for index in range(count)]
    if not isinstance(whole, Group):
        raise Unsupported("it unpacks what is neither a tuple nor a list")
    if len(whole.items) != count:
        raise AlwaysGivesUp
    return whole.items


@rule(OPERATIONS, nodes.Collection)
def _collection(translator: Translator, node: nodes.Collection, *given: Item) -> Item:
    if node.spread:
        raise Unsupported("it uses `*` in a display")
    items, type_ = list(map(settled, given)), node.result.type
    if isinstance(type_, types.ListType):
        return translator.new_list(node, type_, items)
    if isinstance(type_, types.SetType):
        return _mapping(translator, node, *[part for item in items for part in (item, None)])
    return Group(items, translator.knowledge.tuple_type(type_))


@rule(OPERATIONS, nodes.Dictionary)
def _mapping(translator: Translator, node: nodes.Dictionary | nodes.Collection, *items: Item) -> Reference:
    mapping = own(lists.blank(translator.knowledge.store(node.result.type, translator.site(node))))
    for key, value in zip(items[::2], items[1::2]):
        dicts.put(translator.knowledge, mapping, key, value)
    return mapping


@rule(OPERATIONS, nodes.Subscript)
def _subscript(translator: Translator, node: nodes.Subscript, tensor: Item, *indices: Item) -> Item:
    return indexing.get_item(settled(tensor), indexing.grouped(node.slices, indices))


@rule(OPERATIONS, nodes.SetSubscript)
def _set_subscript(translator: Translator, node: nodes.SetSubscript, value: Item, tensor: Item, *indices: Item) -> None:
    indexing.set_item(settled(tensor), indexing.grouped(node.slices, indices), value)
