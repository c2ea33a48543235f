"""Quicker spellings of an operator on Python's own values, which the types and constants of one call allow."""

from __future__ import annotations

import ast
import string
from collections.abc import Callable
from itertools import islice
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.bytecode.emit import templates
from ndscript.runtime.bytecode.emit.nodes import Steady
from ndscript.runtime.bytecode.emit.writer import Writer
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.typesys import types
from ndscript.typesys.types import BOOL, FLOAT, INT, STR, ListType

Idiom = Callable[[Writer, ir.OperatorCall], ast.expr | None]
IDIOMS: dict[str, Idiom] = {}
_SHOWN_BY_PYTHON = (INT, FLOAT, BOOL, STR)
_SIZED = (ListType, types.DictType, types.SetType, types.StringType)
# No other name leads to the lists that these make.
_NEW_LISTS = {f"aten::{name}" for name in "slice add mul copy list split rsplit splitlines keys values items".split()}
_MOST_PIECES = 32


def idiom(names: str) -> Callable[[Idiom], Idiom]:
    """`names` are separated by spaces, and those without a namespace are in `aten`."""

    def register(function: Idiom) -> Idiom:
        IDIOMS.update({name if "::" in name else f"aten::{name}": function for name in names.split()})
        return function

    return register


def spelled(writer: Writer, text: str, *operands: ir.Expression) -> ast.expr:
    template = templates.parsed(text, tuple("abc"[: len(operands)]), False)
    result: ast.expr = templates.paste(writer, template, writer.operands(operands))
    return result


def _is(node: ir.Expression, value: Any) -> bool:
    return type(node) is ir.Constant and type(node.value) is type(value) and node.value == value


def _arguments_of(node: ir.Expression, name: str) -> list[ir.Expression]:
    return node.arguments if type(node) is ir.OperatorCall and node.operator.schema.name == name else []


def measured_by(node: ir.Expression) -> list[ir.Expression]:
    """The tensor, if this is the list of its sizes."""
    return _arguments_of(node, "aten::size") if isinstance(node.type, ListType) else []


def as_float(node: ir.Expression) -> ir.Expression:
    is_exact = type(node) is ir.Constant and type(node.value) is int and abs(node.value) < 2**53
    return ir.Constant(FLOAT, node.span, float(node.value)) if is_exact else node  # type: ignore[attr-defined]


@idiom("add sub mul div lt le gt ge eq ne")
def _arithmetic(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    operator = node.operator
    assert isinstance(operator, Operator)
    if operator.overload in ("float_int", "int_float"):  # CPython is quick only where both are floats.
        return spelled(writer, str(operator.inline), *map(as_float, node.arguments))
    if operator.overload == "int" and operator.name in ("aten::gt", "aten::ne", "aten::eq"):
        measured = _arguments_of(node.arguments[0], "aten::len")
        if measured and isinstance(measured[0].type, _SIZED) and _is(node.arguments[1], 0):
            return spelled(writer, "not a" if operator.name == "aten::eq" else "not not a", *measured)
    if operator.overload == "t" and operator.name in ("aten::eq", "aten::ne"):
        tensors = [tensor for part in node.arguments for tensor in measured_by(part)]
        if len(tensors) == 2:
            return spelled(writer, f"a.shape {'==' if operator.name == 'aten::eq' else '!='} b.shape", *tensors)
    return _concatenated(writer, node) if (operator.name, operator.overload) == ("aten::add", "str") else None


@idiom("pow")
def _power(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    base, exponent = node.arguments[0], as_float(node.arguments[-1])
    if base.type in (INT, FLOAT) and any(_is(exponent, small) for small in (2.0, 3.0, 4.0)):
        return spelled(writer, "a ** b if a < 1e70 and a > -1e70 else power(a, b)", base, exponent)
    return None


@idiom("__lshift__")
def _shifted(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    """Such as the bit that stands for a member of a set."""
    value = node.arguments[0]
    if node.type is not INT or type(value) is not ir.Constant:
        return None
    return spelled(writer, f"a << b if b < {64 - value.value.bit_length()} else shift_left(a, b)", *node.arguments)


def _joined(writer: Writer, pieces: list[ir.Expression]) -> ast.expr:
    """An f-string of pieces that Python shows itself."""
    inner = [(_arguments_of(piece, "aten::str") or [piece])[0] for piece in pieces]
    shown = writer.operands([part if part.type in _SHOWN_BY_PYTHON else piece for part, piece in zip(inner, pieces)])
    fields = [
        piece if type(getattr(piece, "value", None)) is str else ast.FormattedValue(piece, -1, None, **writer.at)
        for piece in shown
    ]
    return ast.JoinedStr(fields, **writer.at)


def _concatenated(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    pieces = node.arguments
    while len(pieces) < _MOST_PIECES and pieces[0].type is STR and (left := _arguments_of(pieces[0], "aten::add")):
        pieces = [*left, *pieces[1:]]
    return _joined(writer, pieces) if len(pieces) > 2 else None


@idiom("join")
def _f_string(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    separator, pieces = node.arguments
    if _is(separator, "") and type(pieces) is ir.Collection and isinstance(pieces.type, ListType):
        if 0 < len(pieces.items) < _MOST_PIECES and not any(type(item) is ir.Spread for item in pieces.items):
            return _joined(writer, pieces.items)
    return None


def _are_plain(values: list[ir.Expression]) -> bool:
    return all(value.type in _SHOWN_BY_PYTHON and type(value) is not ir.Spread for value in values)


@idiom("str ndscript::format_value")
def _shown(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    result = str if node.operator.schema.name == "aten::str" else format
    is_plain = _are_plain(node.arguments)
    return writer.call(writer.known(result, result.__name__), *writer.operands(node.arguments)) if is_plain else None


@idiom("format")
def _formatted(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    template, *values = node.arguments
    if type(template) is not ir.Constant or not _are_plain(values):
        return None
    try:
        fields = [field for field in string.Formatter().parse(template.value) if field[1] is not None]
    except ValueError:
        return None
    # A field with a name could look inside its value.
    if len(fields) > len(values) or any(name or "{" in str(spec) or conversion for _, name, spec, conversion in fields):
        return None
    return writer.call(writer.known(str.format, "format"), *writer.operands(node.arguments))


@idiom("ndscript::percent_format")
def _percent_formatted(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    template, values = node.arguments
    parts = values.type.elements if isinstance(values.type, types.TupleType) else [values.type]
    if type(template) is ir.Constant and "%(" not in template.value and all(part in _SHOWN_BY_PYTHON for part in parts):
        return spelled(writer, "a % b", template, values)
    return None


@idiom("startswith endswith find rfind count index strip lstrip rstrip split rsplit replace pop")
def _without_defaults(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    """These methods have Python's own defaults, which it takes longer to be told."""
    operator, given = node.operator, list(node.arguments)
    assert isinstance(operator, Operator)
    method = operator.name.removeprefix("aten::")
    if not (operator.inline or "").startswith(f"self.{method}("):
        return None
    while _is(given[-1], operator.schema.parameters[len(given) - 1].default):
        given.pop()
    owner, *rest = writer.operands(given)
    return writer.call(writer.attribute(owner, method), *rest)


@idiom("ndscript::range")
def _range(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    start, stop, step = node.arguments
    if not _is(step, 1):
        return None
    return spelled(writer, "range(a)", stop) if _is(start, 0) else spelled(writer, "range(a, b)", start, stop)


@idiom("ndscript::min ndscript::max ndscript::sorted")
def _without_key(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    items, key, *rest = node.arguments
    if node.operator.overload or not _is(key, None) or not all(_is(reverse, False) for reverse in rest):
        return None
    return spelled(writer, f"{node.operator.schema.name.partition('::')[2]}(a)", items)


@idiom("ndscript::any ndscript::all")
def _quantified(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    if node.arguments[0].type.parts not in [(kind,) for kind in _SHOWN_BY_PYTHON]:
        return None
    result = any if node.operator.schema.name == "ndscript::any" else all
    return writer.call(writer.known(result, result.__name__), writer.expression(node.arguments[0]))


def items_of(writer: Writer, node: ir.Expression) -> ast.expr:
    """What a loop goes through. It takes the length of a list once, so that appending cannot make it endless."""
    result = writer.expression(node)
    if is_steady(node) or not isinstance(node.type, ListType):
        return result
    result = writer.hold(result)
    return writer.call(writer.known(islice, "islice"), result, writer.call(writer.known(len, "len"), result))


def is_steady(node: ir.Expression) -> bool:
    """Whether it is known to be no list that could grow while a loop goes through it."""
    if type(node) is ir.Cast and not node.checked:
        return is_steady(node.value)
    if type(node) is ir.OperatorCall and node.operator.schema.name in _NEW_LISTS:
        return True
    return type(node) in (ir.Collection, Steady) or isinstance(node.type, types.StringType | types.TupleType)


@idiom("ndscript::enumerate")
def _enumerated(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    source, start = node.arguments
    cannot_wrap = type(start) is ir.Constant and start.value < 2**62
    return spelled(writer, "enumerate(a, b)", source, start) if cannot_wrap and is_steady(source) else None


@idiom("ndscript::zip")
def _zipped(writer: Writer, node: ir.OperatorCall) -> ast.expr | None:
    sources, strict = node.arguments
    if type(sources) is not ir.Collection or not _is(strict, False):
        return None
    if not all(type(source) is not ir.Spread and is_steady(source) for source in sources.items):
        return None
    return writer.call(writer.known(zip, "zip"), *writer.operands(sources.items))
