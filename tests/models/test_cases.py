"""Modules from source. `cases.md` has the conventions."""

import io
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import ndscript
from tests.optimiser.comparing import eagerly

HEADER = "import dataclasses, functools, torch, torch.nn as nn, torch.nn.functional as F; from typing import *; "
HEADER += "from torch import Tensor\n"


def cases(*wanted):
    text = Path(__file__).with_name("cases.md").read_text("utf-8")
    for section in re.split(r"^## ", text, flags=re.MULTILINE)[1:]:
        blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", section, re.MULTILINE | re.DOTALL))
        if blocks.keys() >= set(wanted):
            yield pytest.param(blocks, id=section.splitlines()[0])


def marked(source, word):
    lines = enumerate(source.splitlines(), 1)
    return {(number, found[1]) for number, line in lines if (found := re.search(rf"# (?:{word}): ([a-z-]+)", line))}


@pytest.mark.parametrize("blocks", list(cases()))
def test_check(blocks):
    source, instance = HEADER + blocks["python"], blocks.get("instance", "Net()").strip()
    for options, word in (({"instances": [instance]}, "error|always"), ({}, "always|alone")):
        found = ndscript.check(source, **options)
        assert {(item.line, item.code) for item in found} == marked(source, word), found


@pytest.mark.parametrize("blocks", list(cases("calls")))
@pytest.mark.parametrize("way", ["plain", "optimised"])
def test_eager_code(blocks, way):
    test_run({**blocks, "expect": blocks["calls"]}, way)


@pytest.mark.parametrize("blocks", list(cases("expect")))
@pytest.mark.parametrize("way", ["plain", "optimised", "pickled", "saved"])
def test_run(blocks, way):
    name = blocks.get("instance", "Net()").partition("(")[0]
    unit = ndscript.compile(HEADER + blocks["python"], functions=[name], native=False)
    model = eval(blocks.get("instance", "Net()"), {name: getattr(unit, name)}).eval()
    if way == "pickled":
        model = pickle.loads(pickle.dumps(model))
    if way == "saved":
        ndscript.save(model, file := io.BytesIO())
        model = ndscript.load(io.BytesIO(file.getvalue()))
    names = {"model": model, "x": np.float32([1, 2]), "np": np}
    for line in blocks["expect"].splitlines():
        call, expected = line.split("  ->  ")
        with eagerly() if way == "optimised" else io.StringIO():
            np.testing.assert_equal(eval(call, names), eval(expected))
