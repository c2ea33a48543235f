"""The window functions, and the frequencies of a transform's bins."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.dtype_rules import irregular
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.creation.options import OPTIONS, chosen
from ndscript.runtime.operators.pointwise.families import FLOATS
from ndscript.runtime.shape_rules import signals as signal_rules
from ndscript.typesys.dtypes import FLOAT32

family(kind=Kind.FACTORY)

_MAKING = {"dtypes": FLOATS, "result": irregular.of()}


def _window(name: str, curve: Callable[..., Array], *further: tuple[str, str]) -> None:
    """`curve` maps places from -1 to 1 to heights. Each of `further` is an overload, and the parameter that it adds."""
    schemas, parameters = [], ""
    for overload, added in ("", "int window_length"), (".periodic", ", bool periodic"), *further:
        parameters += added
        schemas.append(f"{name}_window{overload}({parameters}, *, {OPTIONS}) -> Tensor")

    @operator(*schemas, **_MAKING, shape=signal_rules.window_of)
    def kernel(length: int, *arguments: Any) -> Array:
        dtype, (periodic, *shape) = chosen(FLOAT32, *arguments[-4:]), arguments[:-4] or [True]
        if length < 0:
            raise RuntimeError(f"{name}_window requires a non-negative window_length, but got {length}")
        if length < 2:
            return np.ones(length, dtype)
        return curve(np.linspace(-1, 1, length, endpoint=not periodic), *shape).astype(dtype)


def _raised_cosine(places: Array, alpha: float = 0.54, beta: float = 0.46) -> Array:
    return np.asarray(alpha + beta * np.cos(np.pi * places))


def _kaiser(places: Array, beta: float = 12.0) -> Array:
    return np.asarray(np.i0(beta * np.sqrt(1 - places**2)) / np.i0(beta))


_window("hann", lambda places: _raised_cosine(places, 0.5, 0.5))
_window("hamming", _raised_cosine, (".periodic_alpha", ", float alpha"), (".periodic_alpha_beta", ", float beta"))
_window("blackman", lambda places: _raised_cosine(places, 0.42, 0.5) + 0.08 * np.cos(2 * np.pi * places))
_window("bartlett", lambda places: 1 - abs(places))
_window("kaiser", _kaiser, (".beta", ", float beta"))


def _frequencies(name: str, bins: Callable[[int], Array], **traits: Any) -> None:
    @operator(f"fft_{name}(int n, float d=1., *, {OPTIONS}) -> Tensor", **_MAKING, **traits)
    def kernel(size: int, spacing: float, *options: Any) -> Array:
        dtype = chosen(FLOAT32, *options)
        if size < 0:
            raise RuntimeError(f"fft.{name} requires a non-negative n, but got {size}")
        return (bins(size) / (size * spacing)).astype(dtype)


_frequencies(
    "fftfreq",
    lambda size: np.concatenate([np.arange((size + 1) // 2), np.arange(-(size // 2), 0)]),
    shape=signal_rules.window_of,
)
_frequencies("rfftfreq", lambda size: np.arange(size // 2 + 1), shape=signal_rules.half_spectrum)
