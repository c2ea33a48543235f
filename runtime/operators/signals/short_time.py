"""The short-time Fourier transform and its inverse."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import irregular
from ndscript.runtime.operators.layers.padding import pad
from ndscript.runtime.operators.signals.fourier import transformed
from ndscript.runtime.operators.views.memory import restrided
from ndscript.runtime.shape_rules import signals as signal_rules
from ndscript.typesys.dtypes import COMPLEX, FLOATING_AND_COMPLEX, DType, promote, real_dtype

_FRAMING = "Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None"
_SPECTRUM = "bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None"
_LEAST_OVERLAP = 1e-11  # Where the squared windows add up to less, the signal is lost.


def _framing(
    name: str, size: int, hop: int | None, width: int | None, window: Array | None, dtype: DType
) -> tuple[int, int, Array]:
    """The hop, the window's length, and the window in the middle of a frame, in a dtype that holds `dtype` too."""
    hop, width = size // 4 if hop is None else hop, size if width is None else width
    if hop < 1 or not 0 < width <= size:
        raise RuntimeError(
            f"{name}: expected hop_length > 0 and 0 < win_length <= n_fft, but they are {hop}, {width} and {size}"
        )
    if window is not None and window.shape != (width,):
        raise RuntimeError(f"{name}: expected a window of shape [{width}], but got {list(window.shape)}")
    framed = np.zeros(size, real_dtype(dtype) if window is None else promote(real_dtype(dtype), window.dtype))
    framed[(size - width) // 2 :][:width] = 1 if window is None else window
    return hop, width, framed


@operator(
    f'stft.center({_FRAMING}, bool center=True, str pad_mode="reflect", {_SPECTRUM}) -> Tensor',
    dtypes=FLOATING_AND_COMPLEX,
    result=irregular,
    shape=signal_rules.short_time,
    decomposition="signals.stft(*arguments)",
)
def stft(
    signal: Array,
    size: int,
    hop: int | None,
    width: int | None,
    window: Array | None,
    center: bool,
    mode: str,
    normalized: bool,
    onesided: bool | None,
    as_complex: bool | None,
    align: bool | None,
) -> Array:
    if signal.ndim not in (1, 2):
        raise RuntimeError(f"stft: expected a 1D or 2D tensor, but the shape is {list(signal.shape)}")
    if center and align is not None:
        raise RuntimeError("stft: align_to_window should only be set when center is false")
    hop, width, framed = _framing("stft", size, hop, width, window, signal.dtype)
    is_complex = "c" in (signal.dtype.kind, framed.dtype.kind)
    if as_complex is None and not is_complex:
        raise RuntimeError("stft requires the return_complex parameter for real inputs")
    if onesided and is_complex:
        raise RuntimeError("stft: cannot have onesided output if the window or the input is complex")
    rows = np.atleast_2d(signal)
    if center:
        rows = pad(rows[None], [size // 2] * 2, mode, None)[0]
    if size > rows.shape[1]:
        raise RuntimeError(f"stft: n_fft is {size}, but the signal has {rows.shape[1]} samples")
    if align:
        rows = pad(rows[None], [(size - width) // 2, (size - width + 1) // 2], mode, None)[0]
    between, step = rows.strides
    count = 1 + (rows.shape[1] - size) // hop
    frames = restrided(rows, (len(rows), count, size), (between, step * hop * (count > 1), step))
    routine = "fft" if is_complex or onesided is False else "rfft"
    spectra = transformed(routine, np.multiply(frames, framed, order="C"), size, -1, "ortho" if normalized else None)
    if as_complex is False:
        spectra = spectra[..., None].view(real_dtype(spectra.dtype))
    return spectra.swapaxes(1, 2) if signal.ndim == 2 else spectra[0].swapaxes(0, 1)


@operator(
    f"stft({_FRAMING}, {_SPECTRUM}) -> Tensor",
    dtypes=FLOATING_AND_COMPLEX,
    result=irregular,
    shape=signal_rules.short_time,
    decomposition="signals.stft(*arguments[:5], False, 'constant', *arguments[5:])",
)
def uncentred_stft(
    signal: Array,
    size: int,
    hop: int | None,
    width: int | None,
    window: Array | None,
    normalized: bool,
    onesided: bool | None,
    as_complex: bool | None,
    align: bool | None,
) -> Array:
    return stft(signal, size, hop, width, window, False, "constant", normalized, onesided, as_complex, align)


def _overlapped(frames: Array, hop: int) -> Array:
    """Adds up frames that start `hop` apart. Each step adds the same piece of all of them."""
    *batch, count, size = frames.shape
    pieces = -(-size // hop)
    sums = np.zeros((*batch, count + pieces - 1, hop), frames.dtype)
    for index in range(pieces):
        piece = frames[..., index * hop : (index + 1) * hop]
        sums[..., index : index + count, : piece.shape[-1]] += piece
    return sums.reshape(*batch, -1)[..., : size + hop * (count - 1)]


@operator(
    f"istft({_FRAMING}, bool center=True, bool normalized=False, bool? onesided=None, int? length=None,"
    " bool return_complex=False) -> Tensor",
    dtypes=COMPLEX,
    result=irregular,
    shape=signal_rules.from_short_time,
    decomposition="signals.istft(*arguments)",
)
def istft(
    spectra: Array,
    size: int,
    hop: int | None,
    width: int | None,
    window: Array | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: int | None,
    as_complex: bool,
) -> Array:
    if spectra.ndim not in (2, 3) or not spectra.size:
        raise RuntimeError(f"istft: expected a 2D or 3D tensor that is not empty, but got {list(spectra.shape)}")
    hop, width, framed = _framing("istft", size, hop, width, window, spectra.dtype)
    bins, count = spectra.shape[-2:]
    onesided = bins != size if onesided is None else onesided
    if bins != (size // 2 + 1 if onesided else size):
        raise RuntimeError(f"istft: {bins} frequencies do not fit n_fft={size} with onesided={onesided}")
    if hop > width:
        raise RuntimeError(f"istft: expected hop_length <= win_length, but they are {hop} and {width}")
    if onesided if as_complex else framed.dtype.kind == "c":
        raise RuntimeError("istft: return_complex=True needs a two-sided input, and a complex window needs it set")
    frames = (np.fft.ifft if as_complex else np.fft.irfft)(spectra.mT, size, norm="ortho" if normalized else None)
    start = size // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + max(length, 0))
    envelope = _overlapped(np.broadcast_to(framed**2, (count, size)), hop)[kept]
    if not envelope.size or abs(envelope).min() < _LEAST_OVERLAP:
        raise RuntimeError(f"istft: the window overlap add is zero, or no sample remains, for {count} frames")
    signal = _overlapped(frames * framed, hop)[..., kept] / envelope
    padded = np.zeros((*signal.shape[:-1], length or len(envelope)), signal.dtype)
    padded[..., : len(envelope)] = signal
    return padded
