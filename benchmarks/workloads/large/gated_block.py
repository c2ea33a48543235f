"""Half a layer of a language model: RMS norm written out, rotation by position, and a gated feed-forward block."""

import torch
import torch.nn.functional as F
from torch import Tensor


def gated_block(x: Tensor, angles: Tensor, gain: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
    normal = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * gain
    first, second = normal.chunk(2, -1)
    cosine, sine = angles.cos(), angles.sin()
    turned = torch.cat([first * cosine - second * sine, first * sine + second * cosine], -1)
    return x + F.linear(F.silu(F.linear(turned, w_gate)) * F.linear(turned, w_up), w_down)


# ---- inputs ----
def inputs(rng):
    def normal(scale, *shape):
        return rng.standard_normal(shape, "float32") * scale

    weights = 1 + normal(0.1, 320), normal(1 / 18, 864, 320), normal(1 / 18, 864, 320), normal(1 / 30, 320, 864)
    while True:
        length = rng.integers(180, 220)
        yield normal(1, 2, length, 320), normal(2, length, 160), *weights
