"""How an ordinary operator with the trait `quantised` is called.

Its kernel knows nothing of such tensors: the tensor itself calls it, on its integers or on what those stand for.
"""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from ndscript.runtime.core.values import Sealed
from ndscript.runtime.dispatch.traits import Quantised


def taking_quantised(name: str, form: Quantised, general: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        first = arguments[0]
        if type(first) is not ndarray:
            first = first[0] if type(first) is list and first else first
            if isinstance(first, Sealed):
                return first.through(name, form, general, arguments)
        return general(*arguments)

    return call
