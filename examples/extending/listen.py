"""A script that uses the library in speech.py."""

import torch
from torch import Tensor


def loud_moments(chunk: Tensor) -> Tensor:
    """Where the stream becomes loud, within this chunk."""
    loudness = torch.ops.speech.smooth(chunk.abs(), width=2)
    found = torch.zeros(len(chunk), dtype=torch.int64)
    return torch.ops.speech.onsets(loudness, 0.6, out=found)


def known_words(tokenizer: torch.classes.speech.Tokenizer, text: str) -> str:
    tokens = tokenizer.encode(text)
    return tokenizer.decode(tokens[tokens > 0])


def main(text: str) -> str:
    return known_words(torch.classes.speech.Tokenizer(["lights", "on", "off"]), text)
