"""Lambdas, nested functions, and anything else that is callable and used as a value."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from ndscript.frontend import ir
from ndscript.frontend.checker import bodies, headers, names, variables
from ndscript.frontend.checker.context import EXPRESSIONS, STATEMENTS, Context, failed, rule
from ndscript.frontend.checker.definitions import type_of
from ndscript.frontend.checker.flow import Binding
from ndscript.frontend.checker.syntax_nodes import placed
from ndscript.typesys.relations import without
from ndscript.typesys.types import ERROR, NONE, FunctionType, Type


def nest(
    cx: Context, function: ir.Function, syntax: ast.AST, check: Callable[[Context], ir.Body], escapes: bool = True
) -> ir.Expression:
    """Checks a nested function where it stands, with the variables around it as they are there."""
    inner = Context(cx.session, cx.module, function, cx)
    inner.syntax, inner.escapes, function.nested = syntax, escapes, True
    bodies.fill(inner, lambda: check(inner))
    return ir.FunctionValue(type_of(function), function.span, function)


def _lambda(cx: Context, node: ast.Lambda, given: Sequence[Type], result: Type | None, escapes: bool) -> ir.Expression:
    span = cx.span(node)
    function = ir.Function("lambda", span, headers.parameters(cx, node.args, [], list(given)), result or ERROR)
    function.annotation = ir.Annotation(result, span) if result else None

    def check(inner: Context) -> ir.Body:
        return inner.block([], lambda: bodies.returned(inner, inner.expression(node.body, result), span))

    return nest(cx, function, node, check, escapes)


@rule(EXPRESSIONS, ast.Lambda)
def _written_lambda(cx: Context, node: ast.Lambda, expected: Type | None) -> ir.Expression:
    wanted = expected and without(expected, NONE)
    count = len(node.args.posonlyargs) + len(node.args.args)
    if wanted is ERROR:
        _lambda(cx, node, [ERROR] * count, None, escapes=False)
        return failed(cx.span(node))
    if isinstance(wanted, FunctionType):
        return _lambda(cx, node, wanted.parameters, None if wanted.result is NONE else wanted.result, escapes=True)
    return _lambda(cx, node, [], None, escapes=True)


def function_value(
    cx: Context, node: ast.expr, given: Sequence[Type], result: Type | None, escapes: bool = True
) -> ir.Expression:
    """`node` as a function of parameters of the `given` types, as for `key=len`."""
    if isinstance(node, ast.Lambda) and len(node.args.posonlyargs) + len(node.args.args) == len(given):
        return _lambda(cx, node, given, result, escapes)
    parameters = [ast.arg(f"argument {index + 1}") for index in range(len(given))]
    call = ast.Call(node, [ast.Name(parameter.arg, ast.Load()) for parameter in parameters], [])
    wrapper = ast.Lambda(ast.arguments([], parameters, None, [], [], None, []), call)
    return _lambda(cx, placed(wrapper, cx.span(node)), given, result, escapes)


def bound_method(
    cx: Context, owner: ir.Expression, node: ast.Attribute, given: Sequence[Type], result: Type | None
) -> ir.Expression:
    """`obj.method` as a value keeps the object of this moment, so it is passed to a function that makes the closure."""
    span = cx.span(node)
    receiver = ir.Parameter(ir.Variable("the object"), owner.type, span, annotation=ir.Annotation(owner.type, span))
    method = placed(ast.Attribute(ast.Name(receiver.variable.name, ast.Load()), node.attr, ast.Load()), span)

    def check(inner: Context) -> ir.Body:
        return inner.block([], lambda: bodies.returned(inner, function_value(inner, method, given, result), span))

    maker = ir.Function(node.attr, span, [receiver], ERROR)
    made = nest(cx, maker, method, check)
    return ir.ValueCall(maker.result, span, made, [owner])


@rule(STATEMENTS, ast.FunctionDef)
def _nested_function(cx: Context, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        cx.unsupported("a decorator on a nested function", node.decorator_list[0])
    function = headers.header(cx, node, node.name)
    variable = variables.variable_for(cx, node.name)
    variables.bind(
        cx, variable, Binding(type_of(function), type_of(function), function.span, cx.depth, meaning=function)
    )
    variables.assign(
        cx, variable, nest(cx, function, node, lambda inner: inner.block(node.body)), function.span, function
    )


@rule(STATEMENTS, ast.Nonlocal)
def _nonlocal(cx: Context, node: ast.Nonlocal) -> None:
    for name in node.names:
        if found := cx.outer and names.local_owner(cx.outer, name):
            variables.capture(cx, *found, writes=True)
            cx.scopes[0][name] = found[1]
        else:
            cx.report("undefined-name", f"no enclosing function has assigned `{name}` by this point", node)
            variables.bind(cx, variables.variable_for(cx, name), Binding(ERROR, ERROR, cx.span(node)))
