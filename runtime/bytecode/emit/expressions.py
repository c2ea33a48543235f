"""Emitting expressions."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.bytecode.emit import attempts, idioms, integers, templates
from ndscript.runtime.bytecode.emit.namespace import readable
from ndscript.runtime.bytecode.emit.nodes import Steady
from ndscript.runtime.bytecode.emit.writer import EXPRESSIONS, LOAD, Writer
from ndscript.runtime.core import instances
from ndscript.runtime.core.values import TensorKeyed
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.typesys import types
from ndscript.typesys.relations import without
from ndscript.typesys.types import INT, NONE, TENSOR

_LITERALS = (int, float, bool, complex, str, type(None), type(Ellipsis))


@rule(EXPRESSIONS, ir.Constant)
def _constant(writer: Writer, node: ir.Constant) -> ast.expr:
    if type(node.value) in _LITERALS:
        return writer.constant(node.value)
    return writer.known(writer.linker.classes.materialised(node.value), "constant")


@rule(EXPRESSIONS, ir.Load)
def _load(writer: Writer, node: ir.Load) -> ast.expr:
    return writer.load(writer.name_of(node.variable))


@rule(EXPRESSIONS, ir.Cast, ir.Reveal, Steady)
def _cast(writer: Writer, node: ir.Cast | ir.Reveal) -> ast.expr:
    value = writer.expression(node.value)
    if not (isinstance(node, ir.Cast) and node.checked):
        return value
    value = writer.hold(value)
    failure = writer.call(
        writer.known(instances.refuse_cast, "refuse_cast"), writer.constant(types.describe(node.type))
    )
    test = _instance_test(writer, value, node.type)
    if node.type is without(node.value.type, NONE):
        test = ast.Compare(value, [ast.IsNot()], [writer.constant(None)], **writer.at)
    return ast.IfExp(test, value, failure, **writer.at)


@rule(EXPRESSIONS, ir.Block)
def _block(writer: Writer, node: ir.Block) -> ast.expr:
    writer.statements(node.body)
    return writer.expression(node.result)


def parameter_names(operator: Operator) -> tuple[str, ...]:
    return tuple(parameter.name for parameter in operator.schema.parameters)


@rule(EXPRESSIONS, ir.OperatorCall)
def _operator_call(writer: Writer, node: ir.OperatorCall) -> ast.expr:
    operator = node.operator
    assert isinstance(operator, Operator)
    if integers.handles(writer.bounds, node):
        return integers.emit(writer, node)
    if attempts.is_worth(writer, node, needs_variable=True):
        attempts.assign(writer, name := writer.temporary(), node)
        return writer.load(name)
    if writer.attempt == "untested" and (untested := attempts.untested(node)):
        return idioms.spelled(writer, untested, *map(idioms.as_float, node.arguments))
    if (idiom := idioms.IDIOMS.get(operator.name)) and (result := idiom(writer, node)):
        return result
    given = writer.operands(node.arguments)
    if operator.inline is not None:
        pasted: ast.expr = templates.paste(
            writer, templates.parsed(operator.inline, parameter_names(operator), False), given
        )
        return pasted
    if operator.needs_context:
        given.append(writer.known(writer.linker.context, "context"))
    return writer.call(writer.known(operator.call, operator.name.partition("::")[2]), *given)


@rule(EXPRESSIONS, ir.Call)
def _call(writer: Writer, node: ir.Call) -> ast.expr:
    return writer.call(writer.load(writer.linker.function_name(node.function)), *writer.operands(node.arguments))


@rule(EXPRESSIONS, ir.MethodCall)
def _method_call(writer: Writer, node: ir.MethodCall) -> ast.expr:
    receiver, *rest = writer.operands(node.arguments)
    return writer.call(writer.attribute(receiver, instances.method_key(node.name)), *rest)


@rule(EXPRESSIONS, ir.ValueCall)
def _value_call(writer: Writer, node: ir.ValueCall) -> ast.expr:
    return writer.call(*writer.operands([node.callee, *node.arguments]))


@rule(EXPRESSIONS, ir.FunctionValue)
def _function_value(writer: Writer, node: ir.FunctionValue) -> ast.expr:
    if not node.function.nested:
        return writer.load(writer.linker.function_name(node.function))
    name = writer.name_of(ir.Variable(readable(node.function.name)))
    writer.out.append(Writer(writer.linker, node.function, writer).definition(name))
    return writer.load(name)


@rule(EXPRESSIONS, ir.New)
def _new(writer: Writer, node: ir.New) -> ast.expr:
    python_class = writer.linker.classes.of(node.type)
    allocate = python_class.__new__ if issubclass(python_class, BaseException) else object.__new__
    if python_class.__module__ == "builtins":
        return writer.call(writer.known(python_class, python_class.__name__), *writer.operands(node.arguments))
    return writer.call(
        writer.known(allocate, "new"),
        writer.known(python_class, python_class.__name__),
        *writer.operands(node.arguments),
    )


@rule(EXPRESSIONS, ir.GetAttribute)
def _get_attribute(writer: Writer, node: ir.GetAttribute) -> ast.expr:
    return writer.attribute(writer.expression(node.owner), instances.attribute_key(node.name))


@rule(EXPRESSIONS, ir.TupleItem)
def _tuple_item(writer: Writer, node: ir.TupleItem) -> ast.expr:
    return ast.Subscript(writer.expression(node.owner), writer.constant(node.index), LOAD, **writer.at)


@rule(EXPRESSIONS, ir.Spread)
def _spread(writer: Writer, node: ir.Spread) -> ast.expr:
    return ast.Starred(writer.expression(node.value), LOAD, **writer.at)


@rule(EXPRESSIONS, ir.Collection)
def _collection(writer: Writer, node: ir.Collection) -> ast.expr:
    items = writer.operands(node.items)
    if isinstance(node.type, types.ListType):
        return ast.List(items, LOAD, **writer.at)
    if isinstance(node.type, types.SetType):
        return ast.Set(items, **writer.at) if items else writer.call(writer.known(set, "set"))
    plain = ast.Tuple(items, LOAD, **writer.at)
    if node.type not in writer.linker.program.classes:
        return plain
    result = writer.linker.classes.of(node.type)
    return writer.call(writer.known(tuple.__new__, "new_tuple"), writer.known(result, result.__name__), plain)


@rule(EXPRESSIONS, ir.Dictionary)
def _dictionary(writer: Writer, node: ir.Dictionary) -> ast.expr:
    items = writer.operands(node.items)
    if node.type.parts[0] is TENSOR:
        return writer.call(writer.known(TensorKeyed.of, "tensor_keyed"), *items)
    return ast.Dict(list(items[::2]), items[1::2], **writer.at)


def is_basic(items: list[ir.Expression]) -> bool:
    """Whether numpy means by these indices what torch means: ints, Nones, `...` and slices that step forwards."""

    def test(item: ir.Expression) -> bool:
        if isinstance(item, ir.Slice):
            return isinstance(item.step, ir.Constant) and (item.step.value is None or item.step.value > 0)
        return item.type in (INT, NONE) or _is_ellipsis(item)

    return all(map(test, items))


def _is_ellipsis(item: ir.Expression) -> bool:
    return isinstance(item, ir.Constant) and item.value is Ellipsis


def indexed(
    writer: Writer, leading: list[ir.Expression], items: list[ir.Expression], natively: bool
) -> tuple[list[ast.expr], ast.expr]:
    """Emits `leading`, and then `items` as a tuple for numpy itself or for `subscripts`."""
    flat = [
        part
        for item in items
        for part in ([item.start, item.stop, item.step] if isinstance(item, ir.Slice) else [item])
    ]
    result = writer.operands([*leading, *flat])
    parts, indices = iter(result[len(leading) :]), list[Any]()
    for item in items:
        if not isinstance(item, ir.Slice):
            indices.append(next(parts))
        elif natively:
            indices.append(ast.Slice(next(parts), next(parts), next(parts), **writer.at))
        else:
            indices.append(writer.call(writer.known(slice, "slice"), next(parts), next(parts), next(parts)))
    if natively and not any(map(_is_ellipsis, items)) and all(item.type is INT for item in items):
        indices.append(writer.constant(Ellipsis))  # So that one element is a view, and not a numpy scalar.
    return result[: len(leading)], indices[0] if natively and len(indices) == 1 else ast.Tuple(
        indices, LOAD, **writer.at
    )


@rule(EXPRESSIONS, ir.Subscript)
def _subscript(writer: Writer, node: ir.Subscript) -> ast.expr:
    natively = is_basic(node.items)
    (tensor,), index = indexed(writer, [node.tensor], node.items, natively)
    if natively:
        return ast.Subscript(tensor, index, LOAD, **writer.at)
    from ndscript.runtime.operators.subscripts import (
        get_item,  # It brings a dozen modules, which many scripts do without.
    )

    return writer.call(writer.known(get_item, "get_item"), tensor, index)


def test(writer: Writer, node: ir.Expression) -> ast.expr:
    """An expression whose truth alone matters."""
    if isinstance(node, ir.OperatorCall) and (node.operator.schema.name, node.operator.overload) == (
        "ndscript::truth",
        "",
    ):
        return writer.expression(node.arguments[0])
    return writer.expression(node)


@rule(EXPRESSIONS, ir.Conditional)
def _conditional(writer: Writer, node: ir.Conditional) -> ast.expr:
    condition = test(writer, node.test)
    sides: list[tuple[list[ast.stmt], ast.expr]] = []
    for side in (node.then, node.otherwise):
        with writer.into([]) as ahead:
            sides.append((ahead, writer.expression(side)))
    if not any(ahead for ahead, _ in sides):
        return ast.IfExp(condition, sides[0][1], sides[1][1], **writer.at)
    name = writer.temporary()
    for ahead, value in sides:
        with writer.into(ahead):
            writer.assign(name, value)
    writer.out.append(ast.If(condition, sides[0][0], sides[1][0], **writer.at))
    return writer.load(name)


@rule(EXPRESSIONS, ir.Logical)
def _logical(writer: Writer, node: ir.Logical) -> ast.expr:
    values = [writer.expression(node.operands[0])]

    def so_far() -> ast.expr:
        return (
            ast.BoolOp(ast.And() if node.word == "and" else ast.Or(), values, **writer.at) if values[1:] else values[0]
        )

    for operand in node.operands[1:]:
        with writer.into([]) as ahead:
            value = writer.expression(operand)
        if not ahead:
            values.append(value)
            continue
        writer.assign(name := writer.temporary(), so_far())
        with writer.into(ahead):
            writer.assign(name, value)
        undecided = writer.load(name) if node.word == "and" else ast.UnaryOp(ast.Not(), writer.load(name), **writer.at)
        writer.out.append(ast.If(undecided, ahead, [], **writer.at))
        values = [writer.load(name)]
    return so_far()


def _instance_test(writer: Writer, value: ast.expr, tested: types.Type) -> ast.expr:
    if tested is NONE:
        return ast.Compare(value, [ast.Is()], [writer.constant(None)], **writer.at)
    if tested is types.TENSOR:
        return writer.call(writer.known(isinstance, "isinstance"), value, writer.known(np.ndarray, "ndarray"))
    if exact := instances.EXACT_CLASSES.get(tested):
        kind = writer.call(writer.known(type, "type"), value)
        return ast.Compare(kind, [ast.Is()], [writer.known(exact, exact.__name__)], **writer.at)
    return writer.call(writer.known(writer.linker.classes.tester(tested), "is_instance"), value)


@rule(EXPRESSIONS, ir.IsInstance)
def _is_instance(writer: Writer, node: ir.IsInstance) -> ast.expr:
    return _instance_test(writer, writer.expression(node.value), node.tested)
