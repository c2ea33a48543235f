"""The values that only the evaluator looks into. To its callers they are opaque."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ndscript.frontend.evaluator.values import Class, Function

ABSENT: Any = object()
# The keys, among the named arguments of a call, of a `*items` and a `**entries` that are unknown.
MORE_POSITIONAL, MORE_NAMED = "*", "**"


@dataclass(eq=False)
class Native:
    """A function of our own. It is given the machine, then the script's arguments."""

    name: str
    function: Callable[..., Any]
    takes_unknown: bool = False  # Else an unknown argument makes the result unknown.
    is_method: bool = False
    header: Function | None = None  # With one, it binds its arguments itself, as that function would.


@dataclass(frozen=True)
class Library:
    """A module of the standard library, or a name of `typing`, which stands only for itself."""

    path: str


@dataclass(frozen=True)
class Package:
    """A module of the user's: its file, or its folder if it has none. A text that is in no file has no path."""

    path: Path | None


@dataclass(eq=False)
class Super:
    start: Class
    receiver: Any


@dataclass(eq=False)
class Deferred:
    """An import that has not been needed yet."""

    resolve: Callable[[], Any]


@dataclass(eq=False)
class View:
    """An object with a fixed set of members, such as a match of a pattern."""

    name: str
    members: dict[str, Any] = field(default_factory=dict)


class Partial(functools.partial[Any]):
    """Python's own class takes only what Python can call."""

    func: Any = None

    @staticmethod
    def of(function: Any, /, *positional: Any, **named: Any) -> Partial:
        if isinstance(function, Partial):
            return Partial.of(function.func, *function.args, *positional, **function.keywords | named)
        partial = Partial(id, *positional, **named)
        partial.func = function
        return partial


def class_member(cls: Class, name: str) -> Any:
    for base in cls.mro:
        if name in base.namespace:
            return base.namespace[name]
    return ABSENT
