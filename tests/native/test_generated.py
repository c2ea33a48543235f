"""Machine code does what bytecode does, on generated programs. `NDSCRIPT_PROGRAMS=1000` makes a long run."""

import contextlib
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, islice

import numpy as np
import pytest

import ndscript
from tests.language.programs import program
from tests.native.harness import assert_alike, logged
from tests.optimiser.comparing import copied
from tests.optimiser.programs import Generator, LoopGenerator, calls, strided_calls

COUNT = int(os.environ.get("NDSCRIPT_PROGRAMS", "24"))


def _arrays(value):
    if isinstance(value, list | tuple):
        return [array for item in value for array in _arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


def _outcome(function, arguments):
    arguments = copied(arguments)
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
    compiled = sum(
        _compare(Generator(seed).program(), "f", [*islice(calls(seed), 2), *strided_calls(seed)])
        for seed in range(COUNT)
    )
    assert compiled > COUNT // 3


@pytest.fixture(params=["whole", "in slices of one turn"])
def _slicing(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr("ndscript.runtime.native.journal.SLICE_NANOSECONDS", -1)
        for name, value in {"FIRST_FUEL": 0, "_FUEL": 0, "_SLICE_PER_COPY": 0, "_SLICES_UNTIL_LATE": -(10**12)}.items():
            monkeypatch.setattr(f"ndscript.runtime.native.machine.python.{name}", value)


@pytest.mark.usefixtures("_slicing")
def test_loops_that_are_compiled_by_themselves():
    seeds = range(COUNT // 2)
    compiled = sum(_compare(LoopGenerator(seed).program(), "f", [*strided_calls(seed)][:2]) for seed in seeds)
    assert compiled > len(seeds) // 3


@pytest.mark.usefixtures("_slicing")
def test_loops_over_numbers_and_containers():
    sources = (program(random.Random(seed)) for seed in range(COUNT // 2))
    refused = (re.sub(r"(def main.*\n)", r"\1    print(end='')\n", source) for source in sources)
    assert sum(_compare(source, "main", [()]) for source in refused) > COUNT // 8


def test_threads_that_work_on_parts_of_the_same_arrays():
    """Each has every fourth element, so that anything that is saved, undone or copied too widely shows."""
    for seed in range(COUNT // 4):
        source, (*tensors, order, n, x, flag) = Generator(seed).program(), next(calls(seed))
        outcomes = []
        for native in (False, True):
            f = ndscript.compile(source, functions=["f"], optimize=False, native=native).f
            shared = [np.stack([tensor] * 4, -1) for tensor in tensors]

            def work(lane, f=f, shared=shared, rest=(order, n, x, flag)):
                with contextlib.suppress(ndscript.RunError):
                    f(*[array[..., lane] for array in shared], *rest)

            with ThreadPoolExecutor(4) as pool:
                list(pool.map(work, range(4)))
            outcomes.append(shared)
        assert_alike(*outcomes, source)


def test_numbers_and_containers():
    compiled = sum(_compare(program(random.Random(seed)), "main", [()]) for seed in range(COUNT))
    assert compiled > COUNT // 3


@pytest.mark.parametrize("steps", [3, 12])
def test_a_limit_on_steps_stops_both_at_the_same_place(steps):
    for seed in range(steps, steps + 3):
        _compare(Generator(seed).program(), "f", list(calls(seed))[:1], limits=ndscript.Limits(steps=steps))
