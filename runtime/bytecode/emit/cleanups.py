"""`return`, `break` and `continue` out of a `finally`, for which Python's compiler warns from version 3.14.

The jump is noted, an exception of our own discards whatever was leaving the `try`, and the jump is made outside:

    try:                        try:
        BODY                        try:
    finally:         becomes            BODY
        return n                    finally:
                                        jump = None
                                        for _ in (None,):
                                            result, jump = n, "Return"
                                            break
                                        if jump:
                                            raise Leaving
                                except Leaving:
                                    if jump == "Return":
                                        return result
"""

import ast
from typing import Any

from ndscript.runtime.bytecode.emit.writer import Writer


class _LeavingError(Exception):
    """Caught straight outside the `finally` that raises it."""


class _Jumps:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.jump, self.result = writer, writer.temporary(), writer.temporary()
        self.found: dict[str, ast.stmt] = {}

    def noted(self, name: str, value: ast.expr) -> ast.stmt:
        return ast.Assign([self.writer.store(name)], value, **self.writer.at)

    def replaced(self, block: list[ast.stmt], in_loop: bool) -> list[ast.stmt]:
        """`block` with a `break` for each jump that leaves the `finally`. A loop of its own has its own `break`."""
        return [result for statement in block for result in self._replaced(statement, in_loop)]

    def _replaced(self, node: Any, in_loop: bool) -> list[ast.stmt]:
        writer, at = self.writer, self.writer.at
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and not in_loop):
            kind, kept = type(node).__name__, []
            if isinstance(node, ast.Return):
                kept = [self.noted(self.result, node.value or writer.constant(None))]
                node = ast.Return(writer.load(self.result), **at)
            self.found[kind] = node
            return [*kept, self.noted(self.jump, writer.constant(kind)), ast.Break(**at)]
        if isinstance(node, ast.For | ast.While):
            node.body, node.orelse = self.replaced(node.body, True), self.replaced(node.orelse, in_loop)
            leaves = "Return" in self.found
            return [node, ast.If(writer.load(self.jump), [ast.Break(**at)], [], **at)] if leaves else [node]
        if isinstance(node, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            for part in ("body", "handlers", "orelse"):
                if part in node._fields:
                    setattr(node, part, self.replaced(getattr(node, part), in_loop))
        if isinstance(node, ast.Try) and self.found:  # An exception on the way out cancels a jump.
            for handler in node.handlers:
                handler.body.insert(0, self.noted(self.jump, writer.constant(None)))
        return [node]


def without_jumps(writer: Writer, node: ast.Try) -> list[ast.stmt]:
    """`node`, or statements of the same meaning in which no jump leaves its `finally`."""
    at, jumps = writer.at, _Jumps(writer)
    final = jumps.replaced(node.finalbody, in_loop=False)
    if not jumps.found:
        return [node]
    leaving, jump = writer.known(_LeavingError, "leaving"), writer.load(jumps.jump)
    once = ast.For(writer.store(writer.temporary()), writer.constant((None,)), final, [], **at)
    node.finalbody = [
        jumps.noted(jumps.jump, writer.constant(None)),
        once,
        ast.If(jump, [ast.Raise(leaving, None, **at)], [], **at),
    ]
    result: list[ast.stmt] = [
        ast.If(ast.Compare(jump, [ast.Eq()], [writer.constant(kind)], **at), [statement], [], **at)
        for kind, statement in jumps.found.items()
    ]
    return [ast.Try([node], [ast.ExceptHandler(leaving, None, result, **at)], [], [], **at)]
