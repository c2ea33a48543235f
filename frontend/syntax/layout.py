"""Decides what takes a whole line to see: indentation, soft keywords, and the brackets of a `with`.

One token of look-ahead cannot tell `match (x):` from `match(x)`, nor `with (a, b):` from `with (a, b) as c:`. The
types of those tokens are settled here, which keeps the grammar free of conflicts.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ndscript.frontend.syntax.lexer import Lexer
from ndscript.frontend.syntax.tokens import KEYWORDS, MAX_BLOCK_DEPTH, Refusal, Token, too_complex

_DECLARATIONS = {("type", "NAME"), ("lazy", "import"), ("lazy", "from")}
_MAY_DECLARE = re.compile(r"type[\s\\]++[^\s=\[]++[\s\\]*+[=\[]|lazy[ \t\\]")  # Most texts are spared the search.


class _Block(NamedTuple):
    indentation: str
    header: str  # the type of the first token of the line that opened it


def laid_out(lexer: Lexer, *, archive: bool) -> Iterator[list[Token]]:
    """The lines with their INDENT and DEDENT tokens."""
    blocks: list[_Block] = []
    header, may_declare = "", _MAY_DECLARE.search(lexer.text)
    for indentation, tokens in lexer.lines():
        first = tokens[0]
        if not blocks:
            blocks.append(_Block(indentation, ""))
        changes = (
            _change_blocks(blocks, _Block(indentation, header), first)
            if indentation != blocks[-1].indentation
            else None
        )
        if archive:
            _allow_keywords_as_names(tokens, blocks[-1].header)
        if first.text in ("match", "case", "with", "async"):
            _settle_soft_keywords(tokens, blocks[-1].header)
        if may_declare:
            _settle_declarations(tokens)
        header = first.type
        yield changes + tokens if changes else tokens
    if len(blocks) > 1:
        yield [marker("DEDENT", tokens[-1]) for _ in blocks[1:]]


def marker(type: str, at: Token) -> Token:
    return Token(type, "", at.lineno, at.col_offset, at.end_lineno, at.end_col_offset)


def _widths(indentation: str) -> tuple[int, int]:
    """With tab stops of 8 and of 1. Python accepts only indentation that means the same under both."""
    counted = indentation.rpartition("\f")[2]
    return len(counted.expandtabs(8)), len(counted)


def _change_blocks(blocks: list[_Block], new: _Block, first: Token) -> list[Token]:
    width, length = _widths(new.indentation)
    outer_width, outer_length = _widths(blocks[-1].indentation)
    changes = []
    if width > outer_width:
        if len(blocks) > MAX_BLOCK_DEPTH:
            raise too_complex(f"blocks are nested more than {MAX_BLOCK_DEPTH} deep", first)
        blocks.append(new)
        changes.append(marker("INDENT", first))
        is_consistent = length > outer_length
    else:
        while width < outer_width and len(blocks) > 1:
            blocks.pop()
            changes.append(marker("DEDENT", first))
            outer_width, outer_length = _widths(blocks[-1].indentation)
        if width != outer_width:
            raise Refusal("the indentation of this line matches no enclosing block", first)
        is_consistent = length == outer_length
    if not is_consistent:
        raise Refusal("tabs and spaces are mixed in the indentation", first, help="indent with spaces only")
    return changes


def _allow_keywords_as_names(tokens: list[Token], header: str) -> None:
    """torch prints a module's attributes under whatever names they have: `lambda : float`, `self.lambda`."""
    if header == "class" and tokens[0].text in KEYWORDS and tokens[1].type == ":":
        tokens[0].type = "NAME"
    for previous, token in pairwise(tokens):
        if previous.type == "." and token.text in KEYWORDS:
            token.type = "NAME"


def _settle_soft_keywords(tokens: list[Token], header: str) -> None:
    first = tokens[0]
    if first.text == "match" and tokens[-2].type == ":" and len(tokens) > 3:
        first.type = "MATCH"
    elif first.text == "case" and header == "MATCH":
        first.type = "CASE"
    elif first.type in ("with", "async"):
        after = 1 if first.type == "with" else 2
        if tokens[after - 1].type == "with" and tokens[after].type == "(" and _encloses_items(tokens, after):
            tokens[after].type = "WITH_OPEN"


def _settle_declarations(tokens: list[Token]) -> None:
    """`type Name = ...` and `lazy import`, at the start of any statement of the line."""
    for before, token, following in zip([";", *(token.type for token in tokens)], tokens, tokens[1:]):
        if before in (";", ":") and (token.text, following.type) in _DECLARATIONS:
            token.type = token.text.upper()


def _encloses_items(tokens: list[Token], opening: int) -> bool:
    """Whether the bracket reaches to the colon, and holds nothing that only an expression could."""
    depth = 0
    for index in range(opening, len(tokens)):
        kind = tokens[index].type
        if kind in ("(", "[", "{", "FSTRING_START"):
            depth += 1
        elif kind in (")", "]", "}", "FSTRING_END"):
            depth -= 1
            if depth == 0:
                return index > opening + 1 and tokens[index + 1].type == ":"
        elif depth == 1 and (kind in ("for", "yield", ":=") or (kind == "*" and tokens[index - 1].type in ("(", ","))):
            return False
    return False
