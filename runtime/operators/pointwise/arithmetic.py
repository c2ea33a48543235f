"""Sums, products and quotients of tensors, and the operators that combine a few of them."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import Operator, operator
from ndscript.runtime.dispatch.dispatcher import Kernel, converted
from ndscript.runtime.dispatch.dtype_rules import (
    DtypeRule,
    computed,
    exact,
    floating,
    irregular,
    matching,
    promoted,
    same,
)
from ndscript.runtime.dispatch.shortcuts import constant
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.pointwise.families import (
    INEXACT,
    NUMBERS,
    ORDERED,
    REALS,
    binary,
    copied,
    declare_elementwise,
    elementwise,
    fitted,
    floating_unary,
    unary,
)
from ndscript.runtime.operators.reductions.axes import MANY, has_nan
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import (
    BOOL,
    BOOLEAN,
    COMPLEX,
    EVERY,
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGRAL,
    SCALAR_DTYPES,
    DtypeSet,
    category,
    real_dtype,
    result_type,
    widened,
)

_WITH_NUMBER = (".Tensor", ".Scalar")


def _scaled(tensor: Array, alpha: Scalar) -> Any:
    """`alpha * tensor`, where `alpha` takes no part in promotion."""
    if type(alpha) is bool and tensor.dtype != BOOL:
        raise RuntimeError(f"a boolean alpha is only supported for boolean results, not for {tensor.dtype}")
    if category(SCALAR_DTYPES[type(alpha)]) > max(category(tensor.dtype), 1):
        raise RuntimeError(f"for {tensor.dtype} tensors, alpha must not be a {type(alpha).__name__}")
    return tensor if alpha == 1 else tensor * converted(alpha, tensor.dtype)


@elementwise(
    "add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
    "add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor",
    dtypes=NUMBERS | BOOLEAN,
    result=promoted,
    ufunc=np.add,
    derivative={"self": "grad", "other": "products.scaled(grad, alpha)"},
)
def add(left: Array, right: Array, alpha: Scalar) -> Any:
    return left + _scaled(right, alpha)


def _no_booleans(left: Array, right: Any, alpha: Scalar) -> None:
    if left.dtype == BOOL or np.asarray(right).dtype == BOOL:
        raise RuntimeError("subtraction with a bool is not supported: use `^` or `~` on masks")


@elementwise(
    "sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
    "sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor",
    "subtract.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
    "subtract.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor",
    dtypes=NUMBERS,
    result=promoted,
    ufunc=np.subtract,
    check=_no_booleans,
    shape=elementwise_rules.difference,
    derivative={"self": "grad", "other": "grad * -alpha"},
)
def subtract(left: Array, right: Array, alpha: Scalar) -> Any:
    return left - _scaled(right, alpha)


def _subtracted_from_number(general: Kernel) -> Kernel:
    """`1 - x` is too common to take the general way."""

    def call(tensor: Array, number: Any, alpha: Scalar) -> Any:
        dtype = tensor.dtype
        if (
            (dtype is FLOAT32 or dtype is FLOAT64)
            and type(number) in (int, float)
            and type(alpha) is int
            and alpha == 1
        ):
            return np.subtract(constant(number, dtype) if number else number, tensor, out=...)
        return general(tensor, number, alpha)

    return call


@elementwise(
    "rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor",
    dtypes=NUMBERS,
    result=promoted,
    check=_no_booleans,
    shortcut=_subtracted_from_number,
    shape=elementwise_rules.difference,
    derivative={"self": "grad * -alpha", "other": "grad"},
)
@elementwise(
    "rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
    dtypes=NUMBERS,
    result=promoted,
    check=_no_booleans,
    shape=elementwise_rules.difference,
    derivative={"self": "grad * -alpha", "other": "grad"},
)
def subtract_from(left: Array, right: Array, alpha: Scalar) -> Any:
    return right - _scaled(left, alpha)


binary(
    "mul multiply",
    np.multiply,
    EVERY,
    promoted,
    _WITH_NUMBER,
    derivative={"self": "grad * other", "other": "grad * self"},
)
binary(
    "div divide true_divide",
    np.divide,
    INEXACT,
    floating,
    _WITH_NUMBER,
    derivative={"self": "grad / other", "other": "-grad * (self / other / other)"},
)
floating_unary("reciprocal", np.reciprocal, derivative="-grad * result * result")
unary("neg negative", np.negative, NUMBERS, derivative="-grad")
unary("abs absolute", np.absolute, NUMBERS, computed.giving(real_dtype), derivative="grad * sgn(self)")
declare_elementwise(
    "prim::abs(Tensor x) -> Tensor", np.absolute, NUMBERS, computed.giving(real_dtype), derivative="grad * sgn(x)"
)
binary("gcd", np.gcd, INTEGRAL)
binary("lcm", lambda left, right: abs(left // np.maximum(np.gcd(left, right), 1) * right), INTEGRAL)


@operator(
    "positive(Tensor(a) self) -> Tensor(a)",
    dtypes=NUMBERS,
    result=same,
    elementwise=True,
    kind=Kind.VIEW,
    derivative="grad",
)
def positive(tensor: Array) -> Array:
    return tensor


def _sign(tensor: Array) -> Any:
    """The sign of nan is 0."""
    if 0 < tensor.size <= MANY and not has_nan(tensor):
        return np.sign(tensor, out=...)
    return np.subtract(tensor > 0, tensor < 0, dtype=tensor.dtype)


unary("sign", _sign, ORDERED, bodies={BOOLEAN: copied, INTEGRAL: np.sign}, derivative="zeros_like(grad)")
unary(
    "sgn",
    _sign,
    ORDERED | COMPLEX,
    bodies={BOOLEAN: copied, INTEGRAL | COMPLEX: np.sign},
    derivative="pointwise.direction(grad, self, result)",
)


def _on_integers(kernel: Kernel) -> dict[DtypeSet, Kernel]:
    """The body of a division for integers, where numpy would give 0 for a divisor of 0."""

    def body(left: Array, right: Array) -> Any:
        result = kernel(left, right)
        if result.size and np.count_nonzero(right) < right.size:
            raise RuntimeError("ZeroDivisionError: integer division or modulo by zero")
        return result

    return {INTEGRAL: body}


def _whole_division(name: str, ufunc: np.ufunc, result: DtypeRule, overloads: tuple[str, ...], **traits: Any) -> None:
    def by_number(general: Kernel) -> Kernel:
        """Indices are often divided by a number, which is quickly told from 0."""

        def call(left: Any, right: Any) -> Any:
            if type(right) is int and right and left.dtype is INT64:
                return ufunc(left, constant(right, INT64), out=...)
            return general(left, right)

        return call

    binary(name, ufunc, REALS, result, overloads, bodies=_on_integers(ufunc), shortcut=by_number, **traits)


_whole_division("floor_divide", np.floor_divide, promoted, ("", ".Scalar"))
_whole_division(
    "remainder",
    np.remainder,
    exact,
    (*_WITH_NUMBER, ".Scalar_Tensor"),
    derivative={"self": "grad", "other": "-grad * floor(self / other)"},
)
_whole_division(
    "fmod", np.fmod, exact, _WITH_NUMBER, derivative={"self": "grad", "other": "-grad * trunc(self / other)"}
)


def _division(kernel: Kernel, dtypes: DtypeSet, result: DtypeRule, on_integers: Kernel | None = None) -> Operator:
    bodies = on_integers and _on_integers(on_integers)
    return Operator("div(Tensor self, Scalar other) -> Tensor", kernel, dtypes=dtypes, result=result, bodies=bodies)


# Each mode has its own rule for dtypes.
_DIVISIONS = {
    None: _division(np.divide, INEXACT, floating),
    "floor": _division(np.floor_divide, REALS, promoted, np.floor_divide),
    "trunc": _division(lambda a, b: np.trunc(a / b), REALS, exact, lambda a, b: (a - np.fmod(a, b)) // b),
}


@elementwise(
    "div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
    "div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor",
    "divide.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
    "divide.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor",
    dtypes=EVERY,
    result=irregular,
    shape=elementwise_rules.rounded_quotient,
    derivative={
        "self": "zeros_like(grad) if rounding_mode else grad / other",
        "other": "zeros_like(grad) if rounding_mode else -grad * (self / other / other)",
    },
)
def divide_and_round(left: Array, right: Any, rounding_mode: str | None) -> Any:
    if rounding_mode == "floor" and type(right) is int and right and left.dtype is INT64:
        return np.floor_divide(left, constant(right, INT64), out=...)
    if rounding_mode not in _DIVISIONS:
        raise RuntimeError(f"div expected rounding_mode to be None, 'trunc' or 'floor', but found {rounding_mode!r}")
    if rounding_mode == "trunc" and np.size(right) == 1 and widened(dtype := result_type((left, right))) != dtype:
        # Only a single divisor keeps its precision beside a half type.
        return converted(_DIVISIONS["trunc"].call(converted(left, FLOAT32), converted(right, FLOAT32)), dtype)
    return _DIVISIONS[rounding_mode].call(left, right)


def _times(value: Scalar, tensor: Array) -> Any:
    return tensor if value == 1 else fitted(value, tensor.dtype) * tensor


@elementwise(
    "addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
    dtypes=NUMBERS,
    result=promoted,
    derivative={"self": "grad", "tensor1": "grad * tensor2 * value", "tensor2": "grad * tensor1 * value"},
)
def add_product(base: Array, left: Array, right: Array, value: Scalar) -> Any:
    return base + _times(value, left) * right


def _no_integer_division(base: Array, left: Array, right: Array, value: Scalar) -> None:
    if category(left.dtype) < 2 and category(right.dtype) < 2:
        raise RuntimeError(f"addcdiv does not divide integers, but got {left.dtype} and {right.dtype}")


@elementwise(
    "addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
    dtypes=INEXACT,
    result=promoted,
    check=_no_integer_division,
    derivative={
        "self": "grad",
        "tensor1": "grad / tensor2 * value",
        "tensor2": "grad * tensor1 / square(tensor2) * -value",
    },
)
def add_quotient(base: Array, left: Array, right: Array, value: Scalar) -> Any:
    return base + _times(value, left) / right


def _weight_matches(start: Array, end: Array, weight: Array) -> None:
    if weight.ndim and weight.dtype != start.dtype:
        raise RuntimeError(f"lerp expected the dtype {start.dtype} for `weight`, but got {weight.dtype}")


@elementwise(
    "lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor",
    dtypes=INEXACT,
    result=matching,
    derivative={"self": "grad * (1 - weight)", "end": "grad * weight", "weight": "grad * (end - self)"},
)
@elementwise(
    "lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor",
    dtypes=INEXACT,
    result=matching.of("self", "end"),
    check=_weight_matches,
    derivative={"self": "grad * (1 - weight)", "end": "grad * weight", "weight": "grad * (end - self)"},
)
def interpolate(start: Array, end: Array, given: Array | Scalar) -> Any:
    """Measures from the nearer end, so that the weights 0 and 1 are exact."""
    weight = converted(given, start.dtype) if isinstance(given, np.ndarray) else fitted(given, start.dtype)
    span, near_end = end - start, abs(weight) >= 0.5
    if weight.ndim:
        return np.where(near_end, end, start) + (weight - near_end) * span
    return end - span * (1 - weight) if near_end else start + weight * span
