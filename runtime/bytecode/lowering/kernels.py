"""Products, reductions and joins, where generated code can do better than a call of a traced kernel."""

from __future__ import annotations

from functools import partial
from inspect import unwrap
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.lowering.rule import Call, NumpyCode, lowering
from ndscript.runtime.bytecode.lowering.traced import site
from ndscript.runtime.mir.facts import dtype_in
from ndscript.runtime.operators.linear_algebra.products import TINY, multiplied
from ndscript.runtime.operators.reductions.axes import extreme_of_all
from ndscript.runtime.operators.reductions.summation import mean_of_all, sum_of_all
from ndscript.typesys.dtypes import INT64

_LARGEST, _SMALLEST = partial(extreme_of_all, np.maximum), partial(extreme_of_all, np.minimum)
_RANKS = {"aten::mm": (2, 2), "aten::mv": (2, 1), "aten::dot": (1, 1)}


@lowering("matmul", "mm", "mv", "dot")
def _product(call: Call) -> NumpyCode | None:
    ranks = call.rank(0), call.rank(1)
    if not call.is_float(0, 1) or not {1, 2}.issuperset(ranks) or _RANKS.get(call.operator.name, ranks) != ranks:
        return None
    by_dot = call.at_most(0, TINY, "a.dot(b)", "multiplied(a, b)", least=2)  # As that would choose.
    code = by_dot if (call.count(1) or 0) > 1 else f"({by_dot}) if b.size > 1 else a @ b"
    return NumpyCode(code, {"multiplied": multiplied}, gives_scalar=ranks == (1, 1))


def _is_plain(call: Call) -> bool:
    return call.is_float(0) or call.dtype() is INT64


@lowering("sum", "mean", "max", "min")
def _overall(call: Call) -> NumpyCode | None:
    name = call.operator.name.removeprefix("aten::")
    if not (call.is_float(0) if name == "mean" else _is_plain(call)) or call.facts[1:] not in ([], [None]):
        return None
    kernel: Any = {"sum": sum_of_all, "mean": mean_of_all, "max": _LARGEST, "min": _SMALLEST}[name]
    code = "traced(a)" if name in ("sum", "mean") or call.count() else "traced(a) if a.size else GENERAL"
    return NumpyCode(code, {"traced": site(kernel, call.node.operands[:1], {})}, gives_scalar=True)


@lowering("argmax", "argmin")
def _located(call: Call) -> NumpyCode | None:
    if not _is_plain(call) or call.facts[2] is not False or not call.rank():
        return None
    is_whole = call.facts[1] is None or (call.rank() == 1 and call.axis(1) == 0)
    return NumpyCode(f"a.{call.operator.name.partition('::')[2]}()", gives_scalar=True) if is_whole else None


@lowering("cat", "stack")
def _joined(call: Call) -> NumpyCode | None:
    """For a list of any length, which no tape could serve."""
    dtype, rank, dim = dtype_in(call.result), call.result.rank, call.facts[1]
    if dtype is None or not rank or type(dim) is not int or call.node.operands[0] in call.displays:
        return None
    names = {"array": np.array, "concatenate": unwrap(np.concatenate), "dtype": dtype}
    if call.operator.name == "aten::stack":
        return NumpyCode("array(a, dtype, order='C') if a else GENERAL", names) if dim == 0 else None
    return NumpyCode("t if (t := concatenate(a, b)).dtype is dtype and t.flags.c_contiguous else GENERAL", names)
