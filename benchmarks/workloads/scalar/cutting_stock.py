"""A sawmill's cutting plan: each bar gets the most valuable mix of outstanding lengths, by a bounded knapsack."""

from typing import List, Tuple


def best_pattern(lengths: List[int], prices: List[int], wanted: List[int], bar: int) -> List[int]:
    value = [0] * (bar + 1)
    taken: List[List[int]] = []
    for length, price, limit in zip(lengths, prices, wanted):
        counts = [0] * (bar + 1)
        if limit > 0:
            for room in range(bar, length - 1, -1):
                for count in range(1, min(limit, room // length) + 1):
                    candidate = value[room - count * length] + count * price
                    if candidate > value[room]:
                        value[room] = candidate
                        counts[room] = count
        taken.append(counts)
    pattern = [0] * len(lengths)
    left = bar
    for i in range(len(lengths) - 1, -1, -1):
        pattern[i] = taken[i][left]
        left -= pattern[i] * lengths[i]
    return pattern


def cutting_stock(lengths: List[int], orders: List[int], bar: int) -> Tuple[List[Tuple[int, List[int]]], float]:
    wanted = orders.copy()
    prices = [length * (bar + length) for length in lengths]  # long pieces are the hardest to place
    plan: List[Tuple[int, List[int]]] = []
    bars = 0
    while sum(wanted) > 0:
        pattern = best_pattern(lengths, prices, wanted, bar)
        repeats = sum(wanted)
        for i, count in enumerate(pattern):
            if count > 0:
                repeats = min(repeats, wanted[i] // count)
        wanted = [left - repeats * count for left, count in zip(wanted, pattern)]
        plan.append((repeats, pattern))
        bars += repeats
    used = sum([length * count for length, count in zip(lengths, orders)])
    return plan, 1 - used / (bars * bar)


# ---- inputs ----
def inputs(rng):
    while True:
        yield (rng.choice(100, 8, replace=False) + 25).tolist(), rng.integers(10, 90, 8).tolist(), 240
