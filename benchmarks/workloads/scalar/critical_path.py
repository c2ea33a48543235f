"""Project planning: tasks are ordered by their dependencies, and those without slack are reported."""

from typing import Dict, List, Tuple


def critical_path(durations: Dict[str, int], links: List[Tuple[str, str]]) -> Tuple[int, List[str]]:
    followers: Dict[str, List[str]] = {}
    waiting: Dict[str, int] = {}
    for name in durations.keys():
        after: List[str] = []
        followers[name] = after
        waiting[name] = 0
    for first, second in links:
        followers[first].append(second)
        waiting[second] += 1
    ready: List[str] = []
    for name, count in waiting.items():
        if count == 0:
            ready.append(name)
    earliest = {name: 0 for name in durations.keys()}
    order: List[str] = []
    while len(ready) > 0:
        name = ready.pop()
        order.append(name)
        for other in followers[name]:
            earliest[other] = max(earliest[other], earliest[name] + durations[name])
            waiting[other] -= 1
            if waiting[other] == 0:
                ready.append(other)
    finish = max([earliest[name] + durations[name] for name in order])
    latest: Dict[str, int] = {}
    critical: List[str] = []
    for name in order[::-1]:
        latest[name] = min([finish] + [latest[other] for other in followers[name]]) - durations[name]
        if latest[name] == earliest[name]:
            critical.append(name)
    return finish, sorted(critical)


# ---- inputs ----
def inputs(rng):
    while True:
        names = [f"task-{i}" for i in range(rng.integers(650, 750))]
        links = [(names[j], names[i]) for i in range(5, len(names)) for j in rng.integers(max(0, i - 60), i, 3)]
        yield dict(zip(names, rng.integers(1, 30, len(names)).tolist())), links
