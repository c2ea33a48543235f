"""Enums, exceptions, futures and optionals."""

from collections.abc import Iterable
from enum import Enum
from typing import Any, Never

from ndscript.runtime.core.mirrors import plain_class
from ndscript.runtime.core.values import ClassName, Future
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.primitives import primitive
from ndscript.runtime.operators.python.sizes import OBJECT

primitive("prim::EnumName(Any member) -> str", "member._name_", constant_bytes=0)
primitive("prim::EnumValue(Any member) -> Any", "member._value_", constant_bytes=0)
primitive("ndscript::exception_arguments(Any error) -> Any", "error.args", constant_bytes=0)
primitive("_get_tracing_state() -> bool", "False")
primitive("is_scripting() -> bool", "True")
primitive("wait(Future(t) self) -> t", "self.value", constant_bytes=0)
operator("ndscript::future(t value) -> Future(t)", constant_bytes=OBJECT)(Future)


@operator("ndscript::member.by_value(Any members, Any value) -> Any", compares=1)
def member_by_value(members: Iterable[Enum], value: object) -> Enum:
    for member in members:
        if member.value == value:
            return member
    raise ValueError(f"{value!r:.60} is not the value of any member")


@operator("ndscript::set_exception_arguments(Any(a!) error, Any arguments) -> ()", constant_bytes=0)
def set_exception_arguments(error: BaseException, arguments: tuple[Any, ...]) -> None:
    error.args = arguments


@operator(
    "_unwrap_optional(t(a)? optional) -> t(a)",
    "prim::unchecked_unwrap_optional(t(a)? optional) -> t(a)",
    constant_bytes=0,
    inspects=(),
)
def unwrap(value: Any) -> Any:
    if value is None:
        raise RuntimeError("the optional value is None")
    return value


@operator("ndscript::class_name(Any value) -> str")
def class_name(value: object) -> str:
    return {"ndarray": "Tensor", "Device": "device"}.get(name := plain_class(value).__name__, name)


# An address would tell a script about the host's memory, so it is scrambled as the hashes of strings are.
operator("ndscript::id(Any value) -> int", sees_layout=True)(lambda value: hash(str(id(value))))
operator("ndscript::class_of(Any value) -> Any")(lambda value: ClassName(class_name(value), plain_class(value)))


@operator("ndscript::python_call(str refusal) -> Tensor")
def python_call(refusal: str) -> Never:
    raise NotImplementedError(refusal)
