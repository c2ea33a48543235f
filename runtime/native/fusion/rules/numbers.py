"""Sizes and the arithmetic on them, which a plan does once for all its layers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ndscript.runtime.native.fusion.graph import Node, axis_of, need
from ndscript.runtime.native.fusion.proxies import Tensor
from ndscript.runtime.native.fusion.rules.table import Call, Number, rule
from ndscript.runtime.native.kernels.sizes import Size, Symbol, count_of, larger, smaller

_TESTS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_ARITHMETIC: dict[str, Callable[..., Size]] = {
    "add": lambda left, right, alpha=1: left + right * alpha,
    "sub": lambda left, right, alpha=1: left - right * alpha,
    "rsub": lambda left, right, alpha=1: right - left * alpha,
    "mul": operator.mul,
    "neg": operator.neg,
    "floordiv": operator.floordiv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "min": smaller,
    "max": larger,
}


def _int(call: Call, proxy: Any) -> Size:
    found = call.guards.number_of(proxy) if isinstance(proxy, Tensor) else call.argument(proxy)
    need(type(found) in (int, Symbol))
    return found  # type: ignore[return-value]


def _are_ints(call: Call) -> bool:
    return all(
        type(given) is int or (getattr(given, "shape", None) == () and given.dtype == "int64")
        for given in call.examples
    )


def _result(call: Call, size: Size) -> Size | Number:
    need(-(2**63) <= size < 2**63)  # A script's ints wrap.
    return size if type(call.example) is int else Number(size)


@rule(" ".join(_ARITHMETIC), takes_proxies=True)
def _arithmetic(call: Call, *proxies: Any) -> Size | Number:
    need(_are_ints(call) and (call.name not in ("min", "max") or (call.operator and call.operator.overload == "int")))
    return _result(call, _ARITHMETIC[call.name](*(_int(call, proxy) for proxy in proxies)))


@rule("div", takes_proxies=True)
def _divide(call: Call, left: Any, right: Any, mode: Any = None) -> Size | Number:
    need(mode in ("floor", "trunc") and call.example.shape == () and call.dtype == "int64")
    left, right = _int(call, left), _int(call, right)
    need(left >= 0 and right > 0)
    return _result(call, left // right)


@rule(" ".join(_TESTS), takes_proxies=True)
def _test(call: Call, *proxies: Any) -> bool:
    need(_are_ints(call) and type(call.example) is bool)
    return bool(_TESTS[call.name](*(_int(call, proxy) for proxy in proxies)))


@rule("NumToTensor Int ScalarImplicit IntImplicit", takes_proxies=True)
def _conversion(call: Call, proxy: Any, *others: Any) -> Size | Number:
    need(_are_ints(call) and not others)
    return _result(call, _int(call, proxy))


@rule("size")
def _size(call: Call, tensor: Node, dim: Size | None = None) -> Any:
    return list(tensor.shape) if dim is None else tensor.shape[axis_of(dim, tensor.rank)]


@rule("shape numel dim len dtype is_floating_point is_nested is_cuda device")
def _query(call: Call, tensor: Node, *others: Any) -> Any:
    need(isinstance(tensor, Node) and not others)
    answers: dict[str, Callable[[], Any]] = {
        "shape": lambda: list(tensor.shape),
        "numel": lambda: count_of(tensor.shape),
        "len": lambda: tensor.shape[0],
    }
    return answers[call.name]() if call.name in answers else call.example


@rule("range")
def _range(call: Call, *bounds: Size) -> range:
    return range(*map(int, bounds))


@rule("list", takes_proxies=True)
def _list(call: Call, items: Any) -> list[Any]:
    need(type(items) is list)
    return list(items)
