"""What a run computes, before it is decided what is stored, and how. No node is ever written to."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.native.kernels.launching import Fixed, Launches
from ndscript.runtime.native.kernels.maps import Epilogue, same
from ndscript.runtime.native.kernels.sizes import Shape, Size, count_of
from ndscript.runtime.native.kernels.strided import STORED_ELEMENTS, Order, Strided, picked, with_item
from ndscript.runtime.native.machine.assembly import Value
from ndscript.runtime.native.rules import Declined

_LARGEST_SINGLE = float(np.finfo(np.float32).max)


@dataclass(eq=False)
class Node:
    dtype: str
    shape: Shape
    operands: Sequence[Node]
    segment: int | None = field(default=None, init=False)  # Which of the plan's tables computes it.
    is_read: bool = field(default=False, init=False)
    exports: list[Strided] = field(default_factory=list, init=False)  # The arrays that Python wants it in.
    with_shape: Callable[[Shape], Node] | None = field(default=None, init=False)  # The same, with its rows split anew.

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __add__(self, other: Operand) -> Node:
        return mapped(operator.add, self, other)

    def __sub__(self, other: Operand) -> Node:
        return mapped(operator.sub, self, other)

    def __mul__(self, other: Operand) -> Node:
        return mapped(operator.mul, self, other)

    def __truediv__(self, other: Operand) -> Node:
        return mapped(operator.truediv, self, other)


Operand = Node | float


@dataclass(eq=False)
class Source(Node):
    """An array of Python's."""

    layout: Strided


@dataclass(eq=False)
class View(Node):
    """`change` gives None where its operand has to be copied into rows first."""

    change: Callable[[Strided], Strided | None]
    cut: tuple[Size, Size] | None = None  # Of a slice: the size that its axis had, and the step.


@dataclass(eq=False)
class Map(Node):
    function: Callable[..., Value]
    arguments: Sequence[Node | Fixed]
    elements: tuple[str, ...]  # What each argument is converted to.


@dataclass(eq=False)
class Reduction(Node):
    """It keeps the axes that it reduces, with size 1."""

    how: str
    axes: Sequence[int]


@dataclass(eq=False)
class Layer(Node):
    """`launch` gets the operands, the dense result, and the formula that it may apply to that.

    Without an `order`, the result may have any.
    """

    launch: Callable[[Launches, list[Strided], Strided, Epilogue], None]
    order: Order | None
    may_fail: bool = False
    is_converted: bool = False  # Its epilogue may give another dtype, and then has a target of its own.


class Scaled(NamedTuple):
    """A quantised tensor, which stands for `(node - zero_point) * scale`."""

    node: Node
    scale: float
    zero_point: int


def need(condition: object) -> None:
    if not condition:
        raise Declined


def axis_of(dim: Size, rank: int) -> int:
    need(-rank <= int(dim) < rank)
    return int(dim) % rank


def broadcast(*shapes: Shape) -> Shape:
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            else:
                need(shape[axis] == 1 or shape[axis] == result[axis])
    return tuple(result)


def _fixed(number: Any, dtype: str) -> Fixed:
    """Operators differ in what they make of a number that does not fit, so that is left to them."""
    if isinstance(number, int | float) and dtype != "bool":
        is_real = dtype.startswith("float")
        largest = {"float32": _LARGEST_SINGLE, "int32": 2**31 - 1}.get(dtype, math.inf)
        need((is_real or isinstance(number, int)) and not largest < abs(number) < math.inf)
    else:
        need(isinstance(number, int | float | str | None))
    return Fixed.of(number)


def mapped(function: Callable[..., Value], *arguments: Any, dtype: str = "", working: Sequence[str] = ()) -> Node:
    """The dtype of the result, and those that the arguments are `working` in, are by default that of the first."""
    operands = [argument for argument in arguments if isinstance(argument, Node)]
    dtype = dtype or operands[0].dtype
    working = working or [dtype] * len(arguments)
    given = [item if isinstance(item, Node) else _fixed(item, wanted) for item, wanted in zip(arguments, working)]
    for item, wanted in zip(given, working):  # A float may not fit an int.
        need(not (isinstance(item, Node) and item.dtype.startswith("float") and wanted.startswith("int")))
    shape = broadcast(*(operand.shape for operand in operands))
    return Map(dtype, shape, operands, function, given, tuple(STORED_ELEMENTS[name] for name in working))


def converted(node: Node, dtype: str) -> Node:
    return node if node.dtype == dtype else mapped(same, node, dtype=dtype)


def filled(number: Operand, dtype: str, shape: Shape) -> Node:
    result = mapped(same, number, dtype=dtype)
    result.shape = shape
    return result


def permuted(node: Node, axes: Sequence[int]) -> Node:
    need(sorted(axes) == list(range(node.rank)))
    if list(axes) == sorted(axes):
        return node
    return View(node.dtype, picked(node.shape, axes), [node], lambda layout: layout.permuted(axes))


def transposed(node: Node, one: int = -2, other: int = -1) -> Node:
    axes = list(range(node.rank))
    axes[one], axes[other] = axes[other], axes[one]
    return permuted(node, axes)


def sliced(node: Node, axis: int, start: Size, length: Size, step: Size = 1) -> Node:
    size = node.shape[axis]
    need(length > 0 and 0 <= start < size and 0 <= start + (length - 1) * step < size)
    if length == size and step == 1:
        return node
    shape = with_item(node.shape, axis, length)
    view = View(node.dtype, shape, [node], lambda layout: layout.sliced(axis, start, length, step), (size, step))
    _guard_span(view, length)
    return view


def _guard_span(node: Node, length: Size) -> None:
    """A view can join a sliced axis to the one outside it only if its steps span all that it was cut from.

    The plan's own layouts do not tell, since they may differ from those of plain code.
    """
    spans: list[Size] = []
    while isinstance(node, View):
        if node.cut:
            size, step = node.cut
            spans += [span * step for span in (length, *spans[-7:]) if step > 1]
            _ = [span == size for span in spans]
        node = node.operands[0]


def selected(node: Node, axis: int, index: Size) -> Node:
    return reshaped(sliced(node, axis, index, 1), (*node.shape[:axis], *node.shape[axis:][1:]))


def expanded(node: Node, shape: Shape) -> Node:
    need(broadcast(node.shape, shape) == shape)
    return node if node.shape == shape else View(node.dtype, shape, [node], lambda layout: layout.expanded(shape))


def reshaped(node: Node, shape: Sequence[Size]) -> Node:
    wanted = tuple(shape)
    if len(wanted) == node.rank and wanted == node.shape:
        return node
    need(count_of(wanted) == count_of(node.shape))
    return View(node.dtype, wanted, [node], lambda layout: layout.reshaped(wanted))


def unsqueezed(node: Node, axis: int) -> Node:
    return reshaped(node, (*node.shape[:axis], 1, *node.shape[axis:]))


def reduced(how: str, node: Node, axes: Sequence[int]) -> Node:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(node.shape))
    return Reduction(node.dtype, shape, [node], how, axes)


def require_real(*nodes: Node | None) -> str:
    """Gives the floating dtype that they all have."""
    dtypes = {node.dtype for node in nodes if node is not None}
    need(len(dtypes) == 1 and dtypes <= {"float32", "float64"})
    return dtypes.pop()
