"""The quick way into a function, for a call by position whose arguments need no conversion.

A call of a small function costs little more than its checks do, so these are written out for each list of parameter
types, without loops. Every other call is passed on to the general way, which has the conversions and the messages.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.runtime.boundary.admission import USUAL_DTYPES
from ndscript.runtime.errors import RunError
from ndscript.typesys import types
from ndscript.typesys.relations import without

if TYPE_CHECKING:
    from ndscript.runtime.boundary.functions import ScriptFunction

_TESTS: dict[types.Type, str] = {
    types.TENSOR: "type({0}) is ndarray and {0}.dtype in USUAL_DTYPES and {0}.flags.aligned",
    types.INT: "type({0}) is int and (-2**30 < {0} < 2**30 or -2**63 <= {0} < 2**63)",
    types.FLOAT: "type({0}) is float",
    types.BOOL: "type({0}) is bool",
    types.STR: "type({0}) is str",
}
# Nothing of a script is in this text: only the number of its parameters, and the tests above.
_ENTRY = """
def make(function, classes):
    def enter({parameters}*rest, **named):
        if not rest and not named{tests}:
            try:
                return function._run({arguments})
            except RunError:
                raise
            except Exception as error:
                raise (made := function._failure(error)) from made.__cause__
        return function._call_generally(*[given for given in ({arguments}) if given is not ABSENT], *rest, **named)
    return enter
"""


class _Absent:
    """Passes no test."""


def _test(type_: types.Type, index: int) -> str | None:
    if isinstance(type_, types.OptionalType):
        test = _test(without(type_, types.NONE), index)
        return test and f"(a{index} is None or {test})"
    if isinstance(type_, types.ClassType):
        return f"type(a{index}) is classes[{index}]"
    return _TESTS[type_].format(f"a{index}") if type_ in _TESTS else None


@lru_cache(maxsize=256)
def _maker(tests: tuple[str, ...]) -> Callable[..., Callable[..., Any]]:
    names = [f"a{index}" for index in range(len(tests))]
    text = _ENTRY.format(
        parameters="".join(f"{name}=ABSENT, " for name in names) + "/, " * bool(names),
        tests="".join(f" and {test}" for test in tests),
        arguments="".join(f"{name}, " for name in names),
    )
    namespace: dict[str, Any] = {
        "ndarray": np.ndarray,
        "USUAL_DTYPES": USUAL_DTYPES,
        "RunError": RunError,
        "ABSENT": _Absent(),
    }
    exec(compile(text, "<entry>", "exec"), namespace)
    make: Callable[..., Callable[..., Any]] = namespace["make"]
    return make


def entry(parameters: Sequence[types.Type], function: ScriptFunction) -> Callable[..., Any]:
    """A call with a container among its arguments is slow to check anyway, and goes the general way."""
    tests = tuple(_test(type_, index) for index, type_ in enumerate(parameters))
    if None in tests:
        return function._call_generally
    linker = function._host.linker
    present = (without(type_, types.NONE) for type_ in parameters)
    classes = [linker.classes.of(type_) if type_ in linker.program.classes else None for type_ in present]
    return _maker(tests)(function, classes)
