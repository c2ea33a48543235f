"""Compiling the text of a declaration's `derivative`, whose names tell what a node must save."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.complex_numbers import AS_WRITTEN, HOLOMORPHIC
from ndscript.runtime.autodiff.fusing import FUSED
from ndscript.runtime.autodiff.tape import Node, Step, Tape
from ndscript.runtime.autodiff.terms import Term, call, overloads_of, unwrapped, wrapped
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.errors import KernelError, cause_of
from ndscript.typesys.dtypes import code_of

_PYTHON = {"math": math, "len": len}
# What a formula may ask of a tensor, or of a list of them, without having it saved.
_MEASURES: dict[str, Callable[[Any], Any]] = {
    "shape": lambda tensor: [*tensor.shape],
    "ndim": lambda tensor: tensor.ndim,
    "dtype": lambda tensor: code_of(tensor.dtype),
    "strides": lambda tensor: [stride // tensor.itemsize for stride in tensor.strides],
    "shapes": lambda tensors: [[*tensor.shape] for tensor in tensors],
}
_GIVEN = "grad", "wanted"  # `wanted` says for which tensors of a list a gradient is needed.
Use = tuple[str, str]  # A name, and the measure of it that is needed, if that is all.


class Formula(ast.NodeTransformer):
    """An expression over `names`. Any other name that it calls is an operator, and `family.name` is in `formulas/`."""

    def __init__(
        self, text: str, names: Sequence[str], siblings: Iterable[Operator] = (), measures: bool = True
    ) -> None:
        self._siblings = tuple(siblings)
        self._measures = _MEASURES if measures else {}
        self._names, self._globals = names, dict[str, Any](__builtins__={})
        self.uses: dict[Use, None] = {}
        self._text = ast.unparse(self.visit(ast.parse(text.strip(), mode="eval")))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id not in _PYTHON:
            name = node.func.id
            own = tuple(found for found in self._siblings if found.name.endswith(f"::{name}"))
            if not overloads_of(own or name):
                raise NameError(f"there is no operator `{name}`")
            self._globals[f"call_{name}"], node.func.id = partial(call, own or name), f"call_{name}"
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = node.value.id if isinstance(node.value, ast.Name) else ""
        if name in self._names and name != "grad" and node.attr in self._measures:
            self.uses[name, node.attr] = None
            return ast.Name(f"{name}_{node.attr}")
        if name and name not in self._names and name not in _PYTHON:
            self._globals[name] = import_module(f"ndscript.runtime.autodiff.formulas.{name}")
            getattr(self._globals[name], node.attr)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._names:
            self.uses[node.id, ""] = None
            return ast.Name(f"{node.id}_")
        if node.id not in self._globals:
            if node.id not in _PYTHON:
                raise NameError(f"`{node.id}` is none of {', '.join(self._names)}")
            self._globals[node.id] = _PYTHON[node.id]
        return node

    def function(self, uses: Sequence[Use]) -> Callable[..., Any]:
        parameters = ", ".join(f"{name}_{measure}" for name, measure in uses)
        compiled: Callable[..., Any] = eval(f"lambda {parameters}: {self._text}", self._globals)
        return compiled


def _tensors(value: Any) -> list[Array]:
    items = value if type(value) in (list, tuple) else [value]
    return [item for item in items if isinstance(item, np.ndarray)]


def _conjugated(grad: Any) -> Any:
    if type(grad) is list:
        return [*map(_conjugated, grad)]
    return grad if grad is None else Term(grad).conj_physical().array


class Derivative(Step):
    """That of one operator, by those of its inputs at `places`. A list must be the only one."""

    def __init__(self, operator: Operator, places: tuple[int, ...], texts: Sequence[str | None]) -> None:
        self.title, self._places = f"`{operator.name.removeprefix('aten::')}`", places
        self._names = names = [*(parameter.name for parameter in operator.schema.parameters), "result"]
        try:
            formulas = [
                Formula(text, [*names, *_GIVEN], operator.siblings.values()) if text else None for text in texts
            ]
        except (NameError, ImportError, AttributeError) as error:
            raise KernelError(f"the derivative of {self.title} is wrong: {error}") from None
        uses = [*{use: None for formula in formulas if formula for use in formula.uses if use[0] not in _GIVEN}]
        self._functions = [
            formula.function([*((name, "") for name in _GIVEN), *uses]) if formula else None for formula in formulas
        ]
        self._saved = [(names.index(name), _MEASURES.get(measure)) for name, measure in uses]
        self.saves_result, self.saves_first = ("result", "") in uses, (names[0], "") in uses
        self._is_spent_by_use = ("other", "") in uses  # torch makes a tensor of an operand that is a number.
        self._is_the_hosts, self._name = operator.added, operator.name
        self._fusible = None
        if self._name in FUSED and not operator.added and len(formulas) == 1 and formulas[0]:
            self._fusible = formulas[0].function([("grad", ""), *uses])

    def save(self, tape: Tape, node: Node, values: Sequence[Any]) -> None:
        """`values` are the arguments, and then the result."""
        saved, versions = [], []
        for place, measure in self._saved:
            value = values[place]
            if measure is not None:
                value = None if value is None else measure(value)
            elif type(value) is np.ndarray:
                version = (tape.entries.get(id(value)) or tape.track(value, None)).version
                versions.append((version, version[0]))
            elif type(value) in (list, tuple):
                value = value[:]
                versions += [(cell := tape.entry(tensor).version, cell[0]) for tensor in _tensors(value)]
            saved.append(value)
        node.saved = saved
        if versions or self._is_spent_by_use:
            node.versions = versions

    def _with_history(self, tape: Tape, node: Node) -> list[Any]:
        """What was saved, as it stood in the graph then: for a sweep that is recorded itself."""

        def restored(tensor: Any, edge: Node | None) -> Any:
            if not isinstance(tensor, np.ndarray):
                return tensor
            is_real = tensor.dtype.kind not in "biu"
            tape.track(alias := tensor.view(), edge if is_real else None, tape.entry(tensor).version)
            return alias

        values, edges = [], dict(zip(self._places, node.edges))
        for (place, measure), value in zip(self._saved, node.saved):
            is_result = place == len(self._names) - 1
            if measure is None and type(value) in (list, tuple) and is_result:
                value = [restored(item, node.result(part, item)) for part, item in enumerate(value)]
            elif measure is None and type(value) is list and place in edges:
                value = [*map(restored, value, node.edges)]
            elif measure is None:
                value = restored(value, node if is_result else edges.get(place))
            values.append(value)
        return values

    def backward(self, tape: Tape, node: Node, grad: Any, wanted: list[bool]) -> list[Any]:
        if self._name in AS_WRITTEN or not node.is_complex:
            if self._fusible and tape.fused and tape.is_bypassed:
                if (gradient := tape.fused(self._fusible, (grad, *node.saved))) is not None:
                    return [gradient]
            return self._evaluated(tape, node, grad, wanted)
        if self._name not in HOLOMORPHIC:
            return super().backward(tape, node, grad, wanted)
        return [*map(_conjugated, self._evaluated(tape, node, _conjugated(grad), wanted))]

    def _evaluated(self, tape: Tape, node: Node, grad: Any, wanted: list[bool]) -> list[Any]:
        values = [*map(wrapped, self._with_history(tape, node) if tape.is_enabled else node.saved)]
        grad = wrapped(grad)
        gradients: list[Any] = []
        for place, function, is_wanted in zip(self._places, self._functions, wanted if self._places[1:] else [True]):
            if is_wanted and function is None:
                by = f"{self.title} by its `{self._names[place]}`"
                raise NotImplementedError(f"ndscript has no derivative for {by}{node.where}")
            try:
                gradient = function(grad, wanted, *values) if is_wanted and function else None
                if self._is_the_hosts and is_wanted and type(gradient) not in (Term, list):
                    raise TypeError("it must give a tensor")
            except NotImplementedError as error:
                raise NotImplementedError(f"{error}{node.where}") from None
            except Exception as error:
                if self._is_the_hosts:
                    raise KernelError(f"the derivative of {self.title} failed: {cause_of(error)}") from error
                raise
            gradients += unwrapped(gradient) if type(gradient) is list else [unwrapped(gradient)]
        return gradients
