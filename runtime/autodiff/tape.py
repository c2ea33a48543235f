"""What one call knows of its tensors: the history of each, its base if it is a view, and the writes to its memory.

Tensors are plain arrays, so the tape finds them by identity, and forgets each when it is freed. The graph has no list
of its own: a node lives as long as a tensor or a later node leads to it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import count
from typing import Any

from ndscript.frontend.source import Span
from ndscript.runtime.core.context import Context
from ndscript.runtime.core.footprint import Holder
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.typesys.dtypes import DType

Version = list[int]  # One cell, which counts the writes to a tensor and to all its views.
_NUMBERS = count()
# Gives the result of a formula for its arguments by a kernel, or None.
Fused = Callable[[Callable[..., Any], Sequence[Any]], Array | None]


class Step:
    """How the gradient of a node's result gives those of its inputs."""

    title = ""

    def backward(self, tape: Tape, node: Node, grad: Any, wanted: list[bool]) -> list[Any]:
        """One for each edge, perhaps still broadcast or promoted. For several results, `grad` is a list."""
        kind = " on complex tensors" * node.is_complex
        raise NotImplementedError(f"ndscript has no derivative for {self.title}{kind}{node.where}")


class Node(Holder):
    """One value in the graph. Without a `step` it is a leaf, or else the result `part` of its only edge."""

    __slots__ = ("dtype", "edges", "grad", "number", "part", "saved", "shape", "site", "step", "versions")

    def __init__(self, step: Step | None, edges: list[Node | None], like: Array | None, site: Span | None) -> None:
        self.step, self.edges, self.site = step, edges, site
        # For several results, the shape has just their number.
        self.shape: tuple[int, ...] = () if like is None else like.shape
        self.dtype: DType | None = None if like is None else like.dtype
        self.number = next(_NUMBERS)  # Greater than that of any node that it leads to.
        self.saved: Any = ()  # None once a sweep has freed it.
        self.versions: list[tuple[Version, int]] | None = None
        self.part = 0
        self.grad: list[Array | None] | None = None  # Where `backward()` adds up its gradient, if that is kept.

    def result(self, part: int, like: Array) -> Node:
        node = Node(None, [self], like, self.site)
        node.part = part
        return node

    @property
    def is_complex(self) -> bool:
        """Whether its value is, or that of an input."""
        for node in (self, *self.edges):
            if node is not None and node.dtype is not None and node.dtype.kind == "c":
                return True
        return False

    @property
    def where(self) -> str:
        return f", at {self.site.source.name}:{self.site.line}" if self.site else ""


class Entry(weakref.ref[Array], Holder):
    __slots__ = ("base", "base_node", "is_cut_off", "key", "node", "version")

    key: int
    node: Node | None  # None if it requires no gradient.
    version: Version
    base: Array | None  # Never a view itself.
    base_node: Node | None  # The base's history when `node` was made: if that has changed, so must `node`.
    is_cut_off: bool  # A view that was made under `no_grad`, whose base would not learn of a write.


class Tape:
    """`guarded` gives an operator's call under the running call's limits, if it has any."""

    def __init__(self, context: Context, guarded: Callable[[Operator], Kernel] | None = None) -> None:
        self.context, self.guarded = context, guarded
        self.is_enabled = True
        self.fused: Fused | None = None
        self.is_bypassed = False  # In a sweep that is neither recorded nor limited, whose tensors no script sees.
        self.site: Span | None = None  # The latest place in the script's own code.
        self.absent: Span | None = None  # Where the script last read a `.grad` that was not there.
        # The call's arguments, and the tensors in them and in their models, once `sharing` has asked.
        self.arguments: Sequence[Any] = ()
        self.lent: list[Array] | None = None
        self.made: set[int] = set()  # Ids that new tensors have had, and so none that is older than the call.
        self.entries: dict[int, Entry] = {}
        entries = self.entries
        self._forget = lambda entry: entries.pop(entry.key, None)

    def track(self, tensor: Array, node: Node | None, version: Version | None = None) -> Entry:
        entry = Entry(tensor, self._forget)
        entry.key = key = id(tensor)
        entry.node, entry.version = node, version or [0]
        entry.base = entry.base_node = None
        entry.is_cut_off = False
        self.entries[key] = entry
        return entry

    def entry(self, tensor: Array) -> Entry:
        return self.entries.get(id(tensor)) or self.track(tensor, None)

    def track_view(self, view: Array, viewed: Array, node: Node | None, is_detached: bool) -> None:
        parent = self.entry(viewed)
        entry = self.track(view, node, parent.version)
        if is_detached:
            return
        if self.is_enabled and not parent.is_cut_off:
            entry.base = base = viewed if parent.base is None else parent.base
            entry.base_node = self.entries[id(base)].node
        else:
            entry.is_cut_off = True

    def new_leaf(self, tensor: Array) -> Node:
        entry = self.entry(tensor)
        entry.node = node = Node(None, [], tensor, self.site)
        entry.base, entry.is_cut_off, node.grad = None, False, [None]
        return node


IDLE = Tape(Context())  # For recording code that the host calls after its call has ended, such as a closure.
IDLE.is_enabled = False
TAPE: ContextVar[Tape] = ContextVar("tape", default=IDLE)
