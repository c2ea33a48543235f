"""What an operation may change, and whether it may be dropped, moved or repeated.

Aliases are told apart by type: a container can only be changed through a name whose type it may have too, and an
attribute only by its name. Here any write to a tensor counts as a write to all, and `aliases` knows more.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ndscript.runtime.dispatch.traits import Aliasing, Kind, Role
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.facts import Stream, has_tensors
from ndscript.runtime.mir.nodes import Constant, Operation, Value, walk
from ndscript.typesys import types
from ndscript.typesys.relations import contains
from ndscript.typesys.types import TENSOR, Type

# A change is the name of an attribute, the type of a container, a variable, or one of these.
EVERYTHING: Any = object()
TENSORS: Any = object()
# Another thread may write to what the host can reach. A loop must see a flag that it sets, and after a loop that may
# have waited for it, all else that it has written too.
FLAGS: Any = object()
SHARED: Any = object()
Changes = set[Any]

_ACTIVE = (types.NamedType, types.AnyType, types.FunctionType, types.IteratorType, types.VarType)
_CONTAINERS = (types.ListType, types.DictType, types.SetType)
_TUPLES = (types.TupleType, types.NamedTupleType)


def _is_loose(type_: Type) -> bool:
    """Whether a container of this type may be of another too, as the host or `isinstance` sees it."""

    def test(part: Type) -> bool:
        is_exact = part in (TENSOR, *types.NUMBERS, types.STR) or isinstance(part, (*_CONTAINERS, types.TupleType))
        return not (is_exact or (isinstance(part, types.ClassType) and part.base is None))

    return contains(type_, test)


def affects(changes: Changes, what: object) -> bool:
    """Whether they may have changed a container of this type, an attribute of this name, or this variable."""
    if what in changes or EVERYTHING in changes:
        return True
    alike = [change for change in changes if type(change) is type(what)] if isinstance(what, Type) else []
    return bool(alike) and any(map(_is_loose, [what, *alike]))  # type: ignore[arg-type]


def is_active(type_: Type) -> bool:
    """Whether hashing, comparing or showing such a value may run code."""

    def test(part: Type) -> bool:
        if isinstance(part, types.NamedTupleType) and not part.methods:
            return any(contains(field, lambda inner: isinstance(inner, _ACTIVE)) for field in part.elements)
        return isinstance(part, _ACTIVE) and not (isinstance(part, types.EnumType) and not part.methods)

    return contains(type_, test)


def may_resume(iterable: Value) -> bool:
    """Whether going through it may run a generator."""
    is_iterator = any(isinstance(member, types.IteratorType) for member in types.members_of(iterable.type))
    return is_iterator and type(iterable.fact) is not Stream


def runs_code(operation: Operation) -> bool:
    """Whether it may run code that cannot be seen from here: a generator, a method such as `__lt__`, or the host's."""
    operands = operation.operands
    match operation:
        case nodes.Apply():
            inspected = (operands[place] for place in operation.operator.traits.inspects if place < len(operands))
            drawn = any(map(may_resume, operands)) and operation.operator.traits.writes
            return bool(operation.operator.added or drawn) or any(is_active(value.type) for value in inspected)
        case nodes.For() | nodes.Unpack():
            return may_resume(operands[-1])
        case nodes.Collection() | nodes.Dictionary():
            type_, spread = operation.result.type, getattr(operation, "spread", ())
            hashes = isinstance(type_, types.SetType | types.DictType) and is_active(type_.parts[0])
            return hashes or any(may_resume(operands[place]) for place in spread)
    return isinstance(operation, nodes.MethodCall | nodes.ValueCall | nodes.With | nodes.Yield)


def may_wait(operation: Operation) -> bool:
    """Whether it is a loop whose end may depend on what it reads."""
    if type(operation) is not nodes.For:
        return type(operation) is nodes.While
    return any(isinstance(inner, nodes.Break | nodes.Return) for inner in walk(operation.blocks[1].operations))


def own_changes(operation: Operation) -> Changes:
    """Leaving aside its blocks, and the function that it calls by name."""
    if runs_code(operation):
        return {EVERYTHING, FLAGS, SHARED} if isinstance(operation, nodes.For) else {EVERYTHING}
    match operation:
        case nodes.Apply():
            written = [operation.operands[place].type for place in operation.operator.traits.writes]
            containers = {type_ for type_ in written if isinstance(type_, _CONTAINERS)}
            is_primitive = operation.operator.inline is not None  # It moves the tensors of a list, and writes to none.
            return {*containers, *[TENSORS] * (not is_primitive and any(map(has_tensors, written)))}
        case nodes.SetAttribute():
            return {operation.name}
        case nodes.SetSubscript():
            return {TENSORS}
        case nodes.While() | nodes.For():
            return {FLAGS, SHARED} if may_wait(operation) else {FLAGS}
    return set()


def changes_of(operations: Iterable[Operation]) -> Changes:
    """With their blocks, and all that they call."""
    changes: Changes = set()
    seen, waiting = set[nodes.Function](), [operations]
    while waiting and EVERYTHING not in changes:
        for operation in walk(waiting.pop()):
            changes |= own_changes(operation)
            if type(operation) is nodes.Call and operation.version is None:
                changes.add(EVERYTHING)
            elif type(operation) is nodes.Call and operation.version and operation.version not in seen:
                seen.add(operation.version)
                waiting.append(operation.version.body.operations)
    return changes


def writes_tensors(operation: Operation) -> bool:
    """Leaving aside its blocks. Another thread may do so while a loop waits."""
    changes = changes_of([operation]) if type(operation) is nodes.Call else own_changes(operation)
    return not changes.isdisjoint((TENSORS, EVERYTHING, SHARED))


def is_basic(operation: nodes.Subscript | nodes.SetSubscript) -> bool:
    """Whether its indices are only ints, Nones, `...` and slices that step forwards."""

    def test(index: Value | slice) -> bool:
        if isinstance(index, slice):
            return index.step.fact is None or (type(index.step.fact) is int and index.step.fact > 0)
        return index.type in (types.INT, types.NONE) or (type(index) is Constant and index.value is ...)

    return all(map(test, nodes.indices_of(operation)))


def is_view(operation: Operation) -> bool:
    """Whether it gives a view of its tensor, and never a copy, nor that very tensor."""
    if type(operation) is nodes.Subscript:
        return is_basic(operation)
    return type(operation) is nodes.Apply and operation.operator.traits.aliasing is Aliasing.VIEW


def only_reads(operation: Operation) -> bool:
    """Whether it keeps no hold on its tensors, so that what it gives is new."""
    return type(operation) is nodes.Apply and operation.operator.traits.aliasing is Aliasing.NONE


def is_idle(operation: Operation) -> bool:
    """Whether it can neither fail nor change anything, so that it may be dropped if nothing uses it."""
    match operation:
        case nodes.Apply():
            traits = operation.operator.traits
            is_pure = not (traits.writes or traits.has_effects or runs_code(operation))
            return is_pure and traits.is_safe([operand.fact for operand in operation.operands])
        case nodes.Collection():
            return not (operation.spread or isinstance(operation.result.type, types.SetType))
        case nodes.TupleItem():
            return isinstance(operation.operands[0].type, _TUPLES)
        case nodes.Unpack():
            elements = getattr(operation.operands[0].type, "elements", None)
            return operation.starred is None and elements is not None and len(elements) == len(operation.results)
        case nodes.Cast():
            return not operation.checked
    return isinstance(operation, nodes.IsInstance | nodes.Closure)


def is_timeless(operation: Operation) -> bool:
    """Whether it is idle, and gives an equivalent result at any time: it looks at no element, and into no container."""
    if type(operation) is not nodes.Apply or not is_idle(operation):
        return False
    values = (*operation.operands, *operation.results)
    if any(
        isinstance(value.type, (*_CONTAINERS, types.SequenceType)) and type(value) is not Constant for value in values
    ):
        return False
    traits = operation.operator.traits
    return traits.kind in (Kind.SCALAR, Kind.QUERY, Kind.VIEW) and traits.role is not Role.LENGTH
