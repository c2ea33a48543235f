"""Operators that read or write the elements that a tensor of indices, or a mask, picks."""

from __future__ import annotations

from ndscript.runtime.dispatch.traits import within_operands
from ndscript.typesys.comparison import differs
from ndscript.typesys.shapes.dimensions import (
    broadcast,
    element_count,
    fixed,
    given,
    not_above,
    replaced,
    require_dtype,
    require_rank,
    require_same_dtype,
    same_shape,
    size_at,
    with_rank,
)
from ndscript.typesys.shapes.facts import ANY_TENSOR, Run, Shape, TensorFact, run_in
from ndscript.typesys.shapes.subscripts import require_pickable, require_storable, subscripted
from ndscript.typesys.symbolic import UNKNOWN, Size


def _require_integers(index: TensorFact) -> None:
    require_dtype(index, "the index", "int64", "int64", "int32")


def _has_elements(shape: Shape) -> bool:
    """Most checks are skipped for an empty index."""
    return all(not isinstance(size, Run) and differs(size, 0) for size in shape)


def indexed(shape: Shape, /, indices: list[TensorFact | None]) -> Shape:
    given(run_in(tuple(indices)) is None)
    return subscripted(shape, [slice(None) if index is None else index for index in indices], unwraps=False)


def put_at(target: TensorFact, /, indices: list[TensorFact | None], values: TensorFact) -> Shape:
    if all(index is None or (type(index) is TensorFact and index.dtype and index.rank) for index in indices):
        require_storable(values.shape, indexed(target.shape, indices))
        require_pickable(values, target, indices)
    return target.shape


@within_operands
def mask_filled(shape: Shape, /, mask: TensorFact) -> Shape:
    require_dtype(mask, "the mask", "bool")
    return broadcast(shape, mask.shape)


def mask_selected(shape: Shape, /, mask: TensorFact) -> Shape:
    mask_filled(shape, mask)
    return (UNKNOWN,)


def _require_within(index: Shape, shape: Shape, dim: Size | None, what: str) -> None:
    """`index` has the rank of `shape`, and is no larger, unless in dimension `dim`."""
    if run_in(shape) is not None or not shape:
        return
    sizes = with_rank(index or (1,), len(shape), f"like {what}, the index")
    for position, (size, limit) in enumerate(zip(sizes, fixed(shape))):
        if dim is None or (isinstance(dim, int) and position != dim % len(shape)):
            not_above(size, limit, f"in dimension {position} the index has size {{}}, but {what} only {{}}")


@within_operands
def gathered(shape: Shape, /, dim: Size, index: TensorFact) -> Shape:
    size_at(shape, dim)
    if _has_elements(index.shape):
        _require_integers(index)
        _require_within(index.shape, shape, dim, "the input")
    return index.shape


def scattered(target: TensorFact, /, dim: Size, index: TensorFact, src: TensorFact = ANY_TENSOR) -> Shape:
    gathered(target.shape, dim, index)
    if _has_elements(index.shape):
        require_same_dtype(src, target, "the source")
        _require_within(index.shape, src.shape, None, "the source")
    return target.shape


def taken_along(shape: Shape, /, indices: TensorFact, dim: int | None) -> Shape:
    if _has_elements(indices.shape):
        _require_integers(indices)
    if dim is None:
        return (element_count(indices.shape),)
    index = with_rank(indices.shape, len(fixed(shape)), "like the input, the index")
    return broadcast(replaced(shape, dim, 1), index)


@within_operands
def taken(shape: Shape, /, index: TensorFact) -> Shape:
    require_dtype(index, "the index", "int64")
    return index.shape


@within_operands
def slabs_selected(shape: Shape, /, dim: int, index: TensorFact) -> Shape:
    _require_integers(index)
    require_rank(index.shape, 0, 1, "the index")
    return shape and replaced(shape, dim, element_count(index.shape))


def slabs_written(target: TensorFact, /, dim: Size, index: TensorFact, source: TensorFact = ANY_TENSOR) -> Shape:
    shape = target.shape
    require_same_dtype(source, target, "the source")
    _require_integers(index)
    require_rank(index.shape, 0, 1, "the index")
    size_at(shape, dim)
    if source.rank and target.rank and isinstance(dim, int):
        same_shape(slabs_selected(shape, dim, index), source.shape, "the source and the slices that it is written to")
    return shape


def one_hot(labels: TensorFact, /, num_classes: Size) -> Shape:
    require_dtype(labels, "the input", "int64")
    return (*labels.shape, UNKNOWN if num_classes == -1 else num_classes)


@within_operands
def embedded(weight: Shape, /, indices: TensorFact) -> Shape:
    _require_integers(indices)
    return (*indices.shape, with_rank(weight, 2, "the weight")[1])
