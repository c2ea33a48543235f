"""The way in: each call here is one evaluation, under its own budget."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ndscript.frontend.evaluator import attributes, calls, expressions, statements
from ndscript.frontend.evaluator.internals import ABSENT, MORE_NAMED, MORE_POSITIONAL
from ndscript.frontend.evaluator.library.builtins import TYPES
from ndscript.frontend.evaluator.machine import Frame, Halt, Machine, RaisedError, Undecided
from ndscript.frontend.evaluator.namespaces import Namespaces
from ndscript.frontend.evaluator.protocols import Budget, EvaluationError, Tensors
from ndscript.frontend.evaluator.reporting import describe, diagnose
from ndscript.frontend.evaluator.values import Class, Function, Instance, Scope, Unknown
from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.loader import Loader
from ndscript.frontend.modules.outline import Piece
from ndscript.frontend.source import Source, Span

_CHECK_STEPS, _BUILD_STEPS = 12_000_000, 30_000_000
_CHECK_MEMORY, _BUILD_MEMORY = 1 << 30, 64 << 30
_FEWEST_STEPS = 20_000


class Evaluator(Machine):
    def __init__(
        self,
        loader: Loader,
        prelude: Path,
        make_tensors: Callable[[Budget], Tensors],
        is_building: bool,
        *,
        steps: int | None = None,
        memory: int | None = None,
        seconds: float | None = None,
    ) -> None:
        super().__init__(is_building)
        self.main = loader.main
        self._make_tensors = make_tensors
        self._namespaces = Namespaces(self, loader, prelude)
        self._is_building = is_building
        self._step_limit = steps or (_BUILD_STEPS if is_building else _CHECK_STEPS)
        self._memory_limit = memory or (_BUILD_MEMORY if is_building else _CHECK_MEMORY)
        self._seconds = seconds
        self._globals: dict[tuple[Module, str], Any] = {}  # As a finished file has them.
        self._outside = Module(Source("<call>", "", built_in=True))

    @cached_property
    def tensors(self) -> Tensors:  # type: ignore[override]
        return self._make_tensors(self)

    def global_value(self, module: Module, name: str, before: int | None = None) -> Any:
        frame = Frame(module, len(module.pieces), None, Span(module.source, 1, 0, 1, 0))
        return self._enter(frame, lambda: self._namespaces.global_value(module, name, before), is_placed=False)

    def evaluate(self, module: Module, node: ast.expr, before: int | None = None) -> Any:
        frame = Frame(module, len(module.pieces) + 1 if before is None else before, Scope({}, None), node)
        frame.closure, frame.is_entry = None, True
        return self._enter(frame, lambda: expressions.evaluate(self, frame, node))

    def call(self, callee: Any, positional: Sequence[Any], named: Mapping[str, Any], span: Span) -> Any:
        return self._enter(Frame(self._outside, 0, None, span), lambda: self.apply(callee, positional, dict(named)))

    def call_with_unknowns(self, callee: Any, span: Span) -> Any:
        unknown = Unknown("it depends on the constructor's arguments", span)

        def construct() -> Any:
            try:
                return self.apply(callee, (), {MORE_POSITIONAL: unknown, MORE_NAMED: unknown})
            except RaisedError as raised:
                if self._may_be_meant(callee, raised):
                    return unknown
                raise

        return self._enter(Frame(self._outside, 0, None, span), construct)

    def attribute_of(self, owner: Any, name: str) -> Any:
        frame = Frame(self._outside, 0, None, Span(self._outside.source, 1, 0, 1, 0))
        return self._enter(frame, lambda: self.attribute(owner, name))

    def run_statement(self, module: Module, piece: Piece) -> None:
        self._namespaces.file(module).run(piece)

    def failure_of(self, work: Callable[[], object], steps: int) -> RaisedError | None:
        """What `work` raises, within so many steps."""
        self.allow(steps, self._memory_limit, self._seconds)
        self.frames, self.handlers = [Frame(self._outside, 0, None, Span(self._outside.source, 1, 0, 1, 0))], 0
        try:
            work()
        except (Undecided, Halt, EvaluationError, RecursionError, MemoryError):
            return None
        except Exception as error:
            return self.caught(error)
        finally:
            self.frames = []
            self.allow(math.inf, math.inf, None)
        return None

    def _may_be_meant(self, callee: Any, raised: RaisedError) -> bool:
        """Whether a class that nobody has asked to build may be only a base, or need a package that is optional."""
        if raised.is_a(AttributeError) and type(callee) is Class:
            return bool(
                re.search(rf"^class \w+\(.*\b{re.escape(callee.name)}\b", callee.module.source.text, re.MULTILINE)
            )
        is_deliberate = isinstance(raised.trace[-1][1], ast.Raise) and not raised.trace[-1][0].source.built_in
        return raised.is_a(NotImplementedError) or (is_deliberate and self.has_missed_module)

    def _enter(self, frame: Frame, work: Callable[[], Any], is_placed: bool = True) -> Any:
        is_outermost = not self.frames
        if is_outermost:
            self.allow(self._step_limit, self._memory_limit, self._seconds)
            self.handlers = 0
        self.frames.append(frame)
        try:
            try:
                return self._settled(work())
            except Undecided as undecided:
                return undecided.unknown
            except Exception as error:
                raised = self.caught(error)
                trace = raised.trace if is_placed else raised.trace[1:] or raised.trace
                diagnostic = diagnose(self, "constructor-error", f"this raises {describe(self, raised)}", trace)
                raise EvaluationError(diagnostic, True) from None
        except Halt as halt:
            if halt.code == "too-complex" and not self._is_building:  # Or each of many runaways would take as long.
                self._step_limit = max(self._step_limit // 2, min(self._step_limit, _FEWEST_STEPS))
            trace = (halt.trace if is_placed else halt.trace[1:]) or self.trace()
            raise EvaluationError(diagnose(self, halt.code, halt.message, trace, halt.cause), False) from None
        finally:
            self.frames.pop()
            if is_outermost:
                self.allow(math.inf, math.inf, None)

    def _settled(self, result: Any) -> Any:
        """Puts `Unknown` in the place of each container that skipped code may have changed."""
        if not self.vague:
            return result
        seen: dict[int, Any] = {}

        def settle(value: Any) -> Any:
            if id(value) in self.vague:
                return self.vague[id(value)][1]
            if id(value) in seen or type(value) not in (Instance, Class, dict, list, tuple):
                return seen.get(id(value), value)
            seen[id(value)] = value
            if type(value) is Instance:
                if blurred := self.vague.get(id(value.attributes)):
                    self.blur(value, blurred[1])
                value.attributes.update({name: settle(item) for name, item in value.attributes.items()})
                settle(value.cls)
            elif type(value) is Class:
                settle(value.namespace)
            elif type(value) is dict:
                value.update({key: settle(item) for key, item in value.items()})
            elif type(value) is list:
                value[:] = map(settle, value)
            elif any(settle(item) is not item for item in value):
                seen[id(value)] = tuple(map(settle, value))
            return seen[id(value)]

        return settle(result)

    def value_of(self, frame: Frame, node: ast.expr) -> Any:
        return expressions.evaluate(self, frame, node)

    def apply(self, callee: Any, positional: Sequence[Any] = (), named: dict[str, Any] | None = None) -> Any:
        return calls.call(self, callee, positional, named or {}, TYPES)

    def attribute(self, owner: Any, name: str) -> Any:
        return attributes.get_attribute(self, owner, name)

    def run_body(self, frame: Frame, function: Function) -> Any:
        return statements.run_body(self, frame, function)

    def load_global(self, frame: Frame, name: str) -> Any:
        if frame.is_entry or self.statements_running:
            return self._namespaces.global_value(frame.module, name, frame.position if frame.is_entry else None)
        value = self._globals.get(key := (frame.module, name), ABSENT)
        if value is ABSENT and type(value := self._namespaces.global_value(*key, None)) is not Unknown:
            self._globals[key] = value
        return value

    def store_global(self, module: Module, name: str, value: Any) -> None:
        self._globals.pop((module, name), None)
        self._namespaces.file(module).store(name, value)

    def import_module(self, importer: Module, dotted: str, level: int = 0) -> Any:
        return self._namespaces.import_module(importer, dotted, level)

    def module_member(self, owner: Any, name: str) -> Any:
        return self._namespaces.member(owner, name)

    def file_of(self, package: Any) -> Module | None:
        return self._namespaces.file_of(package)

    def name_of(self, module: Module) -> str:
        return self._namespaces.name_of(module)
