"""Reading attributes, by Python's rules of lookup."""

from __future__ import annotations

import ast
from collections import OrderedDict
from typing import Any

from ndscript.frontend.constants import NamedDtype
from ndscript.frontend.evaluator.internals import ABSENT, Library, Native, Package, Partial, Super, View, class_member
from ndscript.frontend.evaluator.machine import REGISTRIES, Machine
from ndscript.frontend.evaluator.methods import member_of, method_of
from ndscript.frontend.evaluator.objects import INERT, initialise, is_modules_own, missing, new_object, store_attribute
from ndscript.frontend.evaluator.operations import entries, known, listed, special, type_name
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

FUNCTION_TYPE, METHOD_TYPE = Library("types.FunctionType"), Library("types.MethodType")
_KINDS: dict[type, Any] = {
    Function: FUNCTION_TYPE,
    BoundMethod: METHOD_TYPE,
    Native: Library("types.BuiltinFunctionType"),
    Package: Library("types.ModuleType"),
    NamedDtype: TorchName("torch.dtype"),
    Class: type,
}


def type_of(machine: Machine, value: Any) -> Any:
    kind = type(known(value))
    if kind is Instance or kind is Record:
        return value.cls
    if kind is Tensor:
        return TorchName(
            "numpy.ndarray" if value.is_numpy else "torch.nn.Parameter" if value.is_parameter else "torch.Tensor"
        )
    if id(value) in machine.ordered:
        return OrderedDict
    if kind in _KINDS:
        return _KINDS[kind]
    if kind is Partial or kind.__module__ in ("builtins", "collections"):
        return kind
    return tuple if isinstance(value, tuple) else machine.unknown("its type is not known")


def _bound(machine: Machine, member: Any, receiver: Any, cls: Class) -> Any:
    """What a member of `cls` is when it is reached through `receiver`, or through the class if that is `ABSENT`."""
    kind = type(member)
    if kind is Function or (kind is Native and member.is_method):
        return member if receiver is ABSENT else BoundMethod(member, receiver)
    if kind is StaticMethod:
        return member.function
    if kind is ClassMethod:
        return BoundMethod(member.function, cls)
    if kind is Property and receiver is not ABSENT:
        return machine.apply(member.getter, (receiver,))
    if kind is Instance and class_member(member.cls, "__get__") is not ABSENT:
        return special(machine, member, "__get__", None if receiver is ABSENT else receiver, cls)
    return member


def _inherited(cls: Class, name: str) -> Any:
    """From `object`, or from the base that is Python's own."""
    method = method_of(cls.native, name) if cls.native else ABSENT
    return OBJECT.get(name, ABSENT) if method is ABSENT else method


def _own(machine: Machine, owner: Any, name: str) -> Any:
    """Without `__getattr__`."""
    member = class_member(owner.cls, name)
    if type(member) is not Property and type(owner) is Instance and name in owner.attributes:
        return owner.attributes[name]
    if member is ABSENT:
        if name == "__class__":
            return owner.cls
        if name == "__dict__" and type(owner) is Instance:
            return owner.attributes
        if name in ("__module__", "__doc__"):
            return _of_class(machine, owner.cls, name)
        if type(owner) is Record and name in (fields := class_member(owner.cls, "_fields")):
            return owner[fields.index(name)]
        member = _inherited(owner.cls, name)
    return _bound(machine, member, owner, owner.cls)


def _of_instance(machine: Machine, owner: Any, name: str) -> Any:
    if type(owner) is Instance and (blurred := machine.vague.get(id(owner.attributes))):
        if type(class_member(owner.cls, name)) is not Function:
            return blurred[1]
    custom = class_member(owner.cls, "__getattribute__")
    try:
        value = _own(machine, owner, name) if custom is ABSENT else machine.apply(custom, (owner, name))
    except Exception as error:
        raised = machine.caught(error)
        if not raised.is_a(AttributeError) or class_member(owner.cls, "__getattr__") is ABSENT:
            raise raised from None
        value = ABSENT
    if value is not ABSENT:
        return value
    fallback = class_member(owner.cls, "__getattr__")
    if is_modules_own(fallback):
        for registry in REGISTRIES:
            if type(found := owner.attributes.get(registry)) is dict and name in found:
                return found[name]
    is_open = owner.cls.is_open or getattr(owner, "is_open", False)
    if is_open:
        return machine.unknown(f"code that is not followed may have set `{name}`")
    if fallback is not ABSENT:
        return machine.apply(fallback, (owner, name))
    if hasattr(owner.cls.native or object, name):
        return machine.unknown(f"`{name}` is not supported")
    raise missing(owner, name)


def _docstring(node: Any) -> str | None:
    return ast.get_docstring(node, clean=False) if isinstance(node, ast.FunctionDef | ast.ClassDef) else None


def _of_class(machine: Machine, cls: Class, name: str) -> Any:
    if (member := class_member(cls, name)) is not ABSENT:
        return _bound(machine, member, ABSENT, cls)
    match name:
        case "__name__" | "__qualname__":
            return cls.name
        case "__module__":
            return machine.name_of(cls.module)
        case "__doc__":
            return _docstring(cls.node)
        case "__mro__":
            return (*cls.mro, *(cls.native or object).__mro__)
        case "__bases__":
            return tuple(cls.bases) or (object,)
        case "__dict__":
            return dict(cls.namespace)
        case "__class__":
            return type
        case "__annotations__":
            return dict.fromkeys(cls.annotations, machine.unknown("annotations are not evaluated"))
    if (member := _inherited(cls, name)) is not ABSENT:
        return _bound(machine, member, ABSENT, cls)
    if cls.is_open or hasattr(type, name):
        return machine.unknown(f"`{cls.name}.{name}` is not known")
    raise missing(cls, name)


def may_be_hidden(cls: Class, home: Class | None) -> bool:
    """Whether a base that is unknown may come ahead of `home` in the order of `cls`, or anywhere if that is None."""
    for owner in cls.mro[: cls.mro.index(home) if home else None] if cls.is_open else ():
        for base in owner.bases:
            if type(base) is Class and home in base.mro:
                break
            if type(base) in (Unknown, TorchName) or (type(base) is Library and not home):
                return True
    return False


def from_unknown_base(machine: Machine, receiver: Any, name: str) -> Unknown:
    """A method that such a base may have. Its constructor is taken to call that of `nn.Module`."""
    cls = receiver if type(receiver) is Class else receiver.cls
    if name == "__init__" and cls.is_module and type(receiver) is Instance and "_modules" not in receiver.attributes:
        machine.apply(
            next(base.namespace[name] for base in cls.mro[::-1] if is_modules_own(base.namespace.get(name))),
            (receiver,),
        )
    machine.blur(receiver, unknown := machine.unknown(f"a base of `{cls.name}` is unknown"))
    return unknown


def _of_super(machine: Machine, owner: Super, name: str) -> Any:
    is_class = type(owner.receiver) is Class
    cls = owner.receiver if is_class else known(owner.receiver).cls
    if owner.start not in cls.mro:
        raise TypeError("super(type, obj): obj must be an instance or subtype of type")
    later = cls.mro[cls.mro.index(owner.start) + 1 :]
    home = next((base for base in later if name in base.namespace), None)
    member = home.namespace[name] if home else ABSENT
    if name != "__new__" and may_be_hidden(cls, home):
        return from_unknown_base(machine, owner.receiver, name)
    if member is ABSENT and (member := _inherited(cls, name)) is ABSENT:
        raise AttributeError(f"'super' object has no attribute '{name}'")
    return _bound(machine, member, ABSENT if is_class else owner.receiver, cls)


def _of_function(machine: Machine, function: Function, name: str) -> Any:
    if name in function.attributes:
        return function.attributes[name]
    own = getattr(function.node, "name", "<lambda>")
    match name:
        case "__name__":
            return own
        case "__qualname__":
            return f"{function.owner.name}.{own}" if function.owner else own
        case "__module__":
            return machine.name_of(function.module)
        case "__doc__":
            return _docstring(function.node)
        case "__dict__":
            return function.attributes
        case "__call__":
            return function
        case "__get__":
            return Native(name, lambda _, receiver, cls=None: BoundMethod(function, receiver))
    if hasattr(_of_function, name):
        return machine.unknown(f"a function's `{name}` is out of reach")
    raise AttributeError(f"'function' object has no attribute '{name}'")


def _from_tensors(machine: Machine, owner: Any, name: str) -> Any:
    return wrapped(name, machine.tensors.member(owner, name))


def wrapped(name: str, member: Any) -> Any:
    """A method from the back end for tensors, as a value of ours."""
    if callable(member) and not isinstance(member, type):
        return Native(name, lambda _, /, *positional, **named: member(*positional, **named), takes_unknown=True)
    return member


def _of_other(machine: Machine, owner: Any, name: str) -> Any:
    kind = type(owner)
    if kind is NamedDtype or (kind in (int, float, bool) and name in ("item", "astype", "tolist")):  # From numpy.
        return _from_tensors(machine, owner, name)
    if (member := member_of(owner, name)) is not ABSENT:
        return member
    if name == "__class__":
        return type_of(machine, owner)
    if name in ("__name__", "__qualname__") and kind in (type, Native):
        return owner.__name__ if kind is type else owner.name
    if kind is type:
        if issubclass(owner, dict) and name == "fromkeys":
            return _FROM_KEYS
        if (member := method_of(owner, name)) is not ABSENT or (member := OBJECT.get(name, ABSENT)) is not ABSENT:
            return member.function if type(member) is StaticMethod else member
    elif kind is Native and (member := machine.module_member(Library(owner.name), name)) is not ABSENT:
        return member
    elif kind is View and name in owner.members:
        return owner.members[name]
    elif kind is Partial and name in vars(owner):
        return vars(owner)[name]
    elif kind is BoundMethod:
        parts = {"__self__": owner.receiver, "__func__": owner.function}
        return parts[name] if name in parts else get_attribute(machine, owner.function, name)
    elif kind in (StaticMethod, ClassMethod) and name == "__func__":
        return owner.function
    elif kind is Property and name in ("fget", "fset"):
        return owner.getter if name == "fget" else owner.setter
    elif kind is Property and name in ("setter", "deleter"):
        return Native(name, lambda _, function: Property(owner.getter, function) if name == "setter" else owner)
    if (kind in INERT or kind in (Partial, type)) and not hasattr(owner, name):
        raise missing(owner, name)
    return machine.unknown(f"`{name}` of a `{type_name(owner)}` is out of reach")


_READERS: dict[type, Any] = {
    Instance: _of_instance,
    Record: _of_instance,
    Class: _of_class,
    Super: _of_super,
    Function: _of_function,
    Tensor: _from_tensors,
    Unknown: lambda machine, owner, name: owner,
    **dict.fromkeys([Package, Library, TorchName], lambda machine, owner, name: machine.module_member(owner, name)),
}


def get_attribute(machine: Machine, owner: Any, name: str) -> Any:
    return _READERS.get(type(owner), _of_other)(machine, owner, name)


def attribute_or(machine: Machine, owner: Any, name: str, default: Any) -> Any:
    try:
        return get_attribute(machine, owner, name)
    except Exception as error:
        if (raised := machine.caught(error)).is_a(AttributeError):
            return default
        raise raised from None


def _strictly_own(machine: Machine, owner: Any, name: str) -> Any:
    if (value := _own(machine, owner, name)) is ABSENT:
        raise missing(owner, name)
    return value


_FROM_KEYS = Native(
    "fromkeys", lambda machine, keys, value=None: entries(machine, [(k, value) for k in listed(machine, keys)])
)
OBJECT: dict[str, Any] = {
    "__init__": Native("__init__", initialise, takes_unknown=True, is_method=True),
    "__new__": StaticMethod(Native("__new__", new_object, takes_unknown=True)),
    "__init_subclass__": StaticMethod(Native("__init_subclass__", lambda _, **named: None, takes_unknown=True)),
    "__setattr__": Native("__setattr__", store_attribute, takes_unknown=True, is_method=True),
    "__delattr__": Native("__delattr__", store_attribute, is_method=True),
    "__getattribute__": Native("__getattribute__", _strictly_own, is_method=True),
    "__repr__": Native("__repr__", lambda _, owner: f"<{type_name(owner)} object>", is_method=True),
}
