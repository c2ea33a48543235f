"""The state of a check and of one function in it, and the tables through which the rules reach each other.

The rules for expressions and statements are mutually recursive. Each registers itself for its kind of node, and calls
`Context.expression` or `Context.block` for the rest, so that their modules need not import one another in a circle.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ndscript.frontend import ir
from ndscript.frontend.checker.definitions import ClassInfo, Role, Routine
from ndscript.frontend.checker.editing import Editing
from ndscript.frontend.checker.entities import Entity
from ndscript.frontend.checker.flow import Binding, Changes, Flow, Place
from ndscript.frontend.checker.guesses import Guesses
from ndscript.frontend.checker.inference import Inference
from ndscript.frontend.checker.scopes import Scope
from ndscript.frontend.constants import NamedDtype
from ndscript.frontend.diagnostics import Diagnostic, Edit
from ndscript.frontend.modules.index import Assigned, Definition, Module
from ndscript.frontend.modules.loader import Loader
from ndscript.frontend.signatures import OperatorTable, Signature
from ndscript.frontend.source import Span
from ndscript.typesys.types import (
    BOOL,
    COMPLEX,
    DTYPE,
    ERROR,
    FLOAT,
    INT,
    NEVER,
    NONE,
    STR,
    ClassType,
    InterfaceType,
    Type,
    TypedDictType,
)

if TYPE_CHECKING:
    from ndscript.frontend.evaluator.protocols import Evaluating

MakeEvaluator = Callable[[Loader], "Evaluating | None"]
_LEAST_LIKENESS = 0.72  # Of a suggestion to what was written.
MAX_EXPRESSION_DEPTH = 100
MAX_TYPE_SIZE, MAX_TYPE_DEPTH = 5_000, 50
# Loops are checked until their types settle, and loops over mixed tuples once for each item. Nested, that could take
# for ever, so a function may cost this many visits of expressions for each of its characters.
WORK_PER_CHARACTER = 40
LITERAL_TYPES: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX, str: STR, type(None): NONE}
LITERAL_TYPES[NamedDtype] = DTYPE

_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])
EXPRESSIONS: dict[type, Callable[[Context, Any, Type | None], ir.Expression]] = {}
STATEMENTS: dict[type, Callable[[Context, Any], None]] = {}
# Built-in functions that no schema can describe, by their dotted names.
FORMS: dict[str, Callable[[Context, ast.Call, Type | None], ir.Expression]] = {}
_STRICT = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Attribute, ast.Subscript, ast.Tuple, ast.List, ast.Dict)
_CONSTRUCTS = {
    "Await": "`await`",
    "AsyncFunctionDef": "`async def`",
    "AsyncFor": "`async for`",
    "AsyncWith": "`async with`",
    "ClassDef": "a class inside a function",
    "TryStar": "`except*`",
    "TemplateStr": "a template string",
    "Starred": "`*` in this place",
    "Slice": "a slice in this place",
}


def rule(table: dict[Any, Any], *keys: Any) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        table.update(dict.fromkeys(keys, function))
        return function

    return register


class TooComplexError(Exception):
    """Ends the check of a function that is past one of the limits."""

    def __init__(self, message: str, span: Span) -> None:
        self.diagnostic = Diagnostic("too-complex", message, span)


class Loop:
    def __init__(self, mark: int) -> None:
        self.mark = mark
        self.breaks: list[Changes | None] = []
        self.continues: list[Changes | None] = []


class BaseSession(ABC):
    """What the rules share for one check, and what they may ask of it. `session.Session` answers, with their help."""

    is_archive = False  # Where eager torch and torch.jit differ, source follows the one and an archive the other.

    expressions, statements = EXPRESSIONS, STATEMENTS

    def __init__(
        self, main: Module, operators: OperatorTable, prelude: Path, make_evaluator: MakeEvaluator | None = None
    ) -> None:
        self._make_evaluator = make_evaluator
        self.main = main
        self.operators = operators
        self.prelude = prelude
        self.loader = Loader(main)
        self.program = ir.Program(host_classes=operators.host_classes())
        self.editing: Editing | None = None
        self.diagnostics: list[Diagnostic] = []  # Those that belong to no body.
        self.routines: dict[Hashable, Routine] = {}
        self.classes: dict[Hashable, ClassInfo] = {}
        self.infos: dict[Type, ClassInfo] = {}
        self.typed_dicts: dict[Hashable, TypedDictType | None] = {}
        self.open_typed_dicts: set[TypedDictType] = set()  # Whose keys are being read.
        self.interfaces: list[InterfaceType] = []
        self.reassigned: set[str] = set()  # Attributes that a method other than `__init__` assigns.
        self.shared_constants: dict[str, list[tuple[ClassInfo, ir.Expression]]] = {}  # Read through an object.
        self.open_constructors: list[Inference] = []
        self.finished: list[Routine] = []
        self.first_calls: dict[ir.Function | None, tuple[ir.Function, Span]] = {}  # The caller, and the place.
        self.entered: list[str] = []  # The names that were asked for, as scripts.
        # For each exception class that is raised: None, or what is raised in its place and the errors in its code.
        self.stand_ins: dict[Definition, tuple[ClassType, list[Diagnostic]] | None] = {}
        self.on_trial = self.has_handlers = False
        self.guesses = Guesses()
        self.reshapes = False  # Whether any call changes a shape in place.
        # What the rules remember for the length of one check.
        self.members: dict[Hashable, Entity] = {}
        self.definitions: dict[object, Definition] = {}  # Of the evaluator's functions and classes.
        self.star_searches: set[tuple[Module, str]] = set()
        self.constants: dict[Assigned, Any] = {}
        self.evaluated: dict[Hashable, tuple[object, Entity]] = {}
        self.folding_budget = 5_000_000
        self.aliases: dict[Hashable, Type | None] = {}  # None while it is being read.
        self.choices: dict[Hashable, tuple[Signature, bool]] = {}
        self.plain_calls: dict[Hashable, tuple[Signature, Type, list[tuple[Type, Any]]]] = {}
        self.scopes: dict[ast.AST, Scope] = {}
        self.receivers: dict[Hashable, bool] = {}

    @cached_property
    def evaluator(self) -> Evaluating | None:
        """An archive has none."""
        return self._make_evaluator(self.loader) if self._make_evaluator else None

    def built_attribute(self, cx: Context, owner: ir.Expression, name: str, span: Span) -> ir.Expression | None:
        """Of an object that a constructor has built, where the usual rule would not do. See `frontend/models`."""
        return None

    def call_built(self, cx: Context, callee: ir.Expression, node: ast.Call) -> ir.Expression | None:
        return None

    def enter_model(self, name: str) -> bool:
        """Whether `name` builds a model, in a session that can."""
        return False

    def top_level(self, module: Module, before: int | None = None) -> Context:
        """For what stands outside any function: a header, a class, a constant."""
        cx = Context(self, module, ir.Function("", Span(module.source, 1, 0, 1, 0), [], NONE))
        cx.diagnostics, cx.before = self.diagnostics, before
        return cx

    @abstractmethod
    def global_name(self, cx: Context, name: str) -> Entity: ...

    @abstractmethod
    def new_routine(self, module: Module, node: ast.FunctionDef, owner: ClassInfo | None, role: Role) -> Routine: ...

    @abstractmethod
    def routine_of(self, definition: Definition) -> Routine: ...

    @abstractmethod
    def overloads_of(self, definition: Definition) -> list[Routine]:
        """For each `@torch.jit._overload` stub above a function, its header with that function's body."""

    @abstractmethod
    def class_method(self, info: ClassInfo, name: str) -> Routine:
        """A class method is checked once for each class that it is called on, with `cls` as that class."""

    @abstractmethod
    def method(self, info: ClassInfo, name: str) -> Routine | None: ...

    @abstractmethod
    def class_named(self, entity: Any) -> ClassInfo | None:
        """The class that an entity stands for, if it does."""

    @abstractmethod
    def typed_dict_named(self, entity: Any) -> TypedDictType | None: ...

    @abstractmethod
    def infer_interface_methods(self, type_: ClassType) -> None:
        """Whether a class fits an interface depends on results that it may not have declared."""

    @abstractmethod
    def check_methods_for(self, info: ClassInfo, inference: Inference) -> None:
        """Lets the methods of a class show what its open attributes hold."""

    @abstractmethod
    def check_now(self, routine: Routine) -> None: ...

    @abstractmethod
    def check_again(self, since: int) -> None: ...

    @abstractmethod
    def follows(self, module: Module) -> bool:
        """Whether the definitions of a file are still looked into."""

    @abstractmethod
    def result_of(self, cx: Context, routine: Routine, span: Span) -> Type: ...


class Context:
    def __init__(
        self, session: BaseSession, module: Module, function: ir.Function, outer: Context | None = None
    ) -> None:
        self.session = session
        self.module = module
        self.function = function
        self.outer = outer
        self.owner: ClassInfo | None = outer.owner if outer else None
        self.before: int | None = None  # At the top of a file, only the statements before this one have run.
        self.type_arguments: dict[str, Type] = outer.type_arguments if outer else {}  # For the `T` of a generic.
        self.syntax: ast.AST | None = None
        self.diagnostics: list[Diagnostic] = outer.diagnostics if outer else []
        self.flow = Flow()
        self.scopes: list[dict[str, ir.Variable]] = [{}]  # The function's, then one for each open comprehension.
        self.body: ir.Body = []
        self.depth = self.nesting = 0  # Of blocks; of those blocks that Python limits.
        self.loops: list[Loop] = []
        self.loop_heads: dict[ast.AST, dict[Place, Type]] = {}
        self.handlers = 0
        self.is_abstract = False
        self.returns: list[ir.Expression] = []
        self.expected_result: Type | None = None
        self.constructing: ir.Variable | None = None  # `self`, in `__init__`.
        self.pinned: dict[ir.Variable, Binding] = {}  # Shared with a closure, and so of one type from then on.
        self.volatile: set[ir.Variable] = set()  # Assigned by a closure, and so never narrowed by assignment.
        self.stores: dict[str, int] | None = None  # The last line that assigns each name.
        self.only_unpacked: set[str] | None = None  # The variables that are read only by `**`.
        self.globals_read: set[str] = set()
        self.announced: dict[ast.AST, ir.Function] = {}  # Nested functions whose bodies are yet to be checked.
        self.unused: dict[ast.AST, Callable[[], object]] = {}  # Checks those that wait for a use, if none comes.
        self.opened: tuple[ast.AST, ir.Variable] | None = None  # Of such a function: how it calls itself.
        self.is_hidden = False  # While a function that was written outside this one is checked inside it.
        self.escapes = True  # Whether this nested function may be called after the statement that makes it.
        self.inference: Inference = outer.inference if outer else Inference()
        self._outermost: Context = outer._outermost if outer else self
        self._work_left = 100_000
        self._operands: list[ir.Expression] = []  # Those checked so far of the expression in hand.
        self._expression_depth: int = outer._expression_depth if outer else 0

    def span(self, node: Any) -> Span:
        # A named tuple's own constructor is Python code, and this is done for every node.
        return tuple.__new__(
            Span, (self.module.source, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
        )

    def allow_work(self, node: ast.FunctionDef) -> None:
        characters = sum(map(len, self.module.source.lines[node.lineno - 1 : node.end_lineno]))
        self._work_left = 20_000 + WORK_PER_CHARACTER * min(characters, 5_000) + characters

    def report(self, code: str, message: str, where: ast.AST | Span, **details: Any) -> ir.Expression:
        """Adds a diagnostic, and gives an expression of the error type to go on with."""
        span = where if isinstance(where, Span) else self.span(where)
        self.diagnostics.append(Diagnostic(code, message, span, **details))
        return failed(span)

    def unsupported(self, construct: str, where: ast.AST | Span, **details: Any) -> ir.Expression:
        return self.report("unsupported", f"{construct} is not supported", where, **details)

    def expression(self, node: ast.expr, expected: Type | None = None) -> ir.Expression:
        """`expected` is a hint for what cannot be typed alone, such as `[]` or a lambda. The caller enforces it."""
        check = self.session.expressions.get(type(node))
        if check is None:
            return self.unsupported(_construct(node), node)
        self._descend(node)
        around, self._operands = self._operands, []
        checked = check(self, node, expected)
        if checked.type is ERROR and isinstance(checked, ir.Constant) and isinstance(node, _STRICT):
            # What is sound within it stays in the IR, where its shapes are checked.
            checked = after([ir.Evaluate(operand.span, operand) for operand in self._operands], checked)
        self._operands = around
        around.append(checked)
        self._expression_depth -= 1
        if self.session.editing:
            self.session.editing.expressions[node] = checked
        if checked.type.size > MAX_TYPE_SIZE or checked.type.depth > MAX_TYPE_DEPTH:
            limit = f"{MAX_TYPE_SIZE} parts and {MAX_TYPE_DEPTH} levels"
            raise TooComplexError(f"the type of this expression is past the limit of {limit}", checked.span)
        return checked

    def _descend(self, node: ast.expr) -> None:
        self._expression_depth += 1
        if self._expression_depth > MAX_EXPRESSION_DEPTH:
            raise TooComplexError(f"expressions are nested more than {MAX_EXPRESSION_DEPTH} deep", self.span(node))
        self._outermost._work_left -= 1
        if self._outermost._work_left < 0:
            raise TooComplexError("this function has too many loops in one another to check", self.function.span)

    def nested(self, node: ast.expr, check: Callable[[], _T]) -> _T:
        """For a rule that goes into `node` by itself, and not through `expression`."""
        self._descend(node)
        checked = check()
        self._expression_depth -= 1
        return checked

    def block(self, statements: Iterable[ast.stmt], first: Callable[[], object] | None = None) -> ir.Body:
        """Checks a nested block, after whatever `first` emits. What cannot be reached is left unchecked."""
        around, self.body = self.body, []
        self.depth += 1
        if first:
            first()
        for statement in statements:
            if not self.flow.reachable:
                break
            if check := self.session.statements.get(type(statement)):
                check(self, statement)
            else:
                self.unsupported(_construct(statement), head_of(self.span(statement)))
                self.evaluate(failed(self.span(statement)))
        self.depth -= 1
        body, self.body = self.body, around
        return body

    def collect(self, action: Callable[[], object]) -> ir.Body:
        """The statements that `action` emits, kept apart for a `Block`."""
        around, self.body = self.body, []
        action()
        body, self.body = self.body, around
        return body

    def evaluate(self, value: ir.Expression) -> None:
        while isinstance(value, ir.Block):
            self.body += value.body
            value = value.result
        if not isinstance(value, ir.Constant | ir.Load) or value.type is ERROR:  # The shape pass minds what failed.
            self.body.append(ir.Evaluate(value.span, value))
        if value.type is NEVER:
            self.flow.reachable = False


def _construct(node: ast.AST) -> str:
    return _CONSTRUCTS.get(type(node).__name__, "this construct")


def head_of(span: Span) -> Span:
    """The first line of a statement, which is enough to point at."""
    return span._replace(end_line=span.line, end_column=span.column + len(span.text.rstrip()))


def failed(span: Span) -> ir.Expression:
    return ir.Constant(ERROR, span, None)


def literal(value: Any, span: Span) -> ir.Constant:
    return ir.Constant(LITERAL_TYPES[type(value)], span, value)


def held(value: ir.Expression, body: ir.Body) -> ir.Expression:
    """Evaluates `value` now, in `body`, and gives an expression that can be used any number of times."""
    if isinstance(value, ir.Constant) or (isinstance(value, ir.Load) and not value.variable.name):
        return value
    variable = ir.Variable("")
    body.append(ir.Assign(value.span, variable, value))
    return ir.Load(value.type, value.span, variable)


def after(body: ir.Body, result: ir.Expression) -> ir.Expression:
    return ir.Block(result.type, result.span, body, result) if body else result


def quoted(span: Span) -> str:
    """The user's own words for something, if they are short."""
    return f"`{span.text}`" if span.line == span.end_line and len(span.text) <= 40 else "this value"


def suggestion(name: str, candidates: Iterable[str], span: Span) -> dict[str, Any]:
    """The `help` and `edit` of a diagnostic about a misspelt `name`, with which `span` ends."""
    import difflib

    def may_be_close(word: str) -> bool:
        """A bound on difflib's ratio that rules most words out in a fraction of its time."""
        return 2 * sum(map(letters.__contains__, word)) >= _LEAST_LIKENESS * (len(word) + len(name))

    letters, similar = set(name), [word for word in candidates if abs(len(word) - len(name)) <= 3]
    likely = [*filter(may_be_close, similar[:5000])] if len(name) < 80 else []
    close = difflib.get_close_matches(name, likely, n=1, cutoff=_LEAST_LIKENESS)
    if not close:
        return {}
    place = span._replace(line=span.end_line, column=max(span.end_column - len(name), 0))
    return {"help": f"did you mean `{close[0]}`?", "edit": Edit(place, close[0]) if place.text == name else None}
