"""Parses with a grammar that defines its own terminals, as `Lark(parser="lalr")` would, but from stored tables."""

import re
from collections.abc import Iterator
from typing import Any

from lark import Token, Tree
from lark.exceptions import ParseError
from lark.grammar import NonTerminal, Rule, RuleOptions, Terminal
from lark.parse_tree_builder import ParseTreeBuilder

from ndscript.grammar.files import StoredRule
from ndscript.grammar.tables import END, Builder, Parser, Tables, UnexpectedTokenError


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
            raise ParseError("the text ends too soon, or has a part that does not fit") from None
        return parser.values[0]

    def _tokens(self, text: str, parser: Parser) -> Iterator[Token]:
        position = 0
        while (position := self._ignored(text, position).end()) < len(text):  # type: ignore[union-attr]
            for kind, match in self._candidates[id(parser.stack[-1])]:
                if found := match(text, position):
                    yield Token(kind, found[0], position, 1, position + 1)
                    position = found.end()
                    break
            else:
                raise ParseError(f"did not expect {text[position : position + 20]!r} at column {position + 1}")
        yield Token(END, "")


def _builder(stored: StoredRule, transformer: Any) -> Builder:
    """Lark's own callback for the rule: it drops punctuation, splices `_rules` and fills in absent [parts]."""
    symbols = [Terminal("", True) if role == "-" else NonTerminal(role) for role in stored.roles]
    absent = tuple(index in stored.absent for index in range(len(symbols) + len(stored.absent)))
    options = RuleOptions(expand1=stored.unwraps, empty_indices=absent if stored.absent else ())
    rule = Rule(NonTerminal(stored.origin), symbols, alias=stored.alias, options=options)
    builder: Any = ParseTreeBuilder
    callback: Builder = builder([rule], Tree, maybe_placeholders=True).create_callback(transformer)[rule]
    return callback
