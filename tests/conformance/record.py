"""Writes torch's answer behind each case that has none: `python -m tests.conformance.record FILE...`.

A refusal is written as `refused("")`, with torch's message in a comment: quote a part of ours in its place.
"""

import sys
from pathlib import Path

import numpy as np

from ndscript.typesys.dtypes import category
from tests.conformance.oracle import REFUSALS, ask_torch
from tests.operators.harness import ARROW


def _elements(values, digits):
    if isinstance(values, list):
        return f"[{', '.join(_elements(item, digits) for item in values)}]"
    if isinstance(values, complex):
        return f"complex({values.real:.{digits}g}, {values.imag:.{digits}g})"
    return f"{values:.{digits}g}" if isinstance(values, float) else repr(values)


def written(value):
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(written, value))}{',' * (len(value) == 1)})"
    if not isinstance(value, np.ndarray):
        return repr(value)
    if not value.size:
        return f"{value.dtype}([], shape={value.shape})"
    values = value.astype(np.float64) if category(value.dtype) == 2 else value
    return f"{value.dtype}({_elements(values.tolist(), 10 if value.real.itemsize == 8 else 6)})"


def answered(line):
    if not line or line.startswith("#") or ARROW in line:
        return line
    try:
        return line + ARROW + written(ask_torch(line))
    except REFUSALS as error:
        return f'{line}{ARROW}refused("")  # {str(error).splitlines()[0]}'


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        lines = path.read_text(encoding="utf-8").splitlines()
        path.write_text("".join(f"{answered(line)}\n" for line in lines), encoding="utf-8")
