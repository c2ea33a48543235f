"""Dead code elimination."""

from __future__ import annotations

from collections import defaultdict

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.nodes import Block, Function, Operation, Value
from ndscript.runtime.passes.effects import is_idle


def eliminate_dead_code(function: Function) -> Function:
    """Drops each operation whose results nothing uses, unless it writes or may fail, and what loops carry in vain.

    %1 = mul(%x, %x)
    %2 = neg(%x)         becomes        %2 = neg(%x)
    return %2                           return %2
    """
    transfers = flow.transfers(function.body)
    needs = defaultdict[Value | Operation, list[Value | Operation]](list)
    roots: list[Value | Operation] = []

    def survey(block: Block, owner: Operation | None) -> None:
        for operation in block.operations:
            checkpoint()
            targets = transfers.get(operation, [])
            for target, operand in zip(targets, operation.operands):
                needs[target].append(operand)
            for result in operation.results:
                needs[result].append(operation)
            needs[operation] += [*operation.operands[len(targets) :], *([owner] if owner else [])]
            is_plain_end = type(operation) is nodes.End and len(targets) == len(operation.operands)
            if not (is_plain_end or type(operation) is nodes.If or is_idle(operation)):
                roots.append(operation)
            for inner in operation.blocks:
                survey(inner, operation)

    survey(function.body, None)
    needed = flow.reachable(roots, needs)

    def pruned(operation: Operation) -> Operation:
        targets, blocks = transfers.get(operation, []), list(map(swept, operation.blocks))
        operands = [value for at, value in enumerate(operation.operands) if at >= len(targets) or targets[at] in needed]
        if isinstance(operation, nodes.Loop):
            blocks[0].parameters = [value for value in targets if value in needed]
        results = [value for value in operation.results if value in needed or not blocks]
        return flow.changed(operation, operands=operands, results=results, blocks=blocks)

    def swept(block: Block) -> Block:
        checkpoint()
        kept = (operation for operation in block.operations if operation in needed or operation is block.terminator)
        return Block(
            block.parameters, [pruned(inner) if inner.blocks or inner in transfers else inner for inner in kept]
        )

    return function.with_body(swept(function.body))
