"""The state of one walk through a function, in which facts are propagated, constants folded and calls inlined.

These three feed each other: only a folded test shows which calls are live, and only a known receiver which method is
meant. So they are one walk, whose rules are in `propagation` (statements), `evaluation` (expressions), `calls` and
`folding`. It also gives every tensor a variable, so that later passes see one operation in each statement.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.frontend.source import Span
from ndscript.runtime.emit.nodes import InlinedSpan
from ndscript.runtime.passes.effects import Changes, is_idle
from ndscript.runtime.passes.facts import LITERALS, NOTHING, Held, constant, joined, known, noted
from ndscript.runtime.passes.state import State, Value
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact, Maybe
from ndscript.typesys.symbolic import UNKNOWN

if TYPE_CHECKING:
    from ndscript.runtime.passes.assumptions import Assumptions
    from ndscript.runtime.passes.pipeline import Optimiser

EXPRESSIONS: dict[type, Callable[[Walker, Any], ir.Expression]] = {}
STATEMENTS: dict[type, Callable[[Walker, Any], None]] = {}
MOST_WORK = 400_000  # Expressions visited, where each round of a loop counts anew.


class UnsuitableError(Exception):
    """The function is left as it is."""


class Frame:
    """One function's body, as the root of the walk or in place of a call."""

    def __init__(self, function: ir.Function, outer: Frame | None = None, call: ir.Expression | None = None) -> None:
        self.function, self.outer = function, outer
        self.path: tuple[Any, ...] = (*outer.path, function, call) if outer else (function,)
        self.caller = outer.span(call.span) if outer and call else None
        self.result = ir.Variable(function.name.rpartition(".")[2])
        self.variables: dict[ir.Variable, ir.Variable] = {}

    def variable(self, original: ir.Variable) -> ir.Variable:
        if self.outer is None:
            return original
        if original not in self.variables:
            self.variables[original] = ir.Variable(original.name)
        return self.variables[original]

    def span(self, original: Span) -> Span:
        if self.caller is None:
            return original
        made = InlinedSpan(*original)
        made.function, made.caller = self.function.name, self.caller
        return made


class Loop:
    """The states in which the body leaves a loop, or goes round again."""

    def __init__(self) -> None:
        self.breaks: list[State] = []
        self.continues: list[State] = []


class Walker:
    def __init__(
        self, optimiser: Optimiser, function: ir.Function, assumptions: Assumptions | None, shared: set[ir.Variable]
    ) -> None:
        self.optimiser, self.linker, self.assumptions = optimiser, optimiser.linker, assumptions
        self.shared = shared  # Variables that a closure can see. Nothing is known of them.
        self.frame = Frame(function)
        self.state = State()
        self.reachable = True
        self.out: ir.Body = []
        self.loops: list[Loop] = []
        self.depth = 0  # Of loops and their like.
        self.result: Fact = NOTHING
        self.changes: list[Changes] = []  # All so far, in order.
        self.work = 0
        self._assigned: list[ir.Variable] = []

    def suffer(self, changes: Changes) -> None:
        if changes:
            self.changes.append(changes)
            self.state.suffer(changes)

    def bind(self, variable: ir.Variable, value: Value) -> None:
        self._assigned.append(variable)
        if variable not in self.shared:
            self.state.values[variable] = value

    def value_of(self, node: ir.Expression) -> Value | None:
        return self.state.values.get(node.variable) if type(node) is ir.Load else None

    def assign(self, variable: ir.Variable, node: ir.Expression, span: Span) -> None:
        value = self.value_of(node)
        if value is None or value.home is None or self.state.values.get(value.home) is not value:
            is_tuple = type(node) is ir.Collection and isinstance(node.type, types.TupleType | types.NamedTupleType)
            items = node.items if type(node) is ir.Collection and is_tuple else []
            if not any(type(item) is ir.Spread for item in items):
                items[:] = map(self.hold, items)  # So that an item can be had without the tuple.
            value = Value(known(node), variable, [*map(self.value_of, items)])
        self.out.append(ir.Assign(span, variable, node))
        self.bind(variable, value)

    def read(self, value: Value, variable: ir.Variable, like: ir.Expression) -> ir.Expression:
        """What `variable` holds, in the cheapest form. `like` has the type and the place."""
        if value.home is not None and self.state.values.get(value.home) is value:
            variable = value.home
        return self.settled(ir.Load(like.type, like.span, variable), value.fact)

    def settled(self, node: ir.Expression, fact: Fact) -> ir.Expression:
        """`node`, which is new and cannot fail, with its fact, or else the constant that it is known to be."""
        if type(fact) is Maybe or fact is None:
            may_be_none = node.type is types.ANY or types.NONE in types.members_of(node.type)
            if not may_be_none:
                vars(node)["refined"] = True  # The fact is true only here, where a test has ruled None out.
                return noted(node, fact.value if fact is not None and fact.value is not NOTHING else UNKNOWN)
        if type(fact) not in (*LITERALS, Held):
            return noted(node, UNKNOWN if fact is NOTHING else fact)
        if type(node) is not ir.Load:
            for operand in _operands(node):
                if not is_idle(operand):
                    self.out.append(ir.Evaluate(node.span, operand))
        return constant(fact.value if type(fact) is Held else fact, node, fact)

    def hold(self, node: ir.Expression) -> ir.Expression:
        """`node` as a variable or a constant."""
        if isinstance(node, ir.Constant) or (type(node) is ir.Load and node.variable not in self.shared):
            return node
        self.assign(variable := ir.Variable(""), node, node.span)
        return noted(ir.Load(node.type, node.span, variable), known(node))

    def whole(self, node: ir.Expression) -> ir.Expression:
        """An expression that is a statement's whole value, and so needs no variable even if it is a tensor."""
        self.work += 1
        if self.work > MOST_WORK:
            raise UnsuitableError
        return EXPRESSIONS[type(node)](self, node)

    def expression(self, node: ir.Expression) -> ir.Expression:
        made = self.whole(node)
        return self.hold(made) if made.type is types.TENSOR else made

    def operands(self, nodes: Sequence[ir.Expression]) -> list[ir.Expression]:
        """Where a later one needs statements ahead of it, the earlier ones go ahead too, to keep their order."""
        made: list[ir.Expression] = []
        marks: list[tuple[int, int]] = []
        for node in nodes:
            made.append(self.expression(node))
            marks.append((len(self.out), len(self._assigned)))
        end = len(self.out)
        for index in reversed(range(len(made) - 1)):
            position, assigned = marks[index]
            if position < end:
                made[index] = self._saved(made[index], position, assigned)
        return made

    def _saved(self, node: ir.Expression, position: int, assigned: int) -> ir.Expression:
        if isinstance(node, ir.Constant):
            return node
        if type(node) is ir.Load and node.variable not in self.shared:
            if node.variable not in self._assigned[assigned:]:
                return node
        elif type(node) is ir.Slice:
            step, stop, start = (self._saved(part, position, assigned) for part in (node.step, node.stop, node.start))
            return ir.Slice(node.type, node.span, start, stop, step)
        elif type(node) is ir.Spread:
            items = ir.Collection(types.VariadicTupleType(types.ANY), node.span, [node])
            return ir.Spread(node.type, node.span, self._saved(items, position, assigned))
        variable = ir.Variable("")
        self.out.insert(position, ir.Assign(node.span, variable, node))
        self.state.values[variable] = Value(known(node), variable)
        return noted(ir.Load(node.type, node.span, variable), known(node))

    @contextmanager
    def into(self, body: ir.Body) -> Iterator[ir.Body]:
        around, self.out = self.out, body
        yield body
        self.out = around

    def statements(self, body: ir.Body) -> None:
        for statement in body:
            if self.reachable:
                STATEMENTS[type(statement)](self, statement)

    def block(self, body: ir.Body) -> ir.Body:
        with self.into([]) as made:
            self.statements(body)
        return made

    def resume(self, state: State) -> None:
        self.state, self.reachable = state, True

    def ends(self) -> list[State]:
        """The present state, if this point can be reached."""
        return [self.state] if self.reachable else []

    def meet(self, states: Sequence[State]) -> None:
        """Goes on from where several paths come together."""
        self.reachable = bool(states)
        if states:
            self.state = states[0]
        for state in states[1:]:
            self.state.absorb(state)

    def returns(self, fact: Fact) -> None:
        self.result = joined(self.result, fact)
        self.reachable = False


def unreached(node: ir.Expression) -> ir.Expression:
    return noted(ir.Cast(node.type, node.span, ir.Constant(types.NONE, node.span, None)), UNKNOWN)


def _operands(node: ir.Expression) -> list[ir.Expression]:
    if isinstance(node, ir.OperatorCall):
        return node.arguments
    if isinstance(node, ir.GetAttribute | ir.TupleItem):
        return [node.owner]
    return [node.value] if isinstance(node, ir.Cast | ir.IsInstance) else [node]
