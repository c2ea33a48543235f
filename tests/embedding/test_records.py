"""Values as they come from JSON and its like."""

import io
import pickle
from collections import UserDict
from types import MappingProxyType
from typing import NotRequired, TypedDict

import numpy as np
import pytest

import ndscript

HEAD = """
from typing import NotRequired, Required, TypedDict
Place = TypedDict("Place", {"zip code": Required[int], "town": str}, total=False)
class Named(TypedDict):
    name: str
class Row(Named):
    amounts: List[float]
    place: Place
    score: NotRequired[float]
    parts: NotRequired[List["Row"]]
"""
SOURCE = """
def name_of(named: Named): return named["name"]
def score(row: Row) -> float:
    total = row.get("score", 0)
    for amount in row["amounts"]:
        total += amount
    for part in row.get("parts", []):
        total += score(part)
    row["score"] = total
    row["place"]["zip code"] += 1
    row["amounts"].append(1)
    return total
def make(n: int) -> List[Row]:
    row = Row(name="a", amounts=[n], place={"zip code": n})
    row.setdefault("parts", []).append({"name": "b", "amounts": [], "place": Place({"zip code": 0})})
    row.update(score=2)
    twin = row.copy()
    del twin["parts"]
    twin["place"] = {"zip code": len(row), "town": name_of(row) + str(twin.pop("score"))}
    return [twin]
def survey(row: Optional[Place]):
    if not row or not isinstance(row, dict):
        return ""
    return f"{'town' in row} {[key for key in row]} {list(row.items())} {row.get('town')} {dict(row)} {row == row}"
HOME: Place = {"zip code": 1}
def defaults(row: Row = {"name": "d", "amounts": [1], "place": {"zip code": 2}}):
    match row:
        case {"name": name, **rest}:
            return name, len(rest), row["amounts"][0], HOME["zip code"]
    return "", 0, 0.0, 0
def of_any(entries: Dict[str, Any]): return float(entries["f"]), int(entries["i"]), len(entries["n"])
def put(entries: Dict[str, int]): entries["b"] = entries["a"] + 1
def scale(xs: List[float], by: float):
    for i in range(len(xs)):
        xs[i] *= by
    return xs
def grow(xs: List[int]): xs.append(1)
def order(xs: List[int]): xs.sort()
def flip(xs: List[bool]):
    xs[0] = not xs[0]
    return xs
def either(xs: Union[List[bool], List[int]]): return str(xs)
"""


@pytest.fixture(scope="module")
def unit():
    return ndscript.compile(HEAD + SOURCE)


def row(**more):
    return {"name": "n", "amounts": [1, 2.5], "place": {"zip code": 7}, **more}


def test_writes_to_a_typed_dict_arrive(unit):
    given = row(parts=[row(score=1)], other=None)
    assert unit.score(given) == 8.0
    changed = {"amounts": [1, 2.5, 1.0], "place": {"zip code": 8}}
    assert given == row(parts=[row(score=4.5, **changed)], other=None, score=8.0, **changed)


def test_a_script_makes_and_reads_typed_dicts(unit):
    assert unit.make(3) == [{"name": "a", "amounts": [3.0], "place": {"zip code": 5, "town": "a2.0"}}]
    assert repr(unit.defaults()) == "('d', 2, 1.0, 1)"
    assert unit.survey({"zip code": 1}) == "False ['zip code'] [('zip code', 1)] None {'zip code': 1} True"


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({}, "lacks the key 'amounts'"),
        (row(place={"zip code": "7"}), r"row\['place'\]\['zip code'\]"),
        ([], "be `Row`"),
    ],
)
def test_a_typed_dict_is_checked_on_the_way_in(unit, given, fault):
    with pytest.raises(ndscript.ArgumentError, match=fault):
        unit.score(given)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("row['nmae']", "index-type"),
        ("row[key] = 1", "index-type"),
        ("row['name'] = 1", "assignment-type"),
        ("del row['name']", "read-only"),
        ("row.clear()", "unknown-attribute"),
        ("row |= row", "operand-type"),
        ("other: Named = {}", "missing-argument"),
        ("other: Place = row", "assignment-type"),
        ("other: List[Place] = [row].copy()", "assignment-type"),
        ("other: Dict[str, Any] = row", "assignment-type"),
        ("other: Named = dict(name=1)", "assignment-type"),
        ("isinstance(key, Row)", "unsupported"),
    ],
)
def test_no_script_can_spoil_a_typed_dict(line, code):
    assert [item.code for item in ndscript.check(f"{HEAD}def f(row: Row, key: str):\n    {line}\n")] == [code]


class Point(TypedDict):
    x: float
    y: NotRequired[float]


Pair = TypedDict("Pair", {"first point": Point})


def test_the_decorator_takes_typed_dicts():
    @ndscript.script
    def total(pair: Pair) -> float:
        return pair["first point"]["x"] + pair["first point"].get("y", 0.5)

    assert pickle.loads(pickle.dumps(total))({"first point": {"x": 1}}) == 1.5


def test_saving_names_the_typed_dict(unit):
    with pytest.raises(ndscript.ArchiveError, match="`Named`, a `TypedDict`"):
        ndscript.save(unit.name_of, io.BytesIO())


@pytest.mark.parametrize(("f", "i", "n"), [(1, 2.9, "ab"), ("1.5", "2", [1]), (True, True, {1: 2}), (0.5, 3, (1, 2))])
def test_conversions_of_any(unit, f, i, n):
    assert repr(unit.of_any({"f": f, "i": i, "n": n})) == repr((float(f), int(i), len(n)))


@pytest.mark.parametrize("wrong", [{"f": None}, {"i": []}, {"n": 1}])
def test_conversions_of_any_fail_as_in_python(unit, wrong):
    with pytest.raises(ndscript.RunError, match="TypeError"):
        unit.of_any({"f": 1, "i": 1, "n": "", **wrong})


def test_any_mapping_serves_for_a_dict(unit):
    unit.put(given := UserDict(a=1))
    assert given == {"a": 1, "b": 2}
    assert unit.name_of(MappingProxyType({"name": "n"})) == "n"
    with pytest.raises(ndscript.RunError, match="does not support item assignment"):
        unit.put(MappingProxyType({"a": 1}))


def test_writes_to_an_array_for_a_list_arrive(unit):
    floats, ints = np.float32([1, 0, 2]), np.uint8([3, 1, 2])
    assert unit.scale(floats[::2], 0.5) == [0.5, 1.0]
    unit.order(ints)
    assert (floats.tolist(), ints.tolist()) == ([0.5, 0, 1], [1, 2, 3])


@pytest.mark.parametrize(
    ("name", "arguments", "fault"),
    [
        ("scale", (np.int64([1]), 0.5), "int64 cannot hold"),
        ("scale", (np.broadcast_to(1.0, 2), 0.5), "read-only"),
        ("scale", (np.ones((1, 1)), 0.5), r"must be `List\[float\]`"),
        ("grow", (np.int64([1]),), "length cannot change"),
        ("grow", (np.ones(1),), "must be `int`"),
        ("flip", ([2],), "must be `bool`"),
    ],
)
def test_what_does_not_fit_a_list_is_refused(unit, name, arguments, fault):
    with pytest.raises(ndscript.RunError, match=fault):
        getattr(unit, name)(*arguments)


def test_zero_and_one_serve_in_a_list_of_bools(unit):
    assert repr(unit.flip(given := [0, 1])) == "[True, True]" and given == [1, 1]
    assert unit.either((0, 1)) == "[0, 1]"
