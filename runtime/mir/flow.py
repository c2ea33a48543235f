"""How values flow through a function: where each is made, where it is used, and what a jump hands it to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from typing import TypeVar

from ndscript.frontend import ir
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value, walk

_O = TypeVar("_O", bound=Operation)
_T = TypeVar("_T")


def changed(operation: _O, **parts: object) -> _O:
    result = copy(operation)
    vars(result).update(parts)
    return result


def with_blocks(operation: _O, change: Callable[[Block], Block]) -> _O:
    return changed(operation, blocks=list(map(change, operation.blocks))) if operation.blocks else operation


def substituted(operation: _O, others: Mapping[Value, Value]) -> _O:
    """With other operands, in its blocks too."""

    def in_block(block: Block) -> Block:
        return Block(block.parameters, [substituted(inner, others) for inner in block.operations])

    operands = [others.get(operand, operand) for operand in operation.operands]
    return with_blocks(changed(operation, operands=operands), in_block)


def definitions(function: Function) -> dict[Value, Operation]:
    return {result: operation for operation in walk(function.body.operations) for result in operation.results}


def uses(function: Function) -> defaultdict[Value, list[Operation]]:
    """An operation is listed once for each place in which it has the value."""
    found = defaultdict[Value, list[Operation]](list)
    for operation in walk(function.body.operations):
        for operand in operation.operands:
            found[operand].append(operation)
    return found


def made_within(operation: Operation) -> set[Value]:
    inside = list(walk([operation]))
    parameters = (parameter for inner in inside for block in inner.blocks for parameter in block.parameters)
    return {*parameters, *(result for inner in inside for result in inner.results)}


def free_values(operation: Operation) -> list[Value]:
    """What it uses from around it, but for constants."""
    own, used = made_within(operation), (operand for inner in walk([operation]) for operand in inner.operands)
    return [value for value in dict.fromkeys(used) if value not in own and type(value) is not Constant]


def variables_of(operation: Operation) -> list[ir.Variable]:
    """Those that it reads, writes or captures."""
    if isinstance(operation, nodes.Read | nodes.Write):
        return [operation.variable]
    return operation.function.captures if type(operation) is nodes.Closure else []


def transfers(block: Block) -> dict[Operation, list[Value]]:
    """For each operation that hands its leading operands on to parameters or results, those targets."""
    found: dict[Operation, list[Value]] = {}

    def visit(inner: Block, results: list[Value] | None, loop: Operation | None) -> None:
        checkpoint()
        for operation in inner.operations:
            if isinstance(operation, nodes.Loop):
                head, body, otherwise = operation.blocks
                found[operation] = head.parameters
                visit(head, None, loop)
                visit(body, None, operation)
                visit(otherwise, operation.results, loop)
            else:
                for nested in operation.blocks:
                    visit(nested, operation.results, loop)
        last = inner.terminator
        if type(last) is nodes.End and results is not None:
            found[last] = results
        elif loop and type(last) in (nodes.Break, nodes.Continue):
            found[last] = loop.results if type(last) is nodes.Break else loop.blocks[0].parameters

    visit(block, None, None)
    return found


def copies(function: Function) -> Iterator[tuple[Value, Value]]:
    """Each pair of a value and one that it may get its object from."""
    for operation, targets in transfers(function.body).items():
        yield from zip(targets, operation.operands)
    for operation in walk(function.body.operations):
        if type(operation) is nodes.Cast:
            yield operation.result, operation.operands[0]


def reachable(start: Iterable[_T], onwards: Mapping[_T, Iterable[_T]]) -> set[_T]:
    found, waiting = set[_T](), list(start)
    while waiting:
        if (item := waiting.pop()) not in found:
            found.add(item)
            waiting += onwards.get(item, ())
    return found


class Partition:
    """Values in sets that can be merged: union-find."""

    def __init__(self) -> None:
        self._parents: dict[Value, Value] = {}

    def leader(self, value: Value) -> Value:
        found = value
        while (parent := self._parents.get(found, found)) is not found:
            found = parent
        self._parents[value] = found
        return found

    def merge(self, one: Value, other: Value) -> None:
        self._parents[self.leader(one)] = self.leader(other)
