"""Item response theory: pupils' abilities and questions' difficulties, fitted in turn to an exam with gaps."""

from typing import Tuple

import torch
import torch.nn.functional as F
from torch import Tensor


def exam_abilities(answers: Tensor, sharpness: Tensor, steps: int, prior: float) -> Tuple[Tensor, Tensor, Tensor]:
    attempted = answers >= 0
    correct = (answers == 1).float()
    ability = torch.zeros(answers.size(0))
    difficulty = torch.zeros(answers.size(1))
    for step in range(2 * steps):
        chance = torch.sigmoid(sharpness * (ability[:, None] - difficulty[None, :]))
        surprise = torch.where(attempted, correct - chance, 0.0) * sharpness
        information = (chance * (1 - chance)).masked_fill(~attempted, 0.0) * sharpness.square()
        if step % 2 == 0:
            move = (surprise.sum(1) - prior * ability) / (information.sum(1) + prior)
            ability = ability + 0.5 * move.clamp(-1.0, 1.0)
        else:
            move = (surprise.sum(0) + prior * difficulty) / (information.sum(0) + prior)
            difficulty = difficulty - 0.5 * move.clamp(-1.0, 1.0)
    logits = sharpness * (ability[:, None] - difficulty[None, :])
    loss = F.binary_cross_entropy_with_logits(logits[attempted], correct[attempted])
    return ability, difficulty, loss


# ---- inputs ----
def inputs(rng):
    while True:
        answers = (rng.normal(0, 1, (30, 1)) - rng.normal(0, 1, 20) + rng.logistic(0, 1, (30, 20)) > 0).astype("int64")
        answers[rng.random((30, 20)) < 0.15] = -1
        yield answers, 0.7 + rng.random(20, "float32"), int(rng.integers(60, 80)), 1.0
