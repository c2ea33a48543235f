"""Tensors that share memory before a call begins: arguments and a model's weights.

The tape has not seen how one came from the other, so it cannot pass a history between them. A write through one
counts as a write to the others, and is refused where it would change what they are in the graph.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.tape import Tape
from ndscript.runtime.autodiff.windows import history
from ndscript.runtime.core.values import Array, Sealed
from ndscript.runtime.errors import ATTRIBUTE_PREFIX

_MOST_WORK: Any = 10_000  # For numpy's exact test, which may otherwise take exponential time.


def _held(values: Iterable[Any]) -> Iterator[Array]:
    waiting, seen = list(values), set[int]()
    for value in waiting:
        if isinstance(value, Sealed):
            waiting += vars(value).values()
        elif isinstance(value, np.ndarray):
            yield value
        elif not isinstance(value, int | float | str) and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, list | tuple | dict):
                waiting += value.values() if isinstance(value, dict) else value
            else:
                waiting += [
                    item for name, item in getattr(value, "__dict__", {}).items() if name.startswith(ATTRIBUTE_PREFIX)
                ]


def _overlap(one: Array, other: Array) -> bool:
    try:
        return np.shares_memory(one, other, max_work=_MOST_WORK)
    except np.exceptions.TooHardError:
        return True


def note_write(tape: Tape, target: Array, is_recorded: bool) -> None:
    """Comes before the write. Nothing is searched for memory that the call is known to have made."""
    if id(target) in tape.made or id(target.base) in tape.made:
        return
    if tape.lent is None:
        tape.lent = list(_held(tape.arguments))
    own = tape.entry(target).version
    sharing = [(tensor, tape.entry(tensor).version) for tensor in tape.lent if _overlap(target, tensor)]
    if not any(version is own for _, version in sharing):  # It came from `.data`, which hides its writes.
        return
    for tensor, version in sharing:
        if version is not own:
            if is_recorded or (tape.is_enabled and history(tape, tensor)):
                raise RuntimeError(
                    "a tensor that shares memory with another argument or a weight cannot be written "
                    "while gradients flow: pass a copy"
                )
            version[0] += 1
