"""The way from a call straight to a ufunc, for operands that need no promotion.

On small tensors a Python call costs a good part of what the arithmetic does, so each shape of schema has a function of
its own, without loops or starred arguments. Whatever is unusual, failure included, is left to the general way, which
has the rules and the messages. A ufunc fails before it writes, so trying twice is safe.
"""

from functools import lru_cache
from math import prod
from typing import Any, TypeVar, cast

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.typesys.dtypes import INT64, DType
from ndscript.typesys.schema import Schema
from ndscript.typesys.types import TENSOR

REMEMBERED: set[Any] = set()
_F = TypeVar("_F", bound=Kernel)
_ONE = 1  # Compared by identity, since an `alpha` of 1.0 or True is refused for some dtypes.


def remembered(function: _F) -> _F:
    """For a function of numbers and dtypes that makes a small array. That is shared: never write to it."""
    result: Any = lru_cache(maxsize=256)(function)
    REMEMBERED.add(result)
    return cast(_F, result)


@remembered
def constant(number: complex, dtype: DType) -> Array:
    """A number as an operand, which a ufunc takes in half the time of a Python number.

    The cache does not tell 0.0 from -0.0.
    """
    return np.array(number, dtype)


@remembered
def ones(dtype: DType, *shape: int) -> Array:
    """For summing by a product."""
    return np.ones(shape, dtype)


@remembered
def multiples(step: int, *shape: int) -> Array:
    """0, `step`, 2 * `step` and so on."""
    return (np.arange(prod(shape)) * step).reshape(shape)


def _by_number(dtypes: frozenset[DType]) -> dict[type, frozenset[DType]]:
    """For each type of number, those of `dtypes` that hold it without promotion or wrapping."""
    inexact = frozenset(dtype for dtype in dtypes if dtype.kind in "fc")
    return {float: inexact, int: inexact | (dtypes & {INT64}), bool: frozenset(), complex: frozenset()}


def straight_to_ufunc(schema: Schema, ufunc: Kernel, dtypes: frozenset[DType], general: Kernel) -> Kernel:
    """For a schema of one tensor, or of two operands and perhaps `alpha`."""
    holding, scaled = _by_number(dtypes), len(schema.parameters) == 3

    def unary(tensor: Array) -> Any:
        return ufunc(tensor, out=...) if tensor.dtype in dtypes else general(tensor)

    def with_tensor(left: Array, right: Array, alpha: Any = _ONE) -> Any:
        dtype = left.dtype
        if dtype is right.dtype and dtype in dtypes and alpha is _ONE:
            try:
                return ufunc(left, right, out=...)
            except ValueError:
                pass
        return general(left, right, alpha) if scaled else general(left, right)

    def with_number(left: Array, right: Any, alpha: Any = _ONE) -> Any:
        dtype = left.dtype
        if dtype in holding[type(right)] and alpha is _ONE:
            return ufunc(left, constant(right, dtype) if right else right, out=...)
        return general(left, right, alpha) if scaled else general(left, right)

    if schema.parameters[0].type is not TENSOR:
        return general
    if len(schema.parameters) == 1:
        return unary
    return with_tensor if schema.parameters[1].type is TENSOR else with_number


def ufunc_in_place(schema: Schema, ufunc: Kernel, dtypes: frozenset[DType], general: Kernel) -> Kernel:
    """The same, with the result written to the first operand. A stride of 0 may mean an expanded tensor."""
    dtypes = frozenset(dtype for dtype in dtypes if dtype.kind != "c")  # `abs_` must refuse these.
    holding, scaled = _by_number(dtypes), len(schema.parameters) == 3

    def unary(tensor: Array) -> Any:
        # numpy's `negative` reads the wrong elements where both its operand and its result have gaps.
        if tensor.dtype in dtypes and 0 not in tensor.strides and (ufunc is not np.negative or tensor.flags.forc):
            try:
                return ufunc(tensor, out=tensor)
            except ValueError:
                pass
        return general(tensor)

    def with_tensor(left: Array, right: Array, alpha: Any = _ONE) -> Any:
        dtype = left.dtype
        if dtype is right.dtype and dtype in dtypes and alpha is _ONE and 0 not in left.strides:
            try:
                return ufunc(left, right, out=left)
            except ValueError:
                pass
        return general(left, right, alpha) if scaled else general(left, right)

    def with_number(left: Array, right: Any, alpha: Any = _ONE) -> Any:
        dtype = left.dtype
        if dtype in holding[type(right)] and alpha is _ONE and 0 not in left.strides:
            try:
                return ufunc(left, constant(right, dtype) if right else right, out=left)
            except ValueError:
                pass
        return general(left, right, alpha) if scaled else general(left, right)

    if len(schema.parameters) == 1:
        return unary
    return with_tensor if schema.parameters[1].type is TENSOR else with_number
