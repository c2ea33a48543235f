"""A host's library: a streaming filter with state, a tokenizer, and a C function on a tensor's own memory."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import ndscript
from ndscript import State, Tensor, TensorView

speech = ndscript.Library("speech")


class History:
    """The last samples of the chunks so far."""

    def __init__(self) -> None:
        self.samples = np.zeros(0, np.float32)


@speech.operator(dtypes=ndscript.dtypes.FLOATING, shape=lambda chunk: chunk)
def smooth(chunk: Tensor, history: State[History], width: int = 4) -> Tensor:
    """A moving average that carries on from one chunk to the next. Before the stream there is silence."""
    before = np.concatenate([np.zeros(width, chunk.dtype), history.samples], dtype=chunk.dtype)[-width:]
    joined = np.concatenate([before, chunk])
    history.samples = joined[-width:]
    return np.lib.stride_tricks.sliding_window_view(joined, width)[1:].mean(-1)


@speech.custom_class
class Tokenizer:
    """Numbers the words that it knows from 1. Any other word is 0."""

    def __init__(self, words: list[str]) -> None:
        self._words = ["?", *words]
        self._numbers = {word: number for number, word in enumerate(self._words)}

    @property
    def size(self) -> int:
        return len(self._words)

    def encode(self, text: str) -> Tensor:
        return np.array([self._numbers.get(word, 0) for word in text.lower().split()], np.int64)

    def decode(self, tokens: Tensor) -> str:
        return " ".join(self._words[token] for token in tokens.tolist())


@cache
def _compiled() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "onsets.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", built, Path(__file__).with_name("onsets.c")], check=True)
        loaded = ctypes.CDLL(str(built))
    loaded.onsets.argtypes = [ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_size_t, ctypes.c_float, ctypes.c_void_p]
    loaded.onsets.restype = ctypes.c_size_t
    return loaded


@speech.operator("onsets(Tensor signal, float level, *, Tensor(a!) out) -> Tensor(a!)")
def onsets(signal: TensorView, level: float, *, out: TensorView) -> None:
    # C trusts its pointers, so the dtypes, the layout and the room are all checked first.
    signal.data(np.float32)
    out.mutable_data(np.int64)
    if len(signal.shape) != 1 or out.shape != signal.shape or out.memory_format != "contiguous":
        raise ValueError("`signal` must be a vector, and `out` a contiguous one of the same length")
    count = _compiled().onsets(signal.address, signal.strides[0], signal.shape[0], level, out.address)
    out.shape = (count,)
