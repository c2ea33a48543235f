"""What the host sees of one checked program: its functions, and the methods and attributes of its objects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from functools import cache, partial, wraps
from typing import Any

from ndscript.frontend import ir
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.classes import PROTOCOL, value_class
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.instances import attribute_key
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.switches import DEFAULTS, Switches
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.errors import ArgumentError
from ndscript.runtime.host.conversion import ENDLESS, Converters, MisfitError, readable
from ndscript.runtime.host.functions import Overloaded, ScriptFunction
from ndscript.runtime.host.loans import Loans
from ndscript.runtime.host.shapes import MemberCheck, member_check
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
    def __init__(
        self,
        program: ir.Program,
        limits: Limits | None = None,
        table: Table | None = None,
        switches: Switches = DEFAULTS,
    ) -> None:
        self.table = table or Table()
        self.program = program
        self.linker = Linker(program, limits, switches)
        self.converters = Converters(self.linker)
        self.linker.classes.on_made = self._complete
        self.own_classes: dict[int, type] = {}
        self.token, self.pickled = "", b""  # See `pickling`.
        self._entries: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """The libraries and the host's own classes are left to the caller's pickler, which may know more ways."""
        from ndscript.runtime.host.pickling import dumped, token_of

        linker = self.linker
        with unforked(), linker.lock:
            self.pickled = self.pickled or dumped(self.program, self.table)
        classes = {place: found for place, found in self.own_classes.items() if "<locals>" not in found.__qualname__}
        settings = linker.context.limits, linker.switches, self.table.libraries, classes
        return _restored_host, (type(self), token_of(self), self.pickled, *settings)

    def __deepcopy__(self, memo: object) -> Host:
        return self

    def use_classes(self, classes: dict[int, type]) -> None:
        """Has the host's own enums and named tuples stand for the program's classes at these places."""
        self.own_classes, listed = classes, list(self.program.classes)
        for place, result in classes.items():
            self.linker.classes.provide(listed[place], result)

    def callable(self, function: ir.Function) -> ScriptFunction:
        return ScriptFunction(self.linker, self.converters, function)

    def entry(self, name: str) -> Any:
        with unforked(), self.linker.lock:
            if name not in self._entries:
                self._entries[name] = self._made_entry(name)
            return self._entries[name]

    def class_at(self, key: Any) -> Any:
        """The class that `key_of` gave `key` for, ready for use."""
        with unforked(), self.linker.lock:
            result = self.linker.classes.of(list(self.program.classes)[key])
            self.linker.link()
            return result

    def key_of(self, code: ir.Class) -> object:
        return list(self.program.classes).index(code.type)

    def state_of(self, value: Any) -> dict[str, Any]:
        return dict(vars(value))

    def _made_entry(self, name: str) -> Any:
        found = self.program.entries[name]
        if isinstance(found, ir.Class):
            return type(name, (), {}) if isinstance(found.type, InterfaceType) else self.class_at(self.key_of(found))
        functions = [self.callable(function) for function in found]
        result = functions[0] if len(functions) == 1 else Overloaded(functions)
        result.found_by = Host.entry, (self, name)
        return result

    def _lazily(self, function: ir.Function) -> Callable[..., Any]:
        result = cache(partial(self.callable, function))

        def call(*positional: Any, **named: Any) -> Any:
            return result()(*positional, **named)

        call.__name__, call.__qualname__, call.__doc__ = function.name.rpartition(".")[2], function.name, function.doc
        vars(call)["_linker"] = self.linker  # As a `ScriptFunction` has.
        vars(call)["_callee"] = lambda *positional, **named: result()
        return call

    def _complete(self, result: Any, code: ir.Class) -> None:
        owner = self if isinstance(code.type, ClassType) or code.methods or code.statics else None
        result.__reduce_ex__ = lambda value, protocol: _reduced(owner, code, value)
        self._expose(result, code)

    def _expose(self, python_class: type, code: ir.Class) -> None:
        members: dict[str, Any] = {
            name: staticmethod(self._lazily(function)) for name, function in code.statics.items()
        }
        shapes = member_check(self.program, code.type)
        for name, type_ in code.type.attributes.items() if isinstance(code.type, ClassType) else ():
            members[name] = property(partial(_get, name), partial(self._set, name, type_, shapes=shapes))
        for name, function in code.methods.items():
            kind, _, plain = name.rpartition(" ")
            if kind in ("get", "constant"):
                setter = code.methods.get(f"set {plain}")
                members[plain] = property(self._lazily(function), self._lazily(setter) if setter else None)
            elif not kind and name not in PROTOCOL:
                members[name] = self._lazily(function)
        if shapes and "__init__" in members:
            members["__init__"] = _held_to(shapes, members["__init__"])
        for name, member in members.items():
            if name in SPECIAL or not (
                name.startswith(("__", "_a_", "_m", "_origins")) or name in getattr(python_class, "__members__", ())
            ):
                setattr(python_class, name, member)

    def _set(self, name: str, type_: Type, owner: Any, value: Any, shapes: MemberCheck | None = None) -> None:
        try:
            with Loans() as loans:
                admitted = self.converters.linked(type_)(value)
                if shapes and (complaint := shapes.of_one(name, admitted)):
                    raise MisfitError(complaint[1])
                setattr(owner, attribute_key(name), admitted)
            loans.write_back()
        except RecursionError:
            raise ArgumentError(f"the attribute `{name}` {ENDLESS}") from None
        except MisfitError as error:
            raise ArgumentError(f"the attribute `{name}{error.path}` {error.problem}") from None


def _held_to(shapes: MemberCheck, initialise: Callable[..., Any]) -> Callable[..., None]:
    @wraps(initialise)
    def call(made: Any, /, *positional: Any, **named: Any) -> None:
        initialise(made, *positional, **named)
        if complaint := shapes.of_whole(made):
            raise ArgumentError(f"the attribute `{complaint[0]}` of `{type(made).__name__}` {complaint[1]}")

    return call


def _get(name: str, owner: Any) -> Any:
    return readable(getattr(owner, attribute_key(name)))


def _reduced(host: Host | None, code: ir.Class, value: Any) -> tuple[Any, ...]:
    """An enum or a named tuple without methods belongs to no unit, and is pickled without one."""
    if isinstance(value, Enum | tuple) or host is None:
        content = value._name_ if isinstance(value, Enum) else tuple(value)
        return _restored, (host, host.key_of(code) if host else replace(code, annotations={}), content)
    arguments = value.args if isinstance(value, BaseException) else ()
    return _restored, (host, host.key_of(code), arguments, host.linker.has_sparse), host.state_of(value)


def _restored(host: Host | None, key: Any, content: Any, has_sparse: bool = False) -> Any:
    if host and has_sparse:
        host.linker.meet_sparse()
    python_class: Any = host.class_at(key) if host else value_class(key)
    if issubclass(python_class, Enum):
        return python_class[content]
    return (
        tuple.__new__(python_class, content)
        if issubclass(python_class, tuple)
        else python_class.__new__(python_class, *content)
    )


def _restored_host(
    kind: type[Host],
    token: str,
    pickled: bytes,
    limits: Limits | None,
    switches: Switches,
    libraries: Any,
    classes: dict[int, type],
) -> Host:
    from ndscript.runtime.host.pickling import loaded, received

    def make() -> Host:
        table = Table.of(libraries)
        host = kind(loaded(pickled, table), limits, table, switches)
        host.pickled = pickled
        host.use_classes(classes)
        return host

    return received(token, make)
