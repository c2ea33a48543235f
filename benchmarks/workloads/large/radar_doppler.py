"""An FMCW radar's range-Doppler map, and each cell's ratio to the noise around it, as CFAR detectors use."""

from typing import Tuple

import torch
import torch.nn.functional as F
from torch import Tensor


def box_sum(image: Tensor, radius: int) -> Tensor:
    side = 2 * radius + 1
    padded = F.pad(image[None, None], [radius, radius, radius, radius], mode="replicate")
    rows = F.avg_pool2d(padded, [1, side], stride=[1, 1])
    return F.avg_pool2d(rows, [side, 1], stride=[1, 1])[0, 0] * (side * side)


def radar_doppler(samples: Tensor, gains: Tensor, guard: int, training: int) -> Tuple[Tensor, Tensor]:
    _, chirps, length = samples.shape
    signal = (samples - samples.mean(-1, keepdim=True)) * gains[:, None, None]
    ranges = torch.fft.rfft(signal * torch.hann_window(length), dim=-1)[:, :, : length // 2]
    doppler = torch.fft.fft(ranges * torch.hann_window(chirps)[:, None], dim=1)
    power = torch.fft.fftshift((doppler.real**2 + doppler.imag**2).sum(0), dim=[0])
    cells = (2 * (guard + training) + 1) ** 2 - (2 * guard + 1) ** 2
    noise = (box_sum(power, guard + training) - box_sum(power, guard)) / cells
    return 10 * torch.log10(power), power / noise


# ---- inputs ----
import numpy as np


def inputs(rng):
    gains = rng.uniform(0.9, 1.1, 12).astype("float32")
    antenna, chirp, sample = np.ogrid[:12, :128, :512]
    while True:
        samples = rng.standard_normal((12, 128, 512), "float32")
        for bearing, speed, distance in rng.uniform([-2, -2.5, 0.2], [2, 2.5, 2.9], (4, 3)):
            samples += 0.1 * np.cos(bearing * antenna + speed * chirp + distance * sample)
        yield samples, gains, 2, 4
