"""Making objects, and writing their attributes."""

from __future__ import annotations

from typing import Any

from ndscript.frontend.evaluator.internals import ABSENT, Library, Package, Partial, class_member
from ndscript.frontend.evaluator.machine import REGISTRIES, Machine
from ndscript.frontend.evaluator.methods import member_of, update
from ndscript.frontend.evaluator.operations import SCALARS, entries, known, special, type_name
from ndscript.frontend.evaluator.values import (
    Class,
    Function,
    Instance,
    Property,
    Record,
    Tensor,
    TorchName,
    Unknown,
)

INERT = SCALARS | {str, tuple, list, dict, set}


def missing(owner: Any, name: str) -> AttributeError:
    what = f"type object '{owner.name}'" if type(owner) is Class else f"'{type_name(owner)}' object"
    return AttributeError(f"{what} has no attribute '{name}'")


def is_modules_own(method: Any) -> bool:
    """The two hooks of `nn.Module` run for most lines of a constructor, so their plainest cases are cut short."""
    return type(method) is Function and method.module.source.built_in and getattr(method.owner, "name", "") == "Module"


def forget_attribute(machine: Machine, owner: Instance, name: str, unknown: Unknown) -> None:
    machine.has_vague_module |= "_modules" in owner.attributes
    for registry in REGISTRIES:
        if type(found := owner.attributes.get(registry)) is dict and name in found:
            found[name] = unknown
            return
    owner.attributes[name] = unknown


def store_attribute(machine: Machine, owner: Any, name: Any, value: Any = ABSENT) -> None:
    """As `object.__setattr__`, or without a value `object.__delattr__`."""
    if type(name) is Unknown or type(owner) is not Instance:
        return set_attribute(machine, owner, name, value)
    member = class_member(owner.cls, name)
    if value is ABSENT:
        if owner.attributes.pop(name, ABSENT) is ABSENT and not owner.is_open:
            raise missing(owner, name)
    elif type(member) is Property:
        if member.setter is None:
            raise AttributeError(f"property '{name}' of '{owner.cls.name}' object has no setter")
        machine.apply(member.setter, (owner, value))
    elif type(member) is Instance and class_member(member.cls, "__set__") is not ABSENT:
        special(machine, member, "__set__", owner, value)
    elif name == "__class__" and type(value) is Class:
        owner.cls = value
    elif name == "__dict__":
        owner.attributes = value if type(value) is dict else entries(machine, value)
    else:
        owner.attributes[name] = value
    return None


def set_attribute(machine: Machine, owner: Any, name: Any, value: Any) -> None:
    """`ABSENT` deletes the attribute."""
    kind = type(owner)
    if kind is Unknown or type(name) is Unknown:
        machine.depend_on(unknown := owner if kind is Unknown else name)
        machine.blur(owner, unknown)
    elif not isinstance(name, str):
        raise TypeError(f"attribute name must be string, not '{type_name(name)}'")
    elif kind is Instance:
        hook = class_member(owner.cls, "__delattr__" if value is ABSENT else "__setattr__")
        if hook is ABSENT:
            store_attribute(machine, owner, name, value)
        elif type(value) is Unknown and owner.cls.is_module:
            forget_attribute(machine, owner, name, value)
        elif type(value) in INERT and is_modules_own(hook) and not _is_registered(owner, name):
            store_attribute(machine, owner, name, value)
        elif (
            type(value) is Instance and value.cls.is_module and is_modules_own(hook) and _is_free(machine, owner, name)
        ):
            owner.attributes["_modules"][name] = value
        else:
            machine.apply(hook, (owner, name) if value is ABSENT else (owner, name, value))
    elif kind is Class and name == "__name__":
        owner.name = value if type(value) is str else owner.name
    elif kind in (Class, Function, Partial):
        table = owner.namespace if kind is Class else owner.attributes if kind is Function else vars(owner)
        table.pop(name, None) if value is ABSENT else table.update({name: value})
    elif kind is Tensor:
        machine.tensors.set_member(owner, name, value)
    elif kind is Package and (module := machine.file_of(owner)):
        machine.store_global(module, name, value)
    elif kind in (TorchName, Library) and machine.is_program:
        machine.patched.add((owner, name))
    elif kind in INERT or kind is Record:
        raise missing(owner, name)
    elif not isinstance(owner, BaseException | Property) and not name.startswith("__"):
        machine.depend_on(machine.unknown(f"setting `{name}` here is not supported"))


def _is_registered(owner: Instance, name: str) -> bool:
    return any(type(found := owner.attributes.get(key)) is dict and name in found for key in REGISTRIES)


def _is_free(machine: Machine, owner: Instance, name: str) -> bool:
    """Whether a module certainly has nothing of this name."""
    tables = [owner.attributes, *map(owner.attributes.get, REGISTRIES)]
    return all(type(table) is dict and name not in table and id(table) not in machine.vague for table in tables)


def new_object(machine: Machine, cls: Any, /, *positional: Any, **named: Any) -> Any:
    if type(known(cls)) is not Class:
        return machine.apply(cls, positional)
    machine.reserve(1, 512)
    instance = Instance(cls, {}, machine.here(), cls.is_open)
    if cls.native in (dict, list, set):
        instance.payload = cls.native()
    elif cls.native and issubclass(cls.native, BaseException):
        instance.attributes["args"] = positional
    elif cls.kind == "named tuple":
        return new_record(machine, cls, positional, named)
    elif cls.native:
        instance.payload = known(machine.apply(cls.native, positional))
    return instance


def new_record(machine: Machine, cls: Class, positional: Any, named: dict[str, Any]) -> Record:
    fields = class_member(cls, "_fields")
    given = dict(zip(fields, positional))
    if len(positional) > len(fields) or any(name in given or name not in fields for name in named):
        raise TypeError(f"{cls.name}() takes the fields {', '.join(fields)}, each once")
    given = class_member(cls, "_field_defaults") | given | named
    if lacking := [name for name in fields if name not in given]:
        raise TypeError(f"{cls.name}() missing required argument: '{lacking[0]}'")
    record = Record(given[name] for name in fields)
    record.cls = cls
    return record


def initialise(machine: Machine, owner: Any, /, *positional: Any, **named: Any) -> None:
    if type(owner) is not Instance:
        return
    if isinstance(owner.payload, dict | list | set):
        for item in positional:
            if type(item) is Unknown:
                machine.blur(owner, item)
                return
        if isinstance(owner.payload, dict):
            update(machine, owner.payload, *positional, **named)
        elif positional:
            machine.apply(
                member_of(owner.payload, "extend" if isinstance(owner.payload, list) else "update"), positional
            )
    elif owner.cls.native and owner.payload is None:
        owner.attributes["args"] = positional
    elif (positional or named) and owner.cls.is_open:
        machine.depend_on(machine.unknown(f"a base or a decorator of `{owner.cls.name}` is unknown"))
    elif (positional or named) and not owner.cls.native:
        raise TypeError(f"{owner.cls.name}.__init__() is given arguments that no base class takes")
