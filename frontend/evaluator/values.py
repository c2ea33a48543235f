"""The evaluator's values.

Numbers, strings, None, tuples, lists, dicts, sets, ranges, slices and `functools.partial` are Python's own. A dtype is
a `NamedDtype` and a device a `Device`. All else is one of the classes here.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import Span

ELEMENTS_UNKNOWN = "a check does not work out the elements of a large or random tensor"


@dataclass(eq=False)
class Unknown:
    """`reason` completes "it cannot be known, since ...", and `span` is where it arose."""

    reason: str
    span: Span | None = None


@dataclass(frozen=True)
class TorchName:
    """A module, function or type of torch's or numpy's that is not script source, by its canonical dotted name."""

    path: str


@dataclass(eq=False)
class Scope:
    """The variables of one call, or of the body of a class."""

    variables: dict[str, Any]
    outer: Scope | None  # That of the enclosing function.


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    module: Module
    position: int  # Of the top-level statement that holds it.
    scope: Scope | None  # None for one at the top of a file, or in a class that is.
    owner: Class | None = None  # The class in whose body it stands, from which `super()` goes on.
    attributes: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class BoundMethod:
    function: Any
    receiver: Any


@dataclass(eq=False)
class Property:
    getter: Any
    setter: Any = None


@dataclass(eq=False)
class StaticMethod:
    function: Any


@dataclass(eq=False)
class ClassMethod:
    function: Any


@dataclass(eq=False)
class Class:
    name: str
    node: ast.ClassDef | None  # None for one that a call has made.
    module: Module
    position: int
    scope: Scope | None
    namespace: dict[str, Any]
    mro: list[Class] = field(default_factory=list)  # It begins with this class, and has only those that are source.
    kind: Literal["plain", "enum", "named tuple"] = "plain"
    is_open: bool = False  # A base or a decorator is unknown, so whatever it seems to lack is unknown too.
    decorator: Unknown | None = None  # What one that could not be followed has given.
    bases: list[Any] = field(default_factory=list)
    native: type | None = None  # The base that is one of Python's own classes, such as `dict` or `ValueError`.
    annotations: dict[str, ast.expr] = field(default_factory=dict)
    identify: Callable[[Instance], Any] | None = None  # What stands for an object as a key, if not its identity.

    @cached_property
    def is_module(self) -> bool:
        return any(base.name == "Module" and base.module.source.built_in for base in self.mro)


@dataclass(eq=False)
class Instance:
    """A module has the dicts `_parameters`, `_buffers` and `_modules` among its `attributes`, as in torch.

    A member of an enum has `_name_` and `_value_`.
    """

    cls: Class
    attributes: dict[str, Any]
    made_at: Span | None = None  # The innermost call that is not in the prelude.
    is_open: bool = False  # Code that could not be followed may have given it further attributes.
    payload: Any = None  # The dict, list, string or number that it is, where its class derives from one.

    def __hash__(self) -> int:
        return hash(self.cls.identify(self)) if self.cls.identify else id(self) >> 4

    def __eq__(self, other: object) -> bool:
        return self is other or (self.cls.identify is not None and bool(self.cls.identify(self) == other))


class Record(tuple[Any, ...]):
    """A named tuple."""

    cls: Class


@dataclass(eq=False)
class Tensor:
    """In a check, a large one has no `array`, and None stands for a dtype, shape or size that is unknown."""

    dtype: str | None
    shape: tuple[int | None, ...] | None
    array: Any = None
    is_parameter: bool = False
    requires_grad: bool = False
    is_numpy: bool = False  # It is the script's `np.ndarray`, and follows numpy's rules.
    has_hooks: bool = False
