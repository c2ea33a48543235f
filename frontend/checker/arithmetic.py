"""The operators of Python's syntax: arithmetic, comparison, identity and membership."""

from __future__ import annotations

import ast
from functools import partial

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import atoms, conditions, conversion, names, objects, overloads, powers, totals
from ndscript.frontend.checker.context import EXPRESSIONS, Context, after, failed, held, literal, rule
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, common_type, contains, is_same, is_subtype
from ndscript.typesys.types import BOOL, ERROR, INT, NONE, NUMBER, STR, TENSOR, ListType, Type, describe, members_of

# The symbol, the operator, the name of Python's special method, and the operator that writes in place.
_BINARY: dict[type, tuple[str, str, str, str]] = {
    ast.Add: ("+", "add", "add", "add_"),
    ast.Sub: ("-", "sub", "sub", "sub_"),
    ast.Mult: ("*", "mul", "mul", "mul_"),
    ast.Div: ("/", "div", "truediv", "div_"),
    ast.FloorDiv: ("//", "floordiv", "floordiv", "floor_divide_"),
    ast.Mod: ("%", "remainder", "mod", "remainder_"),
    ast.Pow: ("**", "pow", "pow", "pow_"),
    ast.MatMult: ("@", "matmul", "matmul", ""),
    ast.BitAnd: ("&", "__and__", "and", "__iand__"),
    ast.BitOr: ("|", "__or__", "or", "__ior__"),
    ast.BitXor: ("^", "__xor__", "xor", "__ixor__"),
    ast.LShift: ("<<", "__lshift__", "lshift", "__ilshift__"),
    ast.RShift: (">>", "__rshift__", "rshift", "__irshift__"),
}
BY_SPECIAL_NAME = {special: kind for kind, (_, _, special, _) in _BINARY.items()}
# The symbol, the operator, and the operator with its operands swapped.
_COMPARISONS: dict[type, tuple[str, str, str]] = {
    ast.Eq: ("==", "eq", "eq"),
    ast.NotEq: ("!=", "ne", "ne"),
    ast.Lt: ("<", "lt", "gt"),
    ast.LtE: ("<=", "le", "ge"),
    ast.Gt: (">", "gt", "lt"),
    ast.GtE: (">=", "ge", "le"),
}
_UNARY: dict[type, tuple[str, str, str]] = {
    ast.USub: ("-", "neg", "__neg__"),
    ast.UAdd: ("+", "positive", "__pos__"),
    ast.Invert: ("~", "bitwise_not", "__invert__"),
}
# `number OP tensor`, as an operator on (tensor, number) or under another name.
_SWAPPED = {"add": "add", "mul": "mul", "sub": "rsub"} | {name: other for _, name, other in _COMPARISONS.values()}
_SCALAR_FIRST = {
    "__and__": "and",
    "__or__": "or",
    "__xor__": "xor",
    "__lshift__": "left_shift",
    "__rshift__": "right_shift",
}
_ARITHMETIC = {TENSOR, INT, types.FLOAT}
_FINAL_CLASSES = {
    "torch.Tensor",
    *(f"builtins.{kind.__name__}" for kind in (int, float, bool, complex, str, list, dict, set)),
}
_CHAIN_SEGMENT = 16  # A longer chain goes through a temporary, so that its length is no depth.


def reflected(cx: Context, name: str, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression | None:
    """A number on the left of a tensor, which most operators have no overload for."""
    if right.type is not TENSOR or left.type is ERROR or not is_subtype(left.type, NUMBER):
        return None
    name = name.removeprefix("aten::")
    if name in _SCALAR_FIRST:
        return overloads.apply(cx, f"aten::bitwise_{_SCALAR_FIRST[name]}", [left, right], span)
    if name not in _SWAPPED and name not in ("div", "floor_divide"):
        return None
    body: ir.Body = []
    number = left if isinstance(left, ir.Load) else held(left, body)
    if name == "div":
        mirrored = overloads.call(
            cx, "aten::mul", "/", [overloads.call(cx, "aten::reciprocal", "/", [right], span), number], span
        )
    elif name == "floor_divide":
        number, right = held(number, body), held(right, body)
        dtype = overloads.Keyword("dtype", overloads.call(cx, "aten::result_type", "//", [right, number], span), span)
        dividend = overloads.call(cx, "aten::scalar_tensor", "//", [number], span, [dtype])
        mirrored = overloads.call(cx, "aten::floor_divide", "//", [dividend, right], span)
    else:
        mirrored = overloads.call(cx, f"aten::{_SWAPPED[name]}", name, [right, number], span)
    return after(body, mirrored)


def as_int(cx: Context, value: ir.Expression) -> ir.Expression:
    """A bool counts as 0 or 1 in arithmetic."""
    value = conversion.mixed_in(cx, value)
    return conversion.primitive(cx, "aten::Int.bool", INT, value.span, value) if value.type is BOOL else value


def _apply(cx: Context, name: str, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression | None:
    if TENSOR in (left.type, right.type):
        name = "floor_divide" if name == "floordiv" else name
        if mirrored := reflected(cx, name, left, right, span):
            return mirrored
        # Converting the tensor to a number would make `[1] * x` and `"a" + x` check.
        return overloads.apply(cx, f"aten::{name}", [left, right], span, implicit=isinstance(left.type, ListType))
    both_bools = left.type is BOOL and right.type is BOOL and name in ("__and__", "__or__", "__xor__", "eq", "ne")
    operands = [left, right] if both_bools else [as_int(cx, left), as_int(cx, right)]
    return overloads.apply(cx, f"aten::{name}", operands, span)


def _for_bits(cx: Context, name: str, value: ir.Expression) -> ir.Expression:
    """The schemas of `x & 2**n` and its like take any number, but their kernels only an int."""
    return powers.as_int(cx, value) if name in _SCALAR_FIRST and powers.is_whole(cx, value) else value


def _refuse(cx: Context, symbol: str, name: str, operands: list[ir.Expression], span: Span) -> ir.Expression:
    if any(conversion.has_error(value.type) for value in operands):
        return failed(span)
    if culprit := overloads.optional_culprit(cx, f"aten::{name}", operands, [], span):
        return conversion.report_optional(cx, culprit)
    if optional := [value for value in operands if conversion.may_be_none(value)]:
        return conversion.report_optional(cx, optional[0])
    details = next(filter(None, (conversion.explanation(cx, value) for value in operands)), {})
    listed = " and ".join(f"`{describe(value.type)}`" for value in operands)
    return cx.report("operand-type", f"`{symbol}` cannot be applied to {listed}", span, **details)


def binary(cx: Context, kind: type, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression:
    symbol, name, special, _ = _BINARY[kind]
    if ERROR in (left.type, right.type):
        return failed(span)
    left, right = _for_bits(cx, name, left), _for_bits(cx, name, right)
    if left.type in _ARITHMETIC and right.type in _ARITHMETIC and (usual := _apply(cx, name, left, right, span)):
        return usual
    if kind is ast.MatMult:  # No number has it.
        left, right = (totals.as_tensor(cx, side) or side for side in (left, right))
    if on_totals := totals.for_both([left, right], lambda sides: binary(cx, kind, sides[0], sides[1], span)):
        return on_totals
    if kind is ast.Mod and left.type is STR:
        return conversion.primitive(cx, "ndscript::percent_format", STR, span, left, right)
    result = objects.call_special(cx, left, f"__{special}__", [right], span)
    if result is None and objects.special(cx, right.type, f"__r{special}__"):
        result = _swapped_special(cx, f"__r{special}__", left, right, span)
    result = result or _on_tuples(cx, kind, left, right, span) or _apply(cx, name, left, right, span)
    return result or _refuse(cx, symbol, name, [left, right], span)


def _swapped_special(cx: Context, name: str, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression:
    body: ir.Body = []
    first = held(left, body)
    return after(body, objects.call_special(cx, right, name, [first], span) or failed(span))


def _on_tuples(cx: Context, kind: type, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression | None:
    if not isinstance(left.type, (*FIXED_TUPLES, types.VariadicTupleType)):
        return None
    body: ir.Body = []
    if kind is ast.Add and isinstance(left.type, FIXED_TUPLES) and isinstance(right.type, FIXED_TUPLES):
        items = conversion.tuple_items(held(left, body), body) + conversion.tuple_items(held(right, body), body)
    elif (
        kind is ast.Mult
        and isinstance(left.type, FIXED_TUPLES)
        and isinstance(right, ir.Constant)
        and right.type is INT
        and right.value < 100
    ):
        items = conversion.tuple_items(held(left, body), body) * right.value
    elif kind is ast.Mult and right.type is INT:
        element = conversion.element_of(left.type) or ERROR
        return conversion.primitive(cx, "aten::mul.tuple", types.VariadicTupleType(element), span, left, right)
    elif kind is ast.Add and isinstance(right.type, (*FIXED_TUPLES, types.VariadicTupleType)):
        parts: list[ir.Expression] = [
            ir.Spread(conversion.element_of(side.type) or ERROR, span, side) for side in (left, right)
        ]
        return ir.Collection(
            types.VariadicTupleType(conversion.joined((part.type for part in parts), INT)), span, parts
        )
    else:
        return None
    return after(body, ir.Collection(types.TupleType(item.type for item in items), span, items))


def in_place(cx: Context, kind: type, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression:
    """The value that `left OP= right` assigns."""
    symbol, name, special, writer = _BINARY[kind]
    right = _for_bits(cx, name, right)
    if totals.is_total(left.type) or (left.type is TENSOR and totals.is_total(right.type)):
        if on_totals := totals.for_both([left, right], lambda sides: in_place(cx, kind, sides[0], sides[1], span)):
            return on_totals
    if result := objects.call_special(cx, left, f"__i{special}__", [right], span):
        return result
    if (
        writer
        and right.type is not ERROR
        and isinstance(left.type, types.TensorType | ListType | types.SetType | types.DictType)
    ):
        return overloads.apply(cx, f"aten::{writer}", [left, right], span) or _refuse(
            cx, f"{symbol}=", name, [left, right], span
        )
    return left if right.type is ERROR and left.type.parts else binary(cx, kind, left, right, span)


@rule(EXPRESSIONS, ast.BinOp)
def _binary_chain(cx: Context, node: ast.BinOp, expected: Type | None) -> ir.Expression:
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    hint = expected if isinstance(expected, ListType) else None
    value = cx.expression(chain[-1].left, hint)
    body: ir.Body = []
    for count, link in enumerate(reversed(chain), 1):
        right = cx.expression(link.right, value.type if isinstance(value.type, ListType) else hint)
        value = binary(cx, type(link.op), value, right, cx.span(link))
        if count % _CHAIN_SEGMENT == 0:
            value = held(value, body)
    return after(body, value)


@rule(EXPRESSIONS, ast.UnaryOp)
def _unary(cx: Context, node: ast.UnaryOp, expected: Type | None) -> ir.Expression:
    span = cx.span(node)
    if isinstance(node.op, ast.Not):
        return conditions.settled(cx, conditions.condition(cx, node))
    if isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant) and type(node.operand.value) is int:
        return atoms.number(cx, -node.operand.value, span)
    symbol, name, special = _UNARY[type(node.op)]
    operand = as_int(cx, cx.expression(node.operand))
    if isinstance(node.op, ast.USub) and isinstance(operand, ir.Constant) and operand.type is types.FLOAT:
        return literal(-operand.value, span)
    applied = objects.call_special(cx, operand, special, [], span) or overloads.apply(
        cx, f"aten::{name}", [operand], span, implicit=False
    )
    return applied or _refuse(cx, symbol, name, [operand], span)


def _class_test(cx: Context, node: ast.Compare) -> ir.Expression | None:
    """`type(x) is int` is `isinstance`, for the classes that nothing derives from."""
    subject, kind = atoms.class_subject(cx, node.left), type(node.ops[0])
    if subject is None or len(node.ops) > 1 or kind not in (ast.Is, ast.IsNot, ast.Eq, ast.NotEq):
        return None
    if names.path_of(cx, node.comparators[0]) not in _FINAL_CLASSES:
        return None
    span = cx.span(node)
    test = cx.expression(placed(ast.Call(Known("builtins.isinstance"), [subject, *node.comparators], []), span))
    return test if kind in (ast.Is, ast.Eq) else conditions.negation(cx, test, span)


@rule(EXPRESSIONS, ast.Compare)
def _comparison_chain(cx: Context, node: ast.Compare, expected: Type | None) -> ir.Expression:
    if class_test := _class_test(cx, node):
        return class_test
    span, operands = cx.span(node), [cx.expression(node.left)]
    if len(node.ops) == 1:
        return compare(cx, type(node.ops[0]), operands[0], cx.expression(node.comparators[0]), span)

    def link(index: int) -> conditions.Condition:
        body: ir.Body = []
        left = held(operands[-1], body)
        operands.append(held(cx.expression(node.comparators[index]), body))
        return conditions.Condition(after(body, compare(cx, type(node.ops[index]), left, operands[-1], span)), {}, {})

    links = [partial(link, index) for index in range(len(node.ops))]
    return conditions.settled(cx, conditions.connected(cx, "and", links, span))


def compare(cx: Context, kind: type, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression:
    if kind in (ast.IsNot, ast.NotIn):
        return conditions.negation(cx, compare(cx, ast.Is if kind is ast.IsNot else ast.In, left, right, span), span)
    if kind is ast.In:
        return _membership(cx, left, right, span)
    if ERROR in (left.type, right.type):
        return failed(span)
    if kind is ast.Is:
        return _identity(cx, left, right, span)
    if on_totals := totals.for_both([left, right], lambda sides: compare(cx, kind, sides[0], sides[1], span)):
        return on_totals
    symbol, name, mirrored = _COMPARISONS[kind]
    if vocabulary.ARRAY in (left.type, right.type) and NONE not in (left.type, right.type):
        return _refuse(cx, symbol, name, [left, right], span)
    if kind in (ast.Eq, ast.NotEq) and NONE in (left.type, right.type):
        return compare(cx, ast.Is if kind is ast.Eq else ast.IsNot, left, right, span)
    if result := objects.call_special(cx, left, f"__{name}__", [right], span):
        return result
    if objects.special(cx, right.type, f"__{mirrored}__") and (left.type is right.type or not left.type.parts):
        return _swapped_special(cx, f"__{mirrored}__", left, right, span)
    if kind is ast.NotEq and (result := objects.call_special(cx, left, "__eq__", [right], span)):
        return conditions.negation(cx, conditions.truth(cx, result), span)
    result = _structural(cx, name, left, right, span) or _apply(cx, name, left, right, span)
    return result or _refuse(cx, symbol, name, [left, right], span)


def _overlap(one: Type, other: Type) -> bool:
    """Whether a value of one type could equal a value of the other."""
    if is_subtype(one, NUMBER) and is_subtype(other, NUMBER):
        return True
    if isinstance(one, types.UnionType) or isinstance(other, types.UnionType):
        return any(_overlap(a, b) for a in members_of(one) for b in members_of(other))
    if isinstance(one, FIXED_TUPLES) and isinstance(other, FIXED_TUPLES):
        return all(map(_overlap, one.elements, other.elements))
    if type(one) is type(other) and one.parts:
        return all(map(_overlap, one.parts, other.parts))
    return common_type(one, other) is not None or {one, other} == {STR, types.DEVICE}


def _is_tolerated(one: Type, other: Type) -> bool:
    """Types whose values are never equal, but which torch.jit lets `==` compare."""
    if isinstance(one, ListType | types.TupleType):
        return is_subtype(other, NUMBER) and is_subtype(conversion.element_of(one) or ERROR, NUMBER)
    return isinstance(one, types.EnumType) and isinstance(other, types.EnumType)


def is_ordered(cx: Context, type_: Type) -> bool:
    if objects.special(cx, type_, "__lt__"):
        return True
    if isinstance(type_, (*FIXED_TUPLES, types.VariadicTupleType, ListType)):
        return all(
            is_ordered(cx, part) for part in (type_.elements if isinstance(type_, FIXED_TUPLES) else type_.parts)
        )
    return type_ in (STR, TENSOR) or (is_subtype(type_, NUMBER) and type_ is not types.COMPLEX)


def holds_tensors(type_: Type) -> bool:
    def test(part: Type) -> bool:
        return part in (TENSOR, types.ANY, vocabulary.ARRAY) or (
            isinstance(part, types.NamedTupleType) and any(map(holds_tensors, part.elements))
        )

    return contains(type_, test)


def _structural(cx: Context, name: str, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression | None:
    """Comparing containers, unions, enums and objects, which Python does item by item or by identity."""
    if not any(side.type.parts or isinstance(side.type, types.NamedType) for side in (left, right)):
        return None
    if TENSOR in (*members_of(left.type), *members_of(right.type)) or types.ANY in (left.type, right.type):
        return None
    is_lenient = name in ("eq", "ne") or conversion.is_shape(cx, left) or conversion.is_shape(cx, right)
    if is_lenient and not _overlap(left.type, right.type):
        # `x.shape == (2, 3)` and `xs == []`
        left = (isinstance(right.type, ListType) and conversion.convert(cx, left, right.type)) or left
        right = conversion.convert(cx, right, left.type) or right
    if not (_overlap(left.type, right.type) or (name in ("eq", "ne") and _is_tolerated(left.type, right.type))):
        return None
    if isinstance(left.type, types.SequenceType) or isinstance(right.type, types.SequenceType):
        return None  # Whether it is a list or a tuple would decide, and a list may have been made of a tuple.
    if name not in ("eq", "ne"):
        ordered = isinstance(left.type, types.SetType) or (is_ordered(cx, left.type) and is_ordered(cx, right.type))
        return conversion.primitive(cx, f"ndscript::{name}", BOOL, span, left, right) if ordered else None
    if holds_tensors(left.type):
        equal = conversion.primitive(cx, "ndscript::eq.tensors", BOOL, span, left, right)
        return equal if name == "eq" else conditions.negation(cx, equal, span)
    return conversion.primitive(cx, f"ndscript::{name}", BOOL, span, left, right)


def _identity(cx: Context, left: ir.Expression, right: ir.Expression, span: Span) -> ir.Expression:
    for value, other in ((left, right), (right, left)):
        if other.type is NONE and isinstance(other, ir.Constant | ir.Load):
            return conditions.instance_test(value, NONE, span)
    # Two equal ints need not be one object, and `x.dtype is torch.int64` compares ints.
    kinds = (INT, types.DTYPE, STR, types.FLOAT, types.DEVICE, vocabulary.CLASS)
    by_value = is_same(left.type, right.type) and left.type in kinds
    return conversion.primitive(cx, "ndscript::eq" if by_value else "aten::__is__", BOOL, span, left, right)


def _membership(cx: Context, item: ir.Expression, container: ir.Expression, span: Span) -> ir.Expression:
    if ERROR in (item.type, container.type):
        return failed(span)
    body: ir.Body = []
    if objects.special(cx, container.type, "__contains__"):
        return conditions.truth(cx, _swapped_special(cx, "__contains__", item, container, span))
    element = conversion.element_of(container.type)
    if element is TENSOR and container.type is TENSOR:
        first = held(item, body)
        equal = overloads.call(cx, "aten::eq", "in", [container, first], span)
        return after(body, conditions.truth(cx, overloads.call(cx, "aten::any", "in", [equal], span)))
    if isinstance(element, types.TupleType | types.VariadicTupleType | types.UnionType) and conversion.is_shape(
        cx, item
    ):
        item = conversion.convert(cx, item, types.VariadicTupleType(INT)) or item  # `x.shape in [(2, 3), (6,)]`
    if (item.type is TENSOR or totals.is_total(item.type)) and element and is_subtype(element, NUMBER):
        item = conversion.convert(cx, item, NUMBER) or item
    is_empty = isinstance(container, ir.Collection) and not container.items
    if (
        element is None
        or not (is_empty or _overlap(item.type, element))
        or (container.type is STR and item.type is not STR)
    ):
        return _refuse(cx, "in", "__contains__", [item, container], span)
    by_value = holds_tensors(element) and not is_empty and not isinstance(container.type, types.DictType)
    name = "ndscript::is_in.tensors" if by_value else "ndscript::is_in"
    return conversion.primitive(cx, name, BOOL, span, item, container)
