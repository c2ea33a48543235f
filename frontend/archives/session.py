"""The check of one archive, which goes on for as long as the model lives: a method is checked when first needed."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from ndscript.frontend import ir
from ndscript.frontend.archives import declarations, forms, operators
from ndscript.frontend.archives.catalogue import Catalogue, CodeFile, Entry, Lines
from ndscript.frontend.archives.declarations import ArchivedClass
from ndscript.frontend.archives.journal import Journal
from ndscript.frontend.archives.state import BaseArchiveSession
from ndscript.frontend.checker import bodies, tidy, typing_forms
from ndscript.frontend.checker.context import Context, literal
from ndscript.frontend.checker.definitions import ClassInfo, Routine, type_of
from ndscript.frontend.checker.entities import Builtin, Missing
from ndscript.frontend.checker.guesses import Guesses
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.diagnostics import CheckError, Diagnostic
from ndscript.frontend.ir_walk import walk
from ndscript.frontend.modules.index import Assigned, Definition
from ndscript.frontend.signatures import OperatorTable
from ndscript.frontend.source import Span
from ndscript.frontend.syntax import ParseError, parse_expression
from ndscript.typesys.schema import foreign_type
from ndscript.typesys.types import ERROR, ClassType, InterfaceType, Type

_P = ParamSpec("_P")
_T = TypeVar("_T")
HOST_CLASSES = "__torch__.torch.classes."
_OPAQUE_TYPES = ("Capsule", "Stream", "Storage", "AnyClassType", "AnyEnumType")


def _whole_or_not_at_all(
    check: Callable[Concatenate[ArchiveSession, _P], _T],
) -> Callable[Concatenate[ArchiveSession, _P], _T]:
    """For the ways into a session, which never call one another. A check that is cut short leaves nothing behind."""

    @wraps(check)
    def guarded(session: ArchiveSession, /, *positional: _P.args, **named: _P.kwargs) -> _T:
        session._journal.take_back()  # A second Ctrl-C may have cut even that short.
        session.guesses = Guesses()
        try:
            session._journal.begin(session, session.program)
            result = check(session, *positional, **named)
        except CheckError:
            session._journal.keep()
            raise
        except BaseException:
            session._journal.take_back()
            raise
        session._journal.keep()
        return result

    return guarded


class ArchiveSession(BaseArchiveSession):
    def __init__(self, catalogue: Catalogue, version: int, table: OperatorTable, prelude: Path) -> None:
        super().__init__(catalogue, version, table, prelude)
        self.foreign: set[Type] = set()  # The classes that are written in C++, as far as they have been mentioned.
        self.custom: list[ClassType] = []  # Those of them that the host's libraries supply.
        self.reassigned |= catalogue.assigned
        self._named: dict[str, Any] = {}
        self._tags: dict[str, Type] = {}
        self._header_faults: dict[ast.AST, list[Diagnostic]] = {}
        self._faults: dict[ir.Function, list[Diagnostic]] = {}
        self._settled = 0
        self._reshapes_are_judged = False
        self._journal = Journal()

    # What the checker's rules ask.

    def global_name(self, cx: Context, name: str) -> Any:
        if name in self._named:
            return self._named[name]
        if name.startswith("__torch__."):
            return self._definition(name)
        if name.startswith(("torch.", "ops.")):
            return self._named.setdefault(name, operators.callee(self, name))
        if name in _OPAQUE_TYPES:
            return self._alias(name, self._foreign(name))
        return Builtin(forms.NAMES[name]) if name in forms.NAMES else super().global_name(cx, name)

    def overloads_of(self, definition: Definition) -> list[Routine]:
        return super().overloads_of(definition) if definition.module.source.built_in else []

    def routine_of(self, definition: Definition) -> Routine:
        if definition.node in self.routines:
            return self.routines[definition.node]
        with self._faults_of(definition.node):
            return super().routine_of(definition)

    def method(self, info: ClassInfo, name: str) -> Routine | None:
        if not isinstance(info, ArchivedClass):
            return super().method(info, name)
        if name not in info.routines:
            if name in info.method_lines:
                node = self._function(info.entry.file, info.method_lines[name], name)
                if name == "__enter__" and info.entry.name.endswith(".amp.autocast_mode.autocast"):
                    node.body = [_refusal_of_autocast(info.entry.file.line_span(node.lineno)), *node.body]
            elif name.startswith("get ") and name[4:] in info.constant_lines:
                node = self._getter(info, name[4:])
            else:
                return None
            self._journal.note(partial(_forget_method, info, name))
            with self._faults_of(node):
                info.routines[name] = routine = self.new_routine(info.module, node, info, "method")
            info.type.methods[name] = type_of(routine.function, skip=1)
            if isinstance(info.type, InterfaceType):
                routine.state = "done"
        return info.routines[name]

    def reach(self, routine: Routine) -> ir.Function:
        if routine.state in ("unreached", "waiting"):
            self._journal.note(partial(setattr, routine, "state", routine.state))
        return super().reach(routine)

    def infer_interface_methods(self, type_: ClassType) -> None:
        for name in [name for interface in self.interfaces for name in interface.methods]:
            if type_ in self.infos:
                self.method(self.infos[type_], name)

    # Reading definitions.

    def _definition(self, name: str) -> Any:
        if name.startswith(HOST_CLASSES):
            custom = self.operators.custom_class(name.removeprefix("__torch__."))
            self.custom += [custom] if custom else []
            return self._alias(name, custom or self._foreign(name))
        entry = self.catalogue.find(name)
        if entry is None:
            return Missing("undefined-name", f"the archive does not define `{name[:200]}`")
        if entry.base is None:
            node = self._function(entry.file, entry.lines, name.rpartition(".")[2])
            return self._named.setdefault(name, Definition(entry.file, node, 0))
        cx = self.top_level(entry.file)
        self._named[name] = info = declarations.new_class(self, cx, entry)
        self.infos[info.type], self.program.classes[info.type] = info, info.code
        declarations.read_members(self, cx, info)
        if isinstance(info.type, InterfaceType):
            self.interfaces.append(info.type)
            for method in info.method_lines:
                self.method(info, method)
        return info

    def _foreign(self, name: str) -> Type:
        self.foreign.add(found := foreign_type(name))
        return found

    def _alias(self, name: str, type_: Type) -> Assigned:
        known = placed(Known(type_), Span(self.main.source, 1, 0, 1, 0))
        self._named[name] = alias = Assigned(self.main, name, known, None, 0)
        return alias

    def _function(self, file: CodeFile, lines: Lines, name: str) -> ast.FunctionDef:
        """One that cannot be parsed is an empty function with that fault."""
        try:
            node = self._parsed_function(file, lines)
            assert isinstance(node, ast.FunctionDef)
        except ParseError as error:
            node = _method_node(name, [], None, file.line_span(lines.first))
            self._header_faults[node] = [error.diagnostic]
        return node

    def _getter(self, info: ArchivedClass, name: str) -> ast.FunctionDef:
        span, faults = info.entry.file.line_span(info.constant_lines[name]), len(self.diagnostics)
        found = declarations.CONSTANT.match(span.source.line(span.line))
        assert found is not None
        written, value = (self.parsed_text(text, span) for text in found.groups()[1:])
        node = _method_node(name, [ast.Return(value)], written, span)
        self._header_faults[node] = self.diagnostics[faults:]
        return node

    @contextmanager
    def _faults_of(self, node: ast.AST) -> Iterator[None]:
        """What is wrong with a header counts against that function alone."""
        start = len(self.diagnostics)
        yield
        if faults := self.diagnostics[start:]:
            self._header_faults.setdefault(node, []).extend(faults)

    # What the runtime asks.

    @_whole_or_not_at_all
    def is_a(self, found: Type, wanted: Type) -> bool:
        if isinstance(found, ClassType) and isinstance(wanted, InterfaceType):
            self.infer_interface_methods(found)
        return found.is_subtype_of(wanted)

    @_whole_or_not_at_all
    def header(self, info: ArchivedClass, name: str) -> ir.Function | None:
        """A method, whose body need not have been checked."""
        routine = self.method(info, name)
        return routine.function if routine else None

    @_whole_or_not_at_all
    def class_of(self, name: str) -> ArchivedClass | None:
        """Raises `CheckError` if its declarations are faulty."""
        start = len(self.diagnostics)
        found = self.global_name(self.top_level(self.main), name)
        _require_sound(self.diagnostics[start:])
        return found if isinstance(found, ArchivedClass) else None

    def type_named(self, text: str) -> Type:
        """The type in a pickle's tag. Raises `CheckError`."""
        return self._tags.get(text) or self._tags.setdefault(text, self._read_tag(text))

    @_whole_or_not_at_all
    def _read_tag(self, text: str) -> Type:
        cx, start = self.top_level(self.main), len(self.diagnostics)
        node = self.parsed_text(text, cx.function.span)
        found = typing_forms.plain_type(cx, node) if node else ERROR
        _require_sound(self.diagnostics[start:])
        return found

    @_whole_or_not_at_all
    def checked(self, info: ArchivedClass, name: str) -> ir.Function:
        """A method, with all that it calls. Raises `CheckError` if any of that has errors."""
        routine = self.method(info, name)
        assert routine is not None
        function = self.reach(routine)
        self._settle()
        if self.reshapes and not self._reshapes_are_judged:
            self._check_everything()
        if self._faults:
            _require_sound([fault for reached in _reached(function) for fault in self._faults.get(reached, ())])
        return function

    @_whole_or_not_at_all
    def check_everything(self) -> list[Diagnostic]:
        """The diagnostics of every function and method of the archive."""
        return self._check_everything()

    def _check_everything(self) -> list[Diagnostic]:
        for entry in self.catalogue:
            self._reach_all(entry)
        found = self._settle()
        # Whether a change of shape can be seen depends on every caller, so it is judged once, on the whole archive.
        if self.reshapes and not self._reshapes_are_judged:
            from ndscript.frontend.checker.reshaping import refuse_visible_reshapes

            self._reshapes_are_judged = True
            self.diagnostics += refuse_visible_reshapes(self.program)
        stray = "only classes and functions belong at the top of an archive's code"
        strays = [Diagnostic("unsupported", stray, span) for span in self.catalogue.strays]
        faults = [fault for listed in self._header_faults.values() for fault in listed]
        return tidy([*found, *self.diagnostics, *faults, *strays], honour_comments=False)

    @_whole_or_not_at_all
    def missing_operators(self) -> list[str]:
        """The check stops at the first that a block calls, so the text is searched for the rest."""
        self._check_everything()
        named = operators.absent_operators("\n".join(self.catalogue.texts.values()), self)
        return sorted(named | {name for name in self.missing if name.partition(".")[0] not in named})

    def _reach_all(self, entry: Entry) -> None:
        try:
            found = self.global_name(self.top_level(self.main), entry.name)
        except RecursionError:
            message = "classes are nested in one another too deeply"
            self.diagnostics.append(Diagnostic("too-complex", message, entry.file.line_span(entry.lines.first)))
            return
        if isinstance(found, Definition):
            self.reach(self.routine_of(found))
        for name in found.method_lines if isinstance(found, ArchivedClass) else ():
            if routine := self.method(found, name):
                self.reach(routine)

    def _settle(self) -> list[Diagnostic]:
        """Checks what is waiting. A function with errors gets a body that no later pass can trip over."""
        found = self.finish()
        for routine in self.finished[self._settled :]:
            faults = self._header_faults.get(routine.node) or routine.diagnostics
            if errors := [fault for fault in faults if fault.severity == "error"]:
                function = routine.function
                self._faults[function] = errors
                function.body = [
                    bodies.raising("RuntimeError", [literal(errors[0].message, function.span)], function.span)
                ]
        self._settled = len(self.finished)
        return found


def _forget_method(info: ArchivedClass, name: str) -> None:
    info.routines.pop(name, None)
    info.type.methods.pop(name, None)


def _method_node(name: str, body: list[ast.stmt], result: ast.expr | None, span: Span) -> ast.FunctionDef:
    arguments = ast.arguments([], [ast.arg("self")], None, [], [], None, [])
    return placed(ast.FunctionDef(name, arguments, body, [], result, None), span)


def _refusal_of_autocast(span: Span) -> ast.stmt:
    """The class does nothing by itself: torch knows it by name, and changes the dtypes on the device that it names."""
    error = parse_expression('NotImplementedError("ndscript does not implement autocast on the CPU")', span)
    return placed(
        ast.If(parse_expression('self._enabled and self.device == "cpu"', span), [ast.Raise(error)], []), span
    )


def _require_sound(found: list[Diagnostic]) -> None:
    if errors := [item for item in found if item.severity == "error"]:
        raise CheckError(tidy(errors, honour_comments=False))


def _reached(start: ir.Function) -> list[ir.Function]:
    found, seen = [start], {start}
    for function in found:
        for node in walk(function.body):
            if isinstance(node, ir.Call | ir.FunctionValue) and node.function not in seen:
                seen.add(node.function)
                found.append(node.function)
    return found
