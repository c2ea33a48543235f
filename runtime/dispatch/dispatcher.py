"""What happens between a call and its kernel: the dtype is found and checked, and operands and results are converted.

The general way works out the common dtype anew for each call. It also notes each dtype for which there was nothing to
convert, and a later call whose operands all have such a dtype goes straight to the kernel. A kernel that takes
`EVERY` dtype under the rule `same`, as views and factories do, is called bare: it must never return a numpy scalar.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.dtype_rules import DtypeRule, same
from ndscript.typesys.dtypes import EVERY, FLOAT32, DType, DtypeSet, aten_name, dtype_of, name_of, result_type, widened
from ndscript.typesys.schema import Schema
from ndscript.typesys.types import TENSOR, OptionalType

Kernel = Callable[..., Any]
# For one common dtype: the kernel, the dtype that it computes in, and the dtype of each result.
_Plan = tuple[Kernel, DType | None, list[DType | None]]
_ndarray = np.ndarray


def converted(value: Any, dtype: DType) -> Any:
    """An operand in `dtype`: an array, a number, a list of arrays or None. Integers wrap, as in torch."""
    if type(value) is not _ndarray:
        if value is None:
            return None
        if isinstance(value, list):
            return [converted(item, dtype) for item in value]
        value = np.asanyarray(value)  # A nested tensor must stay one, so that the kernel is refused.
    array: Array = value
    if array.dtype == dtype:
        return array
    return (array.real if array.dtype.kind == "c" and dtype.kind not in "cb" else array).astype(dtype)


def _as_tensor(result: Any, dtype: DType | None) -> Any:
    """numpy gives a scalar where torch gives a tensor without dimensions."""
    if type(result) is _ndarray and (dtype is None or result.dtype is dtype):
        return result
    if isinstance(result, (_ndarray, np.generic)):
        return np.asarray(result) if dtype is None else converted(result, dtype)
    return [_as_tensor(item, dtype) for item in result] if type(result) is list else result


def finished(result: Any, dtypes: Sequence[DType | None]) -> Any:
    if type(result) is not tuple:
        return _as_tensor(result, dtypes[0])
    if len(result) == 2:  # Values and indices, mostly.
        return _as_tensor(result[0], dtypes[0]), _as_tensor(result[1], dtypes[1])
    return tuple(map(_as_tensor, result, dtypes))


def _blame_shapes(name: str, error: ValueError, arguments: Sequence[Any]) -> None:
    """Raises what torch raises, if `error` is numpy's complaint about broadcasting."""
    if "broadcast together" in str(error) or "shape mismatch: objects" in str(error):
        shapes = " and ".join(str(list(given.shape)) for given in arguments if isinstance(given, _ndarray))
        raise RuntimeError(f"{name}: the shapes {shapes} cannot be broadcast together") from None


def _unchecked(schema: Schema, kernel: Kernel) -> Kernel:
    name, outputs = schema.name.partition("::")[2], [None] * (len(schema.returns) or 1)

    def call(*arguments: Any) -> Any:
        try:
            result = kernel(*arguments)
        except ValueError as error:
            _blame_shapes(name, error, arguments)
            raise
        return result if type(result) is _ndarray else finished(result, outputs)

    return call


def dispatching(
    schema: Schema,
    kernel: Kernel,
    bodies: Mapping[DtypeSet, Kernel],
    dtypes: DtypeSet,
    rule: DtypeRule,
    check: Callable[..., None] | None = None,
) -> Kernel:
    if dtypes is EVERY and not (rule.converts or rule.combine == "matching" or bodies or check):
        return kernel if rule is same else _unchecked(schema, kernel)
    name = schema.name.partition("::")[2]
    positions, requested = rule.operands(schema), rule.requested(schema)
    promotes, matches = rule.combine == "promoted", rule.combine == "matching"
    plans: dict[DType, _Plan] = {}
    unconverted: dict[DType, _Plan] = {}

    def plan(dtype: DType) -> _Plan:
        if name_of(dtype) not in dtypes:
            raise NotImplementedError(f"{name} not implemented for '{aten_name(dtype)}'")
        body = next((body for wanted, body in bodies.items() if dtype in wanted), kernel)
        outputs = [rule.output(index, dtype) if rule.converts else None for index in range(len(schema.returns) or 1)]
        working = None if not rule.converts else widened(dtype) if rule.widens else dtype
        plans[dtype] = body, working, outputs
        if (working is None or working == dtype) and rule.lifted(dtype) is dtype:
            unconverted[dtype] = plans[dtype]
        return plans[dtype]

    def common_dtype(arguments: tuple[Any, ...]) -> DType:
        operands: list[Any] = []
        for position in positions:
            given = arguments[position]
            if isinstance(given, list):
                operands += [item for item in given if item is not None]
            elif given is not None:
                operands.append(given)
        if promotes:
            return result_type(operands)
        first = operands[0].dtype if operands else FLOAT32
        for operand in operands if matches else ():
            if operand.dtype != first:
                raise RuntimeError(f"{name} needs tensors of one dtype, but got {first} and {operand.dtype}")
        return first

    def general(*arguments: Any) -> Any:
        if check is not None:
            check(*arguments)
        if requested is not None and arguments[requested] is not None:
            dtype = dtype_of(arguments[requested])
        else:
            dtype = rule.lifted(common_dtype(arguments))
        body, working, outputs = plans.get(dtype) or plan(dtype)
        prepared = list(arguments)
        if working is not None:
            for position in positions:
                prepared[position] = converted(prepared[position], working)
        try:
            return finished(body(*prepared), outputs)
        except ValueError as error:
            _blame_shapes(name, error, arguments)
            raise

    types = [schema.parameters[position].type for position in positions]
    if check or not types or types[0] is not TENSOR or not {TENSOR, OptionalType(TENSOR)}.issuperset(types):
        return general
    leader, *followers = positions

    def usual(*arguments: Any) -> Any:
        dtype = arguments[leader].dtype
        known = unconverted.get(dtype)
        if known is None or (requested is not None and arguments[requested] is not None):
            return general(*arguments)
        if followers:
            for position in followers:
                if arguments[position] is not None and arguments[position].dtype is not dtype:
                    return general(*arguments)
        body, _, outputs = known
        try:
            result = body(*arguments)
        except ValueError as error:
            _blame_shapes(name, error, arguments)
            raise
        if type(result) is _ndarray and (outputs[0] is None or result.dtype is outputs[0]):
            return result
        return finished(result, outputs)

    return usual
