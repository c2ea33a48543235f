"""What a case cannot show: the host's calls of a `**` parameter, and the additions to TorchScript under limits."""

import inspect
import io

import pytest

import ndscript
from tests.language.harness import cases, judge

TOPICS = ("beyond_itertools", "beyond_keywords", "beyond_decorators", "beyond_newer_python", "beyond_late_variables")
SIZES = "def cells(copies: int, /, unit: int = 1, **sides: float):\n    return copies, unit, sides"


@pytest.mark.parametrize(
    "case", [case for case in cases() if case.result and case.title.startswith(TOPICS)], ids=lambda case: case.title
)
def test_limits_change_no_result(case):
    judge(case, limits=ndscript.Limits(600, 2**24, 10**7))


@pytest.mark.parametrize(
    "body",
    [
        "sum(count())",
        "next(islice(count(), 10_000_000_000, None))",
        "next(dropwhile(lambda n: n > 0, cycle([1])))",
        "next(compress(repeat(1), repeat(False)))",
        "next(chain.from_iterable(repeat('')))",
        "len([key for key, _ in groupby(repeat(1))])",
        "-1 in count()",
        "max(permutations(range(20)))",
        "max(product(range(100), repeat=12))",
    ],
)
def test_an_endless_iterator_runs_out_of_steps(body):
    unit = ndscript.compile(f"from itertools import *\ndef f():\n    return {body}", limits=ndscript.Limits(steps=5000))
    with pytest.raises(ndscript.LimitError, match="steps"):
        unit.f()


@pytest.mark.parametrize(
    "body",
    [
        "list(count())",
        "max(cycle(count()))",
        "next(batched(count(), 10_000_000_000))",
        "product(count(), 'a')",
        "product('ab', repeat=10_000_000_000)",
        "next(combinations_with_replacement('ab', 10_000_000_000))",
    ],
)
def test_what_an_iterator_holds_counts_as_memory(body):
    source = f"from itertools import *\ndef f():\n    kept = {body}"
    with pytest.raises(ndscript.LimitError, match="memory"):
        ndscript.compile(source, limits=ndscript.Limits(memory=500_000, steps=10**6)).f()


def test_the_host_passes_keywords_to_a_parameter_that_gathers_them():
    cells = ndscript.compile(SIZES).cells
    assert cells(2) == (2, 1, {})
    assert cells(2, width=3, unit=4, copies=0.5, sides=1.0) == (2, 4, {"width": 3.0, "copies": 0.5, "sides": 1.0})
    assert str(inspect.signature(cells)).startswith("(copies: int, /, unit: int = 1, **sides: float)")
    with pytest.raises(ndscript.RunError, match=r"sides.*width.*float"):
        cells(2, width="wide")
    with pytest.raises(ndscript.RunError, match="`unit` twice"):
        cells(2, 3, unit=4)
    with pytest.raises(ndscript.RunError, match="1 more argument"):
        cells(2, 3, 4)


def test_an_archive_cannot_gather_keywords():
    with pytest.raises(ndscript.Error, match=r"\*\*sides"):
        ndscript.save(ndscript.compile(SIZES).cells, io.BytesIO())
