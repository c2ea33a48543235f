"""The kinds of the values that a call is given. Code is compiled for these, and checks that later calls have them."""

from __future__ import annotations

import enum
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.runtime.core.instances import ScriptObject, attribute_key
from ndscript.runtime.core.values import Device
from ndscript.runtime.native import kinds
from ndscript.runtime.native.kinds import ELEMENTS, FROM_HOST, ITEM, KEY, NUMBERS, Kind, Knowledge, Store, Unsupported
from ndscript.typesys import types
from ndscript.typesys.relations import without

if TYPE_CHECKING:
    from ndscript.runtime.core.classes import Classes

_SAMPLES = 64
_NUMBER_TYPES = {int: types.INT, float: types.FLOAT, bool: types.BOOL}


class Observer:
    def __init__(self, knowledge: Knowledge, classes: Classes) -> None:
        self._knowledge, self._classes = knowledge, classes

    def kind(self, value: Any, type_: types.Type) -> Kind:
        if isinstance(type_, types.OptionalType):
            declared = self._knowledge.declared(type_)
            if value is None:
                return declared or kinds.NONE
            present = self.kind(value, without(type_, types.NONE))
            return kinds.Optional(present) if declared else present
        if value is None or isinstance(value, enum.Enum | Device):
            return kinds.Fixed(value, type(value))
        if type(value) in _NUMBER_TYPES:
            return kinds.Number(NUMBERS[_NUMBER_TYPES[type(value)]], seen=None if type(value) is float else value)
        if type(value) is str:
            return self._knowledge.text
        if type(value) is np.ndarray:
            if value.dtype.name not in ELEMENTS:
                raise Unsupported(f"a tensor has the dtype {value.dtype.name}")
            return kinds.Array(value.dtype.name, value.ndim)
        if isinstance(value, tuple) and len(value) <= _SAMPLES:
            declared_items = getattr(type_, "elements", None) or [getattr(type_, "element", types.ANY)] * len(value)
            return kinds.Grouped(tuple(map(self.kind, value, declared_items)), self._class_of(value) or types.ANY)
        if isinstance(value, list) and isinstance(type_, types.ListType | types.SequenceType):
            return self._list(value, types.ListType(type_.element))
        if isinstance(value, dict) and isinstance(type_, types.DictType):
            result = self._sampled(self._knowledge.store(type_, id(value)), value)
            for key, item in islice(value.items(), _SAMPLES):
                self._knowledge.admit(result, KEY, self.kind(key, type_.key), from_host=True)
                self._knowledge.admit(result, ITEM, self.kind(item, type_.value), from_host=True)
            return result
        if isinstance(value, ScriptObject) and not isinstance(value, BaseException) and (own := self._class_of(value)):
            return self._sampled(self._knowledge.store(own), value)
        raise Unsupported(f"a value is a `{types.describe(type_)}`")

    def constant(self, value: Any, type_: types.Type) -> bool:
        """Notes one that must be copied on entry, and tells whether it is new."""
        knowledge = self._knowledge
        if is_new := id(value) not in knowledge.constants:
            knowledge.constants[id(value)] = value, self.kind(value, type_)
            knowledge.may_share = True
            knowledge.lessons += 1
        return is_new

    def _class_of(self, value: Any) -> types.Type | None:
        return self._classes.type_of(type(value))

    def _sampled(self, store: Store, value: Any) -> Store:
        samples = store.contents.samples
        if len(samples) < _SAMPLES and not any(value is sample for sample in samples):
            samples.append(value)
        return store

    def _list(self, value: list[Any], type_: types.ListType) -> Kind:
        items = [self.kind(item, type_.element) for item in value[:_SAMPLES]]
        if items and self._knowledge.join_all(items) is None and len(value) <= _SAMPLES:
            return kinds.Grouped(tuple(items), type_, frozenset([FROM_HOST]))
        result = self._sampled(self._knowledge.store(type_, id(value)), value)
        for item in items:
            self._knowledge.admit(result, ITEM, item, from_host=True)
        return result

    def attribute(self, store: Store, name: str) -> None:
        """Only the attributes that the code uses are looked at, and only those are copied."""
        assert isinstance(store.type, types.ClassType)
        type_ = next((found.attributes[name] for found in store.type.lineage if name in found.attributes), types.ANY)
        for sample in list(store.contents.samples):
            if hasattr(sample, attribute_key(name)):
                kind = self.kind(getattr(sample, attribute_key(name)), type_)
                self._knowledge.admit(store, name, kind, from_host=True)
