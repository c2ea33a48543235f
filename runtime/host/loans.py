"""The stand-ins that one call gets for those of the host's values that it cannot use as they are.

Each value has one stand-in, however often it is passed. What a script writes to a stand-in reaches the host.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from ndscript.runtime.core.instances import attribute_key
from ndscript.runtime.core.values import Array


class Loans:
    def __init__(self) -> None:
        self.stand_ins: dict[tuple[int, object], tuple[Any, object]] = {}  # With the value, so that its id stays taken.
        self._arrays: list[tuple[Array, Array]] = []
        self._objects: list[tuple[object, object, dict[str, Any]]] = []

    def __enter__(self) -> Loans:
        """Takes note of what is admitted inside the block."""
        self._outer = LOANS.set(self)
        return self

    def __exit__(self, *failure: object) -> None:
        LOANS.reset(self._outer)

    def note_array(self, array: Array, copy: Array) -> None:
        copy.flags.writeable = array.flags.writeable
        for other, twin in self._arrays:
            if np.may_share_memory(array, other):  # Neither copy would see a write to the other.
                copy.flags.writeable = twin.flags.writeable = False
        self._arrays.append((array, copy))

    def note_object(self, value: object, copy: object, attributes: dict[str, Any]) -> None:
        self._objects.append((value, copy, attributes))

    def write_back(self) -> None:
        """For the end of the call. A later write to the copy of an array would be lost, so none is allowed."""
        for array, copy in self._arrays:
            if copy.flags.writeable and copy.astype(array.dtype).tobytes() != array.tobytes():
                array[...] = copy
            copy.flags.writeable = False
        originals = {id(stand_in): value for stand_in, value in self.stand_ins.values()}
        for value, result, attributes in self._objects:
            for name, given in attributes.items():
                if (found := getattr(result, attribute_key(name))) is not given:
                    setattr(value, name, originals.get(id(found), found))


LOANS: ContextVar[Loans | None] = ContextVar("loans", default=None)
LATEST_COPY = [object()]  # Changes with each copy, so that the quick entry can leave such a call to the general one.


def stand_in(value: object, type_: object, copy: Any, lend: Callable[[Loans], Any]) -> Any:
    """`copy`, or the mirror that `lend` gives. `lend` is called once for a value and a type, and only in a call."""
    LATEST_COPY[0] = object()
    if (loans := LOANS.get()) is None:
        return copy
    if (key := (id(value), type_)) not in loans.stand_ins:
        lent = lend(loans)
        loans.stand_ins[key] = copy if lent is None else lent, value
    return loans.stand_ins[key][0]
