"""Comparisons, tests of single elements, logic, and operations on bits."""

from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.dtype_rules import computed, exact, matching, promoted
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.pointwise.families import ORDERED, binary, elementwise, unary
from ndscript.runtime.shape_rules import queries as query_rules
from ndscript.typesys.dtypes import BOOL, BOOLEAN, EVERY, FAMILIES, FLOAT32, INTEGRAL, DtypeSet, category

_COMPARED, _TESTED = exact.giving(BOOL), computed.giving(BOOL)
_WITH_NUMBER = (".Tensor", ".Scalar")

binary("eq", np.equal, EVERY, _COMPARED, _WITH_NUMBER)
binary("ne not_equal", np.not_equal, EVERY, _COMPARED, _WITH_NUMBER)
binary("lt less", np.less, ORDERED, _COMPARED, _WITH_NUMBER)
binary("le less_equal", np.less_equal, ORDERED, _COMPARED, _WITH_NUMBER)
binary("gt greater", np.greater, ORDERED, _COMPARED, _WITH_NUMBER)
binary("ge greater_equal", np.greater_equal, ORDERED, _COMPARED, _WITH_NUMBER)

unary("isnan", np.isnan, EVERY, _TESTED)
unary("isinf", np.isinf, EVERY, _TESTED)
unary("isfinite", np.isfinite, EVERY, _TESTED)
unary("isreal", lambda tensor: tensor.imag == 0, EVERY, _TESTED)
unary("isposinf", lambda tensor: tensor == np.inf, ORDERED, _TESTED)
unary("isneginf", lambda tensor: tensor == -np.inf, ORDERED, _TESTED)
unary("signbit", np.signbit, ORDERED, _TESTED)

unary("logical_not", np.logical_not, EVERY, _TESTED)
binary("logical_and", np.logical_and, EVERY, _COMPARED)
binary("logical_or", np.logical_or, EVERY, _COMPARED)
binary("logical_xor", np.logical_xor, EVERY, _COMPARED)

_BITS = DtypeSet(FAMILIES["integer"]) | BOOLEAN
unary("bitwise_not", np.invert, INTEGRAL | BOOLEAN)
for _name, _ufunc in (("and", np.bitwise_and), ("or", np.bitwise_or), ("xor", np.bitwise_xor)):
    binary(f"bitwise_{_name}", _ufunc, _BITS, promoted, (*_WITH_NUMBER, ".Scalar_Tensor"))
    binary(f"__{_name}__", _ufunc, _BITS, promoted, _WITH_NUMBER)
for _name, _shift in (("left", np.left_shift), ("right", np.right_shift)):
    binary(f"bitwise_{_name}_shift", _shift, INTEGRAL, promoted, (".Tensor", ".Tensor_Scalar", ".Scalar_Tensor"))
    binary(f"__{_name[0]}shift__", _shift, INTEGRAL, promoted, _WITH_NUMBER)

_CLOSENESS = "(Tensor self, Tensor other, float rtol=1.0000000000000001e-05, float atol=1e-08, bool equal_nan=False)"


@elementwise(f"isclose{_CLOSENESS} -> Tensor", dtypes=EVERY, result=matching.giving(BOOL))
def is_close(left: Array, right: Array, relative: float, absolute: float, equal_nan: bool) -> Any:
    if not (relative >= 0 and absolute >= 0):
        raise RuntimeError(f"rtol and atol must be greater than or equal to zero, but got {relative} and {absolute}")
    close = left == right
    if category(left.dtype) < 2:
        left, right = converted(left, FLOAT32), converted(right, FLOAT32)
    elif equal_nan:
        close |= np.isnan(left) & np.isnan(right)
    if not (relative or absolute):
        return close
    distance = abs(left - right)
    return close | (np.isfinite(distance) & (distance <= absolute + abs(relative * right)))


@operator(
    f"allclose{_CLOSENESS} -> bool",
    dtypes=EVERY,
    result=matching,
    shape=query_rules.comparable,
    kind=Kind.REDUCTION,
    scratch=scratch.broadcast,
)
def all_close(left: Array, right: Array, relative: float, absolute: float, equal_nan: bool) -> bool:
    return bool(is_close(left, right, relative, absolute, equal_nan).all())


@operator("equal(Tensor self, Tensor other) -> bool", dtypes=EVERY, result=exact, kind=Kind.REDUCTION)
def equal(left: Array, right: Array) -> bool:
    return left.shape == right.shape and bool((left == right).all())
