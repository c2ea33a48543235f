"""Checking a value from the host against a type. Generated code trusts its types, so everything is checked here.

A container whose items all fit as they are is passed on itself, so that the host sees what the script writes to it.
For any other, `loans` has a stand-in that passes the writes on.
"""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from operator import is_
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.instances import ScriptObject, attribute_key, method_key
from ndscript.runtime.core.mirrors import ArrayMirror, DictMirror, ListMirror, SetMirror, plain_class
from ndscript.runtime.core.values import Array, Device, Future, Sealed, is_sparse
from ndscript.runtime.host.fitting import USUAL_DTYPES, predicate
from ndscript.runtime.host.loans import stand_in
from ndscript.runtime.host.shapes import MemberCheck, member_check
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES, DtypeError, code_of, dtype_of, name_of
from ndscript.typesys.types import Type, describe

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker

Admit = Callable[[Any], Any]
ENDLESS = "contains itself, or is nested too deeply"


class MisfitError(Exception):
    """`path` leads from the argument to the part of it that does not fit."""

    def __init__(self, problem: str) -> None:
        self.problem, self.path = problem, ""


def _misfit(wanted: object, value: Any) -> MisfitError:
    return MisfitError(f"must be `{wanted}`, not `{'None' if value is None else type(value).__name__}`")


def admit_tensor(value: Any) -> Array:
    if type(value) is np.ndarray and value.dtype in USUAL_DTYPES and value.flags.aligned:
        return value
    if isinstance(value, Sealed):
        return value
    if isinstance(value, np.ma.MaskedArray) or not any(
        hasattr(type(value), name) for name in ("__array__", "__dlpack__")
    ):
        raise _misfit("Tensor", value)
    try:
        array: Array = _as_array(value)
        name_of(array.dtype)
    except Exception as error:
        raise MisfitError(f"is no tensor: {error}") from None
    if array.dtype.isnative and array.flags.aligned:
        return array
    copy = array.astype(array.dtype.newbyteorder("="))
    copy.flags.writeable = False  # Outside a call, a write would be lost.
    lent: Array = stand_in(value, types.TENSOR, copy, lambda loans: loans.note_array(array, copy))
    return lent


def is_scipy_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def readable(value: Any) -> Any:
    """An attribute or a buffer, as the host gets it."""
    if not is_sparse(value):
        return value
    from ndscript.runtime.host.sparse import to_scipy

    return to_scipy(value)


def _as_array(value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and value.dtype is torch.bfloat16:  # It gives numpy no such array.
        return np.asarray(value.view(torch.int16)).view(dtype_of(CODES["bfloat16"]))
    return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)


def _unboxed(value: Any) -> Any:
    """As in torch.jit, a tensor without dimensions may stand for a number."""
    if isinstance(value, np.generic) or getattr(value, "ndim", None) != 0:
        return value
    return admit_tensor(value).item()


def _admit_int(value: Any) -> int:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        try:
            return code_of(np.dtype(value))
        except (DtypeError, TypeError) as error:
            raise MisfitError(f"is no dtype of a tensor: {error}") from None
    if type(number := _unboxed(value)) is bool or not isinstance(number, int | np.integer):
        raise _misfit("int", value)
    if not -(2**63) <= (number := int(number)) < 2**63:
        raise MisfitError("does not fit the 64 bits of an int")
    return number


def _converting(wanted: type, accepted: Any) -> Admit:
    def admit(value: Any) -> Any:
        if type(value) is wanted:
            return value
        if not isinstance(given := _unboxed(value), accepted) or (type(given) is bool and wanted is not bool):
            raise _misfit(wanted.__name__, value)
        try:
            return wanted(str.__str__(given) if isinstance(given, str) else given)
        except (OverflowError, RuntimeError) as error:
            raise MisfitError(f"is no `{wanted.__name__}`: {error}") from None

    return admit


def _admit_none(value: Any) -> None:
    if value is not None:
        raise _misfit("None", value)


def _admit_number(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) else _unboxed(value)
    if type(value) not in (int, float, bool, complex):
        raise _misfit("Scalar", value)
    return _admit_int(value) if type(value) is int else value


_SIMPLE: dict[Type, Admit] = {
    types.INT: lambda value: value if type(value) is int and -(2**63) <= value < 2**63 else _admit_int(value),
    types.FLOAT: _converting(float, (int, float, np.integer, np.floating)),
    types.COMPLEX: _converting(complex, (int, float, complex, np.number)),
    types.BOOL: _converting(bool, (bool, np.bool_)),
    types.STR: _converting(str, str),
    types.DEVICE: _converting(Device, str),
    types.NONE: _admit_none,
    types.NUMBER: _admit_number,
}


_FLAGS = (types.ListType(types.BOOL), types.SequenceType(types.BOOL))


def _admit_flag(value: Any) -> Any:
    return bool(value) if isinstance(value, int | np.integer) and value in (0, 1) else _SIMPLE[types.BOOL](value)


def _is_vector(value: Any) -> bool:
    is_plain = isinstance(value, np.ndarray) and not isinstance(value, Sealed | np.ma.MaskedArray)
    return is_plain and value.ndim == 1 and value.dtype.kind in "biufV"


def _within(place: object, admit: Admit, value: Any) -> Any:
    try:
        return admit(value)
    except MisfitError as error:
        error.path = f"[{place!r:.40}]{error.path}"
        raise


def _with_shapes(admit: Admit, check: MemberCheck) -> Admit:
    def admit_whole(value: Any) -> Any:
        result = admit(value)
        # A script's own object was checked when the host made it or assigned to it.
        if not isinstance(value, ScriptObject) and (complaint := check.of_whole(result)):
            error = MisfitError(complaint[1])
            error.path = f".{complaint[0]}"
            raise error
        return result

    return admit_whole


class Converters:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._made: dict[Type, Admit] = {**_SIMPLE, types.TENSOR: self._tensor}

    def _tensor(self, value: Any) -> Array:
        if type(value) is not np.ndarray and is_scipy_sparse(value):
            from ndscript.runtime.host.sparse import from_scipy

            try:
                value = from_scipy(value)
            except (RuntimeError, ValueError, DtypeError) as error:
                raise MisfitError(f"is no tensor: {error}") from None
        if is_sparse(value):
            self._linker.meet_sparse()
        return admit_tensor(value)

    def of(self, type_: Type) -> Admit:
        with unforked(), self._linker.lock:
            if type_ not in self._made:
                admit, check = self._build(type_), member_check(self._linker.program, type_)
                self._made[type_] = _with_shapes(admit, check) if check else admit
            return self._made[type_]

    def linked(self, type_: Type) -> Admit:
        """`of`, with the methods of the classes in `type_` ready."""
        with unforked(), self._linker.lock:
            admit = self.of(type_)
            self._linker.link()
            return admit

    def _fitting(self, type_: Type) -> Callable[[Any], bool]:
        """The quick test, which is written when a value first needs it."""

        @cache
        def written() -> Callable[[Any], bool]:
            with unforked(), self._linker.lock:
                return predicate(self._linker, type_) or (lambda value: False)

        return lambda value: written()(value)

    def _build(self, type_: Type) -> Admit:
        match type_:
            case types.AnyType():
                return self._any
            case types.UnionType():
                return self._union(type_)
            case (
                types.ListType()
                | types.SequenceType()
                | types.IteratorType()
                | types.VariadicTupleType()
                | types.SetType()
            ):
                return self._collection(type_)
            case types.TupleType() | types.NamedTupleType():
                return self._tuple(type_)
            case types.DictType():
                return self._dict(type_)
            case types.EnumType():
                return self._enum(type_)
            case types.ClassType() if type_ in self._linker.program.classes:
                return self._object(type_)
            case types.FunctionType():
                return self._function(type_)
        fits = self._linker.classes.tester(type_)
        methods = [method_key(name) for name in type_.methods] if isinstance(type_, types.InterfaceType) else []

        def admit(value: Any) -> Any:
            if not (fits(value) and all(hasattr(value, name) for name in methods)):
                raise _misfit(describe(type_), value)
            return Future(self.of(type_.element)(value.value)) if isinstance(type_, types.FutureType) else value

        return admit

    def _any(self, value: Any) -> Any:
        anything = types.ANY
        if isinstance(value, self._linker.program.host_classes):
            return value
        if isinstance(value, tuple):
            items = self.of(types.VariadicTupleType(anything))(value)
            return tuple.__new__(type(value), items) if hasattr(value, "_fields") else items
        if isinstance(value, dict | Mapping):
            return self.of(types.DictType(anything, anything))(value)
        if isinstance(value, list | set):
            return self.of((types.ListType if isinstance(value, list) else types.SetType)(anything))(value)
        if value is None or isinstance(value, str | ScriptObject | enum.Enum | Future):
            return value
        if isinstance(value, int | float | complex | np.number | np.bool_):
            return _admit_number(value)
        return admit_tensor(value)

    def _union(self, type_: types.UnionType) -> Admit:
        # Ints stay ints where a member takes them so, though a list of bools takes 0 and 1 too.
        options = [self.of(member) for member in sorted(type_.members, key=_FLAGS.__contains__)]

        def admit(value: Any) -> Any:
            if value is None and types.NONE in type_.members:
                return None
            if isinstance(type_, types.OptionalType):
                return options[0](value)
            converted = []
            for option in options:
                try:
                    converted.append(option(value))
                except MisfitError:
                    continue
                if converted[-1] is value:
                    return value
            if not converted:
                raise _misfit(describe(type_), value)
            closest = type(value.item()) if isinstance(value, np.generic) else np.ndarray
            return min(converted, key=lambda python_class: type(python_class) is not closest)

        return admit

    def _collection(self, type_: Type) -> Admit:
        item, fits = self.of(type_.parts[0]), self._fitting(types.ListType(type_.parts[0]))
        kind: type = {"VariadicTupleType": tuple, "SetType": set}.get(type_.kind.name, list)
        accepted = (set, frozenset) if kind is set else (list, tuple, range)
        kept = (list, tuple) if isinstance(type_, types.SequenceType | types.IteratorType) else (kind,)
        item = _admit_flag if type_ in _FLAGS else item
        takes_arrays = kind is list and type_.parts[0] in (types.INT, types.FLOAT, types.BOOL)

        def admit(value: Any) -> Any:
            if not isinstance(value, accepted):
                if takes_arrays and _is_vector(value):
                    if not fits(listed := value.tolist()):
                        listed = [_within(index, item, part) for index, part in enumerate(listed)]
                    return stand_in(value, type_, listed, lambda loans: ArrayMirror(value, listed))
                raise _misfit(describe(type_), value)
            if type(value) in kept and fits(value if type(value) is list else [*value]):
                return value
            given = list(value)
            items = [_within(index, item, part) for index, part in enumerate(given)]
            if plain_class(value) in kept and all(map(is_, items, given)):
                return value
            if kind is tuple or not isinstance(value, list | set):  # Nothing can write to one of the two.
                return kind(items)
            if isinstance(value, set):
                return stand_in(value, type_, set(items), lambda loans: SetMirror(value, dict(zip(items, given))))
            return stand_in(value, type_, items, lambda loans: ListMirror(value, items))

        return admit

    def _tuple(self, type_: types.TupleType | types.NamedTupleType) -> Admit:
        parts = [self.of(element) for element in type_.elements]
        result = self._linker.classes.of(type_) if type_ in self._linker.program.classes else tuple

        def admit(value: Any) -> Any:
            if not isinstance(value, tuple | list):
                raise _misfit(describe(type_), value)
            if len(value) != len(parts):
                raise MisfitError(f"must have {len(parts)} items, not {len(value)}")
            items = [_within(index, part, item) for index, (part, item) in enumerate(zip(parts, value))]
            return value if type(value) is result and all(map(is_, items, value)) else tuple.__new__(result, items)

        return admit

    def _dict(self, type_: types.DictType) -> Admit:
        key, item, fits = self.of(type_.key), self.of(type_.value), self._fitting(type_)
        typed = type_ if isinstance(type_, types.TypedDictType) else None
        fields, linked = typed.fields if typed else {}, cache(self.linked)  # On first use: it may contain itself.

        def item_of(name: Any, part: Any) -> Any:
            return (linked(fields[name]) if typed and name in fields else item)(part)

        def admit(value: Any) -> Any:
            if not isinstance(value, dict | Mapping):
                raise _misfit(describe(type_), value)
            if fits(value):
                return value
            entries = list(value.items())  # At once, since another thread may be adding its own.
            result = {
                _within(name, key, name): _within(name, partial(item_of, name) if typed else item, part)
                for name, part in entries
            }
            if typed and (missing := typed.required - result.keys()):
                raise MisfitError(f"lacks the key {min(missing)!r}, which `{typed}` requires")
            if plain_class(value) is dict and all(
                a is b and result[a] is part for a, (b, part) in zip(result, entries)
            ):
                return value
            return stand_in(value, type_, result, lambda loans: DictMirror(value, entries, result, key, item_of))

        return admit

    def _enum(self, type_: types.EnumType) -> Admit:
        result: Any = self._linker.classes.of(type_)

        def admit(value: Any) -> Any:
            if not (
                isinstance(value, enum.Enum)
                and type(value).__name__ == type_.name
                and type_.values.get(value.name) == value.value
            ):
                raise _misfit(type_.name, value)
            return result[value.name]

        return admit

    def _object(self, type_: types.ClassType) -> Admit:
        fits, python_class = self._linker.classes.tester(type_), self._linker.classes.of(type_)
        declared = {name: found for owner in type_.lineage for name, found in owner.attributes.items()}

        def admit(value: Any) -> Any:
            if fits(value):
                return value
            if (
                isinstance(value, ScriptObject)
                or type(value).__name__ != type_.name
                or issubclass(python_class, BaseException)
            ):
                raise _misfit(type_.name, value)
            # An object of the host's own class of this name is copied.
            copy, attributes = object.__new__(python_class), {}
            for name, found in declared.items():
                if not hasattr(value, name):
                    raise MisfitError(f"has no attribute `{name}`")
                attributes[name] = _within(name, self.linked(found), getattr(value, name))
                setattr(copy, attribute_key(name), attributes[name])
            return stand_in(value, type_, copy, lambda loans: loans.note_object(value, copy, attributes))

        return admit

    def _function(self, type_: types.FunctionType) -> Admit:
        result = self.of(type_.result)

        def admit(value: Any) -> Any:
            if not callable(value):
                raise _misfit(describe(type_), value)

            def call(*arguments: Any) -> Any:
                try:
                    return result(value(*arguments))
                except MisfitError as error:
                    raise TypeError(f"the result{error.path} of the host's function {error.problem}") from None

            return call

        return admit
