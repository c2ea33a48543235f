"""Tensors from an archive: each is a view of a storage, and is checked to lie within it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.archives.container import Allowance, Container
from ndscript.runtime.archives.encodings import Encoding
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.core.values import Array
from ndscript.runtime.operators.quantized.tensors import STORED, Quantized, quantized
from ndscript.runtime.operators.sparse.tensors import COO, CSR, Sparse, from_compressed, from_coordinates
from ndscript.typesys.dtypes import ATEN_NAMES, dtype_of

MAX_RANK = 64  # numpy's.
PER_TENSOR, PER_CHANNEL = "torch per_tensor_affine", "torch per_channel_affine"
PER_ROW = "torch per_channel_affine_float_qparams"  # Its zero points are floats.


class StorageKind(NamedTuple):
    code: int  # Of its dtype.


class Marker(NamedTuple):
    """A global that is a value, such as a scheme of quantisation."""

    name: str


class Storage:
    def __init__(self, elements: Array, code: int) -> None:
        self.elements, self.code = elements, code


STORAGE_KINDS = {f"torch {kind}Storage": StorageKind(code) for code, kind in ATEN_NAMES.items()}


def exact_encoding(code: int) -> Encoding:
    return Encoding.plain(np.dtype(STORED[code]) if code in STORED else dtype_of(code))


class Storages:
    """Those of one pickle. Each is read once, however many tensors lie in it."""

    def __init__(self, container: Container, folder: str, encoding_of: Callable[[int], Encoding]) -> None:
        self._container, self._folder, self._encoding_of = container, folder, encoding_of
        self._is_big_endian = container.is_big_endian()
        self._read: dict[str, Storage] = {}

    def named(self, identity: Any) -> Storage:
        match identity:
            # The fourth item is the device that it was on.
            case ("storage", StorageKind(code), str(key), str(), int(count)) if count >= 0:
                if key not in self._read:
                    self._read[key] = self._load(key, code, count)
                if (self._read[key].code, len(self._read[key].elements)) == (code, count):
                    return self._read[key]
        raise DamageError("a storage is not described as it should be")

    def _load(self, key: str, code: int, count: int) -> Storage:
        encoding = self._encoding_of(code)
        self._container.allowance.spend(count * (encoding.dtype.itemsize - encoding.width), "a tensor")
        with self._container.opened(f"{self._folder}/{key}", count * encoding.width) as record:
            return Storage(encoding.read(record, count, self._is_big_endian), code)


def are_counts(values: Any) -> bool:
    return type(values) is tuple and len(values) <= MAX_RANK and all(type(n) is int and n >= 0 for n in values)


def view(storage: Any, offset: Any, sizes: Any, strides: Any, is_quantized: bool = False) -> Array:
    if not (isinstance(storage, Storage) and (storage.code in STORED) == is_quantized):
        raise DamageError("a tensor has no storage of its kind")
    if not (are_counts((offset,)) and are_counts(sizes) and are_counts(strides) and len(sizes) == len(strides)):
        raise DamageError("a tensor has an offset, sizes or strides that none can have")
    elements, width = storage.elements, storage.elements.itemsize
    if math.prod(size or 1 for size in sizes) * width >= 2**62:
        raise DamageError("a tensor has more elements than can be counted")
    if 0 in sizes:
        return np.empty(sizes, elements.dtype)
    reach = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides)) + 1
    if reach > len(elements):
        raise DamageError(f"a tensor of shape {list(sizes)} needs {reach:,} elements of a storage of {len(elements):,}")
    steps = [min(stride, len(elements)) * width for stride in strides]  # Along an axis of size 1 it may be anything.
    return np.ndarray(sizes, elements.dtype, elements.base, offset * width, steps)


def resolved(tensor: Array, flags: Any, allowance: Allowance) -> Array:
    """torch conjugates and negates lazily, and saves that it has yet to."""
    for flag, change in (("conj", np.conjugate), ("neg", np.negative)):
        if type(flags) is dict and flags.get(flag) is True:
            allowance.spend(tensor.nbytes, "a tensor")
            tensor = change(tensor, out=np.empty(tensor.shape, tensor.dtype))
    return tensor


def quantized_view(storage: Any, offset: Any, sizes: Any, strides: Any, scheme: Any) -> Quantized:
    integers = view(storage, offset, sizes, strides, is_quantized=True)
    match scheme:
        case (Marker(name), float(scale), int(zero_point)) if name == PER_TENSOR:
            return quantized(integers, scale, zero_point, None)
        case (Marker(name), np.ndarray() as scales, np.ndarray() as zero_points, int(axis)) if name != PER_TENSOR:
            if type(scales) is type(zero_points) is np.ndarray and 0 not in (*scales.strides, *zero_points.strides):
                if scales.ndim == zero_points.ndim == 1 and scales.dtype.kind == "f" and zero_points.dtype.kind in "if":
                    return quantized(integers, scales, zero_points, axis)
    raise DamageError("a quantised tensor has a scheme that ndscript does not know")


def sparse_of(layout: Any, sizes: Any, parts: tuple[Any, ...], allowance: Allowance) -> Sparse:
    """`parts` are its one or two tensors of indices, and its values."""
    is_whole = type(layout) is int and (layout, len(parts)) in ((COO, 2), (CSR, 3)) and are_counts(sizes)
    if not (is_whole and all(type(part) is np.ndarray for part in parts)):
        raise DamageError("a sparse tensor is not described as it should be")
    allowance.spend((8 if layout == COO else 32) * sum(part.size for part in parts[:-1]), "a sparse tensor")
    try:
        if layout == COO:
            return from_coordinates(parts[0], parts[1], sizes)
        return from_compressed(layout, parts[0], parts[1], parts[2], sizes)
    except NotImplementedError as error:
        raise ArchiveError(str(error)) from None
    except RuntimeError as error:
        raise DamageError(str(error)) from None
