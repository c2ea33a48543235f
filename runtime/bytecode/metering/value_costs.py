"""What an operator costs that needs no guard, and which values may cost far more than they take."""

from ndscript.runtime.core.footprint import ARRAY_HEADER
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.traits import Kind, is_opaque
from ndscript.runtime.operators.python.sizes import OBJECT
from ndscript.typesys import types
from ndscript.typesys.relations import contains
from ndscript.typesys.types import TENSOR, Type

_SCALARS = {*types.NUMBERS, types.NUMBER, types.NONE, types.DEVICE, types.GENERATOR}
_VARIABLE = (types.ListType, types.SetType, types.DictType, types.VariadicTupleType, types.SequenceType)


def holds_tensor(type_: Type) -> bool:
    return contains(type_, lambda part: part is TENSOR)


def constant_cost(operator: Operator) -> int | None:
    """The bytes that an operator of constant time may allocate. None for one that needs a guard."""
    schema, traits = operator.schema, operator.traits
    if traits.constant_bytes is not None or operator.added or schema.variadic:
        return traits.constant_bytes
    if traits.kind is Kind.VIEW and schema.result is TENSOR:
        return ARRAY_HEADER
    taken = {part.type for part in schema.parameters}
    if TENSOR not in taken:
        return 0 if _SCALARS.issuperset([*taken, *(part.type for part in schema.returns)]) else None
    # Unless it is a reduction, what makes plain values of single tensors looks at one element at most.
    is_plain = not (holds_tensor(schema.result) or is_opaque(schema.result) or traits.writes)
    if is_plain and traits.kind is not Kind.REDUCTION and not any(isinstance(type_, _VARIABLE) for type_ in taken):
        return 0 if schema.result in types.NUMBERS else 2 * OBJECT
    return None


def can_unfold(type_: Type, around: int = 0) -> bool:
    """Whether a small value of this type can stand for a vast one, as `[[0] * n] * n` does."""
    around += isinstance(type_, _VARIABLE)
    parts = type_.elements if isinstance(type_, types.NamedTupleType) else type_.parts
    return type_ is types.ANY or around > 1 or any(can_unfold(part, around) for part in parts)
