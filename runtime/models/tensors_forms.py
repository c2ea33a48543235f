"""An operation on the evaluator's values, as a tiny script.

    x.sum(1, keepdim=True)        becomes        def form(p0: Tensor, p1: int): return p0.sum(p1, keepdim=True)

The checker chooses the overload, the shape pass says what it gives, and plain bytecode runs it. So a constructor means
by an operation just what a script does. Each form is checked once for the types of its operands.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.checker.context import LITERAL_TYPES, TooComplexError
from ndscript.frontend.checker.session import Session
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.constants import Device, NamedDtype
from ndscript.frontend.evaluator.classes import add_fields
from ndscript.frontend.evaluator.values import ELEMENTS_UNKNOWN, Class, Record, Tensor, Unknown
from ndscript.frontend.ir_walk import walk
from ndscript.frontend.modules.index import Definition, Module
from ndscript.frontend.shapes.analysis import Analysis
from ndscript.frontend.shapes.relevance import relevance
from ndscript.frontend.source import Source, Span
from ndscript.runtime import PRELUDE
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.meter import metered
from ndscript.runtime.core.switches import Switches
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.dispatch.traits import Aliasing, Kind
from ndscript.runtime.errors import Stopped
from ndscript.runtime.models.tensors_store import Store, UnknowableError, count_of, is_in_place, with_array
from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES
from ndscript.typesys.shapes.annotated import Bindings
from ndscript.typesys.shapes.facts import ANY_SHAPE, CONSTANTS, Fact, Items, TensorFact, as_tensor, bounded, run_in
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import TENSOR, Type

_CHECK_LIMITS = Limits(seconds=5, memory=1 << 26)  # For the one operation whose size no rule foretells.
_MOST_PARAMETERS = 64
_STEPS_PER_FORM = 500
_OPERATORS: dict[str, Any] = {
    **{"add": ast.Add, "sub": ast.Sub, "mul": ast.Mult, "truediv": ast.Div, "floordiv": ast.FloorDiv, "mod": ast.Mod},
    **{"pow": ast.Pow, "matmul": ast.MatMult, "and": ast.BitAnd, "or": ast.BitOr, "xor": ast.BitXor},
    **{"lshift": ast.LShift, "rshift": ast.RShift, "neg": ast.USub, "pos": ast.UAdd, "invert": ast.Invert},
    **{"eq": ast.Eq, "ne": ast.NotEq, "lt": ast.Lt, "le": ast.LtE, "gt": ast.Gt, "ge": ast.GtE},
}


class _Operation(NamedTuple):
    kind: str  # "function", "method", "attribute" or "special".
    name: str
    is_in_place: bool


class _Form(NamedTuple):
    function: ir.Function
    is_random: bool
    writes: bool
    may_be_view: bool  # Of its first operand.


class Forms:
    def __init__(self, store: Store, table: Table, limits: Limits | None) -> None:
        self._store = store
        self._module = Module(Source("<torch>", ""))
        self._session = Session(self._module, table, PRELUDE)
        self._limits = (limits and Limits(limits.seconds, limits.memory)) if store.is_building else _CHECK_LIMITS
        self._forms: dict[object, _Form | str] = {}
        self._records: dict[Type, Class] = {}
        self._analysis = Analysis(relevance(self._session.program), False, (), set())

    @cached_property
    def linker(self) -> Linker:
        return Linker(self._session.program, self._limits, Switches(optimize=False))

    def apply(self, kind: str, name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """An `Unknown` among the operands stands for an int."""
        operation, operands = _Operation(kind, name, is_in_place(kind, name)), list[Any]()
        layout = tuple([self._layout(value, operands) for value in (*positional, *named.values())])
        key = (operation, layout, tuple(named))
        if key not in self._forms:
            self._store.budget.step(_STEPS_PER_FORM)
            self._forms[key] = self._checked(operation, layout, list(named))
        if isinstance(form := self._forms[key], str):
            raise UnknowableError(form)
        leaves = list(self._store.leaves(operands))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        unknown = next((leaf for leaf in leaves if isinstance(leaf, Unknown)), None)
        if unknown and self._store.is_building:
            raise UnknowableError(unknown)
        fact = self._predicted(form, operands)
        is_known = not unknown and all(tensor.array is not None for tensor in tensors)
        sized = [tensor for tensor in _tensors_in(fact) if count_of(tensor.shape) is not None]
        if self._store.is_building or (
            is_known and not form.is_random and all(self._store.admits(tensor.shape) for tensor in sized)
        ):
            is_paid = bool(sized) and not (form.may_be_view or operation.is_in_place)
            for tensor in sized if is_paid else ():
                self._store.charge(count_of(tensor.shape) or 0, tensor.dtype)
            self._store.work(sum(tensor.array.size for tensor in tensors) if not form.may_be_view else 0)
            result = self._value(self._run(form, operands), form.function.result, tensors, is_paid)
        else:
            for tensor in tensors[:1] if operation.is_in_place else tensors if form.writes else ():
                self._store.forget(tensor)
            result = self._foretold(fact, form.function.result, tensors[0] if form.may_be_view and tensors else None)
        if operation.is_in_place and tensors and isinstance(result, Tensor):
            if result.array is not None or (result.shape is not None and not unknown):  # As after `unsqueeze_`.
                tensors[0].array, tensors[0].shape = result.array, result.shape
            return tensors[0]
        return result

    def _layout(self, value: Any, operands: list[Any]) -> Any:
        """A type for what becomes a parameter, and otherwise how the value is written."""
        if value is None or value is ... or type(value) is bool:
            return (ast.Constant, value)
        if len(operands) > _MOST_PARAMETERS:
            raise UnknowableError("the call has too many arguments")
        if type(value) is slice:
            return (ast.Slice, *[self._layout(part, operands) for part in (value.start, value.stop, value.step)])
        if isinstance(value, list | tuple | range):
            self._store.budget.step(1 + len(value) // 8)
            kinds = {_type_of(item) for item in value} or {types.INT}
            if (len(value) > 8 or not isinstance(value, tuple)) and len(kinds) == 1 and (kind := kinds.pop()):
                operands.append(list(value))
                return types.ListType(kind)
            if len(value) > _MOST_PARAMETERS:
                raise UnknowableError("a long list holds values of several types")
            return (ast.Tuple if isinstance(value, tuple) else ast.List, *[self._layout(v, operands) for v in value])
        if (type_ := _type_of(value)) is None:
            raise UnknowableError("an argument is of a type that torch's operators do not take")
        operands.append(value)
        return type_

    def _checked(self, operation: _Operation, layout: tuple[Any, ...], keywords: list[str]) -> _Form | str:
        parameters: list[ast.arg] = []
        nodes = [_written(part, parameters) for part in layout]
        count = len(nodes) - len(keywords)
        body = _statements(operation, nodes[:count], list(map(ast.keyword, keywords, nodes[count:])))
        node = ast.FunctionDef("form", ast.arguments([], parameters, None, [], [], None, []), body, [], None, None)
        placed(node, Span(self._module.source, 1, 0, 1, 0))
        routine = self._session.routine_of(Definition(self._module, node, 0))
        try:
            self._session.check_now(routine)
            self._session.finish()
        except TooComplexError as error:
            return error.diagnostic.message
        if refusal := next((item for item in routine.diagnostics if item.severity == "error"), None):
            return f"ndscript cannot apply `{operation.name[:60]}` here: {refusal.message}"
        reached = list(_reached(routine.function, set()))
        operators = [node.operator for node in reached if isinstance(node, ir.OperatorCall)]
        if any(operator.added for operator in operators) and not self._store.is_building:
            return "a check runs no kernel of a library"
        traits = [operator.traits for operator in operators if isinstance(operator, Operator)]
        return _Form(
            routine.function,
            any(isinstance(operator, Operator) and operator.needs_context for operator in operators),
            any(found.writes for found in traits),
            operation.name == "getitem"
            or any(found.aliasing is not Aliasing.NONE and found.kind is not Kind.SCALAR for found in traits),
        )

    def _predicted(self, form: _Form, operands: list[Any]) -> Fact:
        self._analysis.budget = 10_000
        outcome = self._analysis.follow(form.function, [_fact_of(value) for value in operands], Bindings())
        # With arrays, the kernel has the last word, and raises the kind of exception that torch does.
        if outcome.failure and any(isinstance(v, Tensor) and v.array is None for v in self._store.leaves(operands)):
            raise RuntimeError(str(outcome.failure.cause))
        return outcome.result

    def _run(self, form: _Form, operands: list[Any]) -> Any:
        run: Callable[..., Any] = metered(self.linker.compiled(form.function), self._limits)
        try:
            with np.errstate(all="ignore"):
                return run(*map(_argument, operands))
        except NotImplementedError as error:
            raise UnknowableError(str(error)) from None
        except Stopped as stop:
            if self._store.is_building and self._limits and self._limits.memory is not None and "memory" in str(stop):
                self._store.budget.allocate(self._limits.memory + 1)
            raise UnknowableError(str(stop)) from None

    def _value(self, result: Any, type_: Type, given: list[Tensor], is_paid: bool) -> Any:
        if isinstance(result, np.ndarray):
            if same := next((tensor for tensor in given if tensor.array is result), None):
                return same
            if source := next((tensor for tensor in given if np.may_share_memory(tensor.array, result)), None):
                return self._store.share(with_array(result), source)
            if not is_paid:
                self._store.charge(result.size, with_array(result).dtype)
            return with_array(result)
        if isinstance(result, list | tuple):
            self._store.budget.step(len(result))
            parts = _parts(type_, len(result))
            return self._sequence([self._value(*pair, given, is_paid) for pair in zip(result, parts)], type_)
        if type(result) not in (*CONSTANTS, Device, NamedDtype):
            raise UnknowableError("it is an object of torch's that only a script can use")
        return NamedDtype(result) if type_ is types.DTYPE else result

    def _foretold(self, fact: Fact, type_: Type, source: Tensor | None) -> Any:
        if type_ is TENSOR or type(fact) is TensorFact:
            tensor = _tensor_of(as_tensor(fact))
            return self._store.share(tensor, source) if source else tensor
        if type(fact) is Items and run_in(fact.items) is None:
            pairs = zip(fact.items, _parts(type_, len(fact.items)))
            return self._sequence([self._foretold(*pair, source) for pair in pairs], type_)
        if isinstance(type_, types.TupleType | types.NamedTupleType):
            return self._sequence([self._foretold(UNKNOWN, part, source) for part in type_.elements], type_)
        if type_ is types.NONE or (fact is not None and type(fact) in CONSTANTS):
            return NamedDtype(fact) if type_ is types.DTYPE else None if type_ is types.NONE else fact
        return Unknown(ELEMENTS_UNKNOWN)

    def _sequence(self, items: list[Any], type_: Type) -> Any:
        """Where a script has a list, eager torch has a tuple."""
        if not isinstance(type_, types.NamedTupleType):
            return tuple(items)
        if type_ not in self._records:
            self._records[type_] = cls = Class(type_.name, None, self._module, 0, None, {}, kind="named tuple")
            add_fields(cls, tuple(type_.fields), {})
            cls.mro.append(cls)
        record = Record(items)
        record.cls = self._records[type_]
        return record


def _type_of(value: Any) -> Type | None:
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise OverflowError("the number does not fit the 64 bits of an int")
    return {Tensor: TENSOR, Device: types.DEVICE, Unknown: types.INT, **LITERAL_TYPES}.get(type(value))


def _parts(type_: Type, count: int) -> Sequence[Type]:
    if isinstance(type_, types.TupleType | types.NamedTupleType):
        return type_.elements
    return [type_.parts[0] if type_.parts else types.ANY] * count


def _written(layout: Any, parameters: list[ast.arg]) -> ast.expr:
    if isinstance(layout, Type):
        parameters.append(ast.arg(f"p{len(parameters)}", Known(layout)))
        return ast.Name(parameters[-1].arg, ast.Load())
    kind, *parts = layout
    if kind is ast.Constant:
        return ast.Constant(parts[0])
    items = [_written(part, parameters) for part in parts]
    if kind is ast.Slice:
        return ast.Slice(*(None if getattr(item, "value", 0) is None else item for item in items))
    display: ast.expr = kind(items, ast.Load())
    return display


def _statements(operation: _Operation, operands: list[Any], keywords: list[ast.keyword]) -> list[ast.stmt]:
    kind, name, _ = operation
    value: ast.expr
    if kind == "function":
        root, *path = name.split(".")
        value = ast.Name(root, ast.Load())
        for part in path:
            value = ast.Attribute(value, part, ast.Load())
        value = ast.Call(value, operands, keywords)
    elif kind != "special":
        value = ast.Attribute(operands[0], name, ast.Load())
        value = ast.Call(value, operands[1:], keywords) if kind == "method" else value
    elif name == "getitem":
        value = ast.Subscript(operands[0], operands[1], ast.Load())
    elif name == "setitem":
        return [ast.Assign([ast.Subscript(operands[0], operands[1], ast.Store())], operands[2])]
    elif operation.is_in_place:
        target = ast.Name(operands[0].id, ast.Store())
        return [ast.AugAssign(target, _OPERATORS[name[1:]](), operands[1]), ast.Return(operands[0])]
    elif name not in _OPERATORS:
        raise UnknowableError(f"ndscript does not apply `__{name}__` to a tensor")
    elif isinstance(sign := _OPERATORS[name](), ast.cmpop):
        value = ast.Compare(operands[0], [sign], operands[1:])
    else:
        value = ast.UnaryOp(sign, *operands) if len(operands) == 1 else ast.BinOp(operands[0], sign, operands[1])
    return [ast.Return(value)]


def _reached(function: ir.Function, seen: set[ir.Function]) -> Iterator[Any]:
    seen.add(function)
    for node in walk(function.body):
        yield node
        if isinstance(node, ir.Call) and node.function not in seen:
            yield from _reached(node.function, seen)


def _argument(value: Any) -> Any:
    if type(value) is list:
        return [_argument(item) for item in value]
    return value.array if type(value) is Tensor else int(value) if type(value) is NamedDtype else value


def _fact_of(value: Any) -> Fact:
    if type(value) is Tensor:
        shape = ANY_SHAPE if value.shape is None else tuple(UNKNOWN if size is None else size for size in value.shape)
        return TensorFact(value.dtype, shape)
    if type(value) is list:
        return Items(bounded(map(_fact_of, value)))
    return int(value) if type(value) is NamedDtype else value if type(value) in CONSTANTS else UNKNOWN


def _tensor_of(fact: TensorFact) -> Tensor:
    shape = None if fact.rank is None else tuple(size if type(size) is int else None for size in fact.shape)
    return Tensor(fact.dtype if fact.dtype in CODES else None, shape)


def _tensors_in(fact: Fact) -> list[Tensor]:
    facts = fact.items if type(fact) is Items else [fact]
    return [_tensor_of(item) for item in facts if type(item) is TensorFact]
