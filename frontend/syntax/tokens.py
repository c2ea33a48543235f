"""Tokens, the limits on what is parsed, and the exception by which any stage refuses a text."""

from typing import Protocol

MAX_BRACKET_DEPTH = 100
MAX_BLOCK_DEPTH = 100
MAX_OPERATOR_DEPTH = 100  # operators that wait for one operand: `- - -x`, `a ** b ** c`
MAX_NUMBER_LENGTH = 4300  # Python's own bound on decimal digits, whose conversion takes quadratic time


class Placed(Protocol):
    """A token or a node. Tokens name their position as `ast` does, so that either can bound a new node."""

    @property
    def lineno(self) -> int: ...
    @property
    def col_offset(self) -> int: ...
    @property
    def end_lineno(self) -> int | None: ...
    @property
    def end_col_offset(self) -> int | None: ...


class Token:
    __slots__ = ("col_offset", "end_col_offset", "end_lineno", "lineno", "text", "type")

    def __init__(self, type: str, text: str, line: int, column: int, end_line: int, end_column: int) -> None:
        self.type = type
        self.text = text
        self.lineno = line
        self.col_offset = column
        self.end_lineno = end_line
        self.end_col_offset = end_column


class Refusal(Exception):
    """A fault in the text, at `place`. The entry points turn it into a `ParseError`."""

    def __init__(self, message: str, place: Placed, *, help: str = "", code: str = "syntax-error") -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.help = help
        self.code = code


def too_complex(message: str, place: Placed) -> Refusal:
    return Refusal(message, place, code="too-complex")


KEYWORDS = frozenset(
    "and as assert async await break class continue def del elif else except finally for from global if import in is "
    "lambda nonlocal not or pass raise return try while with yield None True False".split()
)

# The type of each keyword and sign: its own text, unless the grammar treats a whole family alike.
TOKEN_TYPES = {
    **{
        text: text
        for text in (*KEYWORDS, ",", ":", ";", ".", "...", "=", ":=", "->", "*", "**", "/", "@", "|", "~", "!")
    },
    **dict.fromkeys(("None", "True", "False"), "CONSTANT"),
    **dict.fromkeys(("+", "-"), "SIGN"),
    **dict.fromkeys(("//", "%", "<<", ">>", "&", "^", "<", ">", "<=", ">=", "==", "!=", "is", "and", "or"), "BINARY"),
    **dict.fromkeys(("+=", "-=", "*=", "/=", "//=", "%=", "**=", "@=", "<<=", ">>=", "&=", "|=", "^="), "AUGMENTED"),
}
