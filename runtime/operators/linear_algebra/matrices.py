"""What the operators of `torch.linalg` share. A matrix is the last two dimensions; those before are a batch."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators.views.axes import broadcast_shape
from ndscript.typesys.dtypes import FLOATING_AND_COMPLEX, INT32, DType

_P = ParamSpec("_P")
_R = TypeVar("_R")


def lapack(*outputs: DType | Callable[[DType], DType] | None) -> dict[str, object]:
    """The traits of an operator that takes LAPACK's four dtypes, with those of its results where they differ."""
    return {"dtypes": FLOATING_AND_COMPLEX, "result": matching.giving(*outputs) if outputs else matching}


def require_matrices(name: str, *tensors: Array) -> None:
    for tensor in tensors:
        if tensor.ndim < 2:
            raise RuntimeError(f"{name}: expected at least 2 dimensions, but the shape is {list(tensor.shape)}")


def require_square(name: str, tensor: Array) -> None:
    if tensor.ndim < 2 or tensor.shape[-1] != tensor.shape[-2]:
        raise RuntimeError(f"{name}: expected square matrices, but the shape is {list(tensor.shape)}")


def require_system(name: str, matrix: Array, target: Array, left: bool) -> None:
    """For `matrix @ x == target`, or else `x @ matrix == target`."""
    require_square(name, matrix)
    require_matrices(name, target)
    if matrix.shape[-1] != target.shape[-2 if left else -1]:
        raise RuntimeError(
            f"{name}: shapes {list(matrix.shape)} and {list(target.shape)} do not fit the equation "
            f"{'AX' if left else 'XA'} = B"
        )


def is_vector_target(matrix: Array, target: Array) -> bool:
    return target.ndim == 1 or target.shape == matrix.shape[:-1]


def require_success(name: str, info: Array, failure: str) -> None:
    """`info` is LAPACK's: for each matrix 0, or the step that failed, which `failure` has a place for."""
    if np.count_nonzero(info):
        index = int(np.flatnonzero(info)[0])
        place = f"(Batch element {index}): " if info.ndim else ""
        raise RuntimeError(f"{name}: {place}{failure.format(info.flat[index])}")


def no_failures(matrix: Array) -> Array:
    return np.zeros(matrix.shape[:-2], INT32)


def first_failure(failed: Array) -> Array:
    """LAPACK's `info`, from whether each step failed."""
    if not np.count_nonzero(failed):
        return np.zeros(failed.shape[:-1], INT32)
    steps = failed.shape[-1]
    first = np.where(failed, np.arange(steps), steps).min(-1, initial=steps)
    return np.where(first < steps, first + 1, 0).astype(INT32)


def converging(name: str, routine: Callable[_P, _R], *arguments: _P.args, **keywords: _P.kwargs) -> _R:
    try:
        return routine(*arguments, **keywords)
    except np.linalg.LinAlgError as error:
        raise RuntimeError(f"{name}: the input is ill-conditioned or not finite ({error})") from None


def adjoint(matrix: Array) -> Array:
    return matrix.mT.conj() if matrix.dtype.kind == "c" else matrix.mT


def main_diagonal(matrix: Array) -> Array:
    return matrix.diagonal(0, -2, -1)


def identities(batch: tuple[int, ...], rows: int, columns: int, dtype: DType) -> Array:
    return np.broadcast_to(np.eye(rows, columns, dtype=dtype), (*batch, rows, columns)).copy()


def in_batch(tensor: Array, batch: tuple[int, ...], rank: int = 2) -> Array:
    """The tensor's last `rank` dimensions, repeated for the whole batch. It must not be written to."""
    return tensor if tensor.shape[:-rank] == batch else np.broadcast_to(tensor, batch + tensor.shape[-rank:])


def common_batch(one: Array, other: Array) -> tuple[int, ...]:
    return broadcast_shape(one.shape[:-2], other.shape[:-2])


def omitted(like: Array) -> Array:
    """What torch gives for a result that was not asked for."""
    return np.empty(0, like.dtype)
