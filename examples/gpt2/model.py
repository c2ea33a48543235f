"""GPT-2 as an ordinary PyTorch module. Its names are those in the published weights."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Cache = tuple[Tensor, Tensor]  # The keys and the values of the tokens so far: [batch, heads, time, width of a head].


@dataclass
class Config:
    vocabulary: int = 50257
    positions: int = 1024
    width: int = 768
    heads: int = 12
    layers: int = 6


class Projection(nn.Module):
    """A linear layer whose weight is stored as [inputs, outputs], as GPT-2's are."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) * 0.02)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class Attention(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.heads = config.heads
        self.c_attn = Projection(config.width, 3 * config.width)
        self.c_proj = Projection(config.width, config.width)

    def forward(self, x: Tensor, past: Cache | None) -> tuple[Tensor, Cache]:
        batch, time, width = x.shape
        parts = self.c_attn(x).view(batch, time, 3, self.heads, width // self.heads).permute(2, 0, 3, 1, 4)
        queries, keys, values = parts[0], parts[1], parts[2]
        if past is not None:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        visible = torch.ones(time, keys.size(2), dtype=torch.bool).tril(keys.size(2) - time)
        mixed = F.scaled_dot_product_attention(queries, keys, values, visible)
        return self.c_proj(mixed.transpose(1, 2).reshape(batch, time, width)), (keys, values)


class FeedForward(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.c_fc = Projection(config.width, 4 * config.width)
        self.c_proj = Projection(4 * config.width, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.ln_1 = nn.LayerNorm(config.width)
        self.attn = Attention(config)
        self.ln_2 = nn.LayerNorm(config.width)
        self.mlp = FeedForward(config)

    def forward(self, x: Tensor, past: Cache | None) -> tuple[Tensor, Cache]:
        attended, cache = self.attn(self.ln_1(x), past)
        x = x + attended
        return x + self.mlp(self.ln_2(x)), cache


class GPT(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.wte = nn.Embedding(config.vocabulary, config.width)
        self.wpe = nn.Embedding(config.positions, config.width)
        self.h = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.ln_f = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor, past: list[Cache] | None = None) -> tuple[Tensor, list[Cache]]:
        """The logits of the token after `tokens`, and the `past` with which to go on from there."""
        start = 0 if past is None else past[0][0].size(2)
        x = self.wte(tokens) + self.wpe(torch.arange(start, start + tokens.size(1)))
        caches: list[Cache] = []
        for index, block in enumerate(self.h):
            x, cache = block(x, None if past is None else past[index])
            caches.append(cache)
        return F.linear(self.ln_f(x[:, -1]), self.wte.weight), caches
