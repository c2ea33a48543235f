"""The method `forward`: it takes the arguments apart and checks them, runs the graph, and writes back what changed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.exported import layouts
from ndscript.runtime.archives.exported.fields import Record, field, typed, variant
from ndscript.runtime.archives.exported.graphs import GraphWriter, has_writes, names_used
from ndscript.runtime.archives.exported.guards import write_guard
from ndscript.runtime.archives.exported.layouts import Layout, Path
from ndscript.runtime.archives.exported.modules import STATE, Tree
from ndscript.runtime.archives.exported.operands import Scope, operand, reference
from ndscript.runtime.archives.exported.ranges import Ranges
from ndscript.runtime.archives.exported.text import Body, Value

ARGUMENTS = ("user_input", "constant_input")
_WRITES = {"buffer_mutation": "buffer_name", "parameter_mutation": "parameter_name"}
_RESULTS = ("user_output", "loss_output", "gradient_to_parameter", "gradient_to_user_input")


class Forward:
    def __init__(self, program: Record, tree: Tree, files: dict[str, str]) -> None:
        self._program, self._tree, self._files = program, tree, files
        self._module = field(program, "graph_module", dict)
        self._graph, self._signature = field(self._module, "graph", dict), field(self._module, "signature", dict)
        calls = field(self._module, "module_call_graph", list)
        self._call = field(calls[0] if calls else None, "signature", dict)
        self._body = Body()
        self._scope: Scope = {}

    def text(self) -> str:
        inputs, specs = field(self._graph, "inputs", list), field(self._signature, "input_specs", list)
        if len(inputs) != len(specs):
            raise DamageError("its signature does not list the inputs of its graph")
        described = [(argument, *variant(spec)) for argument, spec in zip(inputs, specs)]
        parameters = self._arguments([argument for argument, kind, _ in described if kind in ARGUMENTS])
        used = names_used(self._graph)
        for argument, kind, spec in described:
            if kind in STATE and (named := reference(argument)) and named.text in used:
                self._scope[named.text] = self._tree.read(self._body, field(spec, STATE[kind], str))
        GraphWriter(self._body, self._graph, self._scope, not has_writes(self._graph)).write()
        layout, results = self._layout("out_spec"), list(self._results())
        if layout.leaf_count() != len(results):
            raise DamageError("the layout of its result does not fit the outputs of its graph")
        result = layouts.packed(layout, iter(results), self._files)
        self._body.line(f"return {result.text}")
        head = ",\n    ".join([f"self: {self._tree.root.qualified_name}", *parameters])
        return "\n".join([f"  def forward({head}) -> {result.type}:", *self._body.lines, ""])

    def _layout(self, name: str) -> Layout:
        named_tuples = field(self._module, "treespec_namedtuple_fields", dict, {})
        return layouts.read_layout(field(self._call, name, str), named_tuples)

    def _named_layouts(self, count: int) -> list[tuple[str, Layout]]:
        whole = self._layout("in_spec")
        if [part.kind for part in whole.children] != ["tuple", "dict"] or whole.leaf_count() != count:
            raise DamageError("the layout of its arguments does not fit the inputs of its graph")
        positional, named = whole.children
        names = [typed(name, str) for name in field(self._call, "forward_arg_names", list, [])]
        names += [f"arg_{index}" for index in range(len(names), len(positional.children))]
        return [*zip(names, positional.children), *zip(map(str, named.keys), named.children)]

    def _arguments(self, inputs: list[Any]) -> list[str]:
        """Gives the declarations of the parameters."""
        body, named = self._body, self._named_layouts(len(inputs))
        types = ((reference(argument) or operand(argument, {})).type for argument in inputs)
        parameters = [(name, body.variable(name), layouts.parameter_of(layout, types)) for name, layout in named]
        leaves = [
            leaf for name, variable, found in parameters for leaf in layouts.unpacked(body, found, variable, (name,))
        ]
        ranges = Ranges(body, self._graph, field(self._program, "range_constraints", dict))
        for argument, (path, variable) in zip(inputs, leaves):
            ranges.check(argument, variable, f"`{layouts.shown(path)}`")
            self._scope |= {found.text: variable} if (found := reference(argument)) else {}
        sources: dict[Path, str] = {("flat_args", at): variable for at, (_, variable) in enumerate(leaves)}
        sources.update(leaves)
        for guard in field(self._program, "guards_code", list, []):
            write_guard(body, typed(guard, str), sources)
        return [f"{variable}: {found.type}" for _, variable, found in parameters]

    def _results(self) -> Iterator[Value]:
        """A functional graph gives the new value of each tensor that the model wrote to, ahead of its results."""
        outputs, specs = field(self._graph, "outputs", list), field(self._signature, "output_specs", list)
        if len(outputs) != len(specs):
            raise DamageError("its signature does not list the outputs of its graph")
        written: dict[str, str] = {}
        for output, (kind, spec) in zip(outputs, map(variant, specs)):
            if kind == "token":
                continue
            value = operand(output, self._scope)
            if kind in _RESULTS:
                yield value._replace(text=written.get(value.text, value.text))
                continue
            if kind in _WRITES:
                target = self._tree.read(self._body, field(spec, _WRITES[kind], str))
            elif kind == "user_input_mutation":
                target = operand({"as_tensor": {"name": field(spec, "user_input_name", str)}}, self._scope).text
            else:
                raise ArchiveError(f"its graph has an output of the kind {kind[:80]!r}, which ndscript does not read")
            self._body.line(f"torch.copy_({target}, {value.text})")
            written[value.text] = target
