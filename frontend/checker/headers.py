"""A function's parameters, defaults and declared result, from annotations or from a type comment."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from copy import copy
from typing import Literal

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, folding, typing_forms
from ndscript.frontend.checker.bodies import raising
from ndscript.frontend.checker.context import Context, failed, literal
from ndscript.frontend.checker.definitions import name_span
from ndscript.frontend.checker.names import operator_of, path_of
from ndscript.frontend.checker.syntax_nodes import Fresh, Known, placed
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import erased, is_subtype
from ndscript.typesys.types import ERROR, NONE, TENSOR, Type

_Kind = Literal["positional", "either", "keyword", "variadic", "keywords"]
CACHES = {"functools.cache", "functools.lru_cache"}
_APPLIED = {*CACHES, "abc.abstractmethod", "functools.cached_property"}
_GATHERED: dict[_Kind, Callable[[Type], Type]] = {
    "variadic": types.VariadicTupleType,
    "keywords": lambda item: types.DictType(types.STR, item),
}


def decorators(cx: Context, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> set[str]:
    """The dotted names of the built-in decorators among those of `node`."""
    named = (item.func if isinstance(item, ast.Call) else item for item in node.decorator_list)
    return {path for item in named if (path := path_of(cx, item))}


def check_decorators(cx: Context, node: ast.FunctionDef | ast.ClassDef) -> None:
    """Reports each decorator that a script can neither apply nor do without."""
    for item in node.decorator_list if node not in cx.module.undecorated else ():
        path = path_of(cx, item.func if isinstance(item, ast.Call) else item)
        is_accessor = cx.owner and isinstance(item, ast.Attribute) and item.attr in ("setter", "deleter")
        if not (is_accessor or path in vocabulary.MARKERS or (path in _APPLIED and isinstance(node, ast.FunctionDef))):
            from ndscript.frontend.checker.decorators import check_decorator

            check_decorator(cx, node, item)


def python_only(found: set[str]) -> str | None:
    return next((path for path in ("torch.jit.unused", "torch.jit.ignore", "torch.jit._drop") if path in found), None)


def _listed(arguments: ast.arguments) -> list[tuple[ast.arg, _Kind, ast.expr | None]]:
    kinds: list[tuple[ast.arg, _Kind]] = [(item, "positional") for item in arguments.posonlyargs]
    kinds += [(item, "either") for item in arguments.args]
    defaults = [None] * (len(kinds) - len(arguments.defaults)) + list(arguments.defaults)
    listed = [(item, kind, default) for (item, kind), default in zip(kinds, defaults)]
    if arguments.vararg:
        listed.append((arguments.vararg, "variadic", None))
    listed += [(item, "keyword", default) for item, default in zip(arguments.kwonlyargs, arguments.kw_defaults)]
    return [*listed, (arguments.kwarg, "keywords", None)] if arguments.kwarg else listed


def _type_comment(
    cx: Context, node: ast.FunctionDef, count: int, implicit: int
) -> tuple[list[ast.expr | None], ast.expr | None]:
    """The types in `# type: (int, str) -> int`, one for each of `count` parameters, and the result's."""
    none: list[ast.expr | None] = [None] * count
    if not node.type_comment:
        return none, None
    span = _comment_span(cx, node)
    inputs, arrow, output = node.type_comment.partition("->")
    if not (inputs.strip().startswith("(") and inputs.strip().endswith(")")):
        cx.report("invalid-annotation", "a function's type comment reads `# type: (int, str) -> int`", span)
        return none, None
    inner, result = inputs.strip()[1:-1].strip(), typing_forms.parsed(cx, output, span) if arrow else None
    listed = None if inner == "..." else typing_forms.parsed(cx, re.sub(r"([\[,]\s*)\*+", r"\1", f"[{inner}]"), span)
    if not isinstance(listed, ast.List):
        return none, result
    items: list[ast.expr | None] = [*listed.elts]
    if len(items) not in (count, count - implicit):
        cx.report("invalid-annotation", f"this comment has {len(items)} types for {count - implicit} parameters", span)
        return none, result
    return none[len(items) :] + items, result


def _comment_span(cx: Context, node: ast.FunctionDef) -> Span:
    source = cx.module.source
    for number in range(node.lineno, (node.end_lineno or 0) + 1):
        if (column := source.line(number).find(node.type_comment or "")) > 0 and "#" in source.line(number):
            return Span(source, number, column, number, len(source.line(number)))
    return name_span(cx.module, node)


def default_value(cx: Context, node: ast.expr, parameter: ir.Parameter) -> ir.Expression:
    try:
        if isinstance(node, ast.Call) and not cx.syntax and _makes_tensor(cx, node):
            raise folding.NotConstantError("it is made for each call")
        value: ir.Expression = folding.constant(folding.fold(cx, node), cx.span(node), parameter.type)
    except folding.NotConstantError as error:
        if cx.syntax or not isinstance(node, ast.Call | ast.Name | ast.Attribute | ast.Lambda | Fresh | Known):
            return cx.report("not-constant", f"a default must be a constant, and {error.reason}", node)
        # Such as `torch.zeros(1)`, which a function of its own makes for each call.
        maker = ir.Function(f"default of `{parameter.variable.name}`", cx.span(node), [], parameter.type)
        inner = Context(cx.session, cx.module, maker)
        node = node.value if isinstance(node, Fresh) else node
        maker.body = [ir.Return(maker.span, _fitted(inner, inner.expression(node, parameter.type), parameter))]
        cx.diagnostics += _deferred(inner, maker) if parameter.annotation else inner.diagnostics
        cx.session.program.functions.append(maker)
        return ir.Call(parameter.type, maker.span, maker, [])
    if value.type is NONE and not is_subtype(NONE, parameter.type):  # torch.jit lets only `x: Tensor = None` pass.
        parameter.type = types.OptionalType(parameter.type)
        if written := parameter.annotation:
            parameter.annotation = ir.Annotation(types.OptionalType(written.type), written.span)
    if parameter.length and (repeated := conversion.broadcast(cx, value, parameter.type, parameter.length)):
        return repeated
    return _fitted(cx, value, parameter)


def _makes_tensor(cx: Context, node: ast.Call) -> bool:
    path = path_of(cx, node.func) or ""
    overloads = cx.session.operators.overloads(operator_of(cx, path) or "") if path.startswith("torch.") else ()
    return any(operator.schema.result is TENSOR for operator in overloads)


def _deferred(inner: Context, maker: ir.Function) -> list[Diagnostic]:
    """torch.jit takes a default from the running module. One that the text lacks fails the calls that need it."""
    found = inner.diagnostics
    if not found or any(item.code not in ("not-constant", "unsupported") for item in found):
        return found
    message = f"the {maker.name} cannot be known without running its file"
    maker.body = [raising("RuntimeError", [literal(message, maker.span)], maker.span)]
    return [Diagnostic("not-constant", message, maker.span, severity="warning", help="a call must pass this argument")]


def _fitted(cx: Context, value: ir.Expression, parameter: ir.Parameter) -> ir.Expression:
    name = parameter.variable.name
    origin = parameter.annotation and Label(parameter.annotation.span, "declared here")
    return conversion.coerce(cx, value, parameter.type, "argument-type", f"the default of `{name}`", origin)


def parameters(
    cx: Context, arguments: ast.arguments, written: list[ast.expr | None], given: list[Type], open_: bool = False
) -> list[ir.Parameter]:
    """`written` has types from a comment, and `given` those of the first parameters where they need no annotation.

    With `open_`, a parameter that says nothing of its type takes anything, and not only a tensor.
    """
    declared = []
    for index, (item, kind, default) in enumerate(_listed(arguments)):
        span = cx.span(item)._replace(end_line=item.lineno, end_column=item.col_offset + len(item.arg))
        node = item.annotation or (written[index] if written else None)
        if node is None and item.type_comment:
            node = typing_forms.parsed(cx, item.type_comment, span)
        parameter = ir.Parameter(ir.Variable(item.arg), TENSOR, span, kind)
        if index < len(given):
            parameter.type, parameter.annotation = given[index], ir.Annotation(given[index], span)
        elif node is not None:
            parameter.annotation = typing_forms.annotation(cx, node)
            parameter.type, parameter.length = (
                erased(parameter.annotation.type),
                typing_forms.broadcast_length(cx, node),
            )
        elif open_:
            parameter.type, parameter.annotation = types.ANY, ir.Annotation(types.ANY, span)
        elif default is not None:
            _type_from_default(cx, parameter, default)
        if gathered := _GATHERED.get(kind):
            parameter.type = gathered(parameter.type)
            if each := parameter.annotation:
                parameter.annotation = ir.Annotation(gathered(each.type), each.span)
        parameter.default = default_value(cx, default, parameter) if default else None
        declared.append(parameter)
    return declared


def _type_from_default(cx: Context, parameter: ir.Parameter, default: ast.expr) -> None:
    """`def f(x, eps=1e-5)`: no tensor could be meant."""
    try:
        found = folding.type_of(folding.fold(cx, default))
    except folding.NotConstantError:
        return
    if found not in (NONE, TENSOR):
        parameter.type, parameter.annotation = found, ir.Annotation(found, cx.span(default))


def _reads_items(function: ast.FunctionDef, name: str) -> bool:
    """Whether a function computes with the items of its `**` parameter, and does not just hand them on."""
    reads = False
    for node in ast.walk(function):
        match node:
            case ast.keyword(None, ast.Name(found)) if found == name:
                return False
            case ast.Subscript(ast.Name(found), _, ast.Load()) | ast.Attribute(ast.Name(found), "values" | "items"):
                reads |= found == name
    return reads


def header(cx: Context, node: ast.FunctionDef, title: str, receiver: Type | None = None) -> ir.Function:
    """A function without its body. Unless it is declared, its result is not known yet."""
    given = [] if receiver is None else [receiver]
    span = name_span(cx.module, node)
    typing_forms.refuse_type_parameters(cx, node, "a generic function")
    written, commented = _type_comment(cx, node, len(_listed(node.args)), len(given))
    arguments = node.args
    if (gatherer := arguments.kwarg) and python_only(decorators(cx, node)):  # Its annotation may be any Python.
        arguments = copy(arguments)
        arguments.kwarg = placed(ast.arg(gatherer.arg, Known(types.ANY)), cx.span(gatherer))
    is_error = isinstance(receiver, types.ClassType) and receiver.lineage[-1] is vocabulary.BASE_EXCEPTION
    listed = parameters(
        cx, arguments, written, given, node.name == "__exit__" or (is_error and node.name == "__init__")
    )
    if arguments.kwarg and not listed[-1].annotation and not _reads_items(node, arguments.kwarg.arg):
        listed[-1].type = types.DictType(types.STR, types.ANY)
    function = ir.Function(title, span, listed, ERROR, doc=ast.get_docstring(node))
    if given and not (node.args.posonlyargs or node.args.args):
        cx.report("invalid-class", f"the method `{node.name}` needs a first parameter, such as `self`", span)
        function.parameters.insert(0, ir.Parameter(ir.Variable("self"), given[0], span, default=failed(span)))
    if result := node.returns or commented:
        function.annotation = typing_forms.annotation(cx, result)
        function.result = erased(function.annotation.type)
    elif given and node.name == "__init__":
        function.annotation, function.result = ir.Annotation(NONE, span), NONE
    return function
