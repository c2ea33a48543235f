"""A greedy shift-reduce dependency parser: a small network scores each move from the stack and the buffer."""

from typing import List, Tuple

import torch
import torch.nn.functional as F
from torch import Tensor


def context(stack: List[int], following: int, length: int) -> List[int]:
    """The top three words of the stack and the next two of the buffer. `length` stands for a missing word."""
    words = [stack[-depth] if len(stack) >= depth else length for depth in range(1, 4)]
    return words + [min(following, length), min(following + 1, length)]


def dependency_parser(
    words: Tensor, embedding: Tensor, w_hidden: Tensor, b_hidden: Tensor, w_move: Tensor, w_label: Tensor, mix: Tensor
) -> Tuple[List[int], List[int], Tensor]:
    length = words.size(0)
    vectors = F.pad(F.embedding(words, embedding), [0, 0, 0, 1])
    heads, labels = [-1] * length, [-1] * length
    stack: List[int] = []
    following = 0
    score = vectors.new_zeros([1])
    while following < length or len(stack) > 1:
        features = vectors[torch.tensor(context(stack, following, length))].flatten()
        hidden = F.relu(F.linear(features, w_hidden, b_hidden))
        forbidden = torch.tensor([following == length, len(stack) < 2, len(stack) < 2])
        moves = F.log_softmax(F.linear(hidden, w_move).masked_fill(forbidden, float("-inf")), dim=0)
        move = int(moves.argmax())
        score += moves[move]
        if move == 0:
            stack.append(following)
            following += 1
        else:
            child = stack.pop(-2) if move == 1 else stack.pop()
            head = stack[-1]
            heads[child] = head
            labels[child] = int(F.linear(hidden, w_label).argmax())
            vectors[head] = torch.tanh(F.linear(torch.cat([vectors[head], vectors[child]]), mix))
    return heads, labels, score


# ---- inputs ----
def inputs(rng):
    # In float32, rounding would now and then decide between two moves.
    embedding = rng.normal(0, 0.6, (2000, 24))
    weights = [rng.normal(0, 1 / 8, shape) for shape in [(64, 120), 64, (3, 64), (20, 64), (24, 48)]]
    while True:
        yield rng.integers(0, 2000, rng.integers(70, 90)), embedding, *weights
