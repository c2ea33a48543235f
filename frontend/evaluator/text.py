"""`str`, `repr` and the three ways to format. A text is paid for as it grows, and never shows an object of ours."""

from __future__ import annotations

import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from ndscript.frontend.evaluator.internals import ABSENT, Native
from ndscript.frontend.evaluator.machine import MAX_NESTING, Machine, Undecided
from ndscript.frontend.evaluator.operations import DICT_VIEWS, get_item, known, number, plain, special, type_name
from ndscript.frontend.evaluator.values import Class, Function, Instance, Record, Tensor, TorchName

_PERCENT = re.compile(r"%(?:\(([^()]*)\))?([-+ #0]*\d*(?:\.\d*)?)(.?)", re.DOTALL)
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}"}


def joined(machine: Machine, separator: str, parts: Sequence[str]) -> str:
    machine.reserve(sum(map(len, parts)) + len(separator) * len(parts), 2)
    return separator.join(parts)


def shown(machine: Machine, value: Any, depth: int = 0) -> str:
    """As `repr`."""
    machine.step()
    if depth > MAX_NESTING:
        raise machine.limit("it is nested too deeply")
    if (result := special(machine, known(value), "__repr__")) is not ABSENT:
        return str.__str__(known(result))
    value = plain(value)
    machine.require_whole(value)

    def inner(item: Any) -> str:
        return shown(machine, item, depth + 1)

    if type(value) is Record:
        fields = [f"{name}={inner(item)}" for name, item in zip(machine.attribute(value, "_fields"), value)]
        return f"{value.cls.name}({joined(machine, ', ', fields)})"
    if isinstance(value, dict):
        return "{" + joined(machine, ", ", [f"{inner(key)}: {inner(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, DICT_VIEWS):
        return f"{type_name(value)}({inner(list(value))})"
    if brackets := next((pair for kind, pair in _BRACKETS.items() if isinstance(value, kind)), None):
        comma = "," if isinstance(value, tuple) and len(value) == 1 else ""
        body = joined(machine, ", ", [inner(item) for item in value])
        return f"{brackets[0]}{body}{comma}{brackets[1]}" if body or brackets != "{}" else "set()"
    if isinstance(value, str | bytes):
        machine.reserve(len(value), 4)
    if value is None or value is ... or isinstance(value, str | bytes | int | float | complex | range | type):
        return repr(value)
    if (arguments := _exception_arguments(value)) is not None:
        return f"{type_name(value)}({joined(machine, ', ', [inner(item) for item in arguments])})"
    if type(value) is Class:
        return f"<class '{machine.name_of(value.module)}.{value.name}'>"
    if type(value) is Function or type(value) is Native:
        return f"<function {machine.attribute(value, '__name__')}>"
    return value.path if type(value) is TorchName else f"<{type_name(value)} object>"


def _exception_arguments(value: Any) -> Any:
    if type(value) is Instance and issubclass(value.cls.native or object, BaseException):
        return value.attributes.get("args", ())
    return value.args if isinstance(value, BaseException) else None


def text_of(machine: Machine, value: Any) -> str:
    """As `str`."""
    if isinstance(value, str):
        return str.__str__(value)
    if (result := special(machine, value, "__str__")) is not ABSENT:
        return str.__str__(known(plain(result)))
    if (arguments := _exception_arguments(value)) is not None:
        if len(arguments) == 1:
            return (shown if isinstance(value, KeyError) else text_of)(machine, arguments[0])
        return shown(machine, arguments) if arguments else ""
    return plain(value) if type(plain(value)) is str else shown(machine, value)


def _reserve_widths(machine: Machine, specification: str) -> None:
    for digits in re.findall(r"\d+", specification):
        machine.reserve(int(digits[:12]), 2)


def formatted(machine: Machine, value: Any, specification: str = "", conversion: str | None = None) -> str:
    if conversion:
        value = text_of(machine, value) if conversion == "s" else shown(machine, value)
        value = value.encode("ascii", "backslashreplace").decode() if conversion == "a" else value
    if (result := special(machine, value, "__format__", specification)) is not ABSENT:
        return str.__str__(known(result))
    if not specification:
        return text_of(machine, value)
    _reserve_widths(machine, specification)
    value = number(machine, value, "__float__") if type(value) is Tensor else known(plain(value))
    if not isinstance(value, str | int | float | complex):
        raise TypeError(f"unsupported format string passed to {type_name(value)}.__format__")
    return format(value, specification)


def format_fields(machine: Machine, template: str, positional: Sequence[Any], named: Mapping[str, Any]) -> str:
    """As `str.format`. A field reaches an attribute only as the script itself could."""
    automatic = iter(range(len(template)))

    def expand(text: str, depth: int) -> str:
        parts = []
        for literal, field, specification, conversion in string.Formatter().parse(text):
            machine.step()
            parts.append(literal)
            if field is None:
                continue
            if depth > 1:
                raise ValueError("Max string recursion exceeded")
            first, *path = re.split(r"(?=[.\[])", field)
            value = named[first] if first and not first.isdigit() else positional[int(first or next(automatic))]
            for part in path:
                machine.step()
                key = part[1:].removesuffix("]")
                if part[0] == ".":
                    value = machine.attribute(value, key)
                else:
                    value = get_item(machine, value, int(key) if key.isdigit() else key)
            parts.append(formatted(machine, value, expand(specification or "", depth + 1), conversion))
            machine.reserve(len(parts[-1]), 1)
        return joined(machine, "", parts)

    return expand(template, 0)


def percent(machine: Machine, template: str, values: Any) -> str:
    waiting = list(reversed(values)) if isinstance(values, tuple) else [values]
    parts, end = [], 0
    for found in _PERCENT.finditer(template):
        machine.step()
        key, flags, letter = found.groups()
        parts.append(template[end : found.start()])
        end = found.end()
        if letter == "%":
            parts.append("%")
            continue
        if letter == "*":
            raise Undecided(machine.unknown("`%*` is not supported"))
        if key is None and not waiting:
            raise TypeError("not enough arguments for format string")
        value = waiting.pop() if key is None else get_item(machine, values, key)
        _reserve_widths(machine, flags)
        if letter in ("s", "r", "a"):
            value, letter = formatted(machine, value, "", letter), "s"
        parts.append(f"%{flags}{letter}" % (number(machine, value, "__float__"),))
        machine.reserve(len(parts[-1]), 1)
    if waiting and not isinstance(values, dict):
        raise TypeError("not all arguments converted during string formatting")
    return joined(machine, "", [*parts, template[end:]])
