"""Tensors by name, and operators that run on them, in the manner of Caffe2.

A step reads all its inputs and computes all its outputs before it stores any, so one that fails stores nothing.
"""

from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from difflib import get_close_matches
from types import MappingProxyType
from typing import Any

import numpy as np

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.table import Provider, Table
from ndscript.runtime.errors import KernelError, RunError, cause_of
from ndscript.runtime.extension import opaque
from ndscript.runtime.extension.definitions import (
    DefinitionError,
    Layout,
    Names,
    OperatorDef,
    Plan,
    is_on_tensors,
    plan_for,
)
from ndscript.runtime.extension.operators import AddedOperator
from ndscript.runtime.host.conversion import MisfitError, admit_tensor
from ndscript.typesys.dtypes import FLOAT32
from ndscript.typesys.errors import Error
from ndscript.typesys.shapes.facts import TensorFact

_NUMBERS = (int, float, bool, complex)


class MissingTensorError(RunError, KeyError):
    """A workspace has no tensor of some name."""

    def __str__(self) -> str:
        return str(self.args[0])


class Workspace(MutableMapping[str, Array]):
    """A dict of tensors, which it holds without copying them."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, libraries: Iterable[Provider] = ()) -> None:
        self._table = Table.of(libraries)
        self._added = self._table.additions.operators
        self._tensors: dict[str, Array] = {}
        self._aliases: dict[str, list[Operator]] = {}
        self._context = Context()
        for alias, operator in self._table.additions.aliases:
            self.alias(alias, operator)

    def __getitem__(self, name: str) -> Array:
        if name not in self._tensors:
            raise MissingTensorError(f"the workspace has no tensor `{name}`")
        return self._tensors[name]

    def __setitem__(self, name: str, tensor: Array) -> None:
        if not (isinstance(name, str) and name):
            raise Error(f"{name!r:.60} cannot be the name of a tensor")
        try:
            self._tensors[name] = admit_tensor(tensor)
        except MisfitError as error:
            raise Error(f"the value for `{name}` {error.problem}") from None

    def __delitem__(self, name: str) -> None:
        self[name]
        del self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return f"<ndscript workspace: {', '.join(self) or 'empty'}>"

    def alias(self, alias: str, operator: str) -> None:
        """Gives an operator, built in or added, a second name on this workspace."""
        if not (isinstance(alias, str) and alias):
            raise DefinitionError(f"{alias!r:.60} cannot be the name of an operator")
        # `Add` is free, though `aten::Float` is no name that anyone means.
        if alias in self._aliases or (("::" in alias or alias.islower()) and self._named(alias)):
            raise DefinitionError(f"`{alias}` is the name of an operator already")
        self._aliases[alias] = self._overloads(operator)

    def layout(self, operator: str) -> Layout:
        """The numbers of an operator's inputs, outputs and parameters. Of several overloads, the first answers."""
        return Layout(self._overloads(operator)[0])

    def create(self, definition: OperatorDef) -> "Step":
        """An instance of an operator, with its parameters checked and a state of its own. Nothing is run."""
        if not isinstance(definition, OperatorDef):
            raise DefinitionError(f"a step is created from an `OperatorDef`, not from {definition!r:.60}")
        if definition.arguments is None:
            definition = definition._replace(arguments={})
        return Step(self, definition, plan_for(definition, self._overloads(definition.name)))

    def _named(self, written: str) -> list[Operator]:
        parts = written.removeprefix("torch.ops.").replace("::", ".").split(".")
        readings = [(f"{parts[0]}::{parts[1]}", parts[2:])] if parts[1:] and parts[0] != "ndscript" else []
        if "::" not in written:
            added = [name for name in self._added if name.endswith(f"::{parts[0]}")]
            readings += [(name, parts[1:]) for name in [f"aten::{parts[0]}", *(added if len(added) == 1 else ())]]
        for name, overload in readings:
            wanted = [found for found in self._table.overloads(name) if overload in ([], [found.overload or "default"])]
            if wanted:
                return wanted
        return []

    def _overloads(self, name: str) -> list[Operator]:
        if not isinstance(name, str):
            raise DefinitionError(f"an operator is named by a str, not by {name!r:.60}")
        found = self._aliases.get(name) or self._named(name)
        if not found:
            close = get_close_matches(name, [*self._aliases, *self._table.names()], 1, 0.8)
            raise DefinitionError(f"there is no operator `{name}`" + (f"; did you mean `{close[0]}`?" if close else ""))
        if not any(operator.implemented for operator in found):
            raise DefinitionError(f"ndscript does not implement the operator `{name}`")
        # `aten::add` also adds two ints, which is the last thing that a definition means by it.
        return sorted((item for item in found if item.implemented), key=lambda item: not is_on_tensors(item))


class Step:
    """An instance of an operator on a workspace. A count is None where a list of tensors makes it any number."""

    def __init__(self, workspace: Workspace, definition: OperatorDef, plan: Plan) -> None:
        layout = plan.layout
        self._workspace, self._plan, self._title = workspace, plan, layout.title
        self._operator = layout.operator.instance()
        self._room: dict[int, tuple[Array, Array]] = {}  # An output that a kernel has shrunk, and the whole of it.
        self.definition, self.schema = definition, self._operator.text
        self.num_inputs, self.num_outputs = layout.num_inputs, layout.num_outputs
        self.num_parameters = layout.num_parameters
        self._declared = self._operator.schema.parameters
        self.parameters = MappingProxyType({self._declared[at].name: value for at, value in plan.parameters.items()})
        if isinstance(self._operator, AddedOperator):
            self._reporting(self._operator.state)

    def run(self) -> None:
        """Reads the inputs from the workspace, and stores the outputs in it. Raises `RunError` if it cannot."""
        result = self._reporting(self._outputs)
        for name, tensor in result.items():
            if tensor is None:
                self._workspace._tensors.pop(name, None)
            else:
                self._workspace._tensors[name] = tensor

    def __repr__(self) -> str:
        return f"<step {self.schema}>"

    def _reporting(self, work: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return work()
        except RunError:
            raise
        except KernelError as error:
            raise RunError(str(error)) from error.__cause__
        except Exception as error:
            raise RunError(f"`{self._title}` failed: {cause_of(error)}") from error

    def _read(self, names: Names, role: str) -> Any:
        if isinstance(names, tuple):
            return [self._read(name, role) for name in names]
        if names and names not in self._workspace._tensors:
            raise MissingTensorError(f"the workspace has no tensor `{names}`, which `{self._title}` needs as {role}")
        return self._workspace._tensors.get(names)

    def _outputs(self) -> dict[str, Array | None]:
        plan, operator = self._plan, self._operator
        arguments: list[Any] = [plan.parameters.get(at) for at in range(len(self._declared))]
        for at, names in plan.inputs.items():
            arguments[at] = self._read(names, "an input")
        if plan.buffers and operator.functional and any(name not in self._workspace for name in plan.buffers.values()):
            arguments, operator = arguments[: min(plan.buffers)], operator.functional
            buffers = {}
        else:
            buffers = {at: self._buffer(at, arguments) for at in plan.buffers}
        arguments = [buffers.get(at, value) for at, value in enumerate(arguments)]
        result = operator.call(*arguments, *[self._workspace._context] * operator.needs_context)

        output: dict[str, Array | None] = {plan.buffers[at]: tensor for at, tensor in buffers.items()}
        if operator.shrinks:
            result, *shrunk = result
            for at, tensor in zip(operator.shrinks, shrunk):
                if tensor is not None:
                    output[plan.buffers.get(at) or str(plan.inputs[at])] = tensor
        for names, value in zip(plan.results, [result] if len(plan.results) == 1 else result or ()):
            output |= self._named(names, value)
        self._room = {at: (now, buffers[at]) for at in buffers if (now := output[plan.buffers[at]]) is not None}
        return output

    def _buffer(self, at: int, arguments: Sequence[Any]) -> Array:
        """The tensor that an output is written to: the workspace's, or a new one if a shape rule says how big."""
        name, operator = self._plan.buffers[at], self._operator
        found = self._workspace._tensors.get(name)
        if at in self._room and found is self._room[at][0]:
            found = self._room[at][1]
        promise = operator.promise_for_output(at, arguments) if isinstance(operator, AddedOperator) else None
        if type(promise) is TensorFact and all(type(size) is int for size in promise.shape):
            if found is None or found.shape != promise.shape:
                flat = [part for value in arguments for part in (value if type(value) is list else [value])]
                dtype = next((part.dtype for part in [found, *flat] if isinstance(part, np.ndarray)), FLOAT32)
                return np.zeros(promise.shape, dtype)
        tensor: Array = self._read(name, "an output to write to") if found is None else found
        return tensor

    def _named(self, names: Names, value: Any) -> dict[str, Array | None]:
        if isinstance(names, str):
            return {names: _as_tensor(value)}
        if len(value or ()) != len(names):
            raise RunError(f"`{self._title}` has made {len(value or ())} tensors, but is given {len(names)} outputs")
        return dict(zip(names, value or ()))


def _as_tensor(value: Any) -> Array | None:
    """Numbers become a tensor of them, and any other result that is no tensor an opaque one."""
    if value is None or isinstance(value, np.ndarray):
        return value
    is_numeric = all(type(item) in _NUMBERS for item in value) if type(value) is list else type(value) in _NUMBERS
    return np.array(value, np.int64 if value == [] else None) if is_numeric else opaque.create(value)
