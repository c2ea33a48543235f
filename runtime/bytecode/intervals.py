"""The bounds of an int variable at each place where it is read, so that more tests for overflow can go.

Bounds come from assignments, from comparisons on the way, and from indexing: an int that has indexed a list is no
larger than a list can be. They refine those of `counters`, which hold throughout.
"""

from __future__ import annotations

from collections import ChainMap
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, walk
from ndscript.runtime.bytecode.emit import integers
from ndscript.runtime.bytecode.emit.integers import ANY_INT, HIGHEST, LONGEST_LIST, LOWEST, Bounds
from ndscript.runtime.bytecode.emit.nodes import key_of
from ndscript.typesys.types import INT

# By variable, at one point. None where the point cannot be reached.
_Known = dict[Any, Bounds] | None
_STAGES = (0, 2 * LONGEST_LIST - 2**32, HIGHEST - 1)  # What a bound grows to, if it grows in a loop.
# For `a OP b`: the least that `b - a` is where it holds, if there is one, and the least that `a - b` is.
_GAPS = {"lt": (1, None), "le": (0, None), "gt": (None, 1), "ge": (None, 0), "eq": (0, 0), "ne": (None, None)}
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def _either(one: _Known, other: _Known) -> _Known:
    if one is None or other is None:
        return other if one is None else one
    return {
        variable: integers.either([bounds, other[variable]]) for variable, bounds in one.items() if variable in other
    }


def _widened(old: Bounds, new: Bounds) -> Bounds:
    low = old[0] if new[0] >= old[0] else next((-stage for stage in _STAGES if -stage <= new[0]), LOWEST)
    high = old[1] if new[1] <= old[1] else next((stage for stage in _STAGES if stage >= new[1]), HIGHEST)
    return low, high


def _copy(known: _Known) -> _Known:
    return None if known is None else dict(known)


class _Intervals:
    """Each method takes over the `known` that it is given, and gives what is known afterwards."""

    def __init__(self, throughout: integers.Known, shared: set[ir.Variable]) -> None:
        self.found: dict[Any, Bounds] = {}  # By `Load`.
        self._throughout, self._shared = throughout, shared
        self._jumps: list[list[_Known]] = []  # At the `break`s and at the `continue`s of each loop.
        self._heads: dict[Node, _Known] = {}

    def _bounds(self, node: ir.Expression) -> Bounds:
        """Of an expression that has just been visited."""
        return integers.bounds(ChainMap(self.found, self._throughout), node)  # type: ignore[arg-type]

    def _narrow(self, known: _Known, node: ir.Expression, low: int, high: int) -> None:
        if known is not None and type(node) is ir.Load and node.variable not in self._shared:
            least, most = known.get(node.variable, ANY_INT)
            if max(least, low) <= min(most, high):
                known[node.variable] = max(least, low), min(most, high)

    def _visit(self, node: Node, known: _Known) -> _Known:
        if known is None:
            return None
        if type(node) is ir.Load and node.type is INT:
            (a, b), (c, d) = known.get(node.variable, ANY_INT), self._throughout.get(node.variable, ANY_INT)
            here = (max(a, c), min(b, d)) if max(a, c) <= min(b, d) else (c, d)
            self.found[node] = integers.either([here, self.found.get(node, here)])
        elif type(node) is ir.Logical:
            return _either(*self._test(node, known))
        elif type(node) is ir.Conditional:
            true, false = self._test(node.test, known)
            return _either(self._visit(node.then, true), self._visit(node.otherwise, false))
        else:
            for child in children(node):
                known = self._visit(child, known)
            if type(node) is ir.OperatorCall and key_of(node) in ("aten::__getitem__.t", "aten::_set_item.t"):
                self._narrow(known, node.arguments[1], -LONGEST_LIST, LONGEST_LIST)
        return known

    def _test(self, node: ir.Expression, known: _Known) -> tuple[_Known, _Known]:
        """What is known where it is true, and where it is false."""
        if type(node) is ir.Logical:
            decided: _Known = None
            for operand in node.operands:
                known, stopped = self._test(operand, known)[:: 1 if node.word == "and" else -1]
                decided = _either(decided, stopped)
            return (known, decided) if node.word == "and" else (decided, known)
        true = self._visit(node, known)
        false = None if type(node) is ir.Constant and node.value is True else _copy(true)
        name = node.operator.schema.name.partition("::")[2] if type(node) is ir.OperatorCall else ""
        if true is not None and name in _GAPS and type(node) is ir.OperatorCall and node.operator.overload == "int":
            for side, gaps in ((true, _GAPS[name]), (false, _GAPS[_OPPOSITES[name]])):
                for gap, (lesser, greater) in zip(gaps, (node.arguments, node.arguments[::-1])):
                    if gap is not None:
                        self._narrow(side, lesser, LOWEST, self._bounds(greater)[1] - gap)
                        self._narrow(side, greater, self._bounds(lesser)[0] + gap, HIGHEST)
        return true, false

    def _assign(self, known: _Known, variables: list[ir.Variable], bounds: Bounds = ANY_INT) -> _Known:
        for variable in variables if known is not None else ():
            if bounds == ANY_INT or variable in self._shared:
                known.pop(variable, None)  # type: ignore[union-attr]
            else:
                known[variable] = bounds  # type: ignore[index]
        return known

    def block(self, body: ir.Body, known: _Known) -> _Known:
        for statement in body:
            known = None if known is None else self._statement(statement, known)
        return known

    def _statement(self, node: ir.Statement, known: _Known) -> _Known:
        match node:
            case ir.If():
                after: _Known = None
                for arm in node.arms:
                    taken, known = self._test(arm.test, known)
                    after = _either(after, self.block(arm.body, taken))
                return _either(after, self.block(node.otherwise, known))
            case ir.For() | ir.While():
                return self._loop(node, known)
            case ir.Try():
                failed = self._assign(_copy(known), [name for inner in walk([node]) for name in bound_by(inner)])
                after = self.block(node.otherwise, self.block(node.body, known))
                for handler in node.handlers:
                    after = _either(after, self.block(handler.body, _copy(failed)))
                return after
            case ir.With():
                return self.block(node.body, self._assign(self._visit(node.manager, known), [node.variable]))
            case ir.Break() | ir.Continue():
                place = isinstance(node, ir.Continue)
                self._jumps[-1][place] = _either(self._jumps[-1][place], known)
                return None
        known = self._visit(node, known)
        if type(node) is ir.Assign and node.value.type is INT:
            return self._assign(known, [node.variable], self._bounds(node.value))
        return None if isinstance(node, ir.Return | ir.Raise) else self._assign(known, bound_by(node))

    def _loop(self, node: ir.For | ir.While, known: _Known) -> _Known:
        if isinstance(node, ir.For):
            known = self._visit(node.source, known)
        head = _either(known, self._heads.get(node))  # Starting from an earlier visit spares nested loops many rounds.
        while head is not None:
            if isinstance(node, ir.While):
                inside, finished = self._test(node.test, dict(head))
            else:
                counted = integers.counted(ChainMap(self.found, self._throughout), node.source)  # type: ignore[arg-type]
                inside, finished = self._assign(dict(head), [node.variable], counted or ANY_INT), _copy(head)
            jumps: list[_Known] = [None, None]
            self._jumps.append(jumps)
            end = self.block(node.body, inside)
            self._jumps.pop()
            again = _either(head, _either(end, jumps[1])) or {}
            if again == head:
                self._heads[node] = head
                return _either(self.block(node.otherwise, finished), jumps[0])
            head = {variable: _widened(head[variable], bounds) for variable, bounds in again.items()}
        return None


def refined(body: ir.Body, throughout: integers.Known, shared: set[ir.Variable]) -> dict[Any, Bounds]:
    """`throughout`, with an entry for each `Load` of an int besides."""
    intervals = _Intervals(throughout, shared)
    intervals.block(body, {})
    return {**throughout, **intervals.found}
