"""What the host sees of one checked program: its functions, and the methods and attributes of its objects."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.boundary.admission import Admission, MisfitError
from ndscript.runtime.boundary.functions import Overloaded, ScriptFunction
from ndscript.runtime.classes import PROTOCOL
from ndscript.runtime.emit.linker import Linker
from ndscript.runtime.errors import ArgumentError
from ndscript.runtime.instances import attribute_key
from ndscript.runtime.limits.settings import Limits
from ndscript.typesys.types import ClassType, InterfaceType, Type

# The special methods that the host may use through Python's syntax. Python calls no other by itself.
_OPERATORS = ("add sub mul truediv floordiv mod pow matmul and or xor lshift rshift").split()
SPECIAL = {
    *(f"__{prefix}{name}__" for name in _OPERATORS for prefix in ("", "r", "i")),
    *(
        f"__{name}__"
        for name in ("init call getitem setitem delitem contains neg pos invert abs int float enter exit").split()
    ),
}


class Host:
    def __init__(self, program: ir.Program, limits: Limits | None = None, optimize: bool = True) -> None:
        self.program = program
        self.linker = Linker(program, limits, optimize)
        self.admission = Admission(self.linker)
        self.linker.classes.on_made = self._expose

    def entry(self, name: str) -> Any:
        found = self.program.entries[name]
        if isinstance(found, ir.Class):
            with self.linker.lock:
                made = (
                    self.linker.classes.of(found.type)
                    if not isinstance(found.type, InterfaceType)
                    else type(name, (), {})
                )
                self.linker.link()
                return made
        functions = [ScriptFunction(self, function) for function in found]
        return functions[0] if len(functions) == 1 else Overloaded(functions)

    def _lazily(self, function: ir.Function) -> Callable[..., Any]:
        made = cache(partial(ScriptFunction, self, function))

        def call(*positional: Any, **named: Any) -> Any:
            return made()(*positional, **named)

        call.__name__, call.__qualname__, call.__doc__ = function.name.rpartition(".")[2], function.name, function.doc
        return call

    def _expose(self, made: type, code: ir.Class) -> None:
        members: dict[str, Any] = {
            name: staticmethod(self._lazily(function)) for name, function in code.statics.items()
        }
        for name, type_ in code.type.attributes.items() if isinstance(code.type, ClassType) else ():
            members[name] = property(partial(_get, name), partial(self._set, name, type_))
        for name, function in code.methods.items():
            kind, _, plain = name.rpartition(" ")
            if kind in ("get", "constant"):
                setter = code.methods.get(f"set {plain}")
                members[plain] = property(self._lazily(function), self._lazily(setter) if setter else None)
            elif not kind and name not in PROTOCOL:
                members[name] = self._lazily(function)
        for name, member in members.items():
            if name in SPECIAL or not (
                name.startswith(("__", "_a_", "_m", "_origins")) or name in getattr(made, "__members__", ())
            ):
                setattr(made, name, member)

    def _set(self, name: str, type_: Type, owner: Any, value: Any) -> None:
        try:
            with self.linker.lock:
                admit = self.admission.of(type_)
                self.linker.link()
            setattr(owner, attribute_key(name), admit(value))
        except MisfitError as error:
            raise ArgumentError(f"the attribute `{name}{error.path}` {error.problem}") from None


def _get(name: str, owner: Any) -> Any:
    return getattr(owner, attribute_key(name))
