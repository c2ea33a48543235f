"""Dtypes in text. A run has only their numbers, so the checker says where in a value they stand."""

from functools import lru_cache
from typing import Any

from ndscript.frontend.constants import NamedDtype
from ndscript.runtime.core.values import TensorKeyed
from ndscript.runtime.dispatch.declaration import operator
from ndscript.typesys import types
from ndscript.typesys.parsing import parse_type
from ndscript.typesys.types import Type

_parsed = lru_cache(maxsize=256)(parse_type)
_Copies = dict[tuple[int, Type], Any]  # A list that is held many times is copied once, so that the work has a bound.


@operator("ndscript::named_dtypes(Any value, str places) -> Any")
def named_dtypes(value: Any, places: str) -> Any:
    """A copy of `value` in which each dtype shows its name. `places` is its type, with `Any` where it has no dtype."""
    return _named(value, _parsed(places), {})


def _named(value: Any, places: Type, copies: _Copies) -> Any:
    if type(value) is int:
        return NamedDtype(value) if types.DTYPE in types.members_of(places) else value
    if (key := (id(value), places)) not in copies:
        candidates = (_container(value, member, copies) for member in types.members_of(places) if member.parts)
        copies[key] = next((copy for copy in candidates if copy is not None), value)
    return copies[key]


def _container(value: Any, places: Type, copies: _Copies) -> Any:
    """None unless `value` is of the kind that `places` describes."""
    if isinstance(places, types.DictType):
        if not isinstance(value, dict | TensorKeyed):
            return None
        pairs = [(_named(key, places.key, copies), _named(item, places.value, copies)) for key, item in value.items()]
        return TensorKeyed(pairs) if type(value) is TensorKeyed else dict(pairs)
    kinds: dict[type, Any] = {types.ListType: list, types.SetType: set, types.SequenceType: list | tuple}
    if not isinstance(value, kinds.get(type(places), tuple)):
        return None
    parts = places.parts if isinstance(places, types.TupleType) else places.parts * len(value)
    if len(parts) != len(value):
        return None
    items = [_named(item, part, copies) for item, part in zip(value, parts)]
    return (
        tuple.__new__(type(value), items) if isinstance(value, tuple) else set(items) if type(value) is set else items
    )
