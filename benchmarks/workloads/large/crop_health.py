"""Satellite passes over farmland: a cloud-free mean vegetation index, its spread, and its average in each field."""

from typing import Tuple

import torch
from torch import Tensor


def crop_health(passes: Tensor, cloudy: Tensor, fields: Tensor, field_count: int) -> Tuple[Tensor, Tensor, Tensor]:
    reflectance = passes.float() / 10000.0
    blue, red, infrared = reflectance[:, 0], reflectance[:, 1], reflectance[:, 2]
    index = (2.5 * (infrared - red) / (infrared + 6.0 * red - 7.5 * blue + 1.0)).clamp(-1.0, 1.0)
    clear = (~cloudy).float()
    seen = clear.sum(dim=0).clamp(min=1.0)
    mean = (index * clear).sum(dim=0) / seen
    spread = torch.sqrt(((index - mean) ** 2 * clear).sum(dim=0) / seen + 1e-6)
    labels = fields.flatten()
    totals = torch.zeros(field_count).index_add_(0, labels, mean.flatten())
    return mean, spread, totals / torch.bincount(labels, minlength=field_count).clamp(min=1)


# ---- inputs ----
import numpy as np


def inputs(rng):
    fields = np.arange(576).reshape(24, 24).repeat(16, 0).repeat(16, 1)
    while True:
        ranges = [(200, 800), (300, 1800), (2000, 5000)]
        bands = [rng.integers(low, high, (8, 384, 384), "int16") for low, high in ranges]
        yield np.stack(bands, 1), rng.random((8, 384, 384), "float32") < 0.25, fields, 576
