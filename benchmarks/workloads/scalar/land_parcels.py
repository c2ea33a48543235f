"""How much of each land parcel lies in each cell of a map grid, by Sutherland-Hodgman clipping."""

import math
from typing import Dict, List, Tuple


def clip(ring: List[Tuple[float, float]], a: float, b: float, c: float) -> List[Tuple[float, float]]:
    """The part of a polygon where a x + b y >= c."""
    kept: List[Tuple[float, float]] = []
    for i in range(len(ring)):
        x0, y0 = ring[i - 1]
        x1, y1 = ring[i]
        before, after = a * x0 + b * y0 - c, a * x1 + b * y1 - c
        if (before >= 0.0) != (after >= 0.0):
            t = before / (before - after)
            kept.append((x0 + t * (x1 - x0), y0 + t * (y1 - y0)))
        if after >= 0.0:
            kept.append((x1, y1))
    return kept


def area(ring: List[Tuple[float, float]]) -> float:
    twice = 0.0
    for i in range(len(ring)):
        twice += ring[i - 1][0] * ring[i][1] - ring[i][0] * ring[i - 1][1]
    return abs(twice) / 2


def land_parcels(parcels: List[List[Tuple[float, float]]], cell: float, columns: int) -> Dict[int, float]:
    cover: Dict[int, float] = {}
    for ring in parcels:
        xs = [point[0] for point in ring]
        ys = [point[1] for point in ring]
        for row in range(math.floor(min(ys) / cell), math.ceil(max(ys) / cell)):
            strip = clip(clip(ring, 0.0, 1.0, row * cell), 0.0, -1.0, -(row + 1) * cell)
            for column in range(math.floor(min(xs) / cell), math.ceil(max(xs) / cell)):
                piece = clip(clip(strip, 1.0, 0.0, column * cell), -1.0, 0.0, -(column + 1) * cell)
                share = area(piece) / (cell * cell)
                if share > 1e-3:
                    key = row * columns + column
                    cover[key] = cover.get(key, 0.0) + share
    return cover


# ---- inputs ----
import numpy as np


def inputs(rng):
    def parcel(corners):
        angles = (np.arange(corners) + rng.uniform(0, 0.8, corners)) * 2 * np.pi / corners
        radii = rng.uniform(50, 120, corners)
        x, y = rng.uniform(150, 1450, 2)
        return list(zip((x + radii * np.cos(angles)).tolist(), (y + radii * np.sin(angles)).tolist()))

    while True:
        yield [parcel(corners) for corners in rng.integers(5, 14, 50)], 100.0, 16
