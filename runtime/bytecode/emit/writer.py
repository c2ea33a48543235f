"""The state of emitting one function: its names, its place, and the statements that an expression needs ahead of it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from ndscript.frontend import ir
from ndscript.frontend.source import Span
from ndscript.runtime.bytecode.emit.namespace import Namespace, readable
from ndscript.runtime.bytecode.emit.nodes import Optimised
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir.spans import InlinedSpan, frames_at

LOAD, STORE = ast.Load(), ast.Store()
EXPRESSIONS: dict[type, Callable[[Writer, Any], ast.expr]] = {}
STATEMENTS: dict[type, Callable[[Writer, Any], None]] = {}


class Writer:
    def __init__(self, linker: Namespace, function: ir.Function, outer: Writer | None = None) -> None:
        self.linker = linker
        self.function = function
        self.names: dict[ir.Variable, str] = outer.names if outer else {}
        self.out: list[ast.stmt] = []
        # A node's line number is an index into the linker's table of places.
        self.at: dict[str, Any] = outer.at if outer else {}
        self.shared: set[str] = outer.shared if outer else set()  # Locals that a closure may assign.
        # What is known of the ints that the code counts with.
        self.bounds: dict[Any, tuple[int, int]] = {**function.bounds} if type(function) is Optimised else {}
        self.spelled_out: dict[ast.expr, Callable[[str], None]] = {}  # Quicker ways to assign these to a name.
        self.counts_rounds = False  # Whether this is within a loop that makes CPython tune the function.
        self.attempt: Literal["untested", "tested"] | None = None  # Which half of one of `attempts` this is in.
        self._stored: list[str] = []
        self._places: dict[tuple[object, int, int], dict[str, Any]] = {}

    def move_to(self, span: Span) -> None:
        key = (span.source, span.line, id(span.caller) if isinstance(span, InlinedSpan) else 0)
        if key not in self._places:
            self._places[key] = {"lineno": self.linker.place(frames_at(span, self.function.name)), "col_offset": 0}
        self.at = self._places[key]

    def name_of(self, variable: ir.Variable) -> str:
        if variable not in self.names:
            self.names[variable] = f"{readable(variable.name) or 't'}_{len(self.names)}"
        return self.names[variable]

    def load(self, name: str) -> ast.Name:
        return ast.Name(name, LOAD, **self.at)

    def store(self, name: str) -> ast.Name:
        self._stored.append(name)
        return ast.Name(name, STORE, **self.at)

    def temporary(self) -> str:
        return self.name_of(ir.Variable(""))

    def constant(self, value: Any) -> ast.Constant:
        return ast.Constant(value, **self.at)

    def known(self, value: Any, hint: str) -> ast.Name:
        """An object of ours, as a global of the generated code."""
        return self.load(self.linker.global_name(value, hint))

    def call(self, function: ast.expr, *arguments: ast.expr) -> ast.Call:
        return ast.Call(function, list(arguments), [], **self.at)

    def attribute(self, owner: ast.expr, name: str) -> ast.Attribute:
        return ast.Attribute(owner, name, LOAD, **self.at)

    def assign(self, name: str, value: ast.expr) -> None:
        self.out.append(ast.Assign([self.store(name)], value, **self.at))

    def hold(self, value: ast.expr, even_a_name: bool = False) -> ast.expr:
        """`value` as a name or a constant, which can be used more than once."""
        if isinstance(value, ast.Name | ast.Constant) and not even_a_name:
            return value
        name = self.temporary()
        if value in self.spelled_out:
            self.spelled_out[value](name)
        else:
            self.assign(name, value)
        return self.load(name)

    def expression(self, node: ir.Expression) -> ast.expr:
        around = self.at
        self.move_to(node.span)
        result = EXPRESSIONS[type(node)](self, node)
        self.at = around
        return result

    def operands(
        self, nodes: Sequence[ir.Expression], emit: Callable[[ir.Expression], ast.expr] | None = None
    ) -> list[ast.expr]:
        """Emits several expressions. Where a later one needs statements ahead of it, the earlier ones go ahead too."""
        result: list[ast.expr] = []
        marks: list[tuple[int, int]] = []
        for node in nodes:
            result.append((emit or self.expression)(node))
            marks.append((len(self.out), len(self._stored)))
        end = len(self.out)
        for index in reversed(range(len(result) - 1)) if marks and marks[0][0] < end else ():
            position, stored = marks[index]
            if position < end and not self._is_steady(result[index], stored):
                result[index] = self._saved(result[index], position)
        return result

    def _is_steady(self, value: ast.expr, since: int) -> bool:
        if isinstance(value, ast.Name):
            return value.id not in self.shared and value.id not in self._stored[since:]
        return isinstance(value, ast.Constant)

    def _saved(self, value: ast.expr, position: int) -> ast.expr:
        if isinstance(value, ast.Starred):
            return ast.Starred(self._saved(ast.Tuple([value], LOAD, **self.at), position), LOAD, **self.at)
        name = self.temporary()
        self.out.insert(position, ast.Assign([ast.Name(name, STORE, **self.at)], value, **self.at))
        return self.load(name)

    @contextmanager
    def into(self, statements: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
        around, self.out = self.out, statements
        yield statements
        self.out = around

    def statements(self, body: ir.Body) -> None:
        around = self.at
        for statement in body:
            checkpoint()
            self.move_to(statement.span)
            STATEMENTS[type(statement)](self, statement)
        self.at = around

    def block(self, body: ir.Body, required: bool = True) -> list[ast.stmt]:
        with self.into([]) as result:
            self.statements(body)
        return result or ([ast.Pass(**self.at)] if required else [])

    def definition(self, name: str) -> ast.FunctionDef:
        function = self.function
        self.move_to(function.span)
        parameters = [ast.arg(self.name_of(parameter.variable), **self.at) for parameter in function.parameters]
        captured = [self.name_of(variable) for variable in function.captures]
        self.shared.update(captured)
        body = [*([ast.Nonlocal(captured, **self.at)] if captured else []), *self.block(function.body)]
        if function.generator:  # It must be one even where no `yield` can be reached.
            body.append(ast.Expr(ast.YieldFrom(self.constant(()), **self.at), **self.at))
        return ast.FunctionDef(name, ast.arguments([], parameters, None, [], [], None, []), body, [], **self.at)
