"""Element-wise operators: straight to a ufunc, in the memory of a spent operand where there is one."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndscript.runtime.bytecode.lowering.rule import Call, NumpyCode, helper, lowering
from ndscript.runtime.bytecode.lowering.traced import site
from ndscript.runtime.core.values import Array
from ndscript.runtime.mir.facts import count_in, dtype_in
from ndscript.runtime.mir.nodes import Apply, Value
from ndscript.runtime.operators.indexing.masks import masked_fill_in_place
from ndscript.runtime.operators.pointwise.activations import sigmoid
from ndscript.runtime.operators.pointwise.families import LARGEST_FLOAT32
from ndscript.runtime.operators.pointwise.selection import CLIP, WORTH_A_ROW, clamped, where
from ndscript.runtime.operators.views.axes import broadcast_shape
from ndscript.typesys import types
from ndscript.typesys.dtypes import BOOL, INT64, DType
from ndscript.typesys.shapes.facts import TensorFact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import TENSOR

_WORTH_REUSING = 2048  # Elements, below which the test of a layout costs more than new memory does.
_WORTH_COLUMNS, _WORTH_BLOCKS = 1 << 12, 1 << 16
_FEW_COLUMNS, _SHORT_ROW = (2, 3, 4), 48
_SYMBOLS: dict[Any, str] = {
    **{np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.bitwise_and: "&", np.bitwise_or: "|"},
    **{np.less: "<", np.less_equal: "<=", np.greater: ">", np.greater_equal: ">=", np.equal: "==", np.not_equal: "!="},
}
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide)
_KINDS: dict[types.Type, type] = {types.INT: int, types.FLOAT: float}
_SIGNS: dict[Any, str] = {np.negative: "-{}", np.absolute: "abs({})"}


def _number(call: Call, place: int, dtype: DType, names: dict[str, Any]) -> str | None:
    """A number as an operand, where it takes the tensor's dtype and loses nothing that a tensor would not."""
    value, letter = call.facts[place], call.letters[place]
    kind = _KINDS.get(call.types[place], type(value))
    if not ((kind is int and dtype is INT64) or (kind in (int, float) and call.is_float(0))):
        return None
    if type(value) is kind:
        with np.errstate(all="ignore"):
            names[f"number_{letter}"] = np.array(value, dtype)[() if call.result.rank == 0 else ...]
        return f"number_{letter}"
    return letter


def _fits(call: Call, places: list[int]) -> bool:
    """Whether the tensors are certain to broadcast."""
    shapes = [call.tensors[place].shape for place in places if call.rank(place) != 0]
    pairs = zip(*(reversed(shape) for shape in shapes)) if len(shapes) == 2 else ()
    known = all(call.rank(place) is not None for place in places)
    return known and all(1 in pair or (type(pair[0]) is int and pair[0] == pair[1]) for pair in pairs)


def _on_scalars(call: Call, ufunc: np.ufunc, operands: list[str], names: dict[str, Any], dtype: DType) -> NumpyCode:
    code = f"ufunc({', '.join(operands)})"
    if call.is_float(0) or dtype is INT64 or (dtype is BOOL and ufunc in (np.bitwise_and, np.bitwise_or)):
        if ufunc in _SYMBOLS:
            code = f" {_SYMBOLS[ufunc]} ".join(operands)
        elif ufunc in _SIGNS:
            code = _SIGNS[ufunc].format(*operands)
        elif ufunc in (np.minimum, np.maximum) and len(call.unboxed) == 2:  # Ties and nan are left to the ufunc.
            wins = "<" if ufunc is np.minimum else ">"
            code = f"a if a {wins} b else b if b {wins} a else {'a' if dtype is INT64 else code}"
    return NumpyCode(code, names, certain=True, takes_scalars=True, gives_scalar=True)


def _is_likely_single(tensor: TensorFact) -> bool:
    """With a single element, numpy is slow in place."""
    sizes = [size for size in tensor.shape if size != 1]
    return not sizes or (sizes == [UNKNOWN] and tensor.rank != 1)


def _reusing(call: Call, code: str, places: list[int]) -> str:
    """`code` has `{}` where a ufunc's `out` would be. The result must be laid out as a new one would be."""
    fresh = code.format("" if call.result.rank else ", out=...")
    for place in call.spare:
        tensor, letter = call.tensors[place], call.letters[place]
        if place in places and tensor == call.result and tensor.rank and not _is_likely_single(tensor):
            reused, is_line = code.format(f", {letter}"), sum(size != 1 for size in tensor.shape) == 1
            if is_line or all(other == place or call.rank(other) == 0 for other in places):
                return reused
            return call.at_most(place, _WORTH_REUSING, fresh, f"{reused} if {letter}.flags.c_contiguous else {fresh}")
    return fresh


def _is_exact(call: Call) -> bool:
    """Whether the layout of the operands cannot matter. For `pow`, say, it decides between methods that round apart."""
    return (call.operator.functional or call.operator).ufunc in (*_SYMBOLS, None)


def _aligned(call: Call, operands: list[str], only_second: bool = False) -> tuple[Apply, ...]:
    """numpy sets up an iterator, at twice the cost, unless two shapes are the same or one has no dimensions.

    What takes an operand's place is an argument of its own, so that a loop makes it only once.
    """
    count, rank = count_in(call.result), call.result.rank or 0
    names: dict[str, Any]
    if not rank or (count or 0) > _WORTH_REUSING or len(operands) != 2:
        return ()
    for place, other in [(1, 0), (0, 1)][: 2 - only_second]:
        missing = rank - (call.rank(place) or 0)
        ahead, shape = "", tuple[Any, ...]()
        if call.types[place] is not TENSOR and operands[place] == call.letters[place]:
            code, ahead, names = "a", "array(a, dtype)", {"array": np.array, "dtype": call.dtype(other)}
        elif not call.rank(place) or call.rank(other) != rank or not _is_exact(call):
            continue
        elif call.count(place) == 1 != call.count(other):
            code, names = "a.squeeze()", {}
        elif missing and set(call.tensors[other].shape[:missing]) == {1}:
            code, names = "a[key]", {"key": (None,) * missing}
            shape = (1,) * missing + call.tensors[place].shape
        else:
            continue
        operands[place] = "abcd"[len(call.letters)]
        result = Value(types.ANY, TensorFact(call.tensors[other if ahead else place].dtype, shape))
        numpy = NumpyCode(code, names, invariant=True, ahead=ahead)
        return (helper(call.node.span, numpy, [call.node.operands[place]], result),)
    return ()


def _operands(call: Call, count: int, dtype: DType, names: dict[str, Any]) -> list[str] | None:
    if any(type(alpha) is not int or alpha != 1 for alpha in call.facts[count:]):
        return None
    operands = []
    for place in range(count):
        is_tensor = call.types[place] is TENSOR
        operand = call.letters[place] if is_tensor else _number(call, place, dtype, names)
        if operand is None or (is_tensor and call.dtype(place) is not dtype):
            return None
        operands.append(operand)
    return operands


def _is_narrow(call: Call) -> bool:
    """Whether it broadcasts over rows as short as the coordinates of a point, or repeats one that is not long."""
    count, shapes = count_in(call.result), [tensor.shape for tensor in call.tensors[:2]]
    if not (call.rank(0) and call.rank(1) and call.result.dtype) or (count or _WORTH_COLUMNS) < _WORTH_COLUMNS:
        return False
    width, is_broadcast = call.result.shape[-1], shapes[0] != shapes[1] and call.result.rank != 1
    is_repeated = type(width) is int and 1 < width <= _SHORT_ROW and width in (call.count(0), call.count(1))
    return (is_repeated or width in _FEW_COLUMNS) and is_broadcast and _is_exact(call)


def _by_long_rows(ufunc: np.ufunc, left: Array, right: Array, result: Array) -> Array:
    """One operand is a single row. Many copies of it make a long one."""
    place = int(right.size < left.size)
    row, rows = (left, right)[place].reshape(-1), (right, left)[place].reshape(-1)
    line, long = result.reshape(-1), np.tile(row, _WORTH_COLUMNS // len(row))
    whole = len(line) - len(line) % len(long)
    for part, repeated in (slice(whole), long), (slice(whole, None), long[: len(line) - whole]):
        if len(repeated):
            operands = repeated, rows[part].reshape(-1, len(repeated))
            ufunc(operands[place], operands[1 - place], out=line[part].reshape(-1, len(repeated)))
    return result


def _over_short_rows(ufunc: np.ufunc, left: Array, right: Array, dtype: DType) -> Any:
    """numpy would start a loop for each row."""
    if not (left.flags.c_contiguous and right.flags.c_contiguous):
        return ufunc(left, right)
    result = np.empty(broadcast_shape(left.shape, right.shape), dtype)
    width, (smaller, larger) = result.shape[-1], sorted([left, right], key=np.size)
    if larger.size == result.size > 4 * _WORTH_COLUMNS and smaller.size == smaller.shape[-1] == width:
        return _by_long_rows(ufunc, left, right, result)
    if width not in _FEW_COLUMNS:
        return ufunc(left, right, out=result)
    for column in range(result.shape[-1]):
        ufunc(left[..., column % left.shape[-1]], right[..., column % right.shape[-1]], out=result[..., column])
    return result


def _applied(call: Call, ufunc: np.ufunc, count: int, reverse: bool = False) -> NumpyCode | None:
    dtype, names = call.dtype(), dict[str, Any](ufunc=ufunc)
    if dtype is None or (operands := _operands(call, count, dtype, names)) is None:
        return None
    places = [place for place in range(count) if call.types[place] is TENSOR]
    extra = _aligned(call, operands)
    operands = operands[::-1] if reverse else operands
    if call.result.rank == 0:
        operands = [f"{name}[()]" if name in map(call.letters.__getitem__, call.boxed) else name for name in operands]
        return _on_scalars(call, ufunc, operands, names, dtype)
    code = _reusing(call, f"ufunc({', '.join(operands)}{{}})", places)
    if len(places) == 2 and not extra and _is_narrow(call):
        names.update(by_rows=_over_short_rows, result=dtype_in(call.result))
        code = f"({code}) if a.size + b.size < {_WORTH_COLUMNS} else by_rows(ufunc, {', '.join(operands)}, result)"
    return NumpyCode(code, names, certain=_fits(call, places), pointwise=not extra or len(places) == 1, extra=extra)


def by_ufunc(call: Call) -> NumpyCode | None:
    """For any operator that is declared to be a ufunc, and for its in-place form."""
    operator, dtype = call.operator.functional or call.operator, call.dtype()
    if operator.ufunc is None or dtype is None or dtype not in operator.ufunc_dtypes or dtype.kind == "c":
        return None
    if call.operator.functional is None:
        return _applied(call, operator.ufunc, operator.ufunc.nin)
    names = dict[str, Any](ufunc=operator.ufunc)
    operands = _operands(call, operator.ufunc.nin, dtype, names)
    if operands is None or not call.operator.schema.parameters[0].written:
        return None
    if operator.ufunc is np.negative:  # The general call knows when numpy gets it wrong in place.
        return None
    if operator.ufunc in _ARITHMETIC and call.rank() == 0 and (call.types[1] is not TENSOR or call.rank(1) == 0):
        other = "b[()]" if call.types[1] is TENSOR else operands[1]
        return NumpyCode(f"a.fill(a[()] {_SYMBOLS[operator.ufunc]} {other}) or a", names, writes=True)
    extra = _aligned(call, operands, only_second=True)
    code = f"GENERAL if 0 in a.strides else ufunc({', '.join(operands)}, out=a)"
    return NumpyCode(code, names, writes=True, extra=extra)


@lowering("rsub.Scalar")
def _subtracted_from(call: Call) -> NumpyCode | None:
    return _applied(call, np.subtract, 2, reverse=True) if call.is_float(0) else None


@lowering("floor_divide.Scalar", "div.Scalar_mode", "remainder.Scalar")
def _whole_division(call: Call) -> NumpyCode | None:
    if call.dtype() is not INT64 or call.types[1] is not types.INT or call.facts[2:] not in ([], ["floor"]):
        return None
    names = dict[str, Any](ufunc=np.remainder if "remainder" in call.operator.name else np.floor_divide)
    code = f"ufunc(a, {_number(call, 1, INT64, names)}{'' if call.rank() else ', out=...'})"
    return NumpyCode(f"{code} if b else GENERAL", names)


@lowering("pow.Tensor_Scalar")
def _square(call: Call) -> NumpyCode | None:
    if not call.is_float(0) or type(call.facts[1]) not in (int, float) or call.facts[1] != 2:
        return None
    if call.rank() == 0:
        return NumpyCode("a * a", certain=True, takes_scalars=True, gives_scalar=True)
    return NumpyCode(_reusing(call, "multiply(a, a{})", [0]), {"multiply": np.multiply}, certain=True, pointwise=True)


@lowering("sigmoid")
def _sigmoid(call: Call) -> NumpyCode | None:
    if not call.is_float(0) or not call.rank():
        return None
    names = {"one": np.ones((), call.dtype()), "sigmoid": sigmoid}
    names |= {ufunc.__name__: ufunc for ufunc in (np.negative, np.exp, np.add, np.divide)}
    code = f"divide(one, add(exp(t := {_reusing(call, 'negative(a{})', [0])}, t), one, t), t)"
    code = "divide(one, add(exp(negative(a)), one))" if call.count() == 1 else code
    return NumpyCode(call.at_most(0, _WORTH_BLOCKS, code, "sigmoid(a)"), names, certain=True, pointwise=True)


def _clamping(call: Call, low: Any, high: Any) -> NumpyCode | None:
    bounds = [bound for bound in (low, high) if bound is not None]
    if not (call.is_float(0) and call.rank() and bounds):
        return None
    if not all(type(bound) in (int, float) and abs(bound) < LARGEST_FLOAT32 for bound in bounds):
        return None
    ends = (-np.inf if low is None else low, np.inf if high is None else high)
    names: dict[str, Any] = {"clip": CLIP, "clamped": clamped}
    names["low"], names["high"] = (np.array(end, call.dtype()) for end in ends)
    out = ", a" if 0 in call.spare and call.count() != 1 else ""
    code = f"clip(a, low, high{out})"
    if len(bounds) == 1:
        large = f"clamped(a, {'None, high' if low is None else 'low, None'}{out})"
        code = call.at_most(0, WORTH_A_ROW - 1, code, large)
    return NumpyCode(code, names, certain=True, pointwise=True)


lowering("clamp", "clip", "hardtanh")(lambda call: _clamping(call, call.facts[1], call.facts[2]))
lowering("clamp_min")(lambda call: _clamping(call, call.facts[1], None))
lowering("clamp_max")(lambda call: _clamping(call, None, call.facts[1]))
lowering("relu")(lambda call: _clamping(call, 0, None))
lowering("relu6")(lambda call: _clamping(call, 0, 6))


@lowering("hardswish_", "hardsigmoid_", "silu_", "sigmoid_")
def _on_spent(call: Call) -> NumpyCode | None:
    """No one could tell the tensor that was written to from a new one, which spares copying the result back."""
    functional = call.operator.functional
    if functional is None or 0 not in call.spare or not call.is_float(0):
        return None
    return NumpyCode("functional(a)", {"functional": functional.call})


@lowering("masked_fill.Scalar")
def _filled(call: Call) -> NumpyCode | None:
    """A large tensor that is spent need not be copied first. Where the mask would enlarge it, nothing is written."""
    if 0 not in call.spare or not call.is_float(0) or (call.count() or _WORTH_BLOCKS) < _WORTH_BLOCKS:
        return None
    names = {"fill": masked_fill_in_place, "traced": site(call.operator.call, call.node.operands, {})}
    code = f"fill(a, b, c) if a.size >= {_WORTH_BLOCKS} and a.flags.c_contiguous else traced(a, b, c)"
    return NumpyCode(code, names)


@lowering("where.self")
def _where(call: Call) -> NumpyCode | None:
    dtype = dtype_in(call.result)
    if (count := count_in(call.result)) is not None and count < _WORTH_REUSING:
        return None
    if call.dtype(0) is not BOOL or dtype is None or not call.dtype(1) is call.dtype(2) is dtype:
        return None
    return NumpyCode("where(a, b, c)", {"where": where}, pointwise=True)


@lowering("item", "Int.Tensor", "Float.Tensor", "Bool.Tensor", "IntImplicit", "FloatImplicit", "ScalarImplicit")
def _to_number(call: Call) -> NumpyCode | None:
    own = "float" if call.is_float(0) else "int" if call.dtype() is INT64 else "bool" if call.dtype() is BOOL else ""
    wanted = own if call.node.result.type is types.NUMBER else str(call.node.result.type)
    if call.rank() == 0 and (wanted, own, call.operator.name) == ("int", "float", "aten::Int"):
        return NumpyCode(f"t if -{2**63} < (t := int(a)) < {2**63} else GENERAL", takes_scalars=True)
    if call.rank() != 0 or not own or not (wanted == own or wanted == "bool" or (wanted, own) == ("float", "int")):
        return None
    return NumpyCode(f"{wanted}(a)", certain=True, takes_scalars=True)
