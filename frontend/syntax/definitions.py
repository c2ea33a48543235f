"""Builds functions, lambdas, classes and type aliases, and gives functions their type comments."""

import ast
from typing import Any, NamedTuple

from ndscript.frontend.syntax import newer_nodes
from ndscript.frontend.syntax.building import NOTES, Children, as_target, at, builder, end_of
from ndscript.frontend.syntax.expressions import split_arguments, variable
from ndscript.frontend.syntax.tokens import Placed, Refusal, Token


class _Parameter(NamedTuple):
    mark: Token | None  # `*`, `**` or `/`
    node: ast.arg | None
    default: ast.expr | None


@builder
def parameter(children: Children) -> _Parameter:
    mark, name, _, annotation, _, default = children
    if type(annotation) is ast.Starred and not (mark and mark.type == "*"):
        raise Refusal("only a `*` parameter can have a starred annotation", annotation)
    if mark and default:
        raise Refusal(f"a `{mark.text}` parameter cannot have a default", default)
    return _Parameter(mark, at(ast.arg(name.text, annotation), name, annotation or name), default)


@builder
def lambda_parameter(children: Children) -> _Parameter:
    mark, name, equals, default = children
    return parameter([mark, name, None, None, equals, default])


@builder
def parameter_marker(children: Children) -> _Parameter:
    return _Parameter(children[0], None, None)


def _arguments(parameters: list[Any]) -> ast.arguments:
    """Sorts parameters into their kinds, and refuses an order that Python does."""
    result = ast.arguments([], [], None, [], [], None, [])
    star = None
    for mark, node, default in parameters:
        if result.kwarg:
            raise Refusal("no parameter can follow the `**` parameter", mark or node)
        if mark is None and star:
            result.kwonlyargs.append(node)
            result.kw_defaults.append(default)
        elif mark is None:
            if default:
                result.defaults.append(default)
            elif result.defaults:
                raise Refusal(f"`{node.arg}` has no default, but follows a parameter that has one", node)
            result.args.append(node)
        elif mark.type == "**":
            result.kwarg = node
        elif star:
            raise Refusal(f"`{mark.text}` cannot follow `*` among parameters", mark)
        elif mark.type == "*":
            star, result.vararg = mark, node
        elif result.posonlyargs or not result.args:
            raise Refusal("`/` can stand only once, after at least one parameter", mark)
        else:
            result.posonlyargs, result.args = result.args, []
    if star and not (result.vararg or result.kwonlyargs):
        raise Refusal("a named parameter must follow a bare `*`", star)
    return result


@builder
def lambda_expression(children: Children) -> ast.Lambda:
    keyword, parameters, _, body = children
    return at(ast.Lambda(_arguments(parameters), body), keyword, body)


@builder
def function(children: Children) -> ast.stmt:
    is_async, keyword, name, type_parameters, _, parameters, closing, _, returns, colon, body = children
    comment = None
    if NOTES.get().type_comments:
        _attach_type_comments(parameters, closing)
        comment = _signature_comment(colon, body)
    kind: Any = ast.AsyncFunctionDef if is_async else ast.FunctionDef
    node = kind(name.text, _arguments(parameters), body, [], returns, comment)
    return at(_generic(node, type_parameters), is_async or keyword, end_of(body))


def _attach_type_comments(parameters: list[Any], closing: Token) -> None:
    following: Placed = closing
    for mark, node, default in reversed(parameters):
        if node:
            node.type_comment = NOTES.get().type_comment((default or node).end_lineno, following.lineno)
        following = mark or node


def _signature_comment(colon: Token, body: list[Any]) -> str | None:
    """It stands before the first statement or, as torch.jit allows, after the docstring."""
    notes, first = NOTES.get(), body[0]
    comment = notes.type_comment(colon.lineno, first.lineno)
    has_docstring = isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant)
    if comment is None and has_docstring and len(body) > 1:
        late = notes.type_comment(first.end_lineno, body[1].lineno)
        return late if late and late.startswith("(") else None
    return comment


@builder
def class_definition(children: Children) -> ast.stmt:
    keyword, name, type_parameters, arguments, _, body = children
    kind: Any = ast.ClassDef  # its fields depend on the version of Python
    node = kind(name.text, *split_arguments(arguments or []), body, [])
    return at(_generic(node, type_parameters), keyword, end_of(body))


@builder
def first_decorator(children: Children) -> Children:
    return [children[1]]


@builder
def add_decorator(children: Children) -> Any:
    children[0].append(children[2])
    return children[0]


@builder
def decorated(children: Children) -> Any:
    decorators, definition = children
    definition.decorator_list = decorators
    return definition


# ---- Type parameters


def _generic(node: Any, type_parameters: Children | None) -> ast.stmt:
    definition: ast.stmt = newer_nodes.with_field(node, "type_params", type_parameters or [])
    return definition


@builder
def type_parameter(children: Children) -> Any:
    mark, name, _, bound, _, default = children
    if mark and bound:
        raise Refusal(f"a `{mark.text}` type parameter cannot have a bound", bound)
    if mark:
        node = (newer_nodes.TypeVarTuple if mark.type == "*" else newer_nodes.ParamSpec)(name.text)
    else:
        node = newer_nodes.TypeVar(name.text, bound)
    return at(newer_nodes.with_field(node, "default_value", default), mark or name, default or bound or name)


@builder
def type_alias(children: Children) -> Any:
    keyword, name, type_parameters, _, value = children
    return at(newer_nodes.TypeAlias(as_target(variable([name])), type_parameters or [], value), keyword, value)
