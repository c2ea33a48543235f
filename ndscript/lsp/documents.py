"""One version of an open file, with what has been worked out for it so far."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pygls.uris import to_fs_path

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import Span
from ndscript.lsp.analysis import Analysis, repaired, reuse_syntax
from ndscript.lsp.checking import Checked, Policy, checked
from ndscript.lsp.descriptions import shape_hints
from ndscript.lsp.groups import Group, Texts, groups_of, texts_of
from ndscript.unit import module_of


class _Hint(NamedTuple):
    piece: int  # Which of its group.
    line: int  # Counted from the start of that.
    column: int
    text: str


class Document:
    def __init__(self, uri: str, text: str, version: int, before: Document | None = None) -> None:
        self.uri, self.text, self.version = uri, text, version
        filename = to_fs_path(uri)
        self.name, self.path = filename or uri, Path(filename).resolve() if filename else None
        self.is_stale = True
        self.diagnostics: list[Diagnostic] = []
        self.last_check: Checked | None = before.last_check if before else None
        self._policy: Policy | None = None  # None unless it has been checked.
        self._analysis: Analysis | None = None
        self._hints: dict[Texts, list[_Hint]] = before._hints if before else {}
        self._module: Module | None = None
        self._earlier: Module | None = before._module or before._earlier if before else None

    @property
    def module(self) -> Module:
        if self._module is None:
            self._module = module_of(self.text, self.name)
            self._module.path = self.path  # Its imports are followed even before it is first saved.
            if self._earlier:
                reuse_syntax(self._module, self._earlier, may_move=True)
                self._earlier = None
        return self._module

    def forget(self) -> None:
        self.is_stale, self.diagnostics, self._policy, self._analysis, self._hints = True, [], None, None, {}

    def note_change(self, path: Path | None) -> None:
        """Of another file. Questions reach further than a check, so any answer may depend on it."""
        self._analysis, self._hints = None, {}
        if self.last_check and path in self.last_check.imported:
            self.forget()

    def check(self, policy: Policy, open_modules: Mapping[Path, Module]) -> None:
        self.last_check = check = checked(self.module, policy, open_modules, self.last_check)
        self.diagnostics, self._policy = check.diagnostics, policy
        self._hints = {texts: hints for texts, hints in self._hints.items() if texts in check.skipped}

    @cached_property
    def _repaired(self) -> tuple[Module, list[Group]]:
        return (module := repaired(self.module)), groups_of(module)

    def _groups_on(self, first_line: int, last_line: int) -> list[Group]:
        return [
            group
            for group in self._repaired[1]
            if any(piece.first_line <= last_line and first_line <= piece.last_line for piece in group)
        ]

    def _analysis_of(self, groups: list[Group], open_modules: Mapping[Path, Module]) -> Analysis | None:
        if self._policy and self.last_check and not (self._analysis and set(groups) <= set(self._analysis.groups)):
            self._analysis = Analysis(self._repaired[0], groups, self._policy, open_modules, self.last_check.has_models)
        return self._analysis

    def analysis_at(self, line: int, open_modules: Mapping[Path, Module]) -> Analysis | None:
        return self._analysis_of(self._groups_on(line, line), open_modules) if self._policy else None

    def hints(self, first_line: int, last_line: int, open_modules: Mapping[Path, Module]) -> Iterator[tuple[Span, str]]:
        """At least those on these lines. An editor asks after each edit, so those of a skipped group are kept."""
        groups = self._groups_on(first_line, last_line) if self._policy else []
        new = [group for group in groups if texts_of(group) not in self._hints]
        if new and (analysis := self._analysis_of(new, open_modules)):
            for group in new:
                self._hints[texts_of(group)] = [
                    _Hint(index, span.line - piece.first_line, span.end_column, text)
                    for index, piece in enumerate(group)
                    for span, text in shape_hints(analysis, piece.first_line, piece.last_line)
                ]
        for group in groups:
            for hint in self._hints[texts_of(group)]:
                line = group[hint.piece].first_line + hint.line
                yield Span(self._repaired[0].source, line, hint.column, line, hint.column), hint.text
