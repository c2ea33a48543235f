"""Which values may still be used after each operation, and from the start of each block."""

from __future__ import annotations

from collections.abc import Iterable

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.flow import free_values
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value, walk

Live = frozenset[Value]


class Liveness:
    """An unchecked `Cast` is another name for its operand, so only such an `origin` is ever live."""

    def __init__(self, function: Function) -> None:
        self.after: dict[Operation, Live] = {}
        self.within: dict[Block, Live] = {}  # Once its parameters have their values.
        self._origins: dict[Value, Value] = {}
        for operation in walk(function.body.operations):
            if type(operation) is nodes.Cast and not operation.checked:
                self._origins[operation.result] = self.origin(operation.operands[0])
        self._jumps: list[dict[type, Live]] = []
        self._handlers = Live()  # What those around this point need, wherever an exception comes from.
        self._block(function.body, Live())

    def origin(self, value: Value) -> Value:
        return self._origins.get(value, value)

    def _of(self, values: Iterable[Value]) -> Live:
        return Live(origin for origin in map(self.origin, values) if type(origin) is not Constant)

    def _block(self, block: Block, at_end: Live) -> Live:
        live = at_end
        for operation in reversed(block.operations):
            checkpoint()
            if isinstance(operation, nodes.Break | nodes.Continue):
                live = self._jumps[-1][type(operation)]
            elif isinstance(operation, nodes.Return | nodes.Raise | nodes.Unreachable):
                live = Live()
            self.after[operation] = live = live | self._handlers if self._handlers else live
            live = self._before_blocks(operation, live.difference(operation.results)) | self._of(operation.operands)
        self.within[block] = live
        return live.difference(block.parameters)

    def _before_blocks(self, operation: Operation, after: Live) -> Live:
        if isinstance(operation, nodes.Loop):
            head, body, otherwise = operation.blocks
            bare = nodes.If(operation.span, [], [], blocks=operation.blocks)
            outer_jumps = (live for jumps in self._jumps[-1:] for live in jumps.values())
            again = after.union(self._of(free_values(bare)), *outer_jumps if _jumps_out(otherwise) else ())
            finishing = self._block(otherwise, after)
            self._jumps.append({nodes.Break: after, nodes.Continue: again})
            going_on = self._block(body, Live())
            self._jumps.pop()
            return self._block(head, finishing | going_on)
        if isinstance(operation, nodes.Try):
            body, otherwise, *handlers = operation.blocks
            around, finishing = self._handlers, self._block(otherwise, after)
            self._handlers = around.union(*(self._block(handler, after) for handler in handlers))
            live, self._handlers = self._block(body, finishing), around
            return live
        return Live().union(*(self._block(block, after) for block in operation.blocks)) if operation.blocks else after


def _jumps_out(block: Block) -> bool:
    return any(isinstance(inner, nodes.Break | nodes.Continue) for inner in walk(block.operations))
