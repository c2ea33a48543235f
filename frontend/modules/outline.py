"""Cutting a file into its top-level statements without parsing them.

Only what a script reaches is ever parsed, so the rest of a file costs next to nothing and may be in a newer Python. A
`def` or `class` at the margin always starts a statement, so one syntax error does not hide the definitions after it.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.source import Source
from ndscript.frontend.syntax import ParseError, parse_statements

if TYPE_CHECKING:
    import ast

# Repeated groups are atomic for the reason that the lexer gives.
_TOKENS = re.compile(
    r"""(?P<code>(?>[^"'\#\\\n]++|\\\n?|\n(?!\f*[^\s#]))*+)(?:(?P<margin>\n\f*)|\Z|\#[^\n]*"""
    r'''|"""(?>[^"\\]++|\\.|"(?!""))*+(?:""")?|"(?>[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?>[^'\\]++|\\.|'(?!''))*+(?:''')?|'(?>[^'\\\n]++|\\.)*+'?)""",
    re.DOTALL,
)
_FORMATTED = re.compile(r"(?<!\w)(?:[fFtT][rR]?|[rR][fFtT])\Z")
_PLAIN_FIELDS = re.compile(r"""(?>[^{]++|\{[^{}'"\#]*+\})*+""")
_QUOTE = r"""(?:\"\"\"|'''|["'])"""
_DEFINITION = re.compile(r"(?:async[ \t]+)?(def|class)[ \t]+([^\s(:\[]+)")
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")


class Piece:
    """One top-level statement, with its decorators and the comments after it."""

    def __init__(self, source: Source, position: int, start: int, first_line: int, archive: bool) -> None:
        self.source = source
        self.position = position
        self.start = self.end = start
        self.first_line = self.last_line = first_line
        self.name: str | None = None  # Of the function or class that it defines.
        self.decorated = source.text.startswith("@", start)
        self._archive = archive

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @cached_property
    def parsed(self) -> "list[ast.stmt] | Diagnostic":
        try:
            return parse_statements(self.source, self.first_line, self.last_line, archive=self._archive)
        except ParseError as error:
            return error.diagnostic


def identifier(word: str) -> str:
    return word if word.isascii() else unicodedata.normalize("NFKC", word)


def _is_formatted(text: str, start: int) -> bool:
    return text[start - 1 : start].isalpha() and _FORMATTED.search(text, max(start - 2, 0), start) is not None


def _end_of_formatted(text: str, start: int) -> tuple[int, bool]:
    """How far an f-string or a template string goes, and whether it is closed. Its fields may hold its own quote."""
    in_text = re.compile(rf"\\[^{{}}]|\{{\{{?|\}}|\n|{_QUOTE}")
    in_field = re.compile(rf"[()\[\]{{}}:]|\#[^\n]*|\n(?=def |class )|{_QUOTE}")
    # Each quote and bracket that is open. A field is a `{` straight after a quote or a `:`, its specification.
    position, opened = start, ["("]
    while found := (in_field if opened[-1] in "([{" else in_text).search(text, position):
        word, inner, position = found[0], opened[-1], found.end()
        if inner in "([{":
            if word == "\n":
                break
            if word[0] in "\"'" and not _is_formatted(text, found.start()):
                position = (_TOKENS.match(text, found.start()) or found).end()
            elif word[0] in "\"'([{":
                opened.append(word)
            elif word in ")]}":
                opened.pop()
            elif word == ":" and opened[-2] not in "([{":
                opened[-1] = ":"
        elif word == "{" or (word == "{{" and inner == ":"):
            opened += word
        elif word.startswith("}" if inner == ":" else inner):
            position = found.start() + len(opened.pop())
        elif word == "\n" and inner in ("'", '"'):
            break
        if len(opened) == 1:
            return position, True
    return position, False


def _margins(text: str) -> Iterator[tuple[int, str]]:
    """Where each line that starts at the margin does, with the text since the last but for strings and comments."""
    position = searched = 0
    code: list[str] = []
    while True:
        for token in _TOKENS.finditer(text, position):
            code.append(token[1])
            if token[2]:
                yield token.end(), "".join(code)
                code.clear()
            elif (start := token.end(1)) >= searched and text.startswith(("'", '"'), start):
                if _is_formatted(text, start) and not _PLAIN_FIELDS.fullmatch(text, start, token.end()):
                    searched, is_closed = _end_of_formatted(text, start)
                    if is_closed:
                        position = searched
                        break
        else:
            return


def outline(source: Source, *, archive: bool = False) -> list[Piece]:
    text, pieces = source.text, [Piece(source, 0, 0, 1, archive)]
    line = 1
    counted = depth = 0
    if first := _DEFINITION.match(text):
        pieces[0].name = identifier(first[2])
    for start, code in _margins(text):
        last, definition = pieces[-1], _DEFINITION.match(text, start)
        depth = 0 if definition else max(depth + sum(map(code.count, "([{")) - sum(map(code.count, ")]}")), 0)
        if not definition and (depth or _CLAUSE.match(text, start)):
            continue
        if not (last.decorated and last.name is None):
            line += text.count("\n", counted, start)
            counted, last.end, last.last_line = start, start, line - 1
            pieces.append(Piece(source, len(pieces), start, line, archive))
        if definition:
            pieces[-1].name = identifier(definition[2])
    pieces[-1].end, pieces[-1].last_line = len(text), line + text.count("\n", counted)
    return pieces
