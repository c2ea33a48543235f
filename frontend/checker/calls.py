"""Calls: finding what is called, and handing over to the rule for its kind."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import (
    arithmetic,
    atoms,
    closures,
    conversion,
    derived,
    folding,
    names,
    objects,
    open_overloads,
    overloads,
    tensors,
    totals,
    typed_dicts,
    unpacking,
)
from ndscript.frontend.checker.arguments import Arguments, abandon, arrange, check_arguments, hints
from ndscript.frontend.checker.context import (
    EXPRESSIONS,
    FORMS,
    Context,
    after,
    failed,
    held,
    literal,
    rule,
    suggestion,
)
from ndscript.frontend.checker.definitions import ClassInfo, Routine
from ndscript.frontend.checker.entities import Applied, Builtin, Partial
from ndscript.frontend.checker.session import report_recursion
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.modules.index import Assigned, Definition
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.types import ERROR, NONE, TENSOR, FunctionType, ListType, Type, describe

_UNBOUND = ("torch.Tensor.", *(f"builtins.{name}." for name in ("str", "list", "dict", "set")))
_TAKE_ITEMS = {"append", "add", "insert", "extend", "update", "setdefault"}


@rule(EXPRESSIONS, ast.Call)
def _call(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    if node.keywords and not all(keyword.arg for keyword in node.keywords):
        node = unpacking.spelled_out(cx, node)
    callee = node.func
    if (entity := names.resolve(cx, callee)) is not None:
        return call_entity(cx, entity, node, expected)
    if isinstance(callee, ast.Lambda):
        return closures.call_open(cx, closures.OpenLambda(callee, cx, list(cx.scopes)), node)
    if not isinstance(callee, ast.Attribute):
        return _call_value(cx, cx.expression(callee), node)
    owner = names.resolve(cx, callee.value)
    if info := cx.session.class_named(owner):
        return _call_on_class(cx, info, callee.attr, node)
    if isinstance(callee.value, ast.Call) and names.path_of(cx, callee.value.func) == "builtins.super":
        return _call_super(cx, callee.attr, node)
    return _call_method(cx, cx.expression(callee.value), callee, node, expected)


def call_entity(cx: Context, entity: Any, node: ast.Call, expected: Type | None) -> ir.Expression:
    if isinstance(entity, Builtin):
        path = entity.path
        if form := FORMS.get(path):
            return form(cx, node, expected)
        if path in vocabulary.EXCEPTIONS:
            return objects.new_exception(cx, vocabulary.EXCEPTIONS[path], node)
        if path.startswith(_UNBOUND) and node.args and isinstance(node.func, ast.Attribute):  # `str.lower(s)`
            method = ast.copy_location(ast.Attribute(node.args[0], node.func.attr, ast.Load()), node.func)
            return cx.expression(ast.copy_location(ast.Call(method, node.args[1:], node.keywords), node), expected)
        if name := names.operator_of(cx, path):
            return call_operator(cx, name, path.removeprefix("builtins."), check_arguments(cx, node), cx.span(node))
    elif isinstance(entity, Partial | Applied):
        return derived.call(cx, entity, node, expected)
    elif isinstance(entity, closures.OpenLambda):
        return closures.call_open(cx, entity, node)
    elif isinstance(entity, closures.OpenFunction):
        closure, function = closures.opened(cx, entity)
        return _call_value(cx, closure, node, function)
    elif isinstance(entity, closures.OpenMethod) and entity.home is cx:
        return _call_method(cx, entity.receiver, entity.node, node, expected)
    elif info := cx.session.class_named(entity):
        return objects.construct(cx, info, node)
    elif typed_dict := cx.session.typed_dict_named(entity):
        return typed_dicts.construct(cx, typed_dict, node)
    elif isinstance(entity, Definition) and isinstance(entity.node, ast.FunctionDef):
        return _call_function(cx, entity, node)
    elif isinstance(entity, Definition):
        cx.unsupported("`async def`", node.func)
        return abandon(cx, node)
    elif isinstance(entity, Assigned):
        return _call_assigned(cx, entity, node, expected)
    names.refuse(cx, entity, node.func, "a function")
    return abandon(cx, node)


def call_operator(cx: Context, name: str, title: str, given: Arguments, span: Span) -> ir.Expression:
    if any(isinstance(value, ir.Spread) and value.type is ERROR for value in given.positional):
        return failed(span)
    if given.keywords and any(keyword.name == unpacking.UNPACKED for keyword in given.keywords):
        return open_overloads.call(
            cx, name, title, given, span, lambda known: call_operator(cx, name, title, known, span)
        )
    if (
        len(given.positional) == 2
        and not given.keywords
        and (mirrored := arithmetic.reflected(cx, name, given.positional[0], given.positional[1], span))
    ):
        return mirrored
    mirrored = overloads.call(cx, name, title, given.positional, span, given.keywords)
    return (
        tensors.from_data(cx, mirrored)
        if name in ("aten::tensor", "aten::as_tensor")
        else tensors.rebound(cx, mirrored)
    )


def _call_function(cx: Context, definition: Definition, node: ast.Call) -> ir.Expression:
    return call_one_of(cx, cx.session.overloads_of(definition) or [cx.session.routine_of(definition)], node)


def call_one_of(
    cx: Context, candidates: list[Routine], node: ast.Call, receiver: ir.Expression | None = None
) -> ir.Expression:
    if len(candidates) == 1:
        return objects.call_written(cx, candidates[0], node, receiver)
    given, span = check_arguments(cx, node), cx.span(node)
    fitting = []
    for routine in candidates:
        reported = len(cx.diagnostics)
        _, arguments = arrange(cx, routine.function.parameters[bool(receiver) :], given, "", span, span)
        if len(cx.diagnostics) == reported:
            written = [*given.positional, *(keyword.value for keyword in given.keywords)]
            fitting.append((not all(any(value is argument for argument in arguments) for value in written), routine))
        del cx.diagnostics[reported:]
    if fitting:
        return objects.call_routine(cx, min(fitting, key=lambda found: found[0])[1], given, span, receiver)
    listed = ", ".join(describe(value.type) for value in given.positional)
    return cx.report("argument-type", f"no overload of `{candidates[0].node.name}` takes ({listed})", span)


def _call_assigned(cx: Context, assigned: Assigned, node: ast.Call, expected: Type | None) -> ir.Expression:
    """Only `boolean_dispatch` makes a function out of a call: a literal flag chooses between two."""
    top, maker = cx.session.top_level(assigned.module, assigned.position), assigned.value
    if not (isinstance(maker, ast.Call) and names.is_dispatcher(cx, assigned)):
        return _call_value(cx, objects.constant_value(cx, assigned, cx.span(node.func)), node)
    settings = dict(zip(("arg_name", "arg_index", "default", "if_true", "if_false"), maker.args))
    settings |= {keyword.arg or "": keyword.value for keyword in maker.keywords}
    try:
        name, index, flag = (folding.fold(top, settings[key]) for key in ("arg_name", "arg_index", "default"))
        written = [*node.args[index : index + 1], *(item.value for item in node.keywords if item.arg == name)]
        if written and isinstance(written[0], ast.Attribute):  # Perhaps a constant of a module, or unknown.
            if (value := cx.expression(written[0])).type is ERROR:
                return failed(cx.span(node))
            written = [ast.Constant(value.value)] if isinstance(value, ir.Constant) else written
        chosen = settings["if_true" if (folding.fold(cx, written[0]) if written else flag) else "if_false"]
    except (folding.NotConstantError, KeyError, TypeError):
        message = f"the result of `{assigned.name}` depends on a flag, which must be written as `True` or `False`"
        cx.report("not-constant", message, node)
        return abandon(cx, node)
    return call_entity(cx, names.resolve(top, chosen), node, expected)


def _call_value(cx: Context, callee: ir.Expression, node: ast.Call, known: ir.Function | None = None) -> ir.Expression:
    span, type_ = cx.span(node), callee.type
    if built := cx.session.call_built(cx, callee, node):
        return built
    if routine := objects.special(cx, type_, "__call__"):
        return objects.call_written(cx, routine, node, callee, "__call__")
    if not isinstance(type_, FunctionType):
        if conversion.may_be_none(callee):
            conversion.report_optional(cx, callee)
        elif type_ is not ERROR:
            cx.report(
                "not-callable",
                f"`{describe(type_)}` cannot be called",
                callee.span,
                **conversion.explanation(cx, callee),
            )
        return abandon(cx, node)
    binding = cx.flow.bindings.get(callee.variable) if isinstance(callee, ir.Load) else None
    known = binding.meaning if binding and isinstance(binding.meaning, ir.Function) else known
    parameters = (
        known.parameters
        if known
        else [
            ir.Parameter(ir.Variable(str(index)), part, callee.span, "positional", annotation=ir.Annotation(part, span))
            for index, part in enumerate(type_.parameters, 1)
        ]
    )
    given = check_arguments(cx, node, hints(parameters))
    body, arguments = arrange(cx, parameters, given, callee.span.text[:40], span, known.span if known else callee.span)
    result = type_.result
    if known and known.annotation is None and not known.body:
        result = report_recursion(cx, known, span)
    objects.forget_after_call(cx, [callee])
    return after(body, ir.ValueCall(result, span, callee, arguments))


def _call_on_class(cx: Context, info: ClassInfo, name: str, node: ast.Call) -> ir.Expression:
    routine = info.find("statics", name) or cx.session.method(info, name)
    if routine or info.find("class_methods", name):
        return objects.call_written(cx, routine or cx.session.class_method(info, name), node)
    if not info.broken:
        span = cx.span(node.func)
        cx.report(
            "unknown-attribute",
            f"`{info.type}` has no method `{name}`",
            span,
            **suggestion(name, info.member_names(), span),
        )
    return abandon(cx, node)


def _call_super(cx: Context, name: str, node: ast.Call) -> ir.Expression:
    span, owner = cx.span(node), cx.owner
    if not (owner and cx.function.parameters and cx.function.parameters[0].type is owner.type):
        cx.report("invalid-use", "`super()` belongs directly in a method", node.func)
        return abandon(cx, node)
    receiver = ir.Load(owner.type, span, cx.function.parameters[0].variable)
    if routine := owner.base and cx.session.method(owner.base, name):
        return objects.call_written(cx, routine, node, receiver)
    if name == "__init__" and objects.is_exception(owner.type):
        given = check_arguments(cx, node)
        arguments = ir.Collection(types.VariadicTupleType(types.ANY), span, given.positional)
        return conversion.primitive(cx, "ndscript::set_exception_arguments", NONE, span, receiver, arguments)
    if name == "__init__":
        arrange(cx, [], check_arguments(cx, node), "object", span, owner.span)
        return literal(None, span)
    cx.report("unknown-attribute", f"no base class of `{owner.type}` has a method `{name}`", node.func)
    return abandon(cx, node)


def _call_method(
    cx: Context, receiver: ir.Expression, callee: ast.Attribute, node: ast.Call, expected: Type | None
) -> ir.Expression:
    receiver = totals.as_tensor(cx, receiver) or receiver
    type_, name, span = receiver.type, callee.attr, cx.span(node)
    if type_ is TENSOR and name in vocabulary.TENSOR_FORMS:
        return tensors.call_form(cx, receiver, name, node, expected)
    if type_ is TENSOR and name == "view" and len(node.args) == 1 and tensors.is_dtype(cx, node.args[0]):
        node = ast.copy_location(
            ast.Call(callee, [], [ast.copy_location(ast.keyword("dtype", node.args[0]), node)]), node
        )
    if name == "numel" and conversion.is_shape(cx, receiver) and not (node.args or node.keywords):
        return conversion.primitive(cx, "ndscript::prod.int", types.INT, span, receiver)
    if info := cx.session.infos.get(type_):
        if routine := cx.session.method(info, name):
            return objects.call_written(cx, routine, node, receiver, name)
        if info.find("statics", name) or info.find("class_methods", name):
            info.used_through_instances.setdefault(name, span)
            return after([ir.Evaluate(span, receiver)], _call_on_class(cx, info, name, node))
    if form := FORMS.get(f"{type(type_).__name__}.{name}"):
        known = placed(Known(receiver), receiver.span)
        return form(cx, ast.copy_location(ast.Call(callee, [known, *node.args], node.keywords), node), expected)
    if name not in atoms.PROPERTIES.get(type_, ()) and (operator := atoms.method_operator(cx, type_, name)):
        item = type_.parts[-1] if isinstance(type_, ListType | types.DictType | types.SetType) else None
        hint = type_ if name in ("extend", "update") else item
        given = check_arguments(
            cx, node, lambda place: hint if place == len(node.args) - 1 and name in _TAKE_ITEMS else None
        )
        if operator in overloads.SELF_IS_SECOND:
            body: ir.Body = []
            first, rest, receiver = given.positional[:1], given.positional[1:], held(receiver, body)
            keywords = given.keywords if first else [overloads.Keyword("self", receiver, span), *given.keywords]
            swapped = Arguments([*first, receiver, *rest] if first else [], keywords)
            return after(body, call_operator(cx, operator, name, swapped, span))
        applied = call_operator(cx, operator, name, Arguments([receiver, *given.positional], given.keywords), span)
        if name in ("get", "pop") and unpacking.takes_anything(cx, receiver):
            return unpacking.typed_by_default(cx, applied)
        # torch's `append` gives the list, where Python's gives None.
        return after([ir.Evaluate(span, applied)], literal(None, span)) if operator == "aten::append" else applied
    found = atoms.attribute(cx, receiver, name, cx.span(callee))
    return _call_value(cx, found or atoms.report_missing(cx, receiver, name, cx.span(callee)), node)


@rule(FORMS, "NamedTupleType._replace")
def _replace(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    body: ir.Body = []
    span, receiver = cx.span(node), held(cx.expression(node.args[0]), body)
    assert isinstance(receiver.type, types.NamedTupleType)
    fields = [
        ir.Parameter(
            ir.Variable(name),
            type_,
            span,
            "keyword",
            ir.TupleItem(type_, span, receiver, index),
            ir.Annotation(type_, span),
        )
        for index, (name, type_) in enumerate(receiver.type.fields.items())
    ]
    given = check_arguments(cx, node, hints(fields))
    ahead, items = arrange(cx, fields, Arguments(given.positional[1:], given.keywords), "_replace", span, span)
    return after(body + ahead, ir.Collection(receiver.type, span, items))


@rule(FORMS, "dataclasses.replace")
def _replace_fields(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    body: ir.Body = []
    span = cx.span(node)
    original = held(cx.expression(node.args[0]), body) if len(node.args) == 1 else None
    info = cx.session.infos.get(original.type) if original else None
    if not (info and info.data_fields):
        known = original is None or original.type is not ERROR
        return (
            cx.report("argument-type", "`replace` takes one dataclass object, and keywords", span)
            if known
            else failed(span)
        )
    info.used_through_instances.setdefault("replace", span)
    given = {keyword.arg for keyword in node.keywords}
    kept = [
        name for name, field in info.data_fields.items() if name not in given and field.init and not field.is_argument
    ]
    keywords = [ast.keyword(name, ast.Attribute(Known(original), name, ast.Load())) for name in kept]
    return after(body, objects.construct(cx, info, placed(ast.Call(node.func, [], [*node.keywords, *keywords]), span)))
