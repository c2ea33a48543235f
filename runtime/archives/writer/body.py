"""The state of writing one function: its lines, and the name and the one type of each variable."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker.conversion import element_of
from ndscript.frontend.ir_walk import Node, walk
from ndscript.runtime.archives.writer.script import Script, fresh_name, has_open_tuple, refuse, visible
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, without
from ndscript.typesys.types import BOOL, INT, NONE, NUMBER, Type


class Value(NamedTuple):
    """An expression, and the very type that torch gives it."""

    text: str
    type: Type


class Indexed(NamedTuple):
    element: Type
    length: Value
    item: Callable[[Value], Value]


class Generated(NamedTuple):
    element: Type
    function: ir.Function


Source = Indexed | Generated
NOTHING = Value("None", NONE)
EXPRESSIONS: dict[type, Callable[[Body, Any], Value]] = {}
STATEMENTS: dict[type, Callable[[Body, Any], None]] = {}
_CONSTRUCTS: dict[type, str] = {
    ir.Try: "`try`",
    ir.FunctionValue: "a function as a value, such as a lambda or a nested function",
    ir.ValueCall: "a call of a function that is a value, such as a lambda or a nested function",
    ir.Spread: "`*` of a sequence whose length is not known",
}
_ATOM = re.compile(r'[\w.+-]+|"[^"]*"')


def _with_generators(body: ir.Body) -> Iterator[Node | ir.Parameter]:
    """A generator expression is written in place, so its variables are those of the function around it."""
    for node in walk(body):
        yield node
        if isinstance(node, ir.FunctionValue) and node.function.generator:
            yield from (*node.function.parameters, *_with_generators(node.function.body))


def unpacked_types(node: ir.Unpack) -> list[Type]:
    if isinstance(node.value.type, FIXED_TUPLES):
        return list(node.value.type.elements)
    element = element_of(node.value.type) or types.ANY
    return [types.ListType(element) if index == node.starred else element for index in range(len(node.variables))]


def _types_held(function: ir.Function) -> dict[ir.Variable, list[Type]]:
    held: dict[ir.Variable, list[Type]] = {}
    for node in (*function.parameters, *_with_generators(function.body)):
        match node:
            case ir.Parameter() | ir.Load():
                pairs = [(node.variable, node.type)]
            case ir.Assign():
                pairs = [(node.variable, node.value.type)]
            case ir.Unpack():
                pairs = list(zip(node.variables, unpacked_types(node)))
            case ir.For():
                pairs = [(node.variable, element_of(node.source.type) or types.ANY)]
            case ir.With():
                pairs = [(node.variable, node.entered)]
            case _:
                continue
        for variable, type_ in pairs:
            held.setdefault(variable, []).append(type_)
    return held


class Body:
    def __init__(self, script: Script, function: ir.Function) -> None:
        self.script, self.function, self.span = script, function, function.span
        self.grad_modes: list[tuple[str, int]] = []  # The modes to go back to, and the loops around each change.
        self.loops: list[str | None] = []  # For each open loop, the flag that a `break` clears.
        self.sources: dict[ir.Variable, Source] = {}  # The variables that hold a range or its like.
        self.yields: list[Callable[[Value], None]] = []
        self.stops: list[str | None] = []  # For each open generator, the flag that ends it early.
        self._held = _types_held(function)
        self._variables: dict[ir.Variable, Value] = {}
        self._locals: dict[str, Type] = {}
        self._lines: list[tuple[tuple[int, ...], str]] = []  # Each with the blocks that it is in.
        self._blocks: tuple[int, ...] = ()
        self._given: set[str] = set()
        self.parameters = [self._parameter(index, parameter) for index, parameter in enumerate(function.parameters)]

    def _parameter(self, index: int, parameter: ir.Parameter) -> str:
        # To fit an interface, a method must even name its parameters as the interface does.
        by_place = index > 0 and self.script.is_behind_an_interface(self.function)
        name = f"_{index - 1}" if by_place else fresh_name(parameter.variable.name, self._locals)
        self._locals[name] = parameter.type
        self._given.add(name)
        if self._type_of(parameter.variable) is parameter.type:
            self._variables[parameter.variable] = Value(name, parameter.type)
        else:
            self.assign(self.variable(parameter.variable), Value(name, parameter.type))
        return f"{name}: {self.script.spelled(parameter.type, parameter.span)}"

    def _type_of(self, variable: ir.Variable) -> Type:
        return types.UnionType(self._held[variable])

    def variable(self, variable: ir.Variable) -> Value:
        if variable not in self._variables:
            self._variables[variable] = self.local(self._type_of(variable), variable.name)
        return self._variables[variable]

    def local(self, type_: Type, wish: str = "") -> Value:
        name = fresh_name(wish, self._locals) if wish else f"_{len(self._locals)}"
        self.script.spelled(type_, self.span)
        self._locals[name] = type_
        return Value(name, type_)

    def line(self, text: str) -> None:
        self._lines.append((self._blocks, text))

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        around, start = self._blocks, len(self._lines)
        self._blocks += (start,)
        yield
        if len(self._lines) == start:
            self.line("pass")
        self._blocks = around

    @contextmanager
    def counting(self, count: str) -> Iterator[Value]:
        index = self.local(INT)
        self._given.add(index.text)
        with self.block(f"for {index.text} in range({count})"):
            yield index

    def lines(self) -> list[str]:
        """torch forgets a variable at the end of the block that first assigns it, so some are declared at the top."""
        homes: dict[str, tuple[int, ...]] = {}
        early: dict[str, None] = {}
        for blocks, text in self._lines:
            for name in re.findall(r"(?<![\w.])\w+", text):
                if name in self._locals and name not in self._given:
                    home = homes.setdefault(name, blocks) if text.startswith(f"{name} = ") else homes.get(name)
                    early |= {} if home is not None and blocks[: len(home)] == home else {name: None}
        declared = [f"  {name} = uninitialized({self.script.spelled(self._locals[name])})" for name in early]
        return declared + ["  " * (len(blocks) + 1) + text for blocks, text in self._lines]

    def fitted(self, value: Value, type_: Type) -> Value:
        if value.type is type_:
            return value
        if has_open_tuple(type_) or has_open_tuple(value.type):
            wanted = without(type_, NONE)
            is_tuple = isinstance(wanted, (*FIXED_TUPLES, types.VariadicTupleType))
            if isinstance(value.type, FIXED_TUPLES) and is_tuple and value.type is not wanted:
                return self.fitted(self._repacked(self.hold(value), wanted), type_)
            if without(value.type, NONE) is not wanted and not {NONE, types.NEVER} & {value.type, type_}:
                visible(type_, self.span), visible(value.type, self.span)
        if value.type is BOOL and NUMBER in types.members_of(type_):  # To torch no number, if it sees what it is.
            return self.fitted(
                Value(self.script.hidden(f"unchecked_cast(number, {value.text})", NUMBER), NUMBER), type_
            )
        may_be_none = NONE.is_subtype_of(value.type)
        if NONE.is_subtype_of(type_) or not may_be_none:
            widens = may_be_none and value.type.is_subtype_of(type_)
            return Value(self.script.cast(value.text, type_, self.span, widens), type_)
        # torch folds constants even in a branch that never runs, and fails on a None of the wrong type.
        value, target, spelled = self.hold(value), self.local(type_), self.script.spelled(type_, self.span)
        with self.block(f"if {self.apply('__is__', BOOL, value, 'None').text}"):
            self.line(f"{target.text} = uninitialized({spelled})")
        with self.block("else"):
            self.line(f"{target.text} = unchecked_cast({spelled}, {value.text})")
        return target

    def _repacked(self, value: Value, type_: Type) -> Value:
        """A tuple of a known length as another, or as the list that stands for one of any length."""
        assert isinstance(value.type, FIXED_TUPLES)
        wanted = type_.elements if isinstance(type_, FIXED_TUPLES) else type_.parts * len(value.type.elements)
        parts = (Value(f"({value.text})[{index}]", part) for index, part in enumerate(value.type.elements))
        items = [self.fitted(part, each).text for part, each in zip(parts, wanted)]
        if isinstance(type_, FIXED_TUPLES):
            return Value(self.script.tuple_of(items, type_, self.span), type_)
        return Value(f"annotate({self.script.spelled(type_, self.span)}, [{', '.join(items)}])", type_)

    def assign(self, target: Value, value: Value) -> None:
        self.line(f"{target.text} = {self.fitted(value, target.type).text}")

    def copy(self, value: Value) -> Value:
        self.assign(duplicate := self.local(value.type), value)
        return duplicate

    def hold(self, value: Value) -> Value:
        """`value` as a name or a literal."""
        return value if _ATOM.fullmatch(value.text) else self.copy(value)

    def apply(self, name: str, result: Type, *arguments: Value | str) -> Value:
        """A call of one of torch's operators, whose result has a name."""
        listed = ", ".join(argument if isinstance(argument, str) else argument.text for argument in arguments)
        return self.copy(Value(f"{name if '.' in name else f'torch.{name}'}({listed})", result))

    def negation(self, test: Value) -> Value:
        return self.apply("__not__", BOOL, test)

    def fail(self, message: str, kind: str) -> None:
        self.line(f'ops.prim.RaiseException({message}, "builtins.{kind}")')

    def require(self, test: Value, message: str, kind: str) -> None:
        with self.block(f"if {self.negation(test).text}"):
            self.fail(self.script.literal(message), kind)

    def _rule(self, rules: dict[type, Any], node: ir.Expression | ir.Statement) -> Any:
        self.span = self.span if node.span.source.built_in else node.span
        return rules.get(type(node)) or refuse(_CONSTRUCTS.get(type(node), "this construct"), self.span)

    def expression(self, node: ir.Expression) -> Value:
        """The text must be used at once, and once."""
        written: Value = self._rule(EXPRESSIONS, node)(self, node)
        return written

    def atom(self, node: ir.Expression) -> Value:
        return self.hold(self.expression(node))

    def operands(self, nodes: Sequence[ir.Expression]) -> list[Value]:
        """A variable is copied if a later operand might assign it."""
        last = max((index for index, node in enumerate(nodes) if _assigns(node)), default=0)
        return [
            self.copy(self.expression(node)) if index < last else self.atom(node) for index, node in enumerate(nodes)
        ]

    def statements(self, body: ir.Body) -> None:
        for mode, group in groupby(body, attrgetter("grad_mode")):
            if mode is not None:
                before = self.copy(self.apply("is_grad_enabled", types.BOOL)).text
                self.line(f"torch.set_grad_enabled({mode if isinstance(mode, bool) else self.variable(mode).text})")
                self.grad_modes.append((before, len(self.loops)))
            for statement in group:
                self._rule(STATEMENTS, statement)(self, statement)
            if mode is not None:
                self.line(f"torch.set_grad_enabled({self.grad_modes.pop()[0]})")

    def restore_grad_mode(self, loops: int) -> None:
        """Ahead of a jump out of each `with torch.no_grad()` that is within so many loops."""
        for before in [before for before, depth in self.grad_modes if depth >= loops][:1]:
            self.line(f"torch.set_grad_enabled({before})")


def _assigns(node: ir.Expression) -> bool:
    return any(isinstance(inner, ir.Assign) and inner.variable.name for inner in walk([node]))
