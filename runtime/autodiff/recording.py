"""Calling an operator so that the tape learns of it: of its result's history, of a view, or of a write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy import ndarray

from ndscript.runtime.autodiff import terms
from ndscript.runtime.autodiff.complex_numbers import AS_WRITTEN, HOLOMORPHIC
from ndscript.runtime.autodiff.derivatives import Derivative, Formula
from ndscript.runtime.autodiff.fusing import FUSED, added_rows
from ndscript.runtime.autodiff.sharing import note_write
from ndscript.runtime.autodiff.tape import Node, Step, Tape
from ndscript.runtime.autodiff.terms import Term, ops, unwrapped, wrapped
from ndscript.runtime.autodiff.windows import history, rebase, require_recordable
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, Operator
from ndscript.runtime.dispatch.differentiable import defining, holds_tensor
from ndscript.runtime.dispatch.traits import Aliasing, Kind
from ndscript.typesys.relations import without
from ndscript.typesys.types import NONE, TENSOR

_SINGLE = frozenset([ndarray, type(None), int, float])


def tensors_in(value: Any) -> Iterator[Array]:
    if isinstance(value, ndarray):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def missing(title: str) -> Step:
    step = Step()
    step.title = title
    return step


class Recorder:
    """One for each operator."""

    def __init__(self, operator: Operator) -> None:
        self._operator, self._defining = operator, defining(operator)
        parameters, source = operator.schema.parameters, self._defining
        tensors = [at for at, parameter in enumerate(parameters) if holds_tensor(parameter.type) or operator.added]
        stated = source.derivative
        if isinstance(stated, str):
            self._texts = dict.fromkeys(tensors, CONSTANT) if stated == CONSTANT else dict.fromkeys(tensors[:1], stated)
        else:
            names = [parameter.name for parameter in source.schema.parameters]
            self._texts = {at: text for at, name in enumerate(names) if (text := (stated or {}).get(name))}
        if parameters and parameters[0].written and self._texts.get(0) == CONSTANT:
            self._texts[0] = "zeros_like(grad)"  # What it overwrites must lose its history.
        self._inputs = [at for at in tensors if self._texts.get(at) != CONSTANT]
        self._lists = {at for at in self._inputs if without(parameters[at].type, NONE) is not TENSOR}
        self._count = len(source.schema.parameters)  # The context may follow.
        self._names = [parameter.name for parameter in parameters]
        self._is_variadic = operator.schema.variadic
        self._written = [at for at in tensors if parameters[at].written and not operator.reshapes]
        self._has_outputs = any(parameter.is_output for parameter in parameters)
        self._stores_result = self._has_outputs or 0 in self._written
        self._takes_complex = source.name in AS_WRITTEN or source.name in HOLOMORPHIC
        self._may_alias = operator.traits.aliasing is not Aliasing.NONE and bool(tensors)
        self._is_new = operator.traits.aliasing is Aliasing.NONE
        is_first = operator.traits.aliasing in (Aliasing.VIEW, Aliasing.FIRST)
        self._aliases_first = is_first and bool(parameters) and parameters[0].type is TENSOR
        self._is_view, self._is_constant = source.traits.kind is Kind.VIEW, stated == CONSTANT
        self._title = f"`{operator.name.removeprefix('aten::')}`"
        self._fusible = partial(terms.call, (operator,)) if operator.name in FUSED and not operator.added else None
        self._adds_rows = operator.name == "aten::index_add_"
        self._derivatives: dict[tuple[int, ...], Step] = {}

    @cached_property
    def _decomposition(self) -> Any:
        if self._defining.decomposition is None:
            return None
        names = ["arguments", *(parameter.name for parameter in self._defining.schema.parameters)]
        return Formula(self._defining.decomposition, names, measures=False).function([(name, "") for name in names])

    def step(self, places: tuple[int, ...]) -> Step:
        if places not in self._derivatives:
            is_known = self._texts and (len(places) == 1 or self._lists.isdisjoint(places))
            texts = [self._texts.get(place) for place in places]
            self._derivatives[places] = Derivative(self._defining, places, texts) if is_known else missing(self._title)
        return self._derivatives[places]

    def compile_all(self) -> None:
        """Raises if a text names what does not exist. A run compiles only what it needs."""
        for place in self._inputs if self._decomposition is None or self._texts else ():
            self.step((place,))

    def _edges(self, tape: Tape, arguments: Sequence[Any]) -> tuple[tuple[int, ...], list[Node | None]]:
        """The arguments that require a gradient, and their nodes."""
        places: tuple[int, ...] = ()
        edges: list[Node | None] = []
        for place in range(len(arguments)) if self._is_variadic else self._inputs:
            if (entry := tape.entries.get(id(value := arguments[place]))) is not None:
                if (node := entry.node if entry.base is None else history(tape, value)) is not None:
                    places += (place,)
                    edges.append(node)
            elif type(value) not in _SINGLE and any(found := [history(tape, part) for part in tensors_in(value)]):
                places += (place,)
                edges += found
        return places, edges

    def apply(self, tape: Tape, arguments: Sequence[Any]) -> Any:
        call = self._operator.call if tape.guarded is None else tape.guarded(self._operator)
        places, edges = self._edges(tape, arguments) if tape.is_enabled else ((), [])
        if places and self._decomposition is not None and not self._stores_result:
            try:
                if (composed := self._composed(arguments)) is not NotImplemented:
                    return composed
            except (RuntimeError, LookupError, ArithmeticError, TypeError, ValueError):
                call(*arguments)  # If the call is wrong, the kernel says so in its own terms.
                raise
        if self._written:
            return self._write(tape, call, arguments, places, edges)
        if not (self._fusible and tape.fused) or (result := tape.fused(self._fusible, arguments)) is None:
            result = call(*arguments)
        if self._is_new and tape.arguments and type(result) is ndarray:
            tape.made.add(id(result))
        if not places:
            if self._may_alias:
                for tensor in (result,) if type(result) is ndarray else tensors_in(result):
                    self._note(tape, tensor, None, arguments)
            return result
        step = self._derivatives.get(places) or self.step(places)
        if type(result) is not ndarray:
            return self._several(tape, Node(step, edges, None, tape.site), arguments, result)
        if result.dtype.kind in "biu":
            self._note(tape, result, None, arguments)
            return result
        node, given = Node(step, edges, result, tape.site), result
        if type(step) is Derivative:
            step.save(tape, node, (*arguments[: self._count], result))
            if step.saves_result:  # A node that held the very tensor that leads to it would never be freed.
                tape.track(given := result.view(), node, tape.entry(result).version)
                return given
        if self._may_alias:
            self._note(tape, given, node, arguments)
        else:
            tape.track(given, node)
        return given

    def _composed(self, arguments: Sequence[Any]) -> Any:
        """NotImplemented for a form that the decomposition does not cover, which then has no derivative."""
        if not self._takes_complex and _has_complex(arguments):
            return NotImplemented
        given = [*map(wrapped, arguments if self._is_variadic else arguments[: self._count])]
        return unwrapped(self._decomposition(given, *given[: self._count]))

    def _note(self, tape: Tape, result: Array, node: Node | None, arguments: Sequence[Any]) -> None:
        if self._may_alias:
            for tensor in arguments[:1] if self._aliases_first else tensors_in(arguments):
                if result is tensor:
                    return
                if self._is_view or (result.base is not None and np.may_share_memory(result, tensor)):
                    tape.track_view(result, tensor, node, self._is_constant)
                    return
        if node is not None:
            tape.track(result, node)

    def _several(self, tape: Tape, node: Node, arguments: Sequence[Any], result: Any) -> Any:
        is_flat = type(result) in (list, tuple) and all(type(item) is ndarray for item in result)
        tensors = list(tensors_in(result))
        if not is_flat or (not self._takes_complex and _has_complex(tensors)):
            node.step = missing(self._title)
        node.shape = (len(tensors),)
        if isinstance(node.step, Derivative):
            node.step.save(tape, node, (*arguments[: self._count], result))
            if node.step.saves_result:
                tensors = [tensor.view() for tensor in tensors]
                for part, (alias, tensor) in enumerate(zip(tensors, result)):
                    is_real = tensor.dtype.kind not in "biu"
                    tape.track(alias, node.result(part, alias) if is_real else None, tape.entry(tensor).version)
                return type(result)(tensors)
        for part, tensor in enumerate(tensors):
            self._note(tape, tensor, None if tensor.dtype.kind in "biu" else node.result(part, tensor), arguments)
        return result

    def _write(
        self, tape: Tape, call: Any, arguments: Sequence[Any], places: tuple[int, ...], edges: list[Node | None]
    ) -> Any:
        if (is_identity := self._operator.traits.is_identity) and is_identity(dict(zip(self._names, arguments))):
            return call(*arguments)  # Such as `dropout_` outside training, which writes nothing.
        targets = [tensor for place in self._written for tensor in tensors_in(arguments[place])]
        recorded = [target for target in targets if target.dtype.kind not in "biu"] if places else []
        if places and self._has_outputs:
            raise RuntimeError(f"{self._title} with `out=` has no derivative, but one of its arguments requires grad")
        for target in recorded:
            require_recordable(tape, target)
        for target in targets:
            note_write(tape, target, bool(recorded))
        is_usual = bool(recorded) and self._written == [0] and recorded[0] is arguments[0]
        if is_usual and self._decomposition is not None:
            composed = self._composed([Term(arguments[0]).clone().array, *arguments[1:]])
            if composed is not NotImplemented:
                return Term(arguments[0]).copy_(Term(composed)).array
        step = self.step(places) if is_usual else missing(self._title)
        values = list(arguments)
        if isinstance(step, Derivative) and (step.saves_first or any(value is values[0] for value in values[1:])):
            before = _copy(tape, arguments[0])
            values = [before if value is arguments[0] else value for value in values]
        nodes = [Node(step, edges, target, tape.site) for target in recorded]
        may_fuse = is_usual and self._adds_rows and targets[0].flags.carray
        if may_fuse and (total := added_rows(tape, *arguments)) is not None:
            (result := targets[0])[...] = total
        else:
            result = call(*arguments)
        if isinstance(step, Derivative):
            after = _copy(tape, arguments[0]) if step.saves_result else arguments[0]
            step.save(tape, nodes[0], (*values[: self._count], after))
        for target in targets:
            if entry := tape.entries.get(id(target)):
                entry.version[0] += 1
        if isinstance(step, Derivative) and step.saves_result:
            version = tape.entry(arguments[0]).version
            nodes[0].versions = [*(nodes[0].versions or ()), (version, version[0])]
        for target, node in zip(recorded, nodes):
            rebase(tape, target, node)
        for tensor in tensors_in(result) if places and not self._stores_result else ():
            if tensor.dtype.kind not in "biu" and not any(tensor is target for target in targets):
                tape.track(tensor, Node(step, edges, tensor, tape.site))
        return result


def _has_complex(arguments: Sequence[Any]) -> bool:
    return complex in map(type, arguments) or any(tensor.dtype.kind == "c" for tensor in tensors_in(arguments))


def _copy(tape: Tape, tensor: Array) -> Array:
    """Without a history."""
    was_enabled, tape.is_enabled = tape.is_enabled, False
    try:
        copy: Array = Term(tensor).clone().array
        return copy
    finally:
        tape.is_enabled = was_enabled


def recorder_of(operator: Operator) -> Recorder:
    known = vars(operator).get("recorder")
    if known is None or known._operator is not operator:  # An operator with state is a copy of another.
        known = vars(operator)["recorder"] = Recorder(operator)
    found: Recorder = known
    return found


ops.applier = lambda operator: recorder_of(operator).apply
