"""What the operators on Python's own values cost: nothing to speak of, a few bytes, or as much as their arguments say.

An operator that is in no table here is charged for its result afterwards, and the clock is read. That serves wherever
the result is at most a few times as large as the arguments, which the call holds already.
"""

import re
from collections.abc import Callable, Sized
from sys import getsizeof
from typing import Any

from ndscript.runtime.core.values import TensorKeyed
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.typesys import types
from ndscript.typesys.types import Type

NUMBER, PLACE, ENTRY, TEXT, OBJECT = 32, 8, 48, 80, 64  # Bytes, as CPython lays these out.
_SCALARS = {*types.NUMBERS, types.NUMBER, types.NONE, types.DEVICE, types.GENERATOR}
_VARIABLE = (types.ListType, types.SetType, types.DictType, types.VariadicTupleType, types.SequenceType)


def words(names: str) -> frozenset[str]:
    return frozenset(names.split())


def each(names: str, value: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


# Operators that take constant time, with the bytes that they may allocate. The overload is named only where it matters.
_CONSTANT: dict[str, int] = {
    **each("len __getitem__ select.t get __contains__.dict __is__ __isnot__ ord wait ndscript::truth prim::id", 0),
    **each("pop.dict pop.default pop.optional pop.set popitem Delete.dict remove.set discard", 0),
    **each("prim::EnumName prim::EnumValue _unwrap_optional prim::unchecked_unwrap_optional", 0),
    **each("eq.str ne.str lt.str le.str gt.str ge.str startswith endswith ndscript::exception_arguments", 0),
    **each("ndscript::next ndscript::set_exception_arguments", 0),
    **each("__getitem__.str str.int hex oct bin chr", TEXT),
    **each("ndscript::range ndscript::iter ndscript::future", OBJECT),
    **each("ndscript::enumerate ndscript::zip ndscript::map ndscript::filter", 4 * OBJECT),
    **each("append.t", PLACE + NUMBER),
    **each("_set_item.t", NUMBER),
    **each("_set_item.dict setdefault add.set", ENTRY + 2 * NUMBER),
}
# Operators that compare or hash an argument all the way down, with the position of that argument.
_COMPARED: dict[str, int] = {
    **each("eq ne ndscript::eq ndscript::ne ndscript::lt ndscript::le ndscript::gt ndscript::ge ndscript::is_in", 0),
    **each("hash sort sorted ndscript::sort ndscript::sorted ndscript::min ndscript::max prim::min prim::max", 0),
    **each("ndscript::set dict.pairs", 0),
    **each("__contains__ index count remove discard add.set ndscript::member update union intersection", 1),
    **each("__getitem__.dict _set_item.dict get setdefault pop.dict pop.default pop.optional Delete.dict", 1),
}


def _listed(table: dict[str, Any], operator: Operator) -> Any:
    name = operator.name.removeprefix("aten::")
    return table.get(f"{name}.{operator.overload}", table.get(name))


def constant_cost(operator: Operator) -> int | None:
    """The bytes that an operator of constant time may allocate. None for any other operator."""
    schema = operator.schema
    if (cost := _listed(_CONSTANT, operator)) is not None:
        return int(cost)
    is_arithmetic = all(part.type in _SCALARS for part in (*schema.parameters, *schema.returns))
    return 0 if is_arithmetic and not schema.variadic else None


def compared_position(operator: Operator) -> int | None:
    position: int | None = _listed(_COMPARED, operator)
    return position


def can_unfold(type_: Type, around: int = 0) -> bool:
    """Whether a small value of this type can stand for a vast one, as `[[0] * n] * n` does."""
    around += isinstance(type_, _VARIABLE)
    parts = type_.elements if isinstance(type_, types.NamedTupleType) else type_.parts
    return type_ is types.ANY or around > 1 or any(can_unfold(part, around) for part in parts)


def unfolded(value: Any, known: dict[int, int] | None = None) -> int:
    """How many items `value` has at all depths, where a container counts again each time that it appears."""
    if not isinstance(value, list | tuple | dict | TensorKeyed | set):
        return 0
    known = {} if known is None else known
    if id(value) not in known:
        items = value.values() if isinstance(value, dict | TensorKeyed) else value
        is_flat = {int, float, bool, str}.issuperset(map(type, items))
        known[id(value)] = len(value) + (0 if is_flat else sum([unfolded(item, known) for item in items]))
    return known[id(value)]


def _width(*texts: str) -> int:
    """The bytes for each character of a string that is made from `texts`."""
    return max(1 if text.isascii() else min((getsizeof(text) - 56) // len(text), 4) for text in texts)


def _length(items: Any) -> int:
    return len(items) if isinstance(items, Sized) else 0


def _joined(separator: str, pieces: Any) -> int:
    wide = not (separator.isascii() and all(map(str.isascii, pieces)))
    length = sum(map(len, pieces)) + len(separator) * max(len(pieces) - 1, 0)
    return length * (_width(separator, *set(pieces)) if wide else 1)


def _replaced(text: str, old: str, new: str, most: int) -> int:
    count = text.count(old) if most < 0 else min(text.count(old), most)
    return (len(text) + count * (len(new) - len(old))) * _width(text, new)


def _split(text: str, separator: str | None, most: int) -> int:
    count = text.count(separator) if separator else len(text) // 2
    if not separator and count > 1000:
        count = sum(len(text[start : start + 4096].split()) for start in range(0, len(text), 4096))
    return len(text) + (count if most < 0 else min(count, most)) * OBJECT


def _padded(text: str, width: int, filler: str = "0") -> int:
    return width * _width(text, filler)


def _percent_formatted(template: str, values: Any) -> int:
    """The widths and the strings. Other values are charged for as they are shown."""
    fields = re.findall(r"[%)]([-+ #.*\d]+)" if "%(" in template else r"%%|%([-+ #.*\d]+)", template)
    size = sum(float(digits) for field in fields for digits in re.findall(r"\d+", field))
    is_named = isinstance(values, dict) and "%(" in template
    shown = list(values.values() if is_named else values if isinstance(values, tuple) else [values])
    if "*" in "".join(fields):
        size += sum(abs(value) for value in shown if type(value) is int)
    lengths = [len(value) for value in shown if type(value) is str]
    return int(min(size, 2**63)) + (max(lengths, default=0) * template.count("%(") if is_named else sum(lengths))


_SIZES: dict[str, Callable[..., int]] = {
    "ndscript::percent_format": _percent_formatted,
    "percentFormat": lambda template, *values: _percent_formatted(template, values),
    "add.str": lambda one, other: (len(one) + len(other)) * _width(one, other),
    "mul.str": lambda text, count: len(text) * count * _width(text),
    "mul.str_right": lambda count, text: len(text) * count * _width(text),
    **each("ljust rjust center zfill", _padded),
    "expandtabs": lambda text, size: (len(text) + text.count("\t") * size) * _width(text),
    "replace": _replaced,
    "join": _joined,
    **each("split.str split.python rsplit", _split),
    "splitlines": lambda text, keep: len(text) + sum(map(text.count, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")) * OBJECT,
    **each("list list.iterable", lambda items: _length(items) * (PLACE + TEXT * _makes_letters(items))),
    "add.t": lambda one, other: (len(one) + len(other)) * PLACE,
    **each("mul.left_t mul.tuple", lambda items, count: len(items) * count * PLACE),
    "mul.right_": lambda count, items: len(items) * count * PLACE,
    "mul_.t": lambda items, count: len(items) * (count - 1) * PLACE,
    **each("add_.t extend.t", lambda items, more: _length(more) * (PLACE + TEXT * _makes_letters(more))),
    "ndscript::set_slice": lambda items, start, end, step, more: (_length(more) - len(items[start:end:step])) * PLACE,
    "prim::rangelist": lambda count: count * (PLACE + NUMBER),
    "items.dict": lambda entries: len(entries) * OBJECT,
}


def _makes_letters(items: Any) -> bool:
    return isinstance(items, str) and not items.isascii()


def size_rule(operator: Operator) -> Callable[..., int] | None:
    """From the arguments to the bytes that the operator will allocate, where that can be many."""
    rule: Callable[..., int] | None = _listed(_SIZES, operator)
    return rule


# Where the test holds, the operator is quick and allocates no more than so many bytes. `{0}` is the first argument.
_SMALL: dict[str, tuple[str, int]] = {
    "add.str": ("len({0}) + len({1}) < 64", TEXT + 64),
    "add.t": ("len({0}) + len({1}) < 24", OBJECT + 24 * PLACE),
    **each("slice.t copy.t", ("len({0}) < 24", OBJECT + 24 * PLACE)),
    **each("slice.str strip lstrip rstrip lower upper", ("len({0}) < 64", TEXT + 64)),
    "pop.t": ("{1} == -1 or len({0}) < 10_000", 0),
    "insert.t": ("len({0}) < 10_000", PLACE + NUMBER),
}


def small_case(operator: Operator) -> tuple[str, int] | None:
    case: tuple[str, int] | None = _listed(_SMALL, operator)
    return case
