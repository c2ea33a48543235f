"""Finding the runs of statements that only work tensors out, each of which can be replayed from one tape.

A stretch has no effect but on variables and on tensors of its own making. So its tape may give up at any point, and
leave the statements to be run from the start, which is also how an error comes to be raised in the right place.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, children, rebuilt, walk
from ndscript.runtime.boundary.tiers import is_eager
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.emit.nodes import HIDDEN, Direct, Optimised, Stretch
from ndscript.runtime.emit.writer import Writer
from ndscript.runtime.forking import unforked
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.blocks import with_blocks
from ndscript.runtime.passes.facts import count_in, tensor_of
from ndscript.runtime.passes.liveness import Liveness, read_by
from ndscript.runtime.passes.recipes.traced import fact_of
from ndscript.runtime.tracing.rewriting import Generated
from ndscript.runtime.tracing.standins import SMALL
from ndscript.runtime.tracing.stretches import Replay
from ndscript.typesys import types
from ndscript.typesys.relations import contains
from ndscript.typesys.shapes.facts import Items
from ndscript.typesys.types import ANY, FLOAT, INT, NONE, TENSOR

if TYPE_CHECKING:
    from ndscript.runtime.emit.linker import Linker

_SHORTEST, _LONGEST = 2, 400  # In operations on tensors, and in statements.
_READS = {"aten::__getitem__.t", "aten::__getitem__.dict", "aten::len.t"}
_FETCHES = (ir.Load, ir.Constant, ir.Slice, ir.TupleItem, ir.GetAttribute)
_PARTS = (ir.Load, ir.Constant, ir.TupleItem, ir.Slice, ir.Subscript)
_SELECTING = ("nonzero", "unique", "masked_select", "bincount", "argwhere")


class _UnsuitedError(Exception):
    """The expression cannot be part of a stretch."""


def _is_fetch(node: Node) -> bool:
    """Whether it only gives a number, or something that exists already."""
    if type(node) is ir.OperatorCall:
        is_on_numbers = all(part.type in (INT, FLOAT) for part in (node, *node.arguments))
        fetches = (effects.key_of(node) in _READS or effects.is_total(node) or is_on_numbers) and _is_quiet(node)
    else:
        fetches = isinstance(node, _FETCHES) or _is_plain_cast(node) or _is_row(node)
    return fetches and all(map(_is_fetch, children(node)))


def _name_of(node: Direct | ir.OperatorCall) -> str:
    """Empty for a subscript."""
    return node.operator.schema.name if node.operator else ""


def _is_row(node: Node) -> bool:
    """Such as one step of a sequence, whose length is then no concern of the tape's."""
    if type(node) is Direct and (
        _name_of(node) == "aten::select" or not (node.operator or node.writes or node.fallback)
    ):
        tensor, *index = node.arguments
    elif type(node) is ir.Subscript and effects.is_view(node):
        tensor, index = node.tensor, node.items
    else:
        return False
    return any(part.type is INT for part in index) and count_in(tensor_of(tensor)) is None


def _is_plain_cast(node: Node) -> bool:
    return type(node) is ir.Cast and not node.checked


def _is_quiet(node: ir.OperatorCall) -> bool:
    operator = node.operator
    if not isinstance(operator, Operator) or operator.needs_context or operator.reshapes or node.type is NONE:
        return False
    return not effects.of_operator(node)


def _can_change(type_: types.Type) -> bool:
    return type_ is TENSOR or isinstance(type_, types.ListType | types.DictType | types.SetType | types.NamedType)


def _is_value(type_: types.Type) -> bool:
    """Whether a tape can take it as an argument."""
    if type(type_) is types.TupleType:
        return all(map(_is_value, type_.elements))
    if type(type_) is types.ListType:
        return type_.element is INT
    return all(member in (TENSOR, INT, FLOAT, types.BOOL, NONE) for member in types.members_of(type_))


def _is_operation(node: Node) -> bool:
    is_call = isinstance(node, Direct | ir.Subscript | ir.OperatorCall) and effects.has_tensors(node.type)
    return is_call and not _is_fetch(node)


def _is_unsettled(node: Direct | ir.OperatorCall) -> bool:
    """Whether the size of its result depends on elements."""
    if not (name := _name_of(node)):
        return node.type is TENSOR and any(tensor_of(part).dtype == "bool" for part in node.arguments[1:])
    return any(word in name for word in _SELECTING) or (name == "aten::where" and node.type is not TENSOR)


def _written(node: Direct) -> list[ir.Expression]:
    if node.operator is None:
        return node.arguments[1:2] * node.writes
    return [given for given, taken in zip(node.arguments, node.operator.schema.parameters) if taken.written]


class _Run:
    """The statements so far. `traced` are the same, with a parameter in place of each of the `inputs`."""

    def __init__(self, shared: set[ir.Variable]) -> None:
        self._shared = shared
        self.statements: ir.Body = []
        self.traced: ir.Body = []
        self.inputs: dict[Any, tuple[ir.Variable, ir.Expression]] = {}
        self.needs: list[ir.Variable] = []
        self.assigned: dict[ir.Variable, bool] = {}  # Whether the variable has memory that the run itself has made.

    def took(self, statement: ir.Statement) -> bool:
        """Once it has refused one, it is of no more use."""
        if made := self._statement(statement):
            self.statements.append(statement)
            self.traced.append(made)
        return made is not None

    def _statement(self, node: ir.Statement) -> ir.Statement | None:
        if type(node) is ir.If:
            return self._once(node)
        if not isinstance(node, ir.Assign | ir.Unpack | ir.Evaluate) or not self._shared.isdisjoint(bound_by(node)):
            return None
        try:
            made = rebuilt(node, self._expression)
        except _UnsuitedError:
            return None
        self.assigned.update(dict.fromkeys(bound_by(node), self._is_own(node.value)))
        return made

    def _once(self, node: ir.If) -> ir.Statement | None:
        """What `sharing` works out in the first round of a loop. The tape is for the other rounds."""
        test, inside = node.arms[0].test, node.arms[0].body
        if node.arms[1:] or node.otherwise or type(test) is not ir.IsInstance or test.tested is not NONE:
            return None
        if type(test.value) is not ir.Load or test.value.variable in self.assigned or not inside:
            return None
        if type(first := inside[0]) is not ir.Assign or first.variable is not test.value.variable:
            return None
        if not all(map(_is_release, inside[1:])) or not _is_operation(first.value):
            return None
        self.needs.append(first.variable)
        return ir.Evaluate(node.span, ir.Constant(NONE, node.span, None))

    def _is_own(self, node: Any) -> bool:
        if type(node) is ir.Load:
            return self.assigned.get(node.variable, False)
        if type(node) is Direct and node.is_new:
            return True
        tensors = [
            part for part in children(node) if isinstance(part, ir.Expression) and effects.has_tensors(part.type)
        ]
        return bool(tensors) and all(map(self._is_own, tensors))

    def _input(self, node: ir.Expression) -> ir.Load:
        key = node.variable if type(node) is ir.Load else id(node.value) if isinstance(node, ir.Constant) else node
        variable, _ = self.inputs.setdefault(key, (ir.Variable(""), node))
        return ir.Load(node.type, node.span, variable)

    def _expression(self, node: Any) -> Any:
        if isinstance(node, ir.Constant) and (type(fact_of(node)) is Items or not contains(node.type, _can_change)):
            return node
        if _is_fetch(node) and type(node) is not ir.Slice and self.assigned.keys().isdisjoint(read_by([node])):
            if not _is_value(node.type) and not (node.type is ANY and type(node) is ir.Load):
                raise _UnsuitedError
            return self._input(node)
        if not self._is_suited(node):
            raise _UnsuitedError
        made = rebuilt(node, self._expression)
        if type(made) is Direct and made.sparing:
            made.code, made.names = made.sparing
        return made

    def _is_suited(self, node: ir.Expression) -> bool:
        if node.type is types.BOOL and type(node) is not ir.Load:  # A tape would take it to stay the same.
            return False
        is_large = (count_in(tensor_of(node)) or 0) > SMALL
        if type(node) is Direct:
            return (
                (node.invariant or not is_large) and not _is_unsettled(node) and all(map(self._is_own, _written(node)))
            )
        if type(node) is ir.OperatorCall:
            return not is_large and not _is_unsettled(node) and _is_quiet(node)
        if type(node) is ir.Collection:
            return type(node.type) in (types.ListType, types.TupleType)
        return isinstance(node, _PARTS) or _is_plain_cast(node)


def _is_release(statement: ir.Statement) -> bool:
    return type(statement) is ir.Assign and type(statement.value) is ir.Constant and statement.value.value is None


def _end_of_run(body: ir.Body, start: int, shared: set[ir.Variable]) -> int:
    """A run starts and ends with work on tensors, but for what is let go of after that."""
    run, stop = _Run(shared), start
    for place in range(start, min(len(body), start + _LONGEST)):
        statement = body[place]
        is_work = type(statement) is not ir.If and any(map(_is_operation, walk([statement])))
        if (stop == start and not is_work) or not run.took(statement):
            break
        if is_work or (stop == place and (_is_release(statement) or type(statement) is ir.Unpack)):
            stop = place + 1
    return stop


def _emitted(linker: Linker, function: Optimised) -> Generated:
    with unforked(), linker.lock:
        return Generated(Writer(linker, function).definition("stretch"), linker.namespace)


def _closed(run: _Run, liveness: Liveness, function: Optimised, linker: Linker) -> ir.Body:
    live = liveness.after[run.statements[-1]]
    outputs = [variable for variable in run.assigned if variable in live]
    if sum(map(_is_operation, walk(run.statements))) < _SHORTEST or not outputs:
        return run.statements
    results = ir.Collection(types.VariadicTupleType(ANY), HIDDEN, [ir.Load(ANY, HIDDEN, name) for name in outputs])
    parameters = [ir.Parameter(variable, ANY, HIDDEN) for variable, _ in run.inputs.values()]
    traced = Optimised(function.name, HIDDEN, parameters, ANY, [*run.traced, ir.Return(HIDDEN, results)])
    traced.bounds = function.bounds
    inputs = [node for _, node in run.inputs.values()]
    replay = Replay(partial(_emitted, linker, traced), [*map(fact_of, inputs)], len(run.statements), is_eager())
    made = Stretch(run.statements, inputs, replay.call, replay.gate)
    made.needs, made.outputs = run.needs, outputs
    spent = read_by(inputs) - live
    made.spent = [variable for variable in run.assigned if variable in spent]
    return [made]


def stretched(function: Optimised, shared: set[ir.Variable], linker: Linker) -> ir.Body:
    liveness = Liveness(function.body, shared, prunes=False)

    def block(body: ir.Body) -> ir.Body:
        made: ir.Body = []
        start = 0
        while start < len(body):
            stop = _end_of_run(body, start, shared)
            run = _Run(shared)
            if stop > start and all(map(run.took, body[start:stop])):
                made += _closed(run, liveness, function, linker)
            else:
                made.append(with_blocks(body[start], block))
            start = max(stop, start + 1)
        return made

    return block(liveness.body)
