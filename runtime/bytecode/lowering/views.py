"""Views and questions about shapes, as numpy's subscripts and attributes."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

from ndscript.runtime.bytecode.lowering.rule import Call, Lowered, NumpyCode, lowering
from ndscript.runtime.dispatch.traits import Role
from ndscript.runtime.mir.facts import as_tensor, count_in
from ndscript.runtime.mir.nodes import Apply, Operation, Value

WHOLE = slice(None)
_MOST_PIECES, _MOST_ROWS = 16, 1 << 20


def view(code: str, **names: Any) -> NumpyCode:
    return NumpyCode(code, names, certain=True, invariant=True)


@lowering("size.int")
def _size(call: Call) -> NumpyCode | None:
    return NumpyCode("a.shape[b]") if call.axis(1) is None else view("a.shape[b]")


def size_from_shape(node: Apply, definitions: Mapping[Value, Operation]) -> Apply | None:
    """`x.shape[0]`, without the list. `definitions` has those values that nothing can have changed."""
    sizes = definitions.get(node.operands[0]) if node.operator.traits.role is Role.ITEM else None
    if type(sizes) is not Apply or sizes.operator.name != "aten::size":
        return None
    index, rank = node.operands[1].fact, as_tensor(sizes.operands[0].fact).rank or 0
    if type(index) is not int or not -rank <= index < rank:
        return None
    numpy = NumpyCode(f"a.shape[{index}]", certain=True, invariant=True)
    return Apply(node.span, sizes.operands, node.results, Lowered(numpy, "", sizes.operator))


lowering("len.Tensor")(lambda call: view("len(a)") if call.rank() else None)
lowering("t")(lambda call: view("a.T") if call.rank() == 2 else None)
lowering("detach", "alias", "prim::data")(lambda call: view("a.view()") if call.rank() is not None else None)


@lowering("transpose.int")
def _transposed(call: Call) -> NumpyCode | None:
    return None if None in (call.axis(1), call.axis(2)) else view("a.swapaxes(b, c)")


@lowering("permute")
def _permuted(call: Call) -> NumpyCode | None:
    dims = call.ints(1)
    return view("a.transpose(dims)", dims=dims) if dims and sorted(dims) == [*range(call.rank() or 0)] else None


@lowering("unsqueeze")
def _unsqueezed(call: Call) -> NumpyCode | None:
    rank = call.rank()
    axis = None if rank is None or rank > 32 else call.axis(1, rank + 1)
    return None if axis is None else view("a[key]", key=(*[WHOLE] * axis, None))


@lowering("squeeze.dim")
def _squeezed(call: Call) -> NumpyCode | None:
    axis = call.axis(1)
    return view("a.squeeze(b)") if axis is not None and call.tensors[0].shape[axis] == 1 else None


@lowering("select.int")
def _selected(call: Call) -> NumpyCode | None:
    if (axis := call.axis(1)) is None:
        return None
    code = f"a[{':, ' * axis}c{', ...' * (call.rank() == 1)}]"
    size, index = call.tensors[0].shape[axis], call.facts[2]
    return view(code) if type(size) is type(index) is int and -size <= index < size else NumpyCode(code)


@lowering("slice.Tensor")
def _sliced(call: Call) -> NumpyCode | None:
    axis, step = call.axis(1), call.facts[4]
    if axis is None or type(step) is not int or step < 1:
        return None
    if all(end is None or type(end) is int for end in call.facts[2:4]):
        return view("a[key]", key=(*[WHOLE] * axis, slice(*call.facts[2:])))
    return view(f"a[{':, ' * axis}c:d:e]")


@lowering("view", "reshape", "flatten.using_ints")
def _reshaped(call: Call) -> NumpyCode | None:
    shape = call.result.shape if count_in(call.result) is not None else None
    if call.operator.name != "aten::flatten":
        shape = call.ints(1)
    if shape is None or any(size < -1 for size in shape if type(size) is int):
        return None
    must_alias = call.operator.name == "aten::view"
    return NumpyCode(f"a.reshape(shape){' if a.flags.c_contiguous else GENERAL' * must_alias}", {"shape": shape})


@lowering("chunk", "split.Tensor", "split_with_sizes", "split.sizes", "split")
def _split(call: Call) -> NumpyCode | None:
    axis, given = call.axis(2), call.facts[1]
    size = None if axis is None else call.tensors[0].shape[axis]
    if axis is None or type(size) is not int or not size:
        return None
    if type(given) is int and given > 0:
        length = -(-size // given) if call.operator.name == "aten::chunk" else given
        cuts = [*range(0, size, length)[: _MOST_PIECES + 1], size]
    elif (sizes := call.ints(1)) and min(sizes) >= 0 and sum(sizes) == size:
        cuts = [*accumulate(sizes, initial=0)]
    else:
        return None
    keys = {f"key{index}": (*[WHOLE] * axis, slice(*ends)) for index, ends in enumerate(pairwise(cuts))}
    code = f"[{', '.join(f'a[{key}]' for key in keys)}]"
    return NumpyCode(code, keys, certain=True) if len(keys) <= _MOST_PIECES else None


@lowering("unbind.int")
def _rows(call: Call) -> NumpyCode | None:
    is_rows = call.axis(1) == 0 and call.rank() != 1
    return NumpyCode(f"[*a] if len(a) < {_MOST_ROWS} else GENERAL") if is_rows else None
