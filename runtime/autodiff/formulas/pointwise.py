"""Element-wise operators. At a kink or a tie, these follow torch's conventions."""

import math
from typing import Any

from ndscript.runtime.autodiff.terms import Term, ops
from ndscript.typesys.dtypes import CODES


def power_by_base(grad: Term, base: Term, exponent: Any) -> Any:
    if isinstance(exponent, Term):
        return ops.where(exponent == 0, 0.0, grad * (exponent * base ** (exponent - 1)))
    if exponent == 0:
        return grad.zeros_like()
    return grad * (exponent * (base if exponent == 2 else base ** (exponent - 1)))


def power_by_exponent(grad: Term, base: Any, exponent: Term, result: Term) -> Any:
    base = base.to(result.dtype) if isinstance(base, Term) else result.new_full([], base)
    return grad * ops.where((base == 0) & (exponent.real() >= 0), 0.0, result * base.log())


def winning(grad: Term, wins: Term, ties: Term) -> Any:
    return ops.where(wins | ties, ops.where(ties, grad / 2, grad), 0.0)


def within(grad: Term, tensor: Term, low: Any, high: Any) -> Any:
    grad = grad if low is None else ops.where(tensor >= low, grad, 0.0)
    return grad if high is None else ops.where(tensor <= high, grad, 0.0)


def sigmoid_weighted(grad: Term, tensor: Term) -> Any:
    gate = tensor.sigmoid()
    return grad * gate * (1 + tensor * (1 - gate))


def gelu(grad: Term, tensor: Term, approximate: str) -> Any:
    square = tensor * tensor
    if approximate == "none":
        density = (square * -0.5).exp() / math.sqrt(2 * math.pi)
        return grad * (0.5 * (1 + (tensor * math.sqrt(0.5)).erf()) + tensor * density)
    scale = math.sqrt(2 / math.pi)
    gate = (scale * tensor * (1 + 0.044715 * square)).tanh()
    return grad * 0.5 * (1 + gate + tensor * (1 - gate * gate) * scale * (1 + 3 * 0.044715 * square))


def mish(grad: Term, tensor: Term) -> Any:
    gate = tensor.softplus().tanh()
    return grad * (gate + tensor * tensor.sigmoid() * (1 - gate * gate))


def elu(grad: Term, tensor: Term, alpha: float, scale: float, input_scale: float) -> Any:
    below = (tensor.clamp_max(0) * input_scale).exp() * (alpha * scale * input_scale)
    return grad * ops.where(tensor > 0, scale, below)


def prelu(tensor: Term, weight: Term) -> Any:
    slopes = weight.reshape([-1, *[1] * (tensor.ndim - 2)] if tensor.ndim > 1 else [])
    return ops.where(tensor > 0, tensor, tensor * slopes)


def sinc(grad: Term, tensor: Term) -> Any:
    safe = ops.where(tensor == 0, 1.0, tensor)
    return grad * ops.where(tensor == 0, tensor * (-(math.pi**2) / 3), ((safe * math.pi).cos() - safe.sinc()) / safe)


def logit(grad: Term, tensor: Term, eps: float | None) -> Any:
    slope = grad / (tensor * (1 - tensor))
    return slope if eps is None else within(slope, tensor, eps, 1 - eps)


def direction(grad: Term, tensor: Term, result: Term) -> Any:
    """Of `sgn`, which changes only as a complex number turns."""
    if not tensor.is_complex():
        return grad.zeros_like()
    across = grad - result * (result.conj() * grad).real()
    return ops.where(tensor == 0, 0.0, across / ops.where(tensor == 0, 1.0, tensor.abs()))


def angle(grad: Term, tensor: Term) -> Any:
    if not tensor.is_complex():
        return grad.zeros_like()
    return ops.where(tensor == 0, 0.0, grad * 1j / ops.where(tensor == 0, 1.0, tensor).conj())


def times_logarithm(grad: Term, factor: Any, other: Any, name: str, pole: int) -> Any:
    """Of `xlogy` and `xlog1py`, by the factor. Where that is zero, a logarithm that is not finite passes nothing."""
    other = other if isinstance(other, Term) else grad.new_full([], other)
    return getattr(ops, name)(ops.where((other <= pole) & (factor == 0), 0.0, grad), other)


def double_power(base: Any, exponent: Any) -> Any:
    return ops.pow(*(side.to(CODES["float64"]) if isinstance(side, Term) else side for side in (base, exponent)))


def bessel(tensor: Term, first: Term, zeroth: Term) -> Any:
    """The slope of I1, from I1 and I0 or from both scaled alike."""
    is_zero = tensor == 0
    return ops.where(is_zero, zeroth * (0.5 + tensor.square() / 16), zeroth - first / ops.where(is_zero, 1.0, tensor))


def gamma_density(shape: Term, tensor: Term) -> Any:
    return (ops.xlogy(shape - 1, tensor) - tensor - shape.lgamma()).exp()


def multivariate_digamma(tensor: Term, dimension: int) -> Any:
    return (tensor.unsqueeze(-1) - ops.arange(dimension, dtype=tensor.dtype) / 2).digamma().sum([-1])


def unclipped(grad: Term, tensor: Term, scale: Any, zero_point: Any, limits: list[int], axis: int | None = None) -> Any:
    """Of fake quantisation, whose rounding lets the gradient straight through."""
    shape = [] if axis is None else [-1, *[1] * (tensor.ndim - axis - 1)]
    scale, zero_point = (part.reshape(shape) if isinstance(part, Term) else part for part in (scale, zero_point))
    return within(grad, (tensor * (1 / scale)).round() + zero_point, *limits)


def along_lists(name: str, *arguments: Any) -> Any:
    """A `_foreach_` operator."""
    lengths = {len(given) for given in arguments if type(given) is list}
    if len(lengths) > 1 or not (count := lengths.pop()):
        return NotImplemented
    columns = (given if type(given) is list else [given] * count for given in arguments)
    return [getattr(ops, name)(*row) for row in zip(*columns)]
