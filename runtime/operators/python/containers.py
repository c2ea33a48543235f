"""Lists, tuples, dicts and sets. `keys()`, `values()` and `items()` are snapshots, as in TorchScript."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, TensorKeyed
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.primitives import helper, primitive
from ndscript.runtime.dispatch.traits import Aliasing, Kind, Role
from ndscript.runtime.operators.python import sizes
from ndscript.runtime.operators.python.numbers import ORDERINGS
from ndscript.runtime.operators.python.sizes import ENTRY, NUMBER, OBJECT, PLACE


@helper
def first(value: Any, effect: object) -> Any:
    return value


@helper
def truth(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return bool(value)
    if value.size != 1:
        raise RuntimeError(
            f"Boolean value of Tensor with {'more than one value' if value.size else 'no values'} is ambiguous"
        )
    return bool(value.item())


@helper
def equal(one: Any, other: Any) -> bool:
    """Python's `==` of containers, where an item may be a tensor."""
    if one is other:
        return True
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        for side in (one, other):
            if isinstance(side, np.ndarray) and side.size != 1:
                truth(side)  # Fails, before two tensors are broadcast to something vast.
        return truth(np.asarray(one == other))
    if isinstance(one, list | tuple) and isinstance(other, list if isinstance(one, list) else tuple):
        return len(one) == len(other) and all(map(equal, one, other))
    if isinstance(one, dict | TensorKeyed) and isinstance(other, dict | TensorKeyed):
        return one.keys() == other.keys() and all(equal(item, other[key]) for key, item in one.items())
    return bool(one == other)


@helper
def position(items: Iterable[Any], wanted: Any) -> int:
    for index, item in enumerate(items):
        if equal(item, wanted):
            return index
    raise ValueError("the value is not in the list")


@helper
def sized(items: tuple[Any, ...], length: int | None) -> tuple[Any, ...]:
    if length is not None and len(items) != length:
        raise ValueError(f"expected {length} values, got {len(items)}")
    return items


# A tensor is equal to itself without a look at its elements, so which one it is matters.
_BY_IDENTITY: dict[str, Any] = {"aliasing": Aliasing.ANY, "sees_layout": True}
_BY_KEY: dict[str, Any] = {"inspects": (1,), "compares": 1, "constant_bytes": 0}
_NEW_KEY: dict[str, Any] = _BY_KEY | {"constant_bytes": ENTRY + 2 * NUMBER}
_COPYING: dict[str, Any] = {"role": Role.COPY, "inspects": ()}
_SHORT_LIST = OBJECT + 24 * PLACE

primitive("ndscript::truth(Any value) -> bool", "bool(value)", kind=Kind.SCALAR, constant_bytes=0)
primitive("ndscript::truth.tensors(Any value) -> bool", "truth(value)", constant_bytes=0)
for _name, _symbol in {**ORDERINGS, "eq": "==", "ne": "!="}.items():
    primitive(f"ndscript::{_name}(Any a, Any b) -> bool", f"a {_symbol} b", kind=Kind.SCALAR, compares=0)
primitive("ndscript::eq.tensors(Any a, Any b) -> bool", "equal(a, b)", compares=0, **_BY_IDENTITY)
primitive(
    "ndscript::is_in(Any item, Any container) -> bool",
    "item in container",
    kind=Kind.SCALAR,
    role=Role.SEARCH,
    consumes=(1,),
    streams=True,
    compares=0,
)
operator(
    "ndscript::is_in.tensors(Any item, Any container) -> bool",
    role=Role.SEARCH,
    consumes=(1,),
    streams=True,
    compares=0,
    **_BY_IDENTITY,
)(lambda wanted, items: any(equal(item, wanted) for item in items))
for _name, _symbol, _role in (("__is__", "is", Role.IS), ("__isnot__", "is not", Role.IS_NOT)):
    primitive(
        f"{_name}(t1 self, t2 obj) -> bool",
        f"self {_symbol} obj",
        kind=Kind.SCALAR,
        role=_role,
        is_safe=True,
        sees_layout=True,
        inspects=(),
        constant_bytes=0,
    )
operator("hash.generic(t value) -> int", sees_layout=True, compares=0)(
    lambda value: hash(str(id(value))) if isinstance(value, np.ndarray) else hash(value)
)

# Lists, and what reads any sequence. A list of tensors is searched by value, so those overloads come first.
primitive("index.list_Tensor(Tensor[] self, Tensor el) -> int", "position(self, el)", **_BY_IDENTITY)
primitive(
    "remove.Tensor(Tensor[](a!) self, Tensor el) -> ()", "first(None, self.pop(position(self, el)))", **_BY_IDENTITY
)
operator("count.Tensor(Tensor[] self, Tensor el) -> int", **_BY_IDENTITY)(
    lambda items, wanted: sum(equal(item, wanted) for item in items)
)
primitive("eq.Tensor_list(Tensor[] a, Tensor[] b) -> bool", "equal(a, b)", **_BY_IDENTITY)
primitive("ne.Tensor_list(Tensor[] a, Tensor[] b) -> bool", "not equal(a, b)", **_BY_IDENTITY)
primitive(
    "len.t(Sequence(t) a) -> int",
    "len(a)",
    kind=Kind.SCALAR,
    role=Role.LENGTH,
    is_safe=True,
    inspects=(),
    constant_bytes=0,
)
primitive(
    "__getitem__.t(Sequence(t)(a) list, int idx) -> t(*)", "list[idx]", role=Role.ITEM, inspects=(), constant_bytes=0
)
primitive("select.t(t[](a) list, int idx) -> t(*)", "list[idx]", constant_bytes=0)
primitive(
    "slice.t(t[] l, int? start=None, int? end=None, int step=1) -> t[]",
    "l[start:end:step]",
    **_COPYING,
    small_case=("len({0}) < 24", _SHORT_LIST),
)
primitive(
    "index.t(Sequence(t) self, t el, int start=0, int stop=9223372036854775807) -> int",
    "self.index(el, start, stop)",
    kind=Kind.SCALAR,
    compares=1,
)
primitive("count.t(Sequence(t) self, t el) -> int", "self.count(el)", kind=Kind.SCALAR, compares=1)
primitive("__contains__.t(Sequence(t) l, t item) -> bool", "item in l", kind=Kind.SCALAR, compares=1)
primitive("eq.t(t[] a, t[] b) -> bool", "a == b", kind=Kind.SCALAR, compares=0)
primitive("ne.t(t[] a, t[] b) -> bool", "a != b", kind=Kind.SCALAR, compares=0)
primitive(
    "add.t(t[] a, t[] b) -> t[]",
    "a + b",
    **_COPYING,
    small_case=("len({0}) + len({1}) < 24", _SHORT_LIST),
    result_bytes=lambda one, other: (len(one) + len(other)) * PLACE,
)
primitive("mul.left_t(t[] l, int n) -> t[]", "l * n", **_COPYING, result_bytes=sizes.repeated)
primitive("mul.right_(int n, t[] l) -> t[]", "n * l", result_bytes=lambda count, items: sizes.repeated(items, count))
primitive("mul.tuple(VariadicTuple(t) l, int n) -> VariadicTuple(t)", "l * n", result_bytes=sizes.repeated)
primitive("copy.t(t[](a) self) -> t[]", "self.copy()", **_COPYING, small_case=("len({0}) < 24", _SHORT_LIST))
primitive("list.iterable(Iterable(t) l) -> t[]", "[*l]", drains=True, result_bytes=sizes.listed)
primitive("Size(int[] sizes) -> int[]", "[*sizes]")
primitive("ndscript::tuple(Iterable(t) items, int? length) -> VariadicTuple(t)", "sized((*items,), length)")
primitive(
    "append.t(t[](a!) self, t(c -> *) el) -> t[](a!)",
    "first(self, self.append(el))",
    "self.append(el)",
    role=Role.STORE,
    inspects=(),
    constant_bytes=2 * PLACE + NUMBER,
)
primitive(
    "_set_item.t(t[](a!) l, int idx, t(b -> *) el) -> t[](a!)",
    "first(l, l.__setitem__(idx, el))",
    "l[idx] = el",
    role=Role.STORE,
    inspects=(),
    constant_bytes=NUMBER,
)
primitive(
    "add_.t(t[](a!) self, Iterable(t) b) -> t[]",
    "self.__iadd__(b)",
    inspects=(),
    result_bytes=lambda items, more: sizes.listed(more),
)
primitive(
    "mul_.t(t[](a!) l, int n) -> t[](a!)",
    "l.__imul__(n)",
    result_bytes=lambda items, count: sizes.repeated(items, count - 1),
)
primitive(
    "extend.t(t[](a!) self, Iterable(t) other) -> ()",
    "self.extend(other)",
    result_bytes=lambda items, more: sizes.listed(more),
)
primitive(
    "insert.t(t[](a!) self, int idx, t(b -> *) el) -> ()",
    "self.insert(idx, el)",
    role=Role.STORE,
    inspects=(),
    small_case=("len({0}) < 10_000", PLACE + NUMBER),
)
primitive(
    "pop.t(t[](a!) self, int idx=-1) -> t(*)",
    "self.pop(idx)",
    role=Role.POP,
    inspects=(),
    small_case=("{1} == -1 or len({0}) < 10_000", 0),
)
primitive("remove.t(t[](a!) self, t el) -> ()", "self.remove(el)", compares=1)
primitive("Delete.t(t[](a!) self, int idx) -> ()", "self.__delitem__(idx)", "del self[idx]", inspects=())
primitive("clear.t(t[](a!) self) -> ()", "self.clear()")
primitive("reverse.t(t[](a!) self) -> ()", "self.reverse()", role=Role.REORDER, inspects=())
primitive("sort.any(t[](a!) self, bool reverse=False) -> ()", "self.sort(reverse=reverse)", compares=0)


@operator(
    "ndscript::set_slice(t[](a!) self, int? start, int? end, int? step, Iterable(t) items) -> ()",
    result_bytes=sizes.spliced,
)
def set_slice(target: list[Any], start: int | None, end: int | None, step: int | None, items: Iterable[Any]) -> None:
    target[start:end:step] = items


@operator("ndscript::delete_slice(t[](a!) self, int? start, int? end, int? step) -> ()")
def delete_slice(target: list[Any], start: int | None, end: int | None, step: int | None) -> None:
    del target[start:end:step]


@operator(
    "ndscript::rows(Tensor(a -> *) self) -> Tensor(a)[]",
    role=Role.ROWS,
    derivative="views.joined(grad, result.shapes, 0, True)",
)
def rows(tensor: Array) -> list[Array]:
    if tensor.ndim == 0:
        raise TypeError("a tensor without dimensions has no items to go through")
    return list(tensor) if tensor.ndim > 1 else [tensor[index, ...] for index in range(len(tensor))]


_TAKEN = {"int": "iu", "float": "fiuV", "bool": "b", "complex": "c", "Scalar": "biufcV"}


def _list_bytes(tensor: Array, depth: int, element: str) -> int:
    return (PLACE + NUMBER) * tensor.size + OBJECT * sum(prod(tensor.shape[:dim]) for dim in range(tensor.ndim))


@operator(
    "ndscript::tolist(Tensor self, int depth, str element) -> Any", aliasing=Aliasing.NONE, result_bytes=_list_bytes
)
def to_list(tensor: Array, depth: int, element: str) -> Any:
    if element != "Any" and (tensor.ndim != depth or tensor.dtype.kind not in _TAKEN[element]):
        wanted = "List[" * depth + element + "]" * depth
        source = "it was taken for: declare its type" if element == "Scalar" else "was declared"
        raise RuntimeError(f"tolist() of {tensor.dtype}{list(tensor.shape)} is not the `{wanted}` that {source}")
    return (tensor.astype(np.float64) if element == "float" else tensor).tolist()


primitive("len.dict(Dict(k, v) self) -> int", "len(self)", inspects=(), constant_bytes=0)
primitive("__getitem__.dict(Dict(k, v) self, k key) -> v(*)", "self[key]", role=Role.ENTRY, **_BY_KEY)
primitive("__contains__.dict(Dict(k, v) dict, k key) -> bool", "key in dict", **_BY_KEY)
primitive(
    "_set_item.dict(Dict(k, v)(a!) l, k(b -> *) idx, v(c -> *) value) -> ()",
    "l.__setitem__(idx, value)",
    "l[idx] = value",
    **_NEW_KEY,
)
primitive("Delete.dict(Dict(k, v)(a!) self, k key) -> ()", "self.__delitem__(key)", "del self[key]", **_BY_KEY)
primitive("keys.dict(Dict(k, v) self) -> k[](*)", "[*self]", inspects=())
primitive("values.dict(Dict(k, v) self) -> v[](*)", "[*self.values()]", inspects=())
primitive(
    "items.dict(Dict(k, v) self) -> ((k, v)[])",
    "[*self.items()]",
    inspects=(),
    result_bytes=lambda entries: len(entries) * OBJECT,
)
primitive("get.dict(Dict(k, v) self, k key) -> v(*)?", "self.get(key)", **_BY_KEY)
primitive("get.default(Dict(k, v) self, k key, v default_value) -> v(*)", "self.get(key, default_value)", **_BY_KEY)
primitive("get.optional(Dict(k, v) self, k key, v? default_value) -> v(*)?", "self.get(key, default_value)", **_BY_KEY)
primitive("pop.dict(Dict(k, v)(a!) self, k key) -> v(*)", "self.pop(key)", **_BY_KEY)
primitive("pop.default(Dict(k, v)(a!) self, k key, v default_value) -> v(*)", "self.pop(key, default_value)", **_BY_KEY)
primitive(
    "pop.optional(Dict(k, v)(a!) self, k key, v? default_value) -> v(*)?", "self.pop(key, default_value)", **_BY_KEY
)
primitive("popitem.dict(Dict(k, v)(a!) self) -> ((k, v))", "self.popitem()", constant_bytes=0)
primitive(
    "setdefault.dict(Dict(k, v)(a!) self, k(b -> *) key, v(c -> *) default_value) -> v(*)",
    "self.setdefault(key, default_value)",
    **_NEW_KEY,
)
primitive("update.dict(Dict(k, v)(a!) self, Dict(k, v) to_add) -> ()", "self.update(to_add)", compares=1)
primitive("update.pairs(Dict(k, v)(a!) self, Iterable((k, v)) to_add) -> ()", "self.update(to_add)", compares=1)
primitive("clear.dict(Dict(k, v)(a!) self) -> ()", "self.clear()")
primitive("copy.dict(Dict(k, v)(a) self) -> Dict(k, v)", "self.copy()")
primitive("dict.dict(Dict(k, v)(a) self) -> Dict(k, v)", "self.copy()")
primitive("dict.pairs(Iterable((k, v)) inputs) -> Dict(k, v)", "dict(inputs)", compares=0)
operator("ndscript::dict.tensors(Iterable((k, v)) inputs) -> Dict(k, v)")(TensorKeyed)
primitive("dict() -> Dict(str, Tensor)", "{}")
primitive("__or__.dict(Dict(k, v) a, Dict(k, v) b) -> Dict(k, v)", "a | b")
primitive("__ior__.dict(Dict(k, v)(a!) self, Dict(k, v) other) -> Dict(k, v)(a!)", "self.__ior__(other)")

primitive("ndscript::set(Iterable(t) items) -> Set(t)", "{*items}", compares=0)
primitive("len.set(Set(t) self) -> int", "len(self)", inspects=(), constant_bytes=0)
primitive("copy.set(Set(t) self) -> Set(t)", "self.copy()")
primitive("pop.set(Set(t)(a!) self) -> t(*)", "self.pop()", constant_bytes=0)
primitive("clear.set(Set(t)(a!) self) -> ()", "self.clear()")
for _name in ("add", "remove", "discard"):
    primitive(
        f"{_name}.set(Set(t)(a!) self, t(b -> *) element) -> ()",
        f"self.{_name}(element)",
        **_NEW_KEY if _name == "add" else _BY_KEY,
    )
for _name in ("union", "intersection", "difference", "symmetric_difference"):
    primitive(f"{_name}.set(Set(t) self, Iterable(t) other) -> Set(t)", f"self.{_name}(other)", compares=1)
    _updater = "update" if _name == "union" else f"{_name}_update"
    primitive(f"{_updater}.set(Set(t)(a!) self, Iterable(t) other) -> ()", f"self.{_updater}(other)", compares=1)
for _name in ("issubset", "issuperset", "isdisjoint"):
    primitive(
        f"{_name}.set(Set(t) self, Iterable(t) other) -> bool",
        f"self.{_name}(other)",
        compares=1,
        streams=_name == "isdisjoint",
    )
for _name, _writer, _method in (
    ("__or__", "__ior__", "or"),
    ("__and__", "__iand__", "and"),
    ("__xor__", "__ixor__", "xor"),
    ("sub", "sub_", "sub"),
):
    primitive(f"{_name}.set(Set(t) a, Set(t) b) -> Set(t)", f"a.__{_method}__(b)")
    primitive(f"{_writer}.set(Set(t)(a!) self, Set(t) other) -> Set(t)(a!)", f"self.__i{_method}__(other)")
