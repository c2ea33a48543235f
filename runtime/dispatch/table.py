"""Finding operators by name: ours first, then the rest of torch's, which are checked but cannot run."""

import importlib
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ndscript.runtime.dispatch import foreach
from ndscript.runtime.dispatch.declaration import BUILT_IN, Operator
from ndscript.runtime.dispatch.derived import derive
from ndscript.typesys.errors import Error
from ndscript.typesys.types import ClassType, Type

INDEX = Path(__file__).with_name("operator_index.txt")
_FAMILIES = "ndscript.runtime.operators"  # They are loaded like plug-ins, as the index names them.
_UNPACKERS = {  # The one method of torch's own classes that archives call.
    f"__torch__.torch.classes.quantized.Conv{rank}dPackedParamsBase": f"quantized::conv{rank}d_unpack"
    for rank in (2, 3)
}


@cache
def _homes() -> dict[str, str]:
    return dict(line.split(" ", 1) for line in INDEX.read_text(encoding="utf-8").splitlines())


def _declared_as(name: str) -> list[Operator]:
    """Imports only the modules that declare `name`. The order does not depend on what was imported before."""
    for home in _homes().get(name, "").split():
        importlib.import_module(f"{_FAMILIES}.{home}")
    return sorted(BUILT_IN.get(name, ()), key=lambda found: found.home)


@cache
def declared() -> dict[str, list[Operator]]:
    """Every declaration, for tools and tests."""
    import pkgutil

    for module in pkgutil.walk_packages(importlib.import_module(_FAMILIES).__path__, f"{_FAMILIES}."):
        importlib.import_module(module.name)
    return BUILT_IN


@cache
def torch_schemas() -> list[str]:
    """Every schema of torch, in the order of their names. `tools/torch_schemas.py` writes the file."""
    return Path(__file__).with_name("torch_schemas.txt").read_text(encoding="utf-8").splitlines()


def _name_in(schema: str) -> str:
    return schema.partition("(")[0].partition(".")[0]


def torch_schemas_of(name: str) -> list[str]:
    every = torch_schemas()
    return every[bisect_left(every, name, key=_name_in) : bisect_right(every, name, key=_name_in)]


@cache
def _torch_names() -> set[str]:
    return set(map(_name_in, torch_schemas()))


def _derived(wanted: Operator) -> Operator | None:
    name = wanted.name
    if name.startswith(foreach.PREFIX):
        return foreach.derive_foreach(wanted, _declared_as(foreach.single_name(name)))
    functional = name.replace("::__i", "::__") if name.endswith("__") else name.removesuffix("_")
    return derive(wanted, _declared_as(functional))


@cache
def _built_in(name: str) -> tuple[Operator, ...]:
    ours = _declared_as(name)
    taken = {operator.overload for operator in ours}
    listed = (Operator(text, None) for text in torch_schemas_of(name))
    others = [_derived(other) or other for other in listed if other.overload not in taken]
    return (*ours, *sorted(others, key=lambda other: not other.implemented))


class Additions(NamedTuple):
    """What a host's libraries hold at one moment. A later declaration does not change it."""

    operators: dict[str, tuple[Operator, ...]]  # By `audio::gain`.
    classes: dict[str, ClassType]  # By `torch.classes.audio.Counter`.
    members: dict[str, Operator]  # By the name of a class and of a member, with a space between.
    aliases: list[tuple[str, str]]


class Provider(ABC):
    """What a table needs of a host's `Library`."""

    @abstractmethod
    def _add_to(self, additions: Additions) -> None: ...


class Table:
    """The operators that one unit sees."""

    def __init__(self, added: Additions | None = None, libraries: tuple[Any, ...] = ()) -> None:
        self.libraries = libraries
        self.additions = added or Additions({}, {}, {}, [])
        # What a dotted name reaches apart from operators: none of these keys has the form `audio::gain`.
        self._reached: dict[str, tuple[Operator, ...]] = {
            key: (found,) for key, found in self.additions.members.items()
        }
        for name, overloads in self.additions.operators.items():
            for found in overloads:
                self._reached[f"torch.ops.{name.replace('::', '.')}.{found.overload or 'default'}"] = (found,)

    @classmethod
    def of(cls, libraries: Any) -> "Table":
        """With the host's `libraries`."""
        if isinstance(libraries, Table):
            return libraries
        if libraries is None or (isinstance(libraries, list | tuple) and not libraries):
            return cls()
        listed = (
            tuple(libraries) if isinstance(libraries, Iterable) and not isinstance(libraries, str) else (libraries,)
        )
        if strangers := [found for found in listed if not isinstance(found, Provider)]:
            raise Error(f"`libraries` takes objects of `ndscript.Library`, not {strangers[0]!r:.60}")
        additions = Additions({}, {}, {}, [])
        for library in dict.fromkeys(listed):
            library._add_to(additions)
        return cls(additions, listed)

    def overloads(self, name: str) -> tuple[Operator, ...]:
        if added := self.additions.operators.get(name) or self._reached.get(name):
            return added
        return _built_in(name) if name in _homes() or torch_schemas_of(name) else ()

    def names(self) -> Collection[str]:
        return _homes().keys() | _torch_names() | self.additions.operators.keys()

    def added_at(self, path: str) -> str | None:
        if not self._reached:
            return None
        owner, _, name = path.rpartition(".")
        return next((key for key in (path, f"{path} __init__", f"{owner} static {name}") if key in self._reached), None)

    def explain_missing(self, path: str) -> str | None:
        parts = path.split(".")
        if len(parts) < 4 or parts[:2] not in (["torch", "ops"], ["torch", "classes"]):
            return None
        owner, namespace = ".".join(parts[:4]), parts[2]
        if owner in self.additions.classes:
            if path == owner:
                return f"a script cannot construct `{parts[3]}`: its `__init__` is not fully annotated"
            return f"`{parts[3]}` has no static method `{parts[4]}` that a script can use"
        if parts[1] == "classes":
            known = [name.rpartition(".")[2] for name in self.additions.classes if name.split(".")[2] == namespace]
            if known:
                return f"`torch.classes.{namespace}` has no class `{parts[3]}`; it has `{'`, `'.join(known)}`"
        elif parts[4:] and f"{namespace}::{parts[3]}" in self.additions.operators:
            return f"`{owner}` has no overload `{parts[4]}`"
        elif namespace in ("aten", "prim") or any(name.startswith(f"{namespace}::") for name in self.names()):
            return None
        return f"no library that was given has `{owner}`: pass its library with `libraries=` or `--library`"

    def host_classes(self) -> tuple[type, ...]:
        return tuple(found.host_class for found in self.additions.classes.values() if found.host_class)

    def custom_class(self, path: str) -> ClassType | None:
        return self.additions.classes.get(path)

    def custom_member(self, owner: Type, name: str) -> str | None:
        if isinstance(owner, ClassType) and name == "unpack" and owner.qualified_name in _UNPACKERS:
            return _UNPACKERS[owner.qualified_name]
        if not (isinstance(owner, ClassType) and owner.host_class) or name == "__init__" or name.startswith("static "):
            return None
        key = f"{owner.qualified_name} {name}"
        return key if key in self._reached else None
