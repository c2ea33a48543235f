"""Operators whose result has the shape of their input, or of their inputs broadcast together.

An operator that is declared `elementwise` needs no rule, unless it asks more of its arguments.
"""

from __future__ import annotations

from ndscript.runtime.dispatch.traits import within_operands
from ndscript.typesys.dtypes import FAMILIES
from ndscript.typesys.shapes.dimensions import (
    DtypeMismatch,
    axis,
    broadcast,
    divided,
    last,
    replaced,
    require_dtype,
    require_fit,
    size_at,
)
from ndscript.typesys.shapes.facts import Shape, TensorFact
from ndscript.typesys.symbolic import Size


@within_operands
def unchanged(shape: Shape, /) -> Shape:
    return shape


@within_operands
def along(shape: Shape, /, dim: Size | None = -1) -> Shape:
    """Works along one dimension, as `softmax`, `cumsum` and `sort` do."""
    if dim is not None:
        size_at(shape, dim)
    return shape


@within_operands
def along_each(shape: Shape, /, dims: Shape = ()) -> Shape:
    for dim in dims:
        if isinstance(dim, int) and 0 not in shape:
            size_at(shape, dim)
    return shape


@within_operands
def of_matrices(shape: Shape, /) -> Shape:
    last(shape, 2)
    return shape


def broadcast_pair(one: Shape, other: Shape, /) -> Shape:
    return broadcast(one, other)


def difference(one: TensorFact, other: TensorFact, /) -> Shape:
    if "bool" in (one.dtype, other.dtype):
        raise DtypeMismatch("bools cannot be subtracted; `~` inverts a mask")
    return broadcast(one.shape, other.shape)


def chosen(condition: TensorFact, one: Shape, other: Shape, /) -> Shape:
    require_dtype(condition, "the condition", "bool", "bool", "uint8")
    return broadcast(condition.shape, one, other)


def rounded_quotient(one: TensorFact, other: TensorFact, /, rounding_mode: str | None) -> TensorFact:
    """The dtype is given only where no promotion can change it."""
    kept = other.dtype == one.dtype or (other.dtype == "int64" and other.shape == () and one.shape and one.rank)
    whole = one.dtype in FAMILIES["integer"] and rounding_mode is not None
    return TensorFact(
        one.dtype if kept and (whole or one.dtype in FAMILIES["float"]) else None, broadcast(one.shape, other.shape)
    )


def copied_into(target: Shape, source: Shape, /) -> Shape:
    require_fit(source, target, "the source")
    return target


def halved(shape: Shape, /, dim: int) -> Shape:
    axis(shape, dim)
    return replaced(shape, dim, divided(size_at(shape, dim), 2, f"the size of dimension {dim}"))
