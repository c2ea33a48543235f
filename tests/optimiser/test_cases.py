"""What each assumption of the optimiser must survive, and each lowering rule beside the kernel that it stands for."""

import threading

import numpy as np
import pytest

import ndscript
from tests.optimiser.comparing import HEADER, assert_alike, both, eagerly, outcome

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, "float32")


def of(expression):
    return f"{HEADER}def f(x, y):\n    return {expression}  # ndscript: ignore[shape-mismatch, dtype-mismatch]\n"


EXPRESSIONS = """x + y; x * 2 + y; (x * 2) * y.t(); x @ y.t(); x[0] @ y[0]; x.mv(y[0]); x.mm(y[0])
    F.linear(x[:1], y, y[:, 0]); x.log_softmax(0); x.softmax(-1); x.sum(); x.sum(1, True); x[0].mean(); x.mean(0)
    x.max(1); x.min(); x.argmax(); x.flatten().topk(3); x.relu(); F.relu6(x * 9); x.clamp(max=0); (x * 1).sigmoid()
    x.long(); (x > 0).float(); x.sqrt(); x.chunk(3, 1); x.split([1, 2], 0); x.unbind(0); x.view(-1)
    x.reshape(7, -1); x.squeeze(0); x.select(0, 9); x.size(2); x[y[:, 0] > 0]; x[0][y[0] > 0]; x[y.argmax(0)]
    x.index_select(0, y.argmax(0) - 1); torch.cat([x, y], 1); torch.stack([x, y]); torch.where(x > 0, x, y)
    x.long() // 0; x.long() % -3; x.sum().item(); int(x.argmin()); F.hardswish(x * 2, inplace=True)
    F.batch_norm(x * 1, y[0], y[1].abs(), y[2], y[0]); F.layer_norm(x, x.shape[1:])
    F.conv1d(x[None], y[:2, :, None].transpose(1, 2).repeat(1, x.size(0), 1), y[0, :2], padding=1)
    torch.lstm_cell(x[:1], [y[:1, :1], y[1:2, :1]], y[:4], y[:4, :1], y[:4, 0], y[:4, 1])"""


@pytest.mark.parametrize("expression", [part.strip() for line in EXPRESSIONS.splitlines() for part in line.split(";")])
def test_a_lowered_call_does_what_its_kernel_does(expression):
    special = np.resize(np.float32([0.0, -0.0, np.nan, np.inf, -1.5, 2]), (4, 5))
    small = [(normal(4, 5), normal(4, 5)), (special, special[::-1]), (normal(5, 4).T, normal(4, 5))]
    odd = [(normal(4, 5), normal(4, 6)), (normal(0, 5), normal(0, 5)), (normal(60, 70), normal(70, 60).T)]
    assert_alike(of(expression), *small, *odd)


@pytest.mark.parametrize("alias", ["made.t()", "made[0]", "[made]", "(made, 1)", "made.contiguous()", "made.add_(1)"])
def test_a_temporary_with_another_name_is_not_reused(alias):
    source = f"def f(x):\n    made = x * 2\n    other = {alias}\n    return (made + 1).exp(), other\n"
    assert assert_alike(source, (normal(3, 3),))


def test_a_view_of_one_element_sees_a_later_write():
    source = "def f(x):\n    first = x[0]\n    x[0] = 7.0\n    return first + x[1]\n"
    assert both(source)[1](np.ones(2)) == 8


def test_a_chain_in_blocks_gives_the_same_elements():
    source = """
def f(x, y, rate: float):
    z = (x * 0.5 + y).clamp(-1.0, 1.0)
    w = torch.where(z * y > 0, z.exp(), z * (1 - rate))
    return (w * w + x).sqrt() / 3, z
"""
    plain, optimised = both(source)
    for x, y in [
        (normal(401, 401), normal(401, 401)),
        (normal(401, 401).T, normal(401, 401)),
        (normal(401, 401), normal(1, 401)),
    ]:
        for expected, found in zip(plain(x, y, 0.1), optimised(x, y, 0.1), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
            assert found.strides == expected.strides


SCALAR_PROGRAMS = {
    "a counter beside a product that wraps": """
def f(n: int) -> List[int]:
    count, product = 0, 1
    for i in range(n):
        count += 1
        product = product * 6364136223846793005 + count
    return [count, product, (product * 31) & 65535, count + 9223372036854775807]
""",
    "a list that grows through another name": """
def grow(xs: List[int]) -> None:
    xs.append(len(xs))

def f(n: int) -> List[int]:
    xs = [1, 2]
    ys = xs
    for x in xs:
        grow(ys)
    return [len(xs), xs[-1], n]
""",
    "operands keep their order around an inlined call": """
def take(xs: List[int]) -> int:
    if len(xs) == 0:
        return -1
    return xs.pop()

def f(n: int) -> List[int]:
    xs = [n, 2, 3]
    return [len(xs), take(xs), len(xs), n + (n := take(xs)) + n]
""",
    "a subclass overrides an inlined method": """
class Shape:
    def __init__(self) -> None:
        self.size = 1
    def area(self) -> int:
        return self.size

class Square(Shape):
    def area(self) -> int:
        return 4

def f(n: int) -> List[int]:
    shapes: List[Shape] = [Shape(), Square()]
    return [shapes[i % 2].area() for i in range(n)]
""",
    "a closure assigns a variable": """
def f(n: int) -> List[int]:
    total = 1
    def add() -> int:
        nonlocal total
        total += n
        return total
    return [total, add(), total]
""",
    "a handler sees what was assigned before the failure": """
def f(n: int) -> List[int]:
    step = 0
    try:
        step = 1
        step = 10 // (n - 3)
    except ZeroDivisionError:
        return [step]
    return [step, 0]
""",
    "a very long chain": "def f(n: int) -> int:\n    x = torch.ones(2)\n    if n < 0:\n        n = 0\n"
    + "".join(f"    elif bool(x.sum() > {600 - arm}):\n        n += {arm}\n" for arm in range(600))
    + "    return n\n",
}


@pytest.mark.parametrize("title", SCALAR_PROGRAMS)
def test_scalar_code(title):
    assert assert_alike(SCALAR_PROGRAMS[title], (3,), (5,), functions=["f"]) == 2


def test_an_error_in_inlined_code_shows_every_call():
    source = """def inner(x, y):
    return x + y

def outer(x, y):
    return inner(x, y) * 2

def f(x, y):
    return outer(x, y)
"""
    with pytest.raises(ndscript.RunError, match=r"(?s)RuntimeError.*:2, in inner.*:5, in outer.*:8, in f"):
        both(source)[1](normal(2), normal(3))


def test_the_host_may_change_an_attribute_or_write_into_it():
    source = """
class Scaler:
    def __init__(self, weight: Tensor):
        self.weight = weight
        self.twice = False
        self.dims = [0]

    def apply(self, x: Tensor) -> Tensor:
        return (x * self.weight).sum(self.dims) * (2 if self.twice else 1)
"""
    with eagerly():
        scaler, x = ndscript.compile(source).Scaler(np.ones(2, "float32")), np.ones((3, 2), "float32")
        assert scaler.apply(x).tolist() == [3, 3]
        scaler.weight[0] = 5
        assert scaler.apply(x).tolist() == [15, 3]
        scaler.twice = True
        assert scaler.apply(x).tolist() == [30, 6]
        scaler.dims[0] = 1
        assert scaler.apply(x).tolist() == [12, 12, 12]
        scaler.weight = np.ones(1)
        assert scaler.apply(x).dtype == np.float64


def test_more_kinds_of_argument_than_versions():
    calls = [(np.ones((2,) * rank, dtype),) * 2 for rank in range(4) for dtype in ("float32", "int8", "bool")]
    assert assert_alike(of("x * 1 + y"), *calls, *calls) == 2 * len(calls)


def test_threads_may_call_while_a_function_becomes_hot():
    function, x = ndscript.compile(of("(x * 2 + y).relu().sum(0)")).f, normal(3, 3)
    expected, found = outcome(function, (x, x)), []
    threads = [
        threading.Thread(target=lambda: found.extend(outcome(function, (x, x)) for _ in range(300))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [expected] * 1200


def test_optimised_code_raises_no_numpy_warning():
    with np.errstate(all="raise"):
        assert both("def f(a: float) -> float:\n    return a / 0.0 + math.log(a - a)\n")[1](-1.0) == -np.inf
        assert both(of("x / y"))[1](np.ones(1), np.zeros(1)) == np.inf
