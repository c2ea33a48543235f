"""TorchScript's own means: what the operators about gradients do where there is a tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.sweep import reachable, sweep
from ndscript.runtime.autodiff.tape import IDLE, Node, Tape
from ndscript.runtime.autodiff.terms import Term
from ndscript.runtime.autodiff.windows import history
from ndscript.runtime.core.values import Array


def require_gradient(tape: Tape, tensor: Array, required: bool = True) -> Array:
    node = history(tape, tensor)
    if not required:
        if node is not None and node.edges:
            raise RuntimeError("only a leaf can stop requiring grad: use `detach()`")
        return _detach(tape, tensor) if node else tensor
    if tensor.dtype.kind in "biu":
        raise RuntimeError(f"only a floating point tensor can require gradients, not one of {tensor.dtype}")
    if type(tensor) is not np.ndarray:
        raise NotImplementedError("ndscript computes no gradients by nested or quantised tensors")
    if tape is IDLE:
        raise RuntimeError("a function that a script has returned cannot take gradients")
    if node is None:
        tape.new_leaf(tensor)
    return tensor


def _detach(tape: Tape, tensor: Array) -> Array:
    entry = tape.entry(tensor)
    if entry.base is not None:
        raise RuntimeError("a view cannot be detached in place: use `detach()`")
    entry.node = None
    return tensor


def _node_of(tape: Tape, tensor: Array, what: str) -> Node:
    if (node := history(tape, tensor)) is None:
        raise RuntimeError(f"{what} does not require grad")
    return node


def _seeds(tape: Tape, outputs: Sequence[Array], given: Sequence[Array | None] | None) -> list[tuple[Node, Array]]:
    if given and len(given) != len(outputs):
        raise RuntimeError(f"there are {len(outputs)} outputs, but {len(given)} gradients for them")
    seeds = []
    for index, (output, seed) in enumerate(zip(outputs, given or [None] * len(outputs))):
        node = _node_of(tape, output, f"output {index}")
        if seed is None and output.size != 1:
            raise RuntimeError(
                f"a gradient can be left out only for scalar outputs, and output {index} has shape {[*output.shape]}"
            )
        if (output.dtype.kind == "c") != (seed is not None and seed.dtype.kind == "c"):
            raise RuntimeError(f"output {index} needs a complex gradient if, and only if, it is complex itself")
        if seed is not None and seed.shape != output.shape:
            raise RuntimeError(f"output {index} has the shape {[*output.shape]}, but its gradient {[*seed.shape]}")
        seeds.append((node, np.ones(output.shape, output.dtype) if seed is None else seed))
    return seeds


def grad(
    tape: Tape,
    outputs: Sequence[Array],
    inputs: Sequence[Array],
    given: Sequence[Array | None] | None,
    retain: bool | None,
    record: bool,
    allow_unused: bool,
) -> list[Array | None]:
    seeds = _seeds(tape, outputs, given)
    targets = [_node_of(tape, tensor, f"input {index}") for index, tensor in enumerate(inputs)]
    found = sweep(tape, seeds, set(targets), record if retain is None else retain, record)
    for index, target in enumerate(targets):
        if target not in found and not allow_unused:
            raise RuntimeError(f"input {index} has not been used in the graph: pass `allow_unused=True` to get None")
    return [_own(tape, found[target], record) if target in found else None for target in targets]


def _own(tape: Tape, gradient: Array, record: bool) -> Array:
    """A sweep passes tensors on as they are, so this one may be a seed, expanded, or another's gradient too."""
    was_enabled, tape.is_enabled = tape.is_enabled, record
    try:
        copy: Array = Term(gradient).clone().array
        return copy
    finally:
        tape.is_enabled = was_enabled


def _backward(tape: Tape, outputs: Any, given: Any, retain: bool | None, record: bool) -> None:
    if isinstance(outputs, np.ndarray):
        outputs, given = [outputs], [given]
    seeds = _seeds(tape, outputs, given)
    targets = {node for node in reachable([node for node, _ in seeds]) if node.grad is not None}
    found = sweep(tape, seeds, targets, record if retain is None else retain, record)
    was_enabled, tape.is_enabled = tape.is_enabled, record
    try:
        for node, gradient in found.items():
            assert node.grad is not None
            if (total := node.grad[0]) is None:
                node.grad[0] = _own(tape, gradient, record)
            else:
                node.grad[0] = (Term(total).add if record else Term(total).add_)(Term(gradient)).array
    finally:
        tape.is_enabled = was_enabled


def _gradient_of(tape: Tape, tensor: Array) -> Array | None:
    node = history(tape, tensor)
    if (found := node.grad[0] if node and node.grad else None) is None:
        tape.absent = tape.site
    return found


def _retain(tape: Tape, tensor: Array) -> None:
    node = _node_of(tape, tensor, "a tensor that is to retain its gradient")
    node.grad = node.grad or [None]


def _is_leaf(tape: Tape, tensor: Array) -> bool:
    return not ((node := history(tape, tensor)) and node.edges)


def _retains(tape: Tape, tensor: Array) -> bool:
    return bool((node := history(tape, tensor)) and node.edges and node.grad)


def set_mode(tape: Tape, enabled: bool) -> None:
    tape.is_enabled = enabled and tape is not IDLE


MEANS: dict[str, Callable[..., Any]] = {
    "aten::backward": _backward,
    "aten::detach_": _detach,
    "aten::grad": grad,
    "aten::is_grad_enabled": lambda tape: tape.is_enabled,
    "aten::is_leaf": _is_leaf,
    "aten::requires_grad_": require_gradient,
    "aten::retain_grad": _retain,
    "aten::retains_grad": _retains,
    "aten::set_grad_enabled": set_mode,
    "prim::data": lambda tape, tensor: tensor.view(),  # Unlike `detach`, it hides its writes.
    "prim::grad": _gradient_of,
    "prim::requires_grad": lambda tape, tensor: history(tape, tensor) is not None,
}
