"""What a script writes to the host's containers arrives, whatever had to be converted, and nothing else changes."""

import collections
import copy
import enum
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndscript


class Row(list):
    pass


def function(parameters, body, **options):
    return ndscript.compile(f"def f({parameters}):\n    " + body.replace("\n", "\n    "), **options).f


def in_python(body, **arguments):
    exec(f"def f({', '.join(arguments)}):\n    " + body.replace("\n", "\n    "), names := {})
    return names["f"](**arguments)


ON_LISTS = """xs[1] = 5.0; xs[-1] += 1.0; xs.append(2.5); xs.extend([1.5, 2.5]); xs += [4.5]; xs.insert(1, 7.5)
    xs.pop(); xs.pop(0); del xs[1]; del xs[1:]; xs[:2] = [9.5]; xs.remove(3.0); xs.reverse(); xs.sort()
    xs.sort(reverse=True); xs.clear(); xs *= 2; xs.extend(xs)"""
ON_DICTS = """d['a'] += 1; d['c'] = 3; del d['a']; d.pop('b'); d.pop('z', 0); d.popitem(); d.setdefault('c', 4)
    d.clear(); d.setdefault('a', 4); d.update({'a': 7, 'c': 8}); d |= {'b': 1}"""
ON_SETS = "s.add(9); s.remove(1); s.discard(2); s.clear(); s.update([4]); s -= {1}; s &= {2}; s ^= {1, 5}; s |= {7}"
LISTS = [lambda: [3, 1.0, 2], lambda: list(np.float32([3, 1, 2])), lambda: Row([3.0, 1.0, 2.0])]
DICTS = [
    lambda: collections.Counter(a=1, b=2),
    lambda: collections.defaultdict(int, a=1, b=2),
    lambda: collections.OrderedDict(a=1, b=2),
    lambda: {"a": np.int64(1), np.str_("b"): 2},
]


def statements(text):
    return [statement.strip() for line in text.splitlines() for statement in line.split(";")]


@pytest.mark.parametrize("make", LISTS)
@pytest.mark.parametrize("statement", statements(ON_LISTS))
def test_a_write_to_a_list(statement, make):
    given, expected = make(), [3.0, 1.0, 2.0]
    result = function("xs: List[float]", f"{statement}\nreturn xs")(given)
    in_python(statement, xs=expected)
    assert (given, repr(result), type(result)) == (expected, repr(expected), list)


@pytest.mark.parametrize("make", DICTS)
@pytest.mark.parametrize("statement", statements(ON_DICTS))
def test_a_write_to_a_dict(statement, make):
    given, expected = make(), {"a": 1, "b": 2}
    result = function("d: Dict[str, int]", f"{statement}\nreturn d")(given)
    in_python(statement, d=expected)
    assert (list(given.items()), repr(result), type(result)) == (list(expected.items()), repr(expected), dict)


@pytest.mark.parametrize("statement", statements(ON_SETS))
def test_a_write_to_a_set(statement):
    given, expected = {np.int64(1), 2}, {1, 2}
    function("s: set[int]", statement)(given)
    in_python(statement, s=expected)
    assert given == expected


@pytest.mark.parametrize("options", [{}, {"limits": ndscript.Limits(memory=2**24)}])
@pytest.mark.parametrize(
    "expression",
    [
        "torch.cat(ts), torch.stack(ts), ts == ts[:], torch._foreach_add(ts, 1.0), torch.einsum('i,i', ts)",
        "torch.zeros(ns), ts[0][ns], ts[0].repeat(ns), ts[0].view(ns[:1] + [-1]).sum(ns[:1]), torch.tensor(ns)",
        "str(ns), f'{ts} {d}', repr([d]), '%(a)d' % d, type(ns).__name__, isinstance(d, dict), ns + ns, ns == [1, 1]",
        "len(d), list(d.items()), d.copy(), dict(d), {**d}, d | d, d == {'a': 1}, 'a' in d, d.get('z'), sorted(d)",
        "[ns.append(n) for n in ns], [ns.append(n) for _, n in enumerate(ns)], ns",
    ],
)
def test_a_converted_container_reads_like_a_plain_one(expression, options):
    f = function("ts: List[Tensor], ns: List[int], d: Dict[str, int]", f"return {expression}", **options)
    tensors = [np.float32([1, 2]), np.float32([3, 4])]
    converted = Row(tensors), list(np.int64([1, 1])), collections.Counter(a=1)
    assert repr(f(*converted)) == repr(f(tensors, [1, 1], {"a": 1}))


def test_what_is_not_written_stays_as_it_was():
    rows = [[0, 1], [np.float32(2), 3]]
    first, second = rows
    function("rows: List[List[float]]", "rows[0][0] = 5.0\nrows[0], rows[1] = rows[1], rows[0]")(rows)
    assert (rows[0] is second, rows[1] is first) == (True, True)
    assert [list(map(type, row)) for row in rows] == [[np.float32, int], [float, int]]


def test_a_missing_key_is_an_error_and_is_not_added():
    given = collections.defaultdict(int)
    with pytest.raises(ndscript.RunError, match="KeyError"):
        function("d: Dict[str, int]", "return d['a']")(given)
    assert not given


def test_writes_before_a_failure_arrive():
    given = [0, 1]
    with pytest.raises(ndscript.RunError):
        function("xs: List[float]", "xs[0] = 5.0\nxs[9] = 1.0")(given)
    assert given == [5.0, 1]


def test_a_list_that_is_passed_twice_is_one_list():
    given = [0]
    assert function("xs: List[float], ys: List[float]", "xs.append(1.5)\nreturn ys[1]")(given, given) == 1.5


TALLY = """
class Tally:
    def __init__(self, seen: Dict[str, int]):
        self.seen, self.total = seen, 0

    def add(self, word: str):
        self.seen[word] = self.seen.get(word, 0) + 1
        self.total += 1

def add_to(tally: Tally, word: str):
    tally.add(word)
"""


def test_a_container_that_an_object_keeps():
    tally = ndscript.compile(TALLY).Tally(first := collections.Counter())
    first["a"] = 5
    tally.add("a")
    tally.seen = second = collections.OrderedDict()
    tally.add("b")
    assert (first, second) == ({"a": 6}, {"b": 1})
    assert pickle.loads(pickle.dumps(tally)).seen == copy.deepcopy(tally).seen == {"b": 1}


def test_an_object_of_the_hosts_own_class():
    tally = type("Tally", (), {"total": 2, "seen": collections.Counter()})()
    ndscript.compile(TALLY).add_to(tally, "a")
    assert (tally.total, tally.seen, vars(tally).keys()) == (3, {"a": 1}, {"total"})


def test_keys_of_the_hosts_own_enum():
    source = "from enum import Enum\nclass Side(Enum):\n    LEFT = 1\ndef f(d: Dict[Side, int]):\n    d[Side.LEFT] += 1"
    left = enum.Enum("Side", "LEFT").LEFT
    ndscript.compile(source).f(given := {left: 1})
    assert given == {left: 2}


@pytest.mark.parametrize("make", [dict, collections.Counter])
def test_threads_add_keys_of_their_own(make):
    f = function("d: Dict[str, int], key: str", "d[key] = sum([1 for _ in d.items()]) * 0 + d.get(key, 0) + 1")
    shared, start = make(), threading.Barrier(4)

    def work(worker):
        start.wait()
        for turn in range(300):
            f(shared, f"{worker} {turn % 100}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert list(shared.values()) == [3] * 400


@pytest.mark.parametrize(
    ("type_", "given", "expected"),
    [("int", 2, 2), ("float", 2, 2.0), ("float", 2.5, 2.5), ("bool", True, True), ("Optional[int]", 3, 3)],
)
def test_a_tensor_without_dimensions_stands_for_a_number(type_, given, expected):
    assert repr(function(f"n: {type_}", "return n")(np.array(given))) == repr(expected)


@pytest.mark.parametrize("given", [np.array(2.5), np.array([2]), np.array(True)])
def test_no_other_tensor_is_an_int(given):
    with pytest.raises(ndscript.ArgumentError, match="must be `int`"):
        function("n: int", "return n")(given)


def test_a_tensor_stays_one_where_that_is_allowed():
    assert function("n: Union[int, Tensor]", "return isinstance(n, Tensor)")(np.array(2))
