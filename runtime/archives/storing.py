"""Which storage each tensor of a saved file lies in. Arrays that share memory come out as views of one storage."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ndscript.runtime.archives.errors import ArchiveError
from ndscript.runtime.core.values import Array


class Place(NamedTuple):
    key: str
    offset: int  # In elements, as the strides are.
    strides: tuple[int, ...]


class Layout:
    def __init__(self) -> None:
        self.storages: dict[str, Array] = {}  # Each is flat, and is the model's own memory wherever that can be.
        self._keys: dict[tuple[int, int, np.dtype[Any]], str] = {}
        self._placed: list[tuple[int, int, str, str, Array]] = []

    def place(self, tensor: Array, name: str) -> Place:
        whole = _whole_of(tensor) if tensor.size else None
        stored = tensor
        if whole is None:
            stored = whole = np.array(tensor, order="C")
        start, width = byte_bounds(whole)[0], tensor.itemsize
        key = self._keys.setdefault((start, whole.nbytes, tensor.dtype), str(len(self.storages)))
        if key not in self.storages:
            self.storages[key] = whole.reshape(-1).view(np.uint8)[: whole.nbytes // width * width].view(tensor.dtype)
        if tensor.size:
            self._placed.append((*byte_bounds(tensor), key, name, tensor))
        offset = (byte_bounds(stored)[0] - start) // width if tensor.size else 0
        return Place(key, offset, tuple(abs(stride) // width for stride in stored.strides))

    def require_sharing_kept(self) -> None:
        """torch's format has no negative strides, and one dtype for each storage."""
        active: list[tuple[int, int, str, str, Array]] = []
        for entry in sorted(self._placed, key=lambda placed: placed[0]):
            start, _, key, name, tensor = entry
            active = [other for other in active if other[1] > start]
            for _, _, other_key, other_name, other in active:
                if other_key != key and np.may_share_memory(tensor, other, max_work=10_000):  # type: ignore[arg-type]
                    raise ArchiveError(
                        f"`{other_name}` and `{name}` share memory in a way that an archive cannot hold,"
                        " such as under two dtypes or in reverse; give one of them a copy"
                    )
            active.append(entry)


def _whole_of(tensor: Array) -> Array | None:
    """The contiguous array that `tensor` is a view of, if torch's offset and strides can describe that view."""
    owner: Any = tensor
    root = tensor
    while (owner := getattr(owner, "base", None)) is not None:
        root = owner if isinstance(owner, np.ndarray) else root
    root = np.asarray(root).transpose(np.argsort(root.strides, kind="stable")[::-1])
    (start, end), (first, last) = byte_bounds(root), byte_bounds(tensor)
    steps = [stride for stride, size in zip(tensor.strides, tensor.shape) if size > 1]
    fits = all(step >= 0 and step % tensor.itemsize == 0 for step in (first - start, *steps)) and last <= end
    return root if fits and root.flags.c_contiguous and not root.dtype.hasobject else None
