"""Measuring what a call holds, by following references from its variables."""

import gc
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from types import CellType, CodeType, FrameType, FunctionType, TracebackType
from typing import Any

import numpy as np

from ndscript.runtime.core.instances import ScriptObject
from ndscript.runtime.core.values import Array, Future, Sealed, TensorKeyed
from ndscript.runtime.errors import GENERATED

ARRAY_HEADER = 144
MAX_CHAIN = 200
_CHUNK = 1 << 14
_NUMBERS = frozenset([int, float, complex])
_LEAVES, _SEQUENCES = (str, np.generic), (list, tuple)


class Holder:
    """An object of ours that holds values for the running call."""

    __slots__ = ()


_HOLDERS = (Holder, ScriptObject, Future, CellType, BaseException, TracebackType)


def owner_of(array: Array) -> Array:
    """The array whose memory `array` is a view of."""
    link: Any = array.base
    while link is not None:
        if isinstance(link, np.ndarray):
            array = link
        link = getattr(link, "base", None)  # `as_strided` puts an object of its own between two arrays.
    return array


def owns_any(owner: Array, values: Iterable[Any]) -> bool:
    tensors = chain.from_iterable(value if isinstance(value, list | tuple) else [value] for value in values)
    return any(isinstance(tensor, np.ndarray) and owner_of(tensor) is owner for tensor in tensors)


def forget_unused(values: dict[int, Any]) -> None:
    """Lists and strings take no weak references, but their counts of references tell the same."""
    while unused := [key for key in values if sys.getrefcount(values[key]) <= 2]:
        for key in unused:
            del values[key]


def _is_iterator(value: object) -> bool:
    return type(value).__module__ in ("builtins", "itertools") and isinstance(value, Iterator)


def require_short_chain(iterator: Any) -> Any:
    """CPython draws from, and frees, a chain of iterators by recursion in C, which no limit of its own watches."""
    level = [iterator]
    for _ in range(MAX_CHAIN):
        parts = gc.get_referents(*level)
        parts += gc.get_referents(*(part for part in parts if type(part) is tuple and part and _is_iterator(part[0])))
        if not (level := list({id(part): part for part in parts if _is_iterator(part)}.values())):
            return iterator
    raise RecursionError("iterators are nested too deeply")


def variables(outermost: CodeType) -> list[Any]:
    """The values in the script's frames on this thread, from here out to a frame that runs `outermost`."""
    found: list[Any] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not outermost:
        if frame.f_code.co_filename == GENERATED:
            found += (snapshot := frame.f_locals).values()
            if type(snapshot) is dict:  # Before Python 3.13 the frame keeps this copy, and with it the values.
                snapshot.clear()
        frame = frame.f_back
    return found


def size_of(roots: list[Any], large: int) -> int:
    """The bytes of all that `roots` reach, without the elements of arrays of `large` bytes or more."""
    total, seen = 0, set[int]()
    waiting: list[Iterable[Any]] = [roots]
    while waiting:
        level, waiting = chain.from_iterable(waiting), []
        while chunk := list(islice(level, _CHUNK)):
            for key, value in dict(zip(map(id, chunk), chunk)).items():
                if type(value) in _NUMBERS:  # To remember each of these would take more memory than they do.
                    total += 32
                elif key not in seen:
                    seen.add(key)
                    size, parts = _measured(value, large)
                    total += size
                    if parts:
                        waiting.append(parts)
    return total


def _measured(value: Any, large: int) -> tuple[int, Iterable[Any]]:
    """The size of a value itself, and what it refers to. Code, classes and the host's own objects count for nothing."""
    if isinstance(value, _LEAVES):
        return sys.getsizeof(value), ()
    if isinstance(value, _SEQUENCES):
        return sys.getsizeof(value), value
    if isinstance(value, Sealed):
        return ARRAY_HEADER, vars(value).values()
    if isinstance(value, np.ndarray):
        if value.base is not None and (owner := owner_of(value)) is not value:
            return ARRAY_HEADER, [owner]
        return ARRAY_HEADER + (value.nbytes if value.nbytes < large else 0), ()
    if isinstance(value, dict | TensorKeyed | set):
        # Copied at once, since another thread may be writing to what the host lent.
        return sys.getsizeof(value), [*value, *(value.values() if isinstance(value, dict | TensorKeyed) else ())]
    if isinstance(value, FunctionType) and value.__code__.co_filename == GENERATED:
        return sys.getsizeof(value), value.__closure__ or ()
    if (
        isinstance(value, _HOLDERS)
        or _is_iterator(value)
        or (isinstance(value, FrameType) and value.f_code.co_filename == GENERATED)
    ):
        parts = gc.get_referents(value)
        # `getsizeof` sees neither an object's attributes nor the header of the table that has them.
        return sys.getsizeof(value) + 8 * len(parts) + 16 * isinstance(value, ScriptObject), parts
    return 0, ()
