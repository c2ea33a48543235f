"""What the layers share: their sets of dtypes, and checks on their operands."""

from ndscript.runtime.values import Array
from ndscript.typesys.dtypes import ALL_AND_COMPLEX, FLOATING, HALVES

FLOATS = FLOATING | HALVES
NUMBERS = ALL_AND_COMPLEX | HALVES


def require_rank(name: str, tensor: Array, *ranks: int, role: str = "input") -> None:
    if tensor.ndim not in ranks:
        wanted = " or ".join(f"{rank}D" for rank in ranks)
        raise RuntimeError(f"{name} expects a {wanted} {role}, but got shape {list(tensor.shape)}")


def require_shape(name: str, role: str, tensor: Array, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise RuntimeError(f"{name} expects {role} of shape {list(shape)}, but got {list(tensor.shape)}")


def require_expandable(name: str, role: str, tensor: Array, shape: tuple[int, ...]) -> None:
    """`tensor` must broadcast to `shape` without enlarging it."""
    if tensor.ndim > len(shape) or any(size not in (1, full) for size, full in zip(tensor.shape[::-1], shape[::-1])):
        raise RuntimeError(f"{name}: {role} of shape {list(tensor.shape)} does not broadcast to {list(shape)}")
