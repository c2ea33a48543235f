"""What a decorator does to a definition. Decorators are never run, so one that could change a result is refused.

A decorator's text is followed with symbols for values: the definition itself, functions with the variables that they
close over, objects of the decorator's own classes, and "unknown". It may be passed over if all that it can return is
the definition, or a wrapper that only passes the call on.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ndscript.frontend import vocabulary
from ndscript.frontend.checker import names
from ndscript.frontend.checker.context import BaseSession, Context
from ndscript.frontend.checker.entities import Builtin, Package
from ndscript.frontend.modules import wrappers
from ndscript.frontend.modules.index import Assigned, Definition, Imported, imports

MAX_STEPS, MAX_DEPTH = 3000, 10

# They return what they are given, or what behaves like it where there are no gradients, no compiler and no GPU.
_INERT = {
    f"{module}.{name}"
    for module, listed in {
        "abc": "abstractmethod",
        "atexit": "register",
        "beartype": "beartype",
        "enum": "unique verify",
        "functools": "total_ordering",
        "jaxtyping": "jaxtyped",
        "ndscript.Library": "custom_class operator",
        "torch": "_disable_dynamo compile enable_grad inference_mode no_grad set_grad_enabled",
        "torch._dynamo": "allow_in_graph assume_constant_result disable",
        "torch._jit_internal": "_overload_method",
        "torch.amp": "custom_bwd custom_fwd",
        "torch.autograd.profiler": "record_function",
        "torch.compiler": "allow_in_graph assume_constant_result disable",
        "torch.cuda.amp": "autocast custom_bwd custom_fwd",
        "torch.fx": "wrap",
        "torch.jit": "_overload_method export script script_if_tracing",
        "torch.profiler": "record_function",
        "typeguard": "typechecked typeguard_ignore",
        "typing": "dataclass_transform deprecated final no_type_check override runtime_checkable",
        "warnings": "deprecated",
    }.items()
    for name in listed.split()
}
_AUTOCASTS = {"torch.autocast", "torch.amp.autocast", "torch.cpu.amp.autocast"}
_LABELS = {"__doc__", "__module__", "__name__", "__qualname__", "__annotations__", "__signature__", "__wrapped__"}
_ORIGINAL: Any = object()
_UNKNOWN: Any = object()
_IDENTITY = Builtin("typing.final")


class _Literal(NamedTuple):
    value: Any


class _Either(NamedTuple):
    options: list[Any]


@dataclass(eq=False)
class _Frame:
    top: Context
    outer: _Frame | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    results: list[Any] = field(default_factory=list)

    def find(self, name: str) -> Any:
        return self.variables[name] if name in self.variables else self.outer and self.outer.find(name)


class _Function(NamedTuple):
    node: wrappers.Wrapper
    frame: _Frame


class _Partial(NamedTuple):
    """Also a method with its receiver."""

    callee: Any
    positional: list[Any]
    named: dict[str | None, Any]  # The key None says that there are further arguments, which are unknown.


@dataclass(eq=False)
class _Object:
    kind: Definition
    attributes: dict[str, Any] = field(default_factory=dict)


def _either(*values: Any) -> Any:
    listed = (option for value in values for option in (value.options if isinstance(value, _Either) else [value]))
    options = list({id(option): option for option in listed if option is not None}.values())
    return options[0] if len(options) == 1 else _Either(options) if 0 < len(options) < 8 else _UNKNOWN


def check_decorator(cx: Context, node: ast.FunctionDef | ast.ClassDef, item: ast.expr) -> None:
    top = cx.session.top_level(cx.module, cx.module.position_of(node))
    frame = _Frame(top, None, dict.fromkeys(cx.owner.member_names() if cx.owner else (), _UNKNOWN))
    following = _Following(cx.session, node)
    decorated = following.call(following.value(item, frame), [_ORIGINAL], {})
    verdict = "changes" if following.alters else following.verdict(decorated)
    title = cx.span(item.func if isinstance(item, ast.Call) else item).text[:60]
    if verdict == "changes":
        message = f"the decorator `{title}` may change what `{node.name}` does, and a script cannot apply it"
        cx.report("unsupported-decorator", message, item, help="write what it does into the definition itself")
    elif verdict == "adds" and cx.module.source is cx.session.main.source:
        message = f"a script runs `{node.name}` as it is written, without what `{title}` does on the side"
        cx.report("ignored-decorator", message, item, severity="warning")


def _spelling(top: Context, node: ast.expr) -> str | None:
    """The dotted name by which something was imported, which does not depend on what is installed."""
    if isinstance(node, ast.Attribute):
        owner = _spelling(top, node.value)
        return owner and vocabulary.canonical(f"{owner}.{node.attr}")
    found = top.module.lookup(node.id, top.before) if isinstance(node, ast.Name) else None
    if isinstance(found, Imported) and not found.level:
        return vocabulary.canonical(".".join(filter(None, [found.module_name, found.attribute])))
    return vocabulary.IMPLICIT.get(node.id) if found is None and isinstance(node, ast.Name) else None


class _Following:
    """One decorator, on one definition."""

    def __init__(self, session: BaseSession, target: ast.FunctionDef | ast.ClassDef) -> None:
        self.session, self.target = session, target
        self.alters = False  # Whether it may write to the definition itself.
        self.steps = self.depth = 0

    def verdict(self, value: Any) -> wrappers.Verdict:
        self.steps += 1
        match value:
            case _ if value is _ORIGINAL or self.steps > MAX_STEPS:
                return "passes" if value is _ORIGINAL else "changes"
            case _Either(options):
                return max(map(self.verdict, options), key=["passes", "adds", "changes"].index)
            case _Object():
                return self.verdict(self._attribute(value, "__call__"))
            case _Function():
                return self._wrapper(value, [])
            case _Partial(_Function() as method, [_Object() as receiver], named) if not named:
                return self._wrapper(method, [receiver])
        return "changes"

    def _wrapper(self, function: _Function, bound: list[Any]) -> wrappers.Verdict:
        if self.depth >= MAX_DEPTH:
            return "changes"
        self.depth += 1
        frame, inner = self._entered(function, bound, {None: _UNKNOWN}), list[wrappers.Verdict]()
        for part in ast.walk(function.node):  # Such as `compiled = torch.compile(function)`.
            if isinstance(part, ast.Assign):
                for name in (target.id for target in part.targets if isinstance(target, ast.Name)):
                    frame.variables[name] = _either(frame.find(name), self.value(part.value, frame))

        def is_wrapped(callee: ast.expr) -> bool:
            found = self.verdict(self.value(callee, frame))
            inner.append(found)
            return found != "changes"

        header = self.target.args if isinstance(self.target, ast.FunctionDef) else None
        found = wrappers.judge(function.node, header, is_wrapped, len(bound))
        self.depth -= 1
        return "adds" if found == "passes" and "adds" in inner else found

    # ---- Expressions

    def value(self, node: ast.expr, frame: _Frame) -> Any:
        self.steps += 1
        match node:
            case _ if self.steps > MAX_STEPS:
                self.alters = True
            case ast.Constant(value):
                return _Literal(value)
            case ast.Lambda():
                return _Function(node, frame)
            case ast.Name(name) if (found := frame.find(name)) is not None:
                return found
            case ast.Name() | ast.Attribute():
                return self._named(node, frame)
            case ast.IfExp(test, then, otherwise):
                holds = self._truth(test, frame)
                taken = [then, otherwise] if holds is None else [then if holds else otherwise]
                return _either(*(self.value(part, frame) for part in taken))
            case ast.Call(callee, positional, keywords):
                given = [self.value(item, frame) for item in positional if not isinstance(item, ast.Starred)]
                named = {keyword.arg: self.value(keyword.value, frame) for keyword in keywords}
                if len(given) < len(positional):
                    given, named = [], {**named, None: _UNKNOWN}
                return self.call(self.value(callee, frame), given, named)
        return _UNKNOWN

    def _named(self, node: ast.Name | ast.Attribute, frame: _Frame) -> Any:
        root: ast.expr = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and frame.find(root.id) is None:
            if (path := _spelling(frame.top, node) or "") in _INERT:
                return Builtin(path)
            if (entity := names.resolve(frame.top, node)) is not None:
                return self._entity(frame.top, entity)
        if not isinstance(node, ast.Attribute):
            return _UNKNOWN
        owner = self.value(node.value, frame)
        if isinstance(owner, Package):
            return self._entity(frame.top, names.member(frame.top, owner, node.attr))
        return self._attribute(owner, node.attr)

    def _entity(self, cx: Context, entity: Any) -> Any:
        if not isinstance(entity, Definition | Assigned):
            return entity if isinstance(entity, Builtin | Package) else _UNKNOWN
        if isinstance(entity, Definition) and isinstance(entity.node, ast.ClassDef):
            return entity
        if self.depth >= MAX_DEPTH:
            return _UNKNOWN
        self.depth += 1
        frame, found = _Frame(cx.session.top_level(entity.module)), _UNKNOWN
        if isinstance(entity, Definition) and isinstance(entity.node, ast.FunctionDef):
            found = self._defined(entity.node, frame)
        elif isinstance(entity, Assigned) and not entity.path and not isinstance(entity.value, ast.Constant):
            # A flag at the top of a file may have been set anew by the time that the decorator runs.
            found = self.value(entity.value, _Frame(cx.session.top_level(entity.module, entity.position)))
        self.depth -= 1
        return found

    def _defined(self, node: ast.FunctionDef, frame: _Frame) -> Any:
        defined: Any = _Function(node, frame)
        for item in reversed(node.decorator_list):
            defined = self.call(self.value(item, frame), [defined], {})
        return defined

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Builtin):
            return Builtin(vocabulary.canonical(f"{owner.path}.{name}"))
        if isinstance(owner, _Object) and name in owner.attributes:
            return owner.attributes[name]
        kind = owner.kind if isinstance(owner, _Object) else owner
        for _ in range(MAX_DEPTH):
            if not (isinstance(kind, Definition) and isinstance(kind.node, ast.ClassDef)):
                break
            top = self.session.top_level(kind.module)
            for method in reversed(kind.node.body):
                if isinstance(method, ast.FunctionDef) and method.name == name:
                    return _bound(_Function(method, _Frame(top)), owner)
            kind = names.resolve(top, kind.node.bases[0]) if kind.node.bases else None
        return _UNKNOWN

    def _truth(self, test: ast.expr, frame: _Frame) -> bool | None:
        """It tells `@decorator` from `@decorator(...)`, where one function serves as both."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return None if (holds := self._truth(operand, frame)) is None else not holds
            case ast.Compare(left, [ast.Is() | ast.IsNot() as sign], [ast.Constant(None)]):
                found = self.value(left, frame)
                if found is _ORIGINAL or isinstance(found, _Literal):
                    return (found is _ORIGINAL or found.value is not None) == isinstance(sign, ast.IsNot)
            case ast.Call(ast.Name("callable"), [operand]):
                found = self.value(operand, frame)
                return found is _ORIGINAL if found is _ORIGINAL or isinstance(found, _Literal) else None
            case ast.Call(ast.Name("isinstance"), [operand, ast.Name("str")]):
                found = self.value(operand, frame)
                if found is _ORIGINAL or isinstance(found, _Literal):
                    return found is not _ORIGINAL and isinstance(found.value, str)
            case ast.Name():
                found = self.value(test, frame)
                return True if found is _ORIGINAL else bool(found.value) if isinstance(found, _Literal) else None
        return None

    # ---- Calls

    def call(self, callee: Any, positional: list[Any], named: dict[str | None, Any]) -> Any:
        match callee:
            case Builtin(path):
                return self._built_in(path, positional, named)
            case _Either(options):
                return _either(*(self.call(option, positional, named) for option in options))
            case _Partial(inner, earlier, keywords):
                return self.call(inner, earlier + positional, keywords | named)
            case Definition():
                instance = _Object(callee)
                self.call(self._attribute(instance, "__init__"), positional, named)
                return instance if self._attribute(instance, "__new__") is _UNKNOWN else _UNKNOWN
            case _Object() if self.depth < MAX_DEPTH:
                self.depth += 1
                result = self.call(self._attribute(callee, "__call__"), positional, named)
                self.depth -= 1
                return result
            case _Function(node) if self.depth < MAX_DEPTH and self.steps <= MAX_STEPS:
                frame = self._entered(callee, positional, named)
                self.depth += 1
                if self._run(node.body if isinstance(node, ast.FunctionDef) else [ast.Return(node.body)], frame, True):
                    frame.results.append(_Literal(None))
                self.depth -= 1
                return _either(*frame.results)
        return _UNKNOWN

    def _built_in(self, path: str, positional: list[Any], named: dict[str | None, Any]) -> Any:
        first = positional[0] if positional else _UNKNOWN
        if path in _INERT or path == "ndscript.Library":
            return first if first is _ORIGINAL or isinstance(first, _Function | _Either | _Object) else Builtin(path)
        if path in _AUTOCASTS:
            is_off = named.get("enabled") == (False,) or named.get("device_type", first) == ("cuda",)
            return _IDENTITY if is_off else _UNKNOWN
        match path, positional:
            case "functools.wraps", _:
                return _IDENTITY
            case ("functools.update_wrapper", [unchanged, *_]) | ("typing.cast", [_, unchanged]):
                return unchanged
            case "functools.partial", [callee, *given]:
                return _Partial(callee, given, named) if given or named else callee
            case ("builtins.setattr" | "builtins.delattr", [owner, name, *_]) if owner is _ORIGINAL:
                self._write(name.value if isinstance(name, _Literal) else "__dict__")
            case "dataclasses.dataclass", _:
                self.alters |= first is _ORIGINAL
                return Builtin(path)
        return _UNKNOWN

    def _entered(self, function: _Function, positional: list[Any], named: dict[str | None, Any]) -> _Frame:
        header, frame = function.node.args, _Frame(function.frame.top, function.frame)
        ordered = [item.arg for item in (*header.posonlyargs, *header.args)]
        frame.variables = {item.arg: _UNKNOWN for item in ast.walk(header) if isinstance(item, ast.arg)}
        defaults = [*zip(ordered[::-1], header.defaults[::-1])]
        defaults += [(item.arg, value) for item, value in zip(header.kwonlyargs, header.kw_defaults) if value]
        if None not in named:
            frame.variables |= {name: self.value(value, function.frame) for name, value in defaults}
        frame.variables |= {name: value for name, value in named.items() if name in frame.variables and name}
        frame.variables |= dict(zip(ordered, positional))
        return frame

    # ---- Statements

    def _run(self, body: list[ast.stmt], frame: _Frame, certain: bool) -> bool:
        """Whether the end can be reached. What may not run adds a value to a variable, and does not replace it."""
        for node in body:
            match node:
                case ast.Return(value):
                    frame.results.append(self.value(value, frame) if value else _Literal(None))
                    return False
                case ast.Raise():
                    return False
                case ast.If(test, then, otherwise):
                    holds = self._truth(test, frame)
                    taken = [then, otherwise] if holds is None else [then if holds else otherwise]
                    if True not in [self._run(block, frame, certain and holds is not None) for block in taken]:
                        return False
                case ast.FunctionDef(name):
                    self._assign(ast.Name(name), self._defined(node, frame), frame, certain)
                case ast.ClassDef(name) | ast.AsyncFunctionDef(name):
                    self._assign(ast.Name(name), _UNKNOWN, frame, certain)
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                    for target, found in zip(targets, [self.value(value, frame) for value in values]):
                        self._assign(target, found, frame, certain)
                case ast.Assign(targets, value):
                    found = self.value(value, frame)
                    for target in targets:
                        self._assign(target, found, frame, certain)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self.value(value, frame), frame, certain)
                case ast.Expr(value):
                    self.value(value, frame)
                case ast.Import() | ast.ImportFrom():
                    for name, imported in imports(node):
                        entity = names.follow(frame.top, frame.top.module, imported)
                        frame.variables[name] = self._entity(frame.top, entity)
                case _:
                    self._run_in_part(node, frame)
        return True

    def _run_in_part(self, node: ast.AST, frame: _Frame) -> None:
        """A loop, a `try`, a `with` and their like."""
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.stmt):
                self._run([part], frame, certain=False)
            elif isinstance(part, ast.expr) and not isinstance(getattr(part, "ctx", ast.Load()), ast.Load):
                self._assign(part, _UNKNOWN, frame, certain=False)
            elif not isinstance(part, ast.expr):
                self._run_in_part(part, frame)

    def _assign(self, target: ast.expr, value: Any, frame: _Frame, certain: bool) -> None:
        match target:
            case ast.Name(name):  # A closure that has been returned on another path still sees the earlier value.
                frame.variables[name] = value if certain and not frame.results else _either(frame.find(name), value)
            case ast.Attribute(written, name):
                owner = self.value(written, frame)
                if isinstance(owner, _Object):
                    kept = _UNKNOWN if isinstance(value, _Literal) else value
                    owner.attributes[name] = _either(owner.attributes.get(name), kept)
                elif owner is _ORIGINAL:
                    self._write(name)
            case ast.Tuple(items) | ast.List(items):
                for item in items:
                    self._assign(item, _UNKNOWN, frame, certain)

    def _write(self, name: object) -> None:
        """A decorator may label a definition, with a name that means nothing to Python or to the class itself."""
        if name not in _LABELS:
            words = {getattr(part, key, None) for part in ast.walk(self.target) for key in ("name", "attr", "id")}
            is_member = isinstance(self.target, ast.ClassDef) and (name in words or bool(self.target.bases))
            self.alters |= is_member or str(name).startswith("__")


def _bound(method: _Function, owner: Any) -> Any:
    assert isinstance(method.node, ast.FunctionDef)
    match [ast.unparse(item) for item in method.node.decorator_list]:
        case []:
            return _Partial(method, [owner], {}) if isinstance(owner, _Object) else method
        case ["staticmethod"]:
            return method
        case ["classmethod"]:
            return _Partial(method, [owner.kind if isinstance(owner, _Object) else owner], {})
    return _UNKNOWN
