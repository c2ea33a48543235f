"""The backward sweep: through the nodes from the latest to the earliest, and only those that lead to what is asked."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.tape import Node, Tape
from ndscript.runtime.autodiff.terms import Patch, Term, call
from ndscript.runtime.core.values import Array
from ndscript.typesys.dtypes import code_of


def reachable(roots: Sequence[Node], earliest: int = 0) -> list[Node]:
    """In the order in which they were made."""
    seen = set(roots)
    nodes = list(seen)
    for node in nodes:
        for edge in node.edges:
            if edge is not None and edge not in seen and edge.number >= earliest:
                seen.add(edge)
                nodes.append(edge)
    return sorted(nodes, key=attrgetter("number"))


def _fitted(gradient: Array, edge: Node, node: Node) -> Array:
    """Undoes broadcasting and promotion."""
    term, shape = Term(gradient), edge.shape
    if gradient.shape != shape:
        extra = gradient.ndim - len(shape)
        if extra < 0 or any(size not in (1, given) for size, given in zip(shape, gradient.shape[extra:])):
            raise RuntimeError(
                f"the derivative of {node.step and node.step.title} gave the shape {list(gradient.shape)} "
                f"for an input of shape {list(shape)}{node.where}"
            )
        term = term.sum_to_size([*shape])
    assert edge.dtype is not None
    if gradient.dtype.kind == "c" and edge.dtype.kind != "c":
        term = term.real()
    fitted: Array = (term if term.array.dtype == edge.dtype else term.to(code_of(edge.dtype))).array
    return fitted


def _require_intact(node: Node) -> None:
    title = node.step and node.step.title
    if node.saved is None:
        raise RuntimeError(
            f"the graph is used a second time, but has freed what it saved for {title}{node.where}: "
            "pass `retain_graph=True` the first time"
        )
    for version, count in node.versions or ():
        if version[0] != count:
            raise RuntimeError(f"a tensor has been modified in place since it was saved for {title}{node.where}")


def _sum(one: Array | None, other: Array) -> Array:
    return other if one is None else call("add", Term(one), Term(other)).array


def _patched(total: Array | None, is_own: bool, patch: Patch, edge: Node) -> Array:
    if total is None:
        total = np.zeros(edge.shape, edge.dtype)
        total[patch.items] = patch.part
    else:
        total = total if is_own else total.copy()
        total[patch.items] += patch.part
    return total


def sweep(
    tape: Tape, seeds: Sequence[tuple[Node, Array]], targets: Collection[Node], retain: bool, record: bool
) -> dict[Node, Array]:
    """The gradient of each of `targets` that the seeds lead to. With `record`, the gradients have a history."""
    nodes = reachable([node for node, _ in seeds], min((target.number for target in targets), default=0))
    needed, running = set(targets), set[Node]()
    for node in nodes:
        if not needed.isdisjoint(node.edges):
            needed.add(node)
            running.add(node)
    pending: dict[Node, Any] = {}
    found: dict[Node, Array] = {}
    own: set[Node] = set()  # Those whose pending gradient was made here, and so may be added to in place.
    was_enabled, site, tape.is_enabled = tape.is_enabled, tape.site, record
    tape.is_bypassed = not record and tape.guarded is None
    try:
        for node, seed in seeds:
            pending[node] = _sum(pending.get(node), _fitted(seed, node, node))
        for node in reversed(nodes):
            if (grad := pending.pop(node, None)) is None:
                continue
            if node in targets:
                found[node] = grad
            if node not in running:
                continue
            if node.step is None:
                whole = node.edges[0]
                assert whole is not None
                parts = pending.get(whole) or pending.setdefault(whole, [None] * whole.shape[0])
                parts[node.part] = _sum(parts[node.part], grad)
                continue
            if node.versions is not None:
                _require_intact(node)
            tape.site, wanted = node.site, [edge in needed for edge in node.edges]
            gradients = node.step.backward(tape, node, grad, wanted)
            if node.versions is not None and not retain:
                node.saved = None
            for edge, gradient, is_wanted in zip(node.edges, gradients, wanted):
                if not is_wanted or gradient is None or edge is None:
                    continue
                if type(gradient) is Patch:
                    pending[edge] = _patched(pending.get(edge), edge in own, gradient, edge)
                    own.add(edge)
                    continue
                if gradient.shape != edge.shape or gradient.dtype is not edge.dtype:
                    gradient = _fitted(gradient, edge, node)
                if edge not in pending:
                    pending[edge] = gradient
                elif edge in own:
                    pending[edge] += gradient
                else:
                    pending[edge] = _sum(pending[edge], gradient)
                    if tape.is_bypassed and gradient.dtype.char in "fd":
                        own.add(edge)
    finally:
        tape.is_enabled, tape.site, tape.is_bypassed = was_enabled, site, False
    return found
