"""Questions about a tensor that its shape and dtype answer."""

from __future__ import annotations

from ndscript.typesys.comparison import differs
from ndscript.typesys.dtypes import CODES, dtype_names
from ndscript.typesys.shapes.dimensions import ShapeError, broadcast, element_count, fixed, given, size_at
from ndscript.typesys.shapes.facts import Run, Shape, TensorFact
from ndscript.typesys.symbolic import Size


def sizes(shape: Shape, /) -> Shape:
    return shape


def size(shape: Shape, /, dim: Size = 0) -> Size:
    if not shape:
        raise ShapeError("it has no dimensions")
    return size_at(shape, dim)


def rank(shape: Shape, /) -> int:
    return len(fixed(shape))


def count(shape: Shape, /) -> Size:
    return element_count(shape)


def dtype(tensor: TensorFact, /) -> int:
    given(tensor.dtype in CODES)
    return CODES[tensor.dtype or ""]


def _is_of(tensor: TensorFact, family: str) -> bool:
    if not tensor.may_be(family):
        return False
    given(tensor.dtype and dtype_names(tensor.dtype) <= dtype_names(family))
    return True


def is_floating_point(tensor: TensorFact, /) -> bool:
    return _is_of(tensor, "float")


def is_complex(tensor: TensorFact, /) -> bool:
    return _is_of(tensor, "complex")


def one_element(shape: Shape, /) -> None:
    """For `item()`, and for a tensor that is used as a number or as a condition."""
    for found in shape:
        if not isinstance(found, Run) and differs(found, 1):
            raise ShapeError("only a tensor with one element is a number")


def comparable(one: Shape, other: Shape, /) -> None:
    broadcast(one, other)
