"""The sets of dtypes that a kernel may take, named after ATen's dispatch macros.

Add to a set with `|`: `FLOATING | np.int64`, `ALL | "bfloat16"`, `INTEGRAL | COMPLEX`.
"""

import warnings

from ndscript.typesys.dtypes import (
    ALL,
    ALL_AND_COMPLEX,
    COMPLEX,
    FLOATING,
    FLOATING_AND_COMPLEX,
    FLOATING_AND_HALF,
    INTEGRAL,
    DtypeSet,
)

__all__ = [
    "ALL",
    "ALL_AND_COMPLEX",
    "COMPLEX",
    "FLOATING",
    "FLOATING_AND_COMPLEX",
    "FLOATING_AND_HALF",
    "INTEGRAL",
    "DtypeSet",
]

# Each deprecated set is the set named here, with float16.
_DEPRECATED = {"ALL_AND_HALF": "ALL", "ALL_AND_HALF_AND_COMPLEX": "ALL_AND_COMPLEX"}


def __getattr__(name: str) -> DtypeSet:
    if name not in _DEPRECATED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    warnings.warn(f"{name} is deprecated: use `{_DEPRECATED[name]} | np.float16`", DeprecationWarning, stacklevel=2)
    base: DtypeSet = globals()[_DEPRECATED[name]]
    return base | "float16"
