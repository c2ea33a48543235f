"""The undo log: what the host's tensors held in the elements that a run has written, and in no others.

An entry is one run of evenly spaced elements. A run that continues the last entry extends it, and one that a small
table remembers is not saved again, so filling a tensor and updating it over and over both cost little.
"""

from __future__ import annotations

from contextlib import ExitStack

from ndscript.runtime.native.items import Tensor
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    BYTE,
    INT,
    NULL,
    POINTER,
    STATE,
    WIDTHS,
    Value,
    clear_bytes,
    constant,
    copy_bytes,
    lifted,
    load,
    most,
    select,
    store,
)
from ndscript.runtime.native.machine.control import cell, loop, product, repeat, require, subroutine, when
from ndscript.runtime.native.tensors.loops import is_in_rows

# The log is a block. These are offsets in it, and its fields hold offsets too, since it moves as it grows.
_END, _LAST, _TABLE = (blocks.BODY + 8 * index for index in range(3))
_SLOTS = 256
_FIRST_ENTRY = _TABLE + 8 * _SLOTS
_ADDRESS, _COUNT, _STRIDE, _WIDTH, _EARLIER, _ELEMENTS = range(0, 48, 8)  # Of an entry. The stride is in bytes.
_LARGEST_LOG = 1 << 28  # Code that overwrites more at once gains less than the copy would cost.


def _log() -> Value:
    return load(POINTER, STATE, python.UNDO_LOG)


@subroutine
def _grow(wanted: Value) -> None:
    require(wanted < _LARGEST_LOG)
    old, new = _log(), blocks.allocate(most(wanted + (wanted >> 1), 8192))
    with when(old.equals(NULL)):
        clear_bytes(new.at(_END), _FIRST_ENTRY - _END)
        store(_FIRST_ENTRY, new, _END)
    with when(old.differs(NULL)):
        copy_bytes(new.at(_END), old.at(_END), load(INT, old, _END) - _END)
        blocks.free(old)
    store(new, STATE, python.UNDO_LOG)


@subroutine
def _save_run(element: str, owner: Value, address: Value, count: Value, stride: Value) -> None:
    width = WIDTHS[element]
    with when(~blocks.has_flag(owner, blocks.LOGGED), rarely=True):
        require(~blocks.has_flag(owner, blocks.FROZEN))
        blocks.add_flag(owner, blocks.LOGGED)
        store(load(INT, owner, blocks.REFERENCES) + 1, owner, blocks.REFERENCES)  # The log points into it.
        with when(_log().equals(NULL)):
            _grow(constant(0))

    def is_like(entry: Value) -> Value:
        return load(INT, entry, _STRIDE).equals(stride) & load(INT, entry, _WIDTH).equals(width)

    slot = _TABLE + 8 * ((address.to(INT) * 0x9E3779B97F4A7C15 >> 40) & (_SLOTS - 1))
    is_new = cell(True)
    with when((remembered := load(INT, _log().at(slot))) > 0):
        entry = _log().at(remembered)
        is_new.set(
            ~(is_like(entry) & load(POINTER, entry, _ADDRESS).equals(address) & (load(INT, entry, _COUNT) >= count))
        )
    with when(is_new.get()):
        wanted = load(INT, _log(), _END) + _ELEMENTS + 8 + count * width
        with when(wanted > load(INT, _log(), blocks.SIZE), rarely=True):
            _grow(wanted)
        log, continues = _log(), cell(False)
        with when((last := load(INT, log, _LAST)) > 0):
            following = load(POINTER, log.at(last), _ADDRESS).at(load(INT, log.at(last), _COUNT) * stride)
            continues.set(is_like(log.at(last)) & following.equals(address))
        with when(~continues.get()):
            start = (load(INT, log, _END) + 7) & -8
            for offset, field in zip(range(0, _ELEMENTS, 8), (address, constant(0), stride, constant(width), last)):
                store(field, log.at(start), offset)
            for place, number in ((log.at(_LAST), start), (log.at(slot), start), (log.at(_END), start + _ELEMENTS)):
                store(number, place)
        entry, end = log.at(load(INT, log, _LAST)), load(INT, log, _END)
        with when(is_dense := stride.equals(width) & (count > 4)):
            copy_bytes(log.at(end), address, count * width)
        with when(~is_dense), loop(count) as index:
            store(load(element, address.at(index * stride)), log.at(end + index * width))
        store(load(INT, entry, _COUNT) + count, entry, _COUNT)
        store(end + count * width, log, _END)


@subroutine
def _save(dtype: str, owner: Value, data: Value, *layout: Value) -> None:
    rank = len(layout) // 2
    tensor = Tensor(dtype, owner, data, list(layout[:rank]), list(layout[rank:]))
    element = BYTE if tensor.element == BIT else tensor.element
    width = constant(WIDTHS[element])
    with when(is_dense := is_in_rows(tensor.sizes, tensor.strides)):
        _save_run(element, owner, data, product(tensor.sizes), width)
    if rank:
        with when(~is_dense), ExitStack() as loops:
            row = tensor.address([loops.enter_context(loop(size)) for size in tensor.sizes[:-1]])
            _save_run(
                element, owner, row, tensor.sizes[-1], select(tensor.sizes[-1] > 1, tensor.strides[-1], 1) * width
            )


def prepare_to_write(tensor: Tensor) -> None:
    """For a write to every element of `tensor`."""
    with when(blocks.has_flag(tensor.owner, blocks.BORROWED | blocks.FROZEN), rarely=True):
        _save(tensor.dtype, tensor.owner, tensor.data, *tensor.sizes, *tensor.strides)
    _require_distinct(tensor)


def prepare_to_scatter(tensor: Tensor) -> None:
    """For a write to elements that are not known. In the host's memory, the others may be another thread's."""
    require(~blocks.has_flag(tensor.owner, blocks.BORROWED | blocks.FROZEN))
    _require_distinct(tensor)


def prepare_to_write_parts(tensor: Tensor) -> None:
    """For a tensor, parts of which are about to get `prepare_to_write`."""
    require(~blocks.has_flag(tensor.owner, blocks.FROZEN))
    _require_distinct(tensor)


def _require_distinct(tensor: Tensor) -> None:
    distinct = lifted(True)
    for size, stride in zip(tensor.sizes, tensor.strides):
        distinct &= (size <= 1) | stride.differs(0)
    require(distinct)


def undo() -> None:
    """Last first, since entries may overlap."""
    with when((log := _log()).differs(NULL)):
        offset = cell(load(INT, log, _LAST))
        with repeat() as leave:
            leave(offset.get().equals(0))
            entry = log.at(offset.get())
            stride, width = load(INT, entry, _STRIDE), load(INT, entry, _WIDTH)
            with loop(load(INT, entry, _COUNT)) as index:
                copy_bytes(
                    load(POINTER, entry, _ADDRESS).at(index * stride), entry.at(_ELEMENTS + index * width), width
                )
            offset.set(load(INT, entry, _EARLIER))
