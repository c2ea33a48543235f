"""Backslash escapes in string and bytes literals. The `unicode_escape` codec would warn, and garble non-ASCII text."""

import re
import sys
import unicodedata

from ndscript.frontend.syntax.tokens import Placed, Refusal

_SINGLE = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v")) | {"\n": ""}
_BYTES_ESCAPE = r"(?s)\\([0-7]{1,3}|x[0-9a-fA-F]{2}|.)"
_TEXT_ESCAPE = r"(?s)\\([0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[-\w ]+\}|.)"
_NEEDS = {"x": "2 hexadecimal digits", "u": "4 hexadecimal digits", "U": "8 hexadecimal digits", "N": "a {NAME}"}


def unescape(body: str, place: Placed, *, is_bytes: bool = False) -> str:
    """What `body` stands for. Each character of the result is one byte if `is_bytes`."""

    def replace(match: re.Match[str]) -> str:
        escape = match[1]
        kind = escape[0]
        if kind in _SINGLE:
            return _SINGLE[kind]
        if kind in "01234567":
            return chr(int(escape, 8) & 0xFF if is_bytes else int(escape, 8))
        if kind not in ("x" if is_bytes else _NEEDS):
            return match[0]
        if escape == kind:
            raise Refusal(f"the escape `\\{kind}` needs {_NEEDS[kind]}", place, help="write `\\\\` for a backslash")
        character = _named(escape[2:-1]) if kind == "N" else _numbered(int(escape[1:], 16))
        if len(character) != 1:
            raise Refusal(f"`{match[0][:80]}` is no Unicode character", place)
        return character

    return re.sub(_BYTES_ESCAPE if is_bytes else _TEXT_ESCAPE, replace, body) if "\\" in body else body


def _numbered(number: int) -> str:
    return chr(number) if number <= sys.maxunicode else ""


def _named(name: str) -> str:
    try:
        return unicodedata.lookup(name)
    except KeyError:
        return ""
