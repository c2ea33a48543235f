"""How elements lie in a file, and reading them straight into the memory that they stay in."""

from __future__ import annotations

from functools import cache
from typing import IO, Any, NamedTuple

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.typesys.dtypes import NAMES, DtypeError, dtype_of

_CHUNK = 1 << 16  # In elements: few enough to stay in the cache while they are summed and copied.


class Encoding(NamedTuple):
    dtype: np.dtype[Any]  # Of the array that is made.
    width: int  # Of an element in the file.
    values: Array | None = None  # For a type that is widened: what each pattern of bits stands for.

    @staticmethod
    def plain(dtype: np.dtype[Any]) -> Encoding:
        return Encoding(dtype, dtype.itemsize)

    def read(self, stream: IO[bytes], count: int, is_big_endian: bool = False) -> Array:
        """A flat view of a new array of bytes. Raises `EOFError` if the stream has fewer than `count` elements."""
        content = np.empty(count * self.dtype.itemsize, np.uint8)
        elements = content.view(self.dtype)
        part = self.width // (1 + (self.dtype.kind == "c"))
        stored = np.dtype(f"{'>' if is_big_endian else '<'}u{part}")
        for start in range(0, count, _CHUNK):
            target = elements[start : start + _CHUNK]
            if len(chunk := stream.read(len(target) * self.width)) < len(target) * self.width:
                raise EOFError
            bits = np.frombuffer(chunk, stored)
            if self.values is None:
                target.view(f"u{part}")[:] = bits
            else:
                target[:] = self.values[bits]
        if self.dtype == np.bool_:
            np.minimum(content, 1, out=content)  # numpy's kernels rely on it.
        return elements


@cache
def widened_encoding(code: int) -> Encoding:
    """For weights, a floating type that numpy lacks is read as the narrowest one that holds all its values."""
    try:
        return Encoding.plain(dtype_of(code))
    except DtypeError:
        if NAMES[code] == "bfloat16":
            values = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)
        elif NAMES[code] == "float8_e5m2":
            values = (np.arange(1 << 8, dtype=np.uint16) << 8).view(np.float16)
        elif NAMES[code] == "float8_e4m3fn":
            exponent, fraction = np.divmod(np.arange(127), 8)
            positive = np.append(np.ldexp(fraction / 8 + (exponent > 0), np.maximum(exponent, 1) - 7), np.nan)
            values = np.concatenate([positive, -positive]).astype(np.float16)
        else:
            raise
    return Encoding(values.dtype, values.itemsize // 2, values)
