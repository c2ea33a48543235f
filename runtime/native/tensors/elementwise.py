"""Element-wise operators. The operator's own declaration says which dtype a call has: it is tried on one element."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.native.items import Item, Tensor, fixed
from ndscript.runtime.native.kinds import ELEMENTS
from ndscript.runtime.native.machine.assembly import (
    BIT,
    DOUBLE,
    I32,
    INT,
    SINGLE,
    Value,
)
from ndscript.runtime.native.machine.control import require
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors import functions
from ndscript.runtime.native.tensors.formulas import ARITHMETIC, LOGICAL, ON_BITS, POWERS, TESTS
from ndscript.runtime.native.tensors.loops import Formula, combined, formula, is_tensor
from ndscript.runtime.native.values.numbers import whole
from ndscript.typesys import types
from ndscript.typesys.dtypes import result_type

_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_ONES = {BIT: True, INT: 1, DOUBLE: 1.0}


def cast(value: Value, dtype: str) -> Value:
    """An element in another dtype."""
    element = ELEMENTS[dtype]
    return whole(value, element) if element in (I32, INT) else value.to(element)


def fitted(number: Value, dtype: str) -> Value:
    """A script's number as an element. Operators differ in what they make of an overflow, so that is left to them."""
    element = ELEMENTS[dtype]
    if element == SINGLE and number.is_real:
        require(~(abs(number) > _LARGEST_SINGLE) | abs(number).equals(math.inf))
    elif element == I32 and number.type == INT:
        require((number + 2**31).below(2**32))
    return cast(number, dtype)


def as_dtype(item: Tensor | Formula, dtype: str) -> Formula:
    return formula(item) if item.dtype == dtype else combined(dtype, partial(cast, dtype=dtype), item)


def sample(item: Item) -> Any:
    if is_tensor(item):
        return np.ones((1,) * len(item.sizes), item.dtype)
    if isinstance(item, Value):
        return _ONES[item.type] if item.known is None else item.known
    if item is not None and not isinstance(item, str):
        raise Declined
    return item


def tried(call: Call) -> str:
    samples = list(map(sample, call.arguments))
    try:
        with np.errstate(all="ignore"):
            dtype: str = call.operator.call(*samples).dtype.name
    except Exception:
        raise Declined from None
    if dtype not in ELEMENTS:
        raise Declined
    return dtype


def _applies(call: Call) -> bool:
    names = {taken.name for taken in call.operator.schema.parameters}
    is_reduction = call.name in ("min", "max") and "other" not in names
    return call.result is types.TENSOR and not is_reduction and "decimals" not in names


def _applied(call: Call, function: Callable[..., Value], working: str, result: str) -> Formula:
    varying = [index for index, item in enumerate(call.arguments) if is_tensor(item) or isinstance(item, Value)]
    operands: list[Formula | Value] = []
    for index in varying:
        item, is_mask = call.arguments[index], call.operator.schema.parameters[index].name in ("condition", "mask")
        operands.append(
            fitted(item, working) if isinstance(item, Value) else as_dtype(item, "bool" if is_mask else working)
        )

    def compute(*values: Value) -> Value:
        given = dict(zip(varying, values))
        return function(*[given.get(index, item) for index, item in enumerate(call.arguments)])

    return combined(result, compute, *operands)


@rule(" ".join([*ARITHMETIC, *ON_BITS, "prim::abs"]), _applies)
def _arithmetic(call: Call, *arguments: Item) -> Item:
    if (dtype := tried(call)) == "bool" and call.name not in ON_BITS:
        raise Declined
    result = _applied(call, ON_BITS.get(call.name) or ARITHMETIC[call.name], dtype, dtype)
    may_fail = call.name in ("div", "floor_divide", "remainder") and dtype.startswith("int")
    return result.settled() if may_fail else result  # It must fail even if only its shape is looked at.


@rule(" ".join([*TESTS, *LOGICAL]), _applies)
def _test(call: Call, *arguments: Item) -> Item:
    tried(call)
    if call.name in LOGICAL:
        return _applied(call, LOGICAL[call.name], "bool", "bool")
    if (working := result_type(map(sample, arguments)).name) not in ELEMENTS:
        raise Declined
    return _applied(call, TESTS[call.name], "int32" if working == "bool" else working, "bool")


@rule("pow", _applies)
def _power(call: Call, base: Item, exponent: Item) -> Item:
    dtype, known = tried(call), exponent.known if isinstance(exponent, Value) else None
    if dtype != "bool" and known in POWERS and (dtype.startswith("float") or known in (1, 2, 3)):
        return combined(dtype, POWERS[known], as_dtype(base, dtype))
    if not dtype.startswith("float") or (isinstance(exponent, Value) and known is None):
        raise Declined  # Some exponents have ways of their own, which differ at infinity.
    return _applied(call, partial(functions.from_c, "pow"), dtype, dtype)


@rule("dropout dropout_ feature_dropout alpha_dropout")
def _dropout(call: Call, tensor: Item, chance: Value, train: Value) -> Item:
    if fixed(train, "whether it trains"):
        raise Declined
    require((chance >= 0) & (chance <= 1))
    return tensor
