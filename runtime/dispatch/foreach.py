"""The `_foreach_` operators, which optimisers use: an element-wise operator, applied along lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndscript.runtime.dispatch.broadcasting import broadcast_bytes
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.derived import write_result
from ndscript.typesys.types import ListType

PREFIX = "aten::_foreach_"


def single_name(name: str) -> str:
    """The name of the operator that a `_foreach_` name applies. `maximum` and `minimum` take numbers here."""
    single = name.removeprefix(PREFIX).removesuffix("_")
    return "aten::" + {"maximum": "clamp_min", "minimum": "clamp_max"}.get(single, single)


def derive_foreach(wanted: Operator, singles: Sequence[Operator]) -> Operator | None:
    """`wanted`, with a kernel made from whichever of `singles` takes the elements of its lists."""
    parameters = wanted.schema.parameters
    if any(parameter.is_output for parameter in parameters):
        return None
    listed = [isinstance(parameter.type, ListType) for parameter in parameters]
    taken = [given.type.parts[0] if is_list else given.type for given, is_list in zip(parameters, listed)]
    for single in singles:
        offered = single.schema.parameters
        defaults = [parameter.default for parameter in offered[len(taken) :]]
        if single.elementwise and [given.type for given in offered[: len(taken)]] == taken and ... not in defaults:
            break
    else:
        return None

    def kernel(*arguments: Any) -> Any:
        lengths = [len(given) for given, is_list in zip(arguments, listed) if is_list]
        if len(set(lengths)) > 1 or not lengths[0]:
            raise RuntimeError(f"{wanted.name} needs lists of one length that is not 0, but got the lengths {lengths}")
        rows = zip(*(given if is_list else [given] * lengths[0] for given, is_list in zip(arguments, listed)))
        if not parameters[0].written:
            return [single.call(*row, *defaults) for row in rows]
        for row in rows:
            write_result(row[0], single.call(*row, *defaults))
        return None

    each = f"pointwise.along_lists({single.name.removeprefix('aten::')!r}, *arguments)"
    decomposition = None if parameters[0].written or not (single.derivative or single.decomposition) else each
    return Operator(wanted.text, kernel, scratch=_results_bytes, decomposition=decomposition)


def _results_bytes(named: dict[str, Any]) -> int:
    rows = zip(*(argument for argument in named.values() if isinstance(argument, list)))
    return sum(broadcast_bytes([item for item in row if isinstance(item, np.ndarray)]) for row in rows)
