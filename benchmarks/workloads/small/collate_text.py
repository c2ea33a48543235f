"""A masked-language-model collator: join sentence pairs, truncate, pad and mask."""

from typing import Dict, List, Tuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def collate_text(
    pairs: List[Tuple[Tensor, Tensor]], draws: Tensor, special: Tensor, batch: int
) -> List[Dict[str, Tensor]]:
    limit = draws.size(1)
    opening, separator = torch.tensor([101]), torch.tensor([102])
    batches: List[Dict[str, Tensor]] = []
    for start in range(0, len(pairs), batch):
        rows: List[Tensor] = []
        segments: List[Tensor] = []
        for first, second in pairs[start : start + batch]:
            first = first[: limit // 2]
            second = second[: limit - 3 - len(first)]
            rows.append(torch.cat([opening, first, separator, second, separator]))
            segments.append(torch.repeat_interleave(torch.tensor([len(first) + 2, len(second) + 1])))
        ids = pad_sequence(rows, batch_first=True)
        present = ids != 0
        hidden = torch.logical_and(draws[start : start + batch, : ids.size(1)] < 0.15, ~torch.isin(ids, special))
        labels = torch.full_like(ids, -100)
        labels[hidden] = torch.masked_select(ids, hidden)
        batches.append(
            {
                "input_ids": ids.masked_fill(hidden, 103),
                "token_type_ids": pad_sequence(segments, batch_first=True),
                "attention_mask": present.int(),
                "position_ids": (present.cumsum(1) - 1) * present,
                "labels": labels,
            }
        )
    return batches


# ---- inputs ----
import numpy as np


def inputs(rng):
    while True:
        n = rng.integers(230, 270)
        pairs = [tuple(rng.integers(1000, 30000, rng.integers(5, 45)) for _ in range(2)) for _ in range(n)]
        yield pairs, rng.random((n, 64)), np.array([0, 101, 102]), 8
