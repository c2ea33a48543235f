"""`2 ** n` where an int is needed.

To TorchScript a power is a float, and it stays one wherever a float will do. To Python a power of ints is an int. So
where only an int will do, the arithmetic around such a power is done again in ints.
"""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.checker import prelude
from ndscript.frontend.checker.context import Context
from ndscript.typesys.types import FLOAT, INT

_CLOSED = {f"aten::{name}" for name in ("add", "sub", "mul", "floordiv", "remainder", "neg", "pow")}
_CLOSED |= {f"prim::{name}" for name in ("abs", "min", "max")}


def _name(value: ir.Expression) -> str:
    return value.operator.schema.name if isinstance(value, ir.OperatorCall) else ""


def is_whole(cx: Context, value: ir.Expression) -> bool:
    """Whether it is a float here, and an int to Python."""
    if value.type is not FLOAT:
        return False
    if isinstance(value, ir.Load):
        return (binding := cx.flow.bindings.get(value.variable)) is not None and binding.origin == "power"
    if not isinstance(value, ir.OperatorCall) or _name(value) not in _CLOSED:
        return False
    if _name(value) == "aten::pow" and _is_negative(value.arguments[1]):
        return False
    return all(part.type is INT or is_whole(cx, part) for part in value.arguments)


def _is_negative(exponent: ir.Expression) -> bool:
    return exponent.value < 0 if isinstance(exponent, ir.Constant) else _name(exponent) == "aten::neg"


def can_be_kept(cx: Context, value: ir.Expression) -> bool:
    """Whether a variable that is given `value` can serve as an int later, when only its float is left.

    A float that is too large to be exact is refused then. So nothing may have made a small number out of a large one.
    """
    return is_whole(cx, value) and not _shrinks(value)


def _shrinks(value: ir.Expression) -> bool:
    if value.type is INT or not isinstance(value, ir.OperatorCall):
        return False
    floats = [part.type is FLOAT for part in value.arguments]
    divides = _name(value) in ("aten::floordiv", "aten::remainder") and floats[0]
    return divides or (_name(value) == "aten::sub" and all(floats)) or any(map(_shrinks, value.arguments))


def as_int(cx: Context, value: ir.Expression) -> ir.Expression:
    """For a value that `is_whole`."""
    if value.type is INT:
        return value
    if not isinstance(value, ir.OperatorCall):
        return prelude.call(cx, "kept_power", value.span, value)
    parts = [as_int(cx, part) for part in value.arguments]
    if _name(value) != "aten::pow":
        exact = next(found for found in cx.session.operators.overloads(_name(value)) if found.overload == "int")
        return ir.OperatorCall(INT, value.span, exact, parts)
    base, exponent = (part.value if isinstance(part, ir.Constant) else -1 for part in parts)
    if 0 <= exponent < 64 and base >= 0 and base**exponent < 2**63:
        return ir.Constant(INT, value.span, base**exponent)
    return prelude.call(cx, "whole_power", value.span, *parts)
