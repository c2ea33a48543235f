"""The functions that ask about types, and those of `torch.jit`. Most are answered before the run."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import atoms, branches, conditions, conversion, folding, names, typing_forms
from ndscript.frontend.checker.arguments import abandon, check_arguments
from ndscript.frontend.checker.context import FORMS, Context, after, failed, literal, rule
from ndscript.frontend.checker.entities import Builtin, Package
from ndscript.frontend.checker.syntax_nodes import placed
from ndscript.frontend.diagnostics import Label
from ndscript.typesys import relations, types
from ndscript.typesys.types import ANY, BOOL, ERROR, NONE, STR, Type

_BARE = {
    "List": types.ListType(ANY),
    "Set": types.SetType(ANY),
    "Dict": types.DictType(ANY, ANY),
    "Tuple": types.VariadicTupleType(ANY),
    "Sequence": types.UnionType([types.SequenceType(ANY), STR]),
}
# Answered before the run, so that the other branch may hold any Python.
_STATIC_ANSWERS = {"torch.jit.is_scripting": True, "torch.overrides.has_torch_function": False}


def takes(cx: Context, node: ast.Call, least: int, most: int | None = None, keywords: tuple[str, ...] = ()) -> bool:
    """Whether a call of a built-in has a number of arguments that it takes. If not, that is reported."""
    title, most = cx.span(node.func).text[-40:], least if most is None else most
    unknown = next((keyword for keyword in node.keywords if keyword.arg not in keywords), None)
    if unknown:
        cx.report("unknown-keyword", f"`{title}` has no parameter `{unknown.arg or '**'}`", unknown)
    elif any(isinstance(item, ast.Starred) for item in node.args):
        cx.unsupported(f"`*` among the arguments of `{title}`", node)
    elif len(node.args) < least:
        cx.report("missing-argument", f"`{title}` needs {least} argument{'s' * (least > 1)}", node)
    elif len(node.args) > most:
        cx.report("too-many-arguments", f"`{title}` takes at most {most} argument{'s' * (most != 1)}", node.args[most])
    else:
        return True
    abandon(cx, node)
    return False


def tested_type(cx: Context, node: ast.expr) -> Type:
    """The second argument of `isinstance`, in which a bare `list` is any list."""
    if isinstance(node, ast.Tuple):
        return types.UnionType(tested_type(cx, item) for item in node.elts)
    if isinstance(node, ast.BinOp):
        return types.UnionType([tested_type(cx, node.left), tested_type(cx, node.right)])
    path = names.path_of(cx, node) or ""
    if vocabulary.PLAIN_TYPES.get(path) is types.TENSOR and path != "torch.Tensor":
        return cx.unsupported(f"testing for `{path}`", node, help="compare `dtype` instead").type
    found = _BARE.get(vocabulary.GENERIC_TYPES.get(path, "")) or typing_forms.plain_type(cx, node)
    has_typed_dict = relations.contains(found, lambda part: isinstance(part, types.TypedDictType))
    if has_typed_dict or isinstance(found, types.InterfaceType | types.FunctionType | types.IteratorType):
        return cx.unsupported(f"testing for `{types.describe(found)}`", node).type
    return found


@rule(FORMS, "builtins.isinstance", "torch.jit.isinstance")
def _isinstance(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    if not takes(cx, node, 2):
        return failed(cx.span(node))
    return conditions.instance_test(cx.expression(node.args[0]), tested_type(cx, node.args[1]), cx.span(node))


@rule(FORMS, "torch.is_tensor")
def _is_tensor(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    return (
        conditions.instance_test(cx.expression(node.args[0]), types.TENSOR, span)
        if takes(cx, node, 1)
        else failed(span)
    )


@rule(FORMS, "builtins.type")
def _class_of(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    if not takes(cx, node, 1):
        return failed(cx.span(node))
    return conversion.primitive(cx, "ndscript::class_of", vocabulary.CLASS, cx.span(node), cx.expression(node.args[0]))


def _attribute_name(cx: Context, node: ast.expr) -> str | None:
    try:
        name = folding.fold(cx, node)
    except folding.NotConstantError:
        name = None
    if not isinstance(name, str):
        cx.report("not-constant", "the name of an attribute must be a constant string", node)
    return name if isinstance(name, str) else None


def _has(cx: Context, owner: ir.Expression, name: str) -> bool:
    return atoms.has_method(cx, owner.type, name) or atoms.attribute(cx, owner, name, owner.span) is not None


@rule(FORMS, "builtins.hasattr")
def _hasattr(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 2):
        return failed(span)
    if isinstance(names.resolve(cx, node.args[0]), Builtin | Package):
        with suppress(folding.NotConstantError):
            return literal(folding.fold(cx, node), span)
    owner, name = cx.expression(node.args[0]), _attribute_name(cx, node.args[1])
    if name is None or owner.type is ERROR:
        return failed(span)
    if isinstance(owner.type, types.UnionType | types.InterfaceType) or owner.type is ANY:
        return cx.unsupported(f"`hasattr` on `{types.describe(owner.type)}`", span, help="use `isinstance`")
    found = _has(cx, owner, name)
    if not found and (info := cx.session.infos.get(owner.type)):
        info.denied.setdefault(name, span)
    return after([] if isinstance(owner, ir.Load) else [ir.Evaluate(span, owner)], literal(found, span))


@rule(FORMS, "builtins.getattr")
def _getattr(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 2, 3):
        return failed(span)
    owner, name = cx.expression(node.args[0]), _attribute_name(cx, node.args[1])
    if name is None:
        return failed(span)
    found = atoms.attribute(cx, owner, name, span)
    if found is None and node.args[2:] and (info := cx.session.infos.get(owner.type)) and not _has(cx, owner, name):
        info.denied.setdefault(name, span)
        return after([ir.Evaluate(span, owner)], cx.expression(node.args[2], expected))
    return found or atoms.report_missing(cx, owner, name, span)


@rule(FORMS, "torch.jit.annotate")
def _annotate(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    if not takes(cx, node, 2):
        return failed(cx.span(node))
    type_, origin = typing_forms.plain_type(cx, node.args[0]), Label(cx.span(node.args[0]), "declared here")
    value = conversion.coerce(cx, cx.expression(node.args[1], type_), type_, "argument-type", "this value", origin)
    # As in torch.jit, what cannot be None is not made optional.
    keeps = conversion.may_be_none(ir.Cast(type_, value.span, value)) and value.type is relations.without(type_, NONE)
    return value if keeps else ir.Cast(type_, cx.span(node), value)


@rule(FORMS, "typing.cast")
def _cast(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    if not takes(cx, node, 2):
        return failed(cx.span(node))
    type_ = typing_forms.plain_type(cx, node.args[0])
    value = cx.expression(node.args[1], type_)
    return ir.Cast(type_, cx.span(node), value, checked=not value.type.is_subtype_of(type_))


@rule(FORMS, "builtins.reveal_type")
def _reveal_type(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    value = cx.expression(node.args[0], expected) if takes(cx, node, 1) else failed(cx.span(node))
    return ir.Reveal(value.type, cx.span(node), value)


@rule(FORMS, *_STATIC_ANSWERS)
def _static_answer(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    path = names.path_of(cx, node.func) or ""
    if path == "torch.jit.is_scripting":
        takes(cx, node, 0)
    else:
        check_arguments(cx, node)
    return literal(_STATIC_ANSWERS[path], cx.span(node))


@rule(FORMS, *(f"torch.{name}" for name in ("jit.is_tracing", "_C._get_tracing_state", "onnx.is_in_onnx_export")))
@rule(
    FORMS,
    *(f"torch.{name}" for name in ("compiler.is_compiling", "compiler.is_exporting", "compiler.is_dynamo_compiling")),
)
@rule(FORMS, "torch._dynamo.is_compiling", "torch._utils.is_compiling", "torch.are_deterministic_algorithms_enabled")
def _false_at_run_time(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    """Both branches of a test on these are checked, as torch.jit checks them."""
    takes(cx, node, 0)
    return conversion.primitive(cx, "aten::_get_tracing_state", BOOL, cx.span(node))


@rule(FORMS, "torch._C._log_api_usage_once")
def _ignored(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    check_arguments(cx, node)
    return literal(None, cx.span(node))


@rule(FORMS, "torch._check")
def _check(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1, 2):
        return failed(span)
    message = ast.Call(node.args[1], [], []) if node.args[1:] else ast.Constant("expected the condition to be true")
    body = cx.collect(lambda: branches.require(cx, node.args[0], placed(message, span), span, "RuntimeError"))
    return after(body, literal(None, span))


@rule(FORMS, "torch._assert")
def _assert(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 2):
        return failed(span)
    return after(cx.collect(lambda: branches.require(cx, node.args[0], node.args[1], span)), literal(None, span))


@rule(FORMS, "torch.jit.fork")
def _fork(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    """The call runs at once: numpy would gain little from a thread, and results stay deterministic."""
    if not node.args:
        return cx.report("missing-argument", "`fork` needs a function to call", node)
    value = cx.expression(ast.copy_location(ast.Call(node.args[0], node.args[1:], node.keywords), node))
    return conversion.primitive(
        cx, "ndscript::future", ERROR if value.type is ERROR else types.FutureType(value.type), value.span, value
    )


@rule(FORMS, "warnings.warn")
def _warn(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if not takes(cx, node, 1, 3, ("category", "stacklevel")):
        return failed(span)
    given: dict[Any, ast.expr] = dict(zip(("message", "category", "stacklevel"), node.args)) | {
        k.arg: k.value for k in node.keywords
    }
    message = conversion.coerce(cx, cx.expression(given["message"]), STR, "argument-type", "the message of `warn`")
    if "stacklevel" in given:  # It counts Python's frames, of which a script has none.
        conversion.coerce(cx, cx.expression(given["stacklevel"]), types.INT, "argument-type", "`stacklevel`")
    category = (
        typing_forms.plain_type(cx, given["category"])
        if "category" in given
        else vocabulary.EXCEPTIONS["builtins.UserWarning"]
    )
    if not category.is_subtype_of(vocabulary.EXCEPTIONS["builtins.Warning"]):
        return cx.report(
            "argument-type", f"`{types.describe(category)}` is not a category of warnings", given["category"]
        )
    return conversion.primitive(cx, "ndscript::warn", NONE, span, ir.New(category, span, [message]))
