"""An age-structured fish stock under a harvest rule: each year's quota is turned into a fishing rate by Newton."""

from typing import Dict, List

import torch
from torch import Tensor


def fishing_rate(biomass: Tensor, selectivity: Tensor, natural: Tensor, quota: Tensor) -> Tensor:
    rate = quota / (biomass * selectivity).sum(1, keepdim=True)
    for _ in range(4):
        fishing = rate * selectivity
        total = fishing + natural
        survival = torch.exp(-total)
        landed = (biomass * fishing / total * (1 - survival)).sum(1, keepdim=True)
        slope = biomass * selectivity / total * (natural / total * (1 - survival) + fishing * survival)
        rate = (rate - (landed - quota) / slope.sum(1, keepdim=True)).clamp(0.0, 1.5)
    return rate


def fish_stock(
    numbers: Tensor, biology: Dict[str, Tensor], deviations: Tensor, harvest: float, trigger: float
) -> Dict[str, Tensor]:
    weight, selectivity, natural = biology["weight"], biology["selectivity"], biology["mortality"]
    spawning: List[Tensor] = []
    rates: List[Tensor] = []
    for deviation in deviations.unbind(0):
        biomass = numbers * weight
        spawners = biomass @ biology["maturity"]
        quota = harvest * spawners * torch.clamp(spawners / trigger, max=1.0)
        rate = fishing_rate(biomass, selectivity, natural, quota.unsqueeze(1))
        survivors = numbers * torch.exp(-natural - rate * selectivity)
        recruits = 120.0 * spawners / (80.0 + spawners) * deviation.exp()
        numbers = torch.cat([recruits.unsqueeze(1), survivors[:, :-2], survivors[:, -2:].sum(1, keepdim=True)], 1)
        spawning.append(spawners)
        rates.append(rate.squeeze(1))
    history = torch.stack(spawning)
    return {"mean": history.mean(1), "spread": history.std(1), "rates": torch.stack(rates), "numbers": numbers}


# ---- inputs ----
import numpy as np


def inputs(rng):
    age = np.arange(1, 13, dtype="float32")
    biology = {
        "weight": 6 * (1 - np.exp(-0.25 * age)) ** 3,
        "maturity": 1 / (1 + np.exp(6 - 1.5 * age)),
        "selectivity": 1 / (1 + np.exp(3 - age)),
        "mortality": 0.18 + 0.3 / age,
    }
    while True:
        numbers = (90 * np.exp(-0.35 * age) * rng.lognormal(0, 0.3, (16, 12))).astype("float32")
        yield numbers, biology, 0.4 * rng.standard_normal((rng.integers(45, 55), 16), "float32"), 0.2, 250.0
