"""A kernel's view of a tensor: its layout and its memory, for code that works on raw buffers."""

from collections.abc import Iterable
from operator import index
from typing import Any, SupportsIndex

import numpy as np

from ndscript.runtime.core.values import CPU, Array, Device
from ndscript.runtime.operators.views import memory
from ndscript.typesys.dtypes import UINT8, DType, DtypeError, dtype_of, name_of
from ndscript.typesys.errors import Error

_FORMATS = {
    "contiguous": memory.CONTIGUOUS,
    "channels_last": memory.CHANNELS_LAST,
    "channels_last_3d": memory.CHANNELS_LAST_3D,
}


class ViewError(Error, ValueError):
    """A view cannot give what was asked of it."""


class TensorView:
    """Describes a tensor and gives access to its memory. It never copies, and it keeps the tensor alive."""

    __slots__ = ("_array", "_whole")
    _array: Array

    def __init__(self, tensor: "Array | TensorView") -> None:
        array = tensor._array if isinstance(tensor, TensorView) else tensor
        if not isinstance(array, np.ndarray):
            raise ViewError(f"a TensorView is made of a numpy array, not of `{type(array).__name__}`")
        name_of(array.dtype)
        if not (array.dtype.isnative and array.flags.aligned) or any(step % array.itemsize for step in array.strides):
            raise ViewError("a TensorView needs aligned elements in this machine's byte order: copy the array first")
        self._array = self._whole = np.asarray(array)

    @property
    def shape(self) -> tuple[int, ...]:
        """Assign it to shrink the view. The elements that remain keep their indices, and the array keeps its shape."""
        return tuple(self._array.shape)

    @shape.setter
    def shape(self, sizes: Iterable[SupportsIndex] | SupportsIndex) -> None:
        try:
            wanted = [index(size) for size in (sizes if isinstance(sizes, Iterable) else [sizes])]
        except TypeError:
            raise ViewError(f"a shape is a sequence of ints, not {sizes!r:.60}") from None
        room = list(self._whole.shape)
        if len(wanted) != len(room) or not all(0 <= size <= most for size, most in zip(wanted, room)):
            raise ViewError(f"a tensor of shape {room} cannot shrink to {wanted}")
        kept: tuple[Any, ...] = tuple(map(slice, wanted))
        self._array = self._whole if wanted == room else self._whole[kept]

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements. A stride may be zero or negative."""
        return tuple(memory.element_strides(self._array))

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    @property
    def memory_format(self) -> str:
        """`contiguous`, `channels_last`, `channels_last_3d`, or else `strided`."""
        return next((name for name, code in _FORMATS.items() if memory.has_format(self._array, code)), "strided")

    @property
    def device(self) -> Device:
        return CPU

    @property
    def address(self) -> int:
        """Of the first element."""
        return self._array.ctypes.data

    def data(self, dtype: Any = None) -> Array:
        """The elements, read-only. `dtype` must be the tensor's own, None, or `bytes` (also spelt `np.uint8`)."""
        found = self._as(dtype)
        found.flags.writeable = False
        return found

    def mutable_data(self, dtype: Any = None) -> Array:
        """Like `data`, but what is written changes the tensor."""
        found = self._as(dtype)
        if not found.flags.writeable:
            raise ViewError("the tensor is read-only, so it has no mutable data")
        return found

    def _as(self, dtype: Any) -> Array:
        array = self._array
        wanted = array.dtype if dtype is None else _dtype(dtype)
        if wanted == array.dtype:
            return array.view()
        if wanted != UINT8:
            raise DtypeError(f"the data of a tensor of {array.dtype} was asked for as {wanted}")
        # Bytes that are not in one block get a last dimension, which runs over the bytes of each element.
        return (array.reshape(-1) if array.flags.c_contiguous else array[..., None]).view(UINT8)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._array, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<TensorView {self.dtype}{list(self.shape)}, {self.memory_format}>"


def _dtype(given: Any) -> DType:
    if given is bytes or (isinstance(given, str) and given == "bytes"):
        return UINT8
    if type(given) is int:  # As a script passes it.
        return dtype_of(given)
    try:
        found: DType = np.dtype(given)
    except (TypeError, ValueError):
        raise DtypeError(f"{given!r:.60} is not a dtype") from None
    return found
