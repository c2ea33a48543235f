"""Dijkstra's algorithm over adjacency lists, with a binary heap written out."""

from typing import List, Tuple


def push(heap: List[Tuple[float, int]], item: Tuple[float, int]) -> None:
    heap.append(item)
    at = len(heap) - 1
    while at > 0 and item[0] < heap[(at - 1) // 2][0]:
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = item


def take(heap: List[Tuple[float, int]]) -> Tuple[float, int]:
    least, last = heap[0], heap.pop()
    at, size = 0, len(heap)
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and heap[child + 1][0] < heap[child][0]:
            child += 1
        if last[0] <= heap[child][0]:
            break
        heap[at] = heap[child]
        at = child
    if size > 0:
        heap[at] = last
    return least


def shortest_paths(targets: List[int], lengths: List[float], degree: int) -> List[float]:
    distances = [float("inf")] * (len(targets) // degree)
    distances[0] = 0.0
    heap = [(0.0, 0)]
    while len(heap) > 0:
        distance, node = take(heap)
        if distance > distances[node]:
            continue
        for edge in range(node * degree, (node + 1) * degree):
            further = distance + lengths[edge]
            if further < distances[targets[edge]]:
                distances[targets[edge]] = further
                push(heap, (further, targets[edge]))
    return distances


# ---- inputs ----
def inputs(rng):
    while True:
        nodes = int(rng.integers(1400, 1600))
        yield rng.integers(0, nodes, nodes * 6).tolist(), rng.random(nodes * 6).tolist(), 6
