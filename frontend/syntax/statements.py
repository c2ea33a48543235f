"""Builds blocks and every statement but definitions and `match`."""

import ast
from typing import Any

from ndscript.frontend.syntax.building import (
    DELETE,
    NOTES,
    Children,
    as_target,
    at,
    builder,
    describe,
    end_of,
    is_bracketed,
    make,
)
from ndscript.frontend.syntax.newer_nodes import with_field
from ndscript.frontend.syntax.operators import INFIX
from ndscript.frontend.syntax.tokens import Refusal, Token

# ---- Lines and blocks


@builder
def add_simple(children: Children) -> Any:
    statements, statement, newline = children
    if type(statement) is ast.Assign:
        statement.type_comment = NOTES.get().type_comments.get(newline.lineno)
    statements.append(statement)
    return statements


@builder
def add_several(children: Children) -> Any:
    statements, line, newline = children
    statements.extend(line[:-1])
    return add_simple([statements, line[-1], newline])


@builder
def several(children: Children) -> Any:
    terminated, last = children
    if last:
        return [*terminated[::2], last]
    NOTES.get().semicolons[terminated[-2]] = terminated[-1]
    return terminated[::2]


@builder
def indented_block(children: Children) -> Any:
    return children[2]


@builder
def simple_block(children: Children) -> Any:
    return add_simple([[], *children])


@builder
def several_block(children: Children) -> Any:
    return add_several([[], *children])


# ---- Simple statements


@builder
def expression_statement(children: Children) -> ast.Expr:
    value = children[0]
    return at(ast.Expr(value), value, value)


@builder
def assignment(children: Children) -> ast.Assign:
    targets, value = children
    for target in targets:
        as_target(target)
    return make(ast.Assign, targets[0], value, {"targets": targets, "value": value})


def _single_target(target: ast.expr, action: str) -> Any:
    if not isinstance(target, (ast.Name, ast.Attribute, ast.Subscript)):
        raise Refusal(f"cannot {action} {describe(target)}", target)
    return as_target(target)


@builder
def annotated_assignment(children: Children) -> ast.AnnAssign:
    target, _, annotation, _, value = children
    simple = int(type(target) is ast.Name and not is_bracketed(target))
    return at(ast.AnnAssign(_single_target(target, "annotate"), annotation, value, simple), target, value or annotation)


@builder
def augmented_assignment(children: Children) -> ast.AugAssign:
    target, sign, value = children
    _, operator = INFIX[sign.text[:-1]]
    return at(ast.AugAssign(_single_target(target, f"apply `{sign.text}` to"), operator, value), target, value)


@builder
def return_statement(children: Children) -> ast.Return:
    keyword, value = children
    return at(ast.Return(value), keyword, value or keyword)


_KEYWORD_STATEMENTS: dict[str, type[ast.stmt]] = {"pass": ast.Pass, "break": ast.Break, "continue": ast.Continue}


@builder
def keyword_statement(children: Children) -> ast.stmt:
    keyword = children[0]
    return at(_KEYWORD_STATEMENTS[keyword.type](), keyword, keyword)


@builder
def raise_statement(children: Children) -> ast.Raise:
    return at(ast.Raise(*children[1::2]), children[0], children[-1] or children[0])


@builder
def assert_statement(children: Children) -> ast.Assert:
    keyword, test, _, message = children
    return at(ast.Assert(test, message), keyword, message or test)


@builder
def delete_statement(children: Children) -> ast.Delete:
    keyword, targets, comma = children
    return at(ast.Delete([as_target(target, DELETE) for target in targets]), keyword, comma or targets[-1])


@builder
def scope_statement(children: Children) -> ast.stmt:
    keyword, tokens = children
    names = [token.text for token in tokens]
    return at(ast.Global(names) if keyword.type == "global" else ast.Nonlocal(names), keyword, tokens[-1])


@builder
def module_alias(children: Children) -> ast.alias:
    parts, _, alias = children
    return at(ast.alias(".".join(part.text for part in parts), alias and alias.text), parts[0], alias or parts[-1])


@builder
def name_alias(children: Children) -> ast.alias:
    return module_alias([children[:1], *children[1:]])


@builder
def import_statement(children: Children) -> Any:
    keyword, aliases = children
    return at(with_field(ast.Import(aliases), "is_lazy", 0), keyword, aliases[-1])


@builder
def import_from(children: Children) -> Any:
    keyword, (dots, *path), _, names, *bracketed = children
    if bracketed:
        names = bracketed[0]
    elif type(names) is Token:
        names = [at(ast.alias("*"), names, names)]
    module = ".".join(part.text for part in path[0]) if path else None
    level = sum(len(dot.text) for dot in dots or ())
    return at(with_field(ast.ImportFrom(module, names, level), "is_lazy", 0), keyword, (bracketed or names)[-1])


@builder
def lazy_import(children: Children) -> Any:
    keyword, statement = children
    return at(with_field(statement, "is_lazy", 1), keyword, statement)


# ---- Compound statements


@builder
def if_statement(children: Children) -> ast.If:
    keyword, test, _, body, otherwise = children
    return at(ast.If(test, body, otherwise or []), keyword, end_of(otherwise or body))


@builder
def elif_clause(children: Children) -> list[ast.If]:
    return [if_statement(children)]


@builder
def while_statement(children: Children) -> ast.While:
    keyword, test, _, body, otherwise = children
    return at(ast.While(test, body, otherwise or []), keyword, end_of(otherwise or body))


@builder
def for_statement(children: Children) -> ast.stmt:
    is_async, keyword, target, _, iterable, _, body, otherwise = children
    node = (ast.AsyncFor if is_async else ast.For)(as_target(target), iterable, body, otherwise or [])
    return at(node, is_async or keyword, end_of(otherwise or body))


@builder
def with_item(children: Children) -> ast.withitem:
    manager, _, target = children
    return ast.withitem(manager, target and as_target(target))


@builder
def with_statement(children: Children) -> ast.stmt:
    is_async, keyword, items, _, body = children
    return at((ast.AsyncWith if is_async else ast.With)(items, body), is_async or keyword, end_of(body))


@builder
def bare_handler(children: Children) -> tuple[bool, ast.ExceptHandler]:
    keyword, colon, body = children
    return handler([keyword, None, None, None, None, colon, body])


@builder
def handler(children: Children) -> tuple[bool, ast.ExceptHandler]:
    """Whether it is an `except*`, and the node."""
    keyword, star, caught, _, name, _, body = children
    if name and type(caught) is ast.Tuple and (caught.lineno, caught.col_offset) == _start(caught.elts):
        raise Refusal("several classes of exceptions need brackets before `as`", caught)
    return bool(star), at(ast.ExceptHandler(caught, name and name.text, body), keyword, end_of(body))


def _start(items: list[ast.expr]) -> tuple[int, int] | None:
    return (items[0].lineno, items[0].col_offset) if items else None


@builder
def try_statement(children: Children) -> ast.stmt:
    keyword, _, body, clauses, otherwise, cleanup = children
    has_star = clauses[0][0]
    for is_star, clause in clauses:
        if is_star != has_star:
            raise Refusal("one `try` cannot have both `except` and `except*`", clause)
    handlers = [clause for _, clause in clauses]
    node = (ast.TryStar if has_star else ast.Try)(body, handlers, otherwise or [], cleanup or [])
    return at(node, keyword, end_of(cleanup or otherwise or handlers[-1].body))


@builder
def try_finally(children: Children) -> ast.Try:
    keyword, _, body, cleanup = children
    return at(ast.Try(body, [], [], cleanup), keyword, end_of(cleanup))
