"""The cost of a call that turns a robot's joint errors into limited torques."""

from torch import Tensor


def motor_command(target: Tensor, position: Tensor, gain: float, limit: float) -> Tensor:
    return (gain * (target - position)).clamp(-limit, limit)


# ---- inputs ----
CALLS = 500


def inputs(rng):
    while True:
        yield rng.standard_normal(7, "float32"), rng.standard_normal(7, "float32"), float(rng.uniform(1, 4)), 5.0
