"""Questions about a tensor that look at none of its elements."""

from operator import attrgetter
from typing import Any

from ndscript.runtime.core.values import CPU, Array
from ndscript.runtime.dispatch.declaration import family, operator
from ndscript.runtime.dispatch.traits import Kind, Role
from ndscript.runtime.operators.quantized.tensors import Quantized
from ndscript.runtime.operators.views.axes import existing_axis
from ndscript.runtime.operators.views.memory import element_strides, has_format, is_dense
from ndscript.runtime.shape_rules import queries as query_rules
from ndscript.typesys.dtypes import category, code_of, is_floating

family(kind=Kind.QUERY, is_safe=True)
_OF_LAYOUT: dict[str, Any] = {"kind": Kind.OTHER, "is_safe": False, "sees_layout": True}


def _attribute(name: str, *schemas: str, **traits: Any) -> None:
    """A query that numpy answers with an attribute of the array."""
    for schema in schemas:
        parameter = schema.partition(")")[0].rpartition(" ")[2]
        operator(schema, inline=f"{parameter}.{name}", **traits)(attrgetter(name))


def _constant(answer: Any, *schemas: str) -> None:
    """A query with one answer for every tensor here: dense, on the CPU, and outside autograd."""
    operator(*schemas, inline=repr(answer), role=Role.CONSTANT)(lambda *arguments: answer)


_attribute("ndim", "dim(Tensor self) -> int", "dense_dim(Tensor self) -> int", shape=query_rules.rank)
_attribute("size", "numel(Tensor self) -> int", "sym_numel(Tensor self) -> SymInt", shape=query_rules.count)
_attribute("itemsize", "element_size(Tensor self) -> int", "prim::itemsize(Tensor a) -> int")
_attribute("nbytes", "prim::nbytes(Tensor a) -> int")

_constant(True, "prim::is_cpu(Tensor a) -> bool", "is_leaf(Tensor self) -> bool")
_constant(0, "prim::layout(Tensor a) -> Layout", "sparse_dim(Tensor self) -> int", "output_nr(Tensor self) -> int")
_constant(-1, "get_device(Tensor self) -> int")
_constant(None, "prim::name(Tensor a) -> str?")
_constant(
    False,
    *(f"prim::is_{device}(Tensor a) -> bool" for device in ("cuda", "ipu", "maia", "meta", "mps", "mtia", "vulkan")),
    *(f"prim::is_{kind}(Tensor a) -> bool" for kind in ("xla", "xpu", "mkldnn", "sparse")),
    *(f"is_{kind}(Tensor self) -> bool" for kind in ("distributed", "inference")),
    "prim::is_sparse_csr(Tensor a) -> bool",
    "prim::requires_grad(Tensor a) -> bool",
    "retains_grad(Tensor self) -> bool",
    "is_pinned(Tensor self, Device? device=None) -> bool",
)

operator("prim::device(Tensor a) -> Device", role=Role.CONSTANT)(lambda tensor: CPU)
operator("prim::dtype(Tensor a) -> int", shape=query_rules.dtype)(
    lambda tensor: tensor.code if type(tensor) is Quantized else code_of(tensor.dtype)
)
operator("prim::is_quantized(Tensor a) -> bool")(lambda tensor: type(tensor) is Quantized)
operator("is_floating_point(Tensor self) -> bool", shape=query_rules.is_floating_point)(
    lambda tensor: is_floating(tensor.dtype) and type(tensor) is not Quantized
)
operator("is_complex(Tensor self) -> bool", shape=query_rules.is_complex)(lambda tensor: category(tensor.dtype) == 3)
operator("is_signed(Tensor self) -> bool")(lambda tensor: tensor.dtype.kind not in "ub")
operator("is_same_size(Tensor self, Tensor other) -> bool")(lambda tensor, other: tensor.shape == other.shape)
operator("is_non_overlapping_and_dense(Tensor self) -> bool", **_OF_LAYOUT)(is_dense)
operator("stride(Tensor self) -> int[]", "sym_stride(Tensor self) -> SymInt[]", **_OF_LAYOUT)(element_strides)
_attribute("flags.c_contiguous", "is_contiguous(Tensor self) -> bool", **_OF_LAYOUT)
operator(
    "is_contiguous.memory_format(Tensor self, MemoryFormat memory_format) -> bool",
    "sym_is_contiguous(Tensor self, MemoryFormat memory_format=0) -> SymBool",
    **_OF_LAYOUT,
)(has_format)


@operator(
    "size(Tensor self) -> int[]", "sym_size(Tensor self) -> SymInt[]", inline="[*self.shape]", shape=query_rules.sizes
)
def sizes(tensor: Array) -> list[int]:
    return [*tensor.shape]


@operator(
    "size.int(Tensor self, int dim) -> int",
    "sym_size.int(Tensor self, int dim) -> SymInt",
    shape=query_rules.size,
    is_safe=False,
)
def size(tensor: Array, dim: int) -> int:
    shape: tuple[int, ...] = tensor.shape
    try:
        return shape[dim]
    except IndexError:
        pass
    return shape[existing_axis(dim, tensor.ndim)]


@operator("stride.int(Tensor self, int dim) -> int", "sym_stride.int(Tensor self, int dim) -> SymInt", **_OF_LAYOUT)
def stride(tensor: Array, dim: int) -> int:
    return element_strides(tensor)[existing_axis(dim, tensor.ndim)]


@operator("len.Tensor(Tensor t) -> int", shape=query_rules.size, is_safe=False)
def length(tensor: Array) -> int:
    if not tensor.ndim:
        raise RuntimeError("len() of a 0-d tensor")
    return len(tensor)
