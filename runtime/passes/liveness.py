"""Which variables may still be read after each statement, and the removal of assignments that nothing reads."""

from __future__ import annotations

from collections.abc import Iterable

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import Node, bound_by, walk
from ndscript.runtime.passes.effects import is_idle, may_wait

Live = frozenset[ir.Variable]


def read_by(nodes: Iterable[Node]) -> Live:
    return frozenset(node.variable for node in walk(nodes) if type(node) is ir.Load)


class Liveness:
    """`body` is the given one, less its dead code if it `prunes`. `after` has an entry for each simple statement."""

    def __init__(self, body: ir.Body, shared: Iterable[ir.Variable], prunes: bool = True) -> None:
        self._prunes = prunes
        self.after: dict[ir.Statement, Live] = {}
        self.while_waiting: set[ir.Variable] = set()  # Those that are live at the head of a loop that may wait.
        self._always = frozenset(shared)  # Closures and exception handlers may read them at any time.
        self._jumps: list[tuple[Live, Live]] = []  # What is live after the loop, and at its head.
        self._heads: dict[ir.Statement, Live] = {}
        self._reads: dict[Node, Live] = {}
        self.body, _ = self._block(body, self._always)

    def _read(self, node: Node) -> Live:
        if node not in self._reads:
            self._reads[node] = read_by([node])
        return self._reads[node]

    def _block(self, body: ir.Body, live: Live) -> tuple[ir.Body, Live]:
        kept: ir.Body = []
        for statement in reversed(body):
            made, live = self._statement(statement, live | self._always if self._always else live)
            if made is not None:
                kept.append(made)
        return kept[::-1], live

    def _statement(self, node: ir.Statement, live: Live) -> tuple[ir.Statement | None, Live]:
        match node:
            case ir.If():
                return self._if(node, live)
            case ir.For() | ir.While():
                return self._loop(node, live)
            case ir.Try():
                return self._try(node, live)
            case ir.With():
                body, live = self._block(node.body, live)
                made = ir.With(node.span, node.manager, node.variable, node.entered, body)
                return made, live - {node.variable} | self._read(node.manager)
            case ir.Break() | ir.Continue():
                return node, self._jumps[-1][isinstance(node, ir.Continue)]
            case ir.Return() | ir.Raise():
                live = self._always
            case ir.Assign(value=ir.Load(variable=source)) if source is node.variable:
                return None, live
            case ir.Assign() if node.variable not in live:
                if self._prunes and is_idle(node.value):
                    return None, live
        self.after[node] = live
        return node, live.difference(bound_by(node)) | self._read(node)

    def _if(self, node: ir.If, live: Live) -> tuple[ir.Statement | None, Live]:
        otherwise, before = self._block(node.otherwise, live)
        arms: list[ir.Arm] = []
        for arm in reversed(node.arms):
            body, taken = self._block(arm.body, live)
            if body or arms or otherwise or not is_idle(arm.test):
                arms.append(ir.Arm(arm.test, body))
                before |= taken | self._read(arm.test)
        return ir.If(node.span, arms[::-1], otherwise) if arms else None, before

    def _loop(self, node: ir.For | ir.While, live: Live) -> tuple[ir.Statement, Live]:
        otherwise, ending = self._block(node.otherwise, live)
        # Starting from what an earlier visit found keeps nested loops from taking exponential time.
        head = ending.union(self._heads.get(node, ()), self._read(node.test) if isinstance(node, ir.While) else ())
        while True:
            self._jumps.append((live, head))
            body, needed = self._block(node.body, head)
            self._jumps.pop()
            if (needed := needed.difference(bound_by(node))) <= head:
                break
            head |= needed
        self._heads[node] = head
        self.while_waiting |= head if may_wait(node) else set()
        if isinstance(node, ir.While):
            return ir.While(node.span, node.test, body, otherwise), head
        return ir.For(node.span, node.variable, node.source, body, otherwise), head | self._read(node.source)

    def _try(self, node: ir.Try, live: Live) -> tuple[ir.Statement, Live]:
        around, handlers, needed = self._always, [], Live()
        for handler in node.handlers:
            body, taken = self._block(handler.body, live)
            handlers.append(ir.Handler(handler.classes, handler.variable, body))
            needed |= taken
        otherwise, live = self._block(node.otherwise, live)
        self._always |= needed
        body, live = self._block(node.body, live)
        self._always = around
        return ir.Try(node.span, body, handlers, otherwise, []), live | needed
