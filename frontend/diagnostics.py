"""What the checker reports, and its text: in `full`, with the lines of source, or `concise`, one to a line.

`docs/diagnostics.md` lists the codes.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from ndscript.frontend.rendering import Mark, Painter, excerpt, place, prose
from ndscript.frontend.source import Span
from ndscript.typesys.errors import Error

Severity = Literal["error", "warning"]
_RELATED_COUNT = 8
_REPORT_LENGTH = 50_000


class Label(NamedTuple):
    """A second place that explains a diagnostic: where the expectation came from."""

    span: Span
    text: str


class Edit(NamedTuple):
    """A mend that a tool can apply: `text` takes the place of `span`."""

    span: Span
    text: str


class Diagnostic:
    """One finding: a stable `code`, a `message` in the user's names, and its place, counted from 1."""

    __slots__ = ("code", "edit", "help", "label", "message", "related", "severity", "span")

    def __init__(
        self,
        code: str,
        message: str,
        span: Span,
        *,
        severity: Severity = "error",
        label: str = "",
        related: Iterable[Label] = (),
        help: str = "",
        edit: Edit | None = None,
    ) -> None:
        self.code = code
        self.message = message
        self.span = span
        self.severity = severity
        self.label = label
        self.related = tuple(related)
        self.help = help
        self.edit = edit

    @property
    def file(self) -> str:
        return self.span.source.name

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def column(self) -> int:
        return self.span.column + 1

    def __repr__(self) -> str:
        return f"<{self.severity}[{self.code}] {self.file}:{self.line}:{self.column}: {self.message}>"


class CheckError(Error):
    """A script does not check. `diagnostics` lists why."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return report(self.diagnostics)


def concise(diagnostic: Diagnostic, *, colour: bool = False) -> str:
    return f"{place(diagnostic.span)}: {_heading(diagnostic, Painter(colour))}"


def full(diagnostic: Diagnostic, *, colour: bool = False) -> str:
    paint = Painter(colour)
    marks = [Mark(diagnostic.span, diagnostic.label, "^", diagnostic.severity)]
    marks += [Mark(label.span, label.text, "-", "frame") for label in shown_labels(diagnostic)]
    margin = " " * len(str(max(mark.span.line for mark in marks)))
    rule = paint("frame", f"{margin} |")

    by_file: dict[str, list[Mark]] = {}
    for mark in marks:
        by_file.setdefault(mark.span.source.name, []).append(mark)
    lines = [_heading(diagnostic, paint)]
    for name, in_file in by_file.items():
        arrow = "-->" if name == diagnostic.file else ":::"
        lines += [f"{margin}{paint('frame', arrow)} {_place_beside(diagnostic, in_file[0].span)}", rule]
        lines += [*excerpt(in_file, len(margin), paint), rule]
    if diagnostic.help:
        lines.append(f"{paint('help', 'help')}: {prose(diagnostic.help)}")
    return "\n".join(lines)


def _place_beside(diagnostic: Diagnostic, span: Span) -> str:
    """An imported file has its whole path, which is shortened if the main place is relative."""
    if not os.path.isabs(diagnostic.file):
        with suppress(OSError):
            return place(span).removeprefix(prose(os.path.join(os.getcwd(), "")))
    return place(span)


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


def _heading(diagnostic: Diagnostic, paint: Painter) -> str:
    kind = paint(diagnostic.severity, f"{diagnostic.severity}[{diagnostic.code}]")
    return f"{kind}: {paint('message', prose(diagnostic.message))}"
