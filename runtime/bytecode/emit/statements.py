"""Emitting statements."""

from __future__ import annotations

import ast
import sys

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.frontend.ir_walk import bound_by, walk
from ndscript.runtime.bytecode.emit import attempts, cleanups, direct, expressions, idioms, integers, templates
from ndscript.runtime.bytecode.emit.nodes import Direct
from ndscript.runtime.bytecode.emit.writer import STATEMENTS, STORE, Writer
from ndscript.runtime.core import instances
from ndscript.runtime.dispatch.primitives import Primitive
from ndscript.runtime.errors import EXHAUSTION, raise_if_fatal
from ndscript.typesys.types import TupleType

MAX_CHAIN = 30  # Python nests each `elif` in the one before, and gives up at some depth.


@rule(STATEMENTS, ir.Evaluate)
def _evaluate(writer: Writer, node: ir.Evaluate) -> None:
    call = node.value
    if isinstance(call, ir.OperatorCall) and isinstance(operator := call.operator, Primitive) and operator.effect:
        template = templates.parsed(operator.effect, expressions.parameter_names(operator), True)
        statement = templates.paste(writer, template, writer.operands(call.arguments))
        writer.out.append(statement)
    elif isinstance(call, Direct):
        direct.emit(writer, call, "")
    elif not isinstance(value := writer.expression(call), ast.Name | ast.Constant):
        writer.out.append(ast.Expr(value, **writer.at))


@rule(STATEMENTS, ir.Assign)
def _assign(writer: Writer, node: ir.Assign) -> None:
    name, value = writer.name_of(node.variable), node.value
    if isinstance(value, Direct):
        writer.move_to(value.span)
        direct.emit(writer, value, name)
    elif isinstance(value, ir.OperatorCall) and integers.handles(writer.bounds, value):
        writer.move_to(value.span)
        integers.assign(writer, name, value)
    elif attempts.is_worth(writer, value, needs_variable=False):
        attempts.assign(writer, name, value)
    else:
        writer.assign(name, writer.expression(value))


@rule(STATEMENTS, ir.Unpack)
def _unpack(writer: Writer, node: ir.Unpack) -> None:
    if tensors := idioms.measured_by(node.value):
        value: ast.expr = writer.attribute(writer.expression(*tensors), "shape")
    else:
        value = writer.expression(node.value)
    targets: list[ast.expr] = [writer.store(writer.name_of(variable)) for variable in node.variables]
    if node.starred is not None:
        targets[node.starred] = ast.Starred(targets[node.starred], STORE, **writer.at)
    writer.out.append(ast.Assign([ast.Tuple(targets, STORE, **writer.at)], value, **writer.at))


@rule(STATEMENTS, ir.SetAttribute)
def _set_attribute(writer: Writer, node: ir.SetAttribute) -> None:
    value, owner = writer.operands([node.value, node.owner])
    writer.out.append(
        ast.Assign([ast.Attribute(owner, instances.attribute_key(node.name), STORE, **writer.at)], value, **writer.at)
    )


@rule(STATEMENTS, ir.SetSubscript)
def _set_subscript(writer: Writer, node: ir.SetSubscript) -> None:
    from ndscript.runtime.operators.subscripts import set_item

    value = writer.expression(node.value)
    if not isinstance(value, ast.Constant):
        writer.assign(name := writer.temporary(), value)
        value = writer.load(name)
    (tensor,), index = expressions.indexed(writer, [node.tensor], node.items, natively=False)
    writer.out.append(ast.Expr(writer.call(writer.known(set_item, "set_item"), tensor, index, value), **writer.at))


@rule(STATEMENTS, ir.If)
def _if(writer: Writer, node: ir.If) -> None:
    """A long chain is cut into pieces, each of which sets a flag if none of its arms was taken."""
    pieces = [node.arms[start : start + MAX_CHAIN] for start in range(0, len(node.arms), MAX_CHAIN)]
    outer, flag = writer.out, writer.temporary() if pieces[1:] else ""
    for piece in pieces:
        if piece is not pieces[0]:
            outer.append(guard := ast.If(writer.load(flag), [], [], **writer.at))
            writer.out = guard.body
        if flag:
            writer.assign(flag, writer.constant(False))
        for arm in piece:
            result = ast.If(expressions.test(writer, arm.test), writer.block(arm.body), [], **writer.at)
            writer.out.append(result)
            writer.out = result.orelse
        if piece is pieces[-1]:
            writer.statements(node.otherwise)
        else:
            writer.assign(flag, writer.constant(True))
    writer.out = outer


@rule(STATEMENTS, ir.While)
def _while(writer: Writer, node: ir.While) -> None:
    """CPython 3.11 tunes a function after eight calls or rounds of a loop, but counts only an endless `while`."""
    with writer.into([]) as ahead:
        test = expressions.test(writer, node.test)
    if not ahead and (sys.version_info >= (3, 12) or writer.counts_rounds):
        writer.out.append(
            ast.While(test, writer.block(node.body), writer.block(node.otherwise, required=False), **writer.at)
        )
        return
    going = writer.temporary()
    with writer.into(ahead):
        if node.otherwise:
            writer.assign(going, test)
            test = writer.load(going)
        ahead.append(ast.If(ast.UnaryOp(ast.Not(), test, **writer.at), [ast.Break(**writer.at)], [], **writer.at))
        counted, writer.counts_rounds = writer.counts_rounds, True
        writer.statements(node.body)
        writer.counts_rounds = counted
    writer.out.append(ast.While(writer.constant(True), ahead, [], **writer.at))
    if node.otherwise:
        writer.out.append(
            ast.If(ast.UnaryOp(ast.Not(), test, **writer.at), writer.block(node.otherwise), [], **writer.at)
        )


def _counted(writer: Writer, node: ir.For) -> integers.Bounds | None:
    """The bounds of a loop's variable, if it counts through a range and nothing else assigns it."""
    if (known := integers.counted(writer.bounds, node.source)) is None:
        return None
    inside = list(walk(node.body))
    if any(node.variable in bound_by(inner) for inner in inside) or writer.name_of(node.variable) in writer.shared:
        return None
    if any(isinstance(inner, ir.FunctionValue) for inner in inside):
        return None
    return known


def _unpacking(node: ir.For) -> ir.Unpack | None:
    """The first statement of the body, if it is all that reads the loop's temporary."""
    first = node.body[0] if node.body and not node.variable.name else None
    if type(first) is not ir.Unpack or first.starred is not None or not isinstance(first.value.type, TupleType):
        return None
    loads = [inner for inner in walk(node.body) if type(inner) is ir.Load and inner.variable is node.variable]
    return first if loads == [first.value] else None


@rule(STATEMENTS, ir.For)
def _for(writer: Writer, node: ir.For) -> None:
    source = idioms.items_of(writer, node.source)
    target: ast.expr = writer.store(writer.name_of(node.variable))
    around, counted, writer.counts_rounds = (
        writer.bounds.get(node.variable, integers.ANY_INT),
        writer.counts_rounds,
        True,
    )
    if known := _counted(writer, node):
        writer.bounds[node.variable] = known
    inside = node.body
    if unpacking := _unpacking(node):  # Python then uses one tuple for all the items of a `zip` or an `enumerate`.
        names: list[ast.expr] = [writer.store(writer.name_of(variable)) for variable in unpacking.variables]
        target, inside = ast.Tuple(names, STORE, **writer.at), inside[1:]
    body = writer.block(inside)
    writer.bounds[node.variable], writer.counts_rounds = around, counted
    writer.out.append(ast.For(target, source, body, writer.block(node.otherwise, required=False), **writer.at))


@rule(STATEMENTS, ir.Break, ir.Continue)
def _jump(writer: Writer, node: ir.Break | ir.Continue) -> None:
    writer.out.append((ast.Break if isinstance(node, ir.Break) else ast.Continue)(**writer.at))


@rule(STATEMENTS, ir.Return)
def _return(writer: Writer, node: ir.Return) -> None:
    value = writer.expression(node.value)
    writer.out.append(ast.Return(value, **writer.at))


@rule(STATEMENTS, ir.Yield)
def _yield(writer: Writer, node: ir.Yield) -> None:
    value = writer.expression(node.value)
    writer.out.append(ast.Expr(ast.Yield(value, **writer.at), **writer.at))


@rule(STATEMENTS, ir.Raise)
def _raise(writer: Writer, node: ir.Raise) -> None:
    parts = writer.operands([part for part in (node.error, node.cause) if part])
    writer.out.append(ast.Raise(*[*parts, None, None][:2], **writer.at))


@rule(STATEMENTS, ir.Try)
def _try(writer: Writer, node: ir.Try) -> None:
    body, handlers = writer.block(node.body), []
    if node.handlers:
        fatal = writer.known(EXHAUSTION, "exhaustion")
        handlers.append(ast.ExceptHandler(fatal, None, [ast.Raise(None, None, **writer.at)], **writer.at))
    for handler in node.handlers:
        caught = writer.known(tuple(map(writer.linker.classes.of, handler.classes)), "caught")
        name = writer.name_of(handler.variable) if handler.variable else None
        handlers.append(ast.ExceptHandler(caught, name, writer.block(handler.body), **writer.at))
    otherwise, final = writer.block(node.otherwise, required=False), writer.block(node.final, required=not handlers)
    if node.final:
        final.insert(0, ast.Expr(writer.call(writer.known(raise_if_fatal, "raise_if_fatal")), **writer.at))
    result = ast.Try(body, handlers, otherwise, final, **writer.at)
    writer.out += cleanups.without_jumps(writer, result) if node.final else [result]


@rule(STATEMENTS, ir.With)
def _with(writer: Writer, node: ir.With) -> None:
    manager = writer.call(writer.known(instances.Managed, "managed"), writer.expression(node.manager))
    item = ast.withitem(manager, writer.store(writer.name_of(node.variable)))
    writer.out.append(ast.With([item], writer.block(node.body), **writer.at))
