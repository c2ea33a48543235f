"""A text under check, and places in it."""

import re
from functools import cached_property
from typing import NamedTuple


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
