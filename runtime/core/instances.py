"""How the objects of a script's classes are laid out. Their members have keys that no attribute of Python's has."""

from typing import Any, NoReturn, Self

from ndscript.runtime.core.values import Device
from ndscript.runtime.errors import ATTRIBUTE_PREFIX, is_fatal
from ndscript.typesys import types

EXACT_CLASSES: dict[types.Type, type] = {
    types.INT: int,
    types.FLOAT: float,
    types.BOOL: bool,
    types.COMPLEX: complex,
    types.STR: str,
    types.NONE: type(None),
    types.DEVICE: Device,
}
PLAIN_TYPES = {python: type_ for type_, python in EXACT_CLASSES.items()}


def attribute_key(name: str) -> str:
    return ATTRIBUTE_PREFIX + name


def method_key(name: str) -> str:
    kind, _, plain = name.rpartition(" ")
    return f"_m{kind}_{plain}"


class ScriptObject:
    """The base of a script's classes."""

    _origins: frozenset[str] = frozenset()  # Of the class and its bases.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object>"

    def __copy__(self) -> Self:
        result = type(self).__new__(type(self), *self.args if isinstance(self, BaseException) else ())
        vars(result).update(vars(self))
        return result


class ScriptClass(type):
    """Each unit makes its own class for a definition, and an object of one is an object of them all."""

    _origins: frozenset[str]

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, ScriptObject) and cls._origins <= value._origins


class Managed:
    """A script's context manager, for Python's `with`. As in TorchScript, it cannot swallow an exception."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        return getattr(self._manager, method_key("__enter__"))()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, trace: object) -> None:
        if not is_fatal(error):
            getattr(self._manager, method_key("__exit__"))(kind and kind.__name__, error, None)


def refuse_cast(wanted: str) -> NoReturn:
    raise TypeError(f"this value is not `{wanted}`, as the script took it to be")
