"""Emitting the nodes that the optimiser adds."""

from __future__ import annotations

import ast
from string import ascii_lowercase

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.bytecode.emit import templates
from ndscript.runtime.bytecode.emit.nodes import Direct, Known
from ndscript.runtime.bytecode.emit.writer import EXPRESSIONS, Writer

LETTERS = ascii_lowercase[: ascii_lowercase.index("t")]


@rule(EXPRESSIONS, Known)
def _known(writer: Writer, node: Known) -> ast.expr:
    return writer.known(node.value, "known")


def _is_plain(node: ir.Expression) -> bool:
    """Whether it may be written out twice, which spares a variable that would keep its items alive."""
    return isinstance(node, ir.Collection) and all(isinstance(item, ir.Load | ir.Constant) for item in node.items)


def emit(writer: Writer, node: Direct, target: str | None = None) -> ast.expr | None:
    """Gives the value, or else has stored it in `target`. The empty target says that `code` is a statement."""
    given = writer.operands(node.arguments)
    names = (*LETTERS[: len(given)], *node.names, "t")
    if node.fallback:
        given = [value if _is_plain(part) else writer.hold(value) for part, value in zip(node.arguments, given)]
    given += [writer.known(value, getattr(value, "__name__", name)) for name, value in node.names.items()]
    given.append(writer.load(scratch := writer.temporary() if target is None or ":=" in node.code else ""))
    if not node.fallback:
        given = templates.placed(writer, templates.parsed(node.code, names, target == ""), given)

    def statement(code: str, into: str) -> ast.stmt:
        if not into:
            result: ast.stmt = templates.parsed(code, names, True).build(writer, given)
            return result
        return ast.Assign([writer.store(into)], templates.parsed(code, names, False).build(writer, given), **writer.at)

    if target is None and not node.fallback:
        value: ast.expr = templates.parsed(node.code, names, False).build(writer, given)
        return value
    into = scratch if target is None else target
    attempt = statement(node.code, into)
    if node.fallback:  # A `try` costs nothing until something is raised.
        caught = writer.known(Exception, "Exception")
        handler = ast.ExceptHandler(caught, None, [statement(node.fallback, into)], **writer.at)
        attempt = ast.Try([attempt], [handler], [], [], **writer.at)
    writer.out.append(attempt)
    if target is not None and scratch:
        writer.assign(scratch, writer.constant(None))
    return writer.load(scratch) if target is None else None


@rule(EXPRESSIONS, Direct)
def _direct(writer: Writer, node: Direct) -> ast.expr:
    value = emit(writer, node)
    assert value is not None
    return value
