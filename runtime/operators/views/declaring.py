"""Declaring a view together with its `_copy` form."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.runtime.dispatch.traits import Aliasing, Kind
from ndscript.typesys.dtypes import EVERY, DtypeSet

_K = TypeVar("_K", bound=Kernel)
_COPYING = {"kind": Kind.OTHER, "aliasing": Aliasing.NONE, "gives_rows": True, "quantised": None}


def view_and_copy(schema: str, dtypes: DtypeSet = EVERY, **traits: Any) -> Callable[[_K], _K]:
    """Declares the view `schema`, such as `select.int`, and the form that copies its result, `select_copy.int`."""
    name = re.split(r"[.(]", schema, maxsplit=1)[0]
    copying_schema = f"{name}_copy{schema.removeprefix(name)}".replace("(a)", "").replace("(a -> *)", "")

    def register(kernel: _K) -> _K:
        @operator(copying_schema, dtypes=dtypes, **traits | _COPYING)
        def copying(*arguments: Any) -> Any:
            result = kernel(*arguments)
            return [piece.copy() for piece in result] if type(result) is list else result.copy()

        return operator(schema, dtypes=dtypes, kind=Kind.VIEW, **traits)(kernel)

    return register
