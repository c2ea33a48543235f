"""Pen strokes for a handwriting recogniser: centred, smoothed by corner cutting and turned into features."""

from typing import List

import torch
import torch.nn.functional as F
from torch import Tensor


def cut_corners(points: Tensor) -> Tensor:
    start, end = points[:-1], points[1:]
    inner = torch.stack([0.75 * start + 0.25 * end, 0.25 * start + 0.75 * end], dim=1).reshape(-1, 2)
    return torch.cat([points[:1], inner, points[-1:]])


def stroke_smoothing(strokes: List[Tensor], passes: int) -> List[Tensor]:
    features: List[Tensor] = []
    for stroke in strokes:
        extent = (stroke.amax(dim=0) - stroke.amin(dim=0)).max()
        points = (stroke - stroke.mean(dim=0)) / extent.clamp_min(1e-6)
        for _ in range(passes):
            points = cut_corners(points)
        moves = torch.diff(points, dim=0)
        travelled = moves.norm(p=2, dim=1).cumsum(0)
        heading = F.normalize(moves, dim=1)
        turn = heading[:-1, 0] * heading[1:, 1] - heading[:-1, 1] * heading[1:, 0]
        extras = torch.stack([travelled / travelled[-1], F.pad(turn, [1, 0])], dim=1)
        features.append(torch.cat([points[1:], heading, extras], dim=1))
    return features


# ---- inputs ----
def inputs(rng):
    while True:
        yield [rng.normal(0.5, 1, (count, 2)).cumsum(0) for count in rng.integers(6, 20, 60)], 2
