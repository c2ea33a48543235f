"""An insurer's chain-ladder reserves and Mack's standard errors, for each line of business."""

from typing import List, Tuple

import torch
from torch import Tensor


def development(paid: Tensor) -> Tuple[Tensor, Tensor, Tensor]:
    years = paid.size(0)
    factors, variances, volumes = paid.new_ones([years - 1]), paid.new_zeros([years - 1]), paid.new_zeros([years - 1])
    for k in range(years - 1):
        known = years - k - 1
        before, after = paid[:known, k], paid[:known, k + 1]
        volumes[k] = before.sum()
        factors[k] = after.sum() / volumes[k]
        if known > 1:
            variances[k] = (before * (after / before - factors[k]).square()).sum() / (known - 1)
        else:
            variances[k] = torch.minimum(variances[k - 1] ** 2 / variances[k - 2], variances[k - 2 : k].min())
    return factors, variances, volumes


def claims_reserve(triangles: List[Tensor]) -> List[Tuple[Tensor, Tensor]]:
    results: List[Tuple[Tensor, Tensor]] = []
    for payments in triangles:
        paid = payments.cumsum(1)
        years = paid.size(0)
        factors, variances, volumes = development(paid)
        latest = paid.flip([1]).diagonal()
        ultimate = latest.clone()
        error = torch.zeros_like(ultimate)
        for k in range(years - 1):
            first = years - k - 1
            error[first:] += variances[k] / factors[k] ** 2 * (1 / ultimate[first:] + 1 / volumes[k])
            ultimate[first:] *= factors[k]
        results.append((ultimate - latest, ultimate * error.sqrt()))
    return results


# ---- inputs ----
import numpy as np


def inputs(rng):
    def triangle(years):
        pattern = np.exp(-np.arange(years) / rng.uniform(2.5, 5))
        payments = np.outer(rng.uniform(800, 1500, years), pattern) * rng.gamma(20, 1 / 20, (years, years))
        return payments * (np.add.outer(np.arange(years), np.arange(years)) < years)

    while True:
        yield ([triangle(years) for years in rng.integers(10, 17, 10)],)
