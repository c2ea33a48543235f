"""Going through sequences: ranges, `zip` and its like, sorting, and summing up."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any

from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.primitives import helper, primitive
from ndscript.runtime.dispatch.traits import Kind, Role
from ndscript.runtime.operators.python.containers import truth
from ndscript.runtime.operators.python.numbers import wrap
from ndscript.runtime.operators.python.sizes import NUMBER, OBJECT, PLACE

_LAZY: dict[str, Any] = {"consumes": (), "constant_bytes": 4 * OBJECT}

primitive(
    "ndscript::range(int start, int stop, int step) -> Iterable(int)",
    "range(start, stop, step)",
    role=Role.RANGE,
    inspects=(),
    constant_bytes=OBJECT,
)
primitive("__range_length(int lo, int hi, int step) -> int", "len(range(lo, hi, step))", kind=Kind.SCALAR)
primitive("__derive_index(int index, int start, int step) -> int", "start + index * step", kind=Kind.SCALAR)
primitive("prim::rangelist(int n) -> int[]", "[*range(n)]", result_bytes=lambda count: count * (PLACE + NUMBER))
primitive(
    "ndscript::enumerate(Iterable(t) items, int start) -> Iterable((int, t))",
    f"enumerate(fixed(items), start) if start < {2**62} else numbered(fixed(items), start)",
    role=Role.ENUMERATE,
    inspects=(),
    **_LAZY,
)
primitive(
    "ndscript::zip(Any sources, bool strict) -> Iterable(Any)",
    "zip(*map(fixed, sources), strict=strict)",
    role=Role.ZIP,
    inspects=(),
    **_LAZY,
)
primitive("ndscript::map(Any function, Any sources) -> Iterable(Any)", "map(function, *sources)", **_LAZY)
primitive("ndscript::iter(Iterable(t) items) -> Iterable(t)", "iter(items)", consumes=(), constant_bytes=OBJECT)
primitive("ndscript::next(Iterable(t) items) -> t(*)", "next(items)", consumes=(), constant_bytes=0)
primitive(
    "ndscript::next.default(Iterable(t) items, Any default) -> Any",
    "next(items, default)",
    consumes=(),
    constant_bytes=0,
)
primitive(
    "ndscript::sorted(Iterable(t) items, Any key, bool reverse) -> t[]",
    "sorted(items, key=key, reverse=reverse)",
    role=Role.SORT,
    compares=0,
    drains=True,
)
primitive(
    "ndscript::sort(t[](a!) items, Any key, bool reverse) -> ()",
    "items.sort(key=key, reverse=reverse)",
    role=Role.SORT,
    compares=0,
)
primitive("sorted.any(t[](a) self) -> t[]", "sorted(self)", compares=0)
primitive(
    "ndscript::sum.int(Iterable(int) items, int start) -> int", "wrap(sum(items, start))", streams=True, drains=True
)
primitive(
    "ndscript::sum.float(Iterable(float) items, float start) -> float", "sum(items, start)", streams=True, drains=True
)
operator("ndscript::any(Iterable(t) items) -> bool", streams=True)(lambda items: any(map(truth, items)))
operator("ndscript::all(Iterable(t) items) -> bool", streams=True)(lambda items: all(map(truth, items)))

for _name in ("min", "max"):
    primitive(
        f"ndscript::{_name}(Iterable(t) items, Any key) -> t(*)",
        f"{_name}(items, key=key)",
        streams=True,
        drains=True,
        compares=0,
    )
    primitive(
        f"ndscript::{_name}.default(Iterable(t) items, Any key, Any default) -> Any",
        f"{_name}(items, key=key, default=default)",
        streams=True,
        drains=True,
        compares=0,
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


@operator("ndscript::reversed(Iterable(t) items) -> Iterable(t)", role=Role.REVERSED)
def backwards(items: Any) -> Iterator[Any]:
    return reversed(items if isinstance(items, list | tuple | str | range) else list(items))


@operator("ndscript::filter(Any test, Iterable(t) items) -> Iterable(t)", **_LAZY)
def kept(test: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    return filter(lambda item: truth(test(item)), items)
