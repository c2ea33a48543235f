"""`re`. A match cannot be interrupted, so its worst case is worked out, and paid for, before it begins."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from ndscript.frontend.evaluator.internals import Native, View
from ndscript.frontend.evaluator.machine import Machine
from ndscript.frontend.evaluator.operations import known, plain

_MAX_PATTERN, _MAX_WAYS = 2000, 10**9
_WAYS_PER_STEP = 400


def _ways(parts: Any, size: int) -> int:
    """In how many ways at most a parsed pattern can be tried at one place of a text of `size` characters."""
    total = 1
    for operation, argument in parts:
        match str(operation):
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, inner = argument
                turns = min(most, max(size, least))
                total *= (turns - least + 1) * (least // (size + 1) + 1) * _ways(inner, size) ** min(turns, 64)
            case "BRANCH":
                total *= sum(_ways(option, size) for option in argument[1])
            case "SUBPATTERN" | "ASSERT" | "ASSERT_NOT":
                total *= _ways(argument[-1], size)
            case "ATOMIC_GROUP":
                total *= _ways(argument, size)
            case "GROUPREF_EXISTS":
                total = _MAX_WAYS
        total = min(total, _MAX_WAYS)
    return total


def _compiled(machine: Machine, pattern: Any, flags: int, text: str) -> re.Pattern[str]:
    if type(pattern) is View:
        pattern, flags = pattern.members["pattern"], pattern.members["flags"]
    if len(pattern) > _MAX_PATTERN:
        raise machine.limit("its pattern is too long")
    flags &= ~re.DEBUG
    with warnings.catch_warnings(action="ignore"):
        ways = _ways(import_module("re._parser").parse(pattern, flags), len(text)) * (len(text) + 1)
        if ways >= _MAX_WAYS:
            raise machine.limit("its pattern could take too long to match")
        machine.step(10 * len(pattern) + ways * (1 + len(pattern) // 32) // _WAYS_PER_STEP)
        return re.compile(pattern, flags)


def _view(found: re.Match[str] | None) -> View | None:
    def method(name: str) -> Native:
        return Native(name, lambda _, *positional, **named: getattr(found, name)(*positional, **named))

    names = ("group", "groups", "groupdict", "start", "end", "span", "__getitem__")
    return found and View("match", {name: method(name) for name in names})


def _searching(name: str, present: Callable[[Any], Any]) -> Callable[..., Any]:
    def run(machine: Machine, pattern: Any, string: Any, flags: int = 0) -> Any:
        compiled = _compiled(machine, pattern, flags, text := plain(string))
        machine.reserve(len(text) * (compiled.groups + 1))
        return present(getattr(compiled, name)(text))

    return run


def _split(machine: Machine, pattern: Any, string: Any, maxsplit: int = 0, flags: int = 0) -> Any:
    compiled = _compiled(machine, pattern, flags, text := plain(string))
    machine.reserve(len(text) * (compiled.groups + 1))
    return compiled.split(text, maxsplit)


def _substitute(machine: Machine, pattern: Any, repl: Any, string: Any, count: int = 0, flags: int = 0) -> str:
    size = len(text := plain(string))

    def replacement(found: re.Match[str]) -> Any:
        nonlocal size
        if isinstance(repl, str):
            machine.reserve(len(repl) + repl.count("\\") * len(text), 1)
        part = found.expand(repl) if isinstance(repl, str) else known(machine.apply(repl, (_view(found),)))
        size += len(part)
        machine.reserve(size, 0)
        machine.step(10)
        return part

    return _compiled(machine, pattern, flags, text).sub(replacement, text, count)


def _with_pattern(function: Callable[..., Any], pattern: View, machine: Machine, /, *given: Any, **named: Any) -> Any:
    return function(machine, pattern, *given, **named)


def _compile(machine: Machine, pattern: Any, flags: int = 0) -> View:
    compiled = _compiled(machine, pattern, flags, "")
    view = View("pattern", {"pattern": compiled.pattern, "flags": compiled.flags})
    view.members |= {name: Native(name, partial(_with_pattern, run, view)) for name, run in _FUNCTIONS.items()}
    return view


def _escape(machine: Machine, text: str) -> str:
    machine.reserve(2 * len(text), 2)
    return re.escape(text)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _searching(name, _view) for name in ("match", "fullmatch", "search")},
    "findall": _searching("findall", list),
    "finditer": _searching("finditer", lambda matches: map(_view, matches)),
    "split": _split,
    "sub": _substitute,
}
_OTHERS: dict[str, Callable[..., Any]] = {"compile": _compile, "escape": _escape}
NAMES: dict[str, Any] = {
    **{f"re.{name}": Native(name, run) for name, run in (_FUNCTIONS | _OTHERS).items()},
    **{f"re.{name}": int(getattr(re, name)) for name in "I IGNORECASE M MULTILINE S DOTALL X VERBOSE A ASCII".split()},
}
