"""The activations of neural networks that work on each element alone, and `glu` and `prelu`."""

import math
from typing import Any

import numpy as np

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.derived import require_writable
from ndscript.runtime.dispatch.dispatcher import Kernel, converted
from ndscript.runtime.dispatch.dtype_rules import computed, matching
from ndscript.runtime.dispatch.shortcuts import constant
from ndscript.runtime.dispatch.traits import Quantised
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.pointwise.arithmetic import add
from ndscript.runtime.operators.pointwise.error_function import ERF_FIT, erf, odd_polynomial
from ndscript.runtime.operators.pointwise.families import (
    FLOATS,
    INEXACT,
    REALS,
    elementwise,
    fitted,
    floating_unary,
    in_blocks,
    into_blocks,
    unary,
)
from ndscript.runtime.operators.pointwise.selection import clamped
from ndscript.runtime.shape_rules import layers as layer_rules
from ndscript.typesys.dtypes import FLOAT32, FLOAT64, FLOATING

_UNROUNDED = computed._replace(widens=False)
_WORTH_VECTORISING, _FEW = 1024, 128  # Elements. On few, one slow ufunc beats several quick ones.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Both kinds of gelu are x/2 · (1 + tanh(x·P(x²))), where the exact one has the fit of erf, taken at x / √2.
# That is x / (1 + exp(x·Q(x²))) with Q = -2P, which is quicker. These are the coefficients of Q.
GELU_FITS = {
    "none": tuple(-2 * coefficient / 2 ** (len(ERF_FIT) - index - 0.5) for index, coefficient in enumerate(ERF_FIT)),
    "tanh": (-0.044715 * math.sqrt(8 / math.pi), -math.sqrt(8 / math.pi)),
}


def relu(tensor: Array, out: Any = ...) -> Array:
    return clamped(tensor, constant(0, tensor.dtype), None, out)


def _negative_part(tensor: Array) -> Array:
    return clamped(tensor, None, constant(0, tensor.dtype))


def relu6(tensor: Array, out: Any = ...) -> Array:
    return clamped(tensor, constant(0, tensor.dtype), constant(6, tensor.dtype), out)


@elementwise(
    "hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor",
    dtypes=REALS,
    result=_UNROUNDED,
    derivative="where((self > min_val) & (self < max_val), grad, 0.0)",
    quantised=Quantised.REALS,
)
def hardtanh(tensor: Array, low: float, high: float, out: Any = ...) -> Array:
    if tensor.dtype.kind == "u" and min(low, high) <= -1:
        raise RuntimeError(f"cannot do hardtanh on {tensor.dtype} with the negative limit {min(low, high)}")
    return clamped(tensor, fitted(low, tensor.dtype), fitted(high, tensor.dtype), out)


def _in_place(schema: str, kernel: Any, **traits: Any) -> None:
    """Spares the copy that a derived form would make, for the activations that follow every convolution."""

    @operator(schema, dtypes=REALS, **traits)
    def in_place(tensor: Array, *limits: float) -> Any:
        require_writable(tensor)
        return kernel(tensor, *limits, tensor)


unary("relu", relu, REALS, _UNROUNDED, derivative="where(result <= 0, 0.0, grad)", quantised=Quantised.STEPS)
unary(
    "relu6", relu6, REALS, _UNROUNDED, derivative="where((self > 0) & (self < 6), grad, 0.0)", quantised=Quantised.REALS
)
_in_place(
    "relu_(Tensor(a!) self) -> Tensor(a!)", relu, derivative="where(result <= 0, 0.0, grad)", quantised=Quantised.STEPS
)
_in_place(
    "relu6_(Tensor(a!) self) -> Tensor(a!)",
    relu6,
    derivative="where((self > 0) & (self < 6), grad, 0.0)",
    quantised=Quantised.REALS,
)
_in_place(
    "hardtanh_(Tensor(a!) self, Scalar min_val=-1, Scalar max_val=1) -> Tensor(a!)",
    hardtanh,
    derivative="where((self > min_val) & (self < max_val), grad, 0.0)",
    quantised=Quantised.REALS,
)


@elementwise(
    "_add_relu.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
    "_add_relu.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor",
    dtypes=FLOATING,
    result=matching,
    decomposition="relu(add(self, other, alpha))",
)
def add_then_relu(left: Array, right: Array | Scalar, alpha: Scalar) -> Array:
    """What torch's optimiser makes of the end of a residual block."""
    return relu(np.asarray(add(left, converted(right, left.dtype), alpha)))


def _over_one_plus_exp(numerator: Array, exponent: Array) -> Array:
    """numerator / (1 + exp(exponent)), in the memory of `exponent`."""
    np.exp(exponent, exponent)
    exponent += constant(1, exponent.dtype)
    np.divide(numerator, exponent, exponent)
    return exponent


@into_blocks
def sigmoid(tensor: Array, out: Any = ...) -> Array:
    return _over_one_plus_exp(constant(1, tensor.dtype), np.negative(tensor, out=out))


def _small_sigmoid(general: Kernel) -> Kernel:
    """The gates of recurrent cells are many and small, and each layer of calls would cost as much as a ufunc."""
    ones = {dtype: constant(1, dtype) for dtype in (FLOAT32, FLOAT64)}
    negative, exp, plus, reciprocal = np.negative, np.exp, np.add, np.reciprocal

    def call(tensor: Array) -> Any:
        one = ones.get(tensor.dtype)
        if one is None or tensor.size > _WORTH_VECTORISING:
            return general(tensor)
        return reciprocal(plus(exp(negative(tensor)), one), out=...)

    return call


def _hardsigmoid(tensor: Array, out: Any = ...) -> Array:
    result = np.add(tensor, constant(3, tensor.dtype), out=out)
    result = relu6(result, result)
    result /= constant(6, tensor.dtype)
    return result


def _hardswish(tensor: Array, out: Any = ...) -> Array:
    result = _hardsigmoid(tensor, out)
    result *= tensor
    return result


def _mish(tensor: Array) -> Any:
    """tanh(log(1 + e)) is n / (n + 2) with n = e (e + 2), and 1 long before that overflows."""
    grown = np.exp(clamped(tensor, None, constant(20, tensor.dtype)))
    grown *= grown + 2
    return tensor * (grown / (grown + 2))


def _log1p_of_decay(tensor: Array) -> Any:
    """log(1 + exp(-|x|)). On most processors numpy vectorises `log` and not `log1p`, so the rounding is mended here."""
    decay = np.exp(-abs(tensor))
    if tensor.size < _WORTH_VECTORISING:
        return np.log1p(decay)
    total = decay + 1
    return np.log(total) + (decay - (total - 1)) / total


def _expm1_of_negative(tensor: Array) -> Any:
    """Likewise, `tanh` is vectorised where `expm1` is not."""
    if tensor.size < _WORTH_VECTORISING:
        return np.expm1(tensor)
    half = np.tanh(tensor * 0.5)
    return (half + half) / (1 - half)


def log_sigmoid(tensor: Array) -> Any:
    if tensor.size < _FEW:
        return 0 - np.logaddexp(-tensor, constant(0, tensor.dtype))
    return _negative_part(tensor) - _log1p_of_decay(tensor)


for _name, _form in (("sigmoid", Quantised.REALS), ("special_expit", None)):
    floating_unary(_name, sigmoid, shortcut=_small_sigmoid, derivative="grad * result * (1 - result)", quantised=_form)
unary(
    "silu",
    into_blocks(lambda tensor, out=...: _over_one_plus_exp(tensor, np.negative(tensor, out=out))),
    INEXACT,
    derivative="pointwise.sigmoid_weighted(grad, self)",
)
unary(
    "hardsigmoid",
    into_blocks(_hardsigmoid),
    FLOATS,
    derivative="where(abs(self) < 3, grad / 6, 0.0)",
    quantised=Quantised.REALS,
)
unary(
    "hardswish",
    into_blocks(_hardswish),
    FLOATS,
    derivative="where(self <= -3, 0.0, where(self < 3, grad * (self / 3 + 0.5), grad))",
)
unary("mish", in_blocks(_mish), FLOATS, derivative="pointwise.mish(grad, self)")
unary("log_sigmoid", in_blocks(log_sigmoid), FLOATS, derivative="grad * sigmoid(-self)")


@elementwise(
    'gelu(Tensor self, *, str approximate="none") -> Tensor',
    dtypes=FLOATS,
    derivative="pointwise.gelu(grad, self, approximate)",
    quantised=Quantised.REALS,
)
@into_blocks
def gelu(tensor: Array, approximate: str, out: Any = ...) -> Array:
    if approximate not in GELU_FITS:
        raise RuntimeError(f"gelu expected `approximate` to be 'none' or 'tanh', but got {approximate!r}")
    if approximate == "none" and tensor.dtype != FLOAT32:
        result: Array = tensor * 0.5 * (1 + erf(tensor * math.sqrt(0.5)))
        return result
    return _over_one_plus_exp(tensor, odd_polynomial(tensor, GELU_FITS[approximate], out))


def _leak(tensor: Array, slope: Any) -> Any:
    """Two clamps and a sum cost a fraction of `np.where`, whose branches cannot be predicted."""
    if not np.isfinite(slope).all():  # Its product with the zeros would be NaN.
        return np.where(tensor > 0, tensor, tensor * slope)
    result = _negative_part(tensor)
    result *= slope
    result += relu(tensor)
    return result


@elementwise(
    "leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor",
    dtypes=FLOATS,
    derivative="where(self > 0, grad, grad * negative_slope)",
    quantised=Quantised.REALS,
)
@into_blocks
def leaky_relu(tensor: Array, slope: float, out: Any = ...) -> Any:
    if 0 < slope <= 1:
        leaked = np.multiply(tensor, constant(slope, tensor.dtype), out=out)
        return np.maximum(tensor, leaked, out=leaked)
    return np.where(tensor > 0, tensor, tensor * slope)


@operator(
    "prelu(Tensor self, Tensor weight) -> Tensor",
    dtypes=FLOATS,
    result=matching,
    shape=layer_rules.prelu,
    scratch=scratch.broadcast,
    decomposition="pointwise.prelu(self, weight)",
)
def prelu(tensor: Array, weight: Array) -> Any:
    if weight.ndim > 1 or (weight.size != 1 and (tensor.ndim < 2 or tensor.shape[1] != weight.size)):
        raise RuntimeError(
            f"prelu needs one weight, or one for each channel of {list(tensor.shape)}, but got {list(weight.shape)}"
        )
    return _leak(tensor, weight.reshape(() if weight.size == 1 else (weight.size,) + (1,) * (tensor.ndim - 2)))


@elementwise(
    "rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.33333333333333331, bool training=False, "
    "Generator? generator=None) -> Tensor",
    dtypes=FLOATS,
    needs_context=True,
    decomposition="where(self > 0, self, self * -rrelu(full_like(self, -1), *arguments[1:]))",
)
def randomised_relu(tensor: Array, lower: float, upper: float, training: bool, generator: Any, context: Context) -> Any:
    if lower > upper:
        raise RuntimeError(f"rrelu needs a lower bound that is not above the upper one, but got {lower} and {upper}")
    if not training:
        return leaky_relu(tensor, (lower + upper) / 2)
    return _leak(tensor, converted((generator or context.generator).uniform(lower, upper, tensor.shape), tensor.dtype))


@elementwise(
    "elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor",
    dtypes=FLOATS,
    derivative="pointwise.elu(grad, self, alpha, scale, input_scale)",
)
@in_blocks
def elu(tensor: Array, alpha: float, scale: float, input_scale: float) -> Any:
    below = _negative_part(tensor)
    curve = _expm1_of_negative(below) if input_scale == 1 else np.expm1(below * input_scale)
    if not math.isfinite(alpha * input_scale):  # The curve would not vanish above zero.
        return np.where(tensor > 0, tensor, curve * alpha) * scale
    result = relu(tensor) + (curve if alpha == 1 else curve * alpha)
    return result if scale == 1 else result * scale


unary(
    "selu",
    lambda tensor: elu(tensor, _SELU_ALPHA, _SELU_SCALE, 1),
    FLOATS,
    derivative="pointwise.elu(grad, self, 1.6732632423543772, 1.0507009873554805, 1)",
)


@elementwise(
    "celu(Tensor self, Scalar alpha=1.) -> Tensor",
    dtypes=FLOATS,
    derivative="pointwise.elu(grad, self, alpha, 1, 1 / alpha)",
)
def celu(tensor: Array, alpha: float) -> Array:
    if alpha == 0:
        raise RuntimeError("ZeroDivisionError: alpha cannot be 0 for celu")
    return elu(tensor, alpha, 1, 1 / alpha)


@elementwise(
    "softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor",
    dtypes=FLOATS,
    derivative="where(self * beta > threshold, grad, grad * sigmoid(self * beta))",
)
@in_blocks
def softplus(tensor: Array, beta: float, threshold: float) -> Array:
    scaled = tensor if beta == 1 else np.multiply(tensor, beta, out=...)
    is_few = tensor.size < _FEW
    smooth = np.logaddexp(scaled, constant(0, tensor.dtype)) if is_few else relu(scaled) + _log1p_of_decay(scaled)
    return np.where(scaled > threshold, tensor, smooth if beta == 1 else smooth / beta)


@elementwise(
    "hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor",
    dtypes=FLOATS,
    result=_UNROUNDED,
    derivative="where(abs(self) > lambd, grad, 0.0)",
)
def hardshrink(tensor: Array, limit: float) -> Array:
    return np.where(abs(tensor) <= fitted(limit, tensor.dtype), constant(0, tensor.dtype), tensor)


@elementwise(
    "softshrink(Tensor self, Scalar lambd=0.5) -> Tensor",
    dtypes=FLOATS,
    derivative="where(abs(self) > lambd, grad, 0.0)",
)
def softshrink(tensor: Array, limit: float) -> Any:
    if not 0 <= limit < math.inf:
        raise RuntimeError(f"softshrink needs a finite lambda of at least 0, but got {limit}")
    bound = fitted(limit, tensor.dtype)
    return tensor - clamped(tensor, -bound, bound)


@elementwise(
    "threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor",
    dtypes=REALS,
    derivative="where(self <= threshold, 0.0, grad)",
    quantised=Quantised.REALS,
)
def threshold(tensor: Array, limit: Scalar, value: Scalar) -> Array:
    return np.where(tensor <= fitted(limit, tensor.dtype), fitted(value, tensor.dtype), tensor)
