"""Which module an import means, and what a module offers: one on disk, or one that is built in."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable
from typing import Any

from ndscript.frontend import vocabulary
from ndscript.frontend.checker.context import FORMS, Context
from ndscript.frontend.checker.entities import Builtin, Missing, Package
from ndscript.frontend.modules.index import Assigned, Module
from ndscript.frontend.modules.loader import built_in_modules, locate, package_of
from ndscript.frontend.source import SourceError


def exports(cx: Context, package: Package, name: str) -> bool:
    module = load(cx, package)
    listed = module.lookup("__all__") if isinstance(module, Module) else None
    if not (isinstance(listed, Assigned) and isinstance(listed.value, ast.List | ast.Tuple)):
        return True
    return any(not isinstance(item, ast.Constant) or item.value == name for item in listed.value.elts)


def imported_module(cx: Context, importer: Module, name: str, level: int) -> Builtin | Package | Missing:
    missing = Missing("unresolved-import", f"the module `{'.' * level}{name}` was not found")
    if level:
        if importer.path is None or level > len(importer.path.parents):
            return missing
        package = package_of(importer.path)[1]
        if package[:1] == ["torch"]:
            return _built_in_module([*package[: len(package) - level + 1], *filter(None, name.split("."))])
        path = locate(importer.path.parents[level - 1], name)
    else:
        top = name.partition(".")[0]
        if top in vocabulary.OWN_MODULES or (
            top in sys.stdlib_module_names and not cx.session.loader.is_neighbour(top)
        ):
            return _built_in_module(name.split("."))
        path = cx.session.loader.find(name)
    return Package(path) if path else missing


def load(cx: Context, package: Package) -> Module | Missing | None:
    try:
        return None if package.path.is_dir() else cx.session.loader.load(package.path)
    except (SourceError, OSError) as error:
        return Missing("unresolved-import", str(error))


def submodule(package: Package, name: str) -> Package | None:
    folder = package.path.parent if package.path.name == "__init__.py" else package.path
    return Package(path) if (path := locate(folder, name)) else None


def _built_in_module(parts: list[str]) -> Builtin:
    path = ""
    for part in parts:
        path = vocabulary.canonical(f"{path}.{part}" if path else part)
    return Builtin(path)


def tables() -> list[Iterable[str]]:
    words = vocabulary
    return [FORMS, words.CONSTANTS, words.PLAIN_TYPES, words.GENERIC_TYPES, words.EXCEPTIONS, words.MARKERS]


def members_of(cx: Context, module: str) -> set[str]:
    found = {path.rpartition(".")[2] for table in tables() for path in table if path.rpartition(".")[0] == module}
    if prefix := vocabulary.operator_prefix(module):
        listed = (name.removeprefix(prefix) for name in cx.session.operators.names() if name.startswith(prefix))
        found.update(vocabulary.torch_functions() if module == "torch" else listed)
    if module in vocabulary.PRELUDE_MODULES:
        for part in built_in_modules(cx.session.prelude / module):
            found |= {name for piece in part.pieces for name in ([piece.name] if piece.name else part.bound_by(piece))}
    return found | vocabulary.MATH_FUNCTIONS if module == "math" else found


def found_elsewhere(cx: Context, name: str) -> dict[str, Any]:
    """The help for `torch.gelu` and `torch.view`, which are operators but no functions of `torch`."""
    if name in members_of(cx, "torch.nn.functional"):
        return {"help": f"did you mean `torch.nn.functional.{name}`?"}
    return (
        {"help": f"did you mean the method `x.{name}(...)`?"} if cx.session.operators.overloads(f"aten::{name}") else {}
    )
