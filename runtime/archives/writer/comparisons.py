"""Truth, equality and order of compound values, spelled out part by part."""

from __future__ import annotations

from ndscript.runtime.archives.writer import iteration
from ndscript.runtime.archives.writer.body import Body, Indexed, Value
from ndscript.runtime.archives.writer.script import refuse
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, without
from ndscript.typesys.types import BOOL, FLOAT, INT, NONE, NUMBER, STR, TENSOR, ListType, OptionalType, Type

_REAL = (INT, FLOAT, NUMBER)


def truth(body: Body, value: Value) -> Value:
    type_ = value.type
    if type_ is BOOL:
        return value
    if type_ in (INT, FLOAT, TENSOR):
        return body.apply("Bool", BOOL, value)
    if type_ is NUMBER:
        return body.apply("ne", BOOL, value, "0")
    if type_ is STR or isinstance(type_, ListType | types.DictType | types.VariadicTupleType):
        return body.apply("gt", BOOL, body.apply("len", INT, value), "0")
    if isinstance(type_, OptionalType):
        is_true = body.apply("__isnot__", BOOL, value, "None")
        with body.block(f"if {is_true.text}"):
            body.assign(is_true, truth(body, _present(body, value)))
        return is_true
    if isinstance(type_, types.EnumType) and body.script.is_mixed(type_):
        return truth(body, body.copy(Value(f"({value.text}).value", type_.value_type)))
    if type_ is NONE or isinstance(type_, FIXED_TUPLES):
        return Value(str(bool(getattr(type_, "elements", ()))), BOOL)
    if isinstance(type_, types.ClassType | types.EnumType) and not {"__bool__", "__len__"} & type_.methods.keys():
        return Value("True", BOOL)
    return refuse(f"the truth of a `{types.describe(type_)}`", body.span)


def _present(body: Body, value: Value) -> Value:
    return body.hold(body.fitted(value, without(value.type, NONE)))


def equal(body: Body, one: Value, other: Value) -> Value:
    left, right = one.type, other.type
    if NONE in (left, right):
        return body.apply("__is__", BOOL, one, other)
    if isinstance(left, OptionalType) or isinstance(right, OptionalType):
        return _optionals(body, one, other)
    if isinstance(left, FIXED_TUPLES) and isinstance(right, FIXED_TUPLES):
        same = body.copy(Value(str(len(left.elements) == len(right.elements)), BOOL))
        for pair in zip(iteration.tuple_items(one), iteration.tuple_items(other)):
            with body.block(f"if {same.text}"):
                body.assign(same, equal(body, *map(body.hold, pair)))
        return same
    are_tuples = all(isinstance(side, (*FIXED_TUPLES, types.VariadicTupleType)) for side in (left, right))
    if are_tuples or (isinstance(left, ListType) and isinstance(right, ListType)):
        return _lists(body, iteration.sequence(body, one), iteration.sequence(body, other))
    if left is right is TENSOR:
        return truth(body, body.apply("eq", TENSOR, one, other))
    is_simple = left in (BOOL, STR, types.COMPLEX, types.DEVICE) or isinstance(left, types.EnumType)
    if (left in _REAL and right in _REAL) or (left is right and is_simple):
        return body.apply("eq", BOOL, one, other)
    if left is right and isinstance(left, types.ClassType):
        if "__eq__" not in left.methods:
            return body.apply("__is__", BOOL, one, other)
        if left.methods["__eq__"] is types.FunctionType([left], BOOL):
            return body.copy(Value(f"({one.text}).{body.script.method_name(left, '__eq__')}({other.text})", BOOL))
    return refuse(f"`==` of `{types.describe(left)}` and `{types.describe(right)}`", body.span)


def _optionals(body: Body, one: Value, other: Value) -> Value:
    absent = [body.apply("__is__", BOOL, value, "None") for value in (one, other)]
    same = body.apply("__and__", BOOL, *absent)
    with body.block(f"if {body.negation(body.apply('__or__', BOOL, *absent)).text}"):
        body.assign(same, equal(body, _present(body, one), _present(body, other)))
    return same


def _lists(body: Body, one: Indexed, other: Indexed) -> Value:
    same = body.apply("eq", BOOL, one.length, other.length)
    with body.counting(one.length.text) as index, body.block(f"if {same.text}"):
        body.assign(same, equal(body, body.hold(one.item(index)), body.hold(other.item(index))))
    return same


def require_order(body: Body, type_: Type) -> None:
    """That torch can sort items of `type_`."""
    if isinstance(type_, FIXED_TUPLES):
        for part in type_.elements:
            require_order(body, part)
    elif isinstance(type_, types.ClassType) and type_.methods.get("__lt__") is types.FunctionType([type_], BOOL):
        body.script.method_name(type_, "__lt__")
    elif type_ not in (INT, FLOAT, BOOL, STR, TENSOR):
        refuse(f"sorting items of `{types.describe(type_)}`", body.span)
