"""What a subclass owes its base. It is checked last, when all results and subclasses are known."""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.checker import objects
from ndscript.frontend.checker.context import BaseSession, Context
from ndscript.frontend.checker.definitions import ClassInfo, type_of
from ndscript.frontend.diagnostics import Label
from ndscript.typesys.relations import is_subtype
from ndscript.typesys.types import describe

# Each class has these for itself, with `other` of its own class.
_NOT_INHERITED = {"__init__", "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"}


def check_subclasses(session: BaseSession) -> None:
    for info in list(session.infos.values()):
        cx = session.top_level(info.module)
        _add_constant_getters(cx, info)
        for base in list(info.lineage())[1:]:
            _check_overrides(cx, info, base)


def _check_overrides(cx: Context, info: ClassInfo, base: ClassInfo) -> None:
    for name in (info.methods.keys() & base.methods.keys()) - _NOT_INHERITED:
        ours, theirs = info.methods[name].function, base.methods[name].function
        related = [Label(theirs.span, "overridden here")]
        if not is_subtype(type_of(ours, 1), type_of(theirs, 1)) and not (
            _always_raises(ours) and _same_inputs(ours, theirs)
        ):
            message = f"`{ours.name}` must be `{describe(type_of(theirs, 1))}` like `{theirs.name}`"
            cx.report("invalid-override", message, ours.span, related=related)
        elif _moves_a_name(ours, theirs):
            message = f"`{ours.name}` must have its parameters in the order of `{theirs.name}`"
            cx.report("invalid-override", message, ours.span, related=related)
        elif [_calling(p) for p in ours.parameters[1:]] != [_calling(p) for p in theirs.parameters[1:]]:
            message = f"`{ours.name}` must have the same defaults as `{theirs.name}`"
            cx.report("invalid-override", message, ours.span, related=related)
    for name in base.denied.keys() & info.member_names():
        cx.unsupported(
            f"asking for `{name}`, which only the subclass `{info.type}` has,",
            base.denied[name],
            help="use `isinstance`",
        )
    for name, span in base.used_through_instances.items():
        if name in info.statics or base.find("class_methods", name) or name == "replace":
            construct = f"calling `{name}` on an object, where the subclass `{info.type}` would change its meaning,"
            cx.unsupported(construct, span, help="call it on the class")


def _always_raises(function: ir.Function) -> bool:
    return function.annotation is None and len(function.body) == 1 and isinstance(function.body[0], ir.Raise)


def _same_inputs(one: ir.Function, other: ir.Function) -> bool:
    return type_of(one, 1).parameters == type_of(other, 1).parameters


def _moves_a_name(one: ir.Function, other: ir.Function) -> bool:
    """A call places its keywords by the class that it knows of."""
    places = {parameter.variable.name: index for index, parameter in enumerate(other.parameters)}
    return any(places.get(parameter.variable.name, index) != index for index, parameter in enumerate(one.parameters))


def _calling(parameter: ir.Parameter) -> object:
    """A call fills in defaults from the class that it knows of, so an override must not have others."""
    return parameter.kind == "variadic", parameter.kind == "keywords", parameter.default and parameter.default.span.text


def _add_constant_getters(cx: Context, info: ClassInfo) -> None:
    for name, reads in cx.session.shared_constants.items():
        wanted = [value.type for reader, value in reads if reader in info.lineage()]
        if not wanted or f"constant {name}" in info.code.methods:
            continue
        assigned = info.find("constants", name)
        span = cx.session.top_level(assigned.module).span(assigned.value)
        value = objects.constant_value(cx, assigned, span)
        if name in info.assigned_at or not all(is_subtype(value.type, type_) for type_ in wanted):
            message = f"`{name}` must stay a constant of type `{describe(wanted[0])}` in `{info.type}`"
            cx.report("invalid-override", message, info.assigned_at.get(name, span))
        receiver = ir.Parameter(ir.Variable("self"), info.type, span)
        getter = ir.Function(f"{info.type.name}.{name}", span, [receiver], value.type, [ir.Return(span, value)])
        info.code.methods[f"constant {name}"] = getter
        cx.session.program.functions.append(getter)
