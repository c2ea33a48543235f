"""Declaring an operator that writes a few elements. It is written in place, so that its cost follows the indices."""

from collections.abc import Callable
from typing import Any, TypeVar

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.runtime.operators.views.memory import CONTIGUOUS, copied
from ndscript.typesys.dtypes import EVERY, DtypeSet

_K = TypeVar("_K", bound=Kernel)


def updating(
    *schemas: str, dtypes: DtypeSet = EVERY, memory_format: int | None = CONTIGUOUS, **traits: Any
) -> Callable[[_K], _K]:
    """Declares in-place `schemas`, such as `scatter_.src`, and the forms that work on a copy in `memory_format`."""

    def register(kernel: _K) -> _K:
        def on_copy(tensor: Array, *arguments: Any) -> Any:
            return kernel(copied(tensor, memory_format), *arguments)

        for schema in schemas:
            name, _, parameters = schema.partition("(")
            stem, dot, overload = name.partition(".")
            functional = f"{stem.removesuffix('_')}{dot}{overload}({parameters.replace('(a!)', '')}"
            operator(functional, dtypes=dtypes, gives_rows=memory_format == CONTIGUOUS, **traits)(on_copy)
        return operator(*schemas, dtypes=dtypes, **traits)(kernel)

    return register
