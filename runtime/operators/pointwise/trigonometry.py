"""Circular and hyperbolic functions, and the parts of complex numbers."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import floating, matching, same
from ndscript.runtime.dispatch.traits import Kind, Quantised
from ndscript.runtime.operators.pointwise.families import FLOATS, INEXACT, binary, elementwise, floating_unary, unary
from ndscript.typesys.dtypes import COMPLEX, EVERY, FLOATING, complex_dtype, real_dtype

floating_unary("sin", np.sin, derivative="grad * cos(self)")
floating_unary("cos", np.cos, derivative="-grad * sin(self)")
floating_unary("tan", np.tan, derivative="grad * (1 + result * result)")
floating_unary("asin arcsin", np.arcsin, derivative="grad * rsqrt(1 - self * self)")
floating_unary("acos arccos", np.arccos, derivative="-grad * rsqrt(1 - self * self)")
floating_unary("atan arctan", np.arctan, derivative="grad / (1 + self * self)")
floating_unary("sinh", np.sinh, derivative="grad * cosh(self)")
floating_unary("cosh", np.cosh, derivative="grad * sinh(self)")
floating_unary("tanh", np.tanh, derivative="grad * (1 - result * result)", quantised=Quantised.REALS)
floating_unary("asinh arcsinh", np.arcsinh, derivative="grad * rsqrt(self * self + 1)")
floating_unary("acosh arccosh", np.arccosh, derivative="grad * rsqrt(self * self - 1)")
floating_unary("atanh arctanh", np.arctanh, derivative="grad / (1 - self * self)")
floating_unary("sinc special_sinc", np.sinc, derivative="pointwise.sinc(grad, self)")
floating_unary("deg2rad", lambda degrees: degrees * (np.pi / 180), FLOATS, derivative="deg2rad(grad)")
floating_unary("rad2deg", lambda radians: radians * (180 / np.pi), FLOATS, derivative="rad2deg(grad)")
binary(
    "atan2 arctan2",
    np.arctan2,
    FLOATS,
    floating,
    derivative={
        "self": "grad * other / (self * self + other * other)",
        "other": "-grad * self / (self * self + other * other)",
    },
)


def _real_angle(tensor: Array) -> Any:
    return np.where(np.isnan(tensor), tensor, np.multiply(tensor < 0, np.pi, dtype=tensor.dtype))


unary(
    "angle",
    _real_angle,
    INEXACT,
    floating.giving(real_dtype),
    bodies={COMPLEX: np.angle},
    derivative="pointwise.angle(grad, self)",
)


@elementwise(
    "real(Tensor(a) self) -> Tensor(a)", dtypes=EVERY, result=same.giving(real_dtype), kind=Kind.VIEW, derivative="grad"
)
def real_part(tensor: Array) -> Array:
    return tensor.real


@elementwise(
    "imag(Tensor(a) self) -> Tensor(a)",
    dtypes=COMPLEX,
    result=same.giving(real_dtype),
    kind=Kind.VIEW,
    derivative="grad * 1j",
)
def imaginary_part(tensor: Array) -> Array:
    return tensor.imag


@elementwise(
    "complex(Tensor real, Tensor imag) -> Tensor",
    dtypes=FLOATING,
    result=matching.giving(complex_dtype),
    derivative={"real": "real(grad)", "imag": "imag(grad)"},
)
def from_parts(real: Array, imaginary: Array) -> Array:
    """Arithmetic would turn an infinite part into nan."""
    result = np.empty(np.broadcast(real, imaginary).shape, complex_dtype(real.dtype))
    result.real, result.imag = real, imaginary
    return result


@elementwise(
    "polar(Tensor abs, Tensor angle) -> Tensor",
    dtypes=FLOATING,
    result=matching.giving(complex_dtype),
    derivative={"abs": "real(grad) * cos(angle) + imag(grad) * sin(angle)", "angle": "imag(grad * conj(result))"},
)
def from_polar(radius: Array, angle: Array) -> Array:
    return from_parts(radius * np.cos(angle), radius * np.sin(angle))


@elementwise(
    "conj_physical(Tensor self) -> Tensor",
    "_conj_physical(Tensor self) -> Tensor",
    dtypes=EVERY,
    result=same,
    derivative="conj_physical(grad)",
)
def conjugate(tensor: Array) -> Array:
    return np.conjugate(tensor, out=...) if tensor.dtype.kind == "c" else tensor.copy(order="K")


@elementwise("conj(Tensor(a) self) -> Tensor(a)", dtypes=EVERY, result=same, derivative="conj(grad)")
@elementwise("_conj(Tensor(a) self) -> Tensor(a)", dtypes=COMPLEX, result=same, derivative="conj(grad)")
def conjugate_view(tensor: Array) -> Array:
    """numpy has no conjugated view. The copy is read-only, so that a write which cannot reach `tensor` fails."""
    if tensor.dtype.kind != "c":
        return tensor
    result = conjugate(tensor)
    result.flags.writeable = False
    return result


@elementwise("resolve_conj(Tensor(a) self) -> Tensor(a)", dtypes=EVERY, result=same, derivative="grad")
def resolve_conjugate(tensor: Array) -> Array:
    return tensor.copy(order="K") if tensor.dtype.kind == "c" and not tensor.flags.writeable else tensor


@elementwise("resolve_neg(Tensor(a) self) -> Tensor(a)", dtypes=EVERY, result=same, derivative="grad")
def resolve_negation(tensor: Array) -> Array:
    return tensor


@operator("is_conj(Tensor self) -> bool", "is_neg(Tensor self) -> bool")
def is_lazy(tensor: Array) -> bool:
    """An array always holds its values as they are."""
    return False
