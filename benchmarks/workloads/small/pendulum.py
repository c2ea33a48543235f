"""A chain of coupled pendulums, integrated by the classical Runge-Kutta method, with the energy at each step."""

from typing import Tuple

import torch
from torch import Tensor


def slope(angle: Tensor, speed: Tensor, coupling: Tensor) -> Tuple[Tensor, Tensor]:
    return speed, coupling @ angle - torch.sin(angle) - 0.05 * speed


def pendulum(angle: Tensor, speed: Tensor, coupling: Tensor, dt: float, steps: int) -> Tuple[Tensor, Tensor]:
    energy = torch.empty(steps, dtype=angle.dtype)
    for step in range(steps):
        a1, s1 = slope(angle, speed, coupling)
        a2, s2 = slope(angle + dt / 2 * a1, speed + dt / 2 * s1, coupling)
        a3, s3 = slope(angle + dt / 2 * a2, speed + dt / 2 * s2, coupling)
        a4, s4 = slope(angle + dt * a3, speed + dt * s3, coupling)
        angle = angle + dt / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
        speed = speed + dt / 6 * (s1 + 2 * s2 + 2 * s3 + s4)
        energy[step] = 0.5 * speed.dot(speed) + (1 - torch.cos(angle)).sum()
    return angle, energy


# ---- inputs ----
import numpy as np


def inputs(rng):
    coupling = 0.3 * (np.eye(12, k=1) + np.eye(12, k=-1) - 2 * np.eye(12))
    while True:
        yield rng.normal(0, 0.5, 12), rng.normal(0, 0.2, 12), coupling, 0.02, int(rng.integers(70, 90))
