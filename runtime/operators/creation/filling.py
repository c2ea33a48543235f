"""Overwriting every element of a tensor, with a number or with another tensor."""

from ndscript.runtime.core.values import Array, Scalar
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.derived import require_writable
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.operators.creation.numbers import fitted, single
from ndscript.runtime.operators.views.memory import zeroed_like
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import EVERY, widened


@operator(
    "copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
    "copy_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)",
    dtypes=EVERY,
    shape=elementwise_rules.copied_into,
    derivative={"self": "zeros_like(grad)", "src": "grad", "other": "grad"},
)
def write(target: Array, source: Array, non_blocking: bool = False) -> Array:
    """Broadcasts `source` into `target`, from any dtype."""
    require_writable(target)
    if source.shape != target.shape:
        trailing = zip(reversed(source.shape), reversed(target.shape))
        if source.ndim > target.ndim or any(size not in (1, wanted) for size, wanted in trailing):
            raise RuntimeError(f"cannot write a tensor of shape {list(source.shape)} to one of {list(target.shape)}")
    target[...] = converted(source, target.dtype) if source.dtype.kind == "c" else source
    return target


@operator(
    "fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)",
    "copy_.int(Tensor(a!) self, int other) -> Tensor(a!)",
    "copy_.float(Tensor(a!) self, float other) -> Tensor(a!)",
    "_no_grad_fill_(Tensor(a!) tensor, float val) -> Tensor(a!)",
    dtypes=EVERY,
    derivative="zeros_like(grad)",
)
def fill(target: Array, value: Scalar) -> Array:
    # torch lets a single half-precision element overflow to infinity, and no more than one.
    target.fill(fitted(value, widened(target.dtype) if target.size == 1 else target.dtype))
    return target


@operator(
    "fill_.Tensor(Tensor(a!) self, Tensor value) -> Tensor(a!)",
    dtypes=EVERY,
    derivative={"self": "zeros_like(grad)", "value": "grad"},
)
def fill_from_tensor(target: Array, value: Array) -> Array:
    single(value, "the value of fill_")
    target[...] = converted(value, target.dtype)
    return target


@operator(
    "zero_(Tensor(a!) self) -> Tensor(a!)",
    "_no_grad_zero_(Tensor(a!) tensor) -> Tensor(a!)",
    dtypes=EVERY,
    derivative="zeros_like(grad)",
)
def zero(target: Array) -> Array:
    target.fill(0)
    return target


def blank(tensor: Array) -> Array:
    return zeroed_like(tensor, tensor.dtype, None)


operator("zero(Tensor self) -> Tensor", dtypes=EVERY, shape=elementwise_rules.unchanged, derivative="zeros_like(grad)")(
    blank
)
operator(
    "fill.Scalar(Tensor self, Scalar value) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative="zeros_like(grad)",
)(lambda tensor, value: fill(blank(tensor), value))
operator(
    "fill.Tensor(Tensor self, Tensor value) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.unchanged,
    derivative={"self": "zeros_like(grad)", "value": "grad"},
)(lambda tensor, value: fill_from_tensor(blank(tensor), value))
operator(
    "copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor",
    dtypes=EVERY,
    shape=elementwise_rules.copied_into,
    derivative={"self": "zeros_like(grad)", "src": "grad"},
)(lambda tensor, source, non_blocking: write(blank(tensor), source))
