"""A library: the operators and classes that a host gives to the scripts that are compiled with it."""

import enum
import keyword
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, overload

import numpy as np

from ndscript.runtime.dispatch.table import Additions, Provider
from ndscript.runtime.extension.annotations import ABSENT, Annotations
from ndscript.runtime.extension.classes import CustomClass
from ndscript.runtime.extension.kernels import HostFunction
from ndscript.runtime.extension.operators import AddedOperator
from ndscript.runtime.extension.schemas import derive_schema, read_schema
from ndscript.runtime.extension.workspace import Workspace
from ndscript.typesys.dtypes import DtypeSet
from ndscript.typesys.errors import Error
from ndscript.typesys.schema import Schema, SchemaError
from ndscript.typesys.types import NONE, ClassType

_F = TypeVar("_F", bound=Callable[..., Any])
_C = TypeVar("_C", bound=type)
_RESERVED = ("aten", "prim", "ndscript")
_OWN_TYPES = (int, float, complex, str, list, tuple, dict, set, type(None), np.ndarray, enum.Enum, BaseException)


def _require_name(name: Any, what: str) -> None:
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise SchemaError(f"{name!r:.60} cannot be the name of {what}: a script could not write it")


def _callers_names() -> dict[str, Any]:
    """The local names of the host's code, to which its annotations in quotes may refer."""
    frame: Any = sys._getframe(1)
    while frame.f_globals is globals():
        frame = frame.f_back
    return {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)


class Library(Provider):
    """Scripts see its operators as `torch.ops.NAMESPACE.NAME`, and its classes as `torch.classes.NAMESPACE.NAME`."""

    def __init__(self, namespace: str) -> None:
        _require_name(namespace, "a library")
        if namespace in _RESERVED:
            raise SchemaError(f"the namespace `{namespace}` belongs to the built-in operators")
        self.namespace = namespace
        self._operators: dict[str, AddedOperator] = {}
        self._classes: dict[str, CustomClass] = {}
        self._types: dict[type, ClassType] = {}
        self._aliases: dict[str, str] = {}
        self._history: list[tuple[str, tuple[Any, ...]]] = []  # A pickle holds this, and declares it all again.

    @overload
    def operator(self, schema: _F, /) -> _F: ...
    @overload
    def operator(
        self,
        schema: str | None = None,
        *,
        name: str | None = None,
        dtypes: Any = None,
        shape: Callable[..., Any] | None = None,
        state: Callable[[], Any] | None = None,
        mutates: Iterable[str] = (),
        derivative: str | Mapping[str, str] | None = None,
    ) -> Callable[[_F], _F]: ...
    def operator(
        self,
        schema: Any = None,
        *,
        name: str | None = None,
        dtypes: Any = None,
        shape: Callable[..., Any] | None = None,
        state: Callable[[], Any] | None = None,
        mutates: Iterable[str] = (),
        derivative: str | Mapping[str, str] | None = None,
    ) -> Any:
        """Declares the decorated function as an operator, and gives it back unchanged.

        Without a `schema`, one is derived from its annotations; `name` then replaces its name, and `mutates` names the
        parameters that it writes to. `dtypes` are those that its first tensor may have, `shape` gives the shapes of its
        results, and `state` makes what its parameter `state` gets. `derivative` gives the gradient of its first
        tensor, or of each by name, as an expression over `grad`, `result`, its parameters and operators.
        """
        written = [mutates] if isinstance(mutates, str) else list(mutates)

        def declare(function: _F) -> _F:
            text = None if schema is function else schema
            self._add_operator(function, text, name, dtypes, shape, state, written, _callers_names(), derivative)
            return function

        if not (schema is None or isinstance(schema, str) or callable(schema)):
            raise SchemaError(f"a schema is text, not `{type(schema).__name__}`")
        return declare(schema) if callable(schema) else declare

    def _add_operator(
        self,
        function: Callable[..., Any],
        text: str | None,
        name: str | None,
        dtypes: Any,
        shape: Callable[..., Any] | None,
        state: Callable[[], Any] | None,
        written: list[str],
        scope: Mapping[str, Any],
        derivative: str | Mapping[str, str] | None = None,
    ) -> None:
        title = (text or "").partition("(")[0].strip() or name or getattr(function, "__name__", "")
        try:
            if not callable(function) or isinstance(function, type):
                raise SchemaError(f"a kernel is a function, not {function!r:.60}")
            annotations = Annotations(function, scope, self._types)
            if text and "(" in text:
                if name or written:
                    raise SchemaError("`name` and `mutates` are for a derived schema; a written one says both itself")
                schema = read_schema(text, self.namespace, self._types.values())
                signature = HostFunction(function, annotations, state, schema)
                self._require_own(schema.name, schema.overload)
            else:
                signature = HostFunction(function, annotations, state)
                schema = self._derived(title, signature, written)
            result = AddedOperator(schema, function, signature, None if dtypes is None else DtypeSet() | dtypes, shape)
            if derivative is not None:
                result.set_derivative(derivative, self._operators)
        except Error as error:
            raise SchemaError(f"cannot declare the operator `{self._qualified(title)}`: {error}") from None
        if result.title in self._operators:
            advice = f"an overload needs a name of its own, as in `{result.name.partition('::')[2]}.other`"
            raise SchemaError(f"the operator `{result.title}` is declared twice: {advice}")
        self._operators[result.title] = result
        self._history.append(("_add_operator", (function, text, name, dtypes, shape, state, written, {}, derivative)))

    def _qualified(self, name: str) -> str:
        return name if "::" in str(name) else f"{self.namespace}::{name}"

    def _require_own(self, name: str, overload: str) -> None:
        namespace, _, plain = name.partition("::")
        if namespace != self.namespace:
            raise SchemaError(f"its namespace is not that of the library, `{self.namespace}`")
        _require_name(plain, "an operator")
        if overload and not overload.isidentifier():
            raise SchemaError(f"{overload!r} cannot be the name of an overload")

    def _derived(self, title: str, signature: HostFunction, written: list[str]) -> Schema:
        title, annotations = self._qualified(title), signature.annotations
        self._require_own(*title.partition(".")[::2])
        result = signature.signature.return_annotation
        returned = NONE if result is ABSENT else annotations.type_of(annotations.evaluated(result))
        schema = derive_schema(title, signature.parameters, returned, annotations, written)
        if result is ABSENT:
            raise SchemaError("the result has no annotation: annotate it, or give a schema")
        return schema

    @overload
    def custom_class(self, name: _C, /) -> _C: ...
    @overload
    def custom_class(self, name: str | None = None) -> Callable[[_C], _C]: ...
    def custom_class(self, class_: Any = None, /, name: Any = None) -> Any:  # type: ignore[misc]
        """Makes the decorated class a type of scripts, under its own name or `name`, and gives it back unchanged.

        Scripts can use its public methods and properties that are fully annotated, and nothing else.
        """
        if class_ is None or isinstance(class_, str):
            return lambda given: self.custom_class(given, name=class_ or name)  # type: ignore[call-overload]
        self._add_class(class_, name, _callers_names())
        return class_

    def _add_class(self, class_: type, name: str | None, scope: Mapping[str, Any]) -> None:
        if not isinstance(class_, type):
            raise SchemaError(f"a custom class is a class, not {class_!r:.60}")
        name = class_.__name__ if name is None else name
        _require_name(name, "a class")
        if name in self._classes or class_ in self._types:
            raise SchemaError(f"the class `{self.namespace}::{name}` is declared twice")
        if class_ is object or issubclass(class_, _OWN_TYPES):
            raise SchemaError(f"`{name}` cannot be a custom class: scripts would take its objects for their own values")
        declared = CustomClass(class_, self.namespace, name, self._types)
        declared.declare_members(scope, {**self._types, class_: declared.type}, last_chance=False)
        self._classes[name], self._types[class_] = declared, declared.type
        self._history.append(("_add_class", (class_, name, {})))

    def alias(self, alias: str, operator: str) -> None:
        """Gives an operator, of this library or built in, a second name on the workspaces that have this library."""
        own = any(self._qualified(operator) in (found.name, found.title) for found in self._operators.values())
        target = self._qualified(operator) if own else operator
        Workspace([self]).alias(alias, target)  # Which refuses a name that is taken, or an operator that is unknown.
        self._aliases[alias] = target
        self._history.append(("alias", (alias, operator)))

    @property
    def schemas(self) -> list[str]:
        """Those of its operators, in the order of their declaration."""
        return [found.text for found in self._operators.values()]

    def _add_to(self, additions: Additions) -> None:
        for added in self._operators.values():
            earlier = additions.operators.get(added.name, ())
            if any(other.overload == added.overload for other in earlier):
                raise SchemaError(f"two libraries declare the operator `{added.title}`")
            additions.operators[added.name] = (*earlier, added)
        for declared in self._classes.values():
            if declared.type.qualified_name in additions.classes:
                raise SchemaError(f"two libraries declare the class `{declared.type.qualified_name}`")
            declared.declare_members({}, self._types, last_chance=True)
            additions.classes[declared.type.qualified_name] = declared.type
            additions.members.update(
                {f"{declared.type.qualified_name} {key}": op for key, op in declared.operators.items()}
            )
        additions.aliases.extend(self._aliases.items())

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.namespace,), self._history

    def __setstate__(self, history: list[tuple[str, tuple[Any, ...]]]) -> None:
        for method, arguments in history:
            getattr(self, method)(*arguments)

    def __repr__(self) -> str:
        return f"<ndscript library {self.namespace}: {', '.join([*self._operators, *self._classes]) or 'empty'}>"
