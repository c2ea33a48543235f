"""An election by single transferable vote: surpluses pass on at a fraction, and the weakest candidate drops out."""

from typing import Dict, List, Optional, Tuple

import torch


def first_choice(ballot: List[str], standing: Dict[str, float]) -> Optional[str]:
    for name in ballot:
        if name in standing:
            return name
    return None


def ranked_ballots(
    ballots: List[List[str]], candidates: List[str], seats: int
) -> Tuple[List[str], List[Dict[str, float]]]:
    quota = len(ballots) // (seats + 1) + 1
    values = [1.0 for _ in ballots]
    standing = list(candidates)
    elected: List[str] = []
    counts: List[Dict[str, float]] = []
    while len(elected) < seats:
        tally = {name: 0.0 for name in standing}
        piles: Dict[str, List[int]] = {}
        for name in standing:
            piles[name] = torch.jit.annotate(List[int], [])
        for index, ballot in enumerate(ballots):
            choice = first_choice(ballot, tally)
            if choice is not None:
                tally[choice] += values[index]
                piles[choice].append(index)
        counts.append(tally)
        leader, last = standing[0], standing[0]
        for name, votes in tally.items():
            if votes > tally[leader] + 1e-6:
                leader = name
            if votes < tally[last] - 1e-6:
                last = name
        if tally[leader] > quota - 1e-6 or len(standing) <= seats - len(elected):
            passed = max(tally[leader] - quota, 0.0) / tally[leader]
            for index in piles[leader]:
                values[index] *= passed
            elected.append(leader)
            standing.remove(leader)
        else:
            standing.remove(last)
    return elected, counts


# ---- inputs ----
import numpy as np


def inputs(rng):
    names = "Adeyemi Byrne Chen Dubois Eriksen Farah Garcia Hughes Ito Jansen Kowalski Lopez".split()
    while True:
        appeal = rng.normal(0, 0.6, len(names)) + rng.gumbel(size=(rng.integers(900, 1100), len(names)))
        ballots = [[names[i] for i in order[: rng.integers(3, 10)]] for order in np.argsort(-appeal, axis=1)]
        yield ballots, names, 4
