"""Translating expressions."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.bytecode.emit.nodes import Known
from ndscript.runtime.core.values import Device
from ndscript.runtime.dispatch.declaration import BUILT_IN, Operator
from ndscript.runtime.native.arguments import simplified
from ndscript.runtime.native.items import (
    Deferred,
    Group,
    Item,
    Maybe,
    Reference,
    Tensor,
    own,
    scope,
    settled,
    unwrapped,
)
from ndscript.runtime.native.kinds import NUMBERS, Again, Hopeless, Unsupported
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import STATE, Value, increase, lifted
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.native.marshalling.callbacks import call_operator
from ndscript.runtime.native.rules import RULES, Call, Declined
from ndscript.runtime.native.rules import rule as operator_rule
from ndscript.runtime.native.statements import tested
from ndscript.runtime.native.tensors import indexing, writing
from ndscript.runtime.native.translator import EXPRESSIONS, Translator
from ndscript.runtime.native.values import dicts, lists, objects
from ndscript.typesys import types


def _literal(translator: Translator, value: Any, type_: types.Type) -> Item:
    if type(value) in (int, float, bool):
        return lifted(value)
    if value is None or value is ... or isinstance(value, str | enum.Enum | Device):
        return value
    if type(value) is tuple and not isinstance(type_, types.NamedTupleType):
        declared = getattr(type_, "elements", None) or [getattr(type_, "element", types.ANY)] * len(value)
        return Group([_literal(translator, *pair) for pair in zip(value, declared)], types.ANY)
    if not isinstance(value, list | dict | np.ndarray | tuple):
        raise Unsupported(f"it uses a constant `{types.describe(type_)}`")
    # One object for all calls, which the script may change: it is copied on entry, as an argument is.
    knowledge = translator.knowledge
    if id(value) not in knowledge.constants:
        knowledge.constants[id(value)] = value, translator.observer.kind(value, type_)
        knowledge.may_share = True
        knowledge.lessons += 1
        raise Again
    if id(value) not in translator.constants:
        raise Unsupported("a recursive function uses a constant list or tensor")
    return translator.constants[id(value)]


@rule(EXPRESSIONS, ir.Constant, Known)
def _constant(translator: Translator, node: ir.Constant) -> Item:
    value = node.value if type(node) is Known else translator.linker.classes.materialised(node.value)
    return _literal(translator, value, node.type)


def _narrowed(item: Item, type_: types.Type) -> Item:
    """An optional, where the checker has found out whether it is None."""
    if type_ is types.NONE:
        return None
    return item if type_ is types.ANY or types.NONE in types.members_of(type_) else unwrapped(item)


@rule(EXPRESSIONS, ir.Load)
def _load(translator: Translator, node: ir.Load) -> Item:
    return _narrowed(translator.variables.get(node.variable), node.type)


@rule(EXPRESSIONS, ir.Cast, ir.Reveal)
def _cast(translator: Translator, node: ir.Cast | ir.Reveal) -> Item:
    value = translator.expression(node.value)
    if isinstance(node, ir.Cast) and node.checked:
        require(_is_instance_of(value, node.type))
    return _narrowed(value, node.type)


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


@rule(EXPRESSIONS, ir.IsInstance)
def _is_instance(translator: Translator, node: ir.IsInstance) -> Item:
    return _is_instance_of(translator.expression(node.value), node.tested)


@rule(EXPRESSIONS, ir.Block)
def _block(translator: Translator, node: ir.Block) -> Item:
    translator.statements(node.body)
    if not translator.variables.is_reached:
        raise Hopeless
    return translator.expression(node.result)


@operator_rule("ndscript::step")
def _step(call: Call) -> None:
    increase(STATE, python.STEPS, -1)


@rule(EXPRESSIONS, ir.OperatorCall)
def _operator_call(translator: Translator, node: ir.OperatorCall) -> Item:
    operator = node.operator
    assert isinstance(operator, Operator)
    declared = [argument.type for argument in node.arguments]
    given = translator.knowledge.arguments.setdefault(node, [simplified(argument, node) for argument in node.arguments])
    call = Call(translator, operator, translator.operands(given), declared, node.type, node)
    return _narrowed(applied(call), node.type)


def applied(call: Call) -> Item:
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
    return writing.in_python(call) if writing.writes_its_first(call.operator) else call_operator(call)


@rule(EXPRESSIONS, ir.Call)
def _call(translator: Translator, node: ir.Call) -> Item:
    return _narrowed(translator.call(node, node.function, translator.operands(node.arguments)), node.type)


@rule(EXPRESSIONS, ir.MethodCall)
def _method_call(translator: Translator, node: ir.MethodCall) -> Item:
    return translator.call_method(node, node.name, translator.operands(node.arguments), node.arguments[0].type)


@rule(EXPRESSIONS, ir.FunctionValue)
def _function_value(translator: Translator, node: ir.FunctionValue) -> Item:
    return objects.Closure(node.function, translator.path if node.function.captures else ())


@rule(EXPRESSIONS, ir.ValueCall)
def _value_call(translator: Translator, node: ir.ValueCall) -> Item:
    callee, *arguments = translator.operands([node.callee, *node.arguments])
    # What a closure captures lives only as long as the call that made it.
    if not isinstance(callee, objects.Closure) or translator.path[: len(callee.home)] != callee.home:
        raise Unsupported("it calls a function that is known only as the code runs")
    return translator.call(node, callee.function, arguments)


@rule(EXPRESSIONS, ir.New)
def _new(translator: Translator, node: ir.New) -> Item:
    if issubclass(translator.linker.classes.of(node.type), BaseException):
        raise Unsupported("it keeps an exception")
    return own(objects.blank(translator.knowledge.store(node.type)))


@rule(EXPRESSIONS, ir.GetAttribute)
def _get_attribute(translator: Translator, node: ir.GetAttribute) -> Item:
    owner = unwrapped(translator.expression(node.owner))
    return _narrowed(objects.get_attribute(translator, owner, node.name), node.type)


@rule(EXPRESSIONS, ir.TupleItem)
def _tuple_item(translator: Translator, node: ir.TupleItem) -> Item:
    owner = unwrapped(translator.expression(node.owner))
    if not isinstance(owner, Group):
        raise Unsupported("a list is used as a tuple")
    if not -len(owner.items) <= node.index < len(owner.items):
        raise Hopeless
    return _narrowed(owner.items[node.index], node.type)


@rule(EXPRESSIONS, ir.Collection)
def _collection(translator: Translator, node: ir.Collection) -> Item:
    items = list(map(settled, translator.operands(node.items)))
    if isinstance(node.type, types.ListType):
        return translator.new_list(node, node.type, items)
    if isinstance(node.type, types.SetType):
        return _mapping(translator, node, [part for item in items for part in (item, None)])
    return Group(items, translator.knowledge.tuple_type(node.type))


def _mapping(translator: Translator, node: ir.Expression, items: list[Item]) -> Reference:
    made = own(lists.blank(translator.knowledge.store(node.type, translator.site(node))))
    for key, value in zip(items[::2], items[1::2]):
        dicts.put(translator.knowledge, made, key, value)
    return made


@rule(EXPRESSIONS, ir.Dictionary)
def _dictionary(translator: Translator, node: ir.Dictionary) -> Item:
    return _mapping(translator, node, translator.operands(node.items))


@rule(EXPRESSIONS, ir.Subscript)
def _subscript(translator: Translator, node: ir.Subscript) -> Item:
    (tensor,), items = indexing.evaluated(translator, [node.tensor], node.items)
    return indexing.get_item(settled(tensor), items)


def _either(translator: Translator, node: ir.Expression, test: ir.Expression, *sides: Callable[[], Item]) -> Item:
    variables, result, ends = translator.variables, translator.site(node), []
    rest = tested(translator, test)
    for side in sides:
        try:
            if variables.is_reached:
                with scope():
                    variables.set(result, side())
        except Hopeless:
            translator.abandon()
        ends += variables.leave()
        variables.meet(rest if side is sides[0] else ends)
    return variables.take(result)


@rule(EXPRESSIONS, ir.Conditional)
def _conditional(translator: Translator, node: ir.Conditional) -> Item:
    then, otherwise = node.then, node.otherwise
    return _either(
        translator, node, node.test, lambda: translator.expression(then), lambda: translator.expression(otherwise)
    )


@rule(EXPRESSIONS, ir.Logical)
def _logical(translator: Translator, node: ir.Logical, start: int = 0) -> Item:
    if start == len(node.operands) - 1:
        return translator.expression(node.operands[start])
    sides = [lambda: _logical(translator, node, start + 1), lambda: lifted(node.word == "or")]
    return _either(translator, node, node.operands[start], *sides[:: 1 if node.word == "and" else -1])
