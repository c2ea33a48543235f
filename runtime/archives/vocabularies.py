"""What the pickler needs to know of classes and types: those of a loaded archive, or those that were written."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ndscript.frontend.constants import Member
from ndscript.runtime.archives.errors import ArchiveError
from ndscript.runtime.archives.host import ArchiveHost
from ndscript.runtime.archives.objects import host_code
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.instances import attribute_key
from ndscript.runtime.core.values import Array
from ndscript.runtime.operators.quantized.packed import Packed
from ndscript.typesys import types
from ndscript.typesys.dtypes import category
from ndscript.typesys.types import NamedType, Type

if TYPE_CHECKING:
    from ndscript.runtime.archives.writer.script import Script

_State = list[tuple[str, Any, Type]] | tuple[Any, Type]
_SPELLINGS: dict[Type, str] = {types.NONE: "NoneType", types.NUMBER: "number"}


class OfArchive:
    def __init__(self, host: ArchiveHost) -> None:
        self._host = host

    def spelled(self, type_: Type) -> str:
        if isinstance(type_, NamedType):
            return f"__torch__.{type_.qualified_name.removeprefix('__torch__.')}"  # A custom class lacks that.
        if not type_.parts:
            return _SPELLINGS.get(type_) or str(type_)
        parts = [type_.element] if isinstance(type_, types.OptionalType) else type_.parts
        return f"{type_.kind.name.removesuffix('Type')}[{', '.join(map(self.spelled, parts))}]"

    def type_of(self, value: Any) -> Type:
        return self._host.objects.type_of(value)

    def fits(self, value: Any, type_: Type) -> bool:
        with unforked(), self._host.linker.lock:
            return self._host.linker.classes.tester(type_)(value)

    def state_of(self, value: Any) -> _State:
        if isinstance(value, Packed):
            return value.state(), value.state_type
        if type(value) not in self._host.infos:
            name = type(value).__name__
            if not any("__getstate__" in vars(owner) for owner in type(value).__mro__[:-1]):
                raise ArchiveError(f"it holds an object of the custom class `{name}`, which needs a `__getstate__`")
            with host_code(f"`{name}.__getstate__`"):
                return value.__getstate__(), types.ANY
        host, info = self._host, self._host.infos[type(value)]
        if {"__getstate__", "__setstate__"} <= info.method_lines.keys():
            return host.method(info, "__getstate__")(value), host.function(info, "__getstate__").result
        try:
            return [(name, vars(value)[attribute_key(name)], type_) for name, type_ in info.attributes.items()]
        except KeyError:
            raise ArchiveError(f"an object of `{info.type}` has not been given all its attributes") from None

    def needs_gradient(self, tensor: Array) -> bool:
        return self._host.objects.trained.get(id(tensor)) is tensor


class OfFunction:
    """The one object is the module around the function. All else is a constant."""

    def __init__(self, script: Script, classes: Classes) -> None:
        from ndscript.runtime.archives.writer.script import ROOT

        self.script, self._classes = script, classes
        self.root, self._root_type = object(), types.ClassType(f"__torch__.{ROOT}")

    def spelled(self, type_: Type) -> str:
        return self._root_type.qualified_name if type_ is self._root_type else self.script.spelled(type_)

    def type_of(self, value: Any) -> Type:
        if value is not self.root:
            raise ArchiveError(f"TorchScript cannot express a `{type(value).__name__}` as a constant in this place")
        return self._root_type

    def fits(self, value: Any, type_: Type) -> bool:
        return self._classes.tester(type_)(self._classes.materialised(value))

    def state_of(self, value: Any) -> _State:
        return [("training", True, types.BOOL)]

    def needs_gradient(self, tensor: Array) -> bool:
        return False


class OfModel:
    """The objects of a built model, with those of their attributes that the written classes declare."""

    def __init__(self, script: Script, classes: Classes, parameters: Iterable[Array]) -> None:
        self._script, self._classes = script, classes
        self._types = {classes.of(type_): type_ for type_ in script.classes if type_ in script.attributes}
        self._trained = {id(tensor) for tensor in parameters if category(tensor.dtype) >= 2}

    def spelled(self, type_: Type) -> str:
        return self._script.spelled(type_)

    def type_of(self, value: Any) -> Type:
        if type(value) not in self._types:
            raise ArchiveError(f"TorchScript cannot express a `{type(value).__name__}` in this place")
        return self._types[type(value)]

    def fits(self, value: Any, type_: Type) -> bool:
        return self._classes.tester(type_)(self._classes.materialised(value) if _has_members(value) else value)

    def state_of(self, value: Any) -> _State:
        declared = self._script.attributes[self.type_of(value)]
        return [(name, vars(value)[attribute_key(name)], type_) for name, type_ in declared.items()]

    def needs_gradient(self, tensor: Array) -> bool:
        return id(tensor) in self._trained


def _has_members(value: Any) -> bool:
    """Whether it is a constant of the IR, whose members of enums are not yet the run's."""
    items = [*value, *value.values()] if isinstance(value, dict) else value
    return type(value) is Member or (isinstance(value, list | tuple | dict) and any(map(_has_members, items)))
