"""The pass over a whole program: every function is checked once, and calls are followed within a budget."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import ndscript.frontend.shapes.loops  # noqa: F401 (it registers the rules for statements, and through them all others)
from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.shapes import messages
from ndscript.frontend.shapes.calls import Outcome
from ndscript.frontend.shapes.frame import Failure, Frame
from ndscript.frontend.shapes.relevance import Relevance, is_annotated
from ndscript.frontend.shapes.statements import assign
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.shapes.annotated import Bindings
from ndscript.typesys.shapes.facts import Fact, joined
from ndscript.typesys.symbolic import UNKNOWN, symbol
from ndscript.typesys.types import Type

Seen = dict[Span, tuple[Fact, Type]]
_FIRST_BUDGET = 10_000
_DEEPEST_CALL = 16


class Analysis:
    def __init__(self, relevant: Relevance, recording: bool, changeable: set[int]) -> None:
        self.recording = recording
        self.expressions: Seen = {}
        self.names: Seen = {}
        self.revealed: Seen = {}
        self.failures: dict[ir.Function, list[Failure]] = {}
        # Constant lists, by identity: those that may be changed, and those that were taken at their word.
        self.changeable, self.trusted = changeable, set[int]()
        self._waiting = relevant.checked[::-1]
        self.informative = relevant.informative
        self.budget = _FIRST_BUDGET  # How many expressions may yet be run in following calls.
        self._calls: list[ir.Function] = []
        self._outcomes: dict[object, Outcome] = {}
        self._annotated: dict[ir.Function, bool] = {}

    def run(self) -> None:
        while self._waiting:
            function = self._waiting.pop()
            if function not in self.failures:
                self.failures[function] = []
                with suppress(RecursionError):  # The checker bounds nesting, but not together with that of calls.
                    self.failures[function] = self._check(function)

    def wait_for(self, function: ir.Function) -> None:
        if not function.span.source.built_in:
            self._waiting.append(function)

    def is_annotated(self, function: ir.Function) -> bool:
        if function not in self._annotated:
            self._annotated[function] = is_annotated(function)
        return self._annotated[function]

    def trusts(self, constant: object, borrowed: bool) -> bool:
        """Whether a constant list still has its first items: a module's list is one object for all calls."""
        (self.trusted if borrowed else self.changeable).add(id(constant))
        return id(constant) not in self.changeable

    def note(self, seen: Seen, span: Span, fact: Fact, type_: Type) -> None:
        """An expression that is run again widens what was seen. One that only shares its span takes its place."""
        earlier = seen.get(span)
        seen[span] = joined(earlier[0], fact) if earlier and earlier[1] is type_ else fact, type_

    def _check(self, function: ir.Function) -> list[Failure]:
        self._calls = [function]
        frame = Frame(self, function, Bindings(), followed=False)
        for parameter in function.parameters:
            frame.bindings.adopt((parameter.annotation or parameter).type)
        for parameter in function.parameters:
            written = parameter.annotation or parameter
            fact = frame.bindings.informed(written.type, UNKNOWN)
            if parameter.type is types.INT:
                fact = symbol(parameter.variable.name, rigid=False)
            assign(frame, parameter.variable, fact, parameter.type, written.span, parameter.span)
        frame.path(frame.state, frame.run, function.body)
        return frame.findings()

    def follow(self, function: ir.Function, facts: Sequence[Fact], bindings: Bindings) -> Outcome:
        key = (function, *facts, *map(type, facts))  # 1, 1.0 and True are equal.
        if key in self._outcomes:
            return self._outcomes[key]
        if function.generator or function in self._calls or len(self._calls) > _DEEPEST_CALL or self.budget < 0:
            return Outcome()
        frame = Frame(self, function, bindings, followed=True)
        for parameter, fact in zip(function.parameters, facts):
            assign(frame, parameter.variable, fact, parameter.type, parameter.span, None)
        self._calls.append(function)
        frame.path(frame.state, frame.run, function.body)
        self._calls.pop()
        # An operator's complaint says more than that of a `raise` on another path.
        failure = None if frame.exit else min(frame.failures.values(), key=lambda found: found.raised, default=None)
        return self._outcomes.setdefault(
            key, Outcome(frame.result, frame.exit, failure, frame.changed_lists, frame.changed_shapes)
        )

    def diagnostics(self) -> list[Diagnostic]:
        # A function that is wrong by itself is not blamed again for each call of it.
        faulty = {owner for owner, found in self.failures.items() if any(one.function is owner for one in found)}
        errors: dict[Span, Diagnostic] = {}
        for owner, found in self.failures.items():
            for failure in found:
                if failure.diagnostic and (failure.function is owner or failure.function not in faulty):
                    errors.setdefault(failure.diagnostic.span, failure.diagnostic)
        revealed = [
            Diagnostic(
                "revealed-type",
                f"{messages.name_of(span) or 'this'} is {messages.described(*seen)}",
                span,
                severity="warning",
            )
            for span, seen in self.revealed.items()
        ]
        return [*errors.values(), *revealed]


def analysed(relevant: Relevance, recording: bool) -> Analysis:
    analysis = Analysis(relevant, recording, set())
    analysis.run()
    if analysis.trusted & analysis.changeable:
        analysis = Analysis(relevant, recording, analysis.changeable)
        analysis.run()
    return analysis
