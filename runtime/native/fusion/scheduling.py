"""From a graph to launches: which nodes are fused, and how the rest lie in memory.

A fusion group is an element-wise node or a reduction, with the element-wise nodes that only it uses, and at most one
layer, of which the rest become the epilogue. A layer says what order its result has, such as channels last, and
element-wise nodes follow their operands. So a layout spreads through the graph, and is changed only where something
needs another.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.native.fusion.graph import Layer, Map, Node, Reduction, Source, View
from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.launching import Fixed, Launches
from ndscript.runtime.native.kernels.maps import Epilogue, Formula, Step
from ndscript.runtime.native.kernels.sizes import count_of, example_of
from ndscript.runtime.native.kernels.strided import Order, Strided, dense, in_rows

_MOST_FUSED = 32


@dataclass(eq=False)
class _Group:
    root: Node
    members: list[Map] = field(default_factory=list)  # The last first.
    layer: Layer | None = None

    def takes(self, node: Node) -> bool:
        root = self.root
        shape = root.operands[0].shape if isinstance(root, Reduction) else root.shape
        if node.exports or node.segment != root.segment or not isinstance(root, Map | Reduction):
            return False
        if isinstance(node, Layer):
            is_free = isinstance(root, Map) and self.layer is None and node.order is not None
            return is_free and (node.dtype == root.dtype or node.is_converted) and node.shape == shape
        if not (isinstance(node, Map) and len(self.members) < _MOST_FUSED):
            return False
        return node.shape == shape if node.operands else isinstance(root, Map)  # A reduction needs an operand to walk.


def _groups(nodes: Sequence[Node]) -> list[_Group]:
    """`nodes` come after their operands. Those that nothing needs are in no group."""
    readers: defaultdict[Node, set[_Group | None]] = defaultdict(set)  # None for one that fuses nothing.
    groups = []
    for node in reversed(nodes):
        checkpoint()
        if not (readers[node] or node.exports or (isinstance(node, Layer) and node.may_fail)):
            continue
        group = next(iter(readers[node])) if len(readers[node]) == 1 else None
        if group is None or not group.takes(node):
            groups.append(group := _Group(node))
        if isinstance(node, Map):
            group.members.append(node)
        elif isinstance(node, Layer):
            group.layer = node
        for operand in node.operands:
            readers[operand].add(group if isinstance(node, Map | Reduction) else None)
    return groups[::-1]


def schedule(nodes: Sequence[Node], segments: Sequence[Launches]) -> None:
    layouts: dict[Node, Strided] = {}
    for group in _groups(nodes):
        checkpoint()
        root = group.root
        launches = segments[root.segment or 0]
        if isinstance(root, Source):
            layouts[root] = root.layout
        elif isinstance(root, View):
            operand = layouts[root.operands[0]]
            found = root.change(operand) or root.change(maps.rearranged(launches, operand))
            assert found is not None
            layouts[root] = found
        else:
            layouts[root] = _computed(group, layouts, launches)
        for export in root.exports:
            if export.buffer is not layouts[root].buffer:
                maps.copy(launches, layouts[root], export)


def _formula(group: _Group) -> tuple[Formula, list[Node]]:
    members = group.members[::-1]
    inner = set[Node](members)
    leaves = list(dict.fromkeys(operand for member in members for operand in member.operands if operand not in inner))
    places = {node: place for place, node in enumerate([*leaves, *members])}

    def step(member: Map) -> Step:
        arguments = (item if isinstance(item, Fixed) else places[item] for item in member.arguments)
        return Step(member.function, tuple(arguments), member.elements)

    if not members:
        return Formula(), [group.layer or group.root.operands[0]]
    return Formula(tuple(map(step, members))), leaves


def _order_after(operands: Sequence[Strided], rank: int) -> Order:
    """That of the first among those that move the most."""

    def extent(operand: Strided) -> int:
        return example_of(
            count_of(example_of(n) for n, step in zip(operand.shape, operand.strides) if example_of(step))
        )

    alike = [operand for operand in operands if len(operand.shape) == rank]
    return max(alike, key=extent).order if alike else in_rows(rank)


def _place_for(node: Node, order: Order, is_free: bool = False) -> Strided:
    """An array that Python wants, if that has this order or any `is_free` to be chosen."""
    own = dense(node.dtype, node.shape, order)
    for export in node.exports:
        pairs = zip(node.shape, own.strides, export.strides)
        if is_free or all(size == 1 or mine == theirs for size, mine, theirs in pairs):
            return export
    return own


def _computed(group: _Group, layouts: dict[Node, Strided], launches: Launches) -> Strided:
    root, layer, (formula, leaves) = group.root, group.layer, _formula(group)
    if layer:
        given = [layouts[operand] for operand in layer.operands]
        target = _place_for(root, layer.order or _order_after(given, root.rank), is_free=layer.order is None)
        own = target if layer.dtype == root.dtype else dense(layer.dtype, layer.shape, layer.order)
        epilogue = Epilogue(formula, [own if leaf is layer else layouts[leaf] for leaf in leaves], target)
        layer.launch(launches, given, own, epilogue)
        if formula.steps and not epilogue.is_fused:
            maps.evaluate(launches, formula, epilogue.operands, target)
        return target
    operands = [layouts[leaf] for leaf in leaves]
    order = _order_after(operands, root.rank)
    target = _place_for(root, order, is_free=not operands)
    if isinstance(root, Reduction):
        whole = [operand.expanded(root.operands[0].shape) for operand in operands]
        maps.reduce(launches, root.how, formula, whole, [axis for axis in order if axis in root.axes], target)
    else:
        maps.evaluate(launches, formula, operands, target)
    return target
