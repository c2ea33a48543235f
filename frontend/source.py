"""A text under check, and places in it."""

import importlib.util
import os
import re
from functools import cached_property
from typing import NamedTuple

from ndscript.typesys.errors import Error

MAX_SOURCE_BYTES = 16 << 20


class Source:
    """The text of one file, with its line ends made uniform so that lines count as Python counts them."""

    def __init__(self, name: str, text: str, *, built_in: bool = False) -> None:
        self.name = name
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self.built_in = built_in  # Part of our own `torch`: users are shown their call of it, never its lines.

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 1 <= number <= len(self.lines) else ""


class Span(NamedTuple):
    """Lines count from 1. Columns count characters from 0, and the end is exclusive."""

    source: Source
    line: int
    column: int
    end_line: int
    end_column: int

    @property
    def text(self) -> str:
        """What the span covers of its first line."""
        end = self.end_column if self.end_line == self.line else None
        return self.source.line(self.line)[self.column : end]


class SourceError(Error):
    """A file cannot be read as Python text. The message is one line, with the file's name and the cause."""


def read_source(path: str | os.PathLike[str]) -> Source:
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            return decode_source(name, file.read(MAX_SOURCE_BYTES + 1))
    except OSError as error:
        raise SourceError(f"cannot read {name}: {error.strerror}") from None


def decode_source(name: str, content: bytes) -> Source:
    """Decodes as Python does: UTF-8, unless the first two lines declare another encoding."""
    if len(content) > MAX_SOURCE_BYTES:
        raise SourceError(f"cannot read {name}: it is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB")
    if b"\0" in content:
        raise SourceError(f"cannot read {name}: it holds NUL bytes, so it is binary or in UTF-16, not UTF-8")
    try:
        text = importlib.util.decode_source(content)
    except (SyntaxError, ValueError, LookupError) as error:
        raise SourceError(f"cannot read {name}: it is not text in UTF-8 or in a declared encoding ({error})") from None
    return Source(name, text)
