"""Words the error for a token that the grammar does not allow, naming the usual mistakes."""

from collections.abc import Callable

from ndscript.frontend.syntax.tokens import KEYWORDS, Refusal, Token

_HEADERS = ("if", "elif", "else", "while", "for", "def", "class", "try", "except", "finally", "with", "CASE")
_CONTINUATIONS = {"elif": "`if`", "else": "`if`, loop or `try`", "except": "`try`", "finally": "`try`"}
_OPERAND_STARTS = ("NAME", "NUMBER", "STRING", "CONSTANT", "FSTRING_START")
_OPERAND_ENDS = ("NAME", "NUMBER", "STRING", "CONSTANT", "FSTRING_END", ")", "]", "}")
_FOREIGN_OPERATORS = {"&&": "and", "||": "or", "<>": "!=", "===": "==", "!==": "!=", "=>": ">=", "=<": "<="}
_DESCRIPTIONS = {
    "NEWLINE": "the end of the line",
    "DEDENT": "the end of the block",
    "$END": "the end of the text",
    "STRING": "a string",
    "FSTRING_START": "an f-string",
}


def explain(token: Token, line: list[Token], previous_line: list[Token], accepts: Callable[[str], bool]) -> Refusal:
    """`token` is in `line`; `accepts` tells whether a token of some type could have stood in its place."""
    if token.type == "INDENT":
        return Refusal("unexpected indent", token, help="align this line with the one before it")
    if accepts("INDENT"):
        header = _content(previous_line)
        return Refusal(f"expected an indented block after `{header[0].text}` on line {header[0].lineno}", token)
    if accepts("except") and not accepts("NAME"):
        return Refusal("expected `except` or `finally` to end the `try`", token)
    before = _content(line[: line.index(token)])
    if not before and token.type in _CONTINUATIONS:
        return Refusal(f"`{token.text}` follows no {_CONTINUATIONS[token.type]} at this indentation", token)
    if before and (refusal := _within_line(token, before, accepts)):
        return refusal
    found = _DESCRIPTIONS.get(token.type) or f"`{token.text[:40]}`"
    if accepts("NAME") and before:
        is_keyword = token.text in KEYWORDS
        wanted = "an expression" if accepts("NUMBER") else "a name"
        return Refusal(f"expected {wanted}, found {'the keyword ' if is_keyword else ''}{found}", token)
    for wanted in ("else", "import", "(" if before and before[0].type == "def" and len(before) == 2 else "else"):
        if before and accepts(wanted):
            return Refusal(f"expected `{wanted}`, found {found}", token)
    return Refusal(f"did not expect {found} here", token)


def _content(line: list[Token]) -> list[Token]:
    return [token for token in line if token.type not in ("INDENT", "DEDENT")]


def _within_line(token: Token, before: list[Token], accepts: Callable[[str], bool]) -> Refusal | None:
    first, previous = before[0], before[-1]
    touches = (previous.end_lineno, previous.end_col_offset) == (token.lineno, token.col_offset)
    if touches and (written := previous.text + token.text) in _FOREIGN_OPERATORS:
        return Refusal(f"`{written}` is no operator", token, help=f"write `{_FOREIGN_OPERATORS[written]}`")
    if touches and previous.type == "NUMBER" and token.type in ("NAME", "NUMBER"):
        return Refusal(f"invalid number `{(previous.text + token.text)[:40]}`", token)
    if token.type == "!" and accepts("not"):
        return Refusal("`!` is no operator", token, help="write `not`")
    if token.type == "NEWLINE" and first.type in (*_HEADERS, "async") and accepts(":"):
        return Refusal(f"expected `:` at the end of the `{first.text}` line", token, help="add the colon")
    if token.type == "=" and accepts("BINARY"):
        if first.type in ("if", "elif", "while", "assert"):
            return Refusal("`=` assigns, and cannot stand in a condition", token, help="write `==` to compare")
        return Refusal("cannot assign here", token, help="write `==` to compare")
    if token.type == "FIELD_CLOSE" and previous.type == "FIELD_OPEN":
        return Refusal("a field of an f-string is empty", token, help="write `{{}}` for braces")
    if token.type in _OPERAND_STARTS and previous.type in _OPERAND_ENDS:
        if previous is first and first.text == "print":
            return Refusal("`print` needs brackets", token, help="write `print(...)`")
        if accepts(",") and any(accepts(closing) for closing in ")]}"):
            return Refusal("expected `,` or a closing bracket", token, help="is a comma missing before this?")
    if token.type == "for" and accepts(")"):
        return Refusal("a generator expression needs brackets of its own here", token)
    return None
