"""Builds `match` statements and their patterns."""

import ast
from typing import Any

from ndscript.frontend.syntax.building import Children, at, builder, end_of
from ndscript.frontend.syntax.expressions import attribute, variable
from ndscript.frontend.syntax.literals import number
from ndscript.frontend.syntax.operators import operation
from ndscript.frontend.syntax.tokens import Refusal, Token


@builder
def match_statement(children: Children) -> ast.Match:
    keyword, subject, _, _, _, cases, _ = children
    return at(ast.Match(subject, cases), keyword, end_of(cases[-1].body))


@builder
def case_clause(children: Children) -> ast.match_case:
    _, pattern, _, guard, _, body = children
    return ast.match_case(pattern, guard, body)


@builder
def or_pattern(children: Children) -> Any:
    choices = children[0]
    return choices[0] if len(choices) == 1 else at(ast.MatchOr(choices), choices[0], choices[-1])


@builder
def as_pattern(children: Children) -> ast.MatchAs:
    choices, _, name = children
    return at(ast.MatchAs(or_pattern(children), _bound_name(name)), choices[0], name)


def _bound_name(name: Token) -> str:
    if name.text == "_":
        raise Refusal("a pattern cannot bind `_`", name)
    return name.text


def _captured_name(name: Token) -> str | None:
    return None if name.text == "_" else name.text


def _dotted_value(names: list[Token]) -> ast.expr:
    value: ast.expr = variable(names)
    for name in names[1:]:
        value = attribute([value, None, name])
    return value


@builder
def name_pattern(children: Children) -> ast.pattern:
    names = children[0]
    node = ast.MatchValue(_dotted_value(names)) if len(names) > 1 else ast.MatchAs(None, _captured_name(names[0]))
    return at(node, names[0], names[-1])


@builder
def literal_pattern(children: Children) -> ast.pattern:
    literal = children[0]
    if isinstance(literal, ast.Constant) and (literal.value is None or isinstance(literal.value, bool)):
        return at(ast.MatchSingleton(literal.value), literal, literal)
    return at(ast.MatchValue(literal), literal, literal)


@builder
def signed_number(children: Children) -> ast.expr:
    sign, digits = children
    return operation([[sign], number([digits])]) if sign else number([digits])


@builder
def complex_literal(children: Children) -> ast.expr:
    real, sign, digits = children
    imaginary = number([digits])
    unsigned: Any = real.operand if isinstance(real, ast.UnaryOp) else real
    if isinstance(unsigned.value, complex) or not isinstance(imaginary.value, complex):
        raise Refusal("a sum in a pattern must be a complex number, such as `1 + 2j`", sign)
    return operation([[real, sign], imaginary])


@builder
def star_pattern(children: Children) -> ast.MatchStar:
    star, name = children
    return at(ast.MatchStar(_captured_name(name)), star, name)


@builder
def open_sequence(children: Children) -> ast.MatchSequence:
    items, comma = children
    return at(ast.MatchSequence(items), items[0], comma or items[-1])


@builder
def open_sequence_of_one(children: Children) -> ast.MatchSequence:
    return open_sequence([children[:1], children[1]])


@builder
def sequence_pattern(children: Children) -> ast.MatchSequence:
    opening, sequence, closing = children
    return at(sequence or ast.MatchSequence([]), opening, closing)


@builder
def sequence_pattern_of_one(children: Children) -> ast.MatchSequence:
    opening, item, closing = children
    return at(ast.MatchSequence([item]), opening, closing)


@builder
def mapping_pattern(children: Children) -> ast.MatchMapping:
    node = ast.MatchMapping([], [], None)
    for key, pattern in children[1] if len(children) > 2 else []:
        if node.rest:
            raise Refusal("nothing can follow `**` in a mapping pattern", pattern)
        if type(key) is Token:
            node.rest = _bound_name(pattern)
            continue
        if type(key) is list and len(key) == 1:
            raise Refusal("the key of a mapping pattern is a literal or a dotted name", key[0])
        node.keys.append(_dotted_value(key) if type(key) is list else key)
        node.patterns.append(pattern)
    return at(node, children[0], children[-1])


@builder
def class_pattern(children: Children) -> ast.MatchClass:
    names = children[0]
    node = ast.MatchClass(_dotted_value(names), [], [], [])
    for item in children[2] if len(children) > 3 else []:
        if type(item) is list:
            node.kwd_attrs.append(item[0].text)
            node.kwd_patterns.append(item[1])
        elif node.kwd_attrs:
            raise Refusal("a positional pattern follows a keyword pattern", item)
        else:
            node.patterns.append(item)
    return at(node, names[0], children[-1])
