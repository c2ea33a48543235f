"""What the host passes, assigns or constructs is held to the shapes of fields and attributes."""

import pickle
import re

import numpy as np
import pytest

import ndscript
from tests.shapes.test_cases import HEADER

SOURCE = f"""{HEADER}
from dataclasses import dataclass

class Batch(NamedTuple):
    points: Float[Tensor, "n 3"]
    name: str
    mask: Optional[Bool[Tensor, "n"]] = None

@dataclass
class Rays:
    origins: Float[Tensor, "n 3"]
    lengths: Float[Tensor, "n"]

class Camera:
    def __init__(self, matrix):
        self.matrix: Float[Tensor, "4 4"] = matrix
        self.latest: Optional[Batch] = None

def one(batch: Batch):
    return len(batch.points)

def two(first: Batch, rest: Dict[str, List[Batch]]):
    return len(first.points) + len(rest["a"][0].points)

def trace(camera: Camera):
    return float(camera.matrix.trace())
"""


@pytest.fixture(scope="module")
def unit():
    return ndscript.compile(SOURCE)


def refused(complaint):
    return pytest.raises(ndscript.ArgumentError, match=re.escape(complaint))


def test_each_named_tuple_has_sizes_of_its_own(unit):
    small, large = unit.Batch(np.ones((2, 3)), "", np.ones(2, bool)), (np.ones((5, 3)), "", None)
    assert unit.two(small, {"a": [large, small]}) == 7
    assert pickle.loads(pickle.dumps(small)).points.shape == (2, 3)
    assert b"def trace" not in pickle.dumps(small)


def test_the_fields_of_an_argument(unit):
    good = unit.Batch(np.ones((2, 3)), "", None)
    for _ in range(2):  # The second time, what has passed is remembered.
        assert unit.one(good) == 2
        with refused("`batch.points` of `one` must be float[n, 3], but is float64[2, 4]"):
            unit.one(good._replace(points=np.ones((2, 4))))
        with refused("`n` is 2 in `points`, but here it is 3"):
            unit.one(good._replace(mask=np.ones(3, bool)))
        with refused("`rest['a'][1].points` of `two`"):
            unit.two(good, {"a": [good, good._replace(points=np.ones((2, 3), int))]})


def test_construction(unit):
    assert unit.Rays(np.ones((2, 3)), np.ones(2)).lengths.shape == (2,)
    with refused("`n` is 2 in `origins`, but here it is 3"):
        unit.Rays(np.ones((2, 3)), np.ones(3))
    with refused("the attribute `matrix` of `Camera` must be float[4, 4]"):
        unit.Camera(np.eye(3))


def test_assignment(unit):
    camera, rays = unit.Camera(np.eye(4)), unit.Rays(np.ones((2, 3)), np.ones(2))
    with refused("the attribute `matrix` must be float[4, 4]"):
        camera.matrix = np.eye(3)
    with refused("the attribute `latest.points` must be float[n, 3]"):
        camera.latest = (np.ones(3), "", None)
    assert unit.trace(camera) == 4
    rays.origins, rays.lengths = np.ones((5, 3)), np.ones(5)
    assert len(rays.lengths) == 5


def test_an_object_of_the_hosts_own_class(unit):
    class Camera:
        matrix, latest = np.eye(4), None

    assert unit.trace(Camera()) == 4
    Camera.matrix = np.eye(2)
    with refused("`camera.matrix` of `trace` must be float[4, 4]"):
        unit.trace(Camera())
