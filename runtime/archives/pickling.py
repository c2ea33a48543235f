"""Pickling a model's tensors, so that those which share memory still share it when they arrive."""

import weakref
from typing import Any

import numpy as np

from ndscript.runtime.core.footprint import owner_of
from ndscript.runtime.core.values import Array
from ndscript.runtime.host.host import Host


class _Storage:
    """Stands for the memory of several tensors, which pickle would otherwise write once for each."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return _writable, (self.array,)


def _writable(array: Array) -> Array:
    """An array that travelled outside the pickle, in a buffer of its own, may arrive read-only."""
    return array if array.flags.writeable else array.copy()


class _View:
    def __init__(self, tensor: Array, storage: _Storage) -> None:
        self.tensor, self.storage = tensor, storage

    def __reduce__(self) -> tuple[Any, ...]:
        tensor = self.tensor
        offset = tensor.ctypes.data - self.storage.array.ctypes.data
        return np.ndarray, (tensor.shape, tensor.dtype.type, self.storage, offset, tensor.strides)


# While a pickler remembers one of these, it gets the same one again for the same array.
_storages: weakref.WeakValueDictionary[int, _Storage] = weakref.WeakValueDictionary()
_views: weakref.WeakValueDictionary[int, _View] = weakref.WeakValueDictionary()


def with_storage(value: Any) -> Any:
    """For pickle to write in place of `value`: tensors that share memory here then share it there."""
    if type(value) is not np.ndarray or not value.size or not (owner := owner_of(value)).flags.c_contiguous:
        return value
    return _views.setdefault(id(value), _View(value, _storages.setdefault(id(owner), _Storage(owner))))


class _Trained:
    """A parameter that requires a gradient, and still does when it arrives."""

    def __init__(self, host: Host, stored: Any) -> None:
        self.host, self.stored = host, stored

    def __reduce__(self) -> tuple[Any, ...]:
        return _trained, (self.host, self.stored)


def _trained(host: Host, tensor: Array) -> Array:
    host.linker.trained[id(tensor)] = tensor
    return tensor


def state_with_storage(host: Host, owner: Any) -> dict[str, Any]:
    return {
        name: _Trained(host, with_storage(item)) if id(item) in host.linker.trained else with_storage(item)
        for name, item in vars(owner).items()
    }
