"""The quick way into a function, for a call that is plainly right.

A call of a small function costs little more than its checks do, so these are written out for each list of parameter
types, without loops. Every other call is passed on to the general way, which has the conversions and the messages.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.boundary.admission import LATEST_COPY, USUAL_DTYPES
from ndscript.runtime.errors import RunError
from ndscript.typesys import types
from ndscript.typesys.relations import without

if TYPE_CHECKING:
    from ndscript.runtime.boundary.functions import ScriptFunction

_ABSENT: Any = object()  # Passes no test.
_TESTS: dict[types.Type, str] = {
    types.TENSOR: "type({0}) is ndarray and {0}.dtype in USUAL_DTYPES and {0}.flags.aligned",
    types.INT: "type({0}) is int and (-2**30 < {0} < 2**30 or -2**63 <= {0} < 2**63)",
    types.FLOAT: "type({0}) is float",
    types.BOOL: "type({0}) is bool",
    types.STR: "type({0}) is str",
}
# Nothing of a script is in this text: only the number of its parameters, and the tests above.
_ENTRY = """
def make(function, classes, defaults, admitted, otherwise):
    def enter({parameters}*rest, **named):
        if not rest and not named{tests}:
            try:
                return function._run({values})
            except RunError:
                raise
            except Exception as error:
                raise (made := function._failure(error)) from made.__cause__
        return otherwise([given for given in ({given}) if given is not ABSENT], rest, named)
    return enter
"""


def _test(type_: types.Type, index: int) -> str | None:
    if isinstance(type_, types.OptionalType):
        test = _test(without(type_, types.NONE), index)
        return test and f"(a{index} is None or {test})"
    if isinstance(type_, types.ClassType):
        return f"type(a{index}) is classes[{index}]"
    return _TESTS[type_].format(f"a{index}") if type_ in _TESTS else None


def _default(parameter: ir.Parameter) -> Any:
    is_literal = type(parameter.default) is ir.Constant and type(parameter.default.value) in (int, float, bool, str)
    value = getattr(parameter.default, "value", _ABSENT)
    return value if is_literal or (value is None and type(parameter.default) is ir.Constant) else _ABSENT


def _check(parameter: ir.Parameter, index: int) -> tuple[str, str]:
    """The test of one argument, and the value to pass for it."""
    test, value = _test(parameter.type, index), f"a{index}"
    if test is None:
        test, value = f"a{index} is not ABSENT and (b{index} := admitted({index}, a{index})) is not ABSENT", f"b{index}"
    if _default(parameter) is _ABSENT:
        return test, value
    return f"(a{index} is ABSENT or {test})", f"defaults[{index}] if a{index} is ABSENT else {value}"


@lru_cache(maxsize=256)
def _maker(checks: tuple[tuple[str, str], ...]) -> Callable[..., Callable[..., Any]]:
    names = [f"a{index}" for index in range(len(checks))]
    text = _ENTRY.format(
        parameters="".join(f"{name}=ABSENT, " for name in names) + "/, " * bool(names),
        tests="".join(f" and {test}" for test, _ in checks),
        values=", ".join(value for _, value in checks),
        given="".join(f"{name}, " for name in names),
    )
    namespace: dict[str, Any] = {"ndarray": np.ndarray, "USUAL_DTYPES": USUAL_DTYPES}
    namespace.update(RunError=RunError, ABSENT=_ABSENT)
    exec(compile(text, "<entry>", "exec"), namespace)
    make: Callable[..., Callable[..., Any]] = namespace["make"]
    return make


def entry(parameters: list[ir.Parameter], function: ScriptFunction) -> Callable[..., Any]:
    """For parameters that can all be given by position."""
    linker, admit = function._host.linker, function._admit
    present = (without(parameter.type, types.NONE) for parameter in parameters)
    classes = [linker.classes.of(type_) if type_ in linker.program.classes else None for type_ in present]
    defaults = [_default(parameter) for parameter in parameters]
    places = {part.variable.name: index for index, part in enumerate(parameters) if part.kind == "either"}
    required = max((index + 1 for index, default in enumerate(defaults) if default is _ABSENT), default=0)

    def admitted(index: int, value: Any) -> Any:
        try:
            before, made = LATEST_COPY[0], admit[index](value)
            return made if LATEST_COPY[0] is before else _ABSENT
        except Exception:  # The general way meets it again, and explains it.
            return _ABSENT

    def otherwise(given: list[Any], rest: tuple[Any, ...], named: dict[str, Any]) -> Any:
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

    checks = tuple(_check(parameter, index) for index, parameter in enumerate(parameters))
    enter = _maker(checks)(function, classes, defaults, admitted, otherwise)
    return enter
