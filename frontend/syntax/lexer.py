"""Cuts a text into tokens, one logical line at a time.

One regular expression finds every token; its loop is the hottest of the front end, so the common cases are written
out in it. An f-string becomes several tokens, as in Python 3.12, so that its fields go through the ordinary grammar.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from ndscript.frontend.syntax.escapes import unescape
from ndscript.frontend.syntax.tokens import MAX_BRACKET_DEPTH, TOKEN_TYPES, Refusal, Token, too_complex

# A group under `*+` or `++` must be atomic: before Python 3.11.5, a round that failed keeps what it has read.
_DIGITS = r"[0-9](?>_?[0-9])*+"
# As in Python, any non-ASCII character may be in a name, which is judged afterwards. Negated classes compile faster.
_NAME = r"[^\x00-@\[-^`{-\x7f][^\x00-/:-@\[-^`{-\x7f]*+"
_PREFIX = r"(?:[uU]|[bBfFtT][rR]?|[rR][bBfFtT]?)"
_TOKEN = rf"""(?x)[ \t\f]*+(?:
    ( (?!{_PREFIX}["']){_NAME} | [,;~] | \.\.\. | \.(?![0-9]) | -> | (?:\*\*?|//?|<<?|>>?|[-+%&|^@=!:])=? )
  | ( [(\[{{] )
  | ( [)\]}}] )
  | ( \\?\n )
  | ( 0[xX](?>_?[0-9a-fA-F])++ | 0[oO](?>_?[0-7])++ | 0[bB](?>_?[01])++
    | (?:{_DIGITS}(?:\.(?:{_DIGITS})?)? | \.{_DIGITS}) (?:[eE][-+]?{_DIGITS})? [jJ]? )
  | ( {_PREFIX}? (?:\"\"\"|'''|["']) )
  | ( \#[^\n]*+ )
  | ( . )
)"""
_WORD, _OPEN, _CLOSE, _LINE_END, _NUMBER, _QUOTE, _COMMENT = range(1, 8)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TYPE_COMMENT = r"#[ \t]*type:[ \t]*+(?!ignore(?![^\W_]))(.*)"


class _FString(NamedTuple):
    start: Token
    quote: str
    is_raw: bool


class Lexer:
    """`type_comments` fills, by line, as the lines are read."""

    def __init__(self, text: str, first_line: int) -> None:
        self.type_comments: dict[int, str] = {}
        self.text = text if text.endswith("\n") else text + "\n"
        self._line = first_line
        self._line_start = 0
        self._tokens: list[Token] = []
        self._brackets: list[Token] = []  # those still open, with the starts of f-strings and of their fields
        self._fstrings: list[_FString] = []
        self._field_starts: list[int] = []

    def lines(self) -> Iterator[tuple[str, list[Token]]]:
        """The indentation and the tokens of each line that holds any. The last token is a NEWLINE."""
        text, tokens, brackets, fstrings = self.text, self._tokens, self._brackets, self._fstrings
        scan, type_of, is_ascii = re.compile(_TOKEN).finditer, TOKEN_TYPES.get, text.isascii()
        indentation_at = re.compile(r"[ \t\f]*").match
        self._refuse_unreadable()
        position = logical_start = 0
        while position < len(text):
            line, line_start = self._line, self._line_start
            for match in scan(text, position):
                kind: int = match.lastindex  # type: ignore[assignment]
                word = match[kind]
                position = match.end()
                end = position - line_start
                token = Token(word, word, line, end - len(word), line, end)
                if kind == _WORD:
                    token.type = type_of(word, "NAME")
                    if not (is_ascii or word.isascii()):
                        _normalise(token)
                    tokens.append(token)
                    if fstrings and word in (":", ":=", "!") and brackets[-1].type == "FIELD_OPEN":
                        position = self._end_field_value(token, position - len(word))
                        break
                elif kind == _OPEN:
                    self._open(token)
                elif kind == _CLOSE:
                    if not brackets or _CLOSERS.get(brackets[-1].type) != word:
                        position = self._close_field(token, position)
                        break
                    brackets.pop()
                    tokens.append(token)
                elif kind == _LINE_END:
                    if word == "\n" and not brackets:
                        if tokens:
                            token.type = "NEWLINE"
                            tokens.append(token)
                            yield indentation_at(text, logical_start)[0], tokens  # type: ignore[index]
                            tokens = self._tokens = []
                        logical_start = position
                    elif not tokens and not token.col_offset:
                        logical_start = position
                    line = self._line = line + 1
                    line_start = self._line_start = position
                elif kind == _NUMBER:
                    token.type = "NUMBER"
                    tokens.append(token)
                elif kind == _QUOTE:
                    position = self._string(token, position)
                    break
                elif kind == _COMMENT:
                    if "type:" in word and (comment := re.match(_TYPE_COMMENT, word)):
                        self.type_comments[line] = comment[1]
                elif word == "\\":
                    raise Refusal("a `\\` that continues a line must be its last character", token)
                else:
                    raise _invalid_character(word, line, token.col_offset)
        if brackets:
            raise Refusal(f"`{brackets[-1].text[:1]}` is never closed", brackets[-1])
        if word != "\n":
            raise Refusal("the text ends after a `\\` that continues the line", token)

    def _refuse_unreadable(self) -> None:
        """NUL and lone surrogates are faults even in strings and comments."""
        position = self.text.find("\0")
        try:
            self.text.encode()
        except UnicodeEncodeError as error:
            position = error.start
        if position >= 0:
            self._token("", 0, position)
            raise _invalid_character(self.text[position], self._line, position - self._line_start)

    def _token(self, type: str, start: int, end: int) -> Token:
        """A token that may span lines, past which the count of lines moves."""
        text = self.text[start:end]
        line, column = self._line, start - self._line_start
        if "\n" in text:
            self._line += text.count("\n")
            self._line_start = start + text.rindex("\n") + 1
        return Token(type, text, line, column, self._line, end - self._line_start)

    def _open(self, token: Token) -> None:
        if len(self._brackets) == MAX_BRACKET_DEPTH:
            raise too_complex(f"brackets are nested more than {MAX_BRACKET_DEPTH} deep", token)
        self._brackets.append(token)
        self._tokens.append(token)

    # Each method below reads on from `position`, and returns the position at which ordinary tokens resume.

    def _string(self, opening: Token, position: int) -> int:
        quote = opening.text.lstrip("bBfFrRtTuU")
        prefix = opening.text.lower()
        if "f" in prefix or "t" in prefix:
            opening.type = "FSTRING_START"
            self._open(opening)
            self._fstrings.append(_FString(opening, quote, "r" in prefix))
            return self._fstring_text(position)
        rest = re.compile(rf"(?s)(?>{_plain_text(quote, '')}|\\.)*+{quote}").match(self.text, position)
        if rest is None:
            raise self._unterminated(opening, quote)
        self._tokens.append(self._token("STRING", position - len(opening.text), rest.end()))
        return rest.end()

    def _unterminated(self, opening: Token, quote: str) -> Refusal:
        if self._brackets and self._brackets[-1].type == "FIELD_OPEN":
            return Refusal("this `{` of an f-string is never closed", self._brackets[-1], help="write `{{` for a brace")
        where = "" if len(quote) == 3 else " before the end of the line"
        return Refusal("unterminated string", opening, help=f"close it with `{quote}`{where}")

    def _fstring_text(self, position: int) -> int:
        """Reads literal text, of the f-string itself or of a format specification, up to a field or the end."""
        text, (opening, quote, is_raw) = self.text, self._fstrings[-1]
        while True:
            in_specification = self._brackets[-1] is not opening
            named = "" if is_raw else r"|\\N\{[-\w ]+\}"
            doubled = "" if in_specification else r"|\{\{|\}\}"
            literal = re.compile(rf"(?>{_plain_text(quote, '{}')}{named}|\\[^{{}}]?{doubled})++").match(text, position)
            if literal:
                token = self._token("FSTRING_TEXT", position, literal.end())
                body = token.text.replace("{{", "{").replace("}}", "}")
                token.text = body if is_raw else unescape(body, token)
                self._tokens.append(token)
                position = literal.end()
            if text.startswith("{", position):
                self._open(self._token("FIELD_OPEN", position, position + 1))
                self._field_starts.append(position)
                return position + 1
            if text.startswith("}", position):
                token = self._token("FIELD_CLOSE", position, position + 1)
                if not in_specification:
                    raise Refusal("a single `}` in an f-string", token, help="write `}}` for a brace")
                self._end_field(token)
                position += 1
            elif text.startswith(quote, position) and not in_specification:
                self._tokens.append(self._token("FSTRING_END", position, position + len(quote)))
                self._brackets.pop()
                self._fstrings.pop()
                return position + len(quote)
            else:
                raise self._unterminated(opening, quote)

    def _end_field_value(self, token: Token, position: int) -> int:
        """At the `!` or `:` that follows the expression of a field."""
        self._keep_echo(self._tokens[-2], position)
        if token.text == "!":
            return position + 1
        token.type = token.text = ":"
        return self._fstring_text(position + 1)

    def _close_field(self, token: Token, position: int) -> int:
        """At a closing bracket that matches no ordinary one."""
        if not self._brackets:
            raise Refusal(f"`{token.text}` closes no bracket", token)
        opening = self._brackets[-1]
        if opening.type != "FIELD_OPEN" or token.text != "}":
            raise Refusal(f"`{token.text}` does not match the `{opening.text[0]}` on line {opening.lineno}", token)
        self._keep_echo(self._tokens[-1], position - 1)
        token.type = "FIELD_CLOSE"
        self._end_field(token)
        return self._fstring_text(position)

    def _end_field(self, closing: Token) -> None:
        self._tokens.append(closing)
        self._brackets.pop()
        self._field_starts.pop()

    def _keep_echo(self, previous: Token, position: int) -> None:
        """`{x = }` prints its own text, spaces included: the opening token carries it to the parser.

        A template string keeps the text of every field.
        """
        is_template = "t" in self._fstrings[-1].start.text.lower()
        if previous.type == "=" or (is_template and self._brackets[-1].text == "{"):
            self._brackets[-1].text = self.text[self._field_starts[-1] : position]


def _plain_text(quote: str, special: str) -> str:
    """A pattern for text inside `quote` that holds no backslash and nothing of `special`."""
    mark = quote[0]
    if len(quote) == 1:
        return rf"[^\\\n{mark}{special}]++"
    return rf"[^\\{mark}{special}]++|{mark}(?!{mark}{mark})"


def _normalise(name: Token) -> None:
    if not name.text.isidentifier():
        valid = (f"{'_' if index else ''}{character}".isidentifier() for index, character in enumerate(name.text))
        index = list(valid).index(False)
        raise _invalid_character(name.text[index], name.lineno, name.col_offset + index)
    name.text = unicodedata.normalize("NFKC", name.text)


def _invalid_character(character: str, line: int, column: int) -> Refusal:
    shown = f"`{character}` " if character.isprintable() else ""
    described = f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
    return Refusal(f"invalid character {shown}({described})", Token("", character, line, column, line, column + 1))
