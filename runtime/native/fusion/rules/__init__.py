"""What each operator adds to a plan's graph. A rule guards all that makes its kernels stay within their tensors."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ndscript.runtime.native.fusion.rules import numbers  # isort: skip  # Its rules come first.
from ndscript.runtime.native.fusion.rules import (
    elementwise,
    normalising,
    products,
    sequences,
    transformers,
    views,
    windows,
)
from ndscript.runtime.native.fusion.rules.table import RULES, Call
from ndscript.runtime.native.fusion.rules.views import subscript_items
from ndscript.runtime.native.rules import Declined

__all__ = [
    "applied",
    "elementwise",
    "normalising",
    "numbers",
    "products",
    "sequences",
    "subscript_items",
    "transformers",
    "views",
    "windows",
]


def applied(call: Call) -> Any:
    for apply in RULES.get(call.name, {}).values():
        with suppress(Declined):
            return apply(call)
    raise Declined
