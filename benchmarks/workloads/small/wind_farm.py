"""A wind farm's yearly energy, with Gaussian wakes between its turbines, summed over a wind rose."""

import math
from typing import Tuple

import torch
from torch import Tensor


def power_curve(speed: Tensor, rated_power: float, cut_in: float = 4.0, rated_speed: float = 11.5) -> Tensor:
    return rated_power * ((speed - cut_in) / (rated_speed - cut_in)).clamp(0.0, 1.0) ** 3


def wake_loss(layout: Tensor, angle: float, diameter: float, thrust: float) -> Tensor:
    along = layout[:, 0] * math.cos(angle) + layout[:, 1] * math.sin(angle)
    across = layout[:, 1] * math.cos(angle) - layout[:, 0] * math.sin(angle)
    downwind = along[:, None] - along[None, :]
    offset = across[:, None] - across[None, :]
    width = 0.0325 * downwind.clamp(min=0.0) + diameter / math.sqrt(8.0)
    centre = 1 - torch.sqrt(1 - thrust / (8 * (width / diameter) ** 2))
    deficit = centre * torch.exp(-0.5 * (offset / width) ** 2)
    return torch.where(downwind > 0, deficit, torch.zeros_like(deficit)).norm(p=2, dim=1)


def wind_farm(layout: Tensor, rose: Tensor, speeds: Tensor, diameter: float) -> Tuple[Tensor, Tensor]:
    sectors = rose.size(0)
    energy = layout.new_zeros([layout.size(0)])
    efficiency = layout.new_zeros([sectors])
    unwaked = power_curve(speeds, 3.35)
    for sector in range(sectors):
        loss = wake_loss(layout, 2 * math.pi * sector / sectors, diameter, 8.0 / 9.0)
        expected = power_curve(torch.outer(1 - loss, speeds), 3.35) @ rose[sector]
        energy += 8760 * expected
        efficiency[sector] = expected.mean() / torch.dot(unwaked, rose[sector])
    return energy, efficiency


# ---- inputs ----
import numpy as np


def inputs(rng):
    speeds = np.arange(3.0, 23.0)
    grid = 700.0 * np.stack(np.meshgrid(np.arange(5), np.arange(4)), -1).reshape(-1, 2)
    while True:
        scale = rng.uniform(7, 11, (72, 1))
        rose = rng.uniform(0.5, 2, (72, 1)) * speeds / scale**2 * np.exp(-((speeds / scale) ** 2))
        yield grid + rng.normal(0, 60, grid.shape), rose / rose.sum(), speeds, 130.0
