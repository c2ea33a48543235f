"""The checks that each argument is one for which the program was exported: its dtype, and its sizes in their ranges.

A size is sympy's text, as `Add(Symbol('s0'), Integer(1))`, or as `s0 + 1` where it has a range. torch evaluates that.
Here it is parsed as a script would be, and only sums and products are read from the tree.
"""

from __future__ import annotations

import ast
from functools import reduce
from typing import Any, NamedTuple

from ndscript.frontend.source import Source, Span
from ndscript.frontend.syntax import ParseError, parse_expression
from ndscript.runtime.archives.errors import DamageError
from ndscript.runtime.archives.exported.fields import Record, dtype_code, field, typed, variant
from ndscript.runtime.archives.exported.operands import NONE, operand, reference
from ndscript.runtime.archives.exported.text import Body, quoted
from ndscript.typesys.dtypes import NAMES

_EXPORTED_FOR = ", but the program was exported for "
_LARGEST = 2**63 - 1


class Linear(NamedTuple):
    """`factor * symbol + offset`, which is all that an author can ask a size to be."""

    symbol: str
    factor: int
    offset: int


def parsed(text: str) -> ast.expr:
    try:
        return parse_expression(text, Span(Source("", text), 1, 0, 1, 0))
    except ParseError:
        raise DamageError(f"{text[:80]!r} is no expression of sizes") from None


def _sum(left: Linear | None, right: Linear | None) -> Linear | None:
    if left is None or right is None or len({left.symbol, right.symbol} - {""}) > 1:
        return None
    return Linear(left.symbol or right.symbol, left.factor + right.factor, left.offset + right.offset)


def _product(left: Linear | None, right: Linear | None) -> Linear | None:
    if left is None or right is None or (left.symbol and right.symbol):
        return None
    factor, offset = left.factor * right.offset + right.factor * left.offset, left.offset * right.offset
    return Linear(left.symbol or right.symbol, factor, offset) if abs(factor) + abs(offset) <= _LARGEST else None


def _linear(node: ast.expr) -> Linear | None:
    """Any other relation between sizes is among the guards, or asserted in the graph."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return Linear(name, 1, 0)
        case ast.Constant(int(number)) if number <= _LARGEST:
            return Linear("", 0, int(number))
        case ast.Call(ast.Name("Integer"), [inner]):
            return _linear(inner)
        case ast.UnaryOp(ast.USub(), inner):
            return _product(Linear("", 0, -1), _linear(inner))
        case ast.BinOp(left, ast.Sub(), right):
            return _sum(_linear(left), _linear(ast.UnaryOp(ast.USub(), right)))
        case ast.BinOp(left, ast.Add() | ast.Mult() as sign, right):
            return (_sum if isinstance(sign, ast.Add) else _product)(_linear(left), _linear(right))
        case ast.Call(ast.Name("Add" | "Mul" as name), [_, *_] as terms):
            return reduce(_sum if name == "Add" else _product, map(_linear, terms))
    return None


class Ranges:
    def __init__(self, body: Body, graph: Record, constraints: Record) -> None:
        self._body, self._graph = body, graph
        self._ranges = {_linear(parsed(text)): bounds for text, bounds in constraints.items()}
        self._symbols: dict[str, tuple[str, str]] = {}  # The variable of each, and the size that gave its value.

    def check(self, argument: Any, variable: str, title: str) -> None:
        named, body = reference(argument), self._body
        if named is None:
            if (constant := operand(argument, {})) != NONE:
                differs = f"torch.ne({variable}, {constant.text})"
                test = f"torch.eq({variable}, {variable})" if constant.text == "nan" else differs
                body.fail_if(test, quoted(f"{title} is "), variable, quoted(_EXPORTED_FOR), constant.text)
        elif named.type == "int":
            self._size(field(field(self._graph, "sym_int_values", dict), named.text, dict), variable, title)
        elif named.type == "Tensor":
            self._tensor(field(field(self._graph, "tensor_values", dict), named.text, dict), variable, title)

    def _tensor(self, described: Record, variable: str, title: str) -> None:
        code, sizes = dtype_code(described.get("dtype")), field(described, "sizes", list)
        complaint = quoted(f"{title} must be {NAMES[code]}, for which the program was exported")
        self._body.fail_if(f"torch.ne(ops.prim.dtype({variable}), {code})", complaint, kind="TypeError")
        message = f"{title} has the shape ", f"{_EXPORTED_FOR}{len(sizes)} dimension{'s' * (len(sizes) != 1)}"
        shape = f"torch.size({variable})"
        self._body.fail_if(
            f"torch.ne(torch.dim({variable}), {len(sizes)})", quoted(message[0]), shape, quoted(message[1])
        )
        for axis, size in enumerate(sizes):
            self._size(size, f"torch.size({variable}, {axis})", f"size {axis} of {title}")

    def _size(self, size: Any, found: str, title: str) -> None:
        def fail_if(test: str, *wanted: str) -> None:
            self._body.fail_if(test, quoted(f"{title} is "), found, quoted(_EXPORTED_FOR), *wanted)

        kind, content = variant(size)
        form = (
            Linear("", 0, typed(content, int)) if kind == "as_int" else _linear(parsed(field(content, "expr_str", str)))
        )
        if form is None:
            return
        symbol, factor, offset = form
        if not factor:
            fail_if(f"torch.ne({found}, {offset})", str(offset))
            return
        if bounds := self._ranges.get(form):
            least, most = field(bounds, "min_val", int, 0), field(bounds, "max_val", int, _LARGEST)
            least = least if least > 2 else 0  # An export reasons as if no size were 0 or 1, yet torch takes those.
            tests = [f"torch.lt({found}, {least})"] * (least > 0) + [f"torch.gt({found}, {most})"] * (most < _LARGEST)
            if tests:
                fail_if(" or ".join(tests), quoted(f"{least} to {most}" if most < _LARGEST else f"{least} or more"))
        if symbol in self._symbols:
            variable, source = self._symbols[symbol]
            wanted = variable if (factor, offset) == (1, 0) else f"torch.add(torch.mul({variable}, {factor}), {offset})"
            fail_if(f"torch.ne({found}, {wanted})", wanted, quoted(f", given {source}"))
            return
        value = f"torch.sub({found}, {offset})" if offset else found
        if factor != 1:
            rest = f", plus {offset % factor}" if offset % factor else ""
            fail_if(f"torch.ne(torch.remainder({value}, {factor}), 0)", quoted(f"a multiple of {factor}{rest}"))
            value = f"torch.floordiv({value}, {factor})"
        self._symbols[symbol] = self._body.assigned(symbol, value), title
