"""Non-maximum suppression: of the boxes that overlap, keep the one with the highest score."""

import torch
from torch import Tensor


def area(boxes: Tensor) -> Tensor:
    """A box is (left, top, right, bottom)."""
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).prod(-1)


def overlap(box: Tensor, others: Tensor) -> Tensor:
    """Intersection over union of one box with each of the others."""
    corners = [torch.maximum(box[:2], others[:, :2]), torch.minimum(box[2:], others[:, 2:])]
    shared = area(torch.cat(corners, dim=1))
    return shared / (area(box) + area(others) - shared)


def nms(boxes: Tensor, scores: Tensor, threshold: float = 0.5) -> list[int]:
    """The indices of the boxes to keep, best first."""
    kept: list[int] = []
    waiting = scores.argsort(descending=True)
    while waiting.numel() > 0:
        best, rest = int(waiting[0]), waiting[1:]
        kept.append(best)
        waiting = rest[overlap(boxes[best], boxes[rest]) <= threshold]
    return kept


def main(threshold: float = 0.5) -> list[int]:
    boxes = torch.tensor([[0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30], [21, 19, 31, 29], [50, 0, 60, 5]])
    scores = torch.tensor([0.9, 0.8, 0.6, 0.7, 0.3])
    return nms(boxes.float(), scores, threshold)
