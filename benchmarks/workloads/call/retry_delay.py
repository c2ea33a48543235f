"""The cost of a call that decides whether to retry a request, and after how long."""

from typing import Tuple


def retry_delay(status: int, attempt: int, base: float) -> Tuple[bool, float]:
    if (status < 500 and status != 429) or attempt >= 6:
        return False, 0.0
    return True, min(base * 2.0**attempt, 10.0)


# ---- inputs ----
CALLS = 2000


def inputs(rng):
    while True:
        statuses = rng.choice([200, 404, 429, 500, 503], CALLS).tolist()
        yield from zip(statuses, rng.integers(0, 8, CALLS).tolist(), rng.uniform(0.1, 1, CALLS).tolist())
