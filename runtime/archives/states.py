"""Copying a state dict into a model's arrays. All is checked before anything is written."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ndscript.runtime.core.footprint import owner_of
from ndscript.runtime.core.values import Array, is_sparse
from ndscript.runtime.errors import ArgumentError
from ndscript.runtime.host.conversion import is_scipy_sparse
from ndscript.runtime.host.sparse import from_scipy
from ndscript.typesys.dtypes import DtypeError, category

# As in torch, the parametrised `weight_norm` takes the keys of the older one.
_FORMER_ENDINGS = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` passed over. With `strict=True` both are empty."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def copy_state(
    state: Mapping[str, Any], own: dict[str, Array], strict: bool
) -> tuple[IncompatibleKeys, dict[int, Array]]:
    """Also gives what is to replace each sparse tensor, by its id: those are never written to."""
    if not isinstance(state, Mapping):
        raise ArgumentError(f"`load_state_dict` takes a dict of arrays, not `{type(state).__name__}`")
    keys = {name: key for name in own if (key := _key_for(name, state)) is not None}
    used = set(keys.values())
    # Batch norm had no counter before torch 0.4.1, and torch still takes weights without one.
    missing = [name for name in own if name not in keys and name.rpartition(".")[2] != "num_batches_tracked"]
    unexpected = [key for key in state if key not in used]
    faults = [f"`{name}` is missing" for name in missing if strict]
    faults += [f"`{key}` is unexpected" for key in unexpected if strict]
    given = {name: _as_array(state[key], own[name]) for name, key in keys.items()}
    faults += [f"`{keys[name]}` {fault}" for name, value in given.items() if (fault := _misfit(value, own[name]))]
    if faults:
        raise ArgumentError(f"the state does not fit{_advice(state, own)}: {', '.join(faults)}")
    # A value that is another of the model's own arrays could be overwritten before it is read.
    owners = {id(owner_of(target)) for target in own.values()}
    replaced = {id(own[name]): value for name, value in given.items() if is_sparse(value)}
    changed = {name: value for name, value in given.items() if value is not own[name] and not is_sparse(value)}
    changed |= {name: value.copy() for name, value in changed.items() if id(owner_of(value)) in owners}
    with np.errstate(all="ignore"):
        for name, value in changed.items():
            np.copyto(own[name], value, casting="unsafe")
    return IncompatibleKeys(missing, unexpected), replaced


def _key_for(name: str, state: Mapping[str, Any]) -> str | None:
    former = (name.removesuffix(new) + old for new, old in _FORMER_ENDINGS.items() if name.endswith(new))
    return next((key for key in (name, *former) if key in state), None)


def _as_array(value: Any, target: Array) -> Array:
    try:
        if is_scipy_sparse(value):
            return from_scipy(value.astype(target.dtype) if category(value.dtype) <= category(target.dtype) else value)
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError, DtypeError):
        return np.empty((), object)
    return array.reshape(()) if array.shape == (1,) and not target.ndim else array  # Old files have no scalars.


def _misfit(value: Array, target: Array) -> str | None:
    try:
        is_narrowed = category(value.dtype.newbyteorder("=")) > category(target.dtype)
    except DtypeError:
        return "is no array of numbers"
    if is_sparse(value) != is_sparse(target):
        return "is sparse, not dense" if is_sparse(value) else "is dense, not a scipy.sparse array"
    if value.shape != target.shape or (is_narrowed and (is_sparse(value) or not _survives(value, target))):
        return f"is {value.dtype}{list(value.shape)}, not {target.dtype}{list(target.shape)}"
    return None if target.flags.writeable or is_sparse(target) else "is read-only"


def _survives(value: Array, target: Array) -> bool:
    """A mask or a counter is often stored as floats."""
    with np.errstate(all="ignore"):
        return value.dtype.kind != "c" and bool((value.astype(target.dtype) == value).all())


def _advice(state: Mapping[str, Any], own: dict[str, Array]) -> str:
    """For the two usual slips: a whole checkpoint, and the keys of a wrapper such as `DataParallel`."""
    first = next(iter(own), None)
    if first is None or first in state:
        return ""
    for key, value in state.items():
        if isinstance(value, Mapping) and any(str(inner).endswith(first) for inner in value):
            return f" (it is a whole checkpoint, and the weights are its item {key!r})"
        if str(key).endswith(f".{first}"):
            return f" (remove the prefix {key.removesuffix(first)!r} from its keys)"
    return ""
