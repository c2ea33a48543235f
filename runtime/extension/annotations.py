"""What the annotations of a host's Python function mean: types of scripts, or a request for state or the context."""

import collections.abc
import inspect
import numbers
import sys
import typing
from collections.abc import Callable, Mapping
from functools import partial
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from ndscript.runtime.core.mirrors import plain_class
from ndscript.runtime.core.values import Device
from ndscript.runtime.extension.views import TensorView
from ndscript.typesys import types
from ndscript.typesys.dtypes import dtype_of
from ndscript.typesys.schema import SchemaError, named_results
from ndscript.typesys.sizes import parse_tensor_annotation
from ndscript.typesys.types import ClassType, Type

_T = TypeVar("_T")
_STATE_MARK = "ndscript.State"
State: TypeAlias = Annotated[_T, _STATE_MARK]
"""`State[Memory]` on a kernel's parameter asks for one `Memory()` for each instance of the operator."""

ABSENT: Any = inspect.Parameter.empty
Conversion = Callable[[Any], Any]

_PLAIN: dict[Any, Type] = {
    np.ndarray: types.TENSOR,
    TensorView: types.TENSOR,
    int: types.INT,
    np.dtype: types.INT,
    float: types.FLOAT,
    bool: types.BOOL,
    complex: types.COMPLEX,
    numbers.Number: types.NUMBER,
    str: types.STR,
    NoneType: types.NONE,
    Device: types.DEVICE,
    np.random.Generator: types.GENERATOR,
    Any: types.ANY,
}
_CONTAINERS: dict[Any, Callable[..., Type]] = {
    list: types.ListType,
    set: types.SetType,
    dict: types.DictType,
    collections.abc.Mapping: types.DictType,
    collections.abc.Sequence: types.ListType,
}
_UNIONS = (typing.Union, UnionType)


class UndefinedNameError(SchemaError):
    """An annotation in quotes names something that does not exist, or not yet."""


class Annotations:
    """Reads the annotations of one function. `scope` has the local names of the place where it was declared."""

    def __init__(self, function: Any, scope: Mapping[str, Any], classes: Mapping[type, ClassType]) -> None:
        inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
        module = sys.modules.get(getattr(inner, "__module__", None) or "")
        self._globals = getattr(inner, "__globals__", None) or getattr(module, "__dict__", {})
        self._locals = {
            **{class_.__name__: class_ for class_ in classes if class_.__name__ not in self._globals},
            **scope,
        }
        self._classes = classes

    def evaluated(self, annotation: Any) -> Any:
        """`annotation`, without the quotes that it or its parts may have."""
        if annotation is ABSENT:
            return ABSENT
        holder = SimpleNamespace(__annotations__={"it": annotation})
        try:
            return typing.get_type_hints(holder, self._globals, self._locals, include_extras=True)["it"]
        except NameError as error:
            raise UndefinedNameError(f"cannot read the annotation {annotation!r}: {error}") from None
        except Exception as error:
            raise SchemaError(f"cannot read the annotation {annotation!r}: {error}") from None

    def type_of(self, annotation: Any) -> Type:
        """The type of an evaluated annotation, with the shapes that it gives."""
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if hasattr(origin, "__value__"):  # An alias made by a `type` statement.
            return self.type_of(self.evaluated(origin.__value__[arguments] if arguments else origin.__value__))
        if origin is Annotated:
            inner = self.type_of(arguments[0])
            notes = [note for note in arguments[1:] if isinstance(note, str)]
            return parse_tensor_annotation(notes[-1]) if inner is types.TENSOR and notes else inner
        if isinstance(origin, type) and (found := self._classes.get(origin) or _PLAIN.get(origin)):
            return found
        if origin in _UNIONS or origin is Literal:
            members = arguments if origin is not Literal else map(type, arguments)
            return types.UnionType(map(self.type_of, members))
        if origin is tuple and arguments[1:] == (...,):
            return types.VariadicTupleType(self.type_of(arguments[0]))
        if origin is tuple and annotation not in (tuple, typing.Tuple):  # noqa: UP006
            return types.TupleType(map(self.type_of, arguments))
        if isinstance(origin, type) and origin in _CONTAINERS and arguments:
            return _CONTAINERS[origin](*map(self.type_of, arguments))
        if isinstance(origin, type) and issubclass(origin, tuple) and getattr(origin, "__annotations__", None):
            fields = origin.__annotations__.items()
            return named_results(tuple((name, self.type_of(self.evaluated(field))) for name, field in fields))
        name = getattr(annotation, "__name__", annotation)
        if origin in (tuple, *_CONTAINERS):
            raise SchemaError(f"`{name}` needs the types of what it holds")
        advice = ": declare it with `custom_class` first" if isinstance(origin, type) else ""
        raise SchemaError(f"scripts have no type for `{name}`{advice}")


def state_factory(annotation: Any) -> Callable[[], Any] | None:
    """What makes the state that `annotation` asks for, if it asks for any."""
    if get_origin(annotation) is not Annotated or _STATE_MARK not in get_args(annotation)[1:]:
        return None
    kind = get_args(annotation)[0]
    return SimpleNamespace if isinstance(kind, TypeVar) else get_origin(kind) or kind


def conversion_for(annotation: Any) -> Conversion | None:
    """From a script's value to what a kernel has asked for, where the two differ: a `TensorView` or a numpy dtype."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is TensorView:
        return lambda value: TensorView(value) if isinstance(value, np.ndarray) else value
    if origin is np.dtype:
        return lambda value: dtype_of(value) if type(value) is int else value
    if origin is np.ndarray:
        return None
    parts = [conversion_for(argument) for argument in arguments]
    convert = next((part for part in parts if part), None)
    if convert is None or origin is Annotated or origin in _UNIONS:
        return convert

    def converted(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        if origin is tuple and ... not in arguments and isinstance(value, tuple):
            return tuple(part(item) if part else item for part, item in zip(parts, value))
        return kind(map(convert, value)) if (kind := plain_class(value)) in (list, tuple) else value

    return converted
