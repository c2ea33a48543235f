"""Between the protocol's positions and ours.

The protocol ends a line only at CR, LF or both, and counts columns in the units of an encoding that the client chooses.
pygls also ends one at a form feed or U+2028, which would shift every later edit, so the counting is done here.
"""

import re

from lsprotocol import types

from ndscript.frontend.source import Span

_LINE_END = re.compile(r"\r\n?|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
BYTE_ORDER_MARK = "\ufeff"  # An editor may count it as part of the first line. A `Source` does not.


class Positions:
    def __init__(self, encoding: str = "utf-16") -> None:
        self._codec, self._unit = _CODECS[encoding]

    def _units(self, text: str) -> int:
        return len(text.encode(self._codec, "surrogatepass")) // self._unit

    def _characters(self, line: str, units: int) -> int:
        """A position past the end of a line is its end."""
        for index, character in enumerate(line):
            units -= self._units(character)
            if units < 0:
                return index
        return len(line)

    def offset(self, text: str, position: types.Position) -> int:
        start = 0
        for number, end in enumerate(_LINE_END.finditer(text)):
            if number == position.line:
                return start + self._characters(text[start : end.start()], position.character)
            start = end.end()
        is_last = position.line == len(_LINE_END.findall(text))
        return start + self._characters(text[start:], position.character) if is_last else len(text)

    def edited(self, text: str, change: types.TextDocumentContentChangeEvent) -> str:
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return change.text
        return text[: self.offset(text, change.range.start)] + change.text + text[self.offset(text, change.range.end) :]

    def place(self, text: str, position: types.Position) -> tuple[int, int]:
        """The line from 1 and the column from 0, as a `Span` has them."""
        lines = _LINE_END.split(text[: self.offset(text, position)].removeprefix(BYTE_ORDER_MARK))
        return len(lines), len(lines[-1])

    def range(self, span: Span, has_mark: bool = False) -> types.Range:
        def position(line: int, column: int) -> types.Position:
            line = max(line, 1)
            before = BYTE_ORDER_MARK * (has_mark and line == 1) + span.source.line(line)[:column]
            return types.Position(line - 1, self._units(before))

        return types.Range(position(span.line, span.column), position(span.end_line, span.end_column))
