"""Finding attention again in a core ATen graph, which spells it in some twenty nodes that no kernel could fuse.

    scores  = (query * c) @ (key.mT * c) + mask        each product is a `bmm` between views
    weights = where(a row of scores is all -inf, 0, softmax(scores))
    result  = weights @ value

This is only for a graph that writes to nothing, so that it does not matter when a tensor is read.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ndscript.runtime.archives.exported.fields import Record, field
from ndscript.runtime.archives.exported.operands import inputs_of, names_in

_LAST = {"as_int": -1}


class _MismatchError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _MismatchError


def recomposed(graph: Record) -> Record:
    nodes = field(graph, "nodes", list)
    if not any(field(node, "target", str) == "torch.ops.aten.any.dim" for node in nodes):
        return graph
    matcher, spent, changed = _Matcher(graph), set[str](), []
    for node in nodes:
        matcher.seen = []
        with suppress(_MismatchError):
            node = matcher.attention(node)
            spent.update(matcher.seen)
        changed.append(node)
    kept, used = [], set(names_in(field(graph, "outputs", list)))
    for node in reversed(changed):
        made = names_in(field(node, "outputs", list))
        if not (made and spent.issuperset(made) and used.isdisjoint(made)):
            kept.append(node)
            used.update(names_in([given.argument for given in inputs_of(node)]))
    return graph | {"nodes": kept[::-1]}


class _Matcher:
    def __init__(self, graph: Record) -> None:
        self._makers = {name: node for node in graph["nodes"] for name in names_in(field(node, "outputs", list))}
        self._tensors = field(graph, "tensor_values", dict)
        self.seen: list[str] = []

    def _described(self, tensor: Any) -> Record:
        _require("as_tensor" in tensor)
        return field(self._tensors, names_in([tensor])[0], dict)

    def _sizes(self, tensor: Any) -> list[Any]:
        return field(self._described(tensor), "sizes", list)

    def _is_from(self, tensor: Any, operator: str) -> bool:
        maker = self._makers.get(names_in([tensor])[0], {}) if "as_tensor" in tensor else {}
        return maker.get("target") == f"torch.ops.aten.{operator}"

    def _operands(self, tensor: Any, operator: str, count: int, ignoring: str = "") -> list[Any]:
        _require(self._is_from(tensor, operator))
        self.seen.append(name := names_in([tensor])[0])
        operands = [given.argument for given in inputs_of(self._makers[name]) if given.name not in ignoring.split()]
        _require(len(operands) == count)
        return operands

    def _matrices(self, flat: Any) -> Any:
        """The tensor whose leading dimensions have been made one."""
        tensor = self._operands(flat, "view.default", 2)[0]
        _require(self._sizes(tensor)[-2:] == self._sizes(flat)[-2:])
        if self._is_from(tensor, "clone.default"):
            (tensor,) = self._operands(tensor, "clone.default", 1, "memory_format")
        source = self._operands(tensor, "expand.default", 2)[0]
        _require(self._sizes(source) == self._sizes(tensor))
        return source

    def _factors(self, product: Any) -> list[Any]:
        flat = self._operands(product, "view.default", 2)[0]
        left, right = map(self._matrices, self._operands(flat, "bmm.default", 2))
        rows, columns = self._sizes(left), self._sizes(right)
        _require(rows[:-2] == columns[:-2] and self._sizes(product) == [*rows[:-1], *columns[-1:]])
        return [left, right]

    def _scores(self, weights: Any) -> Any:
        is_masked, zeros, softmax = self._operands(weights, "where.self", 3)
        scores, dim, _ = self._operands(softmax, "_softmax.default", 3)
        _require(self._operands(zeros, "full_like.default", 2, "pin_memory memory_format") == [softmax, {"as_int": 0}])
        (is_open,) = self._operands(is_masked, "logical_not.default", 1)
        is_finite, *settings = self._operands(is_open, "any.dim", 3)
        (is_infinite,) = self._operands(is_finite, "logical_not.default", 1)
        _require(self._operands(is_infinite, "eq.Scalar", 2) == [scores, {"as_float": "-Infinity"}])
        _require(dim == _LAST and settings == [_LAST, {"as_bool": True}])
        return scores

    def attention(self, node: Record) -> Record:
        _require(len(node["outputs"]) == 1 and "as_tensor" in node["outputs"][0])
        weights, value = self._factors(node["outputs"][0])
        scores, mask = self._scores(weights), {"as_none": True}
        if self._is_from(scores, "add.Tensor"):
            scores, mask = self._operands(scores, "add.Tensor", 2)
            _require(self._sizes(scores) == self._sizes(weights) and len(self._sizes(mask)) > 1)
            _require(self._described(mask).get("dtype") == self._described(scores).get("dtype"))
        (query, factor), (keys, same) = (self._operands(side, "mul.Scalar", 2) for side in self._factors(scores))
        key, order = self._operands(keys, "permute.default", 2)
        rank, root = len(self._sizes(key)), factor.get("as_float")
        _require(
            order == {"as_ints": [*range(rank - 2), rank - 1, rank - 2]} and factor == same and type(root) is float
        )
        named = {"query": query, "key": key, "value": value, "attn_mask": mask, "scale": {"as_float": root * root}}
        listed = [{"name": name, "arg": given} for name, given in named.items()]
        return node | {"target": "torch.ops.aten.scaled_dot_product_attention.default", "inputs": listed}
