"""How types relate: subtyping, joins, and the matching of type variables."""

from collections.abc import Callable, Iterable, Mapping

from ndscript.typesys.dtypes import dtype_names
from ndscript.typesys.sizes import is_variadic
from ndscript.typesys.types import (
    ANY,
    DTYPE,
    ERROR,
    INT,
    NEVER,
    NONE,
    NUMBER,
    NUMBERS,
    TENSOR,
    ClassType,
    DictType,
    FunctionType,
    FutureType,
    InterfaceType,
    IteratorType,
    ListType,
    NamedTupleType,
    SequenceType,
    SetType,
    TensorType,
    TupleType,
    Type,
    UnionType,
    VariadicTupleType,
    VarType,
    members_of,
)

# Pairs of a class and an interface that are taken to fit while their methods, which may mention both, are compared.
_Assumed = frozenset[tuple[Type, Type]]
FIXED_TUPLES = (TupleType, NamedTupleType)
_INTS = (INT, DTYPE)


def is_subtype(narrow: Type, wide: Type, assumed: _Assumed = frozenset()) -> bool:
    """Whether every value of `narrow` is a value of `wide`, as it stands and without a conversion."""
    if narrow is wide or wide is ANY or narrow is NEVER or narrow is ERROR or wide is ERROR:
        return True
    if isinstance(narrow, UnionType):
        return all(is_subtype(member, wide, assumed) for member in narrow.parts)
    rule = _RULES.get(type(wide))
    return rule(narrow, wide, assumed) if rule else False


def _within_union(narrow: Type, wide: Type, assumed: _Assumed) -> bool:
    return narrow in wide.parts or any(is_subtype(narrow, member, assumed) for member in wide.parts)


def _within_tensor(narrow: Type, wide: Type, assumed: _Assumed) -> bool:
    if not (isinstance(narrow, TensorType) and isinstance(wide, TensorType)):
        return False
    if wide.dtype and not (narrow.dtype and dtype_names(narrow.dtype) <= dtype_names(wide.dtype)):
        return False
    return wide.sizes is None or (narrow.sizes is not None and _within_sizes(narrow.sizes, wide.sizes))


def _within_sizes(narrow: tuple[int | str, ...], wide: tuple[int | str, ...]) -> bool:
    if "..." in wide:
        start, spanned = wide.index("..."), len(narrow) - len(wide) + 1
        if spanned < 0:
            return False
        narrow = (*narrow[:start], "...", *narrow[start + spanned :])
    return len(narrow) == len(wide) and all(
        size == wanted or (wanted == "_" and not is_variadic(size)) for size, wanted in zip(narrow, wide)
    )


def _invariant(narrow: Type, wide: Type, assumed: _Assumed) -> bool:
    return type(narrow) is type(wide) and all(map(is_same, narrow.parts, wide.parts))


def is_same(one: Type, other: Type) -> bool:
    """Identity, but for the error type, which stands for any part, and for a dtype, which stands for its number."""
    if one is other or one is ERROR or other is ERROR or (one in _INTS and other in _INTS):
        return True
    if isinstance(one, UnionType) and isinstance(other, UnionType):  # The order of members goes by their names.
        return len(one.parts) == len(other.parts) and all(any(is_same(a, b) for b in other.parts) for a in one.parts)
    return (
        type(one) is type(other)
        and 0 < len(one.parts) == len(other.parts)
        and all(map(is_same, one.parts, other.parts))
    )


def _within_tuple(narrow: Type, wide: Type, assumed: _Assumed) -> bool:
    if not isinstance(narrow, FIXED_TUPLES) or len(narrow.elements) != len(wide.parts):
        return False
    return all(is_subtype(*pair, assumed) for pair in zip(narrow.elements, wide.parts))


def _covariant(*narrower: type[Type]) -> Callable[[Type, Type, _Assumed], bool]:
    def rule(narrow: Type, wide: Type, assumed: _Assumed) -> bool:
        if not isinstance(narrow, narrower):
            return False
        elements = narrow.elements if isinstance(narrow, NamedTupleType) else narrow.parts
        return all(is_subtype(element, wide.parts[0], assumed) for element in elements)

    return rule


def _within_function(narrow: Type, wide: Type, assumed: _Assumed) -> bool:
    if not isinstance(narrow, FunctionType) or len(narrow.parts) != len(wide.parts):
        return False
    pairs = [*zip(wide.parts, narrow.parameters), (narrow.result, wide.parts[-1])]
    return all(is_subtype(*pair, assumed) for pair in pairs)


def _within_interface(narrow: Type, wide: Type, assumed: _Assumed) -> bool:
    if not (isinstance(narrow, ClassType | InterfaceType) and isinstance(wide, InterfaceType)):
        return False
    if (narrow, wide) in assumed:
        return True
    owners = narrow.lineage if isinstance(narrow, ClassType) else [narrow]
    offered = {name: method for owner in reversed(owners) for name, method in owner.methods.items()}
    assumed |= {(narrow, wide)}
    return all(name in offered and is_subtype(offered[name], wanted, assumed) for name, wanted in wide.methods.items())


_SEQUENCES = (ListType, SequenceType, VariadicTupleType, *FIXED_TUPLES)
_RULES: dict[type[Type], Callable[[Type, Type, _Assumed], bool]] = {
    type(NUMBER): lambda narrow, wide, assumed: narrow in NUMBERS or narrow is DTYPE,
    **dict.fromkeys(map(type, _INTS), lambda narrow, wide, assumed: narrow in _INTS),
    ClassType: lambda narrow, wide, assumed: isinstance(narrow, ClassType) and wide in narrow.lineage,
    **dict.fromkeys([UnionType, *UnionType.__subclasses__()], _within_union),
    **dict.fromkeys([ListType, SetType, DictType], _invariant),
    TensorType: _within_tensor,
    TupleType: _within_tuple,
    VariadicTupleType: _covariant(VariadicTupleType, *FIXED_TUPLES),
    SequenceType: _covariant(*_SEQUENCES),
    IteratorType: _covariant(IteratorType, SetType, *_SEQUENCES),
    FutureType: _covariant(FutureType),
    FunctionType: _within_function,
    InterfaceType: _within_interface,
}


def widest(types: Iterable[Type]) -> list[Type]:
    """`types` without those that are subtypes of another among them."""
    kept: list[Type] = []
    for candidate in dict.fromkeys(types):
        if candidate is ERROR:
            return [ERROR]
        if (candidate is INT and DTYPE in kept) or not any(is_subtype(candidate, other) for other in kept):
            kept = [other for other in kept if not is_subtype(other, candidate)] + [candidate]
    return kept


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
