"""The parts of a message for a terminal: places, prose, and marked lines of source.

Messages, file names and source lines all hold the user's text, so everything passes through `harmless` on its way out.
"""

import unicodedata
from itertools import groupby
from typing import NamedTuple

from ndscript.frontend.source import Span

_LINE_WIDTH = 160  # characters of a source line that are shown
_TEXT_LENGTH = 2000  # characters of a message, a label or a help
_LINES_BETWEEN = 3  # between two marked lines, more than these are left out

_STYLES = {"error": "1;31", "warning": "1;33", "frame": "1;34", "help": "1;36", "message": "1"}


def harmless(text: str, *, keep: str = "") -> str:
    """`text` with whatever a terminal could act on, or would hide, written as Python's escape: `\\x1b`, `\\u202e`.

    Line ends and tabs are escaped too, unless they are in `keep`.
    """
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)


class Painter(NamedTuple):
    colour: bool

    def __call__(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour else text


class Mark(NamedTuple):
    span: Span
    text: str
    underline: str
    style: str


def place(span: Span) -> str:
    return f"{prose(span.source.name)}:{span.line}:{span.column + 1}"


def prose(text: str) -> str:
    shown = harmless(text[: _TEXT_LENGTH + 1])
    return shown if len(shown) <= _TEXT_LENGTH else f"{shown[:_TEXT_LENGTH]}..."


def excerpt(marks: list[Mark], margin: int, paint: Painter) -> list[str]:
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
            add("", " " * offset + paint(mark.style, f"{mark.underline * width} {prose(mark.text)}".rstrip()))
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
