"""What `x[...]` and `x[...] = value` do to a tensor.

torch works in two steps, and numpy in one. First the ints, slices and Nones make a view; then the tensors and lists
index that view. So `x[0, :, [0, 1]]` keeps its dimensions in order, where numpy would move the last to the front.
As in eager torch, an integer tensor without dimensions is an int. torch.jit leaves it a tensor, so the code of an
archive hands it over as a numpy scalar.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.operators.creation.filling import write
from ndscript.runtime.operators.indexing.advanced import index, index_put
from ndscript.typesys.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT8

_WHOLE = slice(None)


def get_item(tensor: Array, items: tuple[Any, ...]) -> Array:
    if len(items) == 1 and type(only := items[0]) is ndarray and only.ndim and tensor.flags.c_contiguous:
        if only.dtype is INT64 and tensor.size and tensor.ndim:
            return tensor.take(only, 0)
        # On a large mask without long runs, `compress` takes a third of the time of a subscript.
        if only.dtype is BOOL and only.shape == tensor.shape:
            return tensor.compress(only.ravel())
        if only.dtype is BOOL and only.shape == tensor.shape[:1]:
            return tensor.compress(only, 0)
    view, indices = _first_step(tensor, items)
    return index(view, indices) if indices else view


def set_item(tensor: Array, items: tuple[Any, ...], value: Array | Scalar) -> None:
    dtype = tensor.dtype
    # Where numpy stores a number just as torch does, it is left to do so.
    if dtype is INT64 if type(value) is int else type(value) is float and (dtype is FLOAT32 or dtype is FLOAT64):
        only = items[0] if len(items) == 1 else None
        if type(only) is ndarray and only.size and (only.dtype is INT64 or only.dtype is BOOL):
            tensor[only] = value
            return
        for item in items:
            if type(item) is not int:
                break
        else:
            tensor[items] = value
            return
    view, indices = _first_step(tensor, items)
    if not isinstance(value, ndarray):
        value = converted(value, dtype)
        if not indices:
            view[...] = value
            return
    if indices:
        index_put(view, indices, value)
        return
    while value.ndim > view.ndim and len(value) == 1:
        value = value[0, ...]
    write(view, value)


def _first_step(tensor: Array, items: tuple[Any, ...]) -> tuple[Array, list[Array | None]]:
    """The view that the ints, slices and Nones make, and the index, if any, for each of its leading dimensions."""
    basic, indices = in_two_steps(tensor, items)
    return tensor[basic], indices


def in_two_steps(tensor: Array, items: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[Array | None]]:
    has_ellipsis = False
    for item in items:
        if type(item) is int or item is None:
            continue
        if type(item) is slice:
            if item.step is not None:
                _require_forward(item)
        elif item is ...:
            has_ellipsis = True
        else:
            return _with_tensors(tensor, items)
    return items if has_ellipsis else (*items, ...), []


def _require_forward(part: slice) -> None:
    if part.step is not None and part.step <= 0:
        raise RuntimeError(f"slice step must be positive, not {part.step}: use torch.flip to reverse a tensor")


def _with_tensors(tensor: Array, items: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[Array | None]]:
    parts = [*map(_as_part, items)]
    basic: list[Any] = []
    indices: list[Array | None] = []
    for part in parts:
        if isinstance(part, ndarray):
            basic += [_WHOLE] * _width(part)
            indices.append(part)
        elif part is ...:
            if sum(other is ... for other in parts) > 1:
                raise IndexError("an index can only have a single ellipsis ('...')")
            skipped = tensor.ndim - sum(map(_width, parts))
            basic += [_WHOLE] * skipped
            indices += [None] * skipped
        else:
            basic.append(part)
            if type(part) is slice:
                _require_forward(part)
            if type(part) is not int:
                indices.append(None)
    while indices and indices[-1] is None:
        indices.pop()
    return (*basic, ...), indices


def _width(part: Any) -> int:
    """How many of the tensor's dimensions one part of a subscript stands for."""
    if isinstance(part, ndarray) and part.dtype in (BOOL, UINT8):
        return part.ndim
    return 0 if part is None or part is ... else 1


def _as_part(item: Any) -> Any:
    if isinstance(item, ndarray):
        is_position = not item.ndim and item.dtype.kind in "iu" and item.dtype != UINT8
        return item.item() if is_position else item
    return _as_tensor(item) if isinstance(item, list | tuple | bool | np.generic) else item


def _as_tensor(item: Any) -> Array:
    try:
        result = np.array(item)
    except ValueError:
        raise IndexError("nested lists of different lengths cannot index a tensor") from None
    return result if result.size else result.astype(INT64)
