"""What a name may stand for before anything runs. `names` finds out which."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ndscript.frontend.modules.index import Assigned, Definition, Unparsed, Variable
from ndscript.frontend.source import Span


class Builtin(NamedTuple):
    """A dotted name in `torch` or the standard library. Whether it exists is decided where it is used."""

    path: str


class Package(NamedTuple):
    """A module on disk: its file, or a folder without `__init__.py`."""

    path: Path


class Missing(NamedTuple):
    code: str
    message: str
    name: str = ""
    candidates: Iterable[str] = ()


class Partial(NamedTuple):
    """What `functools.partial` has made at the top of a file."""

    function: Entity
    positional: tuple[Entity, ...]
    keywords: tuple[tuple[str, Entity], ...]


class Applied(NamedTuple):
    """The `apply` of the subclass `name` of `torch.autograd.Function`."""

    name: str
    forward: Definition | None
    setup_context: Definition | None
    backward: Definition | None


Entity = Builtin | Package | Definition | Assigned | Variable | Unparsed | Missing | Partial | Applied


class NotConstantError(Exception):
    def __init__(self, reason: str, span: Span | None = None) -> None:
        self.reason, self.span = reason, span
