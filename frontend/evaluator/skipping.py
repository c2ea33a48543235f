"""Code that may or may not run is skipped, and all that it could assign or change becomes unknown.

The text decides what that is. Where the code calls a function of the user's, the function's text counts too.
"""

from __future__ import annotations

import ast
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ndscript.frontend.evaluator.internals import ABSENT, Library, Native, class_member
from ndscript.frontend.evaluator.machine import REGISTRIES, Frame, Machine
from ndscript.frontend.evaluator.methods import MUTATORS
from ndscript.frontend.evaluator.objects import forget_attribute
from ndscript.frontend.evaluator.values import Class, Function, Instance, Scope, Tensor, TorchName, Unknown
from ndscript.frontend.evaluator.variables import declare, load, store

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LEAVES = {ast.Lambda, ast.Name, ast.Constant, ast.alias}
_ACTIONS = {ast.Call, ast.For, ast.AugAssign, ast.Global, ast.Nonlocal}
_EXITS = {ast.Return, ast.Yield, ast.YieldFrom}
_UNCHANGING = {Unknown, object, type(None), bool, int, float, str, Library}
_CONTAINERS = (Instance, list, dict, set, deque)
_MAX_DEPTH = 6
_RESHAPING = {"squeeze_", "unsqueeze_", "resize_", "resize_as_", "t_", "transpose_"}
_CASTING = {"to", "type", "half", "bfloat16", "float", "double"}
_PLATFORM = re.compile(r"version|platform|hasattr|available|^(torch|py)_?([gl][et]_|\d)", re.IGNORECASE)
# The methods of torch's modules that give them a member, by name or by position.
_NAMING = {"register_buffer", "register_parameter", "add_module", "register_module", "__setattr__", "setattr"}


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """`nodes` and their parts in the order of the text, without the insides of functions and classes."""
    waiting: list[Any] = list(nodes)[::-1]
    while waiting:
        yield (node := waiting.pop())
        if (kind := type(node)) in _LEAVES:
            continue
        if kind in _DEFINITIONS:
            waiting += node.decorator_list
        elif kind is ast.comprehension:
            waiting += [node.iter, *node.ifs]
        else:
            for name in node._fields[::-1]:
                if type(part := getattr(node, name, None)) is list:
                    waiting += [item for item in part[::-1] if isinstance(item, ast.AST)]
                elif name != "ctx" and isinstance(part, ast.AST):
                    waiting.append(part)


def names_bound(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, (*_DEFINITIONS, ast.MatchAs, ast.MatchStar)) and node.name:
        return [node.name]
    return []


class Effects(NamedTuple):
    """What the text of a statement or an expression may do."""

    names: tuple[str, ...]  # Those that it binds.
    actions: tuple[ast.AST, ...]  # The parts that may change a value.
    leaves_function: bool


def _effects_of(nodes: Iterable[ast.AST]) -> Effects:
    names, actions, leaves = list[str](), list[Any](), False
    for node in own_nodes(nodes):
        if type(getattr(node, "ctx", None)) is not ast.Load:
            if (kind := type(node)) in _ACTIONS or kind is ast.Attribute or kind is ast.Subscript:
                actions.append(node)
            else:
                names += names_bound(node)
                leaves |= kind in _EXITS
    return Effects(tuple(name for name in dict.fromkeys(names) if name != "*"), tuple(actions), leaves)


def effects(node: Any) -> Effects:
    """The same statements are skipped again and again, so each keeps its own."""
    if not hasattr(node, "effects"):
        node.effects = _effects_of([node])
    return node.effects  # type: ignore[no-any-return]


def only_raises(statements: list[ast.stmt]) -> bool:
    match statements:
        case [*first, ast.Raise() | ast.Assert(ast.Constant(False | 0))]:
            return not any(isinstance(node, ast.Return | ast.Break | ast.Continue) for node in own_nodes(first))
    return False


def asks_about_platform(test: ast.expr) -> bool:
    """Then a branch may be meant for another Python, or another torch."""
    return any(_PLATFORM.search(getattr(part, "attr", getattr(part, "id", ""))) for part in ast.walk(test))


def forget(machine: Machine, frame: Frame, nodes: Iterable[ast.AST], unknown: Unknown) -> None:
    _Skipping(machine, unknown).skip(frame, nodes, 0)


def _is_settled(value: Any) -> bool:
    """Whether it is no object that code could change, and leads to none but through the top of a file."""
    kind = type(value)
    return value.scope is None if kind is Function or kind is Class else kind in (Native, TorchName, type)


def _identity(value: Any) -> Any:
    """Skipped code does the same with two arguments for which this is equal. It is an `int` if they could change."""
    kind = type(value)
    if kind in _UNCHANGING or (kind is tuple and _UNCHANGING.issuperset(map(type, value))):
        return None
    if kind is Tensor and value.array is None:
        return kind
    return value if _is_settled(value) else id(value)


def _members(module: Instance, registry: str) -> list[Any]:
    return list(table.values()) if type(table := module.attributes.get(registry)) is dict else []


def _modules_in(root: Instance) -> list[Instance]:
    found = {id(root): root}
    for module in (waiting := [root]):
        for child in _members(module, "_modules"):
            if type(child) is Instance and id(child) not in found:
                waiting.append(found.setdefault(id(child), child))
    return waiting


class _Skipping:
    def __init__(self, machine: Machine, unknown: Unknown) -> None:
        self._machine, self._unknown = machine, unknown
        self._seen: dict[tuple[Any, ...], bool] = {}  # Each call, and whether it may have changed anything.
        self._inside: Function | None = None
        self._changes = 0  # Grows with all that may be seen from outside the function that is being skipped.

    def skip(self, frame: Frame, nodes: Iterable[ast.AST], depth: int) -> None:
        parts = [*map(effects, nodes)]
        for part in parts:
            self._act(frame, part, depth)
        for part in parts:
            for name in part.names:
                store(self._machine, frame, name, self._unknown)

    def _act(self, frame: Frame, part: Effects, depth: int) -> None:
        self._machine.step(1 + len(part.names) + 3 * len(part.actions))
        for node in part.actions:
            match node:
                case ast.Call():
                    self._call(frame, node, depth)
                case ast.Global(declared) | ast.Nonlocal(declared):
                    declare(frame, declared, isinstance(node, ast.Global))
                    self._changes += 1
                case ast.Attribute(owner, name):
                    self._assign(self._peek(frame, owner), name)
                case ast.Subscript(owner) | ast.AugAssign(owner):
                    self._change(self._peek(frame, owner))
                case ast.For(ast.Name(name), source, body):
                    self._loop(frame, name, source, body, depth)

    def _loop(self, frame: Frame, name: str, source: ast.expr, body: list[ast.stmt], depth: int) -> None:
        """The body may change the items of a container that is known."""
        items = self._peek(frame, source)
        if type(items) in (list, tuple) and depth < _MAX_DEPTH:
            for item in items:
                if type(item) in (Instance, list, dict):
                    self.skip(frame.inner({name: item}), body, depth + 1)

    def _peek(self, frame: Frame, node: Any) -> Any:
        """The value of a variable or of a part of one, without running anything. An item stands for its container."""
        kind = type(node)
        if kind is ast.Name:
            return load(self._machine, frame, node.id)
        if kind is ast.Attribute:
            return self._member(self._peek(frame, node.value), node.attr)
        if kind is ast.Subscript:
            return self._peek(frame, node.value)
        return frame.receiver if kind is ast.Call and getattr(node.func, "id", "") == "super" else ABSENT

    def _member(self, value: Any, name: str) -> Any:
        if type(value) is Instance:
            self._changes += value.cls.kind != "enum"  # The next time, it may hold something else.
            if name == "__dict__" or name in REGISTRIES:
                return value
            for table in (value.attributes, *map(value.attributes.get, REGISTRIES)):
                if type(table) is dict and name in table:
                    return table[name]
            return class_member(value.cls, name)
        if type(value) is Class:
            member = class_member(value, name)
            self._changes += member is None or isinstance(member, list | dict | set)
            return member
        return value if type(value) in (Tensor, TorchName) else ABSENT

    def _assign(self, owner: Any, name: str) -> None:
        self._changes += type(owner) in (Instance, Class)
        if type(owner) is Instance:
            forget_attribute(self._machine, owner, name, self._unknown)
        elif type(owner) is Class:
            owner.namespace[name] = self._unknown
        else:
            self._change(owner)

    def _change(self, value: Any) -> None:
        if type(value) is Tensor and not self._machine.is_strict:
            self._changes += value.array is not None
            value.array = None
        self._blur(value)

    def _blur(self, *values: Any) -> None:
        for value in values:
            if isinstance(value, _CONTAINERS):
                self._changes += id(value) not in self._machine.vague
                self._machine.blur(value, self._unknown)

    def _call(self, frame: Frame, node: ast.Call, depth: int) -> None:
        peek, written = self._peek, node.func
        if type(written) is ast.Attribute:
            name, receiver = written.attr, peek(frame, written.value)
            callee = self._member(receiver, name)
        else:
            name, receiver, callee = getattr(written, "id", ""), ABSENT, peek(frame, written)
        if name == "next" and node.args and isinstance(items := peek(frame, node.args[0]), Iterator):
            self._changes += 1
            self._machine.vague[id(items)] = items, self._unknown
        if type(callee) in (Native, type, TorchName, Class) and type(receiver) is not Instance:
            if not name.endswith("_") and name not in _NAMING:
                return  # Its arguments are not looked at, which might have another file read.
        positional = [peek(frame, item) for item in node.args]
        named = {item.arg: peek(frame, item.value) for item in node.keywords if item.arg} if node.keywords else {}
        if name.endswith("_") and not name.endswith("__"):
            for item in (receiver, *positional[:1]):
                if type(item) is Tensor:
                    self._change(item)
                    item.shape = None if name in _RESHAPING and item.array is None else item.shape
        if self._machine.is_program and self._machine.statements_running:
            if type(callee) is Instance:
                self._call_object(callee, positional, named, depth)
            elif type(receiver) is Instance and name in _CASTING:
                for module in _modules_in(receiver):
                    for tensor in _members(module, "_parameters") + _members(module, "_buffers"):
                        if type(tensor) is Tensor:
                            tensor.dtype = tensor.array = None
        if name in _NAMING:
            is_method = type(receiver) is Instance
            label = node.args[0 if is_method else 1 :][:1]
            owner = receiver if is_method or not positional else positional[0]
            match label:
                case [ast.Constant(str(text))]:
                    self._assign(owner, text)
                case _:
                    self._change(owner)
            return
        if type(receiver) is Instance:
            is_super = isinstance(getattr(node.func, "value", None), ast.Call)
            later = receiver.cls.mro[1:] if is_super else []
            methods = [base.namespace[name] for base in later if name in base.namespace] or [callee]
            for method in methods:
                if type(method) is Function and not (method.module.source.built_in and name in MUTATORS):
                    self._enter(method, [receiver, *positional], named, depth)
                elif name in MUTATORS:
                    self._change(receiver)
        elif isinstance(receiver, _CONTAINERS):
            if name in MUTATORS:
                self._change(receiver)
        elif type(callee) is Function:
            self._enter(callee, positional, named, depth)
        elif type(callee) not in (Native, type, TorchName, Class, Tensor, Instance):
            self._blur(*positional, *named.values())

    def _call_object(self, callee: Instance, positional: list[Any], named: dict[str, Any], depth: int) -> None:
        """The program's own `forward` may keep a state, and so may its hooks."""
        for each in _modules_in(callee):
            for method in (class_member(each.cls, "__call__"), class_member(each.cls, "forward")):
                if type(method) is Function and not method.module.source.built_in:
                    self._enter(method, [each, *positional] if each is callee else [each], named, depth)
            for hook in _members(each, "_forward_hooks") + _members(each, "_forward_pre_hooks"):
                if type(hook) is Function:
                    self._enter(hook, [each], {}, depth)

    def _enter(self, function: Function, positional: list[Any], named: dict[str, Any], depth: int) -> None:
        """A helper may lead to hundreds of others, so the calls that turn out to change nothing are remembered."""
        node: Any = function.node
        identities = [*map(_identity, (*positional, *named.values()))]
        key, harmless = (function, *identities, *named), self._machine.harmless
        if harmless.get(key, _MAX_DEPTH + 1) <= depth or (type(node) is ast.Lambda and not self._machine.is_program):
            return
        if key in self._seen:
            self._changes += self._seen[key] and function is not self._inside
            return
        if depth >= _MAX_DEPTH:
            self._blur(*positional, *named.values())
            return
        self._seen[key] = True
        if not hasattr(node, "body_effects"):
            node.body_effects = _effects_of([node.body] if type(node) is ast.Lambda else node.body)
        header, body = node.args, node.body_effects
        names = [item.arg for item in (*header.posonlyargs, *header.args, *header.kwonlyargs)]
        variables = dict.fromkeys((*names, *body.names), self._unknown) | dict(zip(names, positional)) | named
        frame = Frame(function.module, function.position, Scope(variables, function.scope), node)
        frame.function, frame.receiver = function, positional[0] if positional else None
        changes, around, self._inside = self._changes, self._inside, function
        self._act(frame, body, depth + 1)
        self._inside = around
        for name in body.names if frame.declared else ():
            store(self._machine, frame, name, self._unknown)
        if self._changes == changes:
            self._seen[key] = False
            if _is_settled(function) and int not in map(type, identities):
                harmless[key] = depth
