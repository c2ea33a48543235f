"""What happens between a call and its kernel: the dtype is found and checked, and operands and results are converted."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ndscript.runtime.dispatch.dtype_rules import DtypeRule
from ndscript.runtime.values import Array
from ndscript.typesys.dtypes import FLOAT32, DType, DtypeSet, aten_name, dtype_of, name_of, result_type, widened
from ndscript.typesys.schema import Schema

Kernel = Callable[..., Any]
# For one common dtype: the kernel, the dtype that it computes in, and the dtype of each result.
_Plan = tuple[Kernel, DType | None, list[DType | None]]


def converted(value: Any, dtype: DType) -> Any:
    """An operand in `dtype`: an array, a number, a list of arrays or None. Integers wrap, as in torch."""
    if value is None:
        return None
    if type(value) is list:
        return [converted(item, dtype) for item in value]
    array: Array = np.asarray(value)
    if array.dtype == dtype:
        return array
    return (array.real if array.dtype.kind == "c" and dtype.kind not in "cb" else array).astype(dtype)


def _finished(result: Any, dtype: DType | None) -> Any:
    """numpy gives a scalar where torch gives a tensor without dimensions."""
    if type(result) is list:
        return [_finished(item, dtype) for item in result]
    if isinstance(result, np.ndarray | np.generic):
        return np.asarray(result) if dtype is None else converted(result, dtype)
    return result


def dispatching(
    schema: Schema, kernel: Kernel, bodies: Mapping[DtypeSet, Kernel], dtypes: DtypeSet, rule: DtypeRule
) -> Kernel:
    name = schema.name.partition("::")[2]
    positions, requested = rule.operands(schema), rule.requested(schema)
    plans: dict[DType, _Plan] = {}

    def plan(dtype: DType) -> _Plan:
        if name_of(dtype) not in dtypes:
            raise NotImplementedError(f"{name} not implemented for '{aten_name(dtype)}'")
        body = next((body for wanted, body in bodies.items() if dtype in wanted), kernel)
        outputs = [rule.output(index, dtype) if rule.converts else None for index in range(len(schema.returns) or 1)]
        return plans.setdefault(dtype, (body, widened(dtype) if rule.converts else None, outputs))

    def common_dtype(arguments: tuple[Any, ...]) -> DType:
        if requested is not None and arguments[requested] is not None:
            return dtype_of(arguments[requested])
        operands: list[Any] = []
        for position in positions:
            given = arguments[position]
            operands += given if type(given) is list else [given]
        operands = [operand for operand in operands if operand is not None]
        if rule.combine == "promoted":
            return rule.lifted(result_type(operands))
        first = operands[0].dtype if operands else FLOAT32
        for operand in operands if rule.combine == "matching" else ():
            if operand.dtype != first:
                raise RuntimeError(f"{name} needs tensors of one dtype, but got {first} and {operand.dtype}")
        return rule.lifted(first)

    def call(*arguments: Any) -> Any:
        dtype = common_dtype(arguments)
        body, working, outputs = plans.get(dtype) or plan(dtype)
        prepared = list(arguments)
        if working is not None:
            for position in positions:
                prepared[position] = converted(prepared[position], working)
        result = body(*prepared)
        return tuple(map(_finished, result, outputs)) if type(result) is tuple else _finished(result, outputs[0])

    return call
