"""Loops. The first rounds are run one by one, with their exact values; the rest as one, until nothing changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import walk
from ndscript.frontend.shapes.expressions import borrowed, may_be_list
from ndscript.frontend.shapes.frame import STATEMENTS, Frame, Loop, PathEnds, rule
from ndscript.frontend.shapes.primitives import Steps, sequence_items
from ndscript.frontend.shapes.state import State, merged
from ndscript.frontend.shapes.statements import assign, branches, without_effects_of
from ndscript.typesys import types
from ndscript.typesys.comparison import is_rigid, sign
from ndscript.typesys.shapes.facts import Fact, Run, any_of, run_in
from ndscript.typesys.symbolic import UNKNOWN

_MOST_UNROLLED = 8
_MOST_WIDENINGS = 3
_MOST_REPEATS = 32  # Of a body, by all the loops around it. Beyond that, what a loop assigns is simply unknown in it.

# Runs one round from a state. It gives the states at the end of the body and where the loop was not entered.
Round = Callable[[State], tuple[State | None, State | None]]


def _body(frame: Frame, state: State | None, body: ir.Body) -> State | None:
    loop = frame.loops[-1]
    ended = merged(frame.path(state, frame.run, body), loop.continued)
    loop.continued = None
    return ended


def _repeat(frame: Frame, node: ir.For | ir.While, first: Sequence[Round], later: Round | None) -> None:
    """`later` stands for any number of further rounds."""
    sure, repeats, jumps = frame.state.sure, frame.repeats, frame.jumps
    state: State | None = frame.state
    finished: State | None = None
    if not frame.loops and state is not None:
        state.sure = True
    frame.loops.append(Loop())
    frame.repeats *= len(first) + 2 * (later is not None)
    for run_round in first:
        if state is not None:
            state, skipped = run_round(state)
            finished = merged(finished, skipped)
    if state is not None and later is not None:
        state = _settled(node, state, later, widenings=_MOST_WIDENINGS * (frame.repeats <= _MOST_REPEATS))
    frame.repeats, left = repeats, frame.loops.pop().left
    frame.resume(merged(frame.path(merged(finished, state), frame.run, node.otherwise), left))
    frame.state.sure = sure and (frame.jumps == jumps or not frame.loops)


def _settled(node: ir.For | ir.While, head: State, later: Round, widenings: int) -> State | None:
    """The state in which the loop runs out."""
    head.sure = False
    for _ in range(widenings):
        ended, skipped = later(head.copy())
        widened = merged(head, ended)
        assert widened is not None
        if widened.facts == head.facts and widened.assumed == head.assumed and widened.ties == head.ties:
            return skipped
        head = widened
    ended, skipped = later(without_effects_of(head, [node]))
    return skipped and merged(skipped, ended)


@rule(STATEMENTS, ir.While)
def _while(frame: Frame, node: ir.While) -> None:
    def run_round(state: State) -> tuple[State | None, State | None]:
        sure = state.sure
        holds, fails = branches(frame, state, node.test)
        if holds is not None and state is entry and len(frame.loops) == 1:
            holds.sure = sure  # A loop is written to be entered.
        return _body(frame, holds, node.body), fails

    entry = frame.state
    _repeat(frame, node, [run_round] * (frame.repeats * 3 <= _MOST_REPEATS), run_round)


def _rounds(source: Fact, room: int) -> tuple[Sequence[Fact], bool, Fact | Run]:
    """The items of the first rounds, whether those rounds must run, and a `Run` of the later items if there are any."""
    items = sequence_items(source)
    if run_in(items) is None and len(items) <= min(_MOST_UNROLLED, room):
        return items, True, None
    rest = Run("", any_of(items))
    if room < 3:
        return (), False, rest
    if type(source) is not Steps:
        return ([rest.each], False, rest) if type(items[0]) is Run else (items[:1], True, rest)
    # A size is taken to be more than 1, here as in broadcasting.
    if is_rigid(source.length) and sign(source.length) == 1:
        return [source.start, source.start + source.step][: 1 + (source.length != 1)], True, rest
    return [source.start], False, rest


@rule(STATEMENTS, ir.For)
def _for(frame: Frame, node: ir.For) -> None:
    source = borrowed(frame, node.source)
    lists = [found.variable for found in walk([node.source]) if isinstance(found, ir.Load) and may_be_list(found.type)]
    before = [frame.state.facts.get(variable) for variable in lists]
    element = (*node.source.type.parts, types.ANY)[0]

    def taking(item: Fact, certain: bool, general: bool = False) -> Round:
        def run_round(state: State) -> tuple[State | None, State | None]:
            skipped = None if certain else state.copy()
            state.sure &= certain or (not general and len(frame.loops) == 1)
            unchanged = before == [state.facts.get(variable) for variable in lists]
            frame.state = state
            assign(frame, node.variable, item if unchanged else UNKNOWN, element, node.source.span, node.target)
            if isinstance(node.source.type, types.IteratorType) and source is UNKNOWN:
                frame.lists_may_change()  # It may be a generator.
            return _body(frame, state, node.body), skipped

        return run_round

    first, certain, rest = _rounds(source, _MOST_REPEATS // frame.repeats)
    later = None if rest is None else taking(rest.each, certain=False, general=True)
    _repeat(frame, node, [taking(item, certain) for item in first], later)


@rule(STATEMENTS, ir.Break, ir.Continue)
def _jump(frame: Frame, node: ir.Break | ir.Continue) -> None:
    loop = frame.loops[-1]
    if isinstance(node, ir.Break):
        loop.left = merged(loop.left, frame.state)
    else:
        loop.continued = merged(loop.continued, frame.state)
    frame.jumps += 1
    raise PathEnds
