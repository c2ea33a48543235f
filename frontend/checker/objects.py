"""Using the objects of a script's classes: making them, their attributes, and calls of their methods."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, dtypes, folding, overloads, totals, variables
from ndscript.frontend.checker.arguments import Arguments, abandon, arrange, check_arguments, hints
from ndscript.frontend.checker.context import Context, after, failed, held, suggestion
from ndscript.frontend.checker.definitions import ClassInfo, Routine
from ndscript.frontend.checker.flow import NUMBER_OR_TENSOR, Binding
from ndscript.frontend.checker.names import path_of
from ndscript.frontend.checker.typing_forms import annotation, plain_type
from ndscript.frontend.constants import Member
from ndscript.frontend.diagnostics import Label
from ndscript.frontend.modules.index import Assigned
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import common_type, contains, erased
from ndscript.typesys.types import NONE, ClassType, EnumType, NamedTupleType, Type, describe

_ARRAY_PROPERTIES = {"shape": "aten::size", "ndim": "aten::dim", "size": "aten::numel"}


def forget_after_call(cx: Context, arguments: list[ir.Expression]) -> None:
    """A callee that is handed an object may assign the attributes that its class's methods assign."""
    for variable in cx.volatile & cx.flow.bindings.keys():  # And any callee may call a closure.
        cx.flow.set(variable, cx.flow.bindings[variable]._replace(type=cx.flow.bindings[variable].wide))
    reaches = (ClassType, types.InterfaceType, types.FunctionType)
    if cx.session.infos and any(contains(value.type, lambda part: isinstance(part, reaches)) for value in arguments):
        cx.flow.forget_attributes(
            lambda place: place[0] is not None and not cx.session.reassigned.isdisjoint(place[1:])
        )


def _is_constructed(cx: Context, value: ir.Expression) -> bool:
    """Whether `value` is the `self` of the `__init__` that is being checked."""
    return isinstance(value, ir.Load) and value.variable is cx.constructing


def _is_unset(cx: Context, info: ClassInfo, name: str) -> bool:
    """Whether, at this point of `__init__`, nothing can have assigned the attribute `name`."""
    others = info.base or name in cx.session.reassigned or name in info.constants
    return not others and (None, name) not in cx.flow.bindings


def _report_early_reads(cx: Context, info: ClassInfo, method: Routine, call: Span) -> None:
    """`__init__` calls `method`, which must not count on what is assigned only after the call."""

    def uses(syntax: ast.AST, receiver: str, kind: type) -> list[ast.Attribute]:
        found = (node for node in ast.walk(syntax) if isinstance(node, ast.Attribute) and isinstance(node.ctx, kind))
        return [node for node in found if isinstance(node.value, ast.Name) and node.value.id == receiver]

    assert cx.syntax and cx.constructing
    later = {node.attr for node in uses(cx.syntax, cx.constructing.name, ast.Store) if node.lineno >= call.line}
    for node in uses(method.node, method.function.parameters[0].variable.name, ast.Load):
        if node.attr in later and _is_unset(cx, info, node.attr) and not special(cx, info.type, f"get {node.attr}"):
            related = [Label(call, "called here, before that")]
            cx.report("possibly-unassigned", f"`{node.attr}` has not been assigned yet", node, related=related)


def call_routine(
    cx: Context, routine: Routine, given: Arguments, span: Span, receiver: ir.Expression | None = None, method: str = ""
) -> ir.Expression:
    """With `method`, the call goes to the method of that name of whichever class `receiver` has."""
    function = routine.function
    parameters = function.parameters[1:] if receiver else function.parameters
    title = function.name.removesuffix(".__init__")
    body, arguments = arrange(cx, parameters, given, title, span, function.span)
    if receiver and cx.owner and routine.owner is cx.owner and _is_constructed(cx, receiver):
        _report_early_reads(cx, cx.owner, routine, span)
    if receiver:
        ahead: ir.Body = []
        arguments.insert(0, held(receiver, ahead) if body else receiver)
        body = ahead + body
    result = cx.session.result_of(cx, routine, span)
    forget_after_call(cx, arguments)
    is_final = routine.owner and routine.owner.final and isinstance(routine.owner.type, ClassType)
    if method and receiver and not (is_final or isinstance(receiver.type, NamedTupleType | EnumType)):
        return after(body, _as_needed(cx, function, ir.MethodCall(result, span, method, arguments)))
    return after(body, _as_needed(cx, function, ir.Call(result, span, function, arguments)))


def _as_needed(cx: Context, function: ir.Function, call: ir.Expression) -> ir.Expression:
    """A total that a function returns without saying so is an int to torch.jit, and to a caller that needs one."""
    if call.type is NUMBER_OR_TENSOR and not function.annotation and cx.session.guesses.pick(function, 2):
        return totals.for_both([call], lambda sides: conversion.convert(cx, sides[0], types.INT)) or call
    return call


def call_written(
    cx: Context, routine: Routine, call: ast.Call, receiver: ir.Expression | None = None, method: str = ""
) -> ir.Expression:
    given = check_arguments(cx, call, hints(routine.function.parameters[bool(receiver) :]))
    return call_routine(cx, routine, given, cx.span(call), receiver, method)


def special(cx: Context, type_: Type, name: str) -> Routine | None:
    info = cx.session.infos.get(type_)
    return cx.session.method(info, name) if info else None


def call_special(
    cx: Context, receiver: ir.Expression, name: str, arguments: list[ir.Expression], span: Span
) -> ir.Expression | None:
    """Calls a method such as `__add__`, or gives None if the receiver has none."""
    routine = special(cx, receiver.type, name)
    return call_routine(cx, routine, Arguments(arguments, []), span, receiver, name) if routine else None


def is_exception(type_: Type) -> bool:
    return isinstance(type_, ClassType) and type_.lineage[-1] is vocabulary.BASE_EXCEPTION


def new_exception(cx: Context, type_: Type, call: ast.Call) -> ir.Expression:
    given = check_arguments(cx, call)
    if given.keywords or any(isinstance(value, ir.Spread) for value in given.positional):
        return cx.unsupported("a keyword or `*` among the arguments of an exception", call)
    return ir.New(type_, cx.span(call), given.positional)


def construct(cx: Context, info: ClassInfo, call: ast.Call) -> ir.Expression:
    type_, span = info.type, cx.span(call)
    if info.broken:
        return abandon(cx, call)
    if isinstance(type_, types.InterfaceType):
        abandon(cx, call)
        return cx.report("not-callable", f"`{type_}` is an interface, so it has no objects of its own", call.func)
    if isinstance(type_, EnumType):
        value = ir.Parameter(
            ir.Variable("value"), type_.value_type, info.span, annotation=ir.Annotation(type_.value_type, span)
        )
        body, arguments = arrange(cx, [value], check_arguments(cx, call), type_.name, span, info.span)
        return after(
            body, conversion.primitive(cx, "ndscript::member.by_value", type_, span, members(type_, span), *arguments)
        )
    if isinstance(type_, NamedTupleType):
        body, items = arrange(
            cx, info.fields, check_arguments(cx, call, hints(info.fields)), type_.name, span, info.span
        )
        return after(body, ir.Collection(type_, span, items))
    names = {name for owner in info.lineage() for name in owner.methods}
    if abstract := sorted(name for name in names if info.find("methods", name).abstract):
        cx.report(
            "not-callable",
            f"`{type_}` has no objects of its own, since `{abstract[0].split()[-1]}` is abstract",
            call.func,
        )
    initialiser = cx.session.method(info, "__init__")
    if initialiser is None and is_exception(type_):
        return new_exception(cx, type_, call)
    if initialiser is None:
        arrange(cx, [], check_arguments(cx, call), type_.name, span, info.span)
        return ir.New(type_, span, [])
    body = []
    given = check_arguments(cx, call, hints(initialiser.function.parameters[1:]))
    if is_exception(type_):  # As in Python, it keeps the arguments of its construction until told otherwise.
        given.positional[:] = [
            value if isinstance(value, ir.Spread) else held(value, body) for value in given.positional
        ]
    kept = [value for value in given.positional if not isinstance(value, ir.Spread)] if is_exception(type_) else []
    instance = held(ir.New(type_, span, kept), body)
    body.append(ir.Evaluate(span, call_routine(cx, initialiser, given, span, instance)))
    return after(body, instance)


def members(type_: EnumType, span: Span, aliases: bool = False) -> ir.Expression:
    """The members of an enum in order, as a tuple; with `aliases`, a dict of all of them by name."""
    if aliases:
        return ir.Constant(types.DictType(types.STR, type_), span, {name: Member(type_, name) for name in type_.values})
    first = {value: name for name, value in reversed(type_.values.items())}
    listed = tuple(Member(type_, name) for name, value in type_.values.items() if first[value] == name)
    return ir.Constant(types.VariadicTupleType(type_), span, listed)


def attribute_type(cx: Context, info: ClassInfo, name: str) -> Type | None:
    for owner in reversed(list(info.lineage())):
        if isinstance(owner.type, ClassType):
            if name not in owner.type.attributes and (initialiser := owner.methods.get("__init__")):
                cx.session.check_now(initialiser)
            if name in owner.type.attributes:
                return owner.type.attributes[name]
    return None


def constant_value(cx: Context, assigned: Assigned, span: Span) -> ir.Expression:
    """A constant at the top of a file or of a class."""
    top = cx.session.top_level(assigned.module)
    written = assigned.annotation
    is_bare = written is None or vocabulary.GENERIC_TYPES.get(path_of(top, written) or "") is not None
    declared = None if is_bare or written is None else plain_type(top, written)
    try:
        value: ir.Expression = folding.constant(folding.assigned_value(cx, assigned), span, declared)
    except folding.NotConstantError as error:
        related = [Label(error.span, "defined here")] if error.span else []
        return cx.report("not-constant", f"`{assigned.name}` is not a constant: {error.reason}", span, related=related)
    if declared is None:
        return value
    value = conversion.coerce(
        cx, value, declared, "assignment-type", f"`{assigned.name}`", Label(top.span(written), "declared here")
    )
    return value if value.type is declared or value.type is NONE else ir.Cast(declared, span, value)


def get_attribute(cx: Context, owner: ir.Expression, name: str, span: Span) -> ir.Expression | None:
    type_, info = owner.type, cx.session.infos.get(owner.type)
    if isinstance(type_, NamedTupleType) and name in type_.fields:
        return variables.narrowed(cx, ir.TupleItem(type_.fields[name], span, owner, list(type_.fields).index(name)))
    if isinstance(type_, EnumType) and name in ("name", "value"):
        operator, result = ("prim::EnumName", types.STR) if name == "name" else ("prim::EnumValue", type_.value_type)
        return conversion.primitive(cx, operator, result, span, owner)
    if type_ is types.DTYPE:
        return dtypes.attribute(cx, owner, name, span)
    if type_ is vocabulary.ARRAY and name in _ARRAY_PROPERTIES:
        return overloads.apply(cx, _ARRAY_PROPERTIES[name], [ir.Cast(types.TENSOR, owner.span, owner)], span)
    if info and info.broken:
        return failed(span)
    if getter := call_special(cx, owner, f"get {name}", [], span):
        return getter
    if info and _is_constructed(cx, owner) and name in info.declared and _is_unset(cx, info, name):
        return cx.report("possibly-unassigned", f"`{name}` has not been assigned yet", span)
    if info and (found := attribute_type(cx, info, name)):
        return variables.narrowed(cx, ir.GetAttribute(found, span, owner, name))
    if info and (assigned := info.find("constants", name)):
        # A subclass may give it another value, so the object is asked.
        value = constant_value(cx, assigned, span)
        cx.session.shared_constants.setdefault(name, []).append((info, value))
        return ir.MethodCall(value.type, span, f"constant {name}", [owner]) if isinstance(type_, ClassType) else value
    if name == "args" and is_exception(type_):
        return conversion.primitive(
            cx, "ndscript::exception_arguments", types.VariadicTupleType(types.ANY), span, owner
        )
    return None


def set_attribute(
    cx: Context,
    owner: ir.Expression,
    name: str,
    value: ir.Expression,
    span: Span,
    declared: ir.Annotation | None = None,
) -> None:
    info = cx.session.infos.get(owner.type)
    if owner.type is types.ERROR or (info and info.broken):
        return
    if setter := cx.session.operators.custom_member(owner.type, f"set {name}"):
        value = held(value, cx.body)
        cx.evaluate(overloads.call(cx, setter, name, [owner, value], span))
        return
    if special(cx, owner.type, f"set {name}"):
        value = held(value, cx.body)
        cx.evaluate(call_special(cx, owner, f"set {name}", [value], span) or value)
        return
    constructing = _is_constructed(cx, owner)
    if (
        not (info and isinstance(info.type, ClassType))
        or special(cx, owner.type, f"get {name}")
        or (info.frozen and not constructing)
    ):
        _refuse_assignment(cx, owner, name, span)
        return
    wanted = attribute_type(cx, info, name)
    if wanted is types.ERROR:
        cx.inference.learn_assigned((owner.type, name), value)
    if constructing and (wanted is None or name in info.type.attributes):
        wanted = _define(cx, info, name, declared, value, span)
    if wanted is None and info.find("constants", name):
        cx.report("read-only", f"`{name}` is a constant of `{info.type}`", span, help="assign it in `__init__` first")
        return
    if wanted is None:
        help = "assign it in `__init__` first"
        message = f"`{info.type}` has no attribute `{name}`"
        cx.report("unknown-attribute", message, span, **(suggestion(name, info.member_names(), span) or {"help": help}))
        return
    first: Any = info.find("declared", name)
    origin = Label(first.span if first else info.find("assigned_at", name) or info.span, "typed here")
    value = conversion.coerce(cx, value, wanted, "assignment-type", f"the attribute `{name}`", origin)
    cx.body.append(ir.SetAttribute(span, value, owner, name))
    cx.flow.forget_attributes(lambda place: place[0] is not None and name in place[1:])
    place = variables.place_of(ir.GetAttribute(wanted, span, owner, name))
    if place and isinstance(wanted, types.UnionType) and value.type not in (NONE, types.ERROR):
        cx.flow.set(place, Binding(value.type, wanted, span))


def _define(
    cx: Context, info: ClassInfo, name: str, declared: ir.Annotation | None, value: ir.Expression, span: Span
) -> Type:
    """In `__init__`, an assignment gives an attribute its type, and a further one may make it optional."""
    assert isinstance(info.type, ClassType)
    attributes = info.type.attributes
    cx.flow.set((None, name), Binding(NONE, NONE, span))  # It is set on this path.
    if name not in attributes:
        constant = info.find("constants", name)
        written = None
        if constant and constant.annotation:
            written = erased(info.with_shapes(name, annotation(cx, constant.annotation)).type)
        attributes[name] = erased(declared.type) if declared else written or variables.declared_type(cx, value)
    elif name not in info.declared and value.type is NONE:
        attributes[name] = common_type(attributes[name], value.type) or attributes[name]
    info.assigned_at.setdefault(name, span)
    return attributes[name]


def _refuse_assignment(cx: Context, owner: ir.Expression, name: str, span: Span) -> None:
    if conversion.may_be_none(owner):
        conversion.report_optional(cx, owner)
    else:
        cx.report("read-only", f"`{name}` of `{describe(owner.type)}` cannot be assigned", span)
