"""A call centre's day: callers wait for the first free agent, or hang up when their patience runs out."""

from typing import Dict, List, NamedTuple


class Call(NamedTuple):
    arrival: float
    length: float
    patience: float


def replace_smallest(heap: List[float], value: float) -> None:
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= value:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = value


def call_centre(gaps: List[float], lengths: List[float], patience: List[float], agents: int) -> Dict[str, float]:
    calls: List[Call] = []
    clock = 0.0
    for gap, length, limit in zip(gaps, lengths, patience):
        clock += gap
        calls.append(Call(clock, length, limit))
    free_at = [0.0] * agents
    waits: List[float] = []
    for call in calls:
        wait = max(free_at[0] - call.arrival, 0.0)
        if wait <= call.patience:
            waits.append(wait)
            replace_smallest(free_at, call.arrival + wait + call.length)
    waits.sort()
    served = len(waits)
    return {"abandoned": 1.0 - served / len(calls), "mean": sum(waits) / served, "p95": waits[int(0.95 * served)]}


# ---- inputs ----
def inputs(rng):
    while True:
        count = rng.integers(2200, 2600)
        yield *(rng.exponential(mean, count).tolist() for mean in (6.0, 240.0, 90.0)), 40
