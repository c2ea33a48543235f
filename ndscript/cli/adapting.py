"""Reads an argument as its parameter's type wants it, where literals, JSON and .npz have no form for that type.

What does not fit is left as it is: the function's own check of its arguments words the error.
"""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from ndscript.cli.arguments import read_array
from ndscript.runtime.errors import ArgumentError
from ndscript.typesys import types
from ndscript.typesys.types import Type

_COLLECTIONS = (types.ListType, types.SequenceType, types.IteratorType, types.VariadicTupleType, types.SetType)
_SEQUENCES = (*_COLLECTIONS, *types.FIXED_TUPLES)
# As `torch.tensor` has it, the widest kind of number decides.
_DTYPES = {complex: np.complex64, float: np.float32, int: np.int64, bool: np.bool_}


def adapt(call: inspect.BoundArguments, wanted: Mapping[str, Type]) -> None:
    for name, value in call.arguments.items():
        try:
            call.arguments[name] = _adapted(value, wanted.get(name, types.ANY))
        except (ValueError, OverflowError, RecursionError) as error:
            raise ArgumentError(f"argument `{name}` cannot be made a tensor: {error}") from None


def _adapted(value: Any, wanted: Type) -> Any:
    match wanted, value:
        case types.TensorType(), list() | tuple() if any(map(_is_array, value)):
            # A model's parameter without an annotation takes a list of tensors too.
            return type(value)(_adapted(item, wanted) for item in value)
        case types.TensorType(), list():
            return _tensor(value)
        case types.TensorType(), str() if _is_array(value):
            return read_array(value)
        case types.UnionType(), _:
            return _adapted(value, _member_for(value, wanted))
        case _, np.ndarray() if value.dtype.kind == "U" and not _holds_tensor(wanted):
            return value.tolist()
        case _, np.ndarray() if isinstance(wanted, _SEQUENCES) and value.ndim > 0:
            return _adapted(list(value) if _holds_tensor(wanted) else value.tolist(), wanted)
        case types.TypedDictType(), dict():
            return {key: _adapted(item, wanted.fields.get(key, types.ANY)) for key, item in value.items()}
        case types.DictType(), dict():
            return {_key(key, wanted.key): _adapted(item, wanted.value) for key, item in value.items()}
        case types.NamedTupleType(), dict() if value.keys() == wanted.fields.keys():
            return tuple(_adapted(value[name], field) for name, field in wanted.fields.items())
        case types.TupleType() | types.NamedTupleType(), list() | tuple() if len(value) == len(wanted.elements):
            return tuple(map(_adapted, value, wanted.elements))
        case _, list() | tuple() if isinstance(wanted, _COLLECTIONS):
            items = [_adapted(item, wanted.parts[0]) for item in value]
            with contextlib.suppress(TypeError):
                return set(items) if isinstance(wanted, types.SetType) else type(value)(items)
    return value


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or (isinstance(value, str) and value.lower().endswith(".npy"))


def _holds_tensor(type_: Type) -> bool:
    return isinstance(type_, types.TensorType) or any(map(_holds_tensor, type_.parts))


def _member_for(value: Any, union: types.UnionType) -> Type:
    """A member that takes the value as it is written comes before a tensor."""
    own = types.DictType if isinstance(value, dict) else types.StringType if isinstance(value, str) else _SEQUENCES
    kinds = (own, types.NamedTupleType, types.TensorType)
    if isinstance(union, types.OptionalType):
        return union.parts[0]
    if isinstance(value, np.ndarray):
        return types.ANY
    return next((member for kind in kinds for member in union.members if isinstance(member, kind)), types.ANY)


def _key(key: Any, wanted: Type) -> Any:
    """JSON has only strings for keys."""
    if isinstance(key, str) and wanted in (types.INT, types.FLOAT):
        with contextlib.suppress(ValueError):
            return int(key) if wanted is types.INT else float(key)
    return key


def _tensor(data: list[Any]) -> Any:
    kinds = _kinds_in(data)
    if others := kinds - _DTYPES.keys():
        raise ValueError(f"it holds a `{min(kind.__name__ for kind in others)}`, where only numbers may be")
    try:
        with np.errstate(over="ignore"):
            return np.array(data, next((dtype for kind, dtype in _DTYPES.items() if kind in kinds), np.float32))
    except ValueError:
        raise ValueError("its lists differ in length, or are nested too deeply") from None
    except OverflowError:
        raise ValueError("one of its integers is too large") from None


def _kinds_in(data: Any) -> set[type]:
    return set().union(*map(_kinds_in, data)) if isinstance(data, list | tuple) else {type(data)}
