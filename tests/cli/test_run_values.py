"""What `ndscript run` takes as arguments, and its results as JSON."""

import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

SCRIPT = """
import enum
from typing import TypedDict

class Record(TypedDict):
    values: Tensor
    count: int

class Pair(NamedTuple):
    values: Tensor
    count: int

class Colour(enum.Enum):
    RED = "red"

class Box:
    def __init__(self):
        self.side = 0.5

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        print("built")

    def forward(self, x, y: Optional[Tensor] = None):
        return x if y is None else x + y

def main(x, n: int = 1):
    return x * n

def kind(x):
    return str(x.dtype), x.shape

def joined(xs: List[Tensor]):
    return torch.cat(xs)

def several(*xs: Tensor):
    return torch.cat(list(xs))

def pair(p: Pair):
    return p

def record(r: Record):
    return r["values"] * r["count"]

def table(d: Dict[str, Tensor]):
    return d

def plain(names: List[str], sizes: Optional[List[int]] = None, d: Optional[Dict[int, float]] = None):
    return names, sizes, d

def nothing():
    print("hello")

def odd():
    x = torch.tensor([math.nan, -math.inf, 1.5])
    return x, x.half()[0], math.inf, torch.tensor([1j]), {(1, 2): {3}}, Colour.RED, Box(), torch.device("cpu"), "é\\x1b"

def endless():
    items: List[Any] = []
    items.append(items)
    return items
"""
RECORD = '{\r\n\t"größe": [1, 2]\r\n}\r\n'


@pytest.fixture(autouse=True)
def files(cli, write):
    write("script.py", SCRIPT)
    np.save("x.npy", np.float32([1, 2]))
    np.save("größe 2.npy", np.float32([3]))
    np.savez("in.npz", x=np.float32([1, 2]), n=3)
    np.savez_compressed("plain.npz", names=["a", "b"], sizes=[1, 2])
    header = b'{"x": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}'
    write("in.safetensors", struct.pack("<Q", len(header)) + header + np.float32([1, 2]).tobytes())
    write("rows.json", "[[1.5], [2]]")
    write("pair.json", '{"count": 2, "values": [1]}')
    write("keys.json", '{"1": 0.5}')
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        write(f"{encoding}.JSON", RECORD.encode(encoding))


def printed(cli, function, *arguments):
    done = cli("run", "script.py", "--function", function, "--output-format", "json", *arguments)
    assert done.status == 0, done.err
    return json.loads(done.out, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (["main", "in.npz"], [3, 6]),
        (["main", "in.safetensors", "n=2"], [2, 4]),
        (["table", "d=in.safetensors"], {"x": [1, 2]}),
        (["record", "pair.json"], [2]),
        (["plain", "plain.npz"], [["a", "b"], [1, 2], None]),
        (["main", "rows.json", "2"], [[3], [4]]),
        (["pair", "p=pair.json"], {"values": [1], "count": 2}),
        (["plain", "['x.npy', '[x.npy]']", "d=keys.json"], [["x.npy", "[x.npy]"], None, {"1": 0.5}]),
        *((["table", f"{name}.JSON"], {"größe": [1, 2]}) for name in ("utf-8", "utf-8-sig", "utf-16")),
        (["kind", "[True]"], ["torch.bool", [1]]),
        (["kind", "[[True, 2]]"], ["torch.int64", [1, 2]]),
        (["kind", "[1, 2.0]"], ["torch.float32", [2]]),
        (["kind", "[1, 2j]"], ["torch.complex64", [2]]),
        (["kind", "[]"], ["torch.float32", [0]]),
        (["joined", "[x.npy, ./größe 2.npy]"], [1, 2, 3]),
        (["joined", "xs=('x.npy', [4.0])"], [1, 2, 4]),
        (["several", "[1]", "[2]"], [1, 2]),
        (["pair", "(x.npy,3)"], {"values": [1, 2], "count": 3}),
        (["table", "{'a': x.npy}"], {"a": [1, 2]}),
        (["forward", "[1, 2]", "y=[3, 4]", "--instance", "Net()"], [4, 6]),
    ],
)
def test_arguments(cli, call, result):
    assert printed(cli, *call) == result


def test_json_holds_any_result(cli):
    numbers = [["NaN", "-Infinity", 1.5], "NaN", "Infinity", [{"real": 0, "imag": 1}]]
    assert printed(cli, "odd") == [*numbers, {"[1, 2]": [3]}, "red", {"side": 0.5}, "cpu", "é\x1b"]


def test_prints_stay_out_of_json(cli):
    assert cli("run", "script.py", "--function", "nothing", "--output-format", "json") == (0, "null\n", "hello\n")


@pytest.mark.parametrize("arguments", [[], ["x.npy", "'one'"], ["plain.npz"], ["[[1], []]"], ["x.npy", "1", "2"]])
def test_a_wrong_argument_shows_the_signature(cli, arguments):
    done = cli("run", "script.py", *arguments)
    assert done.status == 2
    assert "`main(x: Tensor, n: int = 1) -> Tensor`" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in.npz", "n=2"], "`n` is given twice"),
        (["plain.npz"], "'names'"),
        (["[[1], [2, 3]]"], "differ in length"),
        (["[1, None]"], "holds a `NoneType`"),
        (["[1, '2']"], "holds a `str`"),
        (["[x.npy]"], "must be `Tensor`, not `list`"),
        ([f"[{2**63}]"], "too large"),
        (["[absent.npy]"], "cannot read absent.npy"),
        (["absent.json"], "cannot read absent.json"),
        (["absent.safetensors"], "absent.safetensors"),
        (["cut.json"], "line 2 column 3"),
        (["cut.npz"], "cannot read cut.npz"),
        (["cut.safetensors"], "cut.safetensors"),
        (["objects.npz"], "cannot read objects.npz"),
        (["text.npz"], "other than arrays"),
        (["x.npy", "--out", "out.npz", "--output-format", "json"], "choose one"),
        (["--function", "endless", "--output-format", "json"], "contains itself"),
    ],
)
def test_what_is_unusable_gets_one_line(cli, write, arguments, cause):
    write("cut.json", "[1,\n2,")
    for suffix in ("npz", "safetensors"):
        write(f"cut.{suffix}", Path(f"in.{suffix}").read_bytes()[:-5])
    np.savez("objects.npz", x=np.array([{}]))
    with zipfile.ZipFile("text.npz", "w") as file:
        file.writestr("x", "text")
    done = cli("run", "script.py", *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err
