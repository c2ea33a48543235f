"""What torch's built-in classes for the weights of quantised layers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.operators.quantized.tensors import Quantized
from ndscript.typesys.types import Type


class Packed(ABC):
    name: ClassVar[str]  # In schemas and archives.
    state_type: ClassVar[Type]

    weight: Any
    bias: Array | None = None

    @abstractmethod
    def restore(self, state: Any) -> None:
        """From anything that an archive holds. Raises `RuntimeError` where that is not a state."""

    @abstractmethod
    def state(self) -> tuple[Any, ...]: ...

    def unpacked(self) -> tuple[Any, Array | None]:
        """Copies, since plans take it that a layer never changes."""
        return deepcopy(self.weight), deepcopy(self.bias)

    def tensors(self) -> Iterator[tuple[str, Array]]:
        yield "weight", self.weight
        if self.bias is not None:
            yield "bias", self.bias

    def __repr__(self) -> str:
        return f"<packed weights {', '.join(str(list(tensor.shape)) for _, tensor in self.tensors())}>"


def checked_weight(weight: Any, dtype: str, rank: int, axis: int = 0) -> Quantized:
    if not (isinstance(weight, Quantized) and weight.integers.dtype == dtype and weight.ndim == rank):
        raise RuntimeError(f"the weight of this quantised layer must be q{dtype}, with {rank} dimensions")
    if weight.axis not in (None, axis):
        raise RuntimeError(f"the weight of this layer must be quantised along axis {axis}")
    require_stored(weight.integers)
    if dtype == "int8" and not (weight.zero_points.dtype.kind == "i" and np.all(abs(weight.zero_points + 0.5) < 128)):
        raise RuntimeError("the zero points of a layer's weight must be integers from -128 to 127")
    return weight


def require_stored(weight: Array) -> None:
    """A few bytes of a file could otherwise stand for a weight of any size."""
    reach = sum((size - 1) * abs(step) for size, step in zip(weight.shape, weight.strides)) + weight.itemsize
    if weight.size and reach < weight.nbytes:
        raise RuntimeError("the elements of a quantised layer's weight overlap")


def checked_bias(bias: Any, outputs: int) -> Array | None:
    if bias is not None and not (type(bias) is np.ndarray and bias.shape == (outputs,) and bias.dtype == np.float32):
        raise RuntimeError(f"the bias of this quantised layer must have {outputs} elements of float32")
    return None if bias is None else bias.copy()


def rescaling(packed: Packed, scale: float, output_scale: float) -> tuple[Array, Array]:
    """For each output, the bias in units of its sums, and the factor that makes those steps of the result."""
    unit = np.float32(scale) * packed.weight.scales.astype(np.float32)
    return np.asarray((np.float32(0) if packed.bias is None else packed.bias) / unit), unit / np.float32(output_scale)
