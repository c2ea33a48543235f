"""One place that calls a kernel: when it is traced, what is taken to stay the same, and where other calls go."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ndscript.runtime.limits.meter import uncharged
from ndscript.runtime.tracing.calls import followed
from ndscript.runtime.tracing.nesting import leaves, text_of, variables_in
from ndscript.runtime.tracing.standins import SMALL, Number, Traced, is_lent
from ndscript.runtime.tracing.tape import Line, Tape, Untraceable, Variable
from ndscript.typesys.dtypes import name_of
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact
from ndscript.typesys.symbolic import UNKNOWN

Kernel = Callable[..., Any]
_Path = tuple[int | str, ...]
_WORTH_TRACING, _EVERY = 384, 48  # Calls, and how far apart those are that are looked at.
_MOST_TAPES, _MOST_ITEMS = 8, 16
_VARIES = object()
# Nothing of a script is in this text but the ints that it passed. Where numpy objects, the kernel knows what to do.
_TRACED = """
def traced({parameters}):
    while True:
        try:
            {body}
        except Exception:
            break
    return {behind}({parameters})
"""


def _parts(value: Any) -> Sequence[Any]:
    return (value.start, value.stop, value.step) if type(value) is slice else value


def _settings(value: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    """The sizes and the numbers in an argument."""
    if type(value) is np.ndarray:
        yield from (((*path, "size", axis), size) for axis, size in enumerate(value.shape))
    elif type(value) in (int, float):
        yield path, value if value or type(value) is int else _VARIES  # `==` takes -0.0 for 0.0.
    elif type(value) in (list, tuple, slice):
        for index, item in enumerate(_parts(value)[:_MOST_ITEMS]):
            yield from _settings(item, (*path, index))


@cache
def _passing_on(parameters: str) -> CodeType:
    return _compiled(f"def traced({parameters}): return miss({parameters})")


def _compiled(text: str) -> CodeType:
    module = compile(text, "<traced>", "exec")
    return next(part for part in module.co_consts if isinstance(part, CodeType))


class Site:
    """`call` does what `kernel` does. `written` are the places of the arguments that it may change.

    `facts` are true of the arguments, where `int` and `float` stand for any such number.
    An `eager` site traces every call that no tape serves, which is for tests.
    """

    def __init__(self, kernel: Kernel, facts: Sequence[Fact], written: Sequence[int], eager: bool) -> None:
        self._kernel, self._facts, self._written, self._eager = kernel, facts, written, eager
        self._parameters = ", ".join(f"a{index}" for index in range(len(facts)))
        self._names: dict[str, Any] = {"miss": self._missed}
        self.call = FunctionType(_passing_on(self._parameters), self._names)
        self._seen: dict[_Path, Any] = {}
        self._misses = self._tapes = 0
        self._is_widened = True
        self._lock = threading.Lock()

    def _missed(self, *arguments: Any) -> Any:
        self._misses += 1
        if (self._eager or not self._misses % _EVERY) and self._lock.acquire(blocking=False):
            try:
                if self._look_at(arguments) and self._eager:
                    return self.call(*arguments)
            finally:
                self._lock.release()
        return self._kernel(*arguments)

    def _look_at(self, arguments: tuple[Any, ...]) -> bool:
        """Tells whether that has led to a new tape."""
        for path, value in _settings(arguments, ()):
            if (earlier := self._seen.setdefault(path, value)) is not _VARIES and earlier != value:
                self._seen[path], self._is_widened = _VARIES, True
        if not self._eager and self._misses < _WORTH_TRACING * (1 + self._tapes):
            return False
        self._misses, self._tapes = 0, self._tapes + 1
        is_traced = self._trace(arguments)
        if not self._eager and (not is_traced or self._tapes == _MOST_TAPES):
            self._names["miss"] = self._kernel
        return is_traced

    def _trace(self, arguments: tuple[Any, ...]) -> bool:
        # Unless this tape assumes less than the one before, it is for other calls, and that one stays behind it.
        behind = "miss" if self._is_widened else f"earlier{self._tapes}"

        def prepare() -> tuple[Tape, list[Any]]:
            tape = Tape(f"v{self._tapes}_", bool(self._written))
            given = zip(arguments, self._facts)
            made = [self._standing_in(tape, f"a{at}", (at,), *pair) for at, pair in enumerate(given)]
            if not variables_in(made):
                tape.begin_constant()
            return tape, made

        try:
            if (found := followed(self._kernel, prepare)) is None:
                return False
            tape, result = found
            if any(is_lent(leaf) for leaf in leaves(result)) and not self._written:  # Every call would give this one.
                return False
            body = f"\n{' ' * 12}".join(tape.body(_anew(tape, result), variables_in(result)))
            with uncharged():
                code = _compiled(_TRACED.format(parameters=self._parameters, body=body, behind=behind))
        except (Untraceable, Exception):  # The kernel is as right, whatever has gone wrong here.
            return False
        self._names.update(tape.names)
        self._names[f"earlier{self._tapes}"] = FunctionType(self.call.__code__, self._names)
        self.call.__code__, self._is_widened = code, False
        return True

    def _standing_in(self, tape: Tape, name: str, path: _Path, value: Any, fact: Fact) -> Any:
        """What the kernel gets for `value`, which is in the variable `name`. What is not a `fact` is tested."""
        kind, whole = type(value), Variable(tape, name, value)
        if kind is np.ndarray:
            return self._tensor(whole, path, fact)
        if kind in (list, tuple, slice):
            return self._container(whole, path, fact)
        if type(fact) is kind:
            return value
        if value is None or value is ... or kind is bool:
            tape.require(f"{name} is {tape.name_of(value)}", True)
            return value
        if not isinstance(value, int | float | str):
            raise Untraceable
        if fact is not kind:
            tape.require(f"type({name}) is {tape.name_of(kind)}", True)
        if self._seen.get(path) is _VARIES:
            return Number(tape, name, value)
        tape.require(f"{name} == {tape.name_of(value)}", True)
        return value

    def _tensor(self, whole: Variable, path: _Path, fact: Fact) -> Traced:
        tape, name, value = whole._tape, whole._name, whole._example
        if value.size > SMALL and path[0] in self._written:  # It would be copied.
            raise Untraceable
        known = fact if type(fact) is TensorFact else TensorFact()
        sizes = [None if self._seen.get((*path, "size", at)) is _VARIES else n for at, n in enumerate(value.shape)]
        given = known.shape if known.rank is not None else [UNKNOWN] * value.ndim
        tests = [f"type({name}) is {tape.name_of(np.ndarray)}"] * (known.dtype is None)
        if known.dtype != name_of(value.dtype):
            tests.append("({0}.dtype is {1} or {0}.dtype == {1})".format(name, tape.name_of(value.dtype)))
        if tests := tests + [f"{name}.ndim == {value.ndim}"] * (known.rank is None):
            tape.require(" and ".join(tests), True)
        made = Traced(tape, name, value, sizes, lent=path[0] in self._written)
        untested = [f"{name}.shape[{at}] == {size}" for at, size in enumerate(sizes) if size not in (None, given[at])]
        is_whole = len(untested) > 1 and None not in sizes
        made._provided = frozenset([f"{name}.shape == {value.shape}"] if is_whole else untested)
        return made

    def _container(self, whole: Variable, path: _Path, fact: Fact) -> Any:
        tape, name, value = whole._tape, whole._name, whole._example
        items = _parts(value)
        if len(items) > _MOST_ITEMS:
            raise Untraceable
        if type(fact) is not Items:
            length = "" if type(value) is slice else f" and len({name}) == {len(items)}"
            tape.require(f"type({name}) is {tape.name_of(type(value))}{length}", True)
        made = []
        for at, item in enumerate(items):
            part = Variable(tape, tape.new_name(), item)
            code = f"{name}.{('start', 'stop', 'step')[at]}" if type(value) is slice else f"{name}[{at}]"
            known = fact.items[at] if type(fact) is Items else UNKNOWN
            if type(known) is not type(item) or type(item) in (list, tuple, slice):
                tape.add(Line(f"{part._name} = {code}", None, ()))
            made.append(self._standing_in(tape, part._name, (*path, at), item, known))
        return slice(*made) if type(value) is slice else type(value)(made)


def _anew(tape: Tape, result: Any) -> str:
    """Each call gives lists of its own."""
    if type(result) not in (list, tuple):
        return text_of(tape, result)
    items = "".join(f"{_anew(tape, item)}, " for item in result)
    return f"[{items}]" if type(result) is list else f"({items})"
