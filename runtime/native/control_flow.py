"""Translating branches, loops and jumps. A rule gives the results, or None if nothing after it can be reached."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

from ndscript.frontend.checker.context import rule
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.nodes import Operation
from ndscript.runtime.native.frames import Edge, Jumps, Junction, common_kinds, kinds_of, leave, meet
from ndscript.runtime.native.items import Group, Item, Reference, Walk, kind_of, release, retain, scope, settled
from ndscript.runtime.native.kinds import AlwaysGivesUp, Unsupported, plain
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import INT, STATE, Value, constant, lifted, load
from ndscript.runtime.native.machine.control import branch, cell, enter, give_up, label
from ndscript.runtime.native.regions import PAUSED, Resumable
from ndscript.runtime.native.translator import CONTROL_FLOW, Translator
from ndscript.runtime.native.values.walks import walk_of
from ndscript.typesys import types

Results = list[Item] | None


def _start(translator: Translator, operation: Operation) -> None:
    """Ends the statement before an operation with blocks, whose operands have been taken."""
    liveness = translator.frame.analysis.liveness
    translator.end_statement(liveness.after[operation].union(*map(liveness.within.__getitem__, operation.blocks)))


def _finish(translator: Translator, operation: Operation, edges: list[Edge]) -> Results:
    """Each edge has released what is not live afterwards."""
    frame = translator.frame
    frame.held = {value: None for value in frame.held if value in frame.analysis.liveness.after[operation]}
    return meet(translator.knowledge, operation.results, edges)


def _split(test: Value, *sides: Callable[[], list[Edge]]) -> list[Edge]:
    """A side that cannot be taken is not translated."""
    if test.known is not None:
        return sides[not test.known]()
    labels = label(), label()
    branch(test, *labels)
    edges = []
    for start, side in zip(labels, sides):
        enter(start)
        edges += side()
    return edges


@rule(CONTROL_FLOW, nodes.If)
def _if(translator: Translator, operation: nodes.If) -> Results:
    test, (then, otherwise) = translator.operand(operation.operands[0]), operation.blocks
    _start(translator, operation)
    return _finish(
        translator, operation, _split(test, lambda: translator.edge(then), lambda: translator.edge(otherwise))
    )


def _leaving(translator: Translator, jump: Operation, depth: int | None = None) -> list[Item]:
    """The items that a jump brings along. It leaves all that was entered beyond `depth`."""
    frame, items = translator.frame, translator.passed(jump.operands)
    for place in reversed(range(depth, len(frame.entered))) if depth is not None else ():
        _exit(translator, (jump, place), frame.entered[place])
    translator.end_statement(frame.analysis.liveness.after[jump])
    return items


def _exit(translator: Translator, site: tuple[Operation, int], entered: Item) -> None:
    if not isinstance(entered, Walk):
        around, translator.path = translator.path, (*translator.path, site[1])
        with scope():
            translator.call_method(site[0], "__exit__", [entered, None, None, None])
        translator.path = around
    release(entered)


rule(CONTROL_FLOW, nodes.End)(_leaving)


@rule(CONTROL_FLOW, nodes.Break, nodes.Continue)
def _jump(translator: Translator, jump: nodes.Break | nodes.Continue) -> None:
    jumps = translator.frame.loops[-1]
    edges = jumps.breaks if type(jump) is nodes.Break else jumps.continues
    edges.append(leave(_leaving(translator, jump, jumps.depth)))


@rule(CONTROL_FLOW, nodes.Return)
def _return(translator: Translator, jump: nodes.Return) -> None:
    frame, (item,) = translator.frame, _leaving(translator, jump, 0)
    frame.release_all_but(frozenset())
    frame.returns.append(leave([frame.on_return(item)]))


@rule(CONTROL_FLOW, nodes.Raise, nodes.Unreachable)
def _raise(translator: Translator, operation: Operation) -> None:
    raise AlwaysGivesUp


def _round(translator: Translator, loop: nodes.While | nodes.For, jumps: Jumps, item: Sequence[Item]) -> list[Edge]:
    translator.frame.loops.append(jumps)
    try:
        return translator.edge(loop.blocks[1], item)
    finally:
        translator.frame.loops.pop()


def _loop(
    translator: Translator, loop: nodes.While | nodes.For, first: Edge, go_on: Callable[[list[Item], Jumps], list[Edge]]
) -> list[Edge]:
    """`go_on` writes a round from the carried items, and gives the edges on which the loop has run out."""
    knowledge, site, carried = translator.knowledge, translator.site(loop), loop.blocks[0].parameters
    kinds = [plain(kind_of(item)) for item in first.items]
    top = Junction(common_kinds(knowledge, carried, [kinds, knowledge.settled.get(site, kinds)]))
    top.lead([first])
    items, jumps, held = top.enter(), Jumps(len(translator.frame.entered)), dict(translator.frame.held)
    python.spend(2)
    finished = go_on(items, jumps)
    translator.frame.held = held
    if (common := common_kinds(knowledge, carried, [top.kinds, *kinds_of(jumps.continues)])) == top.kinds:
        top.lead(jumps.continues)
    else:
        knowledge.settled[site] = common
        knowledge.lessons += 1
    return finished + jumps.breaks


def _pausing(
    translator: Translator, loop: Operation, sources: Sequence[Item] = ()
) -> Callable[[Value, list[Item]], None]:
    """What to do at the top of a round, so that a run does not stay out of step with the host."""
    frame = translator.frame
    if not (isinstance(frame.function, Resumable) and frame.function.loop is loop and translator.knowledge.may_share):
        return lambda position, carried: translator.require_timely()
    # A loop takes the length of a list once, and would take it again where it goes on.
    lengths = [(source, source.length) for source in sources if isinstance(source, Reference)]
    has_turned = cell(False)

    def pause_if_due(position: Value, carried: list[Item]) -> None:
        is_possible = reduce(and_, (source.length.equals(length) for source, length in lengths), has_turned.get())
        branch(is_possible & load(INT, STATE, python.LATENESS).differs(0), pausing := label(), onward := label())
        enter(pausing)
        frame.returns.append(leave([frame.on_return(Group([lifted(PAUSED), position, *carried], types.ANY))]))
        enter(onward)
        has_turned.set(True)
        translator.require_timely()

    return pause_if_due


@rule(CONTROL_FLOW, nodes.While)
def _while(translator: Translator, loop: nodes.While) -> Results:
    initial, (head, _, otherwise) = translator.passed(loop.operands), loop.blocks
    _start(translator, loop)
    at_top = _pausing(translator, loop)

    def go_on(carried: list[Item], jumps: Jumps) -> list[Edge]:
        at_top(constant(0), carried)
        if (tested := translator.block(head, carried)) is None:
            return []
        return _split(tested[0], lambda: _round(translator, loop, jumps, ()), lambda: translator.edge(otherwise))

    return _finish(translator, loop, _loop(translator, loop, leave(initial), go_on))


@rule(CONTROL_FLOW, nodes.For)
def _for(translator: Translator, loop: nodes.For) -> Results:
    frame, (head, _, otherwise) = translator.frame, loop.blocks
    initial = translator.passed(loop.operands[:-1])
    source = retain(walk_of(translator, translator.operand(loop.operands[-1])))
    is_resumed = isinstance(frame.function, Resumable) and frame.function.loop is loop
    counter = cell(translator.item(frame.function.body.parameters[0]) if is_resumed else 0)
    _start(translator, loop)

    def step(index: Value, carried: list[Item], jumps: Jumps) -> list[Edge]:
        def with_item() -> list[Edge]:
            try:
                with scope():
                    item = retain(settled(source.item(index)))
            except AlwaysGivesUp:
                give_up()
                return []
            counter.set(index + 1)
            return _round(translator, loop, jumps, [item])

        translator.block(head, carried)
        has_item = index < source.count
        return _split(
            has_item if has_item.known is False else has_item & ~source.is_over(index),
            with_item,
            lambda: translator.edge(otherwise),
        )

    def go_on(carried: list[Item], jumps: Jumps) -> list[Edge]:
        at_top(index := counter.get(), carried)
        return step(index, carried, jumps)

    frame.entered.append(source)
    if source.unrolled:
        edges = _unrolled(translator, loop, source, initial, step)
    else:
        at_top = _pausing(translator, loop, source.sources)
        edges = _loop(translator, loop, leave(initial), go_on)
    frame.entered.pop()
    if (results := _finish(translator, loop, edges)) is not None:
        release(source)
    return results


def _unrolled(
    translator: Translator,
    loop: nodes.For,
    source: Walk,
    initial: list[Item],
    step: Callable[[Value, list[Item], Jumps], list[Edge]],
) -> list[Edge]:
    """For items that differ in kind."""
    frame, around, edges = translator.frame, translator.path, list[Edge]()
    carried: Results = initial
    held = dict(frame.held)
    for index in range(source.count.known + 1):
        if carried is not None:
            translator.path, jumps = (*around, id(loop), index), Jumps(len(frame.entered))
            edges += step(constant(index), carried, jumps) + jumps.breaks
            carried, frame.held = meet(translator.knowledge, loop.blocks[0].parameters, jumps.continues), dict(held)
    translator.path = around
    return edges


@rule(CONTROL_FLOW, nodes.Try)
def _try(translator: Translator, operation: nodes.Try) -> Results:
    """Machine code gives up rather than raise, so no handler is ever reached in it."""
    if operation.has_finally:
        raise Unsupported("it uses `finally`")
    _start(translator, operation)
    return None if translator.block(operation.blocks[0]) is None else translator.block(operation.blocks[1])


@rule(CONTROL_FLOW, nodes.With)
def _with(translator: Translator, operation: nodes.With) -> Results:
    frame, manager = translator.frame, retain(translator.operand(operation.operands[0]))
    entered = retain(translator.call_method(operation, "__enter__", [manager]))
    _start(translator, operation)
    frame.entered.append(manager)
    results = translator.block(operation.blocks[0], [entered])
    frame.entered.pop()
    if results is not None:
        _exit(translator, (operation, len(frame.entered)), manager)
    return results
