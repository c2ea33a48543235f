"""What a tape with kernels gives to them. These formulas take no decision by a size or by an element."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndscript.runtime.autodiff.tape import Tape
from ndscript.runtime.autodiff.terms import Term
from ndscript.runtime.core.values import Array

# Each of these operators gains by a kernel, and so does its derivative.
FUSED = frozenset(f"aten::{name}" for name in ("elu", "gelu", "linear", "matmul", "mish", "mm", "silu", "softplus"))


def _with_rows(source: Term, index: Term, target: Term, dim: int, alpha: float) -> Any:
    return target.index_add(dim, index, source, alpha=alpha)


def added_rows(tape: Tape, target: Array, dim: int, index: Array, source: Array, alpha: float = 1) -> Array | None:
    """`index_add` by a kernel, if there is one and the copy of `target` costs little beside the sums."""
    if tape.fused and type(target) is type(source) is np.ndarray and source.size >= target.size:
        return tape.fused(_with_rows, (source, index, target, dim, alpha))
    return None
