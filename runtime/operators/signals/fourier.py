"""`torch.fft`. A transform of several dimensions is a series of transforms of one, and only the last may be one-sided.

numpy loads its `fft` module on first use, so this one names the routines rather than importing them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import floating
from ndscript.runtime.operators.reductions.axes import axes_of
from ndscript.runtime.operators.views.axes import existing_axis
from ndscript.runtime.operators.views.memory import in_rows
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.runtime.shape_rules import signals as signal_rules
from ndscript.typesys.dtypes import COMPLEX, EVERY, FLOAT32, FLOATING, FLOATING_AND_COMPLEX, complex_dtype, real_dtype

Sizes = Sequence[int] | None
_LARGE = 4096


def transformed(routine: str, tensor: Array, size: int, axis: int, norm: str | None) -> Array:
    """numpy does an unscaled transform in double precision, five times as slowly, so a large one is scaled and back."""
    transform = getattr(np.fft, routine)
    is_scaled = norm == "ortho" or (norm == "forward") != routine.startswith("i")
    is_direct = is_scaled or tensor.size < _LARGE or real_dtype(tensor.dtype) != FLOAT32
    result: Array = transform(tensor, size, axis, norm if is_direct else "backward" if norm == "forward" else "forward")
    if not is_direct:
        parts = result.ravel("K").view(FLOAT32)  # A complex product would make NaNs of infinities.
        parts *= size
    return result


class _Transform(NamedTuple):
    name: str  # Of the routine for the last dimension, in torch and in numpy.
    others: str  # The routine for the other dimensions.
    from_real: bool = False
    to_real: bool = False

    def __call__(self, tensor: Array, sizes: Sequence[int | None], dims: Sequence[int], norm: str | None) -> Array:
        if norm not in (None, "backward", "forward", "ortho"):
            raise RuntimeError(f"fft.{self.name}: norm is 'backward', 'forward' or 'ortho', but got {norm!r}")
        if not dims:
            if self.from_real or self.to_real:
                raise RuntimeError(f"fft.{self.name}n must transform at least one axis")
            return tensor.astype(complex_dtype(tensor.dtype))
        axes = axes_of(tensor, [existing_axis(dim, tensor.ndim) for dim in dims])
        steps = [(self.others, axis, size) for axis, size in zip(axes[:-1], sizes)]
        steps.insert(len(steps) if self.to_real else 0, (self.name, axes[-1], sizes[-1]))
        for routine, axis, size in steps:
            if size is None:
                size = 2 * (tensor.shape[axis] - 1) if self.to_real and routine == self.name else tensor.shape[axis]
            if size < 1:
                raise RuntimeError(f"fft.{self.name}: invalid number of data points ({size}) for {list(tensor.shape)}")
            if not tensor.shape[axis]:  # numpy's inverse real transform reads a first element even where there is none.
                tensor = np.insert(tensor, 0, 0, axis)
            tensor = transformed(routine, tensor, size, axis, norm)
        return in_rows(tensor)


def _declare(transform: _Transform) -> None:
    name = f"fft_{transform.name}"
    traits: dict[str, Any] = {
        "dtypes": FLOATING if transform.from_real else FLOATING_AND_COMPLEX,
        "result": floating.giving(real_dtype if transform.to_real else complex_dtype),
        "shape": signal_rules.transform(transform.from_real, transform.to_real),
    }

    @operator(
        f"{name}(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor",
        **traits,
        derivative=f"signals.transform(grad, self.shape, {transform.name!r}, [n], [dim], norm)",
    )
    def along_one(tensor: Array, size: int | None, dim: int, norm: str | None) -> Array:
        return transform(tensor, [size], [dim], norm)

    @operator(
        f"{name}2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor",
        f"{name}n(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor",
        **traits,
        derivative=f"signals.transform(grad, self.shape, {transform.name!r}, s, dim, norm)",
    )
    def along_several(tensor: Array, sizes: Sizes, dims: Sizes, norm: str | None) -> Array:
        if dims is None:
            dims = range(-(tensor.ndim if sizes is None else len(sizes)), 0)
        if sizes is not None and len(sizes) != len(dims):
            raise RuntimeError(f"fft.{transform.name}n: s={list(sizes)} and dim={list(dims)} differ in length")
        return transform(tensor, [None if size == -1 else size for size in sizes or [-1] * len(dims)], dims, norm)


_declare(_Transform("fft", "fft"))
_declare(_Transform("ifft", "ifft"))
_declare(_Transform("rfft", "fft", from_real=True))
_declare(_Transform("ihfft", "ifft", from_real=True))
_declare(_Transform("irfft", "ifft", to_real=True))
_declare(_Transform("hfft", "fft", to_real=True))


# The three that core ATen graphs have. They scale by 1, by the root of the count, or by the count.
_FORWARD, _INVERSE = ("backward", "ortho", "forward"), ("forward", "ortho", "backward")


def _norm(names: tuple[str, ...], normalization: int) -> str:
    if not 0 <= normalization < len(names):
        raise RuntimeError(f"fft: the normalization is 0, 1 or 2, not {normalization}")
    return names[normalization]


@operator(
    "_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor",
    dtypes=COMPLEX,
    shape=elementwise_rules.unchanged,
)
def complex_to_complex(tensor: Array, dims: list[int], normalization: int, is_forward: bool) -> Array:
    name, norms = ("fft", _FORWARD) if is_forward else ("ifft", _INVERSE)
    return _Transform(name, name)(tensor, [None] * len(dims), dims, _norm(norms, normalization))


@operator(
    "_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor",
    dtypes=FLOATING,
    result=floating.giving(complex_dtype),
    shape=signal_rules.real_to_complex,
)
def real_to_complex(tensor: Array, dims: list[int], normalization: int, is_one_sided: bool) -> Array:
    transform = _Transform("rfft" if is_one_sided else "fft", "fft", from_real=True)
    return transform(tensor, [None] * len(dims), dims, _norm(_FORWARD, normalization))


@operator(
    "_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor",
    dtypes=COMPLEX,
    result=floating.giving(real_dtype),
    shape=signal_rules.complex_to_real,
)
def complex_to_real(tensor: Array, dims: list[int], normalization: int, size: int) -> Array:
    sizes = [*[None] * (len(dims) - 1), size]
    return _Transform("irfft", "ifft", to_real=True)(tensor, sizes, dims, _norm(_INVERSE, normalization))


def _shift(name: str, direction: int) -> None:
    @operator(
        f"fft_{name}(Tensor self, int[1]? dim=None) -> Tensor",
        dtypes=EVERY,
        shape=elementwise_rules.unchanged,
        derivative=f"fft_{'i' * (direction > 0)}fftshift(grad, dim)",
    )
    def kernel(tensor: Array, dims: Sizes) -> Array:
        axes = [existing_axis(dim, tensor.ndim) for dim in (range(tensor.ndim) if dims is None else dims)]
        if not axes:
            raise RuntimeError(f"fft.{name} needs at least one dimension to shift")
        return in_rows(np.roll(tensor, [direction * (tensor.shape[axis] // 2) for axis in axes], axes))


_shift("fftshift", 1)
_shift("ifftshift", -1)
