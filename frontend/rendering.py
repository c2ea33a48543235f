"""Writes diagnostics for people to read: in `full`, with the lines of source, or `concise`, one to a line.

Messages, file names and source lines all hold the user's text, so everything passes through `harmless` on its way out.
"""

import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.source import Span

__all__ = ["concise", "full", "harmless", "report", "shown_labels"]

_LINE_WIDTH = 160  # characters of a source line that are shown
_TEXT_LENGTH = 2000  # characters of a message, a label or a help
_LINES_BETWEEN = 3  # between two marked lines, more than these are left out
_RELATED_COUNT = 8
_REPORT_LENGTH = 50_000

_STYLES = {"error": "1;31", "warning": "1;33", "frame": "1;34", "help": "1;36", "message": "1"}


def harmless(text: str, *, keep: str = "") -> str:
    """`text` with whatever a terminal could act on, or would hide, written as Python's escape: `\\x1b`, `\\u202e`.

    Line ends and tabs are escaped too, unless they are in `keep`.
    """
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)


def concise(diagnostic: Diagnostic, *, colour: bool = False) -> str:
    return f"{_place(diagnostic.span)}: {_Painter(colour).heading(diagnostic)}"


def full(diagnostic: Diagnostic, *, colour: bool = False) -> str:
    paint = _Painter(colour)
    marks = [_Mark(diagnostic.span, diagnostic.label, "^", diagnostic.severity)]
    marks += [_Mark(label.span, label.text, "-", "frame") for label in shown_labels(diagnostic)]
    margin = " " * len(str(max(mark.span.line for mark in marks)))
    rule = paint("frame", f"{margin} |")

    by_file: dict[str, list[_Mark]] = {}
    for mark in marks:
        by_file.setdefault(mark.span.source.name, []).append(mark)
    lines = [paint.heading(diagnostic)]
    for name, in_file in by_file.items():
        arrow = "-->" if name == diagnostic.file else ":::"
        lines += [f"{margin}{paint('frame', arrow)} {_place(in_file[0].span)}", rule]
        lines += [*_excerpt(in_file, len(margin), paint), rule]
    if diagnostic.help:
        lines.append(f"{paint('help', 'help')}: {_prose(diagnostic.help)}")
    return "\n".join(lines)


def shown_labels(diagnostic: Diagnostic) -> list[Label]:
    """The related places that are in the user's own files."""
    return [label for label in diagnostic.related if not label.span.source.built_in][:_RELATED_COUNT]


def report(diagnostics: Sequence[Diagnostic]) -> str:
    """The diagnostics in full, as many as fit in a message that can still be read and logged."""
    parts: list[str] = []
    length = 0
    for diagnostic in diagnostics:
        part = full(diagnostic)
        length += len(part)
        if parts and length > _REPORT_LENGTH:
            parts.append(f"... and {len(diagnostics) - len(parts)} more")
            break
        parts.append(part)
    return "\n\n".join(parts)


class _Painter(NamedTuple):
    colour: bool

    def __call__(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour else text

    def heading(self, diagnostic: Diagnostic) -> str:
        kind = self(diagnostic.severity, f"{diagnostic.severity}[{diagnostic.code}]")
        return f"{kind}: {self('message', _prose(diagnostic.message))}"


class _Mark(NamedTuple):
    span: Span
    text: str
    underline: str
    style: str


def _place(span: Span) -> str:
    return f"{_prose(span.source.name)}:{span.line}:{span.column + 1}"


def _prose(text: str) -> str:
    shown = harmless(text[: _TEXT_LENGTH + 1])
    return shown if len(shown) <= _TEXT_LENGTH else f"{shown[:_TEXT_LENGTH]}..."


def _excerpt(marks: list[_Mark], margin: int, paint: _Painter) -> list[str]:
    """The marked lines of one file, with the few that lie between them."""
    source = marks[0].span.source
    lines: list[str] = []

    def add(label: object, text: str) -> None:
        lines.append(f"{paint('frame', f'{label:>{margin}} |')} {text}".rstrip())

    previous = None
    ordered = sorted(marks, key=lambda mark: (mark.span.line, mark.span.column))
    for number, on_line in groupby(ordered, lambda mark: mark.span.line):
        between = range((previous or number) + 1, number)
        if len(between) > _LINES_BETWEEN:
            lines.append(paint("frame", "..."))
        else:
            for other in between:
                add(other, _window(source.line(other), 0, 0)[0])
        previous, last_shown = number, None
        for mark in on_line:
            start = mark.span.column
            shown, offset, width = _window(source.line(number), start, start + len(mark.span.text))
            if shown != last_shown:  # Marks far apart on a long line each get their own part of it.
                add(number, shown)
            last_shown = shown
            add("", " " * offset + paint(mark.style, f"{mark.underline * width} {_prose(mark.text)}".rstrip()))
    return lines


def _window(line: str, start: int, end: int) -> tuple[str, int, int]:
    """The part of `line` to show, and the offset and width on screen of `line[start:end]` within it."""
    first = (
        0 if min(end, start + _LINE_WIDTH // 4) <= _LINE_WIDTH or len(line) <= _LINE_WIDTH else start - _LINE_WIDTH // 4
    )
    last = first + _LINE_WIDTH
    before = ("..." if first else "") + _visible(line[first:start])
    marked = _visible(line[start : min(end, last)])
    after = _visible(line[min(end, last) : last]) + ("..." if last < len(line) else "")
    return before + marked + after, _width(before), max(_width(marked), 1)


def _visible(text: str) -> str:
    return harmless(text.replace("\t", "    "))


def _width(text: str) -> int:
    """In cells of a terminal: two for an East Asian character, none for an accent."""
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)
