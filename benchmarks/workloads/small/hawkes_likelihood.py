"""The log-likelihood of a stream of events under a Hawkes process in which several kinds excite each other."""

from typing import List, Tuple

import torch
from torch import Tensor


def hawkes_likelihood(
    times: List[float], kinds: List[int], base: Tensor, influence: Tensor, decay: Tensor
) -> Tuple[Tensor, Tensor]:
    excitation = torch.zeros_like(base)
    total = base.new_zeros([])
    previous = 0.0
    for time, kind in zip(times, kinds):
        elapsed = time - previous
        fade = torch.exp(-decay * elapsed)
        total = total - (base * elapsed + excitation * (1 - fade) / decay).sum()
        excitation = excitation * fade
        total = total + torch.log(base[kind] + excitation[kind])
        excitation = excitation + influence[kind] * decay
        previous = time
    return total / len(times), base + excitation


# ---- inputs ----
def inputs(rng):
    model = rng.uniform(0.05, 0.3, 12), rng.uniform(0, 0.12, (12, 12)), rng.uniform(0.5, 3, 12)
    while True:
        count = rng.integers(280, 340)
        yield rng.exponential(0.2, count).cumsum().tolist(), rng.integers(0, 12, count).tolist(), *model
