"""Parses with a grammar that defines its own terminals, as `Lark(parser="lalr")` would, but from stored tables."""

import re
from collections.abc import Iterator
from typing import Any

from ndscript.grammar.files import StoredRule
from ndscript.grammar.tables import END, Builder, Parser, Tables, UnexpectedTokenError


class Token(str):
    type = END


class TextParser:
    def __init__(self, name: str, transformer: object) -> None:
        self._tables = Tables(name, lambda rule: _builder(rule, transformer))
        self._ignored = re.compile(f"(?:{'|'.join(self._tables.ignored)})*").match
        terminals = [(kind, re.compile(pattern).match) for kind, pattern in self._tables.terminals]
        # As in lark's contextual lexer, only what the parser can take next is tried.
        self._candidates = {id(row): [pair for pair in terminals if pair[0] in row] for row in self._tables.states}

    def parse(self, text: str) -> Any:
        parser = Parser(self._tables)
        try:
            parser.feed(self._tokens(text, parser))
        except UnexpectedTokenError:
            raise ValueError("the text ends too soon, or has a part that does not fit") from None
        return parser.values[0]

    def _tokens(self, text: str, parser: Parser) -> Iterator[Token]:
        position = 0
        while (position := self._ignored(text, position).end()) < len(text):  # type: ignore[union-attr]
            for kind, match in self._candidates[id(parser.stack[-1])]:
                if found := match(text, position):
                    token = Token(found[0])
                    token.type = kind
                    yield token
                    position = found.end()
                    break
            else:
                raise ValueError(f"did not expect {text[position : position + 20]!r} at column {position + 1}")
        yield Token()


def _builder(rule: StoredRule, transformer: object) -> Builder:
    """As lark's callback for the rule: it drops punctuation, splices `_rules` and fills in absent [parts]."""
    build: Builder = list if rule.origin.startswith("_") else getattr(transformer, rule.alias or rule.origin)
    roles, absent = rule.roles, rule.absent
    if not absent and not roles.strip("+"):
        return build
    if absent:
        places = iter(roles)
        roles = "".join("+" if index in absent else next(places) for index in range(len(roles) + len(absent)))

    def filtered(children: list[Any]) -> Any:
        for index in absent:
            children.insert(index, None)
        kept = []
        for role, child in zip(roles, children):
            if role == "+":
                kept.append(child)
            elif role == "_":
                kept += child
        return build(kept)

    return filtered
