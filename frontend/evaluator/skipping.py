"""Code that may or may not run is skipped, and all that it could assign or change becomes unknown.

The text decides what that is. Where the code calls a function of the user's, the function's text counts too.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from ndscript.frontend.evaluator.internals import ABSENT, Native, class_member
from ndscript.frontend.evaluator.machine import REGISTRIES, Frame, Machine
from ndscript.frontend.evaluator.methods import MUTATORS
from ndscript.frontend.evaluator.objects import forget_attribute
from ndscript.frontend.evaluator.values import Class, Function, Instance, Scope, Tensor, TorchName, Unknown
from ndscript.frontend.evaluator.variables import declare, load, store

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SILENT = (ast.Constant, ast.BinOp, ast.operator, ast.expr_context, ast.cmpop, ast.keyword)
_MAX_DEPTH = 6
# The methods of torch's modules that give them a member, by name or by position.
_NAMING = {"register_buffer", "register_parameter", "add_module", "register_module", "__setattr__", "setattr"}


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """`nodes` and their parts in the order of the text, without the insides of functions and classes."""
    waiting = list(nodes)[::-1]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, _DEFINITIONS):
            waiting += node.decorator_list
        elif isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, ast.Lambda | ast.Name | ast.Constant):
            waiting += [*ast.iter_child_nodes(node)][::-1]


def names_bound(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, (*_DEFINITIONS, ast.MatchAs, ast.MatchStar)) and node.name:
        return [node.name]
    return []


def _telling_parts(node: Any) -> list[ast.AST]:
    """Those that may bind or change anything. The same statements are skipped again and again, so each keeps them."""
    if not hasattr(node, "telling_parts"):
        parts = (part for part in own_nodes([node]) if not isinstance(getattr(part, "ctx", None), ast.Load))
        node.telling_parts = tuple(part for part in parts if not isinstance(part, _SILENT))
    return list(node.telling_parts)


def only_raises(statements: list[ast.stmt]) -> bool:
    match statements:
        case [*first, ast.Raise() | ast.Assert(ast.Constant(False | 0))]:
            return not any(isinstance(node, ast.Return | ast.Break | ast.Continue) for node in own_nodes(first))
    return False


def forget(machine: Machine, frame: Frame, nodes: Iterable[ast.AST], unknown: Unknown) -> None:
    _Skipping(machine, unknown).skip(frame, nodes, 0)


class _Skipping:
    def __init__(self, machine: Machine, unknown: Unknown) -> None:
        self._machine, self._unknown = machine, unknown
        self._seen: set[tuple[int, ...]] = set()

    def skip(self, frame: Frame, nodes: Iterable[ast.AST], depth: int) -> None:
        machine, names = self._machine, []
        parts = [part for node in nodes for part in _telling_parts(node)]
        machine.step(len(parts))
        for node in parts:
            names += names_bound(node)
            match node:
                case ast.Global(declared) | ast.Nonlocal(declared):
                    declare(frame, declared, isinstance(node, ast.Global))
                case ast.Attribute(owner, name, ast.Store() | ast.Del()):
                    self._assign(self._peek(frame, owner), name)
                case ast.Subscript(owner, _, ast.Store() | ast.Del()) | ast.AugAssign(owner):
                    self._change(self._peek(frame, owner))
                case ast.Call():
                    self._call(frame, node, depth)
                case ast.For(ast.Name(name), source, body):
                    self._loop(frame, name, source, body, depth)
        for name in names:
            if name != "*":
                store(machine, frame, name, self._unknown)

    def _loop(self, frame: Frame, name: str, source: ast.expr, body: list[ast.stmt], depth: int) -> None:
        """The body may change the items of a container that is known."""
        items = self._peek(frame, source)
        if type(items) in (list, tuple) and depth < _MAX_DEPTH:
            for item in items:
                if type(item) in (Instance, list, dict):
                    self.skip(frame.inner({name: item}), body, depth + 1)

    def _peek(self, frame: Frame, node: ast.expr) -> Any:
        """The value of a variable or of a part of one, without running anything. An item stands for its container."""
        match node:
            case ast.Name(name):
                return load(self._machine, frame, name)
            case ast.Call(ast.Name("super")):
                return frame.receiver
            case ast.Subscript(owner):
                return self._peek(frame, owner)
            case ast.Attribute(owner, name):
                value = self._peek(frame, owner)
                if type(value) is Instance:
                    if name == "__dict__" or name in REGISTRIES:
                        return value
                    tables = [value.attributes, *(value.attributes.get(key) for key in REGISTRIES)]
                    found = (table[name] for table in tables if type(table) is dict and name in table)
                    return next(found, class_member(value.cls, name))
                if type(value) is Class:
                    return class_member(value, name)
                return value if type(value) in (Tensor, TorchName) else ABSENT
        return ABSENT

    def _assign(self, owner: Any, name: str) -> None:
        if type(owner) is Instance:
            forget_attribute(owner, name, self._unknown)
        elif type(owner) is Class:
            owner.namespace[name] = self._unknown
        else:
            self._change(owner)

    def _change(self, value: Any) -> None:
        if type(value) is Tensor and not self._machine.is_strict:
            value.array = None
        self._machine.blur(value, self._unknown)

    def _call(self, frame: Frame, node: ast.Call, depth: int) -> None:
        callee = self._peek(frame, node.func)
        positional = [self._peek(frame, item) for item in node.args]
        named = {item.arg or "": self._peek(frame, item.value) for item in node.keywords if item.arg}
        name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        receiver = self._peek(frame, node.func.value) if isinstance(node.func, ast.Attribute) else ABSENT
        if name.endswith("_") and not name.endswith("__"):
            for item in (receiver, *positional[:1]):
                if type(item) is Tensor:
                    self._change(item)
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
        elif isinstance(receiver, list | dict | set) or type(receiver).__name__ == "deque":
            if name in MUTATORS:
                self._change(receiver)
        elif type(callee) is Function:
            self._enter(callee, positional, named, depth)
        elif type(callee) not in (Native, type, TorchName, Class, Tensor, Instance):
            for item in (*positional, *named.values()):
                self._machine.blur(item, self._unknown)

    def _enter(self, function: Function, positional: list[Any], named: dict[str, Any], depth: int) -> None:
        key = (id(function), *map(id, positional))
        if key in self._seen or isinstance(function.node, ast.Lambda):
            return
        self._seen.add(key)
        if depth >= _MAX_DEPTH:
            for item in (*positional, *named.values()):
                self._machine.blur(item, self._unknown)
            return
        header = function.node.args
        names = [item.arg for item in (*header.posonlyargs, *header.args, *header.kwonlyargs)]
        assigned = [name for node in function.node.body for part in _telling_parts(node) for name in names_bound(part)]
        variables = dict.fromkeys(names + assigned, self._unknown) | dict(zip(names, positional)) | named
        frame = Frame(function.module, function.position, Scope(variables, function.scope), function.node)
        frame.function, frame.receiver = function, positional[0] if positional else None
        self.skip(frame, function.node.body, depth + 1)
