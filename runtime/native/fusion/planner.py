"""Makes a plan for a run, by going through it with the arguments of one call.

Each operator is also called, on those arguments. That tells its result's dtype, layout and aliases, which the plan must
give too, and checks the shape that its rule has worked out. An operator without a rule stays a call in Python.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.metering import calls as metering
from ndscript.runtime.core.context import Context
from ndscript.runtime.core.footprint import owner_of, owns_any
from ndscript.runtime.core.instances import attribute_key
from ndscript.runtime.core.meter import METER
from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.dispatch.declaration import BUILT_IN, Operator
from ndscript.runtime.dispatch.traits import Aliasing, Role
from ndscript.runtime.mir import nodes
from ndscript.runtime.mir.facts import has_tensors
from ndscript.runtime.mir.nodes import Block, Constant, Operation, Value
from ndscript.runtime.native.fusion import rules
from ndscript.runtime.native.fusion.graph import Node, Scaled, Source, View, filled, need
from ndscript.runtime.native.fusion.program import Program
from ndscript.runtime.native.fusion.proxies import (
    IMMUTABLE,
    Foreign,
    Guards,
    History,
    Replay,
    Tensor,
    held,
    is_scaled,
    is_supported,
    proxy_of,
)
from ndscript.runtime.native.fusion.rules.table import Call, Number
from ndscript.runtime.native.fusion.runs import Attempt, Run, written_by
from ndscript.runtime.native.fusion.scheduling import schedule
from ndscript.runtime.native.kernels.sizes import Symbol, example_of
from ndscript.runtime.native.rules import Declined
from ndscript.runtime.native.tensors.writing import functional_of
from ndscript.runtime.operators.quantized.tensors import quantized
from ndscript.runtime.operators.subscripts import get_item
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import Items

_MOST_ROUNDS = 512
_BRACKETS = {list: "[{}]", tuple: "({})", dict: "{{{}}}"}
_ON_PROXIES = (Role.LENGTH, Role.ITEM, Role.STORE, Role.COPY)


class UnplannableError(Exception):
    """For these arguments. Others may do."""


class Planner:
    def __init__(self, run: Run, program: Program, history: History, context: Context) -> None:
        self._run, self._program, self._context = run, program, context
        self._history, self._guards = history, Guards(program, history)
        self._examples: dict[Value, Any] = {}
        self._proxies: dict[Value, Any] = {}
        self._held: dict[int, Any] = {}
        self._written: dict[int, tuple[Any, str]] = {}  # The lists and tuples that Python has been given.
        self._nodes: list[Node] = []
        self.called: list[str] = []  # The operators on tensors that stay in Python.

    def plan(self, arguments: Sequence[Any]) -> Attempt:
        names = [f"a{index}" for index in range(len(arguments))]
        for value, name, argument in zip(self._run.inputs, names, arguments):
            self._examples[value], self._proxies[value] = argument, proxy_of(argument, name, self._program.start, value)
            if type(argument) is int:  # The optimiser would have known one that had never varied.
                self._history.setdefault(value, [value])
        self._follow(self._run.operations)
        results = self._texts([self._proxies[value] for value in self._run.outputs])
        self._program.end_segment()
        schedule(self._nodes, self._program.segments)
        return self._program.compiled(names, results)

    def _follow(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            checkpoint()
            given = self._pairs(operation.operands)
            self._bind(
                operation.results, self._results(operation, [pair[0] for pair in given], [pair[1] for pair in given])
            )
            live, origin = self._run.liveness.after[operation], self._run.liveness.origin
            for value in [value for value in self._examples if origin(value) not in live]:
                if type(origin(value)) is not Constant:
                    del self._examples[value]

    def _proxy(self, value: Value) -> Any:
        if type(value) is not Constant:
            return self._proxies[value]
        return self._constant(value.value, type(value.fact) is Items)

    def _constant(self, value: Any, is_fixed: bool) -> Any:
        if type(value) in IMMUTABLE or value is ...:
            return value
        if is_fixed and type(value) in (list, tuple):
            return type(value)(self._constant(item, type(item) is tuple) for item in value)
        if id(value) not in self._held:
            make = held if type(value) is np.ndarray else partial(proxy_of, key=id(value))
            self._held[id(value)] = make(value, self._program.known(value), self._program.start)
        return self._held[id(value)]

    def _results(self, operation: Operation, examples: list[Any], proxies: list[Any]) -> list[tuple[Any, Any]]:
        match operation:
            case nodes.If():
                if type(self._plain(proxies[0])) is not bool:
                    raise UnplannableError
                block = operation.blocks[not examples[0]]
                if type(block.terminator) is not nodes.End:
                    raise UnplannableError
                return self._through(block, [])
            case nodes.For():
                return self._unrolled(operation, list(zip(examples, proxies)))
            case nodes.Dictionary():
                return [({}, {})]
            case nodes.Collection():
                kind = list if isinstance(operation.result.type, types.ListType) else tuple
                return [(kind(examples), kind(proxies))]
            case nodes.Cast():
                return [(examples[0], proxies[0])]
            case nodes.Unpack() | nodes.TupleItem():
                items = self._plain(proxies[0])
                if not isinstance(items, list | tuple) or len(items) != len(examples[0]):
                    raise UnplannableError
                pairs = list(zip(examples[0], items))
                if type(operation) is nodes.Unpack and len(pairs) != len(operation.results):
                    raise UnplannableError
                return [pairs[operation.index]] if type(operation) is nodes.TupleItem else pairs
        function = self._function_of(operation)
        writes = type(operation) is nodes.Apply and bool(written_by(operation))
        try:
            example = function(*examples)
        except Exception:
            raise UnplannableError from None
        try:
            return [(example, self._by_rule(operation, function, examples, proxies, example, writes))]
        except Declined:
            return [(example, self._in_python(operation, function, proxies, example, writes))]

    def _bind(self, values: Sequence[Value], pairs: Sequence[tuple[Any, Any]]) -> None:
        for value, (example, proxy) in zip(values, pairs):
            self._examples[value], self._proxies[value] = example, proxy

    def _pairs(self, values: Sequence[Value]) -> list[tuple[Any, Any]]:
        return [
            (value.value if type(value) is Constant else self._examples[value], self._proxy(value)) for value in values
        ]

    def _through(self, block: Block, given: Sequence[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """Gives what its end hands on."""
        self._bind(block.parameters, given)
        self._follow(block.operations[:-1])
        return self._pairs(block.terminator.operands)

    def _unrolled(self, loop: nodes.For, given: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        (head, body, otherwise), (*carried, (examples, items)) = loop.blocks, given
        items = self._plain(items)
        if not isinstance(items, range | list | tuple) or len(items[: _MOST_ROUNDS + 1]) > _MOST_ROUNDS:
            raise UnplannableError
        for index in range(len(items)):
            self._bind(head.parameters, carried)
            carried = self._through(body, [(examples[index], items[index])])
        self._bind(head.parameters, carried)
        return self._through(otherwise, [])

    def _function_of(self, operation: Operation) -> Callable[..., Any]:
        if type(operation) is nodes.GetAttribute:
            return partial(_attribute, attribute_key(operation.name))
        if type(operation) is nodes.Subscript:
            return lambda tensor, *indices: get_item(tensor, rules.subscript_items(operation.slices, indices))
        assert type(operation) is nodes.Apply
        operator, call = operation.operator, operation.operator.call
        more = [self._context] * operator.needs_context
        if self._context.limits is not None and operator.inline is None and has_tensors(operation.result.type):
            guarded = metering.on_tensors(operator, len(operation.operands) + len(more))
            return lambda *arguments: guarded(*arguments, *more, METER.get())
        return (lambda *arguments: call(*arguments, *more)) if more else call

    def _plain(self, proxy: Any) -> Any:
        return self._guards.value_of(proxy) if isinstance(proxy, Foreign) else proxy

    def _by_rule(
        self, operation: Operation, function: Any, examples: list[Any], proxies: list[Any], example: Any, writes: bool
    ) -> Any:
        operator: Operator | None = getattr(operation, "operator", None)
        if operator and operator.traits.role in _ON_PROXIES and isinstance(examples[0], list | tuple):
            return self._on_list(operator, proxies)
        if writes:
            operator = functional_of(operator) if operator else None
            need(operator)
        is_own = operator is None or operator in BUILT_IN.get(operator.name, ())
        need(is_own and type(operation) is not nodes.GetAttribute)
        first = operation.operands[0] if operation.operands else None
        is_last = first is not None and first not in self._run.liveness.after[operation]
        call = Call(operation, operator, proxies, examples, example, self._guards, self._scalar, is_last)
        result = rules.applied(call)
        is_shared = operator is None or operator.traits.aliasing is not Aliasing.NONE
        replay = Replay(function, [list(proxy) if type(proxy) is list else proxy for proxy in proxies])
        tensors = (
            [given for given in examples if isinstance(given, np.ndarray | list)] if is_shared and not writes else []
        )
        found = self._adopted(result, example, replay, "", tensors)
        if writes:
            vars(proxies[0]).update(vars(found))
        return proxies[0] if writes else found

    def _on_list(self, operator: Operator, proxies: list[Any]) -> Any:
        is_store = operator.traits.role is Role.STORE
        need(not (is_store and isinstance(proxies[0], Foreign)))
        given = [*map(self._plain, proxies[: len(proxies) - is_store])]
        need(not any(isinstance(proxy, Foreign | Tensor) for proxy in given))
        self._written.pop(id(given[0]) if is_store else 0, None)
        return operator.call(
            *(int(item) if isinstance(item, Symbol) else item for item in given), *proxies[len(given) :]
        )

    def _adopted(self, result: Any, example: Any, replay: Replay, path: str, sharing: list[Any]) -> Any:
        """A rule's result as a proxy, if it is like the example.

        `sharing` are the operands whose memory that may have.
        """
        if has_scale := isinstance(result, Scaled):
            need(is_scaled(example) and (example.scale, example.zero_point) == result[1:])
            result = result.node
        if isinstance(result, list | tuple):
            need(len(result) == len(example))
            items = enumerate(zip(result, example))
            return type(result)(self._adopted(*pair, replay, f"{path}[{at}]", sharing) for at, pair in items)
        if isinstance(result, Tensor | Foreign):
            return result
        if result is None and type(example) is np.ndarray and not example.size:
            return replace(Tensor.like(example), replay=(Replay(example.copy, []), ""))
        if not isinstance(result, Node | Number):
            need(
                type(example) is (int if isinstance(result, Symbol) else type(result)) and example_of(result) == example
            )
            return result
        need(has_scale or (type(example) is np.ndarray and is_supported(example.dtype)))
        tensor = Tensor.like(example)
        if isinstance(result, Number):
            need(not example.ndim and example.dtype == np.int64 and example_of(result.value) == example)
            tensor.number, tensor.replay = result.value, (Replay(partial(_as_element, "int64"), [result.value]), "")
            return tensor
        need(result.dtype == tensor.dtype.name and tuple(map(example_of, result.shape)) == example.shape)
        # numpy lays a result out by which sizes are 1.
        need(all(size == 1 or size > 1 for size in result.shape))
        if sharing and owns_any(owner_of(example), sharing):
            tensor.replay = replay, path
        else:
            need(tensor.order is not None)
        tensor.node = self._added(result)
        return tensor

    def _added(self, node: Node) -> Node:
        if node.segment is None:
            for operand in node.operands:
                self._added(operand).is_read = True
            node.segment = len(self._program.segments) - 1
            self._nodes.append(node)
        return node

    def _scalar(self, number: Any, dtype: str) -> Node:
        """For one that is known only when the plan runs."""
        if not isinstance(number, Foreign | Symbol):
            return filled(number, dtype, ())
        example = np.zeros((), dtype)
        return self._guards.node_of(self._step(partial(_as_element, dtype), [number], example, (dtype, "scalar")))

    def _in_python(self, operation: Operation, function: Any, proxies: list[Any], example: Any, writes: bool) -> Any:
        if type(example) in IMMUTABLE and type(operation) is nodes.Apply and all(map(_is_known, proxies)):
            return example
        if any(has_tensors(value.type) for value in operation.operands) and type(operation) is not nodes.GetAttribute:
            self.called.append(operation.operator.name.partition("::")[2] if type(operation) is nodes.Apply else "[]")
        if not writes:
            return self._step(function, proxies, example, operation.result)
        if not (isinstance(proxies[0], Tensor) and proxies[0].order is not None and example.shape == proxies[0].shape):
            raise UnplannableError
        if proxies[0].scaling:
            raise UnplannableError
        # Kernels that have yet to run may read what it writes to.
        found = self._step(lambda target, *rest: function(target.copy("K"), *rest), proxies, example, operation.result)
        vars(proxies[0]).update(vars(found))
        return proxies[0]

    def _step(self, function: Any, proxies: list[Any], example: Any, key: Any) -> Any:
        text, name = self._call_text(function, proxies), self._program.variable()
        return proxy_of(example, name, self._program.write(f"{name} = {text}"), key)

    def _call_text(self, function: Any, proxies: list[Any]) -> str:
        return f"{self._program.known(function)}({', '.join(self._texts(proxies))})"

    def _texts(self, proxies: Sequence[Any]) -> list[str]:
        """Has Python get them, if need be by ending the segment."""
        if any([self._export(proxy) for proxy in proxies]):  # noqa: C419
            self._program.end_segment()
        return list(map(self._text, proxies))

    def _export(self, proxy: Any) -> bool:
        """Tells whether that waits for the present segment."""
        if isinstance(proxy, list | tuple):
            return any([self._export(item) for item in proxy])  # noqa: C419
        if not isinstance(proxy, Tensor) or proxy.text:
            return False
        if proxy.replay:
            return not proxy.replay[0].text and self._export(proxy.replay[0].operands)
        node, order = proxy.node, proxy.order
        assert node is not None and order is not None
        if isinstance(node, Source | View):  # The copy is made in the present segment.
            node = self._added(View(node.dtype, node.shape, [node], lambda layout: layout))
        node.exports.append(array := self._program.array(node.dtype, node.shape, order))
        proxy.text = array.buffer.variable
        if proxy.scaling:
            proxy.text = f"{self._program.known(quantized)}({proxy.text}, *{self._program.known(proxy.scaling)}, None)"
        return node.segment == len(self._program.segments) - 1

    def _text(self, proxy: Any) -> str:
        if isinstance(proxy, list | tuple | dict):
            if id(proxy) not in self._written:
                items = "".join(f"{self._text(item)}, " for item in proxy)
                self._written[id(proxy)] = proxy, self._assigned(_BRACKETS[type(proxy)].format(items))
            return self._written[id(proxy)][1]
        if isinstance(proxy, Tensor) and not proxy.text:
            assert proxy.replay
            replay, path = proxy.replay
            replay.text = replay.text or self._assigned(self._call_text(replay.function, replay.operands))
            proxy.text = replay.text + path
        return proxy.text if isinstance(proxy, Tensor | Foreign) else self._program.known(proxy)

    def _assigned(self, text: str) -> str:
        self._program.write(f"{(name := self._program.variable())} = {text}")
        return name


def _is_known(proxy: Any) -> bool:
    return all(map(_is_known, proxy)) if isinstance(proxy, list | tuple | dict) else type(proxy) in IMMUTABLE


def _attribute(key: str, owner: Any) -> Any:
    return getattr(owner, key)


def _as_element(dtype: str, number: Any) -> Any:
    with np.errstate(over="raise"):
        if isinstance(number, float) and not dtype.startswith("float"):
            raise TypeError
        return np.array(number, dtype)
