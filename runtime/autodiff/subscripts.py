"""`x[...]` and `x[...] = value`, as the operators that they stand for."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndscript.runtime.autodiff.tape import Tape
from ndscript.runtime.autodiff.terms import OWN, Term, call, wrapped
from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.traits import Aliasing, Kind
from ndscript.runtime.operators.subscripts import in_two_steps


def _embedded(part: Array, shape: list[int], items: tuple[Any, ...]) -> Array:
    whole = np.zeros(shape, part.dtype)
    whole[items] = part
    return whole


OWN["subscript"] = Operator(
    "ndscript::subscript(Tensor(a) self, Any items) -> Tensor(a)",
    lambda tensor, items: tensor[items],
    kind=Kind.VIEW,
    aliasing=Aliasing.VIEW,
    result_bytes=lambda tensor, items: 0,
    derivative="embedded(grad, self.shape, items)",
)
OWN["embedded"] = Operator(
    "ndscript::embedded(Tensor self, int[] size, Any items) -> Tensor",
    _embedded,
    aliasing=Aliasing.NONE,
    result_bytes=lambda part, shape, items: int(np.prod(shape)) * part.itemsize,
    derivative="subscript(grad, items)",
)


def _first_step(tensor: Array, items: tuple[Any, ...]) -> tuple[Term, list[Term | None]]:
    basic, indices = in_two_steps(tensor, items)
    is_whole = indices and len(basic) <= tensor.ndim + 1 and all(item in (slice(None), ...) for item in basic)
    return Term(tensor) if is_whole else call("subscript", Term(tensor), basic), wrapped(indices)


def get_item(tape: Tape, tensor: Array, items: tuple[Any, ...]) -> Any:
    view, indices = _first_step(tensor, items)
    return (view.index(indices) if indices else view).array


def set_item(tape: Tape, value: Array | Scalar, tensor: Array, items: tuple[Any, ...]) -> None:
    view, indices = _first_step(tensor, items)
    source = Term(value if isinstance(value, np.ndarray) else converted(value, tensor.dtype))
    if indices:
        view.index_put_(indices, source)
        return
    while source.ndim > view.ndim and source.shape[0] == 1:
        source = source[0]
    view.copy_(source)
