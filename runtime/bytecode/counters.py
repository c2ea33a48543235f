"""Bounds that an int keeps throughout a function, so that arithmetic on it needs no test for overflow.

Ints that start small and only move by small steps are bounded by time: 2**52 steps would take years. That holds however
they are passed between variables and the lists that the function makes, as the cells of a table of distances are.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, walk
from ndscript.runtime.bytecode.emit import integers
from ndscript.runtime.bytecode.emit.integers import ANY_INT, LONGEST_LIST, Bounds
from ndscript.runtime.bytecode.emit.nodes import key_of, known, role_of
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir.facts import Listed
from ndscript.runtime.passes.effects import affects, is_active
from ndscript.typesys.types import INT, ListType

_LONGEST_STEP = 2**8
_FARTHEST = LONGEST_LIST + 2**52 * _LONGEST_STEP
_ROUNDS = 4  # Each lets bounds pass along one more assignment.
_INTS = ListType(INT)
_READING = (Role.ITEM, Role.POP)
_CALLS = (ir.Call, ir.MethodCall, ir.ValueCall, ir.With, ir.FunctionValue)
_ANYWHERE: Any = object()  # The place of any int at all.


def _given(bounds: integers.Known, node: Node) -> Bounds:
    if type(node) is ir.For:
        return integers.counted(bounds, node.source) or ANY_INT
    return integers.bounds(bounds, node.value) if type(node) is ir.Assign and node.value.type is INT else ANY_INT


def _within(bounds: Bounds, reach: int) -> bool:
    return -reach <= bounds[0] and bounds[1] <= reach


def _sites(node: ir.Expression) -> frozenset[Hashable]:
    fact = known(node)
    return fact.sites if type(fact) is Listed and fact.type is _INTS else frozenset([_ANYWHERE])


def _is_copy(node: Node) -> bool:
    return role_of(node) is Role.COPY and getattr(node, "type", None) is _INTS


def _places(bounds: integers.Known, node: ir.Expression) -> Iterator[Hashable]:
    """The variables and the sites of lists from whose ints this one is at most a step away."""
    key = key_of(node) if type(node) is ir.OperatorCall else ""
    operands: list[ir.Expression] = getattr(node, "arguments", [])
    if _within(integers.bounds(bounds, node), LONGEST_LIST):
        return
    if type(node) is ir.Load:
        yield node.variable
    elif role_of(node) in _READING:
        yield from _sites(operands[0])
    elif key in ("aten::add.int", "aten::sub.int") and _within(integers.bounds(bounds, operands[1]), _LONGEST_STEP):
        yield from _places(bounds, operands[0])
    elif key == "aten::add.int" and _within(integers.bounds(bounds, operands[0]), _LONGEST_STEP):
        yield from _places(bounds, operands[1])
    elif type(node) is ir.Conditional or key in ("prim::min.int", "prim::max.int"):
        for option in (node.then, node.otherwise) if type(node) is ir.Conditional else operands:
            yield from _places(bounds, option)
    else:
        yield _ANYWHERE


def _flows(bounds: integers.Known, node: Node) -> Iterator[tuple[Any, Any]]:
    """Pairs of the places that `node` stores to, and those that it stores from."""
    role = role_of(node)
    if type(node) is ir.Assign and node.value.type is INT:
        yield [node.variable], _places(bounds, node.value)
    elif bound_by(node):
        yield bound_by(node), [] if _within(_given(bounds, node), LONGEST_LIST) else [_ANYWHERE]
    elif type(node) is ir.OperatorCall and role is Role.STORE and _ANYWHERE not in _sites(node.arguments[0]):
        yield _sites(node.arguments[0]), _places(bounds, node.arguments[-1])
        return
    elif type(node) is ir.Collection and node.type is _INTS:
        yield _sites(node), (place for item in node.items for place in _places(bounds, item))
    elif type(node) is ir.OperatorCall and _is_copy(node):
        yield _sites(node), (site for part in node.arguments if part.type is _INTS for site in _sites(part))
    if role not in (*_READING, Role.REORDER) and _may_store_ints(node):
        yield [_INTS], [_ANYWHERE]


def _may_store_ints(node: Node) -> bool:
    """In a list, by itself or by code that it runs."""
    if type(node) is not ir.OperatorCall:
        return isinstance(node, _CALLS)
    assert isinstance(node.operator, Operator)
    written = {node.arguments[place].type for place in node.operator.traits.writes}
    inspected = (part.type for at, part in enumerate(node.arguments) if at in node.operator.traits.inspects)
    return node.operator.added or affects(written, _INTS) or any(map(is_active, inspected))


def _slow_places(nodes: list[Node], bounds: integers.Known, unknown: set[ir.Variable]) -> set[Any]:
    """The places whose ints all came from small ones, by small steps."""
    onwards: dict[Any, list[Any]] = {_ANYWHERE: [*unknown], _INTS: []}
    stored: set[Any] = set()
    for node in nodes:
        for targets, sources in _flows(bounds, node):
            stored.update(targets)
            onwards[_INTS] += (target for target in targets if type(target) is tuple)
            for source in set(sources):
                onwards.setdefault(source, []).extend(targets)
    result = {site for node in nodes if type(node) is ir.Collection or _is_copy(node) for site in _sites(node)}  # type: ignore[arg-type]
    unseen = (onwards.keys() - stored - {_INTS}) | (set(onwards[_INTS]) - result)
    found, waiting = set[Any](), [_ANYWHERE, *unseen]
    while waiting:
        if (place := waiting.pop()) not in found:
            found.add(place)
            waiting += onwards.get(place, ())
    return stored - found


def bounds_in(body: ir.Body, unknown: set[ir.Variable]) -> dict[Any, Bounds]:
    """`unknown` are the variables that are assigned elsewhere too. What is read from a list is noted on its node."""
    nodes = list(walk(body))
    assignments: dict[ir.Variable, list[Node]] = {}
    for node in nodes:
        for variable in bound_by(node):
            assignments.setdefault(variable, []).append(node)
    bounds: dict[Any, Bounds] = {}
    for _ in range(_ROUNDS):
        for variable, given in assignments.items():
            if variable not in unknown:
                bounds[variable] = integers.either([_given(bounds, node) for node in given])
    slow = _slow_places(nodes, bounds, unknown)
    for variable in slow & assignments.keys():
        bounds[variable] = max(bounds[variable][0], -_FARTHEST), min(bounds[variable][1], _FARTHEST)
    for node in nodes:
        if type(node) is ir.OperatorCall and role_of(node) in _READING and _sites(node.arguments[0]) <= slow:
            integers.note(node, (-_FARTHEST, _FARTHEST))
    return bounds
