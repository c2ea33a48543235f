"""The cost of a call that takes a few RGB swatches and returns their brightness."""

from torch import Tensor


def pixel_luma(colours: Tensor, weights: Tensor) -> Tensor:
    return (colours * weights).sum(-1)


# ---- inputs ----
import numpy as np

CALLS = 1000


def inputs(rng):
    weights = np.array([0.2126, 0.7152, 0.0722], "float32")
    while True:
        yield rng.random((8, 3), "float32"), weights
