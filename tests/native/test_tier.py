"""When code is compiled, the switches, and the cache on disk."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import ndscript
from tests.language.harness import cases, judge
from tests.native.harness import logged, settle

LOOP = "def main(n: int):\n    total = 0\n    for i in range(n):\n        total += i * i % 7\n    return total"
HOST = f"""
import sys, ndscript
print(ndscript.compile({LOOP!r}, native=eval(sys.argv[1])).main(10), "llvmlite" in sys.modules)
"""


def fresh(native, **environment):
    command = [sys.executable, "-c", HOST, str(native)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout


def log_of(*calls, source=LOOP, **options):
    main = ndscript.compile(source, **options).main
    with logged() as lines:
        for arguments in calls:
            main(*arguments)
            settle()
    return lines


def test_a_short_run_does_not_import_llvm():
    assert fresh(None) == "19 False\n"


def test_a_call_that_promises_to_be_long_is_compiled_at_once():
    assert "is native" in log_of((20_000_000,))[0]


def test_a_function_is_compiled_once_it_is_hot(monkeypatch):
    ticks = iter(range(1000))
    for module in ("controller", "versions"):
        monkeypatch.setattr(f"ndscript.runtime.tiers.{module}.perf_counter", lambda: next(ticks) * 0.03)
    assert log_of(*[(10,)] * 3) == []
    assert "is native" in log_of(*[(10,)] * 12)[0]
    assert log_of(*[(10,)] * 12, native=False) == log_of(*[(10,)] * 12, optimize=False) == []


def test_the_environment_overrides_the_argument(monkeypatch):
    monkeypatch.setenv("NDSCRIPT_NATIVE", "0")
    assert log_of((10,), native=True) == []


def test_asking_for_it_without_the_extra_is_an_error():
    code = "import sys; sys.modules['llvmlite'] = None; import ndscript; ndscript.compile('', native=True)"
    assert "`native` extra" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_each_rank_and_dtype_gets_a_version_up_to_a_limit():
    arrays = [np.ones((2,) * rank) for rank in (0, 1, 1, *range(2, 10))]
    assert len(log_of(*zip(arrays), source="def main(x):\n    return x", native=True)) == 8


def test_an_argument_comes_back_as_itself_and_nothing_is_leaked():
    source = "def main(x, xs: List[List[int]], s: str):\n    return x, x[1:], xs, xs[0], s, x + 1"
    given = np.ones(3), [[1]], "text" * 9
    main = ndscript.compile(source, native=True).main
    x, view, xs, row, text, _ = main(*given)
    assert (x is given[0], view.base is x, xs is given[1], row is xs[0], text is given[2]) == (True,) * 5

    def counts_after(calls):
        for _ in range(calls):
            main(*given)
        gc.collect()
        return list(map(sys.getrefcount, (*given, row, x.dtype)))

    assert counts_after(20) == counts_after(100)


def test_the_cache_is_used_and_a_damaged_entry_is_replaced(tmp_path):
    folder = str(tmp_path / "cache")
    assert fresh(True, NDSCRIPT_CACHE=folder) == "19 True\n"
    (entry,) = (tmp_path / "cache").iterdir()
    content, status = entry.read_bytes(), entry.stat()
    assert not (status.st_mode | entry.parent.stat().st_mode) & 0o077
    fresh(True, NDSCRIPT_CACHE=folder)
    assert entry.stat().st_ino == status.st_ino
    entry.write_bytes(content[:200] + bytes(len(content) - 200))
    assert fresh(True, NDSCRIPT_CACHE=folder) == "19 True\n"
    assert entry.read_bytes() == content


def test_a_folder_that_others_can_write_to_is_not_used(tmp_path):
    tmp_path.chmod(0o777)
    assert fresh(True, NDSCRIPT_CACHE=str(tmp_path)) == "19 True\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("case", [case for case in cases() if not case.marks("error")], ids=lambda case: case.title)
def test_the_language_means_the_same(case):
    with logged() as lines:
        judge(case, native=True)
    assert not any("could not be compiled" in line for line in lines), lines
