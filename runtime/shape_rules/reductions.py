"""Operators that reduce dimensions, and those that order, search or count."""

from __future__ import annotations

from ndscript.runtime.dispatch.traits import within_operands
from ndscript.typesys.comparison import differs
from ndscript.typesys.shapes.dimensions import (
    axes,
    broadcast,
    fixed,
    given,
    not_above,
    rank_range,
    replaced,
    require_rank,
    size_at,
    with_rank,
)
from ndscript.typesys.shapes.facts import Run, Shape, TensorFact, run_in
from ndscript.typesys.symbolic import UNKNOWN, Size


@within_operands
def reduced(shape: Shape, /, dim: int | list[int] | None = None, keepdim: bool = False) -> Shape:
    """No dimension, or an empty list of them, means all."""
    dims = [dim] if isinstance(dim, int) else dim
    if not dims:
        return (1,) * len(fixed(shape)) if keepdim else ()
    if not shape:
        return ()
    gone = axes(shape, dims)
    return tuple(1 if index in gone else size for index, size in enumerate(shape) if keepdim or index not in gone)


@within_operands
def tested(shape: Shape, /, dim: int | list[int] | None = None, keepdim: bool = False) -> Shape:
    """`all` and `any`, for which an empty list of dimensions means none."""
    return shape if dim == [] else reduced(shape, dim, keepdim)


def reduced_pair(one: Shape, other: Shape, /, dim: int | None = None, keepdim: bool = False) -> Shape:
    return reduced(broadcast(one, other), dim, keepdim)


def all_but_one(shape: Shape, /, dim: int) -> Shape:
    """Here -1 means that no dimension is spared."""
    if dim == -1:
        return ()
    kept = axes(fixed(shape), [dim])
    return tuple(size if index in kept else 1 for index, size in enumerate(shape))


def trace(shape: Shape, /) -> Shape:
    with_rank(shape, 2)
    return ()


def quantiles(shape: Shape, /, q: Shape, dim: int | None, keepdim: bool) -> Shape:
    return (*fixed(q), *reduced(shape, dim, keepdim))


@within_operands
def top(shape: Shape, /, k: Size, dim: int) -> Shape:
    not_above(k, size_at(shape, dim), "it cannot pick {} from a size of {}")
    return shape and replaced(shape, dim, k)


def differences(shape: Shape, /, n: Size, dim: int, prepend: Shape | None, append: Shape | None) -> Shape:
    if n == 0:
        return shape
    size = sum(size_at(part, dim) for part in (shape, prepend, append) if part is not None) - n
    return replaced(shape, dim, UNKNOWN if not isinstance(n, int) else max(size, 0) if isinstance(size, int) else size)


def coordinates(shape: Shape, /, size: Size = UNKNOWN) -> Shape:
    return (size, len(shape) if run_in(shape) is None else UNKNOWN)


def coordinate_lists(shape: Shape, /) -> list[Shape | Run]:
    return [(UNKNOWN,)] * max(len(shape), 1) if run_in(shape) is None else [Run("", (UNKNOWN,))]


def bucketed(values: Shape, /, out_int32: bool) -> TensorFact:
    return TensorFact("int32" if out_int32 else "int64", values)


def searched(sequence: Shape, values: Shape, /, out_int32: bool) -> TensorFact:
    return bucketed(values, out_int32)


def unique(shape: Shape, /, return_inverse: bool, dim: int | None = None) -> list[Shape]:
    """An operator without counts has two results, and ignores the third."""
    values = (UNKNOWN,) if dim is None else replaced(shape, dim, UNKNOWN)
    inverse = shape if dim is None else (size_at(shape, dim),)
    return [values if shape else (Run(),), inverse if return_inverse else (Run(),), (UNKNOWN,) if shape else (Run(),)]


def bin_counts(values: TensorFact, /, weights: TensorFact | None) -> TensorFact:
    with_rank(values.shape, 1)
    return TensorFact("int64" if weights is None else None, (UNKNOWN,))


def histogram(bins: Size) -> list[Shape]:
    return [(bins,), (bins + 1,)]


def histogram_counts(bins: Size) -> Shape:
    return (bins,)


def covariance(shape: Shape, /) -> Shape:
    require_rank(shape, 0, 2)
    sizes = fixed(shape)
    if len(sizes) < 2 or sizes[0] == 1:
        return ()
    given(differs(sizes[0], 1))
    return (sizes[0], sizes[0])


def integrated(shape: Shape, /, dim: int, x: Shape = (1,)) -> Shape:
    given(rank_range(x) == (1, 1))
    return replaced(shape, dim)


def integrated_stepwise(shape: Shape, /, dim: int, x: Shape | None = None) -> Shape:
    given(x is None or (UNKNOWN not in x and x == (size_at(shape, dim),)))
    return differences(shape, 1, dim, None, None)
