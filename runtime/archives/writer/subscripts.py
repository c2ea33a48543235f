"""Writing `x[...]` and `x[...] = value`.

torch.jit's own subscripts differ from eager torch's where a tensor is among the items: they take one without dimensions
for no int, and a mask for one dimension whatever its rank. So such a subscript is written out step by step.
"""

from __future__ import annotations

from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.archives.writer import iteration
from ndscript.runtime.archives.writer.body import EXPRESSIONS, NOTHING, STATEMENTS, Body, Value
from ndscript.runtime.archives.writer.script import refuse
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES
from ndscript.typesys.types import BOOL, INT, NONE, TENSOR, ListType


class _Slice(NamedTuple):
    start: Value
    stop: Value
    step: Value


_Item = Value | _Slice
_ELLIPSIS = Value("...", types.ANY)


def _evaluated(body: Body, leading: list[ir.Expression], items: list[ir.Expression]) -> tuple[list[Value], list[_Item]]:
    written = [item for item in items if not (isinstance(item, ir.Constant) and item.value is Ellipsis)]
    parts = ([item.start, item.stop, item.step] if isinstance(item, ir.Slice) else [item] for item in written)
    values = body.operands([*leading, *(part for listed in parts for part in listed)])
    rest, evaluated = iter(values[len(leading) :]), list[_Item]()
    for item in items:
        if isinstance(item, ir.Slice):
            evaluated.append(_Slice(next(rest), next(rest), iteration.or_else(body, next(rest), Value("1", INT))))
        else:
            evaluated.append(_index(body, next(rest)) if item in written else _ELLIPSIS)
    return values[: len(leading)], evaluated


def _index(body: Body, item: Value) -> Value:
    if not isinstance(element := item.type, ListType):
        return item if item.type in (INT, NONE, TENSOR) else refuse(f"`{item.type}` as an index of a tensor", body.span)
    while isinstance(element, ListType):
        element = element.element
    return body.apply("tensor", TENSOR, item, f"dtype={CODES['bool' if element is BOOL else 'int64']}")


def _is_tensor(item: _Item) -> bool:
    return isinstance(item, Value) and item.type is TENSOR


def _brackets(items: list[_Item]) -> str:
    texts = (
        item.text if isinstance(item, Value) else ":".join("" if part.type is NONE else part.text for part in item)
        for item in items
    )
    return f"[{', '.join(texts) or '...'}]"


def _width(body: Body, item: _Item) -> Value:
    """How many of the tensor's dimensions `item` stands for."""
    if not (isinstance(item, Value) and item.type is TENSOR):
        return Value("1" if isinstance(item, _Slice) or item.type is INT else "0", INT)
    width, masks = body.copy(Value("1", INT)), f"[{CODES['bool']}, {CODES['uint8']}]"
    with body.block(f"if {body.apply('__contains__', BOOL, masks, body.apply('ops.prim.dtype', INT, item)).text}"):
        body.assign(width, body.apply("dim", INT, item))
    return width


class _FirstStep:
    """The view that the ints, slices and Nones make, and the index, if any, for each of its leading dimensions."""

    def __init__(self, body: Body, tensor: Value, items: list[_Item]) -> None:
        self._body, self._dim = body, body.copy(Value("0", INT))
        self.view, self.picks = body.copy(tensor), body.copy(Value("False", BOOL))
        self.indices = body.copy(iteration.list_of(body, [], types.OptionalType(TENSOR)))
        widths = [_width(body, item) for item in items]
        for item, width in zip(items, widths):
            if isinstance(item, _Slice):
                self._change("slice", *item)
                self._passed(NOTHING)
            elif item is _ELLIPSIS:
                taken = body.apply("sum", INT, iteration.list_of(body, widths, INT))
                with body.counting(body.apply("sub", INT, body.apply("dim", INT, tensor), taken).text):
                    self._passed(NOTHING)
            elif item.type is NONE:
                self._change("unsqueeze")
                self._passed(NOTHING)
            elif item.type is INT:
                self._change("select", item)
            else:
                self._tensor(item, width)

    def _change(self, name: str, *arguments: Value) -> None:
        self._body.assign(self.view, self._body.apply(name, TENSOR, self.view, self._dim, *arguments))

    def _passed(self, index: Value, width: Value | str = "1") -> None:
        iteration.append(self._body, self.indices, index)
        self._body.assign(self._dim, self._body.apply("add", INT, self._dim, width))
        if index is not NOTHING:
            self._body.assign(self.picks, Value("True", BOOL))

    def _tensor(self, index: Value, width: Value) -> None:
        body = self._body
        with body.block(f"if {body.apply('gt', BOOL, body.apply('dim', INT, index), '0').text}"):
            self._passed(index, width)
        with body.block("else"):
            with body.block(f"if {body.apply('eq', BOOL, width, '1').text}"):
                self._change("select", body.apply("IntImplicit", INT, index))
            with body.block("else"):  # A mask without dimensions keeps or drops the one item of a new dimension.
                self._change("unsqueeze")
                self._passed(body.apply("unsqueeze", TENSOR, index, "0"))


@rule(EXPRESSIONS, ir.Subscript)
def _subscript(body: Body, node: ir.Subscript) -> Value:
    (tensor,), items = _evaluated(body, [node.tensor], node.items)
    if not any(map(_is_tensor, items)):
        return Value(tensor.text + _brackets(items), TENSOR)
    step = _FirstStep(body, tensor, items)
    with body.block(f"if {step.picks.text}"):
        body.assign(step.view, body.apply("index", TENSOR, step.view, step.indices))
    return step.view


@rule(STATEMENTS, ir.SetSubscript)
def _set_subscript(body: Body, node: ir.SetSubscript) -> None:
    (value, tensor), items = _evaluated(body, [node.value, node.tensor], node.items)
    has_tensors = any(map(_is_tensor, items))
    if value.type is not TENSOR and (has_tensors or value.type not in types.NUMBERS):
        dtype = body.apply("ops.prim.dtype", INT, tensor)
        value = body.apply("scalar_tensor", TENSOR, body.fitted(value, types.NUMBER), f"dtype={dtype.text}")
    if not has_tensors:
        body.line(f"{tensor.text}{_brackets(items)} = {value.text}")
        return
    step = _FirstStep(body, tensor, items)
    with body.block(f"if {step.picks.text}"):
        body.apply("index_put_", TENSOR, step.view, step.indices, value)
    with body.block("else"):
        body.line(f"{step.view.text}[...] = {value.text}")
