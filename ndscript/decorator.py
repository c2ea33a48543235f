"""`@ndscript.script`: compiling a function or a class of the host's own file, from its text."""

from __future__ import annotations

import ast
import enum
import linecache
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.frontend.modules.index import Assigned, Definition, Imported, Module, TopLevel, Variable
from ndscript.typesys.errors import Error
from ndscript.typesys.types import EnumType, NamedTupleType
from ndscript.unit import host_of, module_of

if TYPE_CHECKING:
    from ndscript.runtime.extension.library import Library
    from ndscript.runtime.limits.settings import Limits

_D = TypeVar("_D")
_text_module = lru_cache(maxsize=16)(module_of)


class _LiveModule(Module):
    """A file that is being run. The values that its names have now come before what its text says."""

    def __init__(self, text: Module, scope: dict[str, Any]) -> None:
        vars(self).update(vars(text))
        self._scope = scope
        self.known: dict[str, TopLevel] = {}

    def lookup(self, name: str, before: int | None = None) -> TopLevel | None:
        if name not in self.known and name in self._scope and (live := self._describe(name, self._scope[name])):
            self.known[name] = live
        return self.known.get(name) or super().lookup(name, before)

    def _describe(self, name: str, value: Any) -> TopLevel | None:
        written = super().lookup(name)
        if isinstance(value, ModuleType):
            return None if isinstance(written, Imported) else Imported(value.__name__, 0, None)
        if (literal := _literal(value)) is not None:
            annotation = written.annotation if isinstance(written, Assigned) else None
            return Assigned(self, name, ast.fix_missing_locations(literal), annotation, len(self.pieces))
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, FunctionType | type) and (written is None or "<locals>" in value.__qualname__):
            return self._foreign(name, value)
        return Variable(name, 1) if written is None else None

    def _foreign(self, name: str, value: FunctionType | type) -> TopLevel | None:
        """A definition from an enclosing function, or from another cell of a notebook."""
        if value.__module__ != self._scope.get("__name__"):
            return Imported(value.__module__, 0, value.__name__)
        filename, line = getattr(value, "_defined_at", None) or _place(value, self.source.name)
        owner = self if filename == self.source.name else _LiveModule(_read(filename, self._scope), self._scope)
        return owner.definition(value.__name__, line)

    def definition(self, name: str, line: int) -> Definition | None:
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


def _literal(value: Any, depth: int = 0) -> ast.expr | None:
    if value is None or type(value) in (bool, int, float, complex, str):
        return ast.Constant(value)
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


def _place(definition: FunctionType | type, filename: str, line: int = sys.maxsize) -> tuple[str, int]:
    """A class does not know its file, but its methods do."""
    members = [definition] if isinstance(definition, FunctionType) else vars(definition).values()
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    codes = [code for code in codes if code.co_qualname.startswith(definition.__qualname__)]
    return (codes[0].co_filename, codes[0].co_firstlineno) if codes else (filename, line)


def _read(filename: str, scope: dict[str, Any]) -> Module:
    linecache.checkcache(filename)
    return _text_module("".join(linecache.getlines(filename, scope)), filename)


@overload
def script(
    definition: _D, *, limits: Limits | None = None, libraries: Iterable[Library] = (), optimize: bool = True
) -> _D: ...
@overload
def script(
    *, limits: Limits | None = None, libraries: Iterable[Library] = (), optimize: bool = True
) -> Callable[[_D], _D]: ...
def script(
    definition: Any = ..., *, limits: Limits | None = None, libraries: Iterable[Library] = (), optimize: bool = True
) -> Any:
    """Compiles a function or a class, with all that it reaches. Raises `CheckError` if it has errors.

    The text is read from its file, and Python's own version of the body is never run.
    """
    if definition is ...:
        return lambda given: _scripted(given, sys._getframe(1), limits, libraries, optimize)
    return _scripted(definition, sys._getframe(1), limits, libraries, optimize)


def _twin(code: ir.Class, scope: dict[str, Any]) -> type | None:
    """The host's own enum or named tuple of the same definition, if it has no code that Python could come to run."""
    type_, live = code.type, scope.get(code.type.name)
    if not isinstance(live, type) or code.methods or code.statics:
        return None
    members = (getattr(member, "fget", member) for base in live.__mro__ for member in vars(base).values())
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    ours = tuple(f"{base.__qualname__}." for base in live.__mro__ if base.__module__ != "enum")
    if any(found.co_qualname.startswith(ours) for found in codes):
        return None
    if isinstance(type_, EnumType) and issubclass(live, enum.Enum):
        return live if {name: member.value for name, member in live.__members__.items()} == type_.values else None
    return live if isinstance(type_, NamedTupleType) and getattr(live, "_fields", None) == tuple(type_.fields) else None


def _scripted(
    definition: _D, caller: FrameType, limits: Limits | None, libraries: Iterable[Library], optimize: bool
) -> _D:
    target: Any = definition
    while isinstance(target, FunctionType) and hasattr(target, "__wrapped__"):
        target = target.__wrapped__
    if not isinstance(target, FunctionType | type) or target.__name__ == "<lambda>":
        raise Error(f"only a function or a class can be scripted, not {definition!r:.60}")
    scope = dict(
        target.__globals__
        if isinstance(target, FunctionType)
        else getattr(sys.modules.get(target.__module__), "__dict__", {})
    )
    if scope.get("__name__") == caller.f_globals.get("__name__"):
        scope |= caller.f_locals
    if isinstance(target, FunctionType):
        scope |= {
            name: cell.cell_contents
            for name, cell in zip(target.__code__.co_freevars, target.__closure__ or ())
            if "empty" not in repr(cell)
        }
    filename, line = _place(
        target,
        scope.get("__file__") or caller.f_code.co_filename,
        caller.f_lineno if caller.f_globals.get("__name__") == target.__module__ else sys.maxsize,
    )
    module = _LiveModule(_read(filename, scope), scope)
    if (found := module.definition(target.__name__, line)) is None:
        raise Error(
            f"the text of `{target.__name__}` cannot be found: a script must be defined in a file or a notebook"
        )
    module.known[target.__name__] = found
    host = host_of(module, [target.__name__], limits, libraries, optimize)
    twins = enumerate(_twin(code, scope) for code in host.program.classes.values())
    host.use_classes({place: twin for place, twin in twins if twin})
    made = host.entry(target.__name__)
    if isinstance(target, FunctionType):
        made.__wrapped__, made.__module__ = target, target.__module__
    elif issubclass(target, tuple | enum.Enum):
        return definition  # Its values pass in and out as they are.
    else:
        made._defined_at = filename, line
    return cast(_D, made)
