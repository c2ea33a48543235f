"""One check: the definitions that it has reached, and the order in which their bodies are checked.

A body waits in a queue, so that a long chain of calls is no deep recursion here. Only a function whose result must be
inferred is checked at its first call.
"""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import bodies, classes, headers, names, typed_dict_classes
from ndscript.frontend.checker.context import BaseSession, Context, MakeEvaluator
from ndscript.frontend.checker.definitions import ClassInfo, Role, Routine, name_span, type_of
from ndscript.frontend.checker.entities import Entity
from ndscript.frontend.checker.inference import Inference
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Assigned, Definition, Module
from ndscript.frontend.signatures import OperatorTable
from ndscript.frontend.source import Span
from ndscript.typesys.types import ERROR, NONE, TENSOR, ClassType, InterfaceType, Type, TypedDictType

# A script that calls into a library which is not TorchScript would otherwise have all of that library reported.
MAX_FOREIGN_FAULTS = 50


class Session(BaseSession):
    def __init__(
        self, main: Module, operators: OperatorTable, prelude: Path, make_evaluator: MakeEvaluator | None = None
    ) -> None:
        super().__init__(main, operators, prelude, make_evaluator)
        self._foreign_faults: set[Span] = set()
        self._counted = 0
        self._waiting: deque[Routine] = deque()
        self._globals: dict[Hashable, Entity] = {}

    def global_name(self, cx: Context, name: str) -> Entity:
        key = (cx.module, name, cx.before)
        if key not in self._globals:
            self._globals[key] = names.global_name(cx, cx.module, name, cx.before)
        return self._globals[key]

    def new_routine(self, module: Module, node: ast.FunctionDef, owner: ClassInfo | None, role: Role) -> Routine:
        cx = self.top_level(module)
        cx.owner = owner
        title = f"{owner.type.name}.{node.name}" if owner else node.name
        function = headers.header(cx, node, title, owner.type if owner and role != "function" else None)
        if role == "class method":
            del function.parameters[0]
        routine = Routine(module, node, function, owner, role)
        marks = headers.decorators(cx, node)
        routine.python_only, routine.abstract = headers.python_only(marks), "abc.abstractmethod" in marks
        if not routine.python_only:
            headers.check_decorators(cx, node)
        if routine.python_only and not function.annotation:
            function.result = TENSOR
        return routine

    def routine_of(self, definition: Definition) -> Routine:
        node = definition.node
        assert isinstance(node, ast.FunctionDef)
        if node not in self.routines:
            # A default may name the function itself, which then finds a header without parameters.
            blank = ir.Function(node.name, name_span(definition.module, node), [], ERROR)
            self.routines[node] = Routine(definition.module, node, blank, None, "function")
            self.routines[node].state = "checking"
            self.routines[node] = self.new_routine(definition.module, node, None, "function")
        return self.routines[node]

    def overloads_of(self, definition: Definition) -> list[Routine]:
        module, node = definition.module, definition.node
        assert isinstance(node, ast.FunctionDef)
        found: list[Routine] = []
        for stub in module.bindings(node.name, definition.position):
            if not (isinstance(stub, Definition) and isinstance(stub.node, ast.FunctionDef)):
                break
            if "torch.jit._overload" in headers.decorators(self.top_level(module), stub.node):
                key = (stub.node, node)
                if key not in self.routines:
                    # As in torch.jit, the defaults are those of the body's own header.
                    arguments = ast.arguments(**{**vars(stub.node.args), "defaults": _defaults(stub.node, node)})
                    merged = ast.FunctionDef(**{**vars(stub.node), "args": arguments})
                    self.routines[key] = self.new_routine(module, merged, None, "function")
                    self.routines[key].node = node
                    headers.check_decorators(self.top_level(module), node)
                found.insert(0, self.routines[key])
        return found

    def class_method(self, info: ClassInfo, name: str) -> Routine:
        if (info, name) not in self.routines:
            owner = next(found for found in info.lineage() if name in found.class_methods)
            routine = self.new_routine(owner.module, owner.class_methods[name], owner, "class method")
            routine.receiver, self.routines[info, name] = info, routine
            info.code.statics[name] = routine.function
        return self.routines[info, name]

    def method(self, info: ClassInfo, name: str) -> Routine | None:
        for owner in info.lineage():
            if name in owner.unread:
                owner.methods[name] = self.new_routine(owner.module, owner.unread.pop(name), owner, "method")
                self._adopt(owner, name)
            if name in owner.methods:
                return owner.methods[name]
        return None

    def class_named(self, entity: Any) -> ClassInfo | None:
        if isinstance(entity, ClassInfo):
            return entity
        if (
            isinstance(entity, Definition)
            and isinstance(entity.node, ast.ClassDef)
            and not self.typed_dict_named(entity)
        ):
            return self.classes.get(entity) or self._declare(entity, classes.declare)
        if isinstance(entity, Assigned) and isinstance(entity.value, ast.Call):
            path = names.path_of(self.top_level(entity.module, entity.position), entity.value.func)
            if path in ("typing.NamedTuple", "collections.namedtuple"):
                return self.classes.get(entity) or self._declare(entity, classes.declare_functional)
        return None

    def typed_dict_named(self, entity: Any) -> TypedDictType | None:
        if not isinstance(entity, Definition | Assigned):
            return None
        if entity not in self.typed_dicts:
            self.typed_dicts[entity] = None
            self.typed_dicts[entity] = typed_dict_classes.declared(self, entity)
        return self.typed_dicts[entity]

    def _declare(self, entity: Definition | Assigned, declare: Any) -> ClassInfo:
        def register(info: ClassInfo) -> None:
            self.classes[entity] = self.infos[info.type] = info
            self.program.classes[info.type] = info.code

        declare(self.top_level(entity.module), entity, register)
        info = self.classes[entity]
        if isinstance(info.type, InterfaceType):
            self.interfaces.append(info.type)
        for name in info.methods:
            self._adopt(info, name)
        for name, routine in info.statics.items():
            info.code.statics[name] = self.reach(routine)
        for name in info.class_methods:
            self.reach(self.class_method(info, name))
        return info

    def _adopt(self, info: ClassInfo, name: str) -> None:
        routine = info.methods[name]
        if isinstance(info.type, InterfaceType):
            routine.state = "done"
            routine.function.result = routine.function.result if routine.function.annotation else NONE
        else:
            info.code.methods[name] = self.reach(routine)
        info.type.methods[name] = type_of(routine.function, skip=1)

    def infer_interface_methods(self, type_: ClassType) -> None:
        for name in [name for interface in self.interfaces for name in interface.methods]:
            if type_ in self.infos and (routine := self.method(self.infos[type_], name)) and routine.owner:
                self.check_now(routine)
                routine.owner.type.methods[name] = type_of(routine.function, skip=1)

    def reach(self, routine: Routine) -> ir.Function:
        if routine.state == "unreached":
            routine.state = "waiting"
            self._waiting.append(routine)
            self.program.functions.append(routine.function)
        return routine.function

    def check_methods_for(self, info: ClassInfo, inference: Inference) -> None:
        self.open_constructors.append(inference)
        for routine in list(info.methods.values()):
            self.check_now(routine)
        self.open_constructors.pop()

    def check_now(self, routine: Routine) -> None:
        self.reach(routine)
        initialiser = routine.owner.methods.get("__init__") if routine.owner else None
        if initialiser and initialiser is not routine and initialiser.state == "waiting":
            self.check_now(initialiser)
        if routine.state == "waiting":
            routine.state = "checking"
            if self.follows(routine.module):
                self._check(routine)
                self._count_faults(routine.diagnostics)
            routine.state = "done"
            self.finished.append(routine)

    def _check(self, routine: Routine) -> None:
        finished = len(self.finished)

        def attempt() -> list[Diagnostic]:
            if routine.node.name == "__init__":  # The methods that an earlier attempt called saw its attributes.
                self.check_again(finished)
            bodies.check_routine(self, routine)
            return routine.diagnostics

        self.guesses.settle(attempt)
        if routine.node.decorator_list:
            if headers.decorators(cx := self.top_level(routine.module), routine.node) & headers.CACHES:
                from ndscript.frontend.checker import caching

                caching.apply(cx, routine)

    def follows(self, module: Module) -> bool:
        self._count_faults(self.diagnostics[self._counted :])
        self._counted = len(self.diagnostics)
        return module.source is self.main.source or len(self._foreign_faults) < MAX_FOREIGN_FAULTS

    def _count_faults(self, found: list[Diagnostic]) -> None:
        errors = (item for item in found if item.severity == "error" and item.span.source is not self.main.source)
        self._foreign_faults.update(item.span for item in errors)

    def check_again(self, since: int) -> None:
        for routine in self.finished[since:]:
            routine.state = "waiting"
            self._waiting.append(routine)
        del self.finished[since:]

    def result_of(self, cx: Context, routine: Routine, span: Span) -> Type:
        self.reach(routine)
        self.first_calls.setdefault(routine.function, (cx.function, span))
        if not routine.result_is_known:
            self.check_now(routine)
        if routine.result_is_known:
            return routine.function.result
        return report_recursion(cx, routine.function, span) if bodies.returns_a_value(routine.node) else NONE

    def finish(self) -> list[Diagnostic]:
        """Checks every body that is waiting. Gives the diagnostics of all that has been reached so far."""
        while self._waiting:
            self.check_now(self._waiting.popleft())
        return [*self.diagnostics, *(found for routine in self.finished for found in routine.diagnostics)]


def report_recursion(cx: Context, function: ir.Function, span: Span) -> Type:
    message = f"`{function.name}` calls itself, so its result needs an annotation"
    return cx.report("needs-annotation", message, span).type


def _defaults(stub: ast.FunctionDef, body: ast.FunctionDef) -> list[Any]:
    """The body's None is no default for a stub's `Tensor`, which it would make optional."""
    if stub.args.defaults or len(stub.args.args) != len(body.args.args):
        return stub.args.defaults
    written = [parameter.annotation for parameter in stub.args.args[len(stub.args.args) - len(body.args.defaults) :]]
    return [
        None if node and ast.unparse(node).split(".")[-1] == "Tensor" and ast.unparse(default) == "None" else default
        for node, default in zip(written, body.args.defaults)
    ]
