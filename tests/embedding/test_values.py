"""What the host may pass in."""

import collections
from itertools import pairwise

import numpy as np
import pytest

import ndscript
from tests.embedding.scripts import build

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def unaligned():
    made = np.zeros(25, np.uint8)[1:].view(np.float32).reshape(2, 3)
    made[...] = X
    return made


class Offering:
    def __init__(self):
        self.array = X.copy()


class ByArray(Offering):
    def __array__(self, dtype=None, copy=None):
        return self.array


class ByDlpack(Offering):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


LAYOUTS = {
    "fortran": lambda: np.asfortranarray(X),
    "reversed": lambda: X[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda: X.repeat(2, 1)[:, ::2],
    "other byte order": lambda: X.astype(X.dtype.newbyteorder()),
    "unaligned": unaligned,
    "__array__": ByArray,
    "DLPack": ByDlpack,
}


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written(layout):
    given = LAYOUTS[layout]()
    total = build("x.add_(1); x[0, 0] = 9.0; return y.sum(1)", "(x: Tensor, y: Tensor)")(given, given)
    np.testing.assert_array_equal(total, np.float32([14, 15]), strict=True)
    assert getattr(given, "array", given).tolist() == [[9, 2, 3], [4, 5, 6]]


def test_a_write_to_a_copy_is_never_lost():
    swapped = LAYOUTS["other byte order"]()
    with pytest.raises(ndscript.RunError, match="ValueError: late"):
        build("xs[0].zero_(); raise ValueError('late')", "(xs: List[Tensor])")([swapped])
    assert not swapped.any()
    with pytest.raises(ndscript.RunError, match="read-only"):
        build("x.add_(1); return y", "(x: Tensor, y: Tensor)")(swapped, swapped[0])


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("write", ["x.add_(1)", "x[0] = 1.0", "x.t().zero_()", "x.as_strided([2], [1]).fill_(1)"])
def test_a_read_only_array_is_never_written(write, order):
    given = X.astype(f"{order}f4")
    given.flags.writeable = False
    with pytest.raises(ndscript.RunError, match="read-only"):
        build(write, "(x: Tensor)")(given)
    assert given.tolist() == X.tolist()


def test_numpy_scalars():
    result = build("return n + 1, r, b, x", "(n: int, r: float, b: bool, x: Tensor)")(
        np.int8(127), np.float32(0.5), np.True_, np.float32(2)
    )
    assert (result, list(map(type, result))) == ((128, 0.5, True, 2), [int, float, bool, np.ndarray])


def test_any_takes_subclasses_and_checks_all_the_way_down():
    f, pair = build("return value", "(value: Any)"), collections.namedtuple("pair", "a b")
    assert f(collections.OrderedDict(a=[np.int8(1)])) == {"a": [1]}
    assert f(pair(1, 2)).b == 2
    with pytest.raises(ndscript.ArgumentError, match=r"value\[1\]"):
        f(pair(1, object()))


def test_endless_containers_are_refused_by_name():
    ring, deep = [], []
    ring.append(ring)
    for _ in range(5000):
        deep = [deep]
    for given in (ring, deep):
        with pytest.raises(ndscript.ArgumentError, match="`value` of `f` contains itself, or is nested too deeply"):
            build("return 1", "(value: Any)")(given)


@pytest.mark.parametrize(
    ("annotation", "given", "named"),
    [
        ("Tensor", np.zeros(2, object), "value"),
        ("Tensor", np.ma.zeros(2), "MaskedArray"),
        ("int", 2**63, "64 bits"),
        ("int", True, "bool"),
        ("List[List[int]]", [[1], [2, "3"]], r"value\[1\]\[1\]"),
        ("Dict[str, float]", {"a": None}, r"value\['a'\]"),
        ("Tuple[int, int]", (1,), "2 items"),
    ],
)
def test_a_wrong_argument_is_named(annotation, given, named):
    with pytest.raises(ndscript.ArgumentError, match=named):
        build("return 1", f"(value: {annotation})")(given)


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize(
    ("annotation", "usual", "converted", "wrong"),
    [
        ("int", 2**62, np.int32(1), [True, 2**63, -(2**63) - 1, 1.0]),
        ("float", 0.5, 1, [True, "1"]),
        ("Optional[str]", None, np.str_("a"), [1]),
        ("Tuple[int, float]", (1, 0.5), [1, 0.5], [(1,), (1, 0.5, 2), (0.5, 0.5)]),
        ("Dict[str, List[bool]]", {"a": [True]}, {"a": (True,)}, [{1: [True]}, {"a": [2]}]),
        ("Tensor", np.ones(1), np.float32(1), [np.array(["a"]), [1.0]]),
    ],
)
def test_the_last_item_of_a_list_is_checked_like_the_first(annotation, usual, converted, wrong, count):
    shorten = ndscript.compile(f"def f(items: List[{annotation}]) -> int:\n    items.pop(0)\n    return len(items)\n").f
    fitting, mixed = [usual] * count, [usual] * count + [converted]
    assert (shorten(fitting), len(fitting)) == (count - 1, count - 1)
    assert (shorten(mixed), len(mixed)) == (count, count)
    for item in wrong:
        with pytest.raises(ndscript.RunError, match=rf"argument `items\[{count}\]"):
            shorten([usual] * count + [item])


def test_each_default_goes_to_its_own_parameter():
    parameters = "a: int, b: Union[int, str] = 7, c: int = 3, d: Tuple[int, int] = (1, 2)"
    source = f"def f({parameters}):\n    return a, b, c, d\n"
    function = ndscript.compile(source).f
    assert [function(1), function(1, c=4), function(1, "b")] == [
        (1, 7, 3, (1, 2)),
        (1, 7, 4, (1, 2)),
        (1, "b", 3, (1, 2)),
    ]


def test_a_type_of_a_million_parts_is_not_written_out():
    levels = ["int", *(f"Level{depth}" for depth in range(5))]
    classes = [
        f"class {name}(NamedTuple):\n" + "".join(f"    field{place}: {inner}\n" for place in range(16))
        for inner, name in pairwise(levels)
    ]
    source = "\n".join([*classes, f"def f(x: Optional[{levels[-1]}]) -> bool:\n    return x is None\n"])
    assert ndscript.compile(source).f(None)
