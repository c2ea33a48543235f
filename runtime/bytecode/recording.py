"""The recording form of a function, in which each operator on tensors goes through the running call's tape.

It is a function of its own, and calls only others of its kind. So one function can run both ways in one unit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import groupby
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import rebuilt
from ndscript.frontend.source import Span
from ndscript.runtime.autodiff import custom, means, subscripts
from ndscript.runtime.autodiff.recording import recorder_of
from ndscript.runtime.autodiff.tape import TAPE, Tape
from ndscript.runtime.bytecode.emit.nodes import Known, Recording, asks_for_gradients
from ndscript.runtime.bytecode.linker import Linker
from ndscript.runtime.core.instances import method_key
from ndscript.runtime.core.meter import METER, uncharged
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.differentiable import is_on_tensors
from ndscript.runtime.dispatch.dispatcher import Kernel
from ndscript.runtime.dispatch.traits import Kind
from ndscript.typesys.types import ANY, BOOL, NONE, Type

_NODE_BYTES = 512  # With its entry in the tape.


def guarded_on_tape(operator: Operator) -> Kernel:
    from ndscript.runtime.bytecode.metering.checks import guard_of

    def call(*arguments: Any) -> Any:
        meter = METER.get()
        meter.credit -= _NODE_BYTES
        return guard_of(operator, len(arguments))(*arguments, meter)

    return call


def with_tape(linker: Linker, run: Callable[..., Any], has_parameters: bool = True) -> Callable[..., Any]:
    """`run`, with a new tape for each call. The parameters of the unit's model require gradients, or not."""

    def call(*arguments: Any) -> Any:
        tape = Tape(linker.context, None if linker.context.limits is None else guarded_on_tape)
        METER.get().follow(tape.entries)
        for parameter in list(linker.trained.values()) if has_parameters else ():
            tape.new_leaf(parameter)
        tape.arguments, outer = arguments, TAPE.set(tape)
        try:
            return run(*arguments)
        except (AttributeError, TypeError) as error:  # The type `Tensor` hides that a `.grad` may be None.
            if tape.absent is None or "NoneType" not in str(error):
                raise
            raise RuntimeError(
                f"the `.grad` that line {tape.absent.line} read is absent: "
                "only a leaf that requires grad has one, after a `backward()` that reaches it"
            ).with_traceback(error.__traceback__) from None
        finally:
            TAPE.reset(outer)
            tape.entries.clear()

    return call


def _known(function: Callable[..., Any], type_: Type, span: Span, *arguments: ir.Expression) -> ir.Expression:
    return ir.ValueCall(type_, span, Known(ANY, span, function), list(arguments))


def _on_tape(function: Callable[..., Any], type_: Type, span: Span, *arguments: ir.Expression) -> ir.Expression:
    site = None if span.source.built_in else span

    def taped(*given: Any) -> Any:
        tape = TAPE.get()
        tape.site = site or tape.site
        return function(tape, *given)

    return _known(taped, type_, span, *arguments)


def _marked(function: Any) -> Any:
    function.records = True
    return function


def _switch(tape: Tape, enabled: bool) -> bool:
    before = tape.is_enabled
    means.set_mode(tape, enabled)
    return before


def _made(tensor: Any) -> Any:
    if (tape := TAPE.get()).arguments:
        tape.made.add(id(tensor))
    return tensor


def _refuse_hooks(tensor: str, tape: Tape) -> None:
    raise NotImplementedError(f"ndscript takes no gradient in a model whose tensors have hooks, as `{tensor}` has")


def _last(tape: Tape, value: Any) -> Any:
    return value


class Rewriter:
    """One for each unit."""

    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._twins: dict[ir.Function, Recording] = {}
        self._methods: dict[tuple[type, str], Callable[..., Any]] = {}

    def twin(self, function: ir.Function) -> Recording:
        """Its body is rewritten when it is emitted."""
        if function not in self._twins:
            twin = object.__new__(Recording)
            vars(twin).update(vars(function), rewriter=self)
            self._twins[function] = twin
        return self._twins[function]

    def rewritten(self, function: ir.Function) -> ir.Function:
        result = copy(function)
        result.body = self._body(function.body)
        return result

    def _body(self, body: Sequence[ir.Statement]) -> ir.Body:
        result: ir.Body = []
        for mode, group in groupby(body, attrgetter("grad_mode")):
            statements = [self._statement(statement) for statement in group]
            if mode is None:
                result += statements
                continue
            span, before = statements[0].span, ir.Variable("")
            wanted = ir.Constant(BOOL, span, mode) if isinstance(mode, bool) else ir.Load(BOOL, span, mode)
            restore = ir.Evaluate(span, _on_tape(_switch, BOOL, span, ir.Load(BOOL, span, before)))
            result += [ir.Assign(span, before, _on_tape(_switch, BOOL, span, wanted))]
            result += [ir.Try(span, statements, [], [], [restore])]
        return result

    def _statement(self, node: Any) -> Any:
        if isinstance(node, ir.SetSubscript):
            given = self._expression(node.value), self._expression(node.tensor), self._items(node)
            return ir.Evaluate(node.span, _on_tape(subscripts.set_item, NONE, node.span, *given))
        result = copy(node)
        for name, value in vars(node).items():
            if isinstance(value, ir.Expression):
                setattr(result, name, self._expression(value))
            elif name in ("arms", "handlers"):
                setattr(result, name, [self._statement(part) for part in value])
            elif name in ("body", "otherwise", "final"):
                setattr(result, name, self._body(value))
        if isinstance(result, ir.With):
            result.manager = _known(self._manager, ANY, result.span, result.manager)
        return result

    def _items(self, node: ir.Subscript | ir.SetSubscript) -> ir.Expression:
        items = [
            _known(slice, ANY, item.span, item.start, item.stop, item.step) if isinstance(item, ir.Slice) else item
            for item in map(self._expression, node.items)
        ]
        return ir.Collection(ANY, node.span, items)

    def _expression(self, node: Any) -> Any:
        type_, span = node.type, node.span
        if isinstance(node, ir.Constant | ir.Load):
            return node
        if isinstance(node, ir.Block):
            return ir.Block(type_, span, self._body(node.body), self._expression(node.result))
        if isinstance(node, ir.Subscript):
            return _on_tape(subscripts.get_item, type_, span, self._expression(node.tensor), self._items(node))
        match result := rebuilt(node, self._expression):
            case ir.OperatorCall():
                return self._operator_call(result)
            case ir.Call(function=function) if function.is_autograd:
                ways = [self._value(found, span) for found in (function, function.with_backward)]
                name = Known(ANY, span, function.name)
                return _on_tape(custom.applied, type_, span, name, *ways, *result.arguments)
            case ir.Call(function=function):
                result.function = self.twin(function)
                if function.span.source.built_in and not span.source.built_in and result.arguments:
                    last = result.arguments[-1]  # What goes wrong in there is blamed on this line.
                    result.arguments[-1] = _on_tape(_last, last.type, span, last)
                if result.arguments and (hooks := self._hooks_of(result.arguments[0].type)):
                    return _on_tape(custom.barred, type_, span, Known(ANY, span, hooks), result)
            case ir.FunctionValue(function=function):
                result.function = self.rewritten(function) if function.nested else self.twin(function)
                return _known(_marked, type_, span, result)
            case ir.MethodCall():
                call = _known(partial(self._method_call, result.name), type_, span, *result.arguments)
                if hooks := self._hooks_of(result.arguments[0].type):
                    return _on_tape(custom.barred, type_, span, Known(ANY, span, hooks), call)
                return call
            case ir.ValueCall():
                return _on_tape(custom.foreign, type_, span, result.callee, *result.arguments)
        return result

    def _hooks_of(self, receiver: Type) -> str | None:
        """A name for its backward hooks, if it has any."""
        code = self._linker.program.classes.get(receiver)
        return f"a `{receiver}` with backward hooks" if code and code.built and code.built.has_backward_hooks else None

    def _value(self, function: ir.Function | None, span: Span) -> ir.Expression:
        return Known(ANY, span, None) if function is None else ir.FunctionValue(ANY, span, self.twin(function))

    def _operator_call(self, node: ir.OperatorCall) -> ir.Expression:
        operator, type_, span, given = node.operator, node.type, node.span, node.arguments
        assert isinstance(operator, Operator)
        if operator.name in ("aten::backward", "aten::grad"):
            for code in self._linker.program.classes.values():
                if code.built and code.built.hooked:
                    return _on_tape(partial(_refuse_hooks, f"{code.type}.{code.built.hooked[0]}"), type_, span)
        if own := means.MEANS.get(operator.name):
            return _on_tape(own, type_, span, *given)
        if asks_for_gradients(node):  # A factory, whose last argument says so.
            node.arguments = [*given[:-1], ir.Constant(BOOL, span, False)]
            return _on_tape(means.require_gradient, type_, span, node, given[-1])
        if not is_on_tensors(operator):
            return _known(_made, type_, span, node) if operator.traits.kind is Kind.FACTORY else node
        apply, site = recorder_of(operator).apply, None if span.source.built_in else span

        def recorded(*arguments: Any) -> Any:
            tape = TAPE.get()
            tape.site = site or tape.site
            return apply(tape, arguments)

        context = [Known(ANY, span, self._linker.context)] if operator.needs_context else []
        return _known(recorded, type_, span, *given, *context)

    def _method_call(self, name: str, receiver: Any, *arguments: Any) -> Any:
        kind, linker = type(receiver), self._linker
        if (kind, name) not in self._methods:
            with uncharged():
                function = linker.classes.method(known := linker.classes.type_of(kind), name)
                if function is None and known and hasattr(kind, "__archive__"):  # It is checked when first called.
                    function = receiver.__archive__.function(receiver.__declared__, name)
                if function is None:
                    raise NotImplementedError(f"gradients cannot pass through `{kind.__name__}` of another unit")
                self._methods[kind, name] = linker.compiled(self.twin(function))
        return self._methods[kind, name](receiver, *arguments)

    def _manager(self, manager: Any) -> Any:
        names = "__enter__", "__exit__"
        return SimpleNamespace(**{method_key(name): partial(self._method_call, name, manager) for name in names})


def rewriter_of(linker: Linker, kind: type[Rewriter] = Rewriter) -> Rewriter:
    with linker.lock:
        found: Rewriter = vars(linker).get(kind.__name__) or vars(linker).setdefault(kind.__name__, kind(linker))
        linker.recorded = lambda twin: vars(twin)["rewriter"].rewritten(twin)
        return found


def recording_code(linker: Linker, function: ir.Function) -> Callable[..., Any]:
    return linker.compiled(rewriter_of(linker).twin(function))
