"""Powers, exponentials and logarithms."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.derived import write_result
from ndscript.runtime.dispatch.dispatcher import Kernel, converted
from ndscript.runtime.dispatch.dtype_rules import common, computed, floating, promoted
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.pointwise.families import (
    FLOATS,
    INEXACT,
    NUMBERS,
    binary,
    copied,
    elementwise,
    fitted,
    floating_unary,
    unary,
)
from ndscript.runtime.operators.views.axes import broadcast_shape
from ndscript.typesys.dtypes import (
    BOOL,
    BOOLEAN,
    COMPLEX,
    COMPLEX128,
    EVERY,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    INTEGRAL,
    DType,
    category,
    result_type,
    widened,
)


def _reciprocal_root(tensor: Array) -> Any:
    root = np.sqrt(tensor, out=...)
    return np.reciprocal(root, out=root if root.size > 1 else ...)


def _complex_log1p(tensor: Array) -> Any:
    """numpy adds 1 first, and loses a small argument. The quotient makes up for what that sum rounded away."""
    shifted = 1 + tensor
    logarithm = np.log(shifted)
    return np.where(shifted == 1, tensor, np.where(abs(tensor) < 0.5, logarithm * (tensor / (shifted - 1)), logarithm))


floating_unary("sqrt", np.sqrt, derivative="grad / (2 * result)")
floating_unary("rsqrt", _reciprocal_root, derivative="-0.5 * grad * result**3")
floating_unary("exp", np.exp, derivative="grad * result")
floating_unary("exp2 special_exp2", np.exp2, derivative="grad * result * math.log(2)")
floating_unary("expm1 special_expm1", np.expm1, derivative="grad * (result + 1)")
floating_unary("log", np.log, derivative="grad / self")
floating_unary("log2", np.log2, derivative="grad / (self * math.log(2))")
floating_unary("log10", np.log10, derivative="grad / (self * math.log(10))")
floating_unary("log1p special_log1p", np.log1p, bodies={COMPLEX: _complex_log1p}, derivative="grad / (self + 1)")
unary(
    "square",
    np.square,
    NUMBERS | BOOLEAN,
    computed.giving(lambda d: INT64 if d == BOOL else d),
    bodies={BOOLEAN: copied},
    derivative="grad * (2 * self)",
)
binary("hypot", np.hypot, FLOATS, derivative={"self": "grad * self / result", "other": "grad * other / result"})


def _complex_logaddexp(left: Array, right: Array) -> Any:
    swap = left.real < right.real
    high, low = np.where(swap, right, left), np.where(swap, left, right)
    return high + _complex_log1p(np.exp(low - high))


binary(
    "logaddexp",
    np.logaddexp,
    INEXACT,
    bodies={COMPLEX: _complex_logaddexp},
    derivative={"self": "grad * sigmoid(self - other)", "other": "grad * sigmoid(other - self)"},
)
binary(
    "logaddexp2",
    np.logaddexp2,
    FLOATS,
    derivative={"self": "grad / (1 + exp2(other - self))", "other": "grad / (1 + exp2(self - other))"},
)


def _times_logarithm(logarithm: Kernel) -> Kernel:
    return lambda factor, tensor: np.where((factor == 0) & ~np.isnan(tensor), 0, factor * logarithm(tensor))


_XLOGY = {"self": "pointwise.times_logarithm(grad, self, other, 'xlogy', 0)", "other": "grad * self / other"}
_XLOG1PY = {
    "self": "pointwise.times_logarithm(grad, self, other, 'special_xlog1py', -1)",
    "other": "grad * self / (other + 1)",
}
binary(
    "xlogy", _times_logarithm(np.log), FLOATS, floating, (".Tensor", ".Scalar_Other", ".Scalar_Self"), derivative=_XLOGY
)
binary(
    "special_xlogy",
    _times_logarithm(np.log),
    FLOATS,
    floating,
    ("", ".other_scalar", ".self_scalar"),
    derivative=_XLOGY,
)
binary(
    "special_xlog1py",
    _times_logarithm(np.log1p),
    FLOATS,
    floating,
    ("", ".other_scalar", ".self_scalar"),
    derivative=_XLOG1PY,
)


@elementwise(
    "logit(Tensor self, float? eps=None) -> Tensor",
    "special_logit(Tensor self, float? eps=None) -> Tensor",
    dtypes=FLOATS,
    result=floating,
    derivative="pointwise.logit(grad, self, eps)",
)
def logit(tensor: Array, margin: float | None) -> Any:
    if margin is not None and margin >= 0:
        low = converted(margin, tensor.dtype)
        tensor = np.where(tensor < low, low, np.minimum(tensor, 1 - low))
    return np.log(tensor / (1 - tensor))


def _integer_power(base: Array, exponent: Array) -> Any:
    """A negative power is truncated: 0, unless the base is 1 or -1."""
    negative = exponent < 0
    if not negative.any():
        return np.power(base, exponent)
    return np.where(negative & (abs(base) != 1), 0, np.power(base, np.where(negative, exponent & 1, exponent)))


_POWER = promoted.of("self", "exponent")
elementwise(
    "pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
    "pow.Scalar(Scalar self, Tensor exponent) -> Tensor",
    dtypes=NUMBERS,
    result=_POWER,
    bodies={INTEGRAL: _integer_power},
    derivative={
        "self": "pointwise.power_by_base(grad, self, exponent)",
        "exponent": "pointwise.power_by_exponent(grad, self, exponent, result)",
    },
)(np.power)

# Many times quicker than a general power. torch has the same cases, so `-inf ** 0.5` is nan in both.
_SIMPLE_POWERS: dict[Scalar, Kernel] = {
    2: lambda base: np.multiply(base, base, out=...),
    3: lambda base: np.multiply(base * base, base, out=...),
    0.5: lambda base: np.sqrt(base, out=...),
    -0.5: _reciprocal_root,
    -1: lambda base: np.reciprocal(base, out=...),
    -2: lambda base: np.reciprocal(base * base, out=...),
}


def _simple_power(general: Kernel) -> Kernel:
    def call(base: Array, exponent: Scalar) -> Any:
        if (base.dtype is FLOAT32 or base.dtype is FLOAT64) and type(exponent) is not complex:
            simple = _SIMPLE_POWERS.get(exponent)
            return simple(base) if simple else np.power(base, exponent, out=...)
        return general(base, exponent)

    return call


def _integer_exponent(base: Array, exponent: Scalar) -> None:
    if type(exponent) is int and category(base.dtype) < 2:
        if exponent < 0:
            raise RuntimeError("integers to negative integer powers are not allowed")
        fitted(exponent, result_type((base, exponent)))


@elementwise(
    "pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor",
    dtypes=NUMBERS | BOOLEAN,
    result=_POWER,
    check=_integer_exponent,
    shortcut=_simple_power,
    derivative={
        "self": "pointwise.power_by_base(grad, self, exponent)",
        "exponent": "pointwise.power_by_exponent(grad, self, exponent, result)",
    },
)
def power(base: Array, exponent: Array) -> Any:
    simple = _SIMPLE_POWERS.get(exponent.item())
    return simple(base) if simple else np.power(base, exponent)


def _double(dtype: DType) -> DType:
    return COMPLEX128 if dtype.kind == "c" else FLOAT64


@elementwise(
    "float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
    "float_power.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor",
    "float_power.Scalar(Scalar self, Tensor exponent) -> Tensor",
    dtypes=EVERY,
    result=_POWER._replace(converts=False).giving(_double),
    decomposition="pointwise.double_power(self, exponent)",
)
def double_power(base: Any, exponent: Any) -> Any:
    dtype = COMPLEX128 if np.iscomplexobj(base) or np.iscomplexobj(exponent) else FLOAT64
    raise_to = np.power if isinstance(exponent, np.ndarray) else power
    return raise_to(converted(base, dtype), converted(exponent, dtype))


@operator(
    "float_power_.Tensor(Tensor(a!) self, Tensor exponent) -> Tensor(a!)",
    "float_power_.Scalar(Tensor(a!) self, Scalar exponent) -> Tensor(a!)",
    dtypes=EVERY,
    scratch=scratch.broadcast,
)
def double_power_in_place(base: Array, exponent: Any) -> Array:
    result = np.asarray(double_power(base, exponent))
    if result.dtype != base.dtype:
        raise RuntimeError(f"the base given to float_power_ has dtype {base.dtype}, but the result is {result.dtype}")
    return write_result(base, result)


def _by_whole_power(general: Kernel) -> Kernel:
    """With an integer exponent the result is exact, even where the power of two alone would overflow."""

    def call(mantissa: Array, exponent: Array) -> Any:
        if category(mantissa.dtype) != 2 or category(exponent.dtype) != 1:
            return general(mantissa, exponent)
        broadcast_shape(mantissa.shape, exponent.shape)
        return converted(
            np.ldexp(converted(mantissa, widened(mantissa.dtype)), converted(exponent, INT64)), mantissa.dtype
        )

    return call


@elementwise(
    "ldexp.Tensor(Tensor self, Tensor other) -> Tensor",
    dtypes=INEXACT,
    result=floating,
    shortcut=_by_whole_power,
    derivative={"self": "grad * exp2(other)", "other": "grad * result * math.log(2)"},
)
def scale_by_power_of_two(mantissa: Array, exponent: Array) -> Any:
    return mantissa * np.exp2(exponent)


elementwise(
    "frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)",
    dtypes=FLOATS,
    result=computed.giving(common, INT32),
    derivative="grad[0] / exp2(type_as(result[1], grad[0]))",
)(np.frexp)
