"""What can be told of a function without running it: what compiling it will cost, and how long a call will take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, walk
from ndscript.runtime.bytecode.emit.nodes import asks_for_gradients, role_of
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Kind, Role
from ndscript.typesys import types
from ndscript.typesys.relations import contains

_LONG_CALL = 0.2  # Seconds. Machine code takes about half of that to compile, at the least.
# How long a version runs as bytecode before it gets machine code, or kernels. A brief run must not set LLVM going.
HOT = 0.05
FUSED = 1 << 14  # Elements, from which a tensor is worth the kernels and the Python between them.
_OPTIMISING_SECONDS, _OPTIMISING_SECONDS_PER_NODE = 0.004, 20e-6
_NODE_SECONDS, _TENSOR_SECONDS = 8e-9, 200e-9  # No more than optimised bytecode takes.
_MANY_ROUNDS = 50_000
_DEEPEST, _MOST_NODES = 16, 300
_OPEN = (types.TensorType, types.AnyType, types.NamedType, types.FunctionType, types.IteratorType)
Known = dict[ir.Variable, Any]


class Survey:
    """A quick look at a function and all that it calls."""

    def __init__(self, function: ir.Function) -> None:
        self._function = function
        self.depth = 0  # Of loops.
        self.repeats = False  # Whether it may reach a loop, or call itself.
        self.assigned: set[str] = set()
        self.records = False  # Whether it asks for gradients, apart from what `methods` do.
        self.methods: set[str] = set()  # Those that it calls on whichever class an object has.
        self._extent = 0  # The largest int among the constants in the heads of loops.
        self._types: set[types.Type] = set()
        self._operators: set[Any] = set()
        self._has_open_calls = False
        seen, size = {function}, 0
        waiting: list[tuple[Node, int, ir.Function]] = [(statement, 0, function) for statement in function.body]
        while waiting:
            node, depth, owner = waiting.pop()
            size += 1
            depth += type(node) is ir.For or type(node) is ir.While
            self.depth = max(self.depth, depth)
            if type(node) is ir.Call or type(node) is ir.FunctionValue:
                self.repeats |= node.function in (owner, function)
                if node.function not in seen:
                    seen.add(node.function)
                    waiting += [(statement, depth, node.function) for statement in node.function.body]
            self._look_at(node)
            waiting += [(child, depth, owner) for child in children(node)]
        self.repeats |= self.depth > 0
        self.optimising_seconds = _OPTIMISING_SECONDS + size * _OPTIMISING_SECONDS_PER_NODE
        self.has_tensors = types.TENSOR in self._types

    def _look_at(self, node: Node) -> None:
        if isinstance(node, ir.Expression):
            self._types.add(node.type)
        if type(node) is ir.SetAttribute:
            self.assigned.add(node.name)
        elif type(node) is ir.OperatorCall:
            self._operators.add(node.operator)
            self.records = self.records or asks_for_gradients(node)
            if isinstance(node.type, types.IteratorType) and role_of(node) is Role.RANGE:
                self._extent = max([self._extent, *(end.value for end in node.arguments if type(end) is ir.Constant)])
        elif type(node) in (ir.ValueCall, ir.MethodCall, ir.With):
            self._has_open_calls = True
            self.repeats |= type(node) is ir.MethodCall
            if type(node) is ir.MethodCall:
                self.methods.add(node.name)

    @property
    def is_closed(self) -> bool:
        """Whether it runs nothing of the host's, not even a stream's `write`. Drawing random tensors does not."""
        acting = (operator for operator in self._operators if operator.traits.has_effects)
        return not self._has_open_calls and all(not one.added and one.schema.result is types.TENSOR for one in acting)

    @property
    def makes_sparse(self) -> bool:
        return any(operator.traits.gives_sparse for operator in self._operators)

    @property
    def may_have_tensors(self) -> bool:
        return any(contains(type_, lambda part: isinstance(part, _OPEN)) for type_ in self._types)

    def suggests_many_rounds(self, arguments: Sequence[Any]) -> bool:
        extents = (abs(value) if type(value) is int else _length(value) for value in arguments)
        return bool(max([self._extent, *extents]) ** min(self.depth, 2) >= _MANY_ROUNDS)

    def promises_long_call(self, arguments: Sequence[Any]) -> bool:
        """Whether its loops are certain to take longer than machine code does to compile."""
        known = dict(zip([taken.variable for taken in self._function.parameters], arguments))
        return _seconds(self._function.body, known, 0, iter(range(_MOST_NODES))) > _LONG_CALL


def surveys_of(function: ir.Function, program: ir.Program, survey: Survey | None = None) -> list[Survey]:
    """Its own, and those of the methods that it may call."""
    surveys, seen = [survey or Survey(function)], set[str]()
    for found in surveys:
        for name in found.methods - seen:
            surveys += [Survey(code.methods[name]) for code in [*program.classes.values()] if name in code.methods]
        seen |= found.methods
    return surveys


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list | str | dict) or (type(value) is np.ndarray and value.ndim) else 0


def _value(node: ir.Expression, known: Known, depth: int = 0) -> Any:
    """None if it is not quick to work out."""
    if isinstance(node, ir.Constant | ir.Load):
        return node.value if isinstance(node, ir.Constant) else known.get(node.variable)
    if not (isinstance(node, ir.OperatorCall) and isinstance(operator := node.operator, Operator)) or depth > _DEEPEST:
        return None
    if not (node.type is types.INT or isinstance(node.type, types.IteratorType)):
        return None
    traits, given = operator.traits, [_value(inner, known, depth + 1) for inner in node.arguments]
    is_quick = traits.kind in (Kind.SCALAR, Kind.QUERY) or traits.role in (Role.RANGE, Role.LENGTH)
    try:
        return operator.call(*given) if is_quick and all(value is not None for value in given) else None
    except Exception:
        return None


def _seconds(nodes: Sequence[Any], known: Known, depth: int, budget: Iterator[int]) -> float:
    total = 0.0
    for node, _ in zip(nodes if depth < _DEEPEST else (), budget):
        total += _TENSOR_SECONDS if isinstance(node, ir.OperatorCall) and node.type is types.TENSOR else _NODE_SECONDS
        if isinstance(node, ir.For | ir.While | ir.If | ir.Try | ir.With):
            inside = list(walk([node]))
            source = _value(node.source, known) if isinstance(node, ir.For) else None
            for variable in (variable for inner in inside for variable in bound_by(inner)):
                known.pop(variable, None)
            if any(isinstance(inner, ir.Return | ir.Break | ir.Continue) for inner in inside):
                break
            if isinstance(node, ir.For) and isinstance(source, range | list | str):
                total += len(source[: 2**62]) * _seconds(node.body, known, depth + 1, budget)
        elif isinstance(node, ir.Call) and not node.function.span.source.built_in:
            given = zip(node.function.parameters, node.arguments)
            total += _seconds(
                node.function.body, {taken.variable: _value(a, known) for taken, a in given}, depth + 4, budget
            )
        elif not isinstance(node, ir.Conditional | ir.Logical):
            total += _seconds(list(children(node)), known, depth + 1, budget)
            value = _value(node.value, known) if isinstance(node, ir.Assign) else None
            known.update(dict.fromkeys(bound_by(node), value))
    return total
