"""What must be true of `mir` before and after every pass. It is checked where `NDSCRIPT_OPTIMIZE=always`."""

from __future__ import annotations

from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.flow import transfers
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value
from ndscript.typesys.shapes.facts import TensorFact
from ndscript.typesys.types import NUMBERS

_BLOCKS = {nodes.If: 2, nodes.While: 3, nodes.For: 3, nodes.Try: 2, nodes.With: 1}


class MalformedError(Exception):
    """A fault of ours."""


def _require(holds: object, operation: Operation, rule: str) -> None:
    if not holds:
        raise MalformedError(f"{type(operation).__name__} on line {operation.span.line}: {rule}")


def verify(function: Function) -> None:
    result: set[Value] = set()
    targets = transfers(function.body)

    def define(values: list[Value], visible: set[Value], place: Operation) -> None:
        for value in values:
            _require(value not in result and type(value) is not Constant, place, "a value is assigned once")
            _require(value.type not in NUMBERS or type(value.fact) is not TensorFact, place, "a fact suits its type")
            result.add(value)
            visible.add(value)

    def check(block: Block, around: set[Value], ending: int | None, in_loop: bool) -> set[Value]:
        """`ending` is the number of values that an `End` must give, if there may be one."""
        define(block.parameters, visible := set(around), block.terminator)
        for operation in block.operations:
            is_known = all(type(operand) is Constant or operand in visible for operand in operation.operands)
            _require(is_known, operation, "an operand is defined before it, in this block or one around it")
            is_last = operation is block.terminator
            _require(isinstance(operation, nodes.Terminator) == is_last, operation, "one terminator ends a block")
            count = _BLOCKS.get(type(operation), 0)
            count += len(operation.caught) + operation.has_finally if type(operation) is nodes.Try else 0
            _require(len(operation.blocks) == count, operation, f"it has {count} blocks")
            if type(operation) is nodes.End:
                _require(len(operation.operands) == ending, operation, "it gives a value for each result")
            if isinstance(operation, nodes.Break | nodes.Continue):
                _require(in_loop, operation, "it is in the body of a loop")
            if operation in targets:
                given = len(operation.operands) - (type(operation) is nodes.For)
                _require(given == len(targets[operation]), operation, "it gives a value for each that is wanted")
            if isinstance(operation, nodes.Loop):
                head, body, otherwise = operation.blocks
                seen = check(head, visible, int(type(operation) is nodes.While), False)
                check(body, seen, None, True)
                check(otherwise, seen, len(operation.results), in_loop)
            else:
                for inner in operation.blocks:
                    check(inner, visible, len(operation.results), in_loop)
            define(operation.results, visible, operation)
        return visible

    check(function.body, set(), None, False)
