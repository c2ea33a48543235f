"""Where a view lies in its base. A write through either changes the history of both, whatever made the view."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.autodiff.tape import Node, Step, Tape
from ndscript.runtime.autodiff.terms import Term, ops
from ndscript.runtime.core.values import Array


class Window(NamedTuple):
    """In bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    base_shape: tuple[int, ...]
    base_strides: tuple[int, ...]

    def positions(self) -> Term:
        """For each element of the view, its place among the base's, counted row by row."""
        offsets: Any = np.full(self.shape, self.offset, np.int64)
        for steps, stride in zip(np.indices(self.shape, sparse=True), self.strides):
            offsets += steps * stride
        axes = [axis for axis, size in enumerate(self.base_shape) if size > 1]
        offsets -= sum(min(self.base_strides[axis], 0) * (self.base_shape[axis] - 1) for axis in axes)
        positions = np.zeros(self.shape, np.int64)
        for axis in sorted(axes, key=lambda axis: -abs(self.base_strides[axis])) if positions.size else ():
            size, stride = self.base_shape[axis], self.base_strides[axis]
            index, offsets = np.divmod(offsets, abs(stride) or 1)
            positions += (index if stride >= 0 else size - 1 - index) * np.prod(self.base_shape[axis + 1 :], dtype=int)
        if positions.size and (np.any(offsets) or not all(self.base_strides[axis] for axis in axes)):
            raise NotImplementedError("ndscript has no derivative for a write to a tensor whose elements overlap")
        return Term(positions)


class _Read(Step):
    def backward(self, tape: Tape, node: Node, grad: Any, wanted: list[bool]) -> list[Any]:
        window, grad = node.saved, Term(grad)
        return [ops.put(grad.new_zeros([*window.base_shape]), window.positions(), grad, True).array]


class _Write(Step):
    def backward(self, tape: Tape, node: Node, grad: Any, wanted: list[bool]) -> list[Any]:
        positions, grad = node.saved.positions(), Term(grad)
        rest = ops.put(grad, positions, grad.new_zeros(positions.shape)).array if wanted[0] else None
        return [rest, ops.take(grad, positions).array if wanted[1] else None]


_READ, _WRITE, _RETYPED = _Read(), _Write(), Step()
_RETYPED.title = "a write to a tensor that is also viewed as another dtype"


def _node(step: Step, edges: list[Node | None], like: Array, view: Array, base: Array, tape: Tape) -> Node:
    node = Node(step if view.dtype == base.dtype else _RETYPED, edges, like, tape.site)
    offset = view.__array_interface__["data"][0] - base.__array_interface__["data"][0]
    node.saved = Window(view.shape, view.strides, offset, base.shape, base.strides)
    return node


def history(tape: Tape, tensor: Any) -> Node | None:
    """The node of a tensor that requires a gradient."""
    if (entry := tape.entries.get(id(tensor))) is None:
        return None
    if entry.base is not None and (latest := tape.entries[id(entry.base)].node) is not entry.base_node:
        entry.base_node = latest
        is_real = tensor.dtype.kind not in "biu"
        entry.node = _node(_READ, [latest], tensor, tensor, entry.base, tape) if latest and is_real else None
    return entry.node


def require_recordable(tape: Tape, target: Array) -> None:
    """Comes before a write that is to be recorded."""
    entry = tape.entry(target)
    node = entry.node if entry.base is None else tape.entries[id(entry.base)].node
    if node is not None and not node.edges:
        what = "a leaf" if entry.base is None else "a view of a leaf"
        raise RuntimeError(f"{what} that requires grad cannot be written in place, except under `torch.no_grad()`")
    if entry.is_cut_off:
        raise RuntimeError("a view that was made under `torch.no_grad()` cannot be written while gradients flow")


def rebase(tape: Tape, target: Array, node: Node) -> None:
    """`node` is what has been written to `target`."""
    entry = tape.entry(target)
    if entry.node is not None and entry.node.grad is not None:
        node.grad, entry.node.grad = entry.node.grad, None
    if entry.base is None:
        entry.node = node
    else:
        base = tape.entries[id(entry.base)]
        base.node = _node(_WRITE, [base.node, node], entry.base, target, entry.base, tape)
