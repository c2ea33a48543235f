"""For each requirement such as `name >=1.2,<3`, the newest published version that satisfies it."""

from typing import Dict, List


def encode(version: str) -> int:
    parts = version.split(".")
    code = 0
    for i in range(3):
        code = code * 1000 + (int(parts[i]) if i < len(parts) else 0)
    return code


def satisfies(code: int, clause: str) -> bool:
    if clause.startswith(">="):
        return code >= encode(clause[2:])
    if clause.startswith("!="):
        return code != encode(clause[2:])
    if clause.startswith("<"):
        return code < encode(clause[1:])
    raise ValueError("unknown clause: " + clause)


def version_ranges(requirements: List[str], published: Dict[str, List[str]]) -> List[str]:
    pins: List[str] = []
    for requirement in requirements:
        name, _, clauses = requirement.partition(" ")
        best, best_code = "", -1
        for version in published[name]:
            code = encode(version)
            if code > best_code and all([satisfies(code, clause) for clause in clauses.split(",")]):
                best, best_code = version, code
        pins.append("{}=={}".format(name, best) if best != "" else name + " (no match)")
    return pins


# ---- inputs ----
def inputs(rng):
    def version(parts):
        return ".".join(map(str, rng.integers(0, 12, parts)))

    published = {f"package{i}": [version(3) for _ in range(rng.integers(10, 30))] for i in range(80)}
    while True:
        chosen = rng.integers(0, 80, 120)
        yield [f"package{i} >={version(2)},<{rng.integers(6, 14)},!={version(3)}" for i in chosen], published
