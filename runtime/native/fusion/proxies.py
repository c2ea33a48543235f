"""What stands for a value while a run is planned, and the guards that let a rule know more of one.

A known number, string or None stands for itself, a `Symbol` for an int, and a list or tuple for one that the run has
made.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Device
from ndscript.runtime.native.fusion.graph import Node, Source, need
from ndscript.runtime.native.fusion.program import Program
from ndscript.runtime.native.kernels.sizes import Prologue, Shape, Size, Symbol, example_of
from ndscript.runtime.native.kernels.strided import Buffer, Order, Strided
from ndscript.runtime.native.kinds import ELEMENTS
from ndscript.runtime.operators.quantized.tensors import Quantized

IMMUTABLE = (int, float, bool, str, type(None), Device, range)
History = dict[Hashable, list[Any]]  # What each place has held, whenever the run was planned.
_MOST_ITEMS = 256


@dataclass(eq=False)
class Foreign:
    """A value that Python has when the plan runs, as `text`. What is asked of it is guarded in `prologue`."""

    text: str
    prologue: Prologue
    key: Hashable  # The same in each planning.
    example: Any  # For a list or tuple, the proxies of its items.


@dataclass(eq=False)
class Replay:
    """A call that Python can make after all, for a result that shares memory with its operands."""

    function: Any
    operands: list[Any]
    text: str = ""


@dataclass(eq=False)
class Tensor:
    """Its dtype, shape and strides are those that the plain operators gave. It is in Python, or a node, or both."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    node: Node | None = None
    number: Size | None = None  # Traced code does its arithmetic on sizes with tensors.
    text: str = ""
    foreign: Foreign | None = None
    replay: tuple[Replay, str] | None = None  # With the subscripts that lead to it.
    scaling: tuple[float, int] | None = None  # Of a quantised one. Its dtype, strides and node are its integers'.

    @staticmethod
    def like(example: Any) -> Tensor:
        if type(example) is Quantized:
            return replace(Tensor.like(example.integers), scaling=(example.scale, example.zero_point))
        return Tensor(example.dtype, example.shape, example.strides)

    @property
    def order(self) -> Order | None:
        """None unless it is dense."""
        order = sorted(range(len(self.shape)), key=lambda axis: (-self.strides[axis], self.shape[axis] == 1))
        step = self.dtype.itemsize
        for axis in reversed(order):
            if self.shape[axis] != 1 and self.strides[axis] != step:
                return None
            step *= self.shape[axis]
        return tuple(order)


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.name in ELEMENTS and dtype.isnative


def is_scaled(example: Any) -> bool:
    return type(example) is Quantized and example.axis is None and example.integers.dtype == np.uint8


def proxy_of(example: Any, text: str, prologue: Prologue, key: Hashable, depth: int = 0) -> Any:
    if type(example) is np.ndarray or is_scaled(example):
        result = Tensor.like(example)
        number = int(example) if not example.ndim and example.dtype == np.int64 else None
        result.text, result.foreign = text, Foreign(text, prologue, key, number)
        return result
    if isinstance(example, list | tuple) and len(example) <= _MOST_ITEMS and depth < 3:
        items = [proxy_of(item, f"{text}[{at}]", prologue, (key, at), depth + 1) for at, item in enumerate(example)]
        return Foreign(text, prologue, key, items)
    return Foreign(text, prologue, key, example if type(example) in IMMUTABLE else ...)


class Guards:
    """What has never varied is guarded to be the same.

    Ints that have varied are symbols, one for all that did so alike.
    """

    def __init__(self, program: Program, history: History) -> None:
        self._program, self._history = program, history
        self._symbols: dict[tuple[int, ...], Symbol] = {}
        self._known: dict[Foreign, Any] = {}
        self._noted: set[Hashable] = set()

    def _values(self, key: Hashable, example: Any) -> tuple[Any, ...]:
        if key not in self._noted:
            self._noted.add(key)
            self._history.setdefault(key, []).append(example)
        return tuple(self._history[key])

    def _int(self, text: str, example: int, prologue: Prologue, key: Hashable, is_size: bool = False) -> Size:
        values = self._values(key, example)
        found: Size | None = (
            example if len(set(values)) == 1 or (is_size and example < 2) else self._symbols.get(values)
        )
        if found is None or (isinstance(found, Symbol) and found.prologue.order > prologue.order):
            found = self._symbols[values] = prologue.symbol(text, example)
            if is_size:
                prologue.guard(f"{found} > 1")
        elif not is_size:  # The whole shape is compared at once.
            prologue.guard(f"{text} == {found}")
        return found

    def value_of(self, foreign: Foreign) -> Any:
        """A number or the like, a list of proxies, or else `foreign` itself."""
        if foreign not in self._known:
            self._known[foreign] = self._value_of(foreign)
        return self._known[foreign]

    def require_type(self, foreign: Foreign) -> None:
        foreign.prologue.guard(f"type({foreign.text}) is {self._program.known(type(foreign.example))}")

    def _value_of(self, foreign: Foreign) -> Any:
        text, prologue, example, known = foreign.text, foreign.prologue, foreign.example, self._program.known
        if type(example) is list:
            prologue.guard(f"len({text}) == {len(example)}")
            return example
        if example is ...:
            return foreign
        self.require_type(foreign)
        if type(example) is int:
            return self._int(text, example, prologue, foreign.key)
        if type(example) is float and (len(set(self._values(foreign.key, example))) > 1 or example != example):
            return foreign
        is_zero = type(example) is float and not example  # `==` cannot tell its sign.
        prologue.guard(f"{text}.hex() == {known(example.hex())}" if is_zero else f"{text} == {known(example)}")
        return example

    def number_of(self, tensor: Tensor) -> Size | None:
        if tensor.number is None and (foreign := tensor.foreign) and foreign.example is not None:
            self.node_of(tensor)
            tensor.number = self._int(f"int({tensor.text})", foreign.example, foreign.prologue, (foreign.key, "number"))
        return tensor.number

    def pinned(self, foreign: Foreign, example: Any) -> Any:
        """An object that never changes."""
        if foreign not in self._known:
            foreign.prologue.guard(f"{foreign.text} is {self._program.known(example)}")
            self._known[foreign] = foreign
        return example

    def constant(self, array: Any) -> Node:
        self._program.known(array)  # The plan keeps it alive.
        return _source_at(array)

    def integers_of(self, tensor: Tensor) -> Node:
        if tensor.node is None:
            assert tensor.foreign and tensor.scaling
            text, prologue, known = tensor.text, tensor.foreign.prologue, self._program.known
            prologue.guard(f"type({text}) is {known(Quantized)} and {text}.axis is None")
            prologue.guard(f"({text}.scale, {text}.zero_point) == {known(tensor.scaling)}")
            layout = self._layout(replace(tensor, text=f"{text}.integers"), prologue, tensor.foreign.key)
            tensor.node = Source(layout.dtype, layout.shape, [], layout)
        return tensor.node

    def node_of(self, tensor: Tensor) -> Node:
        need(tensor.scaling is None)
        if tensor.node is None:
            need(
                is_supported(tensor.dtype)
                and tensor.foreign
                and not any(step % tensor.dtype.itemsize for step in tensor.strides)
            )
            assert tensor.foreign
            layout = self._layout(tensor, tensor.foreign.prologue, tensor.foreign.key)
            tensor.node = Source(layout.dtype, layout.shape, [], layout)
        return tensor.node

    def _layout(self, tensor: Tensor, prologue: Prologue, key: Hashable) -> Strided:
        if not tensor.text.isidentifier():  # Another thread may put something else into that list.
            prologue.lines.append(f"{(name := self._program.variable())} = {tensor.text}")
            tensor.text = name
        text, rank = tensor.text, len(tensor.shape)
        prologue.guard(f"type({text}) is ndarray and {text}.dtype == {self._program.known(tensor.dtype)}")
        if len(set(self._values((key, "layout", rank), (tensor.shape, tensor.strides)))) > 1:
            prologue.guard(f"{text}.ndim == {rank}")
        shape = tuple(
            self._int(f"{text}.shape[{axis}]", size, prologue, (key, "size", rank, axis), is_size=True)
            for axis, size in enumerate(tensor.shape)
        )
        prologue.guard(f"{text}.shape == {shape}")
        strides = tuple(
            self._int(f"{text}.strides[{axis}]", step, prologue, (key, "stride", rank, axis)) if size > 1 else 0
            for axis, (size, step) in enumerate(zip(tensor.shape, tensor.strides))
        )
        _guard_arrangement(shape, strides, tensor.dtype.itemsize)
        return Strided(Buffer(prod(tensor.shape) * tensor.dtype.itemsize, text), tensor.dtype.name, shape, strides)


def _guard_arrangement(shape: Shape, strides: Shape, width: int) -> None:
    """Strides may vary, but not their signs, their order or where they leave gaps, which plain results follow."""
    axes = [(-step if step < 0 else step, size) for step, size in zip(strides, shape) if size > 1 and step != 0]
    inner: Size = 0
    extent: Size = width
    for step, size in sorted(axes, key=lambda axis: example_of(axis[0])):
        _ = step == extent or (step > extent, step > inner or step == inner)  # Each comparison writes its guard.
        inner, extent = step, step * size


def held(array: Any, text: str, prologue: Prologue) -> Tensor:
    """For a constant, which stays where it is while the plan refers to it."""
    result: Tensor = proxy_of(array, text, prologue, id(array))
    if is_supported(array.dtype) and not any(step % array.itemsize for step in array.strides):
        result.node = _source_at(array)
    return result


def _source_at(array: Any) -> Node:
    layout = Strided(Buffer(array.nbytes, address=array.ctypes.data), array.dtype.name, array.shape, array.strides)
    return Source(layout.dtype, layout.shape, [], layout)
