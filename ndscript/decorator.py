"""`@ndscript.script`: compiling a function or a class of the host's own file, from its text."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache, update_wrapper
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from ndscript.frontend import ir
from ndscript.frontend.checker import tidy
from ndscript.frontend.diagnostics import CheckError
from ndscript.frontend.modules.live import Finder, LiveModule, functions_of, unwrapped
from ndscript.runtime.core.switches import Switches, checked_switches
from ndscript.typesys.errors import Error
from ndscript.typesys.types import EnumType, NamedTupleType
from ndscript.unit import Constructor, analyse, host_of, module_of

if TYPE_CHECKING:
    from ndscript.frontend.modules.index import Definition
    from ndscript.runtime.core.limits import Limits
    from ndscript.runtime.extension.library import Library
    from ndscript.runtime.host.host import Host

_D = TypeVar("_D")
_text_module = lru_cache(maxsize=16)(module_of)


@overload
def script(
    definition: _D,
    *,
    limits: Limits | None = None,
    libraries: Iterable[Library] = (),
    optimize: bool = True,
    native: bool | None = None,
    threads: int | None = None,
) -> _D: ...
@overload
def script(
    *,
    limits: Limits | None = None,
    libraries: Iterable[Library] = (),
    optimize: bool = True,
    native: bool | None = None,
    threads: int | None = None,
) -> Callable[[_D], _D]: ...
def script(
    definition: Any = ...,
    *,
    limits: Limits | None = None,
    libraries: Iterable[Library] = (),
    optimize: bool = True,
    native: bool | None = None,
    threads: int | None = None,
) -> Any:
    """Compiles a function or a class, with all that it reaches. Raises `CheckError` if it has errors.

    The text is read from its file, and Python's own version of the body is never run. The class of an `nn.Module`
    gives a constructor of models.
    """
    switches = checked_switches(optimize, native, threads)
    if definition is ...:
        return lambda given: _scripted(given, sys._getframe(1), limits, libraries, switches)
    return _scripted(definition, sys._getframe(1), limits, libraries, switches)


class ScriptedClass(Constructor):
    """Builds the models of a class of the host's. It keeps the names around that class, since each build reads them."""

    def __init__(self, host: Host, found: Definition, target: Any) -> None:
        diagnostics = analyse(found.module, [target.__name__], libraries=host.table)[1]
        if any(item.severity == "error" for item in diagnostics):
            raise CheckError(tidy(diagnostics, honour_comments=False))
        super().__init__(host, found.module.source.text, found.module.source.name, target.__name__)
        self._file, self.__script__ = found.module, found
        update_wrapper(self, target, updated=())

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[Any, ...]:
        return (vars(self)["__wrapped__"],)

    def __reduce__(self) -> Any:
        return vars(self)["__qualname__"]


def _twin(code: ir.Class, scope: dict[str, Any]) -> type | None:
    """The host's own enum or named tuple of the same definition, if it has no code that Python could come to run."""
    type_, live = code.type, scope.get(code.type.name)
    if not isinstance(live, type) or code.methods or code.statics:
        return None
    if any(functions_of(base) for base in live.__mro__ if base.__module__ != "enum"):
        return None
    if isinstance(type_, EnumType) and issubclass(live, enum.Enum):
        return live if {name: member.value for name, member in live.__members__.items()} == type_.values else None
    return live if isinstance(type_, NamedTupleType) and getattr(live, "_fields", None) == tuple(type_.fields) else None


def _scripted(
    definition: _D,
    caller: FrameType,
    limits: Limits | None,
    libraries: Iterable[Library],
    switches: Switches,
) -> _D:
    target = unwrapped(definition)
    if not isinstance(target, FunctionType | type) or target.__name__ == "<lambda>":
        raise Error(f"only a function or a class can be scripted, not {definition!r:.60}")
    owner = sys.modules.get(target.__module__)
    is_here = caller.f_globals.get("__name__") == target.__module__
    scope = getattr(target, "__globals__", caller.f_globals if is_here else getattr(owner, "__dict__", {}))
    place = (caller.f_code.co_filename, caller.f_lineno) if is_here else (scope.get("__file__", ""), sys.maxsize)
    is_definer = is_here and target.__qualname__.startswith(f"{caller.f_code.co_qualname}.<locals>.")
    around, finder = dict(caller.f_locals) if is_definer else {}, Finder(scope, place, _text_module)
    try:
        if refusal := finder.judge_wrappers(definition):
            raise CheckError([refusal])
        if (found := finder.definition(definition, around)) is None:
            raise Error(
                f"the text of `{target.__name__}` cannot be found: a script must be defined in a file or a notebook"
            )
        assert isinstance(found.module, LiveModule)
        found.module.known[target.__name__] = found
        host = host_of(found.module, [target.__name__], limits, libraries, switches)
        if host.program.constructors:
            return cast(_D, ScriptedClass(host, found, target))
    except BaseException:
        finder.close()
        raise
    finder.close()
    twins = enumerate(_twin(code, {**scope, **around}) for code in host.program.classes.values())
    host.use_classes({place: twin for place, twin in twins if twin})
    made = host.entry(target.__name__)
    if isinstance(target, FunctionType):
        made.__wrapped__, made.__module__ = target, target.__module__
    elif issubclass(target, tuple | enum.Enum):
        return definition  # Its values pass in and out as they are.
    else:
        made.__module__, made.__qualname__ = target.__module__, target.__qualname__
    made.__script__ = found  # For the scripts that use it, with the names that it saw.
    return cast(_D, made)
