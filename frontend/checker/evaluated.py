"""The evaluator's functions, classes and data, in the checker's terms."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Any

from ndscript.frontend import vocabulary
from ndscript.frontend.checker.context import FORMS, LITERAL_TYPES, BaseSession
from ndscript.frontend.checker.entities import Builtin, Entity, Missing, NotConstantError, Partial
from ndscript.frontend.checker.syntax_nodes import Folded, placed
from ndscript.frontend.constants import Device, Member
from ndscript.frontend.evaluator.protocols import Evaluating, EvaluationError
from ndscript.frontend.evaluator.values import (
    Class,
    Function,
    Instance,
    Record,
    Scope,
    StaticMethod,
    Tensor,
    TorchName,
    Unknown,
)
from ndscript.frontend.modules.index import Assigned, Definition, Module
from ndscript.frontend.modules.loader import built_in_modules
from ndscript.frontend.source import Span
from ndscript.typesys.types import EnumType

MAX_ITEMS, MAX_DEPTH = 1_000_000, 40
_CONTAINERS: dict[type, type] = {tuple: tuple, list: list, range: list, set: set, frozenset: set}
_STANDARD = ("builtins", "math")  # The evaluator has Python's own functions and types for these modules.


class NoConstantError(NotConstantError):
    def __init__(self, reason: str = "a script has no type for it", span: Span | None = None) -> None:
        super().__init__(reason, span)


class _Enclosed(Module):
    """A file as a nested function sees it: behind the variables of the calls that made the function."""

    def __init__(self, session: BaseSession, file: Module, scope: Scope) -> None:
        vars(self).update(vars(file))
        self._session, self.file, self._scope = session, file, scope
        self._known: dict[str, Entity] = {}

    def variables(self) -> dict[str, Any]:
        scope: Scope | None = self._scope
        found: dict[str, Any] = {}
        while scope:
            found, scope = scope.variables | found, scope.outer
        return found

    def lookup(self, name: str, before: int | None = None) -> Any:
        if name not in (variables := self.variables()):
            return self.file.lookup(name, before)
        if name not in self._known:
            try:
                self._known[name] = named(self._session, self, name, variables[name])
            except NotConstantError:
                message = f"`{name}`, a variable of the enclosing function, is not a constant"
                self._known[name] = Missing("not-constant", message)
        return self._known[name]

    def is_contested(self, name: str, before: int | None = None, by: Any = ast.If | ast.Try) -> bool:
        return name not in self.variables() and self.file.is_contested(name, before, by)


def _asked(session: BaseSession, question: Callable[[Evaluating], Any]) -> Any:
    if session.evaluator is None:
        raise NotConstantError("it would take running the file to know it")
    try:
        return question(session.evaluator)
    except EvaluationError as error:
        raise NotConstantError(f"working it out fails: {error.diagnostic.message}", error.diagnostic.span) from None


def global_value(session: BaseSession, module: Module, name: str, before: int | None = None) -> Any:
    """This and `value_of` raise `NotConstantError`."""
    file = module.file if isinstance(module, _Enclosed) else module
    return _asked(session, lambda evaluator: evaluator.global_value(file, name, before))


def value_of(session: BaseSession, module: Module, node: ast.expr, before: int | None, known: Mapping[str, Any]) -> Any:
    """`known` has the constants that `node` reads and the file does not define."""
    span, variables = session.top_level(module).span(node), {name: _given(value) for name, value in known.items()}
    if isinstance(module, _Enclosed):
        variables, module = module.variables() | variables, module.file
    if not variables:
        return _asked(session, lambda evaluator: evaluator.evaluate(module, node, before))
    function = ast.Lambda(ast.arguments([], [ast.arg(name) for name in variables], None, [], [], None, []), node)
    closure = value_of(session, module, placed(function, span), before, {})
    return _asked(session, lambda evaluator: evaluator.call(closure, [*variables.values()], {}, span))


def _given(constant: Any) -> Any:
    if hasattr(constant, "__array__"):
        return Tensor(constant.dtype.name, constant.shape, constant.copy())
    return Unknown("it is a member of an enum") if isinstance(constant, Member) else constant


def named(session: BaseSession, module: Module, name: str, value: Any, annotation: ast.expr | None = None) -> Entity:
    """What a name stands for that holds `value`. Raises `NotConstantError`."""
    if type(value) is Class and value.module.source.built_in and value.module.path:
        return Builtin(f"{value.module.path.parent.name}.{value.name}")
    if entity := entity_of(session, value):
        return entity
    key = (module, name, id(value))  # So that a list is one list, from wherever it is read.
    if key not in session.evaluated:
        node = placed(Folded(bounded_constant(session, value)), Span(module.source, 1, 0, 1, 0))
        session.evaluated[key] = value, Assigned(module, name, node, annotation, 0)
    return session.evaluated[key][1]


def computed(session: BaseSession, assigned: Assigned, attributes: list[str]) -> Entity | None:
    """None where the name holds data, which is read as any constant is."""
    try:
        value = global_value(session, assigned.module, assigned.name)
        if not attributes:
            return named(session, assigned.module, assigned.name, value) if entity_of(session, value) else None
        if type(value) not in (Instance, Record, TorchName) or (type(value) is Instance and value.cls.kind == "enum"):
            return None
        node: ast.expr = ast.Name(assigned.name, ast.Load())
        for name in attributes:
            node = ast.Attribute(node, name, ast.Load())
        span = session.top_level(assigned.module).span(assigned.value)
        value = value_of(session, assigned.module, placed(node, span), None, {})
        return named(session, assigned.module, ".".join([assigned.name, *attributes]), value)
    except NotConstantError:
        return None


def definition_of(session: BaseSession, value: Function | Class) -> Definition | None:
    """None for a class that has no text."""
    if value not in session.definitions and value.node is not None:
        module, node = value.module, value.node
        if isinstance(node, ast.Lambda):
            span = session.top_level(module).span(node)
            node = placed(ast.FunctionDef("lambda", node.args, [ast.Return(node.body)], [], None, None), span)
        if value.scope:  # Each run of the statement has made another.
            module, node = _Enclosed(session, module, value.scope), copy(node)
        session.definitions[value] = Definition(module, node, value.position)
    return session.definitions.get(value)


def entity_of(session: BaseSession, value: Any) -> Entity | None:
    """None for data."""
    if isinstance(value, StaticMethod):
        return entity_of(session, value.function)
    if isinstance(value, TorchName):
        return _of_torch(session, value.path)
    if isinstance(value, partial):
        return _partial(session, value)
    if isinstance(value, Function | Class):
        return definition_of(session, value)
    if callable(value) and getattr(value, "__module__", None) in _STANDARD:
        return Builtin(f"{value.__module__}.{value.__name__}")
    return None


def _of_torch(session: BaseSession, path: str) -> Entity:
    home, _, name = path.rpartition(".")
    if home in vocabulary.PRELUDE_MODULES and not name.startswith("_") and path not in FORMS:
        for module in built_in_modules(session.prelude / home):
            if name in module.source.text and module.lookup(name):
                return session.global_name(session.top_level(module), name)
    return Builtin(path)


def _partial(session: BaseSession, value: partial[Any]) -> Partial | None:
    if (function := entity_of(session, value.func)) is None:
        return None
    try:
        positional = tuple(named(session, session.main, "the argument", item) for item in value.args)
        keywords = tuple((name, named(session, session.main, name, item)) for name, item in value.keywords.items())
    except NotConstantError:
        return None
    return Partial(function, positional, keywords)


def _weight(value: Any, budget: int, depth: int = 0) -> int:
    """How many values `value` would hold if written out, counting no further than `budget`."""
    if depth > MAX_DEPTH:
        return budget + 1
    if type(value) is str:
        return 1 + len(value) // 8
    total = 1
    for item in value.items() if isinstance(value, dict) else value if isinstance(value, list | tuple | set) else ():
        total += _weight(item, budget - total, depth + 1)
        if total > budget:
            break
    return total


def bounded_constant(session: BaseSession, value: Any) -> Any:
    """A small value may hold one list many times over, and a constant is written out."""
    weight = _weight(value, min(MAX_ITEMS, session.folding_budget))
    session.folding_budget -= weight
    if weight > MAX_ITEMS or session.folding_budget < 0:
        raise NotConstantError("the file's constants are too large")
    return constant_of(session, value)


def constant_of(session: BaseSession, value: Any) -> Any:
    """As `ir.Constant` holds it. Raises `NoConstantError`."""
    kind = type(value)
    if kind in LITERAL_TYPES or kind is Device:
        return value
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](constant_of(session, item) for item in value)
    if isinstance(value, dict) and not hasattr(value, "default_factory"):
        return {constant_of(session, key): constant_of(session, item) for key, item in value.items()}
    if kind is Tensor and not value.is_numpy:
        if value.array is None:
            raise NoConstantError("the tensor is too large, or its elements are unknown")
        return value.array
    if kind is Instance and value.cls.kind == "enum":
        info = session.class_named(definition_of(session, value.cls))
        if info and isinstance(info.type, EnumType) and value.attributes["_name_"] in info.type.values:
            return Member(info.type, value.attributes["_name_"])
    if kind is Unknown:
        raise NoConstantError(value.reason, value.span)
    raise NoConstantError
