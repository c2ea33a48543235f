"""Charge, voltage and temperature of the cells in a battery pack over a drive cycle."""

from typing import Dict

import torch
from torch import Tensor


def open_circuit(charge: Tensor, table: Tensor) -> Tensor:
    position = charge.clamp(0.0, 0.999) * (table.size(0) - 1)
    below = position.floor().long()
    return torch.lerp(table[below], table[below + 1], position - below)


def battery_pack(currents: Tensor, capacity: Tensor, resistance: Tensor, table: Tensor, dt: float) -> Dict[str, Tensor]:
    charge = torch.full_like(capacity, 0.9)
    temperature = torch.full_like(capacity, 25.0)
    polarisation = torch.zeros_like(capacity)
    voltage = torch.zeros_like(currents)
    for t in range(currents.size(0)):
        current = currents[t]
        ohms = resistance * torch.exp(-0.02 * (temperature - 25.0))
        polarisation += dt / 30.0 * (0.015 * current - polarisation)
        charge -= current * dt / (3600.0 * capacity)
        heat = current**2 * ohms + current * polarisation
        temperature += dt / 45.0 * (heat - 0.1 * (temperature - 25.0))
        voltage[t] = (open_circuit(charge, table) - current * ohms - polarisation).sum()
    return {"voltage": voltage, "charge": charge, "hottest": temperature.max()}


# ---- inputs ----
import numpy as np


def inputs(rng):
    table = (3.0 + 1.2 * np.linspace(0, 1, 21) ** 0.6).astype("float32")
    while True:
        currents = 4 + 3 * rng.standard_normal(rng.integers(110, 140), "float32")
        yield currents, 3 + rng.random(24, "float32") / 5, 0.03 + rng.random(24, "float32") / 100, table, 5.0
