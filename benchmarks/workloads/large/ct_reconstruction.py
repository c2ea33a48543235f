"""Computed tomography by filtered back-projection of a parallel-beam scan."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def ct_reconstruction(counts: Tensor, angles: Tensor, flat: float, size: int) -> Tensor:
    views, detectors = counts.shape
    sinogram = -torch.log(counts.clamp_min(1.0) / flat)
    frequency = torch.fft.rfftfreq(2 * detectors)
    ramp = 2 * frequency * torch.sinc(frequency)
    filtered = torch.fft.irfft(torch.fft.rfft(sinogram, n=2 * detectors) * ramp)[:, :detectors]
    axis = torch.linspace(-1.0, 1.0, size)
    y, x = torch.meshgrid([axis, axis], indexing="ij")
    offset = (x * angles.cos().view(-1, 1, 1) + y * angles.sin().view(-1, 1, 1)) / 1.5
    grid = torch.stack([offset, torch.zeros_like(offset)], dim=-1)
    smeared = F.grid_sample(filtered.reshape(views, 1, 1, detectors), grid, align_corners=True)
    return smeared.sum(0).squeeze(0) * math.pi / (2 * views)


# ---- inputs ----
import numpy as np


def inputs(rng):
    angles = np.linspace(0, np.pi, 60, endpoint=False).astype("float32")
    t = np.linspace(-1.5, 1.5, 192)
    while True:
        centres = rng.uniform(-0.5, 0.5, (6, 2)) @ np.stack([np.cos(angles), np.sin(angles)])
        depth = np.exp(-(((t - centres[..., None]) / rng.uniform(0.05, 0.2, (6, 1, 1))) ** 2)).sum(0)
        yield (1e5 * np.exp(-depth / 2)).astype("float32"), angles, 1e5, 128
