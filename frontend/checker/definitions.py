"""The checker's records of the functions and classes that a script reaches."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Assigned, Module
from ndscript.frontend.source import Span
from ndscript.typesys.relations import erased
from ndscript.typesys.types import FunctionType, NamedType

Role = Literal["function", "method", "class method"]


class Routine:
    """A function, from its header to its checked body."""

    def __init__(
        self, module: Module, node: ast.FunctionDef, function: ir.Function, owner: ClassInfo | None, role: Role
    ) -> None:
        self.module = module
        self.node = node
        self.function = function
        self.owner = owner
        self.role = role
        self.receiver: ClassInfo | None = owner  # What `cls` is in a class method.
        self.state: Literal["unreached", "waiting", "checking", "done"] = "unreached"
        self.python_only: str | None = None  # The decorator that keeps its body out of the script.
        self.abstract = False
        self.diagnostics: list[Diagnostic] = []

    @property
    def result_is_known(self) -> bool:
        return self.function.annotation is not None or self.python_only is not None or self.state == "done"


class Rest(NamedTuple):
    """The meaning of a list that `*` took from a tuple. It still serves as one, and the run checks its length."""

    length: int | None


class DataField(NamedTuple):
    """A field of a dataclass, with the options of `dataclasses.field`."""

    target: ast.expr
    annotation: ir.Annotation
    default: ast.expr | None
    is_argument: bool  # An `InitVar`, which goes to `__post_init__` and is no attribute.
    kw_only: bool
    init: bool = True
    repr: bool = True
    compare: bool = True


class ClassInfo:
    def __init__(
        self, type_: NamedType, module: Module, span: Span, origin: str, base: ClassInfo | None = None
    ) -> None:
        self.type = type_
        self.module = module
        self.span = span
        self.base = base
        self.code = ir.Class(type_, origin)
        self.methods: dict[str, Routine] = {}  # A property is `get NAME` and `set NAME`.
        # Checked only if called: those kept out of the script, and those of enums and named tuples.
        self.unread: dict[str, ast.FunctionDef] = {}
        self.statics: dict[str, Routine] = {}
        self.class_methods: dict[str, ast.FunctionDef] = {}
        self.constants: dict[str, Assigned] = {}
        self.declared: dict[str, ir.Annotation] = {}  # Attributes annotated in the body of the class.
        self.assigned_at: dict[str, Span] = {}
        self.fields: list[ir.Parameter] = []  # Of a named tuple.
        self.data_fields: dict[str, DataField] = {}
        self.used_through_instances: dict[str, Span] = {}
        self.denied: dict[str, Span] = {}  # Names for which `hasattr` was found false.
        self.frozen = False
        self.final = False  # No class can derive from it, so a call of a method knows its function.
        self.broken = False  # It was reported, so whatever it seems to lack is no further error.

    def lineage(self) -> Iterator[ClassInfo]:
        info: ClassInfo | None = self
        while info:
            yield info
            info = info.base

    def find(self, table: str, name: str) -> Any:
        """The entry for `name` in one of the tables above, here or in a base class."""
        return next((getattr(info, table)[name] for info in self.lineage() if name in getattr(info, table)), None)

    def with_shapes(self, name: str, written: ir.Annotation) -> ir.Annotation:
        """Keeps the shapes in the annotation of a field or an attribute, for the shape pass and the host's calls."""
        if erased(written.type) is not written.type:
            self.code.annotations.setdefault(name, written)
        return written

    def member_names(self) -> set[str]:
        tables = ("methods", "unread", "statics", "class_methods", "constants", "declared", "assigned_at")
        return {name.split()[-1] for info in self.lineage() for table in tables for name in getattr(info, table)}


def type_of(function: ir.Function, skip: int = 0) -> FunctionType:
    return FunctionType([parameter.type for parameter in function.parameters[skip:]], function.result)


def name_span(module: Module, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> Span:
    line = module.source.line(node.lineno)
    keyword_end = line.find(" ", node.col_offset) + 1
    start = max(line.find(node.name, keyword_end), node.col_offset)
    return Span(module.source, node.lineno, start, node.lineno, start + len(node.name))
