"""The cost of a call that turns a weather station's reading into a dew point and a fog warning."""

import math
from typing import Tuple


def dew_point(celsius: float, humidity: float) -> Tuple[float, bool]:
    gamma = math.log(humidity / 100) + 17.62 * celsius / (243.12 + celsius)
    dew = 243.12 * gamma / (17.62 - gamma)
    return dew, celsius - dew < 2.5


# ---- inputs ----
CALLS = 2000


def inputs(rng):
    while True:
        yield from zip(rng.uniform(-10, 35, CALLS).tolist(), rng.uniform(20, 100, CALLS).tolist())
