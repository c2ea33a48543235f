"""Builds constants and f-strings."""

import ast
from itertools import groupby
from typing import Any, NamedTuple

from ndscript.frontend.syntax import newer_nodes
from ndscript.frontend.syntax.building import Children, at, builder, extent, make
from ndscript.frontend.syntax.escapes import unescape
from ndscript.frontend.syntax.tokens import MAX_NUMBER_LENGTH, Placed, Refusal, Token, too_complex

_CONSTANTS = {"None": None, "True": True, "False": False, "...": ...}


@builder
def constant(children: Children) -> ast.Constant:
    token = children[0]
    return make(ast.Constant, token, token, {"value": _CONSTANTS[token.text]})


@builder
def number(children: Children) -> ast.Constant:
    token = children[0]
    text = token.text.lower()
    value: int | float | complex
    if len(text) > MAX_NUMBER_LENGTH:
        raise too_complex(f"a number has more than {MAX_NUMBER_LENGTH} digits", token)
    if text[-1] == "j":
        value = complex(0, float(text[:-1]))
    elif "." in text or ("e" in text and "x" not in text):
        value = float(text)
    else:
        try:
            value = int(text, 0)
        except ValueError:
            if text[0] != "0":  # the host has lowered Python's bound on digits
                raise too_complex("a number has too many digits", token) from None
            raise Refusal("an integer cannot start with 0", token, help="write `0o` before an octal number") from None
    return make(ast.Constant, token, token, {"value": value})


class _Field(NamedTuple):
    echo: str  # the text that `{x=}` prints before the value
    text: str  # of the expression, in a template string
    value: ast.expr
    conversion: int
    specification: "list[Token | _Field] | None"


class _FString(NamedTuple):
    place: Token
    pieces: list[Token | _Field]
    is_template: bool


@builder
def fstring(children: Children) -> _FString:
    opening, pieces, closing = children
    return _FString(extent(opening, closing), pieces, "t" in opening.text.lower())


@builder
def field(children: Children) -> _Field:
    opening, value, equals, mark, letter, _, specification, _ = children
    if isinstance(value, ast.Starred):
        raise Refusal("a starred expression cannot stand alone in an f-string", value)
    conversion = ord("r") if equals and specification is None else -1
    if letter:
        if letter.text not in ("s", "r", "a") or letter.col_offset != mark.end_col_offset:
            raise Refusal("the conversion of an f-string is `!s`, `!r` or `!a`", extent(mark, letter))
        conversion = ord(letter.text)
    text = opening.text[1:]
    echo, text = (text, text.rpartition("=")[0]) if equals else ("", text)
    return _Field(echo, text, value, conversion, specification)


@builder
def string(children: Children) -> ast.expr:
    """Joins adjacent literals."""
    literals = children[0]
    if len(literals) == 1 and type(only := literals[0]) is Token and only.text[0] != "u":
        return make(ast.Constant, only, only, {"value": _value(only)})
    places = [literal if type(literal) is Token else literal.place for literal in literals]
    place = extent(places[0], places[-1])
    kind = "u" if places[0].text.startswith("u") else None
    pieces: list[Any] = []
    for literal in literals:
        pieces.extend([_value(literal)] if type(literal) is Token else literal.pieces)
    if templates := [literal for literal in literals if type(literal) is _FString and literal.is_template]:
        if len(templates) < len(literals):
            raise Refusal("cannot join template strings and other strings", place)
        return _template(pieces, place)
    is_plain = all(type(literal) is Token for literal in literals)
    if any(type(piece) is bytes for piece in pieces):
        if not (is_plain and all(type(piece) is bytes for piece in pieces)):
            raise Refusal("cannot join bytes and strings", place)
        return at(ast.Constant(b"".join(pieces)), place, place)
    return at(ast.Constant("".join(pieces), kind), place, place) if is_plain else _joined(pieces, place, kind)


def _value(token: Token) -> str | bytes:
    quoted = token.text.lstrip("bBrRuU")
    prefix = token.text[: -len(quoted)].lower()
    body = quoted[3:-3] if quoted.startswith(('"""', "'''")) else quoted[1:-1]
    is_bytes = "b" in prefix
    if is_bytes and not body.isascii():
        raise Refusal("a bytes literal can hold only ASCII characters", token)
    if "r" not in prefix:
        body = unescape(body, token, is_bytes=is_bytes)
    return body.encode("latin-1") if is_bytes else body


def _template(pieces: list[Any], place: Placed) -> ast.expr:
    texts = (piece.text for piece in pieces if type(piece) is _Field)
    values = [
        at(newer_nodes.Interpolation(part.value, next(texts), part.conversion, part.format_spec), place, place)
        if isinstance(part, ast.FormattedValue)
        else part
        for part in _joined(pieces, place).values
    ]
    template: ast.expr = newer_nodes.TemplateStr(values)
    return at(template, place, place)


def _joined(pieces: list[Any], place: Placed, kind: str | None = None) -> ast.JoinedStr:
    """As in Python 3.11, every piece has the position of the whole literal; the expressions have their own."""
    flat: list[Any] = []
    for piece in pieces:
        if type(piece) is _Field:
            specification = None if piece.specification is None else _joined(piece.specification, place)
            flat += [piece.echo, ast.FormattedValue(piece.value, piece.conversion, specification)]
        else:
            flat.append(piece.text if type(piece) is Token else piece)
    values: list[ast.expr] = []
    for is_text, run in groupby(flat, lambda piece: type(piece) is str):
        if not is_text:
            values.extend(run)
        elif text := "".join(run):
            values.append(ast.Constant(text, kind))
    return at(ast.JoinedStr([at(value, place, place) for value in values]), place, place)
