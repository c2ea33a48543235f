"""Making classes: their order of lookup, enums and named tuples, and what is an instance of what."""

from __future__ import annotations

import ast
import numbers
from collections import OrderedDict, abc
from collections.abc import Callable, Sequence
from typing import Any

from ndscript.frontend.constants import Device, NamedDtype
from ndscript.frontend.evaluator.attributes import get_attribute, type_of
from ndscript.frontend.evaluator.internals import ABSENT, Library, Native, Partial, Super, class_member
from ndscript.frontend.evaluator.machine import Frame, Machine, Undecided
from ndscript.frontend.evaluator.objects import new_record
from ndscript.frontend.evaluator.operations import known, listed, plain, special
from ndscript.frontend.evaluator.operators import same
from ndscript.frontend.evaluator.values import (
    BoundMethod,
    Class,
    ClassMethod,
    Function,
    Instance,
    Property,
    Record,
    StaticMethod,
    Tensor,
    TorchName,
    Unknown,
)

AUTO = Library("enum.auto()")
NAMED_TUPLE = Library("typing.NamedTuple")
_EMPTY_BASES = {"abc.ABC", "typing.Generic", "typing.Protocol", "typing.Any", "typing.Callable", "typing.Iterable"}
_NATIVE_BASES = (dict, list, set, tuple, str, int, float)
_ABSTRACT: dict[str, Any] = {
    **{f"typing.{name}": getattr(abc, name) for name in abc.__all__ if name != "ByteString"},
    **{f"numbers.{name}": getattr(numbers, name) for name in numbers.__all__},
    **{"typing.List": list, "typing.Tuple": tuple, "typing.Dict": dict},
}
# The abstract classes that ask only for a method.
_STRUCTURAL = {abc.Iterable: "__iter__", abc.Sized: "__len__", abc.Container: "__contains__", abc.Iterator: "__next__"}


def _linearised(machine: Machine, cls: Class, bases: list[Class]) -> list[Class]:
    """By C3, as in Python."""
    order, lines = [cls], [*(list(base.mro) for base in bases), list(bases)]
    while lines := [line for line in lines if line]:
        machine.step(len(lines) * (1 + sum(map(len, lines)) // 16))
        head = next((line[0] for line in lines if not any(line[0] in other[1:] for other in lines)), None)
        if head is None:
            raise TypeError(f"Cannot create a consistent method resolution order (MRO) for {cls.name}")
        order.append(head)
        lines = [line[1:] if line[0] is head else line for line in lines]
    return order


def begin_class(machine: Machine, frame: Frame, name: str, node: ast.ClassDef | None, bases: Sequence[Any]) -> Class:
    machine.reserve(1, 1024)
    cls = Class(name, node, frame.module, frame.position, frame.closure, {}, bases=list(bases))
    cls.mro = _linearised(machine, cls, [base for base in bases if type(base) is Class])
    for base in bases:
        if type(base) is Class:
            cls.is_open |= base.is_open
            cls.native = cls.native or base.native
            cls.kind = cls.kind if base.kind == "plain" else base.kind
        elif base == NAMED_TUPLE:
            cls.kind, cls.native = "named tuple", tuple
        elif base is OrderedDict:
            cls.native = dict
        elif type(base) is type and (base in _NATIVE_BASES or issubclass(base, BaseException)):
            cls.native = cls.native or base
        elif base is not object and not (type(base) is Library and base.path in _EMPTY_BASES):
            cls.is_open = True
    if name == "Enum" and frame.module.source.built_in:
        cls.kind = "enum"
    return cls


def finish_class(machine: Machine, cls: Class, named: dict[str, Any]) -> Class:
    namespace = cls.namespace
    for name in ("__init_subclass__", "__class_getitem__"):
        if type(namespace.get(name)) is Function:
            namespace[name] = ClassMethod(namespace[name])
    if NAMED_TUPLE in cls.bases:
        fields = tuple(cls.annotations)
        add_fields(cls, fields, {name: namespace[name] for name in fields if name in namespace})
    choose_identity(machine, cls)
    if cls.kind == "enum":
        _add_members(machine, cls)
    for name, member in list(namespace.items()):
        if type(member) is Instance and class_member(member.cls, "__set_name__") is not ABSENT:
            special(machine, member, "__set_name__", cls, name)
    if any("__init_subclass__" in base.namespace for base in cls.mro[1:]):
        machine.apply(get_attribute(machine, Super(cls, cls), "__init_subclass__"), (), named)
    return cls


def choose_identity(machine: Machine, cls: Class) -> None:
    """Has Python's dicts and sets tell the objects of `cls` apart as the script's own methods would."""
    if cls.native in (str, int, float, tuple):
        cls.identify = plain
    elif cls.kind == "plain" and not cls.is_module and class_member(cls, "__eq__") is not ABSENT:
        if class_member(cls, "__hash__") not in (ABSENT, None):
            cls.identify = lambda instance: _Key(machine, instance)


class _Key:
    def __init__(self, machine: Machine, instance: Instance) -> None:
        self._machine, self._instance = machine, instance

    def __hash__(self) -> int:
        return hash(known(special(self._machine, self._instance, "__hash__")))

    def __eq__(self, other: object) -> bool:
        return same(self._machine, self._instance, other)


def _add_members(machine: Machine, cls: Class) -> None:
    found: dict[str, Instance] = {}
    last = 0
    for name, value in list(cls.namespace.items()):
        if name[0] == "_" == name[-1] or type(value) in (Function, Property, StaticMethod, ClassMethod):
            continue
        if type(value) is Library and value == AUTO:
            value = name.lower() if any(base.name == "StrEnum" for base in cls.mro) else last + 1
        last = value if type(value) is int else last
        machine.step(len(found) >> 3)
        twins = (item for item in found.values() if type(value) in (int, str) and item.attributes["_value_"] == value)
        member = next(twins, None)
        if member is None:
            member = Instance(cls, {"_name_": name, "_value_": value}, payload=value if cls.native else None)
            if (initialise := class_member(cls, "__init__")) is not ABSENT:
                machine.apply(initialise, (member, *(value if type(value) is tuple else (value,))))
        cls.namespace[name] = found[name] = member
    cls.namespace["__members__"] = cls.namespace["_member_map_"] = found


def add_fields(cls: Class, fields: tuple[str, ...], defaults: dict[str, Any]) -> None:
    """Makes `cls` a named tuple."""

    def method(name: str, function: Callable[..., Any]) -> Native:
        return Native(name, function, takes_unknown=True, is_method=True)

    def replace(machine: Machine, record: Record, /, **named: Any) -> Record:
        return new_record(machine, record.cls, (), dict(zip(fields, record)) | named)

    for name in fields:
        cls.namespace.pop(name, None)
    cls.namespace |= {
        "_fields": fields,
        "__match_args__": fields,
        "_field_defaults": defaults,
        "_replace": method("_replace", replace),
        "_asdict": method("_asdict", lambda _, record: dict(zip(fields, record))),
        "_make": ClassMethod(
            method("_make", lambda machine, cls, items: new_record(machine, cls, listed(machine, items), {}))
        ),
    }


def is_callable(value: Any) -> bool:
    if type(value) is Instance:
        return value.cls.is_module or class_member(value.cls, "__call__") is not ABSENT
    return type(known(value)) in (Function, BoundMethod, Native, Class, type, Partial, TorchName, StaticMethod)


def _any_of(machine: Machine, test: Callable[[Machine, Any, Any], bool], value: Any, kinds: Any) -> bool:
    doubt = None
    for kind in kinds:
        machine.step()
        try:
            if test(machine, value, kind):
                return True
        except Undecided as undecided:
            doubt = undecided
    if doubt:
        raise doubt
    return False


_DESCRIPTORS = {"property": Property, "staticmethod": StaticMethod, "classmethod": ClassMethod}


def is_instance(machine: Machine, value: Any, kind: Any) -> bool:
    if type(kind) is tuple:
        return _any_of(machine, is_instance, value, kind)
    own = type(known(value))
    if own is Instance or own is Record:
        return is_subclass(machine, value.cls, kind)
    if type(kind) is Class:
        return False
    if type(kind) is Library and kind.path == "enum.EnumMeta":
        return own is Class and value.kind == "enum"
    if type(kind) is TorchName:
        return bool(known(machine.tensors.is_instance(value, kind)))
    if type(kind) is Native and kind.name in _DESCRIPTORS:
        return own is _DESCRIPTORS[kind.name]
    expected = _ABSTRACT.get(kind.path) if type(kind) is Library else kind
    if expected is abc.Callable:
        return is_callable(value)
    if own is Tensor:
        if value.is_numpy and value.shape == () and type(kind) is Library and kind.path.startswith("numbers."):
            return kind.path != "numbers.Integral" or "int" in (value.dtype or "")
        return known(expected) in (object, abc.Iterable, abc.Sized, abc.Container, abc.Hashable)
    if own is TorchName:  # By torch's convention a class has a capital.
        is_class = value.path.rpartition(".")[2][0].isupper()
        return known(kind) is object or (kind is type if is_class else kind == Library("types.FunctionType"))
    if own in (NamedDtype, Device):
        return known(expected) in (object, abc.Hashable)
    if isinstance(expected, type) and own is not Class:
        return id(value) in machine.ordered if expected is OrderedDict else isinstance(value, expected)
    return is_subclass(machine, type_of(machine, value), kind)


def is_subclass(machine: Machine, cls: Any, kind: Any) -> bool:
    if type(kind) is tuple:
        return _any_of(machine, is_subclass, cls, kind)
    if known(kind) is object or known(cls) == kind:
        return True
    kind = type(None) if kind is None else kind
    if type(kind) not in (type, Class, Library, TorchName, Native):
        if type(kind) is Instance and machine.has_missed_module and not machine.is_strict:
            raise Undecided(machine.unknown("it may stand in for a class of a package that is not installed"))
        raise TypeError("isinstance() and issubclass() take a type, a tuple of types, or a union")
    expected = _ABSTRACT.get(kind.path, kind) if type(kind) is Library else kind
    if type(cls) is Class:
        if kind in cls.mro or any(kind in base.bases for base in cls.mro):
            return True
        if expected is abc.Callable:
            return cls.is_module or class_member(cls, "__call__") is not ABSENT
        if expected in _STRUCTURAL and class_member(cls, _STRUCTURAL[expected]) is not ABSENT:
            return True
        if cls.is_open and any(type(base) is Unknown for owner in cls.mro for base in owner.bases):
            raise Undecided(machine.unknown(f"a base of `{cls.name}` is unknown"))
        cls = cls.native or object
    elif type(cls) is TorchName and type(kind) in (Class, TorchName):
        if cls.path.startswith("torch.nn.") and cls.path != "torch.nn.Parameter":
            raise Undecided(machine.unknown(f"`{cls.path}` is not supported"))
        return cls.path == "torch.nn.Parameter" and kind == TorchName("torch.Tensor")
    elif type(cls) not in (type, Library, TorchName):
        raise TypeError("issubclass() arg 1 must be a class")
    return isinstance(cls, type) and isinstance(expected, type) and issubclass(cls, expected)
