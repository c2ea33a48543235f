"""The functions of `torch.special` that come from scipy, which is imported when one of them is first called."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.derived import write_result
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.runtime.dispatch.dtype_rules import floating
from ndscript.runtime.operators.pointwise.families import (
    FLOATS,
    binary,
    declare_elementwise,
    floating_unary,
    in_double,
)
from ndscript.runtime.operators.pointwise.gamma import digamma, trigamma
from ndscript.typesys.dtypes import FLOAT32, FLOATING


def _from_scipy(name: str) -> Kernel:
    def kernel(*operands: Any) -> Any:
        try:
            from scipy import special
        except ImportError:
            raise RuntimeError(f"the function {name} needs scipy: install ndscript with its `special` extra") from None
        return getattr(special, name)(*operands)

    return kernel


def _entropy(tensor: Array) -> Array:
    return np.where(tensor < 0, -np.inf, np.where(tensor == 0, 0, -tensor * np.log(tensor)))


def _airy(x: Array) -> Any:
    """Far below zero it oscillates so fast that the rounding of its phase shows, so that is rounded as in torch."""
    root = np.sqrt(-x)
    phase = -2 * x * root / 3
    wave = (np.sin(phase + np.pi / 4) - np.cos(phase + np.pi / 4) * (5 / 72) / phase) / np.sqrt(np.pi * root)
    vanished = (x > 104) & (x < np.inf)  # scipy gives nan for the largest of these.
    return np.where((x < -40) & (x.dtype == FLOAT32), wave, np.where(vanished, 0, _from_scipy("airy")(x)[0]))


floating_unary("special_entr", _entropy, FLOATS, derivative="-grad * (1 + log(self))")
floating_unary("i0 special_i0", in_double(np.i0), FLOATS, derivative="grad * special_i1(self)")
floating_unary("special_modified_bessel_i0", in_double(np.i0), FLOATING)
for _name, _slope in {
    "i0e": "special_i1e(self) - sign(self) * result",
    "i1": "pointwise.bessel(self, result, i0(self))",
    "i1e": "pointwise.bessel(self, result, special_i0e(self)) - sign(self) * result",
}.items():
    floating_unary(f"special_{_name}", _from_scipy(_name), FLOATS, derivative=f"grad * ({_slope})")
for _name in (
    "bessel_j0",
    "bessel_j1",
    "bessel_y0",
    "bessel_y1",
    *(f"modified_bessel_{n}" for n in ("i1", "k0", "k1")),
):
    floating_unary(f"special_{_name}", _from_scipy(_name[-2:]), FLOATING)
for _name, _kernel in {
    "scaled_modified_bessel_k0": _from_scipy("k0e"),
    "scaled_modified_bessel_k1": _from_scipy("k1e"),
    "airy_ai": _airy,
    "spherical_bessel_j0": lambda x: np.where(np.isinf(x), 0, np.where(x == 0, 1, np.sin(x) / x)),
}.items():
    declare_elementwise(f"special_{_name}(Tensor x) -> Tensor", _kernel, FLOATING, floating)


def _incomplete_gamma(name: str, at_zero: int) -> Kernel:
    """torch settles the limits before it looks for nan."""

    def kernel(shape: Array, x: Array) -> Array:
        limits = [np.isnan(shape) & (x == 0), np.isnan(shape) & (x == np.inf), (shape == np.inf) & np.isnan(x)]
        return np.select(limits, [at_zero, 1 - at_zero, at_zero], _from_scipy(name)(shape, x))

    return kernel


def _zeta(power: Array, start: Array) -> Array:
    return np.where((start == np.inf) & (power != 1), np.nan, _from_scipy("zeta")(power, start))


binary(
    "igamma special_gammainc",
    _incomplete_gamma("gammainc", 0),
    FLOATS,
    derivative={"other": "grad * pointwise.gamma_density(self, other)"},
)
binary(
    "igammac special_gammaincc",
    _incomplete_gamma("gammaincc", 1),
    FLOATS,
    derivative={"other": "-grad * pointwise.gamma_density(self, other)"},
)
binary(
    "special_zeta",
    _zeta,
    FLOATING,
    floating,
    ("", ".other_scalar", ".self_scalar"),
    derivative={"other": "-grad * self * special_zeta(self + 1, other)"},
)


def _polygamma(order: int, tensor: Array) -> Any:
    if order < 0:
        raise RuntimeError(f"polygamma does not support the negative order {order}")
    if order < 2:
        return (digamma, trigamma)[order](tensor)
    return (1 if order % 2 else -1) * _from_scipy("gamma")(order + 1.0) * _zeta(np.array(order + 1.0), tensor)


_POLYGAMMA = declare_elementwise(
    "polygamma(int n, Tensor self) -> Tensor", _polygamma, FLOATS, floating, derivative="grad * polygamma(n + 1, self)"
)
declare_elementwise(
    "special_polygamma(int n, Tensor self) -> Tensor",
    _polygamma,
    FLOATS,
    floating,
    derivative="grad * polygamma(n + 1, self)",
)


@operator("polygamma_(Tensor(a!) self, int n) -> Tensor(a!)", dtypes=FLOATS, derivative="grad * polygamma(n + 1, self)")
def polygamma_in_place(tensor: Array, order: int) -> Array:
    return write_result(tensor, _POLYGAMMA.call(order, tensor))
