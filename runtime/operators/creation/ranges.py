"""Evenly spaced numbers, and the indices of triangles."""

from collections.abc import Callable
from math import ceil, floor, isfinite
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, family, operator
from ndscript.runtime.dispatch.dtype_rules import irregular, same
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.creation.numbers import fitted, single
from ndscript.runtime.operators.creation.options import OPTIONS, PLACEMENT, chosen
from ndscript.runtime.operators.views.axes import existing_axis
from ndscript.runtime.operators.views.memory import impossible_shape
from ndscript.runtime.shape_rules import creation as creation_rules
from ndscript.typesys.dtypes import (
    ALL,
    ALL_AND_COMPLEX,
    COMPLEX64,
    EVERY,
    FLOAT32,
    FLOAT64,
    HALVES,
    INT32,
    INT64,
    DType,
    aten_name,
    category,
)

family(kind=Kind.FACTORY, gives_rows=True)

_REAL = ALL | HALVES


def _counting(count: int) -> Array:
    if count >= 2**59:
        raise impossible_shape([count])
    return np.arange(count)


def _progression(start: Any, end: Any, step: Any, dtype: DType, inclusive: bool) -> Array:
    start, end, step = (fitted(number, FLOAT64) for number in (start, end, step))
    if not (isfinite(start) and isfinite(end)):
        raise RuntimeError(f"unsupported range: {start} -> {end}")
    if not (step > 0 and end >= start) and not (step < 0 and end <= start):
        raise RuntimeError(f"a step of {step} does not lead from {start} to {end}")
    # With a narrower integer dtype, `arange` counts its elements before it drops the fractions.
    if dtype == INT64 or (inclusive and category(dtype) == 1):
        start, end, step = (int(fitted(number, INT64)) for number in (start, end, step))
        if not step:
            raise RuntimeError("the step of an integer range must be at least 1 in size")
        count = (end - start) // step + 1 if inclusive else -((start - end) // step)
    else:
        steps = min((end - start) / step, 2.0**62)
        count = floor(steps) + 1 if inclusive else ceil(steps)
    kind = float if category(dtype) == 2 else lambda number: int(fitted(number, INT64))
    values: Array = _counting(count) * kind(step) + kind(start)
    return values.astype(dtype, copy=False)


@operator(
    f"arange.start_step(Scalar start, Scalar end, Scalar step=1, *, {OPTIONS}) -> Tensor",
    dtypes=_REAL,
    result=irregular,
    shape=creation_rules.arange,
)
def arange(start: Any, end: Any, step: Any, *options: Any) -> Array:
    if type(start) is type(end) is type(step) is int and step > 0 and -(2**52) < start <= end < 2**52:
        dtype = chosen(INT64, *options)
        return np.arange(start, end, step).astype(dtype, copy=False)
    whole = all(isinstance(number, int) for number in (start, end, step))
    return _progression(start, end, step, chosen(INT64 if whole else FLOAT32, *options), inclusive=False)


@operator(f"arange(Scalar end, *, {OPTIONS}) -> Tensor", dtypes=_REAL, result=irregular, shape=creation_rules.arange)
def arange_to(end: Any, *options: Any) -> Array:
    return arange(0, end, 1, *options)


@operator(
    f"arange.start(Scalar start, Scalar end, *, {OPTIONS}) -> Tensor",
    dtypes=_REAL,
    result=irregular,
    shape=creation_rules.arange,
)
def arange_between(start: Any, end: Any, *options: Any) -> Array:
    return arange(start, end, 1, *options)


@operator(
    f"range.step(Scalar start, Scalar end, Scalar step=1, *, {OPTIONS}) -> Tensor",
    dtypes=_REAL,
    shape=creation_rules.inclusive_range,
)
def closed_range(start: Any, end: Any, step: Any, *options: Any) -> Array:
    return _progression(start, end, step, chosen(FLOAT32, *options), inclusive=True)


@operator(
    f"range(Scalar start, Scalar end, *, {OPTIONS}) -> Tensor", dtypes=_REAL, shape=creation_rules.inclusive_range
)
def closed_range_between(start: Any, end: Any, *options: Any) -> Array:
    return closed_range(start, end, 1, *options)


@operator(
    "_dim_arange(Tensor like, int dim) -> Tensor",
    dtypes=EVERY,
    result=same.giving(INT64),
    shape=creation_rules.positions_along,
    derivative=CONSTANT,
)
def dim_arange(tensor: Array, dim: int) -> Array:
    return np.arange(tensor.shape[existing_axis(dim, tensor.ndim)])


def _spaced(start: Any, end: Any, steps: int, options: tuple[Any, ...]) -> tuple[Array, DType]:
    """The points from `start` to `end` in double precision, and the dtype that is wanted."""
    ends = [single(point, "an end of the range") if isinstance(point, np.ndarray) else point for point in (start, end)]
    is_complex = any(isinstance(point, complex) for point in ends)
    dtype = chosen(COMPLEX64 if is_complex else FLOAT32, *options)
    if is_complex and dtype.kind != "c":
        raise RuntimeError(f"a range between complex numbers cannot have the dtype {aten_name(dtype)}")
    if steps < 0:
        raise RuntimeError(f"the number of steps must be non-negative, not {steps}")
    if steps < 2:
        return np.full(steps, ends[0]), dtype
    first, last = np.array([fitted(point, dtype) for point in ends], dtype).tolist()
    # Each half is counted from its own end, so both ends are exact and the points are symmetric.
    offsets = _counting((steps + 1) // 2) * ((last - first) / (steps - 1))
    return np.concatenate([first + offsets[: steps // 2], last - offsets[::-1]]), dtype


def _stored(points: Array, dtype: DType) -> Array:
    return np.array([fitted(points.item(), dtype)], dtype) if points.size == 1 else points.astype(dtype)


def _between_ends(name: str, further: str) -> Callable[[Any], Any]:
    ends = [("", "Scalar", "Scalar")]
    ends += [
        (f".{start}_{end}", start, end)
        for start, end in (("Tensor", "Tensor"), ("Tensor", "Scalar"), ("Scalar", "Tensor"))
    ]
    schemas = (
        f"{name}{overload}({start} start, {end} end, int steps{further}, *, {OPTIONS}) -> Tensor"
        for overload, start, end in ends
    )
    return operator(*schemas, dtypes=ALL_AND_COMPLEX | HALVES, result=irregular.of(), shape=creation_rules.spaced)


@_between_ends("linspace", "")
def linspace(start: Any, end: Any, steps: int, *options: Any) -> Array:
    return _stored(*_spaced(start, end, steps, options))


@_between_ends("logspace", ", float base=10.")
def logspace(start: Any, end: Any, steps: int, base: float, *options: Any) -> Array:
    points, dtype = _spaced(start, end, steps, options)
    return _stored(base**points, dtype)


def _triangle_indices(name: str, upper: bool) -> None:
    @operator(
        f"{name}(int row, int col, int offset=0, *, ScalarType? dtype=4, {PLACEMENT}) -> Tensor",
        dtypes=EVERY,
        result=irregular,
        shape=creation_rules.triangle_indices,
        scratch=scratch.triangle,
    )
    def kernel(rows: int, columns: int, offset: int, *options: Any) -> Array:
        dtype = chosen(INT64, *options)
        if dtype not in (INT32, INT64):
            raise NotImplementedError(f"{name} not implemented for '{aten_name(dtype)}'")
        if rows < 0 or columns < 0:
            raise RuntimeError(f"{name} needs sizes that are not negative, but got {rows} and {columns}")
        offset = min(max(offset, -rows), columns)
        top, bottom = (0, min(rows, columns - offset)) if upper else (max(-offset, 0), rows)
        lines = _counting(bottom - top if columns else 0) + top
        ends = columns if upper else np.minimum(lines + offset + 1, columns)
        lengths = ends - np.maximum(lines + offset, 0) if upper else ends
        column = _counting(int(np.sum(lengths, dtype=FLOAT64))) + np.repeat(ends - np.cumsum(lengths), lengths)
        return np.array([np.repeat(lines, lengths), column]).astype(dtype, copy=False)


_triangle_indices("tril_indices", upper=False)
_triangle_indices("triu_indices", upper=True)
