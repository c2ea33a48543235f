"""What a name may stand for before anything runs. `names` finds out which."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ndscript.frontend.modules.index import Assigned, Definition, Unparsed, Variable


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


Entity = Builtin | Package | Definition | Assigned | Variable | Unparsed | Missing
