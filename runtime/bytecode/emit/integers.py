"""Keeping ints within 64 bits at little cost.

Python's ints are exact, and wrapping commutes with `+`, `-`, `*`, `<<`, `|` and `^`. So a chain of them is worked out
exactly and tested once, and not at all where the bounds of its operands show that it cannot overflow.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from itertools import chain, repeat
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.bytecode.emit.nodes import Direct
from ndscript.runtime.bytecode.emit.writer import STORE, Writer
from ndscript.runtime.operators.python.numbers import wrap
from ndscript.typesys.types import INT, TENSOR, IteratorType, SequenceType

LOWEST, HIGHEST = -(2**63), 2**63 - 1
Bounds = tuple[int, int]
Known = Mapping[Any, Bounds]  # By variable, or more closely by one `Load` of it.
ANY_INT: Bounds = (LOWEST, HIGHEST)
LONGEST_LIST = 2**60  # Its items take eight bytes each.
_SIZE: Bounds = (0, 2**62)
_RING: dict[str, type[ast.operator]] = {"aten::add": ast.Add, "aten::sub": ast.Sub, "aten::mul": ast.Mult}
_RING |= {"aten::__or__": ast.BitOr, "aten::__xor__": ast.BitXor, "aten::__lshift__": ast.LShift}
_SIZES: dict[str, Bounds] = {"aten::len": _SIZE, "aten::size": _SIZE, "aten::dim": (0, 64), "aten::ord": (0, 0x10FFFF)}
_SMALL = 2**30 - 1  # CPython compares ints up to this much faster than larger ones.


def _name(node: ir.Expression) -> str:
    """The operator's name, if it is one on ints."""
    is_on_ints = isinstance(node, ir.OperatorCall) and node.type is INT and node.operator.overload == "int"
    return node.operator.schema.name if isinstance(node, ir.OperatorCall) and is_on_ints else ""


def _is_chained(known: Known, node: ir.OperatorCall) -> bool:
    if (name := _name(node)) == "aten::__lshift__":
        count = node.arguments[1]
        low, high = bounds(known, count) if isinstance(count, ir.Constant | ir.Load) else ANY_INT
        return 0 <= low <= high < 64
    return name in _RING or name == "aten::neg"


def handles(known: Known, node: ir.OperatorCall) -> bool:
    return _name(node) in ("aten::floordiv", "aten::__and__") or _is_chained(known, node)


def _exact_bounds(known: Known, node: ir.Expression) -> Bounds:
    """Of the value before it is wrapped."""
    if not (isinstance(node, ir.OperatorCall) and _is_chained(known, node)):
        return bounds(known, node)
    name, (a, b) = _name(node), _exact_bounds(known, node.arguments[0])
    if name == "aten::__lshift__":
        c, d = (1 << count for count in bounds(known, node.arguments[1]))
    else:
        c, d = _exact_bounds(known, node.arguments[1]) if node.arguments[1:] else (-1, -1)
    if name in ("aten::__or__", "aten::__xor__"):
        reach = 1 << max(b, d, ~a, ~c).bit_length()
        return -reach * (min(a, c) < 0), reach - 1
    if name in ("aten::add", "aten::sub"):
        return (a + c, b + d) if name == "aten::add" else (a - d, b - c)
    return min(products := (a * c, a * d, b * c, b * d)), max(products)


def either(options: list[Bounds]) -> Bounds:
    return min(low for low, _ in options), max(high for _, high in options)


def counted(known: Known, source: ir.Expression) -> Bounds | None:
    """The bounds of the items of a range."""
    if not (isinstance(source, ir.OperatorCall) and source.operator.schema.name == "ndscript::range"):
        return None
    start, stop, step = (bounds(known, argument) for argument in source.arguments)
    return (start[0], stop[1] - 1) if step[0] > 0 else (stop[0] + 1, start[1]) if step[1] < 0 else None


def note(node: ir.OperatorCall, found: Bounds) -> None:
    """Only for a node that the optimiser has made."""
    vars(node)["bounds"] = found


def bounds(known: Known, node: ir.Expression) -> Bounds:
    if isinstance(node, ir.Constant) and type(node.value) is int:
        return node.value, node.value
    if isinstance(node, ir.Load):
        return known.get(node) or known.get(node.variable, ANY_INT)
    if isinstance(node, ir.Conditional):
        return either([bounds(known, node.then), bounds(known, node.otherwise)])
    if type(node) is Direct and node.operator and node.operator.schema.name in _SIZES:
        return _SIZE
    if not isinstance(node, ir.OperatorCall):
        return ANY_INT
    if noted := vars(node).get("bounds"):
        return noted  # type: ignore[no-any-return]
    name = _name(node)
    if node.operator.schema.name in _SIZES:
        measured = node.arguments[0].type
        if node.operator.schema.name == "aten::len" and measured is not TENSOR:
            return (0, HIGHEST) if isinstance(measured, IteratorType | SequenceType) else (0, LONGEST_LIST)
        return _SIZES[node.operator.schema.name]
    if _is_chained(known, node):
        low, high = _exact_bounds(known, node)
        return (low, high) if low >= LOWEST and high <= HIGHEST else ANY_INT
    if name in ("aten::remainder", "aten::__and__") and (second := bounds(known, node.arguments[1]))[0] >= 0:
        return 0, second[1]
    if name in ("aten::floordiv", "aten::__rshift__"):
        (low, high), least = bounds(known, node.arguments[0]), bounds(known, node.arguments[1])[0]
        divisor = least if name == "aten::floordiv" else 2 ** min(max(least, 0), 63)
        return (min(low // divisor, 0), max(high // divisor, 0)) if divisor > 0 else ANY_INT
    if name in ("prim::min", "prim::max"):
        (a, b), (c, d) = bounds(known, node.arguments[0]), bounds(known, node.arguments[1])
        return (min(a, c), min(b, d)) if name == "prim::min" else (max(a, c), max(b, d))
    return (0, 1) if node.operator.schema.name == "aten::Int" and node.operator.overload == "bool" else ANY_INT


def _exact(writer: Writer, node: ir.Expression) -> ast.expr:
    if not (isinstance(node, ir.OperatorCall) and _is_chained(writer.bounds, node)):
        return writer.expression(node)
    name, operands = _name(node), writer.operands(node.arguments, lambda operand: _exact(writer, operand))
    if name == "aten::neg":
        return ast.UnaryOp(ast.USub(), operands[0], **writer.at)
    return ast.BinOp(operands[0], _RING[name](), operands[1], **writer.at)


def _unwrapped(writer: Writer, node: ir.OperatorCall) -> tuple[ast.expr, Bounds]:
    if _name(node) != "aten::floordiv":
        return _exact(writer, node), _exact_bounds(writer.bounds, node)
    dividend, divisor = writer.operands(node.arguments)
    safe = bounds(writer.bounds, node.arguments[0])[0] > LOWEST or bounds(writer.bounds, node.arguments[1])[0] >= 0
    return ast.BinOp(dividend, ast.FloorDiv(), divisor, **writer.at), (LOWEST, HIGHEST if safe else HIGHEST + 1)


def _overflows(writer: Writer, first: ast.expr, again: ast.expr, possible: Bounds) -> ast.expr:
    """The test of a value, which is `first` where it is first mentioned."""
    mentions = chain([first], repeat(again))

    def beyond(kind: type[ast.cmpop], *limits: int) -> ast.expr:
        tests = [ast.Compare(next(mentions), [kind()], [writer.constant(limit)], **writer.at) for limit in limits]
        return ast.BoolOp(ast.And(), list(tests), **writer.at)

    sides = [beyond(ast.Gt, _SMALL, HIGHEST)] if possible[1] > HIGHEST else []
    sides += [beyond(ast.Lt, -_SMALL, LOWEST)] if possible[0] < LOWEST else []
    return sides[0] if len(sides) == 1 else ast.BoolOp(ast.Or(), sides, **writer.at)


def _fits(possible: Bounds) -> bool:
    return possible[0] >= LOWEST and possible[1] <= HIGHEST


def emit(writer: Writer, node: ir.OperatorCall) -> ast.expr:
    if _name(node) == "aten::__and__":
        return _masked(writer, node)
    result, possible = _unwrapped(writer, node)
    if _fits(possible):
        return result
    name = writer.temporary()
    value, stored = writer.load(name), ast.NamedExpr(ast.Name(name, STORE, **writer.at), result, **writer.at)
    wrapped = writer.call(writer.known(wrap, "wrap"), value)
    whole = ast.IfExp(_overflows(writer, stored, value, possible), wrapped, value, **writer.at)
    writer.spelled_out[whole] = lambda target: _assign(writer, target, result, possible)
    return whole


def assign(writer: Writer, name: str, node: ir.OperatorCall) -> None:
    """As a statement, the test needs no variable of its own."""
    result, possible = (_masked(writer, node), ANY_INT) if _name(node) == "aten::__and__" else _unwrapped(writer, node)
    _assign(writer, name, result, possible)


def _assign(writer: Writer, name: str, result: ast.expr, possible: Bounds) -> None:
    writer.assign(name, result)
    if not _fits(possible):
        value = writer.load(name)
        with writer.into([]) as mend:
            writer.assign(name, writer.call(writer.known(wrap, "wrap"), value))
        writer.out.append(ast.If(_overflows(writer, value, value, possible), mend, [], **writer.at))


def _masked(writer: Writer, node: ir.OperatorCall) -> ast.expr:
    """A mask that is not negative drops the bits that wrapping would."""
    drops = bounds(writer.bounds, node.arguments[1])[0] >= 0
    value, mask = writer.operands(
        node.arguments,
        lambda part: _exact(writer, part) if drops and part is node.arguments[0] else writer.expression(part),
    )
    return ast.BinOp(value, ast.BitAnd(), mask, **writer.at)
