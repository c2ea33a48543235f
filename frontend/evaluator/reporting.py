"""The diagnostic for an evaluation that has failed."""

from __future__ import annotations

from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.evaluator.machine import Machine, Place, RaisedError, Undecided, span_of
from ndscript.frontend.evaluator.operations import type_name
from ndscript.frontend.evaluator.text import text_of
from ndscript.frontend.evaluator.values import Unknown
from ndscript.frontend.source import Span

_MESSAGE_LENGTH = 300


def describe(machine: Machine, raised: RaisedError) -> str:
    try:
        text = " ".join(text_of(machine, raised.value)[:_MESSAGE_LENGTH].split())
    except (Undecided, Exception):
        text = ""
    return f"{type_name(raised.value)}: {text}" if text else type_name(raised.value)


def _first_line(span: Span) -> Span:
    """A statement may hold many others, which are not at fault."""
    if span.end_line == span.line:
        return span
    return span._replace(end_line=span.line, end_column=len(span.source.line(span.line)))


def diagnose(machine: Machine, code: str, message: str, trace: list[Place], cause: Unknown | None = None) -> Diagnostic:
    spans = list(dict.fromkeys(_first_line(span_of(*place)) for place in trace))
    visible = [span for span in spans if not span.source.built_in] or spans
    in_main = [span for span in visible if machine.main and span.source is machine.main.source]
    chosen = (in_main or visible)[-1]
    split = visible.index(chosen)
    labels = [Label(cause.span, "this is not known")] if cause and cause.span and cause.span != chosen else []
    labels += [Label(span, "it fails here") for span in visible[split + 1 :][-1:]]
    labels += [Label(span, "reached from here") for span in visible[:split][::-1][:3]]
    return Diagnostic(code, message, chosen, related=labels)
