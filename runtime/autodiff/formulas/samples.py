"""Statistics of samples, and the slopes and integrals of sampled functions."""

from typing import Any

from ndscript.runtime.autodiff.formulas.reductions import axes
from ndscript.runtime.autodiff.terms import Term, ops
from ndscript.typesys.dtypes import CODES

_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}


def quantile(name: str, tensor: Term, given: Any, dim: int | None, keepdim: bool, interpolation: str) -> Any:
    fractions = given if isinstance(given, Term) else tensor.new_full([], given)
    shape = getattr(ops, name)(tensor.detach(), fractions.detach(), dim, keepdim, interpolation).shape
    lines = (tensor.reshape([-1]) if dim is None or not tensor.ndim else tensor.movedim(dim, -1)).sort()[0]
    length, numbers = lines.shape[-1], (~lines.isnan()).sum([-1], True)
    ranks = fractions.reshape([-1]) * (numbers - 1).clamp_min(0)
    if name == "quantile":
        ranks = ops.where(numbers < length, length - 1, ranks)  # The NaNs have been sorted to the end.

    def element(rounding: str) -> Any:
        return lines.gather(-1, getattr(ranks, rounding)().to(CODES["int64"]))

    if interpolation in _ROUNDINGS:
        found = element(_ROUNDINGS[interpolation])
    else:
        found = element("floor").lerp(element("ceil"), ranks.frac() if interpolation == "linear" else 0.5)
    return found.movedim(-1, 0).reshape(shape)


def covariance(tensor: Term, correction: int = 1, frequencies: Any = None, importances: Any = None) -> Any:
    given = [weights and weights.detach() for weights in (frequencies, importances)]
    rows = tensor.atleast_2d().to(ops.cov(tensor.detach(), correction, *given).dtype)
    weights = rows.new_ones(rows.shape[1:])
    for factors in (frequencies, importances):
        weights = weights if factors is None else weights * factors
    mass = weights.sum()
    freedom = mass - correction * (1 if importances is None else (weights * importances).sum() / mass)
    centred = rows - (rows * weights).sum([1], True) / mass
    return (centred @ (centred * weights).mT() / freedom.clamp_min(0)).squeeze()


def correlation(tensor: Term) -> Any:
    matrix = covariance(tensor)
    if not matrix.ndim:
        return matrix / matrix
    spreads = matrix.diagonal().sqrt()
    return (matrix / spreads.unsqueeze(1) / spreads).clamp(-1, 1)


def areas(heights: Term, spacing: Any, dim: int) -> Any:
    """Of the trapezoids between neighbours."""
    axis = dim % heights.ndim
    if isinstance(spacing, Term):
        if spacing.ndim == 1 and spacing.shape != [heights.shape[axis]]:
            raise RuntimeError("trapezoid: there must be one value of `x` for each sample point")
        shape = spacing.shape + [1] * (heights.ndim - axis - 1) * (spacing.ndim == 1)
        spacing = spacing.reshape([1] * (heights.ndim - len(shape)) + shape).diff(1, axis)
    return (heights.slice(axis, 1, None) + heights.slice(axis, None, -1)) * spacing / 2


def _slopes(rows: Term, spacing: Any, edge_order: int) -> Any:
    """Along the last dimension: those of the parabola through each three neighbours."""
    widths = spacing.diff() if isinstance(spacing, Term) else rows.new_full([rows.shape[-1] - 1], spacing)
    chords = rows.diff() / widths
    bends = chords.diff() / (widths[1:] + widths[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * widths[0], last + bends[..., -1:] * widths[-1]
    return ops.cat([first, chords[..., :-1] + bends * widths[:-1], last], -1)


def gradient(tensor: Term, spacing: Any, dims: Any, edge_order: int) -> Any:
    dims = axes(None, tensor.ndim) if dims is None else [dims] if isinstance(dims, int) else dims
    spacings = spacing if isinstance(spacing, list) else [1 if spacing is None else spacing] * len(dims)
    if len(spacings) != len(dims) or edge_order not in (1, 2) or any(tensor.shape[dim] <= edge_order for dim in dims):
        return NotImplemented
    if any(isinstance(step, Term) and step.shape != [tensor.shape[dim]] for dim, step in zip(dims, spacings)):
        return NotImplemented
    return [
        _slopes(tensor.transpose(dim, -1), step, edge_order).transpose(dim, -1) for dim, step in zip(dims, spacings)
    ]
