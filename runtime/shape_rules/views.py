"""Operators that arrange the same elements, or some of them, in another shape."""

from __future__ import annotations

from collections.abc import Callable

from ndscript.runtime.dispatch.traits import within_operands
from ndscript.typesys.comparison import differs, is_rigid
from ndscript.typesys.shapes.dimensions import (
    ShapeError,
    axes,
    axis,
    broadcast,
    dimensions,
    element_count,
    equal,
    fixed,
    given,
    inserted,
    last,
    not_above,
    opened,
    replaced,
    require_fit,
    require_rank,
    size_at,
    with_rank,
)
from ndscript.typesys.shapes.facts import Run, Shape, TensorFact, bounded, run_in, written
from ndscript.typesys.shapes.subscripts import require_index, sliced
from ndscript.typesys.symbolic import UNKNOWN, Size, minimum


@within_operands
def reshaped(shape: Shape, target: Shape, /) -> Shape:
    given(target.count(-1) < 2 and not any(isinstance(size, int) and size < -1 for size in target))
    # What both have is struck out first, as it need not be known.
    have, want = list(shape), [size for size in target if size != -1]
    for size in shape:
        if size in want and not isinstance(size, int) and size is not UNKNOWN and size != Run():
            have.remove(size)
            want.remove(size)
    count, wanted = element_count(have), element_count(want)
    if -1 not in target:
        if differs(count, wanted) and all(isinstance(size, Run) or is_rigid(size) for size in want):
            raise _unfilled(shape, target)
        return target
    if isinstance(count, int) and isinstance(wanted, int) and wanted and count % wanted:
        raise _unfilled(shape, target)
    rest = UNKNOWN if wanted == 0 else count // wanted
    return tuple(rest if size == -1 else size for size in target)


def _unfilled(shape: Shape, target: Shape) -> ShapeError:
    count = element_count(shape)
    return ShapeError(f"{count if is_rigid(count) else 'its'} elements cannot be arranged as {written(target)}")


def resized(size: Shape) -> Shape:
    return size


def like_second(shape: Shape, other: Shape, /) -> Shape:
    return other


@within_operands
def flattened(shape: Shape, /, start_dim: int = 0, end_dim: int = -1) -> Shape:
    if not shape:
        return (1,)
    run = run_in(shape)
    if run is not None and end_dim == -1 and 0 <= start_dim <= run:
        return (*shape[:start_dim], element_count(shape[start_dim:]))
    if run is not None and end_dim == -1 and start_dim > run:
        return (*opened(shape, start_dim, 0)[0], UNKNOWN)
    start, end = axis(shape, start_dim), axis(shape, end_dim)
    if start > end:
        raise ShapeError(f"dimension {start_dim} comes after dimension {end_dim}")
    return (*shape[:start], element_count(shape[start : end + 1]), *shape[end + 1 :])


def unflattened(shape: Shape, /, dim: int, sizes: Shape) -> Shape:
    return bounded(replaced(shape, dim, *reshaped((size_at(shape, dim),), sizes)))


def squeezed(shape: Shape, /, dim: int | list[int] | None = None) -> Shape:
    if not shape:
        return ()
    chosen = range(len(fixed(shape))) if dim is None else axes(shape, [dim] if isinstance(dim, int) else dim)
    sizes = fixed(tuple(shape[index] for index in chosen))
    given(all(size == 1 or differs(size, 1) for size in sizes))
    return tuple(size for index, size in enumerate(shape) if size != 1 or index not in chosen)


def unsqueezed(shape: Shape, /, dim: int) -> Shape:
    return inserted(shape, dim, 1)


def at_least(rank: int) -> Callable[[Shape], Shape]:
    def rule(shape: Shape, /) -> Shape:
        if sum(not isinstance(size, Run) for size in shape) >= rank:
            return shape
        sizes = fixed(shape)
        return (*(1,) * (2 - len(sizes)), *sizes, 1) if rank == 3 else (*(1,) * (rank - len(sizes)), *sizes)

    return rule


def transposed(shape: Shape, one: int, other: int, /) -> Shape:
    if not shape:
        return ()
    if run_in(shape) is not None and len(shape) > 1 and max(one, other) < 0 and min(one, other) >= -64:
        lead, back = last(shape, -min(one, other))
        shape = (*lead, *back)
    sizes, first, second = list(shape), axis(shape, one), axis(shape, other)
    sizes[first], sizes[second] = sizes[second], sizes[first]
    return tuple(sizes)


def matrix_transposed(shape: Shape, /) -> Shape:
    return transposed(shape, -2, -1)


def reversed_dimensions(shape: Shape, /) -> Shape:
    return fixed(shape)[::-1]


def at_most_matrix_transposed(shape: Shape, /) -> Shape:
    require_rank(shape, 0, 2)
    return reversed_dimensions(shape)


def permuted(shape: Shape, /, dims: Shape) -> Shape:
    order = fixed(dims)
    if run_in(shape) is None and len(shape) != len(order):
        raise ShapeError(f"the order {written(order)} is for {dimensions(len(order))}, but it has {len(shape)}")
    sizes = with_rank(shape, len(order))
    if all(isinstance(dim, int) for dim in order):
        axes(sizes, order)
    return tuple(size_at(sizes, dim) for dim in order)


def moved(shape: Shape, /, source: int | list[int], destination: int | list[int]) -> Shape:
    sizes = fixed(shape)
    if not sizes:
        return ()
    taken, placed = (axes(sizes, [dims] if isinstance(dims, int) else dims) for dims in (source, destination))
    given(len(taken) == len(placed))
    result = [size for index, size in enumerate(sizes) if index not in taken]
    for place, index in sorted(zip(placed, taken)):
        result.insert(place, sizes[index])
    return tuple(result)


def expanded(shape: Shape, /, size: Shape) -> Shape:
    if run_in(size) is not None:
        require_fit(shape, tuple(UNKNOWN if found == -1 else found for found in size), "the tensor")
        return tuple(UNKNOWN if found == -1 else found for found in size)
    given(not any(isinstance(found, int) and found < -1 for found in size))
    target = tuple(
        size_at(shape, dim) if found == -1 and -dim <= len(shape) else UNKNOWN if found == -1 else found
        for dim, found in zip(range(-len(size), 0), size)
    )
    return expanded_as(shape, target)


def expanded_as(shape: Shape, other: Shape, /) -> Shape:
    require_fit(shape, other, "the tensor")
    return other


def broadcast_together(tensors: list[TensorFact], /) -> list[TensorFact]:
    given(all(type(tensor) is TensorFact for tensor in tensors))
    shape = broadcast(*(tensor.shape for tensor in tensors))
    return [TensorFact(tensor.dtype, shape) for tensor in tensors]


def as_real(shape: Shape, /) -> Shape:
    return (*shape, 2)


def as_complex(shape: Shape, /) -> Shape:
    lead, (pair,) = last(shape, 1)
    equal(pair, 2, "the last size and that of a pair")
    return lead


def reinterpreted(shape: Shape, /) -> Shape:
    return shape and replaced(shape, -1, UNKNOWN)


def selected(shape: Shape, /, dim: int, index: Size) -> Shape:
    require_rank(shape, 1, float("inf"))
    require_index(index, size_at(shape, dim))
    return replaced(shape, dim)


def slice_of(shape: Shape, /, dim: int, start: Size | None, end: Size | None, step: Size) -> Shape:
    return replaced(shape, dim, sliced(size_at(shape, dim), start, end, step))


def narrowed(shape: Shape, /, dim: int, start: Size, length: Size) -> Shape:
    first = start if isinstance(start, int) and start >= 0 else 0
    not_above(first + length, size_at(shape, dim), "it would reach to {}, but the size is {}")
    return replaced(shape, dim, length)


def unfolded(shape: Shape, /, dimension: int, size: Size, step: Size) -> Shape:
    length = size_at(shape, dimension)
    not_above(size, length, "a window of {} does not fit a size of {}")
    return (*replaced(shape, dimension, (length - size) // step + 1), size)


def _diagonal_length(rows: Size, columns: Size, offset: Size) -> Size:
    if not isinstance(offset, int):
        return UNKNOWN
    length = minimum(rows + min(offset, 0), columns - max(offset, 0))
    return max(length, 0) if isinstance(length, int) else length


def diagonal_of(shape: Shape, /, offset: Size, dim1: int, dim2: int) -> Shape:
    pair = axes(shape, (dim1, dim2))
    length = _diagonal_length(size_at(shape, dim1), size_at(shape, dim2), offset)
    return (*(size for index, size in enumerate(shape) if index not in pair), length)


def diagonal_embedded(shape: Shape, /, offset: int, dim1: int = -2, dim2: int = -1) -> Shape:
    given(shape)
    lead, (length,) = last(shape, 1)
    square = (*lead, length + abs(offset), length + abs(offset))
    return square if {dim1, dim2} == {-2, -1} else moved(square, [-2, -1], [dim1, dim2])


def diag(shape: Shape, /, diagonal: Size) -> Shape:
    require_rank(shape, 1, 2)
    sizes = fixed(shape)
    if len(sizes) == 2:
        return (_diagonal_length(*sizes, diagonal),)
    return diagonal_embedded(sizes, diagonal) if isinstance(diagonal, int) else (UNKNOWN, UNKNOWN)


def diagonal_of_all(shape: Shape, /, offset: int) -> Shape:
    return diagonal_embedded((element_count(shape),), offset)


def rotated(shape: Shape, /, k: int, dims: list[int]) -> Shape:
    given(len(dims) == 2)
    return transposed(shape, *dims) if k % 2 else shape
