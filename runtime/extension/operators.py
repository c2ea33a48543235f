"""An added operator: the host's function, behind the dispatcher and the checks that hold it to its schema."""

import threading
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.dispatcher import Kernel, dispatching
from ndscript.runtime.dispatch.dtype_rules import DtypeRule, irregular
from ndscript.runtime.dispatch.result_dtypes import DtypePredictor
from ndscript.runtime.errors import KernelError, LimitError, cause_of
from ndscript.runtime.extension.kernels import HostFunction
from ndscript.runtime.extension.schemas import admitter, holds_tensors, is_output, schema_text, title_of
from ndscript.runtime.extension.shapes import AnnotatedShapes, ShapeRule, require_promised
from ndscript.runtime.extension.views import TensorView
from ndscript.runtime.host.conversion import MisfitError
from ndscript.typesys.dtypes import DtypeSet
from ndscript.typesys.relations import without
from ndscript.typesys.schema import Schema, SchemaError
from ndscript.typesys.shapes.dimensions import ShapeError
from ndscript.typesys.shapes.facts import Fact, Items, TensorFact, as_tensor
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import NONE, TENSOR, ListType, OptionalType, Type

_UNMADE: Any = object()
_DISPATCHED = (TENSOR, ListType(TENSOR), ListType(OptionalType(TENSOR)))


class AddedOperator(Operator):
    """The library holds one, from which `instance` makes one with a state of its own for each place of use."""

    added = True
    of_a_class = False  # A member of a custom class, which has no name under `torch.ops`.

    def __init__(
        self,
        schema: Schema,
        function: Callable[..., Any],
        signature: HostFunction,
        dtypes: DtypeSet | None = None,
        shape: Callable[..., Any] | None = None,
    ) -> None:
        self._binding = signature.bind(schema)
        rule = irregular if dtypes is None else _dispatch_rule(schema)
        super().__init__(
            schema_text(schema), function, dtypes=dtypes, result=rule, needs_context=self._binding.needs_context
        )
        self.schema, self.name, self.overload, self.title = schema, schema.name, schema.overload, title_of(schema)
        self.shrinks = tuple(
            at
            for at, parameter in enumerate(schema.parameters)
            if parameter.written and without(parameter.type, NONE) is TENSOR and at in self._binding.conversions
        )
        self.rule = None if shape is None else ShapeRule(shape, schema)
        self._annotated = AnnotatedShapes(schema, self._binding) or None
        self._function, self._make_state = function, signature.make_state
        self._state, self._lock = _UNMADE, threading.Lock()
        self._admit = admitter(schema.result)
        self._outputs = [at for at in range(len(schema.parameters)) if is_output(schema, at)]
        # For each result that is a written argument, which one.
        aliases = [parameter.alias if parameter.type is TENSOR else "" for parameter in schema.parameters]
        self._returned = {
            index: aliases.index(returned.alias)
            for index, returned in enumerate(schema.returns)
            if returned.written and returned.type is TENSOR and returned.alias in aliases
        }

    def set_derivative(self, derivative: Any, siblings: Mapping[str, Operator]) -> None:
        """Its text may call `siblings`, the operators of its library, even those that are declared later."""
        tensors = [parameter.name for parameter in self.schema.parameters if holds_tensors(parameter.type)]
        texts = dict(derivative) if isinstance(derivative, Mapping) else dict.fromkeys(tensors[:1] or [""], derivative)
        for name, text in texts.items():
            if name not in tensors:
                raise SchemaError(f"a derivative is given for `{name}`, which is none of its tensors")
            if not isinstance(text, str):
                raise SchemaError(f"a derivative is an expression as text, not {text!r:.60}")
            try:
                compile(text.strip(), "<derivative>", "eval")
            except (SyntaxError, ValueError):
                raise SchemaError(f"the derivative {text!r:.60} is no expression") from None
        self.derivative, self.siblings = texts, siblings

    def instance(self) -> Self:
        if self._make_state is None:
            return self
        result = copy(self)
        vars(result).pop("call", None)
        result._state, result._lock = _UNMADE, threading.Lock()
        return result

    def state(self) -> Any:
        if self._state is _UNMADE and self._make_state is not None:
            with self._lock:
                if self._state is _UNMADE:
                    self._state = self._guarded("making the state of ", self._make_state)
        return self._state

    @cached_property
    def call(self) -> Kernel:
        if self.dtypes is None:
            return self._run
        # The dispatcher only picks the kernel: it would take the form of a result on trust.
        kernel_for = dispatching(self.schema, lambda *arguments: self._run, {}, self.dtypes, self.result)
        return lambda *arguments: kernel_for(*arguments)(*arguments)

    def _guarded(self, part: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except LimitError:
            raise
        except Exception as error:
            raise KernelError(f"{part}`{self.title}` failed: {cause_of(error)}") from error

    def promises(self, arguments: Sequence[Any]) -> list[Fact]:
        """What the shape rule says of a call."""
        found: list[Fact] = self._guarded("the shape rule of ", self.rule.for_call, arguments) if self.rule else []
        return found

    def promise_for_output(self, position: int, arguments: Sequence[Any]) -> Fact:
        """What the shape rule says of an output parameter, if it can say so before that tensor exists."""
        if self.rule is None or self.rule.takes(position):
            return UNKNOWN
        described = [self._returned.get(index) for index in range(len(self.schema.returns))] or self._outputs
        if described == [None] and self._outputs == [position] and self.schema.result is TENSOR:
            described = [position]
        return dict(zip(described, self.promises(arguments))).get(position, UNKNOWN)

    def _run(self, *arguments: Any) -> Any:
        binding, count = self._binding, len(self.schema.parameters)
        promises = self.promises(arguments)
        try:
            sizes = self._annotated and self._annotated.for_call(arguments)
        except ShapeError as error:
            raise KernelError(f"`{self.title}`: {error}") from None
        values = [*arguments[:count], arguments[-1] if self.needs_context else None, self.state()]
        for at, convert in binding.conversions.items():
            values[at] = convert(values[at])
        keywords = {name: values[at] for name, at in binding.keywords.items()}
        result = self._guarded("", self._function, *[values[at] for at in binding.positional], **keywords)
        try:
            result = self._admitted(result, values)
            if promises and not self.shrinks:
                results = self._listed(result) if self.schema.returns else [values[at] for at in self._outputs]
                for pair in zip(results, promises):
                    require_promised(*pair)
            if self._annotated and sizes:
                self._annotated.require_kept(sizes, result)
        except MisfitError as error:
            raise KernelError(f"the result{error.path} of `{self.title}` {error.problem}") from None
        except ShapeError as error:
            raise KernelError(f"the result of `{self.title}` {error}") from None
        return (result, *[_unwrapped(values[at]) for at in self.shrinks]) if self.shrinks else result

    def _listed(self, result: Any) -> Sequence[Any]:
        return [result] if len(self.schema.returns) == 1 else result

    def _admitted(self, result: Any, values: list[Any]) -> Any:
        if result is None and self._returned and len(self._returned) == len(self.schema.returns):
            outputs = tuple(values[at] for at in self._returned.values())
            result = outputs if len(outputs) > 1 else outputs[0]
        result = self._admit(result)
        for index, at in self._returned.items():
            returned, target = self._listed(result)[index], _unwrapped(values[at])
            if returned is not target and returned.size and not np.may_share_memory(returned, target):
                raise MisfitError(f"must be its argument `{self.schema.parameters[at].name}`, not another tensor")
        return result

    @cached_property
    def _dtype_check(self) -> DtypePredictor | None:
        return None if self.dtypes is None else DtypePredictor(self.schema, self.dtypes, self.result)

    def predict(self, facts: Sequence[Fact], types: Sequence[Type | None]) -> Fact:
        if self._dtype_check:
            self._dtype_check(facts, types)
        returns = self.schema.returns
        known = self.rule.predict(facts) if self.rule else []
        if self.shrinks or not (known and returns):
            known = [UNKNOWN] * len(returns)
        known = [as_tensor(fact) if returned.type is TENSOR else fact for fact, returned in zip(known, returns)]
        result = known[0] if len(known) == 1 else Items(tuple(known)) if known else None
        if self._annotated:
            result = self._annotated.predict(facts, result)
        shrunk = [_of_any_size(facts[at]) for at in self.shrinks]
        return Items((result, *shrunk)) if shrunk else result


def _of_any_size(fact: Fact) -> Fact:
    return TensorFact(fact.dtype) if type(fact) is TensorFact else UNKNOWN


def _unwrapped(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, TensorView) else value


def _dispatch_rule(schema: Schema) -> DtypeRule:
    """The dtype that must be in the set is that of the first tensor, or the one that a `ScalarType dtype` asks for."""
    tensors = [parameter for parameter in schema.parameters if holds_tensors(parameter.type)]
    if not tensors and irregular.requested(schema) is None:
        raise SchemaError("there is a set of dtypes, but no tensor to hold to it")
    if tensors and without(tensors[0].type, NONE) not in _DISPATCHED:
        raise SchemaError(f"a set of dtypes needs `{tensors[0].name}` to be a tensor or a list of tensors")
    return irregular.of(*(parameter.name for parameter in tensors[:1]))
