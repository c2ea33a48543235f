"""Translating statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.frontend.ir_walk import bound_by, walk
from ndscript.runtime.native.items import Group, Item, Reference, Walk, own, retain, scope, settled, unwrapped
from ndscript.runtime.native.kinds import Hopeless, Unsupported
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import INT, STATE, Value, constant, load
from ndscript.runtime.native.machine.control import Cell, branch, cell, label, require
from ndscript.runtime.native.tensors import indexing
from ndscript.runtime.native.translator import STATEMENTS, Jumps, Resumable, Translator
from ndscript.runtime.native.values import objects
from ndscript.runtime.native.values.walks import walk_of
from ndscript.runtime.native.variables import Edge
from ndscript.typesys import types


@rule(STATEMENTS, ir.Evaluate)
def _evaluate(translator: Translator, node: ir.Evaluate) -> None:
    with scope():
        settled(translator.expression(node.value))


@rule(STATEMENTS, ir.Assign)
def _assign(translator: Translator, node: ir.Assign) -> None:
    with scope():
        translator.variables.set(node.variable, translator.expression(node.value))


@rule(STATEMENTS, ir.Unpack)
def _unpack(translator: Translator, node: ir.Unpack) -> None:
    if node.starred is not None:
        raise Unsupported("it unpacks with `*`")
    with scope():
        value, count = own(retain(unwrapped(translator.expression(node.value)))), len(node.variables)
        if isinstance(value, Group):
            items = value.items
        elif isinstance(value, Reference) and isinstance(value.store.type, types.ListType):
            require(value.length.equals(count))
            items = [value.item(index) for index in range(count)]
        else:
            raise Unsupported("it unpacks what is neither a tuple nor a list")
        if len(items) != count:
            raise Hopeless
        for variable, item in zip(node.variables, items):
            translator.variables.set(variable, item)


@rule(STATEMENTS, ir.SetAttribute)
def _set_attribute(translator: Translator, node: ir.SetAttribute) -> None:
    with scope():
        value, owner = translator.operands([node.value, node.owner])
        objects.set_attribute(translator, unwrapped(owner), node.name, settled(value))


@rule(STATEMENTS, ir.SetSubscript)
def _set_subscript(translator: Translator, node: ir.SetSubscript) -> None:
    with scope():
        (value, tensor), items = indexing.evaluated(translator, [node.value, node.tensor], node.items)
        indexing.set_item(settled(tensor), items, value)


def split(translator: Translator, test: Value) -> list[Edge]:
    """Goes on where `test` holds, and gives the other path. A path that cannot be taken is not translated."""
    variables = translator.variables
    if test.known is not None:
        return [] if test.known else variables.leave()
    branch(test, then := label(), otherwise := label())
    variables.resume(then, variables.kinds)
    return [Edge(otherwise, dict(variables.kinds))]


def tested(translator: Translator, test: ir.Expression) -> list[Edge]:
    if not translator.variables.is_reached:
        return []
    try:
        with scope():
            value = translator.expression(test)
    except Hopeless:
        translator.abandon()
        return []
    return split(translator, value)


@rule(STATEMENTS, ir.If)
def _if(translator: Translator, node: ir.If) -> None:
    variables, ends = translator.variables, []
    for arm in node.arms:
        rest = tested(translator, arm.test)
        if variables.is_reached:
            translator.statements(arm.body)
        ends += variables.leave()
        variables.meet(rest)
    if variables.is_reached:
        translator.statements(node.otherwise)
    variables.meet(ends + variables.leave())


def _turn(translator: Translator, body: ir.Body, jumps: Jumps) -> list[Edge]:
    """Gives the paths to the next turn."""
    loops = translator.frames[-1].loops
    loops.append(jumps)
    try:
        if translator.variables.is_reached:
            translator.statements(body)
    finally:
        loops.pop()
    onward, jumps.continues = jumps.continues + translator.variables.leave(), []
    return onward


def _resumable(translator: Translator, node: ir.For | ir.While) -> Resumable | None:
    function = translator.frames[-1].function
    return function if isinstance(function, Resumable) and function.body[0] is node else None


def _pause_if_due(translator: Translator, function: Resumable, position: Value, is_possible: Value) -> None:
    onward = split(translator, is_possible & load(INT, STATE, python.LATENESS).differs(0))
    translator.variables.set(function.position, position)
    translator.statements([function.pause])
    translator.variables.meet(onward)


def _loop(
    translator: Translator,
    node: ir.For | ir.While,
    begin: Callable[[], list[Edge]],
    position: Cell | None = None,
    sources: Sequence[Item] = (),
) -> None:
    variables, site, jumps = translator.variables, translator.site(node), Jumps()
    function = _resumable(translator, node) if translator.knowledge.may_share else None
    # A loop takes the length of a list once, and would take it again where it goes on.
    lengths = [(source, source.length) for source in sources if function and isinstance(source, Reference)]
    has_turned = cell(False) if function else None
    top = variables.open_loop(site, {variable for inner in walk([node]) for variable in bound_by(inner)})
    python.spend(2)
    if function and has_turned:
        is_possible = reduce(and_, (source.length.equals(length) for source, length in lengths), has_turned.get())
        _pause_if_due(translator, function, position.get() if position else constant(0), is_possible)
        has_turned.set(True)
    translator.require_timely()
    finished = begin()
    variables.close_loop(site, top, _turn(translator, node.body, jumps))
    variables.meet(finished)
    _finish(translator, node, jumps)


def _finish(translator: Translator, node: ir.For | ir.While, jumps: Jumps) -> None:
    if translator.variables.is_reached:
        translator.statements(node.otherwise)
    translator.variables.meet(jumps.breaks + translator.variables.leave())


@rule(STATEMENTS, ir.While)
def _while(translator: Translator, node: ir.While) -> None:
    _loop(translator, node, lambda: tested(translator, node.test))


@rule(STATEMENTS, ir.For)
def _for(translator: Translator, node: ir.For) -> None:
    variables, holder = translator.variables, translator.site(node.source)
    with scope():
        source = walk_of(translator, translator.expression(node.source))
        variables.set(holder, Group(source.sources, types.ANY))
    function = None if source.unrolled else _resumable(translator, node)
    counter = cell(variables.get(function.position) if function else 0)

    def step(index: Value) -> list[Edge]:
        finished = split(translator, (index < source.count) & ~source.is_over(index))
        try:
            if variables.is_reached:
                with scope():
                    variables.set(node.variable, source.item(index))
                counter.set(index + 1)
        except Hopeless:
            translator.abandon()
        return finished

    if source.unrolled:
        _unroll(translator, node, source, step)
    else:
        _loop(translator, node, lambda: step(counter.get()), counter, source.sources)
    if variables.is_reached:
        variables.drop(holder)


def _unroll(translator: Translator, node: ir.For, source: Walk, step: Callable[[Value], list[Edge]]) -> None:
    variables, jumps, around, finished = translator.variables, Jumps(), translator.path, []
    for index in range(source.count.known):
        if variables.is_reached:
            translator.path = (*around, id(node), index)
            finished += step(constant(index))
            variables.meet(_turn(translator, node.body, jumps))
    translator.path = around
    variables.meet(finished + variables.leave())
    _finish(translator, node, jumps)


@rule(STATEMENTS, ir.Break, ir.Continue)
def _jump(translator: Translator, node: ir.Break | ir.Continue) -> None:
    jumps = translator.frames[-1].loops[-1]
    (jumps.breaks if isinstance(node, ir.Break) else jumps.continues).extend(translator.variables.leave())


@rule(STATEMENTS, ir.Return)
def _return(translator: Translator, node: ir.Return) -> None:
    frame = translator.frames[-1]
    with scope():
        value: Item = settled(translator.expression(node.value))
        translator.variables.set(frame.function, frame.on_return(value))
    frame.returns += translator.variables.leave()


@rule(STATEMENTS, ir.Raise)
def _raise(translator: Translator, node: ir.Raise) -> None:
    raise Hopeless


@rule(STATEMENTS, ir.Try)
def _try(translator: Translator, node: ir.Try) -> None:
    """Machine code gives up rather than raise, so no handler is ever reached in it."""
    if node.final:
        raise Unsupported("it uses `finally`")
    translator.statements(node.body)
    if translator.variables.is_reached:
        translator.statements(node.otherwise)


@rule(STATEMENTS, ir.With)
def _with(translator: Translator, node: ir.With) -> None:
    variables, frame, manager = translator.variables, translator.frames[-1], translator.site(node)
    with scope():
        variables.set(manager, translator.expression(node.manager))
        variables.set(node.variable, translator.call_method(node, "__enter__", [variables.get(manager)]))

    ways_out = [frame.returns, *([frame.loops[-1].breaks, frame.loops[-1].continues] if frame.loops else [])]
    earlier, on_return, onward = list(map(len, ways_out)), frame.on_return, list[Edge]()
    frame.on_return = lambda item: item  # `__exit__` may yet change what is returned.
    translator.statements(node.body)
    frame.on_return, pending = on_return, [variables.leave()]
    for edges, count in zip(ways_out, earlier):
        pending.append(edges[count:])
        del edges[count:]
    for edges, waiting in zip([onward, *ways_out], pending):
        variables.meet(waiting)
        if variables.is_reached:
            with scope():
                translator.call_method(node, "__exit__", [variables.get(manager), None, None, None])
                if edges is frame.returns:
                    variables.set(frame.function, on_return(variables.take(frame.function)))
        edges += variables.leave()
    variables.meet(onward)
