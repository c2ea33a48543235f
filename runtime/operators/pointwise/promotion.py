"""The operators with which a script asks about promotion."""

from typing import Any

from ndscript.runtime.dispatch.declaration import operator
from ndscript.typesys.dtypes import can_cast, code_of, dtype_of, promote, result_type


@operator(
    "result_type.Tensor(Tensor tensor, Tensor other) -> ScalarType",
    "result_type.Scalar(Tensor tensor, Scalar other) -> ScalarType",
    "result_type.Scalar_Tensor(Scalar scalar, Tensor tensor) -> ScalarType",
    "result_type.Scalar_Scalar(Scalar scalar1, Scalar scalar2) -> ScalarType",
)
def promote_operands(left: Any, right: Any) -> int:
    return code_of(result_type((left, right)))


@operator("promote_types(ScalarType type1, ScalarType type2) -> ScalarType")
def promote_dtypes(left: int, right: int) -> int:
    return code_of(promote(dtype_of(left), dtype_of(right)))


@operator("can_cast(ScalarType from_, ScalarType to) -> bool")
def may_be_stored(source: int, target: int) -> bool:
    return can_cast(dtype_of(source), dtype_of(target))
