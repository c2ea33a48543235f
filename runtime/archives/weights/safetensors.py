"""The safetensors format: the length of a header, the header in JSON, and the tensors' bytes without gaps."""

from __future__ import annotations

import json
import math
from typing import Any, NamedTuple

from ndscript.runtime.archives.container import Allowance, Measured
from ndscript.runtime.archives.encodings import Encoding, widened_encoding
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.tensors import are_counts
from ndscript.runtime.core.values import Array
from ndscript.typesys.dtypes import CODES

MAX_JSON_BYTES = 100_000_000  # The format's own limit on a header.
_JSON_INFLATION = 24  # About the most memory that a byte of JSON takes once it is parsed.
_DTYPES = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{"BOOL": "bool", "BF16": "bfloat16", "C64": "complex64", "F8_E5M2": "float8_e5m2", "F8_E4M3": "float8_e4m3fn"},
}


class _Entry(NamedTuple):
    start: int
    end: int
    name: str
    encoding: Encoding
    shape: tuple[int, ...]


def read_safetensors(source: Measured, allowance: Allowance) -> dict[str, Array]:
    length = int.from_bytes(source.file.read(8), "little")
    if 8 + length > source.size:
        raise EOFError
    header = read_json(source, length, "its header", allowance)
    entries = [_entry(name, described) for name, described in header.items() if name != "__metadata__"]
    in_file, end = sorted(entries, key=lambda entry: entry[:2]), 0
    for entry in in_file:
        if entry.start != end:
            raise DamageError(f"`{entry.name[:100]}` does not start where the tensor before it ends")
        end = entry.end
    if 8 + length + end > source.size:
        raise EOFError
    if 8 + length + end < source.size:
        raise DamageError("it has bytes after its last tensor")
    arrays = {}
    for _, _, name, encoding, shape in in_file:
        allowance.spend(math.prod(shape) * encoding.dtype.itemsize, f"`{name[:100]}`")
        arrays[name] = encoding.read(source.file, math.prod(shape)).reshape(shape)
    return {entry.name: arrays[entry.name] for entry in entries}


def read_json(source: Measured, length: int, what: str, allowance: Allowance) -> dict[str, Any]:
    """The object in the next `length` bytes, which start with a brace."""

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            raise DamageError(f"{what} has a name twice")
        return members

    if length > MAX_JSON_BYTES:
        raise ArchiveError(f"{what} is larger than the limit of {MAX_JSON_BYTES:,} bytes")
    allowance.spend(length * _JSON_INFLATION, what)
    try:
        return dict(json.loads(source.file.read(length).decode(), object_pairs_hook=distinct))
    except ValueError:
        raise DamageError(f"{what} is not valid JSON") from None


def _entry(name: str, described: Any) -> _Entry:
    match described:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [start, end]}:
            if dtype not in _DTYPES:
                raise ArchiveError(f"`{name[:100]}` has the dtype {dtype[:20]}, which ndscript does not support")
            encoding = widened_encoding(CODES[_DTYPES[dtype]])
            if are_counts(tuple(shape)) and are_counts((start, end)):
                if math.prod(shape) * encoding.width != end - start:
                    raise DamageError(f"`{name[:100]}` is {dtype}{shape}, which does not take {end - start:,} bytes")
                return _Entry(start, end, name, encoding, tuple(shape))
    raise DamageError(f"`{name[:100]}` is not described as a tensor should be")
