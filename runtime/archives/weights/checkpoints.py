"""The two layouts of `torch.save`: a zip of a pickle and its storages, and before torch 1.6 those one after another."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.archives.container import MAX_TEXT_BYTES, Allowance, Container, Measured
from ndscript.runtime.archives.encodings import widened_encoding
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.tensors import Storage, StorageKind, Storages
from ndscript.runtime.archives.weights.unpickler import CheckpointUnpickler

_MAGIC_NUMBER, _OLD_VERSION = 0x1950A86A20F9469CFC6C, 1001


def read_zip(source: Measured, allowance: Allowance) -> Any:
    container = Container(source, allowance)
    if "constants.pkl" in container.records:
        raise ArchiveError("it is an archive from torch.jit.save; its weights are ndscript.load(path).state_dict()")
    if container.is_exported():
        raise ArchiveError("it is a program from torch.export; its weights are ndscript.load(path).state_dict()")
    if "data.pkl" not in container.records:
        raise ArchiveError("it is a zip file, but not one from torch.save")
    data, storages = container.read("data.pkl"), Storages(container, "data", widened_encoding)
    return CheckpointUnpickler(io.BytesIO(data), len(data), allowance, storages.named, container.is_big_endian()).load()


def read_sequence(source: Measured, allowance: Allowance) -> Any:
    """Five pickles: a magic number, a version, facts about the machine, the value, and the order of the storages.

    The storages follow, and only the value says how wide their elements are. So it is read twice, first on blanks.
    """
    file, storages = source.file, _Trailing(source, allowance)

    def unpickled(storage_named: Callable[[Any], Storage] = storages.named) -> Any:
        size = min(source.size - file.tell(), MAX_TEXT_BYTES)
        return CheckpointUnpickler(file, size, allowance, storage_named).load()

    if not (type(magic := unpickled()) is int and magic == _MAGIC_NUMBER):
        raise ArchiveError("it is a pickle, but not one from torch.save")
    if not (type(version := unpickled()) is int and version == _OLD_VERSION):
        raise DamageError("it has a version that torch.save never wrote")
    unpickled()
    start = file.tell()
    unpickled()
    storages.read(unpickled())
    file.seek(start)
    return unpickled()


class _Trailing:
    """The storages of the older layout, which is little-endian on every machine."""

    def __init__(self, source: Measured, allowance: Allowance) -> None:
        self._file, self._room, self._allowance = source.file, source.size, allowance
        self._storages: dict[str, Storage] = {}

    def named(self, identity: Any) -> Storage:
        match identity:
            case ("storage", StorageKind(code), str(key), str(), int(count), window) if count >= 0:
                if key not in self._storages:
                    self._storages[key] = self._blank(code, count)
                whole = self._storages[key]
                if window is not None:
                    raise ArchiveError("it holds a view of a storage, as torch 0.3 wrote; load and save it in PyTorch")
                if (whole.code, len(whole.elements)) == (code, count):
                    return whole
        raise DamageError("a storage is not described as it should be")

    def _blank(self, code: int, count: int) -> Storage:
        """Its pages are never written, and so take no memory."""
        encoding = widened_encoding(code)
        self._room -= count * encoding.width
        if self._room < 0:
            raise DamageError("its tensors need more bytes than it has, so it is probably cut short")
        self._allowance.spend(count * encoding.dtype.itemsize, "a tensor")
        return Storage(np.zeros(count * encoding.dtype.itemsize, np.uint8).view(encoding.dtype), code)

    def read(self, keys: Any) -> None:
        if (
            type(keys) is not list
            or any(type(key) is not str for key in keys)
            or sorted(keys) != sorted(self._storages)
        ):
            raise DamageError("its list of storages is not that of its tensors")
        for key in keys:
            storage = self._storages[key]
            count, storage.elements = len(storage.elements), np.empty(0)
            if len(stated := self._file.read(8)) < 8:
                raise EOFError
            if int.from_bytes(stated, "little") != count:
                raise DamageError("a storage is not of the size that its tensors claim")
            storage.elements = widened_encoding(storage.code).read(self._file, count)
