"""The facts of expressions.

A list is followed as a value for as long as it has one name. Reading its variable marks it as shared, unless it is only
*borrowed*, by an operator or a loop; and a change to any shared or unknown list forgets all the shared ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import bound_by, children, walk
from ndscript.frontend.shapes import conditions, members, messages
from ndscript.frontend.shapes.conditions import Sides
from ndscript.frontend.shapes.failed import failed_at
from ndscript.frontend.shapes.frame import EXPRESSIONS, Frame, PathEnds, rule
from ndscript.frontend.shapes.primitives import item_at, sequence_items
from ndscript.frontend.shapes.state import State, Values, joined_on_paths, merged, shared, without_lists
from ndscript.typesys import types
from ndscript.typesys.dtypes import DtypeError
from ndscript.typesys.shapes.dimensions import Unknowable, given
from ndscript.typesys.shapes.facts import (
    CONSTANTS,
    MOST_ITEMS,
    Attributes,
    Fact,
    Items,
    Maybe,
    TensorFact,
    as_size,
    as_tensor,
    bounded,
    fact_of,
    present,
    tensor_of_data,
    with_sizes,
)
from ndscript.typesys.shapes.subscripts import subscripted
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import Type

_DEEPEST_ITEMS = 3
TESTS = frozenset({"eq", "ne", "__not__", "truth", "Bool", "__contains__", "is_in", *conditions.ORDERINGS})
_SHAPE_TESTS = ("is_same_size", "equal")


@lru_cache(maxsize=1024)
def may_be_list(type_: Type) -> bool:
    if isinstance(type_, types.UnionType):
        return any(map(may_be_list, type_.parts))
    return isinstance(type_, types.ListType | types.SequenceType | types.IteratorType | types.AnyType)


def _narrowed(fact: Fact, type_: Type) -> Fact:
    if (fact is None or type(fact) is Maybe) and not types.NONE.is_subtype_of(type_):
        return present(fact)
    return fact


@rule(EXPRESSIONS, ir.Constant)
def _constant(frame: Frame, node: ir.Constant, borrowing: bool = False) -> Fact:
    value = node.value
    if type(value) in CONSTANTS:
        return failed_at(frame, node.span) if node.type is types.ERROR else value
    if node.type.depth > _DEEPEST_ITEMS or (isinstance(value, list | tuple) and len(value) > MOST_ITEMS):
        return UNKNOWN
    if type(value) is list and not frame.analysis.trusts(value, borrowing or frame.built_in):
        return UNKNOWN
    if isinstance(value, list | tuple) and any(type(item) is list for item in value):
        return UNKNOWN
    try:
        return fact_of(value)
    except DtypeError:
        return UNKNOWN


@rule(EXPRESSIONS, ir.Load)
def _load(frame: Frame, node: ir.Load) -> Fact:
    state = frame.state
    fact = state.facts.get(node.variable, UNKNOWN)
    if type(fact) in (Items, Maybe) and may_be_list(node.type):
        state.facts[node.variable] = fact = shared(fact)
    if state.assumed:
        fact = with_sizes(fact, state.assumed)
    return _narrowed(fact, node.type) if fact is None or type(fact) is Maybe else fact


def borrowed(frame: Frame, node: ir.Expression) -> Fact:
    """The fact of a value that is looked at and not kept."""
    if isinstance(node, ir.Constant):
        return _constant(frame, node, True)
    if not isinstance(node, ir.Load):
        return frame.evaluate(node)
    fact = _narrowed(frame.state.read(node.variable), node.type)
    if frame.recording:
        frame.analysis.note(frame.analysis.expressions, node.span, fact, node.type)
    return fact


def evaluate_all(frame: Frame, nodes: Sequence[ir.Expression], borrowing: Sequence[bool] = ()) -> list[Fact]:
    changes = frame.changes
    facts = [
        borrowed(frame, node) if index < len(borrowing) and borrowing[index] else frame.evaluate(node)
        for index, node in enumerate(nodes)
    ]
    if frame.changes != changes:  # A later operand may have changed a list among the earlier ones.
        return list(map(_after_changes, nodes, facts))
    return facts


def _after_changes(node: ir.Expression, fact: Fact) -> Fact:
    if type(present(fact)) is Attributes:
        return without_lists(fact)
    return UNKNOWN if may_be_list(node.type) and isinstance(node, ir.Load) else fact


@rule(EXPRESSIONS, ir.Cast)
def _cast(frame: Frame, node: ir.Cast) -> Fact:
    fact = _narrowed(frame.evaluate(node.value), node.type)
    if node.value.type is types.ERROR or (node.value.type is types.STR and node.type.parts):
        return UNKNOWN
    return fact


@rule(EXPRESSIONS, ir.Block)
def _block(frame: Frame, node: ir.Block) -> Fact:
    frame.run(node.body)
    if isinstance(node.result, ir.Load) and not node.result.variable.name:
        return borrowed(frame, node.result)  # A temporary is not read again.
    return frame.evaluate(node.result)


@rule(EXPRESSIONS, ir.Reveal)
def _reveal(frame: Frame, node: ir.Reveal) -> Fact:
    fact = frame.evaluate(node.value)
    if not frame.followed:
        frame.analysis.note(frame.analysis.revealed, node.value.span, fact, node.value.type)
    return fact


@rule(EXPRESSIONS, ir.New, ir.Dictionary, ir.Spread, ir.Slice, ir.Expression)
def _opaque(frame: Frame, node: ir.Expression) -> Fact:
    for child in children(node):
        assert isinstance(child, ir.Expression)
        frame.evaluate(child)
    return UNKNOWN


@rule(EXPRESSIONS, ir.ValueCall)
def unknown_call(frame: Frame, node: ir.Expression) -> Fact:
    _opaque(frame, node)
    frame.lists_may_change()
    return UNKNOWN


@rule(EXPRESSIONS, ir.FunctionValue)
def _function_value(frame: Frame, node: ir.FunctionValue) -> Fact:
    """What a closure reads may gain a second name, and what it assigns may change at any call."""
    function, state = node.function, frame.state
    if function.nested:
        frame.analysis.wait_for(function)
    if function.captures:
        frame.captured.update(function.captures)
        frame.untracked |= assigned_in(function.body, deeply=True).intersection(function.captures)
        for variable in function.captures:
            state.write(
                variable, UNKNOWN if variable in frame.untracked else shared(state.facts.get(variable, UNKNOWN))
            )
    return UNKNOWN


def assigned_in(nodes: Sequence[Any], deeply: bool = False) -> set[ir.Variable]:
    found: set[ir.Variable] = set()
    for node in walk(nodes):
        found.update(bound_by(node))
        if deeply and isinstance(node, ir.FunctionValue) and node.function.nested:
            found |= assigned_in(node.function.body, deeply)
    return found


@rule(EXPRESSIONS, ir.TupleItem)
def _tuple_item(frame: Frame, node: ir.TupleItem) -> Fact:
    return item_at(members.with_fields(frame, node.owner.type, frame.evaluate(node.owner)), node.index)


def as_item(fact: Fact, type_: Type) -> Fact:
    """A list within a list or a tuple can be reached without reading any variable that holds it."""
    return UNKNOWN if type_ is types.ERROR else shared(fact) if may_be_list(type_) else fact


@rule(EXPRESSIONS, ir.Collection)
def _collection(frame: Frame, node: ir.Collection) -> Fact:
    items: list[Fact] = []
    for item in node.items:
        if isinstance(item, ir.Spread):
            items += sequence_items(borrowed(frame, item.value))
        else:
            items.append(as_item(frame.evaluate(item), item.type))
    return kept(members.constructed(frame, node, Items(bounded(items))), node.type)


def kept(fact: Fact, type_: Type) -> Fact:
    """Items are followed only in what has an order, and not so deep that their number could explode."""
    if type(fact) is Items and (isinstance(type_, types.SetType | types.DictType) or _is_deep(fact, _DEEPEST_ITEMS)):
        return UNKNOWN
    return fact


def _is_deep(fact: Fact, levels: int) -> bool:
    fact = present(fact)
    return type(fact) is Items and (levels == 1 or any(_is_deep(item, levels - 1) for item in fact.items))


def subscript_items(frame: Frame, nodes: Sequence[ir.Expression]) -> list[Any]:
    """The items of a subscript, as `subscripted` takes them. One that could be of several kinds is `UNSURE`."""
    items: list[Any] = []
    for node in nodes:
        if isinstance(node, ir.Slice):
            parts = [frame.evaluate(part) for part in (node.start, node.stop, node.step)]
            items.append(slice(*(None if part is None else as_size(part) for part in parts)))
        else:
            items.append(
                ... if isinstance(node, ir.Constant) and node.value is ... else _item(borrowed(frame, node), node)
            )
    return items


UNSURE = object()


def _item(fact: Fact, node: ir.Expression) -> Any:
    if node.type is types.INT:
        return as_size(fact)
    if fact is None or node.type is types.NONE:
        return None
    if isinstance(node.type, types.UnionType) and type(fact) is not TensorFact:
        return UNSURE
    if node.type is types.ListType(types.INT):
        return TensorFact("int64", (len(fact.items),) if tensor_of_data(fact, node.type).dtype else (UNKNOWN,))
    return as_tensor(fact) if node.type is types.TENSOR else tensor_of_data(fact, node.type)


def indexed(tensor: Fact, items: Sequence[Any], values: Values) -> TensorFact:
    if values:
        tensor = with_sizes(tensor, values)
        items = [
            slice(*(with_sizes(part, values) for part in (item.start, item.stop, item.step)))
            if type(item) is slice
            else with_sizes(item, values)
            for item in items
        ]
    dtype, shape = as_tensor(tensor)
    try:
        given(not any(item is UNSURE for item in items))
        return TensorFact(dtype, subscripted(shape, items))
    except Unknowable:
        return TensorFact(dtype)


@rule(EXPRESSIONS, ir.Subscript)
def _subscript(frame: Frame, node: ir.Subscript) -> Fact:
    tensor, items = frame.evaluate(node.tensor), subscript_items(frame, node.items)

    def blame(error: Any) -> Any:
        whole = messages.operand_text(frame.state, node.tensor, tensor)
        found = messages.operands(frame.state, [node.tensor, *node.items], [tensor, *items])
        return messages.refused(f"{whole} cannot be indexed this way", found, error, node.span)

    return frame.attempt(node, lambda values: indexed(tensor, items, values), blame)


@rule(EXPRESSIONS, ir.Conditional)
def _conditional(frame: Frame, node: ir.Conditional) -> Fact:
    sure = frame.state.sure
    ends: list[tuple[Fact, State]] = []
    for state, side in zip(test(frame, node.test), (node.then, node.otherwise)):
        frame.path(state, lambda side: ends.append((frame.evaluate(side), frame.state)), side)
    if len(ends) < 2:
        frame.resume(ends[0][1] if ends else None)
        return ends[0][0]
    frame.resume(merged(ends[0][1], ends[1][1]))
    frame.state.sure = sure
    return joined_on_paths(*ends[0], *ends[1])


@rule(EXPRESSIONS, ir.Logical, ir.IsInstance)
def truth_value(frame: Frame, node: ir.Expression) -> Fact:
    sure = frame.state.sure
    holds, fails = test(frame, node)
    frame.resume(merged(holds, fails))
    frame.state.sure = sure
    return UNKNOWN if holds and fails else fails is None


def is_test(name: str, node: ir.OperatorCall) -> bool:
    if name in _SHAPE_TESTS:
        return True
    return name in TESTS and node.type is types.BOOL and all(given.type is not types.TENSOR for given in node.arguments)


def test(frame: Frame, node: ir.Expression) -> Sides:
    """The states in which a condition holds and fails. `frame.state` is used up."""
    if isinstance(node, ir.Block):
        frame.run(node.body)
        return test(frame, node.result)
    if isinstance(node, ir.Logical):
        return _logical(frame, node)
    if isinstance(node, ir.IsInstance):
        fact = borrowed(frame, node.value)
        return conditions.sides(frame.state, conditions.is_instance(fact, node.tested))
    if isinstance(node, ir.OperatorCall) and is_test(name := node.operator.schema.name.partition("::")[2], node):
        if name == "__not__":
            holds, fails = test(frame, node.arguments[0])
            return fails, holds
        return _comparison(frame, name, node.arguments)
    fact = frame.evaluate(node)
    conditions.loosened(frame.state, [fact])
    return conditions.sides(frame.state, fact if type(fact) is bool else None)


def _logical(frame: Frame, node: ir.Logical) -> Sides:
    going: State | None = frame.state
    decided: State | None = None
    for operand in node.operands:
        if going is None:
            break
        frame.state = going
        try:
            holds, fails = test(frame, operand)
        except PathEnds:
            holds = fails = None
        going, stopped = (holds, fails) if node.word == "and" else (fails, holds)
        decided = merged(decided, stopped)
    return (going, decided) if node.word == "and" else (decided, going)


def _comparison(frame: Frame, name: str, nodes: Sequence[ir.Expression]) -> Sides:
    facts, generic = evaluate_all(frame, nodes, (True, True)), frame.built_in
    state = frame.state
    if len(facts) == 1:
        return conditions.truth(state, facts[0], generic)
    if name in conditions.ORDERINGS:
        return conditions.ordering(state, name, facts[0], facts[1], generic)
    if name in ("__contains__", "is_in"):
        return _membership(frame, *(facts if name == "__contains__" else facts[::-1]))
    if name in _SHAPE_TESTS:
        # Tensors of one shape need not be equal.
        one, other = (Items((*as_tensor(fact).shape, UNKNOWN if name == "equal" else 0)) for fact in facts)
        return conditions.equality(state, one, other, generic)
    holds, fails = conditions.equality(state, facts[0], facts[1], generic)
    if holds and fails and not all(conditions.refine(holds, *pair) for pair in zip(nodes, facts[::-1])):
        holds = None
    return (holds, fails) if name == "eq" else (fails, holds)


def _membership(frame: Frame, container: Fact, value: Fact) -> Sides:
    found: State | None = None
    missing: State | None = frame.state
    for item in sequence_items(container):
        if missing is not None:
            holds, missing = conditions.equality(missing, value, item, frame.built_in)
            found = merged(found, holds)
    return found, missing
