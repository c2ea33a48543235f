"""Routing by agreement between two layers of capsules, one example at a time."""

from typing import List

import torch
from torch import Tensor


def squash(x: Tensor) -> Tensor:
    square = x.pow(2).sum(dim=-1, keepdim=True)
    return square / (1 + square) * x / torch.sqrt(square + 1e-8)


def capsule_routing(examples: Tensor, transforms: Tensor, rounds: int) -> Tensor:
    lengths: List[Tensor] = []
    for poses in examples:
        votes = torch.einsum("ijab,ib->ija", transforms, squash(poses))
        logits = torch.zeros(votes.size(0), votes.size(1))
        parents = torch.zeros_like(votes[0])
        for step in range(rounds):
            coupling = torch.softmax(logits, dim=1)
            parents = squash((coupling.unsqueeze(-1) * votes).sum(dim=0))
            if step < rounds - 1:
                logits = logits + (votes * parents).sum(dim=-1)
        lengths.append(parents.norm(p=2, dim=-1))
    return torch.stack(lengths)


# ---- inputs ----
def inputs(rng):
    transforms = rng.standard_normal((16, 6, 8, 4), "float32") / 2
    while True:
        yield rng.standard_normal((rng.integers(50, 70), 16, 4), "float32"), transforms, 3
