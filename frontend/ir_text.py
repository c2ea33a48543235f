"""Writes the typed IR as text, for `ndscript inspect --ir` and for reading what a pass did.

It looks like Python, with each operator under its full name and each assignment with its type. Nothing parses it back.
A node is spelled as a list of pieces, which may be further nodes; one loop expands them, so depth costs no recursion.
"""

import enum
import reprlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.constants import Member

__all__ = ["expression_text", "program_text"]


class _Layout(enum.Enum):
    NEW_LINE = 0
    INDENT = 1
    DEDENT = -1


_STARS = {"variadic": "*", "keywords": "**"}
_Pieces = list[Any]  # Text, layout, variables and nodes.


def program_text(program: ir.Program) -> str:
    methods = [
        each for owner in program.classes.values() for each in (*owner.methods.values(), *owner.statics.values())
    ]
    return "\n\n".join(_text(_function(each)) for each in dict.fromkeys([*program.functions, *methods]))


def expression_text(expression: ir.Expression) -> str:
    return _text([expression])


def signature_text(function: ir.Function) -> str:
    """With the shapes and dtypes that the author wrote, and the result as the checker inferred it."""
    parts = []
    previous = "either"
    for each in function.parameters:
        if previous == "positional" and each.kind != "positional":
            parts.append("/")
        if each.kind == "keyword" and previous not in ("keyword", "variadic"):
            parts.append("*")
        previous = each.kind
        declared = (each.annotation or each).type
        if each.kind in _STARS:
            parts.append(f"{_STARS[each.kind]}{each.variable.name}: {each.type.parts[-1]}")
        else:
            parts.append(
                f"{each.variable.name}: {declared}{f' = {expression_text(each.default)}' if each.default else ''}"
            )
    if previous == "positional":
        parts.append("/")
    return f"({', '.join(parts)}) -> {function.annotation.type if function.annotation else function.result}"


def _text(pieces: _Pieces) -> str:
    names: dict[ir.Variable, str] = {}
    uses: Counter[str] = Counter()
    text: list[str] = []
    depth = 0
    waiting = pieces[::-1]
    while waiting:
        piece = waiting.pop()
        if isinstance(piece, str):
            text.append(piece)
        elif isinstance(piece, _Layout):
            depth += piece.value
            text.append("\n" + "    " * depth if piece is _Layout.NEW_LINE else "")
        elif isinstance(piece, ir.Variable):
            if piece not in names:  # Temporaries are %1, %2; a second variable called x is x%2.
                uses[piece.name] += 1
                is_plain = piece.name and uses[piece.name] == 1
                names[piece] = piece.name if is_plain else f"{piece.name}%{uses[piece.name]}"
            text.append(names[piece])
        else:
            waiting.extend(reversed(_expression(piece) if isinstance(piece, ir.Expression) else _statement(piece)))
    return "".join(text)


def _joined(items: Iterable[Any], separator: str = ", ") -> _Pieces:
    """Each item is a piece or a list of pieces."""
    return [piece for item in items for piece in (separator, *(item if isinstance(item, list) else [item]))][1:]


def _call(callee: Any, arguments: Iterable[Any]) -> _Pieces:
    return [callee, "(", *_joined(arguments), ")"]


def _indented(lines: Iterable[Any]) -> _Pieces:
    return [_Layout.INDENT, *(piece for line in lines for piece in (_Layout.NEW_LINE, line)), _Layout.DEDENT]


def _suite(body: ir.Body) -> _Pieces:
    return [":", *_indented(body or ["pass"])]


def _clause(keyword: str, body: ir.Body) -> _Pieces:
    return [_Layout.NEW_LINE, keyword, *_suite(body)] if body else []


def _function(function: ir.Function) -> _Pieces:
    parameters = [
        [
            _STARS.get(each.kind, ""),
            each.variable,
            f": {each.type}",
            *([" = ", each.default] * bool(each.default)),
        ]
        for each in function.parameters
    ]
    return [*_call(f"def {function.name}", parameters), f" -> {function.result}", *_suite(function.body)]


def _constant(value: Any) -> str:
    if isinstance(value, Member):
        return f"{value.type}.{value.name}"
    if hasattr(value, "shape"):
        return f"<{value.dtype}{list(value.shape)}>"
    if isinstance(value, (list, tuple, dict, set)):
        return reprlib.repr(value)
    return "..." if value is Ellipsis else repr(value)


def _expression(node: ir.Expression) -> _Pieces:
    match node:
        case ir.Constant():
            return [_constant(node.value)]
        case ir.Load():
            return [node.variable]
        case ir.Cast():
            return _call(f"{'checked_cast' if node.checked else 'cast'}[{node.type}]", [node.value])
        case ir.Block():
            return ["{", *_indented([*node.body, node.result]), _Layout.NEW_LINE, "}"]
        case ir.OperatorCall():
            schema = node.operator.schema
            return _call(f"{schema.name}.{schema.overload}".rstrip("."), node.arguments)
        case ir.Call():
            return _call(node.function.name, node.arguments)
        case ir.MethodCall():
            return [node.arguments[0], *_call(f".{node.name}", node.arguments[1:])]
        case ir.ValueCall():
            return _call(node.callee, node.arguments)
        case ir.FunctionValue():
            if not node.function.nested:
                return [node.function.name]
            return ["(", *_function(node.function), _Layout.NEW_LINE, ")"]
        case ir.New():
            return _call(f"new {node.type}", node.arguments)
        case ir.GetAttribute():
            return [node.owner, f".{node.name}"]
        case ir.TupleItem():
            return [node.owner, f".{node.index}"]
        case ir.Spread():
            return ["*", node.value]
        case ir.Collection():
            return _call(str(node.type), node.items)
        case ir.Dictionary():
            return _call(str(node.type), ([key, ": ", value] for key, value in zip(node.items[::2], node.items[1::2])))
        case ir.Slice():
            return _joined([node.start, node.stop, node.step], ":")
        case ir.Subscript():
            return [node.tensor, "[", *_joined(node.items), "]"]
        case ir.Conditional():
            return ["(", node.then, " if ", node.test, " else ", node.otherwise, ")"]
        case ir.Logical():
            return ["(", *_joined(node.operands, f" {node.word} "), ")"]
        case ir.IsInstance():
            return _call("isinstance", [node.value, str(node.tested)])
        case ir.Reveal():
            return _call("reveal_type", [node.value])
    raise NotImplementedError(type(node).__name__)


def _statement(node: ir.Statement) -> _Pieces:
    match node:
        case ir.Evaluate():
            return [node.value]
        case ir.Assign():
            return [node.variable, f": {node.value.type} = ", node.value]
        case ir.Unpack():
            targets = (["*" * (index == node.starred), each] for index, each in enumerate(node.variables))
            return [*_call("", targets), f": {node.value.type} = ", node.value]
        case ir.SetAttribute():
            return [node.owner, f".{node.name} = ", node.value]
        case ir.SetSubscript():
            return [node.tensor, "[", *_joined(node.items), "] = ", node.value]
        case ir.If():
            first, *others = node.arms
            arms = [piece for arm in others for piece in (_Layout.NEW_LINE, "elif ", arm.test, *_suite(arm.body))]
            return ["if ", first.test, *_suite(first.body), *arms, *_clause("else", node.otherwise)]
        case ir.While():
            return ["while ", node.test, *_suite(node.body), *_clause("else", node.otherwise)]
        case ir.For():
            return ["for ", node.variable, " in ", node.source, *_suite(node.body), *_clause("else", node.otherwise)]
        case ir.Break() | ir.Continue():
            return [type(node).__name__.lower()]
        case ir.Return() | ir.Yield():
            return [f"{type(node).__name__.lower()} ", node.value]
        case ir.Raise():
            error = [" ", node.error] if node.error else []
            return ["raise", *error, *([" from ", node.cause] if node.cause else [])]
        case ir.Try():
            pieces = ["try", *_suite(node.body)]
            for handler in node.handlers:
                pieces += [_Layout.NEW_LINE, f"except {', '.join(map(str, handler.classes))}".rstrip()]
                pieces += [*([" as ", handler.variable] if handler.variable else []), *_suite(handler.body)]
            return [*pieces, *_clause("else", node.otherwise), *_clause("finally", node.final)]
        case ir.With():
            return ["with ", node.manager, " as ", node.variable, *_suite(node.body)]
    raise NotImplementedError(type(node).__name__)
