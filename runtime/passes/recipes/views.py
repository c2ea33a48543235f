"""Views and questions about shapes, as numpy's subscripts and attributes."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.emit.idioms import measured_by
from ndscript.runtime.emit.nodes import Direct
from ndscript.runtime.passes.effects import key_of
from ndscript.runtime.passes.facts import count_in, known, tensor_of
from ndscript.runtime.passes.recipes.recipe import Call, Recipe, recipe

WHOLE = slice(None)
_MOST_PIECES, _MOST_ROWS = 16, 1 << 20


def view(code: str, **names: Any) -> Recipe:
    return Recipe(code, names, certain=True, invariant=True)


@recipe("size.int")
def _size(call: Call) -> Recipe | None:
    return Recipe("a.shape[b]") if call.axis(1) is None else view("a.shape[b]")


def size_from_shape(node: ir.OperatorCall) -> Direct | None:
    """`x.shape[0]`, without the list."""
    if key_of(node) != "aten::__getitem__.t" or not (tensors := measured_by(node.arguments[0])):
        return None
    index, rank = known(node.arguments[1]), tensor_of(tensors[0]).rank or 0
    if type(index) is not int or not -rank <= index < rank:
        return None
    made = Direct(node, node.type, tensors, f"a.shape[{index}]", {}, operator=node.arguments[0].operator)  # type: ignore[attr-defined]
    made.certain = made.invariant = True
    return made


recipe("len.Tensor")(lambda call: view("len(a)") if call.rank() else None)
recipe("t")(lambda call: view("a.T") if call.rank() == 2 else None)
recipe("detach", "alias", "prim::data")(lambda call: view("a.view()") if call.rank() is not None else None)


@recipe("transpose.int")
def _transposed(call: Call) -> Recipe | None:
    return None if None in (call.axis(1), call.axis(2)) else view("a.swapaxes(b, c)")


@recipe("permute")
def _permuted(call: Call) -> Recipe | None:
    dims = call.ints(1)
    return view("a.transpose(dims)", dims=dims) if dims and sorted(dims) == [*range(call.rank() or 0)] else None


@recipe("unsqueeze")
def _unsqueezed(call: Call) -> Recipe | None:
    rank = call.rank()
    axis = None if rank is None or rank > 32 else call.axis(1, rank + 1)
    return None if axis is None else view("a[key]", key=(*[WHOLE] * axis, None))


@recipe("squeeze.dim")
def _squeezed(call: Call) -> Recipe | None:
    axis = call.axis(1)
    return view("a.squeeze(b)") if axis is not None and call.tensors[0].shape[axis] == 1 else None


@recipe("select.int")
def _selected(call: Call) -> Recipe | None:
    if (axis := call.axis(1)) is None:
        return None
    code = f"a[{':, ' * axis}c{', ...' * (call.rank() == 1)}]"
    size, index = call.tensors[0].shape[axis], call.facts[2]
    return view(code) if type(size) is type(index) is int and -size <= index < size else Recipe(code)


@recipe("slice.Tensor")
def _sliced(call: Call) -> Recipe | None:
    axis, step = call.axis(1), call.facts[4]
    if axis is None or type(step) is not int or step < 1:
        return None
    if all(end is None or type(end) is int for end in call.facts[2:4]):
        return view("a[key]", key=(*[WHOLE] * axis, slice(*call.facts[2:])))
    return view(f"a[{':, ' * axis}c:d:e]")


@recipe("view", "reshape", "flatten.using_ints")
def _reshaped(call: Call) -> Recipe | None:
    shape = call.result.shape if count_in(call.result) is not None else None
    if call.operator.name != "aten::flatten":
        shape = call.ints(1)
    if shape is None or any(size < -1 for size in shape if type(size) is int):
        return None
    must_alias = call.operator.name == "aten::view"
    return Recipe(f"a.reshape(shape){' if a.flags.c_contiguous else GENERAL' * must_alias}", {"shape": shape})


@recipe("chunk", "split.Tensor", "split_with_sizes", "split.sizes", "split")
def _split(call: Call) -> Recipe | None:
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
    return Recipe(code, keys, certain=True) if len(keys) <= _MOST_PIECES else None


@recipe("unbind.int")
def _rows(call: Call) -> Recipe | None:
    is_rows = call.axis(1) == 0 and call.rank() != 1
    return Recipe(f"[*a] if len(a) < {_MOST_ROWS} else GENERAL") if is_rows else None
