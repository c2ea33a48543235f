"""What running a piece of code may change, and which results may share memory with their arguments.

Aliases are told apart by type: a container can only be changed through a name whose type it may have too, and an
attribute only by its name. Here any write to a tensor counts as a write to all, and `aliases` knows more.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, walk
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.primitives import Primitive
from ndscript.runtime.emit.expressions import is_basic
from ndscript.runtime.emit.nodes import Direct
from ndscript.typesys import types
from ndscript.typesys.relations import contains
from ndscript.typesys.types import TENSOR, Type

# A change is the name of an attribute, the type of a container, or one of these.
EVERYTHING: Any = object()
TENSORS: Any = object()
# Another thread may write to what the host can reach. A loop must see a flag that it sets, and after a loop that may
# have waited for it, all else that it has written too.
FLAGS: Any = object()
SHARED: Any = object()
Changes = set[Any]

_ACTIVE = (types.NamedType, types.AnyType, types.FunctionType, types.IteratorType, types.VarType)
_CONTAINERS = (types.ListType, types.DictType, types.SetType)
_ITERABLES = {"ndscript::range", "ndscript::enumerate", "ndscript::zip"}
# These pass the items of a list along, and never compare, print or call them.
_PASSIVE = {
    *(f"aten::{name}" for name in ("len", "append", "insert", "reverse", "__is__", "__isnot__", "_unwrap_optional")),
    *(f"aten::{name}.t" for name in ("__getitem__", "_set_item", "pop", "slice", "add", "add_", "Delete", "copy")),
    *(f"aten::{name}" for name in ("keys", "values", "items", "mul.left_t")),
    *_ITERABLES,
}
_BY_KEY = {
    *(f"aten::{name}.dict" for name in ("__getitem__", "__contains__", "_set_item", "get", "setdefault", "pop")),
    "aten::get.default",
}
# In training they update their statistics, though torch's schemas do not say so.
_UNMARKED_WRITERS = ("batch_norm", "instance_norm", "renorm_")
_FRESH = {
    f"aten::{name}"
    for names in (
        "conv1d conv2d conv3d _convolution convolution linear matmul mm bmm mv dot addmm baddbmm outer embedding",
        "batch_norm layer_norm group_norm max_pool2d avg_pool2d cat stack clone index_select gather masked_fill",
        "sum mean max min amax amin argmax argmin zeros ones full zeros_like ones_like full_like",
        "prod cumsum logsumexp std var norm linalg_norm linalg_vector_norm all any cross linalg_cross cdist one_hot",
        "arange linspace eye tensor new_zeros new_ones new_full empty empty_like new_empty sort argsort topk",
        "mse_loss l1_loss smooth_l1_loss cross_entropy_loss binary_cross_entropy_with_logits cosine_similarity trace",
    )
    for name in names.split()
}
_ASKING = {f"aten::{name}" for name in ("size", "dim", "numel", "item", "Int", "Float", "Bool")} | {"prim::dtype"}
_VIEWS = {f"aten::{name}" for name in ("select.int", "slice.Tensor", "unsqueeze", "transpose.int", "permute")}


def _is_loose(type_: Type) -> bool:
    """Whether a container of this type may be of another too, as the host or `isinstance` sees it."""

    def test(part: Type) -> bool:
        is_exact = part in (TENSOR, *types.NUMBERS, types.STR) or isinstance(part, (*_CONTAINERS, types.TupleType))
        return not (is_exact or (isinstance(part, types.ClassType) and part.base is None))

    return contains(type_, test)


def affects(changes: Changes, what: Type | str) -> bool:
    """Whether they may have changed a container of this type, or an attribute of this name."""
    if what in changes or EVERYTHING in changes:
        return True
    alike = [change for change in changes if type(change) is type(what)] if isinstance(what, Type) else []
    return bool(alike) and any(map(_is_loose, [what, *alike]))  # type: ignore[arg-type]


def may_wait(node: Node) -> bool:
    """Whether it is a loop whose end may depend on what it reads."""
    jumps = (ir.Break, ir.Continue, ir.Return)
    return type(node) is ir.While or (type(node) is ir.For and any(type(n) in jumps for n in walk(node.body)))


def key_of(node: ir.OperatorCall) -> str:
    """Such as `aten::add.Tensor`."""
    name, overload = node.operator.schema.name, node.operator.overload
    return f"{name}.{overload}" if overload else name


def has_tensors(type_: Type) -> bool:
    def test(part: Type) -> bool:
        return part is TENSOR or (isinstance(part, types.NamedTupleType) and TENSOR in part.elements)

    return contains(type_, test)


def is_built_in(node: ir.OperatorCall) -> bool:
    return node.operator.schema.name.startswith(("aten::", "prim::", "ndscript::"))


def _is_active(type_: Type) -> bool:
    """Whether hashing, comparing or showing such a value may run code."""

    def test(part: Type) -> bool:
        if isinstance(part, types.NamedTupleType) and not part.methods:
            return any(contains(field, lambda inner: isinstance(inner, _ACTIVE)) for field in part.elements)
        return isinstance(part, _ACTIVE) and not (isinstance(part, types.EnumType) and not part.methods)

    return contains(type_, test)


def passes_items_on(node: ir.OperatorCall) -> bool:
    """Whether it never looks into the items of its containers, unless they are the keys of a dict."""
    return node.operator.schema.name in _PASSIVE or key_of(node) in _PASSIVE or key_of(node) in _BY_KEY


def runs_code(node: ir.OperatorCall) -> bool:
    """Whether the operator may call back into the script, as sorting calls `__lt__`, or is the host's own."""
    if not is_built_in(node):
        return True
    if passes_items_on(node):
        return key_of(node) in _BY_KEY and _is_active(node.arguments[1].type)
    return any(_is_active(argument.type) for argument in node.arguments)


def is_quiet_source(node: ir.Expression) -> bool:
    """Whether going through this iterable runs no generator."""
    if not isinstance(node.type, types.IteratorType):
        return True
    if isinstance(node, ir.Cast):
        return is_quiet_source(node.value)
    if not (isinstance(node, ir.OperatorCall) and node.operator.schema.name in _ITERABLES):
        return False
    first = node.arguments[0]
    if node.operator.schema.name == "ndscript::zip":
        return isinstance(first, ir.Collection) and all(map(is_quiet_source, first.items))
    return is_quiet_source(first)


def of_operator(node: ir.OperatorCall) -> Changes:
    if runs_code(node):
        return {EVERYTHING}
    changes: Changes = set()
    for parameter, argument in zip(node.operator.schema.parameters, node.arguments):
        if parameter.written and isinstance(argument.type, _CONTAINERS):
            changes.add(argument.type)
        if parameter.written and has_tensors(argument.type) and not isinstance(node.operator, Primitive):
            changes.add(TENSORS)
    if any(name in node.operator.schema.name for name in _UNMARKED_WRITERS):
        changes.add(TENSORS)
    return changes


def only_reads(node: Node) -> bool:
    """Whether the call leaves its tensors as they are and keeps no hold on them, so that what it returns is new."""
    if not isinstance(node, ir.OperatorCall) or not isinstance(operator := node.operator, Operator):
        return False
    schema = operator.schema
    if any(part.alias for part in (*schema.parameters, *schema.returns)) or operator.needs_context:
        return False
    return is_built_in(node) and (operator.elementwise or operator.name in _FRESH)


def only_asks(node: Node) -> bool:
    """Whether it gives a number or a shape from the tensors that it reads."""
    return isinstance(node, ir.OperatorCall) and node.operator.schema.name in _ASKING


def is_view(node: Node) -> bool:
    """Whether it gives a view of its tensor, and never a copy, nor that very tensor."""
    if type(node) is ir.Subscript:
        return is_basic(node.items)
    return type(node) is ir.OperatorCall and key_of(node) in _VIEWS


def is_conversion(node: Node) -> bool:
    return type(node) is ir.OperatorCall and key_of(node) == "aten::to.dtype"


class Effects:
    """The changes of whole functions, with all that they call."""

    def __init__(self) -> None:
        self._own: dict[ir.Function, tuple[Changes, list[ir.Function]]] = {}

    def of_function(self, function: ir.Function) -> Changes:
        changes: Changes = set()
        seen, waiting = {function}, [function]
        while waiting:
            current = waiting.pop()
            if current not in self._own:
                nodes = list(walk(current.body))
                self._own[current] = _own_changes(nodes), [node.function for node in nodes if type(node) is ir.Call]
            own, callees = self._own[current]
            changes |= own
            waiting += [callee for callee in callees if callee not in seen]
            seen.update(callees)
        return changes

    def of_node(self, node: Node) -> Changes:
        """Leaving aside the nodes below it."""
        return self.of_function(node.function) if type(node) is ir.Call else _own_changes([node])

    def of_nodes(self, nodes: Iterable[Node]) -> Changes:
        inside = list(walk(nodes))
        return _own_changes(inside).union(*(self.of_function(n.function) for n in inside if type(n) is ir.Call))


def _own_changes(nodes: list[Node]) -> Changes:
    changes: Changes = set()
    for node in nodes:
        if type(node) is ir.OperatorCall:
            changes |= of_operator(node)
        elif type(node) is ir.While:
            changes |= {FLAGS, SHARED}
        elif type(node) is ir.SetAttribute:
            changes.add(node.name)
        elif type(node) is ir.SetSubscript or (type(node) is Direct and node.writes):
            changes.add(TENSORS)
        elif type(node) in (ir.MethodCall, ir.ValueCall, ir.With, ir.Yield) or may_run_code(node):
            changes.add(EVERYTHING)
    return changes


def may_run_code(node: Node) -> bool:
    """Going through an iterable may resume a generator, and a new set or dict calls `__hash__`."""
    if type(node) is ir.For:
        return not is_quiet_source(node.source)
    if type(node) is ir.Spread or type(node) is ir.Unpack:
        return not is_quiet_source(node.value)
    if isinstance(node, ir.Expression) and isinstance(node.type, types.SetType | types.DictType):
        hashes = type(node) in (ir.Collection, ir.Dictionary)
        return hashes and _is_active(node.type.parts[0])
    return False


_TOTAL = {
    *(f"aten::{name}" for name in ("add", "sub", "mul", "div", "pow", "neg", "eq", "ne", "lt", "le", "gt", "ge")),
    *(f"aten::{name}" for name in ("__not__", "__and__", "__or__", "__xor__", "__is__", "__isnot__", "Bool", "sqrt")),
    *(f"aten::{name}" for name in ("exp", "log", "sin", "cos", "tanh", "erf", "radians", "fabs", "Float")),
    "prim::min",
    "prim::max",
}
_QUERIES = {"aten::dim", "aten::numel", "aten::size", "aten::len.t", "aten::len.str", "prim::dtype", "prim::device"}
_INERT = (ir.Load, ir.Constant, ir.TupleItem, ir.Conditional, ir.Logical, ir.IsInstance, ir.Slice, ir.Reveal)


def is_arithmetic(node: Node) -> bool:
    """Whether it works a number out from numbers, and cannot fail."""
    if type(node) is not ir.OperatorCall or node.operator.schema.name not in _TOTAL:
        return False
    if not all(argument.type in (types.INT, types.FLOAT, types.BOOL) for argument in node.arguments):
        return False
    if node.operator.schema.name != "aten::pow":
        return True
    base, exponent = node.arguments  # Zero has no negative power.
    return (type(base) is ir.Constant and base.value != 0) or (type(exponent) is ir.Constant and exponent.value >= 0)


def is_total(node: ir.OperatorCall) -> bool:
    """Whether the operator gives an answer for any arguments, and does nothing else."""
    return is_arithmetic(node) or key_of(node) in _QUERIES


def is_idle(expression: ir.Expression) -> bool:
    """Whether nothing would be missed if it were not evaluated: it has no effect, and cannot fail."""
    for node in walk([expression]):
        if isinstance(node, ir.OperatorCall):
            idle = is_total(node)
        elif isinstance(node, Direct):
            idle = node.certain and not node.writes
        elif isinstance(node, ir.Collection):
            idle = not isinstance(node.type, types.SetType)
        else:
            idle = isinstance(node, _INERT) or (isinstance(node, ir.Cast) and not node.checked)
        if not idle:
            return False
    return True
