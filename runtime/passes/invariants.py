"""Loop-invariant code motion."""

from __future__ import annotations

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.nodes import Block, Function, Operation
from ndscript.runtime.passes.effects import is_timeless


def hoist_loop_invariants(function: Function) -> Function:
    """Moves what a loop does not change ahead of it.

    for in %items                          %1 = mul(%n, 2)
      body(%item):                         for in %items
        %1 = mul(%n, 2)       becomes        body(%item):
        %2 = add(%item, %1)                    %2 = add(%item, %1)

    Only what cannot fail is moved, so a loop that never runs loses nothing, and only what looks at no element, so no
    write in the loop matters.
    """
    return function.with_body(_in_block(function.body))


def _in_block(block: Block) -> Block:
    operations: list[Operation] = []
    for operation in block.operations:
        operation = flow.with_blocks(operation, _in_block)
        operations += _out_of(operation) if isinstance(operation, nodes.Loop) else [operation]
    return Block(block.parameters, operations)


def _out_of(loop: Operation) -> list[Operation]:
    changing, ahead = flow.made_within(loop), list[Operation]()

    def rest(block: Block) -> Block:
        kept = []
        for operation in block.operations:
            checkpoint()
            if is_timeless(operation) and changing.isdisjoint(operation.operands):
                ahead.append(operation)
                changing.difference_update(operation.results)
            else:
                kept.append(operation)
        return Block(block.parameters, kept)

    head, body, otherwise = loop.blocks
    blocks = [rest(head), rest(body), otherwise]
    return [*ahead, flow.changed(loop, blocks=blocks)]
