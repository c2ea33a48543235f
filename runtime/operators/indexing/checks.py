"""What torch demands of indices and sources, and numpy does not."""

from ndscript.runtime.core.values import Array
from ndscript.typesys.dtypes import BOOL, INT32, INT64, aten_name


def require_indices(name: str, index: Array, allow_int32: bool = True) -> None:
    if index.dtype != INT64 and not (allow_int32 and index.dtype == INT32):
        wanted = "int64 or int32" if allow_int32 else "int64"
        raise RuntimeError(f"{name} needs an index of dtype {wanted}, not {index.dtype}")


def require_within(name: str, index: Array, size: int, lowest: int = 0, error: type[Exception] = IndexError) -> None:
    """Most of torch's operators do not count a negative index from the end."""
    if index.size:
        if 0 in index.strides:  # An expanded index is searched once, not once for each repetition.
            index = index[tuple([slice(None if stride else 1) for stride in index.strides])]
        # On a small tensor, finding the place of an extreme takes a fifth of the time of `min` and `max`.
        least = index.item(index.argmin() if index.size > 1 else 0)
        most = index.item(index.argmax()) if index.size > 1 else least
        if least < lowest or most >= size:
            raise error(f"{name}: index {least if least < lowest else most} is out of bounds for size {size}")


def require_mask(name: str, mask: Array) -> None:
    if mask.dtype != BOOL:
        raise RuntimeError(f"{name} only supports boolean masks, but got a mask of dtype {aten_name(mask.dtype)}")


def require_same_dtype(name: str, target: Array, source: Array) -> None:
    if source.dtype != target.dtype:
        raise RuntimeError(
            f"{name} needs the source and destination dtypes to match, but got {aten_name(target.dtype)} for the "
            f"destination and {aten_name(source.dtype)} for the source"
        )
