"""A model with what makes saving hard: containers, odd names, sharing, settings and state."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import Final, NamedTuple

import torch
from torch import Tensor, nn


class Mode(str, Enum):  # noqa: UP042
    SUM = "sum"
    MEAN = "mean"


class Pair(NamedTuple):
    value: Tensor
    calls: int


@dataclass
class Settings:
    width: int = 2
    scale: float = 0.5


class Stage(nn.Sequential):
    def __init__(self, width: int):
        super().__init__(nn.Linear(width, width, bias=False), nn.BatchNorm1d(width), nn.ReLU())


class Unscriptable(nn.Module):
    def forward(self, x):
        try:
            return x.sum()
        except RuntimeError:
            return x


class Net(nn.Module):
    window: Final[tuple[int, int]]
    sizes: tuple[int, ...]

    def __init__(self):
        super().__init__()
        self.settings, self.mode, self.window, self.calls = Settings(), Mode.MEAN, (0, -1), 0
        self.sizes = (1, 2)
        self.stages = nn.ModuleList([Stage(2), Stage(2)])
        self.again = self.stages[0]
        self.heads = nn.ModuleDict({"in": nn.Linear(2, 2), "x-y": nn.Tanh()})
        self.gains = nn.ParameterList([nn.Parameter(torch.ones(2))])
        self.spare, self.unscriptable = nn.Linear(2, 3), Unscriptable()
        self.register_buffer("shift", torch.arange(2.0), persistent=False)
        self.tags, self.notes = {"a", "b"}, {"size": (1, 2), "name": "net", "crop": 0.5, "url": None}

    @property
    def scale(self) -> float:
        return self.settings.scale

    def forward(self, x: Tensor, range: float = 2.0, *, flip: bool = False) -> Pair:
        self.calls += 1
        for stage in self.stages:
            x = stage(x) + self.shift
        for head in self.heads.values():
            x = head(x) * self.gains[0] * self.scale
        x = x.mean(self.window[0]) if self.mode and self.mode == Mode.MEAN != "sum" else x.sum(self.window[1])
        return Pair(-x if flip else x * range, self.calls)

    @torch.jit.export
    def embed(self, x: Tensor, times: int = 2) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            x = x * torch.as_tensor([x.max()] * 2, dtype=torch.float32) / math.prod(x.shape)
        shape = (x.shape[0],) + (1,) * (x.ndim - 1) if times else (1,)
        x = x * x.new_ones(shape) * len(f"{shape}{shape[1:]}") + (shape == (3, 1)) + sum((*self.sizes, shape[-1]))
        for _, end in ((0, 1), (1, None)):
            x = x + x[:end].sum()
        return self.describe(x) if times < 0 else self.again(x) * times

    @torch.jit.unused
    def describe(self, x: Tensor) -> Tensor:
        return x.numpy()
