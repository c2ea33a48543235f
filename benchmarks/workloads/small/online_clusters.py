"""k-means on a stream: each point moves the centre that is nearest to it."""

from typing import List, Tuple

import torch
from torch import Tensor


def online_clusters(points: Tensor, start: Tensor) -> Tuple[Tensor, List[int], float]:
    centres = start.clone()
    counts = torch.ones(centres.size(0), dtype=points.dtype)
    labels: List[int] = []
    error = 0.0
    for i in range(points.size(0)):
        offsets = points[i] - centres
        distances = (offsets * offsets).sum(1)
        nearest = int(distances.argmin())
        counts[nearest] += 1
        centres[nearest] += offsets[nearest] / counts[nearest]
        error += float(distances[nearest].sqrt())
        labels.append(nearest)
    return centres, labels, error


# ---- inputs ----
def inputs(rng):
    while True:
        yield rng.standard_normal((rng.integers(280, 320), 8)), rng.standard_normal((10, 8))
