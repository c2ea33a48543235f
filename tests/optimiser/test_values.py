"""What the passes on containers, objects and repeated tensors must survive. Each script is called with 3 and with 5."""

import numpy as np
import pytest

from tests.optimiser.comparing import HEADER, assert_alike

POINT = "class Point(NamedTuple):\n    x: int\n    y: int\n\n"
HOLDER = "class Holder:\n    def __init__(self, held: Tensor):\n        self.held = held\n\n"
PROGRAMS = {
    "a callee whose first branch only the checker knows to be dead": """
def scaled(n: int) -> int:
    if n % 2 == 1 and not torch.jit.is_scripting():
        return n
    else:
        return 2 * n

def f(n: int):
    return [scaled(step) for step in range(n)]
""",
    "a dict that a loop over its keys changes": """
def f(n: int):
    table = {1: n, 2: n}
    keys = table.keys()
    for key in keys:
        del table[key]
    table[n] = 1
    for key, value in table.items():
        table[key + 10] = value
    return table
""",
    "a list that grows under enumerate and zip": """
def f(n: int):
    xs, ys = [1, 2], [n]
    for index, x in enumerate(xs):
        (xs if n > 3 else ys).append(index)
    for x, y in zip(xs, xs):
        xs.append(x + y)
    return xs, ys
""",
    "a list that is empty in the first round": """
def f(n: int):
    seen: List[Tensor] = []
    total = torch.zeros(1)
    for step in range(n):
        for earlier in seen:
            total = total + earlier
        if step > 0:
            total = total * seen[-1]
        seen.append(torch.ones(1).double() if step > 2 else torch.ones(2))
    return total
""",
    "a table of small ints that a large one gets into": """
def f(n: int):
    cells = [0] * 3
    other = cells if n > 3 else [0]
    other[0] = 9223372036854775807
    copy, sizes = cells[:], torch.ones(1).expand(4611686018427387903 // 4).size()
    sizes.append(0)
    for _ in range(n):
        cells[1] = max(cells[0], cells[1]) + 1
    extended = [1]
    extended.extend(other)
    return cells, copy[0] + 1, extended[1] + 1, sizes[0] * 16 + 1
""",
    "a named tuple that is shown, returned or a missing key": POINT
    + """
def f(n: int):
    points = [Point(index, n) for index in range(n)]
    loose: Tuple[int, int] = points[1]
    return str(loose), points[0].x
""",
    "a named tuple that stays within": POINT
    + """
def f(n: int):
    points = [Point(index, n) for index in range(n)]
    x, y = points[-1]
    return x + y + points[0].y
""",
    "a named tuple that leaves as a plain one": POINT
    + """
def f(n: int) -> List[Tuple[int, int]]:
    return [Point(index, n) for index in range(n)]
""",
    "an attribute that is assigned through another name": HOLDER
    + """
def widen(holders: Dict[int, Holder]) -> None:
    holders[0].held = holders[0].held.double()[None]

def f(n: int):
    one, other = Holder(torch.ones(2)), Holder(torch.ones(2))
    widen({0: one if n > 3 else other})
    return one.held * 0.1, other.held.dim()
""",
    "a repeated tensor that is written to, kept or changed between": """
def f(n: int):
    x = torch.arange(4.0)
    first = (x * 2).sum(0, True) + (x * 2)[1:2]
    x[1:].add_(n)
    a, b = x * 2, x * 2
    a.neg_()
    return first, a + b, x + 1, x + 1
""",
    "a tensor that a loop does not change, and one that it does through a view": """
def f(n: int):
    x, steady, total = torch.ones(3), torch.arange(3.0), torch.zeros(3)
    view, made = x[:2], [total]
    for _ in range(n):
        total = total + (steady * 2).exp() + x * 2
        view.add_(1)
        made.append(torch.eye(2))
    return total, made
""",
    "values keep their order when they are forwarded": """
def f(n: int):
    xs = [1, 2, 3, 4]
    first = xs.pop()
    pair = (len(xs), first)
    second = xs.pop()
    skipped = n > 3 and second > 0
    third = xs.pop()
    return pair, skipped, xs[0] - third, xs
""",
    "arithmetic on what may be None stays behind its test": """
def f(n: int):
    maybe: Optional[int] = {3: 7}.get(n)
    total = 0
    for _ in range(2):
        if maybe is None:
            break
        total += maybe * 2
    return total
""",
    "a list that comes back under another type": """
def f(n: int):
    empty: List[int] = []
    cells = [0]
    store: Dict[str, Any] = {"empty": empty, "cells": cells}
    for value in store.values():
        if isinstance(value, List[Optional[int]]):
            value.insert(0, 9223372036854775807)
    return empty[0] - n, cells[n % 1] + 1
""",
    "a shift by the variable of an empty range": """
def f(n: int):
    for count in range(0):
        n += n << count
    return n, len(range(9223372036854775807)) + len(range(9223372036854775807 - n))
""",
    "an element is changed in place": """
def f(n: int):
    x, k = torch.ones(2), torch.tensor([9223372036854775807])
    x[0] += n
    x[1] /= x[0]
    k[0] += n
    return x, k
""",
}
FAILING = {
    "reading a list that is empty": "def f(n: int):\n    xs: List[int] = []\n    return n + xs[0]\n",
    "a named tuple as a missing key": POINT + "def f(n: int):\n    return {Point(0, 0): 1}[Point(n, 1)]\n",
    "what a loop does not change fails in its turn": """
def f(n: int):
    total, wrong = torch.zeros(2), torch.tensor([7])
    for step in range(n):
        total = total + 1 // step
        total = total + torch.ones(2).index_select(0, wrong)
    return total * 1
""",
}


@pytest.mark.parametrize("title", PROGRAMS)
def test_a_program(title):
    assert assert_alike(HEADER + PROGRAMS[title], (3,), (5,), functions=["f"]) == 2


@pytest.mark.parametrize("title", FAILING)
def test_a_program_that_fails(title):
    assert assert_alike(HEADER + FAILING[title], (3,), functions=["f"]) == 0


def test_the_tensors_in_a_dict_or_a_long_list_may_differ_from_call_to_call():
    source = """
def f(named: Dict[str, Tensor], many: List[Tensor]):
    total = named["a"] * 0.1
    for item in many:
        total = total + item.sum(0)
    return total, named["a"].dim()
"""
    usual, odd = np.ones(2, "float32"), np.ones((3, 2))
    calls = [({"a": usual}, [usual] * 20), ({"a": usual}, [usual] * 30), ({"a": usual}, [usual] * 20 + [odd])]
    assert assert_alike(source, *calls, ({"a": odd, "b": usual}, [usual] * 20), ({"b": usual}, [])) == 4


@pytest.mark.parametrize("other", [(3,), (3000, 1), (1, 1), (1,), (3000, 3), (2,)])
def test_broadcasting_over_short_rows(other):
    rng, source = np.random.default_rng(0), "def f(x, y):\n    return x * y, y - x, x < y\n"
    x, y = rng.random((3000, 3)), rng.random(other)
    assert_alike(source, (x, y), (np.asfortranarray(x), y), (x[:1], y))


def test_one_container_for_two_parameters_of_different_types():
    source = """
def f(xs: List[int], ys: List[Optional[int]], named: Dict[str, Tensor], loosely: Dict[str, Optional[Tensor]]):
    for x in xs:
        ys.append(x)
        assert len(xs) < 9
    for key in named:
        loosely[key + "!"] = None
    loosely["a"] = named["a"][:1]
    return named["a"].size(0)
"""
    items, named = [1, 2], {"a": np.ones(3)}
    assert assert_alike(source, (items, items, named, named))


@pytest.mark.parametrize("shape", [(6000, 3), (1024, 32), (7, 301, 17), (400, 48)])
def test_one_row_is_repeated_over_many(shape):
    rng, source = np.random.default_rng(0), "def f(x, y):\n    return x / y, y - x, x < y\n"
    x, y = rng.random(shape), rng.random(shape[-1])
    assert assert_alike(source, (x, y), (x[1:], y), (x[1:], y[::-1]), (x[1:].copy("F"), y)) == 4


@pytest.mark.parametrize("shape", [(300,), (300, 300), (2, 1, 300), (7,)])
def test_a_spent_tensor_is_filled_in_place(shape):
    rng, source = np.random.default_rng(0), "def f(x, mask):\n    return (x * 2).masked_fill(mask, -1.5)\n"
    x, mask = rng.random((300, 300)), rng.random(shape) < 0.5
    assert_alike(source, (x, mask), (x.T, mask), (x[:3], mask), (x, mask.astype("int8")))


def test_a_tensor_of_any_size_is_worked_out_once():
    source = """
def f(x, y, rounds: int):
    total = x.exp()
    for step in range(rounds):
        total = total * y.sin() + x.exp()
        if step == 2:
            y[0] = 1.0
        total = total - x.cos()
    return total
"""
    calls = [(np.linspace(0, 1, size), np.linspace(1, 2, size), 5) for size in (3, 4, 5)]
    same = np.linspace(0, 1, 6)
    assert assert_alike(source, *calls, (same, same, 5), (same, same[1:], 0), (same, same[1:], 1)) == 5
