"""Working a tensor out once, where the script does so again with the same operands.

The second use gets the very tensor that the first did, so this is only for those that nothing writes to or keeps.
"""

from __future__ import annotations

from collections.abc import Hashable

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.facts import LITERALS, as_tensor, count_in, has_tensors, literal
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, Value, walk
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.aliases import OUTSIDE, Aliases
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Items, Maybe
from ndscript.typesys.types import BOOL, NONE, TENSOR

LARGE = 1 << 17  # Elements, from which tensors no longer fit the second-level cache, and are not held for longer.
_MOST_AVAILABLE = 24  # Each is looked at again at every write.
_IMMUTABLE = (TENSOR, NONE, types.STR, *types.NUMBERS)


def eliminate_common_subexpressions(function: Function) -> Function:
    """Uses a tensor again, in place of an equal one.

    %1 = exp(%x)                        %1 = exp(%x)
    %2 = exp(%x)         becomes        %3 = add(%1, %1)
    %3 = add(%1, %2)
    """
    numbering, replaced = _ValueNumbering(function), dict[Value, Value]()

    def in_block(block: Block) -> Block:
        operations: list[Operation] = []
        available: dict[Hashable, Operation] = {}
        for operation in block.operations:
            checkpoint()
            if not replaced.keys().isdisjoint(operation.operands):
                operation = flow.changed(
                    operation, operands=[replaced.get(value, value) for value in operation.operands]
                )
            if (key := numbering.key(operation)) is None:
                if available and (written := numbering.aliases.written_by([operation])):
                    available = {key: found for key, found in available.items() if not numbering.reads(found, written)}
            elif (earlier := available.setdefault(key, operation)) is not operation:
                numbering.equate(operation.result, earlier.result)
                if numbering.is_worth_sharing(operation):
                    replaced[operation.result] = earlier.result
                    continue
            elif len(available) > _MOST_AVAILABLE:
                del available[next(iter(available))]
            operations.append(flow.with_blocks(operation, in_block))
        return Block(block.parameters, operations)

    return function.with_body(in_block(function.body))


def cache_loop_invariants(function: Function) -> Function:
    """Keeps a tensor that a loop does not change from the first round that needs it, where any error comes as before.

    for in %items                       for in %items from (None)
      body(%item):                        head(%kept):
        %1 = exp(%x)       becomes        body(%item):
        continue                            %1 = if %kept is None, exp(%x), else %kept
                                            continue %1
    """
    numbering = _ValueNumbering(function)

    def in_block(block: Block) -> Block:
        inner = (flow.with_blocks(operation, in_block) for operation in block.operations)
        return Block(block.parameters, [in_loop(each) if isinstance(each, nodes.Loop) else each for each in inner])

    def in_loop(loop: Operation) -> Operation:
        changing, written = flow.made_within(loop), numbering.aliases.written_by([loop])
        (head, body, otherwise), operations = loop.blocks, list[Operation]()
        kept: dict[Value, Value] = {}  # What the next round gets for each of the new parameters.
        for operation in body.operations:
            checkpoint()
            operations.append(operation)
            if changing.isdisjoint(operation.operands) and numbering.key(operation) is not None:
                if not numbering.reads(operation, written):
                    changing.remove(operation.result)
                    if numbering.is_worth_sharing(operation):
                        parameter = Value(types.OptionalType(TENSOR), Maybe(operation.result.fact))
                        operations[-1:] = _unless_kept(operation, parameter)
                        kept[parameter] = operation.result
        if not kept:
            return loop
        count, nothing = len(head.parameters), [literal(NONE, None)] * len(kept)
        blocks = [Block([*head.parameters, *kept], head.operations), _carrying(body.parameters, operations, kept)]
        operands = [*loop.operands[:count], *nothing, *loop.operands[count:]]
        return flow.changed(loop, operands=operands, blocks=[*blocks, otherwise])

    return function.with_body(in_block(function.body))


def _unless_kept(operation: Operation, kept: Value) -> list[Operation]:
    span, fact = operation.span, operation.result.fact
    is_missing, new, old = Value(BOOL), Value(TENSOR, fact), Value(TENSOR, fact)
    making = Block([], [flow.changed(operation, results=[new]), nodes.End(span, [new], [])])
    taking = Block([], [nodes.Cast(span, [kept], [old]), nodes.End(span, [old], [])])
    test = nodes.IsInstance(span, [kept], [is_missing], NONE)
    return [test, nodes.If(span, [is_missing], operation.results, blocks=[making, taking])]


def _carrying(parameters: list[Value], operations: list[Operation], kept: dict[Value, Value]) -> Block:
    """A body whose every `Continue` hands on what is known by then."""
    known: set[Value] = set()

    def extended(operation: Operation) -> Operation:
        if type(operation) is nodes.Continue:
            more = (value if value in known else parameter for parameter, value in kept.items())
            return flow.changed(operation, operands=[*operation.operands, *more])
        own = operation.blocks[1] if isinstance(operation, nodes.Loop) else None
        return flow.with_blocks(
            operation,
            lambda block: block if block is own else Block(block.parameters, [*map(extended, block.operations)]),
        )

    body = []
    for operation in operations:
        body.append(extended(operation))
        known.update(operation.results)
    return Block(parameters, body)


class _ValueNumbering:
    def __init__(self, function: Function) -> None:
        self.aliases = Aliases(function)
        self._unshared = self.aliases.written_by(function.body.operations) | {self.aliases.family(OUTSIDE)}
        self._twins: dict[Value, Value] = {}
        # A list that has no other use cannot change.
        uses = flow.uses(function)
        lists = (operation for operation in walk(function.body.operations) if type(operation) is nodes.Collection)
        self._lists = {result.result for result in lists if all(map(effects.only_reads, uses[result.result]))}
        self._is_small = not function.spares_memory

    def equate(self, later: Value, earlier: Value) -> None:
        self._twins[later] = self._twins.get(earlier, earlier)

    def _number(self, value: Value) -> Hashable:
        if type(value) is Constant:
            is_literal = type(value.fact) in LITERALS or (type(value.fact) is Items and not has_tensors(value.type))
            is_fixed = is_literal or not isinstance(value.value, list | dict | set)
            return (repr(value.value) if is_literal else id(value.value)) if is_fixed else None
        return self._twins.get(value, value) if value.type in _IMMUTABLE or value in self._lists else None

    def key(self, operation: Operation) -> Hashable:
        """Equal for operations that give the same, as long as their tensors stay as they are. None for others."""
        if type(operation) is nodes.Collection and operation.result in self._lists and not operation.spread:
            what: Hashable = operation.result.type
        elif effects.is_view(operation):
            what = getattr(operation, "operator", None) or getattr(operation, "slices", None)
        elif type(operation) is nodes.Apply and (effects.is_timeless(operation) or self._is_shareable(operation)):
            what = operation.operator
        else:
            return None
        numbers = tuple(map(self._number, operation.operands))
        return None if None in numbers else (what, numbers)

    def _is_shareable(self, operation: nodes.Apply) -> bool:
        traits, fact = operation.operator.traits, as_tensor(operation.result.fact)
        if operation.result.type is not TENSOR or not fact.rank or traits.writes or traits.has_effects:
            return False
        if not (self._is_small if (count := count_in(fact)) is None else count <= LARGE):
            return False
        is_new = effects.only_reads(operation) or traits.is_identity is not None
        return is_new and self.aliases.family(operation.result) not in self._unshared

    def is_worth_sharing(self, operation: Operation) -> bool:
        """`is` could tell two views apart, and they cost little."""
        is_view = effects.is_view(operation) or getattr(operation, "operator", None) is None
        return operation.result.type is TENSOR and not is_view

    def reads(self, operation: Operation, families: set[Value]) -> bool:
        tensors = (value for value in operation.operands if has_tensors(value.type))
        return not effects.is_view(operation) and not families.isdisjoint(map(self.aliases.family, tensors))
