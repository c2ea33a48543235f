"""Where each definition of an archive stands. torch lays its code out by fixed rules, so a line's start is enough."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import Source, Span

_TOP = re.compile(r"(class|def) +([^\s(:]+)(?: *\( *([\w.]*) *\) *:)?")
_METHOD = re.compile(r"def +([^\s(]+)")
_INERT = ("#", "import ", "op_version_set")  # The oldest files open with these.
_STORE = re.compile(r"\.(\w+) *[-+*/]?=(?!=)|setattr\(.*?\"([^\"]*)\"")


class CodeFile(Module):
    """It binds no names at its top: an archive writes every name in full."""

    def __init__(self, source: Source) -> None:
        super().__init__(Source(source.name, ""), archive=True)
        self.source = source

    def line_span(self, number: int) -> Span:
        line = self.source.line(number)
        return Span(self.source, number, len(line) - len(line.lstrip()), number, len(line))


class Lines(NamedTuple):
    first: int
    last: int


class Entry(NamedTuple):
    """A class or a function."""

    name: str  # In full.
    file: CodeFile
    lines: Lines
    base: str | None  # None for a function, and empty for a class that derives from nothing.

    def members(self) -> tuple[list[int], dict[str, Lines]]:
        """The lines of a class that declare something, and those of each of its methods."""
        declarations: list[int] = []
        methods: dict[str, Lines] = {}
        margin, method = 0, None
        for number in range(self.lines.first + 1, self.lines.last + 1):
            line = self.file.source.lines[number - 1]
            text = line.lstrip()
            if not text or text.startswith("#"):
                continue
            margin = margin or len(line) - len(text)
            if method and len(line) - len(text) > margin:
                methods[method] = Lines(methods[method].first, number)
            elif found := _METHOD.match(text):
                method = found[1]
                methods[method] = Lines(number, number)
            else:
                method = None
                declarations.append(number)
        return declarations, methods


class Catalogue:
    """`texts` has the code of each file under its path, such as `__torch__/a/b.py`."""

    def __init__(self, title: str, texts: Mapping[str, str], export_schema: str = "") -> None:
        self.title = title
        self.export_schema = export_schema  # Its version, if the code was written from a program of torch.export.
        self.texts = texts
        self.strays: list[Span] = []  # Top-level lines that define nothing, in the files read so far.
        self._files: dict[str, dict[str, Entry]] = {}

    def find(self, name: str) -> Entry | None:
        path = name.rpartition(".")[0].replace(".", "/") + ".py"
        return self._entries(path).get(name) if path in self.texts else None

    def __iter__(self) -> Iterator[Entry]:
        for path in self.texts:
            yield from self._entries(path).values()

    @cached_property
    def assigned(self) -> frozenset[str]:
        """Every name of an attribute that some code of the archive may assign, checked yet or not."""
        return frozenset(found[1] or found[2] for text in self.texts.values() for found in _STORE.finditer(text))

    def _entries(self, path: str) -> dict[str, Entry]:
        if path not in self._files:
            file = CodeFile(Source(f"{self.title}/code/{path}", self.texts[path]))
            lines, prefix = file.source.lines, path.removesuffix(".py").replace("/", ".")
            starts = [
                number for number, line in enumerate(lines, 1) if line[:1].strip() and not line.startswith(_INERT)
            ]
            entries = {}
            for first, following in zip(starts, [*starts[1:], len(lines) + 1]):
                if found := _TOP.match(lines[first - 1]):
                    name, base = f"{prefix}.{found[2]}", (found[3] or "") if found[1] == "class" else None
                    entries[name] = Entry(name, file, Lines(first, following - 1), base)
                else:
                    self.strays.append(file.line_span(first))
            self._files[path] = entries
        return self._files[path]
