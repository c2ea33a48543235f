"""oneDNN's layout, which to us is a dense tensor like any other.

Its operators are read as the usual ones, so that every tier treats the model as it does one without that layout.
"""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.checker import overloads
from ndscript.frontend.checker.context import Context, after, held, literal
from ndscript.frontend.source import Span
from ndscript.typesys.types import INT, TENSOR, ListType

# These take the same arguments as the usual ones.
USUAL_NAMES = {
    **{
        f"aten::mkldnn_{name}": f"aten::{name}"
        for name in ("linear", "max_pool2d", "max_pool3d", "adaptive_avg_pool2d")
    },
    **{f"aten::_mkldnn_{name}": f"aten::{name}" for name in ("reshape", "transpose")},
}
# `optimize_for_inference` makes these, and `torch.jit.save` leaves out their weights, bounds and operands.
UNSAVED = "ops.prim.ConstantMKLDNNTensor()", "ops.prim.BroadcastMKLDNNTensors()"


def convolution(padding_at: int, cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    """The padding and the stride are the fourth and the fifth argument, in either order."""
    if len(values) != 7:
        return None
    body: ir.Body = []
    given = [held(value, body) for value in values]
    window = given[7 - padding_at], given[padding_at], given[5]
    plain = literal(False, span), ir.Collection(ListType(INT), span, [literal(0, span)])
    call = overloads.apply(cx, "aten::convolution", [*given[:3], *window, *plain, given[6]], span)
    return call and after(body, call)


def reordered(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    body: ir.Body = []
    given = [held(value, body) for value in values]
    return after(body, given[0]) if given and given[0].type is TENSOR else None


def converted(cx: Context, values: list[ir.Expression], span: Span) -> ir.Expression | None:
    """`to_mkldnn` copies, so a write to its result must not reach the input."""
    copy = overloads.apply(cx, "aten::clone", values[:1], span)
    return overloads.apply(cx, "aten::to_dense", [copy, *values[1:]], span) if copy and values[1:] else copy
