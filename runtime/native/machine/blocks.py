"""The memory of one call: blocks with a count of references, all in one ring.

The ring lets a call give up anywhere without unwinding: at its end, whatever is left in it is freed.
"""

from __future__ import annotations

from ndscript.runtime.native.machine import python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    INT,
    NULL,
    POINTER,
    STATE,
    Operand,
    Value,
    clear_bytes,
    external,
    increase,
    lifted,
    load,
    store,
)
from ndscript.runtime.native.machine.control import repeat, require, subroutine, when

REFERENCES, PREVIOUS, NEXT = 0, 8, 16
ORIGIN = 24  # The Python object that the block stands for, to which it holds a reference.
FLAGS, SIZE = 32, 40
TAG = 48  # For a copy of a host's container, the number of its kind.
SNAPSHOT = 56  # For such a copy that may be changed, the block that has its items as they were.
BODY = 64

GIVEN_AWAY = 1  # Python frees it.
CHANGED = 2  # It must be written back.
BORROWED = 4  # Elements that may be the host's, which must be saved before they are written to.
FROZEN = 8  # Elements that must not be written to.
UNSURE = 16  # Elements that the bytecode might have laid out in another order, so that they must not leave.
LOGGED = 32  # The undo log has some of its elements.

LARGEST = 1 << 46


@subroutine
def _allocate(size: Value) -> Value:
    require(size.below(LARGEST))
    require(increase(STATE, python.ROOM, -(size := size + BODY)) >= 0)
    require((block := external("malloc", POINTER, size)).to(BIT))
    clear_bytes(block, BODY)
    store(1, block, REFERENCES)
    store(size, block, SIZE)
    store(following := load(POINTER, STATE, NEXT), block, NEXT)
    store(STATE, block, PREVIOUS)
    store(block, following, PREVIOUS)
    store(block, STATE, NEXT)
    return block


def allocate(size: Operand) -> Value:
    """A block with one reference, and `size` bytes of anything from `BODY` on."""
    return _allocate(lifted(size))


@subroutine
def free(block: Value) -> None:
    before, after = load(POINTER, block, PREVIOUS), load(POINTER, block, NEXT)
    store(after, before, NEXT)
    store(before, after, PREVIOUS)
    increase(STATE, python.ROOM, load(INT, block, SIZE))
    origin = load(POINTER, block, ORIGIN)
    with when(~has_flag(block, GIVEN_AWAY)):
        external("free", "void", block)
    with when(origin.differs(NULL)):
        python.hold_gil()
        python.decref(origin)


def free_all() -> None:
    with repeat() as leave:
        leave((block := load(POINTER, STATE, NEXT)).equals(STATE))
        free(block)


def has_flag(block: Value, flags: int) -> Value:
    return (load(INT, block, FLAGS) & flags).to(BIT)


def add_flag(block: Value, flags: Operand) -> None:
    store(load(INT, block, FLAGS) | flags, block, FLAGS)
