"""Sending a loaded model to another process. Its code travels as text, and is checked there once.

Each pickle has the model's state as it was then. Two copies of a model share their code and nothing else.
"""

import weakref
from typing import Any

import numpy as np

from ndscript.frontend.archives.catalogue import Catalogue
from ndscript.frontend.archives.session import ArchiveSession
from ndscript.runtime import PRELUDE
from ndscript.runtime.archives.host import ArchiveHost
from ndscript.runtime.core.footprint import owner_of
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.host.pickling import received, token_of


def reduced(host: ArchiveHost) -> tuple[Any, ...]:
    session, linker = host.session, host.linker
    code = session.catalogue.title, dict(session.catalogue.texts), session.version
    settings = linker.context.limits, linker.optimize, linker.native, host.table.libraries
    constants = {name: with_storage(value) for name, (_, value) in session.pool.items()}
    # The constants follow once the host exists, since they may be objects of its classes.
    return _restored, (token_of(host), *code, *settings), (constants, host.extra_files), None, None, _fill


def _restored(
    token: str,
    title: str,
    texts: dict[str, str],
    version: int,
    limits: Limits | None,
    optimize: bool,
    native: bool | None,
    libraries: Any,
) -> ArchiveHost:
    def make() -> ArchiveHost:
        session = ArchiveSession(Catalogue(title, texts), version, Table.of(libraries), PRELUDE)
        return ArchiveHost(session, limits, optimize, native)

    return received(token, make)


def _fill(host: ArchiveHost, state: tuple[dict[str, Any], dict[str, bytes]]) -> None:
    constants, extra_files = state
    with host.linker.lock:
        if not host.is_filled:
            host.session.pool.update({name: (host.objects.type_of(value), value) for name, value in constants.items()})
            host.extra_files, host.is_filled = extra_files, True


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
