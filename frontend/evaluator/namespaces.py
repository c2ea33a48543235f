"""What a dotted name means: a file of the user's, our own `torch.nn`, or a listed part of the standard library."""

from __future__ import annotations

import collections.abc
import numbers
import re
import sys
import types
import typing
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from ndscript.frontend import vocabulary
from ndscript.frontend.evaluator.attributes import wrapped
from ndscript.frontend.evaluator.files import File
from ndscript.frontend.evaluator.imports import imported
from ndscript.frontend.evaluator.internals import ABSENT, Library, Package
from ndscript.frontend.evaluator.library import listed_name
from ndscript.frontend.evaluator.live import LiveNames
from ndscript.frontend.evaluator.machine import Machine
from ndscript.frontend.evaluator.values import Class, TorchName, Unknown
from ndscript.frontend.modules.index import Imported, Module
from ndscript.frontend.modules.live import LiveModule
from ndscript.frontend.modules.loader import Loader, built_in_modules, package_of
from ndscript.frontend.source import SourceError, read_source

_TENSOR_PACKAGES = ("torch", "numpy", "ndscript")
_STANDARD = Path(__file__).with_name("library")  # Holds the parts of the standard library that are script source.
# Outlines of what feeds a program. They keep only sizes and dtypes, so nothing but eager mode may see them.
_OUTLINES = _STANDARD / "outlines"
_OUTLINED = {"argparse": "argparse", "torch.utils.data": "data", "torch.utils.data.dataset": "data", "sys": "exiting"}
_OUTLINED |= {"tqdm": "progress", "tqdm.auto": "progress"}
_BEYOND_OUTLINES = {  # With this in the file, the outline would mislead.
    "argparse": re.compile(r"""argv(\[.*\])? *\+?= |argv\.(append|extend|insert)|argv["']"""),
    "progress": re.compile(r"\btqdm\.(?!tqdm\(|trange\(|auto import)|[(,] *tqdm[,)]"),
}
_FOLDERS = [
    (re.compile(r"torch\.nn\.(init|modules\.utils|utils\.rnn)"), r"torch.nn.\1"),
    (re.compile(r"torch\.nn\.utils(\.\w+)?"), "torch.nn.utils"),
    (re.compile(r"torch\.nn(\.parameter|\.modules(\.\w+)?)?"), "torch.nn"),
]
_MAX_PACKAGE_FILES = 3000
_LAZY = re.compile(r"^(?:def )?__getattr__\b|sys\.modules\[__name__\] =", re.MULTILINE)
_SUBMODULES = {"os.path", "collections.abc", "importlib.util"}
_INERT_NAMES = {
    "typing": {*typing.__all__, *collections.abc.__all__},
    **{module.__name__: set(module.__all__) for module in (numbers, types)},
    "abc": {"ABC", "ABCMeta"},
    "os": {"PathLike"},
    "pathlib": {"Path", "PurePath"},
}


def _is_inert(module: str, name: str) -> bool:
    return name in _INERT_NAMES.get(module, ()) or (module == "jaxtyping" and name[:1].isupper())


@cache
def _folders_of(path: str) -> list[str]:
    for pattern, folder in _FOLDERS:
        if found := pattern.fullmatch(path):
            return list(dict.fromkeys([path, found.expand(folder)]))
    return []


@cache
def _standard_modules(folder: Path = _STANDARD) -> dict[str, Module]:
    return {module.path.stem: module for module in built_in_modules(folder) if module.path}


class Namespaces:
    def __init__(self, machine: Machine, loader: Loader, prelude: Path) -> None:
        self._machine, self._loader, self._prelude = machine, loader, prelude
        self._live = LiveNames(machine)
        self._files: dict[Module, File] = {}
        self._texts: dict[Path, dict[Path, str]] = {}
        self._names: dict[Module, str] = {}
        self._modules: dict[Path | None, Module | None] = {}
        self._members: dict[tuple[Any, str], Any] = {}

    def file(self, module: Module) -> File:
        if module not in self._files:
            self._files[module] = File(self._machine, module, self._fill)
            self._modules.setdefault(module.path, module)
        return self._files[module]

    def _fill(self, home: Module, names: set[str], key: str) -> None:
        """A registry of `home` lacks `key`. Imports are lazy, so the file that adds it may not have been read yet."""
        using = re.compile(rf"^@?(?:\w+\.)*(?:{'|'.join(names)})\b", re.MULTILINE)
        running = [module.pieces[position] for module, file in self._files.items() for position in file.running]
        if home.path is None or any(piece.source is home.source or using.search(piece.text) for piece in running):
            return
        modules = [module for module in self._files if module is not home and not module.source.built_in]
        for path, text in self._package_texts(home.path).items():
            if key in text and any(name in text for name in names) and using.search(text):
                modules += filter(None, [self.file_of(Package(path))])
        for module in modules:
            self._machine.step(100)
            self.file(module).register(names, key)

    def _package_texts(self, path: Path) -> dict[Path, str]:
        folder, parts = package_of(path)
        if parts and (root := folder / parts[0]) not in self._texts:
            self._texts[root] = {}
            for inner in islice(root.rglob("*.py"), _MAX_PACKAGE_FILES):
                with suppress(SourceError):
                    self._texts[root][inner] = read_source(inner).text
        return dict(sorted(self._texts[root].items())) if parts else {}

    def name_of(self, module: Module) -> str:
        if module not in self._names:
            if self._machine.is_program and module is self._machine.main:
                name = "__main__"
            elif module.path is None:
                name = "__script__"
            elif module.source.built_in:
                folder = module.path.parent.name
                name = f"torch.nn.modules.{module.path.stem}" if folder == "torch.nn" else folder
            else:
                stem = [] if module.path.stem == "__init__" else [module.path.stem]
                name = ".".join(package_of(module.path)[1] + stem)
            self._names[module] = name
        return self._names[module]

    def global_value(self, module: Module, name: str, before: int | None) -> Any:
        if isinstance(module, LiveModule):
            value = self._of_running_program(module, name, before)
        else:
            value = self.file(module).lookup(name, before)
        if value is not ABSENT:
            return value
        key = (module, name)
        if key not in self._members:
            self._members[key] = self._undefined(module, name)
        value = self._members[key]
        return self._machine.unknown(f"`{name}` is not defined, or is out of reach") if value is ABSENT else value

    def _of_running_program(self, module: LiveModule, name: str, before: int | None) -> Any:
        """A statement at the top of the file saw the values of its own time, as far as the text tells them."""
        file = self.file(module)
        if file.running and (value := file.lookup(name, before)) is not ABSENT and type(value) is not Unknown:
            return value
        if (value := self._live.value(module, name)) is not ABSENT:
            return value
        return self._of_running_program(module.outer, name, before) if module.outer else file.lookup(name, before)

    def _undefined(self, module: Module, name: str) -> Any:
        if name == "__name__":
            return self.name_of(module)
        if (value := listed_name(f"builtins.{name}")) is not ABSENT:
            return value
        if module.source.built_in and module.path:
            if (value := self._in_folder(module.path.parent, name)) is not ABSENT:
                return value
        if path := vocabulary.IMPLICIT.get(name):
            owner, _, last = path.rpartition(".")
            return self.member(self._built_in(owner), last) if owner else self._built_in(path)
        return ABSENT

    def _in_folder(self, folder: Path, name: str) -> Any:
        for module in built_in_modules(folder):
            if name in module.source.text and (value := self.file(module).lookup(name)) is not ABSENT:
                return value
        return ABSENT

    def _built_in(self, dotted: str) -> TorchName | Library:
        path = vocabulary.canonical(dotted)
        return TorchName(path) if path.partition(".")[0] in _TENSOR_PACKAGES else Library(path)

    def import_module(self, importer: Module, dotted: str, level: int) -> Any:
        if not all(part.isidentifier() for part in dotted.split(".")) and (dotted or not level):
            return None
        top = dotted.partition(".")[0]
        if level:
            folders = importer.path.parents if importer.path else ()
            path = self._loader.locate(folders[level - 1], dotted) if level <= len(folders) else None
        elif dotted == self.name_of(importer) and top not in vocabulary.OWN_MODULES:
            return Package(importer.path)
        elif (
            top in vocabulary.OWN_MODULES
            or (top in sys.stdlib_module_names and not self._loader.is_neighbour(top))
            or (importer is self._machine.main and self._is_outlined(dotted) and not self._loader.is_neighbour(top))
        ):
            return self._built_in(dotted)
        else:
            path = self._loader.find(dotted)
        if path is None and not level and dotted == "__script__" and None in self._modules:
            return Package(None)
        return path and Package(path)

    def file_of(self, package: Package) -> Module | None:
        path = package.path
        if path is not None and path not in self._modules:
            try:
                self._modules[path] = None if path.is_dir() else self._loader.load(path)
            except (OSError, SourceError):
                self._modules[path] = None
        return self._modules.get(path)

    def member(self, owner: Package | Library | TorchName, name: str) -> Any:
        if isinstance(owner, Package):
            return self._of_package(owner, name)
        key = (owner, name)
        if self._machine.patched and key in self._machine.patched:
            return self._machine.unknown(f"the program has replaced `{owner.path}.{name}`")
        if key not in self._members:
            self._members[key] = self._of_built_in(owner, name)
        if (value := self._members[key]) is not ABSENT:
            return value
        if isinstance(owner, TorchName):
            return wrapped(name, self._machine.tensors.member(owner, name))
        return self._machine.unknown(f"`{owner.path}.{name}` is out of reach")

    def _of_package(self, package: Package, name: str) -> Any:
        module, path = self.file_of(package), package.path
        if module and name == "__name__":
            return self.name_of(module)
        if module and name == "__file__":
            return module.source.name
        if name in ("__dict__", "__path__", "__spec__") or (module is None and path and path.is_file()):
            return self._machine.unknown(f"a module's `{name}` is out of reach")
        folder = path and (path if module is None else path.parent if path.stem == "__init__" else None)
        inner = self._loader.locate(folder, name) if folder and name.isidentifier() else None
        value = self.file(module).lookup(name, stars=inner is None) if module else ABSENT
        if value is ABSENT and inner:
            return Package(inner)
        if value is ABSENT and module and self.file(module).running:  # Python would have finished the file by now.
            value = self.file(module).lookup(name, len(module.pieces) + 1)
        if value is ABSENT and module and _LAZY.search(module.source.text):
            if isinstance(declared := module.lookup(name), Imported):  # As for type checkers.
                return imported(self._machine, module, declared, None, False)
            return self._machine.unknown(f"`{name}` comes from the `__getattr__` of a module")
        if value is ABSENT:
            raise AttributeError(
                f"module '{self.name_of(module) if module else path and path.name}' has no attribute '{name}'"
            )
        return value

    def _is_outlined(self, dotted: str) -> bool:
        main = self._machine.main
        if not (self._machine.is_program and main and dotted in _OUTLINED):
            return False
        beyond = _BEYOND_OUTLINES.get(_OUTLINED[dotted])
        return not (beyond and beyond.search(main.source.text))

    def _of_built_in(self, owner: Library | TorchName, name: str) -> Any:
        written = f"{owner.path}.{name}"
        path = vocabulary.canonical(written)
        for spelling in (written, path):
            if (value := listed_name(spelling)) is not ABSENT:
                return value
        if path in vocabulary.CONSTANTS:
            return vocabulary.CONSTANTS[path]
        if name == "__file__":
            return f"<{owner.path}>"
        if name in ("__name__", "__qualname__"):
            return owner.path.rpartition(".")[2]
        home, _, last = path.rpartition(".")
        if not name.startswith("_") and self._is_outlined(home):
            outline = self.file(_standard_modules(_OUTLINES)[_OUTLINED[home]])
            if (value := outline.lookup(last, sys.maxsize)) is not ABSENT:
                return value
        if isinstance(owner, Library):
            if home in _standard_modules() and not name.startswith("_"):
                if (value := self.file(_standard_modules()[home]).lookup(last, sys.maxsize)) is not ABSENT:
                    return value
            return Library(path) if path in _SUBMODULES or path == "typing" or _is_inert(home, last) else ABSENT
        if home == "typing":
            return Library(path)
        if last == "Parameter" and _folders_of(home):
            return TorchName("torch.nn.Parameter")
        if path in ("torch.nn", "torch.nn.functional", "torch.nn.init", "torch.nn.utils", "torch.jit", "torch.Tensor"):
            return TorchName(path)
        for folder in _folders_of(home):
            if (value := self._in_folder(self._prelude / folder, last)) is not ABSENT:
                is_refused = type(value) is Class and any(base.name == "_Unsupported" for base in value.mro)
                return TorchName(path) if is_refused and self._machine.is_program else value
        return TorchName(path) if _folders_of(path) and last.islower() and last[0] != "_" else ABSENT
