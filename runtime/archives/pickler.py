"""Writing values as torch.jit pickles them. Each goes by its declared type, which an empty list cannot show."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from enum import Enum
from typing import Any, Protocol

import numpy as np

from ndscript.frontend.constants import Member
from ndscript.runtime.archives import tensors
from ndscript.runtime.archives.errors import ArchiveError
from ndscript.runtime.archives.jit_unpickler import LIST_BUILDERS
from ndscript.runtime.archives.storing import Layout
from ndscript.runtime.archives.unpickler import MAX_DEPTH
from ndscript.runtime.core.values import Array, Device, Sealed
from ndscript.runtime.operators.quantized.tensors import Quantized
from ndscript.runtime.operators.sparse.tensors import COO, CSC, Sparse
from ndscript.typesys import types
from ndscript.typesys.dtypes import ATEN_NAMES, code_of
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.types import ANY, DictType, ListType, Type

_TUPLES = {0: b")", 1: b"\x85", 2: b"\x86", 3: b"\x87"}


class Vocabulary(Protocol):
    """What the pickler must be told of the code that goes with its values."""

    def spelled(self, type_: Type) -> str: ...

    def type_of(self, value: Any) -> Type: ...

    def fits(self, value: Any, type_: Type) -> bool: ...

    def state_of(self, value: Any) -> list[tuple[str, Any, Type]] | tuple[Any, Type]:
        """An object's attributes, or what its `__getstate__` gives."""

    def needs_gradient(self, tensor: Array) -> bool: ...


class Pickler:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.layout = Layout()
        self._vocabulary = vocabulary
        self._out = bytearray(b"\x80\x02")
        self._memo: dict[Any, int] = {}
        self._kept: list[Any] = []  # So that no id in the memo comes to stand for another object.
        self._path: list[str] = []
        self._open: set[int] = set()

    def dump(self, value: Any, type_: Type) -> bytes:
        self._value(value, type_)
        return bytes(self._out + b".")

    def _refuse(self, what: str) -> ArchiveError:
        return ArchiveError(f"`{'.'.join(self._path) or 'it'}` holds {what}, which an archive cannot")

    def _recalled(self, key: Any) -> bool:
        if key in self._memo:
            self._out += b"j" + struct.pack("<I", self._memo[key])
        return key in self._memo

    def _remember(self, key: Any) -> None:
        self._out += b"r" + struct.pack("<I", self._memo.setdefault(key, len(self._memo)))

    def _global(self, module: str, name: str) -> None:
        if not self._recalled((module, name)):
            self._out += f"c{module}\n{name}\n".encode()
            self._remember((module, name))

    def _class(self, type_: Type) -> None:
        module, _, name = self._vocabulary.spelled(type_).rpartition(".")
        self._global(module, name)

    def _tuple(self, items: Iterable[Any], parts: Iterable[Type] | None = None) -> None:
        listed = list(items)
        self._out += b"(" * (len(listed) not in _TUPLES)
        for item, type_ in zip(listed, parts or [ANY] * len(listed)):
            self._value(item, type_)
        self._out += _TUPLES.get(len(listed), b"t")

    def _call(self, module: str, name: str, *arguments: Any) -> None:
        self._global(module, name)
        self._tuple(arguments)
        self._out += b"R"

    def _value(self, value: Any, type_: Type) -> None:
        kind = type(value)
        if value is None or kind is bool:
            self._out += {None: b"N", True: b"\x88", False: b"\x89"}[value]
        elif kind is int:
            small = -(2**31) <= value < 2**31
            self._out += b"J" + struct.pack("<i", value) if small else b"\x8a\x08" + struct.pack("<q", value)
        elif kind is float:
            self._out += b"G" + struct.pack(">d", value)
        elif kind is str:
            self._text(value)
        elif kind is complex:
            self._call("builtins", "complex", value.real, value.imag)
        elif kind is Device:
            self._call("torch", "device", str(value))
        elif isinstance(value, Member | Enum):
            self._class(value.type if isinstance(value, Member) else self._vocabulary.type_of(value))
            self._value(value.type.values[value.name] if isinstance(value, Member) else value.value, ANY)
            self._out += b"R"
        elif not self._recalled(id(value)):
            self._shared(value, type_)

    def _text(self, text: str) -> None:
        if not self._recalled(text):
            try:
                encoded = text.encode(errors="surrogateescape")
            except UnicodeEncodeError:
                raise self._refuse("a string with a lone surrogate") from None
            self._out += b"X" + struct.pack("<I", len(encoded)) + encoded
            self._remember(text)

    def _shared(self, value: Any, type_: Type) -> None:
        if id(value) in self._open or len(self._open) >= MAX_DEPTH // 2:
            raise self._refuse(
                "a value that contains itself" if id(value) in self._open else "too deep a nest of values"
            )
        self._open.add(id(value))
        if isinstance(type_, types.UnionType):
            type_ = next((member for member in type_.members if self._vocabulary.fits(value, member)), ANY)
        if isinstance(value, Sparse):
            self._sparse(value)
        elif isinstance(value, np.ndarray):
            self._tensor(value)
        elif isinstance(type_, types.VariadicTupleType):  # The code has it as a list.
            self._container(list(value), ListType(type_.element))
        elif isinstance(value, tuple):
            self._tuple(value, type_.elements if isinstance(type_, FIXED_TUPLES) else None)
        elif isinstance(value, list | dict):
            self._container(value, type_ if isinstance(type_, ListType | DictType) else self._vocabulary.type_of(value))
        else:
            self._object(value)
        self._open.remove(id(value))
        if not isinstance(value, tuple):
            self._kept.append(value)
            self._remember(id(value))

    def _container(self, value: list[Any] | dict[Any, Any], type_: Type) -> None:
        if not self._vocabulary.fits(value, type_):  # The host has put something else into it.
            raise ArchiveError(f"`{'.'.join(self._path)}` is no longer the `{type_}` that it is declared to be")
        builder = LIST_BUILDERS.get(type_.parts[0]) if isinstance(value, list) else None
        self._global("torch.jit._pickle", builder or "restore_type_tag")
        self._out += b"](" if isinstance(value, list) else b"}("
        for entry in value.items() if isinstance(value, dict) else zip(value):
            for item, part in zip(entry, type_.parts):
                self._value(item, part)
        self._out += b"e" if isinstance(value, list) else b"u"
        if not builder:
            self._text(self._vocabulary.spelled(type_))
        self._out += b"\x85R" if builder else b"\x86R"

    def _object(self, value: Any) -> None:
        self._class(self._vocabulary.type_of(value))
        self._out += b")\x81"
        state = self._vocabulary.state_of(value)
        if isinstance(state, tuple):
            self._value(*state)
        else:
            self._out += b"}("
            for name, item, type_ in state:
                self._text(name)
                self._path.append(name)
                self._value(item, type_)
                self._path.pop()
            self._out += b"u"
        self._out += b"b"

    def _sparse(self, tensor: Sparse) -> None:
        if tensor.layout == CSC:
            raise self._refuse("a sparse tensor in the CSC layout")
        indices = [tensor.indices] if tensor.layout == COO else tensor.compressed()
        self._global("torch._utils", "_rebuild_sparse_tensor")
        self._out += b"("
        for item in (tensor.layout, tensor.shape, False, *indices, tensor.values):
            self._value(item, ANY)
        self._call("collections", "OrderedDict")
        self._out += b"tR"

    def _tensor(self, tensor: Array) -> None:
        if isinstance(tensor, Sealed) and not isinstance(tensor, Quantized):
            raise self._refuse("a nested tensor")
        stored = tensor.integers if isinstance(tensor, Quantized) else tensor
        code = tensor.code if isinstance(tensor, Quantized) else code_of(tensor.dtype)
        place = self.layout.place(stored, ".".join(self._path))
        self._global("torch._utils", "_rebuild_qtensor" if isinstance(tensor, Quantized) else "_rebuild_tensor_v2")
        self._out += b"("
        if not self._recalled(("storage of", place.key)):  # It is the memo that makes torch share a storage.
            self._out += b"("
            self._text("storage")
            self._global("torch", f"{ATEN_NAMES[code]}Storage")
            for item in (place.key, "cpu", len(self.layout.storages[place.key])):
                self._value(item, ANY)
            self._out += b"tQ"
            self._remember(("storage of", place.key))
        self._value(place.offset, ANY)
        self._tuple(stored.shape)
        self._tuple(place.strides)
        if isinstance(tensor, Quantized):
            self._scheme(tensor)
        self._value(self._vocabulary.needs_gradient(tensor), ANY)
        self._call("collections", "OrderedDict")
        self._out += b"tR"

    def _scheme(self, tensor: Quantized) -> None:
        self._out += b"("
        by_channel = tensors.PER_ROW if tensor.zero_points.dtype.kind == "f" else tensors.PER_CHANNEL
        self._global(*(tensors.PER_TENSOR if tensor.axis is None else by_channel).split())
        if tensor.axis is None:
            items = [tensor.scales.item(), tensor.zero_points.item()]
        else:
            items = [tensor.scales, tensor.zero_points, tensor.axis]
        for item in items:
            self._value(item, ANY)
        self._out += b"t"
