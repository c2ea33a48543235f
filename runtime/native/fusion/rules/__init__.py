"""What each operator adds to a plan's graph. A rule guards all that makes its kernels stay within their tensors."""

from __future__ import annotations

from ndscript.runtime.native.fusion.rules import numbers  # isort: skip  # Its rules come first.
from ndscript.runtime.native.fusion.rules import (
    elementwise,
    normalising,
    products,
    quantised,
    sequences,
    transformers,
    views,
    windows,
)
from ndscript.runtime.native.fusion.rules.table import applied
from ndscript.runtime.native.fusion.rules.views import subscript_items

__all__ = [
    "applied",
    "elementwise",
    "normalising",
    "numbers",
    "products",
    "quantised",
    "sequences",
    "subscript_items",
    "transformers",
    "views",
    "windows",
]
