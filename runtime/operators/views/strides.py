"""The operators that treat a tensor as raw storage, and those that write through a view of a copy.

In torch, a view can reach all the storage that it came from. Here a host may have lent a slice of a larger array, and
that cannot be told from a slice that the script made. So a tensor gives access to its own elements and no others.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.operators.creation.filling import write
from ndscript.runtime.operators.views.declaring import view_and_copy
from ndscript.runtime.operators.views.diagonals import diagonal
from ndscript.runtime.operators.views.memory import (
    copied,
    element_strides,
    is_dense,
    memory_order,
    restrided,
    zeroed,
    zeroed_in_format,
)
from ndscript.runtime.operators.views.slicing import select, sliced
from ndscript.runtime.shape_rules import creation as creation_rules
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import views as view_rules
from ndscript.typesys.dtypes import BOOL, EVERY, DType


def span(shape: list[int], strides: list[int]) -> int:
    """How many elements of storage a tensor with these sizes and strides stretches over."""
    if len(shape) != len(strides) or min(*shape, *strides, 0, 0) < 0:
        raise RuntimeError(f"sizes {shape} and strides {strides} must be equally many, and none may be negative")
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))


def _strided(storage: Array, shape: list[int], strides: list[int]) -> Array:
    # A stride that is never stepped along may be too large to count in bytes.
    steps = [stride * storage.itemsize if stride <= storage.size else 0 for stride in strides]
    return restrided(storage, shape, steps)


def zeroed_with_strides(shape: list[int], strides: list[int], dtype: DType) -> Array:
    return _strided(zeroed([span(shape, strides)], dtype), shape, strides)


@operator("storage_offset(Tensor self) -> int", "sym_storage_offset(Tensor self) -> SymInt", sees_layout=True)
def storage_offset(tensor: Array) -> int:
    origin = tensor
    link: Any = tensor
    while (link := getattr(link, "base", None)) is not None:
        origin = link if isinstance(link, np.ndarray) else origin
    distance: int = tensor.__array_interface__["data"][0] - origin.__array_interface__["data"][0]
    return distance // tensor.itemsize


@view_and_copy(
    "as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a)",
    shape=creation_rules.of_size,
    sees_layout=True,
    derivative="views.strided(grad, self.shape, self.strides, size, stride, storage_offset)",
)
def as_strided(tensor: Array, shape: list[int], strides: list[int], offset: int | None) -> Array:
    if offset is not None and storage_offset(tensor):
        raise RuntimeError(
            "as_strided with a storage_offset is not supported on a slice that starts inside a larger array: "
            "leave the offset out, or clone() the tensor first"
        )
    start, needed = offset or 0, span(shape, strides)
    own_shape, own_strides = list(tensor.shape), element_strides(tensor)
    length = span(own_shape, own_strides) if min(own_strides, default=0) >= 0 else 0
    inside = start >= 0 and (not needed or start + needed <= length)
    if inside and needed and not is_dense(tensor):
        owned = zeroed([length], BOOL)
        _strided(owned, own_shape, own_strides)[...] = True
        stepped = [size if stride else 1 for size, stride in zip(shape, strides)]
        inside = bool(_strided(owned[start:], stepped, strides).all())
    if not inside:
        raise RuntimeError(
            f"as_strided: sizes {shape}, strides {strides} and offset {start} are out of bounds for the elements of "
            f"a tensor with sizes {own_shape} and strides {own_strides}"
        )
    return _strided(restrided(tensor, [length], [tensor.itemsize])[start:], shape, strides)


@operator(
    "_reshape_alias(Tensor(a) self, SymInt[] size, SymInt[] stride) -> Tensor(a)",
    dtypes=EVERY,
    shape=creation_rules.of_size,
    sees_layout=True,
    derivative="views.strided(grad, self.shape, self.strides, size, stride)",
)
def reshape_alias(tensor: Array, shape: list[int], strides: list[int]) -> Array:
    return as_strided(tensor, shape, strides, None)


def _scattering(schema: str, view: Callable[..., Array], **traits: Any) -> None:
    """Declares the operator that copies a tensor, and puts `src` where `view` of that copy lies."""

    @operator(schema, dtypes=EVERY, shape=elementwise_rules.unchanged, **traits)
    def kernel(tensor: Array, source: Array, *arguments: Any) -> Array:
        view(tensor, *arguments)  # What is out of bounds for the tensor may not be for its copy.
        result = copied(tensor)
        target = view(result, *arguments)
        if target.shape != source.shape:
            raise RuntimeError(f"src has the shape {list(source.shape)}, but its place has {list(target.shape)}")
        write(target, source)
        return result


def _as_strided_if_dense(tensor: Array, *arguments: Any) -> Array:
    if not is_dense(tensor):
        raise RuntimeError("as_strided_scatter is not supported on a tensor with gaps or overlaps: clone() it first")
    return as_strided(tensor, *arguments)


_scattering(
    "select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
    select,
    derivative={
        "self": "select_scatter(grad, new_zeros(grad, src.shape), dim, index)",
        "src": "select(grad, dim, index)",
    },
)
_scattering(
    "slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor",
    sliced,
    derivative={
        "self": "slice_scatter(grad, new_zeros(grad, src.shape), dim, start, end, step)",
        "src": "slice(grad, dim, start, end, step)",
    },
)
_scattering(
    "diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor",
    diagonal,
    derivative={
        "self": "diagonal_scatter(grad, new_zeros(grad, src.shape), offset, dim1, dim2)",
        "src": "diagonal(grad, offset, dim1, dim2)",
    },
)
_scattering(
    "as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None)"
    " -> Tensor",
    _as_strided_if_dense,
    sees_layout=True,
    decomposition="views.strided_scatter(*arguments)",
)


@operator(
    "resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor(a!)",
    dtypes=EVERY,
    reshapes=True,
    shape=creation_rules.of_size,
    sees_layout=True,
)
def resize(tensor: Array, shape: list[int], memory_format: int | None) -> Array:
    """The elements keep their order in memory. A tensor that grows moves to new memory, and the rest is zero."""
    if tuple(shape) == tensor.shape and memory_format is None:
        return tensor
    result = zeroed_in_format(shape, tensor.dtype, memory_format)
    if prod(shape) <= tensor.size:
        return as_strided(tensor, shape, element_strides(result), None)
    if not is_dense(tensor) or storage_offset(tensor):
        raise RuntimeError("resize_ cannot grow a slice of a larger array: clone() the tensor first")
    result.transpose(memory_order(result)).reshape(-1)[: tensor.size] = tensor.ravel("K")
    return result


@operator(
    "resize_as_(Tensor(a!) self, Tensor the_template, *, MemoryFormat? memory_format=None) -> Tensor(a!)",
    dtypes=EVERY,
    reshapes=True,
    shape=view_rules.like_second,
    sees_layout=True,
)
def resize_as(tensor: Array, template: Array, memory_format: int | None) -> Array:
    return resize(tensor, list(template.shape), memory_format)
