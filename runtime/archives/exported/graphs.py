"""A graph's nodes as statements. A graph within a node is written in its place, as a branch, a loop or a block."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.exported.fields import Record, dtype_code, field, typed, variant
from ndscript.runtime.archives.exported.operands import (
    Input,
    Scope,
    flattened,
    inputs_of,
    items_of,
    names_in,
    operand,
    reference,
)
from ndscript.runtime.archives.exported.recomposing import recomposed
from ndscript.runtime.archives.exported.spellings import COPIED_VIEWS, RESHAPES, USUAL, Usual, on_numbers
from ndscript.runtime.archives.exported.text import Body, listed, quoted, word
from ndscript.typesys.dtypes import NAMES

_OPERATOR = re.compile(r"torch\.ops\.(\w+)\.(\w+)(?:\.(\w+))?", re.ASCII)
_FRAME = re.compile(r'File "([^"\n]{1,500})", line (\d{1,9})')
# As ints, these could fit another overload, unless they are given by name.
_ENUMS = ("as_scalar_type", "as_layout", "as_memory_format")
# What a call on the CPU means anyway.
_IMPLIED = ('device=torch.device("cpu")', "layout=0", "pin_memory=False")
_PRODUCTS = re.compile(r"_?conv.*|linear|matmul|.*mm|einsum|prelu|.*attention.*|linalg_vecdot")


def nodes_within(graph: Any) -> Iterator[Record]:
    for node in field(graph, "nodes", list):
        yield node
        for given in inputs_of(node):
            if "as_graph" in given.argument:
                yield from nodes_within(field(given.argument["as_graph"], "graph", dict))


def has_writes(graph: Any) -> bool:
    """Whether it may call an operator that writes to a tensor."""
    for node in nodes_within(graph):
        if found := _OPERATOR.fullmatch(field(node, "target", str)):
            namespace, name, overload = found.groups("")
            is_in_place = re.fullmatch(r".*[^_]_|__i.*", name) and name != "detach_"
            if is_in_place or "out" in overload or namespace not in ("aten", "higher_order"):
                return True
    return False


def names_used(graph: Any) -> set[str]:
    given = [given.argument for node in field(graph, "nodes", list) for given in inputs_of(node)]
    return set(names_in([*given, *field(graph, "outputs", list)]))


def _place_of(node: Any) -> str:
    """The innermost line of the model's source, outside torch's own code."""
    trace = field(field(node, "metadata", dict, {}), "stack_trace", str, "")
    frames = [(path.replace("\\", "/"), line) for path, line in _FRAME.findall(trace)]
    own = [(path, line) for path, line in frames if "/torch/" not in f"/{path}" and not path.startswith("<")]
    return f"{own[-1][0].rpartition('/')[2]}:{own[-1][1]}" if own else ""


class GraphWriter:
    """`scope` has a variable for each input that the graph uses."""

    def __init__(self, body: Body, graph: Any, scope: Scope, is_functional: bool, autocasts: bool = False) -> None:
        self._body, self._scope = body, scope
        self._graph = recomposed(graph) if is_functional and not autocasts else graph
        self._is_functional, self._autocasts = is_functional, autocasts
        self._used, self._given = names_used(self._graph), set(scope)

    def write(self) -> None:
        around = self._body.place
        for node in field(self._graph, "nodes", list):
            self._body.place = _place_of(node) or around
            self._node(field(node, "target", str), inputs_of(node), field(node, "outputs", list))
        self._body.place = around

    def _text(self, argument: Any) -> str:
        return operand(argument, self._scope).text

    def _node(self, target: str, inputs: list[Input], outputs: list[Any]) -> None:
        if not (found := _OPERATOR.fullmatch(target)):
            call = on_numbers(target, [self._text(given.argument) for given in inputs])
            if call is None:
                raise ArchiveError(f"its graph calls the Python function {target[:100]!r}, which ndscript lacks")
            self._assign(outputs, call, converts=target.endswith("pow"))
        elif found[2] == "with_effects" and inputs[1:]:  # Its token only keeps calls in their order.
            results = [output for output in outputs[1:] if output != {"as_none": True}]
            self._node(field(inputs[1].argument, "as_operator", str), inputs[2:], results)
        elif found[1] == "higher_order":
            self._higher_order(found[2], [given.argument for given in inputs], flattened(outputs))
        elif found[1] != "aten":
            self._assign(outputs, self._call(f"ops.{word(found[1])}.{word(found[2])}", inputs), converts=True)
        elif not self._assertion(found[2], [(given.name, self._text(given.argument)) for given in inputs]):
            self._aten(word(found[2]), found[3], inputs, outputs)

    def _assign(self, outputs: list[Any], text: str, converts: bool = False) -> None:
        """Where it `converts`, the type of a number is known only from the graph."""
        if len(outputs) == 1 and (named := reference(outputs[0])):
            text = f"{named.type}({text})" if converts and named.type != "Tensor" else text
            self._scope[named.text] = self._body.assigned(named.text, text)
        elif parts := (items_of(outputs[0]) if len(outputs) == 1 else outputs):
            variables = [self._result(part) for part in parts]
            self._body.line(f"{listed(variables)} = {text}")
            for part, variable in zip(parts, variables):
                if items_of(part):
                    self._assign([part], variable)
        else:
            self._body.line(text)

    def _result(self, output: Any) -> str:
        named = reference(output)
        variable = self._body.variable(named.text if named else "unused")
        self._scope |= {named.text: variable} if named else {}
        return variable

    # Operators.

    def _aten(self, name: str, overload: str | None, inputs: list[Input], outputs: list[Any]) -> None:
        usual = USUAL.get(name) or USUAL.get(f"{name}.{overload}")
        if self._autocasts and outputs:
            inputs = self._autocast(name, inputs, outputs[0])
        others = [output for at, output in enumerate(outputs) if usual and at not in usual.results]
        if usual and self._used.isdisjoint(names_in(others)):
            given = [output for at, output in enumerate(outputs) if at in usual.results]
            self._assign(given, self._usual_call(usual, inputs))
            return
        if name in RESHAPES and self._given.isdisjoint(names_in([given.argument for given in inputs])):
            name = name.removesuffix("_")
        is_copy = name.endswith("_copy") and name.removesuffix("_copy") in COPIED_VIEWS
        name = name.removesuffix("_copy") if is_copy else name
        # The export took a view for possible by torch's strides. Where nothing writes, a copy serves as well.
        if name in ("view", "_unsafe_view") and overload != "dtype" and (self._is_functional or is_copy):
            name, inputs = "reshape", [given._replace(is_positional=True) for given in inputs]
        call = self._call("ops.prim.Print" if name == "_print" else f"torch.{name}", inputs, _IMPLIED)
        self._assign(outputs, f"torch.clone({call}, memory_format=0)" if is_copy else call, converts=True)

    def _call(self, function: str, inputs: list[Input], implied: tuple[str, ...] = (), *more: str) -> str:
        texts, by_name = [], False
        for name, argument, is_positional in inputs:
            by_name = by_name or not is_positional or variant(argument)[0] in _ENUMS
            text = f"{word(name)}={self._text(argument)}" if by_name else self._text(argument)
            texts += [] if text in implied and not is_positional else [text]
        return f"{function}({', '.join([*texts, *more])})"

    def _usual_call(self, usual: Usual, inputs: list[Input]) -> str:
        names = dict(pair.split(":") for pair in usual.renamed.split())
        keeps_order = not (usual.renamed or usual.added)
        renamed = [
            Input(names.get(name, name), argument, is_positional and (keeps_order or not at))
            for at, (name, argument, is_positional) in enumerate(inputs)
            if names.get(name, name)
        ]
        return self._call(f"torch.{usual.name}", renamed, (), *usual.added.split())

    def _assertion(self, name: str, operands: list[tuple[str, str]]) -> bool:
        """As branches, these can be folded, and end no plan. Under `with_effects`, operands have only places."""
        given = {key or str(at): text for at, (key, text) in enumerate(operands)}
        if name == "_assert_scalar":
            test = f"torch.__not__(bool({field(given, 'self', str)}))"
            self._body.fail_if(test, field(given, "assert_msg", str), kind="RuntimeError")
        elif name == "_linalg_check_errors":
            status, caller = (given.get(key) or field(given, at, str) for key, at in (("info", "0"), ("api_name", "1")))
            cause = caller, quoted(": the input matrix is singular, or cannot be factorised")
            self._body.fail_if(f"bool(torch.any({status}))", *cause, kind="RuntimeError")
        elif name in ("sym_constrain_range", "sym_constrain_range_for_size"):
            size, least = field(given, "size", str), "0" if name.endswith("size") else "None"
            for test, side, bound in (
                ("lt", "least", given.get("min", least)),
                ("gt", "most", given.get("max", "None")),
            ):
                if bound != "None":
                    message = quoted("a size is "), size, quoted(f", but must be at {side} "), bound
                    self._body.fail_if(f"torch.{test}({size}, {bound})", *message, kind="RuntimeError")
        elif name != "_assert_tensor_metadata":
            return False
        elif (size := given.get("size", "None")) != "None":  # The dtypes follow from those of the arguments.
            found = f"torch.size({field(given, 'a', str)})"
            message = quoted("a tensor has the shape "), found, quoted(", not "), size
            self._body.fail_if(f"torch.ne({found}, {size})", *message, kind="RuntimeError")
        return True

    def _floating_code(self, argument: Any) -> int | None:
        if (named := reference(argument)) is None or named.type != "Tensor":
            return None
        code = dtype_code(field(field(field(self._graph, "tensor_values", dict), named.text, dict), "dtype", int))
        return code if "float" in NAMES[code] else None

    def _autocast(self, name: str, inputs: list[Input], output: Any) -> list[Input]:
        """The graph has no nodes for the casts, but the dtype of each result tells what they were."""
        wanted, codes = self._floating_code(output), [self._floating_code(given.argument) for given in inputs]
        is_cast = _PRODUCTS.fullmatch(name) or wanted not in codes
        if wanted is None or not is_cast or any(given.name == "dtype" for given in inputs):
            return inputs

        def cast(given: Input) -> Input:
            variable = self._body.assigned("cast", f"torch.to({self._text(given.argument)}, dtype={wanted})")
            self._scope[f"<{variable}>"] = variable
            return given._replace(argument={"as_tensor": {"name": f"<{variable}>"}})

        return [given if code in (None, wanted) else cast(given) for given, code in zip(inputs, codes)]

    # Graphs within graphs.

    def _higher_order(self, name: str, arguments: list[Any], outputs: list[Any]) -> None:
        body = self._body
        match name, arguments:
            case "cond", [test, then, otherwise, *rest]:
                operands, head = self._variables(rest), f"if bool({self._text(test)})"
                results = [self._result(output) for output in outputs]
                for line, graph in ((head, then), ("else", otherwise)):
                    with body.block(line):
                        self._move(results, self._inlined(graph, operands))
            case "while_loop", [test, step, *rest]:
                operands = self._variables(rest)
                carried = [self._result(output) for output in outputs]
                self._move(carried, operands[: len(carried)])
                operands[: len(carried)] = carried
                with body.block("while True"):
                    with body.block(f"if torch.__not__(bool({', '.join(self._inlined(test, operands))}))"):
                        body.line("break")
                    self._move(carried, self._inlined(step, operands))
            case "map_impl", [step, rows, *rest]:
                self._scan(step, [], self._variables([rows]), self._variables(rest), outputs)
            case "scan", [step, first, rows, *rest]:
                self._scan(step, self._variables([first]), self._variables([rows]), self._variables(rest), outputs)
            case "wrap_with_set_grad_enabled", [{"as_bool": bool(is_enabled)}, graph, *rest]:
                with body.block(f"with set_grad_enabled({is_enabled})"):
                    self._take(outputs, self._inlined(graph, self._variables(rest)))
            case "wrap_with_autocast", [_, _, {"as_bool": bool(is_enabled)}, _, graph, *rest]:
                self._take(outputs, self._inlined(graph, self._variables(rest), autocasts=is_enabled))
            case _:
                raise ArchiveError(f"its graph uses torch.ops.higher_order.{name[:80]}, which ndscript lacks")

    def _scan(self, step: Any, first: list[str], tensors: list[str], others: list[str], outputs: list[Any]) -> None:
        """A step gives what is carried, and then a row of each other result."""
        body, results = self._body, [self._result(output) for output in outputs]
        carried, stacked = results[: len(first)], results[len(first) :]
        if not tensors:
            raise DamageError("a loop has nothing to go through")
        self._move(carried, first)
        lists = [body.assigned("rows", "annotate(List[Tensor], [])") for _ in stacked]
        with body.block(f"for {(index := body.variable('index'))} in range(torch.size({tensors[0]}, 0))"):
            rows = [body.assigned("row", f"torch.select({tensor}, 0, {index})") for tensor in tensors]
            found = self._inlined(step, [*carried, *rows, *others])
            for collected, row in zip(lists, found[len(first) :]):
                body.line(f"torch.append({collected}, {row})")
            self._move(carried, found[: len(first)])
        self._move(stacked, [f"torch.stack({collected})" for collected in lists])

    def _variables(self, arguments: list[Any]) -> list[str]:
        return [
            self._text(leaf) if reference(leaf) else self._body.assigned("operand", self._text(leaf))
            for leaf in flattened(arguments)
        ]

    def _inlined(self, argument: Any, operands: list[str], autocasts: bool = False) -> list[str]:
        graph = field(field(argument, "as_graph", dict), "graph", dict)
        if len(inputs := field(graph, "inputs", list)) != len(operands):
            raise DamageError("a graph is given more or fewer operands than it takes")
        scope = {named.text: variable for named, variable in zip(map(reference, inputs), operands) if named}
        GraphWriter(self._body, graph, scope, self._is_functional, autocasts or self._autocasts).write()
        return [operand(output, scope).text for output in flattened(typed(graph["outputs"], list))]

    def _move(self, variables: list[str], texts: list[str]) -> None:
        """All at once, since a loop may exchange what it carries."""
        if len(variables) != len(texts) and variables:
            raise DamageError("a graph gives more or fewer results than are taken")
        if variables:
            self._body.line(f"{', '.join(variables)} = {', '.join(texts)}")

    def _take(self, outputs: list[Any], texts: list[str]) -> None:
        if texts:  # A graph without results has one that is None.
            self._move([self._result(output) for output in outputs], texts)
