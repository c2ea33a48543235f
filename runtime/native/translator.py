"""One pass over a function's IR, which writes its machine code. Calls are inlined, unless they are recursive."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import bound_by, walk
from ndscript.frontend.source import Span
from ndscript.runtime.native.items import (
    Group,
    Item,
    Reference,
    assembled,
    converted,
    flattened,
    kind_of,
    own,
    retain,
    scope,
    settled,
)
from ndscript.runtime.native.kinds import Again, Hopeless, Kind, Knowledge, Unsupported, machine_types, plain
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import INT, STATE, Value, constant, increase, load, module
from ndscript.runtime.native.machine.control import Subroutine, give_up, require, scratch
from ndscript.runtime.native.marshalling.observing import Observer
from ndscript.runtime.native.values import lists
from ndscript.runtime.native.variables import Edge, Variables
from ndscript.typesys import types

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker

EXPRESSIONS: dict[type, Callable[[Translator, Any], Item]] = {}
STATEMENTS: dict[type, Callable[[Translator, Any], None]] = {}

# LLVM takes a second for about 10,000 instructions, and no limit can stop it.
_MOST_INSTRUCTIONS, _MOST_UNDER_LIMITS = 30_000, 10_000
_MOST_EFFORT = 40_000  # Nodes, over all passes.
DEEPEST = 500  # Deeper recursion is left to the bytecode, where Python's own limit holds.
_MOST_STACK = 1 << 18  # Bytes. A thread may have little more.
_LONGEST_ROW = 64
_CALLS = (ir.Call, ir.MethodCall, ir.ValueCall, ir.Block)
_CONSTRUCTS = {ir.Yield: "a generator", ir.Spread: "`*` in a display"}


class Resumable(ir.Function):
    """A function that starts with a loop, between two turns of which it may stop and run `pause` instead.

    Called with the values that `pause` gives, it goes on from there. A `for` skips the first `position` items.
    """

    position: ir.Variable
    pause: ir.Return


@dataclass
class Jumps:
    breaks: list[Edge] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)


@dataclass
class Frame:
    function: ir.Function
    returns: list[Edge] = field(default_factory=list)
    loops: list[Jumps] = field(default_factory=list)
    on_return: Callable[[Item], Item] = lambda item: item


def _has_effects(node: ir.Expression) -> bool:
    return any(
        isinstance(inner, _CALLS)
        or (isinstance(inner, ir.OperatorCall) and any(taken.written for taken in inner.operator.schema.parameters))
        for inner in walk([node])
    )


class Translator:
    def __init__(self, linker: Linker, knowledge: Knowledge, span: Span) -> None:
        self.linker, self.knowledge, self.span = linker, knowledge, span
        self.observer = Observer(knowledge, linker.classes)
        self.variables = Variables(knowledge)
        self._most_instructions = _MOST_UNDER_LIMITS if linker.context.limits else _MOST_INSTRUCTIONS
        self.constants: dict[int, Item] = {}
        self.frames: list[Frame] = []
        self.path: tuple[Hashable, ...] = ()  # The inlined calls and unrolled turns that lead here.

    def site(self, node: object) -> Hashable:
        return self.path, id(node)

    def expression(self, node: ir.Expression) -> Item:
        return self._rule(EXPRESSIONS, node)(self, node)

    def _rule(self, table: dict[type, Any], node: ir.Expression | ir.Statement) -> Any:
        if not node.span.source.built_in:
            self.span = node.span
        self.knowledge.effort += 1
        if type(node) not in table:
            raise Unsupported(f"it uses {_CONSTRUCTS.get(type(node), 'a construct that has no machine code')}")
        if (
            module().instructions + module().routine.count > self._most_instructions
            or self.knowledge.effort > _MOST_EFFORT
        ):
            raise Unsupported("it is too large")
        return table[type(node)]

    def operands(self, nodes: Sequence[ir.Expression]) -> list[Item]:
        """A value is computed and kept alive if a later operand could change or free what it is made of."""
        last = max((index for index, node in enumerate(nodes) if index and _has_effects(node)), default=0)
        return [
            own(retain(settled(self.expression(node)))) if index < last else self.expression(node)
            for index, node in enumerate(nodes)
        ]

    def statements(self, body: ir.Body) -> None:
        try:
            if body and isinstance(body[-1], ir.Raise) and not any(isinstance(inner, _JUMPS) for inner in walk(body)):
                raise Hopeless
            for statement in body:
                if self.variables.is_reached:
                    self._rule(STATEMENTS, statement)(self, statement)
        except Hopeless:
            self.abandon()

    def abandon(self) -> None:
        give_up()
        self.variables.is_reached = False

    def require_timely(self) -> None:
        if self.knowledge.may_share:
            require(load(INT, STATE, python.LATENESS).differs(python.LATE))

    def new_list(self, node: object, type_: types.Type, items: list[Item]) -> Item:
        """A list needs no block until it is seen to be changed, stored or indexed by a variable."""
        site, items = self.site(node), list(map(settled, items))
        if site not in self.knowledge.real_lists and 0 < len(items) <= _LONGEST_ROW:
            return Group(items, type_, frozenset([site]))
        made = own(lists.blank(self.knowledge.store(type_, site)))
        for item in items:
            lists.append(self.knowledge, made, item)
        return made

    def real_list(self, item: Item) -> Reference:
        if isinstance(item, Group) and item.sites:
            raise self.knowledge.make_real(item.sites)
        if not isinstance(item, Reference):
            raise Unsupported("a tuple is used as a list")
        return item

    def text(self, item: Item) -> Reference:
        made: Reference = converted(item, self.knowledge.text)
        return made

    def call(self, node: object, function: ir.Function, arguments: list[Item]) -> Item:
        if function.generator:
            raise Unsupported("it uses a generator")
        arguments = list(map(settled, arguments))
        if function in self.knowledge.recursive:
            return self._call_routine(function, arguments)
        if any(frame.function is function for frame in self.frames):
            self.knowledge.recursive.add(function)
            self.knowledge.lessons += 1
            raise Again
        around, self.path = self.path, (*self.path, id(node))
        try:
            return self.run(Frame(function), self.source_of(function).body, arguments)
        finally:
            self.path = around

    def call_method(self, node: object, name: str, arguments: list[Item], declared: types.Type = types.ANY) -> Item:
        """An object's kind has its very class, so the method is known."""
        receiver, classes = arguments[0], self.linker.program.classes
        own_type = receiver.store.type if isinstance(receiver, Reference) else declared
        for found in own_type.lineage if isinstance(own_type, types.ClassType) else [own_type]:
            if found in classes and name in classes[found].methods:
                return self.call(node, classes[found].methods[name], arguments)
        raise Unsupported(f"it calls the method `{name}`")

    def source_of(self, function: ir.Function) -> ir.Function:
        return function if function.nested else self.linker.source_of(function)

    def run(self, frame: Frame, body: ir.Body, arguments: list[Item]) -> Item:
        variables, function = self.variables, frame.function
        for parameter, argument in zip(function.parameters, arguments):
            variables.set(parameter.variable, argument)
        self.frames.append(frame)
        try:
            self.statements(body)
        finally:
            self.frames.pop()
        variables.meet(frame.returns)
        result = variables.take(function)
        assigned = [variable for inner in walk(body) for variable in bound_by(inner)]
        for variable in dict.fromkeys([*(parameter.variable for parameter in function.parameters), *assigned]):
            if variable not in function.captures:
                variables.drop(variable)
        return result

    def _call_routine(self, function: ir.Function, arguments: list[Item]) -> Item:
        arguments = [converted(item, self.knowledge.text) if isinstance(item, str) else item for item in arguments]
        given = Group(arguments, types.ANY)
        key = (function, kind := plain(kind_of(given)))
        if key not in self.knowledge.settled:
            self.knowledge.settled[key] = self.knowledge.declared(function.result)
        result: Kind | None = self.knowledge.settled[key]
        if key not in module().defined:
            routine = Subroutine([constant(0, part) for part in machine_types(result)] if result else [])
            module().defined[key] = routine
            routine.define(flattened(given), lambda parts: self._routine(key, assembled(kind, iter(parts))))
            routine.may_give_up = True
        if result is None:
            raise Hopeless
        require(increase(STATE, python.DEPTH, len(self.frames)) < DEEPEST)
        require(STATE.to(INT) - scratch(8).to(INT) < _MOST_STACK)
        python.spend(4)
        self.require_timely()
        parts = module().defined[key](flattened(given))
        increase(STATE, python.DEPTH, -len(self.frames))
        return own(assembled(result, iter(parts)))

    def _routine(self, key: tuple[ir.Function, Kind], given: Group) -> list[Value]:
        function, knowledge, known = key[0], self.knowledge, self.knowledge.settled[key]
        inner = Translator(self.linker, knowledge, self.span)
        inner.path = (key,)
        try:
            with scope():
                item = retain(inner.run(Frame(function), self.source_of(function).body, given.items))
            found = plain(kind_of(item))
            if (joined := knowledge.join(known or found, found)) is None:
                raise Unsupported(f"the type, rank or dtype that `{function.name}` gives depends on the path")
            if joined != known:
                knowledge.settled[key] = joined
                knowledge.lessons += 1
                raise Again
            inner.variables.drop_all()
            return flattened(converted(item, joined))
        except Hopeless:
            give_up()
            return [constant(0, part) for part in machine_types(known)] if known else []


_JUMPS = (ir.Return, ir.Break, ir.Continue, ir.For, ir.While)
