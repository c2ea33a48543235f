"""The loss of neural style transfer: Gram matrices of feature maps, content distance and total variation."""

from typing import List, Tuple

import torch
import torch.nn.functional as F
from torch import Tensor


def gram(features: Tensor) -> Tensor:
    batch, channels, height, width = features.shape
    flat = features.view(batch, channels, height * width)
    return torch.bmm(flat, flat.transpose(1, 2)) / (height * width)


def style_loss(image: Tensor, maps: List[Tensor], styles: List[Tensor], content: Tensor) -> Tuple[Tensor, Tensor]:
    terms: List[Tensor] = []
    for features, style in zip(maps, styles):
        terms.append((gram(F.relu(features)) - style).pow(2).mean())
    layers = torch.stack(terms)
    across = (image[:, :, :, 1:] - image[:, :, :, :-1]).abs().mean()
    down = (image[:, :, 1:] - image[:, :, :-1]).abs().mean()
    return F.mse_loss(F.relu(maps[-1]), content) + 100.0 * layers.sum() + 0.1 * (across + down), layers


# ---- inputs ----
def inputs(rng):
    shapes = [(2, 32, 128, 128), (2, 64, 64, 64), (2, 128, 32, 32), (2, 256, 16, 16)]
    styles = [rng.random((shape[1], shape[1]), "float32") for shape in shapes]
    content = rng.random(shapes[-1], "float32")
    while True:
        maps = [rng.standard_normal(shape, "float32") for shape in shapes]
        yield rng.random((2, 3, 256, 256), "float32"), maps, styles, content
