"""Writing what makes text: `str`, `print` and formats."""

from __future__ import annotations

import re
import string

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.archives.writer import iteration
from ndscript.runtime.archives.writer.body import NOTHING, Body, Value
from ndscript.runtime.archives.writer.operators import SPELLED_OUT, called
from ndscript.runtime.archives.writer.script import refuse, visible
from ndscript.typesys import types
from ndscript.typesys.dtypes import NAMES
from ndscript.typesys.parsing import parse_type
from ndscript.typesys.relations import FIXED_TUPLES, contains
from ndscript.typesys.types import BOOL, INT, NONE, STR, ListType

_DTYPE_NAMES = {code: f"torch.{name}" for code, name in NAMES.items()}


def text_of(body: Body, value: Value) -> Value:
    shown = _shown(body, value)
    return shown if shown.type is STR else body.apply("str", STR, shown)


def _shown(body: Body, value: Value) -> Value:
    """What to hand torch for the text of `value`. It knows nothing of `__str__`, and has other words for an enum."""
    type_ = value.type
    if isinstance(type_, types.EnumType):
        if own := body.script.program.classes[type_].methods.get("__str__"):
            return body.copy(Value(body.script.call(own, [value.text]), STR))
        if body.script.program.classes[type_].enum_base != "Enum":  # An `IntEnum` or a `StrEnum` shows its value.
            return body.copy(Value(f"({value.text}).value", type_.value_type))
        return body.apply("add", STR, body.script.literal(f"{type_.name}."), f"({value.text}).name")
    for name in ("__str__", "__repr__") if isinstance(type_, types.ClassType) else ():
        if name in body.script.program.classes[type_].methods:
            return body.copy(Value(f"({value.text}).{body.script.method_name(type_, name)}()", STR))
    if type_ is types.VariadicTupleType(INT):
        form = body.copy(Value('"({})"', STR))
        with body.block(f"if {body.apply('eq', BOOL, body.apply('len', INT, value), '1').text}"):
            body.assign(form, Value('"({},)"', STR))
        return body.apply("format", STR, form, body.apply("slice", STR, body.apply("str", STR, value), "1", "-1", "1"))
    if contains(type_, lambda part: isinstance(part, types.ClassType | types.EnumType | types.VariadicTupleType)):
        refuse(f"the text of a `{types.describe(type_)}`", body.span)
    return value


@rule(SPELLED_OUT, "ndscript::named_dtypes")
def _named_dtypes(body: Body, node: ir.OperatorCall) -> Value:
    value, places = node.arguments
    assert isinstance(places, ir.Constant)
    return _with_names(body, body.atom(value), parse_type(places.value))


def _with_names(body: Body, value: Value, places: types.Type) -> Value:
    """The text of `value`, whose dtypes stand at `places`."""
    type_ = value.type
    if isinstance(type_, types.OptionalType):
        named = body.copy(Value('"None"', STR))
        with body.block(f"if {body.apply('__isnot__', BOOL, value, 'None').text}"):
            body.assign(named, _with_names(body, body.hold(body.fitted(value, type_.element)), places))
        return named
    if type_ is INT and places is types.DTYPE:
        names = body.script.constant(_DTYPE_NAMES, types.DictType(INT, STR), body.span)
        return body.apply("get", STR, names, value, body.apply("str", STR, value))
    if type_ in (INT, BOOL, NONE):
        return text_of(body, value)
    if isinstance(type_, ListType) and places.parts:
        texts, source = body.copy(iteration.list_of(body, [], STR)), iteration.sequence(body, value)
        iteration.each(body, source, lambda item: iteration.append(body, texts, _with_names(body, item, *places.parts)))
        return body.apply("format", STR, '"[{}]"', body.apply("join", STR, '", "', texts))
    if isinstance(type_, types.TupleType) and places.parts:
        items = [
            _with_names(body, body.hold(item), part) for item, part in zip(iteration.tuple_items(value), places.parts)
        ]
        return body.apply("format", STR, f'"({", ".join(["{}"] * len(items))}{"," * (len(items) == 1)})"', *items)
    return refuse("the text of this container of dtypes", body.span)


@rule(SPELLED_OUT, "aten::str")
def _text(body: Body, node: ir.OperatorCall) -> Value:
    return text_of(body, body.atom(node.arguments[0]))


@rule(SPELLED_OUT, "ndscript::print")
def _print(body: Body, node: ir.OperatorCall) -> Value:
    values, separator, end, _ = node.arguments
    if not (isinstance(values, ir.Collection) and _is(end, "\n")):
        refuse("`end=` of `print`", body.span)
    *items, between = body.operands([*values.items, separator])
    if not _is(separator, " "):
        items = [body.apply("join", STR, between, iteration.list_of(body, [text_of(body, v) for v in items], STR))]
    body.line(f"print({', '.join(_shown(body, item).text for item in items)})")
    return NOTHING


@rule(SPELLED_OUT, "ndscript::warn")
def _warn(body: Body, node: ir.OperatorCall) -> Value:
    warning = node.arguments[0]
    return called(body, "aten::warn", body.operands(getattr(warning, "arguments", [warning])), {}, NONE)


@rule(SPELLED_OUT, "aten::format")
def _format(body: Body, node: ir.OperatorCall) -> Value | None:
    """torch knows no field but `{}`, and no escapes."""
    template, *rest = node.arguments
    if not isinstance(template, ir.Constant):
        return None
    values, pieces, unnumbered = body.operands(rest), list[Value](), iter(range(len(rest)))
    try:
        for text, field, spec, conversion in string.Formatter().parse(template.value):
            pieces += [Value(body.script.literal(text), STR)] if text else []
            if spec or conversion not in (None, "s"):
                refuse(f"the format `{':' + spec if spec else f'!{conversion}'}`", body.span)
            if field is not None:
                pieces.append(text_of(body, values[int(field) if field else next(unnumbered)]))
    except (ValueError, IndexError, StopIteration):
        refuse(f"the format {template.value[:40]!r}", body.span)
    return body.apply("join", STR, '""', iteration.list_of(body, pieces, STR))


@rule(SPELLED_OUT, "ndscript::format_value", "ndscript::format_fields")
def _format_value(body: Body, node: ir.OperatorCall) -> Value:
    if not _is(node.arguments[1], ""):
        refuse("a format with a specification or with named fields", body.span)
    return text_of(body, body.atom(node.arguments[0]))


@rule(SPELLED_OUT, "ndscript::percent_format")
def _percent_format(body: Body, node: ir.OperatorCall) -> Value:
    template, values = body.operands(node.arguments)
    visible(values.type, body.span)
    items = iteration.tuple_items(values) if isinstance(values.type, FIXED_TUPLES) else [values]
    if not isinstance(written := getattr(node.arguments[0], "value", None), str):
        return body.apply("percentFormat", STR, template, *items)
    parts, pieces = re.split(r"(%.?)", written), list[Value]()
    if not {"%%", "%s", "%d", "%i", "%f"} >= set(parts[1::2]) or len(parts[1::2]) - parts.count("%%") != len(items):
        refuse(f"the format {written[:40]!r}", body.span)
    for index, part in enumerate(parts):
        if index % 2 == 0 or part == "%%":
            pieces.append(Value(body.script.literal(part.replace("%%", "%")), STR))
        elif part == "%s":
            pieces.append(text_of(body, items.pop(0)))
        else:
            pieces.append(body.apply("percentFormat", STR, f'"{part}"', items.pop(0)))
    return body.apply("join", STR, '""', iteration.list_of(body, pieces, STR))


@rule(SPELLED_OUT, "aten::mul.str", "aten::mul.str_right")
def _repeat(body: Body, node: ir.OperatorCall) -> Value:
    text, count = sorted(body.operands(node.arguments), key=lambda value: value.type is INT)
    return body.apply("join", STR, '""', body.apply("mul", ListType(STR), iteration.list_of(body, [text], STR), count))


def _is(node: ir.Expression, value: object) -> bool:
    return isinstance(node, ir.Constant) and type(node.value) is type(value) and node.value == value


@rule(
    SPELLED_OUT,
    *(f"aten::{name}" for name in ("find", "rfind", "index.str", "rindex", "count.", "startswith", "endswith")),
)
def _search(body: Body, node: ir.OperatorCall) -> Value | None:
    """To torch an `end` of -1 is the very end, and there is no None."""
    if all(_is(bound, None) for bound in node.arguments[2:]):
        return None
    text, wanted, start, end = body.operands(node.arguments)
    length = body.apply("len", INT, text)
    start, end = iteration.or_else(body, start, Value("0", INT)), body.copy(iteration.or_else(body, end, length))
    with body.block(f"if {body.apply('lt', BOOL, end, '0').text}"):
        body.assign(end, body.apply("ops.prim.max", INT, body.apply("add", INT, end, length), "0"))
    return called(body, node.operator.schema.name, [text, wanted, start, end], {}, node.type)


@rule(SPELLED_OUT, "aten::rsplit")
def _split_from_the_right(body: Body, node: ir.OperatorCall) -> Value | None:
    """torch's splits at each space, where Python's splits at runs of any white space."""
    return None if node.arguments[1].type is STR else refuse("`rsplit` without a separator", body.span)
