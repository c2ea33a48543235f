"""The cost of a call that takes a tensor and a string, and leaves an argument to its default."""

from torch import Tensor


def options(x: Tensor, mode: str, scale: float = 0.5) -> Tensor:
    return x * scale if mode == "scaled" else x.relu()


# ---- inputs ----
CALLS = 500


def inputs(rng):
    while True:
        yield rng.standard_normal(6, "float32"), "scaled" if rng.random() < 0.5 else "clipped"
