"""A distillation column for four components, stepped through time tray by tray as its reflux changes."""

from typing import List, Tuple

import torch
from torch import Tensor


def equilibrium(liquid: Tensor, volatility: Tensor) -> Tensor:
    weighted = liquid * volatility
    return weighted / weighted.sum(dim=-1, keepdim=True)


def balance(x: Tensor, volatility: Tensor, feed: Tensor, tray: int, reflux: float, boilup: float) -> Tensor:
    """The net flow of each component into each stage, from the condenser down to the reboiler."""
    liquid = torch.full([x.size(0) - 1, 1], reflux, dtype=x.dtype)
    liquid[tray:] += 1.0
    upwards = boilup * equilibrium(x[1:], volatility) - liquid * x[:-1]
    change = torch.zeros_like(x)
    change[:-1] += upwards
    change[1:] -= upwards
    change[tray] += feed
    change[0] -= (boilup - reflux) * x[0]
    change[-1] -= (reflux + 1.0 - boilup) * x[-1]
    return change


def distillation_column(
    x: Tensor, holdup: Tensor, volatility: Tensor, feeds: Tensor, refluxes: List[float], tray: int, dt: float
) -> Tuple[Tensor, Tensor]:
    distillate: List[Tensor] = []
    for t, reflux in enumerate(refluxes):
        boilup = reflux + 0.5
        half = x + 0.5 * dt * balance(x, volatility, feeds[t], tray, reflux, boilup) / holdup
        x = x + dt * balance(half, volatility, feeds[t], tray, reflux, boilup) / holdup
        distillate.append(x[0])
    return x, torch.stack(distillate)


# ---- inputs ----
import numpy as np


def inputs(rng):
    holdup = np.array([5.0] + [1.0] * 22 + [8.0], "float32")[:, None]
    volatility = np.array([3.2, 2.0, 1.0, 0.6], "float32")
    while True:
        steps = rng.integers(70, 90)
        feeds = rng.dirichlet([40] * 4, steps).astype("float32")
        refluxes = (2.5 + rng.normal(0, 0.03, steps).cumsum()).tolist()
        yield np.tile(feeds[0], (24, 1)), holdup, volatility, feeds, refluxes, 12, 0.08
