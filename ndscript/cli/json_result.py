"""A result as strict JSON, whatever it holds."""

import enum
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ndscript.cli.console import UsageError
from ndscript.runtime.core.instances import ScriptObject
from ndscript.runtime.core.values import Sealed
from ndscript.runtime.errors import ATTRIBUTE_PREFIX
from ndscript.runtime.host.conversion import is_scipy_sparse


def as_json(result: object) -> str:
    try:
        return json.dumps(_plain(result), allow_nan=False)
    except RecursionError:
        raise UsageError("the result contains itself, or is nested too deeply for JSON") from None


def _plain(value: Any) -> Any:
    match value:
        case enum.Enum():
            return _plain(value.value)
        case float() if not math.isfinite(value):
            return json.dumps(value)  # Python's own words for them, but in quotes.
        case None | int() | float() | str():
            return value
        case complex():
            return {"real": _plain(value.real), "imag": _plain(value.imag)}
        case Sealed():
            return str(value)
        case np.ndarray() | np.generic():
            is_plain = value.dtype.kind in "biuf" and np.isfinite(value).all()
            return value.tolist() if is_plain else _plain(value.tolist())
        case tuple() if hasattr(value, "_fields"):
            return dict(zip(value._fields, map(_plain, value)))
        case list() | tuple() | set() | frozenset() | range():
            return [_plain(item) for item in value]
        case Mapping():
            return _mapping(value)
        case ScriptObject():
            attributes = {key: item for key, item in vars(value).items() if key.startswith(ATTRIBUTE_PREFIX)}
            return {key.removeprefix(ATTRIBUTE_PREFIX): _plain(item) for key, item in attributes.items()}
    if is_scipy_sparse(value):
        entries = value.tocoo()
        return _plain({"shape": entries.shape, "indices": entries.coords, "values": entries.data})
    return str(value)


def _mapping(value: Mapping[Any, Any]) -> Any:
    pairs = [(_plain(key), _plain(item)) for key, item in value.items()]
    named = {key if isinstance(key, str) else json.dumps(key): item for key, item in pairs}
    return named if len(named) == len(pairs) else pairs  # 1 and "1" would be one key.
