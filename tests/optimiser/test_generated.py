"""Optimised code does what plain code does, on generated programs. `NDSCRIPT_PROGRAMS=3000` makes a long run."""

import os

import pytest

import ndscript
from tests.optimiser.comparing import assert_alike
from tests.optimiser.programs import Generator, IntGenerator, calls, int_calls, strided_calls

COUNT, BATCHES = int(os.environ.get("NDSCRIPT_PROGRAMS", "60")), 6


@pytest.mark.parametrize("batch", range(BATCHES))
def test_views_and_writes_in_place(batch):
    seeds = range(batch, COUNT, BATCHES)
    succeeded = sum(
        assert_alike(Generator(seed).program(), *calls(seed), *strided_calls(seed), functions=["f"]) for seed in seeds
    )
    assert succeeded > len(seeds)  # Programs that fail at once would show nothing.


def test_ints_near_the_ends_of_their_range():
    assert sum(assert_alike(IntGenerator(seed).program(), *int_calls()) for seed in range(COUNT)) > COUNT


@pytest.mark.parametrize("steps", [3, 6, 12, 1000])
def test_a_limit_on_steps_stops_both_at_the_same_place(steps):
    for seed in range(steps, steps + 4):
        assert_alike(Generator(seed).program(), *calls(seed), functions=["f"], limits=ndscript.Limits(steps=steps))
