"""What else the export assumed of the arguments. Each guard is Python, such as `L['x'].size()[1] % 2 == 0`.

torch runs that text. Here it is parsed, and an expression is written anew from the few forms that guards have.
"""

from __future__ import annotations

import ast
import re
from functools import reduce

from ndscript.runtime.archives.errors import ArchiveError
from ndscript.runtime.archives.exported.layouts import Path
from ndscript.runtime.archives.exported.ranges import parsed
from ndscript.runtime.archives.exported.spellings import on_numbers
from ndscript.runtime.archives.exported.text import Body, quoted

_SIGNS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Not: "not"},
}
# An array's place in memory is no part of its value here, and a constant has been compared already.
_IRRELEVANT = re.compile(r"\.(stride|storage_offset)\(\)|math\.isnan\(|\._base\b")

_MOST_OPERANDS = 64


class _UnreadableError(Exception):
    pass


def write_guard(body: Body, guard: str, leaves: dict[Path, str]) -> None:
    if _IRRELEVANT.search(guard):
        return
    try:
        test = _Guard(leaves).text(parsed(guard))
    except _UnreadableError:
        raise ArchiveError(f"ndscript cannot check its condition on the arguments, {guard[:200]!r}") from None
    condition = re.sub(r"\bL\['(\w+)'\]", r"\1", guard[:1000])
    body.fail_if(f"torch.__not__({test})", quoted(f"the program was exported only for arguments with {condition}"))


class _Guard:
    def __init__(self, leaves: dict[Path, str]) -> None:
        self._leaves = leaves

    def text(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(str(text)):
                return quoted(text)
            case ast.Constant(int(number) | float(number)) if abs(number) < 2**63 or type(number) is float:
                return repr(number)
            case ast.Attribute(ast.Name("math"), "inf"):
                return "inf"
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size"), []), axis):
                return f"torch.size({self._leaf(tensor)}, {self.text(axis)})"
            case ast.Subscript() | ast.Attribute():
                return self._leaf(node)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return _applied(_SIGNS.get(type(sign), ""), self.text(left), self.text(right))
            case ast.Compare(left, [first, second], [middle, right]):
                between = self.text(middle)
                if len(between) < 1000:  # It is written twice.
                    low = _applied(_SIGNS.get(type(first), ""), self.text(left), between)
                    return f"({low} and {_applied(_SIGNS.get(type(second), ''), between, self.text(right))})"
            case ast.UnaryOp(unary, inner):
                return _applied(_SIGNS.get(type(unary), ""), self.text(inner))
            case ast.BoolOp(joint, parts):
                return "(" + (" and " if isinstance(joint, ast.And) else " or ").join(map(self.text, parts)) + ")"
            case ast.IfExp(test, then, otherwise):
                return _applied("ite", *map(self.text, (test, then, otherwise)))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math" | "torch"), name), [_, *_] as given, []):
                texts = list(map(self.text, given))
                is_variadic = name.endswith(("min", "max")) and len(texts) <= _MOST_OPERANDS
                return reduce(lambda *pair: _applied(name, *pair), texts) if is_variadic else _applied(name, *texts)
        raise _UnreadableError

    def _leaf(self, node: ast.expr) -> str:
        path = _path(node)
        spellings = [path]
        if len(path) > 1:  # The parameters that stand for `*args` and `**kwargs`.
            spellings += [(f"{path[0]}_{path[1]}", *path[2:]), path[1:]]
        for spelling in spellings:
            if spelling in self._leaves:
                return self._leaves[spelling]
        raise _UnreadableError


def _path(node: ast.expr) -> Path:
    match node:
        case ast.Name("L"):
            return ()
        case ast.Subscript(owner, ast.Constant(str(key) | int(key))) | ast.Attribute(owner, key):
            return (*_path(owner), key)
    raise _UnreadableError


def _applied(function: str, *operands: str) -> str:
    if (text := on_numbers(function, list(operands))) is None:
        raise _UnreadableError
    return text
