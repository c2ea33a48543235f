"""Prices and deltas of a strip of American puts, by backward induction on a binomial tree."""

import math

import torch
from torch import Tensor


def american_options(spot: float, strikes: Tensor, volatility: Tensor, rate: float, years: float, steps: int):
    dt = years / steps
    up = torch.exp(volatility * math.sqrt(dt)).unsqueeze(1)
    p = (math.exp(rate * dt) - up.reciprocal()) / (up - up.reciprocal())
    prices = spot * up.pow(torch.arange(-steps, steps + 1, 2, dtype=up.dtype))
    values = (strikes.unsqueeze(1) - prices).clamp_min(0.0)
    delta = torch.zeros_like(strikes)
    for level in range(steps - 1, -1, -1):
        prices = prices[:, :-1] * up
        holding = math.exp(-rate * dt) * torch.lerp(values[:, :-1], values[:, 1:], p)
        values = torch.maximum(holding, strikes.unsqueeze(1) - prices)
        if level == 1:
            delta = (torch.diff(values) / torch.diff(prices)).flatten()
    return values[:, 0], delta


# ---- inputs ----
import numpy as np


def inputs(rng):
    while True:
        yield rng.uniform(95, 105), np.linspace(80, 120, 9), rng.uniform(0.15, 0.4, 9), 0.04, 1.0, 250
