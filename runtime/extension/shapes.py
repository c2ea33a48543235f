"""What a host says of an operator's shapes: in a rule, or in the annotations of its kernel.

Both are asked twice, by the shape pass and again at each call, where the result is held to the answer. So what the
shape pass has concluded is true of any call that returns, even if the host's rule is wrong.
"""

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ndscript.runtime.core.mirrors import plain_class
from ndscript.runtime.extension.kernels import Binding
from ndscript.runtime.extension.schemas import holds_tensors, is_output
from ndscript.typesys.comparison import differs
from ndscript.typesys.relations import without
from ndscript.typesys.schema import Schema, SchemaError
from ndscript.typesys.shapes.annotated import Bindings, Contradiction, has_shapes
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable, fixed, given
from ndscript.typesys.shapes.facts import CONSTANTS, Fact, Items, TensorFact, fact_of, written
from ndscript.typesys.symbolic import UNKNOWN, Size, Symbolic
from ndscript.typesys.types import ANY, INT, NONE, TENSOR, ListType, TupleType, Type


def _arithmetic(operation: Callable[[Any, Any], Size], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(one: Any, other: Any) -> Any:
        operands = (_size(one), _size(other))
        return _for_rule(operation(*operands[:: -1 if reflected else 1]))

    return method


class _OpenSize:
    """A size that is only a formula. A rule can compute with it; a question that has no sure answer ends the rule."""

    def __init__(self, size: Symbolic) -> None:
        self.size = size

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, reflected=True)

    def __neg__(self) -> Any:
        return _for_rule(-self.size)

    def __eq__(self, other: object) -> bool:
        if other is None:
            return False
        same = self.size is not UNKNOWN and self.size == _size(other)
        given(same or differs(self.size, _size(other)))
        return same

    def _undecided(self, *other: object) -> NoReturn:
        raise Unknowable

    __bool__ = __hash__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _undecided

    def __repr__(self) -> str:
        return repr(self.size)


def _size(value: Any) -> Size:
    if isinstance(value, _OpenSize):
        return value.size
    return UNKNOWN if value is None else operator.index(value)


def _for_rule(fact: Fact, type_: Type | None = None) -> Any:
    """An argument as a rule gets it from the shape pass."""
    if type(fact) is TensorFact:
        return tuple(map(_for_rule, fixed(fact.shape)))
    if type(fact) is Items:
        inner = type_ and without(type_, NONE)
        items = [_for_rule(item, inner.element if isinstance(inner, ListType) else ANY) for item in fact.items]
        return tuple(items) if isinstance(inner, TupleType) else items
    if type(fact) is Symbolic and (type_ in (None, INT) or fact is not UNKNOWN):
        return _OpenSize(fact)
    given(type(fact) in CONSTANTS)
    return fact


def _shapes_in(value: Any) -> Any:
    """An argument as a rule gets it in a call."""
    if isinstance(value, np.ndarray):
        return value.shape
    return kind(map(_shapes_in, value)) if (kind := plain_class(value)) in (list, tuple) else value


class ShapeRule:
    """A host's function from the shapes of tensors, and the values of other arguments, to the shapes of the results."""

    def __init__(self, rule: Callable[..., Any], schema: Schema) -> None:
        if not callable(rule):
            raise SchemaError(f"`shape` must be a function, not {rule!r:.60}")
        self._rule, self._schema = rule, schema
        self._positional, self._keywords = _taken_by(rule, [parameter.name for parameter in schema.parameters])
        outputs = [found for at, found in enumerate(schema.parameters) if is_output(schema, at)]
        self.described = [found.type for found in schema.returns or outputs]
        if not any(map(holds_tensors, self.described)):
            raise SchemaError("there is a shape rule, but no result or output that is a tensor")

    def takes(self, position: int) -> bool:
        return position in self._positional or any(position == at for _, at in self._keywords)

    def _ask(self, argument: Callable[[int], Any]) -> list[Fact]:
        answer = self._rule(*map(argument, self._positional), **{name: argument(at) for name, at in self._keywords})
        answers = [answer] if len(self.described) == 1 else list(answer or [None] * len(self.described))
        if len(answers) != len(self.described):
            raise TypeError(f"it must give {len(self.described)} shapes, not {len(answers)}")
        return list(map(_fact_of_answer, answers, self.described))

    def for_call(self, arguments: Sequence[Any]) -> list[Fact]:
        """A fact for each of `described`. What the rule raises passes through."""
        return self._ask(lambda at: _shapes_in(arguments[at]))

    def predict(self, facts: Sequence[Fact]) -> list[Fact]:
        try:
            return self._ask(lambda at: _for_rule(facts[at], self._schema.parameters[at].type))
        except (Unknowable, TypeError, AttributeError):  # The last two: it does with a formula what only an int can.
            return [UNKNOWN] * len(self.described)
        except Exception as error:
            raise ShapeError(str(error) or "its shape rule refuses these arguments") from None


def _taken_by(rule: Callable[..., Any], names: list[str]) -> tuple[list[int], list[tuple[str, int]]]:
    """A rule takes any of the arguments by their names, or else the first few in order."""
    try:
        parameters = list(inspect.signature(rule).parameters.values())
    except (TypeError, ValueError):
        return list(range(len(names))), []
    ordered = [found for found in parameters if found.kind in (found.POSITIONAL_ONLY, found.POSITIONAL_OR_KEYWORD)]
    if any(found.kind is found.VAR_POSITIONAL for found in parameters):
        positional = list(range(len(names)))
    elif all(found.name in names for found in ordered):
        positional = [names.index(found.name) for found in ordered]
    else:
        positional = list(range(min(len(ordered), len(names))))
    keywords = [found.name for found in parameters if found.kind is found.KEYWORD_ONLY and found.name in names]
    try:
        inspect.signature(rule).bind(*positional, **dict.fromkeys(keywords))
    except TypeError as error:
        raise SchemaError(f"the shape rule does not fit the schema: {error}") from None
    return positional, [(name, names.index(name)) for name in keywords]


def _fact_of_answer(answer: Any, type_: Type) -> Fact:
    if answer is None or not (type_ is TENSOR or type_ is ListType(TENSOR)):
        return UNKNOWN
    if type_ is TENSOR:
        return TensorFact(None, tuple(map(_size, answer)))
    return Items(tuple(_fact_of_answer(item, TENSOR) for item in answer))


def require_promised(value: Any, promise: Fact) -> None:
    """Raises `ShapeError` unless a result is what the rule has said."""
    if type(promise) is TensorFact:
        sizes = promise.shape
        if len(sizes) != value.ndim or any(size not in (UNKNOWN, found) for size, found in zip(sizes, value.shape)):
            raise ShapeError(f"has the shape {list(value.shape)}, where its shape rule gives {written(sizes)}")
    elif type(promise) is Items:
        if len(value) != len(promise.items):
            raise ShapeError(f"has {len(value)} tensors, where its shape rule gives {len(promise.items)}")
        for pair in zip(value, promise.items):
            require_promised(*pair)


class AnnotatedShapes:
    """The shapes and dtypes in a kernel's annotations, which mean what they do in a script."""

    def __init__(self, schema: Schema, binding: Binding) -> None:
        self._parameters = [
            (at, f"`{schema.parameters[at].name}`", type_)
            for at, type_ in binding.annotated.items()
            if has_shapes(type_)
        ]
        self._result = binding.result if binding.result and has_shapes(binding.result) else None

    def __bool__(self) -> bool:
        return bool(self._parameters or self._result)

    def _bound(self, fact_at: Callable[[int], Fact]) -> Bindings:
        bindings = Bindings()
        try:
            bindings.hold([(name, type_, fact_at(at)) for at, name, type_ in self._parameters])
        except Contradiction as error:
            refusal = ShapeError(f"argument {self._parameters[error.index][1]} {error.problem}")
            refusal.code = error.code
            raise refusal from None
        return bindings

    def predict(self, facts: Sequence[Fact], known: Fact) -> Fact:
        bindings = self._bound(facts.__getitem__)
        return bindings.informed(self._result, known) if self._result else known

    def for_call(self, arguments: Sequence[Any]) -> Bindings:
        return self._bound(lambda at: fact_of(arguments[at]))

    def require_kept(self, bindings: Bindings, result: Any) -> None:
        try:
            bindings.hold([("the result", self._result, fact_of(result))] if self._result else [])
        except Contradiction as error:
            raise ShapeError(error.problem) from None
