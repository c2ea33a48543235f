"""Writing, in torch.jit's terms, what eager models use and it has no operator for."""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.checker.context import rule
from ndscript.runtime.archives.writer import comparisons, iteration
from ndscript.runtime.archives.writer.body import NOTHING, Body, Value
from ndscript.runtime.archives.writer.operators import SPELLED_OUT, called
from ndscript.runtime.archives.writer.script import refuse
from ndscript.typesys.relations import without
from ndscript.typesys.types import BOOL, INT, NONE, TENSOR, EnumType, ListType


@rule(SPELLED_OUT, "ndscript::tensor_of_tensors")
def _from_tensors(body: Body, node: ir.OperatorCall) -> Value:
    """Each tensor in the lists stands for its one element."""
    data, dtype, *_ = body.operands(node.arguments)

    def stacked(value: Value) -> Value:
        if value.type is TENSOR:
            return body.apply("reshape", TENSOR, body.apply("detach", TENSOR, value), "annotate(List[int], [])")
        if not isinstance(value.type, ListType):
            refuse("a tensor that is made of both numbers and tensors", body.span)
        rows = body.copy(iteration.list_of(body, [], TENSOR))
        iteration.each(body, iteration.sequence(body, value), lambda item: iteration.append(body, rows, stacked(item)))
        tensor = body.apply("zeros", TENSOR, "[0]")
        with body.block(f"if {comparisons.truth(body, rows).text}"):
            body.assign(tensor, body.apply("stack", TENSOR, rows))
        return tensor

    whole = stacked(data)
    return body.apply("to", TENSOR, whole, iteration.or_else(body, dtype, body.apply("ops.prim.dtype", INT, whole)))


@rule(SPELLED_OUT, "aten::mul.tuple")
def _repeated(body: Body, node: ir.OperatorCall) -> Value:
    items, count = body.operands(node.arguments)
    return called(body, "aten::mul", [body.hold(body.fitted(items, node.type)), count], {}, node.type)


@rule(SPELLED_OUT, "ndscript::prod")
def _product(body: Body, node: ir.OperatorCall) -> Value:
    source, product = (
        iteration.opened(body, node.arguments[0]),
        body.copy(Value("1" if node.type is INT else "1.0", node.type)),
    )

    def multiply(item: Value) -> None:
        number = body.apply("Int", INT, item) if item.type is BOOL else item
        body.assign(product, Value(f"torch.mul({product.text}, {number.text})", node.type))

    iteration.each(body, source, multiply)
    return product


@rule(SPELLED_OUT, "ndscript::python_call")
def _left_to_python(body: Body, node: ir.OperatorCall) -> Value:
    body.fail(body.atom(node.arguments[0]).text, "NotImplementedError")
    return Value("uninitialized(Tensor)", TENSOR)


@rule(SPELLED_OUT, "ndscript::autocast")
def _autocast(body: Body, node: ir.OperatorCall) -> Value:
    if getattr(node.arguments[2], "value", None) is not False:
        refuse("`autocast`, unless it has `enabled=False`", body.span)
    body.operands(node.arguments)
    return NOTHING


@rule(SPELLED_OUT, "aten::__is__", "aten::__isnot__")
def _same_member(body: Body, node: ir.OperatorCall) -> Value | None:
    """To torch, each mention of a member of an enum is another object."""
    if not all(isinstance(without(side.type, NONE), EnumType) for side in node.arguments):
        return None
    same = comparisons.equal(body, *body.operands(node.arguments))
    return same if node.operator.schema.name == "aten::__is__" else body.negation(same)
