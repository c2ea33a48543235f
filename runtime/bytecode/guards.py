"""The guard of a version: the test, at every call, of what it takes for granted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.bytecode.emit.nodes import Direct, Known, Optimised
from ndscript.runtime.core.classes import Classes
from ndscript.runtime.mir.facts import Held, Instance, Keyed, Lent, dtype_in
from ndscript.runtime.mir.spans import HIDDEN
from ndscript.runtime.passes.specialising.assumptions import Assumptions
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ANY, BOOL, Type


def guard(
    classes: Classes,
    function: ir.Function,
    facts: Sequence[Fact],
    assumptions: Assumptions,
    otherwise: Callable[..., Any],
) -> ir.Statement:
    """The first statement of a version for arguments with these `facts`. It passes any other call on to `otherwise`."""
    loads: list[ir.Expression] = [ir.Load(part.type, HIDDEN, part.variable) for part in function.parameters]
    places = list(zip(loads, facts))
    for owner, name, type_, fact in assumptions.attributes.values():
        places.append((ir.GetAttribute(type_, HIDDEN, Known(ANY, HIDDEN, owner), name), fact))
    tests = [
        test
        for value, fact in places
        for test in _tests(classes, value, assumptions.asked(fact), isinstance(value.type, types.UnionType))
    ]
    missed = ir.Return(HIDDEN, ir.ValueCall(function.result, HIDDEN, Known(ANY, HIDDEN, otherwise), loads))
    return ir.If(HIDDEN, [ir.Arm(_all_of(tests), [])], [missed])


def guarded_call(function: ir.Function, test: ir.Statement, target: list[Callable[..., Any]]) -> Optimised:
    """A function that passes the calls that `test` lets through on to whatever `target` holds by then."""
    loads: list[ir.Expression] = [ir.Load(part.type, HIDDEN, part.variable) for part in function.parameters]
    call = ir.ValueCall(function.result, HIDDEN, ir.TupleItem(ANY, HIDDEN, Known(ANY, HIDDEN, target), 0), loads)
    return Optimised(function.name, HIDDEN, function.parameters, function.result, [test, ir.Return(HIDDEN, call)])


def _part(code: str, value: ir.Expression, type_: Type = BOOL, **names: Any) -> ir.Expression:
    return Direct(value, type_, [value], code, names)


def _tests(classes: Classes, value: ir.Expression, fact: Fact, optional: bool) -> Iterator[ir.Expression]:
    kind = type(fact)
    if kind is Held or fact is None or kind is bool:
        yield _part("a is same", value, same=fact.value if kind is Held else fact)
    elif kind is Instance:
        yield _part("type_of(a) is made", value, made=classes.of(fact.type))
    elif kind in (int, float, str):
        yield _part("a == same", value, same=fact)
    elif kind is TensorFact:
        yield _tensor_test(value, fact)
    elif fact is not UNKNOWN:
        if optional:
            yield _part("a is not None", value)
        yield from _entry_tests(classes, value, fact) if kind is Keyed else _item_tests(classes, value, fact)


def _tensor_test(value: ir.Expression, fact: TensorFact) -> ir.Expression:
    tests = ["type_of(a) is ndarray"]  # It may be None, or a quantised or a nested tensor.
    if (dtype := dtype_in(fact)) is not None:
        tests.append("(a.dtype is dtype or a.dtype == dtype)")
    if fact.rank == 1 and UNKNOWN not in fact.shape:
        tests.append(f"a.ndim == 1 and len(a) == {fact.shape[0]}")
    elif fact.rank is not None and UNKNOWN not in fact.shape:
        tests.append("a.shape == shape")
    elif fact.rank is not None:
        sizes = (f"a.shape[{axis}] == {size}" for axis, size in enumerate(fact.shape) if size is not UNKNOWN)
        tests += [f"a.ndim == {fact.rank}", *sizes]
    return _part(" and ".join(tests), value, ndarray=np.ndarray, dtype=dtype, shape=fact.shape)


def _entry_tests(classes: Classes, value: ir.Expression, fact: Keyed) -> Iterator[ir.Expression]:
    for key, item in fact.entries:
        if item is None:
            yield _part("key in a", value, key=key)
        yield from _tests(classes, _part("a.get(key)", value, ANY, key=key), item, True)


def _item_tests(classes: Classes, value: ir.Expression, fact: Items | Lent) -> Iterator[ir.Expression]:
    if isinstance(fact, Lent) and fact.contents.items is None:
        item = ir.Parameter(ir.Variable(""), ANY, HIDDEN)
        tests = [*_tests(classes, ir.Load(ANY, HIDDEN, item.variable), fact.contents.each, True)]
        test = Optimised("guard", HIDDEN, [item], BOOL, [ir.Return(HIDDEN, _all_of(tests))])
        yield Direct(value, BOOL, [ir.FunctionValue(ANY, HIDDEN, test), value], "every(map(a, b))", {"every": all})
        return
    items = fact.items if isinstance(fact, Items) else fact.contents.items or ()
    if all(type(item) is int for item in items):
        yield _part("a == same", value, same=items if isinstance(fact, Items) else list(items))
        return
    if isinstance(fact, Lent) or not isinstance(value.type, types.TupleType | types.NamedTupleType):
        yield _part(f"len(a) == {len(items)}", value)
    for index, item in enumerate(items):
        yield from _tests(classes, ir.TupleItem(ANY, HIDDEN, value, index), item, True)


def _all_of(tests: list[ir.Expression]) -> ir.Expression:
    return ir.Logical(BOOL, HIDDEN, "and", tests or [ir.Constant(BOOL, HIDDEN, True)])
