"""The rules for branches, loops, `try` and `with`."""

from __future__ import annotations

from collections.abc import Sequence

from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.facts import LITERALS, NOTHING, Lent, Listed, Stream, joined, literal
from ndscript.runtime.mir.nodes import Block, Operation, Value, walk
from ndscript.runtime.passes.effects import EVERYTHING, Changes, affects, changes_of, own_changes
from ndscript.runtime.passes.specialising.calls import method_of
from ndscript.runtime.passes.specialising.walker import MOST_WORK, Exit, Jumps, Walker, ended, in_common, rule
from ndscript.typesys import types
from ndscript.typesys.symbolic import UNKNOWN

_MOST_ROUNDS, _MOST_UNROLLED = 8, 200  # The second is in operations.
_CALL = 20  # Operations, for a function that may be inlined.
_NOT_UNROLLED = (nodes.For, nodes.While, nodes.Break, nodes.Continue, nodes.Try, nodes.Closure)


@rule(nodes.If)
def _if(walker: Walker, branch: nodes.If) -> Sequence[Value]:
    if type(test := branch.operands[0].fact) is bool:
        return walker.run(branch.blocks[not test]) or []
    before = walker.heap
    arms = [walker.apart(branch.blocks[0], before.copy()), walker.apart(branch.blocks[1], before)]
    exits = [found for _, found in arms if found]
    if len(exits) != 1:
        branch.blocks = [ended(block, found, branch.span) for block, found in arms]
        return walker.meet(branch, exits)
    # The arm that goes on is written after the other, where all that follows can see its values.
    onward = next(block for block, found in arms if found)
    empty = Block([], [nodes.End(branch.span, [], [])])
    branch.results, branch.blocks = [], [empty if block is onward else block for block, _ in arms]
    walker.out += [branch, *onward.operations]
    walker.heap = exits[0].heap
    return exits[0].values


@rule(nodes.Break, nodes.Continue)
def _jump(walker: Walker, jump: nodes.Break | nodes.Continue) -> Sequence[Value]:
    jumps = walker.loops[-1]
    (jumps.breaks if type(jump) is nodes.Break else jumps.continues).append(Exit(walker.heap, jump.operands))
    return walker.emit(jump)


@rule(nodes.Return)
def _return(walker: Walker, operation: nodes.Return) -> Sequence[Value]:
    walker.result = joined(walker.result, operation.operands[0].fact)
    return walker.emit(operation)


def _repeated(walker: Walker, loop: nodes.While | nodes.For) -> list[Value]:
    """Walks a loop until what is known at its head stays true."""
    (head, body, otherwise), span = loop.blocks, loop.span
    walker.invalidate(changes := own_changes(loop))
    top, earlier = walker.heap, len(walker.changes)
    # A number that the loop assigns hardly ever stays the same.
    carried = [
        Value(first.type, UNKNOWN if first.fact is not None and type(first.fact) in LITERALS else first.fact, old.name)
        for first, old in zip(loop.operands, head.parameters)
    ]
    walker.depth += 1
    while True:
        jumps = Jumps([], [])
        new_head, tested = walker.apart(head, top.copy(), carried)
        walker.heap.invalidate(changes)  # Drawing an item may run a generator.
        test = tested.values[0].fact if tested and tested.values else UNKNOWN
        items = [Value(old.type, walker.heap.item(loop.operands[-1].fact), old.name) for old in body.parameters]
        new_body = Block(items, _never(loop).operations)
        # Going through what is empty teaches nothing about its items.
        if tested and test is not False and not (items and items[0].fact is NOTHING):
            walker.loops.append(jumps)
            new_body, _ = walker.apart(body, tested.heap.copy(), items)
            walker.loops.pop()
        following = [
            in_common([value, *(found.values[place] for found in jumps.continues)], value.name)
            for place, value in enumerate(carried)
        ]
        is_stable = all(new.fact is old.fact and new.type is old.type for new, old in zip(following, carried))
        if not sum(top.join(found.heap) for found in jumps.continues) and is_stable:
            break
        carried = following
    walker.depth -= 1
    if type(loop) is nodes.For:
        loop.is_steady = _stays(walker, loop.operands[-1], changes.union(*walker.changes[earlier:]))
    last, finished = _never(loop), None
    if tested and test is not True:
        tested.heap.lists = top.lists | tested.heap.lists  # With those that the last round was the first to make.
        last, finished = walker.apart(otherwise, tested.heap)
    loop.blocks = [ended(new_head, tested, span), new_body, ended(last, finished, span)]
    return walker.meet(loop, [*([finished] if finished else []), *jumps.breaks])


def _stays(walker: Walker, source: Value, changes: Changes) -> bool:
    """Whether no list in an iterable may change. Among `changes`, a `Listed` stands for one that this call has made."""
    if type(source.fact) is Stream or isinstance(source.type, types.TupleType):
        result = walker.definitions.get(source)
        is_known = type(result) in (nodes.Apply, nodes.Collection) and result is not None
        return is_known and all(_stays(walker, part, changes) for part in result.operands)  # type: ignore[union-attr]
    if not isinstance(source.type, types.ListType):
        return source.type in (types.STR, *types.NUMBERS)
    own = [change for change in changes if type(change) is Listed and type(source.fact) is not Lent]
    if type(source.fact) is Listed:
        own = [change for change in own if change.sites & source.fact.sites]
    return not affects(changes | {change.type for change in own}, source.type)


rule(nodes.While)(_repeated)


@rule(nodes.For)
def _for(walker: Walker, loop: nodes.For) -> Sequence[Value]:
    (head, body, otherwise), items = loop.blocks, _few_items(walker, loop.operands[-1])
    if items is None or not _is_short(body, len(items)) or walker.work > MOST_WORK // 32:
        return _repeated(walker, loop)
    last, carried = body.terminator, loop.operands[:-1]
    one_round = Block(
        [*head.parameters, *body.parameters], [*body.operations[:-1], nodes.End(last.span, last.operands, [])]
    )
    for item in items:
        if (following := walker.run(one_round, [*carried, item])) is None:
            return []
        carried = following
    return walker.run(Block(head.parameters, otherwise.operations), carried) or []


def _few_items(walker: Walker, source: Value) -> list[Value] | None:
    """Of a tuple that was just put together, or of a short range. Each round then knows its own item."""
    result = walker.definitions.get(source)
    if type(result) is nodes.Collection and isinstance(source.type, types.TupleType) and not result.spread:
        return result.operands
    if type(result) is nodes.Apply and result.operator.traits.role is Role.RANGE:
        ends = [operand.fact for operand in result.operands]
        if all(type(end) is int for end in ends) and ends[2]:
            return [literal(types.INT, number) for number in range(*ends)[: _MOST_ROUNDS + 1]]
    return None


def _is_short(body: Block, count: int) -> bool:
    inside: list[Operation] = list(walk(body.operations[:-1]))
    size = sum(_CALL if isinstance(operation, nodes.Call | nodes.MethodCall) else 1 for operation in inside)
    is_plain = type(body.terminator) is nodes.Continue and not any(isinstance(each, _NOT_UNROLLED) for each in inside)
    return is_plain and count <= _MOST_ROUNDS and count * size <= _MOST_UNROLLED


@rule(nodes.Try)
def _try(walker: Walker, attempt: nodes.Try) -> Sequence[Value]:
    (body, otherwise, *handlers), span, failed = attempt.blocks, attempt.span, walker.heap.copy()
    failed.invalidate({EVERYTHING})
    walker.depth += 3
    parts = [walker.apart(body, walker.heap)]
    parts.append(walker.apart(otherwise, done.heap) if (done := parts[0][1]) else (_never(attempt), None))
    for handler in handlers:
        caught = [Value(old.type, name=old.name) for old in handler.parameters]
        parts.append(walker.apart(handler, failed.copy(), caught))
    walker.depth -= 3
    exits = [found for _, found in parts[1 : 2 + len(attempt.caught)] if found]
    _invalidate_on_leaving(walker, exits, {EVERYTHING} if attempt.has_finally else set())
    attempt.blocks = [ended(block, found, span) for block, found in parts]
    return walker.meet(attempt, exits)


def _invalidate_on_leaving(walker: Walker, exits: list[Exit], changes: Changes) -> None:
    """For code that runs on every way out of a block."""
    walker.invalidate(changes)
    for leaving in (*exits, *(jump for jumps in walker.loops[-1:] for kind in jumps for jump in kind)):
        leaving.heap.invalidate(changes)


def _never(operation: Operation) -> Block:
    return Block([], [nodes.Unreachable(operation.span, [], [])])


@rule(nodes.With)
def _with(walker: Walker, scope: nodes.With) -> Sequence[Value]:
    manager, (body,) = scope.operands[0].fact, scope.blocks
    changes: Changes = set()
    for name in ("__enter__", "__exit__"):
        method = method_of(walker, manager, name)
        version = walker.callees.version(method, [manager, *[UNKNOWN] * 3])[0] if method else None
        changes |= changes_of(version.body.operations) if version else {EVERYTHING}
    walker.invalidate(changes)
    walker.depth += 1
    block, found = walker.apart(body, walker.heap, [Value(old.type, name=old.name) for old in body.parameters])
    walker.depth -= 1
    exits = [found] if found else []
    _invalidate_on_leaving(walker, exits, changes)
    scope.blocks = [ended(block, found, scope.span)]
    return walker.meet(scope, exits)
