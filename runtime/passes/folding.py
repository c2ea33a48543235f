"""What is known of an operator's result: its value where that is cheap to work out, or else its dtype and shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.emit.nodes import Known
from ndscript.runtime.passes import effects
from ndscript.runtime.passes.facts import (
    LITERALS,
    NOTHING,
    SHAPELY,
    Contents,
    Held,
    Keyed,
    Lent,
    Listed,
    Stream,
    as_tensor,
    contents_of,
    each_of,
    known,
    noted,
    tensor_of,
)
from ndscript.runtime.passes.walker import UnsuitableError, Walker, unreached
from ndscript.runtime.values import CPU
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES, DtypeError
from ndscript.typesys.shapes import subscripts
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable
from ndscript.typesys.shapes.facts import ANY_SHAPE, Fact, Items, Maybe, Run, TensorFact, run_in
from ndscript.typesys.symbolic import UNKNOWN

_SCALARS = (types.INT, types.FLOAT, types.BOOL, types.NUMBER)
# What these give is as small as their arguments, and as quick to work out.
_FOLDED = {
    *(f"aten::{name}" for name in ("floordiv", "remainder", "Int", "Float", "floor", "ceil", "len", "ord")),
    *(f"aten::{name}" for name in ("eq", "ne", "__is__", "__isnot__", "__lshift__", "__rshift__", "log", "exp")),
    *(f"ndscript::{name}" for name in ("eq", "ne", "is_in", "truth")),
    *("aten::__contains__", "aten::index", "aten::__range_length", "aten::__derive_index"),
}
_ANSWERED = {
    *(f"aten::{name}" for name in ("size.int", "dim", "numel", "len.Tensor", "is_floating_point", "is_complex")),
    "prim::dtype",
}
_CONVERSIONS = ("aten::to.dtype", "aten::to.device", "aten::to.prim_Device", "aten::to.prim_dtype")
COPYING = ("aten::mul.left_t", "aten::add.t", "aten::slice.t", "aten::copy.t")
_UNCHANGING = ("aten::dropout", "aten::dropout_", "aten::feature_dropout", "aten::alpha_dropout")


def _for_shapes(walker: Walker, fact: Fact) -> Fact:
    """The same fact, in the terms of the shape rules."""
    kind = type(fact)
    if kind in (Listed, Lent, Items):
        items, each = walker.state.contents(fact)
        if items is not None:
            return Items(tuple(_for_shapes(walker, item) for item in items))
        each = _for_shapes(walker, each)
        return Items((Run("", each),)) if type(each) is TensorFact else UNKNOWN
    if kind is Held:
        return as_tensor(fact) if isinstance(fact.value, np.ndarray) else UNKNOWN
    return fact if kind in (*LITERALS, TensorFact) else UNKNOWN


def _from_shapes(walker: Walker, fact: Fact, type_: types.Type, site: Any) -> Fact:
    if type(fact) is TensorFact and type_ is types.TENSOR:
        sizes = tuple(size if type(size) is int else UNKNOWN for size in fact.shape)
        return TensorFact(fact.dtype if fact.dtype in CODES else None, ANY_SHAPE if fact.rank is None else sizes)
    if type(fact) is Items and isinstance(type_, types.ListType):
        items = (item.each if type(item) is Run else item for item in fact.items)
        contents = contents_of(tuple(_from_shapes(walker, item, type_.element, site) for item in items))
        walker.state.store(type_, site, contents if run_in(fact.items) is None else Contents(None, contents.each))
        return Listed(type_, frozenset([site]))
    if type(fact) is Items and isinstance(type_, types.TupleType | types.NamedTupleType):
        return Items(tuple(_from_shapes(walker, *pair, site) for pair in zip(fact.items, type_.elements)))
    return fact if type(fact) in (int, bool) and type_ in (types.INT, types.BOOL) else UNKNOWN


def _value(walker: Walker, fact: Fact) -> Any:
    """A value that is known whole, lists included, or else `UNKNOWN`."""
    if type(fact) not in (Listed, Lent, Items):
        return fact if type(fact) in LITERALS else UNKNOWN
    items = walker.state.contents(fact).items
    if items is None or not all(type(item) in LITERALS for item in items):
        return UNKNOWN
    return items if type(fact) is Items else list(items)


def _computed(walker: Walker, node: ir.OperatorCall, operator: Operator) -> Fact:
    values = [_value(walker, known(argument)) for argument in node.arguments]
    if node.type not in _SCALARS or any(value is UNKNOWN for value in values):
        return UNKNOWN
    if operator.name in ("aten::__is__", "aten::__isnot__") and None not in values:
        return UNKNOWN
    try:
        with np.errstate(all="ignore"):
            result = operator.call(*values)
    except Exception:  # The run will raise it, if it gets there.
        return UNKNOWN
    return result if type(result) in LITERALS else UNKNOWN


def _of_container(walker: Walker, node: ir.OperatorCall, key: str, site: Any) -> ir.Expression | None:
    facts = [known(argument) for argument in node.arguments]
    if key in ("ndscript::range", "ndscript::enumerate"):
        return noted(node, Stream(key.partition("::")[2], tuple(facts[: key != "ndscript::range"])))
    if key == "ndscript::zip" and type(facts[0]) is Items:
        return noted(node, Stream("zip", facts[0].items))
    if key in ("aten::__is__", "aten::__isnot__") and facts[1] is None and facts[0] is not UNKNOWN:
        return node if type(facts[0]) is Maybe else walker.settled(node, (facts[0] is None) is (key == "aten::__is__"))
    if key == "aten::__getitem__.dict" and type(facts[0]) is Keyed and type(facts[1]) is str and walker.assumptions:
        walker.assumptions.keys.add(facts[1])
        entry = walker.state.still_true(dict(facts[0].entries).get(facts[1]))
        return noted(node, entry if type(entry) in SHAPELY and not walker.state.has_changed(facts[0].type) else UNKNOWN)
    if key == "ndscript::rows" and (tensor := as_tensor(facts[0])).rank:
        walker.state.store(node.type, site, Contents(None, TensorFact(tensor.dtype, tensor.shape[1:])))
        return noted(node, Listed(node.type, frozenset([site])))
    if key in COPYING and isinstance(node.type, types.ListType):
        lists = (fact for fact, part in zip(facts, node.arguments) if isinstance(part.type, types.ListType))
        each = each_of(tuple(walker.state.contents(fact).each for fact in lists))
        walker.state.store(node.type, site, Contents(None, each))
        return noted(node, Listed(node.type, frozenset([site])))
    if key not in ("aten::len.t", "aten::__getitem__.t", "aten::pop.t"):
        return None
    items, each = walker.state.contents(facts[0])
    if key == "aten::len.t":
        return node if items is None else walker.settled(node, len(items))
    if each is NOTHING:  # The list is empty, at least in the first round of a loop, so this fails.
        walker.out.append(ir.Evaluate(node.span, node))
        walker.reachable = False
        return unreached(node)
    if key == "aten::__getitem__.t" and items and type(facts[1]) is int and -len(items) <= facts[1] < len(items):
        return walker.settled(node, items[facts[1]])
    return noted(node, each if type(each) in SHAPELY else UNKNOWN)


def _change(walker: Walker, node: ir.OperatorCall, key: str) -> None:
    changes = effects.of_operator(node)
    target = known(node.arguments[0]) if node.arguments else UNKNOWN
    keeps = key in ("aten::append.t", "aten::_set_item.t", "aten::insert.t", "aten::pop.t", "aten::reverse.t")
    if not (keeps and type(target) is Listed and changes == {target.type}):
        walker.suffer(changes | {target.type} if changes and isinstance(target, Listed | Lent) else changes)
        return
    added = NOTHING if key in ("aten::pop.t", "aten::reverse.t") else known(node.arguments[-1])
    walker.changes.append({target})
    for site in target.sites:
        walker.state.store(target.type, site, Contents(None, added))


def _share_lists(walker: Walker, node: ir.OperatorCall) -> None:
    """A list of known numbers that a kernel only reads need not be made at every call."""
    for index, (parameter, argument) in enumerate(zip(node.operator.schema.parameters, node.arguments)):
        if isinstance(argument.type, types.ListType) and not parameter.alias:
            value = _value(walker, known(argument))
            if value is not UNKNOWN and value is not None and effects.is_idle(argument):
                node.arguments[index] = noted(Known(argument.type, argument.span, value), Items(tuple(value)))


def _gives_argument(node: ir.OperatorCall, key: str) -> bool:
    """Dropout outside training, and a conversion to what the tensor already is."""
    if not (key in _UNCHANGING or key in _CONVERSIONS) or not all(map(effects.is_idle, node.arguments)):
        return False
    given = {part.name: argument for part, argument in zip(node.operator.schema.parameters, node.arguments)}
    facts, dtype = {name: known(argument) for name, argument in given.items()}, tensor_of(node.arguments[0]).dtype
    if key in _UNCHANGING:
        return facts["train"] is False and type(facts["p"]) is float and 0 <= facts["p"] <= 1
    stays = facts.get("device") is None or getattr(given["device"], "value", None) == CPU
    is_plain = facts["copy"] is False and facts.get("memory_format") is None
    return stays and is_plain and dtype in CODES and facts["dtype"] in (None, CODES[dtype])


def _of_tensors(walker: Walker, node: ir.OperatorCall, operator: Operator, key: str, site: Any) -> ir.Expression:
    if "nested_tensor" in key:  # Its result is no plain array, and must go the general way wherever it goes.
        raise UnsuitableError
    first = node.arguments[0] if node.arguments else node
    for parameter, argument in zip(operator.schema.parameters, node.arguments):
        if type(argument) is ir.Constant and type(argument.value) is list and argument.value is parameter.default:
            noted(argument, Items(tuple(argument.value)))  # Unlike a script's constant list, nothing can change it.
    if key == "prim::device" and effects.is_idle(first):
        return Known(node.type, node.span, CPU)
    if _gives_argument(node, key):
        return first
    facts = [_for_shapes(walker, known(argument)) for argument in node.arguments]
    try:
        predicted = operator.predict(facts, [argument.type for argument in node.arguments])
    except (ShapeError, DtypeError):
        return node
    fact = _from_shapes(walker, predicted, node.type, site)
    if type(fact) in LITERALS:
        return walker.settled(node, fact) if key in _ANSWERED and tensor_of(first).rank is not None else node
    if node.type is types.TENSOR or isinstance(node.type, types.TupleType | types.NamedTupleType):
        _share_lists(walker, node)
    return noted(node, fact)


def folded(walker: Walker, node: ir.OperatorCall, site: Any) -> ir.Expression:
    """`node` is new, and has its arguments walked. `site` stands for a list that it makes."""
    operator, key = node.operator, effects.key_of(node)
    assert isinstance(operator, Operator)
    made = _of_container(walker, node, key, site)
    if made is None and operator.implemented and not effects.runs_code(node):
        if any(effects.has_tensors(part.type) for part in (node, *node.arguments)):
            made = node if type(operator) is not Operator else _of_tensors(walker, node, operator, key, site)
        elif effects.is_total(node) or operator.name in _FOLDED:
            made = walker.settled(node, _computed(walker, node, operator))
    if made is None or made is node:
        _change(walker, node, key)
    return made or node


def subscripted(tensor: ir.Expression, items: Sequence[ir.Expression]) -> TensorFact:
    def size(node: ir.Expression) -> Any:
        if node.type not in (types.INT, types.NONE):
            raise Unknowable
        return known(node) if node.type is types.INT else None

    def part(item: ir.Expression) -> Any:
        if isinstance(item, ir.Slice):
            return slice(size(item.start), size(item.stop), size(item.step))
        if isinstance(item, ir.Constant) and item.value is ...:
            return ...
        if item.type is types.TENSOR and tensor_of(item).dtype in ("int64", "bool"):
            return tensor_of(item)
        return size(item)

    whole = tensor_of(tensor)
    try:
        shape = subscripts.subscripted(whole.shape, [part(item) for item in items])
    except (ShapeError, Unknowable):
        shape = ANY_SHAPE
    sizes = tuple(size if type(size) is int else UNKNOWN for size in shape)
    return TensorFact(whole.dtype, sizes if run_in(shape) is None else ANY_SHAPE)
