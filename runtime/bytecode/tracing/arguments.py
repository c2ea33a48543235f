"""The arguments of a tape: what is taken to stay the same from call to call, and the guards of that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.tracing.proxies import SMALL, Number, Traced
from ndscript.runtime.bytecode.tracing.tape import Line, Tape, Untraceable, Variable
from ndscript.typesys.dtypes import name_of
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact
from ndscript.typesys.symbolic import UNKNOWN

_Path = tuple[int | str, ...]
_MOST_ITEMS = 16
_VARIES = object()


def _parts(value: Any) -> Sequence[Any]:
    return (value.start, value.stop, value.step) if type(value) is slice else value


def _settings(value: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    """The sizes and numbers in an argument."""
    if type(value) is np.ndarray:
        yield from (((*path, "size", axis), size) for axis, size in enumerate(value.shape))
    elif type(value) in (int, float):
        yield path, value if value or type(value) is int else _VARIES  # `==` takes -0.0 for 0.0.
    elif type(value) in (list, tuple, slice):
        for index, item in enumerate(_parts(value)[:_MOST_ITEMS]):
            yield from _settings(item, (*path, index))


class Arguments:
    """`facts` are true of them, where `int` and `float` stand for any such number. Those at `written` may change."""

    def __init__(self, facts: Sequence[Fact], written: Sequence[int]) -> None:
        self._facts, self._written = facts, written
        self._seen: dict[_Path, Any] = {}
        self.names = ", ".join(f"a{index}" for index in range(len(facts)))

    def note(self, given: tuple[Any, ...]) -> bool:
        """Tells whether something varies that had not so far."""
        settings = (setting for at, value in enumerate(given) for setting in _settings(value, (at,)))
        found = [(path, value, self._seen.setdefault(path, value)) for path, value in settings]
        varying = [path for path, value, earlier in found if earlier is not _VARIES and earlier != value]
        self._seen.update(dict.fromkeys(varying, _VARIES))
        return bool(varying)

    def proxies(self, tape: Tape, given: tuple[Any, ...]) -> list[Any]:
        return [self._proxy(tape, f"a{at}", (at,), *pair) for at, pair in enumerate(zip(given, self._facts))]

    def _proxy(self, tape: Tape, name: str, path: _Path, value: Any, fact: Fact) -> Any:
        """What the kernel gets for `value`, which is in the variable `name`. What is not a `fact` is tested."""
        kind, whole = type(value), Variable(tape, name, value)
        if kind is np.ndarray:
            return self._tensor(whole, path, fact)
        if isinstance(value, np.generic):  # A tensor that `lowering.unboxing` has seen to.
            tape.require(f"type({name}) is {tape.name_of(kind)}", True)
            return Traced(tape, name, value, ())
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
        tests = [f"type({name}) is {tape.name_of(np.ndarray)}"] * (known.dtype is None or not known.rank)
        if known.dtype != name_of(value.dtype):
            tests.append("({0}.dtype is {1} or {0}.dtype == {1})".format(name, tape.name_of(value.dtype)))
        if tests := tests + [f"{name}.ndim == {value.ndim}"] * (known.rank is None):
            tape.require(" and ".join(tests), True)
        proxy = Traced(tape, name, value, sizes, lent=path[0] in self._written)
        untested = [f"{name}.shape[{at}] == {size}" for at, size in enumerate(sizes) if size not in (None, given[at])]
        is_whole = len(untested) > 1 and None not in sizes
        proxy._provided = frozenset([f"{name}.shape == {value.shape}"] if is_whole else untested)
        return proxy

    def _container(self, whole: Variable, path: _Path, fact: Fact) -> Any:
        tape, name, value = whole._tape, whole._name, whole._example
        items = _parts(value)
        if len(items) > _MOST_ITEMS:
            raise Untraceable
        if type(fact) is not Items:
            length = "" if type(value) is slice else f" and len({name}) == {len(items)}"
            tape.require(f"type({name}) is {tape.name_of(type(value))}{length}", True)
        proxies = []
        for at, item in enumerate(items):
            part = Variable(tape, tape.new_name(), item)
            code = f"{name}.{('start', 'stop', 'step')[at]}" if type(value) is slice else f"{name}[{at}]"
            known = fact.items[at] if type(fact) is Items else UNKNOWN
            if type(known) is not type(item) or type(item) in (list, tuple, slice):
                tape.add(Line(f"{part._name} = {code}", None, ()))
            proxies.append(self._proxy(tape, part._name, (*path, at), item, known))
        return slice(*proxies) if type(value) is slice else type(value)(proxies)
