"""Which rule a call with a sparse tensor goes to. An operator that has none refuses it by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ndscript.runtime.autodiff.recording import tensors_in
from ndscript.runtime.autodiff.terms import Term, unwrapped
from ndscript.runtime.core.meter import IDLE, METER
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.sparse.tensors import LAYOUT_NAMES, Sparse

Rule = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)
RULES: dict[str, Rule] = {}
_INDEX_COPIES = 4  # As many as sorting the entries needs.


def rule(keys: str) -> Callable[[_R], _R]:
    """For operators, or for overloads such as `mul.Scalar`.

    It takes the schema's arguments, with a `Term` for each dense tensor, and may give `NotImplemented`.
    """

    def register(function: _R) -> _R:
        RULES.update({key if "::" in key else f"aten::{key}": function for key in keys.split()})
        return function

    return register


def refusal(title: str, arguments: Sequence[Any]) -> NotImplementedError:
    kinds = [LAYOUT_NAMES[given.layout] if type(given) is Sparse else "dense" for given in tensors_in(arguments)]
    return NotImplementedError(
        f"ndscript does not implement {title} for these sparse operands ({', '.join(kinds)}): call to_dense() first"
    )


def applied(operator: Operator, arguments: Sequence[Any]) -> Any:
    found = RULES.get(f"{operator.name}.{operator.overload}") or RULES.get(operator.name)
    if found is None and operator.traits.kind is Kind.QUERY:
        return operator.call(*arguments)
    result: Any = NotImplemented
    meter, held = METER.get(), [given for given in arguments if type(given) is Sparse]
    if found and not any(parameter.is_output for parameter in operator.schema.parameters):
        meter.reserve(_INDEX_COPIES * sum(given.indices.nbytes for given in held))
        result = unwrapped(found(*(Term(given) if type(given) is np.ndarray else given for given in arguments)))
    if result is NotImplemented:
        raise refusal(f"`{operator.name.removeprefix('aten::')}`", arguments)
    if meter is not IDLE and isinstance(result, np.ndarray):
        parts = [part for given in held for part in (given.indices, given.values)]
        meter.adopt(result.indices if type(result) is Sparse else result, [*arguments, *parts])
        meter.poll()
    return result
