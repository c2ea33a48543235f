"""One pass over a function's `mir`, which writes its machine code. Calls are inlined, unless they are recursive."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.builder import UnsuitableError
from ndscript.runtime.mir.facts import UNDEFINED, as_tensor
from ndscript.runtime.mir.nodes import Block, Constant, Function, Operation, walk
from ndscript.runtime.mir.spans import line_of
from ndscript.runtime.native.constants import constant_item
from ndscript.runtime.native.frames import Analysis, Edge, Frame, leave, meet
from ndscript.runtime.native.items import (
    Deferred,
    Group,
    Item,
    Reference,
    Tensor,
    Walk,
    assembled,
    converted,
    flattened,
    kind_of,
    own,
    release,
    retain,
    scope,
    settled,
    unwrapped,
)
from ndscript.runtime.native.kinds import AlwaysGivesUp, Kind, Knowledge, Retranslate, Unsupported, machine_types, plain
from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import INT, STATE, Value, constant, increase, load, module
from ndscript.runtime.native.machine.control import Subroutine, give_up, require, scratch
from ndscript.runtime.native.marshalling.observing import Observer
from ndscript.runtime.native.values import lists
from ndscript.runtime.passes.pipeline import Optimiser
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Items

# A rule for an operation is given its operands, and gives its result. One for control flow is given neither.
OPERATIONS: dict[type, Callable[..., Item]] = {}
CONTROL_FLOW: dict[type, Callable[[Translator, Any], list[Item] | None]] = {}

# LLVM takes a second for about 10,000 instructions, and no limit can stop it. Its time grows faster with blocks.
_MOST_INSTRUCTIONS, _MOST_UNDER_LIMITS = 30_000, 10_000
_MOST_EFFORT = 40_000  # Operations, over all passes.
DEEPEST = 500  # Deeper recursion is left to the bytecode, where Python's own limit holds.
_MOST_STACK = 1 << 18  # Bytes. A thread may have little more.
_LONGEST_ROW = 64


def only_fails(block: Block) -> bool:
    """Then it needs no machine code: the bytecode raises the error."""
    ways_on = (nodes.Return, nodes.Break, nodes.Continue, nodes.For, nodes.While)
    is_failure = isinstance(block.terminator, nodes.Raise | nodes.Unreachable)
    return is_failure and not any(isinstance(operation, ways_on) for operation in walk(block.operations))


def narrowed(item: Item, type_: types.Type) -> Item:
    """An optional, where the checker has found out whether it is None."""
    if type_ is types.NONE:
        return None
    return item if type_ is types.ANY or types.NONE in types.members_of(type_) else unwrapped(item)


def _note_sizes(item: Item, value: nodes.Value) -> None:
    """The sizes that the optimiser knows become constants. They are tested, as memory is read by them."""
    if isinstance(item, Tensor | Deferred) and (fact := as_tensor(value.fact)).rank == len(item.sizes):
        sizes = [constant(known) if type(known) is int else size for size, known in zip(item.sizes, fact.shape)]
        for size, known in zip(item.sizes, sizes):
            if size is not known:
                require(size.equals(known))
        item.sizes = sizes


class Translator:
    def __init__(self, linker: Linker, optimiser: Optimiser, knowledge: Knowledge, line: int) -> None:
        self.linker, self.optimiser, self.knowledge, self.line = linker, optimiser, knowledge, line
        self.observer = Observer(knowledge, linker.classes)
        self._most_instructions = _MOST_UNDER_LIMITS if linker.context.limits else _MOST_INSTRUCTIONS
        self.constants: dict[int, Item] = {}
        self.frames: list[Frame] = []
        self.path: tuple[Hashable, ...] = ()  # The inlined calls and unrolled turns that lead here.

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def site(self, node: object) -> Hashable:
        return self.path, id(node)

    def _constant(self, constant: Constant) -> Item:
        if type(constant.value) is list and type(constant.fact) is Items:
            items = [constant_item(self.observer, self.constants, item, types.ANY) for item in constant.value]
            return self.new_list(constant, constant.type, items)
        return constant_item(self.observer, self.constants, constant.value, constant.type)

    def item(self, value: nodes.Value) -> Item:
        """Borrowed, and perhaps None or an optional although its type is not."""
        if type(origin := self.frame.analysis.liveness.origin(value)) is Constant:
            return None if origin is UNDEFINED else self._constant(origin)
        self.frame.borrowed.discard(origin)
        return self.frame.items[origin]

    def operand(self, value: nodes.Value) -> Item:
        return narrowed(self.item(value), value.type)

    def passed(self, values: Sequence[nodes.Value]) -> list[Item]:
        """With a reference to each, for a jump."""
        return [retain(settled(self.item(value))) for value in values]

    def hold(self, values: Sequence[nodes.Value], items: Sequence[Item]) -> None:
        """Takes over a reference to each item."""
        for value, item in zip(values, items):
            self.frame.items[value] = item = replace(item) if type(item) is Tensor else item
            self.frame.held[value] = None
            _note_sizes(item, value)

    def end_statement(self, live: frozenset[nodes.Value]) -> None:
        """Frees what the latest operations have made, and what is no longer live."""
        owned = module().routine.scopes[-1]
        while owned:
            release(owned.pop())
        self.frame.release_all_but(live)

    def block(self, block: Block, parameters: Sequence[Item] = ()) -> list[Item] | None:
        """Gives the items of its `End`, with a reference to each, if that is reached."""
        frame, scopes = self.frame, module().routine.scopes
        liveness = frame.analysis.liveness
        scopes.append([])
        try:
            if only_fails(block):
                raise AlwaysGivesUp
            self.hold(block.parameters, parameters)
            frame.release_all_but(liveness.within[block])
            for operation in block.operations:
                self._count(operation)
                if type(operation) not in CONTROL_FLOW:
                    self._operation(operation)
                elif (
                    results := CONTROL_FLOW[type(operation)](self, operation)
                ) is None or operation is block.terminator:
                    return results
                else:
                    self.hold(operation.results, results)
                if not frame.borrowed:
                    self.end_statement(liveness.after[operation])
        except AlwaysGivesUp:
            give_up()
        finally:
            scopes.pop()
            frame.borrowed.clear()
        return None

    def edge(self, block: Block, parameters: Sequence[Item] = ()) -> list[Edge]:
        """One of several blocks that start from the same state."""
        held = dict(self.frame.held)
        items = self.block(block, parameters)
        self.frame.held = held
        return [] if items is None else [leave(items)]

    def _count(self, operation: Operation) -> None:
        checkpoint()
        self.line = line_of(operation.span) or self.line
        self.knowledge.effort += 1
        size = module().instructions + module().routine.count
        if size > self._most_instructions or self.knowledge.effort > _MOST_EFFORT:
            raise Unsupported("it is too large")

    def _operation(self, operation: Operation) -> None:
        if type(operation) is nodes.Cast and not operation.checked:
            return
        frame, owned = self.frame, module().routine.scopes[-1]
        given = list(map(self.operand, operation.operands))
        item = OPERATIONS[type(operation)](self, operation, *given)
        for value, result in zip(operation.results, item if type(operation) is nodes.Unpack else [item]):
            is_live = value in frame.analysis.liveness.after[operation]
            if isinstance(result, Walk) and is_live and value not in frame.analysis.only_use:
                raise Unsupported("an iterator is kept")
            is_new = any(result is output for output in owned)
            if value in frame.analysis.temporaries and not (is_new and type(result) is Tensor):
                frame.items[value] = result
                frame.borrowed.update([value] * (not isinstance(result, Value)))
                if not any(result is operand for operand in given):
                    _note_sizes(result, value)
            elif is_live:
                result = settled(result)
                place = next((at for at, output in enumerate(owned) if output is result), None)
                self.hold([value], [retain(result) if place is None else owned.pop(place)])
            else:
                settled(result)  # It may yet fail.

    def require_timely(self) -> None:
        if self.knowledge.may_share:
            require(load(INT, STATE, python.LATENESS).differs(python.LATE))

    def new_list(self, node: object, type_: types.Type, items: list[Item]) -> Item:
        """A list needs no block until it is seen to be changed, stored or indexed by a variable."""
        site, items = self.site(node), list(map(settled, items))
        if site not in self.knowledge.real_lists and 0 < len(items) <= _LONGEST_ROW:
            return Group(items, type_, frozenset([site]))
        result = own(lists.blank(self.knowledge.store(type_, site)))
        for item in items:
            lists.append(self.knowledge, result, item)
        return result

    def real_list(self, item: Item) -> Reference:
        if isinstance(item, Group) and item.sites:
            raise self.knowledge.make_real(item.sites)
        if not isinstance(item, Reference):
            raise Unsupported("a tuple is used as a list")
        return item

    def text(self, item: Item) -> Reference:
        result: Reference = converted(item, self.knowledge.text)
        return result

    def version_of(self, function: ir.Function) -> Function:
        """For a callee that only the layouts of machine code have revealed."""
        try:
            return self.optimiser.general(function)
        except UnsuitableError as refusal:
            raise Unsupported(str(refusal)) from None

    def call(
        self, node: object, function: Function, arguments: Sequence[Item], yielded: Reference | None = None
    ) -> Item:
        arguments = list(map(settled, arguments))
        if function in self.knowledge.recursive and yielded is None:
            return self._call_routine(function, arguments)
        if any(frame.function is function for frame in self.frames):
            if yielded is not None:
                raise Unsupported("it uses a generator")
            self.knowledge.recursive.add(function)
            self.knowledge.lessons += 1
            raise Retranslate
        around, self.path = self.path, (*self.path, id(node))
        try:
            return self.run(function, arguments, yielded=yielded)
        finally:
            self.path = around

    def call_method(self, node: object, name: str, arguments: list[Item], declared: types.Type = types.ANY) -> Item:
        """An object's kind has its very class, so the method is known."""
        receiver = arguments[0]
        method = self.linker.classes.method(receiver.store.type if isinstance(receiver, Reference) else declared, name)
        if method is None:
            raise Unsupported(f"it calls the method `{name}`")
        return self.call(node, self.version_of(method), arguments)

    def run(self, function: Function, arguments: Sequence[Item], **options: Any) -> Item:
        """Its result belongs to the present scope. `options` are those of `Frame`."""
        if function not in (analyses := self.knowledge.analyses):
            analyses[function] = Analysis(function)
        self.frames.append(frame := Frame(function, analyses[function], self.path, **options))
        try:
            self.block(function.body, list(map(retain, arguments)))
        finally:
            self.frames.pop()
        if (results := meet(self.knowledge, [nodes.Value(types.ANY)], frame.returns)) is None:
            raise AlwaysGivesUp
        frame.clear_variables()
        return own(results[0])

    def _call_routine(self, function: Function, arguments: list[Item]) -> Item:
        arguments = [converted(item, self.knowledge.text) if isinstance(item, str) else item for item in arguments]
        given = Group(arguments, types.ANY)
        key = (function, kind := plain(kind_of(given)))
        if key not in self.knowledge.settled:
            self.knowledge.settled[key] = self.knowledge.declared(function.source.result)
        result: Kind | None = self.knowledge.settled[key]
        if key not in module().defined:
            routine = Subroutine([constant(0, part) for part in machine_types(result)] if result else [])
            module().defined[key] = routine
            routine.define(flattened(given), lambda parts: self._routine(key, assembled(kind, iter(parts))))
            routine.may_give_up = True
        if result is None:
            raise AlwaysGivesUp
        require(increase(STATE, python.DEPTH, len(self.frames)) < DEEPEST)
        require(STATE.to(INT) - scratch(8).to(INT) < _MOST_STACK)
        python.spend(4)
        self.require_timely()
        parts = module().defined[key](flattened(given))
        increase(STATE, python.DEPTH, -len(self.frames))
        return own(assembled(result, iter(parts)))

    def _routine(self, key: tuple[Function, Kind], given: Group) -> list[Value]:
        function, knowledge, known = key[0], self.knowledge, self.knowledge.settled[key]
        inner = Translator(self.linker, self.optimiser, knowledge, self.line)
        inner.path = (key,)
        try:
            with scope():
                item = retain(inner.run(function, given.items))
            found = plain(kind_of(item))
            if (joined := knowledge.join(known or found, found)) is None:
                raise Unsupported(f"the type, rank or dtype that `{function.source.name}` gives depends on the path")
            if joined != known:
                knowledge.settled[key] = joined
                knowledge.lessons += 1
                raise Retranslate
            return flattened(converted(item, joined))
        except AlwaysGivesUp:
            give_up()
            return [constant(0, part) for part in machine_types(known)] if known else []
