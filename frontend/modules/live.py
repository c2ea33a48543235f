"""The file of a program that is running, for `@ndscript.script`.

Code is still read from its text, but a name means what it means to Python now: a constant has its present value, and
a function is the one that the name holds, wherever that was defined, with the variables that it closes over.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import linecache
import os
import sys
import weakref
from collections import ChainMap
from collections.abc import Callable, Mapping
from itertools import pairwise
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.frontend.modules import wrappers
from ndscript.frontend.modules.index import Assigned, Definition, Imported, Module, TopLevel, Unparsed, Variable
from ndscript.frontend.source import Span
from ndscript.typesys.dtypes import name_of

Live = FunctionType | type
Scope = Mapping[str, Any]
_STARS = 0x04 | 0x08  # The flags of code that has `*args` and `**kwargs`.
# The checker knows a definition by its node. So each run of a nested `def` or `class` has a node of its own.
_nodes: weakref.WeakKeyDictionary[Live, tuple[Any, str]] = weakref.WeakKeyDictionary()


class LiveModule(Module):
    """With `outer`, it is the scope of one nested definition, and `scope` has only the names that are not global."""

    is_running = True

    def __init__(self, text: Module, scope: Scope, finder: Finder, outer: LiveModule | None = None) -> None:
        vars(self).update(vars(text))
        self._bound = {}
        self.scope, self._finder, self.outer = scope, finder, outer
        self.undecorated = finder.undecorated
        self.known: dict[str, TopLevel] = {}
        finder.modules.append(self)

    def lookup(self, name: str, before: int | None = None) -> TopLevel | None:
        if name not in self.known and name in self.scope and (live := self._describe(name, self.scope[name])):
            self.known[name] = live
        if name in self.known:
            return self.known[name]
        return self.outer.lookup(name, before) if self.outer else super().lookup(name, before)

    def is_contested(self, name: str, before: int | None = None, by: Any = ast.If | ast.Try) -> bool:
        return name not in self.scope and super().is_contested(name, before, by)

    def _describe(self, name: str, value: Any) -> TopLevel | None:
        """None where the text says as much."""
        written = None if self.outer else super().lookup(name)
        if isinstance(value, ModuleType):
            return None if isinstance(written, Imported) else Imported(value.__name__, 0, None)
        if (literal := _literal(value)) is not None:
            annotation = written.annotation if isinstance(written, Assigned) else None
            return Assigned(self, name, ast.fix_missing_locations(literal), annotation, len(self.pieces))
        given, value = value, unwrapped(value)
        if refusal := self._finder.judge_wrappers(given):
            return Unparsed(refusal)
        scripted: Definition | None = getattr(given, "__dict__", {}).get("__script__")
        if scripted and (not isinstance(written, Definition) or written.node is not scripted.node):
            return scripted
        if isinstance(value, FunctionType | type) and not scripted:
            if value.__module__ != self._finder.home:
                is_named = written is None and "<locals>" not in value.__qualname__
                return Imported(value.__module__, 0, value.__name__) if is_named else written or Variable(name, 1)
            if written is None or isinstance(written, Definition) or "<locals>" in value.__qualname__:
                return self._finder.definition(given, self.scope if self.outer else {}) or written or Variable(name, 1)
        return Variable(name, 1) if written is None else None

    def written(self, name: str, line: int) -> Definition | None:
        """The definition of `name` that begins at `line`, or else the last before it, however deeply it is nested."""
        for piece in reversed(self.pieces):
            if piece.first_line <= line and name in piece.text:
                if isinstance(piece.parsed, Diagnostic):
                    raise CheckError([piece.parsed])
                nodes = (node for statement in piece.parsed for node in ast.walk(statement))
                found = [
                    node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name
                ]
                starts = {min([node.lineno, *(item.lineno for item in node.decorator_list)]): node for node in found}
                if earlier := [start for start in starts if start <= line]:
                    return Definition(self, starts[max(earlier)], piece.position)
        return None

    def node_of(self, function: FunctionType) -> wrappers.Wrapper | None:
        name, line = function.__code__.co_name, function.__code__.co_firstlineno
        if name != "<lambda>":
            found = self.written(name, line)
            return found.node if found and isinstance(found.node, ast.FunctionDef) else None
        parsed = next(piece.parsed for piece in reversed(self.pieces) if piece.first_line <= line)
        nodes = () if isinstance(parsed, Diagnostic) else ast.walk(ast.Module(parsed, []))
        lambdas = [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == line]
        return lambdas[0] if len(lambdas) == 1 else None


class Finder:
    """Finds the text of the functions and classes of one module, whose globals are `scope`.

    `place` is the file and the line that are running, where the search for a class without methods begins.
    """

    def __init__(self, scope: Scope, place: tuple[str, int], read: Callable[[str, str], Module]) -> None:
        self.home, self.modules = scope.get("__name__"), list[LiveModule]()
        self._scope, self._place, self._read = scope, place, read
        self.undecorated: set[ast.AST] = set()
        self._files: dict[str, LiveModule] = {}

    def close(self) -> None:
        """Every name that matters has been looked up, and the others must not be kept alive."""
        self._scope = {}
        for module in self.modules:
            module.scope = {}

    def _file(self, filename: str) -> LiveModule:
        if filename not in self._files:
            linecache.checkcache(filename)
            text = self._read("".join(linecache.getlines(filename, dict(self._scope))), filename)
            self._files[filename] = LiveModule(text, self._scope, self)
        return self._files[filename]

    def _places(self, value: Live) -> list[tuple[str, int]]:
        """A class does not know its file, but its methods do. Without any, it may be in any cell of a notebook."""
        if codes := [function.__code__ for function in functions_of(value)]:
            return [(codes[0].co_filename, codes[0].co_firstlineno)]
        cached = reversed(list(linecache.cache.items())) if "__file__" not in self._scope else ()
        cells = [name for name, entry in cached if entry[2:] and entry[1] is None]  # type: ignore[misc]
        heading = f"class {value.__name__}"
        return [self._place, *((name, sys.maxsize) for name in cells if heading in "".join(linecache.getlines(name)))]

    def _file_of(self, function: FunctionType) -> LiveModule:
        filename = function.__code__.co_filename
        if function.__globals__ is self._scope:
            return self._file(filename)
        return LiveModule(self._read("".join(linecache.getlines(filename, function.__globals__)), filename), {}, self)

    def judge_wrappers(self, value: Any) -> Diagnostic | None:
        """The error for a wrapper that poses as the function within it, and that changes what it does."""
        layers = _layers(value)
        if not (layers[1:] and isinstance(layers[-1], FunctionType)):
            return None
        if not isinstance(node := (file := self._file_of(layers[-1])).node_of(layers[-1]), ast.FunctionDef):
            return None
        for layer, inner in pairwise(layers):
            if self._changes(layer, inner, node):
                title = layer.__code__.co_qualname if isinstance(layer, FunctionType) else type(layer).__name__
                return _changed(file, node, f"the wrapper `{title}`")
        return None

    def _changes(self, layer: Any, inner: Any, node: ast.FunctionDef) -> bool:
        if isinstance(layer, FunctionType):
            held = {name for name, item in _closure_of(layer).items() if item is inner}
            text = self._file_of(layer).node_of(layer)
            return (
                not text
                or wrappers.judge(text, node.args, lambda callee: getattr(callee, "id", "") in held) == "changes"
            )
        if hasattr(layer, "cache_info"):  # The checker applies a cache that it finds among the decorators.
            return not any("cache" in ast.unparse(item) for item in node.decorator_list)
        # Any other object is a script itself, or else is left to the check of the decorators, if that is to come.
        return hasattr(inner, "__script__") or not (hasattr(layer, "__script__") or node.decorator_list)

    def definition(self, value: Any, around: Scope) -> Definition | None:
        """`around` are the locals of the function that defined it, as far as they are known."""
        layers = _layers(value)
        found = self._definition(layers[-1], around)
        if found and isinstance(found.node, ast.FunctionDef) and isinstance(layers[-1], FunctionType):
            for written, default in zip(found.node.args.defaults, layers[-1].__defaults__ or ()):
                if isinstance(written, ast.Constant) and repr(written.value) != repr(default):
                    raise CheckError([_changed(found.module, found.node, "whatever has set its defaults anew")])
        # Here is what the decorators have made. But a function that calls itself does so through all of them.
        if found and all(isinstance(layer, FunctionType) for layer in layers):
            if found.node.name not in (*_global_names(code := layers[-1].__code__), *code.co_freevars):
                self.undecorated.add(found.node)
        return found

    def _definition(self, value: Live, around: Scope) -> Definition | None:
        files = ((self._file(filename), line) for filename, line in self._places(value))
        found = next(filter(None, (file.written(value.__name__, line) for file, line in files)), None)
        if found is None or ("<locals>" not in value.__qualname__ and "__file__" in self._scope):
            return found
        if value not in _nodes:
            _nodes[value] = copy.deepcopy(found.node), os.urandom(8).hex()
        node, origin = _nodes[value]
        assert isinstance(found.module, LiveModule)
        if "<locals>" not in value.__qualname__:
            return Definition(found.module, node, found.position)
        # A name that the body uses is in the closure, or else is global. Annotations and bases may name other locals.
        used = {name for function in functions_of(value) for name in _global_names(function.__code__)}
        others = {name: item for name, item in around.items() if name not in used or name not in self._scope}
        module = LiveModule(found.module, ChainMap(_closure_of(value), others), self, found.module)
        module.origin, module.known[value.__name__] = origin, (definition := Definition(module, node, found.position))
        return definition


def _changed(module: Module, node: ast.FunctionDef, cause: str) -> Diagnostic:
    span = Span(module.source, node.lineno, node.col_offset, node.lineno, len(module.source.line(node.lineno)))
    return Diagnostic(
        "unsupported-decorator", f"{cause} may change what `{node.name}` does, and a script cannot apply it", span
    )


def _layers(value: Any) -> list[Any]:
    """`value` and all that it wraps, the innermost last."""
    found = [value]
    while len(found) < 100 and (inner := _wrapped_by(found[-1])) is not None:
        found.append(inner)
    return found


def _wrapped_by(value: Any) -> Any:
    """What `functools.wraps` has noted, or the one function that a wrapper of `(*args, **kwargs)` closes over."""
    if not isinstance(value, type) and "__wrapped__" in getattr(value, "__dict__", ()):
        return value.__wrapped__
    if isinstance(value, FunctionType) and value.__code__.co_flags & _STARS == _STARS:
        others = (item for item in _closure_of(value).values() if item is not value and not isinstance(item, type))
        held = [
            item for item in others if isinstance(item, FunctionType) or "__script__" in getattr(item, "__dict__", ())
        ]
        return held[0] if len(held) == 1 and not value.__code__.co_argcount else None
    return None


def unwrapped(value: Any) -> Any:
    return _layers(value)[-1]


def functions_of(value: Live) -> list[FunctionType]:
    """A function itself, or the methods that were written in the body of a class."""
    if isinstance(value, FunctionType):
        return [value]
    members = (getattr(member, "fget", getattr(member, "__func__", member)) for member in vars(value).values())
    found = [member for member in members if isinstance(member, FunctionType)]
    return [member for member in found if member.__code__.co_qualname.startswith(f"{value.__qualname__}.")]


def _global_names(code: Any) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if hasattr(inner, "co_names") for name in _global_names(inner)),
    ]


def _closure_of(value: Live) -> dict[str, Any]:
    found = {}
    for function in functions_of(value):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # It has no value yet, as the function's own name has not.
                found[name] = cell.cell_contents
    return found


def _literal(value: Any, depth: int = 0) -> ast.expr | None:
    if value is None or type(value) in (bool, int, float, complex, str):
        return ast.Constant(value)
    if type(value) is np.ndarray or (type(value).__module__.startswith("torch") and hasattr(value, "__array__")):
        with contextlib.suppress(Exception):  # It may have a dtype or a device that no script has.
            name_of((array := np.asarray(value.detach() if hasattr(value, "detach") else value)).dtype)
            return ast.Constant(array)  # type: ignore[arg-type]
    if type(value) not in (tuple, list, set, dict) or depth > 20:
        return None
    items: list[Any] = [
        _literal(item, depth + 1) for item in [*value, *(value.values() if type(value) is dict else ())]
    ]
    if None in items:
        return None
    if type(value) is dict:
        return ast.Dict(items[: len(value)], items[len(value) :])
    return (
        ast.Set(items) if type(value) is set else (ast.Tuple if type(value) is tuple else ast.List)(items, ast.Load())
    )
