"""Reading and writing through a subscript."""

from __future__ import annotations

from typing import Any

from ndscript.frontend import ir
from ndscript.runtime import subscripts
from ndscript.runtime.emit.direct import LETTERS
from ndscript.runtime.emit.expressions import is_basic
from ndscript.runtime.passes.facts import dtype_in, known, tensor_of
from ndscript.runtime.passes.recipes.recipe import FLOATS, Recipe
from ndscript.runtime.values import Array
from ndscript.typesys import types
from ndscript.typesys.dtypes import BOOL, INT64
from ndscript.typesys.types import INT, TENSOR

_SHORT_MASK = 2048


class Indexing:
    """A subscript, whose items become the arguments after `leading`, which end with the tensor."""

    def __init__(self, leading: list[ir.Expression], items: list[ir.Expression]) -> None:
        self.items, self.tensor = items, tensor_of(leading[-1])
        self.arguments = list(leading)
        self.names: dict[str, Any] = {"slice": slice, "get_item": subscripts.get_item, "set_item": subscripts.set_item}
        parts = [
            [self._letter(part) for part in ((item.start, item.stop, item.step) if type(item) is ir.Slice else [item])]
            for item in items
        ]
        self.key = ", ".join(":".join(part) for part in parts) or "()"
        self.general_key = "".join(f"slice({', '.join(part)}), " if part[1:] else f"{part[0]}, " for part in parts)
        self.is_element = len(items) == self.tensor.rank and all(item.type is INT for item in items)

    def _letter(self, node: ir.Expression) -> str:
        self.arguments.append(node)
        return LETTERS[len(self.arguments) - 1 :][:1]

    @property
    def is_short(self) -> bool:
        return len(self.arguments) <= len(LETTERS)


def picked(tensor: Array, *items: Any) -> Array:
    return subscripts.get_item(tensor, items)


def stored(value: Any, tensor: Array, *items: Any) -> None:
    subscripts.set_item(tensor, items, value)


def element(indexing: Indexing) -> Recipe | None:
    """One element, as a numpy scalar. numpy's own errors are those that plain code gives."""
    dtype = dtype_in(indexing.tensor)
    if not indexing.is_element or dtype is None or not indexing.items:
        return None
    return Recipe(f"a[{indexing.key}]", gives_scalar=True)


def read(node: ir.Subscript, indexing: Indexing) -> Recipe | None:
    tensor, items = indexing.tensor, node.items
    if is_basic(items):
        if tensor_of(node).rank and all(isinstance(part, ir.Constant) for part in indexing.arguments[1:]):
            key = tuple(
                slice(*map(known, (item.start, item.stop, item.step))) if type(item) is ir.Slice else item.value  # type: ignore[attr-defined]
                for item in items
            )
            certain = tensor.rank is not None and not any(item.type is INT for item in items)
            return (
                Recipe("a[key]", {"key": key if key[1:] else key[0]}, certain=certain, invariant=True) if key else None
            )
        return None
    index = tensor_of(items[0])
    if len(items) != 1 or items[0].type is not TENSOR or not tensor.rank or not index.rank or tensor.dtype is None:
        return None
    if dtype_in(index) is INT64:
        is_flat = tensor.rank == index.rank == 1
        return Recipe("a[b]" if is_flat else "a.take(b, 0) if a.flags.c_contiguous and a.size else GENERAL")
    if dtype_in(index) is BOOL and tensor.rank == index.rank == 1:
        return Recipe(f"a[b] if len(a) == len(b) < {_SHORT_MASK} else GENERAL")
    return None


def written(node: ir.SetSubscript, indexing: Indexing) -> Recipe | None:
    """The value is `a`, and the tensor `b`."""
    dtype, value, rank = dtype_in(indexing.tensor), tensor_of(node.value), indexing.tensor.rank
    if dtype is None or rank is None or not is_basic(node.items):
        return None
    if node.value.type is TENSOR:
        left = rank - sum(item.type is INT for item in node.items)
        fits = dtype_in(value) is dtype and value.rank is not None and value.rank <= left
    else:
        held: dict[types.Type, tuple[Any, ...]] = {types.FLOAT: FLOATS, INT: (INT64,), types.BOOL: (BOOL,)}
        fits = dtype in held.get(node.value.type, ())
    if not fits:
        return None
    store = f"b[{indexing.key}] = a"
    if indexing.is_element:
        return Recipe(store, writes=True, takes_scalars=True)
    return Recipe(f"if 0 in b.strides: GENERAL\nelse: {store}", writes=True)
