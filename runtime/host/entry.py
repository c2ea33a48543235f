"""The quick way into a function, for a call that is plainly right.

A call of a small function costs little more than its checks do, so these are written out for each list of parameter
types. Every other call is passed on to the general way, which has the conversions and the messages.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from ndscript.frontend import ir
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.errors import RunError
from ndscript.runtime.host.fitting import Tests, indented
from ndscript.runtime.host.loans import LATEST_COPY

_ABSENT: Any = object()  # Passes no test.
_RUN = """\
try:
    return function._run({values})
except RunError:
    raise
except Exception as error:
    raise (made := function._failure(error)) from made.__cause__"""


class Callee(Protocol):
    _linker: Linker
    _admit: list[Callable[[Any], Any]]
    _run: Callable[..., Any]

    def _call_generally(self, /, *positional: Any, **named: Any) -> Any: ...

    def _failure(self, error: Exception) -> RunError: ...


def _default(parameter: ir.Parameter) -> Any:
    is_literal = type(parameter.default) is ir.Constant and type(parameter.default.value) in (int, float, bool, str)
    value = getattr(parameter.default, "value", _ABSENT)
    return value if is_literal or (value is None and type(parameter.default) is ir.Constant) else _ABSENT


def _check(tests: Tests, parameter: ir.Parameter, index: int) -> tuple[list[str], str]:
    """The lines that test one argument, and the variable to pass for it."""
    given = value = f"a{index}"
    if (lines := tests.of(parameter.type, given)) is None:
        value = f"b{index}"
        lines = tests.refusing(f"{given} is ABSENT or ({value} := admitted({index}, {given})) is ABSENT")
    if _default(parameter) is not _ABSENT:
        lines = [f"if {given} is ABSENT: {given} = {value} = defaults[{index}]", "else:", *indented(lines)]
    return lines, value


def entry(parameters: list[ir.Parameter], function: Callee) -> Callable[..., Any]:
    """For parameters that can all be given by position."""
    defaults = [_default(parameter) for parameter in parameters]
    places = {part.variable.name: index for index, part in enumerate(parameters) if part.kind == "either"}
    required = max((index + 1 for index, default in enumerate(defaults) if default is _ABSENT), default=0)

    def admitted(index: int, value: Any) -> Any:
        try:
            before, result = LATEST_COPY[0], function._admit[index](value)
            return result if LATEST_COPY[0] is before else _ABSENT
        except Exception:  # The general way meets it again, and explains it.
            return _ABSENT

    def otherwise(rest: tuple[Any, ...], named: dict[str, Any], *leading: Any) -> Any:
        given = [value for value in leading if value is not _ABSENT]
        if named and not rest:
            arranged, count = given + defaults[len(given) :], len(given)
            for name, value in named.items():
                if places.get(name, -1) < count:
                    break
                arranged[places[name]] = value
            else:
                if count >= required or not any(value is _ABSENT for value in arranged):
                    return enter(*arranged)
        return function._call_generally(*given, *rest, **named)

    names = [f"a{index}" for index in range(len(parameters))]
    tests = Tests(function._linker, f"return otherwise(rest, named, {', '.join(names)})")
    checks = [_check(tests, parameter, index) for index, parameter in enumerate(parameters)]
    body = [*tests.refusing("rest or named"), *(line for lines, _ in checks for line in lines)]
    body += _RUN.format(values=", ".join(value for _, value in checks)).splitlines()
    head = f"enter({''.join(f'{name}=ABSENT, ' for name in names)}{'/, ' * bool(names)}*rest, **named)"
    known = {"function": function, "defaults": defaults, "admitted": admitted, "otherwise": otherwise}
    enter = tests.function(head, body, **known, RunError=RunError, ABSENT=_ABSENT)
    return enter
