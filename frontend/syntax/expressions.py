"""Builds names, calls, subscripts, displays and comprehensions."""

import ast
from typing import Any

from ndscript.frontend.syntax.building import LOAD, Children, as_target, at, builder, is_bracketed, make
from ndscript.frontend.syntax.tokens import Refusal, Token


@builder
def variable(children: Children) -> ast.Name:
    token = children[0]
    return make(ast.Name, token, token, {"id": token.text, "ctx": LOAD})


@builder
def attribute(children: Children) -> ast.Attribute:
    owner, _, name = children
    return make(ast.Attribute, owner, name, {"value": owner, "attr": name.text, "ctx": LOAD})


@builder
def conditional(children: Children) -> ast.IfExp:
    body, _, test, _, otherwise = children
    return at(ast.IfExp(test, body, otherwise), body, otherwise)


@builder
def walrus(children: Children) -> ast.NamedExpr:
    name, _, value = children
    target = variable(children)
    as_target(target)
    return at(ast.NamedExpr(target, value), name, value)


@builder
def yield_expression(children: Children) -> ast.Yield:
    keyword, value = children
    return at(ast.Yield(value), keyword, value or keyword)


@builder
def yield_from(children: Children) -> ast.YieldFrom:
    keyword, _, value = children
    return at(ast.YieldFrom(value), keyword, value)


# ---- Calls and subscripts


@builder
def call_without_arguments(children: Children) -> ast.Call:
    return make(ast.Call, children[0], children[2], {"func": children[0], "args": [], "keywords": []})


@builder
def call(children: Children) -> ast.Call:
    positional, keywords = split_arguments(children[2])
    return make(ast.Call, children[0], children[-1], {"func": children[0], "args": positional, "keywords": keywords})


@builder
def call_with_generator(children: Children) -> ast.Call:
    return at(ast.Call(children[0], [comprehension(children[1:])], []), children[0], children[-1])


def split_arguments(arguments: Children) -> tuple[list[ast.expr], list[ast.keyword]]:
    positional: list[ast.expr] = []
    keywords: list[ast.keyword] = []
    after_unpacking = False
    for argument in arguments:
        if type(argument) is ast.keyword:
            keywords.append(argument)
            after_unpacking = after_unpacking or argument.arg is None
        elif not keywords or (type(argument) is ast.Starred and not after_unpacking):
            positional.append(argument)
        else:
            message = "a positional argument follows a keyword argument"
            raise Refusal(message, argument, help="name it too, or move it before the keyword arguments")
    return positional, keywords


@builder
def keyword_argument(children: Children) -> ast.keyword:
    name, _, value = children
    return make(ast.keyword, name, value, {"arg": name.text, "value": value})


@builder
def unpacked_keywords(children: Children) -> ast.keyword:
    stars, value = children
    return at(ast.keyword(None, value), stars, value)


@builder
def unpacked_argument(children: Children) -> ast.Starred:
    star, value = children
    return at(ast.Starred(value, LOAD), star, value)


@builder
def subscript(children: Children) -> ast.Subscript:
    owner, _, index, closing = children
    if type(index) is ast.Starred:
        index = at(ast.Tuple([index], LOAD), index, index)
    return make(ast.Subscript, owner, closing, {"value": owner, "slice": index, "ctx": LOAD})


@builder
def slice_index(children: Children) -> ast.Slice:
    present = [child for child in children if child]
    return at(ast.Slice(*children[::2]), present[0], present[-1])


# ---- Displays


def _unpackable(star: Token, value: Any) -> Any:
    """In a display, `*` binds tighter than comparisons do, and what is looser needs brackets."""
    is_negation = isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.Not)
    if (is_negation or isinstance(value, (ast.Compare, ast.BoolOp, ast.IfExp, ast.Lambda))) and not is_bracketed(value):
        raise Refusal(f"this expression needs brackets after `{star.text}`", value)
    return value


@builder
def starred(children: Children) -> ast.Starred:
    _unpackable(*children)
    return unpacked_argument(children)


@builder
def single_tuple(children: Children) -> ast.Tuple:
    element, comma = children
    return at(ast.Tuple([element], LOAD), element, comma)


@builder
def bare_tuple(children: Children) -> ast.Tuple:
    elements, comma = children
    return at(ast.Tuple(elements, LOAD), elements[0], comma or elements[-1])


@builder
def display(children: Children) -> ast.expr:
    opening = children[0]
    elements = children[1] if len(children) > 2 else []
    if opening.type == "{":
        return at(ast.Set(elements), opening, children[-1])
    node = ast.List(elements, LOAD) if opening.type == "[" else ast.Tuple(elements, LOAD)
    return at(node, opening, children[-1])


@builder
def single_display(children: Children) -> ast.expr:
    children[1] = [children[1]]
    return display(children)


@builder
def unpacked_entry(children: Children) -> Children:
    return [None, _unpackable(*children)]


@builder
def dictionary(children: Children) -> ast.Dict:
    entries = children[1] if len(children) > 2 else []
    return at(ast.Dict([key for key, _ in entries], [value for _, value in entries]), children[0], children[-1])


# ---- Comprehensions

_COMPREHENSIONS: dict[str, Any] = {"(": ast.GeneratorExp, "[": ast.ListComp, "{": ast.SetComp}


@builder
def comprehension(children: Children) -> ast.expr:
    opening, element, clauses, closing = children
    node: ast.expr = _COMPREHENSIONS[opening.type](element, clauses)
    return at(node, opening, closing)


@builder
def bare_generator(children: Children) -> ast.GeneratorExp:
    element, clauses = children
    return at(ast.GeneratorExp(element, clauses), element, (clauses[-1].ifs or [clauses[-1].iter])[-1])


@builder
def dictionary_comprehension(children: Children) -> ast.DictComp:
    opening, key, _, value, clauses, closing = children
    return at(ast.DictComp(key, value, clauses), opening, closing)


@builder
def unpacking_comprehension(children: Children) -> ast.DictComp:
    """`{**part for part in parts}` has its operand as the key, and no value."""
    opening, _, operand, clauses, closing = children
    return make(ast.DictComp, opening, closing, {"key": operand, "value": None, "generators": clauses})


@builder
def first_clause(children: Children) -> list[ast.comprehension]:
    is_async, _, target, _, iterable = children
    return [ast.comprehension(as_target(target), iterable, [], 1 if is_async else 0)]


@builder
def add_clause(children: Children) -> Any:
    children[0].extend(first_clause(children[1:]))
    return children[0]


@builder
def add_filter(children: Children) -> Any:
    clauses, _, test = children
    clauses[-1].ifs.append(test)
    return clauses
