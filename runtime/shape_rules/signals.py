"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable

from ndscript.typesys.shapes.dimensions import (
    axes,
    equal,
    fixed,
    given,
    last,
    not_above,
    replaced,
    require_rank,
    size_at,
    with_rank,
)
from ndscript.typesys.shapes.facts import Shape, TensorFact
from ndscript.typesys.symbolic import UNKNOWN, Size

_COMPLEX_OF: dict[str | None, str] = {"float32": "complex64", "float64": "complex128", "float": "complex"}


def transform(from_real: bool, to_real: bool) -> Callable[..., Shape]:
    """A real signal has half a spectrum, in the last of the dimensions."""

    def rule(shape: Shape, /, dim: int | list[int] | None, n: Size | None = None, s: Shape | None = None) -> Shape:
        lengths = None if s is None and n is None else fixed(s) if s is not None else (n,)
        dims = [dim] if isinstance(dim, int) else dim
        if dims is None:
            dims = list(range(-len(lengths or fixed(shape)), 0))
        given(dims and len(lengths or dims) == len(dims))
        axes(shape, dims)
        for index, (which, asked) in enumerate(zip(dims, lengths or [None] * len(dims)), 1):
            final, size = index == len(dims), size_at(shape, which)
            natural = 2 * (size - 1) if final and to_real else size
            length = natural if asked is None or asked == -1 else asked
            shape = replaced(shape, which, length // 2 + 1 if final and from_real else length)
        return shape

    return rule


def real_to_complex(shape: Shape, /, dim: list[int], onesided: bool) -> Shape:
    return transform(onesided, False)(shape, dim)


def complex_to_real(shape: Shape, /, dim: list[int], last_dim_size: Size) -> Shape:
    given(dim)
    axes(shape, dim)
    return replaced(shape, dim[-1], last_dim_size)


def window_of(length: Size, /) -> TensorFact:
    return TensorFact("float32", (length,))


def half_spectrum(n: Size) -> TensorFact:
    return window_of(n // 2 + 1)


def short_time(
    signal: TensorFact,
    /,
    n_fft: Size,
    hop_length: Size | None,
    win_length: Size | None,
    window: TensorFact | None,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None = None,
    center: bool = False,
) -> TensorFact:
    require_rank(signal.shape, 1, 2, "the signal")
    given(not align_to_window)
    lead, (length,) = last(signal.shape, 1)
    if window is not None:
        wanted = n_fft if win_length is None else win_length
        equal(with_rank(window.shape, 1, "the window")[0], wanted, "the length of the window and `win_length`")
    padded = length + 2 * (n_fft // 2) if center else length
    not_above(n_fft, padded, "a frame of {} does not fit a signal of {}")
    frames = 1 + (padded - n_fft) // (n_fft // 4 if hop_length is None else hop_length)
    real = not any(tensor is not None and tensor.may_be("complex") for tensor in (signal, window))
    given(return_complex is not None)
    bins = n_fft // 2 + 1 if onesided or (onesided is None and real) else n_fft if onesided is False else UNKNOWN
    dtype = signal.dtype if window is None or window.dtype == signal.dtype else None
    if return_complex:
        return TensorFact(_COMPLEX_OF.get(dtype), (*lead, bins, frames))
    return TensorFact(dtype if real else None, (*lead, bins, frames, 2))


def from_short_time(
    spectrum: Shape, /, n_fft: Size, hop_length: Size | None, center: bool, length: Size | None
) -> Shape:
    lead, (_, frames) = last(spectrum, 2, "the spectrum")
    whole = n_fft + (n_fft // 4 if hop_length is None else hop_length) * (frames - 1)
    return (*lead, length if length is not None else whole - 2 * (n_fft // 2) if center else whole)
