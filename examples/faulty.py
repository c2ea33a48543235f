"""A script with three mistakes, all of which one run of `ndscript check` reports."""

import torch
from torch import Tensor


def pad(width: int, extra: int | None) -> int:
    return width + extra


def rescale(x: Tensor, halve: bool) -> Tensor:
    scale = 0.5 if halve else 1.0
    return torch.sofmax(x * scale, dim=-1)


def length(x: Tensor) -> int:
    return x.shape
