"""The objects of an archive. Generated code trusts its types, so each value is checked against its declaration."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

import numpy as np

from ndscript.frontend.archives.session import HOST_CLASSES
from ndscript.runtime.archives.code import ArchiveCode
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.core.instances import EXACT_CLASSES, PLAIN_TYPES, ScriptObject, attribute_key
from ndscript.runtime.core.values import Array
from ndscript.runtime.errors import cause_of
from ndscript.runtime.operators.quantized.packed import Packed
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES
from ndscript.typesys.types import ClassType, DictType, EnumType, ListType, NamedType, Type, describe


class Objects:
    def __init__(self, host: ArchiveCode) -> None:
        self._host, self.session = host, host.session
        self.trained: weakref.WeakValueDictionary[int, Array] = host.linker.trained  # `requires_grad` is set.
        self.meet_sparse = host.linker.meet_sparse
        self.tags: dict[int, tuple[Type, Any]] = {}  # The lists and dicts of the pickle in hand.
        self.inferred: dict[int, tuple[Type, Any]] | None = None  # While it is read, the types of those without a tag.

    def named(self, name: str) -> NamedType:
        if name.startswith(HOST_CLASSES):
            found = self.session.type_named(name)
            assert isinstance(found, ClassType)
            if not found.host_class and found not in self._host.native_classes:
                raise ArchiveError(_not_built_in(name.removeprefix("__torch__.")[:200]))
            return found
        info = self.session.class_of(name)
        if info is None:
            raise DamageError(f"an object has the class `{name[:200]}`, which the code does not define")
        return info.type

    def new(self, type_: NamedType) -> Any:
        if not isinstance(type_, ClassType):
            raise DamageError(f"`{type_}` has no objects")
        if not type_.host_class:
            return object.__new__(self._host.class_of(type_))
        if not hasattr(type_.host_class, "__setstate__"):
            raise ArchiveError(f"it holds an object of the custom class `{type_}`, which needs a `__setstate__`")
        with host_code(f"`{type_}.__new__`"):
            return type_.host_class.__new__(type_.host_class)  # type: ignore[call-overload]

    def member(self, type_: NamedType, value: Any) -> Enum:
        values = type_.values if isinstance(type_, EnumType) else {}
        for name, known in values.items():
            if type(known) is type(value) and known == value:
                return self._host.class_of(type_)[name]  # type: ignore[index, no-any-return]
        raise DamageError(f"a value is no member of `{type_}`")

    def restore(self, instance: Any, state: Any) -> None:
        if isinstance(instance, Packed):
            try:
                instance.restore(state)
            except RuntimeError as error:
                raise DamageError(str(error)) from None
            return
        if type(instance) not in self._host.infos:
            self.type_of(state)  # It holds nothing but values of scripts.
            with host_code(f"`{type(instance).__name__}.__setstate__`"):
                instance.__setstate__(state)
            return
        info = self._host.infos[type(instance)]
        if "__setstate__" in info.method_lines:
            parameters = self._host.function(info, "__setstate__").parameters
            state = self.fitted(state, parameters[-1].type, f"the state of `{info.type}`")
            self._host.method(info, "__setstate__")(instance, state)
            # As in torch, an attribute that may be None need not be given a value.
            state = {name: vars(instance).get(attribute_key(name)) for name in info.attributes}
        if type(state) is not dict or not state.keys() >= info.attributes.keys():
            missing = [name for name in info.attributes if type(state) is not dict or name not in state]
            raise DamageError(f"an object of `{info.type}` lacks its attribute `{(missing or ['state'])[0]}`")
        for name, type_ in info.attributes.items():
            setattr(instance, attribute_key(name), self.fitted(state[name], type_, f"`{info.type}.{name}`"))

    def tagged(self, value: Any, type_: Type) -> Any:
        self.tags[id(value)] = type_, self.fitted(value, type_, "a tagged value")
        return value

    def fitted(self, value: Any, type_: Type, what: str) -> Any:
        """`value` with its named tuples restored. A list or a dict stays the same object, since it may be shared."""
        try:
            return self._fitted(value, type_)
        except _MisfitError:
            raise DamageError(f"{what} is not the `{describe(type_)}` that it is declared to be") from None

    def _fitted(self, value: Any, type_: Type) -> Any:
        kind = type(value)
        if kind is EXACT_CLASSES.get(type_) or (type_ is types.TENSOR and isinstance(value, np.ndarray)):
            return value
        if type_ is types.ANY:
            self.type_of(value)
            return value
        if isinstance(type_, ListType | DictType) and kind is (list if isinstance(type_, ListType) else dict):
            return self._container(value, type_)
        if isinstance(type_, FIXED_TUPLES) and self._is_tuple(value) and len(value) == len(type_.elements):
            python = self._host.class_of(type_) if type_ in self.session.infos else tuple
            return tuple.__new__(python, map(self._fitted, value, type_.elements))
        if isinstance(type_, types.UnionType):
            for member in type_.members:
                try:
                    return self._fitted(value, member)
                except _MisfitError:
                    continue
        elif (isinstance(type_, NamedType) or type_ is types.NUMBER) and not isinstance(value, list | dict | tuple):
            if (found := self.type_of(value)) is type_ or self.session.is_a(found, type_):
                return value
        raise _MisfitError

    def _is_tuple(self, value: Any) -> bool:
        """The unpickler's own records, which stand for globals, are tuples too."""
        return type(value) is tuple or (isinstance(value, tuple) and type(value) in self._host.infos)

    def _container(self, value: Any, type_: ListType | DictType) -> Any:
        if id(value) in self.tags:
            if self.tags[id(value)][0] is not type_:
                raise _MisfitError
            return value
        if isinstance(type_, ListType):
            value[:] = [self._fitted(item, type_.element) for item in value]
        else:
            value.update({self._fitted(key, type_.key): self._fitted(value[key], type_.value) for key in value})
        self.tags[id(value)] = type_, value  # It may be shared, and is neither walked again nor taken as another type.
        return value

    def type_of(self, value: Any) -> Type:
        """For where nothing declares it: a constant, or a value of `Any`."""
        return self._type_of(value, {} if self.inferred is None else self.inferred)

    def _type_of(self, value: Any, seen: dict[int, tuple[Type, Any]]) -> Type:
        """What is shared is looked into once."""
        kind = type(value)
        if found := PLAIN_TYPES.get(kind) or self._host.type_of_class(kind):
            return found
        if isinstance(value, np.ndarray):
            return types.TENSOR
        if id(value) in self.tags:
            return self.tags[id(value)][0]
        if kind in (tuple, list, dict):
            return (seen.get(id(value)) or seen.setdefault(id(value), (self._type_within(value, seen), value)))[0]
        whose = "another archive or script" if isinstance(value, ScriptObject | Enum) else "no script"
        raise DamageError(f"a `{kind.__name__}` is a value of {whose}")

    def _type_within(self, value: Any, seen: dict[int, tuple[Type, Any]]) -> Type:
        def joined(items: Any, empty: Type) -> Type:
            return types.UnionType(dict.fromkeys(self._type_of(item, seen) for item in items)) if items else empty

        if type(value) is dict:
            return DictType(joined(value, types.STR), joined(value.values(), types.TENSOR))
        if type(value) is list:
            return ListType(joined(value, types.TENSOR))
        return types.TupleType(self._type_of(item, seen) for item in value)


@contextmanager
def host_code(title: str) -> Iterator[None]:
    """Around a method of a custom class."""
    try:
        yield
    except Exception as error:
        raise ArchiveError(f"{title} failed: {cause_of(error)}") from None


class _MisfitError(Exception):
    pass


def _not_built_in(name: str) -> str:
    if name.startswith(("torch.classes.quantized.", "torch.classes.sparse.")):
        return f"it holds a `{name}`, a kind of quantised layer that ndscript does not run"
    return f"it holds an object of the custom class `{name}`; pass a Library that defines it in `libraries=`"
