"""The Python classes behind a script's named types, and tests of a value's type at run time."""

from __future__ import annotations

import builtins
import collections
import enum
import weakref
from collections.abc import Callable
from functools import partial
from threading import RLock
from typing import Any, Protocol

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.constants import Member
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.instances import EXACT_CLASSES, ScriptClass, ScriptObject, method_key
from ndscript.runtime.core.running import Linked, from_either_side
from ndscript.runtime.core.values import Future, TensorKeyed
from ndscript.typesys import types
from ndscript.typesys.types import ClassType, EnumType, NamedTupleType, Type

Test = Callable[[Any], bool]
# Python's own containers and formatting call these, so a class has them as they are.
PROTOCOL = {
    "__eq__",
    "__ne__",
    "__lt__",
    "__le__",
    "__gt__",
    "__ge__",
    "__hash__",
    "__bool__",
    "__len__",
    "__str__",
    "__repr__",
}
# Enums and named tuples without code are the same class in every unit, so that their values can pass between units.
_plain_classes: weakref.WeakValueDictionary[Any, type] = weakref.WeakValueDictionary()
_CONTAINERS: dict[type[Type], Any] = {
    types.ListType: list,
    types.SetType: set,
    types.VariadicTupleType: tuple,
    types.SequenceType: (list, tuple),
}


class Emitter(Linked, Protocol):
    """What gives a class the code of its methods."""

    program: ir.Program
    lock: RLock

    def when_emitted(self, function: ir.Function, use: Callable[[Callable[..., Any]], None]) -> None: ...


class Classes:
    def __init__(self, linker: Emitter) -> None:
        self._linker = linker
        self._made: dict[Type, type] = {}
        self._values: dict[int, tuple[Any, Any]] = {}
        self.on_made: Callable[[type, ir.Class], None] | None = None  # Adds what the host sees.
        self.root_of: Callable[[ClassType], type] = lambda type_: ScriptObject  # For a class without a base.

    def provide(self, type_: Type, python: type) -> None:
        """For a class that the program has no code for."""
        self._made[type_] = python

    def of(self, type_: Type) -> type:
        assert isinstance(type_, types.NamedType)
        if isinstance(type_, ClassType) and type_.host_class:
            return type_.host_class
        if type_.qualified_name.startswith("builtins.") and type_ not in self._linker.program.classes:
            # What is outside `Exception`, such as Ctrl-C, is the host's business.
            return Exception if type_.name == "BaseException" else getattr(builtins, type_.name)
        if type_ not in self._made:
            with unforked(), self._linker.lock:
                self._made[type_] = self._made[type_] if type_ in self._made else self._built(type_)
        return self._made[type_]

    def _built(self, type_: Type) -> type:
        code = self._linker.program.classes[type_]
        python = self._object_class(type_, code) if isinstance(type_, ClassType) else value_class(code)
        for name, function in code.methods.items():
            self._linker.when_emitted(function, partial(self._attach, python, name, function))
        if self.on_made:
            self.on_made(python, code)
        return python

    def type_of(self, python_class: type) -> Type | None:
        """None for a class of another unit."""
        return next((type_ for type_, known in [*self._made.items()] if known is python_class), None)

    def method(self, type_: Type | None, name: str) -> ir.Function | None:
        """That of an object of this very class, if it has been checked."""
        classes = self._linker.program.classes
        lineage = type_.lineage if isinstance(type_, ClassType) else [type_]
        owners = (classes[base].methods for base in lineage if base in classes)
        return next((methods[name] for methods in owners if name in methods), None)

    def _object_class(self, type_: ClassType, code: ir.Class) -> type:
        base = self.of(type_.base) if type_.base else self.root_of(type_)
        bases = (base,) if issubclass(base, ScriptObject) else (base, ScriptObject)
        members = {"_origins": getattr(base, "_origins", frozenset()) | {code.origin}, "__doc__": code.doc}
        return ScriptClass(type_.name, bases, {**members, "__module__": type_.qualified_name.rpartition(".")[0]})

    def _attach(self, python_class: type, name: str, function: ir.Function, compiled: Callable[..., Any]) -> None:
        setattr(python_class, method_key(name), compiled)
        if name in PROTOCOL:
            compiled = from_either_side(compiled, self._linker)
        if name in PROTOCOL and len(function.parameters) == 2:
            wanted = function.parameters[1].type
            fits, usual = self.tester(wanted), self._made.get(wanted)

            def compare(one: Any, other: Any) -> Any:
                return compiled(one, other) if type(other) is usual or fits(other) else NotImplemented

            setattr(python_class, name, compare)
            if name == "__eq__" and not hasattr(python_class, method_key("__hash__")):
                python_class.__hash__ = None  # type: ignore[assignment]
        elif name in PROTOCOL:
            setattr(python_class, name, compiled)

    def materialised(self, value: Any) -> Any:
        """A constant of the IR as the run sees it. One list stays one list."""
        kind = type(value)
        if kind is Member:
            return self.of(value.type)[value.name]  # type: ignore[index]
        if kind not in (list, tuple, set, dict):
            return value
        if id(value) not in self._values:
            items = map(self.materialised, value)
            result = dict(zip(items, map(self.materialised, value.values()))) if kind is dict else kind(items)
            self._linker.constants.append(result)
            self._values.setdefault(id(value), (value, result))
        return self._values[id(value)][1]

    def tester(self, type_: Type) -> Test:
        if exact := EXACT_CLASSES.get(type_):
            return lambda value: type(value) is exact
        parts = [self.tester(part) for part in type_.parts]
        if isinstance(type_, types.UnionType):
            return lambda value: any(part(value) for part in parts)
        if container := _CONTAINERS.get(type(type_)):
            if type_.parts[0] is types.ANY:
                return lambda value: isinstance(value, container)
            return lambda value: isinstance(value, container) and all(map(parts[0], value))
        if isinstance(type_, types.TupleType):
            return lambda value: (
                isinstance(value, tuple)
                and len(value) == len(parts)
                and all(part(item) for part, item in zip(parts, value))
            )
        if isinstance(type_, types.TypedDictType):
            return lambda value: (
                isinstance(value, dict)
                and all(key in value for key in type_.required)
                and all(self.tester(field)(value[key]) for key, field in type_.fields.items() if key in value)
            )
        if isinstance(type_, types.DictType):
            return lambda value: (
                isinstance(value, dict | TensorKeyed)
                and all(parts[0](key) and parts[1](item) for key, item in [*value.items()])
            )
        if isinstance(type_, ClassType) and type_ in self._linker.program.classes:
            origin = self._linker.program.classes[type_].origin
            return lambda value: isinstance(value, ScriptObject) and origin in value._origins
        python = self._python_class(type_)
        return lambda value: isinstance(value, python)

    def _python_class(self, type_: Type) -> Any:
        if isinstance(type_, NamedTupleType) and type_ not in self._linker.program.classes:
            return tuple
        if isinstance(type_, types.InterfaceType):
            return ScriptObject
        if isinstance(type_, types.NamedType):
            return self.of(type_)
        known = {types.TensorType: np.ndarray, types.NumberType: (int, float, complex), types.FutureType: Future}
        return known.get(type(type_), object if type_ is not types.GENERATOR else np.random.Generator)


def value_class(code: ir.Class) -> type:
    type_ = code.type
    assert isinstance(type_, EnumType | NamedTupleType)
    members = tuple(type_.values.items() if isinstance(type_, EnumType) else type_.fields)
    key, module = (type_.qualified_name, members, code.origin), type_.qualified_name.rpartition(".")[0]
    shared = not (code.methods or code.statics)
    if shared and (known := _plain_classes.get(key)):
        return known
    factory: Any = collections.namedtuple
    if isinstance(type_, EnumType):
        factory, mixin = getattr(enum, code.enum_base), {"int": int, "float": float, "str": str}.get(code.enum_mixin)
        python_class: type = factory(type_.name, list(members), module=module, type=mixin)
    else:
        python_class = factory("Record", type_.fields, rename=True, module=module)
        python_class.__name__ = python_class.__qualname__ = type_.name
    return _plain_classes.setdefault(key, python_class) if shared else python_class
