"""Non-maximum suppression. It goes through the boxes in blocks, so it never holds the overlaps of all pairs."""

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.dtype_rules import matching
from ndscript.runtime.operators.layers.common import require_rank, require_shape
from ndscript.runtime.shape_rules import vision as vision_rules
from ndscript.typesys.dtypes import FLOATING, INT64

_BLOCK, _PAIRS = 64, 1 << 14


def _overlapping(ones: Array, others: Array, threshold: float) -> Array:
    """For each pair of boxes. These are columns: the four edges, and the area."""
    first, second = ones[:, :, None], others[:, None]
    sides = np.minimum(first[2:4], second[2:4])
    sides -= np.maximum(first[:2], second[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[0] * sides[1]
    result: Array = shared / (first[4] + second[4] - shared) > np.float64(threshold)
    return result


@operator(
    "torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    dtypes=FLOATING,
    result=matching.giving(INT64),
    shape=vision_rules.kept_boxes,
    result_bytes=lambda boxes, scores, threshold: 8 * scores.size,
)
@np.errstate(all="ignore")
def nms(boxes: Array, scores: Array, threshold: float) -> Array:
    require_rank("nms", scores, 1, role="tensor of scores")
    require_shape("nms", "boxes", boxes, (len(scores), 4))
    order = len(scores) - 1 - scores[::-1].argsort(kind="stable")[::-1]  # NaN is first, and equals keep their order.
    edges = boxes[order].T
    waiting = np.array([*edges, (edges[2] - edges[0]) * (edges[3] - edges[1])])
    kept = [order[:0]]
    while len(order):
        block, waiting = waiting[:, :_BLOCK], waiting[:, _BLOCK:]
        beats = np.triu(_overlapping(block, block, threshold), 1)
        stays = np.ones(len(beats), bool)
        for place in np.flatnonzero(beats.any(1)):
            if stays[place]:
                stays &= ~beats[place]
        kept.append(order[:_BLOCK][stays])
        winners, order = block[:, stays], order[_BLOCK:]
        survives, step = np.empty(len(order), bool), _PAIRS // winners.shape[1]
        for start in range(0, len(order), step):
            run = slice(start, start + step)
            survives[run] = ~_overlapping(winners, waiting[:, run], threshold).any(0)
        waiting, order = waiting.compress(survives, 1), order[survives]
    return np.concatenate(kept)
