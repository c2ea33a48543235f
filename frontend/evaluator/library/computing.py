"""`math`, `operator` and `itertools`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from ndscript.frontend import vocabulary
from ndscript.frontend.evaluator.internals import Native
from ndscript.frontend.evaluator.library.builtins import folded, numeric, stacked
from ndscript.frontend.evaluator.machine import MAX_BITS, Machine
from ndscript.frontend.evaluator.operations import get_item, iterate, known, listed, number, set_item, truth
from ndscript.frontend.evaluator.operators import (
    ARITHMETIC,
    MIRRORED,
    binary,
    compare,
    contains,
    identical,
    same,
    unary,
)

_LARGEST_FACTORIAL = 500


def _counting(function: Callable[..., int]) -> Callable[..., int]:
    def run(machine: Machine, *numbers: Any) -> Any:
        if (numbers and numbers[-1] > _LARGEST_FACTORIAL) or (len(numbers) > 1 and numbers[0] > 1 << 32):
            raise machine.limit("it is far too large for an int")
        machine.step(100)
        return numeric(function, "__index__")(machine, *numbers)

    return run


def _lcm(machine: Machine, *numbers: int) -> int:
    if sum(int.bit_length(item) for item in numbers) > MAX_BITS:
        raise machine.limit("it is far too large for an int")
    return math.lcm(*numbers)


def _fsum(machine: Machine, items: Any) -> float:
    return math.fsum(number(machine, item, "__float__") for item in iterate(machine, items))


def _getter(fetch: Callable[[Machine, Any, Any], Any]) -> Callable[..., Native]:
    def get(keys: tuple[Any, ...], machine: Machine, owner: Any) -> Any:
        items = tuple(fetch(machine, owner, key) for key in iterate(machine, keys))
        return items[0] if len(keys) == 1 else items

    return lambda _, *keys: Native("getter", partial(get, keys))


def _applying(rule: Callable[..., Any], name: str) -> Callable[..., Any]:
    return lambda machine, *operands: rule(machine, name, *operands)


def _chain(machine: Machine, sources: Any) -> Iterator[Any]:
    return (item for source in iterate(machine, sources) for item in iterate(machine, source))


def _accumulate(machine: Machine, source: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    def combine(left: Any, right: Any) -> Any:
        return binary(machine, "add", left, right) if func is None else machine.apply(func, (left, right))

    return stacked(itertools.accumulate(iterate(machine, source), combine, initial=initial))


def _repeat(machine: Machine, item: Any, times: Any = None) -> Iterator[Any]:
    # In a list, which Python frees without recursion however deep the item is.
    rows = itertools.repeat([item]) if times is None else itertools.repeat([item], number(machine, times))
    return (row[0] for row in rows)


def _sized(machine: Machine, rows: Iterator[Any]) -> Iterator[Any]:
    for row in rows:
        machine.reserve(len(row))
        yield row


def _product(machine: Machine, *sources: Any, repeat: int = 1) -> Iterator[Any]:
    machine.reserve(max(len(sources), 1) * repeat)
    return _sized(machine, itertools.product(*[listed(machine, source) for source in sources], repeat=repeat))


def _choosing(function: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    def run(machine: Machine, source: Any, r: int | None = None) -> Iterator[Any]:
        machine.reserve(r or 0)
        return _sized(machine, function(listed(machine, source), r))

    return run


def _testing(function: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    return lambda machine, test, source: stacked(
        function(lambda item: truth(machine, machine.apply(test, (item,))), iterate(machine, source))
    )


def _groupby(machine: Machine, source: Any, key: Any = None) -> Iterator[Any]:
    groups: list[tuple[Any, list[Any]]] = []
    for item in listed(machine, source):
        label = item if key is None else machine.apply(key, (item,))
        if not groups or not same(machine, groups[-1][0], label):
            groups.append((label, []))
        groups[-1][1].append(item)
    return ((label, iter(items)) for label, items in groups)


def _over_iterables(function: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    return lambda machine, *sources, **named: stacked(function(*[iterate(machine, item) for item in sources], **named))


_MATH: dict[str, Any] = {
    **{name: numeric(getattr(math, name)) for name in (*vocabulary.MATH_FUNCTIONS, "isclose", "remainder")},
    **{name: _counting(getattr(math, name)) for name in ("factorial", "comb", "perm")},
    "lcm": _lcm,
    "prod": lambda machine, items, start=1: folded(machine, "mul", items, start),
    "fsum": _fsum,
}
_OPERATOR: dict[str, Callable[..., Any]] = {
    **{f"{name}_" if name in ("and", "or") else name: _applying(binary, name) for name in ARITHMETIC},
    **{name: _applying(compare, name) for name in MIRRORED},
    **{name: _applying(unary, name) for name in ("neg", "pos", "invert", "abs")},
    "not_": lambda machine, value: not truth(machine, value),
    "truth": truth,
    "is_": lambda machine, left, right: identical(left, right),
    "is_not": lambda machine, left, right: not known(identical(left, right)),
    "index": lambda machine, value: range(number(machine, value)).stop,
    "contains": contains,
    "getitem": get_item,
    "setitem": set_item,
    "itemgetter": _getter(get_item),
    "attrgetter": _getter(lambda machine, owner, path: reduce(machine.attribute, str.split(path, "."), owner)),
}
_ITERTOOLS: dict[str, Callable[..., Any]] = {
    "chain": lambda machine, *sources: _chain(machine, sources),
    "chain.from_iterable": _chain,
    "accumulate": _accumulate,
    "count": numeric(itertools.count),
    "islice": lambda machine, source, *bounds: stacked(itertools.islice(iterate(machine, source), *bounds)),
    "product": _product,
    "groupby": _groupby,
    "starmap": lambda machine, function, rows: (
        machine.apply(function, listed(machine, row)) for row in iterate(machine, rows)
    ),
    **{name: _over_iterables(getattr(itertools, name)) for name in ("cycle", "pairwise", "zip_longest")},
    **{name: _testing(getattr(itertools, name)) for name in ("takewhile", "dropwhile", "filterfalse")},
    **{
        name: _choosing(getattr(itertools, name))
        for name in ("permutations", "combinations", "combinations_with_replacement")
    },
}
NAMES: dict[str, Any] = {
    f"{module}.{name}": Native(f"{module}.{name}", function)
    for module, table in {"math": _MATH, "operator": _OPERATOR, "itertools": _ITERTOOLS}.items()
    for name, function in table.items()
}
NAMES["itertools.repeat"] = Native("repeat", _repeat, takes_unknown=True)
