"""For a function that cannot be compiled whole: a copy of it that tries machine code for each loop and each callee.

how, *values = attempt(the variables that the loop reads)
if how is PAUSED:     position, the variables that it carries = values; the loop, from that position on
elif how is RETURNED: return values[0]
else:                 the variables that it assigned = values

A loop that shares something with the host runs in slices, each a transaction of its own. `attempt` resumes it until it
ends, or gives up.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import islice
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, rebuilt, walk
from ndscript.frontend.source import Span
from ndscript.runtime.bytecode.emit.nodes import Known
from ndscript.runtime.native.translator import Resumable
from ndscript.runtime.native.versions import Versions
from ndscript.runtime.operators.python.iteration import fixed
from ndscript.runtime.tiers.cost_model import repeats
from ndscript.typesys import types
from ndscript.typesys.types import ANY, BOOL, INT, NONE

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker

_MOST_COMPILED, _DEEPEST = 8, 7
Live = frozenset[ir.Variable]


class _Liveness:
    """The variables that may be read later, at the top of each loop and after it."""

    def __init__(self, function: ir.Function) -> None:
        self.around: dict[Node, tuple[Live, Live]] = {}
        self._jumps: list[dict[type, Live]] = []
        # Some path seems to read these before it assigns them. Which of them are set cannot be told.
        self.doubtful = self._before(function.body, Live()) - {taken.variable for taken in function.parameters}

    def _before(self, nodes: Iterable[Node], live: Live) -> Live:
        for node in reversed(list(nodes)):
            live = self._before_one(node, live)
        return live

    def _before_one(self, node: Node, after: Live) -> Live:
        match node:
            case ir.Load():
                return after | {node.variable}
            case ir.Break() | ir.Continue():
                return self._jumps[-1][type(node)]
            case ir.Return() | ir.Raise():
                return self._before(children(node), Live())
            case ir.If():
                live = self._before(node.otherwise, after)
                for arm in reversed(node.arms):
                    live = self._before_one(arm.test, live | self._before(arm.body, after))
                return live
            case ir.For() | ir.While():
                return self._loop(node, after)
            case ir.With():
                return self._before_one(node.manager, self._before(node.body, after) - {node.variable})
            case ir.Try():  # Its loops are left as they are.
                jumps = self._jumps[-1].values() if self._jumps else ()
                return after.union(*jumps, (inner.variable for inner in walk([node]) if isinstance(inner, ir.Load)))
            case ir.Conditional() | ir.Logical():
                for child in reversed(list(children(node))):
                    after |= self._before_one(child, after)
                return after
        return self._before(children(node), after.difference(bound_by(node)))

    def _loop(self, node: ir.For | ir.While, after: Live) -> Live:
        if len(self._jumps) >= _DEEPEST:
            raise RecursionError  # Each level doubles the work.
        top, finished = Live(), self._before(node.otherwise, after)
        for _ in range(2):
            self._jumps.append({ir.Break: after, ir.Continue: top})
            top = finished | self._before(node.body, top).difference(bound_by(node))
            top = self._before_one(node.test, top) if isinstance(node, ir.While) else top
            self._jumps.pop()
        self.around[node] = top, after
        return self._before_one(node.source, top) if isinstance(node, ir.For) else top


_FINISHED, _RETURNED, _PAUSED = range(3)
_LAZY = ("ndscript::range", "ndscript::enumerate", "ndscript::zip", "ndscript::reversed")


def _ending(span: Span, how: int, items: Iterable[ir.Expression]) -> ir.Return:
    return ir.Return(span, ir.Collection(ANY, span, [ir.Constant(INT, span, how), *items]))


def _flagging_returns(node: Any) -> Any:
    if isinstance(node, ir.Return):
        return _ending(node.span, _RETURNED, [node.value])
    return rebuilt(node, _flagging_returns)


def _from_variables(source: ir.Expression, ahead: list[ir.Assign]) -> ir.Expression:
    """An iterable that gives the same items each time that it is evaluated, once `ahead` has run."""
    is_lazy = isinstance(source, ir.OperatorCall) and source.operator.schema.name in _LAZY
    is_tuple = isinstance(source, ir.Collection) and not any(isinstance(item, ir.Spread) for item in source.items)
    if is_lazy or is_tuple or isinstance(source, ir.Cast | ir.Constant):
        return rebuilt(source, lambda part: _from_variables(part, ahead))
    ahead.append(assignment := ir.Assign(source.span, ir.Variable(""), source))
    return ir.Load(source.type, source.span, assignment.variable)


def _skipping(items: Any, count: int) -> Iterable[Any]:
    return items[count:] if type(items) is range else islice(fixed(items), count, None)


class Regions:
    def __init__(self, linker: Linker, function: ir.Function, is_forced: bool) -> None:
        self._linker, self._function, self._is_forced = linker, function, is_forced
        self._sites: dict[object, Versions] = {}
        self._copies: dict[ir.Function, ir.Function] = {}
        self._is_closed = False

    def close(self) -> bool:
        """From now on, copies keep only the regions that have been compiled. Says whether there are any."""
        self._is_closed = True
        return any(self._sites.values())

    def outlined(self) -> ir.Function:
        self._copies = {}
        return self._copy(self._function)

    def _copy(self, function: ir.Function) -> ir.Function:
        if function.span.source.built_in or function.generator or not repeats(function):
            return function
        if function not in self._copies:
            self._copies[function] = made = copy(function)
            has_closures = any(
                isinstance(node, ir.FunctionValue) and node.function.captures for node in walk(made.body)
            )
            liveness = None if has_closures else _Liveness(function)
            made.body = [self._rewritten(statement, function, liveness) for statement in function.body]
            if function is not self._function:
                made.body = self._attempt_function(function, made.body)
        return self._copies[function]

    def _rewritten(self, node: Any, function: ir.Function, liveness: _Liveness | None) -> Any:
        made = rebuilt(node, lambda child: self._rewritten(child, function, liveness))
        if isinstance(made, ir.Call):
            made.function = self._copy(made.function)
        if not (liveness and node in liveness.around) or node.otherwise or self._is_left_out(node):
            return made
        attempt = self._attempt_loop(node, made, function, liveness)
        return ir.If(node.span, [ir.Arm(ir.Constant(BOOL, node.span, True), attempt)], []) if attempt else made

    def _is_left_out(self, site: object) -> bool:
        return self._is_closed and not self._sites.get(site)

    def _versions(self, site: object, region: ir.Function) -> Versions:
        if site not in self._sites:
            marked = copy(self._linker.source_of(region))
            marked.body = marked.body[-len(region.body) :]  # Without the step of a call, which the copy takes.
            self._sites[site] = Versions(self._linker, marked, self._is_forced)
        return self._sites[site]

    def _attempt(self, versions: Versions, arguments: Sequence[Any], is_hot: bool = False) -> Any:
        if versions.is_refused or not (versions or sum(map(bool, self._sites.values())) < _MOST_COMPILED):
            return None
        outcome = versions.attempt(arguments, is_hot)
        return outcome if type(outcome) is tuple else None

    def _attempt_function(self, function: ir.Function, otherwise: ir.Body) -> ir.Body:
        if self._is_left_out(function):
            return otherwise
        span, flagged = function.span, list(map(_flagging_returns, function.body))
        versions = self._versions(function, ir.Function(function.name, span, function.parameters, ANY, flagged))
        loads: list[ir.Expression] = [ir.Load(taken.type, span, taken.variable) for taken in function.parameters]
        attempt = Known(ANY, span, lambda *arguments: self._attempt(versions, arguments))
        outcome = ir.Load(ANY, span, ir.Variable(""))
        returned = ir.Return(span, ir.TupleItem(function.result, span, outcome, 1))
        return [
            ir.Assign(span, outcome.variable, ir.ValueCall(ANY, span, attempt, loads)),
            ir.If(span, [ir.Arm(ir.IsInstance(BOOL, span, outcome, NONE), otherwise)], [returned]),
        ]

    def _attempt_loop(self, node: Any, fallback: Any, function: ir.Function, liveness: _Liveness) -> ir.Body:
        span, (top, after), loop = node.span, liveness.around[node], _flagging_returns(node)
        position, ahead = ir.Load(INT, span, ir.Variable("")), list[ir.Assign]()
        if isinstance(node, ir.For):
            source = loop.source = _from_variables(fallback.source, ahead)
            skipping = Known(ANY, span, _skipping)
            fallback = copy(fallback)
            fallback.source = ir.ValueCall(types.IteratorType(ANY), span, skipping, [source, position])
        inside = list(walk([node.test, *node.body] if isinstance(node, ir.While) else node.body))
        assigned = dict.fromkeys(variable for inner in (node, *inside) for variable in bound_by(inner))
        held: dict[ir.Variable, list[types.Type]] = {variable: [] for variable in assigned}
        for inner in inside:
            if isinstance(inner, ir.Load):
                held.setdefault(inner.variable, []).append(inner.type)
            elif isinstance(inner, ir.Assign):
                held[inner.variable].append(inner.value.type)
        taken = [ir.Load(types.UnionType(found or [ANY]), span, name) for name, found in held.items() if name in top]
        if not liveness.doubtful.isdisjoint(load.variable for load in taken):
            return []
        # The carried ones come first, so that a pause gives the leading arguments of the next slice.
        carried = [position, *(load for load in taken if load.variable in assigned)]
        steady = [
            *(load for load in taken if load not in carried),
            *(ir.Load(a.value.type, span, a.variable) for a in ahead),
        ]
        types_of = {load.variable: load.type for load in taken}
        given = [ir.Load(types_of.get(name, ANY), span, name) for name in assigned if name in after]

        def ending(how: int, loads: list[ir.Load]) -> ir.Return:
            return _ending(span, how, [ir.Load(ANY, span, load.variable) for load in loads])

        parameters = [ir.Parameter(load.variable, load.type, span) for load in (*carried, *steady)]
        region = Resumable(f"a loop of {function.name}", span, parameters, ANY, [loop, ending(_FINISHED, given)])
        region.position, region.pause = position.variable, ending(_PAUSED, carried)
        versions, count = self._versions(node, region), len(carried)

        def attempt(*arguments: Any) -> Any:
            latest, is_resumed = (_PAUSED, *arguments[:count]), False
            while outcome := self._attempt(versions, (*latest[1:], *arguments[count:]), is_resumed):
                if outcome[0] != _PAUSED:
                    return outcome
                latest, is_resumed = outcome, True
            return latest

        outcome = ir.Load(ANY, span, ir.Variable(""))

        def is_(how: int) -> ir.Expression:
            has_ended_so = Known(ANY, span, lambda found: found[0] == how)
            return ir.ValueCall(BOOL, span, has_ended_so, [outcome])

        def assignments(loads: list[ir.Load]) -> ir.Body:
            items = ((load.variable, ir.TupleItem(load.type, span, outcome, at)) for at, load in enumerate(loads, 1))
            return [ir.Assign(span, variable, item) for variable, item in items]

        arms = [ir.Arm(is_(_PAUSED), [*assignments(carried), fallback])]
        if any(isinstance(inner, ir.Return) for inner in inside):
            arms.append(ir.Arm(is_(_RETURNED), [ir.Return(span, ir.TupleItem(function.result, span, outcome, 1))]))
        arguments: list[ir.Expression] = [ir.Constant(INT, span, 0), *carried[1:], *steady]
        call = ir.Assign(span, outcome.variable, ir.ValueCall(ANY, span, Known(ANY, span, attempt), arguments))
        return [*ahead, call, ir.If(span, arms, assignments(given))]
