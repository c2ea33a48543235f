"""The constants of `mir` as items. One that can change is copied on entry, as an argument is."""

from __future__ import annotations

import enum
from contextlib import suppress
from typing import Any

import numpy as np

from ndscript.runtime.core.instances import ScriptObject
from ndscript.runtime.core.values import Device
from ndscript.runtime.mir.nodes import Constant, Function, walk
from ndscript.runtime.native.items import Group, Item
from ndscript.runtime.native.kinds import Retranslate, Unsupported
from ndscript.runtime.native.machine.assembly import lifted
from ndscript.runtime.native.marshalling.observing import Observer
from ndscript.typesys import types


def observe_constants(observer: Observer, function: Function) -> None:
    """All at once, since each that is met later costs a pass."""
    operands = (operand for operation in walk(function.body.operations) for operand in operation.operands)
    for operand in operands:
        if type(operand) is Constant and isinstance(operand.value, np.ndarray | ScriptObject):
            with suppress(Unsupported):  # It may be needed only on the way to an error.
                observer.constant(operand.value, operand.type)


def constant_item(observer: Observer, copies: dict[int, Item], value: Any, type_: types.Type) -> Item:
    """`copies` are those that were made on entry, by the identity of their originals."""
    if type(value) in (int, float, bool):
        return lifted(value)
    if value is None or value is ... or isinstance(value, str | enum.Enum | Device):
        return value
    if type(value) is tuple and not isinstance(type_, types.NamedTupleType):
        declared = getattr(type_, "elements", None) or [getattr(type_, "element", types.ANY)] * len(value)
        return Group([constant_item(observer, copies, *pair) for pair in zip(value, declared)], types.ANY)
    if not isinstance(value, list | dict | np.ndarray | tuple | ScriptObject):
        raise Unsupported(f"it uses a constant `{types.describe(type_)}`")
    if observer.constant(value, type_):
        raise Retranslate
    if id(value) not in copies:
        raise Unsupported("a recursive function uses a constant list or tensor")
    return copies[id(value)]
