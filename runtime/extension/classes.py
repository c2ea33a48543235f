"""A host's class as a type of scripts.

Each member that scripts may use becomes an operator, and the checker knows the class by those alone: what has no
operator cannot be named. The objects themselves pass in and out as they are.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple, Self

from ndscript.runtime.extension.annotations import ABSENT, Annotations, UndefinedNameError
from ndscript.runtime.extension.kernels import HostFunction
from ndscript.runtime.extension.operators import AddedOperator
from ndscript.runtime.extension.schemas import derive_schema
from ndscript.typesys import types
from ndscript.typesys.errors import Error
from ndscript.typesys.schema import SchemaError
from ndscript.typesys.types import ClassType

_Python = inspect.Parameter


class _Member(NamedTuple):
    key: str  # As the checker asks for it: `add`, `get total`, `set total`, `static parse` or `__init__`.
    declaration: Callable[..., Any]  # Whose annotations count.
    bound: int  # How many of its first parameters Python fills in.
    kernel: Callable[..., Any]


def _calling(name: str) -> Callable[..., Any]:
    """The object is asked for its method, since it may be of a subclass."""
    return lambda owner, /, *arguments, **keywords: getattr(owner, name)(*arguments, **keywords)


def _members(class_: type) -> Iterator[_Member]:
    initialiser = inspect.getattr_static(class_, "__init__")
    if initialiser is object.__init__ and inspect.getattr_static(class_, "__new__") is vars(object)["__new__"]:
        yield _Member("__init__", lambda self: None, 1, class_)
    elif isinstance(initialiser, FunctionType):
        yield _Member("__init__", initialiser, 1, class_)
    for name in dir(class_):
        if not name.startswith("_"):
            yield from _members_named(class_, name, inspect.getattr_static(class_, name, None))


def _members_named(class_: type, name: str, found: Any) -> Iterator[_Member]:
    if isinstance(found, property | cached_property):
        if getter := found.fget if isinstance(found, property) else found.func:
            yield _Member(f"get {name}", getter, 1, lambda owner: getattr(owner, name))
        if isinstance(found, property) and found.fset:
            yield _Member(f"set {name}", found.fset, 1, lambda owner, value: setattr(owner, name, value))
    elif isinstance(found, staticmethod | classmethod):
        yield _Member(name, found.__func__, isinstance(found, classmethod), _calling(name))
        yield _Member(f"static {name}", found.__func__, isinstance(found, classmethod), getattr(class_, name))
    elif callable(found) and isinstance(inspect.unwrap(found), FunctionType):
        yield _Member(name, found, 1, _calling(name))


class CustomClass:
    def __init__(self, class_: type, namespace: str, name: str, classes: Mapping[type, ClassType]) -> None:
        base = next((classes[parent] for parent in class_.__mro__[1:] if parent in classes), None)
        self.type = ClassType(f"torch.classes.{namespace}.{name}", base, host_class=class_)
        self.operators: dict[str, AddedOperator] = {}
        self._made, self._title = class_, f"{namespace}::{name}"
        self._waiting = list(_members(class_))

    def declare_members(self, scope: Mapping[str, Any], classes: Mapping[type, ClassType], last_chance: bool) -> None:
        """A member that names a class which is not defined yet waits, until the library is used."""
        scope = {**scope, self._made.__name__: self._made}
        waiting = []
        for member in self._waiting:
            try:
                self._declare(member, Annotations(member.declaration, scope, classes))
            except Error as error:
                if last_chance or not isinstance(error, UndefinedNameError):
                    raise SchemaError(f"cannot declare `{self._title}.{member.key.split()[-1]}`: {error}") from None
                waiting.append(member)
        self._waiting = waiting

    def _declare(self, member: _Member, annotations: Annotations) -> None:
        kind, _, name = member.key.rpartition(" ")
        written = inspect.signature(member.declaration)
        parameters = list(written.parameters.values())[member.bound :]
        result = self._made if name == "__init__" else None if kind == "set" else written.return_annotation
        if result is ABSENT or any(parameter.annotation is ABSENT for parameter in parameters):
            return
        if kind != "static" and name != "__init__":
            parameters.insert(0, _Python("self", _Python.POSITIONAL_ONLY, annotation=self._made))
        result = annotations.evaluated(result)
        result = self._made if result is Self else result
        signature = HostFunction(
            member.declaration, annotations, signature=inspect.Signature(parameters, return_annotation=result)
        )
        if signature.make_state:
            raise SchemaError("a method keeps its state in its object, so it cannot ask for `State`")
        title = self._title if name == "__init__" else f"{self._title}.{name}"
        schema = derive_schema(title, signature.parameters, annotations.type_of(result), annotations)
        self.operators[member.key] = AddedOperator(schema, member.kernel, signature)
        self.operators[member.key].of_a_class = True
        if not kind and name != "__init__":
            self.type.methods[name] = types.FunctionType([found.type for found in schema.parameters[1:]], schema.result)
