"""Random programs with branches, loops, calls and shared lists: what the pass reveals must be true of every run.

The rules are tested on their own, so true facts mean no false alarm.
"""

import itertools
import os
import re
from random import Random

import ndscript
from tests.shapes.calls import fits

PROGRAMS = int(os.environ.get("NDSCRIPT_SHAPE_PROGRAMS", "100"))
HELPERS = """\
def grow(items: List[Tensor], item: Tensor):
    items.append(item.flatten())
    return items

def either(one: Tensor, other: Tensor, flag: bool):
    if flag:
        return one
    return other[None]
"""
START = [
    "a, b = torch.ones(2, 3), torch.ones(3)",
    "xs, ys = [torch.ones(1)], [torch.ones(2), torch.ones(2)]",
    "n, m, dims = 2, 1, [2]",
    "maybe: Optional[Tensor] = None",
]
# T is a tensor, L a list, N an int and C a condition.
SIMPLE = [
    *("T = T", "T = T[None]", "T = T.sum(0)[None]", "T = T.flatten()[1:]", "T = torch.cat([T.flatten(), T.flatten()])"),
    *("T = torch.cat(L)", "T = L[-1]", "T = L[-k]", "T = either(T, T, C)", "T = torch.ones(dims)"),
    *("T = torch.ones(N, 2)", "T = T if C else T", "T, T = T, T", "T = T.flatten()[:N]", "T = T.flatten().repeat(2)"),
    *(
        "L = L",
        "L = list(L)",
        "L.append(T.flatten())",
        "L += [T.flatten()]",
        "L[0] = T.flatten()",
        "L = L[:1] + L[-1:]",
    ),
    *("L = grow(L, T)", "grow(L, T)", "L = [item[:N] for item in L]", "L.reverse()", "L = L if C else L"),
    *("N = N + 1", "N = k", "N = len(L)", "N = T.size(0)", "N = min(N, 3)", "N = T.dim()", "N = max(N // 2, k)"),
    *("dims = list(T.shape)", "dims[0] = N", "dims.insert(0, 1)", "maybe = T", "T = T if maybe is None else maybe"),
]
CONDITIONS = ["flag", "not flag", "N == N", "N < k", "N > 1", "T.dim() == 1", "len(L) > 1", "T.shape == T.shape"]
CONDITIONS += ["T.size(0) == N", "N in [1, 2]", "flag and N <= 2", "k == 1 or T.numel() > 3"]
LOOPS = [
    "for _ in range(2):",
    "for _ in range(k):",
    "for N in range(3):",
    "for T in list(L[:2]):",
    "for _ in range(9):",
]


def filled(template, random):
    choices = {"T": ["a", "b"], "L": ["xs", "ys"], "N": ["n", "m"], "C": CONDITIONS}
    return re.sub(r"\b[TLNC]\b", lambda found: filled(random.choice(choices[found[0]]), random), template)


def block(random, depth, in_loop):
    for _ in range(random.randint(1, 3 if depth else 7)):
        kind = random.random() if depth < 2 else 1
        if kind < 0.3:
            is_loop = kind < 0.13
            for header in (
                [random.choice(LOOPS[: 4 if depth else 5])] if is_loop else ["if C:", "else:"][: 1 + (kind < 0.2)]
            ):
                yield filled(header, random)
                yield from (f"    {line}" for line in block(random, depth + 1, in_loop or is_loop))
        elif in_loop and random.random() < 0.15:
            yield from (filled("if C:", random), f"    {random.choice(['break', 'continue'])}")
        else:
            yield filled(random.choice(SIMPLE), random)


def test_what_is_revealed_is_true_of_every_run():
    runs = 0
    for seed in range(PROGRAMS):
        ending = "return reveal_type(a), reveal_type(b), reveal_type(torch.cat(xs)), reveal_type(torch.cat(ys))"
        lines = [*START, *block(Random(seed), 0, False), ending]
        source = f"{HELPERS}\ndef f(flag: bool, k: int):\n" + "".join(f"    {line}\n" for line in lines)
        found = ndscript.check(source)
        assert not [one for one in found if one.severity == "error"], (source, found)
        revealed = [one.message.rpartition(" is ")[2] for one in found if one.code == "revealed-type"]
        if re.search(r"range\(9\)", source) and re.search(r"cat|repeat|\[None\]|either|insert", "".join(lines[:-1])):
            continue  # It could grow too large.
        function = ndscript.compile(source).f
        for flag, k in itertools.product([False, True], [0, 1, 3]):
            try:
                results = function(flag, k)
            except ndscript.RunError:
                continue
            runs += 1
            for text, result in zip(revealed, results, strict=True):
                assert fits(text, result, {"k": k}), (source, flag, k, text, result.shape)
    assert runs > PROGRAMS * 3
