"""Machine code does what bytecode does, on generated programs. `NDSCRIPT_PROGRAMS=1000` makes a long run."""

import copy
import os
import random
from itertools import combinations

import numpy as np
import pytest

import ndscript
from tests.language.programs import program
from tests.native.harness import assert_alike, logged
from tests.optimiser.programs import Generator, calls

COUNT = int(os.environ.get("NDSCRIPT_PROGRAMS", "24"))


def _arrays(value):
    if isinstance(value, list | tuple):
        return [array for item in value for array in _arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


def _outcome(function, arguments):
    arguments = copy.deepcopy(arguments)
    try:
        seen = [function(*arguments), arguments]
    except ndscript.RunError as error:
        seen = [str(error), arguments]
    return seen, [np.shares_memory(*pair) for pair in combinations(_arrays(seen)[:24], 2)]


def _compare(source, name, arguments, **options):
    """Says whether any of it was native."""
    plain, native = (
        getattr(ndscript.compile(source, functions=[name], optimize=False, native=choice, **options), name)
        for choice in (False, True)
    )
    with logged() as lines:
        for given in arguments:
            assert_alike(_outcome(native, given), _outcome(plain, given), f"{source}\n{given}\n", exact=name == "main")
    assert not any("could not be compiled" in line for line in lines), (source, lines)
    return any("is native" in line for line in lines)


def test_views_and_writes_in_place():
    compiled = sum(_compare(Generator(seed).program(), "f", list(calls(seed))[:2]) for seed in range(COUNT))
    assert compiled > COUNT // 3


def test_numbers_and_containers():
    compiled = sum(_compare(program(random.Random(seed)), "main", [()]) for seed in range(COUNT))
    assert compiled > COUNT // 3


@pytest.mark.parametrize("steps", [3, 12])
def test_a_limit_on_steps_stops_both_at_the_same_place(steps):
    for seed in range(steps, steps + 3):
        _compare(Generator(seed).program(), "f", list(calls(seed))[:1], limits=ndscript.Limits(steps=steps))
