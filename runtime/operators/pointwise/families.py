"""The constructors that declare an element-wise operator in a line, and what their kernels share.

`names` is always the operator's name followed by its aliases, separated by spaces.
"""

import cmath
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import Operator, declare
from ndscript.runtime.dispatch.dispatcher import Kernel, converted
from ndscript.runtime.dispatch.dtype_rules import DtypeRule, computed, floating, promoted
from ndscript.runtime.dispatch.shortcuts import constant
from ndscript.typesys.dtypes import ALL, BOOLEAN, COMPLEX, FLOAT64, FLOATING, HALVES, DType, DtypeSet

_K = TypeVar("_K", bound=Kernel)

FLOATS = FLOATING | HALVES
INEXACT = FLOATS | COMPLEX
REALS = ALL | HALVES
NUMBERS = REALS | COMPLEX
ORDERED = REALS | BOOLEAN

LARGEST_FLOAT32 = 3.4e38
_BLOCK = 1 << 15  # Elements. A few temporaries of this size stay in the second-level cache.


def declare_elementwise(text: str, kernel: Kernel, dtypes: DtypeSet, result: DtypeRule, **traits: Any) -> Operator:
    if isinstance(kernel, np.ufunc) and kernel.nout == 1:
        traits.setdefault("ufunc", kernel)
    return declare(Operator(text, kernel, dtypes=dtypes, result=result, elementwise=True, **traits))


def elementwise(*schemas: str, dtypes: DtypeSet, result: DtypeRule = computed, **traits: Any) -> Callable[[_K], _K]:
    """Like `operator`, for a result with the shape that the tensors broadcast to."""

    def register(kernel: _K) -> _K:
        for text in schemas:
            declare_elementwise(text, kernel, dtypes, result, **traits)
        return kernel

    return register


def unary(names: str, kernel: Kernel, dtypes: DtypeSet, result: DtypeRule = computed, **traits: Any) -> None:
    for name in names.split():
        declare_elementwise(f"{name}(Tensor self) -> Tensor", kernel, dtypes, result, **traits)


def floating_unary(names: str, kernel: Kernel, dtypes: DtypeSet = INEXACT, **traits: Any) -> None:
    """Integer tensors become float32."""
    unary(names, kernel, dtypes, floating, **traits)


def binary(
    names: str,
    kernel: Kernel,
    dtypes: DtypeSet,
    result: DtypeRule = promoted,
    overloads: tuple[str, ...] = ("",),
    **traits: Any,
) -> None:
    """`overloads` names the forms that exist: of two tensors, of a tensor and a number, of a number and a tensor."""
    forms = ("Tensor self, Tensor other", "Tensor self, Scalar other", "Scalar self, Tensor other")
    for name in names.split():
        for overload, parameters in zip(overloads, forms):
            declare_elementwise(f"{name}{overload}({parameters}) -> Tensor", kernel, dtypes, result, **traits)


def fitted(number: Scalar, dtype: DType) -> Array:
    """A parameter such as `min` in a tensor's dtype. Unlike an operand, it is refused where it does not fit."""
    if dtype.itemsize >= 4 and dtype.kind == "f" and type(number) is not complex and 0 < abs(number) < LARGEST_FLOAT32:
        return constant(number, dtype)
    result: Array = converted(number, dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        wraps = type(number) is int and dtype.kind == "u"  # torch lets -1 stand for an unsigned 255.
        fits = (-limits.max if wraps else limits.min) <= number.real <= limits.max
    else:
        fits = dtype.kind == "b" or not cmath.isinf(result.item()) or cmath.isinf(number)
    if not fits or (number.imag and dtype.kind not in "cb"):
        raise RuntimeError(f"the value {number} cannot be converted to {dtype} without overflow")
    return result


def copied(tensor: Array, *ignored: Any) -> Array:
    """The body for dtypes that an operator leaves as they are."""
    return tensor.copy(order="K")


def in_blocks(kernel: Callable[..., Array], takes_out: bool = False) -> Callable[..., Array]:
    """For a kernel that makes several passes over one tensor and keeps its dtype: a large one goes piece by piece."""

    @wraps(kernel)
    def blocked(tensor: Array, *rest: Any) -> Array:
        if tensor.size <= 2 * _BLOCK:
            return kernel(tensor, *rest)
        result = np.empty_like(tensor)
        with np.nditer(
            [tensor, result], ["external_loop", "buffered"], [["readonly"], ["writeonly"]], buffersize=_BLOCK
        ) as blocks:
            for source, target in blocks:
                target[...] = kernel(source, *rest, out=target) if takes_out else kernel(source, *rest)
        return result

    return blocked


def into_blocks(kernel: Callable[..., Array]) -> Callable[..., Array]:
    """The same for a kernel that can work in its piece of the result, `out`, which saves a copy."""
    return in_blocks(kernel, takes_out=True)


def in_double(kernel: Kernel) -> Kernel:
    """A kernel of one tensor that is written for float64. The dispatcher rounds its result."""
    blocked = in_blocks(kernel)
    return lambda tensor, *rest: blocked(converted(tensor, FLOAT64), *rest)
