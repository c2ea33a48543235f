"""Making tensors: factories, conversions and joining."""

from __future__ import annotations

from collections.abc import Callable

from ndscript.runtime.core.values import CPU
from ndscript.runtime.native import kinds
from ndscript.runtime.native.items import Group, Item, Maybe, Reference, Tensor, fixed, item_kind, listed
from ndscript.runtime.native.kinds import ELEMENTS
from ndscript.runtime.native.machine.assembly import BIT, DOUBLE, INT, WIDTHS, Value, constant, select, store
from ndscript.runtime.native.machine.control import cell, loop, require
from ndscript.runtime.native.rules import Call, Declined, rule
from ndscript.runtime.native.tensors.elementwise import as_dtype, cast, fitted
from ndscript.runtime.native.tensors.loops import (
    Formula,
    allocate,
    combined,
    copy,
    count_of,
    is_tensor,
    note_layout,
    of_number,
)
from ndscript.runtime.native.tensors.views import axis_in, narrowed, on_tensor, unsqueezed
from ndscript.typesys.dtypes import CODES

_NAMES = {CODES[name]: name for name in ELEMENTS}
_DEFAULTS = {BIT: "bool", INT: "int64", DOUBLE: "float32"}


def chosen_dtype(call: Call, default: str) -> str:
    """Declines any option that is not the plain one."""
    for name in ("layout", "pin_memory", "memory_format", "requires_grad"):
        if (given := call.named(name)) is not None and getattr(given, "known", None) not in (0, False):
            raise Declined
    if call.named("device") not in (None, CPU) or isinstance(code := call.named("dtype"), Maybe):
        raise Declined
    if code is not None and (code := fixed(code, "a dtype")) not in _NAMES:
        raise Declined
    return default if code is None else _NAMES[code]


def _checked(sizes: list[Value]) -> list[Value]:
    if len(sizes) > 8:
        raise Declined
    for size in sizes:
        require(size >= 0)
    count_of(sizes)
    return sizes


@rule("zeros ones empty full scalar_tensor")
@rule("new_zeros new_ones new_empty new_full zeros_like ones_like empty_like full_like")
def _filled(call: Call, first: Item, *rest: Item) -> Item:
    value = first if call.name == "scalar_tensor" else call.named("fill_value", constant("ones" in call.name))
    dtype = chosen_dtype(
        call, first.dtype if is_tensor(first) else _DEFAULTS[value.type if call.name == "full" else DOUBLE]
    )
    if call.name.endswith("_like"):  # It is laid out like its model.
        return combined(dtype, lambda _, number: number, first, fitted(value, dtype))
    return of_number(dtype, fitted(value, dtype), [] if first is value else _checked(listed(call.named("size"))))


@rule("eye")
def _eye(call: Call, rows: Value, *rest: Item) -> Item:
    dtype, sizes = chosen_dtype(call, "float32"), _checked([rows, call.named("m", rows)])
    return Formula(
        dtype, sizes, lambda at: cast(at.index(0, sizes).equals(at.index(1, sizes)), dtype), is_positional=True
    )


@rule("triu tril")
def _triangle(call: Call, tensor: Item, diagonal: Value) -> Item:
    sizes, rank = tensor.sizes, len(tensor.sizes)
    if rank < 2:
        raise Declined
    offsets = Formula(
        "int64", sizes, lambda at: at.index(rank - 1, sizes) - at.index(rank - 2, sizes), is_positional=True
    )
    return combined(
        tensor.dtype,
        lambda x, offset: select(offset >= diagonal if call.name == "triu" else offset <= diagonal, x, 0),
        tensor,
        offsets,
    )


@rule("arange")
def _arange(call: Call, *arguments: Item) -> Item:
    start, end, step = call.named("start", constant(0)), call.named("end"), call.named("step", constant(1))
    if any(number.type != INT for number in (start, end, step)):
        raise Declined
    dtype = chosen_dtype(call, "int64")
    if dtype == "bool":
        raise Declined
    for number in (start, end, step):
        require((number + 2**24).below(2**25))  # Which every dtype here holds exactly.
    require(select(step > 0, end >= start, (step < 0) & (end <= start)))
    sizes = [(abs(end - start) + abs(step) - 1) / abs(step)]
    return Formula(dtype, sizes, lambda at: cast(at.index(0, sizes) * step + start, dtype), is_positional=True)


def _nested(data: Item) -> tuple[list[int], list[Value]]:
    """The sizes and the numbers of lists that are written out."""
    if isinstance(data, Value):
        return [], [data]
    rows = list(map(_nested, data.items)) if isinstance(data, Group) else []
    if len({tuple(sizes) for sizes, _ in rows}) != 1:
        raise Declined
    return [len(rows), *rows[0][0]], [number for _, numbers in rows for number in numbers]


@rule("tensor as_tensor")
def _tensor(call: Call, data: Item, *options: Item) -> Item:
    if isinstance(data, Value):
        dtype = chosen_dtype(call, _DEFAULTS[data.type])
        return of_number(dtype, fitted(data, dtype))
    if isinstance(data, Group):
        sizes, numbers = _nested(data)
        if len({number.type for number in numbers}) != 1:
            raise Declined
        result = allocate(chosen_dtype(call, _DEFAULTS[numbers[0].type]), list(map(constant, sizes)))
        for position, number in enumerate(numbers):
            store(fitted(number, result.dtype), result.data.at(position, WIDTHS[result.element]))
        return result
    if not (isinstance(data, Reference) and isinstance(kind := item_kind(data.store), kinds.Number)):
        raise Declined
    result = allocate(chosen_dtype(call, _DEFAULTS[kind.type]), [data.length])
    require((data.length > 0) | (call.named("dtype") is not None or kind.type == DOUBLE))
    with loop(data.length) as index:
        store(fitted(data.item(index), result.dtype), result.address([index]))
    return result


@rule("clone")
def _clone(call: Call, tensor: Item, layout: Item) -> Item:
    return as_dtype(tensor, chosen_dtype(call, tensor.dtype))


@rule("to type_as", on_tensor)
def _to(call: Call, tensor: Item, *options: Item) -> Item:
    dtype = chosen_dtype(call, call.named("other", tensor).dtype)
    copies = call.named("copy") is not None and fixed(call.named("copy"), "whether to copy")
    return as_dtype(tensor, dtype) if copies or dtype != tensor.dtype else tensor


@rule("cat concat stack")
def _join(call: Call, tensors: Item, dim: Item) -> Item:
    if isinstance(tensors, Group):
        if len({(item.dtype, len(item.sizes)) for item in tensors.items}) != 1:
            raise Declined
    else:
        require(tensors.length > 0)
    first: Tensor = tensors.items[0] if isinstance(tensors, Group) else tensors.item(0)
    stacks = call.name == "stack"
    axis = axis_in(first, dim, stacks)

    def each(use: Callable[[Tensor], None]) -> None:
        for item in tensors.items if isinstance(tensors, Group) else ():
            use(unsqueezed(item, axis) if stacks else item)
        if isinstance(tensors, Reference):
            with loop(tensors.length) as index:
                use(unsqueezed(tensors.item(index), axis) if stacks else tensors.item(index))

    def measure(piece: Tensor) -> None:
        for other, (size, wanted) in enumerate(zip(piece.sizes, sizes)):
            require(size.equals(wanted) | (other == axis))
        used.set(used.get() + piece.sizes[axis])
        require(used.get() >= 0)

    def place(piece: Tensor) -> None:
        copy(narrowed(result, axis, used.get(), piece.sizes[axis]), piece)
        note_layout(result, [piece])
        used.set(used.get() + piece.sizes[axis])

    sizes, used = list((unsqueezed(first, axis) if stacks else first).sizes), cell(0)
    each(measure)
    result = allocate(first.dtype, [*sizes[:axis], used.get(), *sizes[axis + 1 :]])
    used.set(0)
    each(place)
    return result
