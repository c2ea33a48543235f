"""Reading and writing through a subscript."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ndscript.runtime.bytecode.emit.direct import LETTERS
from ndscript.runtime.bytecode.lowering.rule import FLOATS, NumpyCode, helper
from ndscript.runtime.core.values import Array
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.facts import as_tensor, dtype_in
from ndscript.runtime.mir.nodes import Apply, Constant, Value
from ndscript.runtime.operators import subscripts
from ndscript.runtime.passes.effects import is_basic
from ndscript.typesys import types
from ndscript.typesys.dtypes import BOOL, INT64
from ndscript.typesys.shapes.facts import Items
from ndscript.typesys.types import ANY, INT, TENSOR

_SHORT_MASK, _MOST_INDICES = 2048, 8
GENERAL_NAMES = {"slice": slice, "get_item": subscripts.get_item, "set_item": subscripts.set_item}


class Indexing:
    """A subscript, with its indices in terms of the letters of its operands."""

    def __init__(self, node: nodes.Subscript | nodes.SetSubscript) -> None:
        self.node, self.indices, leading = node, nodes.indices_of(node), 1 + (type(node) is nodes.SetSubscript)
        self.tensor = as_tensor(node.operands[leading - 1].fact)
        letters = iter(LETTERS[leading:])
        parts = [[next(letters, "") for _ in range(3 if is_slice else 1)] for is_slice in node.slices]
        self.key = ", ".join(":".join(part) for part in parts) or "()"
        self.general_key = "".join(f"slice({', '.join(part)}), " if part[1:] else f"{part[0]}, " for part in parts)
        self.types = [None if isinstance(index, slice) else index.type for index in self.indices]
        self.is_element = self.types == [INT] * (self.tensor.rank or 0) and self.tensor.rank is not None
        self.is_short = len(node.operands) <= len(LETTERS)

    def has_tensors(self) -> bool:
        """Whether there is one among the indices, and these can be the arguments of a call."""
        lists = (isinstance(type_, types.ListType | types.TupleType) for type_ in self.types)
        others = (index for index in self.indices if not isinstance(index, slice | Constant))
        is_plain = all(index.type in (TENSOR, INT) for index in others) and not any(lists)
        return is_plain and len(self.indices) <= _MOST_INDICES and TENSOR in self.types

    def as_values(self, ahead: list[Apply]) -> Iterator[Value]:
        for index in self.indices:
            if not isinstance(index, slice):
                yield index
                continue
            ends = [index.start, index.stop, index.step]
            if all(type(end) is Constant for end in ends):
                yield Constant(ANY, Items(tuple(end.fact for end in ends)), slice(*(end.value for end in ends)))
            else:
                ahead.append(helper(self.node.span, NumpyCode("slice(a, b, c)", {"slice": slice}), ends, Value(ANY)))
                yield ahead[-1].result


def picked(tensor: Array, *items: Any) -> Array:
    return subscripts.get_item(tensor, items)


def stored(value: Any, tensor: Array, *items: Any) -> None:
    subscripts.set_item(tensor, items, value)


def element(indexing: Indexing) -> NumpyCode | None:
    """One element, as a numpy scalar. numpy's own errors are those that plain code gives."""
    if not (indexing.is_element and indexing.indices) or dtype_in(indexing.tensor) is None:
        return None
    return NumpyCode(f"a[{indexing.key}]", gives_scalar=True)


def read(indexing: Indexing) -> NumpyCode | None:
    node, tensor = indexing.node, indexing.tensor
    if is_basic(node):
        if not (
            as_tensor(node.result.fact).rank and node.slices and all(type(x) is Constant for x in node.operands[1:])
        ):
            return None
        key = tuple(index.value for index in indexing.as_values([]) if type(index) is Constant)
        certain = tensor.rank is not None and INT not in indexing.types
        return NumpyCode("a[key]", {"key": key if key[1:] else key[0]}, certain=certain, invariant=True)
    index = as_tensor(node.operands[1].fact)
    if indexing.types != [TENSOR] or not tensor.rank or not index.rank or tensor.dtype is None:
        return None
    if dtype_in(index) is INT64:
        is_flat = tensor.rank == index.rank == 1
        return NumpyCode("a[b]" if is_flat else "a.take(b, 0) if a.flags.c_contiguous and a.size else GENERAL")
    if dtype_in(index) is BOOL and tensor.rank == index.rank == 1:
        return NumpyCode(f"a[b] if len(a) == len(b) < {_SHORT_MASK} else GENERAL")
    return None


def written(indexing: Indexing) -> NumpyCode | None:
    """The value is `a`, and the tensor `b`."""
    value, dtype, rank = indexing.node.operands[0], dtype_in(indexing.tensor), indexing.tensor.rank
    if dtype is None or rank is None or not is_basic(indexing.node):
        return None
    if value.type is TENSOR:
        given = as_tensor(value.fact)
        fits = dtype_in(given) is dtype and given.rank is not None and given.rank <= rank - indexing.types.count(INT)
    else:
        held: dict[types.Type, tuple[Any, ...]] = {types.FLOAT: FLOATS, INT: (INT64,), types.BOOL: (BOOL,)}
        fits = dtype in held.get(value.type, ())
    if not fits:
        return None
    store = f"b[{indexing.key}] = a"
    if indexing.is_element:
        return NumpyCode(store, writes=True, takes_scalars=True)
    return NumpyCode(f"if 0 in b.strides: GENERAL\nelse: {store}", writes=True)
