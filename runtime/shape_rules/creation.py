"""Operators that make a tensor from sizes and numbers."""

from __future__ import annotations

import math

from ndscript.runtime.dispatch.traits import within_operands
from ndscript.typesys.comparison import is_rigid, sign
from ndscript.typesys.shapes.dimensions import fixed, given, require_rank, size_at
from ndscript.typesys.shapes.facts import NumberFact, Shape, TensorFact
from ndscript.typesys.symbolic import UNKNOWN, Size, Symbolic

_ZERO, _ONE = NumberFact(0, "int64"), NumberFact(1, "int64")


def of_size(size: Shape) -> Shape:
    given(not any(isinstance(found, int) and found < 0 for found in size))
    return size


def filled(size: Shape, fill_value: NumberFact) -> TensorFact:
    return TensorFact(fill_value.dtype, of_size(size))


@within_operands
def no_dimensions() -> Shape:
    return ()


def from_data(data: TensorFact, /) -> TensorFact:
    return data


def vector(length: Size, /) -> Shape:
    return of_size((length,))


def identity(n: Size, m: Size | None = None) -> Shape:
    return of_size((n, n if m is None else m))


def _steps(start: NumberFact, end: NumberFact, step: NumberFact) -> Size:
    first, stop, stride = start.value, end.value, step.value
    if isinstance(first, int | Symbolic) and isinstance(stop, int | Symbolic) and isinstance(stride, int) and stride:
        count = (stop - first + stride - (1 if stride > 0 else -1)) // stride
        return UNKNOWN if is_rigid(count) and sign(count) == -1 else count
    if isinstance(first, int | float) and isinstance(stop, int | float) and isinstance(stride, int | float) and stride:
        exact = (stop - first) / stride
        return math.ceil(exact) if 0 <= exact < math.inf else UNKNOWN
    # `arange(0.0, n)` is as long as `arange(0, n)`.
    whole = [
        NumberFact(int(v), None) if isinstance(v, float) and v.is_integer() else None for v in (first, stop, stride)
    ]
    return _steps(*(new or old for new, old in zip(whole, (start, end, step)))) if any(whole) else UNKNOWN


def arange(
    end: NumberFact, start: NumberFact = _ZERO, step: NumberFact = _ONE, dtype: Size | None = None
) -> TensorFact:
    kinds = {start.dtype, end.dtype, step.dtype}
    inferred = "float32" if "float32" in kinds else "int64" if kinds == {"int64"} else None
    # For an integer dtype, torch rounds the bounds before it counts.
    rounded = dtype is not None and dtype not in (5, 6, 7, 15) and inferred != "int64"
    return TensorFact(inferred, (UNKNOWN if rounded else _steps(start, end, step),))


def inclusive_range(start: NumberFact, end: NumberFact, step: NumberFact = _ONE) -> Shape:
    first, stop, stride = start.value, end.value, step.value
    if isinstance(first, int) and isinstance(stop, int) and isinstance(stride, int) and stride:
        return of_size(((stop - first) // stride + 1,))
    return (UNKNOWN,)


def spaced(start: TensorFact, end: TensorFact, /, steps: Size) -> TensorFact:
    real = not (start.may_be("complex") or end.may_be("complex"))
    return TensorFact("float32" if real else None, of_size((steps,)))


def triangle_indices() -> Shape:
    return (2, UNKNOWN)


def shape_as_tensor(shape: Shape, /) -> Shape:
    return (len(fixed(shape)),)


def positions_along(shape: Shape, /, dim: int) -> Shape:
    return (size_at(shape, dim),)


def drawn(weights: Shape, /, num_samples: Size) -> Shape:
    require_rank(weights, 1, 2)
    return (*fixed(weights)[:-1], num_samples)
