"""Rays traced through a triplet lens by Snell's law, giving the spot size for each field angle and colour."""

import math
from typing import List, Tuple

import torch
import torch.nn.functional as F
from torch import Tensor


def refract(point: Tensor, direction: Tensor, curvature: float, ratio: float) -> Tuple[Tensor, Tensor]:
    """Where rays meet a spherical surface whose vertex is the origin, and where they go from there."""
    f = curvature * (point * point).sum(-1) - 2 * point[:, 2]
    g = direction[:, 2] - curvature * (point * direction).sum(-1)
    incident = torch.sqrt(g * g - curvature * f)
    point = point + (f / (g + incident)).unsqueeze(-1) * direction
    normal = -curvature * point
    normal[:, 2] += 1.0
    refracted = torch.sqrt(1 - ratio * ratio * (1 - incident * incident))
    return point, ratio * direction + (refracted - ratio * incident).unsqueeze(-1) * normal


def camera_lens(
    pupil: Tensor, surfaces: List[Tuple[float, float, float, float]], fields: List[float], wavelengths: List[float]
) -> Tuple[Tensor, Tensor]:
    sizes = pupil.new_zeros([len(fields), len(wavelengths)])
    centres: List[Tensor] = []
    for i, field in enumerate(fields):
        angle = math.radians(field)
        for j, wavelength in enumerate(wavelengths):
            point = F.pad(pupil, [0, 1])
            direction = torch.zeros_like(point)
            direction[:, 1].fill_(math.sin(angle))
            direction[:, 2].fill_(math.cos(angle))
            medium = 1.0
            for curvature, thickness, cauchy_a, cauchy_b in surfaces:
                index = cauchy_a + cauchy_b / wavelength**2
                point, direction = refract(point, direction, curvature, medium / index)
                point[:, 2] -= thickness
                medium = index
            image = point[:, :2] - point[:, 2:] / direction[:, 2:] * direction[:, :2]
            centre = image.mean(0)
            sizes[i, j] = (image - centre).pow(2).sum(-1).mean().sqrt()
            centres.append(centre)
    return sizes, torch.stack(centres)


# ---- inputs ----
import numpy as np


def inputs(rng):
    crown, flint, air = (1.605, 0.0054), (1.594, 0.0089), (1.0, 0.0)
    design = [(22.01, 3.26, crown), (-435.8, 6.01, air), (-22.21, 1.0, flint), (20.29, 4.75, air)]
    design += [(79.68, 2.95, crown), (-18.4, 42.2, air)]
    while True:
        radius, turn = 4 * np.sqrt(rng.random(48)), rng.uniform(0, 2 * np.pi, 48)
        pupil = np.stack([radius * np.cos(turn), radius * np.sin(turn)], 1)
        surfaces = [(float(rng.normal(1, 0.005)) / r, thickness, *glass) for r, thickness, glass in design]
        yield pupil, surfaces, [0.0, 3.0, 6.0, 9.0, 12.0, 15.0], [0.486, 0.588, 0.656]
