"""The `apply` of a `torch.autograd.Function`: its `forward` is not recorded, and its `backward` is the derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.recording import missing, tensors_in
from ndscript.runtime.autodiff.tape import Node, Step, Tape
from ndscript.runtime.autodiff.windows import history, rebase, require_recordable


class _Backward(Step):
    def __init__(self, title: str, places: list[int], count: int, results: list[Any]) -> None:
        self.title, self._places, self._count = title, places, count
        self._results = [(item.shape, item.dtype) if isinstance(item, np.ndarray) else None for item in results]

    def backward(self, tape: Tape, node: Node, grad: Any, wanted: list[bool]) -> list[Any]:
        given = [np.zeros(*like) if part is None and like else part for part, like in zip(grad, self._results)]
        was_bypassed, tape.is_bypassed = tape.is_bypassed, False
        found = node.saved(*given)
        tape.is_bypassed = was_bypassed
        gradients = list(found) if isinstance(found, tuple) else [found]
        if len(gradients) < self._count or any(extra is not None for extra in gradients[self._count :]):
            counts = f"{len(gradients)} gradients for {self._count} inputs"
            raise RuntimeError(f"the `backward` of {self.title} gave {counts}{node.where}")
        if not all(item is None or isinstance(item, np.ndarray) for item in gradients):
            raise RuntimeError(f"the `backward` of {self.title} must give tensors or None{node.where}")
        return [gradients[place] for place in self._places]


def applied(tape: Tape, name: str, forward: Callable[..., Any], both: Callable[..., Any] | None, *given: Any) -> Any:
    """`both` gives the result, `backward` as a closure, and the tensors that are saved and that are constant."""
    places = [place for place, value in enumerate(given) if tape.is_enabled and history(tape, value)]
    edges = [history(tape, given[place]) for place in places]
    versions = [tape.entry(given[place]).version[0] for place in places]
    was_enabled, site, tape.is_enabled = tape.is_enabled, tape.site, False
    try:
        result, backward, saved, constant = both(*given) if places and both else (forward(*given), None, (), ())
    finally:
        tape.is_enabled, tape.site = was_enabled, site
    if not places:
        return result
    results = list(result) if isinstance(result, tuple) else [result]
    step = _Backward(f"`{name}`", places, len(given), results)
    node = Node(
        step if backward else missing(f"`{name}`, which has no `backward` that a script can run"), edges, None, site
    )
    node.shape, node.saved = (len(results),), backward
    node.versions = [(cell := tape.entry(tensor).version, cell[0]) for tensor in tensors_in(saved)] or None
    dirty = [given[place] for place, count in zip(places, versions) if tape.entry(given[place]).version[0] != count]
    for part, item in enumerate(results):
        if not isinstance(item, np.ndarray) or item.dtype.kind in "biu" or any(item is one for one in constant):
            continue
        if any(item is one for one in dirty):
            require_recordable(tape, item)
            rebase(tape, item, node.result(part, item))
            continue
        if history(tape, item) or any(item is one for one in given):
            results[part] = item.view()
        tape.track(results[part], node.result(part, item), tape.entry(item).version)
    return tuple.__new__(type(result), results) if isinstance(result, tuple) else results[0]


def foreign(tape: Tape, callee: Callable[..., Any], *given: Any) -> Any:
    """A call of a function value. One that was made outside this call runs unseen."""
    if getattr(callee, "records", False):
        return callee(*given)
    edges = [history(tape, tensor) for tensor in tensors_in(given)] if tape.is_enabled else []
    result = callee(*given)
    for tensor in tensors_in(result) if any(edges) else ():
        if tensor.dtype.kind not in "biu":
            step = missing("a function that was made outside this call")
            tape.entry(tensor).node = Node(step, edges, tensor, tape.site)
    return result


def barred(tape: Tape, title: str, value: Any) -> Any:
    """`value`, with aliases of its tensors that no gradient can pass."""
    if isinstance(value, dict):
        return {key: barred(tape, title, item) for key, item in value.items()}
    if not (tape.is_enabled and isinstance(value, np.ndarray | tuple | list)):
        return value
    if isinstance(value, np.ndarray):
        if edge := history(tape, value):
            version, value = tape.entry(value).version, value.view()
            tape.track(value, Node(missing(title), [edge], value, tape.site), version)
        return value
    items = [barred(tape, title, item) for item in value]
    return tuple.__new__(type(value), items) if isinstance(value, tuple) else items
