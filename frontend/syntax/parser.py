"""Feeds the tokens of a text to the parser that lark has made of the grammar."""

import ast
from functools import cache

# These modules register their builders.
from ndscript.frontend.syntax import definitions, expressions, literals, operators, patterns, statements  # noqa: F401
from ndscript.frontend.syntax.building import BUILDERS, NOTES, Children, Notes, at
from ndscript.frontend.syntax.layout import laid_out, marker
from ndscript.frontend.syntax.lexer import Lexer
from ndscript.frontend.syntax.tokens import Token
from ndscript.grammar.files import StoredRule
from ndscript.grammar.tables import END, Builder, Parser, Tables, UnexpectedTokenError, advance

_END = Token(END, "", 0, 0, 0, 0)


@cache
def _tables() -> Tables:
    return Tables("script", _builder_of)


def _builder_of(rule: StoredRule) -> Builder | None:
    if not rule.alias and len(rule.roles) == 1 and not rule.absent:
        return None
    builder, absent = BUILDERS[rule.alias or "head"], rule.absent

    def with_placeholders(children: Children) -> object:
        for index in absent:
            children.insert(index, None)
        return builder(children)

    return with_placeholders if absent else builder


def parse(text: str, first_line: int, *, archive: bool = False) -> list[ast.stmt]:
    """Raises `Refusal`."""
    lexer = Lexer(text, first_line)
    notes = Notes(lexer.type_comments)
    parser = Parser(_tables())
    outer_notes = NOTES.set(notes)
    try:
        for line in laid_out(lexer, archive=archive):
            parser.feed(line)
        parser.feed([_END])
    except UnexpectedTokenError:
        raise _unexpected(text, first_line, archive) from None
    finally:
        NOTES.reset(outer_notes)
    for node, place in notes.bracketed.items():
        at(node, place, place)
    result: list[ast.stmt] = parser.values[0]
    return result


def _unexpected(text: str, first_line: int, archive: bool) -> Exception:
    """Parses again without building nodes, to learn what could have stood where the parser stopped.

    The failed parser cannot say: LALR may reduce, and so rule things out, before it notices that a token is wrong.
    """
    from ndscript.frontend.syntax.mistakes import explain

    stack = Parser(_tables()).stack
    previous_line: list[Token] = []

    def accepts(kind: str) -> bool:
        return advance(stack.copy(), kind)

    for line in laid_out(Lexer(text, first_line), archive=archive):
        for token in line:
            if not advance(stack, token.type):
                return explain(token, line, previous_line, accepts)
        previous_line = line
    end = marker(END, previous_line[-1])
    return explain(end, [end], previous_line, accepts)
