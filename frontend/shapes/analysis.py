"""The pass over a whole program: every function is checked once, and calls are followed within a budget."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import ndscript.frontend.shapes.loops  # noqa: F401 (it registers the rules for statements, and through them all others)
from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.shapes import members, messages
from ndscript.frontend.shapes.bookkeeping import BaseAnalysis, Failure, Outcome
from ndscript.frontend.shapes.frame import Frame
from ndscript.frontend.shapes.relevance import Relevance
from ndscript.frontend.shapes.statements import assign
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.shapes.annotated import Bindings
from ndscript.typesys.shapes.facts import Fact
from ndscript.typesys.symbolic import UNKNOWN, symbol

_LEAST_BUDGET = 1_000  # Each function starts with this much, whatever those before it have used up.
_DEEPEST_CALL = 16


class Analysis(BaseAnalysis):
    def run(self) -> None:
        while self._waiting:
            function = self._waiting.pop()
            if function not in self.failures:
                self.failures[function] = self._check(function)

    def _check(self, function: ir.Function) -> list[Failure]:
        self._calls, self.budget = [function], max(self.budget, _LEAST_BUDGET)
        frame = Frame(self, function, Bindings(), followed=False)
        for parameter in function.parameters:
            frame.bindings.adopt((parameter.annotation or parameter).type)
        objects = members.given_objects(frame) if self.classes.members else {}
        for parameter in function.parameters:
            written = parameter.annotation or parameter
            fact = frame.bindings.informed(written.type, objects.get(parameter, UNKNOWN))
            if parameter.type is types.INT:
                fact = symbol(parameter.variable.name, rigid=False)
            assign(frame, parameter.variable, fact, parameter.type, written.span, parameter.span)
        try:
            frame.path(frame.state, frame.run, function.body)
        except RecursionError:  # The checker bounds nesting, but not together with that of calls.
            self.cut_short("it is nested too deeply, together with what it calls")
        return frame.findings()

    def follow(self, function: ir.Function, facts: Sequence[Fact], bindings: Bindings) -> Outcome:
        key = (function, *facts, *map(type, facts))  # 1, 1.0 and True are equal.
        if key in self._outcomes:
            return self._outcomes[key]
        if function.generator or function in self._calls or _has_no_code(function):
            return Outcome()
        if not function.span.source.built_in and (self.budget < 0 or len(self._calls) > _DEEPEST_CALL):
            self.cut_short(
                "it leads to too many calls" if self.budget < 0 else f"its calls go over {_DEEPEST_CALL} deep"
            )
            return Outcome()
        frame, cuts = Frame(self, function, bindings, followed=True), self._cuts
        for parameter, fact in zip(function.parameters, facts):
            assign(frame, parameter.variable, fact, parameter.type, parameter.span, None)
        self._calls.append(function)
        is_unfinished = frame.path(frame.state, frame.run, function.body) is not None
        self._calls.pop()
        if is_unfinished:  # The checker gave up on it.
            return Outcome()
        # An operator's complaint says more than that of a `raise` on another path.
        failure = None if frame.exit else min(frame.failures.values(), key=lambda found: found.raised, default=None)
        outcome = Outcome(frame.result, frame.exit, failure, frame.changed_lists, frame.changed_shapes)
        return self._outcomes.setdefault(key, outcome) if cuts == self._cuts else outcome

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
        unfinished = [
            Diagnostic(
                "too-complex",
                f"shapes are checked only in part in `{function.name}`: {reason}",
                function.span,
                severity="warning",
                help="split it up, and annotate the parameters and the results of the parts",
            )
            for function, reason in self._unfinished.items()
        ]
        return [*errors.values(), *revealed, *unfinished]


def _has_no_code(function: ir.Function) -> bool:
    """Such as one marked `@torch.jit.ignore`. A call fails here, but the author has written on as if it returned."""
    return all(isinstance(statement, ir.Raise) and statement.span == function.span for statement in function.body)


def analysed(relevant: Relevance, recording: bool, ignored: Collection[str] = ()) -> Analysis:
    analysis = Analysis(relevant, recording, ignored, set())
    analysis.run()
    if analysis.trusted & analysis.changeable:
        analysis = Analysis(relevant, recording, ignored, analysis.changeable)
        analysis.run()
    return analysis
