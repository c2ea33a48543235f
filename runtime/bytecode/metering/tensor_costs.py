"""The bytes that an operator on tensors is about to need.

The size of a result comes from the operator's shape rule. Its traits add sizes that depend on data, and working memory
that can be far larger than the operands and the result. This module adds whether a view is possible.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.footprint import ARRAY_HEADER
from ndscript.runtime.core.meter import Meter
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Kind, Role
from ndscript.runtime.operators.python.sizes import unfolded
from ndscript.runtime.operators.views.memory import PRESERVE, has_format
from ndscript.runtime.shape_rules.estimates import result_bytes, subscript_bytes
from ndscript.typesys.dtypes import BOOL, INT64, UINT8, DtypeError
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import fact_of
from ndscript.typesys.types import TENSOR, ListType

Named = dict[str, Any]


def makes_views(operator: Operator) -> bool:
    """Whether it gives a list of views, as `split` does."""
    returns = operator.schema.returns
    return len(returns) == 1 and bool(returns[0].alias) and returns[0].type == ListType(TENSOR)


def tensors_in(arguments: Sequence[Any]) -> Iterator[Array]:
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            yield argument
        elif isinstance(argument, list) and argument and not isinstance(argument[0], int | float):
            yield from (item for item in argument if isinstance(item, np.ndarray))


def repeats_itself(tensor: Array) -> bool:
    """Whether it has more elements than its memory has room for, as after `expand` or `unfold`."""
    if tensor.flags.forc:
        return False
    return tensor.nbytes > tensor.itemsize + sum((n - 1) * abs(step) for n, step in zip(tensor.shape, tensor.strides))


def approve(meter: Meter, operator: Operator, arguments: Sequence[Any]) -> int | None:
    """Stops the call if the operator needs too much. Gives the most that such shapes can need, if that is known."""
    tensors, traits = list(tensors_in(arguments)), operator.traits
    named = dict(zip((parameter.name for parameter in operator.schema.parameters), _inputs(operator, arguments)))
    if makes_views(operator):
        meter.reserve(headers := _pieces(named) * ARRAY_HEADER)
        return headers
    has_rule = traits.result_bytes is None and traits.role is not Role.SUBSCRIPT
    size = _result(operator, arguments, tensors) if has_rule else None
    if size is not None and _stays_view(operator, arguments, named):
        return size
    if size is None and has_rule:
        _fail_early(meter, operator, arguments, tensors)
    repeating = [] if traits.kind is Kind.FACTORY else list(filter(repeats_itself, tensors))
    meter.allow_repetitions(sum(tensor.size for tensor in repeating))
    if not traits.streams or named.get("dtype") is not None or any(t.dtype.char not in "fdlFD" for t in repeating):
        meter.reserve(sum(tensor.nbytes for tensor in repeating))
    working = 0
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):  # A wrong call: the kernel will say why.
        if traits.role is Role.SUBSCRIPT:
            items = [slice(None) if index is None else index for index in named["indices"]]
            approve_subscript(meter, named["self"], items, named.get("values"))
        elif traits.result_bytes:
            working = traits.result_bytes(*_inputs(operator, arguments))
        elif traits.scratch:
            working = traits.scratch(named)
    written = [argument for taken, argument in zip(operator.schema.parameters, arguments) if taken.written]
    in_place = not operator.reshapes and (size or 0) <= sum(tensor.nbytes for tensor in tensors_in(written))
    meter.reserve(working + (0 if in_place else size or 0))
    return None if size is None else max(working + size, sum(tensor.nbytes for tensor in tensors))


def _result(operator: Operator, arguments: Sequence[Any], tensors: list[Array]) -> int | None:
    if operator.traits.kind is Kind.JOIN:  # The rule is slow on a long list.
        return sum(tensor.size for tensor in tensors) * max((tensor.itemsize for tensor in tensors), default=0)
    return result_bytes(operator.functional or operator, _inputs(operator, arguments))


def _inputs(operator: Operator, arguments: Sequence[Any]) -> Sequence[Any]:
    """Without those of `out=`."""
    return arguments[: len((operator.functional or operator).schema.parameters)]


def _fail_early(meter: Meter, operator: Operator, arguments: Sequence[Any], tensors: list[Array]) -> None:
    """A kernel may allocate before it finds that a call is wrong. Where that could be much, the rule says why."""
    parts = (part for argument in arguments for part in (argument if isinstance(argument, list) else [argument]))
    sizes = [*(size for tensor in tensors for size in tensor.shape), *(abs(n) for n in parts if type(n) is int)]
    if prod(sorted(filter(None, sizes))[-8:]) > meter.modest:
        try:
            operator.predict([fact_of(argument) for argument in arguments], [None] * len(arguments))
        except (ShapeError, DtypeError) as error:
            name = (operator.functional or operator).name.removeprefix("aten::")
            raise RuntimeError(f"{name}: {error}") from None


def _stays_view(operator: Operator, arguments: Sequence[Any], named: Named) -> bool:
    """`reshape`, `to` and their like copy only when they must."""
    tensor, returned = arguments[0] if arguments else None, operator.schema.returns[:1]
    if not (returned and returned[0].alias and not returned[0].written and type(tensor) is np.ndarray):
        return False
    result = operator.predict([fact_of(argument) for argument in arguments], [None] * len(arguments))
    if result.dtype != fact_of(tensor).dtype or tensor.dtype.kind == "c" or named.get("copy"):
        return False
    try:
        if named.get("memory_format") not in (None, PRESERVE):
            return has_format(tensor, named["memory_format"])
        tensor.reshape(result.shape, copy=False)
    except (RuntimeError, ValueError):
        return False
    return True


def _pieces(named: Named) -> int:
    tensor, dim = named.get("self"), named.get("dim", 0)
    if not isinstance(tensor, np.ndarray) or not -tensor.ndim <= dim < tensor.ndim:
        return 0
    length, asked = int(tensor.shape[dim]), list(named.values())[1:2]
    if not asked or list(named)[1] == "dim":
        return length
    if isinstance(asked[0], list) or np.ndim(asked[0]):
        return len(asked[0])
    if "split_size" in named:
        return length // max(int(asked[0]), 1)
    return min(int(asked[0]), length) if "chunks" in named and length else int(asked[0])


def approve_subscript(meter: Meter, tensor: Array, items: Sequence[Any], value: Any = None) -> None:
    """For `tensor[items]`, or for writing `value` there."""
    for item in items:
        if isinstance(item, list | tuple):
            meter.reserve(8 * unfolded(item))
    repeating = [given for given in tensors_in([*items, value]) if repeats_itself(given)]
    meter.allow_repetitions(sum(given.size for given in repeating))
    meter.reserve(sum(given.nbytes for given in repeating))
    size = subscript_bytes(tensor, [part for item in items for part in _positions(item)]) or 0
    if value is None or size > tensor.nbytes or repeats_itself(tensor):
        meter.allow_repetitions(size // tensor.itemsize if size > tensor.nbytes or value is not None else 0)
        meter.reserve(size)


def _positions(item: Any) -> list[Any]:
    """In place of a mask, indices of the shape that its positions will have."""
    if isinstance(item, list) and item and type(item[0]) is bool:
        item = np.array(item)
    if isinstance(item, np.ndarray) and item.ndim and item.dtype in (BOOL, UINT8):
        return [np.broadcast_to(np.zeros((), INT64), (int(np.count_nonzero(item)),))] * item.ndim
    return [item]
