"""Packing a host's object into a tensor, so that it passes through code that knows only tensors.

The object hangs on the buffer that the tensor's memory belongs to. So it lives as long as that memory does, no table
has to be kept, and the bytes need say nothing: neither a copy nor a forgery leads to it.
"""

from typing import Any, TypeVar, overload

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.extension.views import TensorView
from ndscript.typesys.dtypes import UINT8
from ndscript.typesys.errors import Error

_T = TypeVar("_T")
_SHAPE = (8,)


class OpaqueError(Error, TypeError):
    """A tensor does not hold the object that was expected."""


class _Buffer(bytearray):
    __slots__ = ("content",)
    content: object


def create(content: object) -> Array:
    """A uint8 tensor that keeps `content` alive."""
    buffer = _Buffer(*_SHAPE)
    buffer.content = content
    return np.ndarray(_SHAPE, UINT8, buffer)


def _buffer_of(tensor: object) -> _Buffer | None:
    owner: Any = tensor.data() if isinstance(tensor, TensorView) else tensor
    if not (isinstance(owner, np.ndarray) and (owner.dtype, owner.shape, owner.strides) == (UINT8, _SHAPE, (1,))):
        return None
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, _Buffer) else None


def isa(tensor: object, kind: Any = object) -> bool:
    """Whether `tensor` was made by `create`, from an instance of `kind`."""
    buffer = _buffer_of(tensor)
    try:
        return isinstance(None if buffer is None else buffer.content, kind) and buffer is not None
    except TypeError:
        raise OpaqueError(f"an opaque tensor is tested for a class, not for {kind!r:.60}") from None


@overload
def cast(tensor: object, kind: type[_T]) -> _T: ...
@overload
def cast(tensor: object, kind: Any = object) -> Any: ...
def cast(tensor: object, kind: Any = object) -> Any:
    """The very object that `tensor` was made from. Raises an `Error` unless that is an instance of `kind`."""
    buffer = _buffer_of(tensor)
    if isa(tensor, kind) and buffer is not None:
        return buffer.content
    found = "holds no object" if buffer is None else f"holds a `{type(buffer.content).__name__}`"
    raise OpaqueError(f"expected an opaque tensor that holds a `{getattr(kind, '__name__', kind)}`, but this {found}")
