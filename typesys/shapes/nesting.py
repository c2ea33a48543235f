"""One annotation around another. Each raises `TypeSyntaxError` where no tensor could meet both."""

from ndscript.typesys.dtypes import dtype_names
from ndscript.typesys.shapes.facts import covering
from ndscript.typesys.sizes import MOST_DIMENSIONS
from ndscript.typesys.tokens import TypeSyntaxError
from ndscript.typesys.types import TensorType, is_variadic


def nested(outer: TensorType, inner: TensorType) -> TensorType:
    """jaxtyping's `Shaped[Float[Tensor, "h w"], "b"]`: the outer sizes come first, and the dtype must suit both."""
    sizes = [size for part in (outer, inner) for size in (("...",) if part.sizes is None else part.sizes)]
    if sum(map(is_variadic, sizes)) > 1:
        raise TypeSyntaxError("a shape has at most one `...` or `*name`, and the inner annotation has one too")
    if len(sizes) > MOST_DIMENSIONS:
        raise TypeSyntaxError(f"a tensor has at most {MOST_DIMENSIONS} dimensions")
    return TensorType(_common_dtype(outer, inner), sizes)


def both(outer: TensorType, inner: TensorType) -> TensorType:
    """`Annotated[Image, "float32"]`: each note describes the whole tensor."""
    if None not in (outer.sizes, inner.sizes) and outer.sizes != inner.sizes:
        raise TypeSyntaxError('this tensor has a shape already; to put sizes before it, write `Shaped[Inner, "batch"]`')
    return TensorType(_common_dtype(outer, inner), inner.sizes if outer.sizes is None else outer.sizes)


def _common_dtype(outer: TensorType, inner: TensorType) -> str | None:
    if not (outer.dtype and inner.dtype):
        return outer.dtype or inner.dtype
    if names := dtype_names(outer.dtype) & dtype_names(inner.dtype):
        return covering(names)
    raise TypeSyntaxError(f"no dtype is both {outer.dtype} and {inner.dtype}; `Shaped` keeps that of the inner one")
