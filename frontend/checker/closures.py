"""Lambdas, nested functions, and anything else that is callable and used as a value."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker import bodies, headers, names, variables
from ndscript.frontend.checker.arguments import arrange, check_arguments
from ndscript.frontend.checker.context import EXPRESSIONS, STATEMENTS, Context, after, failed, rule
from ndscript.frontend.checker.definitions import name_span, type_of
from ndscript.frontend.checker.flow import Binding
from ndscript.frontend.checker.scopes import scope_of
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


def _lambda(
    cx: Context,
    node: ast.Lambda,
    given: Sequence[Type],
    result: Type | None,
    escapes: bool,
    binds_defaults: bool = True,
) -> ir.Expression:
    span = cx.span(node)
    if binds_defaults and 0 < len(node.args.args) - len(given) <= len(node.args.defaults) and not node.args.posonlyargs:
        return _with_defaults_bound(cx, node, given, result)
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
    return _lambda(cx, node, [], None, escapes=True, binds_defaults=False)


def _made_by_call(
    cx: Context, values: dict[str, ir.Expression], syntax: ast.expr, make: Callable[[Context], ir.Expression]
) -> ir.Expression:
    """A closure that keeps the `values` of this moment: they are passed to a function that makes it."""
    span = cx.span(syntax)
    kept = [
        ir.Parameter(ir.Variable(name), value.type, span, annotation=ir.Annotation(value.type, span))
        for name, value in values.items()
    ]
    maker = ir.Function("lambda", span, kept, ERROR)
    closure = nest(cx, maker, syntax, lambda inner: inner.block([], lambda: bodies.returned(inner, make(inner), span)))
    return ir.ValueCall(maker.result, span, closure, list(values.values()))


def _with_defaults_bound(cx: Context, node: ast.Lambda, given: Sequence[Type], result: Type | None) -> ir.Expression:
    """`lambda x, k=k: x + k`, where only `x` will be passed."""
    passed, extra = node.args.args[: len(given)], node.args.args[len(given) :]
    values = {item.arg: cx.expression(default) for item, default in zip(extra, node.args.defaults[-len(extra) :])}
    inner = ast.copy_location(ast.Lambda(ast.arguments([], passed, None, [], [], None, []), node.body), node)
    return _made_by_call(cx, values, inner, lambda context: _lambda(context, inner, given, result, escapes=True))


class OpenLambda(NamedTuple):
    """`square = lambda x: x * x` says nothing of `x`, so it is checked at each call, with that call's arguments."""

    node: ast.Lambda
    home: Context
    scopes: list[dict[str, ir.Variable]]


class OpenMethod(NamedTuple):
    """`push = xs.append`: the overload is chosen at each call."""

    receiver: ir.Expression
    node: ast.Attribute
    home: Context


class OpenFunction(NamedTuple):
    """A `def` that reads variables which are assigned only below it. Its closure is made, and checked, at each use."""

    node: ast.FunctionDef
    home: Context
    scopes: list[dict[str, ir.Variable]]


@contextmanager
def _as_written(cx: Context, target: OpenLambda | OpenFunction) -> Iterator[None]:
    """The names in `target` mean what they meant where it was written."""
    hidden = []
    context: Context | None = cx
    while context:
        hidden.append((context, context.scopes, context.is_hidden))
        context.is_hidden = context is not target.home
        context.scopes = [{}] if context.is_hidden else target.scopes
        context = context.outer if context.is_hidden else None
    yield
    for context, scopes, is_hidden in hidden:
        context.scopes, context.is_hidden = scopes, is_hidden


def opened(cx: Context, target: OpenFunction) -> tuple[ir.Expression, ir.Function]:
    """The closure of `target` at this point, and its function."""
    node, context = target.node, cx
    while context.outer:
        if context.opened and context.opened[0] is node:  # It calls itself.
            variables.capture(cx, context.outer, context.opened[1])
            return variables.load(cx, context.opened[1], context.function.span), context.function
        context = context.outer
    target.home.unused.pop(node, None)
    variable = ir.Variable(node.name)

    def check(inner: Context) -> ir.Body:
        inner.opened = node, variable
        return inner.block(node.body)

    with _as_written(cx, target):
        function = _announce(cx, node, variable)
        closure = nest(cx, function, node, check)
    cx.flow.set(variable, None)
    return after([ir.Assign(closure.span, variable, closure)], ir.Load(closure.type, closure.span, variable)), function


def is_early(cx: Context, node: ast.FunctionDef | ast.Lambda, announced: Container[str] = ()) -> bool:
    """Whether a nested function mentions a variable of `cx` that has no value yet."""
    own = scope_of(cx.syntax, cx.session.scopes).own if cx.syntax else set()
    for name in scope_of(node, cx.session.scopes).free & own:
        binding = cx.flow.bindings.get(cx.scopes[0].get(name, ()))
        if name not in announced and (not binding or binding.problem or isinstance(binding.meaning, OpenFunction)):
            return True
    return False


def call_open(cx: Context, target: OpenLambda, node: ast.Call) -> ir.Expression:
    given, span = check_arguments(cx, node), cx.span(node)
    kinds = [value.type for value in given.positional][: len(target.node.args.args)]
    with _as_written(cx, target):
        closure = _lambda(cx, target.node, kinds, None, escapes=False, binds_defaults=False)
    assert isinstance(closure, ir.FunctionValue)
    body, arguments = arrange(cx, closure.function.parameters, given, cx.span(node.func).text, span, closure.span)
    return after(body, ir.ValueCall(closure.function.result, span, closure, arguments))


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
    method = placed(ast.Attribute(ast.Name("the object", ast.Load()), node.attr, ast.Load()), cx.span(node))
    return _made_by_call(cx, {"the object": owner}, method, lambda inner: function_value(inner, method, given, result))


def _neighbours(cx: Context, node: ast.FunctionDef) -> list[ast.FunctionDef]:
    """`node` and the definitions straight after it, which all exist before any of them can be called."""
    body = cx.syntax.body if isinstance(cx.syntax, ast.FunctionDef) and node in cx.syntax.body else [node]
    following = takewhile(lambda item: isinstance(item, ast.FunctionDef), body[body.index(node) :])
    return [item for item in following if isinstance(item, ast.FunctionDef) and (item is node or item.returns)]


def _announce(cx: Context, node: ast.FunctionDef, variable: ir.Variable) -> ir.Function:
    function = headers.header(cx, node, node.name)
    if not (function.annotation or bodies.returns_a_value(node)):  # So that it can call itself.
        function.annotation, function.result = ir.Annotation(NONE, function.span), NONE
    binding = Binding(type_of(function), type_of(function), function.span, cx.depth, meaning=function)
    variables.bind(cx, variable, binding)
    return function


@rule(STATEMENTS, ast.FunctionDef)
def _nested_function(cx: Context, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        cx.unsupported("a decorator on a nested function", node.decorator_list[0])
    if node not in cx.announced:
        group = _neighbours(cx, node)
        together = {item.name for item in group}
        if any(is_early(cx, item, together) for item in group):
            group = [node]
        if group == [node] and is_early(cx, node, [node.name]):
            target = OpenFunction(node, cx, list(cx.scopes))
            binding = Binding(ERROR, ERROR, name_span(cx.module, node), cx.depth, meaning=target)
            variables.bind(cx, variables.variable_for(cx, node.name), binding)
            cx.unused[node] = lambda: opened(cx, target)
            return
        for item in reversed(group):
            cx.announced[item] = _announce(cx, item, variables.variable_for(cx, item.name))
    function = cx.announced.pop(node)
    closure = nest(cx, function, node, lambda inner: inner.block(node.body))
    variables.assign(cx, variables.variable_for(cx, node.name), closure, function.span, function)


@rule(STATEMENTS, ast.Global)
def _global(cx: Context, node: ast.Global) -> None:
    cx.unsupported("`global`", node, help="pass the value in and return it, or keep it in an object")
    for name in node.names:
        variables.bind(cx, variables.variable_for(cx, name), Binding(ERROR, ERROR, cx.span(node)))


@rule(STATEMENTS, ast.Nonlocal)
def _nonlocal(cx: Context, node: ast.Nonlocal) -> None:
    for name in node.names:
        if found := cx.outer and names.local_owner(cx.outer, name):
            variables.capture(cx, *found, writes=True)
            cx.scopes[0][name] = found[1]
        else:
            cx.report("undefined-name", f"no enclosing function has assigned `{name}` by this point", node)
            variables.bind(cx, variables.variable_for(cx, name), Binding(ERROR, ERROR, cx.span(node)))
