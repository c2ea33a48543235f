"""Making a value fit a type: as it is, by a conversion that TorchScript makes silently, or not at all.

A display such as `[]` or `[1, None]` has no type of its own until it meets one, so converting it types it afresh.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import powers, prelude, totals
from ndscript.frontend.checker.context import Context, after, failed, held, literal, quoted
from ndscript.frontend.checker.definitions import Rest
from ndscript.frontend.constants import Device
from ndscript.frontend.diagnostics import Label
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, common_type, contains, is_subtype, join, without
from ndscript.typesys.types import ERROR, FLOAT, INT, NONE, NUMBER, STR, TENSOR, ListType, Type, describe

_IMPLICIT: dict[tuple[Type, Type], str] = {
    (INT, FLOAT): "aten::Float.int",
    (types.BOOL, INT): "aten::Int.bool",
    (types.BOOL, FLOAT): "aten::Float.bool",
    (NUMBER, FLOAT): "aten::Float.Scalar",
    (NUMBER, INT): "aten::Int.Scalar",
    (TENSOR, INT): "aten::IntImplicit",
    (TENSOR, FLOAT): "aten::FloatImplicit",
    (TENSOR, NUMBER): "aten::ScalarImplicit",
    (STR, types.DEVICE): "aten::device",
    (INT, types.COMPLEX): "aten::Complex.Scalar",
    (FLOAT, types.COMPLEX): "aten::Complex.Scalar",
}
_OPTIONAL_DEVICE = types.OptionalType(types.DEVICE)
_ITERABLES = (ListType, types.SetType, types.VariadicTupleType, types.SequenceType, types.IteratorType)


def primitive(cx: Context, name: str, result: Type, span: Span, *arguments: ir.Expression) -> ir.Expression:
    """A call of the overload `name`, for rules that have already decided which one they need."""
    base, _, overload = name.partition(".")
    signature = next(found for found in cx.session.operators.overloads(base) if found.overload == overload)
    return ir.OperatorCall(result, span, signature, list(arguments))


def has_error(type_: Type) -> bool:
    return type_ is ERROR or (bool(type_.parts) and contains(type_, lambda part: part is ERROR))


def joined(found: Iterable[Type], empty: Type) -> Type:
    result: Type = types.NEVER
    for type_ in dict.fromkeys(found):
        result = join(result, type_)
    return empty if result is types.NEVER else result


def element_of(type_: Type) -> Type | None:
    """What a loop over `type_` gives, if it can be looped over."""
    if isinstance(type_, (*_ITERABLES, types.DictType)):
        return type_.parts[0]
    if isinstance(type_, FIXED_TUPLES):
        return joined(type_.elements, types.NEVER)
    if isinstance(type_, types.UnionType) and all(isinstance(m, (*_ITERABLES, *FIXED_TUPLES)) for m in type_.members):
        return joined([element_of(member) or ERROR for member in type_.members], types.NEVER)
    return type_ if type_ in (STR, TENSOR, ERROR) else None


def iterable(cx: Context, value: ir.Expression) -> ir.Expression | None:
    """`value` as something that `ir.For` can take."""
    value = totals.as_tensor(cx, value) or value
    element = element_of(value.type)
    if element is None:
        routine = (
            cx.session.method(cx.session.infos[value.type], "__iter__") if value.type in cx.session.infos else None
        )
        result = (
            cx.session.result_of(cx, routine, value.span) if routine and len(routine.function.parameters) == 1 else None
        )
        return (
            ir.MethodCall(result, value.span, "__iter__", [value]) if isinstance(result, types.IteratorType) else None
        )
    if isinstance(value.type, types.DictType):
        return primitive(cx, "aten::keys.dict", ListType(element), value.span, value)
    if value.type is TENSOR:
        return primitive(cx, "ndscript::rows", ListType(TENSOR), value.span, value)
    return ir.Cast(types.IteratorType(element), value.span, value) if value.type is STR else value


def tuple_items(value: ir.Expression, body: ir.Body) -> list[ir.Expression]:
    """The items of a tuple of fixed length. The tuple itself is evaluated in `body`."""
    assert isinstance(value.type, FIXED_TUPLES)
    elements, span = value.type.elements, value.span
    if isinstance(value, ir.Collection):
        return list(value.items)
    if isinstance(value, ir.Constant):
        return [ir.Constant(element, span, item) for element, item in zip(elements, value.value)]
    owner = value if isinstance(value, ir.Load) else held(value, body)
    return [ir.TupleItem(element, span, owner, index) for index, element in enumerate(elements)]


def is_shape(cx: Context, value: ir.Expression) -> bool:
    """`x.shape` is a list to TorchScript and a tuple to Python, so it serves as either."""
    if isinstance(value, ir.OperatorCall) and value.type is ListType(INT):
        name = value.operator.schema.name
        is_derived = name in ("aten::slice", "aten::add") and is_shape(cx, value.arguments[0])
        return is_derived or name in ("aten::size", "aten::Size")
    binding = cx.flow.bindings.get(value.variable) if isinstance(value, ir.Load) else None
    return binding is not None and binding.origin == "shape"


def is_range(value: ir.Expression) -> bool:
    return isinstance(value, ir.OperatorCall) and value.operator.schema.name == "ndscript::range"


def convert(cx: Context, value: ir.Expression, target: Type, implicit: bool = True) -> ir.Expression | None:
    """`value` as a `target`, or None. Without `implicit`, only what changes no value is allowed."""
    source = value.type
    if source is target:
        return value
    if isinstance(value, ir.Cast) and value.checked and is_subtype(value.value.type, target):
        return value.value
    if cx.session.interfaces and isinstance(source, types.ClassType):
        cx.session.infer_interface_methods(source)
    if is_subtype(source, target):
        if cx.inference.pending and has_error(source):
            cx.inference.learn(value, target)
        return value
    if isinstance(target, types.UnionType):
        for attempt in (False, True) if implicit else (False,):
            for member in target.members:
                if converted := convert(cx, value, member, attempt):
                    return converted
    if retyped := _retyped(cx, value, target, implicit):
        return retyped
    return _implicitly(cx, value, target) if implicit else None


def changes_kind(value: ir.Expression, target: Type) -> bool:
    """Whether `value` would have to turn from a tensor into a number, or from a tuple into a list.

    TorchScript does that to an argument or a result. What is stored, or annotated, stays as it is.
    """
    wanted = without(target, NONE)
    if is_subtype(value.type, target):
        return False
    if isinstance(value, ir.Collection) and isinstance(value.type, types.TupleType) and type(wanted) is types.TupleType:
        return any(map(changes_kind, value.items, wanted.parts))
    return value.type is TENSOR or (isinstance(value.type, FIXED_TUPLES) and isinstance(wanted, ListType))


def convert_items(cx: Context, items: Sequence[ir.Expression], targets: Sequence[Type], implicit: bool) -> Any:
    """The items of a list, a set or a dict."""
    return None if any(map(changes_kind, items, targets)) else convert_each(cx, items, targets, implicit)


def convert_each(cx: Context, items: Iterable[ir.Expression], targets: Iterable[Type], implicit: bool) -> Any:
    converted: list[ir.Expression | None] = []
    for item, target in zip(items, targets):
        if isinstance(item, ir.Spread):
            converted.append(item if is_subtype(item.type, target) else None)
        else:
            converted.append(convert(cx, item, target, implicit))
    return None if None in converted else converted


def _retyped(cx: Context, value: ir.Expression, target: Type, implicit: bool) -> ir.Expression | None:
    match value:
        case ir.Collection(items=items) if isinstance(value.type, ListType | types.SetType):
            if not isinstance(target, (type(value.type), types.SequenceType, types.IteratorType)):
                return None
            converted = convert_items(cx, items, [target.parts[0]] * len(items), implicit)
            return (
                None if converted is None else ir.Collection(value.type.with_parts(target.parts), value.span, converted)
            )
        case ir.Collection(items=items) if isinstance(value.type, types.TupleType) and isinstance(
            target, types.TupleType
        ):
            converted = convert_each(cx, items, target.parts, implicit) if len(items) == len(target.parts) else None
            return None if converted is None else ir.Collection(target, value.span, converted)
        case ir.Dictionary(items=items) if isinstance(target, types.TypedDictType):
            keys = [key.value if isinstance(key, ir.Constant) and key.type is STR else None for key in items[::2]]
            if not target.required <= set(keys) <= target.fields.keys():
                return None
            converted = convert_items(
                cx, items, [part for key in keys for part in (STR, target.fields[str(key)])], implicit
            )
            plain = types.DictType(*target.parts)
            return (
                None if converted is None else ir.Cast(target, value.span, ir.Dictionary(plain, value.span, converted))
            )
        case ir.Dictionary(items=items) if isinstance(target, types.DictType):
            converted = convert_items(cx, items, target.parts * len(items), implicit)
            return None if converted is None else ir.Dictionary(target, value.span, converted)
        case ir.Conditional() if converted := convert_each(
            cx, [value.then, value.otherwise], [target, target], implicit
        ):
            return ir.Conditional(target, value.span, value.test, *converted)
        case ir.Block() if result := convert(cx, value.result, target, implicit):
            return after(value.body, result)
    return None


def _implicitly(cx: Context, value: ir.Expression, target: Type) -> ir.Expression | None:
    source, span = value.type, value.span
    if isinstance(source, types.UnionType) and target is FLOAT and set(source.members) == {INT, FLOAT}:
        source = NUMBER
    source, target = (INT if type_ is types.DTYPE else type_ for type_ in (source, target))
    if not cx.session.is_archive and (converted := _as_in_python(cx, value, target)):
        return converted
    if name := _IMPLICIT.get((source, target)):
        if isinstance(value, ir.Constant) and target is FLOAT:
            return literal(float(value.value), span)
        if isinstance(value, ir.Constant) and value.value == "cpu":
            return ir.Constant(target, span, Device("cpu"))
        return primitive(cx, name, target, span, value)
    if (plain := mixed_in(cx, value)) is not value:
        return convert(cx, plain, target)
    if isinstance(source, FIXED_TUPLES):
        return _from_tuple(cx, value, target)
    if isinstance(source, types.VariadicTupleType | types.SequenceType) and target is ListType(source.element):
        return primitive(cx, "aten::list.iterable", target, span, value)
    if source is types.SequenceType(types.ANY) and target in (ListType(INT), ListType(TENSOR)):
        # A bare `Sequence` says nothing of its items, so the run looks at them.
        return ir.Cast(
            target, span, primitive(cx, "aten::list.iterable", ListType(types.ANY), span, value), checked=True
        )
    if is_range(value) and target is types.SequenceType(INT):
        return primitive(cx, "aten::list.iterable", ListType(INT), span, value)
    if (
        isinstance(target, types.IteratorType)
        and (converted := iterable(cx, value))
        and is_subtype(converted.type, target)
    ):
        return converted
    if isinstance(target, types.TupleType | types.VariadicTupleType) and is_shape(cx, value):
        if all(is_subtype(INT, part) for part in target.parts):
            length = len(target.parts) if isinstance(target, types.TupleType) else None
            return primitive(cx, "ndscript::tuple", target, span, value, literal(length, span))
    binding = cx.flow.bindings.get(value.variable) if isinstance(value, ir.Load) else None
    if binding and isinstance(binding.meaning, Rest) and isinstance(source, ListType):
        return _from_rest(cx, value, binding.meaning, target)
    return None


def _as_in_python(cx: Context, value: ir.Expression, target: Type) -> ir.Expression | None:
    """The conversions that source has and torch.jit lacks, and the one in which torch.jit drops a fraction."""
    source = value.type
    if target is INT and source is NUMBER:
        return prelude.call(cx, "whole_number", value.span, value)
    if target is INT and powers.is_whole(cx, value):
        return powers.as_int(cx, value)
    if totals.is_total(source) and target is TENSOR:
        return totals.as_tensor(cx, value)
    if source is totals.TEST_OR_TENSOR and target is types.BOOL:
        return primitive(cx, "ndscript::truth.tensors", target, value.span, value)
    if totals.is_total(source) and (target in (FLOAT, NUMBER) or (target is INT and totals.is_settled(cx))):
        return totals.for_both([value], lambda sides: convert(cx, sides[0], target))
    if isinstance(source, types.UnionType) and target in (types.DEVICE, _OPTIONAL_DEVICE):
        return _as_device(cx, value, target)
    return None


def _as_device(cx: Context, value: ir.Expression, target: Type) -> ir.Expression | None:
    members = set(types.members_of(value.type))
    if members.isdisjoint({STR, types.DEVICE}) or not members <= {STR, INT, *types.members_of(target)}:
        return None
    return ir.Cast(target, value.span, prelude.call(cx, "named_device", value.span, value))


def _from_rest(cx: Context, value: ir.Expression, rest: Rest, target: Type) -> ir.Expression | None:
    item, span = value.type.parts[0], value.span
    if isinstance(target, types.VariadicTupleType) and is_subtype(item, target.element):
        return primitive(cx, "ndscript::tuple", target, span, value, literal(None, span))
    if not isinstance(target, types.TupleType) or rest.length not in (None, length := len(target.parts)):
        return None
    as_tuple = primitive(cx, "ndscript::tuple", types.TupleType([item] * length), span, value, literal(length, span))
    return convert(cx, as_tuple, target)


def mixed_in(cx: Context, value: ir.Expression) -> ir.Expression:
    """A member of an `IntEnum`, or of an enum that also derives from `str`, serves as its value."""
    if isinstance(value.type, types.EnumType) and (info := cx.session.infos.get(value.type)):
        if info.code.enum_mixin or info.code.enum_base != "Enum":
            return primitive(cx, "prim::EnumValue", value.type.value_type, value.span, value)
    return value


def _from_tuple(cx: Context, value: ir.Expression, target: Type) -> ir.Expression | None:
    body: ir.Body = []
    items = tuple_items(value, body)
    if isinstance(target, ListType | types.VariadicTupleType | types.SequenceType):
        converted = convert_each(cx, items, [target.element] * len(items), implicit=True)
        target = types.VariadicTupleType(target.element) if isinstance(target, types.SequenceType) else target
    elif isinstance(target, types.TupleType) and len(items) == len(target.parts):
        converted = convert_each(cx, items, target.parts, implicit=True)
    else:
        return None
    return None if converted is None else after(body, ir.Collection(target, value.span, converted))


def broadcast(cx: Context, value: ir.Expression, target: Type, length: int) -> ir.Expression | None:
    """One number, where a parameter takes it for a list of `length`."""
    listed = without(target, NONE)
    if not isinstance(listed, ListType) or value.type not in (INT, FLOAT):
        return None
    item = convert(cx, value, listed.element)
    if item is None:
        return None
    body: ir.Body = []
    once = item if length == 1 or isinstance(item, ir.Load) else held(item, body)
    return after(body, ir.Collection(listed, item.span, [once] * length))


def unified(cx: Context, one: ir.Expression, other: ir.Expression) -> tuple[Type, ir.Expression, ir.Expression] | None:
    """Two values that meet, as in `a if test else b`, under one type."""
    if common := common_type(one.type, other.type):
        return common, one, other
    if converted := convert(cx, other, one.type, implicit=False):
        return one.type, one, converted
    if converted := convert(cx, one, other.type, implicit=False):
        return other.type, converted, other
    return None


def explanation(cx: Context, value: ir.Expression) -> dict[str, Any]:
    """The details of a diagnostic about `value`, where its type may surprise its author."""
    binding = cx.flow.bindings.get(value.variable) if isinstance(value, ir.Load) else None
    if binding and binding.origin == "unannotated":
        name = quoted(value.span)
        return {
            "help": f"{name} has no annotation, so it is a Tensor",
            "related": [Label(binding.span, "declared here")],
        }
    if isinstance(value.type, types.FutureType):
        return {"help": "`torch.jit.wait` gives the value of a future"}
    return {}


def report_optional(cx: Context, value: ir.Expression) -> ir.Expression:
    name = quoted(value.span)
    message = f"{name} may be None here: its type is `{describe(value.type)}`"
    test = f"`{value.span.text} is not None`" if name.startswith("`") else "it against None"
    return cx.report("optional-operand", message, value.span, label="may be None", help=f"test {test} first")


def may_be_none(value: ir.Expression) -> bool:
    return isinstance(value.type, types.UnionType) and NONE in value.type.members


def coerce(
    cx: Context,
    value: ir.Expression,
    target: Type,
    code: str,
    subject: str,
    origin: Label | None = None,
    help: str = "",
) -> ir.Expression:
    """`value` as a `target`. If it is none, that is reported, and the check goes on as though it were."""
    if not (code == "assignment-type" and changes_kind(value, target)) and (converted := convert(cx, value, target)):
        return converted
    if code == "return-type" and (value.type, target) == (vocabulary.ARRAY, TENSOR):  # The host gets an array anyway.
        return ir.Cast(TENSOR, value.span, value)
    details = explanation(cx, value)
    if value.type is TENSOR and target in (INT, FLOAT, types.BOOL) and not details:
        details["help"] = f"`{target}(...)` gives the value of a tensor with one element"
    if may_be_none(value) and is_subtype(without(value.type, NONE), target):
        details["help"] = f"{quoted(value.span)} may be None: test it with `is not None` first"
    details["related"] = [*details.get("related", ()), *([origin] if origin else [])]
    message = f"{subject} must be `{describe(target)}`, not `{describe(value.type)}`"
    if help:
        message += f": {help}"
    cx.report(code, message, value.span, label=f"this is `{describe(value.type)}`", **details)
    return after([ir.Evaluate(value.span, value)], ir.Cast(target, value.span, failed(value.span)))
