"""The unit's generator, and the three draws that the factories and the in-place samplers share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import Array, Device
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.operators.creation.options import require_cpu
from ndscript.typesys.dtypes import (
    ALL,
    BOOLEAN,
    FLOATING,
    FLOATING_AND_COMPLEX,
    HALVES,
    DType,
    aten_name,
    category,
    name_of,
    real_dtype,
    widened,
)

if TYPE_CHECKING:
    from numpy.random import Generator

GENERATOR = "Generator? generator=None"
REAL = FLOATING | HALVES
INEXACT = FLOATING_AND_COMPLEX | HALVES
COUNTABLE = ALL | HALVES | BOOLEAN
_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def _seeded(seed: int | None) -> "Generator":
    return np.random.default_rng(None if seed is None else seed % 2**64)


@operator("manual_seed(int seed) -> ()", needs_context=True)
def manual_seed(seed: int, context: Context) -> None:
    context.generator = _seeded(seed)


@operator("Generator(*, Device? device=None, int? seed=None) -> Generator")
def new_generator(device: Device | None, seed: int | None) -> "Generator":
    require_cpu(device)
    return _seeded(seed or 0)  # As in torch, a new generator always starts alike.


@operator("manual_seed.generator(Generator(a!) self, int seed) -> Generator(a!)")
def seed_generator(generator: "Generator", seed: int) -> "Generator":
    generator.bit_generator.state = _seeded(seed).bit_generator.state
    return generator


def _parts(shape: Sequence[int], dtype: DType) -> tuple[int, ...]:
    return (*shape, 2) if dtype.kind == "c" else tuple(shape)


def _joined(parts: Array, dtype: DType) -> Array:
    return parts.view(dtype)[..., 0] if dtype.kind == "c" else parts.astype(dtype, copy=False)


def uniform(generator: "Generator", shape: Sequence[int], dtype: DType, low: float = 0.0, high: float = 1.0) -> Array:
    part = real_dtype(dtype)
    values: Array = generator.random(_parts(shape, dtype), widened(part))
    if (low, high) != (0.0, 1.0) or part.itemsize == 2:
        values = np.asarray(values * (high - low) + low, part)
        values[values == np.array(high, part)] = low  # Rounding must not reach the open end.
    return _joined(values, dtype)


def normal(generator: "Generator", shape: Sequence[int], dtype: DType) -> Array:
    """With a variance of one, which the two parts of a complex number share."""
    values: Array = generator.standard_normal(_parts(shape, dtype), widened(real_dtype(dtype)))
    return _joined(values * 0.5**0.5 if dtype.kind == "c" else values, dtype)


def integers(generator: "Generator", shape: Sequence[int], dtype: DType, low: int, high: int | None) -> Array:
    """From `low` up to `high`, or else through the last of the consecutive integers that `dtype` holds."""
    if category(dtype) == 1:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        least, most = (-(2 ** _DIGITS[name_of(dtype)]), 2 ** _DIGITS[name_of(dtype)]) if category(dtype) else (0, 1)
    last = most if high is None else high - 1
    if low > last:
        raise RuntimeError(f"random integers need 'from' to be less than 'to', but got {low} and {last + 1}")
    if category(dtype) < 2 and (low < least or last > most):
        raise RuntimeError(f"random integers from {low} to {last} are out of bounds for {aten_name(dtype)}")
    values: Array = generator.integers(low, last, tuple(shape), endpoint=True).astype(dtype, copy=False)
    if low < least or last > most:  # Floats this large are rounded, perhaps out of the range.
        lowest, highest = np.array([low, last]).astype(dtype)
        if not np.isfinite([lowest, highest]).all():
            raise RuntimeError(f"random integers from {low} to {last} are out of bounds for {aten_name(dtype)}")
        lowest = lowest if int(lowest) >= low else np.nextafter(lowest, highest)
        highest = highest if int(highest) <= last else np.nextafter(highest, lowest)
        values[...] = values.clip(lowest, highest)
    return values
