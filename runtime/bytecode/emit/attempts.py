"""Arithmetic on floats without its tests, and again with them where Python objects.

A script divides by zero or takes the root of a negative number without an error, which costs a test at each such
operator. A `try` costs nothing until something is raised. It is for optimised code only, as it doubles the text.
"""

from __future__ import annotations

import ast

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, walk
from ndscript.runtime.bytecode.emit.nodes import Optimised
from ndscript.runtime.bytecode.emit.writer import Writer
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.typesys.types import BOOL, FLOAT, INT

_OBJECTIONS = (ArithmeticError, ValueError)
_INERT = (ir.Load, ir.Constant, ir.TupleItem, ir.GetAttribute, ir.Conditional, ir.Logical)
_READS = {("aten::__getitem__", "t"), ("aten::len", "t")}


def untested(node: Node) -> str | None:
    """The operator's inline expression without its test, if it has one that can go."""
    if type(node) is not ir.OperatorCall or node.type is not FLOAT or not isinstance(node.operator, Operator):
        return None
    inline, last = node.operator.inline or "", node.arguments[-1] if node.arguments else None
    if inline == "real_power(a, b)":  # `**` would give a complex number for a fraction of a negative one.
        is_whole = last is not None and (last.type is INT or (type(last) is ir.Constant and last.value % 1 == 0))
        return "a ** b" if is_whole and node.arguments[0].type is FLOAT else "math_pow(a, b)"
    if node.operator.name in ("aten::div", "aten::floordiv", "aten::remainder"):
        is_sure = type(last) is ir.Constant or not all(part.type in (INT, FLOAT) for part in node.arguments)
        return None if is_sure else "a / b" if node.operator.name == "aten::div" else inline.partition(" if ")[0]
    return inline.partition(" if ")[0] if inline.startswith("math_") and " if " in inline else None


def _can_repeat(node: Node) -> bool:
    if type(node) is not ir.OperatorCall:
        return isinstance(node, _INERT) or (type(node) is ir.Cast and not node.checked)
    operator = node.operator
    if (
        not isinstance(operator, Operator)
        or operator.needs_context
        or not operator.name.startswith(("aten::", "prim::"))
    ):
        return False
    return (operator.name, operator.overload) in _READS or all(
        part.type in (INT, FLOAT, BOOL) for part in node.arguments
    )


def is_worth(writer: Writer, node: ir.Expression, needs_variable: bool) -> bool:
    """The test of one divisor costs about what a variable does."""
    if writer.attempt is not None or type(writer.function) is not Optimised or node.type is not FLOAT:
        return False
    parts: list[str] = []
    for part in walk([node]):
        if not _can_repeat(part):
            return False
        parts += filter(None, [untested(part)])
    return bool(parts) and not (needs_variable and parts == ["a / b"])


def assign(writer: Writer, name: str, node: ir.Expression) -> None:
    blocks = []
    for writer.attempt in ("untested", "tested"):
        with writer.into([]) as block:
            writer.assign(name, writer.expression(node))
        blocks.append(block)
    writer.attempt = None
    handler = ast.ExceptHandler(writer.known(_OBJECTIONS, "objections"), None, blocks[1], **writer.at)
    writer.out.append(ast.Try(blocks[0], [handler], [], [], **writer.at))
