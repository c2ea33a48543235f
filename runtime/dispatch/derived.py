"""The in-place and `out=` forms of an operator, which follow from its functional form and need no declaration."""

from collections.abc import Sequence
from typing import Any

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.dispatcher import converted
from ndscript.runtime.dispatch.shortcuts import ufunc_in_place
from ndscript.typesys.dtypes import aten_name, can_cast
from ndscript.typesys.schema import Parameter


def require_own_elements(target: Array) -> None:
    """Refuses to write to an expanded tensor, where the outcome would depend on the order of the writes."""
    if 0 in target.strides and target.size and any(n > 1 and not step for n, step in zip(target.shape, target.strides)):
        raise RuntimeError(
            "more than one element of the written-to tensor refers to a single memory location: clone() it first"
        )


def require_writable(target: Array) -> None:
    require_own_elements(target)
    if not target.flags.writeable:
        raise RuntimeError("the written-to tensor is read-only: clone() it first")


def write_result(target: Array, result: Array) -> Array:
    """Stores a result in a tensor that exists, as `x.add_(y)` and `out=x` do."""
    if not can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"result type {aten_name(result.dtype)} can't be cast to the desired output type {aten_name(target.dtype)}"
        )
    if result.shape != target.shape:
        raise RuntimeError(
            f"output with shape {list(target.shape)} doesn't match the result's shape {list(result.shape)}"
        )
    require_writable(target)
    target[...] = converted(result, target.dtype)
    return target


def _inputs(parameters: Sequence[Parameter]) -> list[tuple[str, object]]:
    return [(parameter.name, parameter.type) for parameter in parameters if not parameter.is_output]


def derive(wanted: Operator, functionals: Sequence[Operator]) -> Operator | None:
    """`wanted`, with a kernel made from whichever of `functionals` takes the same inputs."""
    parameters = wanted.schema.parameters
    inputs = _inputs(parameters)
    outputs = len(parameters) - len(inputs)
    if not (outputs or (parameters and parameters[0].written)):
        return None
    for functional in (found for found in functionals if not found.stated.get("gives_sealed")):
        offered = functional.schema.parameters
        if functional.schema.returns and not any(given.written for given in offered) and _inputs(offered) == inputs:
            return _with_outputs(wanted, functional, len(inputs), outputs) if outputs else _in_place(wanted, functional)
    return None


def _in_place(wanted: Operator, functional: Operator) -> Operator:
    if functional.schema.returns[0].alias:
        traits: dict[str, Any] = {"kind": functional.traits.kind, "sees_layout": functional.traits.sees_layout}
        return Operator(
            wanted.text, lambda *arguments: functional.call(*arguments), shape=functional.shape, reshapes=True, **traits
        )

    def kernel(target: Array, *rest: Any) -> Array:
        return write_result(target, functional.call(target, *rest))

    if functional.ufunc is not None:
        quick = ufunc_in_place(functional.schema, functional.ufunc, functional.ufunc_dtypes, kernel)
        return Operator(wanted.text, quick, functional=functional)
    return Operator(wanted.text, kernel, needs_context=functional.needs_context, functional=functional)


def _write_pieces(targets: list[Array], pieces: list[Array]) -> None:
    if len(targets) != len(pieces):
        raise RuntimeError(f"out= must have {len(pieces)} tensors, but has {len(targets)}")
    for target, piece in zip(targets, pieces):
        write_result(target, piece)


def _with_outputs(wanted: Operator, functional: Operator, inputs: int, outputs: int) -> Operator:
    def kernel(*arguments: Any) -> Any:
        targets = arguments[inputs : inputs + outputs]
        result = functional.call(*arguments[:inputs], *arguments[inputs + outputs :])
        if isinstance(result, list):
            return _write_pieces(targets[0], result)
        return write_result(targets[0], result) if outputs == 1 else tuple(map(write_result, targets, result))

    return Operator(wanted.text, kernel, needs_context=functional.needs_context, functional=functional)
