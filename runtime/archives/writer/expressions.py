"""Writing expressions, but for the calls of operators."""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.archives.writer import iteration
from ndscript.runtime.archives.writer.body import EXPRESSIONS, Body, Value
from ndscript.runtime.archives.writer.script import refuse, visible
from ndscript.runtime.tiers.cost_model import Survey
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, without
from ndscript.typesys.types import ANY, BOOL, NONE, ListType, Type

_BARE: dict[Type, str] = {ListType(ANY): "list", types.VariadicTupleType(ANY): "tuple"}


@rule(EXPRESSIONS, ir.Constant)
def _constant(body: Body, node: ir.Constant) -> Value:
    if type(node.value) is float and repr(node.value) == "-0.0":  # torch merges equal constants, and 0.0 equals it.
        return body.fitted(Value(f"torch.neg({body.script.hidden('0.0', types.FLOAT)})", types.FLOAT), node.type)
    return Value(body.script.exact(node.value, node.type, body.span), node.type)


@rule(EXPRESSIONS, ir.Load)
def _load(body: Body, node: ir.Load) -> Value:
    if node.variable in body.sources:
        refuse("an iterator as a value", body.span)
    return body.fitted(body.variable(node.variable), node.type)


@rule(EXPRESSIONS, ir.Cast, ir.Reveal)
def _cast(body: Body, node: ir.Cast | ir.Reveal) -> Value:
    if not (isinstance(node, ir.Cast) and node.checked):
        return body.fitted(body.expression(node.value), node.type)
    value = body.atom(node.value)
    is_unwrapping = node.type is without(value.type, NONE)
    test = body.apply("__isnot__", BOOL, value, "None") if is_unwrapping else is_instance(body, value, node.type)
    body.require(test, f"this value is not `{types.describe(node.type)}`, as the script took it to be", "TypeError")
    return body.fitted(value, node.type)


def is_instance(body: Body, value: Value, tested: Type) -> Value:
    if tested is NONE:
        return body.apply("__is__", BOOL, value, "None")
    visible(value.type, body.span)
    if types.DictType(ANY, ANY) in types.members_of(tested):
        refuse("a test for any `dict`", body.span)
    if any(map(body.script.is_mixed, types.members_of(value.type))):
        refuse("a test of the class of an enum whose members are also numbers or strings", body.span)
    tuples = {
        part for side in (value.type, tested) for part in types.members_of(side) if isinstance(part, FIXED_TUPLES)
    }
    if len(tuples) > 1 and any(isinstance(part, types.NamedTupleType) for part in types.members_of(tested)):
        refuse("a test that tells a named tuple from another tuple", body.span)
    options = [
        _BARE.get(member) or body.script.spelled(visible(member, body.span), body.span)
        for member in types.members_of(tested)
    ]
    return body.copy(Value(f"isinstance({value.text}, ({', '.join(options)},))", BOOL))


@rule(EXPRESSIONS, ir.IsInstance)
def _is_instance(body: Body, node: ir.IsInstance) -> Value:
    return is_instance(body, body.atom(node.value), node.tested)


@rule(EXPRESSIONS, ir.Block)
def _block(body: Body, node: ir.Block) -> Value:
    body.statements(node.body)
    return body.fitted(body.expression(node.result), node.type)


def _arguments(body: Body, nodes: list[ir.Expression], wanted: list[Type]) -> list[str]:
    return [body.fitted(value, type_).text for value, type_ in zip(body.operands(nodes), wanted)]


@rule(EXPRESSIONS, ir.Call)
def _call(body: Body, node: ir.Call) -> Value:
    if node.function.is_autograd and any(Survey(function).records for function in body.script.program.functions):
        refuse(f"the autograd function `{node.function.name}` in a model that takes gradients", body.span)
    wanted = [parameter.type for parameter in node.function.parameters]
    return Value(body.script.call(node.function, _arguments(body, node.arguments, wanted)), node.type)


@rule(EXPRESSIONS, ir.MethodCall)
def _method_call(body: Body, node: ir.MethodCall) -> Value:
    owner = node.arguments[0].type
    body.script.spelled(owner, body.span)
    if not isinstance(owner, types.InterfaceType):
        function = body.script.program.classes[owner].methods[node.name]
        return _call(body, ir.Call(node.type, node.span, function, node.arguments))
    receiver, *rest = _arguments(body, node.arguments, [owner, *owner.methods[node.name].parameters])
    return Value(f"({receiver}).{body.script.method_name(owner, node.name)}({', '.join(rest)})", node.type)


@rule(EXPRESSIONS, ir.New)
def _new(body: Body, node: ir.New) -> Value:
    if node.type not in body.script.program.classes:
        refuse("an exception as a value", body.span)
    name = body.script.spelled(node.type, body.span)
    return Value(f"{name}.__new__({name})", node.type)


@rule(EXPRESSIONS, ir.GetAttribute)
def _get_attribute(body: Body, node: ir.GetAttribute) -> Value:
    owner = body.atom(node.owner)
    assert isinstance(owner.type, types.ClassType)
    text = body.script.attribute(f"({owner.text})", owner.type, node.name, body.span)
    return body.fitted(Value(text, owner.type.attributes[node.name]), node.type)


@rule(EXPRESSIONS, ir.TupleItem)
def _tuple_item(body: Body, node: ir.TupleItem) -> Value:
    return body.fitted(iteration.tuple_items(body.atom(node.owner))[node.index], node.type)


@rule(EXPRESSIONS, ir.Collection)
def _collection(body: Body, node: ir.Collection) -> Value:
    type_, script = node.type, body.script
    script.spelled(type_, body.span)
    if isinstance(type_, FIXED_TUPLES):
        return Value(script.tuple_of(_arguments(body, node.items, list(type_.elements)), type_, body.span), type_)
    assert isinstance(type_, ListType | types.VariadicTupleType)
    if not any(isinstance(item, ir.Spread) for item in node.items):
        return iteration.list_of(body, body.operands(node.items), type_.element)._replace(type=type_)
    items = body.copy(iteration.list_of(body, [], type_.element))
    for item in node.items:
        if isinstance(item, ir.Spread):
            iteration.extend(body, items, iteration.opened(body, item.value))
        else:
            iteration.append(body, items, body.atom(item))
    return items._replace(type=type_)


@rule(EXPRESSIONS, ir.Dictionary)
def _dictionary(body: Body, node: ir.Dictionary) -> Value:
    items = _arguments(body, node.items, list(node.type.parts) * len(node.items))
    pairs = ", ".join(f"{key}: {value}" for key, value in zip(items[::2], items[1::2]))
    return Value(f"annotate({body.script.spelled(node.type, body.span)}, {{{pairs}}})", node.type)


@rule(EXPRESSIONS, ir.Conditional)
def _conditional(body: Body, node: ir.Conditional) -> Value:
    test, chosen = body.atom(node.test), body.local(node.type)
    for header, side in ((f"if {test.text}", node.then), ("else", node.otherwise)):
        with body.block(header):
            body.assign(chosen, body.expression(side))
    return chosen


@rule(EXPRESSIONS, ir.Logical)
def _logical(body: Body, node: ir.Logical) -> Value:
    outcome = body.copy(body.expression(node.operands[0]))
    for operand in node.operands[1:]:
        with body.block(f"if {outcome.text if node.word == 'and' else body.negation(outcome).text}"):
            body.assign(outcome, body.expression(operand))
    return outcome
