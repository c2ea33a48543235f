"""Element-wise operators, by the formulas that whole functions have too, and tensors that are filled."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndscript.runtime.native.fusion.graph import (
    Node,
    axis_of,
    converted,
    filled,
    mapped,
    need,
    require_real,
    reshaped,
    sliced,
)
from ndscript.runtime.native.fusion.proxies import Foreign
from ndscript.runtime.native.fusion.rules.table import Call, rule
from ndscript.runtime.native.kernels.sizes import Size, Symbol
from ndscript.runtime.native.kinds import ELEMENTS
from ndscript.runtime.native.tensors import functions
from ndscript.runtime.native.tensors.formulas import ARITHMETIC, IN_C, LOGICAL, ON_BITS, POWERS, TESTS
from ndscript.typesys.dtypes import result_type

_MAY_FAIL = ("floor_divide", "remainder")


def _formula(call: Call, function: Any, working: str) -> Node:
    assert call.operator
    names = [parameter.name for parameter in call.operator.schema.parameters]
    need(working in ELEMENTS and call.dtype in ELEMENTS and not {"decimals", "dim"}.intersection(names))
    need(call.name not in ("min", "max") or "other" in names)
    need(call.named("rounding_mode") is None)
    dtypes = ["bool" if name in ("condition", "mask") else working for name in names]
    given = [call.argument(proxy, may_vary=True) for proxy in call.proxies]
    given = [
        call.scalar(item, dtype) if isinstance(item, Foreign | Symbol) else item for item, dtype in zip(given, dtypes)
    ]
    return mapped(function, *given, dtype=call.dtype, working=dtypes)


@rule(" ".join(name for name in (*ARITHMETIC, *ON_BITS) if name not in (*IN_C, *_MAY_FAIL)), takes_proxies=True)
def _arithmetic(call: Call, *proxies: Any) -> Node:
    need(call.dtype != "bool" or call.name in ON_BITS)
    return _formula(call, ON_BITS.get(call.name) or ARITHMETIC[call.name], call.dtype)


@rule(" ".join([*TESTS, *LOGICAL]), takes_proxies=True)
def _test(call: Call, *proxies: Any) -> Node:
    need(type(call.example) is np.ndarray)
    if call.name in LOGICAL:
        return _formula(call, LOGICAL[call.name], "bool")
    working = result_type(call.examples).name
    return _formula(call, TESTS[call.name], "int32" if working == "bool" else working)


@rule("pow")
def _power(call: Call, base: Node, exponent: Any) -> Node:
    need(isinstance(base, Node) and type(exponent) in (int, float) and exponent in POWERS)
    need(call.dtype in ("float32", "float64"))
    return mapped(POWERS[exponent], base, dtype=call.dtype)


@rule("selu")
def _selu(call: Call, tensor: Node) -> Node:
    return mapped(ARITHMETIC["elu"], tensor, 1.6732632423543772, 1.0507009873554805, 1)


@rule("prelu")
def _prelu(call: Call, tensor: Node, weight: Node) -> Node:
    require_real(tensor, weight)
    need(weight.rank == 1 and tensor.rank > 1)
    return mapped(ARITHMETIC["leaky_relu"], tensor, reshaped(weight, (*weight.shape, *[1] * (tensor.rank - 2))))


@rule("glu")
def _glu(call: Call, tensor: Node, dim: Size) -> Node:
    half = tensor.shape[axis := axis_of(dim, tensor.rank)] // 2
    need(half * 2 == tensor.shape[axis])
    return sliced(tensor, axis, 0, half) * mapped(functions.sigmoid, sliced(tensor, axis, half, half))


def _pin(arguments: tuple[Any, ...]) -> None:
    """The example's dtype holds only for these very arguments."""
    for argument in arguments:
        if isinstance(argument, Symbol):
            int(argument)


@rule("to _to_copy type_as contiguous clone detach alias data resolve_conj resolve_neg")
def _convert(call: Call, tensor: Node, *others: Any) -> Node:
    need(isinstance(tensor, Node) and call.dtype in ELEMENTS)
    _pin(others)
    return converted(tensor, call.dtype)


@rule("zeros ones full new_zeros new_ones new_full zeros_like ones_like full_like scalar_tensor")
def _fill(call: Call, *arguments: Any) -> Node:
    need(call.dtype in ELEMENTS)
    _pin((call.named("dtype"), call.named("memory_format")))
    shape = arguments[0].shape if call.name.endswith("like") else tuple(call.named("size", ()))
    return filled(call.named("fill_value", call.named("s", int("ones" in call.name))), call.dtype, shape)


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def _dropout(call: Call, tensor: Node, chance: float, trains: bool) -> Node:
    need(not trains and 0 <= chance <= 1)
    return tensor
