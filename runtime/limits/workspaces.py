"""The working memory of the kernels that can need far more than their operands and their results together."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ndscript.runtime.values import Array


def broadcast_bytes(tensors: Sequence[Array]) -> int:
    count = prod(np.broadcast_shapes(*(tensor.shape for tensor in tensors)))
    return count * max((tensor.itemsize for tensor in tensors), default=0)


_WORKSPACES: dict[str, Callable[[dict[str, Any]], int]] = {}


def bytes_for(name: str, named: dict[str, Any]) -> int:
    return _WORKSPACES[name](named) if name in _WORKSPACES else 0
