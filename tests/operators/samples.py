"""Calls of the operators to try a trait on: those that the cases make, and random ones from each schema."""

import random
import warnings
from collections import defaultdict
from contextlib import suppress
from enum import Enum
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

import ndscript
from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import CPU, Future
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.operators.quantized.tensors import Quantized
from ndscript.typesys import types
from tests.operators import test_quantised
from tests.operators.harness import cases, run
from tests.shapes.calls import WORDS, Arguments

Colour = Enum("Colour", ["RED"])
_ENOUGH, _TRIES = 5, 300


class Item:
    """Stands for a type variable, and counts each look at it."""

    looks = 0

    def __init__(self, number):
        self.number = number

    def _looked_at(self):
        Item.looks += 1
        return self.number

    __hash__ = __index__ = _looked_at

    def __eq__(self, other):
        return self._looked_at() == getattr(other, "number", None)

    def __lt__(self, other):
        return self._looked_at() < other.number

    def __repr__(self):
        return f"Item({self._looked_at()})"


class Rewound(list):
    """An iterable that `next` takes too, and that no call uses up."""

    def __next__(self):
        return self[0]


class Values(Arguments):
    """Python's own values too."""

    def value(self, parameter, type_):
        choose = self.random.choice
        if isinstance(type_, types.VarType):
            return Item(choose([0, 1]))
        if type_ is types.ANY:
            special = [None, 1, "a", (1, 2), [[1], [2]], abs, Colour.RED, [Colour.RED], ValueError(1)]
            return choose(special)
        if type_ is types.STR and (self.random.random() < 0.5 or parameter.name not in WORDS):
            return choose(["a", "a b", "1", "", "%s", "{}", "cpu", "Any", "é\tb\n"])
        if type_ is types.DEVICE:
            return CPU
        if type_.parts and not isinstance(type_, types.ListType | types.OptionalType):
            rows = [[self.value(parameter, part) for part in type_.parts] for _ in range(choose([1, 2, 3]))]
            if isinstance(type_, types.DictType | types.TupleType):
                return dict(rows) if isinstance(type_, types.DictType) else tuple(rows[0])
            kinds = {types.SetType: set, types.VariadicTupleType: tuple, types.FutureType: Future, types.UnionType: max}
            kinds[types.IteratorType] = Rewound
            return kinds.get(type(type_), list)([row[0] for row in rows])
        return super().value(parameter, type_)


@cache
def operators():
    """All that can run, with the forms that are derived."""
    table = Table()
    return [found for name in sorted(table.names()) for found in table.overloads(name) if found.implemented]


def key_of(operator):
    return operator.text.partition("(")[0].removeprefix("aten::")


def tensors_in(value):
    if isinstance(value, np.ndarray):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [tensor for part in parts for tensor in tensors_in(part)]


def copied(value, change=np.copy):
    """A copy of `value`, with `change` applied to each tensor."""
    if type(value) is np.ndarray:
        return change(value)
    if type(value) is Quantized and value.axis is None:
        return value.like(change(value.integers))
    if type(value) in (list, tuple):
        return type(value)(copied(part, change) for part in value)
    return value.copy() if type(value) in (dict, set) else value


@cache
def _recorded():
    calls = defaultdict(list)

    def recording(operator, call):
        def record(*arguments):
            calls[operator].append(copied(list(arguments[: len(arguments) - operator.needs_context])))
            return call(*arguments)

        return record

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("NDSCRIPT_OPTIMIZE", raising=False)
        for operator in operators():
            patch.setattr(operator, "call", recording(operator, operator.call))
        run(test_quantised.CODE, **test_quantised.INPUTS)
        for case in cases():
            with suppress(ndscript.Error):
                run(case.code)
        for line in Path(__file__).with_name("samples.txt").read_text(encoding="utf-8").splitlines():
            if line and not line.startswith("#"):
                run(f"torch.manual_seed(0); {line}")
    return calls


def called(operator, arguments):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return operator.call(*arguments, *[Context()] * operator.needs_context)


def random_calls(operator, count):
    chooser = random.Random(operator.text)
    return (Values(chooser).of(operator.schema) for _ in range(count))


def _borrowed(operator):
    """The calls of an operator that takes the same inputs: its functional form, or one with the same kernel."""
    if operator.functional is None:
        alike = [other for other in _recorded() if other.kernel is operator.kernel]
        count = len(operator.schema.parameters)
        yield from (call[:count] for other in alike for call in _recorded()[other] if len(call) >= count)
        return
    outputs = sum(parameter.is_output for parameter in operator.schema.parameters)
    for arguments in samples(operator.functional):
        result = called(operator.functional, copied(arguments))
        results = [result] if outputs == 1 else result if outputs else []
        yield [*arguments, *copied(results, np.ones_like)]


@cache
def samples(operator):
    """Arguments that the operator accepts. Copy them before a call."""

    def accepts(arguments):
        with suppress(Exception):
            called(operator, copied(arguments))
            return True
        return False

    found = list(filter(accepts, _recorded().get(operator, ())))
    others = filter(accepts, chain(random_calls(operator, 0 if operator.functional else _TRIES), _borrowed(operator)))
    return found + [arguments for _, arguments in zip(range(_ENOUGH), others)]
