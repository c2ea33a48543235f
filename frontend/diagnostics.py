"""What the checker reports. `docs/diagnostics.md` lists the codes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ndscript.frontend.source import Span
from ndscript.typesys.errors import Error

Severity = Literal["error", "warning"]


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
        from ndscript.frontend.rendering import report

        return report(self.diagnostics)
