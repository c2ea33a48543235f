"""The rules of the walk for expressions, but for calls."""

from __future__ import annotations

from copy import copy
from typing import TypeVar

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.emit.nodes import Known
from ndscript.runtime.passes import folding
from ndscript.runtime.passes.effects import EVERYTHING, is_idle, may_run_code
from ndscript.runtime.passes.facts import (
    LITERALS,
    NOTHING,
    SHAPELY,
    Contents,
    Held,
    Listed,
    Made,
    contents_of,
    joined,
    known,
    noted,
)
from ndscript.runtime.passes.state import ANY_CONTENTS
from ndscript.runtime.passes.walker import EXPRESSIONS, Walker, unreached
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Fact, Items, Maybe, TensorFact
from ndscript.typesys.symbolic import UNKNOWN

_N = TypeVar("_N", bound=ir.Expression | ir.Statement)


def moved(walker: Walker, node: _N, **parts: object) -> _N:
    """A copy of `node` in the present frame, with other parts."""
    made = copy(node)
    vars(made).update(parts, span=walker.frame.span(node.span))
    if may_run_code(made):
        walker.suffer({EVERYTHING})
    return made


def _fact_of_constant(value: object) -> Fact:
    if type(value) is tuple:
        return Items(tuple(map(_fact_of_constant, value)))
    return value if type(value) in LITERALS else Held(value) if type(value) is np.ndarray else UNKNOWN


@rule(EXPRESSIONS, ir.Constant)
def _constant(walker: Walker, node: ir.Constant) -> ir.Expression:
    return node if type(node.value) in LITERALS else noted(moved(walker, node), _fact_of_constant(node.value))


@rule(EXPRESSIONS, ir.Load)
def _load(walker: Walker, node: ir.Load) -> ir.Expression:
    made = ir.Load(node.type, walker.frame.span(node.span), walker.frame.variable(node.variable))
    value = walker.state.values.get(made.variable)
    return walker.read(value, made.variable, made) if value else made


@rule(EXPRESSIONS, ir.Reveal)
def _reveal(walker: Walker, node: ir.Reveal) -> ir.Expression:
    return walker.whole(node.value)


@rule(EXPRESSIONS, ir.Cast)
def _cast(walker: Walker, node: ir.Cast) -> ir.Expression:
    value = walker.expression(node.value)
    fact = known(value)
    if node.checked and _is_instance(walker, fact, node.type) is not True:
        return noted(moved(walker, node, value=value), fact.value if type(fact) is Maybe else UNKNOWN)
    if type(value) is ir.Load and (held := walker.value_of(value)):
        return walker.read(held, value.variable, moved(walker, node))
    return walker.settled(moved(walker, node, value=value, checked=False), fact)


@rule(EXPRESSIONS, ir.Block)
def _block(walker: Walker, node: ir.Block) -> ir.Expression:
    walker.statements(node.body)
    return walker.whole(node.result) if walker.reachable else unreached(node)


@rule(EXPRESSIONS, ir.FunctionValue, Known)
def _as_it_is(walker: Walker, node: ir.FunctionValue | Known) -> ir.Expression:
    return moved(walker, node)


@rule(EXPRESSIONS, ir.New)
def _new(walker: Walker, node: ir.New) -> ir.Expression:
    made = moved(walker, node, arguments=walker.operands(node.arguments))
    site = (*walker.frame.path, node)
    for base in node.type.lineage if isinstance(node.type, types.ClassType) else ():
        for name in base.attributes:
            walker.state.store(name, site, Contents(None, NOTHING))
    return noted(made, Made(walker.linker.classes.of(node.type), frozenset([site])))


def _declared(walker: Walker, owner: object, name: str) -> types.Type | None:
    type_ = walker.linker.classes.type_of(type(owner))
    lineage = type_.lineage if isinstance(type_, types.ClassType) else []
    return next((base.attributes[name] for base in lineage if name in base.attributes), None)


@rule(EXPRESSIONS, ir.GetAttribute)
def _get_attribute(walker: Walker, node: ir.GetAttribute) -> ir.Expression:
    made = moved(walker, node, owner=walker.expression(node.owner))
    owner, state = known(made.owner), walker.state
    if type(owner) is Made:  # It is read all the same, since it may not have been assigned.
        fact = state.attribute(owner, node.name)
        return noted(made, fact if type(fact) in SHAPELY else UNKNOWN)
    if type(owner) is not Held:
        return made
    if (place := (node.name, id(owner.value))) in state.attributes:
        return walker.settled(made, state.still_true(state.attributes[place]))
    declared = _declared(walker, owner.value, node.name)
    if walker.assumptions is None or declared is None or state.has_changed(node.name):
        return made
    return walker.settled(made, state.still_true(walker.assumptions.attribute(owner.value, node.name, declared)))


def item_of(walker: Walker, owner: ir.Expression, index: int, like: ir.Expression) -> ir.Expression | None:
    """An item of a tuple in a variable, if it can be had without the tuple."""
    fact, value = known(owner), walker.value_of(owner)
    if value and value.parts and type(fact) is Items:
        part = value.parts[index]
        if type(fact.items[index]) in LITERALS:
            return ir.Constant(like.type, like.span, fact.items[index])
        if part and part.home and walker.state.values.get(part.home) is part:
            return walker.read(part, part.home, like)
    return None


@rule(EXPRESSIONS, ir.TupleItem)
def _tuple_item(walker: Walker, node: ir.TupleItem) -> ir.Expression:
    made = moved(walker, node, owner=walker.expression(node.owner))
    fact = known(made.owner)
    if type(fact) is not Items or not -len(fact.items) <= node.index < len(fact.items):
        return made
    return item_of(walker, made.owner, node.index, made) or walker.settled(made, fact.items[node.index])


@rule(EXPRESSIONS, ir.Spread)
def _spread(walker: Walker, node: ir.Spread) -> ir.Expression:
    return moved(walker, node, value=walker.expression(node.value))


@rule(EXPRESSIONS, ir.Collection)
def _collection(walker: Walker, node: ir.Collection) -> ir.Expression:
    made = moved(walker, node, items=walker.operands(node.items))
    facts = tuple(map(known, made.items))
    spread = any(type(item) is ir.Spread for item in made.items)
    if isinstance(node.type, types.ListType):
        site = (*walker.frame.path, node)
        walker.state.store(node.type, site, ANY_CONTENTS if spread else contents_of(facts))
        return noted(made, Listed(node.type, frozenset([site])))
    return made if spread or isinstance(node.type, types.SetType) else noted(made, Items(facts))


@rule(EXPRESSIONS, ir.Dictionary)
def _dictionary(walker: Walker, node: ir.Dictionary) -> ir.Expression:
    return moved(walker, node, items=walker.operands(node.items))


@rule(EXPRESSIONS, ir.Slice)
def _slice(walker: Walker, node: ir.Slice) -> ir.Expression:
    start, stop, step = walker.operands([node.start, node.stop, node.step])
    return moved(walker, node, start=start, stop=stop, step=step)


@rule(EXPRESSIONS, ir.Subscript)
def _subscript(walker: Walker, node: ir.Subscript) -> ir.Expression:
    tensor, *items = walker.operands([node.tensor, *node.items])
    return noted(moved(walker, node, tensor=tensor, items=items), folding.subscripted(tensor, items))


@rule(EXPRESSIONS, ir.Conditional)
def _conditional(walker: Walker, node: ir.Conditional) -> ir.Expression:
    test = walker.expression(node.test)
    if type(test) is ir.Constant:
        return walker.whole(node.then if test.value else node.otherwise)
    before, reachable, span = walker.state, walker.reachable, walker.frame.span(node.span)
    sides = []
    for side in (node.then, node.otherwise):
        walker.state, walker.reachable = before.copy(), reachable
        with walker.into([]) as ahead:
            sides.append((ahead, walker.expression(side), walker.state, walker.reachable))
    (then_ahead, then, *_), (otherwise_ahead, otherwise, *_) = sides
    if not then_ahead and not otherwise_ahead:
        walker.meet([state for _, _, state, goes_on in sides if goes_on])
        made = moved(walker, node, test=test, then=then, otherwise=otherwise)
        fact = joined(known(then), known(otherwise))
        return noted(made, UNKNOWN if type(fact) in LITERALS else fact)
    variable, ends = ir.Variable(""), []
    for ahead, value, walker.state, walker.reachable in sides:
        with walker.into(ahead):
            walker.assign(variable, value, span)
        ends += walker.ends()
    walker.out.append(ir.If(span, [ir.Arm(test, then_ahead)], otherwise_ahead))
    walker.meet(ends)
    return walker.read(walker.state.values[variable], variable, ir.Expression(node.type, span))


@rule(EXPRESSIONS, ir.Logical)
def _logical(walker: Walker, node: ir.Logical) -> ir.Expression:
    deciding, span = node.word == "or", walker.frame.span(node.span)
    kept: list[ir.Expression] = []

    def so_far() -> ir.Expression:
        if len(kept) > 1:
            return ir.Logical(node.type, span, node.word, kept)
        return kept[0] if kept else ir.Constant(node.type, span, not deciding)

    for operand in node.operands:
        if not kept:  # It is evaluated for certain.
            value = walker.expression(operand)
        else:
            skipped, reachable = walker.state.copy(), walker.reachable
            with walker.into([]) as ahead:
                value = walker.expression(operand)
            walker.meet([skipped] * reachable + walker.ends())
            if ahead:
                flag = ir.Load(node.type, span, ir.Variable(""))
                ahead.append(ir.Assign(span, flag.variable, value))
                arm, otherwise = (ir.Arm(flag, []), ahead) if deciding else (ir.Arm(flag, ahead), [])
                walker.out += [ir.Assign(span, flag.variable, so_far()), ir.If(span, [arm], otherwise)]
                kept = [flag]
                continue
        if type(value) is ir.Constant and bool(value.value) is deciding:
            kept = [value] if all(map(is_idle, kept)) else [*kept, value]
            break
        if type(value) is not ir.Constant:
            kept = [*kept, value]
    return so_far()


def _is_instance(walker: Walker, fact: Fact, tested: types.Type) -> bool | None:
    if type(fact) in LITERALS or type(fact) is Held:
        return walker.linker.classes.tester(tested)(fact.value if type(fact) is Held else fact)
    if fact is UNKNOWN or type(fact) is Maybe:
        return None
    return False if tested is types.NONE else True if tested is types.TENSOR and type(fact) is TensorFact else None


@rule(EXPRESSIONS, ir.IsInstance)
def _instance_test(walker: Walker, node: ir.IsInstance) -> ir.Expression:
    made = moved(walker, node, value=walker.expression(node.value))
    answer = _is_instance(walker, known(made.value), node.tested)
    return made if answer is None else walker.settled(made, answer)
