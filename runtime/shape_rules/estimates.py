"""What the shape rules say outside the checker: how large a result will be."""

from collections.abc import Sequence
from math import prod
from typing import Any

from ndscript.runtime.dispatch.declaration import Operator
from ndscript.typesys.dtypes import CODES, DtypeError, dtype_of
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact, fact_of, tensor_of_data
from ndscript.typesys.shapes.subscripts import subscripted

_USUAL_ITEM_SIZE = 8


def result_bytes(operator: Operator, arguments: Sequence[Any]) -> int | None:
    """The size of what a call would return, views included. None if that depends on data, or if the call will fail."""
    try:
        return _bytes(operator.predict([fact_of(argument) for argument in arguments], [None] * len(arguments)))
    except (ShapeError, DtypeError):
        return None


def subscript_bytes(tensor: Any, items: Sequence[Any]) -> int | None:
    """The same for `tensor[items]`."""
    whole = fact_of(tensor)
    try:
        parts = [item if type(item) in (int, slice) or item is None or item is ... else _index(item) for item in items]
        return _bytes(TensorFact(whole.dtype, subscripted(whole.shape, parts)))
    except (ShapeError, Unknowable, DtypeError):
        return None


def _index(item: object) -> TensorFact:
    return tensor_of_data(fact_of(item), None)


def _bytes(fact: Fact) -> int | None:
    if type(fact) is Items:
        parts = [_bytes(item) for item in fact.items]
        return None if None in parts else sum(part or 0 for part in parts)
    if type(fact) is not TensorFact or not all(type(size) is int for size in fact.shape):
        return None
    item_size = dtype_of(CODES[fact.dtype]).itemsize if fact.dtype in CODES else _USUAL_ITEM_SIZE
    return item_size * prod(max(size, 0) for size in fact.shape if isinstance(size, int))
