"""The types of script values, and subtyping. `relations` has what is built on that.

Types are interned: two types are equal exactly where they are one object. Comparing or hashing one therefore takes no
time, however large it is, and the checker can cache by type.
"""

from __future__ import annotations

import enum
import threading
import weakref
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Self, TypeVar, cast

from ndscript.typesys.dtypes import dtype_names


class TypeKind(enum.Enum):
    """One member for each concrete class of types."""

    AnyType = enum.auto()
    NumberType = enum.auto()
    IntType = enum.auto()
    FloatType = enum.auto()
    BoolType = enum.auto()
    ComplexType = enum.auto()
    StringType = enum.auto()
    NoneType = enum.auto()
    DeviceType = enum.auto()
    GeneratorType = enum.auto()
    TensorType = enum.auto()
    ListType = enum.auto()
    SetType = enum.auto()
    DictType = enum.auto()
    TupleType = enum.auto()
    VariadicTupleType = enum.auto()
    SequenceType = enum.auto()
    IteratorType = enum.auto()
    OptionalType = enum.auto()
    UnionType = enum.auto()
    FutureType = enum.auto()
    FunctionType = enum.auto()
    VarType = enum.auto()
    ClassType = enum.auto()
    NamedTupleType = enum.auto()
    EnumType = enum.auto()
    InterfaceType = enum.auto()
    NeverType = enum.auto()
    ErrorType = enum.auto()
    DtypeType = enum.auto()


_T = TypeVar("_T", bound="Type")
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Type] = weakref.WeakValueDictionary()
_interning = threading.Lock()


class _Abstract(ABCMeta):
    """No class is registered as a type, so `isinstance` can skip the much slower way of `ABCMeta`."""

    __instancecheck__ = type.__instancecheck__


class Type(metaclass=_Abstract):
    """A static type. `str()` writes it as a user would."""

    __slots__ = ("__weakref__", "depth", "parts", "size")
    kind: ClassVar[TypeKind]
    parts: tuple[Type, ...]  # The types that this one is made of.
    size: int  # How many names it takes to write it out.
    depth: int

    @abstractmethod
    def __str__(self) -> str: ...

    def __repr__(self) -> str:
        return str(self)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a type cannot be changed")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def requires_grad(self) -> bool:
        """Always false: there is no automatic differentiation."""
        return False

    def is_subtype_of(self, other: Type) -> bool:
        return is_subtype(self, other)

    def with_parts(self, parts: Sequence[Type]) -> Type:
        """The same kind of type, made of other parts."""
        return self


def _new(cls: type[_T], parts: tuple[Type, ...], **fields: object) -> _T:
    type_ = object.__new__(cls)
    size, depth = 1 + sum(part.size for part in parts), 1 + max((part.depth for part in parts), default=0)
    for name, value in {"parts": parts, "size": size, "depth": depth, **fields}.items():
        object.__setattr__(type_, name, value)
    return type_


def _intern(cls: type[_T], parts: tuple[Type, ...], **fields: object) -> _T:
    # A key that held a class would keep it for good, since a class holds the types of its methods.
    key = (cls, *(map(id, parts) if parts else fields.values()))
    if (found := _interned.get(key)) is None:
        with _interning:
            found = _interned.setdefault(key, _new(cls, parts, **fields))
    return cast(_T, found)


def _listed(types: Iterable[Type]) -> str:
    return ", ".join(map(str, types))


class _Singleton(Type):
    __slots__ = ()
    spelling: ClassVar[str]

    def __new__(cls) -> Self:
        return _intern(cls, ())

    @classmethod
    def get(cls) -> Self:
        return cls()

    def __str__(self) -> str:
        return self.spelling

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class AnyType(_Singleton):
    """Holds every value, and allows no operation until `isinstance` has narrowed it."""

    kind, spelling = TypeKind.AnyType, "Any"


class NumberType(_Singleton):
    """An int, a float, a bool or a complex: which one is known only at run time."""

    kind, spelling = TypeKind.NumberType, "Scalar"


class IntType(_Singleton):
    """A signed integer of 64 bits. A layout and a memory format are ints too."""

    kind, spelling = TypeKind.IntType, "int"


class DtypeType(_Singleton):
    """A dtype. Its value is torch's number for it, so it and `int` each serve for the other, also in containers."""

    kind, spelling = TypeKind.DtypeType, "torch.dtype"


class FloatType(_Singleton):
    kind, spelling = TypeKind.FloatType, "float"


class BoolType(_Singleton):
    kind, spelling = TypeKind.BoolType, "bool"


class ComplexType(_Singleton):
    kind, spelling = TypeKind.ComplexType, "complex"


class StringType(_Singleton):
    kind, spelling = TypeKind.StringType, "str"


class NoneType(_Singleton):
    kind, spelling = TypeKind.NoneType, "None"


class DeviceType(_Singleton):
    kind, spelling = TypeKind.DeviceType, "Device"


class GeneratorType(_Singleton):
    """A source of random numbers."""

    kind, spelling = TypeKind.GeneratorType, "Generator"


class NeverType(_Singleton):
    """Has no value: the result of a call that always raises."""

    kind, spelling = TypeKind.NeverType, "Never"


class ErrorType(_Singleton):
    """The type of an expression that failed to check. It fits everywhere, so that one mistake is one message."""

    kind, spelling = TypeKind.ErrorType, "Unknown"


class TensorType(Type):
    """A tensor, perhaps refined by its dtype and its sizes. `get()` is the plain one.

    `dtype` is the name of a dtype (`"float32"`) or of a family of them (`"float"`). Each of `sizes` is a number, or the
    text of a symbolic size (`"n"`, `"2*d"`, `"..."`).
    """

    __slots__ = ("dtype", "sizes")
    kind = TypeKind.TensorType
    dtype: str | None
    sizes: tuple[int | str, ...] | None

    def __new__(cls, dtype: str | None = None, sizes: Iterable[int | str] | None = None) -> Self:
        given = ("...",) if sizes is None else tuple(sizes)
        return _intern(cls, (), dtype=dtype, sizes=None if given == ("...",) else given)

    @classmethod
    def get(cls) -> Self:
        return cls()

    def __str__(self) -> str:
        sizes = "" if self.sizes is None else f"[{', '.join(map(str, self.sizes))}]"
        return f'Annotated[Tensor, "{self.dtype or ""}{sizes}"]' if self.dtype or sizes else "Tensor"

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorType, (self.dtype, self.sizes)


class _OfElement(Type):
    __slots__ = ("element",)
    __match_args__ = ("element",)
    template: ClassVar[str]
    element: Type

    def __new__(cls, element: Type) -> Self:
        return _intern(cls, (element,), element=element)

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return type(self)(*parts)

    def __str__(self) -> str:
        return self.template.format(self.element)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parts


class ListType(_OfElement):
    """Invariant: a `List[int]` is no `List[Optional[int]]`, or a callee could append `None` to it."""

    kind, template = TypeKind.ListType, "List[{}]"


class SetType(_OfElement):
    kind, template = TypeKind.SetType, "Set[{}]"


class VariadicTupleType(_OfElement):
    """A tuple of any length."""

    kind, template = TypeKind.VariadicTupleType, "Tuple[{}, ...]"


class SequenceType(_OfElement):
    """A list or a tuple that is only read, and so covariant."""

    kind, template = TypeKind.SequenceType, "Sequence[{}]"


class IteratorType(_OfElement):
    """What a loop can take values from, such as a `range`, a `zip` or a generator expression."""

    kind, template = TypeKind.IteratorType, "Iterable[{}]"


class FutureType(_OfElement):
    kind, template = TypeKind.FutureType, "Future[{}]"


class DictType(Type):
    """Invariant in its keys and its values."""

    __slots__ = ("key", "value")
    __match_args__ = ("key", "value")
    kind = TypeKind.DictType
    key: Type
    value: Type

    def __new__(cls, key: Type, value: Type) -> Self:
        return _intern(cls, (key, value), key=key, value=value)

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return DictType(*parts)

    def __str__(self) -> str:
        return f"Dict[{self.key}, {self.value}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return DictType, self.parts


class TypedDictType(DictType):
    """A dict whose known keys each have a type. It may have others too, so all but the checker see `Dict[str, Any]`.

    Each definition is a type of its own. It may mention itself, so whoever makes it fills in the tables afterwards.
    """

    name: str
    fields: dict[str, Type]
    required: set[str]
    bases: list[TypedDictType]  # At any distance.

    def __new__(cls, name: str) -> Self:
        return _new(cls, (STR, ANY), key=STR, value=ANY, name=name, fields={}, required=set(), bases=[])

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return self if tuple(parts) == self.parts else DictType(*parts)

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return TypedDictType, (self.name,), vars(self)

    def __setstate__(self, tables: dict[str, Any]) -> None:
        vars(self).update(tables)


class TupleType(Type):
    """A fixed number of elements. Covariant, since a tuple cannot be written to."""

    __slots__ = ()
    __match_args__ = ("elements",)
    kind = TypeKind.TupleType

    def __new__(cls, elements: Iterable[Type]) -> Self:
        return _intern(cls, tuple(elements))

    @property
    def elements(self) -> tuple[Type, ...]:
        return self.parts

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return TupleType(parts)

    def __str__(self) -> str:
        return f"Tuple[{_listed(self.parts) or '()'}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return TupleType, (self.parts,)


class UnionType(Type):
    """One of several members. The constructor flattens, orders and prunes them, so it may give a simpler type."""

    __slots__ = ()
    __match_args__ = ("members",)
    kind = TypeKind.UnionType

    def __new__(cls, members: Iterable[Type]) -> Type:  # type: ignore[misc]
        kept = widest([part for member in members for part in members_of(member)])
        if len(kept) < 2:
            return kept[0] if kept else NEVER
        kept.sort(key=lambda member: (member is NONE, describe(member), id(member)))
        return _intern(OptionalType if len(kept) == 2 and NONE in kept else UnionType, tuple(kept))

    @property
    def members(self) -> tuple[Type, ...]:
        return self.parts

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return UnionType(parts)

    def __str__(self) -> str:
        return f"Union[{_listed(self.parts)}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return UnionType, (self.parts,)


class OptionalType(UnionType):
    """The union of one type and `None`."""

    __slots__ = ()
    kind = TypeKind.OptionalType

    def __new__(cls, element: Type) -> Type:  # type: ignore[misc]
        return UnionType([element, NONE])

    @property
    def element(self) -> Type:
        return self.parts[0]

    def __str__(self) -> str:
        return f"Optional[{self.element}]"


class FunctionType(Type):
    """Contravariant in its parameters and covariant in its result."""

    __slots__ = ()
    __match_args__ = ("parameters", "result")
    kind = TypeKind.FunctionType

    def __new__(cls, parameters: Iterable[Type], result: Type) -> Self:
        return _intern(cls, (*parameters, result))

    @property
    def parameters(self) -> tuple[Type, ...]:
        return self.parts[:-1]

    @property
    def result(self) -> Type:
        return self.parts[-1]

    def with_parts(self, parts: Sequence[Type]) -> Type:
        return FunctionType(parts[:-1], parts[-1])

    def __str__(self) -> str:
        return f"Callable[[{_listed(self.parameters)}], {self.result}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionType, (self.parameters, self.result)


class VarType(Type):
    """A type variable of an operator schema, such as the `t` of `append(t[] self, t item)`."""

    __slots__ = ("name",)
    __match_args__ = ("name",)
    kind = TypeKind.VarType
    name: str

    def __new__(cls, name: str) -> Self:
        return _intern(cls, (), name=name)

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return VarType, (self.name,)


class NamedType(Type):
    """A type that a definition introduces. Each definition is a type of its own, whatever it is called.

    A definition may mention itself, so its members are tables that whoever makes the type fills in afterwards.
    """

    qualified_name: str
    methods: dict[str, FunctionType]  # Without `self`.

    @property
    def name(self) -> str:
        return self.qualified_name.rpartition(".")[2]

    @abstractmethod
    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        # The tables follow once the type exists, since they may mention it.
        tables = {name: value for name, value in vars(self).items() if type(value) is dict}
        return partial(_new, type(self), (), **{**vars(self), **{name: {} for name in tables}}), (), tables

    def __setstate__(self, tables: dict[str, dict[str, Any]]) -> None:
        vars(self).update(tables)


def _named(cls: type[_T], qualified_name: str, **fields: object) -> _T:
    return _new(cls, (), qualified_name=qualified_name, methods={}, **fields)


class ClassType(NamedType):
    """Objects with attributes and methods, which are passed by reference."""

    kind = TypeKind.ClassType
    base: ClassType | None
    attributes: dict[str, Type]  # Its own, without those of `base`.
    host_class: type | None  # The Python class, where a host has declared this one as a custom class.

    def __new__(cls, qualified_name: str, base: ClassType | None = None, host_class: type | None = None) -> Self:
        return _named(cls, qualified_name, base=base, attributes={}, host_class=host_class)

    @property
    def lineage(self) -> list[ClassType]:
        """This class and those that it derives from, nearest first."""
        found = [self]
        while found[-1].base is not None:
            found.append(found[-1].base)
        return found

    def __str__(self) -> str:
        return self.name


class NamedTupleType(NamedType):
    """A tuple whose elements have names. It is a subtype of the plain tuple of the same elements."""

    kind = TypeKind.NamedTupleType
    fields: dict[str, Type]

    def __new__(cls, qualified_name: str, fields: Iterable[tuple[str, Type]] = ()) -> Self:
        return _named(cls, qualified_name, fields=dict(fields))

    @property
    def elements(self) -> tuple[Type, ...]:
        return tuple(self.fields.values())

    def __str__(self) -> str:
        return self.name


class EnumType(NamedType):
    """Named constants. A member is not its value."""

    kind = TypeKind.EnumType
    value_type: Type
    values: dict[str, int | float | str]

    def __new__(cls, qualified_name: str, value_type: Type, values: Iterable[tuple[str, Any]] = ()) -> Self:
        return _named(cls, qualified_name, value_type=value_type, values=dict(values))

    def __str__(self) -> str:
        return self.name


class InterfaceType(NamedType):
    """Any class that has these methods, whatever it derives from."""

    kind = TypeKind.InterfaceType

    def __new__(cls, qualified_name: str) -> Self:
        return _named(cls, qualified_name)

    def __str__(self) -> str:
        return self.name


ANY, NUMBER, NONE, NEVER, ERROR = AnyType(), NumberType(), NoneType(), NeverType(), ErrorType()
INT, FLOAT, BOOL, COMPLEX, STR = IntType(), FloatType(), BoolType(), ComplexType(), StringType()
DTYPE, DEVICE, GENERATOR, TENSOR = DtypeType(), DeviceType(), GeneratorType(), TensorType()
NUMBERS: tuple[Type, ...] = (INT, FLOAT, BOOL, COMPLEX)


def members_of(type_: Type) -> tuple[Type, ...]:
    """The alternatives of a union. Any other type is its own only alternative."""
    return type_.parts if isinstance(type_, UnionType) else () if type_ is NEVER else (type_,)


def describe(type_: Type) -> str:
    """A type for a message: as `str()` writes it, unless that would fill the screen."""
    return str(type_) if type_.size <= 40 else f"{type_.kind.name.removesuffix('Type')}[...]"


def is_variadic(size: int | str) -> bool:
    return isinstance(size, str) and size.startswith(("...", "*"))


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
        type(one) is type(other) is not TypedDictType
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
    TypedDictType: lambda narrow, wide, assumed: isinstance(narrow, TypedDictType) and wide in narrow.bases,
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
