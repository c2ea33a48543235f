"""What operators meant in older versions of the format, written in today's operators.

`gelu` needs no entry: all that version 10 did was to give it a further parameter.
"""

from __future__ import annotations

from collections.abc import Callable

from ndscript.frontend import ir
from ndscript.frontend.checker import conditions, overloads
from ndscript.frontend.checker.arguments import Arguments
from ndscript.frontend.checker.context import Context, after, held, literal
from ndscript.frontend.checker.overloads import Keyword
from ndscript.frontend.source import Span
from ndscript.typesys.types import BOOL, FLOAT, INT, NONE, NUMBER, TENSOR, OptionalType, Type

_Upgrader = Callable[[Context, str, Arguments, Span], ir.Expression | None]


def old_meaning(cx: Context, version: int, name: str, given: Arguments, span: Span) -> ir.Expression | None:
    """None where the call means what it means today."""
    last, upgrade = _UPGRADERS.get(name, (0, None))
    if upgrade is None or version > last:
        return None
    body: ir.Body = []
    positional = [held(value, body) for value in given.positional]
    keywords = [keyword._replace(value=held(keyword.value, body)) for keyword in given.keywords]
    upgraded = upgrade(cx, name, Arguments(positional, keywords), span)
    return upgraded and after(body, upgraded)


def _either(test: ir.Expression, then: ir.Expression | None, otherwise: ir.Expression | None) -> ir.Expression | None:
    if isinstance(test, ir.Constant):
        return then if test.value else otherwise
    return then and otherwise and ir.Conditional(then.type, test.span, test, then, otherwise)


def _is_a(value: ir.Expression, type_: Type) -> ir.Expression:
    return conditions.instance_test(value, type_, value.span)


def _divide(cx: Context, name: str, given: Arguments, span: Span) -> ir.Expression | None:
    """It truncated where neither operand is floating."""
    values, keywords = given
    if len(values) != 2 or values[0].type is not TENSOR or any(item.name == "rounding_mode" for item in keywords):
        return None
    tests = [
        overloads.call(cx, "aten::is_floating_point", "div", [value], span)
        if value.type is TENSOR
        else _is_a(value, FLOAT)
        for value in [*values, *(keyword.value for keyword in keywords)]
    ]
    truncating = [Keyword("rounding_mode", literal("trunc", span), span), *keywords]
    return _either(
        tests[1] if values[1].type is FLOAT else ir.Logical(BOOL, span, "or", tests),
        overloads.apply(cx, name, values, span, keywords),
        overloads.apply(cx, name, values, span, truncating),
    )


def _full(cx: Context, name: str, given: Arguments, span: Span) -> ir.Expression | None:
    """Without a dtype it gave floats, whatever it was to be filled with."""
    values, keywords = given
    if len(values) != 2 or any(keyword.name == "out" for keyword in keywords):
        return None
    dtype = next((keyword.value for keyword in keywords if keyword.name == "dtype"), literal(None, span))
    floating = overloads.apply(cx, "aten::Float", [ir.Cast(NUMBER, span, values[1])], span)
    return floating and _either(
        _is_a(dtype, NONE),
        overloads.apply(cx, name, [values[0], floating], span, keywords),
        overloads.apply(cx, name, values, span, keywords),
    )


def _spaced(cx: Context, name: str, given: Arguments, span: Span) -> ir.Expression | None:
    """`steps` could be left out, and was then 100."""
    values, keywords = given.positional, [keyword for keyword in given.keywords if keyword.name != "steps"]
    written = [*values[2:3], *(keyword.value for keyword in given.keywords if keyword.name == "steps")]
    steps = written[0] if written else literal(None, span)
    if len(values) < 2 or steps.type not in (NONE, OptionalType(INT)):
        return None
    count = _either(_is_a(steps, NONE), literal(100, span), ir.Cast(INT, span, steps))
    return count and overloads.apply(cx, name, [*values[:2], count, *values[3:]], span, keywords)


# The last version in which each had its old meaning.
_UPGRADERS: dict[str, tuple[int, _Upgrader | None]] = {
    "aten::div": (3, _divide),
    "aten::div_": (3, _divide),
    "aten::full": (4, _full),
    "aten::linspace": (7, _spaced),
    "aten::logspace": (8, _spaced),
}
