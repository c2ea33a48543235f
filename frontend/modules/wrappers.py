"""Whether a wrapper only passes a call on, so that a script may call the wrapped function in its place.

It does if on every path it calls the function once, with the arguments that it was given, and returns the result. It
may log, time or count on the way, but it may only read the arguments and the result, and may neither raise nor catch.
The text alone decides, and whatever is in doubt counts as a change.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import Literal

Verdict = Literal["passes", "adds", "changes"]  # One that "adds" does something on the side, which a script leaves out.
Wrapper = ast.FunctionDef | ast.Lambda

# These functions and methods leave their arguments as they are.
_READERS = frozenset(
    "abs all any bool callable dict enumerate float format getattr hasattr hash id int isinstance len list map max min"
    " print repr round set sorted str sum tuple type zip isfinite isinf isnan is_tensor"
    " add append critical debug error exception get info join log warn warning write".split()
)
# These methods leave their receiver as it is.
_QUERIES = frozenset(
    "abs all any copy count dim format get item items join keys max mean min norm numel size std sum"
    " tolist values".split()
)
# What these set up changes what the function computes, or what becomes of its exceptions.
_SETTINGS = re.compile(r"autocast|suppress|seed|rng|set_default_|^use_|^exit$")
_UNCALLED = "no call yet"  # Else a path's state is the name of the result, or empty.


class _ChangedError(Exception):
    pass


def judge(
    wrapper: Wrapper, wrapped: ast.arguments | None, is_wrapped: Callable[[ast.expr], bool], bound: int = 0
) -> Verdict:
    """`is_wrapped` tells what stands for the function, whose parameters are `wrapped`. `bound` leaves out a `self`."""
    reading = _Reading(wrapper, wrapped, is_wrapped, bound)
    body: list[ast.stmt] = wrapper.body if isinstance(wrapper, ast.FunctionDef) else [ast.Return(wrapper.body)]
    try:
        return "changes" if reading.block(body, {_UNCALLED}) else "adds" if reading.adds else "passes"
    except _ChangedError:
        return "changes"


def _require(condition: object) -> None:
    if not condition:
        raise _ChangedError


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _positional(arguments: ast.arguments) -> list[str]:
    return [item.arg for item in (*arguments.posonlyargs, *arguments.args)]


def _defaults(arguments: ast.arguments) -> dict[str, str]:
    pairs = [*zip(_positional(arguments)[::-1], arguments.defaults[::-1])]
    pairs += [(item.arg, value) for item, value in zip(arguments.kwonlyargs, arguments.kw_defaults) if value]
    # A name may mean one thing to the wrapper and another to the function.
    return {name: repr(value.value) if isinstance(value, ast.Constant) else str(id(value)) for name, value in pairs}


class _Reading:
    def __init__(
        self, wrapper: Wrapper, wrapped: ast.arguments | None, is_wrapped: Callable[[ast.expr], bool], bound: int
    ) -> None:
        self.own, self.wrapped, self.is_wrapped = wrapper.args, wrapped, is_wrapped
        self.positional = _positional(self.own)[bound:]
        others = [self.own.vararg, *self.own.kwonlyargs, self.own.kwarg]
        self.parameters = {*self.positional, *(item.arg for item in others if item)}
        self.results: set[str] = set()
        self.reaching = set(self.parameters)  # The names through which an argument or the result could be changed.
        self.adds = False

    def block(self, statements: list[ast.stmt], states: set[str]) -> set[str]:
        """The states of the paths that reach the end."""
        for statement in statements:
            states = self._statement(statement, states) if states else states
        return states

    def _statement(self, node: ast.stmt, states: set[str]) -> set[str]:
        match node:
            case ast.Return(ast.Name(name)):
                _require(states == {name})
                return set()
            case ast.Return(value):
                _require(value and self._is_call(value) and states == {_UNCALLED})
                return set()
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value) if (
                self._is_call(value)
            ):
                _require(states == {_UNCALLED})
                self.results.add(name)
                self.reaching.add(name)
                return {name}
            case ast.If(test, body, otherwise):
                self._aside(test)
                return self.block(body, states) | self.block(otherwise, states)
            case ast.With(items, body):
                for item in items:
                    _require(not any(_SETTINGS.search(_last_name(part)) for part in ast.walk(item)))
                    self._aside(item)
                return self.block(body, states)
            case ast.Try(body, handlers, otherwise, final):
                states = self.block(otherwise, self.block(body, states))
                for handler in handlers:
                    last = handler.body[-1]
                    _require(isinstance(last, ast.Raise) and getattr(last.exc, "id", last.exc) in (None, handler.name))
                for aside in [*(part for handler in handlers for part in handler.body[:-1]), *final]:
                    self._aside(aside)
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case _:
                self._aside(node)
        return states

    def _is_call(self, node: ast.expr) -> bool:
        """Whether `node` calls the function. If it does so with other arguments, that is a change."""
        if isinstance(node, ast.Call) and _last_name(node.func) == "cast" and len(node.args) == 2:
            node = node.args[1]
        if not (isinstance(node, ast.Call) and self.is_wrapped(node.func)):
            return False
        count = sum(not isinstance(item, ast.Starred) for item in node.args)
        named = [*self.positional[count:], *(item.arg for item in self.own.kwonlyargs)]
        expected = [*self.positional[:count], *([f"*{self.own.vararg.arg}"] if self.own.vararg else [])]
        keywords = {f"{name}={name}" for name in named} | ({f"**{self.own.kwarg.arg}"} if self.own.kwarg else set())
        _require([*map(ast.unparse, node.args)] == expected and {*map(ast.unparse, node.keywords)} == keywords)
        _require(not (self.own.vararg and self.positional[count:]))
        self._require_same_header(count)
        return True

    def _require_same_header(self, count: int) -> None:
        """A call must bind through the wrapper's header as it does through the function's."""
        theirs = _positional(self.wrapped) if self.wrapped else []
        for place, name in enumerate(self.positional):
            _require(theirs.index(name) == place if name in theirs else place < count)
        meant = dict(zip(self.positional, theirs))
        defaults = _defaults(self.wrapped) if self.wrapped else {}
        for name, value in _defaults(self.own).items():
            _require(defaults.get(meant.get(name, name)) == value)

    def _reaches(self, node: ast.AST) -> bool:
        return any(isinstance(part, ast.Name) and part.id in self.reaching for part in _sharing(node))

    def _aside(self, node: ast.AST) -> None:
        """Something that the wrapper does besides the call."""
        self.adds = True
        parts = list(ast.walk(node))
        for part in parts:
            source = getattr(part, "iter", getattr(part, "value", getattr(part, "context_expr", None)))
            targets = getattr(part, "targets", [getattr(part, "target", getattr(part, "optional_vars", None))])
            if isinstance(source, ast.expr) and not isinstance(part, ast.AugAssign) and self._reaches(source):
                stored = (name for target in targets if target for name in ast.walk(target))
                self.reaching |= {name.id for name in stored if isinstance(name, ast.Name) and _is_stored(name)}
        for part in parts:
            _require(not isinstance(part, ast.Return | ast.Raise | ast.Assert | ast.Yield | ast.YieldFrom | ast.Await))
            if isinstance(part, ast.Name) and _is_stored(part):
                _require(part.id not in self.parameters and part.id not in self.results)
            elif isinstance(part, ast.Attribute | ast.Subscript) and _is_stored(part):
                _require(not self._reaches(part.value))
            elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
                _require(part.target.id not in self.reaching)
            elif isinstance(part, ast.Call):
                self._require_reading(part)

    def _require_reading(self, call: ast.Call) -> None:
        name = _last_name(call.func)
        _require(not self.is_wrapped(call.func) and not _SETTINGS.search(name))
        if self._reaches(call.func):
            _require(name in _QUERIES)
        elif any(map(self._reaches, [*call.args, *call.keywords])):
            _require(name in _READERS and not any(map(self.is_wrapped, call.args)))
        _require(not any(keyword.arg == "out" and self._reaches(keyword) for keyword in call.keywords))


def _is_stored(node: ast.Name | ast.Attribute | ast.Subscript) -> bool:
    return not isinstance(node.ctx, ast.Load)


def _sharing(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and its parts, but not those from which only a text, a number or a truth is made."""
    waiting = [node]
    while waiting:
        yield (part := waiting.pop())
        is_summary = isinstance(part, ast.Call) and _last_name(part.func) in ("float", "int", "len", "repr", "str")
        if not (is_summary or isinstance(part, ast.JoinedStr | ast.Compare)):
            waiting += ast.iter_child_nodes(part)
