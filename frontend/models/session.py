"""A check that builds objects, and checks their methods for them."""

from __future__ import annotations

import ast
import math
import os
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import headers, names, tidy
from ndscript.frontend.checker.context import Context, MakeEvaluator
from ndscript.frontend.checker.definitions import ClassInfo, Routine, name_span, type_of
from ndscript.frontend.checker.entities import Missing
from ndscript.frontend.checker.evaluated import definition_of
from ndscript.frontend.diagnostics import CheckError, Diagnostic, Label
from ndscript.frontend.evaluator.protocols import Evaluating, EvaluationError
from ndscript.frontend.evaluator.values import Class, Function, Instance, Property, Unknown
from ndscript.frontend.ir_walk import walk
from ndscript.frontend.models import attributes, calls, eager, tables
from ndscript.frontend.models.concrete import ConcreteClass, ConcreteClasses
from ndscript.frontend.models.constructors import builds_a_model
from ndscript.frontend.models.state import BaseModelSession
from ndscript.frontend.modules.index import Definition, Module, Unparsed
from ndscript.frontend.signatures import OperatorTable
from ndscript.frontend.source import Span
from ndscript.frontend.syntax import ParseError, parse_expression
from ndscript.typesys.types import ERROR, Type

# Once a value is unknown, the types of others may be mere guesses. These end the codes that depend on them.
_FOLLOWING_ON = ("-type", "-type-mismatch", "-operand")
_MOST_VARIANTS = 32
_OVERLOADS = {"torch._jit_internal._overload_method", "torch.jit._overload_method"}


def _has_errors(found: list[Diagnostic]) -> bool:
    return any(item.severity == "error" for item in found)


def _certain(routine: Routine, unknown_reads: list[Span]) -> list[Diagnostic]:
    """Its diagnostics, without those that come of not knowing: an attribute that decides a branch or a range, say."""
    places, doubtful = {(span.line, span.column) for span in unknown_reads}, set[int]()
    for node in ast.walk(routine.node) if places and routine.diagnostics else ():
        match node:
            case ast.If(test) | ast.IfExp(test) | ast.For(iter=ast.Call(ast.Name("range")) as test):
                if any(
                    (part.lineno, part.col_offset) in places for part in ast.walk(test) if type(part) is ast.Attribute
                ):
                    doubtful.update(range(node.lineno, (node.end_lineno or 0) + 1))
    first = min((line for line, _ in places), default=math.inf)
    found = (item for item in routine.diagnostics if item.line not in doubtful and item.code != "not-constant")
    return [item for item in found if item.line < first or not item.code.endswith(_FOLLOWING_ON)]


def _unwrapped(function: Function) -> Function:
    """The checker judges a decorator by its text."""
    for _ in range(16):
        inner = function.attributes.get("__wrapped__")
        function = inner if type(inner) is Function else function
    return function


class ModelSession(BaseModelSession):
    expressions, statements = tables.EXPRESSIONS, tables.STATEMENTS

    def __init__(
        self,
        main: Module,
        operators: OperatorTable,
        prelude: Path,
        make_evaluator: MakeEvaluator,
        is_building: bool = False,
        checks_constructors: bool = True,
    ) -> None:
        super().__init__(main, operators, prelude, make_evaluator)
        self.is_building, self._checks_constructors = is_building, checks_constructors
        self.concrete = ConcreteClasses(self, os.urandom(8).hex())
        self._candidates: dict[Hashable, list[Routine]] = {}
        self._functions: dict[Routine, Function | None] = {}  # Those that may have a second attempt.
        self._variants: dict[Routine, dict[Hashable, Routine]] = {}
        self.unknown_reads, self._has_unknown_arguments = [], False
        self._open: list[Routine] = []
        self._is_finishing = False
        self._exported: dict[Class, list[str]] = {}
        self._sound: set[Routine] = set()
        self._callees: dict[Routine | None, set[Routine]] = {None: set()}

    # What the checker's rules ask.

    def built_attribute(self, cx: Context, owner: ir.Expression, name: str, span: Span) -> ir.Expression | None:
        info = self.infos.get(owner.type)
        return attributes.attribute(cx, info, owner, name, span) if isinstance(info, ConcreteClass) else None

    def call_built(self, cx: Context, callee: ir.Expression, node: ast.Call) -> ir.Expression | None:
        info = self.infos.get(callee.type)
        return calls.call_object(cx, info, callee, node) if isinstance(info, ConcreteClass) else None

    def method(self, info: ClassInfo, name: str) -> Routine | None:
        if not isinstance(info, ConcreteClass):
            return super().method(info, name)
        kind, _, plain = name.rpartition(" ")
        member = info.members.get(plain)
        if kind:
            member = (member.getter if kind == "get" else member.setter) if type(member) is Property else None
        elif plain in info.values:
            return None
        # Those of `nn.Module` and its containers are for constructors.
        is_ours = type(member) is Function and member.module.source.built_in and plain.startswith("__")
        return self.candidates(info, name, member)[0] if type(member) is Function and not is_ours else None

    def candidates(self, info: ConcreteClass, name: str, function: Function) -> list[Routine]:
        if (info, function) not in self._candidates:
            own = _unwrapped(function)
            definition = definition_of(self, own)
            assert definition and isinstance(definition.node, ast.FunctionDef)
            found = self._candidates[info, function] = []
            for header in self._headers(own, definition.module, definition.node):
                found.append(routine := self.new_routine(definition.module, header, info, "method"))
                routine.node, self._functions[routine] = definition.node, own
                # What is overridden or overloaded needs a name of its own.
                is_first = len(found) == 1 and name not in info.methods and self._is_meant(info, name, function)
                info.methods[name if is_first else f"{name.split()[-1]}__{len(info.methods)}"] = routine
        return self._candidates[info, function]

    def _variant(self, routine: Routine, kinds: Mapping[str, Type]) -> Routine | None:
        variants, key, info = self._variants.setdefault(routine, {}), frozenset(kinds.items()), routine.owner
        if key not in variants and len(variants) < _MOST_VARIANTS:
            header = eager.annotated(routine.node, kinds)
            variants[key] = variant = self.new_routine(routine.module, header, info, routine.role)
            self._functions[variant] = self._functions.get(routine)
            if info:
                info.methods[f"{header.name}__{len(info.methods)}"] = variant
        return variants.get(key)

    def specialised(self, routine: Routine, kinds: Mapping[str, Type]) -> Routine | None:
        variant = self._variant(routine, kinds)
        return variant if variant and self._passes(variant) else None

    def _passes(self, routine: Routine) -> bool:
        """Checks it, and withdraws the call if it has errors."""
        self.check_now(routine)
        if has_errors := _has_errors(routine.diagnostics):
            self._callees[self._open[-1] if self._open else None].discard(routine)
        return not has_errors

    def _is_meant(self, info: ConcreteClass, name: str, function: Function) -> bool:
        return " " in name or info.members.get(name) is function

    def _headers(self, function: Function, module: Module, node: ast.FunctionDef) -> list[ast.FunctionDef]:
        """As in torch.jit, the defaults of an overload are those of the body's own header."""
        body = function.owner.node.body if function.owner and function.owner.node else []
        namesakes = (item for item in body if isinstance(item, ast.FunctionDef) and item.name == node.name)
        stubs = [copy(item) for item in namesakes if headers.decorators(self.top_level(module), item) & _OVERLOADS]
        for stub in stubs:
            stub.decorator_list, stub.args = [], copy(stub.args)
            stub.args.defaults = stub.args.defaults or node.args.defaults[-len(stub.args.args) + 1 :]
        return stubs or [node]

    def defining_class(self) -> Class | None:
        function = self._functions.get(self._open[-1]) if self._open else None
        return function.owner if function else None

    def reach(self, routine: Routine) -> ir.Function:
        is_called = routine.owner is None or routine in self._functions  # A script's own class is checked whole.
        if self._open or not (is_called and self._is_finishing):  # Being taken off the queue is no call.
            self._callees[self._open[-1] if self._open and is_called else None].add(routine)
        return super().reach(routine)

    def _check(self, routine: Routine) -> None:
        """A method is TorchScript, or else runs in eager torch because a flag keeps it from the branch that is not."""
        around, self.unknown_reads = (self.folds_attributes, self.unknown_reads), []
        self._open.append(routine)
        try:
            for folds in (False, True) if routine in self._functions else (False,):
                self.folds_attributes, self._callees[routine] = folds, set()
                super()._check(routine)
                if self._has_unknown_arguments:
                    routine.diagnostics = _certain(routine, self.unknown_reads)
                if not _has_errors(routine.diagnostics):
                    break
        finally:
            self.folds_attributes, self.unknown_reads = around
            self._open.pop()
        if isinstance(routine.owner, ConcreteClass):
            routine.diagnostics = [_in_users_text(item, routine.owner) for item in routine.diagnostics]
            routine.diagnostics += self._note_assignments(routine.function)

    def _note_assignments(self, function: ir.Function) -> Iterator[Diagnostic]:
        """What is assigned is never taken for a constant, and what has been taken for one cannot be assigned."""
        for node in walk(function.body):
            if isinstance(node, ir.SetAttribute) and isinstance(info := self.infos.get(node.owner.type), ConcreteClass):
                info.written.assigned.add(node.name)
                if node.name in info.built.constants:
                    yield Diagnostic("read-only", f"`{node.name}` is a constant of this `{info.type}`", node.span)

    def finish(self) -> list[Diagnostic]:
        """Forgets what only an attempt that failed has called."""
        try:
            self._is_finishing = True
            super().finish()
        finally:
            self._is_finishing = False
        live, waiting = set[Routine](), list(self._callees[None])
        while waiting:
            if (routine := waiting.pop()) not in live:
                live.add(routine)
                waiting += self._callees.get(routine, ())
        dead = {routine for routine in self.finished if routine not in live}
        self.finished = [routine for routine in self.finished if routine in live]
        unused = {routine.function for routine in dead}
        self.program.functions[:] = [function for function in self.program.functions if function not in unused]
        for routine in dead:
            routine.state = "unreached"
        for info in {routine.owner for routine in live if isinstance(routine.owner, ConcreteClass)}:
            for name, routine in info.methods.items():
                if routine in live and not _has_errors(routine.diagnostics):
                    info.code.methods[name], info.type.methods[name] = routine.function, type_of(routine.function, 1)
        return super().finish()

    # Building.

    def require_sound(self, found: list[Diagnostic]) -> None:
        """Raises `CheckError`, and forgets the methods that were asked for in vain."""
        if _has_errors(found):
            self._callees[None], self.diagnostics[:] = set(self._sound), []
            raise CheckError(tidy(found, honour_comments=False))
        self._sound = set(self._callees[None])

    def _place_of(self, name: str) -> Span:
        found = self.main.lookup(name)
        return name_span(self.main, found.node) if isinstance(found, Definition) else Span(self.main.source, 1, 0, 1, 0)

    def _entered(self, make: Callable[[Evaluating], Any], span: Span, is_exact: bool = True) -> Instance | None:
        assert self.evaluator
        try:
            model = make(self.evaluator)
        except EvaluationError as error:
            self.diagnostics += [error.diagnostic] if error.is_certain or is_exact else []
            return None
        if type(model) is Instance and model.cls.is_module:
            self._enter(self.concrete.of(model))
            return model
        if type(model) is Unknown and is_exact:
            severity: Any = "error" if self.is_building else "warning"
            related = [Label(model.span, "here")] if model.span else []
            message = f"this model cannot be known, since {model.reason}"
            self.diagnostics.append(Diagnostic("not-constant", message, span, severity=severity, related=related))
        elif is_exact:
            advice = "an instance is a call of the module's class, with its arguments, as in `Net(64)`"
            self.diagnostics.append(Diagnostic("invalid-use", "this builds no `nn.Module`", span, help=advice))
        return None

    def _enter(self, info: ConcreteClass) -> None:
        """As in torch.jit: `forward`, and what is marked for export."""
        for each in [found for found in self.infos.values() if isinstance(found, ConcreteClass)]:
            if each.cls not in self._exported:
                methods = ((name, member) for name, member in each.members.items() if type(member) is Function)
                self._exported[each.cls] = [name for name, member in methods if self._is_exported(member)]
            each.built.exported = self._exported[each.cls]
        for name, member in info.members.items():
            if type(member) is Function and (name == "forward" or name in info.built.exported):
                info.built.entries += self.reach_method(info, name)

    def _is_exported(self, function: Function) -> bool:
        node = _unwrapped(function).node
        is_marked = isinstance(node, ast.FunctionDef) and node.decorator_list and not function.module.source.built_in
        return bool(is_marked) and "torch.jit.export" in headers.decorators(self.top_level(function.module), node)  # type: ignore[arg-type]

    def reach_method(
        self, info: ConcreteClass, name: str, positional: Sequence[Type] = (), named: Sequence[tuple[str, Type]] = ()
    ) -> list[ir.Function]:
        """For the host's arguments of these types. Empty where there is only the `forward` of `nn.Module`."""
        if " " in name:
            return [self.reach(routine) for routine in [self.method(info, name)] if routine]
        member = info.members.get(name)
        if type(member) is not Function or (member.module.source.built_in and member.owner is info.cls.mro[-1]):
            return []
        first, *others = found = self.candidates(info, name, member)
        kinds = {} if others else eager.misfits(first, list(positional), dict(named))
        if self._has_unknown_arguments and not others and eager.open_parameters(first) and not self._passes(first):
            kinds = dict.fromkeys(eager.open_parameters(first), ERROR)  # They need not be tensors.
        variant = self._variant(first, kinds) if kinds else None
        return [self.reach(routine) for routine in ([variant] if variant else found)]

    def enter_instance(self, text: str) -> Instance | None:
        """`text` is an expression such as `Net(64)`, with the names of the main file."""
        span = self._place_of(text.partition("(")[0].strip())
        try:
            node = parse_expression(text.strip(), span)
        except ParseError as error:
            message = f"the instance `{text[:80]}` is no expression: {error.diagnostic.message}"
            self.diagnostics.append(Diagnostic("syntax-error", message, span))
            return None
        cx = self.top_level(self.main)
        for callee in (part.func for part in ast.walk(node) if isinstance(part, ast.Call)):
            if isinstance(entity := names.resolve(cx, callee), Missing | Unparsed):
                names.refuse(cx, entity, callee, "a model")
                return None
        return self._entered(lambda evaluator: evaluator.evaluate(self.main, node), span)

    def enter_call(self, name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Instance | None:
        span = self._place_of(name)
        return self._entered(lambda each: each.call(each.global_value(self.main, name), positional, named, span), span)

    @cached_property
    def _bases(self) -> dict[str, bool]:
        """The names that classes of the main file derive from, and whether a module does."""
        found: dict[str, bool] = {}
        for piece in self.main.pieces:
            definition = self.main.lookup(piece.name) if piece.name and re.search(r"\bclass\b", piece.text) else None
            if isinstance(definition, Definition) and isinstance(definition.node, ast.ClassDef):
                for name in (base.id for base in definition.node.bases if isinstance(base, ast.Name)):
                    found[name] = found.get(name) or builds_a_model(self, definition.node.name)
        return found

    def enter_model(self, name: str) -> bool:
        is_base = name in self._bases
        if not builds_a_model(self, name):
            return is_base and self._bases[name]  # A mixin is checked as a part of the module.
        self.program.constructors.append(name)
        if self._checks_constructors:
            self._enter_constructor(name, is_base)
        return True

    def _enter_constructor(self, name: str, is_base: bool) -> None:
        """For any arguments, so that only what is certain is an error. A base may count on what its subclasses add."""
        span, self._has_unknown_arguments = self._place_of(name), True

        def make(evaluator: Evaluating) -> Any:
            callee = evaluator.global_value(self.main, name)
            try:
                model = evaluator.call_with_unknowns(callee, span)
            except EvaluationError:
                if not is_base:
                    raise
                return None
            if type(model) is Instance:
                model.is_open |= is_base
            return model

        self._entered(make, span, is_exact=False)


def _in_users_text(diagnostic: Diagnostic, info: ConcreteClass) -> Diagnostic:
    """What goes wrong inside a layer of `torch.nn` is shown where that layer was made."""
    if not (diagnostic.span.source.built_in and (span := info.built.made_at)):
        return diagnostic
    return Diagnostic(
        diagnostic.code, f"in this `{info.type}`, {diagnostic.message}", span, severity=diagnostic.severity
    )
