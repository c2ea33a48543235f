"""For a function that cannot be compiled whole: a copy of it that tries machine code for each loop and each callee.

outcome = attempt(the variables that the loop reads)
if outcome is None: the loop, as it was
elif outcome[0]:    return outcome[1]
else:               the variables that it assigned = outcome[1:]
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, rebuilt, walk
from ndscript.frontend.source import Span
from ndscript.runtime.emit.nodes import Known
from ndscript.runtime.native.forecast import repeats
from ndscript.runtime.native.journal import GAVE_UP, MISFIT
from ndscript.runtime.native.versions import Versions
from ndscript.typesys import types
from ndscript.typesys.types import ANY, BOOL, NONE

if TYPE_CHECKING:
    from ndscript.runtime.emit.linker import Linker

_MOST_COMPILED, _DEEPEST = 8, 7
Live = frozenset[ir.Variable]


class _Liveness:
    """The variables that may be read later, before and after each loop."""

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
        before = self._before_one(node.source, top) if isinstance(node, ir.For) else top
        self.around[node] = before, after
        return before


def _tuple(span: Span, returns: bool, items: list[ir.Expression]) -> ir.Return:
    return ir.Return(span, ir.Collection(ANY, span, [ir.Constant(BOOL, span, returns), *items]))


def _flagging_returns(node: Any) -> Any:
    return _tuple(node.span, True, [node.value]) if isinstance(node, ir.Return) else rebuilt(node, _flagging_returns)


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
                taken = {parameter.variable: parameter.type for parameter in function.parameters}
                made.body = self._attempt(function, function, function.body, taken, [], made.body)
        return self._copies[function]

    def _rewritten(self, node: Any, function: ir.Function, liveness: _Liveness | None) -> Any:
        made = rebuilt(node, lambda child: self._rewritten(child, function, liveness))
        if isinstance(made, ir.Call):
            made.function = self._copy(made.function)
        if not (liveness and node in liveness.around) or node.otherwise:
            return made
        (before, after), inside = liveness.around[node], list(walk([node]))
        assigned = dict.fromkeys(variable for inner in inside for variable in bound_by(inner))
        loaded: dict[ir.Variable, list[types.Type]] = {variable: [] for variable in assigned}
        for inner in inside:
            if isinstance(inner, ir.Load):
                loaded.setdefault(inner.variable, []).append(inner.type)
            elif isinstance(inner, ir.Assign):
                loaded[inner.variable].append(inner.value.type)
        taken = {name: types.UnionType(found or [ANY]) for name, found in loaded.items() if name in before}
        if not liveness.doubtful.isdisjoint(taken):
            return made
        given = [variable for variable in assigned if variable in after]
        body = [node, _tuple(node.span, False, [ir.Load(ANY, node.span, variable) for variable in given])]
        attempt = self._attempt(node, function, body, taken, given, [made])
        always = ir.Arm(ir.Constant(BOOL, node.span, True), attempt)
        return made if attempt == [made] else ir.If(node.span, [always], [])

    def _attempt(
        self,
        site: ir.Function | ir.Statement,
        function: ir.Function,
        body: ir.Body,
        taken: dict[ir.Variable, types.Type],
        given: list[ir.Variable],
        otherwise: ir.Body,
    ) -> ir.Body:
        span, is_loop = site.span, site is not function
        if self._is_closed and not self._sites.get(site):
            return otherwise
        if site not in self._sites:
            flagged = [_flagging_returns(body[0]), body[1]] if is_loop else list(map(_flagging_returns, body))
            parameters = [ir.Parameter(variable, type_, span) for variable, type_ in taken.items()]
            name = f"a loop of {function.name}" if is_loop else function.name
            region = copy(self._linker.source_of(ir.Function(name, span, parameters, ANY, flagged)))
            region.body = region.body[-len(flagged) :]  # Without the step of a call, which the copy takes.
            self._sites[site] = Versions(self._linker, region, self._is_forced)
        outcome = ir.Variable("")

        def item(index: int, type_: types.Type) -> ir.Expression:
            return ir.TupleItem(type_, span, ir.Load(ANY, span, outcome), index)

        loads: list[ir.Expression] = [ir.Load(type_, span, variable) for variable, type_ in taken.items()]
        attempt = ir.ValueCall(ANY, span, Known(ANY, span, self._caller(self._sites[site])), loads)
        arms = [ir.Arm(ir.IsInstance(BOOL, span, ir.Load(ANY, span, outcome), NONE), otherwise)]
        returned: ir.Body = [ir.Return(span, item(1, function.result))]
        if is_loop and any(isinstance(inner, ir.Return) for inner in walk(body[:1])):
            arms.append(ir.Arm(item(0, BOOL), returned))
        assigned: ir.Body = [ir.Assign(span, name, item(at, taken.get(name, ANY))) for at, name in enumerate(given, 1)]
        return [ir.Assign(span, outcome, attempt), ir.If(span, arms, assigned if is_loop else returned)]

    def _caller(self, versions: Versions) -> Callable[..., Any]:
        def attempt(*arguments: Any) -> Any:
            if versions.is_refused or not (versions or sum(map(bool, self._sites.values())) < _MOST_COMPILED):
                return None
            outcome = versions.attempt(arguments)
            return None if outcome is GAVE_UP or outcome is MISFIT else outcome

        return attempt
