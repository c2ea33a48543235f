"""Which declaration has an operator's derivative: in-place and `out=` forms have that of the functional one."""

from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.table import Table
from ndscript.typesys.dtypes import FLOAT32, FLOAT64
from ndscript.typesys.relations import contains
from ndscript.typesys.types import TENSOR, Type


def holds_tensor(type_: Type) -> bool:
    return contains(type_, lambda part: part is TENSOR)


def _states_one(operator: Operator) -> bool:
    return operator.derivative is not None or operator.decomposition is not None


def defining(operator: Operator) -> Operator:
    if _states_one(operator) or operator.added:
        return operator
    if operator.functional is not None or not operator.name.endswith("_"):
        return operator.functional or operator
    taken = [parameter.type for parameter in operator.schema.parameters]
    functionals = Table().overloads(operator.name.removesuffix("_"))
    return next((found for found in functionals if [part.type for part in found.schema.parameters] == taken), operator)


def has_derivative(operator: Operator) -> bool:
    """Also true of one that is declared constant."""
    return _states_one(defining(operator))


def is_on_tensors(operator: Operator) -> bool:
    """Whether it makes tensors from tensors, or writes to one. The methods of lists and dicts only move them."""
    schema = operator.schema
    if operator.home.startswith("python") or operator.inline is not None:
        return _states_one(operator)
    if operator.added:
        return True
    takes = [parameter for parameter in schema.parameters if holds_tensor(parameter.type)]
    gives = any(holds_tensor(returned.type) for returned in schema.returns)
    return bool(takes) and (gives or any(parameter.written for parameter in takes))


def _may_give_floats(operator: Operator) -> bool:
    if operator.dtypes is None or not operator.result.converts:
        return True
    if not (taken := [dtype for dtype in (FLOAT32, FLOAT64) if dtype in operator.dtypes]):
        return False
    results = (operator.result.output(index, taken[0]) for index in range(len(operator.schema.returns) or 1))
    return any(dtype is None or dtype.kind not in "biu" for dtype in results)


def lacks_derivative(operator: object) -> bool:
    """Whether a gradient that reached its result would be an error."""
    if not (isinstance(operator, Operator) and operator.implemented and is_on_tensors(operator)):
        return False
    is_about_gradients = operator.home in ("creation.modes", "sparse.schemas")  # These have rules of their own.
    return not (is_about_gradients or has_derivative(operator)) and _may_give_floats(defining(operator))
