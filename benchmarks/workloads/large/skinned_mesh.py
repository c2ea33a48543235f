"""A character's mesh over a few frames: blend shapes, then linear blend skinning, then bounding boxes."""

from typing import Tuple

import torch
import torch.nn.functional as F
from torch import Tensor


def skinned_mesh(rest: Tensor, shapes: Tensor, weights: Tensor, mix: Tensor, bones: Tensor) -> Tuple[Tensor, Tensor]:
    frames, joints = bones.size(0), bones.size(1)
    shaped = rest + torch.einsum("fs,vcs->fvc", mix, shapes)
    blended = torch.matmul(weights, bones.view(frames, joints, 12)).view(frames, -1, 3, 4)
    homogeneous = F.pad(shaped, [0, 1], value=1.0)
    posed = torch.matmul(blended, homogeneous.unsqueeze(-1)).squeeze(-1)
    return posed, torch.stack([posed.amin(dim=1), posed.amax(dim=1)], dim=1)


# ---- inputs ----
import numpy as np


def inputs(rng):
    rest, shapes = rng.standard_normal((6890, 3), "float32"), rng.standard_normal((6890, 3, 20), "float32") / 50
    weights = rng.dirichlet([0.1] * 24, 6890).astype("float32")
    while True:
        frames = rng.integers(14, 19)
        bones = np.eye(3, 4, dtype="float32") + rng.standard_normal((frames, 24, 3, 4), "float32") / 5
        yield rest, shapes, weights, rng.standard_normal((frames, 20), "float32"), bones
