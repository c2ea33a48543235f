"""What `ndscript inspect --native` says: whether each function can be machine code, and otherwise which loops can.

Code is compiled for the arguments of a call, and here there is none. Where the parameters' annotations say enough,
the function is translated for made-up arguments. Otherwise only what would rule it out for any arguments is looked for.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, children
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.native.arguments import simplified
from ndscript.runtime.native.entry import assemble, import_rules
from ndscript.runtime.native.kinds import Unsupported
from ndscript.runtime.native.marshalling.callbacks import can_be_called_back
from ndscript.runtime.native.rules import RULES
from ndscript.runtime.native.tensors.writing import functional_of, writes_its_first
from ndscript.runtime.native.versions import COMPILING
from ndscript.runtime.tiers.native import obstacle
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker

_SAMPLES: dict[types.Type, Any] = {types.INT: 0, types.FLOAT: 0.0, types.BOOL: False, types.STR: "", types.NONE: None}
_PERHAPS = "native, if the ranks and dtypes of its tensors follow from those of the arguments"


def _sample(type_: types.Type) -> Any:
    """Raises `KeyError` where the type does not say enough."""
    match type_:
        case types.TensorType() if type_.dtype in CODES and type_.sizes is not None:
            if not any("..." in str(size) or "*" in str(size)[:1] for size in type_.sizes):
                return np.ones((1,) * len(type_.sizes), type_.dtype)
        case types.ListType() | types.SequenceType():
            return [_sample(type_.element)]
        case types.DictType():
            return {_sample(type_.key): _sample(type_.value)}
        case types.TupleType():
            return tuple(map(_sample, type_.elements))
        case types.OptionalType():
            return _sample(type_.element)
    return _SAMPLES[type_]


def _own_reason(node: Node) -> str | None:
    if isinstance(node, ir.OperatorCall) and isinstance(operator := node.operator, Operator):
        is_possible = (
            operator.name in RULES
            or functional_of(operator)
            or writes_its_first(operator)
            or can_be_called_back(operator)
        )
        return None if is_possible else f"it calls `{operator.name.partition('::')[2]}`"
    if isinstance(node, ir.FunctionValue) and node.function.generator:
        return "it uses a generator"
    return "it uses `finally`" if isinstance(node, ir.Try) and node.final else None


def _reason(nodes: Iterable[Node]) -> str | None:
    """The first thing that has no machine code. A `raise` and a handler need none: the bytecode takes over."""
    waiting, seen = [(node, 0) for node in nodes][::-1], set[ir.Function]()
    while waiting:
        node, line = waiting.pop()
        if isinstance(node, ir.Raise | ir.Handler):
            continue
        is_ours = not isinstance(node, ir.Arm) and node.span.source.built_in
        line = line if isinstance(node, ir.Arm) or is_ours else node.span.line
        if (reason := _own_reason(node)) and not (is_ours and "warn" in reason):
            return f"line {line}: {reason}"
        inner: list[Node] = (
            [simplified(given, node) for given in node.arguments]
            if isinstance(node, ir.OperatorCall)
            else list(children(node))
        )
        if isinstance(node, ir.Call) and node.function not in seen:
            seen.add(node.function)
            inner += node.function.body
        waiting += [(child, line) for child in inner[::-1]]
    return None


def _verdict(linker: Linker, function: ir.Function) -> str:
    try:
        arguments = [
            _sample(taken.annotation.type if taken.annotation else taken.type) for taken in function.parameters
        ]
    except KeyError:
        reason = _reason(function.body)
        return f"bytecode, {reason}" if reason else _PERHAPS
    try:
        with COMPILING:
            assemble(linker, function, arguments)
    except Unsupported as refusal:
        return f"bytecode, line {refusal.line}: {refusal}"
    except RecursionError:
        return "bytecode: it is nested too deeply"
    return "native"


def _loops(function: ir.Function) -> Iterator[str]:
    waiting: list[Node] = list(function.body[::-1])
    while waiting:
        if isinstance(node := waiting.pop(), ir.For | ir.While):
            reason = _reason([node])
            yield f"    the loop on line {node.span.line}: {f'bytecode, {reason}' if reason else 'tried by itself'}"
            if not reason:
                continue
        waiting += [] if isinstance(node, ir.Try) else list(children(node))[::-1]


def report(linker: Linker) -> str:
    import_rules()
    lines = [f"# {reason}"] if (reason := obstacle()) else []
    for function in list(linker.program.functions):
        if not function.span.source.built_in:
            lines.append(f"{function.name}: {(verdict := _verdict(linker, function))}")
            lines += _loops(function) if verdict.startswith("bytecode") else ()
    return "\n".join(lines)
