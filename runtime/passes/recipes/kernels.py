"""Products, reductions and joins of small tensors, and for all other operators the way past the dispatcher."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.operators.linear_algebra.products import TINY, matmul
from ndscript.runtime.operators.reductions.axes import MANY
from ndscript.runtime.passes.facts import count_in, dtype_in, tensor_of
from ndscript.runtime.passes.recipes.recipe import Call, Recipe, recipe
from ndscript.typesys.dtypes import INT64

_RANKS = {"aten::mm": (2, 2), "aten::mv": (2, 1), "aten::dot": (1, 1)}


def _by_dot(call: Call, right: str, otherwise: str) -> str:
    """As `products.multiplied` chooses."""
    return call.at_most(0, TINY, call.at_most(1, 2**62, f"a.dot({right})", otherwise, 2), otherwise, 2)


@recipe("matmul", "mm", "mv", "dot")
def _product(call: Call) -> Recipe | None:
    ranks = call.rank(0), call.rank(1)
    if not call.is_float(0, 1) or not {1, 2}.issuperset(ranks) or _RANKS.get(call.operator.name, ranks) != ranks:
        return None
    return Recipe(_by_dot(call, "b", "matmul(a, b)"), {"matmul": matmul}, gives_scalar=ranks == (1, 1))


@recipe("linear")
def _linear(call: Call) -> Recipe | None:
    if not call.is_float(0, 1) or call.rank(0) not in (1, 2) or call.rank(1) != 2:
        return None
    if call.facts[2] is None:
        return Recipe(_by_dot(call, "b.T", "GENERAL"))
    if not call.is_float(0, 2) or call.rank(2) != 1:
        return None
    bias = "c[None]" if call.result.shape[:-1] == (1,) else "c"  # Like shapes are quicker to add.
    code = call.at_most(0, TINY, call.at_most(1, 2**62, f"add(t := a.dot(b.T), {bias}, t)", least=2), least=2)
    return Recipe(code, {"add": np.add})


def _is_plain(call: Call) -> bool:
    return call.is_float(0) or call.dtype() is INT64


def _in_rows(call: Call, code: str) -> str:
    """A reduction's result, made contiguous."""
    return code if call.result.rank in (0, 1) else f"asarray({code}, None, 'C')"


@recipe("sum", "max", "min")
def _overall(call: Call) -> Recipe | None:
    if not _is_plain(call) or not call.rank() or call.facts[1:] not in ([], [None]):
        return None
    fold = {"aten::sum": np.add, "aten::max": np.maximum, "aten::min": np.minimum}[call.operator.name]
    return Recipe(call.at_most(0, MANY, "fold(a, None)", "GENERAL[()]"), {"fold": fold.reduce}, gives_scalar=True)


@recipe("sum.dim_IntList", "mean.dim")
def _summed(call: Call) -> Recipe | None:
    dims, rank, keep = call.ints(1) or (), call.rank() or 0, call.facts[2]
    if not (call.is_float(0) and len(dims) == 1 and -rank <= dims[0] < rank and call.result.rank):
        return None
    if call.facts[3] is not None or type(keep) is not bool:
        return None
    names: dict[str, Any] = {"fold": np.add.reduce, "asarray": np.asarray, "divide": np.divide}
    code = _in_rows(call, f"fold(a, {dims[0]}, None, None, {keep})")
    if call.operator.name == "aten::mean":
        size = call.tensors[0].shape[dims[0]]
        names["count"] = np.array(size if type(size) is int else 0, call.dtype())
        code = f"divide(t := {code}, {'count' if type(size) is int else f'a.shape[{dims[0]}]'}, t)"
    return Recipe(call.at_most(0, MANY, code), names)


@recipe("softmax.int", "log_softmax.int")
def _softmax(call: Call) -> Recipe | None:
    if not call.is_float(0) or call.axis(1) is None or call.facts[2] is not None:
        return None
    names: dict[str, Any] = {ufunc.__name__: ufunc for ufunc in (np.subtract, np.divide, np.exp, np.log)}
    names.update(largest=np.maximum.reduce, total=np.add.reduce)
    shifted = "t := subtract(a, largest(a, b, None, None, True))"
    code = f"divide(exp({shifted}, t), total(t, b, None, None, True), t)"
    if call.operator.name == "aten::log_softmax":
        code = f"subtract({shifted}, log(total(exp(t), b, None, None, True)), t)"
    return Recipe(call.at_most(0, MANY, f"{code} if a.flags.c_contiguous else GENERAL", least=1), names)


@recipe("mean")
def _mean(call: Call) -> Recipe | None:
    if not call.is_float(0) or call.rank() != 1 or call.facts[1] is not None:
        return None
    code = call.at_most(0, MANY, "total(a) / len(a)", "GENERAL[()]")
    return Recipe(code, {"total": np.add.reduce}, gives_scalar=True)


@recipe("to.dtype")
def _converted(call: Call) -> Recipe | None:
    source, target = call.dtype(), dtype_in(call.result)
    if source is None or target is None or source is target or source.kind == "c" or call.facts[4] is not None:
        return None
    return Recipe("a.astype(dtype) if a.flags.c_contiguous else GENERAL", {"dtype": target})


@recipe("argmax", "argmin")
def _located(call: Call) -> Recipe | None:
    if not _is_plain(call) or call.facts[2] is not False or not call.rank():
        return None
    if call.facts[1] is not None and call.axis(1) is None:
        return None
    code = f"a.{call.operator.name.partition('::')[2]}(b)"
    return Recipe(code, gives_scalar=call.facts[1] is None or call.rank() == 1)


@recipe("max.dim", "min.dim")
def _with_indices(call: Call) -> Recipe | None:
    if not _is_plain(call) or call.axis(1) is None or call.facts[2] is not False or call.rank() != 2:
        return None
    name = call.operator.name.partition("::")[2]
    fold = np.maximum if name == "max" else np.minimum
    return Recipe(call.at_most(0, MANY, f"(fold(a, b), a.arg{name}(b))", least=1), {"fold": fold.reduce})


@recipe("index_select")
def _selected(call: Call) -> Recipe | None:
    if call.axis(1) is None or call.dtype(2) is not INT64 or call.rank(2) != 1 or call.dtype() is None:
        return None
    return Recipe("a.take(c, b) if a.size and a.flags.c_contiguous and c.item(c.argmin()) >= 0 else GENERAL")


@recipe("cat")
def _joined(call: Call) -> Recipe | None:
    dtype, rank, dim = dtype_in(call.result), call.result.rank, call.facts[1]
    parts = getattr(call.node.arguments[0], "items", None)
    if dtype is None or not rank or type(dim) is not int or not parts:
        return None
    if any(dtype_in(tensor_of(part)) is not dtype for part in parts):
        return None
    code = "concatenate(a, b)" if rank == 1 else "t if (t := concatenate(a, b)).flags.c_contiguous else GENERAL"
    return Recipe(code, {"concatenate": np.concatenate})


@recipe("stack")
def _stacked(call: Call) -> Recipe | None:
    parts = {tensor_of(part) for part in getattr(call.node.arguments[0], "items", ())}
    if len(parts) != 1 or call.facts[1] != 0 or count_in(part := parts.pop()) is None or dtype_in(part) is None:
        return None
    return Recipe("array(a)", {"array": partial(np.array, dtype=dtype_in(part), order="C")})
