"""Fourier transforms. Each is linear, and its adjoint is the inverse transform with the scale on the other side."""

from typing import Any

from ndscript.runtime.autodiff.terms import Term, ops

_ADJOINTS = {"fft": "ifft", "ifft": "fft", "rfft": "ifft", "ihfft": "fft", "irfft": "rfft", "hfft": "ihfft"}
_OTHER_SIDE = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _resized(tensor: Term, dim: int, size: int) -> Any:
    if size <= tensor.shape[dim]:
        return tensor.narrow(dim, 0, size)
    return ops.constant_pad_nd(tensor.transpose(dim, -1), [0, size - tensor.shape[dim]]).transpose(dim, -1)


def transform(grad: Term, shape: list[int], name: str, sizes: Any, dims: list[int] | None, norm: str | None) -> Any:
    dims = [*range(-len(sizes or shape), 0)] if dims is None else dims
    if not dims:
        return grad
    last = dims[-1]
    if name in ("rfft", "ihfft"):  # They have dropped the second half.
        grad = _resized(grad, last, sizes[-1] if sizes and sizes[-1] not in (None, -1) else shape[last])
    found = getattr(ops, f"fft_{_ADJOINTS[name]}n")(grad, None, dims, _OTHER_SIDE[norm])
    if name in ("irfft", "hfft"):  # A frequency has stood for its mirror image too, unless it is its own.
        bins = ops.arange(found.shape[last])
        is_single = (bins == 0) | (2 * bins == grad.shape[last])
        found = ops.where(is_single.reshape([-1, *[1] * (~last % grad.ndim)]), found, 2 * found)
    for dim in dims:
        found = _resized(found, dim, shape[dim])
    return found


def _detached(*arguments: Any) -> list[Any]:
    return [value.detach() if isinstance(value, Term) else value for value in arguments]


def _framed(like: Term, size: int, width: int | None, window: Term | None) -> Any:
    """The window, in the middle of a frame."""
    window = like.real().new_ones([width or size]) if window is None else window
    spare = size - window.shape[0]
    return ops.constant_pad_nd(window, [spare // 2, spare - spare // 2])


def stft(signal: Term, size: int, hop: int | None, width: int | None, window: Term | None, *settings: Any) -> Any:
    center, mode, normalized, _, as_complex, align = settings
    checked = ops.stft(*_detached(signal, size, hop, width, window), *settings)
    rows, spare = signal.reshape([1, -1, signal.shape[-1]]), size - (width or size)
    if center or align:
        rows = ops.pad(rows, [size // 2] * 2 if center else [spare // 2, spare - spare // 2], mode)
    frames = rows[0].unfold(-1, size, hop or size // 4) * _framed(signal, size, width, window)
    transform = ops.fft_fft if checked.shape[signal.ndim - 1] == size else ops.fft_rfft
    spectra = transform(frames, None, -1, "ortho" if normalized else None).mT()
    spectra = spectra if signal.ndim == 2 else spectra[0]
    return spectra.view_as_real() if as_complex is False else spectra


def istft(spectra: Term, size: int, hop: int | None, width: int | None, window: Term | None, *settings: Any) -> Any:
    center, normalized, _, _, as_complex = settings
    length = ops.istft(*_detached(spectra, size, hop, width, window), *settings).shape[-1]
    count, hop, framed = spectra.shape[-1], hop or size // 4, _framed(spectra, size, width, window)
    frames = (ops.fft_ifft if as_complex else ops.fft_irfft)(spectra.mT(), size, -1, "ortho" if normalized else None)
    places = (ops.arange(count).unsqueeze(1) * hop + ops.arange(size)).flatten()

    def overlapped(parts: Term) -> Any:
        sums = parts.new_zeros([*parts.shape[:-2], size + hop * (count - 1)]).index_add(-1, places, parts.flatten(-2))
        return sums[..., size // 2 if center else 0 :][..., :length]

    return _resized(overlapped(frames * framed) / overlapped(framed.square().expand([count, size])), -1, length)
