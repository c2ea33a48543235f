"""What rules machine code out, whatever the arguments."""

from __future__ import annotations

from collections.abc import Iterable

from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.nodes import Function, Operation
from ndscript.runtime.mir.spans import line_of
from ndscript.runtime.native.entry import import_rules
from ndscript.runtime.native.marshalling.callbacks import can_be_called_back
from ndscript.runtime.native.rules import RULES
from ndscript.runtime.native.tensors.writing import functional_of, writes_its_first
from ndscript.runtime.native.translator import only_fails


def _own_obstacle(operation: Operation) -> str | None:
    if type(operation) is nodes.Apply:
        operator = operation.operator
        if operator.name in RULES or functional_of(operator) or writes_its_first(operator):
            return None
        return None if can_be_called_back(operator) else f"it calls `{operator.name.partition('::')[2]}`"
    return "it uses `finally`" if type(operation) is nodes.Try and operation.has_finally else None


def obstacle_in(operations: Iterable[Operation]) -> str | None:
    """The first, with its line. A `raise` and a handler need no machine code: the bytecode takes over."""
    import_rules()
    waiting, seen = [(operation, 0) for operation in operations][::-1], set[Function]()
    while waiting:
        operation, line = waiting.pop()
        line = line_of(operation.span) or line
        if reason := _own_obstacle(operation):
            return f"line {line}: {reason}"
        blocks = operation.blocks[:2] if type(operation) is nodes.Try else list(operation.blocks)
        if type(operation) is nodes.Call and operation.version and operation.version not in seen:
            seen.add(operation.version)
            blocks.append(operation.version.body)
        waiting += [(inner, line) for block in blocks if not only_fails(block) for inner in block.operations][::-1]
    return None
