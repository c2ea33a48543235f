"""Which of the evaluator's tensors have elements, what they cost, and which share memory.

In a build all have arrays. In a check only the small ones do, and only as long as every write to them is known.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from ndscript.frontend.evaluator.protocols import Budget
from ndscript.frontend.evaluator.values import ELEMENTS_UNKNOWN, Tensor, Unknown
from ndscript.runtime.core.values import Array
from ndscript.typesys.dtypes import CODES, dtype_of, name_of

Shape = tuple[int | None, ...]
MOST_ELEMENTS = 1 << 16  # Of a tensor that has an array in a check.
_ELEMENTS_PER_STEP = 1 << 14
_DEEPEST = 32
_KINDS = {bool: "bool", int: "int64", float: "float32", complex: "complex64"}


class UnknowableError(Exception):
    """The result of the call in hand is `Unknown`."""

    def __init__(self, cause: str | Unknown) -> None:
        self.unknown = cause if isinstance(cause, Unknown) else Unknown(cause)


def is_in_place(kind: str, name: str) -> bool:
    """Of a "function", a "method" or a "special" method, whose name comes without its underscores."""
    if kind == "special":
        return name == "setitem" or (name.startswith("i") and name != "invert")
    return name.endswith("_") and not name.endswith("__") and not name.startswith("numpy.")


def count_of(shape: Shape | None) -> int | None:
    return None if shape is None or None in shape else math.prod(size or 0 for size in shape)


def elements_of(tensor: Tensor) -> Array:
    if tensor.array is None:
        raise UnknowableError(ELEMENTS_UNKNOWN)
    array: Array = tensor.array
    return array


def with_array(array: Array, is_numpy: bool = False) -> Tensor:
    return Tensor(name_of(array.dtype), array.shape, array, is_numpy=is_numpy)


class Store:
    def __init__(self, budget: Budget, is_building: bool) -> None:
        self.budget, self.is_building = budget, is_building
        self._sharing: WeakKeyDictionary[Tensor, WeakSet[Tensor]] = WeakKeyDictionary()
        self.attributes: WeakKeyDictionary[Tensor, dict[str, Any]] = WeakKeyDictionary()  # Those that code has added.
        self.doubles: dict[int, float] = {}  # By identity, the floats that are numpy's, and so make float64 tensors.

    def admits(self, shape: Shape | None) -> bool:
        """Whether a tensor of this shape gets an array."""
        count = count_of(shape)
        return count is not None and (self.is_building or count <= MOST_ELEMENTS)

    def work(self, elements: int) -> None:
        self.budget.step(1 + elements // _ELEMENTS_PER_STEP)

    def charge(self, elements: int, dtype: str | None) -> None:
        self.budget.allocate(elements * (dtype_of(CODES[dtype]).itemsize if dtype in CODES else 8))
        self.work(elements)

    def filled(self, dtype: str | None, shape: Shape | None, value: int) -> Tensor:
        if dtype is None or not self.admits(shape):
            return Tensor(dtype, shape)
        self.charge(count_of(shape) or 0, dtype)
        sizes: Any = shape
        return Tensor(dtype, shape, (np.ones if value else np.zeros)(sizes, dtype_of(CODES[dtype])))

    def copy(self, tensor: Tensor) -> Tensor:
        if tensor.array is not None:
            self.charge(tensor.array.size, tensor.dtype)
        array = None if tensor.array is None else tensor.array.copy("K")
        return replace(tensor, array=array)

    def alias(self, tensor: Tensor, is_numpy: bool = False) -> Tensor:
        """A plain tensor on the same memory."""
        array = None if tensor.array is None else tensor.array.view()
        return self.share(Tensor(tensor.dtype, tensor.shape, array, is_numpy=is_numpy), tensor)

    def share(self, view: Tensor, source: Tensor) -> Tensor:
        if not self.is_building and source.array is not None:
            self._sharing[view] = group = self._sharing.setdefault(source, WeakSet([source]))
            group.add(view)
        return view

    def forget(self, tensor: Tensor, cause: Unknown | None = None) -> None:
        """What is unknown has been written to it. A build cannot go on from there."""
        if self.is_building:
            raise NotImplementedError(f"what is written to this tensor cannot be known, since {cause and cause.reason}")
        for sharer in self._sharing.get(tensor, [tensor]):
            sharer.array = None

    def leaves(self, value: Any, depth: int = 0) -> Iterator[Any]:
        """Each costs a step, since a small value may hold one list many times over."""
        if not isinstance(value, list | tuple | range):
            yield value
            return
        if depth > _DEEPEST:
            raise ValueError("the lists are nested too deeply for a tensor")
        self.budget.step(1 + len(value) // 8)
        for item in value:
            yield from self.leaves(item, depth + 1)

    def plain(self, data: Any) -> tuple[Any, set[str]]:
        """Nested numbers and tensors as numpy takes them, charged for, and the dtypes that torch sees in them."""
        count, dtypes = 0, set[str]()
        for leaf in self.leaves(data):
            if isinstance(leaf, Unknown):
                raise UnknowableError(leaf)
            if isinstance(leaf, Tensor):
                count += elements_of(leaf).size
            elif type(leaf) not in _KINDS:
                raise UnknowableError("the data of a tensor must be numbers")
            count += 1
            kind = "float64" if id(leaf) in self.doubles else _KINDS.get(type(leaf))
            dtypes.add(kind or leaf.dtype)
        self.charge(count, None)
        return _unwrapped(data), dtypes


def _unwrapped(data: Any) -> Any:
    if isinstance(data, list | tuple):
        return [_unwrapped(item) for item in data]
    return data.array if isinstance(data, Tensor) else data
