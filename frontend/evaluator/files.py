"""The top of a file, run lazily.

A name is worked out by running the last statement that binds it, and then those that change its value, each at most
once. Whatever they read is worked out in the same way, as it was when they were reached.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.evaluator.imports import imported
from ndscript.frontend.evaluator.internals import ABSENT, Deferred, Library, Package
from ndscript.frontend.evaluator.machine import Frame, Halt, Machine, RaisedError, span_of
from ndscript.frontend.evaluator.reporting import describe
from ndscript.frontend.evaluator.skipping import own_nodes
from ndscript.frontend.evaluator.statements import finish, run_block
from ndscript.frontend.evaluator.survey import statements_of, survey_of
from ndscript.frontend.evaluator.values import Class, Function, Instance, Tensor, Unknown
from ndscript.frontend.modules.index import Imported, Module
from ndscript.frontend.modules.outline import Piece

_CONTAINERS = (list, dict, set, deque, Instance, Tensor)


class File:
    def __init__(self, machine: Machine, module: Module, fill: Callable[[Module, set[str], str], None]) -> None:
        self._machine, self._module, self._fill = machine, module, fill
        self._survey = survey_of(module)
        self._end = len(module.pieces)
        self._values: dict[str, dict[int, Any]] = {}  # For each name, what each statement has left in it.
        self._settled: dict[str, dict[int, Any]] = {}
        self._begun: set[int] = set()
        self._seeking: set[str] = set()
        self.running: list[int] = []
        self._raised: dict[int, RaisedError] = {}

    def store(self, name: str, value: Any) -> None:
        if self._values.get(name) and type(value) is not Unknown:
            self._machine.harmless.clear()
        self._values.setdefault(name, {})[self.running[-1] if self.running else self._end] = value
        self._settled.pop(name, None)

    def lookup(self, name: str, before: int | None = None, *, stars: bool = True) -> Any:
        """`ABSENT` if nothing binds it. While a statement runs, those after it have not."""
        if before is None:
            before = self.running[-1] + 1 if self.running else self._end + 1
        settled = self._settled.get(name)
        if settled and before in settled:
            return settled[before]
        if name in self._survey.globals:
            for piece in self._survey.users(self._survey.writers(name), -1, before):
                self._run(piece)
        position, value = self._binding(name, before, stars)
        if type(value) is Deferred:
            self._values[name][position] = ABSENT  # If the import leads back here, it must look elsewhere.
            try:
                value = value.resolve()
            finally:
                self._values[name][position] = value
                self._settled.pop(name, None)
        if isinstance(value, (*_CONTAINERS, Class, Function)) and not self._module.source.built_in:
            self._run_changes(name, value, position, before)
            if isinstance(value, _CONTAINERS) and position < self._end:
                self._run_shared(name, self._module.pieces[position], before)
        if stars and not self._seeking:
            self._settled.setdefault(name, {})[before] = value
        return value

    def _binding(self, name: str, before: int, stars: bool) -> tuple[int, Any]:
        values = self._values.setdefault(name, {})
        pieces = {piece.position: piece for piece in self._survey.mentions.get(name, ())}
        starred = {piece.position: piece for piece in self._survey.mentions.get("*", ())} if stars else {}
        for position in sorted({*pieces, *starred, *values}, reverse=True):
            if position >= before:
                continue
            if position not in values and (piece := pieces.get(position)) and piece.name in (None, name):
                if isinstance(piece.parsed, Diagnostic):
                    return position, Unknown("its statement has a syntax error", piece.parsed.span)
                if name in self._survey.bound_by(piece):
                    self._run(piece)
            if position in values:
                return position, values[position]
            if position in starred and (value := self._starred(starred[position], name)) is not ABSENT:
                return position, value
        return -1, ABSENT

    def _starred(self, piece: Piece, name: str) -> Any:
        if name in self._seeking or name.startswith("__"):
            return ABSENT
        self._seeking.add(name)
        try:
            for node in own_nodes(statements_of(piece)):
                if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                    source = Imported(node.module or "", node.level, None)
                    module = imported(self._machine, self._module, source, None, False)
                    if (value := self._exported(module, name)) is not ABSENT:
                        return value
            return ABSENT
        finally:
            self._seeking.discard(name)

    def _exported(self, module: Any, name: str) -> Any:
        machine = self._machine
        if type(module) is Package:
            file = machine.file_of(module)
            if file is None or ("*" not in survey_of(file).mentions and name not in file.source.text):
                return ABSENT
        elif type(module) is Unknown or (hasattr(builtins, name) and module != Library("math")):
            return ABSENT
        try:
            value = machine.attribute(module, name)
        except AttributeError:
            return ABSENT
        if type(module) is not Package:
            return ABSENT if type(value) is Unknown else value
        try:
            listed = machine.attribute(module, "__all__")
        except AttributeError:
            listed = None
        is_public = name in listed if isinstance(listed, list | tuple) else not name.startswith("_")
        return value if is_public else ABSENT

    def _run_changes(self, name: str, value: Any, after: int, before: int) -> None:
        is_container = isinstance(value, _CONTAINERS)
        changers = [
            piece
            for piece in self._survey.changers(name, is_container)
            if after < piece.position < before and piece.position not in self._begun
        ]
        if is_container:
            writers = self._survey.writers(name)
            changers += self._survey.users(writers, after, before)
            tables = [value.payload, *value.attributes.values()] if type(value) is Instance else [value] * bool(writers)
            for table in tables:
                if isinstance(table, dict):
                    fill = partial(self._fill, self._module, {name, *writers})
                    self._machine.registries.setdefault(id(table), (table, fill))
        if last := max((piece.position for piece in changers if piece.position not in self._begun), default=0):
            # What reads the value before a change must do so now, while it still can.
            readers = self._survey.users(self._survey.with_callers({name}), after, last) if is_container else []
            for piece in sorted({*changers, *readers}, key=lambda piece: piece.position):
                if (failure := self._run(piece)) and piece in changers:
                    self._machine.blur(value, failure)
        for piece, alias in self._survey.aliases(name) if is_container else ():
            if after < piece.position < before:
                self._run_changes(alias, value, piece.position, before)

    def _run_shared(self, name: str, piece: Piece, before: int) -> None:
        """The value may be, or hold, another container that its statement names, and change along with it."""
        for other in sorted(self._survey.named_by(piece) - {name}):
            values = self._values.get(other, {})
            position = max((position for position in values if position <= piece.position), default=-1)
            if isinstance(values.get(position), _CONTAINERS):
                self._run_changes(other, values[position], piece.position, before)

    def register(self, names: set[str], key: str) -> None:
        """Runs the calls of `names`, and the definitions that they decorate, that may be about `key`."""
        word = re.compile(rf"(?<!\w){re.escape(key)}(?!\w)", re.IGNORECASE)
        for piece in self._survey.users(names, -1, self._end):
            header = piece.text.partition(f" {piece.name}")[0] + f" {piece.name}" if piece.name else piece.text
            if word.search(header) and (piece.name or not self._survey.bound_by(piece)):
                self._run(piece)

    def run(self, piece: Piece) -> None:
        """Raises what the statement does, even if it has run already."""
        self._run(piece)
        if piece.position in self._raised:
            raise self._raised[piece.position]

    def _run(self, piece: Piece) -> Unknown | None:
        """Gives why it failed, if it has."""
        if piece.position in self._begun or not (statements := statements_of(piece)):
            return None
        self._begun.add(piece.position)
        machine, failure = self._machine, None
        around = machine.is_strict, machine.handlers, machine.guesses
        machine.is_strict, machine.handlers = False, 0
        frame = Frame(self._module, piece.position, None, statements[0])
        machine.frames.append(frame)
        self.running.append(piece.position)
        machine.statements_running += 1
        try:
            finish(run_block(machine, frame, statements))
        except RaisedError as raised:
            self._raised[piece.position] = raised
            failure = Unknown(f"working it out fails: {describe(machine, raised)}", span_of(self._module, frame.node))
        except Halt as halt:
            failure = Unknown(halt.message.partition("since ")[2], span_of(self._module, frame.node))
            raise
        finally:
            for name in self._survey.bound_by(piece) if failure else ():
                self.store(name, failure)
            self.running.pop()
            machine.statements_running -= 1
            machine.frames.pop()
            machine.is_strict, machine.handlers, machine.guesses = around
        return failure
