"""Non-negative factorisation of a small table of word counts, by multiplicative updates."""

from typing import List, Tuple

import torch
from torch import Tensor


def topic_factors(counts: Tensor, mixes: Tensor, topics: Tensor, steps: int) -> Tuple[Tensor, Tensor, List[float]]:
    errors: List[float] = []
    for step in range(steps):
        topics = topics * (mixes.t() @ counts) / (mixes.t() @ mixes @ topics + 1e-9)
        mixes = mixes * (counts @ topics.t()) / (mixes @ (topics @ topics.t()) + 1e-9)
        totals = topics.sum(dim=1, keepdim=True)
        topics = topics / totals
        mixes = mixes * totals.t()
        if step % 10 == 0:
            errors.append(float(torch.linalg.norm(counts - mixes @ topics)))
    return mixes, topics, errors


# ---- inputs ----
def inputs(rng):
    while True:
        rates = rng.gamma(1, 2, (24, 4)) @ rng.gamma(0.5, 2, (4, 40))
        start = rng.uniform(0.5, 1.5, (24, 4)), rng.uniform(0.5, 1.5, (4, 40))
        yield rng.poisson(rates).astype("float64"), *start, int(rng.integers(220, 260))
