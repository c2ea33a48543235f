"""Operators that join, split or repeat tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from math import comb
from typing import Any

from ndscript.runtime.shape_rules.views import at_least
from ndscript.typesys.comparison import differs, is_rigid, sign
from ndscript.typesys.shapes.dimensions import (
    axis,
    element_count,
    equal,
    fixed,
    given,
    inserted,
    last,
    replaced,
    require_rank,
    same_shape,
    size_at,
)
from ndscript.typesys.shapes.facts import ANY_SHAPE, MOST_ITEMS, Run, Shape, run_in
from ndscript.typesys.shapes.subscripts import sliced
from ndscript.typesys.symbolic import UNKNOWN, Size, exact_quotient, maximum, product

Joining = Callable[[list[Shape | Run]], Shape]


def _present(tensors: Sequence[Shape | Run]) -> list[Shape]:
    """The shapes that a list has for certain or, failing that, the one that all its tensors have."""
    given(tensors)
    return [shape for shape in tensors if not isinstance(shape, Run)] or _possible(tensors)


def _possible(tensors: Sequence[Shape | Run]) -> list[Shape]:
    return [shape.each if isinstance(shape, Run) else shape for shape in tensors]


def _all_known(tensors: Sequence[Shape | Run]) -> list[Shape]:
    given(run_in(tuple(tensors)) is None)
    return _present(tensors)


def _may_be_skipped(shape: Shape) -> bool:
    """`cat` leaves out any tensor of shape [0], whatever the others are."""
    sizes = [size for size in shape if not isinstance(size, Run)]
    return len(sizes) < 2 and bool(shape) and not (sizes and differs(sizes[0], 0))


def concatenated(tensors: list[Shape | Run], /, dim: int) -> Shape:
    shapes = [shape for shape in _present(tensors) if shape != (0,)]
    complete = run_in(tuple(tensors)) is None
    if not shapes:
        given(complete)
        return (0,)
    firm = [shape for shape in shapes if not _may_be_skipped(shape)]
    if not firm:
        given(all(len(fixed(shape)) == 1 for shape in _possible(tensors)))
        return (sum(fixed(shape)[0] for shape in shapes) if complete else UNKNOWN,)
    common = ANY_SHAPE
    for shape in firm:
        require_rank(shape, 1, float("inf"), "each tensor")
        common = same_shape(common, replaced(shape, dim, UNKNOWN), f"the tensors, apart from dimension {dim},")
    if not complete or (len(firm) < len(shapes) and len(common) > 1):
        return common
    return replaced(common, dim, sum(size_at(shape, dim) for shape in shapes))


def stacked(tensors: list[Shape | Run], /, dim: int) -> Shape:
    common = ANY_SHAPE
    for shape in _present(tensors):
        common = same_shape(common, shape, "the tensors")
    return inserted(common, dim, len(tensors) if run_in(tuple(tensors)) is None else UNKNOWN)


def stacked_along(rank: int, dim: int) -> Joining:
    """`hstack`, `vstack` and `dstack`, which first give each tensor `rank` dimensions."""

    def rule(tensors: list[Shape | Run], /) -> Shape:
        shapes = [at_least(rank)(shape) for shape in _all_known(tensors)]
        return concatenated([*shapes], min(dim, len(fixed(shapes[0])) - 1))

    return rule


def stacked_as_columns(tensors: list[Shape | Run], /) -> Shape:
    shapes = map(fixed, _all_known(tensors))
    return concatenated([shape if len(shape) > 1 else (product(shape), 1) for shape in shapes], 1)


def block_diagonal(tensors: list[Shape | Run], /) -> Shape:
    blocks = [fixed(at_least(2)(shape)) for shape in _all_known(tensors)]
    return sum(block[0] for block in blocks), sum(block[1] for block in blocks)


def padded_sequences(sequences: list[Shape | Run], /, batch_first: bool) -> Shape:
    shapes = _all_known(sequences)
    longest = size_at(shapes[0], 0)
    for shape in shapes:
        longest = maximum(longest, size_at(shape, 0))
    return replaced(shapes[0], 0, *((len(shapes), longest) if batch_first else (longest, len(shapes))))


def grids(tensors: list[Shape | Run], /, indexing: str = "ij") -> list[Shape]:
    sizes = [element_count(shape) for shape in _all_known(tensors)]
    if indexing == "xy":
        sizes[:2] = sizes[:2][::-1]
    return [tuple(sizes)] * len(sizes)


def cartesian_product(tensors: list[Shape | Run], /) -> Shape:
    shapes = _all_known(tensors)
    return shapes[0] if len(shapes) == 1 else (product(map(element_count, shapes)), len(shapes))


def combinations(shape: Shape, /, r: int, with_replacement: bool) -> Shape:
    count = element_count(shape)
    given(r > 0)
    if not isinstance(count, int):
        return (UNKNOWN, r)
    pool = count + r - 1 if with_replacement else count
    given(min(r, pool - r) < 1000)
    return (comb(pool, r), r)


def _pieces(shape: Shape, dim: int, sizes: Iterable[Size | Run]) -> list[Any]:
    axis(shape, dim)
    return [
        Run("", replaced(shape, dim, UNKNOWN)) if isinstance(size, Run) else replaced(shape, dim, size)
        for size in sizes
    ]


def unbound(shape: Shape, /, dim: int) -> list[Any]:
    require_rank(shape, 1, float("inf"))
    count, piece = size_at(shape, dim), replaced(shape, dim)
    return [piece] * count if isinstance(count, int) and count <= MOST_ITEMS else [Run("", piece)]


def split(shape: Shape, length: Size, /, dim: int) -> list[Any]:
    size = size_at(shape, dim)
    if isinstance(size, int) and isinstance(length, int):
        given(length > 0)
        whole, rest = divmod(size, length)
        if whole <= MOST_ITEMS:
            return _pieces(shape, dim, [length] * whole + [rest] * (rest > 0 or not whole))
    count = exact_quotient(size, length) if is_rigid(size) else None
    if isinstance(count, int) and 0 < count <= MOST_ITEMS:
        return _pieces(shape, dim, [length] * count)
    return _pieces(shape, dim, ANY_SHAPE) if count is None else [Run("", replaced(shape, dim, length))]


def split_by_sizes(shape: Shape, lengths: Shape, /, dim: int) -> list[Any]:
    if run_in(lengths) is None:
        equal(sum(fixed(lengths)), size_at(shape, dim), f"the sum of the pieces and the size of dimension {dim}")
    return _pieces(shape, dim, lengths)


def chunked(shape: Shape, /, chunks: Size, dim: int) -> list[Any]:
    size = size_at(shape, dim)
    if not (isinstance(chunks, int) and 0 < chunks <= MOST_ITEMS and is_rigid(size)):
        return _pieces(shape, dim, ANY_SHAPE)
    length = (size + chunks - 1) // chunks
    if isinstance(size, int) and size:  # There may be fewer pieces than were asked for.
        return split(shape, length, dim)
    return _pieces(shape, dim, [*[length] * (chunks - 1), size - length * (chunks - 1)])


def split_in_sections(shape: Shape, /, sections: int, dim: int) -> list[Any]:
    given(0 < sections <= MOST_ITEMS)
    return _pieces(shape, dim, [(size_at(shape, dim) + sections - 1 - index) // sections for index in range(sections)])


def split_at(shape: Shape, /, indices: Shape, dim: int) -> list[Any]:
    cuts: list[Size | None] = [None, *fixed(indices), None]
    return _pieces(shape, dim, [sliced(size_at(shape, dim), start, stop, 1) for start, stop in pairwise(cuts)])


def repeated(shape: Shape, /, repeats: Shape) -> Shape:
    counts = fixed(repeats)
    require_rank(shape, 0, len(counts), f"for {len(counts)} repeats, the input")
    return tiled(shape, counts) if run_in(shape) is None else (UNKNOWN,) * len(counts)


def tiled(shape: Shape, /, dims: Shape) -> Shape:
    counts = fixed(dims)
    given(all(sign(count) != -1 for count in counts))
    if run_in(shape) is None:
        shape = (1,) * (len(counts) - len(shape)) + shape
    lead, sizes = last(shape, len(counts))
    return (*lead, *(size * count for size, count in zip(sizes, counts)))


def interleaved(shape: Shape, /, repeats: Size, dim: int | None, output_size: Size | None) -> Shape:
    """A tensor of repeats arrives as an unknown size."""
    if dim is None:
        shape, dim = (element_count(shape),), 0
    return replaced(shape, dim, size_at(shape, dim) * repeats if output_size is None else output_size)


def repeat_positions(output_size: Size | None) -> Shape:
    return (UNKNOWN if output_size is None else output_size,)
