"""Going through sequences: ranges, `zip` and its like, sorting, and summing up."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any

from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.primitives import helper, primitive
from ndscript.runtime.operators.python.containers import truth
from ndscript.runtime.operators.python.numbers import wrap

primitive("ndscript::range(int start, int stop, int step) -> Iterable(int)", "range(start, stop, step)")
primitive("__range_length(int lo, int hi, int step) -> int", "len(range(lo, hi, step))")
primitive("__derive_index(int index, int start, int step) -> int", "start + index * step")
primitive("prim::rangelist(int n) -> int[]", "[*range(n)]")
primitive(
    "ndscript::enumerate(Iterable(t) items, int start) -> Iterable((int, t))",
    f"enumerate(fixed(items), start) if start < {2**62} else numbered(fixed(items), start)",
)
primitive("ndscript::zip(Any sources, bool strict) -> Iterable(Any)", "zip(*map(fixed, sources), strict=strict)")
primitive("ndscript::map(Any function, Any sources) -> Iterable(Any)", "map(function, *sources)")
primitive("ndscript::iter(Iterable(t) items) -> Iterable(t)", "iter(items)")
primitive("ndscript::next(Iterable(t) items) -> t(*)", "next(items)")
primitive("ndscript::next.default(Iterable(t) items, Any default) -> Any", "next(items, default)")
primitive(
    "ndscript::sorted(Iterable(t) items, Any key, bool reverse) -> t[]", "sorted(items, key=key, reverse=reverse)"
)
primitive("ndscript::sort(t[](a!) items, Any key, bool reverse) -> ()", "items.sort(key=key, reverse=reverse)")
primitive("sorted.any(t[](a) self) -> t[]", "sorted(self)")
primitive("ndscript::sum.int(Iterable(int) items, int start) -> int", "wrap(sum(items, start))")
primitive("ndscript::sum.float(Iterable(float) items, float start) -> float", "sum(items, start)")
operator("ndscript::any(Iterable(t) items) -> bool")(lambda items: any(map(truth, items)))
operator("ndscript::all(Iterable(t) items) -> bool")(lambda items: all(map(truth, items)))

for _name in ("min", "max"):
    primitive(f"ndscript::{_name}(Iterable(t) items, Any key) -> t(*)", f"{_name}(items, key=key)")
    primitive(
        f"ndscript::{_name}.default(Iterable(t) items, Any key, Any default) -> Any",
        f"{_name}(items, key=key, default=default)",
    )

for _kind, _result, _sum in (
    ("int", "int", "wrap(sum(self))"),
    ("bool", "int", "sum(self)"),
    ("float", "float", "sum(self, 0.0)"),
    ("complex", "complex", "sum(self, 0j)"),
):
    primitive(f"sum.{_kind}({_kind}[] self) -> {_result}", _sum)
for _kind in ("int", "float", "bool"):
    operator(f"all.{_kind}({_kind}[] self) -> bool")(all)
    operator(f"any.{_kind}({_kind}[] self) -> bool")(any)
operator("any.str(str[] self) -> bool")(any)


@helper
def fixed(items: Iterable[Any]) -> Iterable[Any]:
    """A loop takes the length of a list once, so that appending to it cannot make the loop endless."""
    return islice(items, len(items)) if isinstance(items, list) else items


@helper
def numbered(items: Iterable[Any], start: int) -> Iterator[tuple[int, Any]]:
    """`enumerate` from so high a start that its counter may wrap."""
    return zip(map(wrap, count(start)), items)


@operator("ndscript::reversed(Iterable(t) items) -> Iterable(t)")
def backwards(items: Any) -> Iterator[Any]:
    return reversed(items if isinstance(items, list | tuple | str | range) else list(items))


@operator("ndscript::filter(Any test, Iterable(t) items) -> Iterable(t)")
def kept(test: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    return filter(lambda item: truth(test(item)), items)
