"""Scaled dot-product attention. A task takes some queries of one head, whose scores never leave the cache."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ndscript.runtime.native.kernels import maps
from ndscript.runtime.native.kernels.launching import Launches
from ndscript.runtime.native.kernels.multiplying import (
    SCRATCH_USED,
    TILE_ROWS,
    Result,
    multiplier,
    multiply,
    panel_columns,
    plain_columns,
    plain_rows,
)
from ndscript.runtime.native.kernels.rows import exponentials, scale_row
from ndscript.runtime.native.kernels.sizes import larger, parts, smaller
from ndscript.runtime.native.kernels.strided import Strided
from ndscript.runtime.native.kernels.vectors import Lanes, across, coordinates, covering, lanes_of, moved
from ndscript.runtime.native.machine.assembly import BIT, WIDTHS, Value, constant, least, load, select, store
from ndscript.runtime.native.machine.control import loop, require, scratch

MOST_KEYS = 16_384
_MOST_QUERIES = 240
_SCORES_BYTES = 192 << 10


class _Heads(NamedTuple):
    element: str
    start: Any
    strides: tuple[Any, ...]


def attend(
    launches: Launches, operands: list[Strided], mask: Strided | None, is_causal: bool, scale: float, target: Strided
) -> None:
    """The query, key, value and mask have four axes, of which the first two are those of `target`."""
    query, key, value = maps.with_dense_rows(launches, operands[0]), *operands[1:]
    (batch, heads, queries, depth), keys = query.shape, key.shape[2]
    if mask is not None:
        mask = maps.with_dense_rows(launches, mask.expanded((*mask.shape[:-1], keys)))
        mask = mask.expanded((batch, heads, queries, keys))
    most = smaller(larger(_SCORES_BYTES // (keys * target.width), 3 * TILE_ROWS), _MOST_QUERIES)
    height = launches.share(queries, 64, smaller(most, 48) if is_causal else most, TILE_ROWS, batch * heads)
    walked = (
        tensor and _Heads(tensor.element, tensor.address, tensor.strides)
        for tensor in (query, key, value, mask, target)
    )
    sizes = heads, queries, keys, depth, value.shape[3], height
    tasks = batch * heads * parts(queries, height)
    launches.add(_attend, tasks, multiplier(target.element), is_causal, scale, sizes, *walked)


def _attend(task: Value, memory: Value, record: Value, is_causal: bool, scale: Value, *given: Any) -> None:
    (heads, queries, keys, depth, columns, height), query, key, value, mask, target = given
    *head, block = coordinates(task, [task, heads, covering(queries, height)])
    element, top = target.element, block * height
    width, rows, panel = WIDTHS[element], least(height, queries - top), panel_columns(element)
    keys = least(keys, top + rows) if is_causal else keys
    scores, stride = memory.at(SCRATCH_USED), (covering(keys, panel) | 1) * (panel * width)
    left = plain_rows(moved(query.start, [*head, top], query.strides), query.strides[2], rows)
    right = plain_columns(moved(key.start, head, key.strides), key.strides[3], key.strides[2], depth)
    multiply(record, left, right, Result(scores, stride, rows, keys), memory)
    totals, factor = scratch(8 * (_MOST_QUERIES + TILE_ROWS)), scale.to(element)
    with loop(rows) as row:
        line, seen = scores.at(row * stride), least(keys, top + row + 1) if is_causal else keys
        allowed = line if mask is None else moved(mask.start, [*head, top + row], mask.strides)

        def score(lanes: Lanes) -> Value:
            found = lanes.load(element, line) * factor
            if mask is None:
                return found
            bias = lanes.load(mask.element, allowed)
            return found + (select(bias, constant(0, element), -math.inf) if bias.type == BIT else bias)

        total = exponentials(element, score, line, seen)[1]
        require(total > 0)  # A row without any key, or with a nan, has rules of its own.
        store(total, totals.at(row, 8))
        if is_causal:
            across(
                keys - seen, [lanes_of(element)], lambda lanes: lanes.store(constant(0, element), line.at(seen, width))
            )
    result = Result(moved(target.start, [*head, top], target.strides), target.strides[2], rows, columns)
    right = plain_columns(moved(value.start, head, value.strides), value.strides[2], value.strides[3], keys)
    multiply(record, plain_rows(scores, stride, rows), right, result, memory)
    with loop(rows) as row:
        scale_row(element, result.start.at(row * result.stride), columns, 1 / load(element, totals.at(row, 8)))
