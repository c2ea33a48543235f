"""Finding operators by name: ours first, then the rest of torch's, which are checked but cannot run."""

import importlib
import pkgutil
from collections.abc import Collection
from functools import cache
from pathlib import Path

from ndscript.runtime import operators
from ndscript.runtime.dispatch import foreach
from ndscript.runtime.dispatch.declaration import BUILT_IN, Operator
from ndscript.runtime.dispatch.derived import derive
from ndscript.typesys.types import ClassType, Type


@cache
def declared() -> dict[str, list[Operator]]:
    for module in pkgutil.walk_packages(operators.__path__, f"{operators.__name__}."):
        importlib.import_module(module.name)
    return BUILT_IN


@cache
def torch_schemas() -> dict[str, list[str]]:
    """Every schema of torch, by name. `tools/torch_schemas.py` writes the file."""
    found: dict[str, list[str]] = {}
    for line in Path(__file__).with_name("torch_schemas.txt").read_text(encoding="utf-8").splitlines():
        found.setdefault(line.partition("(")[0].partition(".")[0], []).append(line)
    return found


def _derived(wanted: Operator) -> Operator | None:
    name = wanted.name
    if name.startswith(foreach.PREFIX):
        return foreach.derive_foreach(wanted, declared().get(foreach.single_name(name), []))
    functional = name.replace("::__i", "::__") if name.endswith("__") else name.removesuffix("_")
    return derive(wanted, declared().get(functional, []))


@cache
def _built_in(name: str) -> tuple[Operator, ...]:
    ours = declared().get(name, [])
    taken = {operator.overload for operator in ours}
    listed = (Operator(text, None) for text in torch_schemas().get(name, ()))
    others = [_derived(other) or other for other in listed if other.overload not in taken]
    return (*ours, *sorted(others, key=lambda other: not other.implemented))


class Table:
    """The operators that one unit sees."""

    def overloads(self, name: str) -> tuple[Operator, ...]:
        return _built_in(name) if name in declared() or name in torch_schemas() else ()

    def names(self) -> Collection[str]:
        return declared().keys() | torch_schemas().keys()

    def custom_class(self, path: str) -> ClassType | None:
        return None

    def custom_member(self, owner: Type, name: str) -> str | None:
        return None
