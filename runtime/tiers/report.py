"""What `ndscript inspect --mir`, `--native` and `--llvm` say.

Code is compiled for the arguments of a call, and here there is none. Where the parameters' annotations say enough,
a function is translated for made-up arguments. Otherwise only what would rule it out for any arguments is looked for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ndscript.frontend import ir
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.switches import native_obstacle
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.builder import UnsuitableError
from ndscript.runtime.mir.nodes import Function, Operation
from ndscript.runtime.mir.printer import text_of
from ndscript.runtime.mir.spans import line_of
from ndscript.runtime.native.entry import assemble
from ndscript.runtime.native.kinds import Unsupported
from ndscript.runtime.native.obstacles import obstacle_in
from ndscript.runtime.passes.pipeline import Optimiser
from ndscript.runtime.passes.specialising.assumptions import Assumptions, described
from ndscript.runtime.tiers.cost_model import Survey
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES
from ndscript.typesys.shapes.facts import Fact, TensorFact
from ndscript.typesys.symbolic import UNKNOWN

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


def _written_type(parameter: ir.Parameter) -> types.Type:
    return parameter.annotation.type if parameter.annotation else parameter.type


def _annotated_fact(type_: types.Type) -> Fact:
    if not isinstance(type_, types.TensorType) or type_.sizes is None:
        return UNKNOWN
    if any("..." in str(size) or str(size).startswith("*") for size in type_.sizes):
        return UNKNOWN
    sizes = tuple(int(str(size)) if str(size).isdecimal() else UNKNOWN for size in type_.sizes)
    return TensorFact(type_.dtype if type_.dtype in CODES else None, sizes)


def _optimised(linker: Linker, function: ir.Function, receiver: object = None) -> tuple[Optimiser, Function]:
    """For the shapes in its annotations, and a method for `receiver` as it is now."""
    facts = [_annotated_fact(_written_type(parameter)) for parameter in function.parameters]
    if receiver is not None:
        facts[0] = described(linker.classes, receiver, function.parameters[0].type)
    optimiser = Optimiser(linker.classes, linker.source_of, spares_memory=False, verifies=True)
    return optimiser, optimiser.optimised(function, facts, Assumptions(linker.classes, {}, Survey(function).assigned))


def _own_functions(linker: Linker) -> list[ir.Function]:
    return [function for function in linker.program.functions if not function.span.source.built_in]


def mir_report(linker: Linker, methods: Sequence[ir.Function] = (), receiver: object = None) -> str:
    """Of these `methods` of `receiver`, or else of every function."""
    texts = []
    for function in methods or _own_functions(linker):
        try:
            texts.append(text_of(_optimised(linker, function, receiver)[1]))
        except (UnsuitableError, RecursionError) as refusal:
            texts.append(f"# {function.name} is not optimised: {_reason(refusal)}")
    return "\n\n".join(texts)


def _reason(refusal: Exception) -> str:
    return "it is nested too deeply" if isinstance(refusal, RecursionError) else str(refusal)


def _translated(linker: Linker, optimiser: Optimiser, function: Function) -> tuple[str, str]:
    """The verdict, and the assembly if there is any."""
    try:
        arguments = [_sample(_written_type(parameter)) for parameter in function.source.parameters]
    except KeyError:
        reason = obstacle_in(function.body.operations)
        return f"bytecode, {reason}" if reason else _PERHAPS, ""
    try:
        assembly = assemble(linker, optimiser, function, arguments)
        return f"native{assembly.remark}", assembly.text
    except Unsupported as refusal:
        return f"bytecode, line {refusal.line}: {refusal}", ""


def _loops(operations: list[Operation]) -> Iterator[str]:
    for operation in operations:
        is_loop = isinstance(operation, nodes.Loop)
        reason = obstacle_in([operation]) if is_loop else None
        if is_loop:
            verdict = f"bytecode, {reason}" if reason else "tried by itself"
            yield f"    the loop on line {line_of(operation.span)}: {verdict}"
        for block in operation.blocks if reason or not is_loop else ():
            yield from _loops(block.operations)


def native_report(linker: Linker, with_assembly: bool = False) -> str:
    lines = [f"# {reason}"] if (reason := native_obstacle()) else []
    for function in _own_functions(linker):
        try:
            optimiser, optimised = _optimised(linker, function)
            verdict, assembly = _translated(linker, optimiser, optimised)
            lines += [f"{function.name}: {verdict}", *([assembly] if with_assembly and assembly else [])]
            lines += _loops(optimised.body.operations) if verdict.startswith("bytecode") else ()
        except (UnsuitableError, RecursionError) as refusal:
            lines.append(f"{function.name}: bytecode: {_reason(refusal)}")
    return "\n".join(lines)
