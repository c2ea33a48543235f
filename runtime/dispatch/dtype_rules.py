"""The rules that give the dtype in which a kernel computes, and the dtypes of its results.

A rule sees no data, so the dispatcher and the shape pass read the same one.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from ndscript.typesys.dtypes import FLOAT32, INT64, DType, category
from ndscript.typesys.schema import Schema
from ndscript.typesys.types import NUMBER, TENSOR, Type

# A result's dtype: fixed, a function of the common dtype, or None where only the kernel knows.
Output = DType | Callable[[DType], DType] | None


def common(dtype: DType) -> DType:
    return dtype


def _holds(type_: Type, wanted: Type) -> bool:
    return type_ is wanted or any(_holds(part, wanted) for part in type_.parts)


class DtypeRule(NamedTuple):
    """`combine` says how the operands arrive at a common dtype, which must be in the operator's set of dtypes."""

    combine: Literal["first", "matching", "promoted"]
    converts: bool  # Whether the dispatcher converts the operands and the results. Half types then compute in float32.
    integers_become: DType | None = None
    names: tuple[str, ...] | None = None
    outputs: tuple[Output, ...] = (common,)  # One for each result; the last also serves for the rest.
    widens: bool = True  # False for a kernel that takes half types as they are, because it rounds nothing.

    def of(self, *names: str) -> "DtypeRule":
        """The same rule, with these parameters as its operands."""
        return self._replace(names=names)

    def giving(self, *outputs: Output) -> "DtypeRule":
        return self._replace(outputs=outputs)

    def operands(self, schema: Schema) -> list[int]:
        """The positions of the operands: unless named, every tensor, and a number called `self` or `other`."""
        if self.names is not None:
            return [index for index, parameter in enumerate(schema.parameters) if parameter.name in self.names]
        found = [
            index
            for index, parameter in enumerate(schema.parameters)
            if (_holds(parameter.type, TENSOR) and not parameter.is_output)
            or (self.combine == "promoted" and parameter.type is NUMBER and parameter.name in ("self", "other"))
        ]
        return found[:1] if self.combine == "first" else found

    def requested(self, schema: Schema) -> int | None:
        """The position of a `ScalarType dtype` parameter. Where a call gives it, that is the common dtype."""
        found = (i for i, p in enumerate(schema.parameters) if p.name == "dtype" and p.spelling == "ScalarType")
        return next(found, None)

    def lifted(self, dtype: DType) -> DType:
        return self.integers_become if self.integers_become is not None and category(dtype) < 2 else dtype

    def output(self, index: int, dtype: DType) -> DType | None:
        """The dtype of result number `index`, given the common dtype."""
        output = self.outputs[min(index, len(self.outputs) - 1)]
        return output(dtype) if callable(output) else output


# Views, copies, indexing and factories: the kernel gets its arguments as they are, and gives the right dtype itself.
same = DtypeRule("first", converts=False)
# The same treatment, where the result's dtype follows no rule.
irregular = same.giving(None)
# Arithmetic in the dtype of the first tensor.
computed = DtypeRule("first", converts=True)
# Sums and products, where integers become int64.
accumulating = DtypeRule("first", converts=True, integers_become=INT64)
# Products and layers, whose tensors must all have one dtype.
matching = DtypeRule("matching", converts=True)
# torch's promotion. A number among the operands reaches the kernel as a 0-d array.
promoted = DtypeRule("promoted", converts=True)
# Promotion, after which integers become float32.
floating = DtypeRule("promoted", converts=True, integers_become=FLOAT32)
# Promotion for comparing and selecting, where `half_tensor == 0.1` must round the number to half precision.
exact = promoted._replace(widens=False)
