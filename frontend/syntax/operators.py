"""Sorts a flat chain of operands and operators into a tree, by precedence and without recursion."""

import ast
from typing import Any

from ndscript.frontend.syntax.building import Children, at, builder, make
from ndscript.frontend.syntax.tokens import MAX_OPERATOR_DEPTH, Refusal, Token, too_complex

_OR, _AND, _NOT, _COMPARISON, _BIT_OR, _BIT_XOR, _BIT_AND, _SHIFT, _SUM, _PRODUCT, _SIGN, _POWER, _AWAIT = range(1, 14)

INFIX: dict[str, tuple[int, Any]] = {
    "or": (_OR, ast.Or()),
    "and": (_AND, ast.And()),
    "<": (_COMPARISON, ast.Lt()),
    ">": (_COMPARISON, ast.Gt()),
    "<=": (_COMPARISON, ast.LtE()),
    ">=": (_COMPARISON, ast.GtE()),
    "==": (_COMPARISON, ast.Eq()),
    "!=": (_COMPARISON, ast.NotEq()),
    "in": (_COMPARISON, ast.In()),
    "not in": (_COMPARISON, ast.NotIn()),
    "is": (_COMPARISON, ast.Is()),
    "is not": (_COMPARISON, ast.IsNot()),
    "|": (_BIT_OR, ast.BitOr()),
    "^": (_BIT_XOR, ast.BitXor()),
    "&": (_BIT_AND, ast.BitAnd()),
    "<<": (_SHIFT, ast.LShift()),
    ">>": (_SHIFT, ast.RShift()),
    "+": (_SUM, ast.Add()),
    "-": (_SUM, ast.Sub()),
    "*": (_PRODUCT, ast.Mult()),
    "/": (_PRODUCT, ast.Div()),
    "//": (_PRODUCT, ast.FloorDiv()),
    "%": (_PRODUCT, ast.Mod()),
    "@": (_PRODUCT, ast.MatMult()),
    "**": (_POWER, ast.Pow()),
}
_PREFIX: dict[str, tuple[int, Any]] = {
    "not": (_NOT, ast.Not()),
    "+": (_SIGN, ast.UAdd()),
    "-": (_SIGN, ast.USub()),
    "~": (_SIGN, ast.Invert()),
    "await": (_AWAIT, None),
}

# An operator that waits for its right operand: its level, the operators of that level so far, and their left
# operands. Only comparisons and `and`/`or` gather several. For a prefix, its token stands in for the left operand.
_Waiting = tuple[int, list[Any], list[Any]]


@builder
def operation(children: Children) -> ast.expr:
    chain, operand = children
    if len(chain) == 2 and type(chain[0]) is not Token:  # by far the most common: one infix operator
        level, operator = INFIX[chain[1].text]
        return _apply((level, [operator], [chain[0]]), operand)

    chain.append(operand)
    waiting: list[_Waiting] = []
    index, last = 0, len(chain) - 1
    while True:
        operand = chain[index]
        if len(waiting) > MAX_OPERATOR_DEPTH:
            raise too_complex(f"operators are nested more than {MAX_OPERATOR_DEPTH} deep", operand)
        if type(operand) is Token:
            _push_prefix(waiting, operand)
            index += 1
            continue
        if index == last:
            break
        text = chain[index + 1].text
        index += 2
        if text == "not" or (text == "is" and type(chain[index]) is Token and chain[index].text == "not"):
            text = f"{text} {chain[index].text}"
            index += 1
        level, operator = INFIX[text]
        gathers = level <= _COMPARISON
        applies_from = level + 1 if gathers or level == _POWER else level
        while waiting and waiting[-1][0] >= applies_from:
            operand = _apply(waiting.pop(), operand)
        if gathers and waiting and waiting[-1][0] == level:
            waiting[-1][1].append(operator)
            waiting[-1][2].append(operand)
        else:
            waiting.append((level, [operator], [operand]))
    result: ast.expr = operand
    while waiting:
        result = _apply(waiting.pop(), result)
    return result


def _push_prefix(waiting: list[_Waiting], token: Token) -> None:
    level, operator = _PREFIX[token.text]
    outer = waiting[-1][0] if waiting else _OR
    if outer == _AWAIT or (level == _NOT and outer > _NOT):
        raise Refusal(f"`{token.text}` needs brackets here", token, help=f"write `({token.text} ...)`")
    waiting.append((level, [operator], [token]))


def _apply(waiting: _Waiting, right: ast.expr) -> ast.expr:
    level, operators, operands = waiting
    left = operands[0]
    node: ast.expr
    if type(left) is Token:
        node = ast.Await(right) if level == _AWAIT else ast.UnaryOp(operators[0], right)
    elif level > _COMPARISON:
        return make(ast.BinOp, left, right, {"left": left, "op": operators[0], "right": right})
    elif level == _COMPARISON:
        node = ast.Compare(left, operators, [*operands[1:], right])
    else:
        node = ast.BoolOp(operators[0], [*operands, right])
    return at(node, left, right)
