"""Places in code that has been inlined, or that is no script's."""

from __future__ import annotations

from ndscript.frontend.source import Source, Span
from ndscript.runtime.errors import Frame

HIDDEN = Span(Source("<ndscript>", "", built_in=True), 1, 0, 1, 0)  # Of code that no call stack shows.


class InlinedSpan(Span):
    """A place in `function`, whose body stands where it was called at `caller`."""

    function: str
    caller: Span


def inlined_span(place: Span, function: str, caller: Span) -> Span:
    result = InlinedSpan(*place)
    result.function, result.caller = function, caller
    return result


def frames_at(span: Span, function: str) -> list[Frame]:
    """The calls that a place in `function` stands for, outermost first."""
    frames = []
    while isinstance(span, InlinedSpan):
        frames.append(Frame(Span(*span), span.function))
        span = span.caller
    return [Frame(span, function), *reversed(frames)]


def line_of(span: Span) -> int:
    """The innermost line that is a script's own, or 0 if there is none."""
    places = (frame.span for frame in reversed(frames_at(span, "")))
    return next((place.line for place in places if not place.source.built_in), 0)
