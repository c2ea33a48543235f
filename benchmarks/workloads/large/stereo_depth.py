"""Depth from a stereo pair: a correlation volume over disparities, smoothed, then a soft argmax."""

from typing import Tuple

import torch
import torch.nn.functional as F
from torch import Tensor


def stereo_depth(left: Tensor, right: Tensor, disparities: int, focal_baseline: float) -> Tuple[Tensor, Tensor]:
    batch, _, height, width = left.shape
    left, right = F.normalize(left, dim=1), F.normalize(right, dim=1)
    volume = left.new_zeros([batch, disparities, height, width])
    for d in range(disparities):
        volume[:, d, :, d:] = (left[:, :, :, d:] * right[:, :, :, : width - d]).sum(1)
    probability = F.softmax(10.0 * F.avg_pool2d(volume, 3, stride=1, padding=1), dim=1)
    levels = torch.arange(disparities, dtype=left.dtype).view(1, -1, 1, 1)
    disparity = (probability * levels).sum(1, keepdim=True)
    full = 2 * F.interpolate(disparity, scale_factor=2.0, mode="bilinear", align_corners=False)
    return focal_baseline / full.clamp(min=1.0), probability.amax(1)


# ---- inputs ----
import numpy as np


def inputs(rng):
    while True:
        left = rng.standard_normal((1, 16, 64, 112), "float32")
        right = np.roll(left, -rng.integers(4, 20), axis=3) + rng.standard_normal(left.shape, "float32") / 2
        yield left, right, 24, 380.0
