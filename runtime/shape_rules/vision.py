"""torchvision's operators."""

from __future__ import annotations

from ndscript.typesys.shapes.dimensions import divided, equal, with_rank
from ndscript.typesys.shapes.facts import Shape
from ndscript.typesys.symbolic import UNKNOWN, Size


def kept_boxes(boxes: Shape, scores: Shape, /) -> Shape:
    count, edges = with_rank(boxes, 2, "the boxes")
    equal(edges, 4, "the length of a box and the number of its edges")
    equal(count, with_rank(scores, 1, "the scores")[0], "the numbers of boxes and of scores")
    return (UNKNOWN,)


def regions(shape: Shape, /, rois: Shape, pooled_height: Size, pooled_width: Size) -> Shape:
    count, length = with_rank(rois, 2, "the regions")
    equal(length, 5, "the length of a region and that of an image's number with four edges")
    return count, with_rank(shape, 4)[1], pooled_height, pooled_width


def regions_by_position(shape: Shape, /, rois: Shape, pooled_height: Size, pooled_width: Size) -> Shape:
    count = regions(shape, rois, pooled_height, pooled_width)[0]
    channels = divided(with_rank(shape, 4)[1], pooled_height * pooled_width, "the number of channels")
    return count, channels, pooled_height, pooled_width


def deformed(shape: Shape, /, weight: Shape, offset: Shape, groups: Size) -> Shape:
    (batch, channels, _, _), (outputs, inputs, _, _) = with_rank(shape, 4), with_rank(weight, 4, "the weight")
    samples, _, height, width = with_rank(offset, 4, "the offsets")
    equal(channels, inputs * groups, "the input's channels and the weight's")
    return equal(batch, samples, "the batches of the input and of the offsets"), outputs, height, width
