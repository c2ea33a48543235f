"""Tensors as numpy arrays, and back. No element is copied. The numbers here are numpy's stable C interface."""

from __future__ import annotations

import numpy as np

from ndscript.runtime.native.items import Tensor
from ndscript.runtime.native.kinds import ELEMENTS, Array
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    I32,
    INT,
    NULL,
    POINTER,
    WIDTHS,
    Value,
    call,
    constant,
    external,
    load,
    module,
    select,
    store,
)
from ndscript.runtime.native.machine.control import cell, choose, require, scratch, subroutine, when

_DATA, _RANK, _SIZES, _STRIDES, _DTYPE, _FLAGS = 16, 24, 32, 40, 56, 64
_ALIGNED, _WRITABLE = 0x100, 0x400
_NEW_FROM_DESCR, _EQUIVALENT_TYPES, _SET_BASE_OBJECT = 94, 182, 282
_FREE_CAPSULE = """define internal void @free_capsule(ptr %capsule) nounwind {
%block = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
call void @free(ptr %block)
ret void
}"""


def _numpy(number: int, result: str, *arguments: Value) -> Value:
    capsule = python.known(np._core._multiarray_umath._ARRAY_API)  # type: ignore[attr-defined]
    table = python.new_reference("PyCapsule_GetPointer", capsule, NULL)
    return call(load(POINTER, table, 8 * number).text, result, arguments)


@subroutine
def _owner_of(array: Value, kind: Array, is_new: bool) -> Value:
    require(python.has_class(array, python.known(np.ndarray)))
    flags, found, wanted = load(I32, array, _FLAGS), load(POINTER, array, _DTYPE), python.known(np.dtype(kind.dtype))
    require(load(I32, array, _RANK).equals(kind.rank) & (flags & _ALIGNED).to(BIT))
    with when(found.differs(wanted)):
        require(_numpy(_EQUIVALENT_TYPES, "i8", found, wanted).to(BIT))
    store(python.incref(array), owner := blocks.allocate(0), blocks.ORIGIN)
    store(select((flags & _WRITABLE).to(BIT), 0 if is_new else blocks.BORROWED, blocks.FROZEN), owner, blocks.FLAGS)
    return owner


def tensor_of(array: Value, kind: Array, is_new: bool) -> Tensor:
    """`is_new` says that nothing else can see its elements."""
    owner = _owner_of(array, kind, is_new)
    sizes, strides, size = load(POINTER, array, _SIZES), load(POINTER, array, _STRIDES), WIDTHS[ELEMENTS[kind.dtype]]
    return Tensor(
        kind.dtype,
        owner,
        load(POINTER, array, _DATA),
        [load(INT, sizes, 8 * axis) for axis in range(kind.rank)],
        [load(INT, strides, 8 * axis) >> (size.bit_length() - 1) for axis in range(kind.rank)],
    )


@subroutine
def _array(dtype: str, rank: int, owner: Value, data: Value, *layout: Value) -> Value:
    """The first array of a block takes over its memory, and is the base of any later one."""
    numbers, origin = scratch(16 * rank + 8), load(POINTER, owner, blocks.ORIGIN)
    layout = (*layout[:rank], *[stride * WIDTHS[ELEMENTS[dtype]] for stride in layout[rank:]])
    for index, number in enumerate(layout):
        store(number, numbers, 8 * index)

    def new(writable: Value, base: Value) -> Value:
        described = python.incref(python.known(np.dtype(dtype)))
        shape = (constant(rank, I32), numbers, numbers.at(8 * rank))
        array = _numpy(_NEW_FROM_DESCR, POINTER, python.known(np.ndarray), described, *shape, data, writable, NULL)
        require(array.to(BIT))
        require(_numpy(_SET_BASE_OBJECT, I32, array, python.incref(base)) >= 0)
        return array

    def first() -> Value:
        module().declare("free_capsule", _FREE_CAPSULE)
        capsule = python.new_reference("PyCapsule_New", owner, NULL, Value(POINTER, "@free_capsule"))
        blocks.add_flag(owner, blocks.GIVEN_AWAY)
        array = new(constant(_WRITABLE, I32), capsule)
        python.decref(capsule)
        store(python.incref(array), owner, blocks.ORIGIN)
        return array

    def later() -> Value:
        same = cell(load(POINTER, origin, _DATA).equals(data) & load(I32, origin, _RANK).equals(rank))
        with when(same.get()):
            for offset, mine in ((_SIZES, numbers), (_STRIDES, numbers.at(8 * rank))):
                same.set(same.get() & external("memcmp", I32, load(POINTER, origin, offset), mine, 8 * rank).equals(0))
        return choose(
            same.get(), lambda: python.incref(origin), lambda: new(load(I32, origin, _FLAGS) & _WRITABLE, origin)
        )

    return choose(origin.equals(NULL), first, later)


def array_of(tensor: Tensor) -> Value:
    return _array(tensor.dtype, len(tensor.sizes), tensor.owner, tensor.data, *tensor.sizes, *tensor.strides)
