"""Keeping ints within 64 bits at little cost.

Python's ints are exact, and wrapping commutes with `+`, `-` and `*`. So a chain of them is worked out exactly and
tested once, and not at all where the bounds of its operands show that it cannot overflow.
"""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.runtime.emit.writer import STORE, Writer
from ndscript.runtime.operators.python.numbers import wrap
from ndscript.typesys.types import INT

LOWEST, HIGHEST = -(2**63), 2**63 - 1
Bounds = tuple[int, int]
ANY_INT: Bounds = (LOWEST, HIGHEST)
_SIZE: Bounds = (0, 2**62)
_RING: dict[str, type[ast.operator]] = {"aten::add": ast.Add, "aten::sub": ast.Sub, "aten::mul": ast.Mult}
_SIZES = {"aten::len", "aten::size", "aten::dim", "aten::ord"}
_SMALL = 2**30  # CPython compares ints below this much faster than larger ones.


def _name(node: ir.Expression) -> str:
    """The operator's name, if it is one on ints."""
    is_on_ints = isinstance(node, ir.OperatorCall) and node.type is INT and node.operator.overload == "int"
    return node.operator.schema.name if isinstance(node, ir.OperatorCall) and is_on_ints else ""


def handles(node: ir.OperatorCall) -> bool:
    return _name(node) in (*_RING, "aten::neg", "aten::floordiv")


def _exact_bounds(writer: Writer, node: ir.Expression) -> Bounds:
    """Of the value before it is wrapped."""
    name = _name(node)
    if not isinstance(node, ir.OperatorCall) or name not in (*_RING, "aten::neg"):
        return bounds(writer, node)
    (a, b), (c, d) = (
        _exact_bounds(writer, node.arguments[0]),
        _exact_bounds(writer, node.arguments[1]) if node.arguments[1:] else (-1, -1),
    )
    if name in ("aten::add", "aten::sub"):
        return (a + c, b + d) if name == "aten::add" else (a - d, b - c)
    return min(products := (a * c, a * d, b * c, b * d)), max(products)


def bounds(writer: Writer, node: ir.Expression) -> Bounds:
    if isinstance(node, ir.Constant) and type(node.value) is int:
        return node.value, node.value
    if isinstance(node, ir.Load):
        return writer.bounds.get(node.variable, ANY_INT)
    if not isinstance(node, ir.OperatorCall):
        return ANY_INT
    name = _name(node)
    if node.operator.schema.name in _SIZES:
        return _SIZE
    if name in (*_RING, "aten::neg"):
        low, high = _exact_bounds(writer, node)
        return (low, high) if low >= LOWEST and high <= HIGHEST else ANY_INT
    if name in ("aten::remainder", "aten::__and__") and (second := bounds(writer, node.arguments[1]))[0] >= 0:
        return 0, second[1]
    return (0, 1) if node.operator.schema.name == "aten::Int" and node.operator.overload == "bool" else ANY_INT


def _exact(writer: Writer, node: ir.Expression) -> ast.expr:
    name = _name(node)
    if not isinstance(node, ir.OperatorCall) or name not in (*_RING, "aten::neg"):
        return writer.expression(node)
    operands = writer.operands(node.arguments, lambda operand: _exact(writer, operand))
    if name == "aten::neg":
        return ast.UnaryOp(ast.USub(), operands[0], **writer.at)
    return ast.BinOp(operands[0], _RING[name](), operands[1], **writer.at)


def emit(writer: Writer, node: ir.OperatorCall) -> ast.expr:
    if _name(node) == "aten::floordiv":
        dividend, divisor = writer.operands(node.arguments)
        made: ast.expr = ast.BinOp(dividend, ast.FloorDiv(), divisor, **writer.at)
        safe = bounds(writer, node.arguments[0])[0] > LOWEST or bounds(writer, node.arguments[1])[0] >= 0
        low, high = (LOWEST, HIGHEST if safe else HIGHEST + 1)
    else:
        made, (low, high) = _exact(writer, node), _exact_bounds(writer, node)
    if low >= LOWEST and high <= HIGHEST:
        return made
    name = writer.temporary()
    value, stored = writer.load(name), ast.NamedExpr(ast.Name(name, STORE, **writer.at), made, **writer.at)

    def within(first: ast.expr, least: int, most: int) -> ast.expr:
        sides = [(ast.GtE, least)] * (low < LOWEST) + [(ast.LtE, most)] * (high > HIGHEST)
        tests = [
            ast.Compare(side, [kind()], [writer.constant(limit)], **writer.at)
            for side, (kind, limit) in zip((first, value), sides)
        ]
        return tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), list(tests), **writer.at)

    fits = ast.BoolOp(ast.Or(), [within(stored, 1 - _SMALL, _SMALL - 1), within(value, LOWEST, HIGHEST)], **writer.at)
    return ast.IfExp(fits, value, writer.call(writer.known(wrap, "wrap"), value), **writer.at)
