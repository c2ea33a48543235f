"""How types relate: subtyping, joins, and the matching of type variables.

Subtyping is defined in `types`, since the constructor of a union prunes by it.
"""

from collections.abc import Callable, Mapping

from ndscript.typesys.types import (
    DTYPE,
    ERROR,
    FIXED_TUPLES,
    INT,
    NEVER,
    NONE,
    TENSOR,
    ClassType,
    FutureType,
    NamedTupleType,
    TensorType,
    TupleType,
    Type,
    UnionType,
    VarType,
    is_same,
    is_subtype,
    members_of,
    widest,
)

__all__ = [
    "FIXED_TUPLES",
    "common_type",
    "contains",
    "erased",
    "is_same",
    "is_subtype",
    "join",
    "match",
    "substitute",
    "widest",
    "without",
]


def common_type(one: Type, other: Type) -> Type | None:
    """The type that holds both where two paths meet, or None if it would take a union that nobody declared."""
    if one is ERROR or other is ERROR:
        return ERROR
    if is_subtype(other, one):
        # What may be any int is no dtype, whichever path comes first.
        return other if one is DTYPE and other is INT else one
    if is_subtype(one, other):
        return other
    if NONE in members_of(one) or NONE in members_of(other):
        inner = common_type(without(one, NONE), without(other, NONE))
        return inner and UnionType([inner, NONE])
    if isinstance(one, TensorType) and isinstance(other, TensorType):
        return TensorType(
            one.dtype if one.dtype == other.dtype else None, one.sizes if one.sizes == other.sizes else None
        )
    if isinstance(one, ClassType) and isinstance(other, ClassType):
        return next((base for base in one.lineage if base in other.lineage), None)
    if isinstance(one, FutureType) and isinstance(other, FutureType):
        inner = common_type(one.element, other.element)
        return inner and FutureType(inner)
    if isinstance(one, FIXED_TUPLES) and isinstance(other, FIXED_TUPLES) and len(one.elements) == len(other.elements):
        elements = [part for part in map(common_type, one.elements, other.elements) if part is not None]
        return TupleType(elements) if len(elements) == len(one.elements) else None
    return None


def join(one: Type, other: Type) -> Type:
    """An upper bound of both: their common type if they have one, or else their union."""
    return common_type(one, other) or UnionType([one, other])


def without(type_: Type, removed: Type) -> Type:
    """What is left of a union once a value is known not to be a `removed`."""
    if not isinstance(type_, UnionType):
        return NEVER if type_ is not ERROR and is_subtype(type_, removed) else type_
    return UnionType(member for member in members_of(type_) if not is_subtype(member, removed))


def match(pattern: Type, actual: Type, bindings: dict[str, Type]) -> bool:
    """Whether `actual` fits `pattern`. A type variable that `bindings` lacks is bound there to what it first meets."""
    if isinstance(pattern, VarType):
        return is_subtype(actual, bindings.setdefault(pattern.name, actual))
    _bind(pattern, actual, bindings)
    return is_subtype(actual, substitute(pattern, bindings))


def _bind(pattern: Type, actual: Type, bindings: dict[str, Type]) -> None:
    if isinstance(pattern, VarType):
        bindings.setdefault(pattern.name, actual)
    elif isinstance(pattern, UnionType):
        rest = UnionType(member for member in members_of(actual) if member not in pattern.parts)
        for member in pattern.parts if rest is not NEVER else ():
            _bind(member, rest, bindings)
    elif pattern.parts:
        parts = actual.elements if isinstance(actual, NamedTupleType) else actual.parts
        if isinstance(actual, FIXED_TUPLES) and not isinstance(pattern, TupleType):
            parts = (UnionType(parts),)
        for pair in zip(pattern.parts, parts) if not isinstance(actual, UnionType) else ():
            _bind(*pair, bindings)


def substitute(pattern: Type, bindings: Mapping[str, Type]) -> Type:
    """`pattern`, with each bound type variable replaced."""
    if isinstance(pattern, VarType):
        return bindings.get(pattern.name, pattern)
    return pattern.with_parts([substitute(part, bindings) for part in pattern.parts]) if pattern.parts else pattern


def erased(type_: Type) -> Type:
    """`type_`, with every tensor in it plain."""
    if isinstance(type_, TensorType):
        return TENSOR
    return type_.with_parts([erased(part) for part in type_.parts]) if type_.parts else type_


def contains(type_: Type, test: Callable[[Type], bool]) -> bool:
    """Whether `test` holds for `type_` or for any type that it is made of."""
    return test(type_) or any(contains(part, test) for part in type_.parts)
